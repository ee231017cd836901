"""A user's own ONNX file."""

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper
from onnx.inliner import inline_local_functions

from bench.errors import CaseError, UnsupportedError
from bench.graph.edit import constants
from bench.graph.macs import holds_macs
from bench.graph.modules import name_nodes
from bench.graph.onnx_file import (
    attributes,
    fed_inputs,
    graphs,
    load,
    nodes,
    opset_of,
    save,
    stored_tensors,
)
from bench.graph.shapes import inferred_types
from bench.graph.support import check_tensorrt, tensorrt_opset
from bench.graph.target import DEFAULT_OPSET, Target

_QUANTISED = re.compile("Quantize|Dequantize|QLinear|QGemm|QAttention|Integer|NBits")
_OTHER_PRECISIONS = re.compile(r"BFLOAT16|DOUBLE|FLOAT[468]E.+|U?INT(2|4|16)")
# The other inputs of these are scales and zero points.
_WEIGHT_SLOTS = {
    **dict.fromkeys(["DequantizeLinear", "QuantizeLinear", "Resize", "Upsample"], (0,)),
    "QLinearConv": (3, 8),
    "QLinearMatMul": (0, 3),
}


class GraphInput(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...]
    """A dynamic axis has its name, or None."""


def adopt_onnx(source: Path, target: Target, path: Path) -> dict[str, Any]:
    """Copy the file with its weights gathered and its nodes named. It computes as before."""
    external_files(source)
    model = load(source)
    if model.functions:
        model = inline_local_functions(model, convert_version=True)
    opset = opset_of(model)
    # The default opset is what we export to; only a lower one is a limit of the machine's.
    limit = target.opset if target.opset < DEFAULT_OPSET else opset
    if target.tensorrt_release:
        limit = tensorrt_opset(target.tensorrt_release)
    if opset > limit:
        reader = f"TensorRT {target.tensorrt}" if target.tensorrt else "this profile"
        raise UnsupportedError(
            f"{source.name} has opset {opset}, and {reader} reads up to {limit}. "
            f"Export it again at opset {limit}."
        )
    name_nodes(model)
    check_tensorrt(model, Target(opset, target.tensorrt))
    # Exporters stamp the newest IR version they know, which older runtimes refuse unread.
    model.ir_version = min(model.ir_version, Target(opset).ir_version)
    for graph in graphs(model.graph):
        graph.ClearField("metadata_props")
        graph.ClearField("doc_string")
    save(model, path)
    exporter = f"{model.producer_name} {model.producer_version}".strip()
    return {
        "opset": opset,
        "ir_version": model.ir_version,
        "exporter": exporter or "unknown",
        "precision": stored_precision(model),
    }


def stored_precision(model: onnx.ModelProto) -> str:
    """The precision that a file already has, as a suite would name it."""
    every, types = nodes(model.graph), inferred_types(model)
    read = {name for node in every if holds_macs(node) for name in node.input}
    read |= {node.input[0] for node in every if node.op_type == "DequantizeLinear"}
    kinds = {
        onnx.TensorProto.DataType.Name(types[name].tensor_type.elem_type)
        for name in read & types.keys()
    }
    packed = (node for node in every if node.op_type == "MatMulNBits")
    kinds |= {f"INT{attributes(node).get('bits', 4)}" for node in packed}
    if others := sorted(filter(_OTHER_PRECISIONS.fullmatch, kinds)):
        raise UnsupportedError(
            f"the file computes in {' and '.join(others)}, which is none of fp32, fp16 and int8. "
            "Bring its FP32 original."
        )
    if any(_QUANTISED.search(node.op_type) for node in every):
        return "int8"
    return "fp16" if "FLOAT16" in kinds else "fp32"


def graph_inputs(path: Path) -> list[GraphInput]:
    inputs = []
    for value in fed_inputs(_read(path)):
        tensor = value.type.tensor_type
        if not tensor.HasField("shape"):
            raise CaseError(f"{path.name}: input '{value.name}' is not a tensor of a stated rank.")
        shape = tuple(
            axis.dim_value if axis.dim_value > 0 else axis.dim_param or None
            for axis in tensor.shape.dim
        )
        inputs.append(
            GraphInput(value.name, helper.tensor_dtype_to_np_dtype(tensor.elem_type), shape)
        )
    return inputs


def external_files(path: Path) -> list[Path]:
    """The files beside `path` that hold its weights."""
    ends: dict[Path, int] = {}
    for tensor in stored_tensors(_read(path)):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            place = {entry.key: entry.value for entry in tensor.external_data}
            location = Path(place.get("location", ""))
            if location.is_absolute() or ".." in location.parts:
                raise CaseError(f"{path.name} keeps weights outside its own folder, in {location}.")
            end = int(place.get("offset", 0)) + int(place.get("length", 0))
            ends[location] = max(end, ends.get(location, 0))
    for location, end in ends.items():
        file = path.parent / location
        if not file.is_file() or file.stat().st_size < end:
            raise CaseError(
                f"{path.name} keeps its weights in {location}, which is missing or cut short. "
                "Copy the whole file into the same folder."
            )
    return sorted(path.parent / location for location in ends)


def parameter_count(path: Path) -> int:
    """Stored weights, float or quantised. Shapes, indices, scales and lone constants are not."""
    model = _read(path)
    stored = constants(model)
    weights = set()
    for node in nodes(model.graph):
        slots = _WEIGHT_SLOTS.get(node.op_type)
        for slot, name in enumerate(node.input):
            if name in stored and stored[name].dims:
                kind = onnx.TensorProto.DataType.Name(stored[name].data_type)
                quantised = kind in ("INT8", "UINT8") and len(stored[name].dims) > 1
                is_weight = quantised or "FLOAT" in kind or kind == "DOUBLE"
                if slot in slots if slots else is_weight:
                    weights.add(name)
    return sum(math.prod(stored[name].dims) for name in weights)


def _read(path: Path) -> onnx.ModelProto:
    try:
        model = load(path, weights=False)
    except OSError as error:
        raise CaseError(f"cannot read {path}: {error.strerror}.") from error
    except DecodeError:
        model = onnx.ModelProto()
    if not (model.graph.output and model.opset_import):
        raise CaseError(
            f"{path.name} is not an ONNX model. It may be cut short, or a Git LFS pointer."
        )
    return model

"""The shape and element type of every tensor in a graph."""

import copy
import json
import math
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.graph.edit import Editor, constants, fresh_names
from bench.graph.onnx_file import (
    SMALL_ELEMENTS,
    Call,
    Runner,
    attributes,
    fed_inputs,
    graphs,
    is_standard,
)

# The spellings of ONNX Runtime's profiler that are not those of TensorProto.
_PROFILED_TYPES = {"MLFloat16": "float16", "Int4x2": "int4", "UInt4x2": "uint4"}
# A size times a multiple of this is the same in single and in double precision.
_EXACT_SCALE = 1 / 64


@dataclass(frozen=True)
class Tensor:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


Tensors = dict[str, Tensor]


def profiled_tensor(typed_shape: dict[str, list[int]]) -> Tensor:
    """From the {type: shape} of ONNX Runtime's profiler."""
    ((kind, shape),) = typed_shape.items()
    element = TensorProto.DataType.Value(_PROFILED_TYPES.get(kind, kind).upper())
    return Tensor(tuple(shape), helper.tensor_dtype_to_np_dtype(element))


def inferred_types(model: onnx.ModelProto, call: Call | None = None) -> dict[str, onnx.TypeProto]:
    """What ONNX can tell without running the model, for any call or for the one given."""
    source = model.graph
    small = [tensor for tensor in source.initializer if math.prod(tensor.dims) <= SMALL_ELEMENTS]
    inputs = [
        helper.make_tensor_value_info(
            value.name, value.type.tensor_type.elem_type, call[value.name].shape
        )
        if call
        else value
        for value in fed_inputs(model)
    ]
    inputs += [
        helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        for tensor in source.initializer
    ]
    graph = helper.make_graph(source.node, "skeleton", inputs, [], small)
    # Declared shapes are often those of the traced call, so only declared types are believed.
    graph.value_info.extend(
        helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, None)
        for value in (*source.value_info, *source.output)
        if value.type.tensor_type.elem_type
    )
    skeleton = helper.make_model(graph, opset_imports=model.opset_import)
    for value in skeleton.graph.input:
        for axis in value.type.tensor_type.shape.dim:
            if axis.dim_value < 0:  # Some exporters' mark of a dynamic axis.
                axis.ClearField("dim_value")
    _hide_misjudged_sizes(skeleton)
    types = {}
    for inner in graphs(onnx.shape_inference.infer_shapes(skeleton, data_prop=True).graph):
        for value in (*inner.value_info, *inner.output, *inner.input):
            types[value.name] = value.type
        for tensor in inner.initializer:
            types[tensor.name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
    return types


def _hide_misjudged_sizes(skeleton: onnx.ModelProto) -> None:
    """A Tile by unknown repeats passes on a tensor's type and rank, and none of its sizes."""
    fixed, names = constants(skeleton), fresh_names(skeleton, "hidden")
    for graph in reversed(list(graphs(skeleton.graph))):
        if not any(_is_misjudged(node, fixed) for node in graph.node):
            continue
        repeats = next(names)
        skeleton.graph.input.append(helper.make_tensor_value_info(repeats, TensorProto.INT64, None))
        edit = Editor(graph, names)
        for node in edit:
            edit.keep(node)
            for slot, name in enumerate(node.output if _is_misjudged(node, fixed) else ()):
                if name:
                    node.output[slot] = next(names)
                    edit.add("Tile", node.output[slot], repeats, output=name)


def _is_misjudged(node: onnx.NodeProto, fixed: dict[str, TensorProto]) -> bool:
    """Whether ONNX's inference may round the node's sizes otherwise than runtimes do."""
    if node.op_type in ("Resize", "Upsample"):
        # 10 × 0.7 is 7 to a runtime, and just under 7 to ONNX. Sizes, being whole, pass.
        factors = [fixed[name] for name in node.input[1:] if name in fixed]
        return any((numpy_helper.to_array(tensor) % _EXACT_SCALE).any() for tensor in factors)
    if node.op_type.endswith("Pool") and (options := attributes(node)).get("ceil_mode"):
        # Runtimes drop a last window that starts past the input, and ONNX counts it.
        reach = max(options.get("strides", [1])) + max(options.get("pads", [0]))
        return bool(reach > min(options["kernel_shape"]))
    return False


def fixed_tensors(types: dict[str, onnx.TypeProto]) -> Tensors:
    """The tensors whose whole shape is known."""
    return {
        name: Tensor(
            tuple(axis.dim_value for axis in tensor.shape.dim),
            helper.tensor_dtype_to_np_dtype(tensor.elem_type),
        )
        for name, kind in types.items()
        if (tensor := kind.tensor_type).elem_type
        and tensor.HasField("shape")
        and all(axis.HasField("dim_value") and axis.dim_value >= 0 for axis in tensor.shape.dim)
    }


def tensor_shapes(model: onnx.ModelProto, call: Call) -> Tensors:
    """The main graph's tensors in this call, weights included. Takes optimised graphs too."""
    return graph_runs(model, call)[0][0]


def graph_runs(model: onnx.ModelProto, call: Call) -> list[list[Tensors]]:
    """For each of `graphs(model.graph)`, its tensors each time that it runs in this call.

    Where the host cannot run the model, tensors that cannot be inferred are missing.
    """
    types = inferred_types(model, call)
    known = fixed_tensors(types)
    main, *inner = graphs(model.graph)
    if not inner and all(name in known for node in main.node for name in node.output if name):
        return [[known]]
    try:
        return _observed(model, call, types, known)
    except Exception:  # ONNX Runtime's errors share no narrower base.
        if all(is_standard(node) for graph in (main, *inner) for node in graph.node):
            raise
        return [[known if graph is main else {}] for graph in (main, *inner)]


def _observed(
    model: onnx.ModelProto, call: Call, types: dict[str, onnx.TypeProto], known: Tensors
) -> list[list[Tensors]]:
    """Run with a Shape node on each tensor. The profiler lists its input, even inside a loop."""
    model = copy.deepcopy(model)
    names = fresh_names(model, "probe")
    not_tensors = {
        name
        for name, kind in types.items()
        if kind.WhichOneof("value") not in (None, "tensor_type")
    }
    probes: dict[str, tuple[int, str]] = {}
    every = list(graphs(model.graph))
    for number, graph in enumerate(every):
        used = {name for node in graph.node for name in (*node.input, *node.output) if name}
        for name in sorted(used - not_tensors - (set() if number else known.keys())):
            probe = next(names)
            graph.node.append(helper.make_node("Shape", [name], [probe], probe))
            probes[f"{probe}_kernel_time"] = number, name
    with TemporaryDirectory() as folder:
        runner = Runner(model, Path(folder) / "profile")
        runner(call)
        events = json.loads(Path(runner.session.end_profiling()).read_bytes())

    runs: list[list[Tensors]] = [[dict(known)], *([] for _ in every[1:])]
    seen = dict.fromkeys(probes, 0)
    for event in events:
        if event["name"] in probes:
            number, name = probes[event["name"]]
            if seen[event["name"]] == len(runs[number]):
                runs[number].append({})
            tensor = profiled_tensor(event["args"]["input_type_shape"][0])
            runs[number][seen[event["name"]]][name] = tensor
            seen[event["name"]] += 1
    return runs

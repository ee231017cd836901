"""A float32 ONNX file at a lower precision. Its inputs and outputs stay float32."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx

from bench.errors import CaseError, UnsupportedError
from bench.graph.adopt import stored_precision
from bench.graph.calibration import blame, calibrate
from bench.graph.edit import separate_scopes, unlist_weights
from bench.graph.fold import fold_constants
from bench.graph.fp16 import halve
from bench.graph.int8_rules import Choice
from bench.graph.int8_sites import find_sites, insert_pairs, site_modules
from bench.graph.macs import holds_macs
from bench.graph.modules import all_modules, module_of, name_nodes, name_tensors
from bench.graph.onnx_file import Call, load, nodes, opset_of, save
from bench.graph.target import Target

PER_CHANNEL_OPSET = 13
BROADCASTING_OPSET = 8


def to_fp16(source: Path, path: Path) -> dict[str, Any]:
    """Whatever would leave half precision's range stays float32, and the facts say where."""
    model = _load_float(source, BROADCASTING_OPSET)
    products = sum(map(holds_macs, nodes(model.graph)))
    left = halve(model)
    casts = [node for node in nodes(model.graph) if node.op_type == "Cast"]
    halved = any(node.attribute[-1].i == onnx.TensorProto.FLOAT16 for node in casts)
    if sum(map(holds_macs, left)) == products and (products or not halved):
        raise UnsupportedError("none of the model's work can be done in FP16.")
    _save(model, path)
    return {
        "float32_modules": sorted({module_of(node) for node in left}),
        "float32_operators": sorted({node.op_type for node in left}),
    }


def to_int8(
    source: Path, path: Path, calibration: Sequence[Call], float_modules: Sequence[str]
) -> dict[str, Any]:
    """Quantise the convolutions, and the products with a weight, outside `float_modules`."""
    model = _load_float(source, PER_CHANNEL_OPSET)
    sites = find_sites(model, Choice(float_modules, all_modules(model)))
    if not sites:
        raise UnsupportedError(
            "nothing to quantise: no convolution or product with a weight"
            + (" lies outside float_modules." if float_modules else ".")
        )
    if not len(calibration):
        raise CaseError("INT8 needs calibration data, and there is none.")
    ranges, elements = calibrate(model, sites, calibration)
    _save(insert_pairs(model, sites, {name: found.limit for name, found in ranges.items()}), path)
    left = [node for node in nodes(model.graph) if holds_macs(node) and node.name not in sites]
    return {
        "opset": opset_of(model),
        "quantised_modules": site_modules(sites),
        "float_modules": list(dict.fromkeys(map(module_of, left))),
        "blame": blame(model, sites, ranges, calibration, elements),
    }


def _load_float(source: Path, oldest_opset: int) -> onnx.ModelProto:
    model = load(source)
    if (precision := stored_precision(model)) != "fp32":
        raise UnsupportedError(f"the file is {precision} already. Bring its FP32 original.")
    unlist_weights(model)
    separate_scopes(model)
    if opset_of(model) < oldest_opset:
        try:
            model = onnx.version_converter.convert_version(model, oldest_opset)
        except (RuntimeError, onnx.version_converter.ConvertError) as error:
            raise UnsupportedError(f"this needs opset {oldest_opset}: {error}") from error
        model.ir_version = max(model.ir_version, Target(oldest_opset).ir_version)
    name_nodes(model)
    fold_constants(model)
    return model


def _save(model: onnx.ModelProto, path: Path) -> None:
    name_nodes(model)
    name_tensors(model)
    save(model, path)

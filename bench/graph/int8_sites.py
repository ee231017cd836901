"""Where a graph's tensors are rounded to INT8, and the Q/DQ nodes that do it."""

import copy
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from bench.graph.edit import Editor, constants, fresh_names, prune, reads
from bench.graph.int8_rules import LEVELS, SMALLEST_RANGE, Choice
from bench.graph.macs import holds_macs
from bench.graph.modules import module_of
from bench.graph.onnx_file import attributes, is_standard
from bench.graph.shapes import inferred_types

# Half of an int32, which leaves the rest for the products that are added to the bias.
BIAS_LEVELS = 2**30


@dataclass(frozen=True)
class Site:
    """One input or output of a node that is rounded."""

    module: str
    tensor: str
    measured: str | None = None
    """The activation whose range sets the scale. None for a weight."""
    axis: int | None = None
    """A weight's channel axis."""
    bias: tuple[str, str] | None = None
    """For a convolution's weight: its bias, and the activation that it multiplies."""


Sites = dict[str, list[Site]]
"""By node name."""


def find_sites(model: onnx.ModelProto, choice: Choice) -> Sites:
    weights = constants(model)
    floats = {
        name
        for name, kind in inferred_types(model).items()
        if kind.tensor_type.elem_type == TensorProto.FLOAT
    }
    readers = defaultdict(list)
    for node in model.graph.node:
        for name in reads(node):
            readers[name].append(node)
    makers = {name: module_of(node) for node in model.graph.node for name in node.output}
    with_products = {module_of(node) for node in model.graph.node if holds_macs(node)}
    outputs = {value.name for value in model.graph.output}

    sites: Sites = {}
    for node in model.graph.node:
        module = module_of(node)
        found = []
        if choice.is_forced(module) and module not in with_products:
            entering = [name for name in node.input if makers.get(name) != module]
            leaving = [
                name
                for name in node.output
                if name in outputs or any(module_of(other) != module for other in readers[name])
            ]
            edge = dict.fromkeys(entering + leaving)
            found = [Site(module, n, n) for n in edge if n in floats and n not in weights]
        elif not choice.is_float(module):
            found = _operands(node, weights)
            result = node.output[0]
            # ONNX Runtime's integer convolution must return integers. Before a ReLU, the negative
            # half may as well be clipped, so the two roundings around it are one.
            if found and node.op_type == "Conv" and result not in outputs:
                rectified = [other.op_type for other in readers[result]] == ["Relu"]
                found.append(
                    Site(module, result, readers[result][0].output[0] if rectified else result)
                )
        if found:
            sites[node.name] = found
    return sites


def _operands(node: onnx.NodeProto, weights: Mapping[str, TensorProto]) -> list[Site]:
    """The two sides of a convolution or product of an activation with a weight."""
    if not is_standard(node) or node.op_type not in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
        return []
    activation, weight = sorted(node.input[:2], key=lambda name: name in weights)
    if activation in weights or weight not in weights:
        return []
    if weights[weight].data_type != TensorProto.FLOAT:
        return []
    if node.op_type.startswith("Conv") and weight != node.input[1]:
        return []  # The kernel is computed, and the constant is the image.
    options = attributes(node)
    # Runtimes take a scale per output channel only in these forms.
    axis = None
    if node.op_type == "Conv":
        axis = 0
    elif node.op_type == "ConvTranspose":
        axis = 1 if options.get("group", 1) == 1 else None
    elif weight == node.input[1] and len(weights[weight].dims) == 2:
        axis = 0 if options.get("transB") else 1
    module = module_of(node)
    biased = node.op_type != "Gemm" and len(node.input) == 3 and node.input[2] in weights
    bias = (node.input[2], activation) if biased else None
    return [Site(module, activation, activation), Site(module, weight, axis=axis, bias=bias)]


def _limit(
    site: Site, weights: Mapping[str, TensorProto], limits: Mapping[str, float]
) -> NDArray[Any]:
    if site.measured:
        return np.array(limits[site.measured])
    sizes = np.abs(numpy_helper.to_array(weights[site.tensor]))
    limit = sizes.max(tuple(axis for axis in range(sizes.ndim) if axis != site.axis))
    if site.bias:
        # ONNX Runtime stores the bias as an int32, in units of the two scales multiplied. Where
        # a channel's weights have died, it would overflow and be lost.
        bias, activation = site.bias
        least = np.abs(numpy_helper.to_array(weights[bias])) / limits[activation]
        least *= LEVELS**2 / BIAS_LEVELS
        limit = np.maximum(limit, least if site.axis is not None else least.max())
    return np.asarray(np.maximum(limit, SMALLEST_RANGE))


def switch_name(module: str) -> str:
    return f"quantise:{module}"


def insert_pairs(
    source: onnx.ModelProto, sites: Sites, limits: Mapping[str, float], switched: bool = False
) -> onnx.ModelProto:
    """A copy with symmetric Q/DQ pairs. If `switched`, a boolean input turns each module's on."""
    model = copy.deepcopy(source)
    weights = constants(source)
    edit = Editor(model.graph, fresh_names(model, "int8"))
    every = source.graph.node
    readers = Counter(name for node in every for name in reads(node))
    products = {node.output[0] for node in every if node.name in sites and node.op_type == "MatMul"}

    def pair(site: Site, tensor: str, output: str = "") -> str:
        limit = _limit(site, weights, limits)
        grid = edit.constant(limit / LEVELS, np.float32), edit.constant(limit * 0, np.int8)
        axis: dict[str, Any] = {} if site.axis is None else {"axis": site.axis}
        if not switched:
            integers = edit.add("QuantizeLinear", tensor, *grid, **axis)
            return edit.add("DequantizeLinear", integers, *grid, output=output, **axis)
        integers, rounded, same = (next(edit.names) for _ in range(3))
        on = _branch(
            helper.make_node("QuantizeLinear", [tensor, *grid], [integers], **axis),
            helper.make_node("DequantizeLinear", [integers, *grid], [rounded], **axis),
        )
        off = _branch(helper.make_node("Identity", [tensor], [same]))
        switch = switch_name(site.module)
        return edit.add("If", switch, output=output, then_branch=on, else_branch=off)

    for node in edit:
        results = []
        for site in sites.get(node.name, []):
            if site.tensor in node.output:
                raw = next(edit.names)
                node.output[list(node.output).index(site.tensor)] = raw
                results.append((site, raw))
            else:
                rounded = pair(site, site.tensor)
                node.input[:] = [rounded if name == site.tensor else name for name in node.input]
        # Three spellings, alike to TensorRT, without which ONNX Runtime falls back to float.
        if node.op_type == "Add" and products.intersection(node.input):
            node.op_type = "Sum"  # An Add would be fused into the product as a float bias.
        if node.name in sites and node.op_type == "Gemm":
            _keep_without_bias(edit, node)
        else:
            edit.keep(node)
        for site, raw in results:
            if readers[site.tensor] > 1:  # A pair is made unsigned only if it has one reader.
                edit.add("Sum", pair(site, raw), output=site.tensor)
            else:
                pair(site, raw, site.tensor)
    if switched:
        model.graph.input.extend(
            helper.make_tensor_value_info(switch_name(module), TensorProto.BOOL, [])
            for module in site_modules(sites)
        )
    prune(model)
    return model


def site_modules(sites: Sites) -> list[str]:
    return list(dict.fromkeys(found[0].module for found in sites.values()))


def _keep_without_bias(edit: Editor, gemm: onnx.NodeProto) -> None:
    """ONNX Runtime's integer product needs an integer bias, which TensorRT refuses, or none."""
    options = attributes(gemm)
    if len(gemm.input) < 3 or not gemm.input[2] or options.get("beta", 1) != 1:
        edit.keep(gemm)
        return
    product = edit.add("Gemm", *gemm.input[:2], **options)
    edit.add("Add", product, gemm.input[2], output=gemm.output[0])


def _branch(*nodes: onnx.NodeProto) -> onnx.GraphProto:
    result = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
    return helper.make_graph(nodes, "branch", [], [result])

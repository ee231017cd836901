"""Computing at export what no call changes, which older parsers need as plain weights."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.graph.edit import prune
from bench.graph.macs import holds_macs
from bench.graph.onnx_file import SMALL_ELEMENTS, Runner, attributes, is_standard, subgraphs
from bench.graph.shapes import fixed_tensors, inferred_types

# Folding these would change what the model does, or at which precision.
_NEVER = ("Bernoulli", "Dequantize", "Dropout", "Multinomial", "Quantize", "Random")


def fold_constants(model: onnx.ModelProto) -> None:
    while _fold_once(model):
        pass
    prune(model)


def constant_tensors(graph: onnx.GraphProto) -> set[str]:
    """The weights, and whatever is computed from them alone."""
    found = {"", *(tensor.name for tensor in graph.initializer)}
    for node in graph.node:
        if _may_fold(node) and found.issuperset(node.input):
            found.update(node.output)
    return found


def _for_products(graph: onnx.GraphProto) -> set[str]:
    """The constants that a product makes or takes as a weight, and all that they are made from."""
    constant = constant_tensors(graph)
    found: set[str] = set()
    for node in reversed(graph.node):
        if holds_macs(node):
            found.update(constant.intersection([*node.input[:2], *node.output]))
        if found.intersection(filter(None, node.output)):
            found.update(node.input)
    return found


def _fold_once(model: onnx.ModelProto) -> bool:
    graph = model.graph
    types = inferred_types(model)
    tensors = fixed_tensors(types)
    measured = {node.output[0]: node for node in graph.node if node.op_type == "Shape"}
    weights = {tensor.name: tensor for tensor in graph.initializer}
    outputs = {value.name for value in graph.output}
    known, for_products = {"", *weights}, _for_products(graph)
    folded, kept = [], []
    for node in graph.node:
        if outputs.intersection(node.output) or not _may_fold(node):
            kept.append(node)
            continue
        if node.op_type == "Shape" and node.input[0] in tensors:
            options = attributes(node)
            shape = tensors[node.input[0]].shape[options.get("start") : options.get("end")]
            value = numpy_helper.from_array(np.array(shape, np.int64))
            node = helper.make_node("Constant", [], node.output, value=value)
        elif size := _fixed_size(node, measured, weights, types):
            value = numpy_helper.from_array(np.array(size, np.int64))
            node = helper.make_node("Constant", [], node.output, value=value)
        elif not known.issuperset(node.input) or not all(name in tensors for name in node.output):
            kept.append(node)
            continue
        elif node.input and not for_products.intersection(node.output):
            # A large tensor made from small ones would only swell the file, unless it is a weight,
            # which INT8 must find stored.
            read = sum(tensors[name].size for name in node.input if name in tensors)
            if sum(tensors[name].size for name in node.output) > max(read, SMALL_ELEMENTS):
                kept.append(node)
                continue
        folded.append(node)
        known.update(node.output)
    if not folded:
        return False

    read_weights = {
        name: weights[name] for node in folded for name in node.input if name in weights
    }
    results = [onnx.ValueInfoProto(name=name) for node in folded for name in node.output]
    part = helper.make_graph(folded, "constants", [], results, list(read_weights.values()))
    run = Runner(
        helper.make_model(part, opset_imports=model.opset_import, ir_version=model.ir_version)
    )
    graph.initializer.extend(
        numpy_helper.from_array(value, name) for name, value in run({}).items()
    )
    del graph.node[:]
    graph.node.extend(kept)
    return True


def _fixed_size(
    node: onnx.NodeProto,
    measured: dict[str, onnx.NodeProto],
    weights: dict[str, onnx.TensorProto],
    types: dict[str, onnx.TypeProto],
) -> int | None:
    """What a node gives, if it is `x.shape[axis]` of an axis that does not vary while others do."""
    if node.op_type != "Gather" or node.input[0] not in measured or node.input[1] not in weights:
        return None
    shape, axis = measured[node.input[0]], numpy_helper.to_array(weights[node.input[1]])
    axes = types.get(shape.input[0], onnx.TypeProto()).tensor_type.shape.dim
    return axes[int(axis)].dim_value if axes and not shape.attribute and not axis.ndim else None


def _may_fold(node: onnx.NodeProto) -> bool:
    return is_standard(node) and not (subgraphs(node) or node.op_type.startswith(_NEVER))

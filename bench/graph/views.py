"""Making each chain of views one Reshape to a fixed shape.

Tracing spells `x.view(-1, x.shape[1], 8)` as five nodes, and a runtime launches every one. In a
small model they can be a third of all kernels.
"""

import numpy as np
import onnx

from bench.graph.edit import Editor, fresh_names, prune
from bench.graph.onnx_file import graphs, is_standard
from bench.graph.shapes import inferred_types

_VIEWS = {"Flatten", "Reshape", "Squeeze", "Unsqueeze"}


def merge_views(model: onnx.ModelProto) -> None:
    shapes = {name: _target_shape(kind) for name, kind in inferred_types(model).items()}
    fixed = {tensor.name for tensor in model.graph.initializer}
    outputs = {value.name for value in model.graph.output}
    # For each view, the tensors that hold the same elements, from the first in its chain.
    chains: dict[str, list[str]] = {}
    twins: dict[str, str] = {}
    edit = Editor(model.graph, fresh_names(model, "view"))
    # A subgraph reads tensors by name, so where there is one they all keep theirs.
    renamable = len(list(graphs(model.graph))) == 1
    for node in edit:
        node.input[:] = [twins.get(name, name) for name in node.input]
        if not is_standard(node) or node.op_type not in _VIEWS:
            edit.keep(node)
            continue
        (result,), source = node.output, node.input[0]
        chain, shape = chains.get(source, [source]), shapes.get(result)
        chains[result] = [*chain, result]
        twin = next((name for name in chain if shape and shapes.get(name) == shape), None)
        if twin and renamable and result not in outputs:
            twins[result] = twin
        elif shape and (len(chain) > 1 or not fixed.issuperset(node.input[1:])):
            edit.add("Reshape", chain[0], edit.constant(shape, np.int64), output=result)
        else:
            edit.keep(node)
    prune(model)


def _target_shape(kind: onnx.TypeProto) -> list[int] | None:
    """With -1 for an axis that varies. None if several do, since Reshape can work out only one."""
    sizes = [axis.dim_value or -1 for axis in kind.tensor_type.shape.dim]
    return sizes if sizes and sizes.count(-1) < 2 else None

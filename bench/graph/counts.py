"""The work that an ONNX file does in one call."""

from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx.inliner import inline_local_functions

from bench.graph.fold import constant_tensors
from bench.graph.macs import UncountableError, node_macs, spelt_out_macs
from bench.graph.modules import name_nodes, node_modules
from bench.graph.onnx_file import Call, graphs, load, nodes, subgraphs
from bench.graph.shapes import Tensors, graph_runs

# These describe or relabel a tensor without touching its elements.
_VIEWS = {"Constant", "Flatten", "Identity", "Reshape", "Shape", "Size", "Squeeze", "Unsqueeze"}
# These read only the part of their first input that they return.
_PICKS = {"Gather", "GatherElements", "GatherND", "Slice"}
# SiLU, HardSwish and Mish multiply a value by these functions of itself.
_GATES = {"HardSigmoid", "Sigmoid", "Softplus", "Tanh"}


@dataclass(frozen=True)
class NodeCount:
    module: str
    op: str
    macs: int | None
    """None if the node cannot be counted."""
    bytes: int | None
    """Read and written, weights included. None if a shape is unknown."""


@dataclass(frozen=True)
class Counts:
    nodes: dict[str, NodeCount]

    @property
    def macs(self) -> int:
        """A lower bound if anything is `uncounted`."""
        return sum(node.macs or 0 for node in self.nodes.values())

    @property
    def uncounted(self) -> list[str]:
        return sorted({node.op for node in self.nodes.values() if node.macs is None})


def count_graph(path: Path, call: Call) -> Counts:
    """A node in a loop counts each time that it runs, and one in a branch not taken as 0."""
    model = load(path)
    if model.functions:
        model = inline_local_functions(model, convert_version=True)
    names = [node.name for node in nodes(model.graph)]
    if "" in names or len(set(names)) < len(names):
        name_nodes(model)
    modules = node_modules(model)
    found = {}
    for graph, runs in zip(graphs(model.graph), graph_runs(model, call), strict=True):
        summed, constant = _summed_products(graph), constant_tensors(graph)
        for node in graph.node:
            # A runtime multiplies weights together once, when it loads the file.
            macs = 0 if constant.issuperset(node.output) else _macs(node, runs, summed)
            found[node.name] = NodeCount(modules[node.name], node.op_type, macs, _bytes(node, runs))
    return Counts(found)


def _summed_products(graph: onnx.GraphProto) -> set[str]:
    """The results of each Mul that a sum reads, unless it is part of an activation."""
    gated: dict[str, str] = {}
    products = set()
    for node in graph.node:
        if node.op_type in _GATES:
            gated[node.output[0]] = gated.get(node.input[0], node.input[0])
        elif node.op_type == "Mul" and not any(gated.get(n) in node.input[:] for n in node.input):
            products.add(node.output[0])
    return products & {node.input[0] for node in graph.node if node.op_type == "ReduceSum"}


def _macs(node: onnx.NodeProto, runs: list[Tensors], summed: set[str]) -> int | None:
    rule = spelt_out_macs if summed.intersection(node.output) else node_macs
    try:
        return sum(rule(node, tensors) for tensors in runs)
    except UncountableError:
        return None


def _bytes(node: onnx.NodeProto, runs: list[Tensors]) -> int | None:
    if node.op_type in _VIEWS or subgraphs(node):
        return 0
    first = node.output[:1] if node.op_type in _PICKS else node.input[:1]
    names = [name for name in (*first, *node.input[1:], *node.output) if name]
    if any(name not in tensors for tensors in runs for name in names):
        return None
    return sum(tensors[name].nbytes for tensors in runs for name in names)

"""Which nodes of an exported graph each kernel of ONNX Runtime's optimised graph stands for.

ONNX Runtime keeps no record of this. It does keep most tensor names, and it names a new node
after a node or tensor that it replaces, so each kernel can be tied to one exported node. The
nodes that vanished round that one are those it absorbed.
"""

import re
from collections import defaultdict
from collections.abc import Container, Iterator
from typing import NamedTuple

from onnx import GraphProto, NodeProto

# Kernels that only change a tensor's layout or place, and may take over its name.
_MOVES = re.compile(r"Reorder|Memcpy")
# What a convolution in a blocked layout takes in after it, without a trace in its name.
_EPILOGUES = {
    "Add",
    "BatchNormalization",
    "Clip",
    "HardSigmoid",
    "HardSwish",
    "LeakyRelu",
    "Relu",
    "Sigmoid",
    "Sum",
    "Tanh",
}
_RESHAPES = {"Reshape", "Squeeze", "Unsqueeze", "Transpose"}
_CONVERSIONS = {"Cast", "QuantizeLinear", "DequantizeLinear"}


class Origin(NamedTuple):
    nodes: list[str]
    """Each exported node belongs to one kernel at most. Empty for a kernel that was added."""
    serves: str
    """The exported node that the kernel is, or is there for."""


class _Graph:
    """The nodes that depend on an input. The others are folded into constants."""

    def __init__(self, graph: GraphProto) -> None:
        live = {x.name for x in graph.input} - {x.name for x in graph.initializer}
        self.nodes: dict[str, NodeProto] = {}
        self.producers: dict[str, NodeProto] = {}
        self._consumers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in graph.node:
            self.nodes[node.name] = node
            if live.intersection(node.input) or node.op_type in ("If", "Loop"):
                live.update(filter(None, node.output))
                self.producers.update(dict.fromkeys(filter(None, node.output), node))
                for name in filter(None, node.input):
                    self._consumers[name].append(node)

    def before(self, node: NodeProto) -> list[NodeProto]:
        return [self.producers[name] for name in node.input if name in self.producers]

    def after(self, node: NodeProto) -> list[NodeProto]:
        return [consumer for name in node.output for consumer in self._consumers.get(name, ())]

    def named_in(self, name: str) -> NodeProto | None:
        """The node whose name, or whose output's name, is the longest run of words in `name`."""
        starts = [0] + [gap.end() for gap in re.finditer(r"[_/ ]", name)]
        ends = [len(name)] + [gap.start() for gap in re.finditer(r"[_/ ]", name)]
        for part in sorted((name[a:b] for a in starts for b in ends if a < b), key=len)[::-1]:
            if found := self.nodes.get(part) or self.producers.get(part):
                return found
        return None


def kernel_origins(exported: GraphProto, executed: GraphProto) -> dict[str, Origin]:
    """By kernel name. A kernel that is absent could not be traced."""
    source, result = _Graph(exported), _Graph(executed)
    kernels = [node for node in executed.node if not _MOVES.match(node.op_type)]
    owners: dict[str, str] = {}
    anchors: dict[str, list[NodeProto]] = defaultdict(list)

    def tie(kernel: NodeProto, node: NodeProto | None) -> None:
        if node is not None:
            anchors[kernel.name].append(node)
            owners.setdefault(node.name, kernel.name)

    # The surest signs go first, since the first kernel to claim a node keeps it.
    for kernel in kernels:
        tie(kernel, source.nodes.get(kernel.name))
    for kernel in sorted(kernels, key=lambda kernel: kernel.op_type in _RESHAPES):
        if kernel.name not in anchors and kernel.op_type not in _CONVERSIONS:
            tie(kernel, source.named_in(kernel.name))
        for output in kernel.output:
            tie(kernel, source.producers.get(output))

    for kernel in kernels:
        renamed = not any(output in source.producers for output in kernel.output)
        if renamed and "Conv" in kernel.op_type and kernel.name in anchors:
            # The fourth input is the other side of a fused sum.
            adds = len(kernel.input) > 3
            for node in _epilogue(source, anchors[kernel.name][0], adds):
                if owners.setdefault(node.name, kernel.name) != kernel.name:
                    break
    # A fused activation between two such convolutions keeps no name at all.
    for kernel in kernels:
        if kernel.name not in anchors and kernel.op_type not in _RESHAPES | _CONVERSIONS:
            earlier = {node.name for node in result.before(kernel)}
            starts = {name for name, owner in owners.items() if owner in earlier}
            for node in _computed_from(source, starts, owners):
                tie(kernel, node)
    for kernel in kernels:
        waiting = list(anchors.get(kernel.name, ()))
        while waiting:
            for node in source.before(waiting.pop()):
                if node.name not in owners and node.op_type != "Shape":
                    owners[node.name] = kernel.name
                    waiting.append(node)

    origins = {name: Origin([], nodes[0].name) for name, nodes in anchors.items()}
    for name in source.nodes:
        if name in owners:
            origins[owners[name]].nodes.append(name)
    # What the runtime added serves the kernel after it, or at the graph's end the one before.
    for order, neighbours in ((executed.node[::-1], result.after), (executed.node, result.before)):
        for kernel in order:
            known = [origins[near.name] for near in neighbours(kernel) if near.name in origins]
            gives_back = kernel.op_type in ("ReorderOutput", "MemcpyToHost")
            if known and not (gives_back and neighbours == result.after):
                origins.setdefault(kernel.name, Origin([], known[0].serves))
    return origins


def _computed_from(source: _Graph, starts: set[str], taken: Container[str]) -> Iterator[NodeProto]:
    """The nodes not yet taken that need nothing but the starting ones' results."""
    reached = set(starts)
    for name, node in source.nodes.items():
        needed = {earlier.name for earlier in source.before(node)}
        if needed and needed <= reached and name not in taken:
            reached.add(name)
            yield node


def _epilogue(source: _Graph, node: NodeProto, adds: bool) -> Iterator[NodeProto]:
    while len(following := source.after(node)) == 1 and following[0].op_type in _EPILOGUES:
        node = following[0]
        if node.op_type in ("Add", "Sum") and len(source.before(node)) > 1 and not adds:
            return
        yield node

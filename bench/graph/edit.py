"""Rebuilding a graph node by node."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.graph.onnx_file import graphs, nodes, subgraphs


def fresh_names(model: onnx.ModelProto, stem: str) -> Iterator[str]:
    taken = {name for node in nodes(model.graph) for name in node.output}
    for graph in graphs(model.graph):
        taken.update(value.name for value in graph.input)
        taken.update(tensor.name for tensor in graph.initializer)
    return (name for number in itertools.count() if (name := f"{stem}_{number}") not in taken)


class Editor:
    """Iterate over it for the graph's nodes, and `keep` each or `add` others in its place."""

    def __init__(self, graph: onnx.GraphProto, names: Iterator[str]) -> None:
        self.graph = graph
        self.names = names
        self._nodes: list[onnx.NodeProto] = []
        self._origin = ""

    def __iter__(self) -> Iterator[onnx.NodeProto]:
        for node in self.graph.node:
            self._origin = node.doc_string
            yield node
        del self.graph.node[:]
        self.graph.node.extend(self._nodes)

    def keep(self, node: onnx.NodeProto) -> None:
        self._nodes.append(node)

    def add(self, op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        """A new node in the current node's module. Returns the name of its output."""
        output = output or next(self.names)
        self.keep(helper.make_node(op, inputs, [output], doc_string=self._origin, **attributes))
        return output

    def constant(self, value: Any, dtype: Any) -> str:
        name = next(self.names)
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name


def constants(model: onnx.ModelProto) -> dict[str, onnx.TensorProto]:
    found = {tensor.name: tensor for graph in graphs(model.graph) for tensor in graph.initializer}
    for node in nodes(model.graph):
        if node.op_type == "Constant" and node.attribute[0].HasField("t"):
            found[node.output[0]] = node.attribute[0].t
    return found


def reads(node: onnx.NodeProto) -> list[str]:
    """A node's inputs, with everything that its subgraphs read."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        names += [name for inner in graph.node for name in reads(inner)]
        names += [value.name for value in graph.output]
    return names


def prune(model: onnx.ModelProto) -> None:
    """Drop the nodes and weights that no output depends on."""
    for graph in reversed(list(graphs(model.graph))):
        needed = {value.name for value in graph.output}
        for index in reversed(range(len(graph.node))):
            if needed.intersection(graph.node[index].output):
                needed.update(reads(graph.node[index]))
            else:
                del graph.node[index]
        for index in reversed(range(len(graph.initializer))):
            if graph.initializer[index].name not in needed:
                del graph.initializer[index]


def separate_scopes(model: onnx.ModelProto) -> None:
    """Give each tensor a name of its own. Two branches may use one name for different weights."""
    names = fresh_names(model, "scoped")
    taken: set[str] = set()
    for graph in graphs(model.graph):
        own = {item.name for item in (*graph.input, *graph.initializer)}
        own.update(name for node in graph.node for name in node.output if name)
        new = {name: next(names) for name in sorted(own & taken)}
        taken |= own
        for inner in graphs(graph) if new else ():
            for item in (*inner.input, *inner.output, *inner.initializer, *inner.value_info):
                item.name = new.get(item.name, item.name)
            for node in inner.node:
                node.input[:] = [new.get(name, name) for name in node.input]
                node.output[:] = [new.get(name, name) for name in node.output]


def unlist_weights(model: onnx.ModelProto) -> None:
    """Take weights off the list of inputs, where runtimes would not treat them as constant."""
    weights = {tensor.name for tensor in model.graph.initializer}
    for index in reversed(range(len(model.graph.input))):
        if model.graph.input[index].name in weights:
            del model.graph.input[index]
    model.ir_version = max(model.ir_version, 4)

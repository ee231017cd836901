"""Converting a graph to half precision, with every type explicit as strong typing needs."""

from collections.abc import Iterator, Mapping

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from bench.graph.edit import Editor, constants, fresh_names, prune
from bench.graph.macs import holds_macs
from bench.graph.onnx_file import attributes, graphs, is_standard, opset_of, subgraphs
from bench.graph.shapes import inferred_types

LARGEST = float(np.finfo(np.float16).max)
# Below this a half keeps under four bits, and an epsilon soon becomes zero.
SMALLEST = 1e-6
# The square of 256 overflows, and both layer norms and distances in metres take squares.
_SQUARES = {"Pow", "ReduceL2", "ReduceSumSquare"}
# These bring any value back within range.
_TAMING = {
    "Atan",
    "Exp",
    "InstanceNormalization",
    "LayerNormalization",
    "Log",
    "Sigmoid",
    "Softmax",
    "Tanh",
}


def halve(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """Convert in place. Returns the nodes that compute in float32 still."""
    types = {name: kind.tensor_type.elem_type for name, kind in inferred_types(model).items()}
    weights, names = constants(model), fresh_names(model, "fp16")
    left = []
    for graph in reversed(list(graphs(model.graph))):
        left += _Halver(graph, names, types, weights, opset_of(model)).run()
    prune(model)
    return left


class _Halver:
    """A tensor's own name stays float32, so inputs, outputs and subgraphs need no change.

    Its half twin has a new name. Casts go both ways, and those that nothing reads are pruned.
    """

    def __init__(
        self,
        graph: onnx.GraphProto,
        names: Iterator[str],
        types: Mapping[str, int],
        weights: Mapping[str, TensorProto],
        opset: int,
    ) -> None:
        self.edit = Editor(graph, names)
        self.types, self.weights, self.opset = types, weights, opset
        self.halves: dict[str, str] = {}
        # Tensors that half precision may not hold, and tensors computed from shapes alone.
        self.wide = {name for name, weight in weights.items() if _out_of_range(weight)}
        self.sizes: set[str] = set()

    def run(self) -> list[onnx.NodeProto]:
        left = []
        for node in self.edit:
            given = [name for name in node.input if name and name not in self.weights]
            on_sizes = bool(given) and self.sizes.issuperset(given)
            if on_sizes or node.op_type in ("Shape", "Size"):
                self.sizes.update(node.output)
            wide = self._is_wide(node)
            if wide and not self._tames(node):
                self.wide.update(node.output)
            slots = [] if wide or on_sizes else self._half_slots(node)
            if slots:
                self._convert(node, slots)
                continue
            self.edit.keep(node)
            if not on_sizes and any(self._is_float(name) for name in node.input):
                left.append(node)
        return left

    def _is_float(self, name: str) -> bool:
        return self.types.get(name) == TensorProto.FLOAT

    def _is_wide(self, node: onnx.NodeProto) -> bool:
        if holds_macs(node):
            return any(name in self.wide and name in self.weights for name in node.input)
        if node.op_type == "ConstantOfShape" and node.attribute:
            return _out_of_range(attributes(node)["value"])
        squares = node.op_type in _SQUARES or (node.op_type == "Mul" and len(set(node.input)) == 1)
        return squares or any(name in self.wide and self._is_float(name) for name in node.input)

    def _tames(self, node: onnx.NodeProto) -> bool:
        if node.op_type != "Div":
            return node.op_type in _TAMING
        # A value over its own norm is in range. One over a norm, or squares over a count, is not.
        return node.input[1] in self.wide and not any(name in self.weights for name in node.input)

    def _half_slots(self, node: onnx.NodeProto) -> list[int]:
        """The float inputs that may be halves; none unless every float output then is too."""
        if subgraphs(node) or not is_standard(node) or not onnx.defs.has(node.op_type, self.opset):
            return []
        if not all(self.types.get(name) for name in (*node.input, *node.output) if name):
            return []
        schema = onnx.defs.get_schema(node.op_type, self.opset)
        inputs = [schema.inputs[min(n, len(schema.inputs) - 1)] for n in range(len(node.input))]
        slots = [
            slot
            for slot, name in enumerate(node.input)
            if self._is_float(name) and "tensor(float16)" in inputs[slot].types
        ]
        followed = {inputs[slot].type_str for slot in slots}
        for slot, name in enumerate(node.output):
            formal = schema.outputs[min(slot, len(schema.outputs) - 1)]
            if self._is_float(name) and formal.type_str not in followed:
                return []
        return slots

    def _convert(self, node: onnx.NodeProto, slots: list[int]) -> None:
        for slot in slots:
            node.input[slot] = self._half(node.input[slot])
        results = [name for name in node.output if self._is_float(name)]
        self.halves |= {name: next(self.edit.names) for name in results}
        node.output[:] = [self.halves.get(name, name) for name in node.output]
        self.edit.keep(node)
        for name in results:
            self.edit.add("Cast", self.halves[name], output=name, to=TensorProto.FLOAT)

    def _half(self, name: str) -> str:
        if name in self.halves:
            return self.halves[name]
        if name in self.weights:
            half = self.edit.constant(numpy_helper.to_array(self.weights[name]), np.float16)
        else:
            source = name
            if name in self.wide:  # A fill such as -1e9 must stay finite: 0 times inf is NaN.
                source = self.edit.add("Min", source, self.edit.constant(LARGEST, np.float32))
                source = self.edit.add("Max", source, self.edit.constant(-LARGEST, np.float32))
            half = self.edit.add("Cast", source, to=TensorProto.FLOAT16)
        self.halves[name] = half
        return half


def _out_of_range(tensor: TensorProto) -> bool:
    if tensor.data_type != TensorProto.FLOAT:
        return False
    values = numpy_helper.to_array(tensor)
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    return bool(largest > LARGEST or 0 < largest < SMALLEST)

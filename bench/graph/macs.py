"""Multiply-accumulates of one node: convolutions, matrix products, attention and recurrences."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import onnx

from bench.graph.onnx_file import attributes, is_standard
from bench.graph.shapes import Tensors

Shape = tuple[int, ...]


class UncountableError(Exception):
    """The node may hold such work, and there is no telling how much."""


@dataclass
class _Node:
    proto: onnx.NodeProto
    tensors: Tensors

    def has(self, slot: int) -> bool:
        return slot < len(self.proto.input) and bool(self.proto.input[slot])

    def input(self, slot: int) -> Shape:
        return self._shape(self.proto.input[slot])

    @property
    def output(self) -> Shape:
        return self._shape(self.proto.output[0])

    def option(self, name: str) -> int:
        return int(attributes(self.proto).get(name, 0))

    def _shape(self, name: str) -> Shape:
        if name not in self.tensors:
            raise UncountableError
        return self.tensors[name].shape


def _conv(node: _Node, weight: int = 1) -> int:
    return math.prod(node.output) * math.prod(node.input(weight)[1:])


def _conv_transpose(node: _Node) -> int:
    return math.prod(node.input(0)) * math.prod(node.input(1)[1:])


def _matmul(node: _Node) -> int:
    if node.option("transBatchA"):
        raise UncountableError
    left = node.input(0)
    return math.prod(node.output) * left[-2 if node.option("transA") and len(left) > 1 else -1]


def _einsum(node: _Node) -> int:
    """Operands are contracted in pairs from the left, as runtimes do."""
    equation = attributes(node.proto)["equation"].decode().replace(" ", "")
    operands, arrow, result = equation.partition("->")
    sizes: dict[str, int] = {}
    terms = []
    for slot, term in enumerate(operands.split(",")):
        shape = node.input(slot)
        before, _, after = term.partition("...")
        hidden = [f".{axis}" for axis in reversed(range(len(shape) - len(before + after)))]
        labels = [*before, *hidden, *after]
        terms.append(set(labels))
        sizes |= {
            label: size
            for label, size in zip(labels, shape, strict=True)
            if sizes.get(label, 1) == 1
        }
    kept = {label for label in sizes if label.startswith(".")}
    kept |= set(result) if arrow else {label for label in sizes if operands.count(label) == 1}
    macs, left = 0, terms[0]
    for slot, right in enumerate(terms[1:], start=2):
        # An axis that only one side has, and nothing later needs, is summed before the product.
        later = kept.union(*terms[slot:])
        summed, left = (left & right) - later, (left | right) & later
        macs += math.prod(sizes[label] for label in left | summed)
    return macs


def _recurrence(node: _Node) -> int:
    """Every step multiplies by the input weights and the recurrent weights once."""
    return math.prod(node.input(0)[:2]) * (math.prod(node.input(1)) + math.prod(node.input(2)))


def _length(shape: Shape) -> int:
    """Tokens in [batch, tokens, hidden] or [batch, heads, tokens, size]."""
    return shape[-2]


def _attention(node: _Node) -> int:
    """The scores, then their product with the values. Masked pairs count, as they are computed."""
    keys = _length(node.input(1)) + (_length(node.input(4)) if node.has(4) else 0)
    return keys * (math.prod(node.input(0)) + math.prod(node.output))


def _projected_attention(node: _Node, past: int) -> int:
    """ONNX Runtime's fusion of the query, key and value projection with the attention."""
    batch, tokens, _ = node.input(0)
    weight = node.input(1)
    query, _, value = attributes(node.proto).get("qkv_hidden_sizes", [weight[1] // 3] * 3)
    keys = tokens + (_length(node.input(past)) if node.has(past) else 0)
    return int(batch * tokens * (math.prod(weight) + keys * (query + value)))


def _multi_head_attention(node: _Node) -> int:
    query = node.input(0)
    if len(query) == 5:  # Query, key and value packed as [batch, tokens, heads, 3, size].
        return 2 * query[1] * math.prod(node.output)
    key = node.input(1)
    keys = key[1] if len(key) == 5 else _length(key)
    keys += _length(node.input(6)) if node.has(6) else 0
    return keys * (math.prod(query) + math.prod(node.output))


def _group_query_attention(node: _Node) -> int:
    if node.has(3) and _length(node.input(3)):
        raise UncountableError  # How much of the cache is filled is a value, not a shape.
    return 2 * _length(node.input(1 if node.has(1) else 0)) * math.prod(node.output)


_Rule = Callable[[_Node], int]
_STANDARD: dict[str, _Rule] = {
    **dict.fromkeys(["Conv", "ConvInteger", "DeformConv"], _conv),
    **dict.fromkeys(["MatMul", "Gemm", "MatMulInteger", "QLinearMatMul"], _matmul),
    **dict.fromkeys(["RNN", "GRU", "LSTM"], _recurrence),
    "QLinearConv": partial(_conv, weight=3),
    "ConvTranspose": _conv_transpose,
    "Einsum": _einsum,
    "Attention": _attention,
}
_MICROSOFT_PRODUCTS = """FusedMatMul TransposeMatMul FusedMatMulActivation FusedGemm GemmFastGelu
    GemmFloat8 QGemm DynamicQuantizeMatMul MatMulIntegerToFloat MatMulInteger16 MatMulNBits
    MatMulBnb4"""
_MICROSOFT: dict[str, _Rule] = {
    **dict.fromkeys(["Conv", "FusedConv", "NhwcConv", "NhwcFusedConv"], _conv),
    **dict.fromkeys(_MICROSOFT_PRODUCTS.split(), _matmul),
    "QLinearConv": partial(_conv, weight=3),
    "ConvTransposeWithDynamicPads": _conv_transpose,
    "DynamicQuantizeLSTM": _recurrence,
    "Attention": partial(_projected_attention, past=4),
    "QAttention": partial(_projected_attention, past=8),
    "MultiHeadAttention": _multi_head_attention,
    "GroupQueryAttention": _group_query_attention,
}

# Every other standard operator up to this opset is known to hold no such work.
_REVIEWED_OPSET = 24
_STANDARD_UNCOUNTED = {"DFT", "STFT", "Det"}
_MICROSOFT_FREE = """AveragePool BiasAdd BiasGelu BiasSoftmax BiasSplitGelu DequantizeLinear
    EmbedLayerNormalization ExpandDims FastGelu GatherBlockQuantized Gelu GlobalAveragePool
    GlobalMaxPool GridSample GroupNorm MaxPool NhwcMaxPool Pad QEmbedLayerNormalization QLinearAdd
    QLinearAveragePool QLinearConcat QLinearGlobalAveragePool QLinearLeakyRelu QLinearMul
    QLinearSigmoid QLinearSoftmax QLinearWhere QuantizeLinear QuickGelu Range ReorderInput
    ReorderOutput RotaryEmbedding SimplifiedLayerNormalization SkipGroupNorm
    SkipLayerNormalization SkipSimplifiedLayerNormalization Trilu Upsample"""


def _rule(node: onnx.NodeProto) -> _Rule | None:
    if is_standard(node):
        return _STANDARD.get(node.op_type)
    return _MICROSOFT.get(node.op_type) if node.domain.startswith("com.microsoft") else None


def holds_macs(node: onnx.NodeProto) -> bool:
    return _rule(node) is not None


def spelt_out_macs(product: onnx.NodeProto, tensors: Tensors) -> int:
    """Of a Mul whose result is summed, as in `(a * b).sum(-1)`. A norm or a scaling has none."""
    node = _Node(product, tensors)
    has_two = len(set(product.input)) == 2 and bool(node.input(0) and node.input(1))
    return math.prod(node.output) if has_two else 0


def node_macs(node: onnx.NodeProto, tensors: Tensors) -> int:
    if rule := _rule(node):
        return rule(_Node(node, tensors))
    ours = is_standard(node) or node.domain.startswith("com.microsoft")
    if ours and node.op_type in _MICROSOFT_FREE.split():
        return 0
    reviewed = is_standard(node) and onnx.defs.has(node.op_type, _REVIEWED_OPSET)
    if reviewed and node.op_type not in _STANDARD_UNCOUNTED:
        return 0
    raise UncountableError

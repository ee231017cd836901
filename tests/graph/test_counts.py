import math
import random

import numpy as np
import pytest
import torch
from onnx import helper
from torch import nn
from torch.nn import functional

from bench.build.fvcore_count import fvcore_macs
from bench.graph.counts import count_graph
from bench.graph.onnx_file import load
from bench.graph.precision import to_fp16
from bench.graph.shapes import tensor_shapes
from tests.graph.exporting import (
    Function,
    batches,
    cpu_kernels,
    export,
    flat,
    random_call,
    write_graph,
)


def linear(pick):
    b, t, i, o = (pick(1, 9) for _ in range(4))
    return nn.Linear(i, o), [(b, t, i)], b * t * i * o


def convolution(pick):
    rank, groups, kernel, dilation, stride = (pick(1, 3) for _ in range(5))
    b, i, o, padding = pick(1, 3), groups * pick(1, 3), groups * pick(1, 3), pick(0, 2)
    size = [pick(7, 10) for _ in range(rank)]
    out = [(n + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1 for n in size]
    layer = getattr(nn, f"Conv{rank}d")(i, o, kernel, stride, padding, dilation, groups)
    return layer, [(b, i, *size)], b * math.prod(out) * o * i // groups * kernel**rank


def transposed(pick):
    rank, groups, kernel, stride = pick(1, 2), pick(1, 3), pick(2, 4), pick(1, 3)
    b, i, o = pick(1, 3), groups * pick(1, 3), groups * pick(1, 3)
    size = [pick(3, 8) for _ in range(rank)]
    layer = getattr(nn, f"ConvTranspose{rank}d")(i, o, kernel, stride, groups=groups)
    return layer, [(b, i, *size)], b * math.prod(size) * i * o // groups * kernel**rank


def attention(pick):
    b, h, q, k, d, v = (pick(1, 7) for _ in range(6))
    model = Function(lambda _, *qkv: functional.scaled_dot_product_attention(*qkv))
    return model, [(b, h, q, d), (b, h, k, d), (b, h, k, v)], b * h * q * k * (d + v)


def encoder_layer(pick):
    b, t, heads, hidden = pick(1, 3), pick(2, 9), 2 * pick(1, 2), pick(3, 20)
    d = heads * pick(2, 4)
    layer = nn.TransformerEncoderLayer(d, heads, hidden, batch_first=True)
    return layer, [(b, t, d)], b * t * (4 * d * d + 2 * t * d + 2 * d * hidden)


def einsum(pick):
    b, i, j, k, m = (pick(2, 7) for _ in range(5))
    equation, shapes, macs = [
        ("bij,bkj->bik", [(b, i, j), (b, k, j)], b * i * j * k),
        ("...ij,jk", [(m, b, i, j), (j, k)], m * b * i * j * k),
        ("ij,jk,km->im", [(i, j), (j, k), (k, m)], i * j * k + i * k * m),
        ("bij->jb", [(b, i, j)], 0),
    ][pick(0, 3)]
    return Function(lambda _, *operands: torch.einsum(equation, *operands)), shapes, macs


def recurrent(kind, gates):
    def case(pick):
        b, t, i, h, layers, ways = *(pick(1, 7) for _ in range(4)), pick(1, 2), pick(1, 2)
        widths = [i] + [ways * h] * (layers - 1)
        layer = kind(i, h, layers, batch_first=True, bidirectional=ways == 2)
        return layer, [(b, t, i)], sum(b * t * ways * gates * h * (w + h) for w in widths)

    return case


CASES = {
    **{case.__name__: case for case in (linear, convolution, transposed)},
    **{case.__name__: case for case in (attention, encoder_layer, einsum)},
    "lstm": recurrent(nn.LSTM, 4),
    "gru": recurrent(nn.GRU, 3),
    "rnn": recurrent(nn.RNN, 1),
}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", CASES)
def test_macs_equal_the_closed_form(tmp_path, name, seed):
    torch.manual_seed(seed)
    model, shapes, macs = CASES[name](random.Random(seed).randint)
    call = random_call(*shapes)
    counts = count_graph(export(tmp_path, model, [call], opset=(13, 17)[seed % 2])[0], call)
    assert (counts.macs, counts.uncounted) == (macs, [])


def test_a_linear_layer_by_hand(tmp_path):
    model, call = nn.Sequential(nn.Linear(3, 5)), random_call((2, 3))
    (node,) = count_graph(export(tmp_path, model, [call])[0], call).nodes.values()
    assert (node.module, node.op, node.macs, node.bytes) == ("0", "Gemm", 30, 4 * (6 + 15 + 5 + 10))
    assert fvcore_macs(flat(model, call), call) == 30


def test_attention_grows_fourfold_when_tokens_double(tmp_path):
    model = Function(lambda _, x: functional.scaled_dot_product_attention(x, x, x))
    calls = [random_call((1, 2, tokens, 4)) for tokens in (5, 10)]
    path, _ = export(tmp_path, model, calls)
    assert [count_graph(path, call).macs for call in calls] == [400, 1600]


def test_a_product_that_is_multiplied_out_and_summed_counts_as_one(tmp_path):
    def attend(_, x):
        x = x / (x * x).sum(-1, keepdim=True).sqrt()
        scores = (x[:, None] * x[None]).sum(-1).softmax(-1)
        return (0.5 * (scores[..., None] * x).sum(1)).sum(0)

    call = random_call((5, 4))
    assert count_graph(export(tmp_path, Function(attend), [call])[0], call).macs == 2 * 5 * 5 * 4


def test_a_recurrence_scales_with_its_steps_where_fvcore_sees_nothing(tmp_path):
    model, calls = nn.LSTM(3, 4), batches(1, 3, sizes=(2, 6))
    path, _ = export(tmp_path, model, calls)
    assert [count_graph(path, call).macs for call in calls] == [224, 672]
    assert fvcore_macs(flat(model, calls[0]), calls[0]) == 0


def test_shapes_that_depend_on_values(tmp_path):
    model = Function(lambda self, x: self.head(x[x[:, 0] > 0]), head=nn.Linear(4, 3))
    calls = batches(4, sizes=(9, 20))
    path, _ = export(tmp_path, model, calls)
    for call in calls:
        assert count_graph(path, call).macs == 12 * (call["x0"][:, 0] > 0).sum()


def grow(x: torch.Tensor, weight: torch.Tensor):
    for _ in range(x.size(0)):
        x = torch.cat([x, x[:1]]) @ weight
    if x.sum() > 1e9:
        x = x @ weight
    return x


@pytest.mark.filterwarnings("ignore:.*jit.script")
def test_a_loop_counts_each_turn_and_a_branch_only_if_taken(tmp_path):
    scripted = torch.jit.script(grow)
    model = Function(lambda _, x: scripted(x, torch.eye(4)))
    path, _ = export(tmp_path, model, batches(4))
    to_fp16(path, tmp_path / "fp16.onnx")
    for file in (path, tmp_path / "fp16.onnx"):
        assert count_graph(file, random_call((3, 4))).macs == (4 + 5 + 6) * 16


def test_functions_are_opened(tmp_path):
    body = [helper.make_node("MatMul", ["a", "a"], ["b"])]
    square = helper.make_function(
        "mine", "Square", ["a"], ["b"], body, [helper.make_opsetid("", 17)]
    )
    uses = [helper.make_node("Square", [a], [b], domain="mine") for a, b in [("x0", "y"), "yz"]]
    path = write_graph(tmp_path / "m.onnx", uses, {"x0": [3, 3]}, functions=[square])
    assert count_graph(path, random_call((3, 3))).macs == 54


def test_an_unknown_operator_is_named_and_so_is_what_it_hides(tmp_path):
    steps = [
        helper.make_node("Gemm", ["x0", "x0"], ["a"]),
        helper.make_node("FusedLayer", ["a"], ["b"], domain="vendor"),
        helper.make_node("MatMul", ["b", "b"], ["c"]),
    ]
    path = write_graph(tmp_path / "m.onnx", steps, {"x0": [3, 3]})
    counts = count_graph(path, random_call((3, 3)))
    assert (counts.macs, counts.uncounted) == (27, ["FusedLayer", "MatMul"])


ONES = {"w": np.ones((8, 24), np.float32), "b": np.ones(24, np.float32)}
SCORES = 2 * 2 * 5 * 5 * 8


@pytest.mark.parametrize(
    ("op", "inputs", "options", "macs"),
    [
        ("Attention", ["x0"] * 3, {"q_num_heads": 2, "kv_num_heads": 2}, SCORES),
        ("MultiHeadAttention", ["x0"] * 3, {"num_heads": 2, "domain": "com.microsoft"}, SCORES),
        ("Attention", ["x0", *ONES], {"num_heads": 2, "domain": "com.microsoft"}, SCORES + 1920),
        ("FusedMatMul", ["x0", "x0"], {"transA": 1, "domain": "com.microsoft"}, 2 * 8 * 8 * 5),
    ],
)
def test_fused_operators(tmp_path, op, inputs, options, macs):
    node = helper.make_node(op, inputs, ["y"], **options)
    path = write_graph(tmp_path / "m.onnx", [node], {"x0": [2, 5, 8]}, ONES, opset=23)
    counts = count_graph(path, random_call((2, 5, 8)))
    assert (counts.macs, counts.uncounted) == (macs, [])


def test_every_tensor_of_an_optimised_graph_has_a_shape(tmp_path):
    model = nn.Sequential(nn.Conv2d(16, 32, 3), nn.ReLU(), nn.Conv2d(32, 16, 1))
    calls = batches(16, 6, 6)
    path, _ = export(tmp_path, model, calls)
    cpu_kernels(path)
    optimised = load(tmp_path / "optimised.onnx")
    shapes = tensor_shapes(optimised, calls[0])
    assert {name for node in optimised.graph.node for name in node.output} <= shapes.keys()
    assert (shapes["output_0"].shape, shapes["output_0"].nbytes) == ((3, 16, 4, 4), 3072)
    fused = count_graph(tmp_path / "optimised.onnx", calls[0])
    assert (fused.macs, fused.uncounted) == (count_graph(path, calls[0]).macs, [])


@pytest.mark.parametrize(
    ("layer", "side"),
    [
        (nn.MaxPool2d(2, 2, padding=1, ceil_mode=True), 5),
        (nn.AvgPool2d(1, 2, ceil_mode=True), 6),
        (nn.MaxPool2d(3, 2, ceil_mode=True), 6),
        (nn.Upsample(scale_factor=0.7), 10),
    ],
    ids=str,
)
def test_sizes_are_rounded_as_the_runtime_rounds_them(tmp_path, layer, side):
    calls = batches(2, side, side)
    path, _ = export(tmp_path, nn.Sequential(layer, nn.Conv2d(2, 4, 1)), calls)
    assert count_graph(path, calls[0]).macs == 4 * layer(torch.tensor(calls[0]["x0"])).numel()


@pytest.mark.parametrize("activation", [functional.hardswish, functional.mish, functional.silu])
def test_an_activation_before_a_sum_is_no_product(tmp_path, activation):
    call = random_call((3, 8))
    path, _ = export(tmp_path, Function(lambda _, x: activation(x).sum(1)), [call], opset=13)
    assert count_graph(path, call).macs == 0


def test_a_product_of_weights_in_a_users_file_is_not_counted(tmp_path):
    nodes = [
        helper.make_node("MatMul", ["a", "a"], ["w"]),
        helper.make_node("MatMul", ["x0", "w"], ["y"]),
    ]
    weights = {"a": np.eye(8, dtype=np.float32)}
    path = write_graph(tmp_path / "own.onnx", nodes, {"x0": [None, 8]}, weights)
    assert count_graph(path, random_call((3, 8))).macs == 3 * 8 * 8

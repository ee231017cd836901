import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from torch import nn
from torch.nn import functional

from bench.device.runtimes.onnxruntime import session_options
from bench.errors import CaseError, UnsupportedError
from bench.graph.edit import constants
from bench.graph.int8_rules import Range
from bench.graph.modules import node_modules
from bench.graph.onnx_file import load
from bench.graph.precision import to_fp16, to_int8
from bench.graph.shapes import tensor_shapes
from tests.graph.exporting import (
    Function,
    batches,
    cpu_kernels,
    export,
    operators,
    random_call,
    run,
    seeded,
    write_graph,
)


def fill(x):
    return x.masked_fill(x[:, :1] > 0, -1e9)


BEYOND_HALF = {
    "masked softmax": lambda x: fill(x).softmax(-1),
    "added mask": lambda x: (x - 99 + (x > 9).logical_not() * -1e5).softmax(-1) * 0 + x,
    "filled, then multiplied": lambda x: (fill(x) @ torch.eye(6)) * (x[:, :1] <= 0),
    "layer norm": lambda x: functional.layer_norm(900 * x, (6,)),
    "distance": lambda x: ((900 * x) ** 2).sum(-1).sqrt() / 900,
    "root mean square": lambda x: (((900 * x) ** 2).sum(-1) / 6).sqrt() / 900,
    "scaled after masking": lambda x: (fill(x) / 8).softmax(-1),
    "epsilon": lambda x: functional.normalize(x * 0, dim=-1) + x,
    "inverse root": lambda x: (x * 0) * ((x * 0).pow(2).sum(-1, keepdim=True) + 1e-12).rsqrt() + x,
    "large scale": lambda x: x * 1e6 / 2e6,
    "resize": lambda x: functional.interpolate(x[:, None], scale_factor=1.5),
    "long range": lambda x: x + (torch.arange(x.shape[0] * 1001).float() % 2)[-1],
}


@pytest.mark.parametrize("name", BEYOND_HALF)
def test_fp16_survives_what_half_precision_cannot_hold(tmp_path, name):
    function = BEYOND_HALF[name]
    model = seeded(lambda: Function(lambda s, x: function(s.first(x)), first=nn.Linear(6, 6)))
    calls = batches(6, sizes=(8, 4))
    source, _ = export(tmp_path, model, calls, opset=13)
    path = tmp_path / "fp16.onnx"
    to_fp16(source, path)
    onnx.checker.check_model(path, full_check=True)
    # numpy really computes in half precision, where a CPU runtime would widen it unasked.
    (actual,) = ReferenceEvaluator(str(path)).run(None, calls[1])
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, run(source, calls[1])[0], atol=0.01)
    graph = load(path)
    (product,) = (node for node in graph.graph.node if node.name.startswith("first/Gemm"))
    assert tensor_shapes(graph, calls[1])[product.output[0]].dtype == np.float16


def test_a_model_with_no_float_work_has_no_fp16_or_int8(tmp_path):
    calls = [{"x": np.arange(4)}]
    source, _ = export(tmp_path, Function(lambda _, x: x + 1), calls)
    with pytest.raises(UnsupportedError, match="FP16"):
        to_fp16(source, tmp_path / "fp16.onnx")
    with pytest.raises(UnsupportedError, match="nothing to quantise"):
        to_int8(source, tmp_path / "int8.onnx", calls, [])


def network():
    def forward(self, x):
        x = self.stem(x)
        x = x + self.block(x)
        return self.head(self.norm(self.mix(x)).mean(1))

    return Function(
        forward,
        stem=nn.Sequential(nn.Conv1d(3, 8, 3), nn.BatchNorm1d(8), nn.Hardswish()),
        block=nn.Sequential(nn.Conv1d(8, 8, 1), nn.ReLU(), nn.Conv1d(8, 8, 1, groups=8)),
        mix=nn.Linear(8, 5),
        norm=nn.LayerNorm(5),
        head=nn.Linear(5, 2),
    )


CALLS = [random_call((16, 3, 10), seed=seed) for seed in range(4)]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return export(tmp_path_factory.mktemp("float"), seeded(network), CALLS, 13, "8.2")[0]


def test_int8_has_tensorrts_form_and_runs_as_integers(tmp_path, source):
    path = tmp_path / "int8.onnx"
    facts = to_int8(source, path, CALLS, [])
    onnx.checker.check_model(path, full_check=True)
    assert facts["quantised_modules"] == ["stem.0", "block.0", "block.2", "mix", "head"]
    model = load(path)
    stored = {name: numpy_helper.to_array(tensor) for name, tensor in constants(model).items()}
    channels = []
    for node in model.graph.node:
        if node.op_type == "QuantizeLinear":
            scale, zero = stored[node.input[1]], stored[node.input[2]]
            assert (scale > 0).all() and zero.dtype == np.int8 and not zero.any()
            channels += scale.shape
    assert channels == [8, 8, 8, 5, 2]
    assert not cpu_kernels(path).keys() & {"Conv", "FusedConv", "MatMul", "Gemm", "FusedGemm"}
    unseen = random_call((16, 3, 10), seed=9)
    assert 0 < np.abs(run(path, unseen)[0] - run(source, unseen)[0]).max() < 0.02


def test_float_modules_cover_children_and_can_force(tmp_path, source):
    path = tmp_path / "int8.onnx"
    facts = to_int8(source, path, CALLS, ["block", "h*", "stem.1", "!norm", "!block.2"])
    assert facts["float_modules"] == ["block.0", "head"]
    modules = node_modules(load(path))
    rounded = {module for name, module in modules.items() if "/QuantizeLinear" in name}
    assert rounded == set(facts["quantised_modules"]) == {"stem.0", "block.2", "mix", "norm"}


def test_a_pattern_that_matches_nothing_names_the_nearest_module(tmp_path, source):
    with pytest.raises(CaseError, match=r"unknown module 'haed'\. Did you mean 'head'"):
        to_int8(source, tmp_path / "int8.onnx", CALLS, ["haed"])


def test_blame_finds_the_layer_with_an_outlying_channel(tmp_path):
    model = seeded(lambda: nn.Sequential(*(nn.Linear(8, 8) for _ in range(4))))
    with torch.no_grad():
        model[1].bias[0], model[2].weight[:, 0] = 200, 0
    calls = batches(8, sizes=(32, 16))
    source, _ = export(tmp_path, model, calls)
    worst, second, *_ = to_int8(source, tmp_path / "all.onnx", calls, [])["blame"]
    assert worst["module"] == "2" and worst["error_alone"] > 10 * second["error_alone"]
    assert worst["activation_range"] == pytest.approx(200, abs=2)

    to_int8(source, tmp_path / "alone.onnx", calls, ["[013]"])
    alone, exact = (
        np.concatenate([run(path, call)[0] for call in calls])
        for path in (tmp_path / "alone.onnx", source)
    )
    error = np.linalg.norm(alone - exact) / np.linalg.norm(exact)
    assert worst["error_alone"] == pytest.approx(error, rel=1e-3)


def test_a_range_ignores_a_glitch_but_keeps_a_tail():
    values = np.random.default_rng(0).standard_normal((10, 20_000)).astype(np.float32)
    clean, glitched = Range(), Range()
    for row in values:
        clean.add(row)
        glitched.add(row)
    glitched.add(np.array([1e6, np.inf, np.nan], np.float32))
    assert clean.limit == np.abs(values).max()
    assert glitched.limit < 7 and glitched.largest == 1e6


def test_a_range_keeps_a_rare_call_that_holds_all_the_large_values():
    values = np.random.default_rng(0).standard_normal((100, 20_000)).astype(np.float32)
    values[7] *= 10
    found = Range()
    for row in values:
        found.add(row)
    assert found.limit == pytest.approx(1.5 * np.quantile(np.abs(values), 0.9999), rel=0.02)


@pytest.mark.parametrize("gain", [0, 1e-7])
def test_int8_keeps_the_bias_of_a_channel_whose_weights_have_died(tmp_path, gain):
    model = seeded(lambda: nn.Sequential(nn.Conv1d(3, 8, 3), nn.ReLU(), nn.Conv1d(8, 1, 1)))
    with torch.no_grad():
        model[0].weight[0] *= gain
        model[0].bias[0], model[2].weight[0, 0] = 1, 1
    source, _ = export(tmp_path, model, CALLS)
    path = tmp_path / "int8.onnx"
    to_int8(source, path, CALLS, [])
    # Only the optimised graph, which is what is deployed, holds the bias as an integer.
    (deployed,) = onnxruntime.InferenceSession(path, session_options(1)).run(None, CALLS[0])
    np.testing.assert_allclose(deployed, run(source, CALLS[0])[0], atol=0.05)


def test_a_size_declared_as_minus_one_is_not_folded(tmp_path):
    nodes = [
        helper.make_node("Shape", ["x0"], ["shape"]),
        helper.make_node("Gather", ["shape", "axis"], ["rows"]),
        helper.make_node("Cast", ["rows"], ["count"], to=onnx.TensorProto.FLOAT),
        helper.make_node("MatMul", ["x0", "w"], ["product"]),
        helper.make_node("Div", ["product", "count"], ["y"]),
    ]
    weights = {"w": np.eye(4, dtype=np.float32), "axis": np.array(0)}
    source = write_graph(tmp_path / "own.onnx", nodes, {"x0": [-1, 4]}, weights)
    call = random_call((3, 4))
    to_int8(source, tmp_path / "int8.onnx", [call], [])
    np.testing.assert_allclose(run(tmp_path / "int8.onnx", call)[0], call["x0"] / 3, atol=0.01)


@pytest.mark.parametrize(("taken", "gain"), [(True, 2), (False, 3)])
def test_fp16_tells_apart_two_branches_weights_of_one_name(tmp_path, taken, gain):
    def branch(gain):
        weight = numpy_helper.from_array(gain * np.eye(4, dtype=np.float32), "w")
        product = helper.make_node("MatMul", ["x0", "w"], ["product"])
        result = helper.make_tensor_value_info("product", onnx.TensorProto.FLOAT, None)
        return helper.make_graph([product], "branch", [], [result], [weight])

    choice = helper.make_node("If", ["taken"], ["y"], then_branch=branch(2), else_branch=branch(3))
    source = write_graph(
        tmp_path / "own.onnx", [choice], {"x0": [3, 4]}, {"taken": np.array(taken)}
    )
    call = random_call((3, 4))
    to_fp16(source, tmp_path / "fp16.onnx")
    np.testing.assert_allclose(run(tmp_path / "fp16.onnx", call)[0], gain * call["x0"], atol=0.01)


def test_a_weight_made_from_small_factors_is_quantised_and_not_counted(tmp_path):
    model = Function(
        lambda self, x: x @ (self.up.weight @ self.down.weight).repeat(1, 2),
        down=nn.Linear(64, 2),
        up=nn.Linear(2, 64),
    )
    calls = batches(64)
    source, _ = export(tmp_path, model, calls)
    assert operators(source) == {"MatMul": 1}
    assert to_int8(source, tmp_path / "int8.onnx", calls, [])["float_modules"] == []


def test_a_convolution_by_a_computed_kernel_stays_in_float(tmp_path):
    def forward(self, x):
        return functional.conv1d(self.image, self.kernels(x), self.kernels.bias)

    model = Function(forward, kernels=nn.Linear(4, 3), image=nn.Parameter(torch.randn(2, 5, 9)))
    calls = [random_call((3, 5, 4))]
    facts = to_int8(export(tmp_path, model, calls)[0], tmp_path / "int8.onnx", calls, [])
    assert (facts["quantised_modules"], facts["float_modules"]) == (["kernels"], [""])

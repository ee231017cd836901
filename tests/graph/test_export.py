import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional

from bench.build import export as export_module
from bench.build.export_check import check_export, run_torch
from bench.errors import CaseError, UnsupportedError
from bench.graph import onnx_file
from bench.graph.adopt import graph_inputs
from bench.graph.counts import count_graph
from bench.graph.modules import function_of, node_modules
from bench.graph.onnx_file import load, opset_of
from tests.graph.exporting import (
    Function,
    batches,
    export,
    flat,
    operators,
    random_call,
    run,
    seeded,
)


@pytest.fixture
def tracing_only(monkeypatch):
    """The second exporter takes seconds to fail."""

    def refuse(tracing):
        raise RuntimeError("cannot either")

    monkeypatch.setattr(export_module, "by_dynamo", refuse)


def transformer():
    return nn.Sequential(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), nn.Hardswish())


def test_only_axes_that_vary_are_dynamic(tmp_path):
    path, _ = export(tmp_path, nn.Linear(4, 2), batches(6, 4))
    assert graph_inputs(path) == [("x0", np.float32, ("x0_0", 6, 4))]


@pytest.mark.parametrize(("opset", "tensorrt", "ir"), [(13, "8.2", 7), (17, "8.5.2", 8)])
def test_attention_runs_at_sizes_it_never_saw(tmp_path, opset, tensorrt, ir):
    model = seeded(transformer)
    calls = [random_call((2, 5, 8)), random_call((1, 3, 8))]
    path, facts = export(tmp_path, model, calls, opset, tensorrt)
    onnx.checker.check_model(path, full_check=True)
    assert (opset_of(load(path)), load(path).ir_version) == (opset, ir)
    assert facts["exporter"] == "torchscript"
    assert "LayerNormalization" not in operators(path)
    assert ("HardSwish" in operators(path)) == (opset > 13)
    unseen = random_call((4, 11, 8))
    expected = run_torch(flat(model, unseen), unseen)
    np.testing.assert_allclose(run(path, unseen)[0], expected[0], atol=1e-5)


@pytest.mark.parametrize(
    ("function", "opset", "gone"),
    [
        (lambda x: functional.scaled_dot_product_attention(x, x, x, is_causal=True), 13, "Trilu"),
        (lambda x: x.triu(1) + x.tril(-2), 13, "Trilu"),
        (lambda x: (9 * x).long() % 4 + torch.fmod((9 * x).long(), -3), 13, "Mod"),
        (lambda x: (x / x.round()).nan_to_num(0, 1, 2) * (x / x.floor()).isinf(), 13, "IsInf"),
        (lambda x: 1 / (2 + x.abs()), 13, "Reciprocal"),
        (lambda x: functional.layer_norm(x, (4, 6)), 17, "LayerNormalization"),
        (lambda x: functional.gelu(x) + functional.gelu(x, approximate="tanh"), 20, "Gelu"),
    ],
)
def test_what_the_target_lacks_is_rewritten(tmp_path, tracing_only, function, opset, gone):
    model = Function(lambda _, x: function(x))
    path, _ = export(tmp_path, model, batches(4, 6), opset, "8.2")
    assert gone not in operators(path)


def test_an_operator_that_the_parser_lacks_is_named_with_its_module(tmp_path):
    model = nn.Sequential(nn.ReLU(), Function(lambda _, x: x.nonzero()))
    with pytest.raises(
        UnsupportedError, match=r"TensorRT 8\.2 cannot parse NonZero, in module '1'"
    ):
        export(tmp_path, model, batches(4), 13, "8.2")
    export(tmp_path, model, batches(4), 16, "8.5")


def test_a_sort_of_fixed_size_needs_no_run_time_k(tmp_path):
    export(tmp_path, Function(lambda _, x: x.sort().values), [random_call((3, 7))], 13, "8.2")
    with pytest.raises(UnsupportedError, match="TopK with a k that is computed"):
        export(tmp_path, Function(lambda _, x: x.sort(0).values), batches(7), 13, "8.2")


ACCUMULATIONS = {
    "scatter_add": lambda x, at: torch.zeros(4, 3).scatter_add(0, at[:, None].expand(-1, 3), x),
    "index_add": lambda x, at: torch.ones(4, 3).index_add(0, at, x, alpha=2),
    "index_put": lambda x, at: torch.ones(4, 3).index_put((at,), x, accumulate=True),
}


@pytest.mark.parametrize("name", ACCUMULATIONS)
def test_accumulation_is_right_or_refused_even_if_no_checked_index_repeats(tmp_path, name):
    model = Function(lambda _, x, at: ACCUMULATIONS[name](x, at))
    call = {**random_call((4, 3)), "at": np.arange(4)}
    with pytest.raises(UnsupportedError, match=name):
        export(tmp_path, model, [call], 13)
    with pytest.raises(UnsupportedError, match="with a reduction"):
        export(tmp_path, model, [call], 16, "8.5")
    path, _ = export(tmp_path, model, [call], 17)
    repeated = {**call, "at": np.array([1, 1, 3, 1])}
    expected = run_torch(flat(model, call), repeated)
    np.testing.assert_allclose(run(path, repeated)[0], expected[0], atol=1e-6)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.reshape(len(x), 4), "fails on x0 .1, 4.*frozen.*module 'inner'"),
        (lambda x: x / len(x), "differs from torch on x0 .1, 4."),
        (lambda x: (x * x.max().item()).topk(2).values, "off by up to"),
        (lambda x: torch.linalg.eigvalsh(x.T @ x), "cannot export module 'inner'.*eigvalsh"),
        (lambda x: x.view(3, 4), "fails in torch on x0 .1, 4."),
    ],
)
def test_a_wrong_export_is_never_written(tmp_path, tracing_only, function, message):
    model = Function(lambda self, x: self.inner(x), inner=Function(lambda _, x: function(x)))
    with pytest.raises(CaseError, match=message):
        export(tmp_path, model, batches(4))
    assert not list(tmp_path.iterdir())


def test_dynamo_exports_what_tracing_freezes(tmp_path):
    model = Function(
        lambda self, x: self.parts[0](x.reshape(int(x.shape[0]), 2, 2)).mean(1),
        parts=nn.ModuleList([nn.Linear(2, 3)]),
    )
    path, facts = export(tmp_path, model, batches(4), 13, "8.2")
    assert (facts["exporter"], opset_of(load(path))) == ("dynamo", 13)
    onnx.checker.check_model(path, full_check=True)
    assert set(node_modules(load(path)).values()) == {"", "parts.0"}
    assert b".py" not in path.read_bytes()


def test_dynamo_leaves_a_folded_norms_work_with_the_layer_before(tmp_path):
    model = Function(
        lambda self, x: self.head(self.stem(x).reshape(int(x.shape[0]), 6)),
        stem=nn.Sequential(nn.Conv2d(2, 6, 3), nn.BatchNorm2d(6)),
        head=nn.Sequential(nn.Linear(6, 3), nn.BatchNorm1d(3)),
    )
    path, facts = export(tmp_path, model, batches(2, 3, 3))
    assert facts["exporter"] == "dynamo"
    assert set(node_modules(load(path)).values()) == {"", "stem.0", "head.0"}


def test_one_near_tie_passes_but_many_do_not(tmp_path):
    def picker(bias):
        return Function(lambda _, x, y: y.gather(1, (x + torch.tensor([0, bias])).topk(1).indices))

    clear = [random_call((1, 2), (1, 2), seed=seed) for seed in range(3)]
    tie = {**clear[0], "x0": np.full((1, 2), 0.5, np.float32)}
    graph = load(export(tmp_path, picker(1e-7), clear)[0])
    model = flat(picker(-1e-7), tie)

    def check(calls):
        return check_export(graph, model, calls, [run_torch(model, call) for call in calls])

    assert check([*clear, tie])["near_ties"] == 1
    with pytest.raises(CaseError, match="differs from torch"):
        check([*clear, tie, tie])


def test_nodes_keep_their_modules_under_plain_unique_names(tmp_path):
    model = Function(
        lambda self, x: self.model['a "b"/c'](self.layers[1](self.twice(self.twice(x)))).neg(),
        twice=nn.Tanh(),
        layers=nn.ModuleList([nn.Identity(), nn.Sequential(nn.Sequential(nn.Linear(4, 4)))]),
        model=nn.ModuleDict({'a "b"/c': nn.Sigmoid()}),
    )
    path, _ = export(tmp_path, model, batches(4))
    modules = node_modules(load(path))
    assert list(modules.values()) == ["twice", "twice", "layers.1.0.0", 'model.a "b"/c', ""]
    assert all(re.fullmatch(r"[\w./]+", name) for name in modules)


def test_nodes_keep_the_functions_that_made_them_through_lowering(tmp_path):
    def squash(x):
        return functional.hardswish(x)

    def prepare(self, x):
        return self.act(squash(x.reshape(-1, 2, 2)))

    path, _ = export(tmp_path, Function(prepare, act=nn.Tanh()), batches(4), 13)
    functions = {node.op_type: function_of(node) for node in load(path).graph.node}
    assert functions["Reshape"] == "prepare"
    assert functions["HardSigmoid"] == "prepare.squash"
    assert functions["Tanh"] == ""


def test_the_same_weights_give_the_same_bytes_with_no_paths(tmp_path):
    first, second = (
        export(tmp_path / name, seeded(transformer), batches(5, 8))[0].read_bytes() for name in "ab"
    )
    assert first == second
    for private in (".py", str(Path.home()), str(tmp_path)):
        assert private.encode() not in first


def test_weights_past_the_protobuf_limit_go_beside_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_file, "INLINE_LIMIT_BYTES", 1000)
    path, _ = export(tmp_path, nn.Linear(64, 64), batches(64))
    assert (tmp_path / "model.onnx.data").stat().st_size == 64 * 64 * 4
    assert count_graph(path, random_call((2, 64))).macs == 2 * 64 * 64

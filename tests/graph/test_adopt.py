import numpy as np
import onnx
import pytest
import torch
from onnx import helper
from torch import nn

from bench.errors import CaseError, UnsupportedError
from bench.graph.adopt import adopt_onnx, external_files, graph_inputs, parameter_count
from bench.graph.modules import node_modules
from bench.graph.onnx_file import load
from bench.graph.precision import to_fp16, to_int8
from bench.graph.target import Target
from tests.graph.exporting import Function, batches, export, random_call, run, write_graph

WEIGHT = {"encoder.fc.weight": np.arange(1600, dtype=np.float32).reshape(40, 40)}


def unnamed(path, opset=13, last="Relu"):
    steps = [helper.make_node("MatMul", ["x0", *WEIGHT], ["y"]), helper.make_node(last, "y", "z")]
    return write_graph(path, steps, {"x0": ["batch", None, 40]}, WEIGHT, opset)


@pytest.fixture
def external(tmp_path):
    source = unnamed(tmp_path / "theirs.onnx")
    onnx.save(onnx.load(source), source, save_as_external_data=True, location="weights.bin")
    return source


def test_linked_weights_are_gathered_and_nodes_named(tmp_path, external):
    weights, path = tmp_path / "weights.bin", tmp_path / "out" / "model.onnx"
    weights.symlink_to(weights.rename(tmp_path / "blob"))
    facts = adopt_onnx(external, Target(13, "8.2"), path)
    assert (facts["opset"], facts["ir_version"], facts["precision"]) == (13, 7, "fp32")
    assert (external_files(external), external_files(path)) == ([weights], [])
    assert node_modules(load(path)) == {"encoder.fc/MatMul_0": "encoder.fc", "Relu_1": ""}
    assert graph_inputs(path) == [("x0", np.float32, ("batch", None, 40))]
    assert parameter_count(external) == 1600
    call = random_call((1, 2, 40))
    np.testing.assert_array_equal(run(path, call), run(unnamed(tmp_path / "plain.onnx"), call))


def test_missing_weights_are_named(tmp_path, external):
    (tmp_path / "weights.bin").write_bytes(b"cut")
    with pytest.raises(CaseError, match=r"weights\.bin, which is missing or cut short"):
        adopt_onnx(external, Target(17), tmp_path / "model.onnx")


@pytest.mark.parametrize(
    "content", [b"", b"version https://git-lfs", b"PK\x03\x04", b"\x08\x07:\xff"]
)
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "a.onnx").write_bytes(content)
    with pytest.raises(CaseError, match=r"a\.onnx is not an ONNX model"):
        adopt_onnx(tmp_path / "a.onnx", Target(17), tmp_path / "model.onnx")


def test_the_opset_is_kept_or_refused(tmp_path):
    source, path = unnamed(tmp_path / "a.onnx", 20, "Gelu"), tmp_path / "model.onnx"
    assert adopt_onnx(source, Target(17), path)["opset"] == 20
    assert adopt_onnx(source, Target(17, "10.3"), path)["opset"] == 20
    for target in (Target(13), Target(17, "8.6")):
        with pytest.raises(UnsupportedError, match="has opset 20"):
            adopt_onnx(source, target, path)
    with pytest.raises(UnsupportedError, match="cannot parse Hardmax"):
        adopt_onnx(unnamed(source, 13, "Hardmax"), Target(13, "8.2"), path)


@pytest.mark.filterwarnings("ignore")
def test_modules_are_read_from_torchs_own_names(tmp_path):
    block = Function(lambda s, x: s.act(s.ln_1(s.act(x))), act=nn.Tanh(), ln_1=nn.LayerNorm(4))
    model = Function(lambda self, x: self.stage(x), stage=nn.Sequential(block))
    torch.onnx.export(model, (torch.ones(2, 4),), tmp_path / "a.onnx", dynamo=False)
    adopt_onnx(tmp_path / "a.onnx", Target(17), tmp_path / "model.onnx")
    modules = node_modules(load(tmp_path / "model.onnx")).values()
    assert list(modules) == ["stage.0.act", "stage.0.ln_1", "stage.0.act"]


@pytest.mark.filterwarnings("ignore")
def test_a_numbered_module_is_told_from_a_second_use(tmp_path):
    layers = {name: nn.Linear(4, 4, bias=False) for name in ("fc", "fc_2", "twice")}
    model = Function(lambda s, x: s.twice(s.twice(s.fc_2(s.fc(x)))), **layers)
    torch.onnx.export(model, (torch.ones(2, 3, 4),), tmp_path / "a.onnx", dynamo=False)
    adopt_onnx(tmp_path / "a.onnx", Target(17), tmp_path / "model.onnx")
    modules = node_modules(load(tmp_path / "model.onnx"))
    assert [modules[name] for name in modules if "MatMul" in name] == [*layers, "twice"]


def test_half_precision_is_seen_behind_a_transpose(tmp_path):
    steps = [
        helper.make_node("Cast", ["x0"], ["half"], to=onnx.TensorProto.FLOAT16),
        helper.make_node("Transpose", ["w"], ["transposed"]),
        helper.make_node("MatMul", ["half", "transposed"], ["y"]),
    ]
    weights = {"w": np.eye(4, dtype=np.float16)}
    source = write_graph(tmp_path / "a.onnx", steps, {"x0": [2, 4]}, weights)
    assert adopt_onnx(source, Target(17), tmp_path / "model.onnx")["precision"] == "fp16"


@pytest.mark.parametrize("kind", ["BFLOAT16", "FLOAT8E4M3FN", "INT4", "INT16"])
def test_another_precision_is_not_passed_off_as_one_of_ours(tmp_path, kind):
    number = getattr(onnx.TensorProto, kind)
    weights = {"w": np.eye(4).astype(helper.tensor_dtype_to_np_dtype(number))}
    if kind == "BFLOAT16":
        first = helper.make_node("Cast", ["x0"], ["a"], to=number)
        product = helper.make_node("MatMul", ["a", "w"], ["y"])
    else:
        weights["scale"] = np.array(1, np.float32)
        first = helper.make_node("DequantizeLinear", ["w", "scale"], ["b"])
        product = helper.make_node("MatMul", ["x0", "b"], ["y"])
    source = write_graph(tmp_path / "a.onnx", [first, product], {"x0": [2, 4]}, weights, 21)
    with pytest.raises(UnsupportedError, match=f"computes in {kind},"):
        adopt_onnx(source, Target(17), tmp_path / "model.onnx")


def test_a_file_tells_its_precision_and_its_parameters_at_each(tmp_path):
    calls = batches(4, 9)
    model = nn.Sequential(nn.Conv1d(4, 6, 3), nn.Flatten(), nn.Linear(42, 2))
    source, _ = export(tmp_path, model, calls)
    to_fp16(source, tmp_path / "fp16")
    to_int8(source, tmp_path / "int8", calls, [])
    for precision in ("fp16", "int8"):
        facts = adopt_onnx(tmp_path / precision, Target(17, "10.3"), tmp_path / "adopted.onnx")
        assert facts["precision"] == precision
        assert parameter_count(tmp_path / precision) == sum(p.numel() for p in model.parameters())
        with pytest.raises(UnsupportedError, match=f"{precision} already"):
            to_fp16(tmp_path / precision, tmp_path / "again")


def test_an_old_file_is_raised_to_an_opset_with_per_channel_scales(tmp_path):
    source, calls = unnamed(tmp_path / "a.onnx", opset=9), [random_call((2, 3, 40))]
    facts = to_int8(source, tmp_path / "int8.onnx", calls, [])
    assert (facts["opset"], facts["quantised_modules"]) == (13, ["encoder.fc"])
    exact, rounded = (run(path, calls[0])[0] for path in (source, tmp_path / "int8.onnx"))
    assert np.linalg.norm(rounded - exact) < 0.02 * np.linalg.norm(exact)

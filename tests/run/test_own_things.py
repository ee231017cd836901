"""Users' own models, adapters, losses, metrics and data."""

import json

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from bench import run_suite
from bench.results.run import Run
from tests.run.suites import BRIEFLY, NET, bench, write, write_suite

# Constant velocity with other habits: a dict in and out, centimetres, time first.
HABITS = """
import torch

class Odd(torch.nn.Module):
    def forward(self, batch):
        step = batch["cm"][-1] - batch["cm"][-2]
        return {"speed": step.norm(dim=-1), "path": step * torch.arange(1.0, 16)[:, None, None]}

class Adapter:
    def prepare(self, history):
        return {"batch": {"cm": history.transpose(0, 1) * 100}}

    def decode(self, outputs, inputs):
        return outputs["path"].transpose(0, 1) / 100
"""
SCORES = """
import numpy as np

def stand_still(outputs, targets):
    return outputs.square().mean()

def final_error(prediction, truth):
    return np.linalg.norm(prediction[:, 0, -1] - truth[:, -1], axis=-1)
"""


def save_velocity_onnx(path, batch):
    weight = np.zeros((15, 10), np.float32)
    weight[:, -1], weight[:, -2] = np.arange(1, 16), -np.arange(1, 16)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["weight", "history"], ["future"])],
        "velocity",
        [helper.make_tensor_value_info("history", TensorProto.FLOAT, [batch, 10, 2])],
        [helper.make_tensor_value_info("future", TensorProto.FLOAT, [batch, 15, 2])],
        [numpy_helper.from_array(weight, "weight")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    onnx.save(
        model, path, save_as_external_data=True, location=f"{path.stem}.bin", size_threshold=0
    )


def test_other_forms_of_constant_velocity_score_the_same(tmp_path):
    write(tmp_path, {"habits.py": HABITS, "scores.py": SCORES})
    save_velocity_onnx(tmp_path / "any.onnx", "agents")
    save_velocity_onnx(tmp_path / "seven.onnx", 7)
    models = [
        {
            "model": "habits.py:Odd",
            "adapter": "habits.py:Adapter",
            "runtimes": ["torch", "onnxruntime"],
        },
        "any.onnx",
        "seven.onnx",
    ]
    suite = write_suite(tmp_path, models, metric="scores.py:final_error", objective="metric")
    results = run_suite(suite, out=tmp_path / "out", quiet=True)
    results = results[results["model"] != "smoothed-velocity"]
    assert list(results["status"]) == ["ok"] * 6, list(results["error"])
    assert list(results["batch"]) == ["scene", "scene", "scene", "7", "scene", "7"]
    # The fixed batch's padding is never scored.
    assert results["scored_samples"].nunique() == 1
    assert list(results["ade"]) == pytest.approx([results["ade"].iloc[-1]] * 6, rel=1e-5)
    assert list(results["metric"]) == pytest.approx(list(results["fde"]), rel=1e-5)


def test_a_package_called_models_with_checkpoints_a_loss_and_distillation(tmp_path):
    files = {
        "models/__init__.py": "",
        "models/net.py": "from .base import Net",
        "models/base.py": NET,
    }
    write(tmp_path, {**files, "scores.py": SCORES})
    for width in (4, 8):
        shapes = {
            "0.weight": (width, 20),
            "0.bias": (width,),
            "2.weight": (30, width),
            "2.bias": (30,),
        }
        state = {f"module.layers.{name}": torch.zeros(shape) for name, shape in shapes.items()}
        torch.save({"state_dict": state}, tmp_path / f"zero{width}.ckpt")
    teacher = {"steps": 5, "params": {"width": 16, "depth": 1}}
    models = [
        {"model": "models.net:Net", "weights": "zero{width}.ckpt", "sweep": {"width": [4, 8]}},
        {
            "model": "models/net.py:Net",
            "label": "still",
            "train": {"loss": "scores.py:stand_still", "steps": 300},
        },
        {
            "model": "edgevtp",
            "params": {"depth": 1, "width": 16, "modes": 3},
            "variants": [
                {},
                {"train.distill": "outputs"},
                {"train.distill": "features"},
                {"train.qat_steps": 5},
            ],
            "train": {"steps": 20, "teacher": teacher},
            "precisions": "int8",
        },
    ]
    results = run_suite(write_suite(tmp_path, models), out=tmp_path / "out", quiet=True)
    assert set(results["status"]) == {"ok"}, list(results["error"])
    ade = results.set_index("variant")["ade"]
    assert ade["Net width=4"] == ade["Net width=8"] == pytest.approx(ade["still"], rel=0.05)
    assert ade["still"] > 2 * ade["constant-velocity"]
    assert results[results["model"] == "edgevtp"]["file_sha256"].nunique() == 4


def test_ready_made_arrays(tmp_path):
    rng = np.random.default_rng(0)
    for split, count in (("train", 500), ("val", 50), ("test", 101)):
        x = rng.normal(size=(count, 4))
        np.savez(tmp_path / f"{split}.npz", input=x, label=x[:, :3].argmax(axis=1))
    dataset = {"name": "arrays", "truth": "label", "holds": "classes"}
    dataset |= {split: f"{split}.npz" for split in ("train", "val", "test")}
    model = {"model": "torch.nn:Linear", "params": {"in_features": 4, "out_features": 3}}
    suite = write_suite(
        tmp_path, [model], dataset=dataset, batch=[1, 8], train={"steps": 300, "learning_rate": 0.1}
    )
    results = run_suite(suite, out=tmp_path / "out", quiet=True)
    assert list(results["scored_samples"]) == [101, 101]
    assert list(results["macs"]) == [12, 96]
    assert results["top1"][0] == results["top1"][1] > 0.9

    # Only the truth changes: the model and its inputs are the same, yet no score may be kept.
    np.savez(tmp_path / "test.npz", input=x, label=x[:, :3].argmin(axis=1))
    assert run_suite(suite, out=tmp_path / "out", quiet=True)["top1"].max() < 0.1


def test_a_reader_of_ones_own_and_a_noisy_tracker(tmp_path):
    reader = """
    import numpy as np
    from bench import Scene

    def read(path):
        rng = np.random.default_rng(int(path.read_text()))
        agent, step = np.divmod(np.arange(20 * 30), 30)
        position = np.stack([step, 5.0 * agent], axis=1) + rng.normal(0, 0.2, (600, 2))
        yield Scene(path.stem, agent, step, position)
    """
    write(tmp_path, {"logs.py": reader, "val.log": "1", "test-a.log": "2", "test-b.log": "3"})
    dataset = {"name": "logs.py:read", "val": "val.log", "test": "test-*.log"}
    dataset |= {"hz": 10, "observed": 8, "future": 12}
    results = run_suite(
        write_suite(tmp_path, ["constant-velocity"], dataset=dataset),
        out=tmp_path / "out",
        quiet=True,
    )
    assert list(results["variant"]) == ["constant-velocity", "smoothed-velocity"]
    assert list(results["scored_samples"]) == [2 * 20 * 11] * 2
    assert results["ade"][1] < results["ade"][0] / 2


def test_a_model_that_will_not_export_is_measured_under_torch(tmp_path):
    model = """
    from collections import OrderedDict
    import torch

    class Eigen(torch.nn.Module):
        def forward(self, x):
            return torch.linalg.eigvalsh(x @ x.mT)

    def make():
        return torch.nn.Sequential(OrderedDict(mix=torch.nn.Linear(4, 4), spectrum=Eigen()))
    """
    write(tmp_path, {"eigen.py": model})
    entry = {"model": "eigen.py:make", "inputs": {"x": [1, 4, 4]}}
    suite = write_suite(tmp_path, [entry], runtimes=["torch", "onnxruntime"], measure=BRIEFLY)
    under_torch, exported = run_suite(suite, out=tmp_path / "out", quiet=True).to_dict("records")
    assert under_torch["status"] == "ok"
    assert under_torch["latency_p50_ms"] > 0
    assert "module 'spectrum'" in json.loads(under_torch["missing"])["macs"]
    assert exported["status"] != "ok"
    assert "module 'spectrum'" in exported["error"]


def test_measure_needs_no_suite(tmp_path):
    arguments = ["--param", "in_features=8", "--param", "out_features=5", "--input", "input=3,8"]
    done = bench(tmp_path, "measure", "torch.nn:Linear", *arguments, "--out", "out")
    (row,) = Run.open(tmp_path / "out").results.to_dict("records")
    assert (row["macs"], row["fvcore_macs"], row["batch"], row["task"]) == (120, 120, "3", "cost")
    assert "Peak memory" in done.stdout
    assert "Slowest modules" in done.stdout


def test_a_doubt_about_the_data_stays_with_the_results(tmp_path):
    centimetres = "".join(f"{frame},a,{500 * frame},0\n" for frame in range(8))
    write(tmp_path, {"tracks.csv": f"frame,agent,x,y\n{centimetres}"})
    tracks = {"name": "tracks", "test": "tracks.csv", "hz": 2.5, "observed": 3, "future": 2}
    suite = write_suite(tmp_path, [{"model": "constant-velocity"}], dataset=tracks)
    (notes,) = run_suite(suite, out=tmp_path / "out", quiet=True)["notes"]
    assert "Check the units" in notes


def test_an_edit_to_a_file_that_a_reader_opens_beside_its_log_is_seen(tmp_path):
    reader = """
    import numpy as np
    from bench import Scene

    def read(path):
        metres_per_unit, step = float(path.with_suffix(".scale").read_text()), np.arange(5)
        yield Scene(path.stem, 0 * step, step, np.outer(step**2, [metres_per_unit, 0]))
    """
    write(tmp_path, {"logs.py": reader, "a.log": "", "a.scale": "1"})
    dataset = {"name": "logs.py:read", "test": "a.log", "hz": 1, "observed": 3, "future": 2}
    suite = write_suite(tmp_path, ["constant-velocity"], dataset=dataset)

    def fde_and_preparations():
        fde = run_suite(suite, out=tmp_path / "out", quiet=True)["fde"][0]
        return fde, Run.open(tmp_path / "out").record["steps"]["built"].get("data", 0)

    assert fde_and_preparations() == (6, 1)
    assert fde_and_preparations() == (6, 0)
    write(tmp_path, {"a.scale": "0.5"})
    assert fde_and_preparations() == (3, 1)

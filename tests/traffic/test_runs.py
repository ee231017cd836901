import dataclasses
import json
import shutil

import pytest
from pytest import approx
from torch import nn

import bench
from bench.config.load import load_profile
from bench.config.measure import Measure
from bench.config.profile import Profile
from bench.measure import roofline
from bench.measure.session import connect
from bench.results.run import Run
from tests.boards.doubles import tensorrt
from tests.boards.test_profiles import BOARDS
from tests.measure.subjects import QUICK, exported, measure, random_calls, subject
from tests.traffic import cachegrind

SOURCE = """from torch import nn


def net():
    return nn.Sequential(nn.Linear(1024, 1024), nn.GELU(), nn.Linear(1024, 8))
"""
WEIGHTS_MB = 4 * 1024 * 1032 / 1e6


@pytest.fixture
def suite(tmp_path):
    (tmp_path / "net.py").write_text(SOURCE)
    (tmp_path / "small.yaml").write_text("{name: small, extends: cpu, last_level_cache_kib: 1024}")
    return {
        "models": [{"model": f"{tmp_path}/net.py:net", "inputs": {"x": [1, 1024]}}],
        "profiles": [str(tmp_path / "small.yaml")],
        "measure": QUICK | {"passes": ["latency", "layers", "dram"]},
    }


def run(suite, folder):
    bench.run_suite(suite, out=folder, jobs=1, quiet=True)
    return Run.open(folder)


def test_a_run_has_traffic_by_layer_and_a_roofline_that_is_kept_with_its_cases(suite, tmp_path):
    suite["runtimes"] = ["torch", "onnxruntime"]
    first = run(suite, tmp_path / "run")
    for row in first.results.itertuples():
        assert row.dram_modelled_mb == approx(WEIGHTS_MB, rel=0.1)
        assert row.dram_modelled_gbps == approx(row.dram_modelled_mb / row.latency_p50_ms)
        moved = first.layers[first.layers["case"] == row.case].groupby("module")["bytes"].sum()
        assert moved.sum() / 1e6 == approx(row.dram_modelled_mb, rel=1e-4)
        assert moved["0"] > 0.95 * moved.sum()
        assert first.details[row.case]["device"]["traffic"]["cache_kib"] == 1024
    roof = first.record["machines"]["small"]["roofline"]
    assert roof.keys() == {"gflops", "dram_gbps"} and min(roof.values()) > 0
    assert run(suite, tmp_path / "run").record["machines"]["small"]["roofline"] == roof

    suite |= {"runtimes": ["onnxruntime"], "measure": QUICK | {"passes": ["dram"]}}
    again = run(suite, tmp_path / "run")
    assert again.record["machines"]["small"]["roofline"] != roof
    assert again.results["dram_modelled_mb"].item() == first.results["dram_modelled_mb"][1]
    assert "`latency` pass" in json.loads(again.results["missing"].item())["dram_modelled_gbps"]

    suite["measure"] = QUICK | {"passes": ["memory"]}
    assert "roofline" not in run(suite, tmp_path / "run").record["machines"]["small"]


def test_an_unknown_cache_size_is_a_reason(tmp_path):
    calls = random_calls(tmp_path / "calls", (1, 8))
    case = subject(exported(tmp_path / "net", nn.Sequential(nn.Linear(8, 8)), calls), calls)
    with connect(Profile(name="cpu")) as device:
        blind = dataclasses.replace(device, state=device.state | {"last_level_cache_kib": None})
        result = measure(blind, [case], tmp_path, passes=["layers", "dram"], sustain_s=0.1)["net"]
    assert "last_level_cache_kib" in result.missing["dram_modelled_mb"]
    assert result.layers["bytes"].isna().all() and "dram_modelled_mb" not in result.columns


@pytest.mark.parametrize("board", BOARDS)
def test_a_board_leaves_its_caches_to_be_detected(board):
    """Its CPU and GPU have different ones, and a stated size would stand for both."""
    assert load_profile(board).last_level_cache_kib is None


def test_against_cachegrind(need, tmp_path):
    need(shutil.which("valgrind"), "needs valgrind")
    convolutions = nn.Conv2d(16, 64, 1), nn.Hardswish(), nn.Conv2d(64, 64, 3, groups=64)
    folder, calls = tmp_path / "net", random_calls(tmp_path / "calls", (1, 16, 64, 64))
    exported(folder, nn.Sequential(*convolutions, nn.Softmax(-1)), calls)
    calls.rename(folder / "calls")
    cachegrind.count([folder], 512)
    counted_bytes, modelled = cachegrind.compare(folder, 512)
    assert modelled.total_bytes == approx(sum(counted_bytes.values()), rel=0.25)


def test_under_tensorrt(tmp_path, monkeypatch):
    folder = tensorrt.install(tmp_path / "double", "10.3.0", tmp_path / "pid")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(roofline, "GPU_WORK", (64, 2))
    calls = random_calls(tmp_path / "calls", (1, 1024))
    net = nn.Sequential(nn.Linear(1024, 1024), nn.GELU(), nn.Linear(1024, 8))
    case = subject(exported(tmp_path / "net", net, calls), calls, runtime="tensorrt")
    with connect(Profile(name="gpu", runtimes=("tensorrt",), last_level_cache_kib=1000)) as device:
        result = measure(device, [case], tmp_path, passes=["layers", "dram"], sustain_s=0.1)["net"]
        assert min(roofline.probe(device, "tensorrt", Measure()).values()) > 0
        # On a Jetson the size that a user states may well be the CPU's.
        alike = dataclasses.replace(device, state=device.state | {"last_level_cache_kib": 1000})
        again = measure(alike, [case], tmp_path, passes=["dram"], sustain_s=0.1)["net"]
    assert again.details["traffic"]["cache_kib"] == 1000
    assert result.columns["dram_modelled_mb"] == approx(WEIGHTS_MB, rel=0.01)
    assert list(result.layers["bytes"]) == approx([4.2e6, 33e3], rel=0.15)
    assert "engine's layers" in result.details["traffic"]["graph"]

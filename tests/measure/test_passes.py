"""Whole passes through the real device program."""

import dataclasses
import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch

from bench.device import machine
from bench.device.calls import Calls
from bench.device.flat_model import load_bundle
from bench.errors import UserError
from bench.measure.session import Machine, opset_for
from bench.results.columns import COLUMNS
from bench.results.run import TABLES
from tests.measure import nets
from tests.measure.processes import wait_until_gone
from tests.measure.subjects import QUICK, bundled, exported, measure, random_calls, subject


def on(device, **changes):
    return dataclasses.replace(device, profile=device.profile.model_copy(update=changes))


def test_both_runtimes_give_the_same_outputs_columns_and_frames(device, crowds, tmp_path):
    bundle = bundled(tmp_path / "torch", "Tcn", width=16)
    model = load_bundle(bundle).model
    files = (bundle, exported(tmp_path / "onnx", model, crowds))
    subjects = [subject(file, crowds, scoring={"test": crowds}) for file in files]
    passes = ["latency", "accuracy", "layers", "dram", "power"]
    results = measure(device, subjects, tmp_path, passes=passes, **QUICK)
    for result in results.values():
        assert result.status == "ok"
        for call, outputs in zip(Calls(crowds), Calls(result.outputs["test"]), strict=True):
            expected = model(torch.from_numpy(call["x"])).detach()
            np.testing.assert_allclose(outputs["0"], expected, atol=1e-5)
        figures = result.columns
        assert figures["latency_p50_lo_ms"] <= figures["latency_p50_ms"]
        assert figures["latency_p50_ms"] <= figures["latency_p50_hi_ms"]
        assert {*figures, *result.missing} <= COLUMNS.keys()
        assert not figures.keys() & result.missing.keys()
        assert result.missing["energy_mj"] and result.missing["dram_measured_mb"]
        assert tuple(result.samples) == TABLES["samples"]
        assert set(TABLES["layers"]) <= set(result.layers)
        assert result.samples["process"].nunique() >= 6
        assert set(result.samples["size"]) == {2, 3, 4, 5, 9}
        assert {"stem", "blocks.0.conv", "blocks.1", "head"} <= set(result.layers["module"])
        json.dumps(result.details, allow_nan=False)
    first, second = (set(result.samples["round"]) for result in results.values())
    assert first == second


def test_shared_outputs_are_computed_once_and_untimed_cases_stay_so(device, tcn, crowds, tmp_path):
    scored = subject(tcn, crowds, scoring={"test": crowds}, timing=None, timing_sizes=())
    results = measure(device, [scored, dataclasses.replace(scored, case="twin")], tmp_path)
    assert results["tcn"].outputs == results["twin"].outputs != {}
    assert results["tcn"].columns == results["tcn"].missing == {}


def test_no_first_call_of_a_shape_is_timed(device, crowds, tmp_path):
    model = bundled(tmp_path / "cold", "Cold")
    (result,) = measure(
        device, [subject(model, crowds)], tmp_path, passes="latency", **QUICK
    ).values()
    assert result.status == "ok"


def test_pacing_counts_missed_deadlines_and_short_tails_say_why(device, crowds, tmp_path):
    late = subject(bundled(tmp_path / "late", "Sleeper", ms=1), crowds)
    result = measure(device, [late], tmp_path, passes="latency", rate_hz=1000, **QUICK)["late"]
    assert result.columns["deadline_miss_pct"] == 100
    assert result.details["timing"]["rate_hz"] == 1000
    assert "latency_p99_ms" not in result.columns
    assert "662" in result.missing["latency_p99_ms"]


def test_background_load_is_reported_beside_idle_and_then_ends(device, tcn, crowds, tmp_path):
    command = f"sleep 600 & echo $! > '{tmp_path}/pid'; wait"
    loaded = on(device, background=(command,))
    result = measure(loaded, [subject(tcn, crowds)], tmp_path, passes="latency", **QUICK)["tcn"]
    assert set(result.samples["load"]) == {"idle", "background"}
    assert {"latency_p50_ms", "loaded_p50_ms"} <= result.columns.keys()
    wait_until_gone([int((tmp_path / "pid").read_text())])


def test_a_background_command_that_ends_gives_no_loaded_figure(device, tcn, crowds, tmp_path):
    loaded = on(device, background=("no-such-program", "--now"))
    result = measure(loaded, [subject(tcn, crowds)], tmp_path, passes="latency", **QUICK)["tcn"]
    assert "latency_p50_ms" in result.columns
    assert "ended with status 127" in result.missing["loaded_p50_ms"]


def test_threads_and_cores_are_given_as_asked_or_not_at_all(device, crowds, tmp_path):
    model, core = bundled(tmp_path / "where", "Where"), machine.cores()[-1]
    cases = [
        subject(model, crowds, case=str(threads), threads=threads, scoring={"test": crowds})
        for threads in (1, 2)
    ]
    results = measure(on(device, cores=(core,)), cases, tmp_path, passes="accuracy")
    assert Calls(results["1"].outputs["test"])[0]["0"].tolist() == [1, core]
    assert results["2"].status == "unsupported"
    with pytest.raises(UserError, match="`cores` asks for"):
        measure(on(device, cores=(core, 900)), cases, tmp_path, passes="accuracy")


@pytest.mark.skipif(len(machine.cores()) < 2, reason="needs two cores")
def test_two_threads_run_in_rounds_and_layers(device, tcn, crowds, tmp_path):
    cases = [subject(tcn, crowds, case=str(threads), threads=threads) for threads in (1, 2)]
    results = measure(device, cases, tmp_path, passes=["latency", "layers"], **QUICK)
    assert all(len(result.layers) and len(result.samples) for result in results.values())


def test_nothing_is_substituted(device, tcn, crowds, tmp_path):
    def outcome(model, profile=None, **changes):
        case = subject(model, crowds, case="case", **changes)
        result = measure(on(device, **profile or {}), [case], tmp_path, passes="latency")["case"]
        assert result.columns == {}
        return f"{result.status}: {result.error}"

    bundle = bundled(tmp_path / "torch", "Empty")
    assert outcome(bundle, precision="int8").startswith("unsupported")
    assert outcome(bundle, precision="fp16").startswith("unsupported")
    assert outcome(tcn, precision="fp16").startswith("unsupported: CPUExecutionProvider lacks fp16")
    assert outcome(tcn, precision="int8").startswith("unsupported: CPUExecutionProvider lacks int8")
    assert outcome(tcn, {"dla_core": 0}).endswith("onnxruntime cannot use a DLA")
    crowd = {"x": ([1, 8, 2], [9, 8, 2])}
    rebuilding = {"provider": "TensorrtExecutionProvider"}
    assert "again for each new shape" in outcome(tcn, rebuilding, shape_ranges=crowd)
    assert outcome(tcn, {"unsupported_precisions": ("fp32",)}).startswith("unsupported")
    assert outcome(tcn, {"provider": "NoSuchProvider"}).startswith("unsupported")
    assert "outside the file's range" in outcome(tcn, shape_ranges={"x": ([1, 8, 2], [8, 8, 2])})
    # This provider starts, and then takes no node.
    if "AzureExecutionProvider" in device.state["runtimes"]["onnxruntime"]["providers"]:
        assert "kernels ran outside Azure" in outcome(tcn, {"provider": "AzureExecutionProvider"})


def test_the_probes_follow_the_cases_runtime_and_not_the_profiles(device, tcn, crowds, tmp_path):
    gpu = on(device, runtimes=("tensorrt",))
    result = measure(gpu, [subject(tcn, crowds)], tmp_path, passes="power")["tcn"]
    assert result.missing["power_w"].startswith("power is read on Jetsons")


def test_memory_counts_small_weights_and_rises_with_depth_in_any_order(device, tmp_path):
    calls = random_calls(tmp_path / "calls", (1, 8, 2))
    deep, shallow = (
        subject(exported(tmp_path / str(depth), nets.Tcn(depth), calls), calls) for depth in (2, 1)
    )
    again = dataclasses.replace(deep, case="again")
    results = measure(device, [deep, shallow, again], tmp_path, passes="memory")
    peak = {case: result.columns["peak_memory_mib"] for case, result in results.items()}
    assert (shallow.model / "model.onnx").stat().st_size / 2**20 < peak["1"] < peak["2"] < 2
    assert peak["again"] == pytest.approx(peak["2"], abs=0.04)
    assert results["1"].columns["runtime_memory_mib"] > 20


def test_memory_is_a_high_water_mark(device, tmp_path):
    calls = random_calls(tmp_path / "calls", (1, 8))
    spike = subject(bundled(tmp_path / "spike", "Spike", mib=64), calls)
    figures = measure(device, [spike], tmp_path, passes="memory")["spike"].columns
    assert figures["activations_memory_mib"] == pytest.approx(64, rel=0.05)
    assert figures["weights_memory_mib"] < 2


def test_the_state_is_complete_and_private(device):
    found = Machine(device.profile.model_copy(update={"opset": None}))
    profile, state = found.profile, found.state
    assert profile.opset == 17
    assert state["runtimes"]["torch"]["version"] == torch.__version__
    assert "CPUExecutionProvider" in state["runtimes"]["onnxruntime"]["providers"]
    assert str(Path.home()) not in json.dumps(state)
    assert state["cores"] == len(os.sched_getaffinity(0))


@pytest.mark.parametrize(
    ("versions", "opset"),
    [
        ({"onnxruntime": "1.10.0"}, 13),
        ({"onnxruntime": "1.23.2", "tensorrt": "8.2.1.8"}, 13),
        ({"tensorrt": "8.5.2.2"}, 16),
        ({"tensorrt": "10.3.0", "onnxruntime": None}, 17),
    ],
)
def test_the_opset_follows_the_oldest_runtime(versions, opset):
    assert opset_for({name: {"version": version} for name, version in versions.items()}) == opset

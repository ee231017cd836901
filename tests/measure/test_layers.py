import json
from collections import OrderedDict

import numpy as np
import pytest
from torch import nn

from bench.device.calls import Calls
from bench.device.runtimes.onnxruntime import kernels_in
from bench.graph.counts import NodeCount, count_graph
from bench.measure import overhead
from bench.measure.layers import ROOT, UNATTRIBUTED, kernel_nodes, module_of
from tests.measure import nets
from tests.measure.subjects import QUICK, exported, measure, random_calls, subject


@pytest.fixture(scope="module")
def mixed(device, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    calls = random_calls(folder / "calls", (1, 3, 8, 8))
    case = subject(exported(folder / "mixed", nets.Mixed(), calls), calls)
    return case, measure(device, [case], folder, passes=["latency", "layers"], **QUICK)["mixed"]


def test_renamed_and_fused_kernels_keep_their_modules_and_macs(mixed):
    case, result = mixed
    layers = result.layers
    assert UNATTRIBUTED not in set(layers["module"])
    macs = layers.groupby("module")["macs"].sum()
    assert macs["stem"] == 64 * 27 * 32
    assert macs["body.first"] == macs["body.second"] == 64 * 9 * 32 * 32
    assert macs["encoder.linear1"] == macs["encoder.linear2"] == 64 * 32 * 64
    assert macs.sum() == count_graph(case.model / "model.onnx", Calls(case.timing)[0]).macs
    (fused,) = layers[(layers["module"] == "body.first") & (layers["macs"] > 0)].itertuples()
    assert fused.spans == "body.first + body.act"
    assert fused.touched_bytes == 4 * (2 * 64 * 32 + 9 * 32 * 32 + 32)


def test_the_raw_sum_and_the_remainder_are_kept(mixed):
    _, result = mixed
    assert result.columns["layers_raw_ms"] == pytest.approx(result.layers["raw_ms"].sum())
    whole_ms = result.layers["latency_ms"].sum() + result.columns["layers_remainder_ms"]
    assert whole_ms == pytest.approx(result.columns["latency_p50_ms"])


def test_the_trace_nests_every_kernel_in_its_module(mixed):
    _, result = mixed
    events = json.loads(json.dumps(result.trace, allow_nan=False))["traceEvents"]
    kernels = [event for event in events if event.get("cat") == "kernel"]
    for kernel, module in zip(kernels, result.layers["module"], strict=True):
        assert any(
            span["ts"] <= kernel["ts"]
            and kernel["ts"] + kernel["dur"] <= span["ts"] + span["dur"] + 1e-6
            for span in events
            if span["name"] == module
        )


def test_many_tiny_kernels_are_timed_without_the_profiler(device, tmp_path):
    calls = random_calls(tmp_path / "calls", (1, 16))
    model = nn.Sequential(OrderedDict(tiny=nets.Tiny(40), dense=nn.Linear(16, 16)))
    case = subject(exported(tmp_path / "tiny", model, calls), calls)
    result = measure(device, [case], tmp_path, passes="layers")["tiny"]
    assert result.details["layers"]["method"] == "parts"
    assert (result.layers["module"] == "tiny").sum() >= 40


class Methods(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(32, 32, 1), nn.Conv2d(32, 32, 1)
        self.act = nn.GELU()

    def forward(self, x):
        return self.decode(self.second(self.act(self.first(x)))).sin()

    def decode(self, x):
        return self.pool(x.exp())

    def pool(self, x):
        return x.amax(3)


def test_kernels_have_their_functions_and_shapes_and_a_fused_gelu_its_module(device, tmp_path):
    calls = random_calls(tmp_path / "calls", (1, 32, 4, 5))
    case = subject(exported(tmp_path / "net", Methods(), calls), calls)
    layers = measure(device, [case], tmp_path, passes="layers")["net"].layers.set_index("op")
    assert layers.loc[
        ["Gelu", "Exp", "ReduceMax", "Sin"], ["module", "function"]
    ].values.tolist() == [
        ["act", ""],
        [ROOT, "decode"],
        [ROOT, "decode.pool"],
        [ROOT, ""],
    ]
    assert layers.loc["ReduceMax", "shapes"] == "1x32x4x5 -> 1x32x4"
    assert set(layers["spans"]) == {""}


def test_timed_parts_overrule_a_profiler_that_finds_the_wrong_hot_spot():
    # Truly 26 and 63 µs; less a flat cost, the profiler says 9 and 79.
    stretches = overhead.reconcile(np.array([8, 34, 97.0]), np.array([9, 79.0]), np.array([65, 14]))
    assert stretches == pytest.approx([26, 63], abs=1)


def test_the_profiler_overrules_the_noise_of_two_long_parts():
    elapsed, guessed = np.array([5, 1020, 990.0]), np.array([1000, 10.0])
    assert overhead.reconcile(elapsed, guessed, 0.15 * guessed)[1] == pytest.approx(10, abs=1)


def test_a_flat_cost_never_scales_the_sum_to_fit():
    assert overhead.less_flat_cost(np.array([3.0, 12, 103]), 112).tolist() == [1, 10, 101]
    assert overhead.less_flat_cost(np.array([3.0, 12, 103]), 50).tolist() == [0, 9, 100]
    assert overhead.less_flat_cost(np.array([3.0, 12, 103]), 500).tolist() == [3, 12, 103]


def test_cuts_part_top_level_modules_first():
    modules = ["a.x", "a.y", "a.y", "b.x", "b.y", "c"]
    assert overhead.cuts_between(modules, np.ones(6), 3) == [0, 3, 5, 6]
    assert overhead.cuts_between(modules, np.ones(6), 5) == [0, 1, 3, 4, 5, 6]


def test_an_opaque_group_is_one_row_under_the_module_that_holds_it():
    def node(module, macs):
        return NodeCount(module, "Op", macs, 0)

    assert kernel_nodes({"name": "{Foreign}", "span": ["b", "d"]}, "abcde") == ["b", "c", "d"]
    assert module_of([node("enc.ab", 5), node("enc.ac", 5), node("dec", 0)]) == "enc"
    assert module_of([node("enc", 5), node("dec", 5)]) == ROOT
    assert module_of([]) == UNATTRIBUTED


def test_warm_up_and_loop_bodies_are_left_out_of_a_profile():
    def kernel(name, op, ts, dur):
        sizes = {"activation_size": "4", "output_size": "4"}
        details = {"op_name": op, "provider": "P", **sizes}
        return {"name": f"{name}_kernel_time", "ts": ts, "dur": dur, "args": details}

    events = [
        kernel("loop", "Loop", 1, 900),
        {"name": "model_run", "ts": 0},
        kernel("body", "Add", 1001, 3),
        kernel("loop", "Loop", 1001, 10),
        kernel("after", "Add", 1011, 2),
        {"name": "model_run", "ts": 1000},
    ]
    found = {kernel["name"]: kernel["times_ms"] for kernel in kernels_in(events, 1)}
    assert found == {"loop": [0.0105], "after": [0.0025]}

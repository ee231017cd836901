import shutil

import pytest

from bench.errors import UserError
from bench.measure.link import LinkLost
from bench.nightly.compare import compare_runs
from bench.nightly.remeasure import LOOKS, stored_profiles
from tests.nightly.stage import failed, model, state, write

LATENCY = "latency_p50_ms"


@pytest.fixture
def judge(tmp_path, device):
    def run(old, new, confirm=True, before=None, between=lambda: None, **settings):
        was = write(tmp_path / "old", old, **before or {})
        now = write(tmp_path / "new", new, **settings)
        between()
        return compare_runs(was, now, 5, stored_profiles(now) if confirm else None, print)

    return run


def verdicts(comparison):
    return [(finding.verdict, finding.column) for finding in comparison.findings]


def test_nothing_changed_and_nothing_is_measured_again(judge, device):
    assert verdicts(judge([model()], [model()])) == []
    assert device.passes == []


@pytest.mark.parametrize("slowness", [1.0, 1 / 1.1, 0.7, 1.4])
def test_a_slower_model_is_caught_whatever_the_machine_does(judge, device, slowness):
    device.slowness = slowness
    comparison = judge([model()], [model(extra_ms=0.1)], slowness=slowness)
    [finding] = comparison.findings
    assert (finding.verdict, finding.module) == ("regressed", "encoder.1")
    assert finding.change == pytest.approx(0.1, abs=0.01)
    assert comparison.alarms


@pytest.mark.parametrize("weights", [0, 1])
def test_a_slower_machine_is_no_alarm(judge, device, weights):
    device.slowness = 1.3
    comparison = judge([model()], [model(weights=weights)], slowness=1.3)
    assert verdicts(comparison) == [("machine", LATENCY)]
    assert comparison.state == "good"


@pytest.mark.parametrize(("extra_ms", "found"), [(0.03, []), (-0.1, [("improved", LATENCY)])])
def test_small_changes_and_gains_are_no_alarm(judge, extra_ms, found):
    assert verdicts(judge([model()], [model(extra_ms=extra_ms)])) == found


def test_without_confirming_a_slowdown_is_only_suspected(judge, device):
    comparison = judge([model()], [model(extra_ms=0.1)], confirm=False)
    assert verdicts(comparison) == [("unconfirmed", LATENCY)]
    assert comparison.findings[0].module == "encoder.1"
    assert (comparison.state, device.passes) == ("doubt", [])


def test_a_noisy_pair_is_timed_longer_and_then_left_in_doubt(judge, device):
    device.noise = 0.5
    assert verdicts(judge([model()], [model(extra_ms=0.1)])) == [("unconfirmed", LATENCY)]
    assert device.passes == ["latency"] * len(LOOKS)


@pytest.mark.parametrize(
    ("trouble", "told"),
    [
        ({"error": UserError("no route")}, "no route"),
        ({"error": LinkLost("dropped")}, "dropped"),
        ({"broken_weights": 0}, "the old file did not run: unknown operator"),
        ({"state": state() | {"cpu": "Xeon"}}, "not the device that the new run used"),
    ],
)
def test_a_confirmation_that_cannot_be_made_is_no_pass(judge, device, trouble, told):
    vars(device).update(trouble)
    comparison = judge([model()], [model(weights=1)])
    assert verdicts(comparison) == [("unconfirmed", LATENCY)]
    assert told in comparison.findings[0].reason


def test_lost_files_are_no_pass(judge, tmp_path):
    comparison = judge(
        [model()], [model(weights=1)], between=lambda: shutil.rmtree(tmp_path / "old/files")
    )
    assert "is missing" in comparison.findings[0].reason
    assert comparison.state == "doubt"


@pytest.mark.parametrize(
    ("change", "told"),
    [({"version": "1.33"}, "onnxruntime 1.32 → 1.33"), ({"engine": "b"}, "engine was rebuilt")],
)
@pytest.mark.parametrize(("lasting", "verdict"), [(1.3, "unconfirmed"), (1.0, "machine")])
def test_the_same_file_under_new_software(judge, device, change, told, lasting, verdict):
    device.slowness = lasting
    [finding] = judge([model()], [model()], slowness=1.3, **change).findings
    assert finding.verdict == verdict
    assert (told in finding.reason) == (verdict == "unconfirmed")


def test_the_environment_is_told(judge):
    found = judge([model()], [model()], version="1.33").references
    assert found == {"old": ["cpu runtimes onnxruntime version 1.32 → 1.33"]}


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        (model(), model(memory_mib=60), [("regressed", "peak_memory_mib")]),
        (model(), model(weights=1, peak_memory_mib=60), [("machine", "peak_memory_mib")]),
        (model(memory_mib=2), model(memory_mib=2.5), []),
        (model(), model(weights=1, macs=1100), [("regressed", "macs")]),
        (model(), model(macs=1100), [("not comparable", "macs")]),
        (model(), model(weights=1, val_ade=1.1), [("regressed", "val_ade")]),
        (model(), model(weights=1, ade=2.0, val_ade=1.0), []),
        (model(), model(weights=1, ade=1.02), []),
        (model(), model(weights=1, ade=0.9), [("improved", "val_ade")]),
        (model(), model(ade=2.0, k=6), [("not comparable", "val_ade")]),
        (model(), model(ade=2.0, data_sha256="other"), [("not comparable", "val_ade")]),
        (model(), model(peak_memory_mib=None), [("not comparable", "peak_memory_mib")]),
        (model(), failed(), [("failed", None)]),
        (failed(), failed(), [("failed", None)]),
        (model(), failed(status="unsupported"), [("regressed", None)]),
        (failed(status="unsupported"), failed(status="unsupported"), [("not comparable", None)]),
        (failed(), model(), [("fixed", None)]),
        (model(), model("other"), [("vanished", None), ("new", None)]),
    ],
)
def test_each_figure(judge, old, new, found):
    assert verdicts(judge([old], [new])) == found


def test_a_case_that_stays_unsupported_beside_one_that_runs_is_no_finding(judge):
    rows = [model(), failed("other", status="unsupported")]
    assert verdicts(judge(rows, rows)) == []


def test_memory_that_a_new_runtime_adds_is_a_regression(judge, device):
    device.extra_mib = 10
    [finding] = judge([model()], [model(peak_memory_mib=60)], version="1.33").findings
    assert finding.verdict == "regressed"
    assert "onnxruntime 1.32 → 1.33" in finding.reason


@pytest.mark.parametrize(
    ("protocol", "told", "columns"),
    [
        ({"measure": {"rate_hz": 10}}, "rate_hz none → 10", {LATENCY}),
        ({"inputs": "others"}, "timing inputs", {LATENCY, "macs", "peak_memory_mib"}),
    ],
)
def test_unlike_protocols_are_not_compared(judge, protocol, told, columns):
    comparison = judge([model()], [model(extra_ms=1)], **protocol)
    assert set(verdicts(comparison)) == {("not comparable", column) for column in columns}
    assert told in comparison.findings[0].reason


def test_a_score_near_one_is_judged_by_its_mistakes(judge):
    old, new = (model(task="lanes", lane_f1=f1, weights=f1) for f1 in (0.96, 0.92))
    settings = {"objective": "lane_f1"}
    [finding] = judge([old], [new], before=settings, **settings).findings
    assert (finding.verdict, finding.change) == ("regressed", pytest.approx(1))


def test_the_test_split_is_judged_only_without_validation(judge):
    settings = {"selected_on": "test"}
    comparison = judge([model()], [model(ade=1.2, weights=1)], before=settings, **settings)
    assert verdicts(comparison) == [("regressed", "ade")]


@pytest.mark.parametrize(("cases", "found"), [(1, [("regressed", "val_ade")]), (60, [])])
def test_more_cases_need_more_evidence(judge, cases, found):
    """Three standard errors are enough among few cases, and not among many."""
    others = [model(f"other{index}") for index in range(cases - 1)]
    old, new = [model(), *others], [model(ade=1.06, weights=1), *others]
    assert verdicts(judge(old, new, before={"score_noise": 0}, score_noise=0.04)) == found


@pytest.mark.parametrize(
    ("errors", "alarms"), [((1.3, 0.9, 1.0), False), ((1.1, 1.11, 1.09), True)]
)
def test_seeds_are_judged_together(judge, errors, alarms):
    old = [model(seed=seed) for seed in range(3)]
    new = [model(seed=seed, ade=error, weights=1) for seed, error in enumerate(errors)]
    assert judge(old, new).alarms == alarms


def test_seeds_that_disagree_leave_a_worse_score_in_doubt(judge):
    """The mean is 3.5 standard errors up, which three seeds give by chance once in 27."""
    old = [model(seed=seed) for seed in range(3)]
    new = [model(seed=seed, ade=error, weights=1) for seed, error in enumerate((1.1, 1.2, 1.3))]
    comparison = judge(old, new)
    assert verdicts(comparison) == [("unconfirmed", "val_ade")]
    assert comparison.findings[0].interval[0] < 0


@pytest.mark.parametrize(
    ("column", "old", "new", "verdict"),
    [
        ("model_bytes", 990, {"model_bytes": 1010, "weights": 1}, "regressed"),
        ("model_bytes", 990, {"model_bytes": 1000, "weights": 1}, None),
        ("model_bytes", 1005, {"model_bytes": 1010, "weights": 1}, None),
        ("latency_p99_ms", 990, {"latency_p99_ms": 1010, "weights": 1}, "unconfirmed"),
        ("latency_p99_ms", 990, {"latency_p99_ms": 1010}, "machine"),
        ("energy_mj", 990, {"weights": 1}, "not comparable"),
    ],
)
def test_leaving_the_budget_is_told_however_small_the_step(judge, column, old, new, verdict):
    found = judge([model(**{column: old})], [model(**new)], budget={column: {"max": 1000}})
    assert verdicts(found) == [(verdict, column)] * bool(verdict)


def test_a_regression_that_leaves_the_budget_says_both(judge):
    old, new = model(macs=990), model(macs=2000, weights=1)
    [finding] = judge([old], [new], budget={"macs": {"max": 1000}}).findings
    assert finding.reason.startswith("The model changed.")
    assert "It has left the budget of at most 1" in finding.reason


def test_a_score_leaves_the_budget_by_its_mean_on_validation(judge):
    old = [model(seed=seed) for seed in range(2)]
    budget = {"ade": {"max": 1.01}}
    new = [model(seed=seed, ade=2, val_ade=x, weights=1) for seed, x in enumerate((1.02, 0.99))]
    assert verdicts(judge(old, new, budget=budget)) == []
    new = [model(seed=seed, val_ade=x, weights=1) for seed, x in enumerate((1.0, 1.03))]
    assert verdicts(judge(old, new, budget=budget)) == [("unconfirmed", "val_ade")]


@pytest.mark.parametrize(
    ("old_mb", "new_mb", "weights", "settings", "verdict"),
    [
        (20, 30, 1, {}, "regressed"),
        (30, 20, 1, {}, "improved"),
        (20, 22, 1, {}, None),
        (0.01, 0.5, 1, {}, None),
        (20, 30, 1, {"version": "1.33"}, "unconfirmed"),
        (20, 30, 0, {"version": "1.33"}, "machine"),
        (20, 30, 1, {"cache_kib": 512}, "not comparable"),
    ],
)
def test_modelled_traffic(judge, old_mb, new_mb, weights, settings, verdict):
    old, new = model(dram_modelled_mb=old_mb), model(dram_modelled_mb=new_mb, weights=weights)
    found = verdicts(judge([old], [new], **settings))
    assert found == [(verdict, "dram_modelled_mb")] * bool(verdict)


@pytest.mark.parametrize(
    ("errors", "verdict"), [((1.1, 0.9, 1.0), "unconfirmed"), ((1.5, 1.51, 1.49), "regressed")]
)
def test_one_old_seed_is_judged_by_the_spread_of_the_new_seeds(judge, errors, verdict):
    new = [model(seed=seed, ade=error, weights=1) for seed, error in enumerate(errors)]
    assert verdicts(judge([model()], new)) == [(verdict, "val_ade"), ("new", None)]

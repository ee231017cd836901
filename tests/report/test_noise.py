from itertools import permutations

import numpy as np
import pytest
from scipy.stats import ttest_1samp, ttest_rel

from bench.report import noise as noise_module
from bench.report.noise import Noise
from bench.report.study import Study
from bench.results.timing import timings
from tests.report.runs import case, write


def ranking(runs, column):
    study = Study(runs)
    return Noise(study).ranking(study.arenas[0], column)


def test_a_score_margin_is_that_of_a_paired_test_over_tracks_and_folds(tmp_path):
    rows = [
        case(name, 0.1, ade=ade, fold=fold, case=name + fold)
        for name, ade in (("a", 0.50), ("b", 0.52))
        for fold in "xy"
    ]
    run = write(tmp_path, rows)
    totals = run.tracks.query("split == 'val'").pivot(index="track", columns="case", values="total")
    errors = [(totals[f"a{fold}"] - totals[f"b{fold}"]).sem() for fold in "xy"]
    found = ranking([run], "val_ade")

    assert found.margin[0, 1] == pytest.approx(1.96 * np.hypot(*errors) / 2, rel=0.1)
    assert found.beats.tolist() == [[False, True], [False, False]]
    points = Study([run]).points
    assert points["val_ade_hi"][0] > points["val_ade_lo"][1], "unpaired, they would tie"


@pytest.mark.parametrize(
    ("second", "differs"), [((0.42, 0.52, 0.62), True), ((0.62, 0.42, 0.52), False)]
)
def test_a_difference_must_hold_over_seeds(tmp_path, second, differs):
    rows = [
        case(name, 0.1, ade=ade, seed=seed)
        for name, by_seed in (("a", (0.4, 0.5, 0.6)), ("b", second))
        for seed, ade in enumerate(by_seed)
    ]
    assert ranking([write(tmp_path, rows, score_noise=0.001)], "val_ade").beats[0, 1] == differs


def test_latency_ties_are_those_of_the_paired_ratio(tmp_path):
    latencies = {"a": 1.0, "b": 1.002, "c": 1.06, "d": 2.0}
    run = write(tmp_path, [case(name, ms, case=name) for name, ms in latencies.items()])
    calls, beats = timings(run.samples), ranking([run], "latency_p50_ms").beats

    for (i, a), (j, b) in permutations(enumerate(latencies), 2):
        assert beats[i, j] == (i < j and not calls[a].ratio_to(calls[b]).is_tie)
    assert not beats[0, 1]
    assert beats[0, 2]


def test_pairs_past_the_limit_take_a_typical_margin(tmp_path, monkeypatch):
    run = write(tmp_path, [case(f"v{i}", 1.06**i) for i in range(6)])
    monkeypatch.setattr(noise_module, "MOST_PAIRS", 3)
    assert (ranking([run], "latency_p50_ms").beats == np.triu(np.ones((6, 6)), 1)).all()


def test_latencies_of_two_runs_tie_if_their_own_intervals_overlap(tmp_path):
    runs = [
        write(tmp_path / name, [case(name, ms)])
        for name, ms in (("a", 1.0), ("b", 1.06), ("c", 1.5))
    ]
    assert ranking(runs, "latency_p50_ms").beats[0].tolist() == [False, False, True]


@pytest.mark.parametrize("seeds", [2, 3, 8])
def test_where_seeds_are_all_the_noise_the_margin_is_that_of_a_paired_t_test(tmp_path, seeds):
    a, b = np.random.default_rng(seeds).normal(0.5, 0.05, (2, seeds))
    rows = [
        case(name, 0.1, ade=ade, seed=seed)
        for name, by_seed in (("a", a), ("b", b))
        for seed, ade in enumerate(by_seed)
    ]
    rows.append(case("untrained", 0.1, ade=0.6))
    margin = ranking([write(tmp_path, rows, score_noise=1e-6)], "val_ade").margin

    for found, test in ((margin[0, 1], ttest_rel(a, b)), (margin[2, 0], ttest_1samp(a, 0.6))):
        low, high = test.confidence_interval()
        assert found == pytest.approx((high - low) / 2, rel=0.01)


def test_seeds_that_agree_leave_the_margin_to_the_tracks(tmp_path):
    rows = [case(name, 0.1, ade=0.5 + 1e-4 * seed * (name == "a"), seed=seed)
            for name in "ab" for seed in range(2)]  # fmt: skip
    # Each case's own error is 0.005, so that of a difference of two means of two is too.
    assert ranking([write(tmp_path, rows)], "val_ade").margin[0, 1] == pytest.approx(0.01, rel=0.2)


def test_drift_between_timing_groups_is_no_difference(tmp_path):
    """As read for one file in two real runs: each interval is ±1%, and they lie 4% apart."""
    rows = [
        case(name, ms, timing_group=group, latency_p50_lo_ms=ms * 0.99, latency_p50_hi_ms=ms * 1.01)
        for name, ms, group in (("a", 1, "x"), ("b", 1.04, "y"), ("c", 1.04, "x"), ("d", 1.2, "y"))
    ]
    found = ranking([write(tmp_path, rows, timing_noise=0.002)], "latency_p50_ms")
    assert found.beats[0].tolist() == [False, False, True, True]

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import t as student

from bench.report.study import Study
from tests.report.runs import case, write


def points_of(folder, rows):
    return Study([write(folder, rows)]).points.set_index("variant")


def test_folds_weigh_alike_and_seeds_give_the_spread(tmp_path):
    scores = {("small", 0): 1.0, ("small", 1): 1.2, ("large", 0): 0.2, ("large", 1): 0.4}
    sizes = {"small": 10, "large": 1000}
    rows = [
        case("a", 0.1, ade=ade, ade_lo=ade - 0.3, ade_hi=ade + 0.4, fold=fold, seed=seed)
        | {"scored_samples": sizes[fold]}
        for (fold, seed), ade in scores.items()
    ]
    point = points_of(tmp_path, rows).loc["a"]

    assert (point["folds"], point["seeds"], point["scored_samples"]) == (2, 2, 1010)
    assert point["ade"] == pytest.approx(0.7)
    assert point["ade_seed_sd"] == pytest.approx(np.std([0.6, 0.8], ddof=1))
    assert point["ade_fold_sd"] == pytest.approx(np.std([1.1, 0.3], ddof=1))
    for end, reach in (("lo", -0.3), ("hi", 0.4)):
        variance = (reach / 1.96) ** 2 / 2 + 0.1**2
        welch = student.ppf(0.975, variance**2 / 0.1**4) * variance**0.5
        assert point[f"ade_{end}"] - 0.7 == pytest.approx(np.sign(reach) * welch, rel=0.01)


def test_one_case_and_shared_costs_come_through_exactly(tmp_path):
    rows = [case("one", 0.3, ade=0.1, ade_lo=0.07, ade_hi=0.15)]
    rows += [case("three", 0.1, ade=0.2, seed=seed) for seed in range(3)]
    points = points_of(tmp_path, rows)

    assert points.loc["one", ["ade", "ade_lo", "ade_hi"]].tolist() == [0.1, 0.07, 0.15]
    assert pd.isna(points.loc["one", "ade_seed_sd"])
    assert points.loc["three", "latency_p50_ms"] == 0.1


@pytest.mark.parametrize(
    ("hard_fold", "error"),
    [
        ([case("a", fold="hard", status="failed", error="NaN")], "1 of 2 cases did not run: NaN"),
        ([], "1 of 2 cases did not run"),
    ],
    ids=["failed", "excluded"],
)
def test_a_point_without_one_of_its_folds_has_no_figures(tmp_path, hard_fold, error):
    rows = [case("a", 0.1, ade=0.1, fold="easy"), *hard_fold]
    rows += [case("b", 0.1, ade=0.5, fold=fold) for fold in ("easy", "hard")]
    points = points_of(tmp_path, rows)

    assert points.loc["a", ["status", "error"]].tolist() == ["incomplete", error]
    assert points.loc["a", ["ade", "val_ade", "latency_p50_ms"]].isna().all()
    assert points.loc["b", "status"] == "ok"


def test_a_figure_that_one_seed_lacks_is_missing_with_its_reason(tmp_path):
    rows = [
        case("a", 0.1, ade=0.1, fde=0.3, notes="Slow.\nNo map."),
        case("a", 0.1, ade=0.1, seed=1, notes="No map.", missing='{"fde": "why"}'),
    ]
    point = points_of(tmp_path, rows).loc["a"]

    assert point[["fde", "fde_lo"]].isna().all()
    assert json.loads(point["missing"]) == {"fde": "why"}
    assert point["notes"] == "Slow.\nNo map."


def test_an_unscored_model_beside_a_dataset_needs_no_folds(tmp_path):
    rows = [case("a", 0.1, ade=0.5, fold=fold) for fold in "xy"]
    rows.append(case("random", 0.2, task="cost", fold=None))
    assert points_of(tmp_path, rows)["status"].tolist() == ["ok", "ok"]


def test_runs_share_a_front_only_on_the_same_data_and_machine(tmp_path):
    def run(name, cpu="A53", **columns):
        machines = {"cpu": {"profile": {}, "state": {"cpu": cpu}}}
        return write(tmp_path / name, [case("a", 0.1, ade=0.5, **columns)], machines=machines)

    first = run("first")
    same = Study([first, run("again")])
    assert [arena.title for arena in same.arenas] == ["cpu · roads · whole scenes"]
    assert same.points["label"].tolist() == ["a (first)", "a (again)"]

    other_data = Study([first, run("edited", data_sha256="other")])
    assert [arena.dataset for arena in other_data.arenas] == ["roads (first)", "roads (edited)"]
    other_machine = Study([first, run("laptop", cpu="M2")])
    assert [arena.profile for arena in other_machine.arenas] == ["cpu (first)", "cpu (laptop)"]


def test_runs_that_chose_on_other_data_or_by_another_metric_share_no_front(tmp_path):
    def run(name, validation="v", **record):
        rows, details = (
            [case("a", 0.1, metric=0.5, case="a")],
            {"a": {"val_data_sha256": validation}},
        )
        return write(tmp_path / name, rows, objective="metric", details=details, **record)

    first = run("first")
    others = [
        run("same"),
        run("val", "w"),
        run("m", metric_sha256="m"),
        run("t", selected_on="test"),
        run("not scored", None),
    ]
    assert [len(Study([first, other]).arenas) for other in others] == [1, 2, 2, 2, 1]


def test_runs_at_different_call_rates_share_no_front(tmp_path):
    runs = [
        write(tmp_path / name, [case("a", 1, ade=0.5)], measure={"rate_hz": rate_hz})
        for name, rate_hz in (("flat-out", None), ("paced", 10))
    ]
    assert [arena.profile for arena in Study(runs).arenas] == ["cpu (flat-out)", "cpu (paced)"]

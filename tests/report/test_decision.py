import pytest

from bench.report.decision import decide
from bench.report.effects import effects
from bench.report.noise import Noise
from bench.report.study import Study
from tests.report.runs import case, write


def decisions(folder, rows, **options):
    """By title: (front, winner, runner-up, each loser's stage), in variants' names."""
    study = Study([write(folder, rows, **options)])
    name = study.points["variant"].get
    return {
        one.contest.title: (
            [name(i) for i in one.front],
            None if one.winner is None else name(one.winner),
            None if one.runner_up is None else name(one.runner_up),
            {name(i): loss.stage for i, loss in one.losses.items()},
        )
        for one in decide(study, Noise(study))
    }


def only(*args, **options):
    (found,) = decisions(*args, **options).values()
    return found


def test_each_rival_loses_for_its_own_reason(tmp_path):
    rows = [
        case("light", 1, ade=0.8, energy_mj=1),
        case("winner", 2, ade=0.500, energy_mj=2),
        case("twin", 2.001, ade=0.5005, energy_mj=2),
        case("no-better", 4, ade=0.499, energy_mj=3),
        case("hungry", 8, ade=0.2, energy_mj=3.01),
        case("unknown", 9, ade=0.3),
        case("unscored", 0.5, energy_mj=1),
        case("crashed", status="failed", error="segfault"),
    ]
    front, winner, runner_up, lost = only(tmp_path, rows, budget={"energy_mj": {"max": 3}})

    assert front == ["light", "winner", "twin", "no-better", "hungry"]
    assert (winner, runner_up) == ("winner", "twin")
    assert lost == {
        "light": "first",
        "twin": "tie",
        "no-better": "second",
        "hungry": "budget",
        "unknown": "budget",
        "unscored": "unmeasured",
        "crashed": "broken",
    }


@pytest.mark.parametrize(("split", "winner"), [("validation", "a"), ("test", "b")])
def test_the_test_split_decides_only_where_there_is_no_other(tmp_path, split, winner):
    rows = [case("a", 1, ade=0.9, val_ade=0.3), case("b", 1, ade=0.1, val_ade=0.6)]
    assert only(tmp_path, rows, selected_on=split)[1] == winner


def test_a_budget_on_a_score_is_judged_on_validation(tmp_path):
    rows = [case("a", 1, ade=0.1, fde=1, val_fde=3), case("b", 1, ade=0.5, fde=3, val_fde=1)]
    assert only(tmp_path, rows, budget={"fde": {"max": 2}})[1] == "b"


def test_higher_is_better_where_the_score_says_so(tmp_path):
    rows = [case(n, ms, task="lanes", lane_f1=f1) for n, ms, f1 in (("a", 1, 0.7), ("b", 2, 0.9))]
    assert only(tmp_path, rows, objective="lane_f1")[:2] == (["a", "b"], "b")
    assert only(tmp_path, rows, objective="lane_f1", budget={"lane_f1": {"min": 0.95}})[1] is None


def test_only_top_1_scores_are_compared_across_k(tmp_path):
    rows = [
        case("constant-velocity", 0.1, ade=0.6, min_ade=0.6, role="reference"),
        case("six", 1, ade=0.4, min_ade=0.3, k=6),
        case("twenty", 2, ade=0.5, min_ade=0.2, k=20),
    ]
    assert only(tmp_path, rows, objective="ade")[:2] == (["constant-velocity", "six"], "six")
    by_k = decisions(tmp_path, rows, objective="min_ade")
    assert {title.split()[-1]: found[0] for title, found in by_k.items()} == {
        "K=6": ["six"],
        "K=20": ["twenty"],
    }


@pytest.mark.parametrize("column", ["dataset", "profile", "batch"])
def test_unlike_cases_never_share_a_front(tmp_path, column):
    rows = [case("a", 1, ade=0.1), case("b", 2, ade=0.9, **{column: "32"})]
    assert [found[:2] for found in decisions(tmp_path, rows).values()] == [
        (["a"], "a"),
        (["b"], "b"),
    ]


def test_without_scores_the_fastest_within_budget_wins(tmp_path):
    unscored = {"task": "cost", "dataset": None, "data_source": None, "fold": None, "batch": "1"}
    rows = [case(n, ms, macs=m, **unscored) for n, ms, m in (("a", 1, 9), ("b", 2, 5), ("c", 3, 1))]
    assert only(tmp_path, rows, budget={"macs": {"max": 5}})[1:3] == ("b", "c")


def test_without_timing_macs_settle_ties(tmp_path):
    rows = [case("a", ade=0.5, macs=900), case("b", ade=0.501, macs=100)]
    assert only(tmp_path, rows)[1] == "b"


def test_an_effect_is_one_step_with_all_else_equal(tmp_path):
    def row(depth, modes, ms, ade, min_ade, **more):
        name = f"tcn depth={depth} modes={modes}"
        axes = {"axis_depth": depth, "axis_modes": modes, "k": modes}
        return case(name, ms, ade=ade, min_ade=min_ade, **axes, **more)

    rows = [
        row(2, 1, 1.5, 0.7, 0.7, precision="int8"),
        row(10, 1, 9, 0.499, 0.499),
        row(1, 1, 1, 0.6, 0.6),
        row(2, 1, 2, 0.5, 0.5),
        row(2, 20, 3, 0.55, 0.2),
        case("other depth=1", 5, ade=0.1, min_ade=0.1, axis_depth=1),
    ]
    study = Study([write(tmp_path, rows, objective="min_ade")])
    found = effects(study, Noise(study)).round(6)
    shown = ["axis", "from", "to", "held", "cost_change", "score", "val_change", "val_verdict"]

    assert found[shown].to_numpy().tolist() == [
        ["depth", "1", "2", "modes=1 fp32", 1, "min_ade", -0.1, "better"],
        ["depth", "2", "10", "modes=1 fp32", 7, "min_ade", -0.001, "tie"],
        ["modes", "1", "20", "depth=2 fp32", 1, "ade", 0.05, "worse"],
        ["precision", "fp32", "int8", "depth=2 modes=1", -0.5, "min_ade", 0.2, "worse"],
    ]


@pytest.mark.parametrize(
    ("second", "steps"),
    [
        ({"params": {"width": 128}}, ["1-2", "3-4"]),
        ({"train": {"steps": 9000}}, ["1-2", "3-4"]),
        ({"precisions": ["fp32", "int8"]}, ["1-2", "2-3", "3-4"]),
    ],
)
def test_no_step_joins_two_entries_that_differ_in_something_unswept(tmp_path, second, steps):
    entries = [
        {"model": "nets.py:Tcn", "variants": [{}], "sweep": {"depth": [1, 2]}},
        {"model": "nets.py:Tcn", "variants": [{"depth": 3}, {"depth": 4}], "sweep": {}} | second,
    ]
    rows = [case(f"Tcn depth={n}", n, ade=1 / n, axis_depth=n) for n in (1, 2, 3, 4)]
    study = Study([write(tmp_path, rows, suite={"models": entries})])
    found = effects(study, Noise(study))
    assert (found["from"] + "-" + found["to"]).tolist() == steps


def test_a_limit_on_one_tasks_score_does_not_bind_another(tmp_path):
    rows = [case("rough", 1, ade=0.9), case("fine", 2, ade=0.4)]
    assert only(tmp_path / "lanes", rows, budget={"lane_f1": {"min": 0.9}})[1] == "fine"
    assert only(tmp_path / "own", rows, budget={"min_fde": {"max": 9}})[1] is None


def test_rounding_is_no_reason_to_ship_the_slower_one(tmp_path):
    rows = [case("quick", 1, ade=0.5000006), case("slow", 2, ade=0.5)]
    assert only(tmp_path, rows, score_noise=0)[1] == "quick"

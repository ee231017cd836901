"""Rolling the folds and seeds of a case up into one point."""

import json
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.report.margins import Z_95, margin
from bench.results.columns import NUMERIC, SCORES
from bench.results.resampling import Floats

SETTINGS = ("runtime", "precision", "threads")
POINT_KEY = ("run", "dataset", "variant", "profile", *SETTINGS, "batch")
SCORE_COLUMNS = tuple(prefix + score.name for prefix in ("", "val_") for score in SCORES)

Ids = NDArray[np.intp]
Point = dict[Any, Any]
"""A row of the table of points."""

_FIGURES = [name for name in NUMERIC if name not in ("seed", "threads")]
_SUMMED = [_FIGURES.index(name) for name in ("scored_samples", "val_scored_samples")]
_SCORED, _LOW, _HIGH = (
    [_FIGURES.index(name + end) for name in SCORE_COLUMNS] for end in ("", "_lo", "_hi")
)
_SPREADS = [name + spread for spread in ("_seed_sd", "_fold_sd") for name in SCORE_COLUMNS]


def axes_of(table: pd.DataFrame) -> list[str]:
    return [str(name) for name in table if str(name).startswith("axis_")]


def roll_up(cases: pd.DataFrame) -> pd.DataFrame:
    """One row per value of `point`: the unweighted mean over folds, then the mean over seeds.

    Each score gains `_seed_sd` and `_fold_sd`. A point with a case that did not run has no
    figures: the mean of what is left would rank it on easier data than its rivals.
    """
    texts = ["case", "timed_case", "timing_group", *POINT_KEY, "model", "role", "task"]
    texts += ["data_source", "uncounted_ops", *axes_of(cases)]
    rows = cases[["point", "case", "timed_case", "status", "error", "notes", "missing"]]
    rows = rows.assign(
        fold=cases["fold"].fillna(""),
        seed=cases["seed"].fillna(0),
        all_folds=cases.groupby(["run", "task", "dataset"])["fold"].transform("nunique"),
        row=np.arange(len(cases)),
    )
    by_point: dict[int, list[Point]] = {}
    for case in rows.astype(object).where(rows.notna(), None).to_dict("records"):
        by_point.setdefault(case["point"], []).append(case)
    summaries = pd.DataFrame([_summary(by_point[point]) for point in range(len(by_point))])
    named = cases[texts].take(summaries.pop("row").tolist()).reset_index(drop=True)
    figures = _figures(
        cases[_FIGURES].to_numpy(np.float64, na_value=np.nan),
        *(pd.factorize(rows[key], sort=True)[0] for key in ("point", "fold", "seed")),
    )
    figures[summaries["status"] != "ok"] = np.nan
    table = pd.DataFrame(figures, columns=[*_FIGURES, *_SPREADS])
    return pd.concat([named, summaries, table], axis=1).rename_axis("point")


def _summary(cases: list[Point]) -> Point:
    """All of a point that is no figure."""
    folds, seeds = (len({case[key] for case in cases}) for key in ("fold", "seed"))
    notes = [line for case in cases for line in (case["notes"] or "").splitlines()]
    missing: dict[str, str] = {}
    for text in dict.fromkeys(case["missing"] for case in cases):
        missing |= json.loads(text or "{}")
    bad = [case for case in cases if case["status"] != "ok"]
    status, error = (bad[0]["status"], bad[0]["error"]) if bad else ("ok", None)
    ran, expected = len(cases) - len(bad), max(cases[0]["all_folds"], 1) * seeds
    if 0 < ran < expected:
        tally = f"{expected - ran} of {expected} cases did not run"
        status, error = "incomplete", f"{tally}: {error}" if error else tally
    # The case that was timed stands for its point, since its file is the one that was measured.
    timed = (case for case in cases if case["case"] == case["timed_case"])
    return {
        "row": next(timed, cases[0])["row"],
        "folds": folds,
        "seeds": seeds,
        "notes": "\n".join(dict.fromkeys(notes)) or None,
        "missing": json.dumps(missing) if missing else None,
        "status": status,
        "error": error,
    }


def _figures(values: Floats, point: Ids, fold: Ids, seed: Ids) -> Floats:
    """[cases, _FIGURES] to [points, _FIGURES and _SPREADS]. What one case lacks is missing."""
    means = _mean_by(point, values)
    fold_of, by_fold = _mean_within(point, fold, values)
    seed_of, by_seed = _mean_within(point, seed, values[:, _SCORED])
    folds, seeds = np.bincount(fold_of)[:, None], np.bincount(seed_of)[:, None]
    means[:, _SUMMED] = np.round(means[:, _SUMMED] * folds)

    scores = means[:, _SCORED]
    seed_sd, fold_sd = _sd_by(seed_of, by_seed), _sd_by(fold_of, by_fold[:, _SCORED])
    several = folds * seeds > 1
    for ends, sign in ((_LOW, -1), (_HIGH, 1)):
        # Folds are separate samples, so their variances add.
        errors = (by_fold[:, ends] - by_fold[:, _SCORED]) / Z_95
        reach = margin(
            _sum_by(fold_of, errors**2) / folds**2, np.nan_to_num(seed_sd**2) / seeds, seeds
        )
        means[:, ends] = np.where(several, scores + sign * reach, means[:, ends])
    return np.hstack([means, seed_sd, fold_sd])


def _sum_by(groups: Ids, values: Floats) -> Floats:
    sums = np.zeros((groups.max() + 1, values.shape[1]))
    np.add.at(sums, groups, values)
    return sums


def _mean_by(groups: Ids, values: Floats) -> Floats:
    """Equal values come through exactly, or a figure right on a budget could fall past it."""
    first = values[np.unique(groups, return_index=True)[1]]
    means: Floats = first + _sum_by(groups, values - first[groups]) / np.bincount(groups)[:, None]
    return means


def _sd_by(groups: Ids, values: Floats) -> Floats:
    """NaN for a group of one."""
    squares = _sum_by(groups, (values - _mean_by(groups, values)[groups]) ** 2)
    with np.errstate(invalid="ignore"):
        return np.sqrt(squares / (np.bincount(groups)[:, None] - 1))


def _mean_within(point: Ids, key: Ids, values: Floats) -> tuple[Ids, Floats]:
    """For each fold or seed of each point: that point, and its mean."""
    _, first, groups = np.unique(point * len(key) + key, return_index=True, return_inverse=True)
    return point[first], _mean_by(groups, values)

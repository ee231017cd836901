"""One or more runs as one set of points, sorted into the groups that can be compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.report.figures import show
from bench.report.points import POINT_KEY, SETTINGS, Ids, roll_up
from bench.results.columns import SCORES, TASK_SCORES
from bench.results.run import Run
from bench.results.timing import Timings, timings

Budget = dict[str, dict[str, float]]

SCORE_NAMES = tuple(score.name for score in SCORES)
# More modes always improve these, so they compare only at one K.
BEST_OF_K = ("min_ade", "min_fde", "miss_rate", "brier_fde", "map", "mode_usage")
TOP_1 = {"min_fde": "fde"} | {name: "ade" for name in BEST_OF_K if name != "min_fde"}
# The first of these that a run has settles ties in accuracy.
DECIDING_COSTS = ("latency_p50_ms", "macs", "parameter_count")
_HARDWARE = ("cpu", "cores", "memory_mib")
_ARENA_KEY = ["task", "dataset", "profile", "batch"]


def score_of(column: str) -> str | None:
    """`val_ade_hi` to `ade`; None for a column that is no score."""
    name = column.removeprefix("val_").removesuffix("_lo").removesuffix("_hi")
    return name if name in SCORE_NAMES else None


@dataclass(frozen=True, eq=False)
class Arena:
    """The points of one task, dataset, profile and batch."""

    task: str
    dataset: str
    profile: str
    batch: str
    ids: Ids
    simulated: bool
    validated: bool
    """Whether the dataset has a validation split to choose on."""
    timed_apart: bool
    """Whether its latencies come from more than one timing group, and so are not all paired."""
    scores: tuple[str, ...]
    score: str | None
    """The suite's objective. None where nothing was scored."""
    cost: str
    budget: Budget
    baseline: int | None

    def judged(self, column: str) -> str:
        """The column that decisions read: a score's validation twin, where there is one."""
        if score_of(column) and self.validated:
            return "val_" + column.removeprefix("val_")
        return column

    @property
    def title(self) -> str:
        batch = "whole scenes" if self.batch == "scene" else self.batch and f"batch {self.batch}"
        unscored = "cost only" if self.task == "cost" else ""
        return " · ".join(filter(None, (self.profile, self.dataset, batch, unscored)))


class Study:
    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = runs
        names = [run.folder.resolve().name for run in runs]
        self.run_names = [
            name if names.count(name) == 1 else f"{name} #{index + 1}"
            for index, name in enumerate(names)
        ]
        self.profile_names = self._told_apart([_machines(run) for run in runs])
        # Reading a large run's details takes long, and one run has nothing to be told from.
        self.dataset_names = self._told_apart(_datasets(runs) if runs[1:] else [{}])
        cases = pd.concat(map(self._cases, range(len(runs))), ignore_index=True).copy()
        cases["point"] = cases.groupby(list(POINT_KEY), dropna=False, sort=False).ngroup()
        self.cases = cases

    @cached_property
    def points(self) -> pd.DataFrame:
        """Indexed by `point`, from 0. `label` tells a point from the others of its arena."""
        points = roll_up(self.cases)
        label = points["variant"]
        by_arena = points.groupby(_ARENA_KEY)
        for name in (name for name in SETTINGS if points[name].nunique() > 1):
            text = points[name].astype("string") + (" threads" if name == "threads" else "")
            text = text.replace("1 threads", "1 thread")
            label = label.mask(by_arena[name].transform("nunique") > 1, label + " · " + text)
        if len(self.runs) > 1:
            repeated = points.duplicated([key for key in POINT_KEY if key != "run"], keep=False)
            run_name = points["run"].map(dict(enumerate(self.run_names)))
            label = label.mask(repeated, label + " (" + run_name + ")")
        return points.assign(label=label)

    @cached_property
    def arenas(self) -> list[Arena]:
        shown = self.points[[*_ARENA_KEY, "run", "role", "status", "data_source"]]
        groups = shown.groupby(_ARENA_KEY, sort=False)
        return [self._arena(points) for _, points in groups]

    @cached_property
    def timings(self) -> list[dict[str, Timings]]:
        """By run, then by timed case."""
        return [timings(run.samples) for run in self.runs]

    @cached_property
    def timing_group(self) -> Ids:
        """By point, a number that is equal for those timed together; -1 with no latency."""
        groups = self.points.groupby(["run", "timing_group"], dropna=False).ngroup()
        return np.where(np.isnan(self.values("latency_p50_ms")), -1, groups)

    @cached_property
    def k(self) -> NDArray[np.float64]:
        return self.values("k")

    @cached_property
    def failures(self) -> dict[str, list[str]]:
        """By status and cause, the cases that did not run."""
        found: dict[str, list[str]] = {}
        for case, status, error in self.cases[["case", "status", "error"]].to_numpy():
            if status != "ok":
                found.setdefault(f"{status}: {show('error', error)}", []).append(case)
        return found

    @cached_property
    def notes(self) -> dict[str, list[str]]:
        """By sentence, the labels of the points that it is about."""
        found: dict[str, list[str]] = {}
        for text, label in self.points[["notes", "label"]].dropna().to_numpy():
            for note in text.splitlines():
                found.setdefault(note, []).append(label)
        return found

    def values(self, column: str) -> NDArray[np.float64]:
        """A figure of every point; NaN where it is missing."""
        if column not in self.points:
            return np.full(len(self.points), np.nan)
        return self.points[column].to_numpy(np.float64, na_value=np.nan)

    def _cases(self, run: int) -> pd.DataFrame:
        results = self.runs[run].results.copy()
        return results.assign(
            run=run,
            profile=results["profile"].replace(self.profile_names[run]),
            dataset=results["dataset"].fillna("").replace(self.dataset_names[run]),
            batch=results["batch"].fillna(""),
        )

    def _told_apart(self, identities: list[dict[str, Any]]) -> list[dict[str, str]]:
        """By run, each name as it is shown. Unlike things under one name never share a front."""

        def shown(name: str, identity: Any) -> str:
            if all(other.get(name, identity) == identity for other in identities):
                return name
            first = [other.get(name) for other in identities].index(identity)
            return f"{name} ({self.run_names[first]})"

        return [{name: shown(name, it) for name, it in found.items()} for found in identities]

    def _arena(self, points: pd.DataFrame) -> Arena:
        first = points.iloc[0]
        run = int(first["run"])
        record = self.runs[run].record
        profile = _stored_name(self.profile_names[run], first["profile"])
        dataset = record["datasets"].get(_stored_name(self.dataset_names[run], first["dataset"]))
        validated = bool(dataset) and dataset["selected_on"] == "validation"
        ids = points.index.to_numpy(np.intp)

        def present(column: str) -> bool:
            return not np.isnan(self.values(column)[ids]).all()

        scores = tuple(name for name in SCORE_NAMES if present("val_" * validated + name))
        budget = {
            column: limits
            for column, limits in record["budgets"].get(profile, {}).items()
            if not (scores and _of_another_task(score_of(column), first["task"]))
        }
        costs = filter(present, DECIDING_COSTS)
        baselines = points.index[(points["role"] == "baseline") & (points["status"] == "ok")]
        return Arena(
            task=first["task"],
            dataset=first["dataset"],
            profile=first["profile"],
            batch=first["batch"],
            ids=ids,
            simulated=bool((points["data_source"] == "simulated").any()),
            validated=validated,
            timed_apart=len(set(self.timing_group[ids]) - {-1}) > 1,
            scores=scores,
            score=record["objectives"][first["task"]] if scores else None,
            cost=next(costs, DECIDING_COSTS[0]),
            budget=budget,
            baseline=int(baselines[0]) if len(baselines) else None,
        )


def _of_another_task(score: str | None, task: str) -> bool:
    """A limit on ADE says nothing about the lane models of the same suite."""
    owners = [name for name, scores in TASK_SCORES.items() if score in scores]
    return bool(owners) and task not in owners


def _stored_name(shown_names: dict[str, str], shown: str) -> str:
    return next((name for name, text in shown_names.items() if text == shown), shown)


def _machines(run: Run) -> dict[str, Any]:
    """A paced call finds cold caches, so a profile at another rate has other latencies."""
    rate_hz = run.record["measure"].get("rate_hz")
    return {
        name: (machine["profile"], [machine["state"].get(key) for key in _HARDWARE], rate_hz)
        for name, machine in run.record["machines"].items()
    }


def _datasets(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """By run and dataset, all that must be equal for two runs' scores to be ranked together."""
    found: list[dict[str, tuple[set[str], set[str]]]] = [{} for _ in runs]
    for run, own in zip(runs, found, strict=True):
        metric = "metric" in run.record["objectives"].values() and run.record.get("metric_sha256")
        rows = run.results[["case", "dataset", "fold", "data_sha256"]].dropna(subset="dataset")
        for case, dataset, *marks in rows.fillna("").to_numpy():
            marks += [metric, run.record["datasets"].get(dataset, {}).get("selected_on")]
            tested, validated = own.setdefault(dataset, (set(), set()))
            tested.update(filter(None, marks))
            validated.update(filter(None, [run.details.get(case, {}).get("val_data_sha256")]))
    # A run that scored nothing differs from no other in its validation data.
    entries = [entry for own in found for entry in own.values()]
    for tested, validated in entries:
        if not validated:
            validated.update(next((v for t, v in entries if t == tested and v), ()))
    return list(found)

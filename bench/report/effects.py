"""What a step along one axis costs and buys, with everything else held equal."""

import json
from collections.abc import Iterator
from itertools import pairwise, product
from typing import Any

import numpy as np
import pandas as pd

from bench.config.names import entry_name, spell, variant_name
from bench.report.noise import Noise
from bench.report.points import SETTINGS, Point, axes_of
from bench.report.study import BEST_OF_K, TOP_1, Arena, Study

_FIGURES = ("cost", "val", "test")
_FIXED = ("model", "params", "weights", "inputs", "adapter", "train", "int8")
COLUMNS = (
    *("dataset", "data_source", "profile", "batch", "model", "axis", "from", "to", "held"),
    *("cost", "score", "timed_apart"),
    *(f"{figure}_{part}" for figure in _FIGURES for part in ("change", "margin", "verdict")),
    *("arena", "from_point", "to_point"),
)


def effects(study: Study, noise: Noise) -> pd.DataFrame:
    """A row for each pair of points that differ in one axis or setting only.

    Numbers are compared with the next one up; other values with the first, which for precision
    is FP32. A verdict is `better`, `worse` or `tie`.
    """
    points = study.points.reset_index()
    axes = [*axes_of(points), *SETTINGS]
    points = points[["point", "run", "model", "variant", "status", "data_source", *axes]]
    records = points.astype(object).where(points.notna(), None).to_dict("records")
    unswept = [_unswept(run.record["suite"]) for run in study.runs]
    for point in records:
        point["unswept"] = unswept[point["run"]].get(point["variant"])
    rows = []
    for number, arena in enumerate(study.arenas):
        members = [records[i] for i in arena.ids if records[i]["status"] == "ok"]
        varied = [axis for axis in axes if len({point[axis] for point in members} - {None}) > 1]
        for axis in varied:
            others = [name for name in varied if name != axis]
            for old, new in _steps(members, axis, [name for name in axes if name != axis]):
                held = [_setting(name, old[name]) for name in others if old[name] is not None]
                rows.append(
                    {
                        "arena": number,
                        "dataset": arena.dataset,
                        "data_source": old["data_source"],
                        "profile": arena.profile,
                        "batch": arena.batch,
                        "model": old["model"],
                        "axis": axis.removeprefix("axis_"),
                        "from": spell(old[axis]),
                        "to": spell(new[axis]),
                        "held": " ".join(held),
                        "from_point": old["point"],
                        "to_point": new["point"],
                        **changes(noise, arena, old["point"], new["point"]),
                    }
                )
    return pd.DataFrame(rows, columns=COLUMNS)


def _unswept(suite: dict[str, Any]) -> dict[str, str]:
    """By variant, what its entry fixes. Two entries of one name can differ in it, unseen."""
    found = {}
    for entry in suite.get("models", ()):
        name = entry_name(entry["model"], entry.get("label"))
        fixed = json.dumps([entry.get(key) for key in _FIXED], sort_keys=True)
        sweep = entry["sweep"]
        for listed, swept in product(entry["variants"], product(*sweep.values())):
            axes = listed | dict(zip(sweep, swept, strict=True))
            found[variant_name(name, axes)] = fixed
    return found


def _setting(name: str, value: Any) -> str:
    if name in ("runtime", "precision"):
        return str(value)
    return f"{name.removeprefix('axis_')}={spell(value)}"


def _steps(members: list[Point], axis: str, held: list[str]) -> Iterator[tuple[Point, Point]]:
    alike: dict[tuple[Any, ...], list[Point]] = {}
    for point in members:
        if point[axis] is not None:
            key = tuple(point[name] for name in ("run", "model", "unswept", *held))
            alike.setdefault(key, []).append(point)
    for group in alike.values():
        if not isinstance(group[0][axis], str):
            yield from pairwise(sorted(group, key=lambda point: point[axis]))
        else:
            first, *rest = sorted(group, key=lambda point: point[axis] != "fp32")
            yield from ((first, point) for point in rest)


def changes(noise: Noise, arena: Arena, old: int, new: int) -> dict[str, Any]:
    """From one point to another, in each figure that both have."""
    score, k = arena.score, noise.study.k
    if score in BEST_OF_K and k[old] != k[new]:
        score = TOP_1[score]
    groups = noise.study.timing_group[[old, new]]
    timed_apart = bool(0 <= groups.min() < groups.max())
    row: dict[str, Any] = {"cost": arena.cost, "score": score, "timed_apart": timed_apart}
    a, b = np.searchsorted(arena.ids, [old, new])
    for figure, column in zip(_FIGURES, (arena.cost, score and f"val_{score}", score), strict=True):
        ranking = noise.ranking(arena, column) if column else None
        if ranking and np.isfinite(ranking.loss[[a, b]]).all():
            verdict = "better" if ranking.beats[b, a] else "worse" if ranking.beats[a, b] else "tie"
            row[f"{figure}_change"] = ranking.values[b] - ranking.values[a]
            row[f"{figure}_margin"] = ranking.margin[a, b]
            row[f"{figure}_verdict"] = verdict
    return row

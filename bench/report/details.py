"""What the page shows when a point is clicked."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bench.report import layers
from bench.report.study import TOP_1, Study
from bench.results.run import Run
from bench.results.timing import Timings

Json = dict[str, Any]

# Drawings are most of a detail's weight. Past this, the points that matter least go without.
MOST_EXAMPLE_BYTES = 4_000_000
HISTOGRAM_BINS = 32
CROWD_BINS_PER_DOUBLING = 3
CURVE_POINTS = 60


def point_details(study: Study, leading: Sequence[int]) -> list[Json]:
    """By point. What cannot be averaged, such as a drawing, is that of the point's own `case`."""
    points = study.points[["run", "case", "timed_case"]].fillna("").to_numpy().tolist()
    layered = [_layers(run) for run in study.runs]
    slices, cases = _slices(study), _cases(study)
    details = []
    for point, (run, case, timed_case) in enumerate(points):
        stored = study.runs[run].details
        own = stored.get(case, {})
        scores = [
            stored.get(row["case"], {}).get("scores", {}).get("test", {}) for row in cases[point]
        ]
        calls = study.timings[run].get(timed_case)
        details.append(
            {
                "cases": cases[point],
                **layered[run].get(timed_case, {}),
                "histogram": calls and _histogram(calls),
                "training": _training(own.get("training")),
                "slices": slices.get(point),
                "horizon": _horizon(scores),
                "mode_share": own.get("scores", {}).get("test", {}).get("mode_share"),
                "blame": own.get("build", {}).get("blame"),
            }
        )
    room = MOST_EXAMPLE_BYTES
    for point in dict.fromkeys([*leading, *range(len(points))]):
        run, case, _ = points[point]
        scored = study.runs[run].details.get(case, {}).get("scores", {}).get("test", {})
        if examples := scored.get("examples"):
            room -= len(json.dumps(examples)) if room > 0 else 0
            details[point] |= {"examples": examples} if room > 0 else {"examples_left_out": True}
    return details


def crowds(study: Study) -> dict[int, list[list[float]]]:
    """By point whose calls vary in size: [agents, median latency] from small crowds to large."""
    by_run = []
    for run in study.runs:
        samples = run.samples[run.samples["load"] == "idle"]
        sizes = samples["size"].to_numpy(np.float64).clip(min=1)
        bins = np.round(np.log2(sizes) * CROWD_BINS_PER_DOUBLING)
        medians = samples.groupby([samples["case"], bins])[["size", "latency_ms"]].median()
        by_run.append(_rows_by(medians.index.get_level_values(0), _rounded(medians).tolist()))
    timed = study.points[["run", "timed_case"]].fillna("").to_numpy().tolist()
    found = {point: by_run[run].get(case, []) for point, (run, case) in enumerate(timed)}
    return {point: rows for point, rows in found.items() if len(rows) > 1}


def _rows_by(keys: Any, rows: Sequence[Any]) -> dict[Any, list[Any]]:
    grouped: dict[Any, list[Any]] = {}
    for key, row in zip(keys.tolist(), rows, strict=True):
        grouped.setdefault(key, []).append(row)
    return grouped


def _rounded(table: Any) -> Any:
    """Four significant digits are more than the page shows, and a third of the bytes."""
    values = np.asarray(table, np.float64)
    with np.errstate(divide="ignore", invalid="ignore"):
        digits = np.nan_to_num(3 - np.floor(np.log10(np.abs(values))), posinf=0, neginf=0)
    scale = 10.0 ** digits.clip(0, 15)
    return np.round(values * scale) / scale


def _layers(run: Run) -> dict[str, Json]:
    """By case, rows of [name, latency, MACs, bytes, kernels]; a kernel's name has three parts."""
    if run.layers.empty:
        return {}
    kernels = layers.labelled(run.layers)
    found: dict[str, Json] = {}
    for key, names, table in (
        ("modules", "place", layers.summed(kernels, "place")),
        ("operators", "op", layers.slowest_operators(kernels)),
        ("kernels", ["place", "op", "shapes"], layers.slowest(kernels, layers.SLOWEST_KERNELS)),
    ):
        figures = _rounded(table[["latency_ms", "macs", "bytes", "kernels"]]).tolist()
        named = zip(table[names].to_numpy().tolist(), figures, strict=True)
        for case, rows in _rows_by(table["case"], [[name, *row] for name, row in named]).items():
            found.setdefault(case, {})[key] = rows
    return found


def _histogram(calls: Timings) -> Json:
    """Bins of equal ratio. The slowest calls share the last, or a stall would flatten the rest."""
    latency_ms = np.sort(calls.latency_ms)
    low_ms = latency_ms[0]
    high_ms = max(latency_ms[int(0.995 * len(latency_ms))], low_ms * 1.01)
    bins = (np.log(latency_ms / low_ms) / np.log(high_ms / low_ms) * HISTOGRAM_BINS).astype(int)
    counts = np.bincount(bins.clip(max=HISTOGRAM_BINS - 1), minlength=HISTOGRAM_BINS)
    return {"counts": counts.tolist(), "span_ms": (low_ms, high_ms), "slowest_ms": latency_ms[-1]}


def _training(training: Json | None) -> Json | None:
    if not training:
        return None
    curve = training["curve"]
    stride = len(curve) // CURVE_POINTS + 1
    kept = curve[(len(curve) - 1) % stride :: stride]
    rows = [[row.get(name) for name in ("step", "train_loss", "val_error")] for row in kept]
    return training | {"curve": _rounded(rows).tolist()}


def _horizon(scores: list[Json]) -> Json | None:
    curves = [found["error_by_horizon"] for found in scores if "error_by_horizon" in found]
    if len(curves) < len(scores):
        return None
    mean_m = np.mean([curve["error_m"] for curve in curves], axis=0)
    return {"seconds": curves[0]["seconds"], "error_m": _rounded(mean_m).tolist()}


def _cases(study: Study) -> dict[int, list[Json]]:
    scores = {arena.score for arena in study.arenas if arena.score}
    figures = [prefix + score for score in scores for prefix in ("", "val_")]
    table = study.cases[["case", "fold", "seed", "status", *figures]]
    return _rows_by(study.cases["point"], table.to_dict("records"))


def _slices(study: Study) -> dict[int, list[Any]]:
    """By point: [score, slice, value, samples, mean, low, high] on test, pooled over folds."""
    scores = {arena.score for arena in study.arenas if arena.score}
    if not scores:
        return {}
    scores |= {TOP_1[score] for score in scores if score in TOP_1}
    table = pd.concat(run.slices.assign(run=number) for number, run in enumerate(study.runs))
    table = table[(table["split"] == "test") & table["score"].isin(scores)]
    whole = study.cases[study.cases["point"].map(study.points["status"]) == "ok"]
    table = table.astype({"case": "string"}).merge(whole[["run", "case", "point", "fold"]])
    keys = ["point", "score", "slice", "value"]
    figures = table[["samples", "mean", "lo", "hi"]].astype(np.float64)
    folds = figures.groupby(
        [table[key] for key in (*keys, "fold")], sort=False, dropna=False
    ).mean()
    weights = folds["samples"] / folds["samples"].groupby(keys, sort=False).transform("sum")
    margins = folds[["lo", "hi"]].sub(folds["mean"], axis=0).mul(weights, axis=0) ** 2
    parts = margins.assign(samples=folds["samples"], mean=folds["mean"] * weights)
    pooled = (
        parts.groupby(keys, sort=False).sum().mask(parts.isna().groupby(keys, sort=False).any())
    )
    low, high = pooled["mean"] - pooled["lo"] ** 0.5, pooled["mean"] + pooled["hi"] ** 0.5
    scored = _rounded(np.column_stack([pooled["mean"], low, high]))
    values = np.column_stack([pooled["samples"], scored]).tolist()
    rows = [[*key[1:], *row] for key, row in zip(pooled.index, values, strict=True)]
    return _rows_by(pooled.index.get_level_values(0), rows)

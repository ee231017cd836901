"""Which differences between points are real: the paired 95% margin of every pair at once."""

import zlib
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.report.margins import Z_95, margin
from bench.report.study import Arena, Study, score_of
from bench.results.columns import COLUMNS
from bench.results.resampling import RESAMPLES, Floats, resampled
from bench.results.run import Run
from bench.results.timing import Timings

# Latency ratios are worked out a pair at a time. This many cover every pair of 63 points.
MOST_PAIRS = 2000
# A case's own interval covers only what varied while it was timed. From one timing to the next,
# one file's p50 moves by some 4% on a steady machine, and by more on others.
DRIFT = 0.1
# Two runtimes round one model's sums differently. On every track alike, that can seem significant.
ROUNDING_SHARE = 1e-5

Bools = NDArray[np.bool_]


@dataclass(frozen=True)
class Ranking:
    """One column over the points of an arena, in their order."""

    values: Floats
    loss: Floats
    """The figure, signed so that lower is better; infinite where it is missing."""
    margin: Floats
    """[a, b]: a difference up to this size is a tie. NaN where there is no interval."""
    beats: Bools
    """[a, b]: a is better than b, and not tied with it."""


class Noise:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.ranking = cache(self._ranking)
        self._tracks = cache(self._tracks_by_score)

    def _ranking(self, arena: Arena, column: str) -> Ranking:
        values = self.study.values(column)[arena.ids]
        higher = column in COLUMNS and COLUMNS[column].higher_is_better
        loss = np.where(np.isnan(values), np.inf, -values if higher else values)
        margins = np.broadcast_to(np.nan, (len(values), len(values)))
        floor = np.zeros(len(values))
        if column == "latency_p50_ms":
            margins = self._latency_margins(arena, values)
        elif score_of(column):
            margins = self._score_margins(arena, column)
            floor += ROUNDING_SHARE * np.abs(np.nan_to_num(values))
        beats = np.fmax(margins, floor) + loss[:, None] < loss
        return Ranking(values, loss, margins, beats)

    def _latency_margins(self, arena: Arena, p50_ms: Floats) -> Floats:
        """Paired within a timing group; between groups, each side's own interval and drift."""
        low, high = (self.study.values(f"latency_p50_{end}_ms")[arena.ids] for end in ("lo", "hi"))
        half = (high - low + DRIFT * p50_ms) / 2
        margins: Floats = half[:, None] + half
        timed = self.study.points.loc[arena.ids, ["run", "timing_group", "timed_case"]]
        for (run, _), group in timed[~np.isnan(p50_ms)].groupby(["run", "timing_group"]):
            calls = self.study.timings[int(str(run))]
            group = group[group["timed_case"].isin(calls)]
            rows = np.searchsorted(arena.ids, group.index)
            share = len(rows) / len(self.study.points)
            paired = _paired_margins(
                [calls[case] for case in group["timed_case"]], p50_ms[rows], int(MOST_PAIRS * share)
            )
            block = np.ix_(rows, rows)
            margins[block] = np.where(np.isnan(paired), margins[block], paired)
        return margins

    def _score_margins(self, arena: Arena, column: str) -> Floats:
        """Tracks are redrawn alike for all points, and seeds pair by number."""
        cases = self.study.cases
        cases = cases.loc[
            cases["point"].isin(arena.ids) & cases[column].notna(),
            ["point", "run", "case", "fold", "seed", "data_sha256", column],
        ]
        track_variance = _variances(self._by_track(arena, cases, column))
        by_seed = cases.groupby(["point", cases["seed"].fillna(0)])[column].mean().unstack()
        by_seed = by_seed.reindex(arena.ids)
        seeds = by_seed.count(axis=1).to_numpy(np.intp)
        if seeds.max() < 2:
            return Z_95 * np.sqrt(track_variance)
        deviations = by_seed.sub(by_seed.mean(axis=1), axis=0)
        deviations = deviations.div(np.sqrt(seeds * (seeds - 1)), axis=0).fillna(0)
        # A point with one seed adds no variance, so the other's seeds set the degrees of freedom.
        seeds = np.where(seeds > 1, seeds, seeds.max())
        fewest = np.minimum.outer(seeds, seeds)
        return margin(track_variance, _variances(deviations.to_numpy(np.float64)), fewest)

    def _by_track(self, arena: Arena, cases: pd.DataFrame, column: str) -> Floats:
        summed = np.zeros((len(arena.ids), RESAMPLES))
        counts = np.zeros(len(arena.ids))
        for (run, fold, digest), alike in cases.groupby(
            ["run", "fold", "data_sha256"], dropna=False
        ):
            rows = np.searchsorted(arena.ids, alike["point"])
            draws = self._resampled(int(str(run)), column, list(alike["case"]))
            # Folds with equally many tracks get the same draws; a shift makes them independent.
            shift = zlib.crc32(f"{fold} {digest}".encode()) % RESAMPLES
            for row, drawn in zip(rows, np.roll(draws, shift, axis=1), strict=True):
                summed[row] += drawn
                counts[row] += 1
        means = summed / np.where(counts, counts, np.nan)[:, None]
        deviations: Floats = (means - means.mean(axis=1, keepdims=True)) / np.sqrt(RESAMPLES - 1)
        return deviations

    def _resampled(self, run: int, column: str, cases: list[str]) -> Floats:
        rows = self._tracks(run)
        split = "val" if column.startswith("val_") else "test"
        keys = [(split, column.removeprefix("val_"), case) for case in cases]
        if any(key not in rows for key in keys):
            return np.full((len(cases), RESAMPLES), np.nan)
        index = np.array([rows[key] for key in keys])
        tracks = self.study.runs[run].tracks
        total, weight = (tracks[name].to_numpy(np.float64)[index] for name in ("total", "weight"))
        return resampled(total, weight)

    def _tracks_by_score(self, run: int) -> dict[object, NDArray[np.intp]]:
        """The rows of a run's `tracks` for each split, score and case, in the order of tracks."""
        tracks = self.study.runs[run].tracks
        track = tracks["track"].to_numpy()
        groups = tracks.groupby(["split", "score", "case"], sort=False).indices
        return {key: np.asarray(rows)[np.argsort(track[rows])] for key, rows in groups.items()}


@lru_cache(maxsize=1)
def noise_of(*runs: Run) -> Noise:
    """The last is kept, so that a run's page and its closing table are worked out once."""
    return Noise(Study(runs))


def _paired_margins(calls: list[Timings], p50_ms: Floats, most_pairs: int) -> Floats:
    """Past `most_pairs`, the pairs furthest apart take a margin that covers nine pairs in ten."""
    a, b = np.triu_indices(len(calls), 1)
    log_ratio = np.log(p50_ms[a] / p50_ms[b])
    apart_ms = np.abs(p50_ms[a] - p50_ms[b])
    mean_ms = (p50_ms[a] + p50_ms[b]) / 2
    half_width = np.full(len(a), np.nan)
    tied = np.zeros(len(a), bool)
    nearest_first = np.argsort(np.abs(log_ratio))
    exact, rest = np.split(nearest_first, [max(most_pairs, 1)])
    for pair in exact:
        if ratio := calls[a[pair]].ratio_to(calls[b[pair]]):
            half_width[pair] = ratio.log.half_width()
            # On real frames, one model can win most frames and lose the median one.
            tied[pair] = ratio.is_tie or ratio.log.centre * log_ratio[pair] < 0
    if np.isfinite(half_width).any():
        half_width[rest] = np.nanquantile(half_width, 0.9)
    margin_ms = half_width * mean_ms
    margins = np.full((len(calls), len(calls)), np.nan)
    margins[a, b] = margins[b, a] = np.where(
        tied, np.maximum(margin_ms, apart_ms * (1 + 1e-9)), margin_ms
    )
    return margins


def _variances(deviations: Floats) -> Floats:
    """[a, b]: the variance of a difference, which is the squared distance between two rows.

    One matrix product serves millions of pairs.
    """
    variances: Floats = deviations @ deviations.T
    squares = variances.diagonal().copy()
    variances *= -2
    variances += squares
    variances += squares[:, None]
    return variances.clip(min=0, out=variances)

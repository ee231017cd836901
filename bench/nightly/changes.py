"""How far a figure moved, how sure that is, and whether it counts."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, median, variance
from typing import Any

import numpy as np

from bench.device.intervals import Estimate, welch_freedom
from bench.nightly.findings import Row
from bench.nightly.pairs import Pair
from bench.report.margins import Z_95
from bench.results.columns import COLUMNS
from bench.results.resampling import Floats, resampled
from bench.results.timing import Ratio

LATENCY = "latency_p50_ms"
MEMORIES = ("peak_memory_mib", "device_memory_mib")
# For a whole comparison, and two-sided: chance alone gives a worse figure once in 40.
SIGNIFICANCE = 0.05
# The kernel's high-water mark lags by up to this much.
SMALLEST_MEMORY_MIB = 1.0
# Here Student's t is all but normal.
_MOST_FREEDOM = 500


@dataclass(frozen=True)
class Change:
    old: float
    new: float
    worse_by: float
    """As a share of the old figure. Negative for a gain."""
    p_value: float
    """NaN where there is too little to tell."""
    interval: tuple[float, float] | None = None
    """Of `worse_by`, at 95%."""

    def figures(self) -> dict[str, Any]:
        """As fields of a `Finding`."""
        bounded = self.interval and all(map(math.isfinite, self.interval))
        return {
            "old": self.old,
            "new": self.new,
            "change": self.worse_by if math.isfinite(self.worse_by) else None,
            "interval": self.interval if bounded else None,
        }


@dataclass(frozen=True)
class Rule:
    """A change counts if it has both this size and this significance."""

    size: float
    alpha: float

    def is_large(self, change: Change) -> bool:
        return abs(change.worse_by) >= self.size

    def counts(self, change: Change) -> bool:
        return self.is_large(change) and change.p_value <= self.alpha

    def suspects(self, change: Change) -> bool:
        """A large change with no interval is not ruled out."""
        return self.is_large(change) and not change.p_value > self.alpha


def exact(old: float, new: float) -> Change:
    return Change(old, new, _share(new - old, old), 0.0)


def memory(old_mib: Sequence[float], new_mib: Sequence[float]) -> Change:
    """Significant if every reading of one lies well clear of every reading of the other."""
    old, new = median(old_mib), median(new_mib)
    gap_mib = max(min(new_mib) - max(old_mib), min(old_mib) - max(new_mib))
    return Change(old, new, _share(new - old, old), float(gap_mib < SMALLEST_MEMORY_MIB))


def unpaired(old: Row, new: Row) -> Change:
    """Latency at two different times, so the machine's drift is in it."""

    def error(row: Row) -> float:
        low, high = (row.get(f"latency_p50_{end}_ms", math.nan) for end in ("lo", "hi"))
        return math.log(high / low) / (2 * Z_95) if low else math.nan

    log, spread = math.log(new[LATENCY] / old[LATENCY]), math.hypot(error(old), error(new))
    low, high = (math.expm1(log + side * Z_95 * spread) for side in (-1, 1))
    p_value = 2 * NormalDist().cdf(-abs(_share(log, spread)))
    return Change(old[LATENCY], new[LATENCY], math.expm1(log), p_value, (low, high))


def paired(old_ms: float, ratio: Ratio) -> Change:
    low, high = ratio.interval()
    new_ms = old_ms * ratio.value
    return Change(old_ms, new_ms, ratio.value - 1, ratio.p_value(), (low - 1, high - 1))


def score(pair: Pair, column: str) -> tuple[Change, Change]:
    """The mean over folds and seeds, with tracks redrawn in pairs: first allowing for the spread
    of seeds too, then without."""
    old, new = (fmean(side.rows[c][column] for c in pair.cases) for side in (pair.old, pair.new))
    if old == new:
        return Change(old, new, 0.0, 1.0), Change(old, new, 0.0, 1.0)
    by_fold: dict[Any, list[Floats]] = defaultdict(list)
    by_seed: dict[Any, list[float]] = defaultdict(list)
    for case in pair.cases:
        was, now = pair.old.rows[case], pair.new.rows[case]
        before, after = (resampled(*side.tracks(case, column)) for side in (pair.old, pair.new))
        by_fold[now.get("fold")].append(after - before)
        by_seed[now.get("seed")].append(now[column] - was[column])
    tracks = sum(np.mean(draws, axis=0).var() for draws in by_fold.values()) / len(by_fold) ** 2
    seed_variance, seeds = _luck_of_training(pair, column, list(map(fmean, by_seed.values())))
    # Such scores end at 1. From 0.96 to 0.92 is only 4% of the score, but twice the mistakes.
    error, rise = (1 - old, old - new) if COLUMNS[column].higher_is_better else (old, new - old)

    def change(luck: float) -> Change:
        total = float(tracks) + luck
        freedom = welch_freedom(seeds - 1, _share(luck, total), _MOST_FREEDOM)
        found = Estimate(rise, math.sqrt(total), int(freedom))
        low, high = (_share(rise + side * found.half_width(), error) for side in (-1, 1))
        return Change(old, new, _share(rise, error), found.p_value(), (low, high))

    return change(seed_variance), change(0)


def _luck_of_training(pair: Pair, column: str, by_seed: Sequence[float]) -> tuple[float, int]:
    """The variance that seeds give the mean change, and how many seeds that is known from."""
    if len(by_seed) > 1:
        return variance(by_seed) / len(by_seed), len(by_seed)
    # The old run has one seed. Any others in the new run show how far two trainings lie apart.
    folds = {pair.new.rows[case].get("fold") for case in pair.cases}
    scores: dict[Any, list[float]] = defaultdict(list)
    for row in pair.new.points[pair.point]:
        if column in row and row.get("fold") in folds:
            scores[row.get("seed")].append(row[column])
    means = [fmean(own) for own in scores.values() if len(own) == len(folds)]
    return (2 * variance(means), len(means)) if len(means) > 1 else (0, 1)


def _share(difference: float, of: float) -> float:
    if not of:
        return math.copysign(math.inf, difference) if difference else 0.0
    return difference / abs(of)

"""Latency figures and paired ratios, from the `samples` table.

Calls in one process share its memory layout and its moment, so they are not independent. Each
process gives one figure, the median over its rounds, and intervals come from those figures.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.device.intervals import TAIL_SAMPLES, Estimate, estimate, welch_freedom

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
_BITS = 20
# A machine can stay in one state for a whole run, and its state moves a ratio a little, unseen by
# that run's processes. Paired ratios have spread by 0.6% to 1.5% from run to run.
BETWEEN_RUNS = 0.01
# From here on, Student's t is within 5% of the normal distribution's.
_AMPLE_FREEDOM = 30


@dataclass(frozen=True)
class Ratio:
    """One case's latency over another's. The interval and p-value are NaN from one process."""

    log: Estimate

    @property
    def value(self) -> float:
        return math.exp(self.log.centre)

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        return _around(self.value, self.log.half_width(confidence))

    def p_value(self, null: float = 1.0) -> float:
        """Two-sided, against a true ratio of `null`."""
        return self.log.p_value(math.log(null))

    @property
    def is_tie(self) -> bool:
        low, high = self.interval()
        return not (low > 1 or high < 1)


@dataclass(frozen=True)
class Timings:
    """One case's timed calls under one load."""

    process: Integers
    round: Integers
    call: Integers
    latency_ms: Floats

    @property
    def p50_ms(self) -> float:
        """The processes' medians, averaged. On a machine that swings between two speeds, the
        median of all calls jumps from one to the other, and puts close cases in the wrong order."""
        return math.exp(self._log_median.centre)

    def percentile_ms(self, percent: int) -> float | None:
        """None for a tail with too few samples."""
        if percent == 50:
            return self.p50_ms
        if len(self.latency_ms) < TAIL_SAMPLES[percent]:
            return None
        return float(np.percentile(self.latency_ms, percent))

    def columns(self) -> dict[str, float]:
        """The latency columns that these samples support."""
        low_ms, high_ms = _around(self.p50_ms, self._log_median.half_width())
        figures = {
            "latency_p50_ms": self.p50_ms,
            "latency_p50_lo_ms": low_ms,
            "latency_p50_hi_ms": high_ms,
            "latency_mean_ms": float(self.latency_ms.mean()),
            "latency_samples": len(self.latency_ms),
            **{f"latency_p{tail}_ms": self.percentile_ms(tail) for tail in TAIL_SAMPLES},
        }
        return {name: x for name, x in figures.items() if x is not None and not math.isnan(x)}

    def ratio_to(self, other: "Timings", between_runs: float = BETWEEN_RUNS) -> Ratio | None:
        """Paired on the same frame in the same round. Both must be of one timing group."""
        (keys, mine), (other_keys, theirs) = self._by_frame, other._by_frame
        places = np.searchsorted(other_keys, keys).clip(max=len(other_keys) - 1)
        shared = other_keys[places] == keys
        if not shared.any():
            return None
        _, by_process = _medians(keys[shared] >> 2 * _BITS, mine[shared] - theirs[places[shared]])
        within = estimate(by_process.tolist())
        error = math.hypot(within.error, between_runs)
        if not between_runs or math.isnan(error):
            return Ratio(within)
        freedom = welch_freedom(within.freedom, (within.error / error) ** 2, _AMPLE_FREEDOM)
        return Ratio(Estimate(within.centre, error, round(freedom)))

    @cached_property
    def _log_median(self) -> Estimate:
        return estimate(_medians(self.process, np.log(self.latency_ms))[1].tolist())

    @cached_property
    def _by_frame(self) -> tuple[Integers, Floats]:
        keys = self.process << 2 * _BITS | self.round << _BITS | self.call
        return _medians(keys, np.log(self.latency_ms))


def timings(samples: pd.DataFrame, load: str = "idle") -> dict[str, Timings]:
    """By case. Split a table once, and keep the result for all its ratios."""
    process, round_, call = (
        samples[name].to_numpy(np.int64) for name in ("process", "round", "call")
    )
    latency_ms = samples["latency_ms"].to_numpy(np.float64)
    codes, cases = pd.factorize(samples["case"])
    rows = np.flatnonzero(samples["load"] == load)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    return {
        cases[codes[own[0]]]: Timings(process[own], round_[own], call[own], latency_ms[own])
        for own in np.split(rows, np.flatnonzero(np.diff(codes[rows])) + 1)
        if len(own)
    }


def _around(value: float, log_half_width: float) -> tuple[float, float]:
    with np.errstate(over="ignore"):
        factor = float(np.exp(log_half_width))
    return value / factor, value * factor


def _medians(keys: Integers, values: Floats) -> tuple[Integers, Floats]:
    """The distinct keys in order, and the median value of each."""
    order = np.lexsort((values, keys))
    keys, values = keys[order], values[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    counts = np.diff(starts, append=len(keys))
    return keys[starts], (values[starts + (counts - 1) // 2] + values[starts + counts // 2]) / 2

"""Intervals from a few independent figures, one per process. Shared with the host's tables."""

import math
from functools import lru_cache
from typing import NamedTuple, Sequence

# One process in seven is dropped at each end: now and then one gets an unlucky memory layout.
TRIMMED_SHARE = 0.15
# With fewer calls than these, a percentile has no 95% interval inside the sample.
TAIL_SAMPLES = {90: 64, 99: 662}


class Estimate(NamedTuple):
    centre: float
    error: float
    """The standard error. NaN from a single figure."""
    freedom: int

    def half_width(self, confidence: float = 0.95) -> float:
        return self.error * _t_quantile(confidence, self.freedom)

    def p_value(self, null: float = 0.0) -> float:
        """Two-sided."""
        if self.error == 0:
            return float(self.centre == null)
        return 1 - _t_within(abs(self.centre - null) / self.error, self.freedom)


def estimate(figures: Sequence[float]) -> Estimate:
    """The trimmed mean, with Tukey and McLaughlin's standard error."""
    ordered = sorted(figures)
    cut = int(TRIMMED_SHARE * len(ordered))
    kept = ordered[cut : len(ordered) - cut]
    centre = sum(kept) / len(kept)
    if len(kept) < 2:
        return Estimate(centre, math.nan, 1)
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    mean = sum(winsorised) / len(winsorised)
    squares = sum((figure - mean) ** 2 for figure in winsorised)
    return Estimate(centre, math.sqrt(squares / (len(kept) * (len(kept) - 1))), len(kept) - 1)


def welch_freedom(freedom: int, share: float, most: int) -> float:
    """Welch and Satterthwaite's degrees of freedom, where `share` of a variance is estimated on
    `freedom` of them and the rest is known."""
    return min(most, freedom / share**2) if share else most


def _t_within(t: float, freedom: int) -> float:
    """P(|T| < t) for Student's T, by its finite series: a board has no scipy."""
    angle = math.atan(t / math.sqrt(freedom))
    odd = freedom % 2
    term, total = math.cos(angle) if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * total) * 2 / math.pi if odd else math.sin(angle) * total


@lru_cache(maxsize=None)
def _t_quantile(confidence: float, freedom: int) -> float:
    low, high = 0.0, 1e9
    for _ in range(80):
        middle = (low + high) / 2
        low, high = (middle, high) if _t_within(middle, freedom) < confidence else (low, middle)
    return low

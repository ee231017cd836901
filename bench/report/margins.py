"""95% margins of a score, whose error is part the luck of the tracks and part that of training."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from bench.device.intervals import Estimate
from bench.results.resampling import Floats

Z_95 = 1.959964
_FREEDOMS = (30, 15, 10, 7, 5, 4, 3, 2, 1)


def margin(track_variance: Floats, seed_variance: Floats, seeds: NDArray[np.intp]) -> Floats:
    """Student's t on Welch and Satterthwaite's degrees of freedom.

    Tracks are many, so their variance counts as known. That of a mean of `seeds` seeds has one
    degree of freedom fewer than that, and is 0 for one seed.
    """
    variance = track_variance + seed_variance
    share = np.divide(seed_variance, variance, out=np.zeros_like(variance), where=variance > 0)
    log_t = np.interp(share**2 / np.maximum(seeds - 1, 1), *_log_quantiles())
    margins: Floats = np.exp(log_t) * np.sqrt(variance)
    return margins


@cache
def _log_quantiles() -> tuple[list[float], Floats]:
    """Against one over the degrees of freedom, the quantile's logarithm is nearly straight."""
    quantiles = [Z_95, *(Estimate(0, 1, freedom).half_width() for freedom in _FREEDOMS)]
    return [0, *(1 / freedom for freedom in _FREEDOMS)], np.log(quantiles)

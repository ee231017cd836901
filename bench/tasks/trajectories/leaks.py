"""Windows that two prepared splits share, as when one export holds a part of another."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.data.scene import TrajectoryDataset
from bench.tasks.trajectories.tables import BLOCK_ROWS, Points, Tables, spread

# An overlap too small to show among this many windows is too small to move a score.
CHECKED_WINDOWS = 10_000
# Two agents can stand, or keep one velocity, in the same place by chance.
LEAST_TRAVEL_M = 1.0
LEAST_SWERVE_M = 0.01


def shared_windows(seen: Tables, scored: Tables, dataset: TrajectoryDataset) -> tuple[int, int]:
    """How many windows of `scored` lie anywhere in the tracks of `seen`, and of how many tried."""
    members = scored.windows["member"][spread(len(scored.windows), CHECKED_WINDOWS)]
    steps = np.arange(1 - dataset.observed, dataset.future + 1)
    windows = scored.detections["position"][scored.members["detection"][members, None] + steps]
    swerve_m = np.abs(windows - np.linspace(windows[:, 0], windows[:, -1], len(steps), axis=1))
    moves = np.abs(windows[:, -1] - windows[:, 0]) >= LEAST_TRAVEL_M
    wanted = _hashes(windows[moves & (swerve_m.max(axis=1) >= LEAST_SWERVE_M)]).sum(axis=1)

    found = np.zeros(len(wanted), np.bool_)
    position = seen.detections["position"]
    for begin in range(0, len(position), BLOCK_ROWS):
        hashes = _hashes(position[begin : begin + BLOCK_ROWS + len(steps) - 1])
        totals = np.insert(hashes.cumsum(), 0, 0)
        sums = pd.Series(totals[len(steps) :] - totals[: -len(steps)])
        found |= np.isin(wanted, sums[sums.isin(wanted)])
    return int(found.sum()), len(members)


def _hashes(points: Points) -> NDArray[Any]:
    """Of each point, to the millimetre. A window's is the sum of its points'."""
    x_mm, y_mm = (np.rint(axis * 1000).astype(np.int64) for axis in (points.real, points.imag))
    return np.reshape(pd.util.hash_array((x_mm * 2**32 + y_mm).ravel()), points.shape)

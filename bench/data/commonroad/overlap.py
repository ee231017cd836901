"""Scenarios are overlapping cuts of a few recordings, each with its own clock, origin and ids.

This finds the cuts that belong together, and the vehicles that they share.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.spatial import KDTree

from bench.data.commonroad.scenario import Scenario
from bench.data.ordering import changes
from bench.data.recordings import connected

# A vehicle is recognised by its size and a run of this many different speeds, both to the
# centimetre. Speeds that repeat say little: any two cars stand still alike.
RUN = 5
# Files round positions to 0.1 mm, and that error adds up along a chain of scenarios.
SAME_PLACE_M = 0.01


@dataclass(frozen=True)
class Placed:
    """Where one scenario lies in its recording."""

    group: int
    """Shared by all scenarios that may hold the same vehicle."""
    start: int
    """The step on the recording's clock at which the scenario starts."""
    identity: NDArray[np.int64]
    """For each row, the real vehicle."""


def place(scenarios: Sequence[Scenario]) -> list[Placed]:
    sizes = [len(each.scene.step) for each in scenarios]
    source = np.repeat(np.arange(len(scenarios)), sizes)
    agent = np.concatenate([each.scene.agent for each in scenarios])
    track = np.cumsum(changes(source, agent)) - 1
    # Step, x and y: a scenario differs from its recording by a shift of these three.
    event = np.concatenate([np.column_stack([s.scene.step, s.scene.position_m]) for s in scenarios])

    runs = _equal_runs(scenarios, track)
    runs = runs[source[runs[:, 0]] != source[runs[:, 1]]]
    # A chance likeness only makes a group larger, which is safe. It must not set a clock.
    group = connected(len(scenarios), source[runs])
    moved = event[runs + RUN - 1] - event[runs]
    runs = runs[np.abs(moved[:, 0] - moved[:, 1]).max(axis=1) < SAME_PLACE_M]
    recording, shift = _align(len(scenarios), source[runs], event[runs[:, 0]] - event[runs[:, 1]])

    # By place rather than by speed, so that vehicles which never move are recognised too.
    aligned = np.column_stack([recording[source], event + shift[source]])
    same = KDTree(aligned).query_pairs(SAME_PLACE_M, output_type="ndarray")
    identity = connected(track.max(initial=-1) + 1, track[same])[track]
    return [
        Placed(int(group[index]), round(shift[index, 0]), rows)
        for index, rows in enumerate(np.split(identity, np.cumsum(sizes)[:-1]))
    ]


def _equal_runs(scenarios: Sequence[Scenario], track: NDArray[np.int64]) -> NDArray[np.int64]:
    """[pairs, 2] of rows at which the same run starts."""
    if len(track) < RUN:
        return np.empty((0, 2), np.int64)
    speed = np.concatenate([each.stored_speed_mps for each in scenarios]).round(2)
    size = np.concatenate([each.size_m for each in scenarios]).round(2)
    runs = sliding_window_view(speed, RUN)
    telling = (np.diff(np.sort(runs), axis=1) > 0).all(axis=1)
    rows = np.flatnonzero(telling & (track[: len(runs)] == track[RUN - 1 :]))
    keys = pd.DataFrame(np.column_stack([size[rows], runs[rows]]))
    first = keys.assign(row=rows).groupby(list(keys), dropna=False)["row"].transform("first")
    return np.column_stack([first.to_numpy(np.int64), rows])


def _align(
    count: int, pairs: NDArray[np.int64], offsets: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each scenario's recording and its shift into it, trusting the best supported links first."""
    _, examples, votes = np.unique(
        np.column_stack([pairs, offsets[:, 0]]), axis=0, return_index=True, return_counts=True
    )
    recording, shift = np.arange(count), np.zeros((count, 3))
    for link in examples[np.argsort(-votes, kind="stable")]:
        fixed, moving = pairs[link]
        if recording[fixed] != recording[moving]:
            members = recording == recording[moving]
            shift[members] += shift[fixed] + offsets[link] - shift[moving]
            recording[members] = recording[fixed]
    return recording, shift

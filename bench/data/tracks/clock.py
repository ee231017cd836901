"""From frame numbers and time stamps to steps at a known rate."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.data.recordings import steps_apart
from bench.data.tracks.rows import Rows
from bench.errors import UserError

# Clocks jitter, and 29.97 Hz is called 30.
RATE_TOLERANCE = 0.03
# A scene's rate is taken from fewer rows, and a stated one is often a round figure.
OTHER_RATE = 0.1
FEWEST_PERIODS = 20
# In steps: a longer wait is a missed step and no late stamp, and stamps this close are one sweep.
MISSED = 1.75
SWEEP = 0.25

Integers = NDArray[np.int64]


def steps_of(rows: Rows, hz: float) -> tuple[Integers, Integers, int]:
    """Each row's step in its scene, each scene's start, and how many steps make one at `hz`."""
    if rows.clock == "frame":
        step, start = _by_frame(rows, hz)
        apart = _apart(rows, hz, _measured_hz(rows, step))
    else:
        measured_hz = _measured_hz(rows, None)
        apart = _apart(rows, hz, measured_hz)
        step = _by_time(rows, rows.layout.recorded_hz or measured_hz or hz)
        rows.refuse_repeats(step)
    if "time" in rows.columns:
        time_s, rate_hz = rows["time"], hz * apart
        # From a time at which some step falls, so that starts halfway between two round alike.
        first_s = np.minimum.reduceat(time_s, rows.starts) - time_s[0] % (1 / rate_hz)
        start = np.round(first_s * rate_hz).astype(np.int64)
    return step, start, apart


def _by_frame(rows: Rows, hz: float) -> tuple[Integers, Integers]:
    frame, layout = rows["frame"], rows.layout
    size = layout.frame_step or _commonest(np.diff(frame), rows.continues)
    if size > 1 and layout.recorded_hz and not (layout.frame_step or "time" in rows.columns):
        rows_hz = layout.recorded_hz / size
        if rows_hz > hz * (1 - RATE_TOLERANCE):
            raise UserError(
                f"{rows.paths[0]}: frames go in steps of {size}. If {layout.recorded_hz:g} Hz is "
                f"the rate of the frame numbers, state that of the rows, `recorded_hz: "
                f"{rows_hz:g}`. If it is that of the rows, add `frame_step: {size}`."
            )
    first = np.minimum.reduceat(frame, rows.starts)
    step = np.repeat(-first, np.diff(rows.starts, append=len(frame)))
    step += frame
    if size > 1 and (over := step % size).any():
        index = int(np.flatnonzero(over)[0])
        raise UserError(
            f"{rows.where(index)}: frame {frame[index]} is off the steps of {size} that frames "
            f"take from {frame[index] - step[index]}. Mend the frame numbers, or set `frame_step`."
        )
    step //= size
    return step, first // size


def _commonest(gaps: Integers, counted: NDArray[np.bool_]) -> int:
    # Most files count in ones, which shows without a tally of every gap.
    if 2 * np.count_nonzero(counted & (gaps == 1)) >= np.count_nonzero(counted):
        return 1
    return int(pd.Series(gaps[counted]).mode()[0])


def _by_time(rows: Rows, rate_hz: float) -> Integers:
    steps = []
    columns = (np.split(x, rows.starts[1:]) for x in (rows["time"], rows.agent))
    for time_s, agent in zip(*columns, strict=True):
        instants, index = np.unique((time_s - time_s.min()) * rate_hz, return_inverse=True)
        begins = np.diff(instants, prepend=-1) > 0.5
        sweep = np.cumsum(begins) - 1
        if (instants - instants[begins][sweep]).max() < SWEEP:
            # Counting from sweep to sweep lets a clock drift.
            steps.append(np.diff(instants[begins], prepend=0).round().cumsum()[sweep[index]])
        else:
            # Each agent has its own beat, which may fall halfway between two steps.
            first = np.flatnonzero(np.diff(agent, prepend=-1))
            beat = np.angle(np.add.reduceat(np.exp(2j * np.pi * instants)[index], first))
            late = np.repeat(beat / (2 * np.pi), np.diff(first, append=len(agent)))
            steps.append(np.round(instants[index] - late))
    return np.concatenate(steps).astype(np.int64)


def _measured_hz(rows: Rows, step: Integers | None) -> float | None:
    """The rate by the time column, given each row's step if frames tell it."""
    if "time" not in rows.columns or not rows.continues.any():
        return None
    index = np.flatnonzero(rows.continues)
    gaps_s = np.diff(rows["time"])[index]
    if (gaps_s < 0).any():
        before = index[np.argmax(gaps_s < 0)]
        raise UserError(
            f"{rows.where(before + 1)}: the frame is later than in row {rows.number(before)} and "
            "the time is earlier. If these are different recordings, add a `scene` column."
        )
    periods_s = gaps_s if step is None else gaps_s / np.diff(step)[index]
    scenes = pd.Series(periods_s).groupby(rows.scene[index])
    is_long = scenes.transform("size") >= FEWEST_PERIODS
    median_s = np.where(is_long, scenes.transform("median"), np.median(periods_s))
    # After a late stamp the next comes as much sooner. After a missed step it does not.
    made_up = periods_s + np.append(periods_s[1:], np.inf) < (1 + MISSED) * median_s
    usual = (periods_s < MISSED * median_s) | made_up
    if not usual.any():
        return math.inf
    # The median alone would take stamps rounded to 0.03, 0.03, 0.04 for 33 Hz.
    period_s = float(periods_s[usual].mean())
    by_scene = pd.Series(periods_s[usual]).groupby(rows.scene[index[usual]]).agg(["mean", "size"])
    error = (by_scene["mean"] / period_s - 1).abs() * (by_scene["size"] >= FEWEST_PERIODS)
    if error.max() > OTHER_RATE:
        worst = int(error.argmax())
        first = int(np.argmax(rows.scene == by_scene.index[worst]))
        raise UserError(
            f"{rows.where(first)}: scene {rows.scene_names[rows.scene[first]]!r} comes at "
            f"{1 / by_scene['mean'].iloc[worst]:.3g} Hz, and the whole file at "
            f"{1 / period_s:.3g} Hz. Give each rate a file of its own."
        )
    if rows.clock == "frame" and not usual.all():
        late = int(np.argmin(usual))
        due_s = gaps_s[late] / periods_s[late] * period_s
        raise UserError(
            f"{rows.where(index[late] + 1)}: the time is {gaps_s[late]:.3g} s after that of row "
            f"{rows.number(index[late])}, and the frames say {due_s:.3g} s. If dropped frames were "
            "not counted, go by time with `columns: {frame: null}`. If stamps come late, use "
            f"`columns: {{time: null}}` and `recorded_hz: {1 / periods_s.mean():.3g}`."
        )
    return 1 / period_s


def _apart(rows: Rows, hz: float, measured_hz: float | None) -> int:
    stated_hz, advice = rows.layout.recorded_hz, ""
    try:
        if measured_hz and not stated_hz:
            advice = (
                " The rate is that of the time column: check `time_unit`, or state `recorded_hz`."
            )
            if not 0.01 < measured_hz < 500:
                raise ValueError(f"the rows seem to come at {measured_hz:.4g} Hz")
            return steps_apart(float(f"{measured_hz:.4g}"), hz, RATE_TOLERANCE)
        if stated_hz and measured_hz and math.isfinite(measured_hz):
            # Rows that are placed by their times may come less often than the clock's steps.
            ratio = stated_hz / measured_hz
            if abs(ratio / (max(round(ratio), 1) if rows.clock == "time" else 1) - 1) > OTHER_RATE:
                raise ValueError(
                    f"`recorded_hz` is {stated_hz:g}, and the times give {measured_hz:.4g} Hz. "
                    "Leave it out, or check `time_unit`"
                )
        return steps_apart(stated_hz or hz, hz, RATE_TOLERANCE)
    except ValueError as error:
        raise UserError(f"{rows.paths[0]}: {error}.{advice}") from error

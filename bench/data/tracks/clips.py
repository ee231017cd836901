"""A recording's rows as scenes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.data.recordings import subsample
from bench.data.scene import Scene
from bench.data.tracks.clock import steps_of
from bench.data.tracks.rows import Rows
from bench.errors import UserError

# While clips wait to be joined, their box sizes travel with the labels.
BOX = ("length", "width")


@dataclass(frozen=True)
class Clip:
    scene: Scene
    """Rows are in order of agent, then step."""
    start: int
    """The step on the recording's clock of the scene's step 0."""


def clips_of(rows: Rows, hz: float) -> Iterator[Clip]:
    step, clock, apart = steps_of(rows, hz)
    optional = {"heading_rad": "heading", "confidence": "confidence", "target": "target"}
    arrays = {field: rows[role] for field, role in optional.items() if role in rows.columns}
    labels = {
        role.removeprefix("slice:"): rows[role]
        for role in rows.columns
        if role in ("class", *BOX) or role.startswith("slice:")
    }
    is_ego = rows.columns["ego"].to_numpy(bool, na_value=False) if "ego" in rows.columns else None
    names = rows.scene_names.tolist()
    ends = [*rows.starts[1:], len(step)]
    for first, end, start in zip(rows.starts, ends, clock.tolist(), strict=True):
        part = slice(first, end)
        fields: dict[str, Any] = {field: values[part] for field, values in arrays.items()}
        scene = Scene(
            name=f"{rows.paths[-1].name} {names[rows.scene[first]]}".strip(),
            agent=rows.agent[part].astype(np.int64),
            step=step[part],
            position_m=rows.position_m[part],
            ego=None if is_ego is None else _ego(rows, first + np.flatnonzero(is_ego[part])),
            labels={name: values[part] for name, values in labels.items()},
            **fields,
        )
        # Clips that are to be joined must all keep the same instants.
        through = -start if rows.layout.join_clips else 0
        yield Clip(subsample(scene, apart, through), -(-start // apart))


def _ego(rows: Rows, marked: NDArray[np.int64]) -> int | None:
    if not len(marked):
        return None
    if rows.agent[marked[0]] != rows.agent[marked[-1]]:
        one, other = rows.agent_names[rows.agent[marked[[0, -1]]]]
        raise UserError(
            f"{rows.where(marked[-1])}: agent {other!r} is marked as the ego, and so is {one!r}. "
            "A scene has one ego."
        )
    return int(rows.agent[marked[0]])

"""What the readers of recorded traffic share: a folder, a frame rate, and choosing rows."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import field_validator

from bench.config.base import RelativePath
from bench.data.dataset import data_root
from bench.data.scene import Scene, TrajectoryDataset


class Recorded(TrajectoryDataset):
    recorded_hz: ClassVar[float | None] = None
    """None where each file states its own."""

    path: RelativePath | None = None
    """Default: the folder of this name in `BENCH_DATA`."""

    @property
    def folder(self) -> Path:
        return self.path or data_root() / self.name

    @field_validator("hz")
    @classmethod
    def _divides(cls, hz: float) -> float:
        steps_apart(cls.recorded_hz or hz, hz)
        return hz


def steps_apart(recorded_hz: float, hz: float, tolerance: float = 1e-3) -> int:
    """How many recorded steps make one at `hz`. Nothing is interpolated, so it must be whole."""
    ratio = recorded_hz / hz
    if round(ratio) < 1 or not math.isclose(ratio, round(ratio), rel_tol=tolerance):
        rates = ", ".join(f"{recorded_hz / steps:g}" for steps in (1, 2, 4, 5))
        raise ValueError(
            f"hz is {hz:g}, which does not divide the recording's {recorded_hz:g} Hz. "
            f"Use a rate that does, such as {rates}"
        )
    return round(ratio)


def subsample(scene: Scene, apart: int, through: int = 0) -> Scene:
    """Keep every `apart`th step, step `through` among them."""
    if apart == 1:
        return scene
    first = through % apart
    kept = only(scene, scene.step % apart == first)
    signals = scene.signals and replace(scene.signals, light=scene.signals.light[first::apart])
    return replace(kept, step=kept.step // apart, signals=signals)


def only(scene: Scene, rows: NDArray[Any]) -> Scene:
    """The scene with these rows, given as a mask or by number."""
    arrays: dict[str, Any] = {
        name: value[rows] for name, value in vars(scene).items() if isinstance(value, np.ndarray)
    }
    labels = {name: values[rows] for name, values in scene.labels.items()}
    return replace(scene, labels=labels, **arrays)


def connected(count: int, pairs: NDArray[np.int64]) -> NDArray[np.int64]:
    """For `count` things linked by `pairs` [n, 2], the number of the cluster that each is in."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1], np.int64)

"""A dataset that the user's own function reads."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.config.base import RelativePath, Several
from bench.data.dataset import SplitName
from bench.data.scene import Scene, TrajectoryDataset
from bench.data.supplied import FLOAT32_REACH_M, Globbed, matching
from bench.errors import UserError

Reader = Callable[[Path], Iterable[Scene]]
# Steps are often worked out as time * hz.
STEP_TOLERANCE = 0.1


class Custom(TrajectoryDataset, Globbed):
    """`name: file.py:function`, where the function takes one file and yields its scenes."""

    test: Several[RelativePath]

    _reader: Reader | None = None

    def use(self, reader: Reader) -> None:
        self._reader = reader

    def files(self) -> list[Path]:
        return self.given_files()

    def read(self, fold: str, split: SplitName) -> Iterator[Scene]:
        assert self._reader is not None
        for path in matching(getattr(self, split)):
            for scene in self._reader(path):
                if not isinstance(scene, Scene):
                    raise UserError(
                        f"{self.name} gave a {type(scene).__name__}, not a bench.Scene."
                    )
                yield _checked(scene, f"{path}, scene '{scene.name}'")


def _checked(scene: Scene, where: str) -> Scene:
    agent, step = np.asarray(scene.agent), np.asarray(scene.step)
    position_m = np.asarray(scene.position_m)
    rows = len(step)
    for name, array, shape in [("agent", agent, [rows]), ("position_m", position_m, [rows, 2])]:
        if rows and list(array.shape) != shape:
            raise UserError(f"{where}: `{name}` must be {shape}, not {list(array.shape)}.")
    if not (np.abs(step - step.round()) <= STEP_TOLERANCE).all():
        raise UserError(f"{where}: `step` must be whole numbers, which count 1 / `hz` each.")
    if position_m.dtype == np.float32 and (np.abs(position_m) > FLOAT32_REACH_M).any():
        raise UserError(
            f"{where}: positions are too large for float32 to keep centimetres. "
            "Keep them as float64 from the start."
        )
    return replace(scene, agent=agent, step=step.round().astype(np.int64), position_m=position_m)

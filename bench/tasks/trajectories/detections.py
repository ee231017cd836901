"""Scenes as checked columns, sorted by scene, agent and step."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.data.ordering import changes, sort_order
from bench.data.scene import Scene
from bench.errors import UserError
from bench.tasks.trajectories.tables import Integers, as_points, places

# Small scenes are worked on together, so that numpy's cost per call does not add up.
GROUP_ROWS = 200_000


def grouped(scenes: Iterable[Scene]) -> Iterator[list[Scene]]:
    group: list[Scene] = []
    rows = 0
    for scene in scenes:
        if not len(scene.step):
            continue
        rows += len(scene.step)
        if not group or scene.road is not group[-1].road:
            rows += sum(len(line.points_m) for line in scene.road)
        group.append(scene)
        if rows >= GROUP_ROWS:
            yield group
            group, rows = [], 0
    if group:
        yield group


def run_sizes(begins: NDArray[np.bool_]) -> Integers:
    """The lengths of the runs that begin where `begins` is set."""
    return np.diff(np.flatnonzero(begins), append=len(begins))


def _joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """A scene that comes alone is large, and is not copied."""
    return np.asarray(parts[0]) if len(parts) == 1 else np.concatenate(parts)


class Detections:
    def __init__(self, scenes: Sequence[Scene]) -> None:
        self.scenes = scenes
        self.scene = np.repeat(np.arange(len(scenes)), [len(scene.step) for scene in scenes])
        agent = _joined([scene.agent for scene in scenes])
        step = _joined([scene.step for scene in scenes]).astype(np.int64, copy=False)
        self._order = sort_order(self.scene, agent, step)
        self.agent, self.step = agent[self._order], step[self._order]
        self.position = as_points(self.column(lambda scene: scene.position_m, np.nan))
        self.heading_rad = self.column(lambda scene: scene.heading_rad, np.float32(np.nan))
        self.confidence = self.column(lambda scene: scene.confidence, np.float32(1))
        self.confidence[np.isnan(self.confidence)] = 1
        self.begins_agent = changes(self.scene, self.agent)

        self._refuse(~changes(self.scene, self.agent, self.step), "appears more than once")
        self._refuse(~np.isfinite(self.position), "has a position that is not a finite number")
        self._refuse(self.step < 0, "comes before step 0")
        self._refuse(np.abs(self.confidence - 0.5) > 0.5, "has a confidence outside 0 to 1")

        begins_run = self.begins_agent.copy()
        begins_run[1:] |= np.diff(self.step) > 1
        runs = run_sizes(begins_run)
        self.seen = places(runs) + 1
        """Consecutive steps up to and including this one."""
        self.ahead = np.repeat(runs, runs) - self.seen

    def column(self, of: Callable[[Scene], NDArray[Any] | None], missing: Any) -> NDArray[Any]:
        """One of the scenes' optional arrays, in this order."""
        given, parts = list(map(of, self.scenes)), []
        if all(part is None for part in given):
            return np.full(len(self._order), missing)
        for scene, part in zip(self.scenes, given, strict=True):
            if part is not None and len(part) != len(scene.step):
                raise UserError(
                    f"scene '{scene.name}' has {len(scene.step)} detections and an array of "
                    f"{len(part)} rows. Each array needs a row per detection."
                )
            parts.append(np.full(len(scene.step), missing) if part is None else part)
        return _joined(parts).take(self._order, axis=0)

    def label(self, name: str) -> NDArray[Any]:
        return self.column(lambda scene: scene.labels.get(name), None)

    def _refuse(self, wrong: NDArray[np.bool_], fault: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            raise UserError(
                f"scene '{self.scenes[self.scene[row]].name}': agent {self.agent[row]} at step "
                f"{self.step[row]} {fault}. Mend or remove that detection."
            )

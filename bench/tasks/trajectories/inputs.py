"""The input tensors of a list of agents, gathered from the tables only as they are asked for."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.data.scene import Light, RoadKind, TrajectoryDataset
from bench.tasks.task import Tensors
from bench.tasks.trajectories.agent_frames import AgentFrames, headings
from bench.tasks.trajectories.nearest import nearest
from bench.tasks.trajectories.tables import Integers, Points, Tables, starts

# Each input, and the property of `Agents` that builds it along with its mask.
BUILT_BY = {
    "history": "history",
    "history_mask": "history",
    "neighbours": "neighbours",
    "neighbours_mask": "neighbours",
    "road": "road",
    "road_mask": "road",
    "signals": "signals",
    "signals_mask": "signals",
    "scene_history": "history",
    "scene_history_mask": "history",
    "scene_pose": "pose",
    "scene_confidence": "confidence",
    "scene_edges": "edges",
}
EDGE_RADIUS_M = 50.0
ROAD_ONE_HOT = np.eye(len(RoadKind), dtype=np.float32)
LIGHT_ONE_HOT = np.eye(len(Light), dtype=np.float32)[:, Light.RED :]

Masked = tuple[NDArray[np.float32], NDArray[np.float32]]


def takes_scenes(inputs: Iterable[str]) -> bool:
    return any(name.startswith("scene_") for name in inputs)


@dataclass(frozen=True)
class Distortion:
    """Augmentation. Each array has a row per agent, and is the same throughout a scene."""

    side: NDArray[Any]
    scale: NDArray[Any]
    noise_m: NDArray[Any]
    rng: np.random.Generator


class Agents:
    """Rows of the members table. Only `future` reads past their last observed step.

    For the inputs of whole scenes, `sizes` cuts them into scenes that each begin with the ego,
    and `shift` moves agents within their scene.
    """

    def __init__(
        self,
        tables: Tables,
        dataset: TrajectoryDataset,
        members: Integers,
        sizes: Integers | None = None,
        distortion: Distortion | None = None,
        shift: Points | complex = 0,
    ) -> None:
        self.tables = tables
        self.dataset = dataset
        self.members = members
        self.sizes = np.ones(len(members), np.int64) if sizes is None else sizes
        self.distortion = distortion
        self.shift = shift
        self._track, self._seen = self._observed(members)
        stated_rad = tables.members["heading_rad"][members]
        same = np.ones(len(members), np.float32)
        self.frames = AgentFrames(
            self._track[:, -1],
            headings(self._track, stated_rad, dataset.hz),
            distortion.side if distortion else same,
            distortion.scale if distortion else same,
        )

    def inputs(self, names: Iterable[str]) -> Tensors:
        """Each with a row per agent."""
        return {name: getattr(self, BUILT_BY[name])[name.endswith("_mask")] for name in names}

    @cached_property
    def history(self) -> Masked:
        return self.frames.points(self._track), self._seen.astype(np.float32)

    @cached_property
    def neighbours(self) -> Masked:
        others, filled = self._nearest(
            self.tables.members["position"], "first", "size", self.dataset.neighbours, self.members
        )
        track, seen = self._observed(others)
        points = self.frames.points(track)
        points[~filled] = 0
        return points, (seen & filled[..., None]).astype(np.float32)

    @cached_property
    def road(self) -> Masked:
        segments, keep = self.tables.segments, self.dataset.road_segments
        if not len(segments):
            return self._padding(keep)
        index, filled = self._nearest(segments["middle"], "first_segment", "segments", keep)
        middle, half = segments["middle"][index], segments["half"][index]
        ends = self.frames.points(middle - half), self.frames.points(middle + half)
        return _joined(filled, *ends, ROAD_ONE_HOT[segments["kind"][index]])

    @cached_property
    def signals(self) -> Masked:
        signals, keep = self.tables.signals, self.dataset.signals
        if not len(signals):
            return self._padding(keep)
        index, filled = self._nearest(signals["stop"], "first_signal", "signals", keep)
        return _joined(
            filled,
            self.frames.points(signals["stop"][index]),
            self.frames.directions(np.exp(1j * signals["heading_rad"][index])),
            LIGHT_ONE_HOT[signals["light"][index]],
        )

    @cached_property
    def pose(self) -> tuple[NDArray[np.float32]]:
        ego = self.frames.rows(np.repeat(starts(self.sizes), self.sizes))
        position = ego.points(self.frames.origin + self.shift)
        return (np.hstack([position, ego.directions(self.frames.heading)]),)

    @cached_property
    def confidence(self) -> tuple[NDArray[np.float32]]:
        return (self.tables.members["confidence"][self.members],)

    @cached_property
    def edges(self) -> tuple[NDArray[np.int32]]:
        position = (self.frames.origin + self.shift) * self.frames.scale
        first, size = (np.repeat(x, self.sizes) for x in (starts(self.sizes), self.sizes))
        own = np.arange(len(position))
        index, filled = nearest(position, first, size, position, size.max(), own, EDGE_RADIUS_M)
        degree = max(int(filled.sum(axis=1).max()), 1)
        return (np.where(filled, index - first[:, None], -1)[:, :degree].astype(np.int32),)

    @cached_property
    def future(self) -> Masked:
        """Zero for an agent that is no target. The mask also leaves out doubtful detections."""
        members, detections = self.tables.members, self.tables.detections
        is_target = members["is_target"][self.members]
        ahead = np.arange(1, self.dataset.future + 1) * is_target[:, None]
        rows = members["detection"][self.members, None] + ahead
        points = self.frames.points(detections["position"][rows])
        points[~is_target] = 0
        return points, (detections["confident"][rows] & is_target[:, None]).astype(np.float32)

    def _observed(self, members: Integers) -> tuple[Points, NDArray[np.bool_]]:
        """World points [*members.shape, observed], and which of them were seen."""
        table = self.tables.members
        lag = np.arange(self.dataset.observed)[::-1]
        oldest = table["seen"][members][..., None] - 1
        held = np.minimum(lag, oldest)
        track = self.tables.detections["position"][table["detection"][members][..., None] - held]
        if self.distortion and self.distortion.noise_m.any():
            noise = self.distortion.rng.standard_normal((*track.shape, 2), np.float32)
            # Taken by lag, so that an unseen step still holds the oldest seen point.
            jitter = np.take_along_axis(noise.view(np.complex64)[..., 0], held, axis=-1)
            track += (jitter.T * self.distortion.noise_m).T
        return track, lag <= oldest

    def _nearest(
        self, points: Points, first: str, count: str, keep: int, skip: Integers | None = None
    ) -> tuple[Integers, NDArray[np.bool_]]:
        """Among the points of each agent's frame, whose columns `first` and `count` name."""
        frames = self.tables.frames
        frame = self.tables.members["frame"][self.members]
        origins = self.frames.origin
        return nearest(points, frames[first][frame], frames[count][frame], origins, keep, skip)

    def _padding(self, length: int) -> Masked:
        shape = len(self.members), length
        return np.zeros((*shape, 7), np.float32), np.zeros(shape, np.float32)


def _joined(filled: NDArray[np.bool_], *features: NDArray[np.float32]) -> Masked:
    joined = np.concatenate(features, axis=-1)
    joined[~filled] = 0
    return joined, filled.astype(np.float32)

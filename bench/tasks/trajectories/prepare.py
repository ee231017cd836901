"""Windowing: from a dataset's scenes to the tables of a prepared split."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.data.dataset import SplitName
from bench.data.ordering import changes, sort_order
from bench.data.scene import Polyline, Scene, TrajectoryDataset
from bench.errors import UserError
from bench.tasks.trajectories.census import LEAST_CONFIDENCE, Census
from bench.tasks.trajectories.detections import Detections, grouped, run_sizes
from bench.tasks.trajectories.labels import MOST_VALUES, LabelWriter
from bench.tasks.trajectories.nearest import FAR_MM, millimetres
from bench.tasks.trajectories.surroundings import known_signals, road_segments
from bench.tasks.trajectories.tables import BLOCK_ROWS, DTYPES, Integers, TableWriter, starts

# A confidence of exactly 0 marks padding.
LOWEST_CONFIDENCE = 1e-3


def write_split(
    dataset: TrajectoryDataset, fold: str, split: SplitName, folder: Path
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Write the tables. Returns the facts that were counted, and the record of the labels."""
    for table in DTYPES:
        (folder / f"{table}.bin").touch()
    writer = _SplitWriter(dataset, folder, for_training=split == "train")
    for scenes in grouped(dataset.read(fold, split)):
        writer.add(Detections(scenes))
    windows = writer.tables.rows["windows"]
    if not windows:
        where = f" of fold '{fold}'" if len(dataset.all_folds) > 1 else ""
        raise UserError(
            f"dataset '{dataset.name}': the {split} split{where} has no window to use: "
            + writer.census.why_empty()
        )
    writer.labels.pad(windows)
    notes = dataset.notes(split) + writer.census.notes()
    notes += [
        f"Scores are not sliced by '{name}', which has more than {MOST_VALUES} values."
        for name in writer.labels.values
        if writer.labels.too_varied(name)
    ]
    return {"samples": windows, **writer.census.facts(), "notes": notes}, writer.labels.record()


class _SplitWriter:
    def __init__(self, dataset: TrajectoryDataset, folder: Path, for_training: bool) -> None:
        self.dataset = dataset
        self.for_training = for_training
        self.tables = TableWriter(folder)
        self.labels = LabelWriter(folder)
        self.census = Census(dataset)
        self._agents = 0
        self._road: tuple[Polyline, ...] = ()
        self._road_rows = (0, 0)

    def add(self, found: Detections) -> None:
        self.census.add(found)
        track = self._tracks(found)
        self.census.tracks.append(track[found.begins_agent])
        is_target = self._targets(found)
        rows, sizes = _frames(found, is_target, self.dataset.min_targets)
        if not len(rows):
            return

        before = dict(self.tables.rows)
        first = starts(sizes)
        self.tables.append(
            "detections", position=found.position, confident=found.confidence >= LEAST_CONFIDENCE
        )
        self.tables.append(
            "frames",
            first=before["members"] + first,
            size=sizes,
            **self._surroundings(found.scenes, found.scene[rows[first]], found.step[rows[first]]),
        )
        cuts = np.flatnonzero(np.diff(first // BLOCK_ROWS)) + 1
        for frames in np.split(np.arange(len(sizes)), cuts):
            # A view, so `rows` is put in order too.
            block = rows[first[frames[0]] :][: sizes[frames].sum()]
            block[:] = _ego_first(found, block, sizes[frames])
            self.tables.append(
                "members",
                position=found.position[block],
                detection=before["detections"] + block,
                frame=before["frames"] + np.repeat(frames, sizes[frames]),
                heading_rad=found.heading_rad[block],
                confidence=np.maximum(found.confidence[block], LOWEST_CONFIDENCE),
                seen=found.seen[block],
                is_target=is_target[block],
            )
        members = np.flatnonzero(is_target[rows])
        targets = rows[members]
        self.tables.append("windows", member=before["members"] + members, track=track[targets])
        self.census.scored_tracks.append(np.unique(track[targets]))
        for name in dict.fromkeys(name for scene in found.scenes for name in scene.labels):
            self.labels.write(name, before["windows"], found.label(name)[targets])

    def _tracks(self, found: Detections) -> Integers:
        """A number for each row's real agent: odd for a stated identity, even for any other."""
        own = self._agents + np.cumsum(found.begins_agent)
        self._agents = int(own[-1])
        stated = np.array([scene.identity is not None for scene in found.scenes])[found.scene]
        return np.where(stated, 2 * found.column(attrgetter("identity"), 0) + 1, 2 * own)

    def _targets(self, found: Detections) -> NDArray[np.bool_]:
        dataset = self.dataset
        full = (found.seen >= dataset.observed) & (found.ahead >= dataset.future)
        on_stride = (found.step - (dataset.observed - 1)) % dataset.stride == 0
        marks = np.array([scene.target is not None for scene in found.scenes])[found.scene]
        chosen = full & np.where(marks, found.column(attrgetter("target"), False), on_stride)
        doubtful = chosen & (found.confidence < LEAST_CONFIDENCE) & self.for_training
        self.census.full_windows += int(full.sum())
        self.census.chosen_windows += int(chosen.sum())
        self.census.doubtful_windows += int(doubtful.sum())
        is_target: NDArray[np.bool_] = chosen & ~doubtful
        return is_target

    def _surroundings(
        self, scenes: Sequence[Scene], frame_scene: Integers, frame_step: Integers
    ) -> dict[str, Integers]:
        """Write the road and signals of these frames, and say where each frame's are."""
        road_rows = np.zeros((len(frame_scene), 2), np.int64)
        signals = np.zeros(len(frame_scene), np.int64)
        first_signal = self.tables.rows["signals"]
        bounds = np.searchsorted(frame_scene, np.arange(len(scenes) + 1)).tolist()
        for scene, begin, end in zip(scenes, bounds, bounds[1:], strict=False):
            if scene.road and end > begin:
                road_rows[begin:end] = self._write_road(scene)
            if scene.signals and end > begin:
                signals[begin:end], rows = known_signals(scene.signals, frame_step[begin:end])
                self.tables.append("signals", **rows)
        return {
            "first_segment": road_rows[:, 0],
            "segments": road_rows[:, 1],
            "first_signal": first_signal + starts(signals),
            "signals": signals,
        }

    def _write_road(self, scene: Scene) -> tuple[int, int]:
        """The first row and the number of the scene's segments. A shared map is stored once."""
        if scene.road is not self._road:
            first = self.tables.rows["segments"]
            lines = [line for line in scene.road if len(line.points_m) > 1]
            if not all(np.isfinite(line.points_m).all() for line in lines):
                raise UserError(f"scene '{scene.name}': its map has a point that is not a number.")
            if lines:
                self.tables.append("segments", **road_segments(lines, self.dataset.road_segment_m))
            self._road, self._road_rows = scene.road, (first, self.tables.rows["segments"] - first)
        return self._road_rows


def _frames(
    found: Detections, is_target: NDArray[np.bool_], min_targets: int
) -> tuple[Integers, Integers]:
    """The rows of the frames that have enough targets, frame by frame, and the frames' sizes."""
    rows = sort_order(found.scene, found.step)
    sizes = run_sizes(changes(found.scene[rows], found.step[rows]))
    kept = np.add.reduceat(is_target[rows], starts(sizes), dtype=np.int64) >= min_targets
    rows, sizes = rows[np.repeat(kept, sizes)], sizes[kept]
    return rows, sizes


def _ego_first(found: Detections, rows: Integers, sizes: Integers) -> Integers:
    """Each frame's ego, then its other agents by their distance from the ego."""
    first, frame = starts(sizes), np.repeat(np.arange(len(sizes)), sizes)
    position = found.position[rows]
    claim = millimetres(position - (np.add.reduceat(position, first) / sizes)[frame])
    claim[found.confidence[rows] < LEAST_CONFIDENCE] += FAR_MM
    has_ego = np.array([scene.ego is not None for scene in found.scenes])
    ego = np.array([scene.ego or 0 for scene in found.scenes])
    scene = found.scene[rows]
    claim[has_ego[scene] & (found.agent[rows] == ego[scene])] = -1

    best = np.flatnonzero(claim == np.minimum.reduceat(claim, first)[frame])
    egos = best[changes(frame[best])]
    distance_mm = millimetres(position - position[egos][frame])
    distance_mm[egos] = -1
    return rows[sort_order(frame, distance_mm)]

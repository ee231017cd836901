"""What preparing a split counted, as facts for the run's record or as the reason it is empty."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bench.data.scene import TrajectoryDataset
from bench.tasks.trajectories.agent_frames import LEAST_TRAVEL_M, heading_steps
from bench.tasks.trajectories.detections import Detections
from bench.tasks.trajectories.tables import Integers

# Below this confidence a detection is doubtful: it is given to models, and never learnt from.
LEAST_CONFIDENCE = 0.3
# Fewer moving detections than this could all be one vehicle in one bend.
FEWEST_HEADINGS = 100
NOTED_OFFSET_DEG = 5
# The length of the mean of unit vectors: 1 if all offsets are the same, 0 if they are random.
STEADY_OFFSET = 0.7
# Nothing on a road is faster, and a jet in degrees of latitude is slower.
FASTEST_MPS = 100
SLOWEST_MPS = 0.01


@dataclass
class Census:
    dataset: TrajectoryDataset
    scenes: int = 0
    detections: int = 0
    longest_run: int = 0
    gaps: int = 0
    full_windows: int = 0
    chosen_windows: int = 0
    doubtful_windows: int = 0
    tracks: list[Integers] = field(default_factory=list)
    scored_tracks: list[Integers] = field(default_factory=list)
    headings: int = 0
    heading_offsets: complex = 0
    steps: int = 0
    jumps: int = 0
    top_speed_mps: float = 0

    def add(self, found: Detections) -> None:
        self.scenes += len(found.scenes)
        self.detections += len(found.step)
        self.longest_run = max(self.longest_run, int(found.seen.max()))
        self.gaps += int(((found.seen == 1) & ~found.begins_agent).sum())

        speed_mps = np.abs(np.diff(found.position))[found.seen[1:] > 1] * self.dataset.hz
        self.steps += len(speed_mps)
        self.jumps += int((speed_mps > FASTEST_MPS).sum())
        self.top_speed_mps = float(speed_mps.max(initial=self.top_speed_mps))

        lag = heading_steps(self.dataset.hz, self.dataset.observed)
        rows = np.flatnonzero((found.seen > lag) & np.isfinite(found.heading_rad))
        travel = found.position[rows] - found.position[rows - lag]
        moving = np.abs(travel) >= LEAST_TRAVEL_M
        offset_rad = found.heading_rad[rows[moving]] - np.angle(travel[moving])
        self.headings += len(offset_rad)
        self.heading_offsets += complex(np.cos(offset_rad).sum(), np.sin(offset_rad).sum())

    def why_empty(self) -> str:
        dataset = self.dataset
        if not self.detections:
            return "it has no detections. Check the dataset's files and how they are split."
        if not self.full_windows:
            return (
                f"a window takes {dataset.observed} observed and {dataset.future} future steps "
                f"in a row, and the longest unbroken track has {self.longest_run} "
                f"({self.gaps:,} gaps split tracks). Lower `observed` or `future`, or check `hz`."
            )
        if not self.chosen_windows:
            return (
                f"none of its {self.full_windows:,} full windows is on the `stride` of "
                f"{dataset.stride} or among those that the dataset marks as targets."
            )
        if self.doubtful_windows == self.chosen_windows:
            return (
                f"all {self.chosen_windows:,} windows end their history on a detection with a "
                f"confidence under {LEAST_CONFIDENCE}. Check the confidence column."
            )
        return f"no frame has {dataset.min_targets} agents with a full window. Lower `min_targets`."

    def facts(self) -> dict[str, Any]:
        agents, scored = (
            len(np.unique(np.concatenate(tracks))) for tracks in (self.tracks, self.scored_tracks)
        )
        settings = ("hz", "observed", "future", "stride", "min_targets")
        return {
            "scenes": self.scenes,
            "detections": self.detections,
            "gaps": self.gaps,
            "full_windows": self.full_windows,
            "agents": agents,
            "scored_agents": scored,
            "unscored_agents_pct": 100 * (agents - scored) / agents,
            "filter": {name: getattr(self.dataset, name) for name in settings},
        }

    def notes(self) -> list[str]:
        notes = []
        if self.doubtful_windows:
            notes.append(
                f"{self.doubtful_windows:,} windows are left out of training, since their last "
                f"observed detection has a confidence under {LEAST_CONFIDENCE}."
            )
        if self.jumps:
            notes.append(
                f"{self.jumps:,} of {self.steps:,} steps are faster than {FASTEST_MPS} m/s, and "
                "are used as they are. Check the units and `hz`, and that no id passes from one "
                "agent to another."
            )
        if self.top_speed_mps < SLOWEST_MPS:
            notes.append(
                f"Nothing moves at over {SLOWEST_MPS} m/s. Positions must be metres, not degrees."
            )
        if self.headings >= FEWEST_HEADINGS:
            mean = self.heading_offsets / self.headings
            offset_deg = float(np.angle(mean, deg=True))
            if abs(mean) < STEADY_OFFSET:
                notes.append(
                    "The stated heading does not follow the direction of travel. It should be "
                    "in radians, anticlockwise from +x; it turns the frames of standing agents."
                )
            elif abs(offset_deg) >= NOTED_OFFSET_DEG:
                notes.append(
                    f"The stated heading is steadily {offset_deg:+.0f}° from the direction of "
                    "travel. It turns the frames of standing agents, and is not corrected."
                )
        return notes

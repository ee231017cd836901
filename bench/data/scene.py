"""The one scene type that every trajectory reader gives."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt

from bench.data.dataset import Dataset, SplitName

Lacking = tuple[Literal["road", "signals"], ...]


class RoadKind(IntEnum):
    CENTRELINE = 0
    """Drawn in the direction of travel."""
    BOUNDARY = 1
    """A lane marking or the road's edge."""
    CROSSING = 2
    """A crosswalk, stop line or speed bump."""


class Light(IntEnum):
    UNKNOWN = 0
    RED = 1
    YELLOW = 2
    GREEN = 3


@dataclass(frozen=True)
class Polyline:
    kind: RoadKind
    points_m: NDArray[np.float64]
    """[points, 2], at any spacing: the task cuts it into even segments."""


@dataclass(frozen=True)
class Signals:
    stop_m: NDArray[np.float64]
    """[signals, 2]: where traffic stops."""
    heading_rad: NDArray[np.float64]
    """[signals]: the direction of the traffic that each one controls."""
    light: NDArray[np.int8]
    """[steps, signals] of `Light`. Row 0 is step 0."""


@dataclass(frozen=True)
class Scene:
    """One recording in one world frame. Each array has a row per detection, in any order.

    A missed detection has no row; nothing is interpolated.
    """

    name: str
    agent: NDArray[np.int64]
    step: NDArray[np.int64]
    """Time in steps of 1 / `hz`, from 0."""
    position_m: NDArray[np.float64]
    """[rows, 2]. Double precision, since world coordinates can be UTM."""
    heading_rad: NDArray[np.float64] | None = None
    """As the tracker stated it; NaN where it stated none."""
    confidence: NDArray[np.float64] | None = None
    target: NDArray[np.bool_] | None = None
    """Whether the window whose last observed point is this row may be trained on and scored.

    None means every full window, on the dataset's stride. Where given, it replaces the stride.
    """
    identity: NDArray[np.int64] | None = None
    """The same number for one real agent in every scene of a split. Intervals resample by it.

    None means that no agent of this scene is in another.
    """
    ego: int | None = None
    """The `agent` that carries the sensors."""
    labels: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Values to slice scores by, such as `class`, a row per detection."""
    road: tuple[Polyline, ...] = ()
    signals: Signals | None = None


class TrajectoryDataset(Dataset):
    task: ClassVar[str] = "trajectories"

    hz: PositiveFloat
    observed: int = Field(ge=2)
    future: PositiveInt
    stride: PositiveInt = 1
    """Steps from one window to the next."""
    min_targets: PositiveInt = 1
    """A frame counts only if this many agents in it have a full window."""
    neighbours: PositiveInt = 30
    """How many of the nearest agents, road segments and signals a target is given."""
    road_segments: PositiveInt = 128
    signals: PositiveInt = 8
    road_segment_m: PositiveFloat = 8.0
    """About how long the pieces are that the road's lines are cut into."""

    def lacks(self) -> Lacking:
        """The inputs that no scene can have. They are given as one row of padding.

        Reads no data: every split must give a model tensors of the same shape.
        """
        return ()

    @abstractmethod
    def read(self, fold: str, split: SplitName) -> Iterable[Scene]: ...

"""The record that every lane dataset yields."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from bench.data.dataset import Dataset, SplitName

Floats = NDArray[np.float64]
Size = tuple[PositiveInt, PositiveInt]


@dataclass(frozen=True)
class Labels:
    size: tuple[int, int]
    """Width and height of the picture that was labelled. The image may have been resized since."""
    rows: Floats
    """[rows], ascending: the y at which lanes are sampled and scored."""
    xs: Floats
    """[lanes, rows], NaN where a lane is absent. A lane may run past the picture's sides."""


@dataclass(frozen=True)
class LaneFrame:
    name: str
    clip: str
    """Frames of one clip are not independent, so splits and intervals keep them together."""
    image: bytes
    """Encoded, in any format that Pillow reads."""
    labels: Labels
    tags: dict[str, str] = field(default_factory=dict)
    """What the dataset knows to slice by, as `light: night`."""


class LaneDataset(Dataset):
    task = "lanes"

    size: Size = (640, 320)
    """Width and height of the images given to a model that has no `input_size`."""
    lanes: PositiveInt = 4
    """Masks that a model returns, left to right, half of them on each side of the camera."""

    @abstractmethod
    def read(self, fold: str, split: SplitName) -> Iterator[LaneFrame]: ...

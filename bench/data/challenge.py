"""Forecasting challenges that publish a train and a validation folder, and no test futures."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import ClassVar, Literal

from bench.data.copies import apart
from bench.data.dataset import SPLITS, SplitName
from bench.data.recordings import Recorded, steps_apart, subsample
from bench.data.scene import Scene
from bench.errors import UserError

VAL_EVERY = 20


class Challenge(Recorded):
    """The published validation set is our test split, and one training file in twenty our val.

    A folder that lacks the published validation folder is all test.
    """

    recorded_hz: ClassVar[float]
    pattern: ClassVar[str]
    train_folder: ClassVar[str]
    val_folder: ClassVar[str]
    homepage: ClassVar[str]

    targets: Literal["challenge", "all"] = "challenge"
    """The agents and the instant that the challenge scores, or every full window."""

    @abstractmethod
    def scenes(self, path: Path) -> Iterator[tuple[Scene, int]]:
        """A file's scenes with the challenge's targets, each with its last observed step."""

    def splits(self) -> tuple[SplitName, ...]:
        first_two = list(islice((self.folder / self.train_folder).rglob(self.pattern), 2))
        return SPLITS if len(first_two) == 2 and self._published() else ("test",)

    def files(self) -> list[Path]:
        return apart({split: self._files(split) for split in self.splits()})

    def read(self, fold: str, split: SplitName) -> Iterator[Scene]:
        every = steps_apart(self.recorded_hz, self.hz)
        for path in self._files(split):
            for scene, now in self.scenes(path):
                chosen = scene if self.targets == "challenge" else replace(scene, target=None)
                yield subsample(chosen, every, through=now)

    def notes(self, split: SplitName) -> list[str]:
        note = (
            f"The val split is cut from `{self.train_folder}` and may share drives with training, "
            "so `val_` scores may be optimistic. Test is the publisher's own separate set."
        )
        return [note] if split == "val" else []

    def _published(self) -> bool:
        return (self.folder / self.val_folder).is_dir()

    def _files(self, split: SplitName) -> list[Path]:
        if split != "test":
            folder = self.folder / self.train_folder
        else:
            folder = self.folder / self.val_folder if self._published() else self.folder
        found = sorted(folder.rglob(self.pattern))
        if not found:
            raise UserError(
                f"{folder} holds no {self.name} files ({self.pattern}). Get them from "
                f"{self.homepage}, or set the dataset's `path` to the folder that has them."
            )
        if split == "train":
            del found[::VAL_EVERY]
        return found[::VAL_EVERY] if split == "val" else found

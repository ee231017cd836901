"""Inputs and truth that the user has already made, in NPZ files."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from bench.config.base import RelativePath
from bench.data.copies import apart
from bench.data.dataset import SPLITS, SplitName
from bench.data.supplied import Supplied
from bench.errors import UserError


class Arrays(Supplied):
    """Your own input and truth arrays, a row per sample, in one NPZ file per split."""

    task: ClassVar[str] = "arrays"

    test: RelativePath
    train: RelativePath | None = None
    val: RelativePath | None = None
    truth: str = "truth"
    """The array to predict. The others are inputs, chosen by the model's argument names."""
    holds: Literal["values", "classes", "trajectories"] = "values"
    """What the truth is: it is scored by `mae`, by `top1`, or by ADE and FDE."""
    track: str | None = None
    """An array that is equal for samples that are not independent, such as one agent's windows."""

    def splits(self) -> tuple[SplitName, ...]:
        return tuple(split for split in SPLITS if getattr(self, split))

    def files(self) -> list[Path]:
        by_split = {split: [getattr(self, split)] for split in self.splits()}
        return apart(by_split, "Only `test` is required.")

    def names(self, split: SplitName = "test") -> list[str]:
        path = getattr(self, split)
        try:
            with zipfile.ZipFile(path) as archive:
                return [name.removesuffix(".npy") for name in archive.namelist()]
        except OSError as error:
            raise UserError(f"{path}: {error.strerror}.") from error
        except zipfile.BadZipFile as error:
            raise UserError(f"{path} is not an NPZ file: write it with numpy.savez.") from error

    def read(self, fold: str, split: SplitName) -> Iterator[tuple[str, NDArray[Any]]]:
        path, names = getattr(self, split), self.names(split)
        if lacking := [name for name in self.names() if name not in names]:
            raise UserError(f"{path} lacks {', '.join(lacking)}, which {self.test.name} has.")
        with np.load(path) as arrays:
            for name in self.names():
                try:
                    yield name, arrays[name]
                except ValueError as error:
                    raise UserError(f"{path}: '{name}' is not a plain array: {error}") from error

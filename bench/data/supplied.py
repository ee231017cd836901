"""Datasets whose files the user supplies."""

import glob
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from bench.config.base import RelativePath, Several
from bench.data.copies import apart, once_each
from bench.data.dataset import SPLITS, Dataset, SplitName
from bench.errors import UserError

# Single precision keeps centimetres up to about this far from the origin.
FLOAT32_REACH_M = 131_072


class Supplied(Dataset):
    simulated: bool = False
    """Whether the files come from a simulator. Results are marked so."""

    @property
    def data_source(self) -> Literal["real", "simulated"]:  # type: ignore[override]
        return "simulated" if self.simulated else "real"


class Globbed(Supplied):
    test: Several[RelativePath] = ()
    train: Several[RelativePath] = ()
    val: Several[RelativePath] = ()
    """Paths or globs."""

    def splits(self) -> tuple[SplitName, ...]:
        return tuple(split for split in SPLITS if getattr(self, split))

    def by_split(self) -> dict[SplitName, list[Path]]:
        return {split: matching(getattr(self, split)) for split in SPLITS}

    def given_files(self, advice: str = "Only `test` is required.") -> list[Path]:
        return once_each(apart(self.by_split(), advice))


def matching(patterns: Iterable[Path]) -> list[Path]:
    """The files that these paths or globs name, each once."""
    found = {path.resolve(): path for pattern in patterns for path in _matches(pattern)}
    return list(found.values())


def _matches(pattern: Path) -> list[Path]:
    if pattern.is_file():
        return [pattern]
    if pattern.is_dir():
        raise UserError(f"{pattern} is a folder. Name its files, as in `{pattern.name}/*.csv`.")
    # Folders that exist are no pattern, even if they are called `run [2]`.
    base = next(folder for folder in pattern.parents if folder.is_dir())
    # Unlike `Path.glob`, this passes over hidden files, such as Jupyter's copies.
    names = glob.glob(str(pattern.relative_to(base)), root_dir=base, recursive=True)  # noqa: PTH207
    found = sorted(filter(Path.is_file, (base / name for name in names)))
    if not found:
        raise UserError(f"no file matches {pattern}.")
    return found

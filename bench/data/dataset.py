"""What every dataset is: the suite's `dataset` section, able to find and read its own files."""

import os
from abc import abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar, Literal, get_args

from platformdirs import user_cache_path

from bench.config.base import Section, Several

SplitName = Literal["train", "val", "test"]
SPLITS: tuple[SplitName, ...] = get_args(SplitName)


class Dataset(Section):
    task: ClassVar[str]
    """`trajectories`, `lanes` or `arrays`."""
    data_source: ClassVar[Literal["real", "simulated"]] = "real"
    all_folds: ClassVar[tuple[str, ...]] = ("all",)

    name: str
    folds: Several[str] = ()
    """Default: all of them."""

    def splits(self) -> tuple[SplitName, ...]:
        """The splits that this dataset has. Reads no data, since planning calls it."""
        return SPLITS

    def notes(self, split: SplitName) -> list[str]:
        """What the user should know of a split's figures."""
        return []

    @abstractmethod
    def files(self) -> list[Path]:
        """Every file that `read` opens. Their content keys the cache.

        Downloads them where the dataset can; otherwise a `UserError` says how to get them.
        """

    @abstractmethod
    def read(self, fold: str, split: SplitName) -> Iterable[Any]:
        """The split's records one at a time, of the type that its task takes."""


def data_root() -> Path:
    """The folder of datasets, with one subfolder per dataset name."""
    return Path(os.environ.get("BENCH_DATA") or user_cache_path("edgebench") / "data").expanduser()

"""A suite's nights on disk. A night counts once its one small file is written."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from bench.errors import UserError
from bench.files import PARTIAL_SUFFIX, read_json, remove, write_text
from bench.nightly.findings import Comparison, Finding
from bench.run.folder import folder_name

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Night:
    name: str
    """Also its run's folder. Names sort in the order of the nights."""
    finished: str
    comparison: Comparison
    figures: Mapping[str, list[float | None]]
    """By column, a figure for each of the comparison's points."""
    first_cases: list[str]
    """A case of each of those points."""
    baseline: Mapping[str, str]
    """By case, the night that it is pinned to, from this night on."""
    good: Mapping[str, str]
    """By case, the last night on which its point had no alarm and no unconfirmed change."""


def default_folder(suite_name: str, places: Sequence[str]) -> Path:
    """Each choice of --profile and --host has a history of its own."""
    return Path("results", "nightly", folder_name("-".join([suite_name, *sorted(places)])))


class History:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.runs = folder / "runs"
        self._nights = folder / "nights"

    @contextmanager
    def held(self) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self.folder / ".lock", timeout=0))
            except Timeout:
                raise UserError(f"another night is running in {self.folder}.") from None
            except OSError as error:
                raise UserError(f"cannot write to {self.folder}: {error.strerror}.") from error
            for place in (self.folder, self._nights):
                for leftover in place.glob(f".*{PARTIAL_SUFFIX}"):
                    remove(leftover)
            yield

    def names(self) -> list[str]:
        return sorted(path.stem for path in self._nights.glob("[0-9]*.json"))

    def latest(self) -> Night | None:
        return next(map(self.read, self.names()[-1:]), None)

    def next_name(self) -> str:
        """That of a night which was cut short, so that it is carried on, or else a new one."""
        last = max(self.names(), default="")
        if begun := [path.name for path in self.runs.glob("[0-9]*") if path.name > last]:
            return max(begun)
        # The number keeps the order on a board whose clock starts from 1970.
        number = int(last.partition("-")[0] or 0) + 1
        return f"{number:05d}-{datetime.now(timezone.utc):%Y%m%d}"

    def read(self, name: str) -> Night:
        path = self._nights / f"{name}.json"
        try:
            stored = read_json(path)
            if stored.pop("format_version") > FORMAT_VERSION:
                raise UserError(f"{path} is from a newer EdgeBench. Upgrade to open it.")
            comparison = Comparison(**stored.pop("comparison"))
            points = list(map(tuple, comparison.points))
            fields: Any = comparison.findings
            findings = list(map(Finding.stored, fields))
            return Night(comparison=replace(comparison, points=points, findings=findings), **stored)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{path} is damaged ({error}). Remove it to go on.") from error

    def write(self, night: Night) -> None:
        stored = {"format_version": FORMAT_VERSION, **vars(night)}
        write_text(self._nights / f"{night.name}.json", json.dumps(stored, default=vars))

    def prune(self, night: Night, keep: int) -> None:
        """Remove the runs of all but the last nights and the references. Their figures stay."""
        needed = {*night.baseline.values(), *night.good.values()}
        for name in set(self.names()[:-keep]) - needed:
            remove(self.runs / name)

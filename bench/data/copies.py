"""Files that hold the same bytes, and so would be trained on and scored, or count twice."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path

from bench.cache.digest import file_digest
from bench.data.dataset import SplitName
from bench.errors import UserError

HEAD_BYTES = 4096

Owned = tuple[Path, Hashable]


def apart(files: Mapping[SplitName, Sequence[Path]], advice: str = "") -> list[Path]:
    """The files of all splits, none of which may be in two, under its own name or another."""
    listed = [(path, split) for split, paths in files.items() for path in paths]
    if found := _same_bytes(listed):
        (first, earlier), (path, later) = found
        where = f"is in both `{earlier}` and `{later}`"
        if path.resolve() != first.resolve():
            where = f"in `{later}` is a copy of {first} in `{earlier}`"
        raise UserError(
            f"{path} {where}, so scores would leak. "
            f"Give each split files of its own. {advice}".strip()
        )
    return [path for path, _ in listed]


def once_each(paths: list[Path]) -> list[Path]:
    """These files, none of which may be a copy of another."""
    if found := _same_bytes([(path, path) for path in paths]):
        (first, _), (copy, _) = found
        raise UserError(f"{copy} is a copy of {first}, and would count twice. Leave one out.")
    return paths


def _same_bytes(files: Sequence[Owned]) -> tuple[Owned, Owned] | None:
    """Two files of different owners that are equal."""
    try:
        # The cheapest test comes first, so that a dataset of hundreds of GB is hardly read.
        alike = _alike(_alike(_alike([files], _size), _head), file_digest)
    except OSError as error:
        raise UserError(f"{error.filename}: {error.strerror}.") from error
    return next(((first, it) for first, *rest in alike for it in rest if it[1] != first[1]), None)


def _alike(groups: Iterable[Sequence[Owned]], key: Callable[[Path], Hashable]) -> list[list[Owned]]:
    """The groups divided by `key`, less those that are left with one owner."""
    divided = defaultdict(list)
    for number, group in enumerate(groups):
        for path, owner in group:
            divided[number, key(path)].append((path, owner))
    return [group for group in divided.values() if len({owner for _, owner in group}) > 1]


def _size(path: Path) -> Hashable:
    """An empty file is a copy of no other."""
    return path.stat().st_size or path.resolve()


def _head(path: Path) -> int:
    with path.open("rb") as stream:
        return hash(stream.read(HEAD_BYTES))

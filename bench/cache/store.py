"""The cache folder: sealed entries, shared safely between runs."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from bench.cache.digest import digest, file_digest, folder_digests
from bench.errors import UserError
from bench.files import read_json, remove, write_json

_SEAL = "seal.json"
_OUTSIDE = "outside.json"
# Smaller files are hashed on every use; larger ones when their size or time has changed.
_TRUSTED_FROM_BYTES = 16 << 20


@dataclass(frozen=True)
class Entry:
    folder: Path
    """Named for its content, and never changed."""
    digest: str

    @classmethod
    def of(cls, folder: Path) -> "Entry":
        """Any folder, as the input of a step."""
        return cls(folder, digest(folder_digests(folder)))

    def json(self, name: str) -> Any:
        return read_json(self.folder / name)


@dataclass(frozen=True)
class Listing:
    kind: str
    key: str
    title: str
    size_bytes: int
    last_used: float


class Cache:
    """Each entry is `entries/<kind>/<key>/`, holding its seal and a folder named by its digest."""

    def __init__(self) -> None:
        root = os.environ.get("BENCH_CACHE") or user_cache_path("edgebench") / "cache"
        self.root = Path(root).expanduser().resolve()

    def get(
        self, kind: str, key: str, title: str, build: Callable[[Path, Path], None]
    ) -> tuple[Entry, bool]:
        """The entry, and whether it had to be built.

        `build(out, scratch)` fills `out`. `scratch` outlives a kill, so long work can resume.
        """
        place = self.root / "entries" / kind / key
        with self._lock(key):
            if entry := _intact(place):
                os.utime(place)
                return entry, False
            scratch, out = place / "scratch", place / "out"
            scratch.mkdir(parents=True, exist_ok=True)
            for leftover in set(place.iterdir()) - {scratch}:
                remove(leftover)
            out.mkdir()
            try:
                build(out, scratch)
                entry = _seal(out, scratch, title)
            finally:
                remove(out)
            remove(scratch)
            return entry, True

    def content_digest(self, paths: Sequence[Path]) -> str:
        """Of the files' names and bytes. Remembered, since a dataset can be hundreds of GB."""
        try:
            stats = [path.stat() for path in paths]
        except OSError as error:
            raise UserError(f"{error.filename}: {error.strerror}.") from error

        def compute() -> str:
            return digest([(path.name, file_digest(path)) for path in paths])

        if sum(stat.st_size for stat in stats) < _TRUSTED_FROM_BYTES:
            return compute()
        state = [
            (str(p), s.st_size, s.st_mtime_ns, s.st_ctime_ns)
            for p, s in zip(paths, stats, strict=True)
        ]
        entry, _ = self.get(
            "hash", digest(state), paths[0].name, lambda out, _: write_json(out / "hash", compute())
        )
        return str(entry.json("hash"))

    def listings(self) -> list[Listing]:
        found = []
        for place in sorted(self.root.glob("entries/*/*")):
            try:
                title = read_json(place / _SEAL)["title"]
            except (OSError, ValueError, KeyError):
                title = "(unfinished)"
            size_bytes = sum(path.stat().st_size for path in place.rglob("*") if path.is_file())
            found.append(
                Listing(place.parent.name, place.name, title, size_bytes, place.stat().st_mtime)
            )
        return found

    def prune(self, unused_days: float, keep_bytes: float) -> list[Listing]:
        """Remove what has lain unused so long, then the least recently used until the rest fits."""
        for lock in self.root.glob("runs/*.lock"):
            try:
                with FileLock(lock, timeout=0):
                    lock.unlink(missing_ok=True)
            except Timeout:
                raise UserError("A run is using this cache. Prune it when that ends.") from None
        removed, kept_bytes = [], 0
        for listing in sorted(self.listings(), key=lambda listing: -listing.last_used):
            kept_bytes += listing.size_bytes
            if kept_bytes > keep_bytes or time.time() - listing.last_used > unused_days * 86400:
                with self._lock(listing.key):
                    remove(self.root / "entries" / listing.kind / listing.key)
                removed.append(listing)
        return removed

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keep `prune` away from entries that this process has been handed."""
        path = self.root / "runs" / f"{os.urandom(8).hex()}.lock"
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path):
            try:
                yield
            finally:
                path.unlink(missing_ok=True)

    def _lock(self, key: str) -> FileLock:
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / "locks" / key)


def depend_on(scratch: Path, paths: Iterable[Path]) -> None:
    """For a build that found further files as it ran: its entry lasts while they are unchanged."""
    write_json(scratch / _OUTSIDE, {str(path): _stamp(path) for path in paths})


def _seal(out: Path, scratch: Path, title: str) -> Entry:
    digests = folder_digests(out)
    files = {name: [found, *_stamp(out / name)] for name, found in digests.items()}
    content = digest(digests)
    folder = out.rename(out.with_name(content[:20]))
    seal = {"title": title, "digest": content, "files": files}
    if (scratch / _OUTSIDE).exists():
        seal["outside"] = read_json(scratch / _OUTSIDE)
    write_json(out.with_name(_SEAL), seal)
    return Entry(folder, content)


def _stamp(path: Path) -> list[int]:
    stat = path.stat()
    return [stat.st_size, stat.st_mtime_ns]


def _intact(place: Path) -> Entry | None:
    try:
        seal = read_json(place / _SEAL)
        folder = place / seal["digest"][:20]
        if any(_stamp(Path(path)) != stamp for path, stamp in seal.get("outside", {}).items()):
            return None
        for name, (expected, *stamp) in seal["files"].items():
            trusted = stamp[0] >= _TRUSTED_FROM_BYTES and _stamp(folder / name) == stamp
            if not trusted and file_digest(folder / name) != expected:
                return None
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return Entry(folder, seal["digest"])

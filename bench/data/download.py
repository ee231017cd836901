"""Files with a pinned address and checksum: found in `BENCH_DATA`, or downloaded into it."""

import gzip
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from zlib import error as zlib_error

from bench.data.dataset import data_root
from bench.errors import UserError


@dataclass(frozen=True)
class Remote:
    name: str
    """The file's name in its dataset's folder."""
    url: str
    sha256: str


def fetch(dataset: str, remotes: Iterable[Remote]) -> list[Path]:
    """Each file's checked path. One that is there as `<name>.gz` is used so: see `read_bytes`."""
    folder = data_root() / dataset
    return [_found(folder, remote) or _download(folder, remote) for remote in remotes]


def read_bytes(path: Path, size: int = -1) -> bytes:
    """A file's content or its first bytes, unpacked if its name ends in `.gz`."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            return stream.read(size)
    except (OSError, EOFError, zlib_error) as error:
        raise UserError(f"{path} cannot be read: {error}") from error


def _found(folder: Path, remote: Remote) -> Path | None:
    for path in (folder / remote.name, folder / f"{remote.name}.gz"):
        if path.exists():
            sha256 = hashlib.sha256(read_bytes(path)).hexdigest()
            if sha256 != remote.sha256:
                raise UserError(
                    f"{path} is not the expected file: its SHA-256 is {sha256}, not "
                    f"{remote.sha256}. Move it away, and it is downloaded from {remote.url}."
                )
            return path
    return None


def _download(folder: Path, remote: Remote) -> Path:
    import pooch

    try:
        pooch.retrieve(remote.url, f"sha256:{remote.sha256}", remote.name, folder)
    except (OSError, ValueError) as error:
        raise UserError(
            f"{remote.name} is not in {folder} and could not be downloaded there: {error}\n"
            f"Put a copy of {remote.url} in that folder, or set BENCH_DATA to a folder that "
            f"is writable or already holds {folder.name}/{remote.name}."
        ) from error
    return folder / remote.name

"""A prepared split on disk: flat tables that are appended to once and then memory-mapped.

Points are complex numbers, x + iy, so that turning one into an agent's frame is a product.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Points = NDArray[np.complex128]

# Rows worked on at a time, so that those of a long scene stay in the processor's cache.
BLOCK_ROWS = 2**16

COLUMNS = {
    # Every detection, in runs of consecutive steps of one agent.
    "detections": {"position": "c16", "confident": "?"},
    # The steps at which something is scored.
    "frames": dict.fromkeys(
        ("first", "size", "first_segment", "segments", "first_signal", "signals"), "i8"
    ),
    # The agents present in those frames: the ego, then the others by their distance from it.
    "members": {
        "position": "c16",
        "detection": "i8",
        "frame": "i8",
        "heading_rad": "f4",
        "confidence": "f4",
        "seen": "i4",
        "is_target": "?",
    },
    # The members that are targets, in the same order.
    "windows": {"member": "i8", "track": "i8"},
    "segments": {"middle": "c16", "half": "c8", "kind": "i1"},
    # For each frame, the signals whose state is known in it.
    "signals": {"stop": "c16", "heading_rad": "f4", "light": "i1"},
}
DTYPES = {name: np.dtype(list(columns.items()), align=True) for name, columns in COLUMNS.items()}


class TableWriter:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.rows = dict.fromkeys(DTYPES, 0)

    def append(self, table: str, **columns: NDArray[Any]) -> None:
        count = len(next(iter(columns.values())))
        with (self.folder / f"{table}.bin").open("ab") as stream:
            for begin in range(0, count, BLOCK_ROWS):
                # Zeroed, so that the padding between fields is the same in every copy of the file.
                rows = np.zeros(min(BLOCK_ROWS, count - begin), DTYPES[table])
                for name in COLUMNS[table]:
                    rows[name] = columns[name][begin : begin + BLOCK_ROWS]
                stream.write(rows.data)
        self.rows[table] += count


@dataclass(frozen=True)
class Tables:
    detections: NDArray[Any]
    frames: NDArray[Any]
    members: NDArray[Any]
    windows: NDArray[Any]
    segments: NDArray[Any]
    signals: NDArray[Any]

    @classmethod
    def open(cls, folder: Path) -> "Tables":
        return cls(
            **{name: mapped(folder / f"{name}.bin", dtype) for name, dtype in DTYPES.items()}
        )


def mapped(path: Path, dtype: np.dtype[Any]) -> NDArray[Any]:
    if not path.stat().st_size:
        return np.empty(0, dtype)
    # Indexing the memmap subclass costs several times as much as indexing a plain view of it.
    return np.asarray(np.memmap(path, dtype, "r"))


def as_points(xy: NDArray[Any]) -> Points:
    """[..., 2] to complex [...]."""
    return np.ascontiguousarray(xy, np.float64).view(np.complex128)[..., 0]


def starts(sizes: Integers) -> Integers:
    """Where each group begins, when groups of these sizes are laid end to end."""
    return np.cumsum(sizes) - sizes


def places(sizes: Integers) -> Integers:
    """Each row's place in its group: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(sizes.sum()) - np.repeat(starts(sizes), sizes)


def spread(total: int, count: int) -> Integers:
    """Up to `count` distinct indexes, evenly spread over `total`."""
    count = min(count, total)
    return (2 * np.arange(count) + 1) * total // (2 * count)

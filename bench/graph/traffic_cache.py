"""A least-recently-used cache under a call that repeats, worked out from reuse distances.

A line's reuse distance is the amount of other memory that was touched since its last use. Memory
is followed in pieces and not in lines, so the cost hardly grows with the size of the tensors.
"""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_WAYS = 16
# About what a runtime keeps in small, scattered objects.
_SCATTERED_BYTES = 384 << 10
_PIECES_IN_CACHE, _MOST_PIECES_IN_SWEEP = 32, 4096


class Sweep(NamedTuple):
    """One pass over a range of addresses. A kernel's sweeps advance together."""

    start: int
    size_bytes: int
    writes: bool = False


def spread(cache_bytes: int) -> float:
    """Sets fill unevenly: misses begin this share below a cache's size, and are sure as far above.

    Scattered lines fall into the sets at random. Long ranges fill them evenly but for their ends,
    which add about one way. An even ramp of this width has the variance of the two together.
    """
    variance_ways = min(_WAYS * _SCATTERED_BYTES / cache_bytes + 1, _WAYS)
    return sqrt(3 * variance_ways) / _WAYS


def miss_rate(distance_bytes: ArrayLike, cache_bytes: int) -> Floats:
    width = spread(cache_bytes)
    return np.interp(np.divide(distance_bytes, cache_bytes), (1 - width, 1 + width), (0, 1))


def missed_bytes(kernels: Sequence[Sequence[Sweep]], cache_bytes: int) -> Floats:
    """For each kernel, the bytes that miss when read, and those that miss when written."""
    ends = [(start, start + size) for sweeps in kernels for start, size, _ in sweeps]
    if not ends:
        return np.zeros((len(kernels), 2))
    longest = max(stop - start for start, stop in ends)
    piece_bytes = max(cache_bytes // _PIECES_IN_CACHE, longest // _MOST_PIECES_IN_SWEEP)
    edges = np.union1d(ends, np.arange(0, np.max(ends), piece_bytes))
    sizes = np.diff(edges)
    visits = [_visits(sweeps, edges) for sweeps in kernels]

    stack = np.empty(0, np.intp)
    missed = np.zeros((len(kernels), 2))
    depths = np.full(len(sizes), np.inf)
    # The first call only fills the cache.
    for number, (pieces, writes) in 2 * list(enumerate(visits)):
        own, depth = sizes[pieces], depths[pieces]
        held = np.flatnonzero(np.isfinite(depth))
        # What this kernel fetched from deeper down has pushed a piece on before its turn comes.
        overtaken = (depth > depth[held, None]) & (np.arange(len(pieces)) < held[:, None])
        depth[held] += overtaken @ own
        lost = own * miss_rate(depth, cache_bytes)
        missed[number] = lost[~writes].sum(), lost[writes].sum()

        depths[pieces] = np.inf
        stack = np.concatenate([pieces[::-1], stack[np.isfinite(depths[stack])]])
        below = np.cumsum(sizes[stack]) - sizes[stack] / 2
        kept = below < cache_bytes * (1 + spread(cache_bytes))
        depths[stack] = np.where(kept, below, np.inf)
        stack = stack[kept]
    return missed


def _visits(
    sweeps: Sequence[Sweep], edges: NDArray[np.int64]
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """The pieces in the order that a kernel first reaches them, and whether it does so to write."""
    spans = [np.arange(*edges.searchsorted((start, start + size))) for start, size, _ in sweeps]
    progress = [
        (edges[span] - s.start) / s.size_bytes for span, s in zip(spans, sweeps, strict=True)
    ]
    order = np.concatenate([[], *progress]).argsort(kind="stable")
    pieces = np.concatenate([np.empty(0, np.intp), *spans])[order]
    writes = np.repeat(np.array([s.writes for s in sweeps], bool), [*map(len, spans)])[order]
    first = np.sort(np.unique(pieces, return_index=True)[1])
    return pieces[first], writes[first]

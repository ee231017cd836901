"""Sorting rows by several columns, and finding where their runs begin."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def sort_order(*columns: NDArray[Any]) -> NDArray[np.int64]:
    """The stable order of the rows by the first column, then the second, and so on.

    `lexsort` misses the processor's cache at every row of a large table. Whole numbers that fit
    are packed into one, with the row's number last, and sorted as values several times as fast.
    """
    rows = len(columns[0])
    if rows and all(column.dtype.kind == "i" for column in columns):
        spans = [int(column.max()) - int(column.min()) + 1 for column in columns]
        if math.prod(spans) * rows < 2**63:
            key = np.zeros(rows, np.int64)
            for column, span in zip(columns, spans, strict=True):
                key *= span
                key += column
                key -= column.min()
            key *= rows
            key += np.arange(rows)
            key.sort()
            key %= rows
            return key
    return np.lexsort(columns[::-1])


def changes(*columns: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether each row differs from the one before in any column."""
    differs = np.zeros(len(columns[0]), np.bool_)
    differs[:1] = True
    for column in columns:
        differs[1:] |= column[1:] != column[:-1]
    return differs


def distinct(steps: NDArray[np.int64]) -> NDArray[np.int64]:
    """`np.unique` of whole numbers from 0. Where they are dense, counting beats its hash table."""
    is_dense = steps.max(initial=0) < len(steps)
    return np.flatnonzero(np.bincount(steps)) if is_dense else np.unique(steps)

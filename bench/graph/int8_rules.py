"""What INT8 conversion and quantisation-aware training must agree on."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from bench.errors import CaseError, unknown
from bench.graph.modules import lineage

LEVELS = 127
# A range ends at the largest value, or at HEADROOM times the 99.99th percentile if that is less.
# The headroom keeps a rare fast vehicle, which a plain percentile would clip.
TAIL_SHARE = 1e-4
HEADROOM = 1.5
# Keeps the scale positive for a tensor or channel that is all zero.
SMALLEST_RANGE = 1e-12
# Positive floats sort as their bits do. Without this many, they are bins at most 1.6% wide.
_BIN_BITS = 17


class Range:
    """The magnitude at which to clip a tensor, from its values over many calls."""

    def __init__(self) -> None:
        self.largest = 0.0
        self._counts = np.zeros(2 ** (31 - _BIN_BITS), np.int64)

    def add(self, values: NDArray[np.float32]) -> None:
        # Zeros are padding or a ReLU's floor, and lose nothing at any scale.
        sizes = np.abs(values[(values != 0) & np.isfinite(values)])
        self.largest = max(self.largest, float(sizes.max(initial=0)))
        self._counts += np.bincount(sizes.view(np.int32) >> _BIN_BITS, minlength=len(self._counts))

    @property
    def limit(self) -> float:
        if not self.largest:
            return 1.0
        up_to = np.cumsum(self._counts)
        tail_bin = np.searchsorted(up_to, up_to[-1] - int(TAIL_SHARE * up_to[-1]))
        percentile = float(np.int32((tail_bin + 1) << _BIN_BITS).view(np.float32))
        return max(min(self.largest, HEADROOM * percentile), SMALLEST_RANGE)


class Choice:
    """`float_modules`: patterns for modules left in float, and with `!`, for those forced to INT8.

    A pattern covers a module's children, and the last one that matches decides.
    """

    def __init__(self, patterns: Sequence[str], modules: Collection[str]) -> None:
        self._patterns = patterns
        for pattern in patterns:
            bare = pattern.removeprefix("!")
            if not any(fnmatchcase(module, bare) for module in modules):
                raise CaseError(f"float_modules: {unknown('module', bare, filter(None, modules))}")

    def _last_match(self, module: str) -> str | None:
        for pattern in reversed(self._patterns):
            if any(fnmatchcase(path, pattern.removeprefix("!")) for path in lineage(module)):
                return pattern
        return None

    def is_float(self, module: str) -> bool:
        return self._last_match(module) is not None and not self.is_forced(module)

    def is_forced(self, module: str) -> bool:
        return (self._last_match(module) or "").startswith("!")

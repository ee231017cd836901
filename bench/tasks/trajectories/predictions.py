"""A model's outputs in one form, whichever of the allowed shapes it returned."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.errors import CaseError
from bench.results.resampling import Floats
from bench.tasks.task import Outputs

# INT8 rounds each probability to 1 / 256.
SOFTMAX_ROUNDING = 0.05


def has_modes(shapes: list[tuple[int, ...]], future_shape: tuple[int, ...]) -> bool:
    """Whether outputs of these shapes are several modes; a `CaseError` if they are not allowed."""
    *agents, steps, _ = future_shape
    if shapes and shapes[0] == future_shape:
        return False
    if len(shapes) > 1 and shapes[1][:-1] == tuple(agents) and shapes[0] == (*shapes[1], steps, 2):
        return True
    lead = ", ".join(map(str, agents))
    raise CaseError(
        f"the model returned {' and '.join(str(list(shape)) for shape in shapes) or 'nothing'}. "
        f"This call needs [{lead}, {steps}, 2], or [{lead}, K, {steps}, 2] and logits [{lead}, K]."
    )


def modes_and_logits(
    outputs: Outputs, future_shape: tuple[int, ...]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """[agents, K, future, 2] and [agents, K]."""
    several = has_modes([output.shape for output in outputs], future_shape)
    modes = outputs[1].shape[-1] if several else 1
    points = outputs[0].reshape(-1, modes, *future_shape[-2:])
    return points, outputs[1].reshape(-1, modes) if several else np.zeros((len(points), 1))


@dataclass(frozen=True)
class Predictions:
    points: NDArray[Any]
    """[samples, K, future, 2]."""
    logits: NDArray[Any]

    def probability(self) -> Floats:
        logits = self.logits.astype(np.float64)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        probability: Floats = odds / odds.sum(axis=1, keepdims=True)
        return probability

    def logits_sum_to_one(self) -> bool:
        """As they do where the model ends in a softmax of its own."""
        off = np.abs(self.logits.sum(axis=1, dtype=np.float64) - 1)
        return bool(self.logits.min() >= 0 and off.max() < SOFTMAX_ROUNDING)

    def errors_m(self, future: NDArray[Any]) -> Floats:
        """[samples, K, future]."""
        offset = np.subtract(self.points, future[:, None], dtype=np.float64, order="C")
        distance: Floats = np.abs(offset.view(np.complex128)[..., 0])
        return distance

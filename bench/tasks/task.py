"""What the rest of the harness asks of a task. Everything here is numpy, apart from the loss."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from bench.config.recipe import Recipe
from bench.data.dataset import Dataset, SplitName
from bench.errors import CaseError, unknown

if TYPE_CHECKING:
    from torch import Tensor

    # It brings in pandas, which planning and the steps of a cost-only model do without.
    from bench.tasks.scores import Metric, Scores

Tensors = dict[str, NDArray[Any]]
Outputs = Sequence[NDArray[Any]]
BatchSize = int | Literal["scene"]


@dataclass(frozen=True)
class Needs:
    """What one model asks its task for."""

    inputs: tuple[str, ...]
    image_size: tuple[int, int] | None = None
    """Width and height, where the model has an `input_size`."""

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Needs":
        size = record["image_size"]
        return cls(tuple(record["inputs"]), size and (size[0], size[1]))


class Split(ABC):
    """One prepared split of one fold, read from disk as it is used."""

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """JSON for the run's record, with at least these keys.

        `samples`: how many are scored. `absent_inputs`: the inputs that the data cannot fill.
        `notes`: sentences for the user. `largest_call`: the most agents or images in a call.
        """

    @abstractmethod
    def batches(
        self,
        needs: Needs,
        size: int,
        rng: np.random.Generator,
        recipe: Recipe | None = None,
        only_slice: str | None = None,
    ) -> Iterator[tuple[Tensors, Tensors]]:
        """Endless random (inputs, targets) of about `size` samples; augmented if given a recipe.

        All randomness comes from `rng`, as each batch is drawn, so training can resume.
        """

    @abstractmethod
    def calls(self, needs: Needs) -> Iterator[Tensors]:
        """The inputs of every call that scoring takes, as deployed: a frame or an image each."""

    @abstractmethod
    def timing_calls(self, needs: Needs, batch: BatchSize, count: int) -> list[Tensors]:
        """Up to `count` calls on real inputs: the same frames, whatever the model needs."""

    @abstractmethod
    def score(
        self, needs: Needs, outputs: Iterable[Outputs], metric: "Metric | None" = None
    ) -> "Scores":
        """Score the outputs of `calls`, in their order. A wrong shape is a `CaseError`."""


class Task(ABC):
    """A task, bound to one dataset."""

    input_names: tuple[str, ...]
    pixel_inputs: ClassVar[tuple[str, ...]] = ()
    """Float inputs that hold exactly byte / 255, and so travel to the device as bytes."""
    objective: str
    default_batch: ClassVar[BatchSize]
    """With `scene`, calls vary in size and files are exported for a range of sizes."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    def needs(self, names: Sequence[str], image_size: tuple[int, int] | None) -> Needs:
        for name in names or ["(none)"]:
            if name not in self.input_names:
                problem = unknown("input", name, self.input_names)
                raise CaseError(
                    f"{problem} A model's input names choose its inputs; or give an `adapter`."
                )
        return Needs(tuple(names), image_size)

    @abstractmethod
    def model_arguments(self) -> dict[str, Any]:
        """Constructor arguments that follow the dataset, given to a model that names them."""

    @abstractmethod
    def train_batch_size(self, needs: Needs) -> int: ...

    @abstractmethod
    def prepare(self, fold: str, split: SplitName, folder: Path) -> None:
        """Read a split once and write it into the empty `folder`, in bounded memory."""

    def check_apart(self, folders: Mapping[SplitName, Path]) -> None:  # noqa: B027
        """Raise a `UserError` if a fold's prepared splits, train first, share their samples."""

    @abstractmethod
    def open(self, folder: Path) -> Split: ...

    @abstractmethod
    def call_size(self, needs: Needs, inputs: Tensors) -> int:
        """The agents or images in one call."""

    @abstractmethod
    def loss(self, outputs: Sequence["Tensor"], targets: dict[str, "Tensor"]) -> "Tensor":
        """The loss for a model that brings none."""

    @abstractmethod
    def error(self, outputs: Outputs, targets: Tensors) -> float:
        """The error of one of `batches`; lower is better. It chooses the checkpoint."""

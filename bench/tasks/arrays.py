"""The task for ready-made arrays: the model's first output is compared with the truth."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bench.config.recipe import Recipe
from bench.data.arrays import Arrays
from bench.data.dataset import SplitName
from bench.data.supplied import FLOAT32_REACH_M
from bench.errors import CaseError, UserError, unknown
from bench.files import read_json, write_json
from bench.tasks.scores import Metric, Scores, summarise, users_metric
from bench.tasks.task import BatchSize, Needs, Outputs, Split, Task, Tensors
from bench.tasks.trajectories.predictions import Predictions, modes_and_logits
from bench.tasks.trajectories.scoring import Tally

if TYPE_CHECKING:
    from torch import Tensor

_OBJECTIVES = {"values": "mae", "classes": "top1", "trajectories": "ade"}


class ArrayTask(Task):
    default_batch = 1
    dataset: Arrays

    def __init__(self, dataset: Arrays) -> None:
        super().__init__(dataset)
        names = dataset.names()
        for name in filter(None, (dataset.truth, dataset.track)):
            if name not in names:
                raise UserError(f"{dataset.test.name}: {unknown('array', name, names)}")
        self.input_names = tuple(
            name for name in names if name not in (dataset.truth, dataset.track)
        )
        self.objective = _OBJECTIVES[dataset.holds]

    def model_arguments(self) -> dict[str, Any]:
        return {}

    def train_batch_size(self, needs: Needs) -> int:
        return 64

    def prepare(self, fold: str, split: SplitName, folder: Path) -> None:
        rows: dict[str, int] = {}
        where = getattr(self.dataset, split)
        for name, array in self.dataset.read(fold, split):
            if name == self.dataset.track:
                array = np.unique(np.atleast_1d(array), axis=0, return_inverse=True)[1].ravel()
            elif array.dtype.kind not in "fiub" or not np.isfinite(array).all():
                raise UserError(f"{where}: '{name}' holds something other than finite numbers.")
            if name == self.dataset.truth and array.size:
                self._check_truth(array, where)
            # numpy's default is double precision, which no model here takes.
            np.save(
                folder / f"{len(rows)}.npy", array.astype("f4") if array.dtype == "f8" else array
            )
            rows[name] = len(array) if array.ndim else 0
        if len(set(rows.values())) > 1 or 0 in rows.values():
            raise UserError(f"{where}: every array needs one row per sample, but they have {rows}.")
        write_json(folder / "names.json", list(rows))

    def _check_truth(self, truth: NDArray[Any], where: Path) -> None:
        holds = self.dataset.holds
        if holds == "classes" and (truth.ndim != 1 or (truth % 1 != 0).any() or truth.min() < 0):
            raise UserError(f"{where}: classes are one whole number per sample, from 0.")
        if holds == "trajectories" and (truth.ndim != 3 or truth.shape[2] != 2):
            raise UserError(
                f"{where}: trajectories are [samples, steps, 2], not {list(truth.shape)}."
            )
        if holds == "trajectories" and np.abs(truth).max() > FLOAT32_REACH_M:
            raise UserError(
                f"{where}: positions are too large for a model's float32 to keep centimetres. "
                "Subtract an origin from each sample."
            )

    def open(self, folder: Path) -> "ArraySplit":
        return ArraySplit(self.dataset, folder)

    def call_size(self, needs: Needs, inputs: Tensors) -> int:
        return len(next(iter(inputs.values())))

    def loss(self, outputs: Sequence["Tensor"], targets: dict[str, "Tensor"]) -> "Tensor":
        from torch.nn import functional

        from bench.tasks.trajectories.loss import default_loss

        truth = targets["truth"]
        if self.dataset.holds == "classes":
            return functional.cross_entropy(outputs[0], truth.long())
        if self.dataset.holds == "trajectories":
            return default_loss(outputs, truth, truth.new_ones(truth.shape[:2]))
        return functional.l1_loss(_shaped_as(outputs[0], truth), truth.float())

    def error(self, outputs: Outputs, targets: Tensors) -> float:
        score = float(_scores(self.dataset, outputs, targets["truth"])[self.objective].mean())
        return 1 - score if self.objective == "top1" else score


class ArraySplit(Split):
    def __init__(self, dataset: Arrays, folder: Path) -> None:
        self.dataset = dataset
        self.arrays = {
            name: np.load(folder / f"{number}.npy", mmap_mode="r")
            for number, name in enumerate(read_json(folder / "names.json"))
        }
        self.truth = self.arrays[dataset.truth]

    def facts(self) -> dict[str, Any]:
        return {"samples": len(self.truth), "absent_inputs": [], "notes": [], "largest_call": 1}

    def _inputs(self, needs: Needs, rows: NDArray[Any]) -> Tensors:
        return {name: np.asarray(self.arrays[name][rows]) for name in needs.inputs}

    def batches(
        self,
        needs: Needs,
        size: int,
        rng: np.random.Generator,
        recipe: Recipe | None = None,
        only_slice: str | None = None,
    ) -> Iterator[tuple[Tensors, Tensors]]:
        if only_slice:
            raise CaseError("ready-made arrays have no slices to calibrate on")
        while True:
            rows = rng.integers(len(self.truth), size=size)
            yield self._inputs(needs, rows), {"truth": np.asarray(self.truth[rows])}

    def calls(self, needs: Needs) -> Iterator[Tensors]:
        return (self._inputs(needs, np.array([row])) for row in range(len(self.truth)))

    def timing_calls(self, needs: Needs, batch: BatchSize, count: int) -> list[Tensors]:
        rows = np.linspace(0, len(self.truth) - 1, count * int(batch)).round().astype(int)
        return [self._inputs(needs, some) for some in rows.reshape(count, -1)]

    def score(
        self, needs: Needs, outputs: Iterable[Outputs], metric: Metric | None = None
    ) -> Scores:
        # A model that ends in `squeeze()` gives a bare number for its one row.
        calls = (map(np.atleast_1d, call) for call in outputs)
        joined = [np.concatenate(parts) for parts in zip(*calls, strict=True)]
        totals = _scores(self.dataset, joined, self.truth, metric)
        if metric and "metric" not in totals:
            totals["metric"] = users_metric(
                metric, joined[0], np.asarray(self.truth), len(self.truth)
            )
        track = (
            self.arrays[self.dataset.track] if self.dataset.track else np.arange(len(self.truth))
        )
        scores = summarise(track, totals, {})
        if self.dataset.holds == "trajectories":
            scores.columns["k"] = modes_and_logits(joined, self.truth.shape)[1].shape[1]
        return scores


def _scores(
    dataset: Arrays, outputs: Outputs, truth: NDArray[Any], metric: Metric | None = None
) -> dict[str, NDArray[Any]]:
    if dataset.holds == "trajectories":
        tally = Tally(metric)
        tally.add(Predictions(*modes_and_logits(outputs, truth.shape)), truth)
        return tally.means()
    if dataset.holds == "values":
        error = np.abs(_shaped_as(outputs[0], truth).astype(np.float64) - truth)
        return {"mae": error.reshape(len(truth), -1).mean(axis=1)}
    if outputs[0].ndim != 2 or len(outputs[0]) != len(truth) or outputs[0].shape[1] <= truth.max():
        raise CaseError(
            f"classes need logits [samples, classes]; the model gave {outputs[0].shape}"
        )
    return {"top1": outputs[0].argmax(axis=1) == truth}


def _shaped_as(output: Any, truth: Any) -> Any:
    """[n, 1] stands for [n]. Any other difference would broadcast into a wrong figure."""
    if [n for n in output.shape if n != 1] != [n for n in truth.shape if n != 1]:
        raise CaseError(f"the model gave {list(output.shape)} for a truth of {list(truth.shape)}")
    return output.reshape(truth.shape)

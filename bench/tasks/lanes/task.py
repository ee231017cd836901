"""The lanes task and its prepared splits."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bench.config.recipe import Recipe
from bench.data.dataset import SplitName
from bench.data.lanes.frame import Labels, LaneDataset
from bench.errors import CaseError, UserError
from bench.tasks.lanes.decode import decode
from bench.tasks.lanes.scoring import image_error, score_masks
from bench.tasks.lanes.store import Frames, write_frames
from bench.tasks.lanes.targets import TARGET_ROWS, pixels, sample
from bench.tasks.scores import Metric, Scores
from bench.tasks.task import BatchSize, Needs, Outputs, Split, Task, Tensors

if TYPE_CHECKING:
    from torch import Tensor

TRAIN_BATCH_SIZE = 8
# Images are large and a network's time hardly depends on which it sees, so a few are replayed.
MOST_TIMING_IMAGES = 32
# Checkpoints are compared by TuSimple's rule, in TuSimple's pixels.
CHECKPOINT_SIZE = (1280, 720)
# Somewhere, a mask of probabilities is under this.
BACKGROUND_PROBABILITY = 0.05


class LaneTask(Task):
    input_names = ("image",)
    pixel_inputs = ("image",)
    objective = "lane_accuracy"
    default_batch = 1
    dataset: LaneDataset

    def model_arguments(self) -> dict[str, Any]:
        return {"lanes": self.dataset.lanes}

    def train_batch_size(self, needs: Needs) -> int:
        return TRAIN_BATCH_SIZE

    def prepare(self, fold: str, split: SplitName, folder: Path) -> None:
        write_frames(folder, self.dataset.read(fold, split), self.dataset.notes(split))

    def open(self, folder: Path) -> "LaneSplit":
        return LaneSplit(Frames(folder), self.dataset)

    def call_size(self, needs: Needs, inputs: Tensors) -> int:
        return len(inputs["image"])

    def loss(self, outputs: Sequence["Tensor"], targets: dict[str, "Tensor"]) -> "Tensor":
        from bench.tasks.lanes.loss import lane_loss

        _check_shape(outputs[0].shape, len(targets["lane_x"]), self.dataset.lanes)
        return lane_loss(outputs[0], targets["lane_x"], targets["lane_span"])

    def error(self, outputs: Outputs, targets: Tensors) -> float:
        _check_shape(outputs[0].shape, len(targets["lane_x"]), self.dataset.lanes)
        if not np.isfinite(outputs[0]).all():
            return np.inf
        width, height = CHECKPOINT_SIZE
        rows = TARGET_ROWS * height
        top, bottom = np.split(targets["lane_span"], 2, axis=2)
        labelled = (top < TARGET_ROWS) & (bottom > TARGET_ROWS)
        truths = np.where(labelled, targets["lane_x"] * width, np.nan)
        errors = [
            image_error(
                decode(logits, rows, CHECKPOINT_SIZE),
                Labels(CHECKPOINT_SIZE, rows, xs[seen.any(axis=1)]),
            )
            for logits, xs, seen in zip(outputs[0], truths, labelled, strict=True)
        ]
        return float(np.mean(errors))


class LaneSplit(Split):
    def __init__(self, frames: Frames, dataset: LaneDataset) -> None:
        self.frames = frames
        self.dataset = dataset

    def facts(self) -> dict[str, Any]:
        return {
            "samples": len(self.frames),
            "clips": int(self.frames.clips.max()) + 1,
            "absent_inputs": [],
            "notes": self.frames.notes,
            "largest_call": 1,
        }

    def batches(
        self,
        needs: Needs,
        size: int,
        rng: np.random.Generator,
        recipe: Recipe | None = None,
        only_slice: str | None = None,
    ) -> Iterator[tuple[Tensors, Tensors]]:
        pool = self._in_slice(only_slice) if only_slice else np.arange(len(self.frames))
        augment = rng if recipe and recipe.augment else None
        frames, image_size = self.frames, self._image_size(needs)
        while True:
            samples = [
                sample(frames.image(i), frames.labels(i), image_size, self.dataset.lanes, augment)
                for i in rng.choice(pool, size, replace=size > len(pool))
            ]
            images, lane_x, lane_span = zip(*samples, strict=True)
            targets = {"lane_x": lane_x, "lane_span": lane_span}
            yield _inputs(images), {k: np.array(v, np.float32) for k, v in targets.items()}

    def calls(self, needs: Needs) -> Iterator[Tensors]:
        return (self._call(needs, [index]) for index in range(len(self.frames)))

    def timing_calls(self, needs: Needs, batch: BatchSize, count: int) -> list[Tensors]:
        images = 1 if batch == "scene" else batch
        calls = max(1, min(count, min(MOST_TIMING_IMAGES, len(self.frames)) // images))
        spread = np.arange(calls * images) * len(self.frames) // (calls * images)
        return [self._call(needs, indexes) for indexes in spread.reshape(calls, images)]

    def score(
        self, needs: Needs, outputs: Iterable[Outputs], metric: Metric | None = None
    ) -> Scores:
        def masks() -> Iterator[NDArray[Any]]:
            lowest, highest = np.inf, -np.inf
            for number, (logits, *_) in enumerate(outputs, start=1):
                _check_shape(logits.shape, 1, self.dataset.lanes)
                if not np.isfinite(logits).all():
                    raise CaseError(f"The model's masks for image {number} hold NaN or infinity.")
                lowest, highest = min(lowest, logits.min()), max(highest, logits.max())
                yield logits[0]
            # As logits, these would put a lane in every row of every mask.
            if 0 <= lowest < BACKGROUND_PROBABILITY < highest <= 1:
                raise CaseError(
                    "The model's masks all lie between 0 and 1, and logits are needed. "
                    "Leave out its last sigmoid or softmax, or undo it in an `adapter`."
                )

        return score_masks(self.frames, masks(), metric)

    def _image_size(self, needs: Needs) -> tuple[int, int]:
        return needs.image_size or self.dataset.size

    def _call(self, needs: Needs, indexes: Iterable[int]) -> Tensors:
        return _inputs([pixels(self.frames.image(i), self._image_size(needs)) for i in indexes])

    def _in_slice(self, wanted: str) -> NDArray[np.intp]:
        slices = self.frames.slices
        name, _, value = (part.strip() for part in wanted.partition("="))
        if name not in slices or value not in slices[name]:
            valid = sorted(f"{key}={one}" for key in slices for one in set(slices[key]))
            raise UserError(f"No image is in the slice '{wanted}'. There are {', '.join(valid)}.")
        return np.flatnonzero(slices[name] == value)


def _inputs(images: Sequence[NDArray[np.uint8]]) -> Tensors:
    return {"image": np.array(images, np.float32, order="C") / np.float32(255)}


def _check_shape(shape: Sequence[int], images: int, lanes: int) -> None:
    if len(shape) != 4 or tuple(shape[:2]) != (images, lanes) or min(shape[2:]) < 2:
        raise CaseError(
            f"The model returned {list(shape)}, not mask logits [{images}, {lanes}, height, width]."
            " There is no background mask, and the dataset's `lanes` sets the number of masks."
        )

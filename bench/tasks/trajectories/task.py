"""The trajectory task, as the rest of the harness sees it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.data.dataset import SplitName
from bench.data.scene import TrajectoryDataset
from bench.data.supplied import Globbed
from bench.errors import UserError
from bench.files import write_json
from bench.tasks.task import Needs, Outputs, Task, Tensors
from bench.tasks.trajectories.inputs import BUILT_BY, Agents, takes_scenes
from bench.tasks.trajectories.leaks import shared_windows
from bench.tasks.trajectories.predictions import Predictions, modes_and_logits
from bench.tasks.trajectories.prepare import write_split
from bench.tasks.trajectories.split import RECORD, TrajectorySplit
from bench.tasks.trajectories.tables import Tables, as_points, spread

if TYPE_CHECKING:
    from torch import Tensor

# Enough to rank a few dozen choices of one number, and a bound on the cost for a large split.
SMOOTHING_WINDOWS = 10_000
LENGTH_OPTIONS = {"road": "road_segments", "signals": "signals"}


class TrajectoryTask(Task):
    input_names = tuple(BUILT_BY)
    objective = "ade"
    default_batch = "scene"
    dataset: TrajectoryDataset

    @cached_property
    def _lengths(self) -> dict[str, int]:
        return {LENGTH_OPTIONS[name]: 1 for name in self.dataset.lacks()}

    def __getstate__(self) -> dict[str, Any]:
        """`lacks` may look for files, which neither a dry run nor a cluster's worker need have."""
        return {**vars(self), "_lengths": self._lengths}

    def model_arguments(self) -> dict[str, Any]:
        return {name: getattr(self.dataset, name) for name in ("observed", "future", "hz")}

    def train_batch_size(self, needs: Needs) -> int:
        # A scene brings its other agents and its padding with it, so a step costs about the same.
        return 128 if takes_scenes(needs.inputs) else 256

    def prepare(self, fold: str, split: SplitName, folder: Path) -> None:
        facts, labels = write_split(self.dataset, fold, split, folder)
        tables = Tables.open(folder)
        largest_call = int(tables.frames["size"].max())
        filled = {
            ("neighbours", "neighbours_mask", "scene_edges"): largest_call > 1,
            ("road", "road_mask"): len(tables.segments),
            ("signals", "signals_mask"): len(tables.signals),
        }
        facts |= {
            "frames": len(tables.frames),
            "largest_call": largest_call,
            "absent_inputs": [name for names, has in filled.items() if not has for name in names],
            "best_velocity_steps": smoothing_steps(tables, self.dataset),
        }
        write_json(folder / RECORD, {"facts": facts, "labels": labels})

    def check_apart(self, folders: Mapping[SplitName, Path]) -> None:
        # Other datasets make their own splits, and a simulator may well repeat itself.
        if not isinstance(self.dataset, Globbed) or self.dataset.simulated:
            return
        for seen, scored in combinations(folders, 2):
            tables = Tables.open(folders[seen]), Tables.open(folders[scored])
            shared, tried = shared_windows(*tables, self.dataset)
            if shared:
                raise UserError(
                    f"dataset '{self.dataset.name}': {shared:,} of {tried:,} `{scored}` windows "
                    f"are also in `{seen}`, to the millimetre, so scores would leak. Give each "
                    "split recordings of its own; overlapping clips of `tracks` need `join_clips`. "
                    "If a simulator repeats these paths, set `simulated: true`."
                )

    def open(self, folder: Path) -> TrajectorySplit:
        return TrajectorySplit(self.dataset.model_copy(update=self._lengths), folder)

    def call_size(self, needs: Needs, inputs: Tensors) -> int:
        return int(next(iter(inputs.values())).shape[int(takes_scenes(needs.inputs))])

    def loss(self, outputs: Sequence["Tensor"], targets: dict[str, "Tensor"]) -> "Tensor":
        from bench.tasks.trajectories.loss import default_loss

        return default_loss(outputs, targets["future"], targets["future_mask"])

    def error(self, outputs: Outputs, targets: Tensors) -> float:
        """The mean of ADE and minADE, so that neither the modes nor their ranking is neglected."""
        future = targets["future"]
        predictions = Predictions(*modes_and_logits(outputs, future.shape))
        mask = targets["future_mask"].reshape(-1, 1, self.dataset.future)
        total_m = (predictions.errors_m(future.reshape(len(mask), -1, 2)) * mask).sum(axis=2)
        top_m = total_m[np.arange(len(mask)), predictions.logits.argmax(axis=1)]
        return float((top_m + total_m.min(axis=1)).sum() / 2 / max(mask.sum(), 1))


def smoothing_steps(tables: Tables, dataset: TrajectoryDataset) -> int:
    """Over how many steps an averaged velocity has the lowest ADE. 1 is constant velocity."""
    members = tables.windows["member"][spread(len(tables.windows), SMOOTHING_WINDOWS)]
    targets = Agents(tables, dataset, members)
    history, future = as_points(targets.history[0]), as_points(targets.future[0])
    ahead = np.arange(1, dataset.future + 1)
    ade = [
        np.abs(future + history[:, -1 - steps, None] / steps * ahead).mean()
        for steps in range(1, dataset.observed)
    ]
    # To a tenth of a millimetre, so that rounding alone never prefers more steps.
    return int(np.argmax(ade <= np.min(ade) + 1e-4)) + 1

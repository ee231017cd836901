"""A prepared split: training batches, the calls of a deployment, and their scores."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.config.recipe import Recipe
from bench.data.scene import TrajectoryDataset
from bench.errors import CaseError, UserError, unknown
from bench.files import read_json
from bench.tasks.scores import Metric, Scores
from bench.tasks.task import BatchSize, Needs, Outputs, Split, Tensors
from bench.tasks.trajectories.examples import Candidate, attention, examples, worth_keeping
from bench.tasks.trajectories.inputs import EDGE_RADIUS_M, Agents, Distortion, takes_scenes
from bench.tasks.trajectories.labels import read_labels
from bench.tasks.trajectories.predictions import Predictions, modes_and_logits
from bench.tasks.trajectories.scoring import Slices, Tally
from bench.tasks.trajectories.slices import VALUES, slice_codes
from bench.tasks.trajectories.tables import Integers, Tables, places, spread, starts

RECORD = "split.json"
# Agents whose inputs or errors are worked out together.
BULK = 2048
LARGEST_SCALE = 1.25


class TrajectorySplit(Split):
    def __init__(self, dataset: TrajectoryDataset, folder: Path) -> None:
        self.dataset = dataset
        self.tables = Tables.open(folder)
        record = read_json(folder / RECORD)
        self._facts: dict[str, Any] = record["facts"]
        self._labels = read_labels(folder, record["labels"])

    def facts(self) -> dict[str, Any]:
        return deepcopy(self._facts)

    def batches(
        self,
        needs: Needs,
        size: int,
        rng: np.random.Generator,
        recipe: Recipe | None = None,
        only_slice: str | None = None,
    ) -> Iterator[tuple[Tensors, Tensors]]:
        pool = self.tables.windows["member"]
        if only_slice:
            pool = pool[self._in_slice(only_slice)]
        whole_scenes = takes_scenes(needs.inputs)
        if whole_scenes:
            frames = np.arange(len(self.tables.frames))
            if only_slice:
                frames = np.unique(self.tables.members["frame"][pool])
            pool, size = frames, max(round(size * len(frames) / len(pool)), 1)
        while True:
            drawn = pool[rng.integers(len(pool), size=size)]
            members, sizes = self._members(drawn) if whole_scenes else (drawn, np.ones_like(drawn))
            distortion = self._distortion(sizes, rng, recipe) if recipe else None
            agents = Agents(self.tables, self.dataset, members, sizes, distortion)
            inputs = agents.inputs(needs.inputs)
            targets: Tensors = dict(zip(("future", "future_mask"), agents.future, strict=True))
            if whole_scenes:
                inputs, targets = _padded(inputs, sizes), _padded(targets, sizes)
            yield inputs, targets

    def calls(self, needs: Needs) -> Iterator[Tensors]:
        for frames in self._bulks():
            yield from _calls(needs, Agents(self.tables, self.dataset, *self._members(frames)))

    def timing_calls(self, needs: Needs, batch: BatchSize, count: int) -> list[Tensors]:
        """Built one at a time, as in a vehicle."""
        size = self.tables.frames["size"]
        if batch == "scene":
            frames = spread(len(size), count)[:, None]
            crowds = (Agents(self.tables, self.dataset, *self._members(one)) for one in frames)
        else:
            pool = np.flatnonzero(size >= (batch if batch <= size.max() else np.median(size)))
            crowds = (
                self._crowd(pool.take(first + np.arange(batch), mode="wrap"), batch)
                for first in spread(len(pool), count)
            )
        return [call for agents in crowds for call in _calls(needs, agents)]

    def score(
        self, needs: Needs, outputs: Iterable[Outputs], metric: Metric | None = None
    ) -> Scores:
        tally, candidates = Tally(metric), []
        track, done = self.tables.windows["track"], 0
        for members, sizes, calls, predictions in self._answers(needs, iter(outputs)):
            places_in_bulk = np.flatnonzero(self.tables.members["is_target"][members])
            targets = Agents(self.tables, self.dataset, members[places_in_bulk])
            points, logits = (x[places_in_bulk] for x in (predictions.points, predictions.logits))
            ade = tally.add(Predictions(points, logits), targets.future[0])
            windows = done + np.arange(len(ade))
            done += len(ade)

            call = np.repeat(np.arange(len(sizes)), sizes)[places_in_bulk]
            agent = places(sizes)[places_in_bulk]
            candidates += [
                Candidate(
                    int(windows[row]),
                    int(track[windows[row]]),
                    float(ade[row]),
                    Predictions(points[[row]], logits[[row]]),
                    attention(calls[call[row]], agent[row]),
                )
                for row in worth_keeping(windows, track[windows], ade, len(track))
            ]
        manoeuvre = self._own_slices["turning"][0]
        scores = tally.scores(track, self._slices(), manoeuvre, self.dataset.hz)
        scores.columns["unscored_agents_pct"] = self._facts["unscored_agents_pct"]
        median_m = float(np.median(tally.column("ade")))
        scores.details["examples"] = examples(
            candidates, median_m, lambda window: self._targets(slice(window, window + 1))
        )
        return scores

    def _answers(
        self, needs: Needs, outputs: Iterator[Outputs]
    ) -> Iterator[tuple[Integers, Integers, list[Outputs], Predictions]]:
        """For each bulk of frames: its members, its sizes, and their checked outputs."""
        expected = f"the split has {len(self.tables.frames)} calls, and the outputs are of"
        lead = (1,) if takes_scenes(needs.inputs) else ()
        mode_counts = set()
        for frames in self._bulks():
            members, sizes = self._members(frames)
            calls = [call for _, call in zip(frames, outputs, strict=False)]
            if len(calls) < len(frames):
                raise CaseError(f"{expected} {frames[0] + len(calls)}.")
            answers = [
                modes_and_logits(call, (*lead, size, self.dataset.future, 2))
                for call, size in zip(calls, sizes.tolist(), strict=True)
            ]
            mode_counts |= {logits.shape[1] for _, logits in answers}
            if len(mode_counts) > 1:
                raise CaseError(
                    f"the number of modes differs between calls: {sorted(mode_counts)}."
                )
            points, logits = map(np.concatenate, zip(*answers, strict=True))
            if not (np.isfinite(points).all() and np.isfinite(logits).all()):
                raise CaseError("the model's outputs hold NaN or infinity.")
            yield members, sizes, calls, Predictions(points, logits)
        if next(outputs, None) is not None:
            raise CaseError(f"{expected} more.")

    def _bulks(self) -> Iterator[Integers]:
        """Every frame, in runs of about `BULK` agents."""
        first = self.tables.frames["first"]
        cuts = np.flatnonzero(np.diff(first // BULK)) + 1
        return (np.arange(*ends) for ends in pairwise([0, *cuts.tolist(), len(first)]))

    def _members(self, frames: Integers) -> tuple[Integers, Integers]:
        first, sizes = self.tables.frames["first"][frames], self.tables.frames["size"][frames]
        return np.repeat(first, sizes) + places(sizes), sizes

    def _targets(self, windows: slice) -> Agents:
        return Agents(self.tables, self.dataset, self.tables.windows["member"][windows])

    def _crowd(self, frames: Integers, agents: int) -> Agents:
        """One scene of the first `agents` of these frames, which stand apart side by side."""
        needed = np.searchsorted(np.cumsum(self.tables.frames["size"][frames]), agents) + 1
        members, sizes = self._members(frames[:needed])
        position, first = self.tables.members["position"][members], starts(sizes)
        ego = position[first]
        reach_m = np.maximum.reduceat(np.abs(position - np.repeat(ego, sizes)), first)
        # A metre over the radius, so that no edge joins two frames.
        apart_m = reach_m[:-1] + reach_m[1:] + EDGE_RADIUS_M + 1
        shift = np.repeat(ego[0] - ego + 1j * np.cumsum(np.r_[0, apart_m]), sizes)
        size = np.array([agents])
        return Agents(self.tables, self.dataset, members[:agents], size, shift=shift[:agents])

    def _distortion(self, sizes: Integers, rng: np.random.Generator, recipe: Recipe) -> Distortion:
        flip, scale, noise = np.repeat(rng.random((3, len(sizes)), np.float32), sizes, axis=1)
        noise = np.maximum(noise - (1 - recipe.noisy_share), 0) / recipe.noisy_share
        # Lanes have real widths and stop lines real distances, so a world with a map is not scaled.
        scalable = recipe.augment and not (len(self.tables.segments) or len(self.tables.signals))
        return Distortion(
            side=np.where(recipe.augment & (flip < 0.5), np.float32(-1), np.float32(1)),
            scale=(LARGEST_SCALE if scalable else 1.0) ** (2 * scale - 1),
            noise_m=recipe.input_noise_m * noise,
            rng=rng,
        )

    @cached_property
    def _own_slices(self) -> Slices:
        begins = range(0, len(self.tables.windows), BULK)
        parts = [slice_codes(self._targets(slice(begin, begin + BULK))) for begin in begins]
        return {
            name: (np.concatenate([part[name] for part in parts]), values)
            for name, values in VALUES.items()
        }

    def _slices(self) -> Slices:
        return {**self._own_slices, **self._labels}

    def _in_slice(self, only_slice: str) -> NDArray[np.bool_]:
        name, _, value = (part.strip() for part in only_slice.partition("="))
        slices = self._slices()
        if name not in slices:
            raise UserError(f"'{only_slice}': {unknown('slice', name, slices)}")
        codes, texts = slices[name]
        present = [texts[code] for code in np.unique(codes)]
        if value not in present:
            raise UserError(f"'{only_slice}': {unknown(f'value of {name}', value, present)}")
        chosen: NDArray[np.bool_] = codes == texts.index(value)
        return chosen


def _calls(needs: Needs, agents: Agents) -> Iterator[Tensors]:
    """A call for each scene of `agents`."""
    inputs = agents.inputs(needs.inputs)
    lead = np.newaxis if takes_scenes(needs.inputs) else ...
    for begin, end in pairwise([0, *np.cumsum(agents.sizes).tolist()]):
        call = {name: tensor[begin:end][lead] for name, tensor in inputs.items()}
        if (edges := call.get("scene_edges")) is not None:
            degree = max(int((edges >= 0).any(axis=1).sum()), 1)
            call["scene_edges"] = edges[..., :degree].copy()
        yield call


def _padded(tensors: Tensors, sizes: Integers) -> Tensors:
    """From a row per agent to [scenes, the largest size, ...]."""
    present = np.arange(sizes.max()) < sizes[:, None]
    padded = {}
    for name, tensor in tensors.items():
        fill = -1 if name == "scene_edges" else 0
        padded[name] = np.full((*present.shape, *tensor.shape[1:]), fill, tensor.dtype)
        padded[name][present] = tensor
    return padded

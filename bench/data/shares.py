"""Sharing recordings out between the splits."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np
from pydantic import Field, model_validator

from bench.config.base import Section
from bench.data.dataset import SPLITS, SplitName
from bench.data.ordering import distinct
from bench.data.recordings import only
from bench.data.scene import Scene

# A scene is cut in time only if each part is this many windows long; a cut loses about one.
WINDOWS_PER_PART = 2


class Shares(Section):
    """How much of the data each split gets."""

    train: float = Field(0, ge=0, lt=1)
    val: float = Field(0, ge=0, lt=1)
    test: float = Field(gt=0, le=1)

    @model_validator(mode="after")
    def _whole(self) -> "Shares":
        total = self.train + self.val + self.test
        if not math.isclose(total, 1):
            raise ValueError(f"train, val and test add up to {total:g}; they must add up to 1")
        return self

    def given(self) -> dict[SplitName, float]:
        return {split: getattr(self, split) for split in SPLITS if getattr(self, split)}


def share_of(
    scenes: Iterable[Scene], split: SplitName, asked: Shares, window_steps: int
) -> Iterator[Scene]:
    """A long scene is cut in time, in the order train, val, test. A short one goes whole."""
    shares = asked.given()
    place, edges = list(shares).index(split), np.cumsum([0, *shares.values()])
    shortest = WINDOWS_PER_PART * window_steps / min(shares.values())
    dealt = dict.fromkeys(shares, 0)
    # Where scenes are too few to reach every split whole, they are cut however short.
    rest = iter(scenes)
    head = list(islice(rest, len(shares)))
    for scene in chain(head, rest):
        steps = distinct(scene.step)
        if len(steps) >= shortest or len(head) < len(shares):
            first, end = np.round(edges[place : place + 2] * len(steps)).astype(int)
            if first < end:
                part = only(scene, (scene.step >= steps[first]) & (scene.step <= steps[end - 1]))
                yield replace(part, step=part.step - steps[first])
        else:
            emptiest = min(reversed(shares), key=lambda name: dealt[name] / shares[name])
            dealt[emptiest] += 1
            if emptiest == split:
                yield scene

"""Whether a model's reading depends on the company that it is timed in.

    python -m benchmarks.neighbours [RUNS]

Both parts use MLPs whose weights fill a cache, since those suffer most from a neighbour's turn.
"""

import itertools
import math
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from torch import nn

from bench.config.profile import Profile
from bench.device.intervals import estimate
from bench.measure.session import connect
from bench.results.timing import timings
from benchmarks.nightly_alarms import noisy
from tests.measure.subjects import exported, measure, random_calls, subject

MOST_GAP, FEWEST_TIES = 0.1, 0.9


def twins(folder, count, width, layers, rows):
    """MLPs that differ only in their weights."""
    folder.mkdir()
    calls = random_calls(folder / "calls", (1, rows, width))

    def mlp():
        return nn.Sequential(
            *(layer for _ in range(layers) for layer in (nn.Linear(width, width), nn.ReLU()))
        )

    return [subject(exported(folder / f"twin-{n}", mlp(), calls), calls) for n in range(count)]


def in_company(device, folder, runs):
    """8 MiB of weights at batch 1, among five others and alone, taken in turns."""
    group = twins(folder, 6, width=512, layers=8, rows=1)

    def log_p50(subjects):
        result = measure(device, subjects, folder, passes="latency")[group[0].case]
        return math.log(result.columns["latency_p50_ms"])

    gap = estimate([log_p50(group) - log_p50(group[:1]) for _ in range(runs)])
    print(
        f"p50 in a group against alone: {math.expm1(gap.centre):+.1%} ± {gap.half_width():.1%} "
        f"(target {MOST_GAP:.0%})"
    )
    return abs(math.expm1(gap.centre)) <= MOST_GAP


def against_twins(device, folder, runs):
    """1.25 MiB of weights, timed as briefly as the nightly gate's first look, beside bursts."""
    group, ratios = twins(folder, 4, width=128, layers=20, rows=91), []
    with noisy():
        for _ in range(runs):
            found = measure(device, group, folder, passes="latency", time_s=0.25, tail_time_s=0.1)
            timed = timings(pd.concat(result.samples for result in found.values()))
            pairs = itertools.combinations(timed.values(), 2)
            ratios += [one.ratio_to(other) for one, other in pairs]
    ties = np.mean([ratio.is_tie for ratio in ratios])
    gaps = np.abs([ratio.log.centre for ratio in ratios])
    print(
        f"{len(ratios)} pairs of twins: {ties:.1%} tie (target {FEWEST_TIES:.0%}); "
        f"apart by a median of {np.median(gaps):.1%}, and {gaps.max():.1%} at most"
    )
    return ties >= FEWEST_TIES


def main():
    runs = int(sys.argv[1]) if sys.argv[1:] else 15
    with tempfile.TemporaryDirectory() as name, connect(Profile(name="cpu")) as device:
        near = in_company(device, Path(name, "company"), runs)
        return against_twins(device, Path(name, "twins"), 4 * runs) and near


if __name__ == "__main__":
    sys.exit(not main())

"""Whether a model's reading depends on what ran before its turn.

    python -m benchmarks.neighbours [RUNS]

Both parts use MLPs whose weights fill a cache, since those take longest to win it back.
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
from benchmarks import bare
from benchmarks.nightly_alarms import noisy
from tests.measure.subjects import exported, measure, random_calls, subject

MOST_GAP, FEWEST_TIES = 0.1, 0.9
STRETCHES = 6


def twins(folder, count, width, layers, rows):
    """MLPs that differ only in their weights."""
    folder.mkdir()
    calls = random_calls(folder / "calls", (1, rows, width))

    def mlp():
        return nn.Sequential(
            *(layer for _ in range(layers) for layer in (nn.Linear(width, width), nn.ReLU()))
        )

    return [subject(exported(folder / f"twin-{n}", mlp(), calls), calls) for n in range(count)]


def against_bare_loop(device, folder, runs):
    """8 MiB of weights at batch 1, alone and among others, in turns with a bare loop."""
    group, met = twins(folder, 3, width=512, layers=8, rows=1), True
    first = group[0]
    for label, subjects in (("alone", [first]), ("beside two others", group)):
        gaps = []
        for _ in range(runs):
            ours = measure(device, subjects, folder, passes="latency")[first.case]
            medians_ms = bare.run("time", 0.6, first.timing, *[first.model] * STRETCHES)
            gaps.append(math.log(ours.columns["latency_p50_ms"]) - np.log(medians_ms).mean())
        gap = estimate(gaps)
        print(
            f"p50 {label}, against a bare loop: {math.expm1(gap.centre):+.1%} "
            f"± {gap.half_width():.1%} (target {MOST_GAP:.0%})"
        )
        met &= abs(math.expm1(gap.centre)) <= MOST_GAP
    return met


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
    runs = int(sys.argv[1]) if sys.argv[1:] else 20
    with tempfile.TemporaryDirectory() as name, connect(Profile(name="cpu")) as device:
        near = against_bare_loop(device, Path(name, "bare"), runs)
        return against_twins(device, Path(name, "twins"), 2 * runs) and near


if __name__ == "__main__":
    sys.exit(not main())

"""False alarms and catches of `bench nightly`, on a machine that this script makes noisy.

python -m benchmarks.nightly_alarms [--nights 60] [--out DIR]

Twelve cost-only cases run through the real nightly code, with its default thresholds. On every
night two of them have other weights, as after retraining: the same work in a new file, which has
to be timed beside the old. On every third night one case also has 10% more layers, all in one
module. Only a latency verdict that names this module is a catch, since MACs cannot miss.
"""

import argparse
import multiprocessing
import os
import random
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from rich.console import Console
from scipy.stats import binomtest

from bench.cli.compare import DEFAULT_THRESHOLD_PCT
from bench.config.document import Document
from bench.nightly.changes import LATENCY
from bench.nightly.history import History
from bench.nightly.night import run_night
from bench.plan.plan import make_plan
from bench.run.options import Options
from bench.run.progress import Display
from bench.run.runner import run_plan

CASES, RETRAINED, MODULES = 12, 2, ("stem", "encoder", "decoder", "head")
MOST_FALSE_SHARE, FEWEST_CAUGHT_SHARE = 1 / 40, 19 / 20
# Less time than the default for each case, which only makes the verdicts harder.
MEASURE = {"passes": ["latency"], "time_s": 0.1, "tail_time_s": 0.1}
MODEL = f"""
import torch
from torch import nn


class Net(nn.Sequential):
    def __init__(self, width, version, planted=None):
        super().__init__()
        torch.manual_seed(version)
        for name in {MODULES}:
            pairs = [(nn.Linear(width, width), nn.ReLU()) for _ in range(5 + 2 * (name == planted))]
            self.add_module(name, nn.Sequential(*(layer for pair in pairs for layer in pair)))
"""


def entry(case, version=0, planted=False):
    width = (64, 96, 128)[case % 3]
    rows = (1_000_000 + 100_000 * case) // width**2
    return {
        "model": "net.py:Net",
        "label": f"net{case}",
        "params": {"width": width, "version": version}
        | ({"planted": MODULES[case % len(MODULES)]} if planted else {}),
        "inputs": {"input": [1, rows, width]},
    }


def plan(folder, models, **measure):
    suite = {"name": "alarms", "models": models, "measure": MEASURE | measure}
    return make_plan(Document("alarms", folder, suite))


def bursts(parent):
    """Arithmetic and memory traffic for a third of the time, in spells of 20 to 400 ms."""
    square, long = np.ones((96, 96)), np.ones(4_000_000)
    while os.getppid() == parent:
        end = time.monotonic() + random.uniform(0.02, 0.4)
        while time.monotonic() < end:
            square @ square
            long += 1
        time.sleep(random.uniform(0.04, 0.8))


@contextmanager
def noisy():
    context = multiprocessing.get_context("fork")
    loads = [context.Process(target=bursts, args=[os.getpid()]) for _ in os.sched_getaffinity(0)]
    for load in loads:
        load.start()
    try:
        yield
    finally:
        for load in loads:
            load.kill()
            load.join()


def outcome(comparison, planted):
    """What a night adds to the totals. `planted` is a case, or None."""
    if planted is None:
        return {"unchanged": 1, "false": comparison.alarms, "doubt": comparison.state == "doubt"}
    alarms = [f for f in comparison.findings if f.verdict in ("regressed", "failed")]
    own = [f for f in alarms if f.point[0] == f"net{planted}"]
    timed = [f for f in own if f.column == LATENCY]
    module = MODULES[planted % len(MODULES)]
    return {
        "planted": 1,
        "seen": bool(timed),
        "caught": any((f.module or "").split(".")[0] == module for f in timed),
        "stray": len(alarms) > len(own),
    }


def rate(count, of):
    if not of:
        return "0 of 0"
    low, high = binomtest(int(count), of).proportion_ci()
    return f"{count:d} of {of} ({low:.1%} to {high:.1%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nights", type=int, default=60, help="After the one that is pinned.")
    parser.add_argument("--out", type=Path, help="A new folder to keep the history in.")
    arguments = parser.parse_args()
    rng, totals, start = random.Random(0), Counter(), time.monotonic()
    nights = [
        (rng.sample(range(CASES), RETRAINED), number // 3 % CASES if number % 3 == 2 else None)
        for number in range(arguments.nights)
    ]
    suites = [
        [entry(c, int(c in retrained and c != planted), c == planted) for c in range(CASES)]
        for retrained, planted in [((), None), *nights]
    ]
    options, display = Options("nightly_alarms", jobs=1), Display(Console(quiet=True))

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "net.py").write_text(MODEL)
        distinct = {repr(model): model for suite in suites for model in suite}.values()
        every = [model | {"label": f"file{index}"} for index, model in enumerate(distinct)]
        building = Options("nightly_alarms", folder / "built", jobs=1)
        assert not run_plan(
            plan(folder, every, passes=["accuracy"]), building, display
        ).has_failures
        print(f"{len(every)} files built in {time.monotonic() - start:.0f} s", flush=True)

        history = History(arguments.out or folder / "history")
        with noisy():
            for number, models in enumerate(suites):
                comparison = run_night(
                    plan(folder, models), options, history, DEFAULT_THRESHOLD_PCT, 1, display
                ).comparison
                if number:
                    totals.update(outcome(comparison, nights[number - 1][1]))
                told = [
                    f"{f.point[0]} {f.verdict} {f.change or 0:+.1%} {f.module or ''}".strip()
                    for f in comparison.findings
                    if f.column == LATENCY and f.verdict != "machine"
                ]
                print(
                    f"night {number}, {time.monotonic() - start:.0f} s: "
                    f"false alarms {totals['false']:d}/{totals['unchanged']}, "
                    f"caught {totals['caught']:d}/{totals['planted']}  {'; '.join(told)}",
                    flush=True,
                )

    print("With 95% Clopper-Pearson intervals:")
    for title, key, of in (
        ("Unchanged nights with an alarm", "false", "unchanged"),
        ("Unchanged nights left unconfirmed", "doubt", "unchanged"),
        ("Planted work caught by timing", "seen", "planted"),
        ("Planted work caught, and its module named", "caught", "planted"),
        ("Planted nights with an alarm on another case", "stray", "planted"),
    ):
        print(f"  {title}: {rate(totals[key], totals[of])}")
    raise SystemExit(
        totals["false"] > MOST_FALSE_SHARE * totals["unchanged"]
        or totals["caught"] < FEWEST_CAUGHT_SHARE * totals["planted"]
    )


if __name__ == "__main__":
    main()

"""Our reading of an empty model against a bare loop's, alone and in a group, taken in turns.

    python -m benchmarks.empty_call [RUNS]

A shared machine swings between speeds that are further apart than the target, and one long median
lands on either. So the bare loop is cut into stretches, averaged as our processes are.
"""

import math
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench.config.profile import Profile
from bench.device.intervals import estimate
from bench.measure.session import connect
from benchmarks import bare
from tests.measure.nets import Empty, Tcn
from tests.measure.subjects import exported, measure, random_calls, subject

STRETCHES = 10


def main():
    runs = int(sys.argv[1]) if sys.argv[1:] else 80
    with tempfile.TemporaryDirectory() as name, connect(Profile(name="cpu")) as device:
        folder = Path(name)
        calls = random_calls(folder / "calls", (1, 8, 2))
        empty = subject(exported(folder / "empty", Empty(), calls), calls)
        neighbour = subject(exported(folder / "tcn", Tcn(6), calls), calls)
        met = True
        for label, group in (("alone", [empty]), ("beside a TCN", [empty, neighbour])):
            ours, loop = [], []
            for _ in range(runs):
                result = measure(device, group, folder, passes="latency")["empty"]
                ours.append(math.log(result.columns["latency_p50_ms"]))
                medians_ms = bare.run("time", 0.3, calls, *[empty.model] * STRETCHES)
                loop.append(estimate(np.log(medians_ms)).centre)
            gap = estimate(np.subtract(ours, loop))
            ours_us, loop_us = (math.exp(estimate(logs).centre) * 1e3 for logs in (ours, loop))
            print(
                f"{label}: {ours_us:.2f} µs, bare {loop_us:.2f} µs; "
                f"paired {math.expm1(gap.centre):+.1%} ± {gap.half_width():.1%} (target 10%)"
            )
            low, high = np.expm1(np.percentile(ours, (10, 90)) - np.percentile(loop, (10, 90)))
            print(f"  the runs' quickest tenth {low:+.1%}, and slowest tenth {high:+.1%}")
            met &= abs(math.expm1(gap.centre)) <= 0.1
    return met


if __name__ == "__main__":
    sys.exit(not main())

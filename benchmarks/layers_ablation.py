"""Does a module's share of the layers table match the time saved by taking it out?

python -m benchmarks.layers_ablation [MODEL...]
"""

import sys
import tempfile
from collections import OrderedDict
from pathlib import Path

from torch import nn

from bench.config.profile import Profile
from bench.measure.layers import UNATTRIBUTED
from bench.measure.session import connect
from bench.results.timing import timings
from tests.measure.nets import Block, Residual, Tiny
from tests.measure.subjects import exported, measure, random_calls, subject


def dense(width):
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))


def encoder(width):
    return nn.TransformerEncoderLayer(width, 4, 2 * width, batch_first=True)


# Every part keeps its input's shape, so that any one can be left out.
MODELS = {
    "tcn": lambda: ((1, 64, 8), {"a": Block(64, 1), "b": Block(64, 2), "c": Block(64, 4)}),
    "tiny-then-large": lambda: ((8, 256), {"tiny": Tiny(60), "large": dense(256)}),
    "large-then-tiny": lambda: ((4, 768), {"large": dense(768), "tiny": Tiny(120)}),
    "weights-then-tiny": lambda: (
        (1, 512),
        {"weights": nn.Sequential(dense(512), dense(512), dense(512)), "tiny": Tiny(120)},
    ),
    "transformer": lambda: ((1, 48, 64), {"a": encoder(64), "mlp": dense(64), "b": encoder(64)}),
    "small-image": lambda: (
        (1, 32, 48, 80),
        {"a": Residual(32), "depthwise": nn.Conv2d(32, 32, 5, padding=2, groups=32)},
    ),
    "large-image": lambda: (
        (1, 64, 128, 224),
        {"a": Residual(64), "point": nn.Conv2d(64, 64, 1), "b": nn.Conv2d(64, 64, 3, padding=1)},
    ),
}


def study(device, folder, name):
    shape, parts = MODELS[name]()
    calls = random_calls(folder / "calls", shape)

    def without(left_out):
        model = nn.Sequential(OrderedDict((k, m) for k, m in parts.items() if k != left_out))
        return subject(exported(folder / (left_out or "whole"), model, calls), calls)

    subjects = [without(part) for part in (None, *parts)]
    timed = measure(device, subjects, folder, passes="latency", time_s=1, tail_time_s=2)
    own = {case: timings(result.samples)[case] for case, result in timed.items()}
    layers = measure(device, subjects[:1], folder, passes="layers")["whole"].layers
    by_top = layers.groupby(layers["module"].str.split(".").str[0])[["latency_ms", "raw_ms"]].sum()
    shares = 100 * by_top / by_top.sum()
    saved = {part: 1 - own[part].ratio_to(own["whole"]).value for part in parts}
    attributed = 100 - shares["latency_ms"].get(UNATTRIBUTED, 0)
    print(f"{name}: {own['whole'].p50_ms:.3g} ms, {attributed:.1f}% has a module")
    gaps = []
    for part in parts:
        ablated = 100 * saved[part] / sum(saved.values())
        ours, raw = shares.loc[part]
        gaps.append((abs(ours - ablated), abs(raw - ablated)))
        print(f"  {part:10} ablated {ablated:5.1f}%  reported {ours:5.1f}%  profiler {raw:5.1f}%")
    return gaps, attributed


def main():
    gaps, least_attributed = [], 100
    with connect(Profile(name="cpu")) as device:
        for name in sys.argv[1:] or MODELS:
            with tempfile.TemporaryDirectory() as folder:
                own, attributed = study(device, Path(folder), name)
            gaps += own
            least_attributed = min(least_attributed, attributed)
    ours, raw = map(max, zip(*gaps, strict=True))
    print(f"worst gap: {ours:.1f} points (target 10); the profiler's own: {raw:.1f}")
    return ours <= 10 and least_attributed >= 95


if __name__ == "__main__":
    sys.exit(not main())

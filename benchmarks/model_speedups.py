"""Each model as shipped against its first form in git history, under ONNX Runtime on one thread.

python -m benchmarks.model_speedups [scalenet] [wayformer] [mobilevit]

Both forms take the same weights, and must give the same outputs. The first is exported as it was
then, with its views unmerged.
"""

import os
import random
import statistics
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from unittest.mock import patch

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import torch

from bench.build.export import export_onnx
from bench.build.steps.adapter import needs_of, tensors
from bench.data.lanes.simulated import SimulatedLanes
from bench.data.traffic.dataset import Simulated
from bench.device.flat_model import FlatModel
from bench.device.runtimes.onnxruntime import bind, session_options
from bench.graph.target import DEFAULT_OPSET, Target
from bench.tasks.catalog import task_for

FIRST_FORM = "b1b6b02"
AIM = 2.0
CASE_S, FEWEST_ROUNDS, FRAMES = 0.8, 15, 8
TRAFFIC = Simulated(name="simulated", test_scenes=50)
ROADS = SimulatedLanes(name="simulated-lanes", test_images=2)

# The class, the dataset, the targets or images in a call, and the variants.
STUDIES = {
    "scalenet": (
        "ScaleNet",
        TRAFFIC,
        (5, "scene", 200),
        [
            {},
            {"adjacency": "coo"},
            {"neighborhood": "radius"},
            {"encoder": "pooled", "width": 32, "decoder_steps": 2},
        ],
    ),
    "wayformer": (
        "Wayformer",
        TRAFFIC,
        (1, "scene", 200),
        [
            {},
            {"fusion": "late"},
            {"fusion": "hierarchical"},
            {"attention": "factorised"},
            {"latent_queries": 0},
        ],
    ),
    "mobilevit": (
        "MobileViT",
        ROADS,
        (1,),
        [
            {"input_size": size, **axes}
            for size in ((640, 320), (320, 160))
            for axes in ({}, {"early_activation": "gelu"})
        ],
    ),
}


def first_form(name):
    module = sys.modules[f"first_{name}"] = ModuleType(f"first_{name}")
    command = ["git", "show", f"{FIRST_FORM}:models/{name}.py"]
    exec(subprocess.check_output(command, cwd=Path(__file__).parent), vars(module))
    return module


def both_forms(name, class_name, axes, task, split):
    """The first form and the shipped one, with the same weights."""
    torch.manual_seed(0)
    offered = {key: value for key, value in task.model_arguments().items() if key != "hz"}
    first_axes = {axis: value for axis, value in axes.items() if axis != "early_activation"}
    first, shipped = (
        getattr(module, class_name)(**offered, **own).eval()
        for module, own in (
            (first_form(name), first_axes),
            (import_module(f"bench.models.{name}"), axes),
        )
    )
    needs = needs_of(first, first.forward, task)
    if hasattr(first, "prepare"):
        batch = next(split.batches(needs, 256, np.random.default_rng(0)))
        first.prepare([tuple(map(tensors, batch))])
    # Norms start as the identity, which would hide a mistake in folding them.
    for weight in first.parameters():
        weight.data += 0.02 * torch.randn_like(weight)
    shipped.load_state_dict(first.state_dict())
    return first, shipped, needs


def session(model, needs, probes, path):
    export_onnx(FlatModel(model, needs.inputs, True), probes, Target(DEFAULT_OPSET), path)
    return onnxruntime.InferenceSession(path, session_options(1))


def mean_call_us(runs):
    """Over the frames, the second time round: the other form has just had the caches."""
    for _ in range(2):
        start = time.perf_counter()
        for run in runs:
            run()
    return 1e6 * (time.perf_counter() - start) / len(runs)


def check_outputs(sessions, calls):
    for call in calls:
        for wanted, found in zip(*(bind(form, call)() for form in sessions), strict=True):
            # Equal weights, as of two vehicles abreast, may be listed in either order.
            if wanted.dtype.kind == "i":
                wanted, found = np.sort(wanted), np.sort(found)
            np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-3)


def speedup(label, sessions, calls):
    forms = [[bind(form, call) for call in calls] for form in sessions]
    rounds, until = [], time.perf_counter() + CASE_S
    while len(rounds) < FEWEST_ROUNDS or time.perf_counter() < until:
        rounds.append({side: mean_call_us(forms[side]) for side in random.sample((0, 1), 2)})
    first_us, shipped_us = (statistics.median(r[side] for r in rounds) for side in (0, 1))
    low, ratio, high = statistics.quantiles(r[0] / r[1] for r in rounds)
    print(
        f"{label}: first {first_us:.0f} µs, shipped {shipped_us:.0f} µs, "
        f"{ratio:.2f}× (quartiles {low:.2f} to {high:.2f})",
        flush=True,
    )
    return ratio


def study(name, folder):
    class_name, dataset, batches, variants = STUDIES[name]
    task = task_for(dataset)
    task.prepare("all", "test", folder)
    split = task.open(folder)
    ratios = []
    for axes in variants:
        first, shipped, needs = both_forms(name, class_name, axes, task, split)
        calls = {
            batch: split.timing_calls(needs, batch, FRAMES if batch == "scene" else 4)
            for batch in batches
        }
        probes = [some[0] for some in calls.values()]
        with patch("bench.build.export.merge_views"):
            sessions = [session(first, needs, probes, folder / "model.onnx")]
        sessions.append(session(shipped, needs, probes, folder / "model.onnx"))
        # The lane model began with GELU throughout. `mobilevit-activations` scores the change.
        if name != "mobilevit" or axes.get("early_activation") == "gelu":
            check_outputs(sessions, [call for some in calls.values() for call in some])
        label = " ".join([name, *(f"{axis}={value}" for axis, value in axes.items())])
        ratios += [speedup(f"{label}, batch {batch}", sessions, calls[batch]) for batch in batches]
    print(
        f"{name}: {min(ratios):.2f} to {max(ratios):.2f}×, "
        f"geometric mean {statistics.geometric_mean(ratios):.2f}× (aim: {AIM}× in every case)"
    )
    return min(ratios) >= AIM


def main():
    met = True
    for name in sys.argv[1:] or STUDIES:
        with TemporaryDirectory() as folder:
            met &= study(name, Path(folder))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())

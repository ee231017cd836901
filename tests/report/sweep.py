"""A made-up sweep with every kind of detail, at any size. Its figures mean nothing."""

import itertools

import numpy as np
import pandas as pd

from tests.report.runs import case, write


def write_sweep(folder, depths=4, widths=2, folds=2, seeds=2, profiles=("cpu", "board"), **more):
    """depths × widths × folds × seeds × profiles × 2 precisions cases, and constant velocity."""
    rng = np.random.default_rng(0)
    rows, layers, slices, details = [], [], [], {}
    places = itertools.product(enumerate(profiles, 1), range(folds))
    for (slowness, profile), fold in places:
        place = {"profile": profile, "fold": f"fold{fold}", "data_source": "simulated"}
        flat = {"ade": 0.53, "min_ade": 0.53, "macs": 24, "latency_p99_ms": 0.02 * slowness}
        rows.append(case("constant-velocity", 0.01 * slowness, role="reference", **flat, **place))
        grid = itertools.product(
            range(1, depths + 1), range(widths), ("fp32", "int8"), range(seeds)
        )
        for depth, step, precision, seed in grid:
            width = 32 * (step + 1)
            row = _row(depth, width, precision, slowness, rng.normal(0, 0.001))
            row |= place | {"seed": seed, "case": f"tcn-{len(rows):05}"}
            rows.append(row)
            details[row["case"]] = _details(rng, precision)
            slices += _slices(row)
            if not fold and not seed:
                layers += _layers(row, depth)
    roofline = {"gflops": 60.0, "dram_gbps": 12.0}
    machine = {"state": {"cpu": "Example CPU", "cores": 2}, "roofline": roofline}
    settings = {"objective": "min_ade", "budget": {"latency_p99_ms": {"max": 0.2}}} | more
    return write(
        folder,
        rows,
        tables={"layers": [pd.DataFrame(layers)], "slices": [pd.DataFrame(slices)]},
        details=details,
        score_noise=0.004,
        machines={name: machine | {"profile": {"name": name, "threads": 1}} for name in profiles},
        **settings,
    )


def _row(depth, width, precision, slowness, luck):
    macs = 96 * depth * width**2
    int8 = precision == "int8"
    latency_ms = slowness * (0.02 + macs / 1.5e7) * (0.8 if int8 else 1)
    error = 0.2 + 0.12 / depth**1.5 + 1.2 / width + 0.012 * int8 + luck
    scores = {"min_ade": error, "min_fde": 1.7 * error, "ade": 0.25 + 0.8 * error, "fde": 3 * error}
    return case(
        f"tcn depth={depth} width={width}",
        latency_ms,
        axis_depth=depth,
        axis_width=width,
        precision=precision,
        role="baseline" if (depth, width) == (2, 32) else None,
        notes="Still improving when training stopped." if (depth, width) == (4, 64) else None,
        missing='{"energy_mj": "this machine has no power sensor"}',
        k=20,
        **scores,
        **{f"val_{name}": 0.96 * value for name, value in scores.items()},
        latency_p99_ms=1.4 * latency_ms,
        peak_memory_mib=1 + macs / 1e6 + luck,
        macs=macs,
        flops=2 * macs,
        model_bytes=macs // (24 if int8 else 6),
        parameter_count=macs // 24,
        dram_modelled_mb=macs / 2e7,
        layers_raw_ms=1.6 * latency_ms,
        layers_remainder_ms=0.1 * latency_ms,
    )


def _layers(row, depth):
    blocks = [f"blocks.{i}.{part}" for i in range(min(depth, 20)) for part in ("conv", "mix")]
    names = ["stem", *blocks, "(model)"]
    share = {
        "latency_ms": 0.9 * row["latency_p50_ms"],
        "macs": row["macs"],
        "bytes": row["macs"] / 3,
    }
    each = {key: value / len(names) for key, value in share.items()}
    return [
        {"case": row["case"], "module": name, "kernel": name, **each}
        | {"op": "Conv" if name.endswith("conv") else "Gemm", "shapes": "1x8 -> 1x8"}
        | {"function": "decode" if name == "(model)" else ""}
        for name in names
    ]


def _slices(row):
    return [
        {"case": row["case"], "split": "test", "slice": "turning", "value": value}
        | {"samples": samples, "score": score, "mean": row[score] * factor}
        | {"lo": row[score] * factor * 0.95, "hi": row[score] * factor * 1.05}
        for value, samples, factor in (("no", 800, 0.9), ("yes", 200, 1.4))
        for score in ("ade", "min_ade")
    ]


def _details(rng, precision):
    steps = np.arange(100, 1600, 100).tolist()
    curve = [{"step": s, "train_loss": 9 / s**0.4, "val_error": 0.2 + 30 / s} for s in steps]
    ahead = 0.4 * np.arange(1, 13)
    blame = [
        {"module": name, "error_alone": error, "activation_range": 7.5}
        for name, error in (("stem", 0.002), ("head", 0.011))
    ]
    scores = {
        "error_by_horizon": {"seconds": ahead.tolist(), "error_m": (0.1 * ahead**1.4).tolist()},
        "mode_share": rng.dirichlet(np.full(20, 4)).round(3).tolist(),
        "examples": [_example(rng, kind) for kind in ("typical", "worst")],
    }
    return {
        "build": {"blame": blame} if precision == "int8" else {},
        "training": {"curve": curve, "best_step": 1400, "still_improving": False},
        "scores": {"test": scores},
    }


def _example(rng, kind):
    t = np.arange(1, 13)[:, None] * 0.4
    bends = rng.normal([1.2, 0], [0.2, 0.05], (21, 1, 2))
    paths = (bends * t ** np.array([1, 2])).round(2).tolist()
    history = np.column_stack([np.linspace(-3, 0, 8), np.zeros(8)])
    return {
        "kind": kind,
        "error": 0.2 if kind == "typical" else 1.9,
        "history": history.round(2).tolist(),
        "future": paths[0],
        "modes": paths[1:],
        "probabilities": rng.dirichlet(np.ones(20)).round(2).tolist(),
        "neighbours": [(history + offset).round(2).tolist() for offset in ([3, 2], [-1, -2])],
        "road": [[-9, 3, 12, 3, 1], [-9, -3, 12, -3, 1], [-9, 0, 12, 0, 0]],
        "interaction": [[3, 2, 0.8], [-1, -2, 0.2]],
    }

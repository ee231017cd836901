"""`--dry-run`: the cases, and how much work they are. It touches no machine and no data."""

from collections import Counter

from bench.build.sources import weights_key
from bench.plan.case import Case
from bench.plan.plan import Plan
from bench.words import counted

# What building one TensorRT engine takes on a Jetson, from a small network to a transformer.
# It is a planning guess; each run records the real `build_s`.
_ENGINE_BUILD_S = (30, 300)
# Fresh processes for memory and layers, and scoring a small split.
_OTHER_PASSES_S = 1.0
_P99_CALLS = 662


def preview(plan: Plan) -> str:
    columns = (
        "variant",
        "dataset",
        "fold",
        "seed",
        "profile",
        "runtime",
        "precision",
        "threads",
        "batch",
    )
    identities = [case.identity() for case in plan.cases]
    rows = [
        columns,
        *(["-" if row[c] is None else str(row[c]) for c in columns] for row in identities),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]

    models = {(case.variant, case.fold, case.seed) for case in plan.cases}
    trainings = {weights_key(*made): made[0].recipe for made in models if made[0].is_trained}
    steps = sum(recipe.steps + recipe.qat_steps for recipe in trainings.values())
    lines += [
        "",
        f"{counted(len(plan.cases), 'case')} of "
        f"{counted(len({case.variant for case in plan.cases}), 'variant')}.",
    ]
    lines.append(f"Models to train, unless cached: {len(trainings):,} ({steps:,} steps in all).")
    if any(data.dataset.task == "trajectories" for data in plan.datasets):
        lines.append("smoothed-velocity joins too if it beats constant-velocity on validation.")

    measure = plan.suite.measure
    case_s = measure.time_s + _OTHER_PASSES_S
    if measure.rate_hz:
        case_s += min(_P99_CALLS / measure.rate_hz, measure.tail_time_s)
    timed = Counter(
        profile for profile, _ in {(case.profile, case.timed_as) for case in plan.cases}
    )
    for profile in plan.profiles:
        # One engine serves every number of agents; images have one for each batch size.
        engines = {
            (c.variant, c.fold, c.seed, c.precision, None if _takes_any_batch(c) else c.batch)
            for c in plan.cases
            if c.profile == profile.name and c.runtime == "tensorrt"
            if c.precision not in profile.unsupported_precisions
        }
        probed = (profile.board or profile.torch_device != "cpu") and {"power", "dram"} & set(
            measure.passes
        )
        measuring_s = timed[profile.name] * (case_s + (measure.sustain_s if probed else 0))
        line = f"{profile.name}: an estimated {_duration(measuring_s)} to measure"
        if engines:
            low, high = (_duration(len(engines) * seconds) for seconds in _ENGINE_BUILD_S)
            line += (
                f", after {len(engines)} TensorRT engine builds ({low} to {high}, unless cached)"
            )
        lines.append(f"{line}.")
    return "\n".join(lines)


def _takes_any_batch(case: Case) -> bool:
    data = case.variant.family.data
    return data is not None and data.task.default_batch == "scene"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"

"""The grid of cases, less what the suite excludes."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, get_args

from bench.config.document import Document, Place
from bench.config.names import spell
from bench.config.profile import Precision, Profile, Runtime
from bench.config.suite import Input, Suite
from bench.errors import unknown
from bench.plan.case import Case
from bench.plan.family import Family, check_size
from bench.plan.variant import Variant
from bench.tasks.task import BatchSize

MOST_CASES = 20_000
MOST_BATCH = 4096
_SETTINGS = ("model", "fold", "seed", "profile", "runtime", "precision", "threads", "batch")


def batches(suite: Suite, family: Family) -> tuple[BatchSize, ...]:
    default: BatchSize = 1
    if family.data:
        default = family.data.task.default_batch
    elif shape := next(iter(family.inputs.values())).shape:
        default = shape[0]
    default = family.fixed_batch or default
    # A suite's `scene` means "as deployed" to its models that have no scenes.
    asked = family.entry.batch or suite.batch or (default,)
    return tuple(dict.fromkeys(default if size == "scene" else size for size in asked))


def batched(inputs: Mapping[str, Input], batch: int) -> dict[str, Input]:
    """`inputs` at another batch size: the first axis, of each input that agrees with the first."""
    lead = next(iter(inputs.values())).shape[:1]
    return {
        name: spec.model_copy(update={"shape": (batch, *spec.shape[1:])})
        if lead and spec.shape[:1] == lead
        else spec
        for name, spec in inputs.items()
    }


def _settings(suite: Suite, family: Family, profiles: Sequence[Profile]) -> list[tuple[Any, ...]]:
    entry = family.entry
    return [
        setting
        for profile in profiles
        for setting in itertools.product(
            [profile.name],
            entry.runtimes or suite.runtimes or profile.runtimes,
            entry.precisions or suite.precisions,
            suite.threads or [profile.threads],
            batches(suite, family),
        )
    ]


def check_limits(
    document: Document, suite: Suite, families: Sequence[Family], profiles: Sequence[Profile]
) -> None:
    """Refuse by arithmetic, before anything is expanded."""
    total = 0
    for family in families:
        entry = family.entry
        count = len(entry.variants) * math.prod(map(len, entry.sweep.values()))
        count *= len(family.data.folds) if family.data else 1
        count *= len(family.recipes["train"].get("seeds", [0]))
        total += count * len(_settings(suite, family, profiles))
        if total > MOST_CASES:
            message = f"the grid reaches {total:,} cases here; the limit is {MOST_CASES:,}."
            raise document.error(family.place, f"{message} Split the suite, or list `variants`.")
        where = (*family.place, "batch") if entry.batch else ("batch",)
        for batch in batches(suite, family):
            if batch != "scene" and family.inputs:
                for spec in batched(family.inputs, batch).values():
                    check_size(document, where, spec)
            elif batch != "scene" and batch > MOST_BATCH:
                raise document.error(where, f"batch {batch:,} is past the limit of {MOST_BATCH:,}.")


def expand(
    suite: Suite, variant: Variant, profiles: Sequence[Profile], names: Mapping[str, Sequence[str]]
) -> Iterator[Case]:
    """`names` gives what a rule may call each profile: `--host` and detection rename them."""
    family = variant.family
    rules = (*suite.exclude, *family.entry.exclude)
    settings = _settings(suite, family, profiles)
    for fold, seed, setting in itertools.product(variant.folds, variant.seeds, settings):
        own = dict(zip(_SETTINGS, (family.name, fold, seed, *setting), strict=True))
        values = {key: [value] for key, value in {**variant.params, **variant.axes, **own}.items()}
        values["profile"] = list(names[own["profile"]])
        if not any(
            all(any(value in among for value in values.get(key, ())) for key, among in rule.items())
            for rule in rules
        ):
            yield Case(variant, fold, seed, *setting)


def check_exclusions(
    document: Document, suite: Suite, families: Sequence[Family], profiles: Collection[str]
) -> None:
    """A misspelt rule would exclude nothing, and say nothing."""

    def check(rules: Sequence[Mapping[str, Any]], place: Place, scope: Sequence[Family]) -> None:
        known: dict[str, list[Any]] = {key: [] for key in _SETTINGS}
        known.update(runtime=list(get_args(Runtime)), precision=list(get_args(Precision)))
        known["profile"] = list(profiles)
        for family in scope:
            known["model"].append(family.name)
            known["batch"] += batches(suite, family)
            known["fold"] += family.data.dataset.all_folds if family.data else ()
            entry = family.entry
            for fixed in (entry.params, *entry.variants):
                for key, value in fixed.items():
                    known.setdefault(key, []).append(value)
            for key, values in entry.sweep.items():
                known.setdefault(key, []).extend(values)
        for index, rule in enumerate(rules):
            if not rule:
                raise document.error((*place, index), "an empty rule would exclude everything.")
            for key, values in rule.items():
                if key not in known:
                    raise document.error((*place, index, key), unknown("axis", key, known))
                for value in values:
                    if known[key] and value not in known[key]:
                        message = unknown(key, value, set(map(spell, known[key])))
                        raise document.error((*place, index, key), message)

    check(suite.exclude, ("exclude",), families)
    for family in families:
        check(family.entry.exclude, (*family.place, "exclude"), [family])

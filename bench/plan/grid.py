"""The grid of cases, and the limits on its size."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bench.config.document import Document
from bench.config.profile import Profile
from bench.config.suite import Input, Suite
from bench.plan.case import Case
from bench.plan.family import Family, check_size
from bench.plan.variant import Variant
from bench.tasks.task import BatchSize

MOST_CASES = 20_000
MOST_BATCH = 4096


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


def cases(suite: Suite, variant: Variant, profiles: Sequence[Profile]) -> Iterator[Case]:
    settings = _settings(suite, variant.family, profiles)
    for fold, seed, setting in itertools.product(variant.folds, variant.seeds, settings):
        yield Case(variant, fold, seed, *setting)

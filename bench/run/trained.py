"""Taking trained weights from another run, so that one machine trains and another measures."""

from collections.abc import Callable
from pathlib import Path

from bench.build.sources import weights_key
from bench.cache.store import Entry
from bench.errors import UserError
from bench.plan.datasets import Data
from bench.plan.plan import Plan
from bench.results.run import Run
from bench.run.shipment import intact


def trained_in(folder: Path, plan: Plan, content: Callable[[Data], str]) -> dict[str, Entry]:
    """By `weights_key`, a model for every case of the plan that would be trained.

    `content` hashes what a dataset's splits are made from. Weights from other splits may have seen
    this test split.
    """
    stored = {
        (detail["weights_key"], detail.get("weights_data")): detail["weights_folder"]
        for detail in Run.open(folder).details.values()
        if "weights_key" in detail
    }
    entries: dict[str, Entry] = {}
    for case in plan.cases:
        data = case.variant.family.data
        if not data or not case.variant.is_trained:
            continue
        key = weights_key(case.variant, case.fold, case.seed)
        if (key, content(data)) not in stored:
            raise UserError(
                f"{folder} holds no weights for {case}. Its model's source, arguments, recipe, "
                "and dataset's options and files must be the same as they were there, and so "
                "must the version of EdgeBench."
            )
        if key not in entries:
            weights = intact(folder.resolve() / stored[key, content(data)])
            entries[key] = Entry.of(weights)
    return entries

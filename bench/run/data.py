"""Preparing a run's datasets before anything else, so that a bad file shows at once."""

from typing import Any

from bench.build.sources import Sources
from bench.build.step import PREPARED
from bench.data.dataset import SplitName
from bench.errors import CaseError, UserError
from bench.plan.datasets import Data
from bench.plan.plan import Plan
from bench.run import record as records
from bench.run.progress import Display


def prepare_data(plan: Plan, sources: Sources, record: dict[str, Any], display: Display) -> Plan:
    """The plan, with `smoothed-velocity` wherever validation shows that it does better."""
    wanted: list[tuple[Data, str, SplitName]] = []
    for data in plan.datasets:
        sources.content(data)
        users = [variant for variant in plan.variants if variant.family.data is data]
        needed = {
            "train": any(variant.is_trained for variant in users),
            "val": any(variant.is_scored for variant in users),
            "test": True,
        }
        wanted += [(data, f, s) for f in data.folds for s in data.dataset.splits() if needed[s]]

    def prepare(which: tuple[Data, str, SplitName]) -> Any:
        try:
            facts = sources.split(*which).json("facts.json")
        except CaseError as error:
            raise UserError(f"{which[0].label} cannot be read: {error}") from error
        display.advance()
        return facts

    facts: dict[Data, dict[str, dict[Any, Any]]] = {data: {} for data in plan.datasets}
    if wanted:
        with display.stage("Preparing data", len(wanted)):
            for (data, fold, split), found in zip(
                wanted, sources.builder.each(prepare, wanted), strict=True
            ):
                facts[data].setdefault(fold, {})[split] = found
    for data, folds in facts.items():
        for fold, splits in folds.items():
            folders = {name: sources.split(data, fold, name).folder / PREPARED for name in splits}
            data.task.check_apart(folders)
        record["datasets"][data.label] = records.dataset_record(plan, data, folds)
        notes = (
            note
            for splits in folds.values()
            for split in splits.values()
            for note in split["notes"]
        )
        for note in dict.fromkeys(notes):
            display.say(f"{data.label}: {note}", "yellow")
        steps = {fold: s.get("val", {}).get("best_velocity_steps", 1) for fold, s in folds.items()}
        plan = plan.with_smoothing(data, steps)
    return plan

"""Cases that are timed together: forming the groups, and measuring and scoring one."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from bench.cache.digest import digest
from bench.cache.store import Entry
from bench.config.measure import Measure
from bench.data.dataset import SPLITS
from bench.errors import CaseError
from bench.files import write_json
from bench.measure.subject import Measurement, Subject
from bench.plan.code import Code
from bench.run.ready import Ready, input_build_ms, untimed
from bench.run.rows import Row

# Enough to pair a usual sweep whole; few enough to hold in memory, and to lose little to a crash.
MOST_TIMED_TOGETHER = 48


@dataclass(frozen=True)
class Group:
    families: Sequence[Sequence[Ready]]
    """The folds and seeds of each variant and setting. The first is timed for them all."""
    context: str
    """A digest of all else that its figures depend on."""

    @property
    def members(self) -> list[Ready]:
        return [ready for family in self.families for ready in family]

    @cached_property
    def fingerprint(self) -> str:
        """Equal only if a stored group can stand for this one."""
        return digest([self.context, [ready.digest for ready in self.members]])[:12]

    @property
    def subjects(self) -> list[Subject]:
        subjects = []
        for first, *others in self.families:
            subjects += [
                first.subject,
                *(untimed(other) for other in others if other.subject.scoring),
            ]
        return subjects


def form_groups(built: Sequence[Ready], context: str) -> list[Group]:
    """Of one profile's cases, by dataset and batch: the ones that share a front."""
    fronts: dict[Any, dict[Any, list[Ready]]] = {}
    for ready in built:
        case = ready.row.case
        fronts.setdefault((case.dataset, case.batch), {}).setdefault(case.timed_as, []).append(
            ready
        )
    groups = []
    for front in fronts.values():
        families = list(front.values())
        parts = -(-len(families) // MOST_TIMED_TOGETHER)
        cuts = [len(families) * part // parts for part in range(parts + 1)]
        groups += [Group(families[cuts[part] : cuts[part + 1]], context) for part in range(parts)]
    return groups


def time_input_builds(group: Group, settings: Measure) -> None:
    if "latency" not in settings.passes:
        return
    known: dict[Any, float | None] = {}
    for first, *_ in group.families:
        key = first.subject.timing
        if key not in known:
            known[key] = input_build_ms(first.artifacts)
        first.row.columns["input_build_ms"] = known[key]


def finish_group(
    group: Group,
    measured: dict[str, Measurement],
    metric: Code | None,
    folder: Path,
    on_failure: Callable[[Row], object],
) -> list[Row]:
    """The group's rows, with what the device gave and the scores of its outputs."""
    # A second timing of the same cases is another group: its rounds did not run beside these.
    name = f"{group.fingerprint}-{os.urandom(2).hex()}"
    counted = {
        f[0].subject.case: (dict(f[0].row.columns), dict(f[0].row.missing)) for f in group.families
    }

    def finish(pair: tuple[Ready, Ready]) -> Row:
        ready, first = pair
        row, timed = ready.row, measured[first.subject.case]
        own = measured.get(ready.subject.case, timed)
        if own.status != "ok":
            return Row(row.case, own.status, own.error, {"timing_group": name})
        try:
            _add_scores(ready, own, metric)
        except CaseError as error:
            failed = Row.stopped_by(row.case, error)
            failed.columns["timing_group"] = name
            on_failure(failed)
            return failed
        columns, missing = counted[first.subject.case]
        row.columns = columns | row.columns | timed.columns
        row.columns |= {"timing_group": name, "timed_case": first.subject.case}
        row.missing = missing | timed.missing
        row.notes += timed.notes + own.notes
        row.details["device"] = own.details
        if timed.status != "ok":
            row.missing["latency_p50_ms"] = (
                f"it shares the timing of {first.subject.case}, which failed"
            )
        if ready is first:
            row.tables += [("samples", timed.samples), ("layers", timed.layers)]
            if timed.trace:
                row.details["trace"] = f"traces/{row.case.id}.json"
                write_json(folder / row.details["trace"], timed.trace)
        return row

    pairs = [(ready, family[0]) for family in group.families for ready in family]
    return pairs[0][0].artifacts.sources.builder.each(finish, pairs)


def _add_scores(ready: Ready, measurement: Measurement, metric: Code | None) -> None:
    row = ready.row
    for split in SPLITS:
        if split not in measurement.outputs:
            continue
        scored = ready.artifacts.score(split, Entry.of(measurement.outputs[split]), metric)
        scores = scored.json("scores.json")
        for column, value in scores["columns"].items():
            row.columns[column if split == "test" or column == "k" else f"val_{column}"] = value
        if split == "test":
            row.details["scores"] = {"test": scores["details"]}
        for table in ("tracks", "slices"):
            lines = pd.read_parquet(scored.folder / f"{table}.parquet")
            lines.insert(0, "split", split)
            lines.insert(0, "case", row.case.id)
            row.tables.append((table, lines))

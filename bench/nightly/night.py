"""One night: run the suite, judge it against its references, and record it."""

import filecmp
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from bench.errors import UserError
from bench.files import link_file, whole
from bench.nightly.changes import LATENCY, MEMORIES
from bench.nightly.compare import Reference, compare
from bench.nightly.exports import write_exports
from bench.nightly.findings import ALARMS, VERDICTS, Comparison, Finding, point_of
from bench.nightly.history import History, Night
from bench.nightly.page import write_history
from bench.nightly.pairs import TRAFFIC, Side
from bench.plan.plan import Plan
from bench.results.run import Run
from bench.run.options import Options
from bench.run.progress import Display
from bench.run.runner import run_plan


def run_night(
    plan: Plan,
    options: Options,
    history: History,
    threshold_pct: float,
    keep: int | None,
    display: Display,
) -> Night:
    with history.held():
        last = history.latest()
        run = run_plan(plan, replace(options, out=history.runs / history.next_name()), display)
        # The record's profiles have lost their paths. The plan's are in the same order.
        profiles = dict(zip(run.record["machines"], plan.profiles, strict=True))
        new = Side(run)
        references, lost = _references(history, last, new)
        comparison = compare(references, new, threshold_pct, profiles, display.say)
        night = record(history, last, new, _with_lost(comparison, lost))
        # Each page carries its plotting library, some 5 MB. `bench report` makes any night's.
        (run.folder / "report.html").replace(history.folder / "report.html")
        if last:
            _share_files(history.runs / last.name, run.folder)
        if keep:
            history.prune(night, keep)
        return night


def record(history: History, last: Night | None, new: Side, comparison: Comparison) -> Night:
    """Move each case's references on, where tonight was good for it, and publish the night."""
    name = new.run.folder.name
    # A point is held back whole, or its seeds would be judged apart from then on.
    held = {f.point for f in comparison.findings if f.verdict in (*ALARMS, "unconfirmed")}
    known = last.good if last else {}
    good = {
        case: name
        for case in _ran(new)
        if case not in known or point_of(new.rows[case]) not in held
    }
    night = Night(
        name,
        new.run.record["finished"],
        comparison,
        _figures(new),
        [rows[0]["case"] for rows in new.points.values()],
        baseline=good | dict(last.baseline if last else {}),
        good=dict(known) | good,
    )
    _publish(history, night, new.run)
    return night


def accept(history: History, names: Sequence[str], reason: str) -> Night:
    """Pin these cases to the latest night, and forget those of them that it no longer ran."""
    if not history.names():
        raise UserError(f"{history.folder} has no night to accept yet.")
    with history.held():
        night = history.read(history.names()[-1])
        side = Side(Run.open(history.runs / night.name))
        failed = {case for case, row in side.rows.items() if row["status"] == "failed"}
        cases = night.comparison.cases_named(names, side.rows) - failed
        if not cases:
            raise UserError("a failed case cannot be accepted: mend it, or exclude it.")

        def pinned(before: Mapping[str, str]) -> dict[str, str]:
            others = {case: name for case, name in before.items() if case not in cases}
            return others | {case: night.name for case in _ran(side) if case in cases}

        night = replace(
            night,
            comparison=night.comparison.accepting(cases, reason),
            baseline=pinned(night.baseline),
            good=pinned(night.good),
        )
        _publish(history, night, side.run)
        return night


def _ran(side: Side) -> list[str]:
    return [case for case, row in side.rows.items() if row["status"] == "ok"]


def _publish(history: History, night: Night, run: Run) -> None:
    history.write(night)
    write_exports(night.comparison, run, history.folder)
    write_history(history)


def _references(
    history: History, last: Night | None, new: Side
) -> tuple[list[Reference], list[Finding]]:
    """Each case's last good night, then its baseline; and findings for those that are gone."""
    wanted: dict[tuple[str, str], set[str]] = defaultdict(set)
    if last:
        # A point's seeds stay together, also where some were added later than the others.
        points = {case: point_of(row) for case, row in new.rows.items()}
        moved = {
            points.get(case, case)
            for case, name in last.good.items()
            if last.baseline[case] != name
        }
        for case, name in last.good.items():
            if points.get(case, case) in moved:
                wanted["last good night", name].add(case)
        for case, name in last.baseline.items():
            if points.get(case, case) not in moved or last.good[case] != name:
                wanted["baseline", name].add(case)
    references, lost = [], []
    for (role, name), cases in sorted(wanted.items(), reverse=True):
        try:
            references.append(
                Reference(f"{role} {name}", Side(Run.open(history.runs / name)), cases)
            )
        except UserError as error:
            for point, own in new.points.items():
                if missed := tuple(row["case"] for row in own if row["case"] in cases):
                    lost.append(
                        Finding("not comparable", point, missed, str(error), f"{role} {name}")
                    )
    return references, lost


def _with_lost(comparison: Comparison, lost: list[Finding]) -> Comparison:
    """A case whose reference is gone is not a new one."""
    points = {finding.point for finding in lost}
    kept = [f for f in comparison.findings if f.verdict != "new" or f.point not in points]
    return replace(
        comparison, findings=sorted(kept + lost, key=lambda f: VERDICTS.index(f.verdict))
    )


def _figures(new: Side) -> dict[str, list[float | None]]:
    """What the history page draws: means over folds and seeds, unless one of them is missing."""
    objectives = new.run.record["objectives"].values()
    scores = [split + name for name in objectives for split in ("val_", "")]

    def means(column: str) -> Iterator[float | None]:
        for rows in new.points.values():
            whole = all(column in row for row in rows)
            yield float(f"{fmean(row[column] for row in rows):.4g}") if whole else None

    columns = (LATENCY, *MEMORIES, "macs", TRAFFIC, *scores)
    figures = {column: list(means(column)) for column in columns}
    return {column: own for column, own in figures.items() if own.count(None) < len(own)}


def _share_files(earlier: Path, later: Path) -> None:
    """Store a file that two nights have in common once, also where the cache is on another disk."""
    for path in (path for path in (later / "files").rglob("*") if path.is_file()):
        twin = earlier / path.relative_to(later)
        if twin.is_file() and not twin.samefile(path) and filecmp.cmp(twin, path, shallow=False):
            with whole(path) as partial:
                link_file(twin, partial)

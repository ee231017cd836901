"""Judging a run against one or more earlier ones."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from bench.config.profile import Profile
from bench.nightly import budget, verdicts
from bench.nightly.changes import LATENCY, MEMORIES, SIGNIFICANCE, Rule
from bench.nightly.findings import VERDICTS, Comparison, Finding, Point, Verdict, point_of
from bench.nightly.pairs import TRAFFIC, Pair, Side, environment_changes
from bench.nightly.remeasure import LOOKS, Retrial, remeasure
from bench.results.run import Run

_MEASURED = (LATENCY, *MEMORIES)


@dataclass(frozen=True)
class Reference:
    name: str
    side: Side
    cases: Collection[str]
    """Those that are judged against it."""


def compare_runs(
    old: Run,
    new: Run,
    threshold_pct: float,
    confirm_on: Mapping[str, Profile] | None,
    say: Callable[[str], None],
) -> Comparison:
    side = Side(old)
    reference = Reference(old.folder.resolve().name, side, side.rows)
    return compare([reference], Side(new), threshold_pct, confirm_on, say)


def compare(
    references: Sequence[Reference],
    new: Side,
    threshold_pct: float,
    confirm_on: Mapping[str, Profile] | None,
    say: Callable[[str], None],
) -> Comparison:
    """`confirm_on` are the new run's profiles, by name. Without them nothing is measured again.

    What is found against several references is told once, against the first.
    """
    pairs = [pair for reference in references for pair in _pairs(reference, new)]
    # Bonferroni's allowance. Each pair has a test of its score, and one of latency at each look.
    rule = Rule(threshold_pct / 100, SIGNIFICANCE / max(1, len(pairs) * (1 + len(LOOKS))))
    findings = [*_outcomes(references, new)]
    comparable: dict[Pair, list[str]] = {pair: [] for pair in pairs}
    for pair in pairs:
        for column in filter(None, (*_MEASURED, "macs", TRAFFIC, pair.score)):
            if reason := _incomparable(pair, column):
                findings.append(pair.finding("not comparable", column, reason))
            elif column in pair.rows[0]:
                comparable[pair].append(column)

    retrials = {}
    if confirm_on is not None:
        for pair, columns in comparable.items():
            measured = (column for column in columns if column in _MEASURED)
            if wanted := [c for c in measured if verdicts.needs_retrial(pair, c, rule)]:
                retrials[pair] = Retrial(pair, wanted)
        remeasure([*retrials.values()], confirm_on, rule, say)

    for pair, columns in comparable.items():
        findings += filter(None, (_judge(pair, c, rule, retrials.get(pair)) for c in columns))
        findings += budget.newly_outside(pair)
    firsts: dict[object, Finding] = {}
    for finding in sorted(findings, key=lambda finding: VERDICTS.index(finding.verdict)):
        # A figure that has regressed against one reference needs no doubt about the other.
        kind = "regressed" if finding.verdict == "unconfirmed" else finding.verdict
        key = kind, finding.cases, finding.column
        first = firsts.setdefault(key, finding)
        if finding.reason.startswith(budget.LEFT) and budget.LEFT not in first.reason:
            firsts[key] = replace(
                first, reason=f"{first.reason} {finding.reason.partition('. ')[0]}."
            )
    return Comparison(
        title=f"{new.run.record['name']}: {new.run.folder.resolve().name}",
        threshold_pct=threshold_pct,
        points=list(dict.fromkeys(map(point_of, new.rows.values()))),
        findings=list(firsts.values()),
        references={r.name: environment_changes(r.side.run, new.run) for r in references},
        confirming=confirm_on is not None,
    )


def _judge(pair: Pair, column: str, rule: Rule, retrial: Retrial | None) -> Finding | None:
    if column in _MEASURED:
        return verdicts.of_measured(pair, column, rule, retrial)
    if column == "macs":
        return verdicts.of_macs(pair, rule)
    if column == TRAFFIC:
        return verdicts.of_traffic(pair, rule)
    return verdicts.of_score(pair, column, rule)


def _pairs(reference: Reference, new: Side) -> Iterator[Pair]:
    by_point: dict[Point, list[str]] = defaultdict(list)
    for case, row in new.rows.items():
        if case in reference.cases and row["status"] == reference.side.rows[case]["status"] == "ok":
            by_point[point_of(row)].append(case)
    for cases in by_point.values():
        yield Pair(reference.side, new, tuple(cases), reference.name)


def _incomparable(pair: Pair, column: str) -> str | None:
    cases = pair.cases if column == pair.score else [pair.case]
    had, has = ([column in side.rows[case] for case in cases] for side in (pair.old, pair.new))
    if not any(had + has):
        return None
    if not all(had + has):
        return f"The {'new' if all(had) else 'old'} run lacks this figure."
    unlike = pair.unlike(column)
    return f"The protocol differs: {'; '.join(unlike)}." if unlike else None


def _outcomes(references: Sequence[Reference], new: Side) -> Iterator[Finding]:
    """Cases that fail, came or went."""
    earlier = {
        case: (reference.side.rows[case], reference.name)
        for reference in reversed(references)
        for case in reference.cases
    }
    found: dict[tuple[Verdict, Point, str, str], list[str]] = defaultdict(list)
    for case in {**new.rows, **earlier}:
        (old, against), now = earlier.get(case, ({}, "")), new.rows.get(case, {})
        was, status, error = old.get("status"), now.get("status"), now.get("error", "")
        verdict: Verdict
        if status == "failed":
            age = {"ok": "Newly failing: ", "failed": "Still failing: "}.get(was or "", "")
            verdict, reason = "failed", age + error
        elif was == "ok" and status == "unsupported":
            verdict, reason = "regressed", f"It ran, and is now unsupported: {error}"
        elif was == "ok" and not status:
            verdict, reason = "vanished", "It is not in the new run."
        elif was != "ok" and status == "ok":
            verdict, reason = ("fixed", f"It was {was}.") if was else ("new", "")
        else:
            continue
        found[verdict, point_of(now or old), reason, against].append(case)
    for (verdict, point, reason, against), cases in found.items():
        yield Finding(verdict, point, tuple(cases), reason, against)

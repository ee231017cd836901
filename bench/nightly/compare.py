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
    datasets = new.run.record["datasets"]
    return Comparison(
        title=f"{new.run.record['name']}: {new.run.folder.resolve().name}",
        threshold_pct=threshold_pct,
        points=list(new.points),
        findings=_told_once(findings),
        references={r.name: environment_changes(r.side.run, new.run) for r in references},
        confirming=confirm_on is not None,
        simulated=[name for name, data in datasets.items() if data["data_source"] == "simulated"],
    )


def _told_once(findings: Sequence[Finding]) -> list[Finding]:
    """The gravest first. Of those alike but for their reference, the first stands for all."""
    firsts: dict[object, Finding] = {}
    for finding in sorted(findings, key=lambda finding: VERDICTS.index(finding.verdict)):
        # A figure that has regressed against one reference needs no doubt about the other.
        kind = "regressed" if finding.verdict == "unconfirmed" else finding.verdict
        key = kind, finding.point, finding.column or finding.cases
        first = firsts.get(key, finding)
        reason = first.reason
        if finding.reason.startswith(budget.LEFT) and budget.LEFT not in reason:
            reason += f" {finding.reason.partition('. ')[0]}."
        cases = tuple(dict.fromkeys(first.cases + finding.cases))
        firsts[key] = replace(first, reason=reason, cases=cases)
    return list(firsts.values())


def _judge(pair: Pair, column: str, rule: Rule, retrial: Retrial | None) -> Finding | None:
    if column in _MEASURED:
        return verdicts.of_measured(pair, column, rule, retrial)
    if column == "macs":
        return verdicts.of_macs(pair, rule)
    if column == TRAFFIC:
        return verdicts.of_traffic(pair, rule)
    return verdicts.of_score(pair, column, rule)


def _pairs(reference: Reference, new: Side) -> Iterator[Pair]:
    old = reference.side
    for rows in new.points.values():
        ran = (row["case"] for row in rows if row["status"] == "ok")
        if cases := [c for c in ran if c in reference.cases and old.rows[c]["status"] == "ok"]:
            yield Pair(old, new, tuple(cases), reference.name)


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
    nothing_ran = all(row["status"] != "ok" for row in new.rows.values())
    for case in {**new.rows, **earlier}:
        (old, against), now = earlier.get(case, ({}, "")), new.rows.get(case, {})
        was, status, error = old.get("status"), now.get("status"), now.get("error", "")
        verdict: Verdict
        if status == "failed":
            age = {"ok": "It ran, and now fails: ", "failed": "Still failing: "}.get(was or "", "")
            verdict, reason = "failed", age + error
        elif was == "ok" and status == "unsupported":
            verdict, reason = "regressed", f"It ran, and is now unsupported: {error}"
        elif nothing_ran and status == "unsupported":
            verdict, reason = "not comparable", f"No case ran: {error}"
        elif was == "ok" and not status:
            verdict, reason = "vanished", "It is not in the new run."
        elif was != "ok" and status == "ok":
            verdict, reason = ("fixed", f"It was {was}.") if was else ("new", "")
        else:
            continue
        found[verdict, point_of(now or old), reason, against].append(case)
    for (verdict, point, reason, against), cases in found.items():
        yield Finding(verdict, point, tuple(cases), reason, against)

"""Points that met the budget, and no longer do. However small the step, they cannot ship."""

import math
from collections.abc import Iterator
from statistics import mean

from bench.nightly.findings import Finding, Verdict
from bench.nightly.pairs import COUNTS, Pair, Side
from bench.nightly.verdicts import SAME_FILE
from bench.report.figures import show
from bench.report.study import score_of

LEFT = "It has left the budget"


def newly_outside(pair: Pair) -> Iterator[Finding]:
    """Both runs are held to the new one's budget, so a tighter limit blames no model."""
    for name, limits in pair.new.run.record["budgets"].get(pair.rows[1]["profile"], {}).items():
        column = pair.judged(name)
        low, high = limits.get("min", -math.inf), limits.get("max", math.inf)
        old, new = (_figure(side, pair, column) for side in (pair.old, pair.new))
        if not low <= old <= high or low <= new <= high:
            continue
        if math.isnan(new):
            yield pair.finding("not comparable", column, "The new run lacks this budgeted figure.")
            continue
        limit = f"at most {show(column, high)}" if new > high else f"at least {show(column, low)}"
        verdict, cause = _blame(pair, column)
        reason = f"{LEFT} of {limit}. {cause}"
        yield pair.finding(verdict, column, reason, old=old, new=new)


def _figure(side: Side, pair: Pair, column: str) -> float:
    return float(mean(side.rows[case].get(column, math.nan) for case in pair.cases))


def _blame(pair: Pair, column: str) -> tuple[Verdict, str]:
    """Only a count is sure. Any other figure near a limit crosses it now and then by chance."""
    if others := pair.unlike(column):
        return "unconfirmed", f"The protocol differs: {'; '.join(others)}."
    if score_of(column):
        return "unconfirmed", "A score near its limit can cross it by the luck of training."
    if column in COUNTS and not pair.same_file:
        return "regressed", "The model changed."
    if pair.same_file and not pair.software_changes:
        return "machine", SAME_FILE
    return "unconfirmed", "One night's figure cannot tell the model from the machine."

"""From a figure's change to a finding: was it the model, the machine, or can nobody tell?"""

import math
from collections.abc import Sequence

import pandas as pd

from bench.nightly import changes
from bench.nightly.changes import LATENCY, Change, Rule
from bench.nightly.findings import Finding, Verdict
from bench.nightly.modules import moved
from bench.nightly.pairs import TRAFFIC, Pair
from bench.nightly.remeasure import Retrial
from bench.report.figures import show_change

SAME_FILE = "The files are the same, so the machine changed."
# The model of traffic is good to about a quarter, and least sure of a model that nearly fits.
_SMALLEST_TRAFFIC_SHARE, _SMALLEST_TRAFFIC_MB = 0.25, 1.0


def of_macs(pair: Pair, rule: Rule) -> Finding | None:
    change = changes.exact(*(row["macs"] for row in pair.rows))
    if not rule.counts(change):
        return None
    if pair.same_file:
        return pair.finding("not comparable", "macs", "The same file is counted differently.")
    return _located(pair, _direction(change), "macs", "The model changed.", change)


def of_traffic(pair: Pair, rule: Rule) -> Finding | None:
    """Modelled, and so the same each night for one file under one runtime."""
    change = changes.exact(*(row[TRAFFIC] for row in pair.rows))
    smallest = max(rule.size, _SMALLEST_TRAFFIC_SHARE)
    if abs(change.worse_by) < smallest or abs(change.new - change.old) < _SMALLEST_TRAFFIC_MB:
        return None
    if pair.same_file:
        reason = f"The same file is run or modelled differently{_since(pair)}."
        return pair.finding("machine", TRAFFIC, reason, **change.figures())
    if pair.software_changes and change.worse_by > 0:
        return _doubt(pair, TRAFFIC, f"It may be the runtime{_since(pair)}.", change)
    return pair.finding(_direction(change), TRAFFIC, "The model changed.", **change.figures())


def of_score(pair: Pair, column: str, rule: Rule) -> Finding | None:
    change, of_these_files = changes.score(pair, column)
    if not rule.suspects(change):
        if change.worse_by > 0 and rule.counts(of_these_files):
            reason = "These files are worse, but their seeds differ too much to blame the model."
            return _doubt(pair, column, reason, change)
        return None
    if math.isnan(change.p_value):
        reason = "There are too few tracks to tell this from chance."
        return _doubt(pair, column, reason, change) if change.worse_by > 0 else None
    reason = "The model changed."
    if pair.is_same(pair.cases):
        reason = f"The same files score differently{_since(pair)}."
    return pair.finding(_direction(change), column, reason, **change.figures())


def apparent(pair: Pair, column: str) -> Change:
    """A measured figure, as the two runs stored it."""
    old, new = pair.rows
    if column == LATENCY:
        return changes.unpaired(old, new)
    return changes.memory([old[column]], [new[column]])


def needs_retrial(pair: Pair, column: str, rule: Rule) -> bool:
    change = apparent(pair, column)
    if not pair.same_file:
        # A faster machine can hide a slower model, so a new file is always timed beside the old.
        return column == LATENCY or rule.suspects(change)
    return bool(pair.software_changes) and change.worse_by > 0 and rule.suspects(change)


def of_measured(pair: Pair, column: str, rule: Rule, retrial: Retrial | None) -> Finding | None:
    """`retrial` is None where measuring again was not asked for, or is not needed."""
    seen = apparent(pair, column)
    if retrial and column in retrial.columns:
        return _retried(retrial, column, rule, seen)
    if not rule.suspects(seen):
        return None
    if pair.same_file and not pair.software_changes:
        return pair.finding("machine", column, SAME_FILE, **seen.figures())
    if seen.worse_by < 0:
        reason = f"Not measured again, so it may be the machine{_since(pair)}."
        return pair.finding("improved", column, reason, **seen.figures())
    reason = f"It may be the machine{_since(pair)}: --confirm measures both files again."
    return _located(pair, "unconfirmed", column, reason, seen)


def _retried(retrial: Retrial, column: str, rule: Rule, seen: Change) -> Finding | None:
    pair = retrial.pair
    if column not in retrial.paired:
        return _doubt(pair, column, f"It could not be measured again: {retrial.error}", seen)
    paired, again = retrial.paired[column], retrial.again[column]
    if rule.counts(paired):
        reason = "The model changed: both files were measured again, side by side."
        return _located(pair, _direction(paired), column, reason, paired, retrial.layers)
    if paired.interval and (paired.worse_by >= rule.size or paired.interval[1] > 2 * rule.size):
        reason = retrial.error or "Side by side, the machine was too noisy to tell."
        return _doubt(pair, column, reason, paired)
    if not rule.suspects(seen):
        return None
    if pair.software_changes and again.worse_by > 0 and rule.suspects(again):
        reason = f"Worse in two measurements{_since(pair)}, and not through the model."
        if column != LATENCY:
            return pair.finding("regressed", column, reason, **again.figures())
        # Memory does not drift from night to night. Speed does.
        reason += " The old software cannot be timed beside the new, so it may be the machine."
        return _located(pair, "unconfirmed", column, reason, again)
    reason = "Measured again, the change is gone or both files show it, so the machine changed."
    return pair.finding("machine", column, reason, **seen.figures())


def _direction(change: Change) -> Verdict:
    return "regressed" if change.worse_by > 0 else "improved"


def _doubt(pair: Pair, column: str, reason: str, change: Change) -> Finding:
    return pair.finding("unconfirmed", column, reason, **change.figures())


def _since(pair: Pair) -> str:
    return f" ({'; '.join(pair.software_changes)})" if pair.software_changes else ""


def _located(
    pair: Pair,
    verdict: Verdict,
    column: str,
    reason: str,
    change: Change,
    layers: Sequence[Sequence[pd.DataFrame]] = ((), ()),
) -> Finding:
    """With the module that moved, from fresh profiles or else from the runs' own."""
    found = None
    # The profiler's own cost is alike on both sides. Its correction is timed apart, and on a
    # noisy machine that error is larger than the change.
    if per_layer := {LATENCY: "raw_ms", "macs": "macs"}.get(column):
        stored = [[side.layers(pair.case)] for side in (pair.old, pair.new)]
        found = moved(layers[0], layers[1], per_layer, change)
        found = found or moved(stored[0], stored[1], per_layer, change)
    if found:
        whole = show_change(column, change.new - change.old)
        reason += f" Module {found[0]} moved most: {show_change(column, found[1])} of {whole}."
    return pair.finding(verdict, column, reason, module=found and found[0], **change.figures())

"""What a comparison found. Every output is drawn from these, and a night stores them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import pandas as pd

from bench.errors import UserError, unknown

# The gravest first.
Verdict = Literal[
    "failed",
    "regressed",
    "unconfirmed",
    "vanished",
    "not comparable",
    "accepted",
    "improved",
    "fixed",
    "machine",
    "new",
]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
ALARMS = ("failed", "regressed")
# Nothing is known to be worse, but somebody should look.
DOUBTS = ("unconfirmed", "vanished", "not comparable")
ACCEPTABLE = ("regressed", *DOUBTS)

# The folds and seeds of a variant share one timing, and are judged together, as one point.
POINT = ("variant", "dataset", "profile", "runtime", "precision", "threads", "batch")
Point = tuple[str, ...]
Row = Mapping[str, Any]


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    point: Point
    cases: tuple[str, ...]
    reason: str = ""
    against: str = ""
    """The reference that it was found against."""
    column: str | None = None
    old: float | None = None
    new: float | None = None
    change: float | None = None
    """As a share of the old figure."""
    interval: tuple[float, float] | None = None
    """Of `change`, at 95%."""
    module: str | None = None
    """Where most of the change lies."""

    @classmethod
    def stored(cls, fields: Mapping[str, Any]) -> "Finding":
        tuples: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
        return cls(**tuples)


@dataclass(frozen=True)
class Comparison:
    title: str
    threshold_pct: float
    points: Sequence[Point]
    """Those of the new run."""
    findings: Sequence[Finding]
    references: Mapping[str, Sequence[str]]
    """For each run that was compared with, what differs in the environment."""
    confirming: bool
    """Whether files were measured again wherever that could settle something."""
    simulated: Sequence[str] = ()
    """The datasets that are. Nights of format 1 do not say."""

    @property
    def alarms(self) -> bool:
        return any(finding.verdict in ALARMS for finding in self.findings)

    @property
    def state(self) -> Literal["alarm", "doubt", "good"]:
        if self.alarms:
            return "alarm"
        return "doubt" if any(finding.verdict in DOUBTS for finding in self.findings) else "good"

    def cases_named(self, names: Iterable[str], rows: Mapping[str, Row]) -> set[str]:
        """All folds and seeds of what each name means: a case, a variant, or `all`."""
        known = {case: f.point for f in self.findings for case in f.cases}
        known |= {case: point_of(row) for case, row in rows.items()}
        points: set[Point] = set()
        for name in names:
            found = {p for case, p in known.items() if name in ("all", case, p[0])}
            if not found:
                valid = {"all", *known, *(point[0] for point in known.values())}
                raise UserError(f"--accept: {unknown('case or variant', name, valid)}")
            points |= found
        return {case for case, point in known.items() if point in points}

    def accepting(self, cases: set[str], reason: str) -> "Comparison":
        """A failure stays one: there is no figure to accept."""

        def accepted(finding: Finding) -> Finding:
            if finding.verdict not in (*ACCEPTABLE, "improved") or cases.isdisjoint(finding.cases):
                return finding
            told = f"{reason.rstrip('.')}. " if reason else ""
            told += f"It was {finding.verdict}. {finding.reason}"
            return replace(finding, verdict="accepted", reason=told.strip())

        return replace(self, findings=[accepted(finding) for finding in self.findings])


def rows_of(results: pd.DataFrame) -> dict[str, Row]:
    """By case, without the figures that are missing."""
    present = results.dropna(axis="columns", how="all").to_dict("records")
    return {row["case"]: {str(k): v for k, v in row.items() if pd.notna(v)} for row in present}


def point_of(row: Row) -> Point:
    return tuple(str(row.get(name, "")) for name in POINT)


def labels(points: Iterable[Point]) -> dict[Point, str]:
    """Each variant's name, with those settings that differ among the points."""
    distinct = list(dict.fromkeys(points))
    shown = [i for i in range(len(POINT)) if i == 0 or len({p[i] for p in distinct}) > 1]
    prefixes = {"threads": "threads ", "batch": "batch "}
    return {
        point: " · ".join(prefixes.get(POINT[i], "") + point[i] for i in shown if point[i])
        for point in distinct
    }

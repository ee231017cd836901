"""The history page: one HTML file that opens offline."""

from pathlib import Path
from typing import Any

from bench.nightly.findings import POINT, Comparison, labels
from bench.nightly.history import History, Night
from bench.nightly.summary import MOST_LINES, context, headline, lines
from bench.report.figures import SCALES, describe
from bench.report.html import write_html

# Findings that are marked on a point's line.
_MARKED = ("failed", "regressed", "unconfirmed", "not comparable", "accepted", "improved")


def write_history(history: History) -> Path:
    nights = [history.read(name) for name in history.names()]
    write_html(
        history.folder / "history.html",
        Path(__file__).parent / "templates" / "history.html",
        ("dom", "figures", "charts"),
        title=nights[-1].comparison.title.rpartition(": ")[0],
        data=_data(nights),
    )
    return history.folder / "history.html"


def _data(nights: list[Night]) -> dict[str, Any]:
    names = labels(point for night in reversed(nights) for point in night.comparison.points)
    simulated = {dataset for night in nights for dataset in night.comparison.simulated}
    points: dict[Any, dict[str, Any]] = {
        point: {"label": label, "figures": {}, "marks": [], "baseline": None}
        | {"simulated": point[POINT.index("dataset")] in simulated}
        for point, label in names.items()
    }
    for index, night in enumerate(nights):
        own = [points[point] for point in night.comparison.points]
        for column, figures in night.figures.items():
            for point, figure in zip(own, figures, strict=True):
                if figure is not None:
                    if column not in point["figures"]:
                        point["figures"][column] = [None] * len(nights)
                    point["figures"][column][index] = figure
        for finding in night.comparison.findings:
            if finding.verdict in _MARKED and finding.point in points:
                points[finding.point]["marks"].append([index, finding.verdict, finding.column])
    places = {night.name: index for index, night in enumerate(nights)}
    last = nights[-1]
    for key, case in zip(last.comparison.points, last.first_cases, strict=True):
        points[key]["baseline"] = places.get(last.baseline.get(case, ""))
    columns = dict.fromkeys(column for night in reversed(nights) for column in night.figures)
    return {
        "scales": SCALES,
        "columns": {column: vars(describe(column)) for column in columns},
        "points": list(points.values()),
        "nights": [
            {"name": night.name, "finished": night.finished, **_told(night.comparison)}
            for night in nights
        ],
    }


def _told(comparison: Comparison) -> dict[str, Any]:
    found = lines(comparison)
    return {
        "state": comparison.state,
        "headline": headline(comparison),
        "lines": found[:MOST_LINES],
        "more": len(found[MOST_LINES:]),
        "context": list(context(comparison)),
    }

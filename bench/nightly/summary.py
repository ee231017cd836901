"""A comparison in words: for the terminal, a pull request and the history page."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from bench.nightly.findings import ALARMS, DOUBTS, VERDICTS, Comparison, Finding, Point, labels
from bench.report.figures import describe, show
from bench.report.paths import without_home
from bench.report.sheets import markdown_table, markdown_text
from bench.report.study import score_of
from bench.results.columns import COLUMNS
from bench.words import counted

# With these, a summary stays within the 65,536 characters of a comment on GitHub.
MOST_LINES, MOST_CHARACTERS = 50, 400
_MOST_NAMES = 6
_MARKS = {"alarm": "❌", "doubt": "⚠️", "good": "✅"}


class Line(NamedTuple):
    verdict: str
    subject: str
    change: str
    reason: str
    against: str


def headline(comparison: Comparison) -> str:
    counts = Counter(verdict for verdict, _ in {(f.verdict, f.point) for f in comparison.findings})
    told = [f"{counts[v]} {v}" for v in VERDICTS if counts[v] and v != "machine"]
    told += [f"{counts['machine']} moved with the machine"] * bool(counts["machine"])
    opening = {"alarm": "Alarm", "doubt": "Needs a look", "good": "No regression"}[comparison.state]
    return f"{opening}: {', '.join(told)}" if told else opening


def names_of(comparison: Comparison) -> dict[Point, str]:
    return labels([*comparison.points, *(finding.point for finding in comparison.findings)])


def lines(comparison: Comparison) -> list[Line]:
    """One for each change of a model. What befell many points alike shares a line."""
    names = names_of(comparison)
    alike: dict[object, list[Finding]] = {}
    for finding in comparison.findings:
        own = finding.old is not None and finding.verdict != "machine"
        key = (finding.verdict, finding.column, finding.reason, finding.against)
        alike.setdefault((key, finding.point if own else None), []).append(finding)
    return [line_of(group, names) for group in alike.values()]


def line_of(group: Sequence[Finding], names: Mapping[Point, str]) -> Line:
    first = group[0]
    subject = ", ".join(names[finding.point] for finding in group[:_MOST_NAMES])
    subject += f" and {len(group) - _MOST_NAMES} more" * (len(group) > _MOST_NAMES)
    return Line(first.verdict, subject, _change(group), without_home(first.reason), first.against)


def _change(group: Sequence[Finding]) -> str:
    first, column = group[0], group[0].column
    if column is None:
        return ""
    on_test = score_of(column) is not None and not column.startswith("val_")
    label = describe(column).label + " (test)" * on_test
    shares = [finding.change for finding in group if finding.change is not None]
    if len(shares) > 1:
        return f"{label} {_percent(min(shares))} to {_percent(max(shares))}"
    if first.old is None or len(group) > 1:
        return label
    text = f"{label} {show(column, first.old)} → {show(column, first.new)}"
    if shares:
        text += f", {'mistakes ' * COLUMNS[column].higher_is_better}{_percent(shares[0])}"
    if first.interval:
        text += f" ({' to '.join(map(_percent, first.interval))})"
    return text


def _percent(share: float) -> str:
    return f"{share:+.1%}".replace("-", "−")


def context(comparison: Comparison) -> Iterator[str]:
    for name, changed in comparison.references.items():
        what = f"the environment differs: {'; '.join(changed)}" if changed else "same environment"
        yield without_home(f"Against {name}: {what}.")
    if comparison.simulated:
        yield f"Scores are from simulated data in: {', '.join(comparison.simulated)}."
    if not comparison.confirming:
        yield "Without --confirm, a machine that ran faster can hide a slower model."
    if comparison.references:
        yield (
            f"A change counts from {comparison.threshold_pct:g}%, if it is significant among "
            f"{counted(len(comparison.points), 'point')}. Intervals are at 95%."
        )


def print_comparison(comparison: Comparison, console: Console) -> None:
    colour = {"alarm": "red", "doubt": "yellow", "good": "green"}[comparison.state]
    console.print(Text(f"\n{comparison.title}", "bold"))
    for line in lines(comparison):
        style = "red" if line.verdict in ALARMS else "yellow" if line.verdict in DOUBTS else "dim"
        console.print(Text.assemble((f"{line.verdict}: ", style), line.subject))
        against = line.against and len(comparison.references) > 1 and f"Against {line.against}."
        for text in filter(None, (line.change, line.reason, against)):
            console.print(Padding(Text(str(text)), (0, 0, 0, 2), expand=False))
    for sentence in context(comparison):
        console.print(Text(sentence, "dim"))
    console.print(Text(headline(comparison), f"bold {colour}"))


def markdown(comparison: Comparison) -> str:
    def short(words: str) -> str:
        return words[:MOST_CHARACTERS] + "…" * (len(words) > MOST_CHARACTERS)

    found = lines(comparison)
    parts = [f"### {_MARKS[comparison.state]} {headline(comparison)}"]
    parts.append(f"EdgeBench, {markdown_text(short(comparison.title))}")
    if found:
        rows = [["Verdict", "Variant", "Change", "Why", "Against"], [":--"] * len(Line._fields)]
        rows += [list(map(short, line)) for line in found[:MOST_LINES]]
        parts.append(markdown_table(rows))
    if len(found) > MOST_LINES:
        parts.append(f"{len(found) - MOST_LINES} more are in junit.xml.")
    parts += [markdown_text(short(sentence)) for sentence in context(comparison)]
    return "\n\n".join(parts) + "\n"

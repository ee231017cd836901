"""The closing table: each front and its recommendation, in the terminal."""

from collections.abc import Iterable, Sequence

import pandas as pd
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from bench.report.decision import Contest, Decision, Loss, decide, wide_tie
from bench.report.effects import changes
from bench.report.figures import describe, show, show_change
from bench.report.noise import Noise, noise_of
from bench.report.points import Point
from bench.report.study import score_of
from bench.results.run import Run

# Past this many rows, only the front and the leaders are listed.
MOST_ROWS = 40
WIDE_COLUMNS = 110


def print_summary(run: Run, console: Console) -> None:
    noise = noise_of(run)
    study = noise.study
    points = study.points.to_dict("records")
    for decision in decide(study, noise):
        contest = decision.contest
        marks = ["simulated data"] * contest.arena.simulated
        marks += ["selected on test"] * bool(contest.score and not contest.arena.validated)
        marks += ["not all timed together"] * contest.arena.timed_apart
        console.print()
        console.print(
            Text.assemble((contest.title, "bold"), *((f" ({m})", "yellow") for m in marks))
        )
        console.print(_ranking(decision, points, console.width >= WIDE_COLUMNS))
        for heading, sentence in _sentences(decision, points, noise):
            console.print(Text.assemble((f"{heading}: ", "bold"), sentence))
    _print_grouped(console, "Notes", "yellow", study.notes)
    _print_grouped(console, "Did not run", "red", study.failures)


def text_table(headers: Sequence[str], left: Iterable[int]) -> Table:
    """A table whose `left` columns hold text and wrap. Give it cells of `Text`, never markup."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    wrapping = set(left)
    for index, header in enumerate(headers):
        if index in wrapping:
            table.add_column(Text(header), overflow="fold")
        else:
            # A header breaks at each word, so that figures leave the width to names.
            table.add_column(Text(header.replace(" ", "\n")), justify="right", no_wrap=True)
    return table


def _print_grouped(console: Console, title: str, style: str, names: dict[str, list[str]]) -> None:
    if names:
        console.print(Text(f"\n{title}", f"bold {style}"))
    for sentence, repeated in names.items():
        listed = list(dict.fromkeys(repeated))
        rest = f" and {len(listed) - 6} more" if len(listed) > 6 else ""
        console.print(Text(sentence))
        console.print(Padding.indent(Text(", ".join(listed[:6]) + rest, "dim"), 2))


def _ranking(decision: Decision, points: list[Point], wide: bool) -> Table:
    contest, arena = decision.contest, decision.contest.arena
    members = contest.ids.tolist()
    lines = [int(i) for i in arena.ids if _is_reference(points[i]) and i not in members]
    extra = ["macs"] if wide else []
    extra += ["peak_memory_mib"] if wide or not contest.score else []
    scores = [arena.judged(contest.score), contest.score] if contest.score else []
    budgeted = [arena.judged(name) for name in arena.budget][:1]
    columns = [
        name
        for name in dict.fromkeys([arena.cost, *budgeted, *extra, *scores])
        if any(pd.notna(points[i].get(name)) for i in members)
    ]
    headers = ["", "Variant", *map(_header, columns), "Verdict"]
    table = text_table(headers, left=(1, len(headers) - 1))
    table.columns[0].min_width = 1

    leading = {*decision.front, decision.winner, decision.runner_up, arena.baseline}
    listed = [i for i in members if len(members) <= MOST_ROWS or i in leading]
    by_cost = pd.Series({i: points[i][arena.cost] for i in [*lines, *listed]}, dtype=float)
    for index in by_cost.sort_values(kind="stable").index:
        point = points[index]
        if index == decision.winner:
            mark, verdict, style = "★", "recommended", "bold green"
        elif index in lines:
            mark, verdict, style = "", "reference", "dim"
        else:
            mark = "●" if index in decision.front and contest.score else ""
            verdict, style = _verdict(decision.losses[index], contest, point), ""
        label = point["label"] + (" (baseline)" if index == arena.baseline else "")
        cells = [
            mark,
            label,
            *(_cell(point, name, wide and name == contest.score) for name in columns),
            verdict,
        ]
        table.add_row(*map(Text, cells), style=style)
    if hidden := len(members) - len(listed):
        table.caption = f"and {hidden} more, off the front: bench table RUN --rows points"
    return table


def _is_reference(point: Point) -> bool:
    return pd.notna(point["role"]) and bool(point["role"] == "reference")


def _header(name: str) -> str:
    if score_of(name):
        split = "validation" if name.startswith("val_") else "test"
        return f"{describe(name.removeprefix('val_')).label} {split}"
    return describe(name).label


def _cell(point: Point, name: str, with_spread: bool) -> str:
    text = show(name, point.get(name))
    spread = point.get(f"{name}_seed_sd")
    if with_spread and pd.notna(spread):
        decimals = len(text.split()[0].partition(".")[2])
        text += f" ±{spread:.{decimals}f}"
    return text


def _verdict(loss: Loss, contest: Contest, point: Point) -> str:
    if loss.stage == "broken":
        return str(point["status"])
    if loss.column:
        if pd.isna(point.get(contest.arena.judged(loss.column))):
            return f"no {describe(loss.column.removeprefix('val_')).label}"
        return "over budget"
    if loss.stage == "tie":
        return "tie"
    column = contest.columns[loss.stage == "second"]
    word = "less accurate" if score_of(column) else "slower" if "_ms" in column else "heavier"
    return word if loss.stage == "first" else f"tie, {word}"


def _sentences(decision: Decision, points: list[Point], noise: Noise) -> Iterable[tuple[str, str]]:
    contest, arena = decision.contest, decision.contest.arena
    if contest.score and decision.front:
        yield "Front (●)", "; ".join(points[i]["label"] for i in decision.front)
    if limits := [
        f"{describe(arena.judged(name)).label} {'≤' if side == 'max' else '≥'} {show(name, limit)}"
        for name, sides in arena.budget.items()
        for side, limit in sides.items()
    ]:
        yield "Budget", ", ".join(limits)
    if decision.winner is None:
        blocked = any(loss.stage == "budget" for loss in decision.losses.values())
        yield "Recommended", "none. " + ("Nothing meets the budget." if blocked else "No figures.")
        return

    winner = points[decision.winner]
    yield "Recommended" if contest.score else "Recommended on cost alone", winner["label"]
    yield f"  {describe(arena.cost).label}", show(arena.cost, winner[arena.cost])
    if score := contest.score:
        quoted = [f"{show(score, winner[arena.judged(score)])} on validation"] * arena.validated
        quoted += [f"{_cell(winner, score, with_spread=True)} on test"]
        quoted += [f"mean of {winner['folds']} folds"] * (winner["folds"] > 1)
        quoted += [f"± SD of {winner['seeds']} seeds"] * (winner["seeds"] > 1)
        yield f"  {describe(score).label}", ", ".join(quoted)
    if arena.baseline is not None and arena.baseline != decision.winner:
        found = changes(noise, arena, arena.baseline, decision.winner)
        told = [
            f"{describe(column).label} {show_change(column, found[f'{figure}_change'])}{where}"
            + " (a tie)" * (found[f"{figure}_verdict"] == "tie")
            for figure, column, where in (
                ("cost", found["cost"], ""),
                ("test", found["score"], " on test"),
            )
            if f"{figure}_change" in found
        ]
        yield "  From the baseline", ", ".join(told) or "no figure in common"
    if decision.runner_up is not None:
        yield "Runner-up", points[decision.runner_up]["label"]
    if score and (rival := wide_tie(noise.study, decision)) is not None:
        figures = (show(score, point[arena.judged(score)]) for point in (points[rival], winner))
        yield (
            "Unsettled",
            f"{points[rival]['label']} may be more accurate ({' against '.join(figures)}), or "
            "lucky. More seeds or more data to choose on would settle it.",
        )

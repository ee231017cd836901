"""Plain tables of a run, for the terminal, a spreadsheet or a Markdown page."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import pandas as pd
from rich.table import Table
from rich.text import Text

from bench.errors import UserError, unknown
from bench.report.decision import decide
from bench.report.effects import effects
from bench.report.figures import ABSENT, describe, show, show_change
from bench.report.noise import Noise
from bench.report.study import Study
from bench.report.table import text_table

Rows = Literal["points", "cases", "effects"]

_PLACE = ("dataset", "fold", "seed", "profile", "runtime", "precision", "threads", "batch", "k")
_COSTS = ("latency_p50_ms", "latency_p99_ms", "peak_memory_mib", "macs")
_EFFECTS = (
    "model",
    "axis",
    "from",
    "to",
    "held",
    "cost_change",
    "score",
    "val_change",
    "test_change",
)


def sheet(study: Study, noise: Noise, rows: Rows) -> pd.DataFrame:
    """Every column, exact. Points also say whether they are on a front, and recommended."""
    if rows == "cases":
        table = study.cases.drop(columns="point")
    elif rows == "effects":
        return effects(study, noise).drop(columns=["arena", "from_point", "to_point"])
    else:
        decisions = decide(study, noise)
        table = study.points.drop(columns="label").assign(
            front=study.points.index.isin([i for one in decisions for i in one.front]),
            recommended=study.points.index.isin([one.winner for one in decisions]),
        )
    if len(study.runs) == 1:
        return table.drop(columns="run")
    return table.assign(run=[study.run_names[run] for run in table["run"]])


def chosen_columns(table: pd.DataFrame, asked: Sequence[str]) -> list[str]:
    for name in asked:
        if name not in table:
            raise UserError(f"--columns: {unknown('column', name, map(str, table))}")
    return list(dict.fromkeys(asked))


def main_columns(study: Study, table: pd.DataFrame, rows: Rows) -> list[str]:
    """What tells the rows apart, and the headline figures that the run has."""
    place = [name for name in _PLACE if name in table and table[name].nunique() > 1]
    scores = [arena.score for arena in study.arenas if arena.score]
    wanted = [
        *(["case"] if rows == "cases" else ["variant"]),
        *place,
        *(["data_source"] if any(arena.simulated for arena in study.arenas) else []),
        *(_EFFECTS if rows == "effects" else _COSTS),
        *(name for score in scores for name in (f"val_{score}", score, f"{score}_seed_sd")),
        *(["status"] if (study.points["status"] != "ok").any() else []),
    ]
    return [name for name in dict.fromkeys(wanted) if name in table and table[name].notna().any()]


def terminal(table: pd.DataFrame, columns: list[str]) -> Table:
    left = [index for index, name in enumerate(columns) if describe(name).kind == "text"]
    drawn = text_table([describe(name).label for name in columns], left)
    for row in _cells(table, columns):
        drawn.add_row(*map(Text, row))
    return drawn


def markdown(table: pd.DataFrame, columns: list[str]) -> str:
    described = [describe(name) for name in columns]
    headers = [column.label for column in described]
    rules = [":--" if column.kind == "text" else "--:" for column in described]
    return markdown_table([headers, rules, *_cells(table, columns)]) + "\n"


def markdown_table(rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(map(markdown_text, row))} |" for row in rows)


def markdown_text(text: str) -> str:
    """Text that stays text, and on one line, in a Markdown table."""
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))


def _cells(table: pd.DataFrame, columns: list[str]) -> list[list[str]]:
    return [[_cell(row, name) for name in columns] for row in table.to_dict("records")]


def _cell(row: dict[Any, Any], name: str) -> str:
    if name in ("cost", "score") and pd.notna(row[name]):
        return describe(row[name]).label
    figure, _, part = name.rpartition("_")
    if part not in ("change", "margin") or f"{figure}_verdict" not in row:
        return show(name, row[name])
    if pd.isna(row[name]):
        return ABSENT
    text = show_change(row["cost" if figure == "cost" else "score"], row[name])
    if part == "margin":
        return text.replace("+", "±")
    marks = ["tie"] * (row[f"{figure}_verdict"] == "tie")
    marks += ["timed apart"] * (figure == "cost" and row["timed_apart"])
    return f"{text} ({', '.join(marks)})" if marks else text

"""Writing a run's tables."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bench.files import whole, write_json, write_text
from bench.results.columns import COLUMNS
from bench.results.run import FORMAT_VERSION, TABLES

_DTYPES: dict[str, Any] = {"text": "string", "count": "Int64"}


def results_frame(rows: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Rows as the results table: every known column, typed, with the axes after `variant`."""
    found = dict.fromkeys(name for row in rows for name in row)
    axes = [name for name in found if name.startswith("axis_")]
    if strays := set(found) - set(axes) - set(COLUMNS):
        raise ValueError(f"not in bench.results.columns: {strays}")

    def column(name: str) -> Any:
        values = [row.get(name) for row in rows]
        if name in COLUMNS:
            return pd.array(values, dtype=_DTYPES.get(COLUMNS[name].kind, "float64"))
        return _axis(pd.Series(values, dtype=object))

    names = list(COLUMNS)
    after = names.index("variant") + 1
    return pd.DataFrame({name: column(name) for name in (*names[:after], *axes, *names[after:])})


def _axis(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """Numbers and booleans stay so; lists and mixtures become text."""
    kinds = {type(value) for value in values.dropna()}
    if kinds in ({int}, {bool}):
        return values.astype("Int64" if int in kinds else "boolean")
    if kinds <= {int, float}:
        return values.astype("float64")
    return values.map(str, na_action="ignore").astype("string")


def spreadsheet_csv(table: pd.DataFrame) -> str:
    """CSV in which text that a spreadsheet would run as a formula has a leading `'`."""

    def inert(value: Any) -> Any:
        runs = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
        return f"'{value}" if runs else value

    text = table.select_dtypes(exclude=["number", "bool"]).dropna(axis="columns", how="all")
    safe = table.assign(**{str(name): text[name].map(inert) for name in text})
    return safe.rename(columns=inert).to_csv(index=False, lineterminator="\n")


def write_run(
    folder: Path,
    record: Mapping[str, Any],
    rows: Sequence[Mapping[str, Any]],
    tables: Mapping[str, Iterable[pd.DataFrame]],
    details: Mapping[str, Any],
) -> None:
    """`run.json` goes last: until it says `finished`, nothing reads the folder as a run."""
    frames = {"results": results_frame(rows)}
    for name, columns in TABLES.items():
        parts = [part for part in tables.get(name, ()) if len(part)]
        frames[name] = (
            pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)
        )
    for name, frame in frames.items():
        with whole(folder / f"{name}.parquet") as partial:
            frame.to_parquet(partial, index=False)
    for name in ("results", "layers"):
        write_text(folder / f"{name}.csv", spreadsheet_csv(frames[name]))
    write_json(folder / "details.json", details)
    write_record(folder, record)


def write_record(folder: Path, record: Mapping[str, Any]) -> None:
    write_json(folder / "run.json", {"format_version": FORMAT_VERSION, **record})

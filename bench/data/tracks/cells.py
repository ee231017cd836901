"""The wanted columns of one CSV, TSV or Parquet file, as they are written."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray

from bench.data.tracks.layout import Layout, plain
from bench.errors import UserError

DELIMITERS = ",;\t| "
HEADER_WITHIN_LINES = 200
# Passed over, such a column would leave the agents of several recordings in one crowd.
SCENE_LIKE = re.compile(
    "(scene|scenario|recording|sequence|clip|episode)(id|name|token)?|(case|log|video|drive|run)id"
)
MAYBE_SCENE = "scene?"
"""With the header after it, the role of such a column."""


@dataclass
class Cells:
    path: Path
    columns: dict[str, Any]
    """By role, an Arrow array. Text is trimmed, and an empty cell is null."""
    headers: dict[str, str]
    row: NDArray[np.int64]
    """As an editor or a spreadsheet numbers them."""

    def refuse(self, role: str, wrong: Any, fault: str) -> None:
        """Stop at the first cell of this column for which `wrong` holds."""
        indexes = np.flatnonzero(wrong)
        if len(indexes):
            value = self.columns[role][int(indexes[0])].as_py()
            more = f" {len(indexes) - 1:,} more rows have this fault." if len(indexes) > 1 else ""
            raise UserError(
                f"{self.path}, row {self.row[indexes[0]]}: {self.headers[role]} is "
                f"{'empty' if value is None else repr(value)}, {fault}.{more}"
            )


def read_cells(path: Path, layout: Layout) -> Cells:
    try:
        is_parquet = path.suffix.lower() in (".parquet", ".pq")
        cells = _parquet(path, layout) if is_parquet else _delimited(path, layout)
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as CSV UTF-8 or Parquet.") from error
    except (OSError, pa.ArrowException, csv.Error) as error:
        raise UserError(f"{path} cannot be read: {error}") from error
    filled = np.zeros(len(cells.row), bool)
    for role, column in cells.columns.items():
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if is_text(column):
            column = pc.utf8_trim_whitespace(column)
            if pc.any(empty := pc.equal(column, "")).as_py():
                column = pc.if_else(empty, None, column)
        cells.columns[role] = column
        filled |= column.is_valid().to_numpy()
    if not filled.any():
        raise UserError(f"{path} has a header and no rows.")
    if not filled.all():
        cells.row = cells.row[filled]
        cells.columns = {role: column.filter(filled) for role, column in cells.columns.items()}
    return cells


def is_text(column: Any) -> bool:
    return column.type in (pa.string(), pa.large_string())


def _parquet(path: Path, layout: Layout) -> Cells:
    file = pyarrow.parquet.ParquetFile(path)
    names = file.schema_arrow.names
    headers = {role: names[index] for role, index in _places(path, names, layout).items()}
    table = file.read(list(set(headers.values())))
    columns = {role: table[header] for role, header in headers.items()}
    return Cells(path, columns, headers, np.arange(len(table)) + 1)


def _delimited(path: Path, layout: Layout) -> Cells:
    header_row, delimiter, names = _header(path, layout)
    places = _places(path, names, layout)
    wanted = {str(index): pa.string() for index in places.values()}
    blank: list[int] = []
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if row.text.replace(delimiter, "").strip():
            ragged.append(row)
            return "error"
        blank.append(row.number)
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            path,
            # Rows are numbered only on one thread, and only if empty lines are kept.
            pyarrow.csv.ReadOptions(
                use_threads=False,
                skip_rows=header_row,
                column_names=[str(index) for index in range(len(names))],
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                ignore_empty_lines=False,
                newlines_in_values=True,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=wanted, include_columns=list(wanted)),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise
        raise UserError(
            f"{path}, row {ragged[0].number} has {ragged[0].actual_columns} cells and the header "
            f"has {len(names)}: {ragged[0].text[:100]!r}. Mend or remove that row."
        ) from error
    _check_quotes(path, delimiter, header_row, len(table) + len(blank))
    first = header_row + 1
    row = np.arange(first, first + len(table) + len(blank))
    if blank:
        row = np.delete(row, np.array(blank) - first)
    columns = {role: table[str(index)] for role, index in places.items()}
    return Cells(path, columns, {role: names[index].strip() for role, index in places.items()}, row)


def _text(path: Path) -> io.TextIOWrapper:
    return io.TextIOWrapper(pa.input_stream(path), encoding="utf-8-sig")


def _check_quotes(path: Path, delimiter: str, header_row: int, rows: int) -> None:
    """Arrow takes all that follows a stray quote for one cell, rows and all."""
    with pa.input_stream(path) as stream:
        lines = sum(block.count(b"\n") for block in iter(lambda: stream.read(2**20), b""))
    if lines <= header_row + rows:
        return
    row = header_row
    with _text(path) as text:
        try:
            for _ in csv.reader(islice(text, header_row, None), delimiter=delimiter, strict=True):
                row += 1
        except csv.Error as error:
            raise UserError(
                f"{path}, row {row + 1} opens a quote and does not close it. Mend that cell."
            ) from error


def _header(path: Path, layout: Layout) -> tuple[int, str, list[str]]:
    """The first row that names the needed columns, or else the one that comes nearest."""
    with _text(path) as text:
        lines = list(islice(text, HEADER_WITHIN_LINES))
    if not "".join(lines).strip():
        raise UserError(f"{path} is empty.")
    headers = {role: plain(header) for role, header in layout.headers().items()}
    nearest, best = (1, ",", [""]), (0, 0)
    # numpy writes its header as a comment, so comments count where no other row does.
    # Spaces come last, since a title may well name the columns in words.
    for is_comment, delimiter in product((False, True), DELIMITERS):
        for row, text_row in enumerate(lines, 1):
            if text_row.startswith("#") != is_comment:
                continue
            line = re.sub("^# ?", "", text_row)
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != " "))
            present = set(map(plain, names))
            found = {role for role, header in headers.items() if header in present}
            if not layout.missing(found):
                return row, delimiter, names
            if (len(found), len(names)) > best:
                nearest, best = (row, delimiter, names), (len(found), len(names))
    return nearest


def _places(path: Path, names: Sequence[str], layout: Layout) -> dict[str, int]:
    """By role, the column's place among `names`."""
    plains, headers, places = [plain(name) for name in names], layout.headers(), {}
    for role, header in headers.items():
        if plains.count(plain(header)) > 1:
            raise UserError(f"{path} has several columns named '{header}'. Rename all but one.")
        if plain(header) in plains:
            places[role] = plains.index(plain(header))
    free = [name for index, name in enumerate(names) if index not in places.values()]
    if missing := layout.missing(set(places)):
        role = missing[0]
        header = headers.get(role, role)
        alike = [name for name in free if plain(name).startswith(plain(header))]
        guess = next(iter(alike or get_close_matches(header, free, cutoff=0.4)), "ITS_HEADER")
        advice = f"Name it, as in `{naming(role, guess)}`"
        if ":" in role:
            advice = "Check `slices`"
        elif not any(name[:1].isalpha() for name in plains):
            advice = "The file needs a row of column names, such as frame, agent, x, y"
        raise UserError(
            f"{path} has no column '{header}'. "
            f"Its header reads: {', '.join(names)[:300]}. {advice}."
        )
    if not (layout.preset or "scene" in places or "scene" in layout.columns):
        alike = [name for name in free if SCENE_LIKE.fullmatch(plain(name))]
        places |= {MAYBE_SCENE + name: names.index(name) for name in alike}
    return places


def naming(role: str, header: str) -> str:
    """The YAML that gives a column its role."""
    return f"columns: {{{role}: {header if header.isidentifier() else repr(header)}}}"

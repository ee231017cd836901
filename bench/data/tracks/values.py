"""Cells as numbers, flags and names, however a spreadsheet or a locale spelled them."""

import re
import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bench.data.supplied import FLOAT32_REACH_M
from bench.data.tracks.cells import MAYBE_SCENE, Cells, is_text, naming
from bench.data.tracks.layout import METRES, SECONDS, Layout, plain

NUMBERS = ("frame", "time", "x", "y", "heading", "confidence", "length", "width")
MAY_BE_EMPTY = ("heading", "confidence")
EMPTY = ("na", "n/a", "#n/a", "nan", "null", "none", "-")
YES = r"(?i)^(1([.,]0+(e\+00)?)?|true|t|yes|y)$"
NO = r"(?i)^(0([.,]0+(e\+00)?)?|false|f|no|n)$"
DATE = r"^\d{4}-\d\d-\d\d"
DURATION = r"^(\d+ days?,? )?\d+:\d\d:\d\d"
NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
SPACES = " '’\u00a0\u202f\u2009"
# The mark is settled on this many rows; a later number that disagrees is refused.
SAMPLE_ROWS = 100_000
LONGITUDE = ("lon", "long", "lng", "longitude")
# A column of that name that spans more holds metres along the road.
WIDEST_DEG = 5


def typed(cells: Cells, layout: Layout) -> Any:
    """An Arrow table by role, in metres, seconds and radians, with each row's number."""
    mark = layout.decimal or _decimal_mark(cells)
    scales = dict.fromkeys(("x", "y", "length", "width"), METRES[layout.units])
    scales["heading"] = np.pi / 180 if layout.heading_unit == "deg" else 1
    scales["time"] = SECONDS[layout.time_unit]
    columns: dict[str, Any] = {"row": cells.row}
    for role in list(cells.columns):
        if role == "time" and _is_clock(cells.columns[role]):
            columns[role] = _seconds(cells)
        elif role in NUMBERS:
            values, scale = _numbers(cells, role, mark), scales.get(role, 1)
            values = values if scale == 1 else values * scale
            _check(cells, role, values)
            columns[role] = values.astype(np.int64) if role == "frame" else values
        elif role == "ego":
            columns[role] = _flags(cells, role)
        elif role.startswith(MAYBE_SCENE):
            codes = np.asarray(_names(cells, role).indices)
            fault = (
                f"unlike in row {cells.row[0]}. If it says which recording a row is from, set "
                f"`{naming('scene', cells.headers[role])}`; if not, `columns: {{scene: null}}`"
            )
            cells.refuse(role, codes != codes[0], fault)
        else:
            columns[role] = _names(cells, role)
        # The text of a large file takes more room than all that is made from it.
        del cells.columns[role]
    return pa.table(columns)


def _check(cells: Cells, role: str, values: NDArray[np.float64]) -> None:
    if role in MAY_BE_EMPTY:
        cells.refuse(role, np.isinf(values), "which is not finite")
    else:
        fault = "and a number is needed. A missed detection has no row, so mend or remove this one"
        cells.refuse(role, ~np.isfinite(values), fault)
    if role == "frame":
        fault = (
            "which is not whole. If these are seconds, name the column in `columns: {time: ...}`"
        )
        cells.refuse(role, values != np.round(values), fault)
    elif role == "confidence":
        cells.refuse(role, np.abs(values - 0.5) > 0.5, "which is outside 0 to 1")
    elif role == "heading":
        fault = "which is over a full turn. If these are degrees, set `heading_unit: deg`"
        cells.refuse(role, np.abs(values) > 2 * np.pi + 0.01, fault)
    elif role in ("x", "y") and cells.columns[role].type == pa.float32():
        fault = "too large for the file's float32 to keep centimetres. Export it again as float64"
        cells.refuse(role, np.abs(values) > FLOAT32_REACH_M, fault)
    if role in ("x", "y") and plain(cells.headers[role]) in LONGITUDE:
        fault = "which is in degrees. Project the positions to metres, as UTM does"
        cells.refuse(role, [np.ptp(values) < WIDEST_DEG], fault)


def _grouped(separators: str, mark: str) -> str:
    """The pattern of a number with separators between its thousands."""
    groups = rf"(\d{{0,2}}([{separators}]\d{{3}})+|\d?([{separators}]\d\d)+[{separators}]\d{{3}})"
    return rf"^[-+−]?[1-9]{groups}([{mark}]\d*)?$"


def _matches(column: Any, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(column, pattern).fill_null(False))


def _decimal_mark(cells: Cells) -> str:
    samples = {
        role: column[:SAMPLE_ROWS]
        for role, column in cells.columns.items()
        if role in NUMBERS and is_text(column) and not _is_clock(column)
    }
    commas = {role: _matches(column, ",") for role, column in samples.items()}
    if not any(found.any() for found in commas.values()):
        return "."
    votes = {
        mark: sum(
            (_matches(column, rf"[{mark}]\d") & ~_matches(column, _grouped(mark, other))).sum()
            for column in samples.values()
        )
        for mark, other in (".,", ",.")
    }
    if not any(votes.values()):
        for role, found in commas.items():
            fault = "where the comma may mark decimals or thousands. Set `decimal: ','` or `'.'`"
            cells.refuse(role, found, fault)
    return max(votes, key=votes.__getitem__)


def _numbers(cells: Cells, role: str, mark: str) -> NDArray[np.float64]:
    column = cells.columns[role]
    if is_text(column):
        if mark == ".":
            with suppress(pa.ArrowInvalid):
                return np.asarray(column.cast(pa.float64()))
        other = "," if mark == "." else "."
        fault = f"which is not a number with '{mark}' as its decimal mark"
        if _matches(column, f"[{other}{SPACES}−]").any():
            separated = _matches(column, f"[{other}{SPACES}]")
            cells.refuse(role, separated & ~_matches(column, _grouped(other + SPACES, mark)), fault)
            column = pc.replace_substring_regex(column, f"[{other}{SPACES}]", "")
            column = pc.replace_substring(column, "−", "-")
        if mark == ",":
            column = pc.replace_substring(column, ",", ".")
        try:
            column = column.cast(pa.float64())
        except pa.ArrowInvalid:
            column = pc.if_else(pc.is_in(pc.utf8_lower(column), pa.array(EMPTY)), None, column)
            cells.refuse(role, np.asarray(column.is_valid()) & ~_matches(column, NUMBER), fault)
    try:
        return np.asarray(column.cast(pa.float64(), safe=False))
    except pa.ArrowNotImplementedError:
        cells.refuse(role, [True], "which is not a number")
        raise


def _is_clock(column: Any) -> bool:
    """Whether times are dates, times of day or durations, and so no plain numbers."""
    if is_text(column):
        return bool(_matches(column[:1], f"{DATE}|{DURATION}").any())
    return bool(pa.types.is_temporal(column.type))


def _seconds(cells: Cells) -> NDArray[np.float64]:
    column = cells.columns["time"]
    if pa.types.is_time(column.type):
        column = column.cast(pa.string())
    if is_text(column):
        column = pc.replace_substring_regex(column, r"(:\d\d),", r"\1.")
    if pa.types.is_duration(column.type) or _matches(column[:1].cast(pa.string()), DURATION).any():
        elapsed = pd.to_timedelta(column.to_pandas(), errors="coerce")
    else:
        dates = pd.to_datetime(column.to_pandas(), format="ISO8601", utc=True, errors="coerce")
        elapsed = dates - pd.Timestamp(0, tz="UTC")
    cells.refuse("time", elapsed.isna(), "which is not a time like 2024-03-01 12:00:00.1")
    return np.asarray(elapsed.dt.total_seconds())


def _flags(cells: Cells, role: str) -> NDArray[np.bool_]:
    text = cells.columns[role].cast(pa.string()).fill_null("0")
    yes, no = _matches(text, YES), _matches(text, NO)
    cells.refuse(role, ~(yes | no), "and it must be 1 or true on the ego's rows, else 0 or false")
    return yes


def _names(cells: Cells, role: str) -> Any:
    try:
        text = cells.columns[role].cast(pa.string())
    except pa.ArrowException:
        # Such as a UUID.
        text = pa.chunked_array([[cell and str(cell) for cell in cells.columns[role].to_pylist()]])
    coded = text.fill_null("").dictionary_encode().combine_chunks()
    written = coded.dictionary.to_pylist()
    if role in ("agent", "scene"):
        cells.refuse(role, np.asarray(text.is_null()), "and every row needs one")
        # 7, 07 and 7.0 may be one id that a spreadsheet has been at, or three.
        spellings: dict[str, str] = {}
        for whole in filter(None, map(re.compile(r"0*(\d+?)([.,]0)?").fullmatch, written)):
            if (first := spellings.setdefault(whole[1], whole[0])) != whole[0]:
                fault = f"and elsewhere '{first}'. Spell one id one way"
                cells.refuse(role, np.asarray(pc.equal(text, whole[0])), fault)
    # An accent stored after its letter, or a no-break space, makes no other name.
    names = [unicodedata.normalize("NFKC", name) for name in written]
    return pa.array(names).dictionary_encode().take(coded.indices)

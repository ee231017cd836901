"""One recording's rows, sorted by scene, agent and time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bench.data.ordering import changes, sort_order
from bench.data.tracks.cells import read_cells
from bench.data.tracks.layout import Layout
from bench.data.tracks.values import typed
from bench.errors import UserError

NGSIM_CLASSES = {"1": "motorcycle", "2": "car", "3": "truck"}


class Rows:
    """A large file's time goes on fresh memory and on reads out of order, so both are kept few."""

    def __init__(self, paths: Sequence[Path], layout: Layout) -> None:
        self.paths, self.layout = paths, layout
        tables = [typed(read_cells(path, layout), layout) for path in paths]
        self._file_ends = np.cumsum([len(table) for table in tables])
        table = pa.concat_tables(tables, promote_options="default").to_pandas(split_blocks=True)
        del tables
        pa.default_memory_pool().release_unused()
        if "scene" not in table:
            table["scene"] = pd.Categorical.from_codes(
                np.zeros(len(table), np.int8), pd.Index([""])
            )
        _apply_preset(table, layout.preset)
        self.clock = "frame" if "frame" in table else "time"
        scene, self.scene_names = _by_name(table.pop("scene"))
        agent, self.agent_names = _by_name(table.pop("agent"))
        self._order = sort_order(scene, agent, _whole_numbers(table[self.clock].to_numpy()))
        self._row = table.pop("row").to_numpy()
        self.scene, self.agent = scene.take(self._order), agent.take(self._order)
        self.position_m = np.column_stack([table.pop("x"), table.pop("y")]).take(self._order, 0)
        self.columns = {role: table.pop(role).array.take(self._order) for role in list(table)}
        """The other columns, by role."""
        begins_scene = changes(self.scene)
        self.starts = np.flatnonzero(begins_scene)
        """Each scene's first row."""
        self.continues = ~(begins_scene | changes(self.agent))[1:]
        """Whether the next row is of the same track."""
        self.refuse_repeats(self[self.clock])

    def __getitem__(self, role: str) -> NDArray[Any]:
        return np.asarray(self.columns[role])

    def number(self, index: int) -> int:
        """The row's number in its file."""
        return int(self._row[self._order[index]])

    def where(self, index: int) -> str:
        file = np.searchsorted(self._file_ends, self._order[index], side="right")
        return f"{self.paths[file]}, row {self.number(index)}"

    def refuse_repeats(self, when: NDArray[Any]) -> None:
        repeats = np.flatnonzero(self.continues & (when[1:] == when[:-1]))
        if len(repeats):
            first = repeats[0]
            raise UserError(
                f"{self.where(first + 1)}: agent {self.agent_names[self.agent[first]]!r} at "
                f"{self.clock} {self[self.clock][first]:.15g} is already in row "
                f"{self.number(first)} (duplicates in all: {len(repeats):,}). Remove one; or, if "
                "they are from different recordings, add a `scene` column."
            )


def _by_name(ids: "pd.Series[Any]") -> tuple[NDArray[Any], "pd.Index[str]"]:
    """Codes in the order of their names, so that the rows' order changes nothing; 9 precedes 10."""
    codes, names = ids.cat.codes.to_numpy(), ids.cat.categories
    text = pa.array(names)
    keys = pa.table({"length": pc.utf8_length(text), "name": text})
    order = np.asarray(pc.sort_indices(keys, [(key, "ascending") for key in keys.column_names]))
    return np.argsort(order).astype(codes.dtype).take(codes), names[order]


def _whole_numbers(when: NDArray[Any]) -> NDArray[Any]:
    """In the order of `when`, and close enough together for `sort_order` to pack."""
    is_dense = when.dtype.kind == "i" and np.ptp(when) < len(when)
    return when if is_dense else pd.factorize(when, sort=True)[0]


def _apply_preset(table: pd.DataFrame, preset: str | None) -> None:
    if preset == "ngsim":
        # The export strings recording periods together, each with its own ids and frame numbers.
        began_s = (table["time"] - table["frame"] / 10).round(1).rename("began_s")
        periods = table.groupby([table["scene"], began_s], observed=True)
        names = [f"{site} {began:.1f}".strip() for site, began in periods.size().index]
        table["scene"] = pd.Categorical.from_codes(periods.ngroup(), pd.Index(names))
        if "class" in table:
            table["class"] = table["class"].cat.rename_categories(NGSIM_CLASSES)
    elif preset == "argoverse1":
        # Its sweeps come unevenly, and the benchmark counts them as 10 Hz all the same.
        table["frame"] = table.pop("time").rank(method="dense").astype(np.int64)
        role = table.pop("class")
        table["ego"], table["target"] = role == "AV", role == "AGENT"

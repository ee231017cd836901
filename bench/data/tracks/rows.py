"""One recording's rows, sorted by scene, agent and time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from bench.data.ordering import sort_order
from bench.data.tracks.cells import read_cells
from bench.data.tracks.layout import Layout
from bench.data.tracks.values import typed
from bench.errors import UserError

NGSIM_CLASSES = {"1": "motorcycle", "2": "car", "3": "truck"}


class Rows:
    def __init__(self, paths: Sequence[Path], layout: Layout) -> None:
        self.paths, self.layout = paths, layout
        tables = [typed(read_cells(path, layout), layout) for path in paths]
        file = np.repeat(np.arange(len(paths), dtype=np.int8), [len(table) for table in tables])
        table = pa.concat_tables(tables, promote_options="default").to_pandas()
        del tables
        pa.default_memory_pool().release_unused()
        table["file"] = file
        if "scene" not in table:
            table["scene"] = pd.Categorical.from_codes(
                np.zeros(len(table), np.int8), pd.Index([""])
            )
        _apply_preset(table, layout.preset)
        for role in ("scene", "agent"):
            # By name, so that the order of the rows changes nothing; 9 comes before 10.
            names = sorted(table[role].cat.categories.tolist(), key=lambda name: (len(name), name))
            table[role] = table[role].cat.reorder_categories(names)
        self.clock = "frame" if "frame" in table else "time"
        ids = (table[role].cat.codes.to_numpy() for role in ("scene", "agent"))
        order = sort_order(*ids, pd.factorize(table[self.clock], sort=True)[0])
        self.table: pd.DataFrame = table.take(order)
        self.scene = self.table["scene"].cat.codes.to_numpy()
        self.agent = self.table["agent"].cat.codes.to_numpy()
        self.starts = np.flatnonzero(np.diff(self.scene, prepend=-1))
        """Each scene's first row."""
        self.continues = (np.diff(self.scene) == 0) & (np.diff(self.agent) == 0)
        """Whether the next row is of the same track."""
        self.refuse_repeats(self.table[self.clock].to_numpy())

    def where(self, index: int) -> str:
        file, row = (self.table[name].iloc[index] for name in ("file", "row"))
        return f"{self.paths[file]}, row {row}"

    def refuse_repeats(self, when: NDArray[Any]) -> None:
        repeats = np.flatnonzero(self.continues & (np.diff(when) == 0))
        if len(repeats):
            first = self.table.iloc[repeats[0]]
            raise UserError(
                f"{self.where(repeats[0] + 1)}: agent {first['agent']!r} at {self.clock} "
                f"{first[self.clock]:.15g} is already in row {first['row']} (duplicates in all: "
                f"{len(repeats):,}). Remove one; or, if they are from different recordings, add "
                "a `scene` column."
            )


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
        table["frame"] = table.pop("time").rank(method="dense")
        role = table.pop("class")
        table["ego"], table["target"] = role == "AV", role == "AGENT"

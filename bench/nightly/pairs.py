"""One point in an old run and a new one: what is the same about them, and what is not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.nightly.findings import Finding, Point, Row, Verdict, point_of, rows_of
from bench.report.html import flat_facts
from bench.report.study import score_of
from bench.results.run import Run

# These follow from the file and its inputs alone.
COUNTS = ("macs", "flops", "fvcore_macs", "parameter_count", "model_bytes")
TRAFFIC = "dram_modelled_mb"
# A profile's settings that change what is being timed. The others describe the machine.
_PROFILE_PROTOCOL = (
    *("provider", "torch_device", "cores", "power_mode", "lock_clocks"),
    *("dla_core", "cuda_graphs", "workspace_mib"),
)


class Side:
    """A run, indexed for comparing."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.rows = rows_of(run.results)
        self.points: dict[Point, list[Row]] = {}
        """The folds and seeds of each."""
        for row in self.rows.values():
            self.points.setdefault(point_of(row), []).append(row)

    def details(self, case: str) -> Mapping[str, Any]:
        return self.run.details.get(case, {})

    def machine(self, case: str) -> Mapping[str, Any]:
        machine: Mapping[str, Any] = self.run.record["machines"][self.rows[case]["profile"]]
        return machine

    def file(self, case: str) -> str | None:
        """The folder's name is a hash of all its files, weights kept apart included."""
        folder = self.details(case).get("model_folder")
        return Path(folder).name if folder else self.rows[case].get("file_sha256")

    def timed(self, case: str) -> str:
        return str(self.rows[case].get("timed_case", case))

    def layers(self, case: str) -> pd.DataFrame:
        return self.run.layers[self.run.layers["case"] == self.timed(case)]

    def tracks(self, case: str, column: str) -> NDArray[np.float64]:
        """A score's totals and weights, as [2, tracks]."""
        split = "val" if column.startswith("val_") else "test"
        rows = self._track_rows.get((case, split, column.removeprefix("val_")), [])
        own = self.run.tracks.iloc[rows].sort_values("track")
        return np.array([own["total"], own["weight"]], np.float64)

    @cached_property
    def _track_rows(self) -> Mapping[Any, Any]:
        return self.run.tracks.groupby(["case", "split", "score"], sort=False).indices

    def protocol(self, case: str, column: str) -> dict[str, Any]:
        """All that must be equal for this figure to be compared."""
        row, details, record = self.rows[case], self.details(case), self.run.record
        if not score_of(column):
            terms = {"timing inputs": details.get("timing_folder", "").removeprefix("files/")}
            if column == TRAFFIC:
                terms["cache_kib"] = details.get("device", {}).get("traffic", {}).get("cache_kib")
            if column not in COUNTS:
                terms |= {key: self.machine(case)["profile"].get(key) for key in _PROFILE_PROTOCOL}
            if column.endswith("_ms"):
                terms["rate_hz"] = record["measure"].get("rate_hz")
            return terms
        validation = details.get("val_data_sha256") if column.startswith("val_") else None
        return {
            "data": (validation or row.get("data_sha256", ""))[:12],
            "K": row.get("k"),
            "scored samples": row.get("val_" * column.startswith("val_") + "scored_samples"),
            "metric": (record.get("metric_sha256") or "")[:12] if "metric" in column else None,
        }

    def software(self, case: str) -> dict[str, Any]:
        """What runs the file. Its old version is gone, so it cannot be timed beside the new."""
        state, runtime = self.machine(case)["state"], self.rows[case]["runtime"]
        return {
            runtime: state.get("runtimes", {}).get(runtime, {}).get("version"),
            "L4T": state.get("board", {}).get("l4t"),
        }


@dataclass(frozen=True, eq=False)
class Pair:
    old: Side
    new: Side
    cases: tuple[str, ...]
    """The point's folds and seeds that ran in both. Costs are those of the first."""
    against: str

    @property
    def case(self) -> str:
        return self.cases[0]

    @property
    def rows(self) -> tuple[Row, Row]:
        return self.old.rows[self.case], self.new.rows[self.case]

    @property
    def point(self) -> Point:
        return point_of(self.rows[1])

    @property
    def same_file(self) -> bool:
        return self.is_same([self.case])

    def is_same(self, cases: Sequence[str]) -> bool:
        """A file with no stored hash may have changed."""
        return all(self.new.file(c) and self.old.file(c) == self.new.file(c) for c in cases)

    @property
    def score(self) -> str | None:
        objective = self.new.run.record["objectives"].get(self.rows[1]["task"])
        return self.judged(objective) if objective else None

    def judged(self, column: str) -> str:
        """A score's validation twin, where there is one."""
        twin = f"val_{column}"
        return twin if score_of(column) and any(twin in row for row in self.rows) else column

    def unlike(self, column: str) -> list[str]:
        found = (
            differences(self.old.protocol(case, column), self.new.protocol(case, column))
            for case in self.cases
        )
        return list(dict.fromkeys(line for lines in found for line in lines))

    @property
    def software_changes(self) -> list[str]:
        old, new = (
            side.details(self.case).get("device", {}).get("engine_sha256")
            for side in (self.old, self.new)
        )
        rebuilt = ["the engine was rebuilt"] if self.same_file and old != new else []
        return differences(self.old.software(self.case), self.new.software(self.case)) + rebuilt

    def finding(self, verdict: Verdict, column: str, reason: str, **figures: Any) -> Finding:
        return Finding(verdict, self.point, self.cases, reason, self.against, column, **figures)


def environment_changes(old: Run, new: Run) -> list[str]:
    def facts(run: Run) -> dict[str, Any]:
        shared = old.record["machines"].keys() & new.record["machines"].keys()
        machines = {name: run.record["machines"][name] for name in sorted(shared)}
        nested = {
            "edgebench": run.record["edgebench"],
            "host": run.record["libraries"],
            **{name: {**m["profile"], **m["state"]} for name, m in machines.items()},
        }
        return dict(flat_facts(nested))

    return differences(facts(old), facts(new))


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    def shown(value: Any) -> str:
        return "none" if value in (None, "") else str(value)

    values = {name: (shown(old.get(name)), shown(new.get(name))) for name in {**old, **new}}
    return [f"{name} {was} → {now}" for name, (was, now) in values.items() if was != now]

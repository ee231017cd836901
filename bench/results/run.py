"""Reading a run folder. docs/results.md describes its format."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from bench.errors import UserError
from bench.files import read_json

FORMAT_VERSION = 1

# The tables beside `results.parquet`, with the columns that each always has.
TABLES = {
    # One row per timed call. `call` is its place in the timing inputs, `size` its agents or
    # images; `load` is `idle` or `background`. Rounds with one number ran side by side.
    "samples": ("case", "load", "process", "round", "call", "size", "latency_ms"),
    # One row per kernel, of timed cases only.
    "layers": ("case", "module", "kernel", "latency_ms", "raw_ms", "macs", "bytes", "precision"),
    # Each score's sums by track. `track` lines up between cases of one `data_sha256`.
    "tracks": ("case", "split", "score", "track", "total", "weight"),
    "slices": ("case", "split", "slice", "value", "samples", "score", "mean", "lo", "hi"),
}


@dataclass(frozen=True, eq=False)
class Run:
    folder: Path
    record: dict[str, Any]
    """`run.json`."""

    @classmethod
    def open(cls, folder: Path) -> "Run":
        if not (folder / "run.json").is_file():
            raise UserError(f"{folder} is not a run folder: it has no run.json.")
        try:
            record = read_json(folder / "run.json")
            version = record["format_version"]
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{folder / 'run.json'} is damaged: {error}") from error
        if version > FORMAT_VERSION:
            raise UserError(
                f"{folder} has format {version}, and this EdgeBench reads up to "
                f"{FORMAT_VERSION}. Upgrade EdgeBench to open it."
            )
        if not record["finished"]:
            command = f"{record['command']} --out {shlex.quote(str(folder))}"
            raise UserError(f"{folder} is unfinished. To carry on: {command}")
        return cls(folder, record)

    @cached_property
    def results(self) -> pd.DataFrame:
        return self._read("results")

    @cached_property
    def samples(self) -> pd.DataFrame:
        return self._read("samples")

    @cached_property
    def layers(self) -> pd.DataFrame:
        return self._read("layers")

    @cached_property
    def tracks(self) -> pd.DataFrame:
        return self._read("tracks")

    @cached_property
    def slices(self) -> pd.DataFrame:
        return self._read("slices")

    @cached_property
    def details(self) -> dict[str, dict[str, Any]]:
        """By case: its files, build settings, training curve and examples."""
        details: dict[str, dict[str, Any]] = read_json(self.folder / "details.json")
        return details

    @property
    def has_failures(self) -> bool:
        return bool((self.results["status"] == "failed").any())

    def _read(self, table: str) -> pd.DataFrame:
        path = self.folder / f"{table}.parquet"
        try:
            return pd.read_parquet(path)
        except (OSError, ValueError) as error:
            raise UserError(f"{path} cannot be read: {error}") from error

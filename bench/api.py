"""The Python interface. `bench` offers these names itself."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console

from bench.config.document import Document
from bench.config.load import read_suite
from bench.plan.plan import make_plan
from bench.results.run import Run
from bench.run.options import Options, run_command
from bench.run.progress import Display
from bench.run.runner import run_plan


def run_suite(
    suite: str | PathLike[str] | Mapping[str, Any],
    *,
    profiles: Sequence[str] = (),
    out: str | PathLike[str] | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Run a suite, given by name, by path or as a dict, and return a row per case.

    Bad input raises `UserError`. A case that fails does not raise: its `status` says so.
    `attrs["folder"]` of the result is the run's folder.
    """
    names = [profiles] if isinstance(profiles, str) else list(profiles)
    if isinstance(suite, Mapping):
        document, command = Document("suite", Path.cwd(), dict(suite)), "bench.run_suite({...})"
    else:
        document, command = read_suite(str(suite)), run_command(str(suite), names, ())
    options = Options(command, None if out is None else Path(out), jobs=jobs, cluster=cluster)
    run = run_plan(make_plan(document, names), options, Display(Console(stderr=True, quiet=quiet)))
    return load_results(run.folder)


def load_results(folder: str | PathLike[str]) -> pd.DataFrame:
    """A stored run's results, a row per case."""
    results = Run.open(Path(folder)).results
    results.attrs["folder"] = str(folder)
    return results

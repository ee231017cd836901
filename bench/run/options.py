"""How a run is asked for, besides its suite."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    command: str
    """What to type to run this again."""
    out: Path | None = None
    results: Path = Path("results")
    """Where a new folder goes if there is no `out`."""
    jobs: int | None = None
    cluster: str | None = None
    weights_from: Path | None = None
    fail_fast: bool = False


def run_command(suite: str, profiles: Sequence[str], hosts: Sequence[str]) -> str:
    named = [f"--profile={name}" for name in profiles] + [f"--host={host}" for host in hosts]
    return shlex.join(["bench", "run", suite, *named])

"""`bench compare`."""

import math
from pathlib import Path
from typing import Annotated

import typer

DEFAULT_THRESHOLD_PCT = 5.0


def _positive(percent: float) -> float:
    if not 0 < percent < math.inf:
        raise typer.BadParameter("give a percentage above 0, such as 5.")
    return percent


Threshold = Annotated[
    float,
    typer.Option(metavar="PERCENT", callback=_positive, help="The smallest change that counts."),
]


def compare(
    old: Annotated[Path, typer.Argument(help="The run to compare with.", show_default=False)],
    new: Annotated[Path, typer.Argument(help="The run to judge.", show_default=False)],
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Measure old and new files again, side by side.")
    ] = False,
    threshold: Threshold = DEFAULT_THRESHOLD_PCT,
    accept: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A variant or case whose change is meant. Repeatable."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            file_okay=False, help="A folder for summary.md, junit.xml and benchmark.json."
        ),
    ] = None,
) -> None:
    """Judge one run against another: speed, memory, MACs, accuracy and failures."""
    from rich.console import Console

    from bench.errors import UserError
    from bench.nightly.compare import compare_runs
    from bench.nightly.exports import write_exports
    from bench.nightly.findings import rows_of
    from bench.nightly.remeasure import stored_profiles
    from bench.nightly.summary import print_comparison
    from bench.results.run import Run
    from bench.run.progress import Display

    before, after = Run.open(old), Run.open(new)
    if not after.results["case"].isin(before.results["case"]).any():
        raise UserError(
            f"{old} and {new} have no case in common: they need a variant with the same dataset, "
            "profile, runtime, precision and batch. `bench report OLD NEW` shows unlike runs."
        )
    profiles = stored_profiles(after) if confirm else None
    comparison = compare_runs(before, after, threshold, profiles, Display(Console(stderr=True)).say)
    if accept:
        comparison = comparison.accepting(
            comparison.cases_named(accept, rows_of(after.results)), ""
        )
    print_comparison(comparison, Console())
    if out:
        write_exports(comparison, after, out)
    raise typer.Exit(comparison.alarms)

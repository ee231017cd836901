"""`bench run`."""

import shlex
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rich.console import Console

    from bench.plan.plan import Plan
    from bench.results.run import Run
    from bench.run.options import Options

Suite = Annotated[str, typer.Argument(help="A suite's name, or its path.", show_default=False)]
Profiles = Annotated[
    list[str] | None,
    typer.Option("--profile", help="Run on this profile, not the suite's. Repeatable."),
]
Hosts = Annotated[
    list[str] | None,
    typer.Option("--host", help="Run each profile on this SSH destination. Repeatable."),
]
Out = Annotated[
    Path | None, typer.Option(help="The run's folder. An existing run there is carried on.")
]
Jobs = Annotated[
    int | None, typer.Option(min=1, help="Models to train at once here. Default: one per core.")
]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Train and export on this Dask scheduler.")
]
WeightsFrom = Annotated[
    Path | None, typer.Option(metavar="RUN", help="Take the trained weights of this run.")
]


def run(
    suite: Suite,
    profile: Profiles = None,
    host: Hosts = None,
    out: Out = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the cases and stop.")] = False,
    jobs: Jobs = None,
    cluster: Cluster = None,
    weights_from: WeightsFrom = None,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Stop at a failed case.")] = False,
) -> None:
    """Train, export, time and score every case of a suite."""

    def plan() -> "Plan":
        from bench.config.load import read_suite
        from bench.plan.plan import make_plan

        return make_plan(read_suite(suite), profile or (), host or ())

    if dry_run:
        from bench.run.preview import preview

        print(preview(plan()))
        return
    from bench.run.options import Options, run_command

    command = run_command(suite, profile or (), host or ())
    if weights_from:
        command += f" --weights-from={shlex.quote(str(weights_from))}"
    options = Options(
        command, out, jobs=jobs, cluster=cluster, weights_from=weights_from, fail_fast=fail_fast
    )
    finished = run_in_terminal(plan, options)
    from bench.report.table import print_summary

    show_and_exit(finished, print_summary, out)


def run_in_terminal(plan: Callable[[], "Plan"], options: "Options") -> "Run":
    """Import what needs pandas only after this, which loads it while it waits for others."""
    from bench.build.worker_link import Worker

    # It loads its libraries while this process loads its own, and plans.
    with closing(Worker()) as worker:
        from rich.console import Console

        from bench.run.progress import Display
        from bench.run.runner import run_plan

        return run_plan(plan(), options, Display(Console(stderr=True)), worker)


def show_and_exit(
    finished: "Run", show: Callable[["Run", "Console"], None], out: Path | None
) -> None:
    from rich.console import Console

    from bench.files import link_file, whole

    show(finished, Console())
    page = finished.folder / "report.html"
    if out is None:
        with whole(Path("reports") / f"{finished.folder.name}.html") as partial:
            link_file(page, partial)
        page = Path("reports", f"{finished.folder.name}.html").resolve()
    print(f"\nResults: {finished.folder / 'results.csv'}\nReport:  {page}")
    raise typer.Exit(finished.has_failures)

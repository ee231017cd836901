"""`bench nightly`."""

from pathlib import Path
from typing import Annotated

import typer

from bench.cli.compare import DEFAULT_THRESHOLD_PCT, Threshold
from bench.cli.run import Cluster, Hosts, Jobs, Profiles, Suite, WeightsFrom
from bench.errors import UserError


def nightly(
    suite: Suite,
    profile: Profiles = None,
    host: Hosts = None,
    out: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="The history's folder. Default: results/nightly/SUITE."),
    ] = None,
    threshold: Threshold = DEFAULT_THRESHOLD_PCT,
    keep: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Delete the runs of older nights. Default: none."),
    ] = None,
    accept: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Run nothing, and pin a variant, a case or `all` to the latest night. Repeatable.",
        ),
    ] = None,
    reason: Annotated[str, typer.Option(help="Why the change is accepted, for the history.")] = "",
    jobs: Jobs = None,
    cluster: Cluster = None,
    weights_from: WeightsFrom = None,
) -> None:
    """Run a suite, judge it against earlier nights, and update the history page."""
    from rich.console import Console

    from bench.config.load import read_suite
    from bench.nightly import night as nights
    from bench.nightly.findings import ACCEPTABLE
    from bench.nightly.history import History, default_folder
    from bench.nightly.summary import print_comparison
    from bench.plan.plan import make_plan
    from bench.run.options import Options, run_command
    from bench.run.progress import Display

    if reason and not accept:
        raise UserError("--reason goes with --accept.")
    plan = make_plan(read_suite(suite), profile or (), host or ())
    history = History(out or default_folder(plan.name, [*(profile or ()), *(host or ())]))
    if accept:
        night = nights.accept(history, accept, reason)
    else:
        command = run_command(suite, profile or (), host or ())
        options = Options(command, jobs=jobs, cluster=cluster, weights_from=weights_from)
        display = Display(Console(stderr=True))
        night = nights.run_night(plan, options, history, threshold, keep, display)
    print_comparison(night.comparison, Console())
    if pinned := list(night.baseline.values()).count(night.name):
        print(f"This night is the baseline for {pinned} of {len(night.baseline)} cases.")
    if any(finding.verdict in ACCEPTABLE for finding in night.comparison.findings):
        print("If a change is meant, give this command again with --accept VARIANT, or `all`.")
    print(f"\nResults: {history.runs / night.name / 'results.csv'}")
    print(f"History: {history.folder / 'history.html'}")
    raise typer.Exit(night.comparison.alarms and not accept)

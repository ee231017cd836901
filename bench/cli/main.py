"""The entry point, and the one place where errors become exit statuses."""

import atexit
import gc
import io
import os
import signal
import sys
from typing import NoReturn

import typer

from bench.cli import (
    cache,
    compare,
    data,
    doctor,
    export,
    init,
    measure,
    nightly,
    report,
    run,
    table,
)
from bench.errors import CaseError, UserError

app = typer.Typer(
    help="Train, export, time and score model variants on edge hardware.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run.run)
app.command()(measure.measure)
app.command()(table.table)
app.command()(report.report)
app.command()(compare.compare)
app.command()(nightly.nightly)
app.command()(export.export)
app.command()(doctor.doctor)
app.command()(init.init)
app.command()(init.schema)
app.add_typer(data.app, name="data")
app.add_typer(cache.app, name="cache")


def main() -> None:
    """Sets the process up, and ends it."""
    # Walking pandas' objects for garbage as they load is a tenth of a table.
    gc.set_threshold(500_000)
    # Otherwise numpy's idle threads spin, on cores that the worker or a timing needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # systemd and CI stop a job with SIGTERM. Unwind as for Ctrl-C, so that nothing is left behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A label that the locale cannot spell is not to cost the table at the end of a run.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = 1
    # Registered first, so that it runs after the libraries' own clean-ups.
    atexit.register(lambda: _end_at_once(status))
    try:
        run_command_line()
    except SystemExit as stop:
        status = int(stop.code or 0)
        raise


def _end_at_once(status: int) -> None:
    """Python would go on to free every object, which is slow, and then to close Arrow's pool,
    which waits for ever if a stopped run's thread is inside it."""
    try:
        print(end="", flush=True)
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        status = status or 1
    os._exit(status)


def run_command_line() -> None:
    try:
        app()
    except UserError as error:
        _fail(str(error), 2)
    except CaseError as error:
        _fail(str(error), 1)
    except OSError as error:
        _fail(f"{error}\nWhat was finished is kept: mend this, and the same command carries on.", 1)


def _fail(message: str, status: int) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)

"""The report: one HTML file that opens offline."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench.report.html import write_html
from bench.report.noise import noise_of
from bench.report.payload import blocks
from bench.results.run import Run

_SCRIPTS = (
    *("dom", "data", "figures", "decision", "words", "charts", "answers", "budget", "pareto"),
    *("explore", "effects", "across", "table", "drawings", "modules", "panels", "detail", "main"),
)


@contextmanager
def _without_collection() -> Iterator[None]:
    """A large run's details are millions of small lists, which the collector would keep walking."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_without_collection()
def write_page(runs: Sequence[Run], path: Path) -> None:
    noise = noise_of(*runs)
    study = noise.study
    write_html(
        path,
        Path(__file__).parent / "templates" / "page.html",
        _SCRIPTS,
        title=" + ".join(dict.fromkeys(run.record["name"] for run in runs)),
        runs=[(name, run.record) for name, run in zip(study.run_names, runs, strict=True)],
        study=study,
        failures=study.failures,
        notes=study.notes,
        blocks=blocks(study, noise),
    )

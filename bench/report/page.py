"""The report: one HTML file that opens offline."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from bench.files import write_text
from bench.report.noise import noise_of
from bench.report.paths import without_home
from bench.report.payload import blocks
from bench.report.table import failures, notes
from bench.results.run import Run

_HERE = Path(__file__).parent
# The scripts share one scope, in this order.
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
    environment = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(facts=flat_facts, private=lambda text: without_home(str(text)))
    page = environment.get_template("page.html").render(
        title=" + ".join(dict.fromkeys(run.record["name"] for run in runs)),
        runs=[(name, run.record) for name, run in zip(study.run_names, runs, strict=True)],
        study=study,
        failures=failures(study),
        notes=notes(study),
        blocks=blocks(study, noise),
        script="\n".join(_read(_HERE / "scripts" / f"{name}.js") for name in _SCRIPTS),
        plotly=plotly_script(),
    )
    write_text(path, page)


def plotly_script() -> str:
    """plotly.js as its Python package carries it, without importing the package."""
    spec = find_spec("plotly")
    assert spec and spec.origin
    return _read(Path(spec.origin).parent / "package_data" / "plotly.min.js")


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def flat_facts(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Nested JSON as (name, text) pairs, less what is empty."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from flat_facts(inner, f"{name} {key}".strip())
    elif isinstance(value, list):
        if value:
            yield name, ", ".join(map(str, value))
    elif value is not None:
        yield name, f"{value:.4g}" if isinstance(value, float) else str(value)

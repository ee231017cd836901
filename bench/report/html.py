"""A page that is one file: its styles, its scripts and plotly.js are all inside it."""

from collections.abc import Iterable, Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from bench.files import write_text
from bench.report.paths import without_home

_HERE = Path(__file__).parent


def write_html(path: Path, template: Path, scripts: Iterable[str], **values: Any) -> None:
    """The `scripts` are the report's, by name. They share one scope, in their order."""
    environment = Environment(
        loader=FileSystemLoader([template.parent, _HERE / "templates"]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"sort_keys": False}
    environment.filters.update(facts=flat_facts, private=lambda text: without_home(str(text)))
    # Importing plotly would take longer than all the rest.
    spec = find_spec("plotly")
    assert spec and spec.origin
    page = environment.get_template(template.name).render(
        script="\n".join(_read(_HERE / "scripts" / f"{name}.js") for name in scripts),
        plotly=_read(Path(spec.origin).parent / "package_data" / "plotly.min.js"),
        **values,
    )
    write_text(path, page)


def _read(path: Path) -> str:
    return path.read_bytes().decode()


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

"""`bench data`: list, download and check datasets."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bench.errors import UserError, unknown

if TYPE_CHECKING:
    from bench.plan.datasets import Data

app = typer.Typer(help="List, download and check datasets.")

Name = Annotated[
    str,
    typer.Argument(
        help="A dataset's name; or a suite's path, for its datasets with their options.",
        show_default=False,
    ),
]
COUNTS = ("samples", "clips", "frames", "agents")


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_datasets()


@app.command("list")
def list_datasets() -> None:
    """Every built-in dataset."""
    from bench.data.catalog import DATASETS, dataset_class
    from bench.data.dataset import data_root

    for name in DATASETS:
        dataset = dataset_class(name)
        summary = (dataset.__doc__ or "").partition("\n")[0]
        print(f"{name:17} {dataset.task:13} {summary}")
    present = [name for name in DATASETS if (data_root() / name).is_dir()]
    print(f"\nFolders in {data_root()} (BENCH_DATA): {', '.join(present) or 'none'}")


@app.command()
def download(name: Name) -> None:
    """Download what is missing and verify what is there, or say how to get it."""
    for data in _datasets(name):
        files = data.dataset.files()
        size_mb = sum(file.stat().st_size for file in files) / 1e6
        found = f"{len(files):,} file(s), {size_mb:,.1f} MB" if files else "it needs no files"
        print(f"{data.label} is ready: {found}.")


@app.command()
def check(name: Name) -> None:
    """Read a dataset as a run would, and count each fold and split."""
    from bench.data.custom import Custom
    from bench.device.user_code import load_object

    for data in _datasets(name):
        data.dataset.files()
        if isinstance(data.dataset, Custom) and data.reader:
            data.dataset.use(load_object(data.reader.reference, data.reader.root))
        print(data.label)
        for fold in data.folds:
            with TemporaryDirectory() as scratch:
                _check_fold(data, fold, Path(scratch))


def _check_fold(data: "Data", fold: str, scratch: Path) -> None:
    folders = {split: scratch / split for split in data.dataset.splits()}
    for split, folder in folders.items():
        folder.mkdir()
        data.task.prepare(fold, split, folder)
        facts = data.task.open(folder).facts()
        print(f"  {fold:6} {split:5} {_counts(facts)}", flush=True)
        for note in facts["notes"]:
            print(f"    {note}")
    data.task.check_apart(folders)


def _counts(facts: dict[str, Any]) -> str:
    parts = [f"{facts[key]:>7,} {key}" for key in COUNTS if key in facts]
    if "unscored_agents_pct" in facts:
        parts[-1] += f" ({facts['unscored_agents_pct']:.0f}% never a target)"
        parts.append(f"up to {facts['largest_call']} at once")
    absent = [name for name in facts["absent_inputs"] if "_" not in name]
    return ", ".join(parts) + (f"; no {', no '.join(absent)}" if absent else "")


def _datasets(name: str) -> list["Data"]:
    from bench.config.document import Document
    from bench.config.suite import Suite
    from bench.data.catalog import DATASETS, dataset_class
    from bench.plan.datasets import Datasets

    if name in DATASETS:
        content = {"dataset": {"name": name}, "models": [{"model": "constant-velocity"}]}
        document = Document(name, Path.cwd(), content)
        try:
            document.parse(dataset_class(name), content["dataset"])
        except UserError as error:
            hint = "Give these options in a suite file, and name that file here."
            raise UserError(f"{error}\n{hint}") from error
    elif Path(name).suffix:
        document = Document.read(Path(name).expanduser())
    else:
        raise UserError(unknown("dataset", name, DATASETS))
    suite, datasets = document.parse(Suite, document.content), Datasets(document)
    used = (datasets.of(suite, entry, ("models", at)) for at, entry in enumerate(suite.models))
    found = list(dict.fromkeys(data for data in used if data))
    if not found:
        raise UserError(f"{name} names no dataset.")
    return found

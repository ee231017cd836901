"""`bench measure`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from bench.cli.run import Hosts, Out, Profiles, run_in_terminal, show_and_exit
from bench.errors import UserError


def _several(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{text} Repeatable.")


def measure(
    model: Annotated[
        str, typer.Argument(help="A built-in, file.py:Class, package.module:Class or file.onnx.")
    ],
    inputs: Annotated[
        list[str] | None,
        _several("--input", "NAME=SHAPE", "An input, as x=1,8,2 or ids=1,64:int64."),
    ] = None,
    params: Annotated[
        list[str] | None, _several("--param", "NAME=VALUE", "A constructor argument.")
    ] = None,
    weights: Annotated[str | None, typer.Option(help="A checkpoint to load.")] = None,
    dataset: Annotated[
        str | None, typer.Option(help="Take inputs from this dataset, and score any weights on it.")
    ] = None,
    runtime: Annotated[
        list[str] | None, _several("--runtime", "NAME", "torch, onnxruntime or tensorrt.")
    ] = None,
    precision: Annotated[
        list[str] | None, _several("--precision", "NAME", "fp32, fp16 or int8.")
    ] = None,
    batch: Annotated[list[str] | None, _several("--batch", "N", "Targets per call.")] = None,
    threads: Annotated[list[int] | None, _several("--threads", "N", "CPU threads.")] = None,
    profile: Profiles = None,
    host: Hosts = None,
    out: Out = None,
) -> None:
    """Measure one model, with no suite file and no training."""
    from bench.config.document import Document, read_value
    from bench.plan.code import BUILT_INS
    from bench.plan.plan import make_plan
    from bench.run.options import Options

    entry: dict[str, Any] = {"model": model, "weights": weights}
    entry["params"] = {name: read_value(text) for name, text in _pairs("--param", params)}
    if inputs:
        entry["inputs"] = {name: _input(text) for name, text in _pairs("--input", inputs)}
    elif model in BUILT_INS:
        dataset = dataset or BUILT_INS[model].dataset
    if not weights and not model.lower().endswith(".onnx"):
        entry["weights"] = "random"
    lists = {"runtimes": runtime, "precisions": precision, "batch": batch, "threads": threads}
    suite: dict[str, Any] = {"name": "measure", "models": [entry | {"dataset": dataset}]}
    suite |= {key: values for key, values in lists.items() if values}
    document = Document("bench measure", Path.cwd(), suite)

    given = {"input": inputs, "param": params, "runtime": runtime, "precision": precision}
    given |= {"weights": [weights] if weights else None, "dataset": [dataset] if dataset else None}
    flags = {**given, "batch": batch, "threads": threads, "profile": profile, "host": host}
    words = [f"--{flag}={value}" for flag, values in flags.items() for value in values or ()]
    options = Options(shlex.join(["bench", "measure", model, *words]), out)
    finished = run_in_terminal(lambda: make_plan(document, profile or (), host or ()), options)
    from bench.report.profile import print_profile

    show_and_exit(finished, print_profile, out)


def _pairs(flag: str, texts: list[str] | None) -> list[tuple[str, str]]:
    for text in texts or ():
        if "=" not in text:
            raise UserError(f"{flag} {text}: write it as NAME=VALUE.")
    return [(name.strip(), value) for name, _, value in (t.partition("=") for t in texts or ())]


def _input(text: str) -> dict[str, Any]:
    shape, _, dtype = text.partition(":")
    sizes = shape.strip("[]() ").replace("x", ",").replace(",", " ").split()
    return {"shape": sizes, "dtype": dtype or "float32"}

"""torch's two ONNX exporters. Each gives a model whose nodes know their modules."""

import io
import logging
import re
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import onnx
import torch

from bench.build.module_stack import function_path, unfused_attention, watch_modules
from bench.build.symbolics import mended_symbolics
from bench.device.flat_model import FlatModel
from bench.errors import CaseError, UnsupportedError, cause
from bench.graph.edit import unlist_weights
from bench.graph.modules import describe, find_modules, set_module
from bench.graph.onnx_file import load, nodes

_SCOPE = re.compile(r"@(\d+)@")
_FRAME = re.compile(r"^(.+)\(\d+\): (\S+)$", re.MULTILINE)


@dataclass(frozen=True)
class Tracing:
    model: FlatModel
    inputs: tuple[torch.Tensor, ...]
    output_names: list[str]
    dynamic_axes: dict[str, dict[int, str]]
    opset: int


def by_torchscript(tracing: Tracing) -> onnx.ModelProto:
    # torch's own scope names are ambiguous for containers and for modules called twice.
    paths: list[str] = [path for path, _ in tracing.model.model.named_modules()]
    numbers = {path: number for number, path in enumerate(paths)}
    running: list[str] = []

    def enter(path: str) -> None:
        running.append(path)
        torch._C._get_tracing_state().push_scope(f"module::@{numbers[path]}@")

    def leave(path: str) -> None:
        running.pop()
        torch._C._get_tracing_state().pop_scope()

    def innermost(scope: str) -> str:
        return paths[int(["0", *_SCOPE.findall(scope)][-1])]

    # Attention, tril and triu start at opset 14, which `lower` brings down to 13.
    opset = 14 if tracing.opset == 13 else tracing.opset
    with TemporaryDirectory() as folder:
        file = Path(folder) / "model.onnx"
        try:
            with (
                _quiet(),
                unfused_attention(),
                mended_symbolics(opset),
                watch_modules(tracing.model.model, enter, leave),
            ):
                torch.onnx.export(
                    tracing.model,
                    tracing.inputs,
                    str(file),
                    dynamo=False,
                    opset_version=opset,
                    input_names=tracing.model.input_names,
                    output_names=tracing.output_names,
                    dynamic_axes=tracing.dynamic_axes,
                    # Otherwise equal weights are merged behind Identity nodes.
                    keep_initializers_as_inputs=True,
                    # This leaves each node's Python stack in its doc string.
                    verbose=True,
                )
        except Exception as error:
            module = running[-1] if running else innermost(_failed_scope(error))
            kind = UnsupportedError if isinstance(error, UnsupportedError) else CaseError
            reason = cause(error).split("[Caused by")[0].strip().splitlines()[0]
            reason = reason.replace(f"opset version {opset}", f"opset {tracing.opset}")
            raise kind(f"cannot export {describe(module)}: {reason}") from error
        model = load(file)
    unlist_weights(model)
    for node in nodes(model.graph):
        set_module(node, innermost(node.name), function_path(_FRAME.findall(node.doc_string)))
    return model


def by_dynamo(tracing: Tracing) -> onnx.ModelProto:
    shapes = tuple(
        dict.fromkeys(tracing.dynamic_axes.get(name, {}), torch.export.Dim.DYNAMIC)
        for name in tracing.model.input_names
    )
    with _quiet(), unfused_attention():
        program = torch.onnx.export(
            tracing.model,
            tracing.inputs,
            dynamo=True,
            opset_version=max(tracing.opset, 18),  # Its oldest.
            input_names=tracing.model.input_names,
            output_names=tracing.output_names,
            dynamic_shapes=(shapes,) if tracing.dynamic_axes else None,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    for node, module in zip(nodes(model.graph), find_modules(model), strict=True):
        set_module(node, module.partition(".")[2])
    return model


def _failed_scope(error: BaseException) -> str:
    """The scope of the traced node that the exporter was translating."""
    frames = traceback.walk_tb(error.__traceback__)
    found = (frame.f_locals.get("node") for frame, _ in frames)
    return next((node.scopeName() for node in found if isinstance(node, torch.Node)), "")


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporters warn of every risk and print graphs. The check tells what is really wrong."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
            patch.object(torch._C, "_jit_onnx_log"),
        ):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)

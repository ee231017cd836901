"""A torch model as an ONNX file for a target, checked against torch."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnx

from bench.build.export_check import Outputs, as_tensors, check_export, run_torch
from bench.build.exporters import Tracing, by_dynamo, by_torchscript
from bench.build.module_stack import module_paths
from bench.device.flat_model import FlatModel
from bench.errors import CaseError, UnsupportedError
from bench.graph.fold import fold_constants
from bench.graph.lower import lower
from bench.graph.modules import name_nodes, name_tensors, record_modules
from bench.graph.onnx_file import Call, graphs, save
from bench.graph.support import check_tensorrt
from bench.graph.target import Target
from bench.graph.views import merge_views


def export_onnx(
    model: FlatModel, calls: Sequence[Call], target: Target, path: Path
) -> dict[str, Any]:
    """Trace on the first call and check on all. Axes that differ between calls are dynamic.

    Outputs are named `output_0` onwards, in the model's order.
    """
    model.eval()
    expected = [run_torch(model, call) for call in calls]
    output_names = [f"output_{number}" for number in range(len(expected[0]))]
    dynamic = _dynamic_axes(model.input_names, calls)

    def attempt(exporter: Callable[[Tracing], onnx.ModelProto], name: str) -> dict[str, Any]:
        inputs = as_tensors(model, calls[0])
        graph = exporter(Tracing(model, inputs, output_names, dynamic, target.opset))
        _declare_shapes(graph, dynamic, expected)
        fold_constants(graph)
        merge_views(graph)
        lower(graph, target)
        fold_constants(graph)
        name_nodes(graph)
        name_tensors(graph)
        record_modules(graph, module_paths(model.model))
        check_tensorrt(graph, target)
        facts = check_export(graph, model, calls, expected)
        save(graph, path)
        return {"opset": target.opset, "ir_version": graph.ir_version, "exporter": name, **facts}

    try:
        return attempt(by_torchscript, "torchscript")
    except UnsupportedError:
        raise
    except CaseError as first:
        try:
            return attempt(by_dynamo, "dynamo")
        except UnsupportedError:
            raise
        except Exception:
            # The first error names the module; the second is pages about the compiler.
            raise first from first.__cause__


def _dynamic_axes(names: Sequence[str], calls: Sequence[Call]) -> dict[str, dict[int, str]]:
    """Each axis has its own name: sizes that agree in these calls may not in the next."""
    dynamic: dict[str, dict[int, str]] = {}
    for name in names:
        shapes = {call[name].shape for call in calls}
        if len({len(shape) for shape in shapes}) > 1:
            raise CaseError(f"input '{name}' changes its number of axes: {sorted(shapes)}.")
        for axis, sizes in enumerate(zip(*shapes, strict=True)):
            if len(set(sizes)) > 1:
                dynamic.setdefault(name, {})[axis] = f"{name.replace('.', '_')}_{axis}"
    return dynamic


def _declare_shapes(
    model: onnx.ModelProto, dynamic: dict[str, dict[int, str]], expected: Sequence[Outputs]
) -> None:
    """Replace the exporter's guesses at shapes, and drop its notes, which hold source paths."""
    for graph in graphs(model.graph):
        graph.ClearField("value_info")
        for item in (graph, *graph.input, *graph.output, *graph.initializer):
            item.ClearField("metadata_props")
            item.ClearField("doc_string")
    for value in model.graph.input:
        for axis, name in dynamic.get(value.name, {}).items():
            value.type.tensor_type.shape.dim[axis].dim_param = name
    for value, arrays in zip(model.graph.output, zip(*expected, strict=False), strict=False):
        axes = value.type.tensor_type.shape.dim
        for number, declared in enumerate(axes):
            sizes = {array.shape[number] for array in arrays if array.ndim == len(axes)}
            if sizes != {declared.dim_value}:
                declared.dim_param = f"{value.name}_{number}"

"""A runtime's kernels as the `layers` table: under torch module paths, less the profiler's cost."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
import onnx
import pandas as pd

from bench.device.calls import Calls
from bench.errors import CaseError
from bench.graph.counts import Counts, NodeCount, count_graph
from bench.graph.modules import function_of
from bench.graph.onnx_file import load, nodes, subgraphs
from bench.measure import overhead
from bench.measure.fusion import kernel_origins
from bench.measure.parts import TimeParts
from bench.measure.program import Json
from bench.measure.subject import Measurement, Subject
from bench.measure.trace import chrome_trace
from bench.results.timing import timings

COLUMNS = ("layers_raw_ms", "layers_remainder_ms")
ROUGH_INFLATION = 1.3
ROOT, UNATTRIBUTED = "(model)", "(unattributed)"
_TYPES = dict.fromkeys(("macs", "touched_bytes", "bytes"), "Int64")
_TYPES |= dict.fromkeys(("function", "op", "shapes", "precision"), "string")


@dataclass(frozen=True)
class Executed:
    """The median call as the runtime ran it."""

    kernels: list[Json]
    """In order, as `Runtime.layers` gives them. Under ONNX Runtime each is a node of `graph`,
    and lists its `inputs` and `outputs` as {type: shape}."""
    graph: onnx.ModelProto | None
    """After the runtime's optimisation, where it can be saved."""
    exported: onnx.ModelProto | None
    """None under torch."""
    unprofiled_ms: float
    asynchronous: bool
    """Whether the profiler saw kernels launched, not finished."""
    channel_block: int | None = None
    """The channels that ONNX Runtime's CPU convolutions take at once."""

    @classmethod
    def read(cls, subject: Subject, record: Json, folder: Path) -> "Executed":
        if not record["kernels"]:
            raise CaseError("the runtime's profiler listed no kernel")
        graph, exported = (
            load(path, weights=False) if path.exists() else None
            for path in (folder / "executed.onnx", subject.model / "model.onnx")
        )
        if graph:
            _name_as_profiled(graph.graph, record["kernels"])
        manner = record.get("asynchronous", False), record.get("channel_block")
        return cls(record["kernels"], graph, exported, record["unprofiled_ms"], *manner)


def _name_as_profiled(graph: onnx.GraphProto, kernels: Sequence[Json]) -> None:
    """The nodes of an inlined function have no name. The profiler makes one from the operator."""
    named = {node.name for node in graph.node}
    strays = [kernel for kernel in kernels if kernel["name"] not in named]
    for node in graph.node:
        if not node.name:
            node.name = strays.pop([kernel["op"] for kernel in strays].index(node.op_type))["name"]


def add(
    measurement: Measurement,
    subject: Subject,
    executed: Executed,
    time_parts: TimeParts,
) -> None:
    table = _attributed(subject, executed)
    raw_ms = np.array([_typical(kernel["times_ms"]) for kernel in executed.kernels])
    places = list((table["module"] + "." + table["function"]).str.removesuffix("."))
    net_ms, total_ms, method = _less_profiler(executed, places, raw_ms, time_parts)
    # This pass and the rounds ran at different moments, and a machine's speed drifts. Both
    # figures in this ratio are unprofiled, so it does not fit the layers' sum to anything.
    drift = _headline_ms(measurement, subject, total_ms) / total_ms
    measurement.layers = table.assign(case=subject.case, latency_ms=net_ms * drift, raw_ms=raw_ms)
    measurement.columns.update(
        layers_raw_ms=float(raw_ms.sum()),
        layers_remainder_ms=float((total_ms - net_ms.sum()) * drift),
    )
    measurement.details["layers"] = {"method": method, "unprofiled_ms": total_ms, "drift": drift}
    if method == "flat" and (executed.asynchronous or raw_ms.sum() > ROUGH_INFLATION * total_ms):
        measurement.notes.append(
            f"The profiler's times sum to {raw_ms.sum() / total_ms:.1f}× the call, and could only "
            "be corrected roughly."
        )
    measurement.trace = chrome_trace(subject.case, measurement.layers)


def _less_profiler(
    executed: Executed,
    modules: Sequence[str],
    raw_ms: overhead.Floats,
    time_parts: TimeParts,
) -> tuple[overhead.Floats, float, str]:
    """The kernels' times, the unprofiled call that they belong to, and the method's name."""
    total_ms, kernels = executed.unprofiled_ms, executed.kernels
    if "cost_ms" in kernels[0]:
        return (
            (raw_ms - [kernel["cost_ms"] for kernel in kernels]).clip(min=0),
            total_ms,
            "calibrated",
        )
    if executed.graph and (executed.asynchronous or overhead.worth_cutting(raw_ms, total_ms)):
        # Parts cannot run where the weights are in another file.
        with suppress(CaseError):
            return *overhead.by_parts(executed.graph, kernels, modules, raw_ms, time_parts), "parts"
    return overhead.less_flat_cost(raw_ms, total_ms), total_ms, "flat"


def _headline_ms(measurement: Measurement, subject: Subject, otherwise_ms: float) -> float:
    """The rounds' latency for calls of the median size, if they ran back to back as this pass."""
    samples = measurement.samples
    if samples.empty or measurement.details["timing"]["rate_hz"]:
        return otherwise_ms
    size = subject.timing_sizes[subject.median_call]
    alike = timings(samples.loc[samples["size"] == size]).get(subject.case)
    return alike.p50_ms if alike else otherwise_ms


def _typical(times_ms: Sequence[float]) -> float:
    """The mean of the middle half: as steady as a median, and finer than the profiler's tick."""
    quarter = len(times_ms) // 4
    return float(np.mean(sorted(times_ms)[quarter : len(times_ms) - quarter]))


def _attributed(subject: Subject, executed: Executed) -> pd.DataFrame:
    if executed.exported is None:
        rows = [
            {"module": kernel["module"] or ROOT, "function": "", "spans": ""}
            | {"macs": None, "touched_bytes": None}
            for kernel in executed.kernels
        ]
    else:
        rows = _traced(subject, executed, executed.exported)
    return pd.DataFrame(
        {"kernel": kernel["name"], "op": kernel.get("op"), "precision": kernel.get("precision")}
        | row
        | {"bytes": None, "shapes": _shapes(kernel)}
        for kernel, row in zip(executed.kernels, rows, strict=True)
    ).astype(_TYPES)


def _shapes(kernel: Json) -> str | None:
    """As `8x4x2, 2 -> 8x4x2`: the same operator can be slow for its shapes alone."""
    if "outputs" not in kernel:
        return None
    sides = (
        ["x".join(map(str, shape)) or "scalar" for typed in side for shape in typed.values()]
        for side in (kernel["inputs"], kernel["outputs"])
    )
    return " -> ".join(map(", ".join, sides))


def _traced(subject: Subject, executed: Executed, exported: onnx.ModelProto) -> list[Json]:
    assert subject.timing is not None
    counts = count_graph(subject.model / "model.onnx", Calls(subject.timing)[subject.median_call])
    bodies = {
        node.name: [inner.name for graph in subgraphs(node) for inner in nodes(graph)]
        for node in exported.graph.node
    }
    order = [node.name for node in exported.graph.node]
    functions = {node.name: function_of(node) for node in nodes(exported.graph)}
    origins, weight_bytes = {}, {}
    if executed.graph:
        origins = kernel_origins(exported.graph, executed.graph.graph)
        weight_bytes = _weight_bytes(executed.graph.graph)

    rows, counted = [], set[str]()
    for kernel in executed.kernels:
        origin = origins.get(kernel["name"])
        names = origin.nodes if origin else kernel_nodes(kernel, order)
        names = [name for outer in names for name in (outer, *bodies[outer])]
        # A runtime may split one node over several kernels. Its work is counted once.
        own = _counts(counts, [name for name in names if name not in counted])
        counted.update(names)
        moved = kernel.get("bytes", _total([node.bytes for node in own]) or None)
        if kernel["name"] in weight_bytes:
            moved = kernel["input_bytes"] + kernel["output_bytes"] + weight_bytes[kernel["name"]]
        sources = names or ([origin.serves] if origin else [])
        located = _counts(counts, sources)
        module = module_of(located)
        direct = [
            name
            for name in sources
            if name in counts.nodes and (counts.nodes[name].module or ROOT) == module
        ]
        spans = dict.fromkeys(node.module or ROOT for node in located)
        rows.append(
            {
                "module": module,
                "function": _shared_path(functions[name] for name in direct),
                "spans": " + ".join(spans) if len(spans) > 1 else "",
                "macs": _total([node.macs for node in own]) if located else None,
                "touched_bytes": moved,
            }
        )
    return rows


def _counts(counts: Counts, names: Sequence[str]) -> list[NodeCount]:
    return [counts.nodes[name] for name in names if name in counts.nodes]


def _total(figures: Sequence[int | None]) -> int | None:
    return None if None in figures else sum(filter(None, figures))


def kernel_nodes(kernel: Json, order: Sequence[str]) -> list[str]:
    """The exported nodes that a kernel says it came from."""
    if kernel.get("span") and all(name in order for name in kernel["span"]):
        first, last = sorted(order.index(name) for name in kernel["span"])
        return list(order[first : last + 1])
    return [name for name in kernel.get("nodes") or [kernel["name"]] if name in order]


def module_of(fused: Sequence[NodeCount]) -> str:
    """The innermost module that holds a fused kernel's work. No split is made up.

    A convolution that took in its neighbour's activation is still the convolution.
    """
    if not fused:
        return UNATTRIBUTED
    working = [node for node in fused if node.macs] or fused
    return _shared_path(node.module for node in working) or ROOT


def _shared_path(paths: Iterable[str]) -> str:
    levels = zip(*(path.split(".") for path in paths), strict=False)
    return ".".join(same[0] for same in takewhile(lambda names: len(set(names)) == 1, levels))


def _weight_bytes(graph: onnx.GraphProto) -> dict[str, int]:
    """By node. The profiler leaves out weights that a kernel has repacked."""
    sizes = {
        tensor.name: int(np.prod(tensor.dims))
        * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        for tensor in graph.initializer
    }
    return {node.name: sum(sizes.get(name, 0) for name in node.input) for node in graph.node}

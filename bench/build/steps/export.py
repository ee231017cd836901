"""Exporting a bundle to ONNX."""

import itertools
from importlib import import_module
from typing import Any

import onnx

from bench.build.export import export_onnx
from bench.build.fvcore_count import fvcore_macs
from bench.build.step import Job
from bench.device.calls import Calls
from bench.device.flat_model import load_bundle
from bench.errors import cause
from bench.files import write_json
from bench.graph.target import Target

_MOST_CHECKS = 8

# An export loads all these on first use. Here the worker pays for them once, not at every step.
for _name in ("numpy.ma", "onnxruntime", *(f"torch.onnx.symbolic_opset{n}" for n in range(7, 21))):
    import_module(_name)
onnx.defs.has("Add")


def export(job: Job, target: Target) -> None:
    calls = list(itertools.islice(Calls(job.inputs["calls"]), _MOST_CHECKS))
    facts = export_onnx(load_bundle(job.inputs["model"]), calls, target, job.out / "model.onnx")
    write_json(job.out / "build.json", facts)


def count_as_papers_do(job: Job, call: int) -> None:
    model = load_bundle(job.inputs["model"])
    result: dict[str, Any]
    try:
        result = {"columns": {"fvcore_macs": fvcore_macs(model, Calls(job.inputs["calls"])[call])}}
    except Exception as error:
        # Kept as the result, or every run would load torch to fail again.
        result = {"missing": {"fvcore_macs": cause(error)}}
    write_json(job.out / "counts.json", result)

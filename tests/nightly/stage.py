"""Runs from literal numbers, with stored files, and a device that times them by their content."""

import json
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from bench.cache.digest import digest, folder_digests
from bench.measure.subject import Measurement
from bench.results.timing import timings
from tests.report import runs

MODULES = {"encoder.0": 0.25, "encoder.1": 0.25, "head": 0.5}


def model(variant="net", extra_ms=0.0, weights=0, memory_mib=50.0, **columns):
    """Takes 1 ms on a machine of speed 1, and `extra_ms` more in `encoder.1`."""
    modules_ms = MODULES | {"encoder.1": MODULES["encoder.1"] + extra_ms}
    file = {"modules_ms": modules_ms, "weights": weights, "memory_mib": memory_mib}
    row = {"macs": 1000, "ade": 1.0, "peak_memory_mib": memory_mib, **columns}
    return runs.case(variant, 1 + extra_ms, **row) | {"file": file}


def failed(variant="net", status="failed", error="out of memory"):
    return runs.case(variant, status=status, error=error)


def state(version="1.32"):
    return {"cpu": "Cortex", "runtimes": {"onnxruntime": {"version": version}}}


def write(
    folder,
    rows,
    slowness=1.0,
    version="1.32",
    inputs="frames",
    engine=None,
    cache_kib=2048,
    **record,
):
    rows, details, layers = [dict(row) for row in rows], {}, []
    for row in rows:
        row["case"] = f"c{digest([row['variant'], row['fold'], row['seed']])[:8]}"
        if not (file := row.pop("file", None)):
            continue
        row["latency_p50_ms"] *= slowness
        for end, factor in (("lo", 0.99), ("hi", 1.01)):
            row[f"latency_p50_{end}_ms"] = row["latency_p50_ms"] * factor
        details[row["case"]] = {
            "model_folder": _stored(folder, file),
            "timing_folder": _stored(folder, inputs),
            "shape_ranges": {},
            "timing_sizes": [1],
            "device": {"engine_sha256": engine, "traffic": {"cache_kib": cache_kib}},
        }
        layers.append(_layers(row["case"], file, slowness))
    record.setdefault("machines", {"cpu": {"profile": {"name": "cpu"}, "state": state(version)}})
    return runs.write(folder, rows, details=details, tables={"layers": layers}, **record)


def _stored(folder, content):
    new = folder / "files" / "new"
    new.mkdir(parents=True, exist_ok=True)
    (new / "content.json").write_text(json.dumps(content))
    place = f"files/{digest(folder_digests(new))[:16]}"
    if not (folder / place).exists():
        new.rename(folder / place)
    return place


def _layers(case, file, slowness):
    times_ms = np.array(list(file["modules_ms"].values())) * slowness
    table = {"case": case, "module": list(file["modules_ms"]), "raw_ms": times_ms, "macs": 1}
    return pd.DataFrame(table)


class Device:
    """Stands where `connect` is called. `noise` is the part that pairing cannot remove."""

    def __init__(self):
        self.slowness, self.noise, self.extra_mib = 1.0, 0.003, 0.0
        self.state, self.error, self.broken_weights = state(), None, None
        self.passes = []

    @contextmanager
    def connect(self, profile, on_wait):
        if self.error:
            raise self.error
        yield self

    def measure(self, subjects, settings, scratch, on_failure):
        self.passes += settings.passes
        rng = np.random.default_rng(len(self.passes))
        drift = rng.normal(0, 0.01, 10)
        return {s.case: self._one(s, drift + rng.normal(0, self.noise, 10)) for s in subjects}

    def _one(self, subject, noise):
        file = json.loads(Path(subject.model, "content.json").read_text())
        if file["weights"] == self.broken_weights:
            return Measurement("failed", "unknown operator")
        latency_ms = sum(file["modules_ms"].values()) * self.slowness * np.exp(noise)
        order = np.arange(len(noise))
        samples = pd.DataFrame({"process": order, "round": order, "latency_ms": latency_ms})
        samples = samples.assign(case=subject.case, load="idle", call=0, size=1)
        columns = timings(samples)[subject.case].columns()
        columns["peak_memory_mib"] = file["memory_mib"] + self.extra_mib
        layers = _layers(subject.case, file, self.slowness)
        return Measurement(columns=columns, samples=samples, layers=layers)

"""TensorRT 8.2 to 11."""

import json
from collections import Counter
from copy import copy
from functools import lru_cache
from pathlib import Path
from typing import Any, Callable, Dict, List, Optional, Sequence

import numpy as np
import tensorrt as trt

from bench.device.jetson import state
from bench.device.runtime import Call, Failure, Json, Run, Runtime, Unsupported
from bench.device.trt import engine_cache
from bench.device.trt.build import Settings
from bench.device.trt.context import Context
from bench.device.trt.cudart import TO_DEVICE, TO_HOST, Cuda
from bench.device.trt.layer_info import describe_layer
from bench.device.trt.library import Library

# `trt.nptype` in version 8 uses a name that numpy has since removed.
_DTYPES = {
    "FLOAT": "float32",
    "HALF": "float16",
    "INT8": "int8",
    "UINT8": "uint8",
    "INT32": "int32",
    "INT64": "int64",
    "BOOL": "bool",
}
# TensorRT logs to the first logger of a process, and its plugins use that one without holding it.
_library = lru_cache(maxsize=None)(Library)


class TensorRT(Runtime):
    needs_build = True

    @classmethod
    def describe(cls) -> Json:
        return {"version": trt.__version__}

    def start(self) -> None:
        self.library = _library(trt)
        self.library.require_recent()
        self.cuda = Cuda()
        self.runtime = trt.Runtime(self.library.logger)
        if self.built and self.profile["dla_core"] is not None:
            self.runtime.DLA_core = self.profile["dla_core"]
        # Version 8 starts cuBLAS and cuDNN with a process's first engine. That takes seconds and
        # hundreds of MiB, which would otherwise be put down to the model.
        if self.built and self.library.release < (10, 0):
            self._engine()

    def build(self) -> Json:
        shapes = {
            name: [self.shape_ranges[name][0], median, self.shape_ranges[name][1]]
            if name in self.shape_ranges
            else [median] * 3
            for name, median in self.median_shapes.items()
        }
        dla_core = self.profile["dla_core"]
        needs_one_shape = dla_core is not None or self.profile["cuda_graphs"]
        if needs_one_shape and any(low != high for low, _, high in shapes.values()):
            raise Unsupported(
                "the DLA and CUDA graphs need inputs of one shape, and this file's follow the "
                "crowd. Give `batch` a number."
            )
        self.start()
        machine = {"tensorrt": trt.__version__, "gpu": self.cuda.identity()}
        if state.is_jetson():
            # Which kernel is fastest depends on the clocks.
            machine.update(power_mode=state.power_mode(), locked=state.clocks_locked())
        settings = Settings(self.precision, shapes, dla_core, self.profile["workspace_mib"])
        record = engine_cache.find_or_build(self.library, self.model, settings, machine)
        return dict(record, engine_shapes=shapes)

    def _stored(self, name: str) -> bytes:
        return (engine_cache.engine_folder(self.built["engine_key"]) / name).read_bytes()

    def _engine(self) -> Any:
        engine = self.runtime.deserialize_cuda_engine(self._stored(engine_cache.ENGINE))
        return self.library.checked(engine, "load the engine")

    def load(self) -> None:
        self.outline = json.loads(self._stored(engine_cache.OUTLINE))
        self.context = Context(self.library, self._engine())
        self._allocate()
        self._shapes: Optional[Dict[str, Any]] = None
        self._launch: Callable[[], None] = (
            self._capture if self.profile["cuda_graphs"] else self._enqueue
        )

    def _allocate(self) -> None:
        """Once, for the largest shapes, so that no timed call allocates."""
        context = self.context
        context.set_shapes({name: s[-1] for name, s in self.built["engine_shapes"].items()})
        self._host: Dict[str, Any] = {}
        for name in context.names:
            shape, kind = context.shape(name), context.types[name]
            if -1 in shape:
                raise Unsupported(f"the size of output '{name}' depends on the input's values")
            if kind not in _DTYPES:
                raise Unsupported(f"numpy has no type for '{name}', which is {kind}")
            # Untouched, an input's array takes no memory. It only states the size and type.
            self._host[name] = np.empty(int(np.prod(shape)), _DTYPES[kind])
        self._device = {name: self.cuda.allocate(host.nbytes) for name, host in self._host.items()}
        context.set_addresses(self._device)

    def _enqueue(self) -> None:
        self.context.enqueue(self.cuda.stream)

    def _capture(self) -> None:
        # The first run does one-time work that cannot be captured.
        self._enqueue()
        self._launch = self.cuda.captured(self._enqueue)

    def _use(self, shapes: Dict[str, Any]) -> None:
        if shapes != self._shapes:
            self.context.set_shapes(shapes)
            self._shapes = shapes

    def bind(self, call: Call) -> Run:
        inputs = {
            name: np.ascontiguousarray(call[name], self._host[name].dtype)
            for name in self.context.inputs
        }
        shapes = {name: call[name].shape for name in inputs}
        self._use(shapes)
        outputs = {name: self._view(name) for name in self.outline["outputs"]}
        for name, array in inputs.items():
            if shapes[name] != self.context.shape(name):
                raise Failure(f"the engine takes no '{name}' of shape {list(array.shape)}")
        device, stream = self._device, self.cuda.stream
        uploads = [(device[name], x.ctypes, x.nbytes, TO_DEVICE) for name, x in inputs.items()]
        downloads = [(x.ctypes, device[name], x.nbytes, TO_HOST) for name, x in outputs.items()]
        transfer, synchronise = self.cuda.api.cudaMemcpyAsync, self.cuda.api.cudaStreamSynchronize
        results = list(outputs.values())

        def run() -> Sequence[Any]:
            # A vehicle too has to tell the engine each frame's shapes.
            self._use(shapes)
            for upload in uploads:
                transfer(*upload, stream)
            self._launch()
            for download in downloads:
                transfer(*download, stream)
            synchronise(stream)
            return results

        return run

    def _view(self, name: str) -> Any:
        shape = self.context.shape(name)
        size = int(np.prod(shape))
        if size > self._host[name].size:
            raise Unsupported(f"output '{name}' is larger here than for the largest inputs")
        return self._host[name][:size].reshape(shape)

    def device_ms(self, call: Call) -> Optional[float]:
        self.bind(call)()
        return self.cuda.elapsed_ms(self._launch)

    def device_memory_bytes(self) -> Optional[int]:
        # Added up, since on a Jetson CUDA's free memory is the whole system's.
        buffers = sum(host.nbytes for host in self._host.values())
        return int(self.built["engine_bytes"] + self.context.scratch_bytes() + buffers)

    def _kernels(self) -> List[Json]:
        return [describe_layer(layer, self.outline["layers"]) for layer in self.context.layers()]

    def layers(self, call: Call, runs: int, folder: Path) -> Json:
        latest: Dict[str, float] = {}

        class Profiler(trt.IProfiler):  # type: ignore[misc]
            def report_layer_time(self, name: str, milliseconds: float) -> None:
                latest[name] = latest.get(name, 0.0) + milliseconds

        # A profiler cannot be taken off again, so it gets a context of its own. Version 8 lets
        # only one context use an engine's shapes, hence a second copy of the engine.
        profiled = copy(self)
        profiled.load()
        profiled.bind(call)()
        profiled.context.context.profiler = Profiler()
        times: List[Dict[str, float]] = []
        for _ in range(runs + 1):
            latest.clear()
            profiled.context.execute()
            times.append(dict(latest))
        known = {kernel["name"]: kernel for kernel in self._kernels()}
        return {
            "kernels": [
                dict(
                    known.get(name) or describe_layer({"Name": name}, self.outline["layers"]),
                    times_ms=[run.get(name, 0.0) for run in times[1:]],
                )
                for name in times[-1]
            ]
        }

    def facts(self) -> Json:
        kernels = self._kernels()
        precisions = Counter(kernel["precision"] or "unknown" for kernel in kernels)
        notes = []
        # Only a weakly typed build can do this, where it finds FP32 faster.
        widened = self.precision != "fp32" and not {self.precision, "unknown"} & set(precisions)
        if widened and not self.built["strongly_typed"]:
            raise Unsupported(f"TensorRT built no layer of this model in {self.precision.upper()}")
        if self.profile["dla_core"] is not None:
            on_dla = sum(kernel["op"] == "DLA" for kernel in kernels)
            if not on_dla:
                raise Unsupported("TensorRT put no part of this model on the DLA")
            notes.append(f"Of the engine's {len(kernels)} parts, {on_dla} run on the DLA.")
        return {
            **self.built,
            **{key: self.profile[key] for key in ("dla_core", "cuda_graphs", "workspace_mib")},
            "tensorrt": trt.__version__,
            "scratch_bytes": self.context.scratch_bytes(),
            "layer_precisions": dict(precisions),
            "notes": notes,
        }

"""An engine's inputs and outputs, by binding index before TensorRT 8.5 and by name since."""

import json
from contextlib import contextmanager
from typing import Any, Dict, Iterator, List, Mapping, Sequence, Tuple

from bench.device.runtime import Json
from bench.device.trt.library import Library

Shape = Tuple[int, ...]


class Context:
    def __init__(self, library: Library, engine: Any) -> None:
        self.trt, self.checked, self.engine = library.trt, library.checked, engine
        self.context = library.checked(
            engine.create_execution_context(), "make room for the engine"
        )
        self.by_name = hasattr(engine, "num_io_tensors")
        if self.by_name:
            self.names = [engine.get_tensor_name(n) for n in range(engine.num_io_tensors)]
            is_input = self.trt.TensorIOMode.INPUT
            self.inputs = [name for name in self.names if engine.get_tensor_mode(name) == is_input]
            declared = [engine.get_tensor_shape(name) for name in self.names]
            types = [engine.get_tensor_dtype(name) for name in self.names]
        else:
            indexes = range(engine.num_bindings)
            self.names = [engine.get_binding_name(n) for n in indexes]
            self.inputs = [self.names[n] for n in indexes if engine.binding_is_input(n)]
            declared = [engine.get_binding_shape(n) for n in indexes]
            types = [engine.get_binding_dtype(n) for n in indexes]
        self.dynamic = [
            name
            for name, shape in zip(self.names, declared)
            if name in self.inputs and -1 in tuple(shape)
        ]
        self.types: Dict[str, str] = {name: kind.name for name, kind in zip(self.names, types)}
        """The engine's own, since version 8 narrows the file's INT64."""
        self._addresses: List[int] = []
        self._mark_layers("LAYER_NAMES_ONLY")

    def _mark_layers(self, verbosity: str) -> None:
        """The engine is built to describe its layers in detail. Left so, it does that in NVTX
        markers on every launch, a cost that an engine built with the defaults does not have."""
        if hasattr(self.context, "nvtx_verbosity"):
            self.context.nvtx_verbosity = getattr(self.trt.ProfilingVerbosity, verbosity)

    @contextmanager
    def _as_built(self) -> Iterator[None]:
        self._mark_layers("DETAILED")
        try:
            yield
        finally:
            self._mark_layers("LAYER_NAMES_ONLY")

    def set_shapes(self, shapes: Mapping[str, Sequence[int]]) -> None:
        for name in self.dynamic:
            shape = tuple(shapes[name])
            if self.by_name:
                accepted = self.context.set_input_shape(name, shape)
            else:
                accepted = self.context.set_binding_shape(self.names.index(name), shape)
            self.checked(accepted, "take an input's shape")

    def shape(self, name: str) -> Shape:
        if self.by_name:
            return tuple(self.context.get_tensor_shape(name))
        return tuple(self.context.get_binding_shape(self.names.index(name)))

    def set_addresses(self, addresses: Mapping[str, int]) -> None:
        self._addresses = [addresses[name] for name in self.names]
        if self.by_name:
            for name in self.names:
                self.checked(
                    self.context.set_tensor_address(name, addresses[name]), "bind a tensor"
                )

    def enqueue(self, stream: int) -> None:
        if self.by_name:
            started = self.context.execute_async_v3(stream)
        else:
            started = self.context.execute_async_v2(self._addresses, stream)
        self.checked(started, "run the engine")

    def execute(self) -> None:
        """Run and wait: the one form under which every version reports its layers' times."""
        with self._as_built():
            self.checked(self.context.execute_v2(self._addresses), "run the engine")

    def layers(self) -> List[Json]:
        inspector = self.engine.create_engine_inspector()
        with self._as_built():
            # Without a context's shapes, it gives no types for an engine that takes a range.
            inspector.execution_context = self.context
            text = inspector.get_engine_information(self.trt.LayerInformationFormat.JSON)
        return list(json.loads(text)["Layers"])

    def scratch_bytes(self) -> int:
        newer = hasattr(self.engine, "device_memory_size_v2")
        return int(self.engine.device_memory_size_v2 if newer else self.engine.device_memory_size)

"""A `tensorrt` module with only what one release has. ONNX Runtime does its arithmetic.

Which release has what follows NVIDIA's Python bindings at tags 8.2.1, 8.5.2, 10.3.0 and 11.1.
"""

import json
import pickle
from enum import Enum, IntEnum
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import onnx
import onnxruntime

LAYER_MS = 0.25
SCRATCH_BYTES = 3 << 20
DataType = Enum("DataType", {"FLOAT": "float32", "INT32": "int32", "INT64": "int64"})


def since(release, until=(99,)):
    def mark(member):
        (member.fget if isinstance(member, property) else member).releases = release, until
        return member

    return mark


def until(release):
    return since((0,), release)


def make(version, gpu, fast_int8=True, dla_cores=0):
    release = tuple(map(int, version.split(".")[:2]))
    trt = ModuleType("tensorrt")
    trt.__spec__ = ModuleSpec("tensorrt", None)
    trt.__version__, trt.builds, trt.loads, trt.loggers = version, [], [], []
    trt.markers = []

    def api(cls):
        for name, member in list(vars(cls).items()):
            marked = member.fget if isinstance(member, property) else member
            first, last = getattr(marked, "releases", (release, (99,)))
            if not first <= release < last:
                delattr(cls, name)
        setattr(trt, cls.__name__, cls)
        return cls

    def enum(name, members):
        setattr(trt, name, IntEnum(name, members, start=0))

    old = release < (11,)
    enum("BuilderFlag", ["TF32", "GPU_FALLBACK", *["FP16", "INT8"] * old])
    enum(
        "NetworkDefinitionCreationFlag",
        ["EXPLICIT_BATCH"] * old + ["STRONGLY_TYPED"] * (release >= (10,)),
    )
    enum("ProfilingVerbosity", "LAYER_NAMES_ONLY NONE DETAILED")
    enum("LayerInformationFormat", "ONELINE JSON")
    enum("LayerType", "CONSTANT OTHER")
    enum("DeviceType", "GPU DLA")
    if release >= (8, 5):
        enum("MemoryPoolType", "WORKSPACE")
        enum("TensorIOMode", "NONE INPUT OUTPUT")
    trt.init_libnvinfer_plugins = lambda logger, namespace: trt.loggers.append(logger) or True

    @api
    class ILogger:
        INTERNAL_ERROR, ERROR, WARNING = range(3)

    @api
    class Logger(ILogger):
        pass

    @api
    class IProfiler:
        pass

    def declared(value):
        return tuple(d.dim_value or -1 for d in value.type.tensor_type.shape.dim)

    class Network:
        def __init__(self, flags):
            creation = trt.NetworkDefinitionCreationFlag
            assert release >= (10,) or flags == 1 << creation.EXPLICIT_BATCH
            self.strong = release >= (10,) and (not old or flags == 1 << creation.STRONGLY_TYPED)

        def fill(self, model):
            self.model, graph = model, model.graph
            tensors = [
                [SimpleNamespace(name=v.name, shape=declared(v), is_shape_tensor=False) for v in vs]
                for vs in (graph.input, graph.output)
            ]
            layers = [SimpleNamespace(name=w.name, type=0) for w in graph.initializer]
            layers += [SimpleNamespace(name=node.name, type=1) for node in graph.node]
            for kind, items in zip(("input", "output", "layer"), (*tensors, layers), strict=True):
                setattr(self, f"num_{kind}s", len(items))
                setattr(self, f"get_{kind}", items.__getitem__)

    @api
    class OnnxParser:
        def __init__(self, network, logger):
            self.network, self.errors = network, []

        def parse_from_file(self, path):
            self.network.fill(onnx.load(path))
            nodes = self.network.model.graph.node
            self.errors = [f"Plugin not found: {node.op_type}" for node in nodes if node.domain]
            self.num_errors = len(self.errors)
            return not self.errors

        def get_error(self, index):
            return SimpleNamespace(desc=lambda: self.errors[index])

    @api
    class IBuilderConfig:
        __slots__ = ("DLA_core", "default_device_type", "profiling_verbosity", "state")

        def __init__(self):
            self.profiling_verbosity = self.default_device_type = 0
            workspace = 0 if release < (8, 4) else 1 << 34
            self.state = SimpleNamespace(flags={"TF32"}, workspace=workspace, ranges={})

        def set_flag(self, flag):
            self.state.flags.add(flag.name)

        def clear_flag(self, flag):
            self.state.flags.discard(flag.name)

        @until((10,))
        @property
        def max_workspace_size(self):
            return self.state.workspace

        @max_workspace_size.setter
        def max_workspace_size(self, size):
            self.state.workspace = size

        @since((8, 4))
        def set_memory_pool_limit(self, pool, size):
            self.state.workspace = size

        def add_optimization_profile(self, profile):
            self.state.ranges = profile.ranges

        def create_timing_cache(self, content):
            if not content.strip(b"."):
                return SimpleNamespace(content=content, serialize=lambda: content + b".")
            return None

        def set_timing_cache(self, cache, ignore_mismatch):
            self.state.earlier_builds = len(cache.content)
            return True

    @api
    class Builder:
        num_DLA_cores = dla_cores
        platform_has_fast_fp16 = until((11,))(property(lambda _: True))
        platform_has_fast_int8 = until((11,))(property(lambda _: fast_int8))
        create_network = staticmethod(Network)
        create_builder_config = staticmethod(IBuilderConfig)

        def __init__(self, logger):
            # A process has one logger: the first that it gave.
            self.logger = trt.loggers[0]

        def create_optimization_profile(self):
            ranges = {}
            return SimpleNamespace(
                ranges=ranges, set_shape=lambda name, *shapes: ranges.update({name: shapes})
            )

        def build_serialized_network(self, network, config):
            state, graph = config.state, network.model.graph
            ops = {node.op_type for node in graph.node}
            halved = any(
                weight.data_type == onnx.TensorProto.FLOAT16 for weight in graph.initializer
            )
            faults = {
                "insufficient workspace": state.workspace < 2 << 20,
                "no optimization profile has been defined": any(
                    -1 in declared(value) and value.name not in state.ranges
                    for value in graph.input
                ),
                "a strongly typed network takes no precision flag": network.strong
                and state.flags & {"FP16", "INT8"},
                "Int8 precision has been set for a layer, but int8 is not configured": (
                    "QuantizeLinear" in ops and not network.strong and "INT8" not in state.flags
                ),
            }
            for fault in (text for text, found in faults.items() if found):
                self.logger.log(ILogger.WARNING, "not the cause")
                self.logger.log(ILogger.ERROR, fault)
                return None
            state.type = "Float"
            if "QuantizeLinear" in ops:
                state.type = "Int8"
            elif halved and (network.strong or "FP16" in state.flags):
                state.type = "Half"
            state.detailed = config.profiling_verbosity == trt.ProfilingVerbosity.DETAILED
            state.dla = bool(config.default_device_type)
            state.strong = network.strong
            trt.builds.append(state)
            return pickle.dumps((version, network.model.SerializeToString(), state))

    @api
    class Runtime:
        __slots__ = ("DLA_core", "logger")

        def __init__(self, logger):
            self.logger = logger

        def deserialize_cuda_engine(self, plan):
            built_by, model, state = pickle.loads(plan)
            assert built_by == version
            trt.loads.append(state)
            return ICudaEngine(model, state)

    @api
    class ICudaEngine:
        def __init__(self, model, state):
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            self._session = onnxruntime.InferenceSession(model, options)
            self._graph, self._state = onnx.load_from_string(model).graph, state
            self._inputs = [value.name for value in self._graph.input]
            # Nothing promises the file's order.
            self._values = {v.name: v for v in reversed([*self._graph.input, *self._graph.output])}
            self._names, self._contexts = list(self._values), 0

        def _file_dtype(self, name):
            element = self._values[name].type.tensor_type.elem_type
            return onnx.helper.tensor_dtype_to_np_dtype(element).name

        def _dtype(self, name):
            narrowed = release < (10,) and self._file_dtype(name) == "int64"
            return DataType("int32" if narrowed else self._file_dtype(name))

        def _layers(self):
            """Each convolution or product with what follows it, written as this release does."""
            groups = [[]]
            for node in self._graph.node:
                if node.op_type in ("Conv", "Gemm", "MatMul") and groups[-1]:
                    groups.append([])
                groups[-1].append(node.name)
            kind = self._state.type
            prose = "Row major linear " + {"Float": "FP32", "Half": "FP16"}.get(kind, kind)
            for number, names in enumerate(groups):
                layer = {"LayerType": "DLA" if self._state.dla else "CaskConvolution"}
                if release < (10,):
                    name = f"{{ForeignNode[{names[0]}...{names[-1]}]}}"
                    layer["Name"] = name if number % 2 else " + ".join(names)
                else:
                    layer["Name"] = f"__myl_Fused_myl0_{number}"
                    layer["Metadata"] = "\x1f".join(f"[ONNX Layer: {name}]" for name in names)
                tensor = {"Format/Datatype": prose if release < (10,) else kind}
                layer["Inputs"] = [tensor if old else {"Format": "Linear", "Datatype": kind}]
                yield layer

        def create_engine_inspector(self):
            def information(_):
                layers = list(self._layers())
                if self._state.ranges and inspector.execution_context is None:
                    unknown = [{"Format/Datatype": "N/A due to dynamic shapes"}]
                    layers = [layer | {"Inputs": unknown} for layer in layers]
                detailed = self._state.detailed
                return json.dumps({"Layers": [x if detailed else x["Name"] for x in layers]})

            inspector = SimpleNamespace(execution_context=None, get_engine_information=information)
            return inspector

        def create_execution_context(self):
            self._contexts += 1
            assert release >= (8, 6) or self._contexts == 1
            return IExecutionContext(self)

        device_memory_size = until((11,))(property(lambda _: SCRATCH_BYTES))
        device_memory_size_v2 = since((10, 1))(property(lambda _: SCRATCH_BYTES))
        num_bindings = until((10,))(property(lambda self: len(self._names)))
        get_binding_name = until((10,))(lambda self, n: self._names[n])
        get_binding_shape = until((10,))(lambda self, n: declared(self._values[self._names[n]]))
        get_binding_dtype = until((10,))(lambda self, n: self._dtype(self._names[n]))
        binding_is_input = until((10,))(lambda self, n: self._names[n] in self._inputs)
        num_io_tensors = since((8, 5))(property(lambda self: len(self._names)))
        get_tensor_name = since((8, 5))(lambda self, n: self._names[n])
        get_tensor_shape = since((8, 5))(lambda self, name: declared(self._values[name]))
        get_tensor_dtype = since((8, 5))(lambda self, name: self._dtype(name))
        get_tensor_mode = since((8, 5))(
            lambda self, name: trt.TensorIOMode["INPUT" if name in self._inputs else "OUTPUT"]
        )

    @api
    class IExecutionContext:
        __slots__ = ("_addresses", "_engine", "_known", "_nvtx", "_ran", "_shapes", "profiler")

        def __init__(self, engine):
            self._engine, self._addresses, self._known = engine, {}, {}
            self._shapes = {name: declared(engine._values[name]) for name in engine._inputs}
            self.profiler, self._ran = None, False
            self._nvtx = trt.ProfilingVerbosity(2 if engine._state.detailed else 0)

        @since((8, 5))
        @property
        def nvtx_verbosity(self):
            return self._nvtx

        @nvtx_verbosity.setter
        def nvtx_verbosity(self, verbosity):
            self._nvtx = verbosity

        def _set_shape(self, name, shape):
            low, _, high = self._engine._state.ranges[name]
            self._shapes = {**self._shapes, name: tuple(shape)}
            return all(a <= size <= b for a, size, b in zip(low, shape, high, strict=True))

        def _outputs(self, inputs):
            session = self._engine._session
            typed = {name: x.astype(self._engine._file_dtype(name)) for name, x in inputs.items()}
            names = [output.name for output in session.get_outputs()]
            return dict(zip(names, session.run(None, typed), strict=True))

        def _shape(self, name):
            key = str(self._shapes)
            if key not in self._known:
                outputs = self._outputs({n: np.zeros(shape) for n, shape in self._shapes.items()})
                self._known[key] = {n: x.shape for n, x in outputs.items()} | self._shapes
            return self._known[key][name]

        def _work(self, addresses):
            engine, shapes = self._engine, self._shapes

            def array(name, shape):
                block = gpu.memory[addresses[name]]
                count = int(np.prod(shape))
                return np.frombuffer(block, engine._dtype(name).value, count).reshape(shape)

            def work():
                for name, x in self._outputs({n: array(n, s) for n, s in shapes.items()}).items():
                    array(name, x.shape)[...] = x
                gpu.clock_ms += LAYER_MS * len(list(engine._layers()))

            return work

        def _enqueue(self, addresses, stream):
            assert self._ran or gpu.capturing is None, "the first run cannot be captured"
            assert self.profiler is None, "a profiler slows every run"
            self._ran = True
            trt.markers.append(self._nvtx.name)
            return gpu.submit(stream, self._work(addresses)) == 0

        def _named(self, bindings):
            return dict(zip(self._engine._names, bindings, strict=True))

        def execute_v2(self, bindings):
            self._work(self._named(bindings))()
            for layer in self._engine._layers() if self.profiler else ():
                self.profiler.report_layer_time(layer["Name"], LAYER_MS)
            return True

        set_binding_shape = until((10,))(
            lambda self, n, shape: self._set_shape(self._engine._names[n], shape)
        )
        get_binding_shape = until((10,))(lambda self, n: self._shape(self._engine._names[n]))
        execute_async_v2 = until((10,))(
            lambda self, bindings, stream: self._enqueue(self._named(bindings), stream)
        )
        set_input_shape = since((8, 5))(lambda self, name, shape: self._set_shape(name, shape))
        get_tensor_shape = since((8, 5))(lambda self, name: self._shape(name))
        set_tensor_address = since((8, 5))(
            lambda self, name, address: self._addresses.update({name: address}) or True
        )
        execute_async_v3 = since((8, 5))(
            lambda self, stream: self._enqueue(dict(self._addresses), stream)
        )

    return trt


def install(folder, version, pid_file):
    """Write a `tensorrt.py` that gives a process the double. Whichever runs leaves its pid."""
    folder.mkdir()
    cudart = str(Path(__file__).with_name("cudart.py"))
    (folder / "tensorrt.py").write_text(f"""
import ctypes, functools, os, pathlib, runpy, sys
sign = functools.cache(lambda pid: pathlib.Path({str(pid_file)!r}).write_text(str(pid)))
gpu = runpy.run_path({cudart!r})["Gpu"](lambda: sign(os.getpid()))
ctypes.CDLL = gpu.loader()
sys.modules[__name__] = runpy.run_path({__file__!r})["make"]({version!r}, gpu)
""")
    return folder

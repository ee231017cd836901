"""ONNX Runtime 1.10 and later, with any execution provider."""

import json
import re
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any, Dict, List, Optional, Union

import numpy as np
import onnxruntime

from bench.device import machine
from bench.device.frames import WARM_CALLS
from bench.device.runtime import Call, Failure, Json, Run, Runtime, Unsupported

CPU, CUDA, TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"
GRAPH_FILE = "executed.onnx"
_SUFFIX = "_kernel_time"
_HEAVY = ("Conv", "Gemm", "MatMul", "LSTM", "GRU", "RNN", "Attention", "Einsum")
# Some of these take floats, and quantise them inside.
_INTEGER_KERNELS = re.compile(r"Q(Linear|Gemm|Attention)|.+Integer|DynamicQuantize(MatMul|LSTM)")
_CONTROL_FLOW = ("If", "Loop", "Scan")
_PRECISIONS = {"float": "fp32", "float16": "fp16", "int8": "int8", "uint8": "int8"}
# y = Relu(x) on one float, at opset 13.
_SMALLEST_MODEL = (
    b'\x08\x07:3\n\x0c\n\x01x\x12\x01y"\x04Relu\x12\x01gZ\x0f\n\x01x\x12\n\n\x08\x08\x01\x12\x04'
    b"\n\x02\x08\x01b\x0f\n\x01y\x12\n\n\x08\x08\x01\x12\x04\n\x02\x08\x01B\x02\x10\r"
)


def session_options(threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    # The default pool is sized from the host, whatever the container's quota.
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # On x86 without VNNI the default INT8 kernels saturate, and give wrong sums.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return options


def _run_smallest_model(provider: str) -> None:
    session = onnxruntime.InferenceSession(_SMALLEST_MODEL, session_options(1), [provider])
    session.run(None, {"x": np.zeros(1, np.float32)})


def feed(session: Any, call: Call) -> Call:
    names = [tensor.name for tensor in session.get_inputs()]
    absent = [name for name in names if name not in call]
    if absent:
        raise Failure(f"the file needs the inputs {absent}, and was given {list(call)}")
    return {name: call[name] for name in names}


def bind(session: Any, call: Call) -> Run:
    return partial(session.run, [out.name for out in session.get_outputs()], feed(session, call))


class OnnxRuntime(Runtime):
    def __init__(self, case: Json, profile: Json) -> None:
        super().__init__(case, profile)
        self.provider: str = profile["provider"]

    @classmethod
    def describe(cls) -> Json:
        return {
            "version": onnxruntime.__version__,
            "providers": onnxruntime.get_available_providers(),
        }

    @classmethod
    def before_fork(cls) -> None:
        # The first session of a process registers every operator.
        _run_smallest_model(CPU)

    def start(self) -> None:
        ranged = any(low != high for low, high in self.shape_ranges.values())
        if self.provider == TENSORRT and ranged:
            raise Unsupported(
                f"{TENSORRT} builds its engine again for each new shape, and this file's follow "
                "the crowd. Use the `tensorrt` runtime, or give `batch` a number."
            )
        # Without this, it finds the CUDA libraries that pip installed only if torch was imported.
        if self.provider in (CUDA, TENSORRT) and hasattr(onnxruntime, "preload_dlls"):
            onnxruntime.preload_dlls()
        available = onnxruntime.get_available_providers()
        if self.provider not in available:
            raise Unsupported(
                f"this ONNX Runtime has no {self.provider}, only {', '.join(available)}"
            )
        if self.provider != CPU:
            _run_smallest_model(self.provider)

    def load(self) -> None:
        self.session = self.open(str(self.model / "model.onnx"), session_options(self.threads))

    def open(self, model: Union[str, bytes], options: Any) -> Any:
        settings = {}
        if self.provider == TENSORRT and self.precision != "fp32":
            settings[f"trt_{self.precision}_enable"] = "True"
        # That optimiser crashes ONNX Runtime 1.32 on some fp16 graphs.
        disabled = (
            {"FuseFp16InitializerToFp32NodeTransformer"} if self.precision == "fp16" else set()
        )
        session = onnxruntime.InferenceSession(
            model, options, [self.provider], [settings], disabled_optimizers=disabled
        )
        # A provider whose libraries are missing is still listed, and the session takes the CPU.
        if session.get_providers()[0] != self.provider:
            raise Failure(
                f"{self.provider} did not start, and ONNX Runtime fell back to "
                f"{session.get_providers()[0]}. Check that its libraries are installed."
            )
        session.disable_fallback()
        return session

    def bind(self, call: Call) -> Run:
        self._last_call = call
        return bind(self.session, call)

    def facts(self) -> Json:
        facts: Json = {"provider": self.provider}
        if self.provider == CPU and self.precision == "fp32":
            return facts
        with tempfile.TemporaryDirectory() as folder:
            kernels = self._profile(self._last_call, 1, session_options(self.threads), Path(folder))
        heavy = [kernel for kernel in kernels if any(op in kernel["op"] for op in _HEAVY)]
        facts["placement"] = dict(Counter(kernel["provider"] for kernel in kernels))
        facts["notes"] = self._check_placement(kernels, heavy) + self._check_precision(heavy)
        return facts

    def _check_placement(self, kernels: List[Json], heavy: List[Json]) -> List[str]:
        strays = [kernel for kernel in kernels if kernel["provider"] != self.provider]
        if not strays:
            return []
        ops = ", ".join(sorted({kernel["op"] for kernel in strays}))
        text = f"{len(strays)} of {len(kernels)} kernels ran outside {self.provider}: {ops}"
        if len(strays) == len(kernels) or any(kernel in heavy for kernel in strays):
            raise Failure(text)
        return [f"{text}."]

    def _check_precision(self, heavy: List[Json]) -> List[str]:
        # Old versions list no types. Their int8 kernels are known by name, and on the CPU they
        # have none for fp16.
        wide = ("fp32", None) if self.precision == "int8" or self.provider == CPU else ("fp32",)
        widened = [kernel for kernel in heavy if kernel["precision"] in wide]
        if self.precision == "fp32" or not widened:
            return []
        text = f"{len(widened)} of {len(heavy)} convolutions and matrix products ran in fp32"
        if widened == heavy or (self.provider, self.precision) == (CPU, "fp16"):
            raise Unsupported(f"{self.provider} lacks {self.precision} kernels for this: {text}")
        return [f"{text}."]

    def layers(self, call: Call, runs: int, folder: Path) -> Json:
        options = session_options(self.threads)
        # Providers that compile the graph cannot save it.
        if self.provider in (CPU, CUDA):
            options.optimized_model_filepath = str(folder / GRAPH_FILE)
        if (self.model / "model.onnx.data").exists():
            key = "session.optimized_model_external_initializers_file_name"
            options.add_session_config_entry(key, "weights.data")
        kernels = self._profile(call, runs, options, folder)
        for weights in folder.glob("*.data"):
            weights.unlink()
        return {
            "kernels": kernels,
            # A GPU's kernels are only launched in the time that the profiler gives them.
            "asynchronous": self.provider == CUDA,
            "channel_block": machine.vector_floats() if self.provider == CPU else None,
        }

    def _profile(self, call: Call, runs: int, options: Any, folder: Path) -> List[Json]:
        options.enable_profiling = True
        options.profile_file_prefix = str(folder / "profile")
        session = self.open(str(self.model / "model.onnx"), options)
        run = bind(session, call)
        for _ in range(WARM_CALLS + runs):
            run()
        path = Path(session.end_profiling())
        events = json.loads(path.read_bytes())
        path.unlink()
        return kernels_in(events, runs)


def _precision(op: str, inputs: List[Json]) -> Optional[str]:
    if _INTEGER_KERNELS.match(op):
        return "int8"
    return _PRECISIONS.get(next(iter(inputs[0]))) if inputs else None


def kernels_in(events: List[Json], runs: int) -> List[Json]:
    """The kernels of a profile's last `runs` calls, without those inside a loop or a branch."""
    calls = [event for event in events if event["name"] == "model_run"]
    warm_until = calls[-runs]["ts"]
    timed = [e for e in events if e["name"].endswith(_SUFFIX) and e["ts"] >= warm_until]
    kernels: Dict[str, Json] = {}
    inside_until = 0
    for event in sorted(timed, key=lambda event: (event["ts"], -event["dur"])):
        details = event["args"]
        if event["ts"] + event["dur"] <= inside_until:
            continue
        if details["op_name"] in _CONTROL_FLOW:
            inside_until = event["ts"] + event["dur"]
        name = event["name"][: -len(_SUFFIX)]
        if name not in kernels:
            inputs = details.get("input_type_shape", [])
            kernels[name] = {
                "name": name,
                "op": details["op_name"],
                "provider": details["provider"],
                "precision": _precision(details["op_name"], inputs),
                "inputs": inputs,
                "outputs": details.get("output_type_shape", []),
                "input_bytes": int(details["activation_size"]),
                "output_bytes": int(details["output_size"]),
                "times_ms": [],
            }
        # The profiler rounds down to whole microseconds.
        kernels[name]["times_ms"].append((event["dur"] + 0.5) / 1e3)
    return list(kernels.values())

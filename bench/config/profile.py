"""A profile: a machine and its settings."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from bench.config.base import Choices, Section, Several

Runtime = Literal["torch", "onnxruntime", "tensorrt"]
Precision = Literal["fp32", "fp16", "int8"]


class Profile(Section):
    name: str
    extends: str | None = None
    """Another profile, by name or path, whose settings this one starts from."""
    host: str | None = None
    """An SSH destination. None means this machine."""
    python: Several[str] | None = None
    """A path, or a command as a list. Default: this Python here, `python3` over SSH."""
    runtimes: Choices[Runtime] = ("onnxruntime",)
    threads: PositiveInt = 1
    cores: Several[NonNegativeInt] | None = None
    """The CPU cores to stay on."""
    provider: str = "CPUExecutionProvider"
    """ONNX Runtime's execution provider."""
    torch_device: str = "cpu"
    opset: PositiveInt | None = None
    """Default: 17, or the newest that the machine's runtimes parse if that is older."""
    last_level_cache_kib: PositiveInt | None = None
    """Default: detected."""
    dram_peak_gbps: PositiveFloat | None = None
    dram_bus_bits: PositiveInt | None = None
    """Turns a Jetson's memory-controller load into GB/s. CUDA's own figure is wrong there."""
    board: str | None = None
    """The board that the machine must be. `jetson` is any, and becomes the one found."""
    device_tree: Several[str] = ()
    """How that board is known: one of these is in its device tree's `compatible`."""
    unsupported_precisions: Several[Precision] = ()
    """What the hardware has no arithmetic for. Such cases are `unsupported`."""
    power_mode: str | None = None
    """An nvpmodel mode, by name or number, held for the run. Default: left as it is."""
    lock_clocks: bool = False
    """Hold the clocks at the power mode's highest for the run, with `jetson_clocks`."""
    tensorrt: str | None = None
    """The version found. If set, as `"10.3"`, a machine with another is refused."""
    dla_core: NonNegativeInt | None = None
    """TensorRT: run on this DLA, and on the GPU only the layers that it cannot take."""
    cuda_graphs: bool = False
    """TensorRT: launch each call as one captured graph."""
    workspace_mib: PositiveInt | None = None
    """TensorRT: the most scratch memory that a layer may use. Default: no limit; 1024 on 8.2."""
    background: Several[str] | None = None
    """A command that stands for the rest of the vehicle's load."""

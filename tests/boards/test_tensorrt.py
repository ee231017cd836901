"""The run path, against a double of each generation of the API."""

import ctypes
import importlib
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from bench.config.load import load_profile
from bench.device.runtime import Failure, Unsupported
from bench.device.trt import trtexec
from bench.graph.precision import to_fp16, to_int8
from tests.boards.doubles import tensorrt as double
from tests.boards.doubles.cudart import Gpu

VERSIONS = ["8.2.1.9", "8.5.2.2", "10.3.0", "11.1.0"]
WEIGHTS = np.random.default_rng(0).normal(size=(2, 6, 6)).astype(np.float32)


def call_of(agents):
    rng = np.random.default_rng(agents)
    x = rng.normal(size=(agents, 6)).astype(np.float32)
    return {"x": x, "order": rng.permutation(agents), "unused": np.zeros(3)}


def expected(call):
    return np.maximum(call["x"] @ WEIGHTS[0], 0)[call["order"]] @ WEIGHTS[1], -call["order"]


def write_model(folder, precision="fp32", agents="agents", domain=""):
    nodes = [
        helper.make_node("MatMul", ["x", "w0"], ["a"], "MatMul_0"),
        helper.make_node("Relu", ["a"], ["b"], "Relu_1", domain=domain),
        helper.make_node("Gather", ["b", "order"], ["c"], "Gather_2"),
        helper.make_node("MatMul", ["c", "w1"], ["y"], "MatMul_3"),
        helper.make_node("Neg", ["order"], ["z"], "Neg_4"),
    ]
    x, y = (helper.make_tensor_value_info(name, 1, [agents, 6]) for name in "xy")
    order, z = (helper.make_tensor_value_info(name, 7, [agents]) for name in ("order", "z"))
    weights = [numpy_helper.from_array(weight, f"w{n}") for n, weight in enumerate(WEIGHTS)]
    graph = helper.make_graph(nodes, "net", [x, order], [y, z], weights)
    path = folder / f"{precision}-{agents}" / "model.onnx"
    path.parent.mkdir(exist_ok=True)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7), path
    )
    if precision == "fp16":
        to_fp16(path, path)
    if precision == "int8":
        calls = [{name: call_of(n)[name] for name in ("x", "order")} for n in (1, 3, 5, 9)]
        to_int8(path, path, calls, [])
    return path.parent


class Machine:
    def __init__(self, monkeypatch, folder, version, **hardware):
        self.gpu, self.folder = Gpu(), folder
        self.trt = double.make(version, self.gpu, **hardware)
        monkeypatch.setattr(ctypes, "CDLL", self.gpu.loader())
        monkeypatch.setitem(sys.modules, "tensorrt", self.trt)
        self.module = importlib.import_module("bench.device.runtimes.tensorrt")
        monkeypatch.setattr(self.module, "trt", self.trt)

    def loaded(self, precision="fp32", agents="agents", domain="", **settings):
        low, median, high = (1, 3, 9) if agents == "agents" else [agents] * 3
        case = {
            "model": write_model(self.folder, precision, agents, domain),
            "precision": precision,
            "threads": 1,
            "shape_ranges": {"x": [[low, 6], [high, 6]], "order": [[low], [high]]},
            "median_shapes": {"x": [median, 6], "order": [median], "unused": [3]},
        }
        profile = load_profile("cuda").model_dump() | settings
        case["built"] = self.module.TensorRT(case, profile).build()
        runtime = self.module.TensorRT(case, profile)
        runtime.start()
        runtime.load()
        return runtime


@pytest.fixture
def machine_with(monkeypatch, tmp_path):
    return lambda version, **hardware: Machine(monkeypatch, tmp_path, version, **hardware)


@pytest.fixture(params=VERSIONS)
def machine(request, machine_with):
    return machine_with(request.param, dla_cores=2)


def test_the_doubles_lack_what_their_releases_lack():
    def has(owner, name):
        return [hasattr(getattr(double.make(v, None), owner), name) for v in VERSIONS]

    assert has("ICudaEngine", "num_bindings") == [True, True, False, False]
    assert has("IExecutionContext", "execute_async_v3") == [False, True, True, True]
    assert has("IBuilderConfig", "set_memory_pool_limit") == [False, True, True, True]
    assert has("IBuilderConfig", "max_workspace_size") == [True, True, False, False]
    assert has("ICudaEngine", "device_memory_size") == [True, True, True, False]
    assert has("BuilderFlag", "FP16") == [True, True, True, False]


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-5), ("fp16", 0.05), ("int8", 0.5)])
def test_outputs_at_every_size_in_any_order(machine, precision, error):
    runtime = machine.loaded(precision)
    runs = {agents: runtime.bind(call_of(agents)) for agents in (1, 9, 3)}
    allocations = len(machine.gpu.memory)
    for agents in (9, 1, 1, 3, 9):
        for found, right in zip(runs[agents](), expected(call_of(agents)), strict=True):
            assert found.shape == right.shape
            np.testing.assert_allclose(found, right, atol=error)
    assert len(machine.gpu.memory) == allocations
    (build,) = machine.trt.builds
    assert "TF32" not in build.flags
    assert build.ranges["x"] == ([1, 6], [3, 6], [9, 6])
    assert runtime.facts()["layer_precisions"].keys() - {"unknown"} == {precision}


def test_layers_time_and_memory(machine, tmp_path):
    runtime = machine.loaded()
    run = runtime.bind(call_of(3))
    assert runtime.device_ms(call_of(3)) == 2 * double.LAYER_MS
    first, second = runtime.layers(call_of(3), 4, tmp_path)["kernels"]
    assert first["nodes"] == ["MatMul_0", "Relu_1", "Gather_2"]
    assert second.get("span" if machine.trt.__version__[0] == "8" else "nodes") == [
        "MatMul_3",
        "Neg_4",
    ]
    assert first["times_ms"] == second["times_ms"] == [double.LAYER_MS] * 4
    assert first["precision"] == "fp32"
    assert second["precision"] == (None if "span" in second else "fp32")
    np.testing.assert_allclose(run()[0], expected(call_of(3))[0], atol=1e-5)
    index_bytes = 4 if machine.trt.__version__[0] == "8" else 8
    buffers = 2 * 9 * (6 * 4 + index_bytes)
    held = runtime.facts()["engine_bytes"] + double.SCRATCH_BYTES + buffers
    assert runtime.device_memory_bytes() == held


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_timed_calls_do_not_pay_for_describing_layers(machine_with, version, tmp_path):
    machine = machine_with(version)
    runtime = machine.loaded()
    run = runtime.bind(call_of(3))
    for before in (list, runtime.facts, lambda: runtime.layers(call_of(3), 1, tmp_path)):
        before()
        run()
        assert machine.trt.markers[-1] == "LAYER_NAMES_ONLY"


def test_version_8s_libraries_start_before_the_models_memory_is_counted(machine):
    runtime = machine.loaded()
    machine.trt.loads.clear()
    runtime.start()
    assert len(machine.trt.loads) == (machine.trt.__version__[0] == "8")


def test_cuda_graphs(machine):
    runtime = machine.loaded(agents=3, cuda_graphs=True)
    for scale in (1, 2, 3):
        call = call_of(3) | {"x": call_of(3)["x"] * scale}
        np.testing.assert_allclose(runtime.bind(call)()[0], expected(call)[0], atol=1e-4)
    assert machine.gpu.graph_launches == 2
    with pytest.raises(Unsupported, match="need inputs of one shape"):
        machine.loaded(cuda_graphs=True)


def test_dla(machine):
    runtime = machine.loaded("fp16", agents=3, dla_core=1)
    assert runtime.runtime.DLA_core == 1
    assert "GPU_FALLBACK" in machine.trt.builds[0].flags
    assert runtime.facts()["notes"][-1].endswith("run on the DLA.")
    for precision, core, message in (("fp32", 0, "no FP32"), ("fp16", 2, "finds 2 DLAs")):
        with pytest.raises(Unsupported, match=message):
            machine.loaded(precision, agents=3, dla_core=core)


def test_engines_are_reused_until_anything_changes(machine_with, jetson):
    machine = machine_with("10.3.0")
    first, again = machine.loaded().facts(), machine.loaded().facts()
    assert (first["engine_reused"], again["engine_reused"]) == (False, True)
    assert first["engine_sha256"] == again["engine_sha256"]
    machine.loaded(workspace_mib=64)
    machine.loaded("fp16")
    jetson.write({"mode": 3})
    machine.loaded()
    assert [build.earlier_builds for build in machine.trt.builds] == [0, 1, 2, 0]
    assert machine.trt.builds[1].workspace == 64 << 20
    assert not machine_with("10.7.0").loaded().facts()["engine_reused"]


def test_a_damaged_timing_cache_is_started_anew(machine_with, tmp_path):
    machine = machine_with("10.3.0")
    machine.loaded()
    (cache,) = tmp_path.glob("device cache/*/timings/*")
    cache.write_bytes(b"damaged")
    machine.loaded("fp16")
    assert cache.read_bytes() == b"."


def test_failures_give_their_cause(machine):
    with pytest.raises(Failure, match="could not parse the file: Plugin not found: Relu"):
        machine.loaded(domain="mine")
    with pytest.raises(Failure, match="could not build an engine: insufficient workspace"):
        machine.loaded(workspace_mib=1)
    with pytest.raises(Failure, match="could not take an input's shape"):
        machine.loaded().bind(call_of(10))
    with pytest.raises(Failure, match=r"takes no '\w+' of shape \[2"):
        machine.loaded(agents=3).bind(call_of(2))


def test_an_engine_that_stayed_in_fp32_is_not_called_fp16(machine_with, monkeypatch):
    runtime = machine_with("8.5.2.2").loaded("fp16")
    layer = {"Name": "MatMul_0", "Inputs": [{"Format/Datatype": "Row major linear FP32"}]}
    monkeypatch.setattr(runtime.context.engine, "_layers", lambda: [layer])
    with pytest.raises(Unsupported, match="built no layer of this model in FP16"):
        runtime.facts()


def test_what_a_machine_cannot_do_is_unsupported(machine_with):
    with pytest.raises(Unsupported, match="no fast INT8"):
        machine_with("8.2.1.9", fast_int8=False).loaded("int8")
    with pytest.raises(Unsupported, match=r"8\.0\.1\.6 is older than 8\.2"):
        machine_with("8.0.1.6").loaded()


@pytest.mark.parametrize(
    ("version", "cuda_graphs", "flags"),
    [
        ("10.3.0", False, []),
        ("8.2.1", True, ["--useCudaGraph"]),
        ("11.1.0", False, ["--includeDataTransfers", "--noSpinWait", "--noCudaGraph"]),
    ],
)
def test_trtexec_is_told_to_run_as_we_do(version, cuda_graphs, flags):
    shapes = {"x": [[1, 6], [3, 6], [9, 6]], "fixed": [[2]] * 3}
    engine = {"tensorrt": version, "cuda_graphs": cuda_graphs, "engine_shapes": shapes}
    assert trtexec.flags(engine | {"dla_core": None}) == [*flags, "--shapes=x:3x6"]

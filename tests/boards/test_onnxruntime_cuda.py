import onnxruntime
import pytest

from bench.device.runtimes import onnxruntime as module


@pytest.mark.parametrize(
    ("provider", "steps"), [(module.CUDA, ["libraries", "session"]), (module.CPU, [])]
)
def test_pips_cuda_libraries_are_loaded_before_the_first_session(monkeypatch, provider, steps):
    taken = []
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [module.CUDA, module.CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: taken.append("libraries"))
    monkeypatch.setattr(module, "_run_smallest_model", lambda _: taken.append("session"))
    case = {"model": ".", "precision": "fp32", "threads": 1, "shape_ranges": {}}
    module.OnnxRuntime(case | {"median_shapes": {}}, {"provider": provider}).start()
    assert taken == steps

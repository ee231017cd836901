from collections import OrderedDict

import numpy as np
import pytest
from onnx import parser
from pytest import approx

from bench.errors import UnsupportedError
from bench.graph.shapes import Tensor, fixed_tensors, inferred_types
from bench.graph.traffic import fused_traffic, onnxruntime_traffic
from bench.graph.traffic_cache import Sweep, missed_bytes
from bench.graph.traffic_memory import Step, addresses
from bench.measure.traffic import executed_tensors

MIB = 1 << 20
BIG = "float[1024,1024]"


def graph(text):
    """Each node is named for its output."""
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {text}')
    for node in model.graph.node:
        node.name = node.output[0]
    return model, fixed_tensors(inferred_types(model))


def on_cpu(text, cache_bytes):
    model, tensors = graph(text)
    order = [node.name for node in model.graph.node]
    return onnxruntime_traffic(model, order, tensors, cache_bytes, 8)


def line_by_line(kernels, cache_bytes):
    cache, missed = OrderedDict(), 0
    for counted in (False, True):
        for sweeps in kernels:
            lines = [
                (offset / size, start + offset)
                for start, size, _ in sweeps
                for offset in range(0, size, 64)
            ]
            for _, line in sorted(lines):
                missed += counted and line not in cache
                cache[line] = cache.pop(line, None)
                if len(cache) * 64 > cache_bytes:
                    cache.popitem(last=False)
    return missed * 64


@pytest.mark.parametrize("seed", range(5))
def test_reuse_distances_agree_with_a_cache_followed_line_by_line(seed):
    rng = np.random.default_rng(seed)
    kernels = [
        [Sweep(64 * rng.integers(2000), 64 * rng.integers(1, 400), n == 2) for n in range(3)]
        for _ in range(60)
    ]
    expected = line_by_line(kernels, 64 << 10)
    assert 0.2 < expected / sum(sweep.size_bytes for own in kernels for sweep in own) < 0.8
    assert missed_bytes(kernels, 64 << 10).sum() == approx(expected, rel=0.08)


def test_a_dead_tensors_memory_is_used_again_and_a_live_ones_is_not():
    tensors = {name: Tensor((256,), np.dtype("f")) for name in "xabcy"}
    reads = ({"x": 1}, {"a": 1}, {"b": 1}, {"b": 1, "c": 1})
    steps = [Step(read, [name], next(iter(read))) for read, name in zip(reads, "abcy", strict=True)]
    places = addresses(steps, tensors, {"y"}, by_shape=())
    assert places["a"] == places["b"]
    assert len({places[name] for name in "xbcy"}) == 4
    steps[1].overwrites = None
    places = addresses(steps, tensors, {"y"}, by_shape=())
    assert places["a"] == places["c"] != places["b"]


def test_streams_miss_views_and_writes_in_place_are_free_and_what_fits_is_zero():
    text = f"({BIG} x) => ({BIG} y) {{ a = Neg(x) b = Flatten(a) c = Relu(b) y = Neg(c) }}"
    traffic = on_cpu(text, MIB)
    expected = {"a": 8 * MIB, "b": 0, "c": 4 * MIB, "y": 8 * MIB}
    assert traffic.by_node == approx(expected, abs=0.2 * MIB)
    assert traffic.written_bytes == 8 * MIB
    assert on_cpu(text, 32 * MIB).total_bytes == 0


def test_a_product_reads_its_left_side_again_for_each_tile_of_columns():
    text = "(float[8192,128] x, float[128,512] w) => (float[8192,512] y) { y = MatMul(x, w) }"
    assert on_cpu(text, MIB).total_bytes == approx((4 * 4 + 16.25) * MIB, rel=0.02)


def test_a_product_with_a_fused_transpose_of_its_batch_axes():
    model, _ = graph(f"({BIG} a, {BIG} b) => ({BIG} y) {{ y = FusedMatMul<transBatchB=1>(a, b) }}")
    shapes = {"a": (2, 8192, 16), "b": (16, 2, 4096), "y": (2, 8192, 4096)}
    tensors = {name: Tensor(shape, np.dtype("f")) for name, shape in shapes.items()}
    traffic = onnxruntime_traffic(model, ["y"], tensors, MIB, 8)
    assert traffic.total_bytes == approx((256 + 4 * 1 + 0.5) * MIB, rel=0.001)


def test_a_recurrence_fetches_weights_that_do_not_fit_at_every_step():
    text = """(float[20,1,8] x, float[1,2048,8] w, float[1,2048,512] r) => (float[20,1,1,512] y) {
        y = LSTM<hidden_size=512>(x, w, r) }"""
    assert on_cpu(text, MIB).total_bytes == approx(20 * 4 * MIB, rel=0.02)


def test_a_lookup_reads_only_its_rows():
    text = "(float[100000,256] table, int64[16] i) => (float[16,256] y) { y = Gather(table, i) }"
    assert on_cpu(text, 64 << 10).total_bytes < MIB


def test_an_engine_stores_only_what_leaves_a_layer_and_in_int8():
    model, tensors = graph(f"""({BIG} x, float s) => ({BIG} y) {{
        a = Neg(x) b = Exp(a) q = QuantizeLinear(b, s) d = DequantizeLinear(q, s) y = Neg(d) }}""")
    traffic = fused_traffic(model, tensors, MIB // 4, [["a", "b"], ["y"]])
    assert traffic.total_bytes == approx((4 + 1 + 1 + 4) * MIB, rel=0.001)


def test_a_compiled_region_stores_what_passes_between_its_products():
    text = f"({BIG} x) => ({BIG} y) {{ a = MatMul(x, x) b = Relu(a) y = MatMul(b, b) }}"
    assert fused_traffic(*graph(text), MIB, [["a", "b", "y"]]).total_bytes == 16 * MIB


def test_a_loop_is_refused_rather_than_counted_once():
    text = """(float[4] x, int64 n, bool go) => (float[4] y) { y = Loop(n, go, x) <body =
        b (int64 i, bool c, float[4] u) => (bool d, float[4] v) { d = Identity(c) v = Neg(u) }> }"""
    with pytest.raises(UnsupportedError, match="Loop"):
        on_cpu(text, MIB)


def test_an_old_runtime_that_tells_no_shapes():
    model, _ = graph(f"({BIG} x) => ({BIG} y) {{ a = MatMul(x, x) y = MatMul(x, a) }}")
    kernels = [{"name": name, "outputs": [], "output_bytes": 4 * MIB} for name in "ay"]
    tensors = executed_tensors(model, kernels, {"x": np.empty((1024, 1024), "f")})
    traffic = onnxruntime_traffic(model, ["a", "y"], tensors, MIB, 8)
    assert traffic.total_bytes == approx(20 * MIB, rel=0.02)


def test_a_model_that_only_reshapes_moves_nothing():
    assert missed_bytes([[]], 1 << 20).tolist() == [[0, 0]]

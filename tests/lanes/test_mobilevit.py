import io
import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from bench.models.mobilevit import MobileViT
from torch.nn import functional

from bench.data.lanes.simulated import SimulatedLanes
from tests.lanes.samples import NEEDS, prepared, small_model, train

AXES = [
    {},
    {"patch_size": 4},
    {"transformer_stride": 16},
    {"patch_size": 4, "transformer_stride": 16},
    {"transformer_layers": 0},
    {"activation": "relu"},
    {"early_activation": "gelu"},
    {"activation": "hardswish"},
    {"decoder_skips": False},
]
# All of these are in TensorRT 8.2's parser and in ONNX Runtime 1.10.
OLD_OPERATORS = {
    *("Add", "BatchNormalization", "Concat", "Constant", "Conv", "ConvTranspose", "Div", "Erf"),
    *("HardSigmoid", "Identity", "MatMul", "Mul", "Pow", "ReduceMean", "Relu", "Reshape"),
    *("Gemm", "Resize", "Slice", "Softmax", "Split", "Sqrt", "Sub", "Transpose"),
}


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    roads = SimulatedLanes(name="simulated-lanes", size=(160, 96), train_images=4)
    return prepared(roads, "train", tmp_path_factory.mktemp("roads"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Constant folding")
@pytest.mark.parametrize("axes", AXES, ids=str)
def test_every_axis_trains_and_exports_for_the_oldest_boards(split, axes):
    model = small_model(**axes)
    train(model, split, NEEDS, 2)
    assert all(parameter.grad is not None for parameter in model.parameters())

    traced, other = (torch.from_numpy(call["image"]) for call in split.timing_calls(NEEDS, 2, 2))
    file = io.BytesIO()
    torch.onnx.export(model.eval(), traced, file, dynamo=False, opset_version=13, input_names=["x"])
    graph = onnx.load_from_string(file.getvalue()).graph
    assert {node.op_type for node in graph.node} <= OLD_OPERATORS
    (logits,) = onnxruntime.InferenceSession(file.getvalue()).run(None, {"x": other.numpy()})
    np.testing.assert_allclose(logits, model(other).detach(), atol=1e-4)


@torch.no_grad()
def test_every_axis_changes_the_result():
    image = torch.rand(1, 3, 96, 160)
    for one, other in itertools.combinations([small_model(**axes)(image) for axes in AXES], 2):
        assert not torch.allclose(one, other, atol=1e-3)


@pytest.mark.parametrize("width", [160, 192, 480])
@torch.no_grad()
def test_tiling_changes_no_result(width):
    image = torch.rand(2, 3, 64, width)
    tiled, whole = (small_model(input_size=(width, 64), tiled=on) for on in (True, False))
    for model in (tiled, whole):
        # Fresh running statistics shrink each layer's signal, which would hide a seam.
        for _ in range(20):
            model(image)
        model.eval()
    torch.testing.assert_close(tiled.in_strips(image), whole.to_stride_4(image))
    torch.testing.assert_close(tiled(image), whole(image), atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_fusion_equals_resizing_and_then_convolving():
    fusion = small_model().transformer.fuse[0]
    local, patches = torch.randn(2, 48, 12, 20), torch.randn(2, 64, 6, 10)
    both = torch.cat([local, functional.interpolate(patches, (12, 20), mode="bilinear")], dim=1)
    torch.testing.assert_close(fusion((local, patches)), functional.conv2d(both, fusion.weight))


@pytest.mark.parametrize("size", [(640, 320), (320, 160), (160, 96)])
@pytest.mark.parametrize("patch", [2, 4])
@pytest.mark.parametrize("stride", [8, 16])
def test_masks_are_at_stride_8_for_every_size_patch_and_place(size, patch, stride):
    model = MobileViT(6, size, patch, transformer_stride=stride).eval()
    with torch.no_grad():
        assert model(torch.rand(1, 3, *size[::-1])).shape == (1, 6, size[1] // 8, size[0] // 8)


def test_token_counts_at_full_size():
    for stride, tokens in ((8, 800), (16, 200)):
        assert MobileViT(transformer_stride=stride).transformer.layers[0].attention.tokens == tokens


def test_half_precision_stays_close(split):
    model = small_model()
    train(model, split, NEEDS, 10)
    image = torch.from_numpy(next(split.calls(NEEDS))["image"])
    with torch.no_grad():
        exact = model.eval()(image)
        torch.testing.assert_close(model.half()(image.half()).float(), exact, atol=0.1, rtol=0.02)


def test_softmax_and_layer_norm_stay_in_float():
    assert small_model(transformer_layers=1).float_modules() == [
        "transformer.layers.0.attention_norm",
        "transformer.layers.0.attention.softmax",
        "transformer.layers.0.mlp_norm",
        "transformer.norm",
    ]


def test_a_size_that_the_decoder_cannot_restore_is_refused():
    with pytest.raises(ValueError, match="multiples of 32"):
        MobileViT(input_size=(640, 360))

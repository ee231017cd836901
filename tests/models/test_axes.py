"""Every axis value of every trajectory model trains, matters, exports and matches torch."""

import pytest
import torch
from bench.models.edgevtp import EdgeVTP
from bench.models.scalenet import ScaleNet
from bench.models.wayformer import Wayformer

from bench.build.export import export_onnx
from bench.build.fvcore_count import fvcore_macs
from bench.device.flat_model import FlatModel
from bench.graph.precision import to_int8
from bench.graph.target import Target
from tests.models.samples import batch, input_names, prepared, run

AXES = {
    EdgeVTP: [
        {},
        {"width": 32},
        {"depth": 1},
        {"mlp_depth": 2},
        {"kernel": 5},
        {"activation": "hardswish"},
        {"batch_norm": True},
        {"modes": 6},
        {"modes": 6, "diversity": 1.0},
        {"modes": 6, "soft_steps": 100},
        {"radius_m": 20.0},
        {"head": "bezier"},
        {"head": "bezier", "modes": 6},
    ],
    ScaleNet: [
        {},
        {"width": 32},
        {"neighborhood": "radius"},
        {"adjacency": "coo"},
        {"neighborhood": "radius", "adjacency": "coo"},
        {"encoder": "pooled"},
        {"temperature": "lookup"},
        {"decoder_steps": 1},
        {"decoder_steps": 3},
        {"first_group_only": True},
    ],
    Wayformer: [
        {},
        {"fusion": "late"},
        {"fusion": "hierarchical"},
        {"attention": "factorised"},
        {"attention": "factorised", "fusion": "late", "latent_queries": 0},
        {"attention": "factorised", "fusion": "hierarchical", "depth": 2},
        {"width": 16},
        {"depth": 2},
        {"heads": 1},
        {"latent_queries": 0},
        {"time_tokens": 1},
        {"modes": 1},
        {"neighbours": False},
        {"road": False, "fusion": "hierarchical"},
        {"signals": False, "fusion": "late"},
    ],
}
VARIANTS = [
    pytest.param(cls, axes, id=" ".join([cls.__name__, *(f"{k}={v}" for k, v in axes.items())]))
    for cls, values in AXES.items()
    for axes in values
]
JETPACK_4 = Target(opset=13, tensorrt="8.2")


def calls(model, counts):
    return [{k: v.numpy() for k, v in batch(model, count)[0].items()} for count in counts]


def export(model, calls, path):
    flat = FlatModel(model, input_names(model), by_keyword=True)
    return export_onnx(flat, calls, JETPACK_4, path)


@pytest.mark.parametrize(("cls", "axes"), VARIANTS)
def test_training_reaches_every_weight_and_lowers_the_loss(cls, axes):
    model = prepared(cls, **axes).train()
    inputs, targets = batch(model, 24)
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)
    losses = []
    for _ in range(6):
        optimiser.zero_grad()
        loss = model.loss(inputs, targets)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0]
    assert [name for name, weight in model.named_parameters() if weight.grad is None] == []


@pytest.mark.parametrize(("cls", "axes"), VARIANTS)
def test_export_matches_torch_at_other_sizes(cls, axes, tmp_path):
    model = prepared(cls, **axes)
    counts = (7, 1, 2, 3, 4, 13, 14, 200) if cls is ScaleNet else (7, 1, 33)
    facts = export(model, calls(model, counts), tmp_path / "model.onnx")
    assert (facts["exporter"], facts["checked_calls"]) == ("torchscript", len(counts))
    assert facts["near_ties"] == 0


@pytest.mark.parametrize("cls", AXES)
def test_fvcore_can_count_it(cls):
    model = prepared(cls)
    assert fvcore_macs(FlatModel(model, input_names(model), True), calls(model, [3])[0]) > 10_000


@pytest.mark.parametrize("cls", AXES)
def test_no_axis_is_a_label(cls):
    """No two variants agree in their inputs, size, outputs and loss."""
    seen = set()
    for axes in AXES[cls]:
        model = prepared(cls, **axes)
        torch.manual_seed(1)
        inputs, targets = batch(model, 24)
        size = sum(weight.numel() for weight in model.parameters())
        total = run(model, inputs)[0].double().sum().item()
        seen.add((*inputs, size, total, model.loss(inputs, targets).item()))
    assert len(seen) == len(AXES[cls])


@pytest.mark.parametrize(("cls", "axes"), VARIANTS)
def test_half_precision_stays_finite_with_agents_a_kilometre_away(cls, axes):
    model = prepared(cls, **axes).half()
    inputs, _ = batch(model, 6)
    for name in {"neighbours", "road", "scene_pose"} & set(inputs):
        inputs[name][:, -1, ..., :2] += 1000
    inputs = {k: v.half() if v.is_floating_point() else v for k, v in inputs.items()}
    assert all(output.isfinite().all() for output in run(model, inputs))


@pytest.mark.parametrize(
    ("cls", "axes", "quantised"),
    [
        (
            EdgeVTP,
            {"depth": 2, "modes": 3},
            {f"blocks.{i}.{conv}" for i in (0, 1) for conv in ("expand", "temporal", "project")}
            | {"mlp.0"},
        ),
        (ScaleNet, {"encoder": "pooled"}, {"embed.rest.1", "pooled", "decoder.mlp.0"}),
    ],
)
def test_int8_reaches_all_but_the_ends(cls, axes, quantised, tmp_path):
    model = prepared(cls, **axes)
    samples = calls(model, (7, 30))
    export(model, samples, tmp_path / "fp32.onnx")
    facts = to_int8(tmp_path / "fp32.onnx", tmp_path / "int8.onnx", samples, model.float_modules())
    assert set(facts["quantised_modules"]) == quantised

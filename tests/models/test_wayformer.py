import pytest
import torch
from bench.models.wayformer import Attention, Tokens, Wayformer

from tests.models.samples import batch, mask, prepared, run

CONTEXT = ("neighbours", "road", "signals")


@pytest.fixture(
    params=[
        {"fusion": fusion, "attention": attention, "latent_queries": latents}
        for fusion in ("early", "late", "hierarchical")
        for attention in ("joint", "factorised")
        for latents in (0, 4)
    ],
    ids=lambda axes: " ".join(map(str, axes.values())),
)
def model(request):
    return prepared(Wayformer, **request.param)


def test_every_input_bears_on_the_prediction(model):
    inputs, _ = batch(model, 3)
    for name in CONTEXT:
        assert not torch.equal(
            run(model, inputs | {name: inputs[name] + 5})[0], run(model, inputs)[0]
        )


@pytest.mark.parametrize("seen_share", [0, 0.5])
def test_what_is_masked_does_not_even_when_it_is_everything(model, seen_share):
    inputs, _ = batch(model, 3)
    other = {}
    for name in CONTEXT:
        mask = inputs[f"{name}_mask"]
        mask *= torch.rand_like(mask) < seen_share
        if name == "neighbours":
            mask[:] = mask[..., -1:].clone()
        other[name] = inputs[name] + 7 * (1 - mask[..., None])
    torch.testing.assert_close(run(model, inputs | other), run(model, inputs))


def test_a_dataset_without_road_or_signals_trains():
    model = Wayformer(fusion="hierarchical")
    inputs, targets = batch(model, 8)
    for name in ("road", "road_mask", "signals", "signals_mask"):
        inputs[name] = torch.zeros_like(inputs[name][:, :1])
    model.prepare([(inputs, targets)])
    model.loss(inputs, targets).backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


def test_a_removed_input_is_not_asked_for():
    names = Wayformer(neighbours=False, signals=False).input_names
    assert names == ("history", "history_mask", "road", "road_mask")


def test_the_short_cuts_in_attention_give_what_the_long_way_does():
    torch.manual_seed(0)
    attention, last = Attention(8, 2), torch.nn.Linear(8, 8)
    latents, values, seen = torch.randn(3, 8), torch.randn(5, 7, 8), mask(5, 7)
    seen[:, 0] = 1
    plain = attention(latents.expand(5, -1, -1), [Tokens(last(values), seen)], seen)
    folded = attention(latents, [Tokens(values, seen, pending=last)], seen)
    torch.testing.assert_close(folded, plain)
    lone = values[:, :1], [], None
    torch.testing.assert_close(attention.train()(*lone), attention.eval()(*lone))

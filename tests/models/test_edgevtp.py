import pytest
import torch
from bench.models.edgevtp import EdgeVTP, closest, cluster
from bench.models.teacher import TransformerTeacher

from benchmarks.edgevtp_forms import PlainEdgeVTP
from tests.models.samples import FUTURE, OBSERVED, batch, prepared, run


@pytest.mark.parametrize("axes", [{}, {"depth": 5, "kernel": 5, "width": 16, "mlp_depth": 2}])
def test_it_equals_the_textbook_form_with_the_same_weights(axes):
    model = prepared(EdgeVTP, **axes)
    inputs, _ = batch(model, 9)
    torch.testing.assert_close(model(**inputs), PlainEdgeVTP(model)(**inputs), atol=1e-4, rtol=0)


def test_targets_in_one_call_do_not_affect_each_other():
    model = prepared(EdgeVTP, modes=3, radius_m=20, batch_norm=True)
    inputs, _ = batch(model, 5)
    alone = run(model, {name: value[2:3] for name, value in inputs.items()})
    torch.testing.assert_close([output[2:3] for output in run(model, inputs)], list(alone))


def test_only_neighbours_seen_within_the_radius_count():
    model = prepared(EdgeVTP, radius_m=10)
    inputs, _ = batch(model, 1)

    def with_neighbours(distance_m, seen):
        inputs["neighbours"].fill_(distance_m / 2**0.5)
        inputs["neighbours_mask"].fill_(seen)
        return run(model, inputs)[0]

    alone = with_neighbours(0, 0)
    assert torch.equal(with_neighbours(9, 0), alone)
    assert torch.equal(with_neighbours(11, 1), alone)
    assert not torch.equal(with_neighbours(9, 1), alone)


def test_the_bezier_head_gives_a_quartic():
    model = prepared(EdgeVTP, head="bezier")
    future = run(model, batch(model, 3)[0])[0]
    from_origin = torch.cat([torch.zeros(3, 1, 2), future], 1)
    assert from_origin.diff(n=5, dim=1).abs().max() < 1e-3


def test_anchors_find_the_clusters():
    torch.manual_seed(0)
    points = torch.tensor([[-5.0], [5.0]]).repeat(100, 1) + 0.1 * torch.randn(200, 1)
    assert cluster(points, 2).flatten().sort()[0].tolist() == pytest.approx([-5, 5], abs=0.1)
    assert cluster(points[:1], 3).shape == (3, 1)


@pytest.mark.parametrize(("softness", "learners"), [(1, 2), (0.001, 1), (0, 1), (-1, 1)])
def test_a_near_mode_learns_only_while_the_loss_is_soft(softness, learners):
    errors = torch.tensor([[1.0, 1.2, 9.0]], requires_grad=True)
    closest(errors, softness).backward()
    assert errors.grad.sum().item() == pytest.approx(1)
    assert (errors.grad[0] > 0.01).tolist() == [True, learners == 2, False]


def test_the_loss_hardens_over_soft_steps_and_a_checkpoint_knows_how_far():
    hard, soft, resumed = (prepared(EdgeVTP, modes=6, soft_steps=n) for n in (0, 3, 3))
    sample = batch(hard, 16)
    first, second = soft.loss(*sample), soft.loss(*sample)
    assert first > second > hard.loss(*sample)
    resumed.load_state_dict(soft.state_dict())
    assert resumed.loss(*sample) == hard.loss(*sample)
    assert "steps_taken" not in hard.state_dict()


@pytest.mark.parametrize("modes", [1, 4])
def test_the_larger_teacher_has_outputs_and_features_to_match(modes):
    student, teacher = prepared(EdgeVTP, modes=modes), prepared(TransformerTeacher, modes=modes)
    inputs, _ = batch(student, 5)
    assert [o.shape for o in run(teacher, inputs)] == [o.shape for o in run(student, inputs)]
    assert run(teacher, inputs)[0].shape[-2:] == (FUTURE, 2)
    assert student.features(inputs).shape[:2] == teacher.features(inputs).shape[:2] == (5, OBSERVED)
    size = [sum(weight.numel() for weight in model.parameters()) for model in (student, teacher)]
    assert size[1] > 4 * size[0]

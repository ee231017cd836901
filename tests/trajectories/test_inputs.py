from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bench.config.recipe import Recipe
from bench.data.scene import Light, Polyline, RoadKind, Signals
from bench.errors import UserError
from bench.tasks.task import Needs
from bench.tasks.trajectories.task import TrajectoryTask
from tests.trajectories.scenes import (
    HISTORY,
    PER_TARGET,
    WHOLE_SCENE,
    line,
    random_scene,
    scene_of,
    split_of,
)

# At step 2 the ego is at (10, 20) going north. One agent is 3 m to its west going west, seen for
# two steps, and another stands 60 m north.
CROSSING = scene_of(
    line((10, 16), (0, 2)),
    [None, (8, 20), (7, 20)],
    line((10, 80), (0, 0), 3),
    heading_rad=np.r_[np.full(7, np.nan), np.zeros(3)],
    confidence=np.r_[np.ones(5), 0.2, 0.2, np.zeros(3)],
    ego=0,
    road=(Polyline(RoadKind.BOUNDARY, np.array([[12.0, 18], [12, 19], [12, 34]])),),
    signals=Signals(
        np.array([[10.0, 30], [10, 21]]),
        np.array([np.pi, 0]),
        np.array([[Light.RED, Light.RED]] * 2 + [[Light.GREEN, Light.UNKNOWN]], np.int8),
    ),
)


def batch(split, needs, recipe=None, size=64, **options):
    inputs, targets = next(split.batches(needs, size, np.random.default_rng(0), recipe, **options))
    return inputs | targets


def test_a_targets_inputs_by_hand(tmp_path):
    (call,) = split_of([CROSSING], tmp_path).calls(PER_TARGET)
    expected = {
        "history": [[-4, 0], [-2, 0], [0, 0]],
        "history_mask": [1, 1, 1],
        "neighbours": [[[0, 2], [0, 2], [0, 3]], [[60, 0]] * 3, [[0, 0]] * 3],
        "neighbours_mask": [[0, 1, 1], [1, 1, 1], [0, 0, 0]],
        "road": [[-2, -2, 6, -2, 0, 1, 0], [6, -2, 14, -2, 0, 1, 0], *[[0] * 7] * 3],
        "road_mask": [1, 1, 0, 0, 0],
        "signals": [[10, 0, 0, 1, 0, 0, 1], [0] * 7],
        "signals_mask": [1, 0],
    }
    for name, values in expected.items():
        assert call[name].dtype == np.float32 and len(call[name]) == 3
        assert_allclose(call[name][0], values, atol=1e-6, err_msg=name)


def test_a_scenes_inputs_by_hand(tmp_path):
    (call,) = split_of([CROSSING], tmp_path).calls(WHOLE_SCENE)
    assert_allclose(call["scene_pose"], [[[0, 0, 1, 0], [0, 3, 0, 1], [60, 0, 0, -1]]], atol=1e-6)
    assert_allclose(call["scene_history"][0, 1], [[-1, 0], [-1, 0], [0, 0]], atol=1e-6)
    assert_allclose(call["scene_confidence"], [[1, 0.2, 0.001]])
    assert_array_equal(call["scene_edges"], np.array([[[1], [0], [-1]]], np.int32), strict=True)


def test_without_an_ego_the_most_central_agent_is_one(tmp_path):
    scene = scene_of(*(line((0, y), (1, 0)) for y in (0, 9, 4)))
    (call,) = split_of([scene], tmp_path).calls(WHOLE_SCENE)
    assert call["scene_pose"][0, :, 1].tolist() == [0, -4, 5]


def test_jitter_does_not_turn_a_slow_agent(tmp_path):
    track = [(0, 0), (0, 0.3), (0.05, 0.6), (0, 0.55), (0, 0.6), (0, 0.7)]
    (call,) = split_of([scene_of(track)], tmp_path, observed=4).calls(HISTORY)
    assert_allclose(call["history"][0, 0], [-0.55, 0], atol=1e-6)


def test_a_flip_mirrors_every_input_and_the_future_together(tmp_path):
    turning = CROSSING.position_m.copy()
    turning[3:5, 0] -= 1
    split = split_of([replace(CROSSING, position_m=turning)], tmp_path)
    needs = Needs(PER_TARGET.inputs + WHOLE_SCENE.inputs)
    plain, drawn = batch(split, needs), batch(split, needs, Recipe())
    side = drawn["future"][:, 0, 0, 1]
    assert set(side) == {-1, 1}
    for name, tensor in plain.items():
        mirrored = tensor.copy()
        if not name.endswith(("mask", "edges", "confidence")):
            mirrored[side < 0, ..., 1:4:2] *= -1
        assert_allclose(drawn[name], mirrored, atol=1e-6, err_msg=name)
    assert_array_equal(batch(split, needs, Recipe(augment=False))["future"], plain["future"])


def test_only_a_world_without_a_map_is_scaled(tmp_path):
    split = split_of([replace(CROSSING, road=(), signals=None)], tmp_path)
    drawn = batch(split, PER_TARGET, Recipe())
    scale = drawn["future"][:, 0, 0] / 2
    assert 0.8 <= scale.min() < 0.9 and 1.15 < scale.max() <= 1.25
    assert_allclose(drawn["neighbours"][:, 1, -1, 0], 60 * scale, rtol=1e-5)


def test_noise_reaches_observed_points_only(tmp_path):
    recipe = Recipe(augment=False, input_noise_m=0.2)
    drawn = batch(split_of([CROSSING], tmp_path), PER_TARGET, recipe, size=2000)
    step_m = np.linalg.norm(np.diff(drawn["history"], axis=1), axis=-1)
    assert step_m.std() == pytest.approx(0.2 * np.sqrt(2 / 3), rel=0.1)
    assert not drawn["history"][:, -1].any()
    assert_allclose(np.linalg.norm(np.diff(drawn["future"], axis=1), axis=-1), 2, rtol=1e-5)
    assert_array_equal(drawn["neighbours"][:, 0, 0], drawn["neighbours"][:, 0, 1])


def test_noise_can_spare_a_share_of_the_samples(tmp_path):
    recipe = Recipe(augment=False, input_noise_m=0.2, noisy_share=0.25)
    drawn = batch(split_of([CROSSING], tmp_path), PER_TARGET, recipe, size=4000)
    step_m = np.linalg.norm(np.diff(drawn["history"], axis=1), axis=-1)
    noisy = (step_m != 2).any(axis=1)
    assert noisy.mean() == pytest.approx(0.25, abs=0.03)
    assert step_m[noisy].std() == pytest.approx(0.2 * np.sqrt(2 / 3), rel=0.1)


def test_doubtful_detections_are_scored_but_not_learnt_from(tmp_path):
    scene = scene_of(line((0, 0), (1, 0), 6), confidence=np.array([1, 1, 1, 0.2, 1, 1]))
    assert split_of([scene], tmp_path, "test").facts()["samples"] == 2
    train = split_of([scene], tmp_path, "train")
    assert train.facts()["samples"] == 1 and "left out of training" in train.facts()["notes"][0]
    assert (batch(train, HISTORY)["future_mask"] == [0, 1]).all()


def test_scene_batches_are_padded_and_mask_all_but_targets(tmp_path):
    drawn = batch(split_of([CROSSING, scene_of(line((0, 0), (1, 0)))], tmp_path), WHOLE_SCENE)
    padding = drawn["scene_confidence"] == 0
    assert set(padding.sum(axis=1)) == {0, 2}
    assert (drawn["scene_edges"][padding] == -1).all()
    assert not drawn["scene_history_mask"][padding].any()
    assert (drawn["future_mask"].sum(axis=2) == [2, 0, 0]).all()


def test_batches_resume_from_the_generators_state(tmp_path):
    rng = np.random.default_rng(0)
    split, recipe = split_of([random_scene(rng)], tmp_path), Recipe(input_noise_m=0.1)
    batches = split.batches(PER_TARGET, 8, rng, recipe)
    next(batches)
    state, (expected, _) = rng.bit_generator.state, next(batches)
    rng.bit_generator.state = state
    resumed, _ = next(split.batches(PER_TARGET, 8, rng, recipe))
    assert_array_equal(resumed["neighbours"], expected["neighbours"])


def test_batches_can_keep_to_one_slice(tmp_path):
    scene = scene_of(line((0, 0), (1, 0)), line((0, 9), (3, 0)))
    scene = replace(scene, labels={"class": np.array(["walker", "bike"])[scene.agent]})
    split = split_of([scene], tmp_path)
    assert (batch(split, HISTORY, only_slice="class=bike")["future"][:, 0, 0] == 3).all()
    with pytest.raises(UserError, match="Did you mean 'bike'"):
        batch(split, HISTORY, only_slice="class=bikes")
    with pytest.raises(UserError, match="Did you mean 'class'"):
        batch(split, HISTORY, only_slice="clas=bike")


def test_timing_calls_have_exactly_the_size_asked_on_the_same_agents(tmp_path):
    split = split_of([random_scene(np.random.default_rng(1))], tmp_path)
    task = TrajectoryTask(split.dataset)
    for size in range(1, 257):
        flat, whole = (split.timing_calls(needs, size, 1)[0] for needs in (HISTORY, WHOLE_SCENE))
        assert task.call_size(HISTORY, flat) == task.call_size(WHOLE_SCENE, whole) == size
        assert_array_equal(flat["history"], whole["scene_history"][0])
        # Frames set side by side are no denser than a real one, and the edges fit the poses.
        assert whole["scene_edges"].shape[2] < split.facts()["largest_call"]
        xy = whole["scene_pose"][0, :, :2]
        within = np.linalg.norm(xy[:, None] - xy, axis=-1) <= 50
        assert_array_equal((whole["scene_edges"][0] >= 0).sum(axis=1), within.sum(axis=1) - 1)


def test_timing_by_scene_replays_the_scored_frames(tmp_path):
    split = split_of([random_scene(np.random.default_rng(1))], tmp_path)
    calls = list(split.calls(WHOLE_SCENE))
    assert len(calls) == len(split.timing_calls(WHOLE_SCENE, "scene", 99)) == 10
    for timed, index in zip(split.timing_calls(WHOLE_SCENE, "scene", 2), (2, 7), strict=True):
        for name in WHOLE_SCENE.inputs:
            assert_array_equal(timed[name], calls[index][name])

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from bench.errors import CaseError
from bench.tasks.trajectories import detections
from bench.tasks.trajectories.pooled import mean_average_precision, mode_usage
from bench.tasks.trajectories.task import TrajectoryTask
from tests.trajectories.scenes import (
    HISTORY,
    WHOLE_SCENE,
    constant_velocity,
    line,
    scene_of,
    split_of,
)

PAIR = scene_of(line((0, 0), (1, 0)), line((0, 4), (1, 0)), ego=0)
FUTURE = np.array([[1, 0], [2, 0]], np.float32)
# [agent, mode, step]: how far each prediction lies to the left of the truth.
OFF_M = np.array([[[0, 3], [4, 1]], [[3, 5], [2, 4]]], np.float32)
POINTS = FUTURE + OFF_M[..., None] * np.array([0, 1], np.float32)
LOGITS = np.log(np.array([[0.4, 0.6], [0.8, 0.2]], np.float32))


def test_scores_by_hand(tmp_path):
    def first_step_m(prediction, truth):
        return np.abs(prediction[:, 0, 0, 1] - truth[:, 0, 1])

    scores = split_of([PAIR], tmp_path).score(HISTORY, [(POINTS, LOGITS)], first_step_m)
    expected = {
        "ade": (2.5 + 4) / 2,
        "fde": (1 + 5) / 2,
        "min_ade": (1.5 + 3) / 2,
        "min_fde": (1 + 4) / 2,
        "miss_rate": 0.5,
        "brier_fde": (1 + 0.4**2 + 4 + 0.8**2) / 2,
        "map": (1 / 2 + 0) / 2,
        "mode_usage": 1,
        "metric": 3.5,
        "k": 2,
    }
    assert {name: scores.columns[name] for name in expected} == pytest.approx(expected)
    assert scores.details["error_by_horizon"] == {"seconds": [0.4, 0.8], "error_m": [3.5, 3]}
    assert scores.details["mode_share"] == [0.5, 0.5]
    worst = next(one for one in scores.details["examples"] if one["kind"] == "worst")
    assert (worst["error"], worst["modes"][0]) == (4, [[1, 3], [2, 5]])
    assert worst["neighbours"] == [[[-2, -4], [-1, -4], [0, -4]]]
    json.dumps(scores.details, allow_nan=False)


@pytest.mark.parametrize(
    "further",
    [
        [np.array([[[0, 0.9], [0.7, 0]]])],
        [np.array([[[0.9, 0.1], [0.7, 0.3]]]), np.array([[[1, -1], [0, -1]]], np.int32)],
    ],
)
def test_a_scene_models_weights_are_drawn(tmp_path, further):
    scores = split_of([PAIR], tmp_path).score(WHOLE_SCENE, [(POINTS[None], LOGITS[None], *further)])
    drawn = {one["error"]: one["interaction"] for one in scores.details["examples"]}
    assert drawn == {2.5: [[0, 4, 0.9]], 4: [[0, -4, 0.7]]}


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ([(POINTS,)], r"returned \[2, 2, 2, 2\]\. This call needs \[2, 2, 2\], or"),
        ([(POINTS[:1, 0],)], "This call needs"),
        ([(POINTS, LOGITS[:, :1])], "This call needs"),
        ([(POINTS * np.nan, LOGITS)], "NaN"),
        ([], "has 1 calls, and the outputs are of 0"),
        ([(POINTS, LOGITS)] * 2, "of more"),
    ],
)
def test_wrong_outputs_fail_the_case(tmp_path, outputs, message):
    with pytest.raises(CaseError, match=message):
        split_of([PAIR], tmp_path).score(HISTORY, outputs)


def test_probabilities_are_not_taken_for_logits(tmp_path):
    probability = np.random.default_rng(0).dirichlet([1, 1], (5, 2))
    split = split_of([PAIR] * 5, tmp_path)
    assert split.score(HISTORY, [(POINTS, np.log(each)) for each in probability])
    assert split.score(HISTORY, [(POINTS, np.eye(2))] * 5)
    with pytest.raises(CaseError, match="holds probabilities"):
        split.score(HISTORY, [(POINTS, each) for each in probability])


def test_slices_name_what_each_target_does(tmp_path, monkeypatch):
    monkeypatch.setattr(detections, "GROUP_ROWS", 1)
    start = line((-10, 0), (5, 0), 3)
    ends = [(5, 0), (10, 0)], [(4, 3), (5, 8)], [(4, -3), (5, -8)], [(1, 0), (1.5, 0)]
    scenes = [scene_of(start + end) for end in ends] + [scene_of(line((0, 0), (0, 0)))]
    scenes[1] = replace(scenes[1], labels={"class": np.array(["bus"] * 5)})
    split = split_of(scenes, tmp_path, hz=1)
    rows = split.score(HISTORY, constant_velocity(split)).slices.query("score == 'fde'")
    assert rows[["slice", "value", "samples"]].to_numpy().tolist() == [
        ["crowd", "1-4", 5],
        ["turning", "straight", 2],
        ["turning", "left", 1],
        ["turning", "right", 1],
        ["turning", "standing", 1],
        ["braking", "not hard", 4],
        ["braking", "hard", 1],
        ["class", "unlabelled", 4],
        ["class", "bus", 1],
    ]
    assert rows["mean"].tolist()[-3::2] == pytest.approx([8.5, np.hypot(5, 8)])


def test_a_label_with_a_value_for_each_row_is_noted_and_not_sliced(tmp_path):
    scene = scene_of(line((0, 0), (1, 0), 99), labels={"speed": np.arange(99.0)})
    split = split_of([scene], tmp_path)
    assert "not sliced by 'speed'" in split.facts()["notes"][0]
    assert "speed" not in set(split.score(HISTORY, constant_velocity(split)).slices["slice"])


def random_modes(rng, samples):
    probability = rng.dirichlet(np.ones(3), samples).round(2)
    hit_mode = np.where(rng.random(samples) < 0.6, probability.argmax(axis=1), -1)
    return probability, hit_mode, rng.choice(2, samples, p=[0.8, 0.2]), np.arange(samples)


def test_map_is_the_mean_over_manoeuvres_of_the_precision_at_each_hit():
    probability, hit_mode, manoeuvre, track = random_modes(np.random.default_rng(0), 200)
    averages = []
    for rows in (manoeuvre == 0, manoeuvre == 1):
        hits = [
            p[mode] for p, mode in zip(probability[rows], hit_mode[rows], strict=True) if mode >= 0
        ]
        precision = [np.sum(hits >= p) / np.sum(probability[rows] >= p) for p in hits]
        averages.append(sum(precision) / rows.sum())
    found = mean_average_precision(probability, hit_mode, manoeuvre, track)
    assert found.mean() == pytest.approx(np.mean(averages))


@pytest.mark.parametrize(
    "score",
    [
        lambda rng: mean_average_precision(*random_modes(rng, 400)),
        lambda rng: mode_usage(rng.choice(3, 400, p=[0.7, 0.2, 0.1]), 3),
    ],
)
def test_a_pooled_scores_values_predict_its_spread_between_test_sets(score):
    rng = np.random.default_rng(0)
    values = np.array([score(rng) for _ in range(300)])
    predicted = values.std(axis=1).mean() / np.sqrt(400)
    assert predicted == pytest.approx(values.mean(axis=1).std(), rel=0.15)


def test_loss_and_error_follow_the_mask_and_the_closest_mode(tmp_path):
    task = TrajectoryTask(split_of([PAIR], tmp_path).dataset)
    mask = np.array([[1, 1], [0, 0]], np.float32)
    targets = {"future": np.stack([FUTURE, FUTURE]), "future_mask": mask}
    assert task.error((POINTS, LOGITS), targets) == pytest.approx((2.5 + 1.5) / 2)

    points = torch.tensor(POINTS, requires_grad=True)
    tensors = {name: torch.tensor(array) for name, array in targets.items()}
    assert task.loss([points[:, 1]], tensors).item() == pytest.approx(2.5, abs=1e-3)
    loss = task.loss([points, torch.tensor(LOGITS)], tensors)
    assert loss.item() == pytest.approx(1.5 - np.log(0.4), abs=1e-3)
    loss.backward()
    assert points.grad.abs().sum((2, 3)).bool().tolist() == [[True, False], [False, False]]

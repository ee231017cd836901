"""Windowing against a naive reference, and the rule that no input sees the future."""

from dataclasses import replace

import numpy as np
import pytest

from bench.data.scene import Scene
from bench.errors import UserError
from bench.tasks.task import Needs
from bench.tasks.trajectories import detections, prepare, split
from tests.trajectories.scenes import (
    HISTORY,
    PER_TARGET,
    WHOLE_SCENE,
    constant_velocity,
    line,
    random_scene,
    scene_of,
    split_of,
)

EVERYTHING = Needs(PER_TARGET.inputs + WHOLE_SCENE.inputs)


def naive_frames(scenes, observed, future, stride, min_targets):
    """For each scored frame, each agent's seen history and, for a target, its future."""
    for scene in scenes:
        at = dict(zip(zip(scene.agent, scene.step, strict=True), scene.position_m, strict=True))
        for now in sorted(set(scene.step)):
            agents = []
            for agent in set(scene.agent[scene.step == now]):
                history = [at[agent, now]]
                while len(history) < observed and (agent, now - len(history)) in at:
                    history.insert(0, at[agent, now - len(history)])
                ahead = [at.get((agent, now + step + 1)) for step in range(future)]
                full = len(history) == observed and all(point is not None for point in ahead)
                on_stride = (now - observed + 1) % stride == 0
                agents.append((np.array(history), np.array(ahead) if full and on_stride else None))
            if sum(ahead is not None for _, ahead in agents) >= min_targets:
                yield agents


def lengths(points):
    return np.linalg.norm(points, axis=-1)


@pytest.mark.parametrize("seed", range(12))
def test_windows_match_a_naive_reference(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(detections, "GROUP_ROWS", 150)
    monkeypatch.setattr(split, "BULK", 20)
    monkeypatch.setattr(prepare, "BLOCK_ROWS", 25)
    rng = np.random.default_rng(seed)
    scenes = [random_scene(rng, agents=rng.integers(3, 9)) for _ in range(4)]
    drawn = rng.integers([2, 1, 1, 1], [5, 4, 4, 3]).tolist()
    options = dict(zip(("observed", "future", "stride", "min_targets"), drawn, strict=True))
    prepared = split_of(scenes, tmp_path, **options)

    errors = []
    frames = naive_frames(scenes, **options)
    for call, agents in zip(prepared.calls(PER_TARGET), frames, strict=True):
        expected = []
        for history, ahead in agents:
            unseen = options["observed"] - len(history)
            held = np.pad(lengths(history - history[-1]), (unseen, 0), mode="edge")
            others = sorted(lengths(other[-1] - history[-1]) for other, _ in agents)[1:]
            expected.append([*held, len(history), *[*others, 0, 0, 0][:3]])
            if ahead is not None:
                steps = np.arange(1, len(ahead) + 1)[:, None]
                guess = history[-1] + (history[-1] - history[-2]) * steps
                errors.append(lengths(guess - ahead).mean())
        nearest = lengths(call["neighbours"][:, :, -1])
        found = np.c_[lengths(call["history"]), call["history_mask"].sum(axis=1), nearest]
        assert len(found) == len(expected)
        assert np.abs(found[:, None] - expected).max(axis=2).min(axis=0).max() < 2e-3

    columns = prepared.score(HISTORY, constant_velocity(prepared)).columns
    assert columns["scored_samples"] == len(errors)
    assert columns["ade"] == pytest.approx(np.mean(errors), rel=1e-5)


def rows_of(scene, rows):
    names = ("agent", "step", "position_m", "heading_rad", "confidence", "target")
    arrays = {name: getattr(scene, name) for name in names}
    return replace(scene, **{name: x[rows] for name, x in arrays.items() if x is not None})


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("change", ["altered", "deleted", "joined"])
def test_no_input_depends_on_anything_after_the_last_observed_step(tmp_path, seed, change):
    rng = np.random.default_rng(seed)
    scene, now = random_scene(rng), int(rng.integers(2, 11))
    scene = replace(scene, target=scene.step == now)
    later = scene.step > now
    light = scene.signals.light.copy()
    light[now + 1 :] = rng.integers(0, 4, light[now + 1 :].shape)
    changed = replace(
        scene,
        position_m=scene.position_m + later[:, None] * rng.normal(0, 30, (len(later), 2)),
        heading_rad=np.where(later, 1.0, scene.heading_rad),
        confidence=np.where(later, 0.05, scene.confidence),
        signals=replace(scene.signals, light=light),
    )
    # The first agent keeps its window, so that the frame is still scored.
    others_later = later & (scene.agent != scene.agent.min())
    if change == "deleted":
        changed = rows_of(changed, ~others_later)
    elif change == "joined":
        changed = replace(changed, agent=changed.agent - 100 * others_later)

    (before,), (after,) = (split_of([s], tmp_path).calls(EVERYTHING) for s in (scene, changed))
    for name in EVERYTHING.inputs:
        np.testing.assert_array_equal(before[name], after[name], name)


def test_row_order_and_utm_offsets_change_nothing(tmp_path):
    scene, offset = random_scene(np.random.default_rng(0)), np.array([551_234.5, 4_180_987.25])
    moved = replace(
        rows_of(replace(scene, position_m=scene.position_m + offset), slice(None, None, -1)),
        road=tuple(replace(one, points_m=one.points_m + offset) for one in scene.road),
        signals=replace(scene.signals, stop_m=scene.signals.stop_m + offset),
    )
    near, far = (split_of([s], tmp_path).calls(EVERYTHING) for s in (scene, moved))
    for before, after in zip(near, far, strict=True):
        for name in EVERYTHING.inputs:
            np.testing.assert_allclose(before[name], after[name], atol=1e-4, err_msg=name)


def test_preparing_twice_gives_the_same_bytes(tmp_path):
    for _ in range(2):
        split_of([random_scene(np.random.default_rng(0))], tmp_path)
    one, other = ({f.name: f.read_bytes() for f in copy.iterdir()} for copy in tmp_path.iterdir())
    assert one == other


def test_agents_are_counted_once_across_scenes(tmp_path):
    scene = scene_of(line((0, 0), (1, 0)), line((0, 5), (1, 0), steps=3))
    named = replace(scene, identity=scene.agent + 1)
    facts = split_of([named, named, scene], tmp_path).facts()
    assert (facts["samples"], facts["agents"], facts["scored_agents"]) == (3, 4, 2)
    assert facts["unscored_agents_pct"] == 50
    assert facts["absent_inputs"] == ["road", "road_mask", "signals", "signals_mask"]


WALK = scene_of(line((0, 0), (1, 0)))
NO_ROWS = np.zeros(0, np.int64)


@pytest.mark.parametrize(
    ("scene", "options", "message"),
    [
        (Scene("empty", NO_ROWS, NO_ROWS, np.zeros((0, 2))), {}, "no detections"),
        (replace(WALK, step=WALK.step * 10), {}, r"longest unbroken track has 1 \(4 gaps"),
        (replace(WALK, step=WALK.step + 1), {"stride": 2}, "on the `stride` of 2"),
        (WALK, {"min_targets": 2}, "Lower `min_targets`"),
        (replace(WALK, confidence=np.full(5, 0.2)), {}, "confidence under 0.3"),
        (replace(WALK, confidence=np.full(5, 90.0)), {}, "confidence outside 0 to 1"),
        (replace(WALK, confidence=np.ones(4)), {}, "a row per detection"),
        (replace(WALK, step=np.array([0, 1, 2, 2, 3])), {}, "agent 0 at step 2 appears more"),
        (replace(WALK, position_m=WALK.position_m + np.nan), {}, "not a finite number"),
    ],
)
def test_unusable_scenes_are_refused_with_the_cause(tmp_path, scene, options, message):
    with pytest.raises(UserError, match=message):
        split_of([scene], tmp_path, "train", **options)


@pytest.mark.parametrize(
    ("stated_rad", "note"),
    [(0.01, None), (np.pi / 2, "steadily +90°"), (np.arange(200.0), "does not follow")],
)
def test_a_stated_heading_that_is_off_is_noted(tmp_path, stated_rad, note):
    scene = scene_of(line((0, 0), (1, 0), 200), heading_rad=np.zeros(200) + stated_rad)
    notes = split_of([scene], tmp_path).facts()["notes"]
    assert [note in text for text in notes] == ([True] if note else [])


@pytest.mark.parametrize(
    ("step_m", "note"), [(12, None), (1200, "4 of 4 steps are faster"), (1e-4, "not degrees")]
)
def test_positions_that_cannot_be_metres_are_noted(tmp_path, step_m, note):
    scene = scene_of(line((0, 0), (step_m, 0)), [(9000, 0)])
    notes = split_of([scene], tmp_path).facts()["notes"]
    assert [note in text for text in notes] == ([True] if note else [])


def test_a_noisy_tracker_prefers_a_velocity_over_more_steps(tmp_path):
    clean = scene_of(line((0, 0), (1.1, 0.3), 300))
    jitter = np.random.default_rng(0).normal(0, 0.2, (300, 2))
    noisy = replace(clean, position_m=clean.position_m + jitter)
    splits = [split_of([scene], tmp_path, observed=6) for scene in (clean, noisy)]
    assert [one.facts()["best_velocity_steps"] for one in splits] == [1, 5]

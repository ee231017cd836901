import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from bench.config.recipe import Recipe
from bench.data.lanes.frame import Labels
from bench.data.lanes.simulated import SimulatedLanes
from bench.errors import CaseError, UserError
from bench.tasks.lanes.decode import decode
from bench.tasks.lanes.loss import strokes
from bench.tasks.lanes.targets import TARGET_ROWS, lane_lines, sample
from bench.tasks.lanes.task import LaneTask
from bench.tasks.task import Needs
from tests.lanes.samples import NEEDS, ideal_outputs, prepared, small_model, train

ROADS = SimulatedLanes(name="simulated-lanes", size=(160, 96), train_images=40, val_images=3)


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    return prepared(ROADS, "train", tmp_path_factory.mktemp("roads"))


def first_batch(split, size=4, seed=0, **options):
    return next(split.batches(NEEDS, size, np.random.default_rng(seed), **options))


def test_roads_vary_and_no_two_splits_or_seeds_share_one(split):
    assert {len(split.frames.labels(i).xs) for i in range(40)} == {2, 3, 4}
    assert set(split.frames.slices["road"]) == {"straight", "curved"}
    reseeded = ROADS.model_copy(update={"seed": 1})
    reads = [ROADS.read("all", "train"), ROADS.read("all", "val"), reseeded.read("all", "val")]
    assert len({frame.image for frames in reads for frame in frames}) == 46


def test_a_road_is_the_same_at_every_size():
    larger = ROADS.model_copy(update={"size": (320, 160)})
    for small, large in zip(ROADS.read("all", "val"), larger.read("all", "val"), strict=True):
        np.testing.assert_array_equal(small.labels.xs, large.labels.xs)


def test_preparing_twice_gives_the_same_bytes(tmp_path):
    for name in "ab":
        prepared(ROADS, "val", tmp_path / name)
    for name in ("frames.arrow", "index.json"):
        assert (tmp_path / "a/val" / name).read_bytes() == (tmp_path / "b/val" / name).read_bytes()


def test_images_are_bytes_at_the_size_that_the_model_asks_for(split):
    image = first_batch(split, recipe=Recipe())[0]["image"]
    assert (image.shape, image.dtype) == ((4, 3, 96, 160), np.float32)
    np.testing.assert_array_equal(image, np.rint(image * 255) / np.float32(255))
    assert next(split.calls(Needs(("image",), (64, 32))))["image"].shape == (1, 3, 32, 64)
    assert next(split.calls(Needs(("image",))))["image"].shape == (1, 3, 96, 160)


def test_batches_depend_on_the_generator_alone(split):
    one, again, other = (first_batch(split, seed=s, recipe=Recipe())[0]["image"] for s in (0, 0, 1))
    assert np.array_equal(one, again)
    assert not np.array_equal(one, other)
    plain = first_batch(split, recipe=Recipe(augment=False))[0]["image"]
    assert np.array_equal(plain, first_batch(split)[0]["image"])


@pytest.mark.parametrize("seed", range(6))
def test_augmented_targets_stay_on_the_paint(seed):
    image = Image.new("RGB", (640, 360))
    ImageDraw.Draw(image).line([(300, 100), (100, 360)], "gray", 7)
    rows = np.arange(200.0, 720, 10)
    labels = Labels((1280, 720), rows, (600 - (rows - 200) * 400 / 520)[None])
    planes, lane_x, span = sample(image, labels, (640, 72), 4, np.random.default_rng(seed))
    (mask,) = np.flatnonzero(span[:, 1] > span[:, 0])
    painted = planes[0, 30:70] @ (np.arange(640) + 0.5) / planes[0, 30:70].sum(axis=1)
    assert mask == (1 if painted[-1] < 320 else 2)
    np.testing.assert_allclose(lane_x[mask, 30:70] * 640, painted, atol=1.5)


@pytest.mark.parametrize(
    ("bottoms", "masks"),
    [
        ([0.9, 0.1], [None, 0.1, 0.9, None]),
        ([0.2, 0.8, 1.6], [None, 0.2, 0.8, 1.6]),
        ([-1.0, -0.4, 0.3, 0.9, 1.5], [-0.4, 0.3, 0.9, 1.5]),
        ([], [None] * 4),
    ],
)
def test_masks_count_outwards_from_the_camera(bottoms, masks):
    xs = 0.5 + (np.reshape(bottoms, (-1, 1)) - 0.5) * TARGET_ROWS / TARGET_ROWS[-1]
    lane_x, span = lane_lines(TARGET_ROWS, xs, 4)
    held = [round(x[-1], 6) if b > t else None for x, (t, b) in zip(lane_x, span, strict=True)]
    assert held == masks


def test_a_slice_narrows_the_batches(split):
    day, night = (first_batch(split, 8, only_slice=f"light={v}")[0] for v in ("day", "night"))
    assert night["image"].mean(axis=(1, 2, 3)).max() < day["image"].mean(axis=(1, 2, 3)).min()
    with pytest.raises(UserError, match="light=day, light=night, road=curved"):
        first_batch(split, only_slice="light=dusk")


def test_timing_calls_are_whole_batches(split):
    assert [len(call["image"]) for call in split.timing_calls(NEEDS, 4, 3)] == [4, 4, 4]
    assert [len(call["image"]) for call in split.timing_calls(NEEDS, 64, 3)] == [64]


@pytest.mark.parametrize("x", [10.0, 10.25, 10.5, 10.8])
def test_decoding_is_finer_than_a_cell(x):
    bell = np.exp(-0.5 * (np.arange(20) + 0.5 - x) ** 2).clip(1e-6, 0.999)
    logits = np.tile(np.log(bell / (1 - bell)), (1, 12, 1))
    np.testing.assert_allclose(decode(logits, np.arange(12.0), (20, 12)), x, atol=0.07)


def test_hard_masks_decode_to_their_middle_whatever_else_is_in_the_row():
    logits = np.full((4, 96, 160), -8.0)
    logits[2, 48:, 100:108] = 8
    logits[2, 60, 10:14] = 3
    (lane,) = decode(logits, np.array([10.0, 50, 60.5, 90]), (160, 96))
    np.testing.assert_allclose(lane, [np.nan, 104, 104, 104], atol=1e-3)


@pytest.mark.parametrize(("grid", "least"), [((12, 20), 0.95), ((20, 40), 0.97), ((96, 160), 0.99)])
def test_ideal_masks_score_well_at_any_stride(split, grid, least):
    columns = split.score(NEEDS, ideal_outputs(split, *grid)).columns
    assert columns["lane_accuracy"] > least
    assert (columns["lane_fp"], columns["lane_fn"], columns["lane_f1"]) == (0, 0, 1)


def test_scores_come_with_intervals_slices_examples_and_the_users_metric(split):
    outputs = ideal_outputs(split)
    outputs[7] = [np.full((1, 4, 40, 80), -9.0)]

    def lanes_lost(prediction, truth):
        return [len(true) - len(found) for found, true in zip(prediction, truth, strict=True)]

    scores = split.score(NEEDS, outputs, lanes_lost)
    assert scores.columns["lane_fn"] == 1 / 40
    assert scores.columns["lane_fn_lo"] < 1 / 40 < scores.columns["lane_fn_hi"]
    assert scores.columns["metric"] == len(split.frames.labels(7).xs) / 40
    assert set(scores.slices["value"]) == {"straight", "curved", "day", "night"}
    worst = next(one for one in scores.details["examples"] if one["kind"] == "worst")
    assert (worst["error"], worst["predicted"]) == (1, [])
    assert all(0 <= x <= worst["width"] for lane in worst["truth"] for x, _ in lane)
    assert len(json.dumps(scores.details, allow_nan=False)) < 30_000


@pytest.mark.parametrize(
    ("logits", "count", "message"),
    [
        (np.zeros((1, 5, 12, 20)), 40, "no background mask"),
        (np.zeros((1, 4, 12)), 40, r"\[1, 4, 12\]"),
        (np.full((1, 4, 12, 20), np.nan), 40, "NaN"),
        (np.random.default_rng(0).random((1, 4, 12, 20)), 40, "logits are needed"),
        (np.zeros((1, 4, 12, 20)), 39, "39 of 40"),
        (np.zeros((1, 4, 12, 20)), 41, "more than"),
    ],
)
def test_wrong_outputs_fail_the_case(split, logits, count, message):
    with pytest.raises(CaseError, match=message):
        split.score(NEEDS, [[logits]] * count)


def test_the_checkpoint_error_tells_right_masks_from_wrong(split):
    targets = first_batch(split)[1]
    masks = strokes(*map(torch.from_numpy, targets.values()), 40, 80)
    right = torch.logit(masks, 1e-4).numpy()
    assert LaneTask(ROADS).error([right], targets) < 0.03
    assert LaneTask(ROADS).error([right[::-1]], targets) > 0.2


def test_the_model_learns(split):
    losses = train(small_model(), split, NEEDS, 40)
    assert np.mean(losses[-10:]) < 0.7 * losses[0]


def test_planning_and_scoring_need_no_torch_and_datasets_no_pillow():
    code = (
        "import sys\nfrom bench.data.lanes import culane, simulated, tusimple\n"
        "assert 'PIL' not in sys.modules\n"
        "import bench.tasks.lanes.task\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)

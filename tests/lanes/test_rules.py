import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.optimize import linear_sum_assignment

from bench.data.lanes.folder import numbered_lines
from bench.data.lanes.frame import Labels
from bench.data.lanes.tusimple import parse_record
from bench.tasks.lanes.rules import best_pairs, culane_score, tusimple_score
from bench.tasks.lanes.scoring import image_scores

ROWS = np.arange(200.0, 600, 10)


def upright(*xs):
    return np.array(xs, float).reshape(-1, 1) + 0 * ROWS


def test_tusimple_gives_the_official_figures(shared_data):
    truths, predictions = (
        {
            record.raw_file: record.arrays()
            for record in (parse_record(*line) for line in numbered_lines(path))
        }
        for path in (
            shared_data / "tusimple/scoring/test_label.json",
            shared_data / "tusimple/scoring/enet_jwngo_pred.json",
        )
    )
    scores = [
        tusimple_score(predictions[name][1], Labels((1280, 720), rows, xs))
        for name, (rows, xs) in truths.items()
    ]
    assert len(scores) == 2782
    assert np.mean(scores, axis=0) == pytest.approx([0.9285618, 0.1087048, 0.1078361], abs=1e-7)


@pytest.mark.parametrize(("width", "within", "beyond"), [(1280, 19, 21), (1640, 25, 26)])
def test_tusimple_tolerance_follows_the_labelled_width(width, within, beyond):
    labels = Labels((width, 720), ROWS, upright(500))
    assert tusimple_score(upright(500 + within), labels) == (1, 0, 0)
    assert tusimple_score(upright(500 + beyond), labels) == (0, 1, 1)


def test_tusimple_tolerance_is_measured_across_the_lane():
    labels = Labels((1280, 720), ROWS, ROWS[None])
    assert tusimple_score(labels.xs + 28, labels).accuracy == 1
    assert tusimple_score(labels.xs + 29, labels).accuracy == 0


def test_tusimple_gives_nothing_for_no_lanes_or_a_flood_of_them():
    labels = Labels((1280, 720), ROWS, upright(500))
    assert tusimple_score(upright(), labels) == (0, 0, 1)
    assert tusimple_score(upright(500, 600, 700, 800), labels) == (0, 0, 1)


def test_an_image_without_lanes_counts_only_false_lanes():
    scores = image_scores(upright(100, 500, 900), Labels((1640, 590), ROWS, upright()))
    assert scores["lane_accuracy"] == scores["lane_fn"] == (0, 0)
    assert scores["lane_fp"] == (1, 1)
    assert scores["lane_f1"] == (0, 3)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (2, 0), (4, 4), (3, 5), (5, 2), (12, 12)])
def test_pairs_have_the_most_overlap(shape):
    iou = np.random.default_rng(0).random(shape)
    ours, best = best_pairs(iou), linear_sum_assignment(iou, maximize=True)
    assert set(zip(*ours, strict=True)) == set(zip(*best, strict=True))


def test_culane_needs_half_the_stroke_and_pairs_lanes_once():
    labels = Labels((1640, 590), ROWS, upright(500))
    assert culane_score(upright(509), labels).found == 1
    assert culane_score(upright(511), labels).found == 0
    assert image_scores(upright(500, 502), labels)["lane_f1"] == (2, 3)


@pytest.mark.parametrize("slope", [0, 1, -4])
def test_culane_strokes_agree_with_drawn_ones(slope):
    truth = 700 + slope * (ROWS - 300) + (ROWS - 300) ** 2 / 400
    guess = np.where(ROWS > 260, truth + 12, np.nan)

    def drawn(xs):
        canvas = Image.new("1", (1640, 590))
        rows = np.arange(ROWS[~np.isnan(xs)][0], ROWS[-1] + 0.1, 0.25)
        for x, y in zip(np.interp(rows, ROWS, xs), rows, strict=True):
            ImageDraw.Draw(canvas).ellipse([x - 15, y - 15, x + 15, y + 15], 1)
        return np.asarray(canvas)

    score = culane_score(guess[None], Labels((1640, 590), ROWS, truth[None]))
    assert score.intersection_px == pytest.approx((drawn(truth) & drawn(guess)).sum(), rel=0.04)
    assert score.union_px == pytest.approx((drawn(truth) | drawn(guess)).sum(), rel=0.04)

"""How TuSimple and CULane score one image. Lanes are [lanes, rows] of x, NaN where absent."""

import math
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from bench.data.lanes.frame import Floats, Labels

# Each benchmark's pixels, as shares of its own picture's width.
TUSIMPLE_TOLERANCE = 20 / 1280
CULANE_STROKE = 30 / 1640
TUSIMPLE_FOUND = 0.85
TUSIMPLE_LANES = 4
TUSIMPLE_SPARE_LANES = 2
# The official scorer puts absent points at this x and then measures distance as usual.
TUSIMPLE_ABSENT = -100 / 1280
CULANE_FOUND_IOU = 0.5
# Up to six lanes, trying every pairing takes less than importing scipy's solver.
MOST_PAIRINGS_TRIED = 720


class PointScore(NamedTuple):
    accuracy: float
    fp: float
    fn: float


class StrokeScore(NamedTuple):
    found: int
    intersection_px: float
    union_px: float


def tusimple_score(predicted: Floats, labels: Labels) -> PointScore:
    """The share of rows on which each labelled lane's closest prediction agrees with it."""
    truth, width = labels.xs, labels.size[0]
    if not len(truth):
        return PointScore(0.0, float(len(predicted) > 0), 0.0)
    if len(predicted) > len(truth) + TUSIMPLE_SPARE_LANES:
        return PointScore(0.0, 0.0, 1.0)
    truth = np.where((truth >= 0) & (truth <= width), truth, np.nan)
    tolerance = TUSIMPLE_TOLERANCE * width * np.hypot(1, _slopes(truth, labels.rows))
    ours, theirs = (np.nan_to_num(xs, nan=TUSIMPLE_ABSENT * width) for xs in (predicted, truth))
    agree = np.abs(ours[:, None] - theirs) < tolerance[:, None]
    best = agree.mean(axis=2).max(axis=0, initial=0)
    found = int((best >= TUSIMPLE_FOUND).sum())
    total, missed = best.sum(), len(truth) - found
    if len(truth) > TUSIMPLE_LANES:
        # A fifth lane is labelled only during a lane change, and the worst one is forgiven.
        total, missed = total - best.min(), max(missed - 1, 0)
    counted = len(truth) - (len(truth) > TUSIMPLE_LANES)
    false_share = (len(predicted) - found) / max(len(predicted), 1)
    return PointScore(float(total / counted), false_share, missed / counted)


def _slopes(xs: Floats, rows: Floats) -> Floats:
    """dx/dy of each lane's least-squares line; 0 with fewer than two points."""
    seen = ~np.isnan(xs)
    mean_row = (seen @ rows / seen.sum(axis=1).clip(1))[:, None]
    dy = (rows - mean_row) * seen
    return np.asarray(np.nansum(dy * xs, axis=1) / (dy**2).sum(axis=1).clip(1e-12))


def culane_score(predicted: Floats, labels: Labels) -> StrokeScore:
    """Draw lanes as thick strokes, and pair them one to one for the most overlap."""
    (left, right), (true_left, true_right) = (_strokes(xs, labels) for xs in (predicted, labels.xs))
    overlap = np.minimum(right[:, None], true_right) - np.maximum(left[:, None], true_left)
    shared = overlap.clip(0).sum(axis=2, dtype=np.float64)
    area = (right - left).clip(0).sum(axis=1, dtype=np.float64)
    true_area = (true_right - true_left).clip(0).sum(axis=1, dtype=np.float64)
    iou = shared / (area[:, None] + true_area - shared).clip(1)
    pairs = best_pairs(iou)
    intersection = float(shared[pairs].sum())
    union = float(area.sum() + true_area.sum()) - intersection
    return StrokeScore(int((iou[pairs] > CULANE_FOUND_IOU).sum()), intersection, union)


def best_pairs(iou: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Rows and columns, paired one to one for the largest sum."""
    rows, columns = iou.shape
    if rows > columns:
        return best_pairs(iou.T)[::-1]
    if math.perm(columns, rows) > MOST_PAIRINGS_TRIED:
        from scipy.optimize import linear_sum_assignment

        every_row, chosen = linear_sum_assignment(iou, maximize=True)
        return every_row, chosen
    pairings = np.array(list(permutations(range(columns), rows)), np.intp)
    return np.arange(rows), pairings[iou[np.arange(rows), pairings].sum(axis=1).argmax()]


def _strokes(lanes: Floats, labels: Labels) -> tuple[Floats, Floats]:
    """The left and right edge of each lane's stroke on every pixel row; no width where it is not.

    A lane crosses each row once, so its stroke is one span per row and nothing need be drawn.
    """
    width, height = labels.size
    # OpenCV, which the official scorer draws with, includes the pixels on both edges.
    radius = (CULANE_STROKE * width + 1) / 2
    reach = int(radius)
    pixel_rows = np.arange(-reach, height + reach)
    centres = np.full((len(lanes), len(pixel_rows)), np.nan)
    for centre, xs in zip(centres, lanes, strict=True):
        seen = ~np.isnan(xs)
        if seen.sum() > 1:
            centre[:] = np.interp(pixel_rows, labels.rows[seen], xs[seen], np.nan, np.nan)
    nearby = sliding_window_view(centres, height, axis=1)
    half_chord = np.sqrt(radius**2 - np.arange(-reach, reach + 1) ** 2)[:, None]
    left = np.fmin.reduce(nearby - half_chord, axis=1, initial=width)
    right = np.fmax.reduce(nearby + half_chord, axis=1, initial=0)
    return left.clip(0), right.clip(max=width)

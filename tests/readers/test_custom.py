import numpy as np
import pytest

from bench.data.custom import Custom
from bench.data.scene import Scene
from bench.errors import UserError
from tests.trajectories.scenes import prepared

STEP = np.arange(12)
WALK = {"agent": STEP * 0, "step": STEP, "position_m": np.c_[STEP, STEP]}


def split_of(tmp_path, **fields):
    dataset = Custom(name="mine.py:read", test=__file__, hz=10, observed=2, future=2)
    dataset.use(lambda path: [Scene("log", **WALK | fields)])
    return prepared(dataset, tmp_path)


@pytest.mark.parametrize(
    "fields",
    [{"step": STEP - 1e-9 * (STEP > 5)}, {"agent": ["car"] * 12, "step": list(STEP), "ego": "car"}],
    ids=["steps from times", "lists and text"],
)
def test_a_readers_own_habits_lose_no_window(tmp_path, fields):
    assert split_of(tmp_path, **fields).facts()["samples"] == 9


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"step": STEP * 1.25}, "whole numbers"),
        ({"position_m": np.ones((12, 4))}, r"\[12, 2\], not \[12, 4\]"),
        ({"agent": STEP[:5]}, r"\[12\], not \[5\]"),
        ({"position_m": np.full((12, 2), 5.4e6, np.float32)}, "float32"),
    ],
)
def test_a_scene_that_would_be_misread_is_refused(tmp_path, fields, message):
    with pytest.raises(UserError, match=f"scene 'log'.*{message}"):
        split_of(tmp_path, **fields)

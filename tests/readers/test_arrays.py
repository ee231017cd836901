import numpy as np
import pytest

from bench.data.arrays import Arrays
from bench.errors import UserError
from bench.tasks.arrays import ArrayTask
from bench.tasks.task import Needs


def prepared(folder, arrays, **options):
    np.savez(folder / "test.npz", x=np.zeros((6, 1)), **arrays)
    task = ArrayTask(Arrays(name="arrays", test=folder / "test.npz", **options))
    task.prepare("all", "test", folder)
    return task, task.open(folder)


def test_trajectories_are_scored_as_the_trajectory_task_scores_them(tmp_path):
    task, split = prepared(tmp_path, {"truth": np.zeros((6, 3, 2))}, holds="trajectories")
    # The confident mode is the second, 5 m off; the first is 1 m off.
    outputs = [np.tile([[[0, 1]], [[3, 4]]], (1, 1, 3, 1)), np.array([[0.0, 1.0]])]
    columns = split.score(Needs(("x",)), [outputs] * 6, lambda modes, _: modes[:, 0, 0, 0]).columns
    assert [columns[name] for name in ("ade", "min_fde", "k", "metric")] == [5, 1, 2, 3]
    assert task.error(outputs, {"truth": np.zeros((1, 3, 2))}) == 5


def test_trajectories_in_utm_are_not_rounded_to_float32(tmp_path):
    with pytest.raises(UserError, match="Subtract an origin"):
        prepared(tmp_path, {"truth": np.full((6, 3, 2), 5.4e6)}, holds="trajectories")


@pytest.mark.parametrize("ids", [list("aabbcc"), np.c_[[1, 1, 2, 2, 3, 3]], np.eye(3).repeat(2, 0)])
def test_a_track_is_named_by_text_or_by_several_columns(tmp_path, ids):
    _, split = prepared(tmp_path, {"truth": np.ones(6), "id": ids}, track="id")
    assert split.score(Needs(("x",)), [[np.zeros(1)]] * 6).tracks["weight"].tolist() == [2, 2, 2]


def test_a_squeezed_output_is_scored(tmp_path):
    _, split = prepared(tmp_path, {"truth": np.arange(6.0)})
    assert split.score(Needs(("x",)), [[np.array(1.0)]] * 6).columns["mae"] == 11 / 6

from types import SimpleNamespace

import pytest
import torch

from bench.build.steps.learner import Learner
from bench.build.steps.train import Trainer
from bench.config.recipe import Recipe
from bench.tasks.trajectories.task import TrajectoryTask
from tests.trajectories.scenes import HISTORY, line, scene_of, split_of


class Drifter(torch.nn.Module):
    """Starts at the truth for one who stands still, and every step of training leads away."""

    def __init__(self):
        super().__init__()
        self.offset_m = torch.nn.Parameter(torch.zeros(1))

    def forward(self, history):
        return self.offset_m.expand(len(history), 2, 2)

    def loss(self, inputs, targets):
        return -self.offset_m.sum()


@pytest.mark.parametrize(("keep", "step"), [("best", 20), ("last", 60)])
def test_the_weights_kept_are_those_of_the_step_recorded(keep, step, tmp_path):
    split = split_of([scene_of(line((0, 0), (0, 0)))], tmp_path)
    learner = Learner(Drifter(), TrajectoryTask(split.dataset), HISTORY)
    job = SimpleNamespace(scratch=tmp_path, progress=lambda share: None)
    recipe = Recipe(steps=60, batch_size=4, keep=keep)
    record = Trainer(job, learner, None, split, split, recipe, seed=0).run([])
    errors = {point["step"]: point["val_error"] for point in record["curve"]}
    assert errors[20] < errors[40] < errors[60]
    assert record["best_step"] == step
    assert learner.model.offset_m.item() * 2**0.5 == pytest.approx(errors[step], rel=1e-4)

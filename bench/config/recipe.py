"""A suite's `train` and `int8` sections. Any key of either can be swept, as `train.steps`."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from bench.config.base import Argument, Choices, Section, Several


class Teacher(Section):
    model: str = "transformer-teacher"
    params: dict[str, Argument] = {}
    steps: PositiveInt | None = None
    """Default: as many as the student's."""
    learning_rate: PositiveFloat = 1e-3


class Recipe(Section):
    steps: PositiveInt = 1500
    seeds: Choices[NonNegativeInt] = (0,)
    batch_size: PositiveInt | None = None
    """Samples per step. Default: the task's."""
    learning_rate: PositiveFloat = 3e-3
    weight_decay: NonNegativeFloat = 0.01
    augment: bool = True
    """Flips and the like, as the task defines them."""
    input_noise_m: NonNegativeFloat = 0.0
    """Trajectories: the largest tracker noise added to observed positions while training."""
    noisy_share: float = Field(1.0, gt=0, le=1)
    """The share of samples that get that noise. The rest stay as recorded."""
    keep: Literal["best", "last"] = "best"
    """The checkpoint: the one with the lowest validation error, or that of the last step."""
    loss: str | None = None
    """`file.py:function` of (outputs, targets), in place of the model's or the task's."""
    distill: Literal["none", "outputs", "features"] = "none"
    distill_weight: NonNegativeFloat = 1.0
    """The teacher's weight at the first step. It falls to zero by the last."""
    teacher: Teacher = Teacher()
    qat_steps: NonNegativeInt = 0
    """Further steps with INT8 rounding simulated."""
    timeout_s: PositiveFloat = 900
    """A training step or an export that makes no progress for this long has hung."""


class Int8(Section):
    calibration_samples: PositiveInt | None = None
    """Drawn from the training split. Default: eight training batches."""
    calibration_slice: str | None = None
    """Calibrate on one slice only, as `light=day`."""
    float_modules: Several[str] | None = None
    """Module paths, with `*` wildcards, left in float. Default: the model's `float_modules()`."""

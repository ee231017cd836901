"""The one training loop. It never sees the test split."""

import copy
import itertools
import math
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

# Optimisers import this on first use. Here a worker pays for it once, not at every step.
import torch._dynamo
from torch import nn

from bench.build.fake_quant import simulate_int8
from bench.build.step import Job
from bench.build.steps.adapter import tensors
from bench.build.steps.distill import Distillation
from bench.build.steps.learner import Batch, Learner, seed_all
from bench.config.recipe import Recipe
from bench.errors import CaseError
from bench.files import whole
from bench.tasks.task import Split

_VALIDATIONS = 10
_FEWEST_STEPS_PER_VALIDATION = 20
_VALIDATION_BATCHES = 16
_FEWEST_VALIDATION_SAMPLES = 128
_PREPARE_BATCHES = 40
_QAT_RATE_SHARE = 0.1
# Validation error that fell by more than this over the last fifth of training had not settled.
_SETTLED_SHARE = 0.02


@dataclass
class Trainer:
    job: Job
    learner: Learner
    teacher: Learner | None
    train: Split
    val: Split | None
    recipe: Recipe
    seed: int

    def __post_init__(self) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.needs = self.learner.needs
        if self.teacher:
            both = dict.fromkeys([*self.needs.inputs, *self.teacher.needs.inputs])
            self.needs = replace(self.needs, inputs=tuple(both))
        self.size = self.recipe.batch_size or self.learner.task.train_batch_size(self.needs)

    def run(self, float_modules: Sequence[str]) -> dict[str, Any]:
        """Leave the model at the kept checkpoint, on the CPU, and give the training's record."""
        model, recipe = self.learner.model, self.recipe
        torch.set_flush_denormal(True)
        if prepare := self.learner.method("prepare"):
            batches = itertools.islice(self._batches((0, 0), "cpu"), _PREPARE_BATCHES)
            with torch.no_grad():
                prepare([(self.learner.arguments(inputs), targets) for inputs, targets in batches])
        if not any(parameter.requires_grad for parameter in model.parameters()):
            return {}
        model.to(self.device).eval()
        distillation = None
        if self.teacher:
            self.teacher.model.to(self.device)
            sample = next(self._batches((0, 0), self.device))[0]
            on_features = recipe.distill == "features"
            distillation = Distillation(self.learner, self.teacher, on_features, sample).to(
                self.device
            )

        curve = self._fit(1, recipe.steps, recipe.learning_rate, distillation)
        errors = [point["val_error"] for point in curve]
        still_improving = None
        if self.val and len(errors) >= 3:
            still_improving = min(errors[-2:]) < (1 - _SETTLED_SHARE) * min(errors[:-2])
        best_step = self._kept(curve)["step"]
        if recipe.qat_steps:
            with simulate_int8(model, float_modules):
                tuned = self._fit(2, recipe.qat_steps, recipe.learning_rate * _QAT_RATE_SHARE, None)
            tuned = [{**point, "step": point["step"] + recipe.steps} for point in tuned]
            curve, best_step = curve + tuned, self._kept(tuned)["step"]
        model.cpu()
        torch.set_flush_denormal(False)
        return {
            "curve": curve,
            "best_step": best_step,
            "still_improving": still_improving,
            "device": self.device,
        }

    def _fit(
        self, phase: int, steps: int, learning_rate: float, distillation: Distillation | None
    ) -> list[dict[str, Any]]:
        model, recipe = self.learner.model, self.recipe
        learnt = nn.ModuleList([model, *([distillation] if distillation else [])])
        parameters = [parameter for parameter in learnt.parameters() if parameter.requires_grad]
        optimiser = torch.optim.AdamW(parameters, weight_decay=recipe.weight_decay, fused=True)
        curve: list[dict[str, Any]] = []
        best = {}
        saved = self.job.scratch / f"phase{phase}.pt"
        # A power cut can leave it empty or short, and then training starts again.
        if zipfile.is_zipfile(saved):
            weights, moments, curve, best = torch.load(saved, self.device, weights_only=True)
            learnt.load_state_dict(weights)
            optimiser.load_state_dict(moments)

        parts = min(_VALIDATIONS, max(1, steps // _FEWEST_STEPS_PER_VALIDATION))
        for part in range(len(curve), parts):
            # Each part has seeds of its own, so a resumed run equals an undisturbed one.
            seed_all(int(np.random.default_rng([self.seed, phase, part]).integers(2**62)))
            span = range(steps * part // parts, steps * (part + 1) // parts)
            total = 0.0
            model.train()
            batches = self._batches((phase, part), self.device, recipe)
            for step, (inputs, targets) in zip(span, batches, strict=False):
                optimiser.param_groups[0]["lr"] = learning_rate * _one_cycle(step, steps)
                loss = self.learner.loss(inputs, targets)
                value = loss.item()
                if not math.isfinite(value):
                    raise CaseError(f"the loss became {value} at step {step + 1}")
                total += value
                if distillation:
                    weight = recipe.distill_weight * (1 - step / steps)
                    loss = loss + weight * distillation(inputs, targets)
                optimiser.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
                optimiser.step()
                done = step + (recipe.steps if phase == 2 else 0)
                self.job.progress(done / (recipe.steps + recipe.qat_steps))
            curve.append(
                {"step": span.stop, "train_loss": total / len(span), "val_error": self._validate()}
            )
            if self._kept(curve) is curve[-1]:
                best = copy.deepcopy(model.state_dict())
            with whole(saved) as partial:
                torch.save((learnt.state_dict(), optimiser.state_dict(), curve, best), partial)
        model.load_state_dict(best)
        model.eval()
        return curve

    def _kept(self, curve: list[dict[str, Any]]) -> dict[str, Any]:
        """With no validation split, the last."""
        errors = [point["val_error"] or 0 for point in curve]
        if self.recipe.keep == "last" or errors[-1] == min(errors):
            return curve[-1]
        return curve[errors.index(min(errors))]

    def _batches(
        self, stream: tuple[int, int], device: str, recipe: Recipe | None = None
    ) -> Iterator[tuple[Batch, Batch]]:
        rng = np.random.default_rng([*stream, self.seed])
        for inputs, targets in self.train.batches(self.needs, self.size, rng, recipe):
            yield tensors(inputs, device), tensors(targets, device)

    @torch.no_grad()
    def _validate(self) -> float | None:
        """On the same samples every time, and for every seed."""
        if self.val is None:
            return None
        self.learner.model.eval()
        batches = self.val.batches(self.learner.needs, self.size, np.random.default_rng(0))
        wanted = max(_VALIDATION_BATCHES, _FEWEST_VALIDATION_SAMPLES // self.size)
        # A training of a few steps is not to spend its time validating.
        count = min(wanted, max(1, self.recipe.steps // 10))
        errors = []
        for inputs, targets in itertools.islice(batches, count):
            outputs = self.learner.outputs(tensors(inputs, self.device))
            errors.append(self.learner.task.error([out.cpu().numpy() for out in outputs], targets))
        error = float(np.mean(errors))
        if not math.isfinite(error):
            raise CaseError(f"the validation error became {error}")
        return error


def _one_cycle(step: int, steps: int) -> float:
    """A share of the learning rate: up over the first tenth, then down along a cosine."""
    return min(1.0, 10 * (step + 1) / steps) * 0.5 * (1 + math.cos(math.pi * step / steps))

"""A model joined to its task: task tensors in, task outputs and a loss out."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bench.build.steps.adapter import Adapter, task_outputs
from bench.device.flat_model import unflatten
from bench.errors import CaseError
from bench.tasks.task import Needs, Task

Batch = Mapping[str, Tensor]


@dataclass(frozen=True)
class Learner:
    model: nn.Module
    task: Task
    needs: Needs
    adapter: Adapter | None = None
    users_loss: Callable[[Any, Batch], Tensor] | None = None

    def arguments(self, inputs: Batch) -> dict[str, Any]:
        """What the model's `forward` takes."""
        own = self._own(inputs)
        return unflatten(self.adapter.prepare(own)) if self.adapter else own

    def predict(self, inputs: Batch) -> Any:
        outputs = self.model(**self.arguments(inputs))
        return self.adapter.decode(outputs, self._own(inputs)) if self.adapter else outputs

    def outputs(self, inputs: Batch) -> list[Tensor]:
        return task_outputs(self.predict(inputs))

    def loss(self, inputs: Batch, targets: Batch) -> Tensor:
        if self.users_loss:
            loss = self.users_loss(self.predict(inputs), targets)
        elif own_loss := self.method("loss"):
            loss = own_loss(self.arguments(inputs), targets)
        else:
            return self.task.loss(self.outputs(inputs), dict(targets))
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            found = f"shape {list(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
            raise CaseError(f"the loss must be a tensor of one number, not {found}")
        return loss

    def method(self, name: str) -> Callable[..., Any] | None:
        """One of the optional methods. A submodule called `features` or `loss` is not one."""
        found = getattr(self.model, name, None)
        return found if callable(found) and not isinstance(found, nn.Module) else None

    def _own(self, inputs: Batch) -> dict[str, Tensor]:
        return {name: inputs[name] for name in self.needs.inputs}


def seed_all(seed: int) -> None:
    """Models draw from all three, as for teacher forcing or k-means anchors."""
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)

"""A user's adapter, which stands between a task's tensors and a model with other habits."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.device.flat_model import flat_outputs, flatten, leaves, unflatten
from bench.errors import CaseError
from bench.tasks.task import Needs, Outputs, Task, Tensors


class Adapter:
    """`prepare(history, ...)` gives the model's arguments as a dict, and its own argument names
    choose the task's inputs. `decode(outputs, inputs)`, if there is one, gives the task's form.
    """

    def __init__(self, users_class: Callable[[], Any]) -> None:
        self.own = users_class()
        if not hasattr(self.own, "prepare"):
            raise CaseError(f"the adapter {type(self.own).__name__} has no `prepare` method")

    def needs(self, task: Task) -> Needs:
        return needs_of(self.own, self.own.prepare, task)

    def prepare(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        # Copies, since it may scale them in place and `decode` is given them too.
        prepared = self.own.prepare(**{name: value.clone() for name, value in inputs.items()})
        if not isinstance(prepared, Mapping):
            raise CaseError("an adapter's `prepare` must return a dict of the model's arguments")
        for name, value in leaves(prepared).items():
            if not isinstance(value, Tensor | None):
                raise CaseError(
                    f"the adapter's `prepare` gave '{name}' as {type(value).__name__}, but only "
                    "tensors reach the model. Make it one, or a constructor argument"
                )
        return flatten(prepared)

    def decode(self, outputs: Any, inputs: Mapping[str, Tensor]) -> Any:
        if not hasattr(self.own, "decode"):
            return outputs
        # In plain dicts and tuples, as scoring will give them, so that a misfit wastes no training.
        return self.own.decode(unflatten(flat_outputs(outputs)), inputs)

    @torch.no_grad()
    def prepare_arrays(self, inputs: Tensors) -> Tensors:
        return {name: value.numpy() for name, value in self.prepare(tensors(inputs)).items()}

    @torch.no_grad()
    def decode_arrays(self, outputs: Tensors, inputs: Tensors, nested: bool) -> Outputs:
        """`nested` outputs are named as `flatten` names them; others as an ONNX file does."""
        if not hasattr(self.own, "decode"):
            return list(outputs.values())
        given, asked = tensors(outputs), tensors(inputs)
        # `decode` may use what `prepare` kept of this call, such as its scale or rotation.
        self.prepare(asked)
        decoded = self.own.decode(unflatten(given) if nested or "" in given else given, asked)
        return [value.numpy() for value in task_outputs(decoded)]


def task_outputs(result: Any) -> list[Tensor]:
    """The prediction comes first. A dict's order is chance, so there its shape must tell."""
    flat = flat_outputs(result)
    outputs = list(flat.values())
    alike = [repr(name) for name, value in flat.items() if value.shape == outputs[0].shape]
    if isinstance(result, Mapping) and len(alike) > 1:
        raise CaseError(
            f"the outputs {' and '.join(alike)} have the same shape. "
            "Give an `adapter` whose `decode` returns the one to score"
        )
    return outputs


def tensors(arrays: Tensors, device: str = "cpu") -> dict[str, Tensor]:
    return {
        name: torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device)
        for name, array in arrays.items()
    }


def needs_of(owner: object, function: Callable[..., Any], task: Task) -> Needs:
    """What a model or an adapter asks for: its `input_names`, or else its function's arguments."""
    names = getattr(owner, "input_names", None) or [
        parameter.name
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        and (parameter.default is parameter.empty or parameter.name in task.input_names)
    ]
    # Outside images the name means something else, such as a recurrent layer's width.
    size = getattr(owner, "input_size", None) if task.pixel_inputs else None
    if size is not None and np.shape(size) != (2,):
        raise CaseError(
            f"`input_size` must be [width, height], not {size}. "
            "To sweep it, list the pairs, as in [[160, 96], [320, 160]]"
        )
    return task.needs(names, None if size is None else (int(size[0]), int(size[1])))

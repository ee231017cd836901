"""A torch model as a function of flat, named tensors: the form that is exported and timed."""

import json
from pathlib import Path
from typing import Any, Dict, Mapping, Sequence, Tuple

import torch

from bench.device.user_code import construct


def leaves(value: Any, name: str = "") -> Dict[str, Any]:
    """What nested dicts, tuples and lists hold, under names like `batch.history` or `0`."""
    # In order of cost, since the torch runtime's latency includes this.
    if isinstance(value, (tuple, list)):
        items = list(enumerate(value))
    elif not isinstance(value, torch.Tensor) and isinstance(value, Mapping):
        items = list(value.items())
    else:
        return {name: value}
    flat: Dict[str, Any] = {}
    for key, item in items:
        flat.update(leaves(item, f"{name}.{key}" if name else str(key)))
    return flat


def flatten(value: Any) -> Dict[str, Any]:
    """The leaves that are tensors."""
    return {name: leaf for name, leaf in leaves(value).items() if isinstance(leaf, torch.Tensor)}


def flat_outputs(result: Any) -> Dict[str, Any]:
    outputs = flatten(result)
    if not outputs:
        kind = type(result).__name__
        raise TypeError(f"the model gave a {kind}: return tensors, alone or in tuples or dicts")
    return outputs


def unflatten(flat: Mapping[str, Any]) -> Any:
    """The inverse of `flatten`. Lists come back as tuples, with None for what was no tensor."""
    if "" in flat:
        return flat[""]
    groups: Dict[str, Dict[str, Any]] = {}
    for name, value in flat.items():
        head, _, rest = name.partition(".")
        groups.setdefault(head, {})[rest] = value
    if all(head.isdigit() for head in groups):
        items = {int(head): unflatten(group) for head, group in groups.items()}
        return tuple(items.get(place) for place in range(max(items, default=-1) + 1))
    return {head: unflatten(group) for head, group in groups.items()}


class FlatModel(torch.nn.Module):
    """Takes `input_names` in order, and returns a tuple of tensors."""

    def __init__(
        self, model: torch.nn.Module, input_names: Sequence[str], by_keyword: bool
    ) -> None:
        super().__init__()
        self.model = model
        self.input_names = list(input_names)
        self.by_keyword = by_keyword
        self._nested = any("." in name for name in input_names)

    def forward(self, *tensors: torch.Tensor) -> Tuple[torch.Tensor, ...]:
        if self.by_keyword:
            named = dict(zip(self.input_names, tensors))
            result = self.model(**(unflatten(named) if self._nested else named))
        else:
            result = self.model(*tensors)
        return tuple(flat_outputs(result).values())


def load_bundle(folder: Path) -> FlatModel:
    """The model in a folder of `model.json`, `weights.pt` and `source/`, ready to run."""
    record = json.loads((folder / "model.json").read_text(encoding="utf-8"))
    model = construct(record["reference"], folder / "source", record["params"])
    model.load_state_dict(torch.load(folder / "weights.pt", map_location="cpu", weights_only=True))
    # The wrapper's `eval` would pass over one that the model overrides.
    model.eval()
    return FlatModel(model, record["inputs"], record["by_keyword"]).eval()

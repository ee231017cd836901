"""Loading checkpoints as people save them, without running any pickled code."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from bench.device.flat_model import flatten
from bench.errors import CaseError


def load_weights(model: torch.nn.Module, path: Path) -> None:
    saved = {name.replace("_orig_mod.", ""): value for name, value in flatten(_read(path)).items()}
    if not saved:
        raise CaseError(
            f"{path.name} holds no state dict: save `model.state_dict()`, not the model"
        )
    own = model.state_dict()
    # BatchNorm's counter is absent from older checkpoints, and changes no output.
    needed = {name: own[name] for name in own if not name.endswith("num_batches_tracked")}
    prefix = _prefix(saved, needed, path)
    state = {name.removeprefix(prefix): saved[name] for name in saved if name.startswith(prefix)}
    # safetensors keeps one name of tensors that are tied.
    filled = {own[name].data_ptr() for name in state if name in own}
    problems = {
        "missing": [
            name for name in needed if name not in state and own[name].data_ptr() not in filled
        ],
        "unexpected": [name for name in state if name not in own],
        "of another shape": [
            f"{name} ({list(state[name].shape)}, the model has {list(own[name].shape)})"
            for name in own
            if name in state and state[name].shape != own[name].shape
        ],
    }
    if any(problems.values()):
        told = "; ".join(f"{kind}: {_some(names)}" for kind, names in problems.items() if names)
        raise CaseError(f"{path.name} does not fit the model. Keys {told}")
    model.load_state_dict(state, strict=False)


def _read(path: Path) -> Any:
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        # Trainers pickle their settings beside the weights. Each such class loads as a blank.
        names = (
            torch.serialization.get_unsafe_globals_in_checkpoint(path)
            if zipfile.is_zipfile(path)
            else []
        )
        with torch.serialization.safe_globals([(_blank(name), name) for name in names]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, ValueError) as error:
        raise CaseError(
            f"{path.name} is neither safetensors nor a state dict that loads without running code"
        ) from error


def _blank(name: str) -> type:
    def ignore(*_: object, **__: object) -> None:
        return

    # torch puts items only into the plain containers, so those stand for their kin.
    if name.lower().endswith(("dict", "cfgnode")):
        return type("Blank", (), {"__new__": lambda *_: OrderedDict()})
    if name == "collections.deque":
        return type("Blank", (), {"__new__": lambda *_: []})
    return type("Blank", (), {"__init__": ignore, "__setstate__": ignore})


def _prefix(saved: Collection[str], own: Mapping[str, Any], path: Path) -> str:
    """What wrappers have put before the model's keys, such as `state_dict.model.module.`."""
    counts: dict[str, int] = {}
    for name in saved:
        starts = [0, *(at + 1 for at, letter in enumerate(name) if letter == ".")]
        for start in starts:
            if name[start:] in own:
                counts[name[:start]] = counts.get(name[:start], 0) + 1
    best = [prefix for prefix, count in counts.items() if count == max(counts.values())]
    # Tied tensors are saved under one name or under all.
    if len(best) > 1 and counts[best[0]] >= len({value.data_ptr() for value in own.values()}):
        raise CaseError(f"{path.name} holds the model twice, under {_some(best)}: save just one")
    return best[0] if best else ""


def _some(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")

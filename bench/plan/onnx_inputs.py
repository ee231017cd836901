"""What an ONNX file's declared inputs mean for its cases."""

from pathlib import Path
from typing import Any

from bench.config.suite import Input, ModelEntry
from bench.errors import UserError, unknown
from bench.plan.datasets import Data


def onnx_inputs(
    path: Path, entry: ModelEntry, data: Data | None
) -> tuple[dict[str, Input], int | None]:
    """The inputs to feed a file with no dataset, and its batch size if that is fixed."""
    from bench.graph.adopt import graph_inputs

    declared = {found.name: found for found in graph_inputs(path)}
    if not declared:
        raise UserError(f"{path.name} has no inputs.")
    first = next(iter(declared.values())).shape
    fixed_batch = first[0] if first and isinstance(first[0], int) else None
    if data:
        # [1, agents, ...] is one scene of any size, and no batch of 1. An adapter hides the names.
        by_scene = entry.adapter or any(name.startswith("scene_") for name in declared)
        is_open = fixed_batch == 1 and len(first) > 1 and not isinstance(first[1], int)
        takes_any = data.task.default_batch == "scene" and by_scene and is_open
        return {}, None if takes_any else fixed_batch
    given = entry.inputs or {}
    for name in given:
        if name not in declared:
            raise UserError(f"`inputs`: {unknown('input', name, declared)}")
    inputs = {}
    for name, found in declared.items():
        shape = [
            1 if axis == 0 and not isinstance(n, int) else n for axis, n in enumerate(found.shape)
        ]
        if name in given:
            shape = list(given[name].shape)
        elif not all(isinstance(size, int) for size in shape):
            raise UserError(
                f"input '{name}' has open sizes {shape}: give its shape under `inputs`."
            )
        fields: dict[str, Any] = {"shape": tuple(shape), "dtype": found.dtype.name}
        inputs[name] = Input.model_construct(**fields)
    return inputs, fixed_batch

"""One entry of a suite's `models`, with every name in it found and checked."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.config.document import Document, Place
from bench.config.names import entry_name
from bench.config.recipe import Int8, Recipe, Teacher
from bench.config.suite import Input, ModelEntry, Suite
from bench.errors import UserError, unknown
from bench.plan.code import BUILT_INS, Code, existing_file, find_code, find_model
from bench.plan.datasets import Data
from bench.plan.onnx_inputs import onnx_inputs

MOST_INPUT_BYTES = 1 << 30
# Axes that set a key of the training or quantisation recipe, and not a constructor argument.
RECIPE_AXES = (
    *(f"train.{key}" for key in Recipe.model_fields if key not in ("seeds", "teacher")),
    *(f"train.teacher.{key}" for key in Teacher.model_fields),
    *(f"int8.{key}" for key in Int8.model_fields),
)


@dataclass(frozen=True, eq=False)
class Family:
    name: str
    entry: ModelEntry
    place: Place
    model: Code | Path
    """A path is an ONNX file."""
    adapter: Code | None
    data: Data | None
    inputs: Mapping[str, Input]
    """What a model with no dataset is fed."""
    fixed_batch: int | None
    """The one batch size that an ONNX file takes, if it takes only one."""
    recipes: dict[str, dict[str, Any]]
    """The suite's `train` and `int8`, with the entry's changes."""

    @property
    def is_reference(self) -> bool:
        return self.entry.model in BUILT_INS and BUILT_INS[self.entry.model].is_reference


def resolve_family(
    document: Document, suite: Suite, entry: ModelEntry, place: Place, data: Data | None
) -> Family:
    def refuse(key: str, message: str) -> UserError:
        return document.error((*place, key), message)

    if data and entry.inputs:
        raise refuse("inputs", "a model takes its inputs from a `dataset` or `inputs`, not both.")
    if entry.adapter and not data:
        raise refuse("adapter", "an adapter needs a `dataset` to prepare inputs from.")

    folder, inputs, fixed_batch = document.folder, entry.inputs or {}, None
    model: Code | Path
    if entry.model.lower().endswith(".onnx"):
        model = document.at((*place, "model"), existing_file, entry.model, folder)
        if entry.weights:
            raise refuse("weights", "an ONNX file holds its own weights.")
        inputs, fixed_batch = document.at((*place, "model"), onnx_inputs, model, entry, data)
    else:
        model = document.at((*place, "model"), find_model, entry.model, folder, entry.files)
        if not data and not inputs:
            raise refuse("model", "with no `dataset`, give `inputs`, as in {x: [1, 8, 2]}.")
    for name, spec in inputs.items():
        check_size(document, (*place, "inputs", name), spec)
    for key, value, spot in _arguments(entry):
        if problem := argument_problem(model, key, value, is_axis=spot[0] != "params"):
            raise document.error((*place, *spot), problem)

    adapter = None
    if entry.adapter:
        adapter = document.at((*place, "adapter"), find_code, entry.adapter, folder, entry.files)
    recipes = {
        key: getattr(suite, key).model_dump(exclude_unset=True)
        | getattr(entry, key).model_dump(exclude_unset=True)
        for key in ("train", "int8")
    }
    name = entry_name(entry.model, entry.label)
    return Family(name, entry, place, model, adapter, data, inputs, fixed_batch, recipes)


def check_size(document: Document, place: Place, spec: Input) -> None:
    size_bytes = math.prod(spec.shape) * np.dtype(spec.dtype).itemsize
    if size_bytes > MOST_INPUT_BYTES:
        message = (
            f"shape {list(spec.shape)} takes {size_bytes / 2**30:,.1f} GiB; the limit is 1 GiB."
        )
        raise document.error(place, message)


def _arguments(entry: ModelEntry) -> Iterator[tuple[str, Any, Place]]:
    for key, value in entry.params.items():
        yield key, value, ("params", key)
    for key, values in entry.sweep.items():
        yield from ((key, value, ("sweep", key)) for value in values)
    for index, variant in enumerate(entry.variants):
        yield from ((key, value, ("variants", index, key)) for key, value in variant.items())


def argument_problem(model: Code | Path, key: str, value: Any, is_axis: bool) -> str | None:
    if is_axis and key in RECIPE_AXES:
        return None
    known = model.signature.choices if isinstance(model, Code) else {}
    if key not in known:
        if isinstance(model, Code) and model.signature.takes_any and key.isidentifier():
            return None
        if is_axis:
            recipe_like = "." in key or any(axis.endswith(f".{key}") for axis in RECIPE_AXES)
            return unknown("axis", key, RECIPE_AXES if recipe_like else known)
        return unknown("argument", key, known)
    choices = known[key]
    if choices is not None and value not in choices:
        return unknown(key, value, map(str, choices))
    return None

"""A variant: a model with values for its axes."""

import copy
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from bench.config.document import Document
from bench.config.names import spell, variant_name
from bench.config.recipe import Int8, Recipe
from bench.errors import UserError, unknown
from bench.plan.code import Code, existing_file, find_code, find_model
from bench.plan.family import RECIPE_AXES, Family, argument_problem

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


@dataclass(frozen=True, eq=False)
class Variant:
    family: Family
    name: str
    axes: Mapping[str, Any]
    params: Mapping[str, Any]
    recipe: Recipe
    int8: Int8
    loss: Code | None
    teacher: Code | None
    role: str | None
    """`baseline` for the incumbent, `reference` for the velocity models."""
    fold_params: Mapping[str | None, Mapping[str, Any]] = field(default_factory=dict)
    """Arguments that were chosen on each fold's own validation split."""

    @property
    def is_scored(self) -> bool:
        return self.family.data is not None and self.family.entry.weights != "random"

    @property
    def is_trained(self) -> bool:
        own = self.family.entry.weights is None and isinstance(self.family.model, Code)
        return self.is_scored and own and not self.family.is_reference

    @property
    def folds(self) -> tuple[str | None, ...]:
        return self.family.data.folds if self.family.data and self.is_scored else (None,)

    @property
    def seeds(self) -> tuple[int, ...]:
        """One is enough where the seed changes nothing."""
        matters = self.is_trained or "{seed}" in (self.family.entry.weights or "")
        return self.recipe.seeds if matters else self.recipe.seeds[:1]

    @property
    def folds_share_a_checkpoint(self) -> bool:
        weights = self.family.entry.weights
        return len(self.folds) > 1 and weights is not None and "{fold}" not in weights

    def checkpoint(self, folder: Path, fold: str | None, seed: int) -> Path | None:
        pattern = self.family.entry.weights
        if pattern is None or pattern == "random":
            return None
        values = {**self.params, **self.axes, "fold": fold, "seed": seed}

        def fill(match: re.Match[str]) -> str:
            if match[1] not in values:
                raise UserError(unknown("placeholder", match[1], values))
            return spell(values[match[1]])

        return existing_file(_PLACEHOLDER.sub(fill, pattern), folder)


def variants(document: Document, family: Family) -> Iterator[Variant]:
    entry, place = family.entry, family.place
    find_loss = cache(lambda name: find_code(name, document.folder, entry.files))
    find_teacher = cache(lambda name: find_model(name, document.folder, entry.files))
    reference = "reference" if family.is_reference else None
    for listed, swept in itertools.product(
        entry.variants, itertools.product(*entry.sweep.values())
    ):
        if twice := set(listed) & set(entry.sweep):
            raise document.error((*place, "sweep", twice.pop()), "it is under `variants` too.")
        axes = {**listed, **dict(zip(entry.sweep, swept, strict=True))}
        sections = copy.deepcopy(family.recipes)
        for axis in set(axes) & set(RECIPE_AXES):
            *path, key = axis.split(".")
            section: dict[str, Any] = sections
            for part in path:
                section = section.setdefault(part, {})
            section[key] = axes[axis]
        recipe = document.parse(Recipe, sections["train"], (*place, "train"))
        loss = teacher = None
        if recipe.loss:
            loss = document.at((*place, "train", "loss"), find_loss, recipe.loss)
        if recipe.distill != "none":
            where = (*place, "train", "teacher")
            teacher = document.at(where, find_teacher, recipe.teacher.model)
            for key, value in recipe.teacher.params.items():
                if problem := argument_problem(teacher, key, value, is_axis=False):
                    raise document.error((*where, "params", key), problem)
        yield Variant(
            family=family,
            name=variant_name(family.name, axes),
            axes=axes,
            params=entry.params | {key: axes[key] for key in axes if key not in RECIPE_AXES},
            recipe=recipe,
            int8=document.parse(Int8, sections["int8"], (*place, "int8")),
            loss=loss,
            teacher=teacher,
            role="baseline" if entry.baseline else reference,
        )

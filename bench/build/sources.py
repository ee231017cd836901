"""The steps that give a case its data and its model."""

import os
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from bench.build import kinds
from bench.build.builder import Builder
from bench.build.step import Step, plain
from bench.cache.digest import digest
from bench.cache.store import Entry
from bench.config.recipe import Recipe
from bench.data.dataset import SplitName
from bench.data.supplied import Globbed
from bench.plan.case import Case
from bench.plan.code import Code
from bench.plan.datasets import Data
from bench.plan.variant import Variant


class Sources:
    def __init__(self, builder: Builder, folder: Path) -> None:
        self.builder = builder
        self._folder = folder
        self.trained: Mapping[str, Entry] = {}
        """Models by their `weights_key`, to use in place of training."""
        self._files = cache(lambda data: data.dataset.files())
        self.content = cache(self._content)
        self.split = cache(self._split)
        self.training_data = cache(self._training_data)

    def _content(self, data: Data) -> str:
        """Finds or downloads the dataset's files, and hashes them."""
        return self.builder.cache.content_digest(self._files(data))

    def _training_data(self, data: Data) -> str:
        """What a dataset's splits are made from, the same on any machine and in any folder."""
        dataset = data.dataset
        # The files come split by split, so their numbers say which belongs to which.
        counts = list(map(len, dataset.by_split().values())) if isinstance(dataset, Globbed) else []
        return digest([self.content(data), counts, data.reader and data.reader.digest])

    def _split(self, data: Data, fold: str, split: SplitName) -> Entry:
        # Here paths do count: they say which file belongs to which split.
        options = data.dataset.model_dump(mode="json", exclude={"folds"})
        content = digest([self.content(data), options, list(map(str, self._files(data)))])
        settings = {"task": data.task, "fold": fold, "split": split, "content": content}
        title = f"{data.label} {fold} {split}"
        return self.builder.make(Step(kinds.DATA, title, self.code(reader=data.reader), settings))

    def code(self, **named: Code | None) -> dict[str, Entry]:
        return {name: self.builder.code(code) for name, code in named.items() if code}

    def onnx_file(self, path: Path) -> Entry:
        from bench.graph.adopt import external_files

        return self.builder.files([path, *external_files(path)])

    def model(self, case: Case) -> Entry:
        """A folder with `model.json`; for a torch model, the whole bundle."""
        variant, family = case.variant, case.variant.family
        data = family.data
        inputs = self.code(adapter=family.adapter)
        settings: dict[str, Any] = {"task": data.task if data else None}
        timeout_s = variant.recipe.timeout_s
        if isinstance(family.model, Path):
            inputs["file"] = self.onnx_file(family.model)
            settings["name"] = family.model.name
            return self.builder.make(
                Step(kinds.DESCRIBE, variant.name, inputs, settings, timeout_s)
            )

        inputs |= self.code(code=family.model)
        params = {**variant.params, **variant.fold_params.get(case.fold, {})}
        settings |= {"params": params, "seed": case.seed}
        if named := list(_files_named(params, relative=not family.model.files)):
            settings["named_files"] = self.builder.cache.content_digest(named)
        if variant.is_trained:
            if self.trained:
                return self.trained[weights_key(variant, case.fold, case.seed)]
            return self._train(case, inputs, settings)
        if checkpoint := variant.checkpoint(self._folder, case.fold, case.seed):
            inputs["checkpoint"] = self.builder.files([checkpoint])
        if data:
            inputs["test"] = self.split(data, case.fold or data.folds[0], "test")
        else:
            settings["input_names"] = list(family.inputs)
        return self.builder.make(Step(kinds.CONSTRUCT, variant.name, inputs, settings, timeout_s))

    def _train(self, case: Case, inputs: dict[str, Entry], settings: dict[str, Any]) -> Entry:
        variant, data = case.variant, case.variant.family.data
        assert data is not None and case.fold is not None
        splits = {
            str(split): self.split(data, case.fold, split)
            for split in data.dataset.splits()
            if split != "test"
        }

        def train(name: str, inputs: dict[str, Entry], recipe: Recipe, **more: Any) -> Entry:
            title = f"{name}, {data.label} {case.fold}, seed {case.seed}"
            changed = {**settings, "recipe": recipe, **more}
            return self.builder.make(
                Step(kinds.TRAIN, title, inputs | splits, changed, recipe.timeout_s)
            )

        recipe = variant.recipe
        if variant.teacher:
            teacher = recipe.teacher
            shared = {"modes"} & set(variant.params) & set(variant.teacher.signature.choices)
            own_recipe = Recipe(
                steps=teacher.steps or recipe.steps,
                learning_rate=teacher.learning_rate,
                **recipe.model_dump(
                    include={"batch_size", "augment", "input_noise_m", "noisy_share", "timeout_s"}
                ),
            )
            params = {name: variant.params[name] for name in shared} | teacher.params
            code = self.code(code=variant.teacher)
            inputs = {**inputs, "teacher": train(teacher.model, code, own_recipe, params=params)}
        inputs |= self.code(loss=variant.loss)
        return train(variant.name, inputs, recipe, float_modules=_float_in_training(variant))


def _files_named(value: Any, relative: bool) -> Iterator[Path]:
    """The files that constructor arguments name outside the copy that the code runs in."""
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _files_named(item, relative)
    elif isinstance(value, str):
        # Unlike `Path`'s, these take any text, such as one too long for a name.
        path = os.path.expanduser(value)  # noqa: PTH111
        if (relative or Path(path).is_absolute()) and os.path.isfile(path):  # noqa: PTH113
            yield Path(path)


def _float_in_training(variant: Variant) -> tuple[str, ...] | None:
    return variant.int8.float_modules if variant.recipe.qat_steps else None


def weights_key(variant: Variant, fold: str | None, seed: int) -> str:
    """What a training was asked to do, apart from the machine and libraries that did it."""
    family = variant.family
    code = (family.model, family.adapter, variant.loss, variant.teacher)
    params, task = dict(sorted(variant.params.items())), family.data and family.data.task
    asked = [task, params, variant.recipe, _float_in_training(variant)]
    return digest([[c.digest for c in code if isinstance(c, Code)], plain(asked), fold, seed])

"""Constructing a model, and training or loading it, into the bundle that `load_bundle` reads."""

import copy
import inspect
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch
from safetensors.torch import save_file

from bench.build.step import Job
from bench.build.steps.adapter import Adapter, needs_of, tensors
from bench.build.steps.checkpoint import load_weights
from bench.build.steps.data import open_split
from bench.build.steps.learner import Learner, seed_all
from bench.config.recipe import Recipe
from bench.device import user_code
from bench.device.flat_model import flatten, load_bundle, unflatten
from bench.errors import CaseError
from bench.files import read_json, write_json
from bench.tasks.task import Needs, Task


def construct(
    job: Job,
    params: Mapping[str, Any],
    seed: int,
    task: Task | None,
    input_names: Sequence[str] = (),
    recipe: Recipe | None = None,
    float_modules: Sequence[str] | None = None,
    named_files: str | None = None,
) -> None:
    """With a recipe it trains; with a `checkpoint` input it loads; else it stays as constructed.

    `named_files` stands for the files that `params` name. It is recorded so that every later
    step, which constructs the model again, is redone with them.
    """
    teacher = _teacher(job, task) if task and "teacher" in job.inputs else None
    code = read_json(job.inputs["code"] / "code.json")
    offered = task.model_arguments() if task else {}
    named = inspect.signature(job.code("code")).parameters
    params = {**{name: offered[name] for name in offered if name in named}, **params}
    seed_all(seed)
    model = user_code.construct(code["reference"], job.inputs["code"] / "source", params)
    if not isinstance(model, torch.nn.Module):
        raise CaseError(f"it gave a {type(model).__name__}, not a torch.nn.Module")
    if "checkpoint" in job.inputs:
        load_weights(model, next(job.inputs["checkpoint"].iterdir()))
    own_float_modules = list(getattr(model, "float_modules", list)())
    record = {**code, "params": params, "float_modules": own_float_modules}
    if named_files:
        record["named_files"] = named_files

    if task is None:
        by_keyword = set(input_names) <= set(inspect.signature(model.forward).parameters)
        _save(job, model, record | {"inputs": list(input_names), "by_keyword": by_keyword})
        return
    learner = _learner(job, model, task)
    if recipe:
        val = open_split(job, task, "val") if "val" in job.inputs else None
        from bench.build.steps.train import Trainer

        trainer = Trainer(job, learner, teacher, open_split(job, task, "train"), val, recipe, seed)
        record["training"] = trainer.run(
            own_float_modules if float_modules is None else float_modules
        )
        state = {name: value.contiguous().clone() for name, value in model.state_dict().items()}
        save_file(state, job.out / "weights.safetensors")

    split = open_split(job, task, "train" if recipe else "test")
    sample = tensors(split.timing_calls(learner.needs, task.default_batch, 1)[0])
    arguments = flatten(learner.arguments(sample))
    model.eval()
    with torch.no_grad():
        # A copy, since a model may write to its inputs.
        outputs = flatten(model(**unflatten(copy.deepcopy(arguments))))
        if recipe or "checkpoint" in job.inputs:
            # What cannot be scored then shows before anything is exported or timed.
            learner.outputs(copy.deepcopy(sample))
    record |= {"inputs": list(arguments), "by_keyword": True, "outputs": list(outputs)}
    _save(job, model, record | {"needs": asdict(learner.needs)})
    _check_reloaded(job, list(arguments.values()), list(outputs.values()))


def _learner(job: Job, model: torch.nn.Module, task: Task) -> Learner:
    adapter = Adapter(job.code("adapter")) if "adapter" in job.inputs else None
    needs = adapter.needs(task) if adapter else needs_of(model, model.forward, task)
    return Learner(model, task, needs, adapter, job.code("loss") if "loss" in job.inputs else None)


def _teacher(job: Job, task: Task) -> Learner:
    needs = Needs.from_json(read_json(job.inputs["teacher"] / "model.json")["needs"])
    return Learner(load_bundle(job.inputs["teacher"]).model, task, needs)


def _save(job: Job, model: torch.nn.Module, record: dict[str, Any]) -> None:
    for name, value in model.state_dict().items():
        if value.is_floating_point() and value.isnan().any():
            raise CaseError(f"the weights hold NaN, in {name}")
    if (job.inputs["code"] / "source").exists():
        shutil.copytree(job.inputs["code"] / "source", job.out / "source")
    torch.save(dict(model.state_dict()), job.out / "weights.pt")
    count = sum(parameter.numel() for parameter in model.parameters())
    size_bytes = sum(value.nbytes for value in model.state_dict().values())
    write_json(
        job.out / "model.json", record | {"parameter_count": count, "weights_bytes": size_bytes}
    )


@torch.no_grad()
def _check_reloaded(job: Job, inputs: list[torch.Tensor], expected: list[torch.Tensor]) -> None:
    """Everything later starts from the saved weights, so they must be the whole model."""
    for found, wanted in zip(load_bundle(job.out)(*inputs), expected, strict=True):
        if not torch.allclose(found, wanted, rtol=1e-4, atol=1e-4, equal_nan=True):
            raise CaseError(
                "rebuilt from its state dict it gives other outputs: it draws random numbers, or "
                "keeps something that it learnt outside its parameters and buffers"
            )

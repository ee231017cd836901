"""`run.json`: what was asked for, on what data, on which machines."""

from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from bench.cache.digest import versions
from bench.plan.datasets import Data
from bench.plan.plan import Plan

_LIBRARIES = ("torch", "onnx", "onnxruntime", "numpy", "fvcore")


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def run_record(plan: Plan, command: str) -> dict[str, Any]:
    return {
        "name": plan.name,
        "command": without_home(command),
        "started": now(),
        "edgebench": versions(["edgebench"]).get("edgebench"),
        "libraries": versions(_LIBRARIES),
        "suite": portable(plan.suite, plan),
        "measure": portable(plan.suite.measure, plan),
        "metric_sha256": plan.metric and plan.metric.digest,
        "objectives": plan.objectives,
        "budgets": plan.budgets,
        "datasets": {},
        "machines": {},
    }


def dataset_record(plan: Plan, data: Data, facts: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "task": data.dataset.task,
        "data_source": data.dataset.data_source,
        "selected_on": "validation" if "val" in data.dataset.splits() else "test",
        "options": portable(data.dataset, plan),
        "folds": facts,
    }


def portable(value: Any, plan: Plan) -> Any:
    """As JSON without home paths, since runs and their pages are passed around."""
    if isinstance(value, BaseModel):
        return portable(value.model_dump(mode="json"), plan)
    if isinstance(value, Mapping):
        return {key: portable(item, plan) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [portable(item, plan) for item in value]
    if isinstance(value, str):
        if plan.document.folder.parent != plan.document.folder:
            value = value.removeprefix(f"{plan.document.folder}/")
        return without_home(value)
    return value


def without_home(text: str) -> str:
    return text.replace(f"{Path.home()}/", "~/")

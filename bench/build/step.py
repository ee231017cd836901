"""One cached piece of work, in a form that can be sent to another process or machine."""

import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, is_dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from pydantic import BaseModel

from bench.cache.digest import code_digest, digest, versions
from bench.cache.store import Entry
from bench.device.user_code import load_object
from bench.files import read_json
from bench.tasks.task import Task

# The folder of a data step's result that its task writes and opens.
PREPARED = "split"
# The inputs that hold a user's code. The first that a step has gives its working folder.
# A reader stays where it is, since what it opens is noted.
_CODE = ("code", "model", "adapter", "metric")


@dataclass(frozen=True)
class Kind:
    name: str
    function: str
    """`module:function`, called with a `Job` and the step's settings."""
    code: tuple[str, ...]
    """The harness's files that can change the result."""
    libraries: tuple[str, ...]
    travels: bool = False
    """It is heavy enough to send to a cluster, and reads nothing but its inputs."""
    preload: str | None = None
    """A further module that a worker should import once, and not anew in every step."""


@dataclass(frozen=True)
class Step:
    kind: Kind
    title: str
    inputs: Mapping[str, Entry]
    settings: Mapping[str, Any] = field(default_factory=dict)
    timeout_s: float | None = None
    """How long it may go without reporting progress."""

    @cached_property
    def key(self) -> str:
        inputs = {name: entry.digest for name, entry in self.inputs.items()}
        return digest([self.kind.function, self.environment(), inputs, plain(self.settings)])[:32]

    def environment(self) -> dict[str, str]:
        code = digest([code_digest(pattern) for pattern in self.kind.code])
        return {"EdgeBench's code": code[:12], **versions(self.kind.libraries)}

    def run(self, out: Path, scratch: Path, progress: Callable[[float], None]) -> None:
        inputs = {name: entry.folder for name, entry in self.inputs.items()}
        # A relative path then finds only files that the key covers, whenever it is opened.
        copies = (inputs[name] / "source" for name in _CODE if name in inputs)
        if copy := next(filter(Path.is_dir, copies), None):
            os.chdir(copy)
        resolve_name(self.kind.function)(Job(inputs, out, scratch, progress), **self.settings)


@dataclass(frozen=True)
class Job:
    inputs: Mapping[str, Path]
    out: Path
    scratch: Path
    """Still there if the step is run again after a kill."""
    progress: Callable[[float], None]
    """Takes the share that is done."""

    def code(self, name: str) -> Any:
        """The Python object in an input that holds a user's code."""
        folder = self.inputs[name]
        return load_object(read_json(folder / "code.json")["reference"], folder / "source")


def plain(value: Any) -> Any:
    """Settings as JSON. Paths count for nothing: what is read from them is keyed by content."""
    if isinstance(value, Task):
        return plain(value.dataset.model_dump(exclude={"folds"}))
    if isinstance(value, BaseModel):
        return plain(value.model_dump(exclude={"seeds", "timeout_s"}))
    if is_dataclass(value) and not isinstance(value, type):
        return plain(asdict(value))
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, Path) else value

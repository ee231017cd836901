"""Preparing a split."""

import os
import sys
from pathlib import Path
from typing import Any

from bench.build.step import PREPARED, Job
from bench.cache.store import depend_on
from bench.data.custom import Custom
from bench.data.dataset import SplitName
from bench.files import write_json
from bench.tasks.task import Split, Task


def prepare(job: Job, task: Task, fold: str, split: SplitName, content: str) -> None:
    """`content` stands for the dataset's files in the cache key."""
    folder = job.out / PREPARED
    folder.mkdir()
    if isinstance(task.dataset, Custom):
        # A user's reader may open more than it is given, such as a map beside each log.
        opened = _watch_opens()
        task.dataset.use(job.code("reader"))
        task.prepare(fold, split, folder)
        others = {Path(name).absolute() for name in opened} - set(task.dataset.files())
        depend_on(job.scratch, [path for path in others if _is_data(path, job)])
    else:
        task.prepare(fold, split, folder)
    write_json(job.out / "facts.json", task.open(folder).facts())


def _watch_opens() -> list[str]:
    """The files that Python opens to read from now on. A step has its process to itself."""
    opened: list[str] = []

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            name, _, flags = arguments
            if not isinstance(name, int) and flags & os.O_ACCMODE == os.O_RDONLY:
                opened.append(os.fsdecode(name))

    sys.addaudithook(note)
    return opened


def _is_data(path: Path, job: Job) -> bool:
    """Not code, which the key covers, nor the step's own files or the kernel's."""
    own = (job.out, *job.inputs.values(), Path("/proc"), Path("/sys"))
    is_code = path.suffix in (".py", ".pyc")
    return path.is_file() and not is_code and not any(map(path.is_relative_to, own))


def open_split(job: Job, task: Task, name: str) -> Split:
    return task.open(job.inputs[name] / PREPARED)

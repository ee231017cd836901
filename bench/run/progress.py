"""What a run shows while it works."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn
from rich.text import Text

from bench.build.step import Step

if TYPE_CHECKING:
    from bench.run.rows import Row


class Display:
    """Bars are redrawn on events only: a thread that ticked would disturb the timing."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            console=console,
            auto_refresh=False,
            transient=True,
            disable=not console.is_terminal,
        )
        self._steps: dict[str, TaskID] = {}
        self._told: set[tuple[str, str | None]] = set()
        self._lock = threading.Lock()

    def say(self, message: str, style: str = "") -> None:
        self.console.print(Text(message, style), soft_wrap=True)

    def stopped(self, row: "Row") -> None:
        """A case that failed or is unsupported, at once; one cause is told once for a variant."""
        with self._lock:
            if (key := (row.case.variant.name, row.error)) not in self._told:
                self._told.add(key)
                style = "red" if row.status == "failed" else "yellow"
                self.say(f"{row.status}: {row.case}: {row.error}", style)

    @contextmanager
    def stage(self, title: str, total: int) -> Iterator[None]:
        if not self.console.is_terminal:
            self.say(title)
        self._stage = self._bars.add_task(title, total=total)
        self._bars.start()
        try:
            yield
        finally:
            self._bars.remove_task(self._stage)
            if self.console.is_terminal:
                self._bars.stop()

    def advance(self, count: int = 1) -> None:
        self._bars.update(self._stage, advance=count, refresh=True)

    def step(self, step: Step, share: float) -> None:
        if step.kind.name not in ("data", "train", "export", "convert"):
            return
        with self._lock:
            if share < 1 and step.key not in self._steps:
                title = f"{step.kind.name} {step.title}"
                self._steps[step.key] = self._bars.add_task(f"  {title}", total=1)
                if not self.console.is_terminal and step.kind.name == "train":
                    self.say(f"  {title}")
            if share < 1:
                self._bars.update(self._steps[step.key], completed=share, refresh=True)
            elif step.key in self._steps:
                self._bars.remove_task(self._steps.pop(step.key))

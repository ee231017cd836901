"""Running steps on this machine, each in a fork of one worker process."""

import fcntl
import os
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import psutil

from bench.build.step import Step
from bench.build.worker_link import Progress, Worker
from bench.device import lock

# torch and a batch of a mid-sized model fit in this, also on a board with shared memory.
_MEMORY_PER_STEP_BYTES = 2 << 30


class Stopped(Exception):
    """The workers were closed while the step waited or ran."""


def default_count() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, min(cores, psutil.virtual_memory().available // _MEMORY_PER_STEP_BYTES))


class Workers:
    """Runs `count` steps at a time, for any number of threads."""

    def __init__(self, count: int, started: Worker | None = None) -> None:
        self.count = count
        self.on_wait: Callable[[], None] = lambda: None
        """Called when a step has to wait for another run's timing."""
        self._places = threading.Semaphore(count)
        self._guard = threading.Lock()
        self._worker = started
        self._closed = False

    def run(self, step: Step, out: Path, scratch: Path, progress: Progress) -> None:
        with self._places, ExitStack() as stack:
            # Steps share the machine with each other, but never with another run's timing.
            stack.callback(os.close, lock.hold(self.on_wait, fcntl.LOCK_SH))
            try:
                self._live_worker().run(step, out, scratch, progress)
            finally:
                self.check_open()

    def check_open(self) -> None:
        """For a thread that may have outlived its run."""
        if self._closed:
            raise Stopped

    def release(self) -> None:
        """End the process, so that it holds no memory while cases are measured."""
        with self._guard:
            if self._worker:
                self._worker.close()

    def close(self) -> None:
        self._closed = True
        self.release()

    def _live_worker(self) -> Worker:
        with self._guard:
            self.check_open()
            if not (self._worker and self._worker.is_alive()):
                self._worker = Worker()
            return self._worker

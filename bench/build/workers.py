"""Running steps on this machine, each in a fork of one worker process."""

import fcntl
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, Pipe, wait
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any

import psutil

from bench.build.step import Step
from bench.device import lock
from bench.device.processes import death
from bench.errors import CaseError

# torch and a batch of a mid-sized model fit in this, also on a board with shared memory.
_MEMORY_PER_STEP_BYTES = 2 << 30
# Before and after it runs, a step may wait for the worker to load torch, which is not its fault.
_START_UP_S = 60

Progress = Callable[[float], None]


class Stopped(Exception):
    """The workers were closed while the step waited or ran."""


def default_count() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, min(cores, psutil.virtual_memory().available // _MEMORY_PER_STEP_BYTES))


class Workers:
    """Runs `count` steps at a time, for any number of threads. The process starts when needed."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.on_wait: Callable[[], None] = lambda: None
        """Called when a step has to wait for another run's timing."""
        self._places = threading.Semaphore(count)
        self._guard = threading.Lock()
        self._worker: _Worker | None = None
        self._closed = False

    def run(self, step: Step, out: Path, scratch: Path, progress: Progress) -> None:
        with self._places, ExitStack() as stack:
            # Steps share the machine with each other, but never with another run's timing.
            stack.callback(os.close, lock.hold(self.on_wait, fcntl.LOCK_SH))
            try:
                self._started().run(step, out, scratch, progress)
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
                self._worker.kill()

    def close(self) -> None:
        self._closed = True
        self.release()

    def _started(self) -> "_Worker":
        with self._guard:
            self.check_open()
            if not (self._worker and self._worker.is_alive()):
                self._worker = _Worker()
            return self._worker


class _Worker:
    """The host's end of `bench.build.worker`."""

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        # One thread each: results then do not depend on the machine's cores or on the other steps.
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
        # Not `-m`, which would let a `random.py` in the user's folder hide the library's.
        start = "import sys; sys.path.pop(0); from bench.build.worker import main; main()"
        self._socket, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", start],
                stdin=theirs.fileno(),
                stdout=self._log,
                stderr=self._log,
                env=os.environ | threads,
                start_new_session=True,
            )

    def run(self, step: Step, out: Path, scratch: Path, progress: Progress) -> None:
        channel, theirs = Pipe()
        with channel:
            try:
                with theirs:
                    send_handle(self._socket, theirs.fileno(), self._process.pid)
                channel.send((step, out, scratch))
                told = self._listen(channel, step.timeout_s, progress)
            except (EOFError, ConnectionError):
                self.kill()
                raise CaseError(f"the worker process ended: {self._last_words()}") from None
        if error := told.get("outcome", CaseError(death(told["exit"]))):
            raise error

    def _listen(
        self, channel: Connection, timeout_s: float | None, progress: Progress
    ) -> dict[str, Any]:
        told: dict[str, Any] = {}
        while "exit" not in told:
            running = "pid" in told and "outcome" not in told
            allowed_s = timeout_s and timeout_s + (0 if running else _START_UP_S)
            ready = wait([channel, self._socket], allowed_s)
            if not ready:
                if running:
                    _kill_tree(told["pid"])
                else:
                    self.kill()
                raise CaseError(f"it hung: no progress for {timeout_s:g} s (`train.timeout_s`)")
            # Nothing but its end makes the worker's own socket readable.
            if channel not in ready:
                raise EOFError
            name, value = channel.recv()
            told[name] = value
            if name == "progress":
                progress(value)
        return told

    def _last_words(self) -> str:
        self._log.seek(0)
        return self._log.read()[-500:].decode(errors="replace").strip() or "it was killed"

    def is_alive(self) -> bool:
        return self._process.returncode is None

    def kill(self) -> None:
        """With every step, and all that they started."""
        if self.is_alive():
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


def _kill_tree(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in (*root.children(recursive=True), root):
            with suppress(psutil.NoSuchProcess):
                process.kill()

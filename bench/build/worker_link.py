"""The host's end of `bench.build.worker`. It imports little, so that it can be started first."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from bench.device.processes import death
from bench.errors import CaseError

if TYPE_CHECKING:
    from bench.build.step import Step

# Before and after it runs, a step may wait for the worker to load torch, which is not its fault.
_START_UP_S = 60

Progress = Callable[[float], None]


class Worker:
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

    def run(self, step: "Step", out: Path, scratch: Path, progress: Progress) -> None:
        channel, theirs = Pipe()
        with channel:
            try:
                with theirs:
                    send_handle(self._socket, theirs.fileno(), self._process.pid)
                channel.send((step, out, scratch))
                told = self._listen(channel, step.timeout_s, progress)
            except (EOFError, ConnectionError):
                self.close()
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
                    self.close()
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

    def close(self) -> None:
        """Kill it, with every step and all that they started."""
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

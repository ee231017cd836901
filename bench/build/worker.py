"""The worker process. It imports the libraries once, then forks afresh for every step.

So a step starts in milliseconds, yet nothing that one model does, crashing included, can reach
the next. Its stdin is a socket that brings a new connection for each step. On that, the host sends
the step, the fork tells its `pid`, its `progress` and its `outcome`, and the worker its `exit`.
"""

import errno
import gc
import os
import signal
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import recv_handle
from pathlib import Path
from pkgutil import resolve_name

from bench.build.step import Step
from bench.errors import CaseError, UnsupportedError, UserError, cause

_PROGRESS_EVERY_S = 0.2
# So that the outcome is one write, which a kill cannot cut in two.
_MOST_CAUSE_CHARACTERS = 4000


def main() -> None:
    # Libraries leave next to no garbage, and looking for it is a seventh of their import time.
    gc.disable()
    try:
        _Worker().serve()
    except EOFError:
        pass
    except Exception:
        traceback.print_exc()
    # The host has gone. Take along the steps, and anything that a model started.
    os.killpg(0, signal.SIGKILL)


class _Worker:
    def __init__(self) -> None:
        self._host = Connection(os.dup(0))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._running: dict[int, Connection] = {}

    def serve(self) -> None:
        # A step's end is told by signal: its connection may outlive it, in a process it started.
        signals, signalled = os.pipe()
        os.set_blocking(signalled, False)
        signal.set_wakeup_fd(signalled)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        while True:
            if signals in wait([signals, self._host]):
                os.read(signals, 1024)
                self._tell_exits()
            else:
                self._start(Connection(recv_handle(self._host)))

    def _start(self, channel: Connection) -> None:
        os.set_inheritable(channel.fileno(), False)
        step, out, scratch = channel.recv()
        for name in filter(None, (step.kind.function, step.kind.preload)):
            # The fork then fails in the same way, and tells why. Other steps go on.
            with suppress(Exception):
                resolve_name(name)
        if child := os.fork():
            self._running[child] = channel
            return
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for connection in (self._host, *self._running.values()):
                connection.close()
            # The step's collections then neither walk nor copy the pages that it inherits.
            gc.freeze()
            gc.enable()
            channel.send(("pid", os.getpid()))
            # Not through a file, since a full disk is one of the things that it tells.
            channel.send(("outcome", _run(step, out, scratch, channel)))
        finally:
            os._exit(0)

    def _tell_exits(self) -> None:
        for child in list(self._running):
            pid, status = os.waitpid(child, os.WNOHANG)
            if pid:
                # The host has hung up on a step that it killed.
                with self._running.pop(child) as channel, suppress(ConnectionError):
                    channel.send(("exit", os.waitstatus_to_exitcode(status)))


def _run(step: Step, out: Path, scratch: Path, channel: Connection) -> Exception | None:
    """What the host is to raise."""
    last_report = 0.0

    def progress(share: float) -> None:
        nonlocal last_report
        if time.monotonic() - last_report > _PROGRESS_EVERY_S:
            last_report = time.monotonic()
            channel.send(("progress", share))

    # Should memory run out, the kernel is to kill this step and not the run.
    if (score := Path("/proc/self/oom_score_adj")).exists():
        score.write_text("1000")
    try:
        progress(0)
        step.run(out, scratch, progress)
    except BaseException as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(out))
        kinds = (UnsupportedError, CaseError, UserError)
        kind = next((kind for kind in kinds if isinstance(error, kind)), CaseError)
        return kind(_explain(error, step))
    return None


def _explain(error: BaseException, step: Step) -> str:
    """The cause, and the line of the user's code that it came through."""
    message = cause(error)[:_MOST_CAUSE_CHARACTERS]
    roots = [f"{entry.folder / 'source'}/" for entry in step.inputs.values()]
    own = [
        f for f in traceback.extract_tb(error.__traceback__) if f.filename.startswith(tuple(roots))
    ]
    if own:
        message += f" (at {own[-1].filename}:{own[-1].lineno})"
        has_files = step.inputs.keys().isdisjoint(("metric", "reader"))
        if has_files and isinstance(error, FileNotFoundError | ModuleNotFoundError):
            message += ". List files that are not imported by name under the model's `files`."
    for root in roots:
        message = message.replace(root, "")
    return message

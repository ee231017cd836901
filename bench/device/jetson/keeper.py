"""Holding a power mode and locked clocks, and putting both back whatever happens.

A forked keeper makes the changes, and undoes them when its parent says so or dies, even by
`kill -9`. The keeper inherits the machine's lock, so the next run waits for it. A power mode
outlasts a power cut; then the next run finds the journal and undoes it.
"""

import ctypes
import os
import signal
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, List, Optional

from bench.device import board
from bench.device.jetson import state
from bench.device.jetson.changes import needed_changes, needs_root
from bench.device.jetson.system import as_root, read, run
from bench.device.runtime import Refused

_DONE = "done"
_PR_SET_PDEATHSIG = 1


@contextmanager
def held(power_mode: Optional[str], lock_clocks: bool, journal: Path) -> Iterator[None]:
    """`journal` is a folder on the board that survives a reboot."""
    _put_back(journal)
    if power_mode is None and not lock_clocks:
        yield
        return
    parent = os.getpid()
    from_keeper, to_parent = os.pipe()
    keeper = os.fork()
    if keeper == 0:
        try:
            _outlive(parent)
            _keep(power_mode, lock_clocks, journal, to_parent)
        finally:
            os._exit(0)
    os.close(to_parent)
    try:
        with os.fdopen(from_keeper, "rb") as pipe:
            answer = pipe.read().decode()
        if answer != _DONE:
            raise Refused(answer)
        yield
    finally:
        os.kill(keeper, signal.SIGTERM)
        os.waitpid(keeper, 0)
        # Nothing is left unless the keeper failed or was killed, and then this says why.
        _put_back(journal)


def _outlive(parent: int) -> None:
    """Leave the parent's process group, and have its death queue a SIGTERM here."""
    os.setsid()
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
    if os.getppid() != parent:
        os._exit(0)


def _keep(power_mode: Optional[str], lock_clocks: bool, journal: Path, to_parent: int) -> None:
    try:
        try:
            _change(power_mode, lock_clocks, journal)
            answer = _DONE
        except Exception as error:
            answer = str(error)
        os.write(to_parent, answer.encode())
        os.close(to_parent)
        signal.sigwait({signal.SIGTERM})
    finally:
        _put_back(journal)


def _change(power_mode: Optional[str], lock_clocks: bool, journal: Path) -> None:
    found = board.describe()
    changes = needed_changes(power_mode, lock_clocks, found)
    journal.mkdir(parents=True, exist_ok=True)
    if changes.mode_id is not None:
        # nvpmodel would free the CPU and GPU, and leave the memory pinned at the old mode's rate.
        # The host cannot judge this: the lock that it sees may be that of a run about to end.
        if state.clocks_locked():
            raise Refused(
                "the clocks are already locked, and another power mode would undo only part of "
                "that. Free them with `sudo jetson_clocks --restore` or a reboot, or set the mode "
                f"yourself: `sudo nvpmodel -m {changes.mode_id} && sudo jetson_clocks`."
            )
        (journal / f"mode-{found['power_modes'][found['power_mode']]['id']}").touch()
        os.sync()
        _switch(changes.mode_id)
    if changes.lock_clocks:
        _must("jetson_clocks", "--store", str(_clocks_file(journal)))
        _must("jetson_clocks")
        if not state.clocks_locked():
            raise Refused("`jetson_clocks` ran, and the clocks are still not locked.")


def _put_back(journal: Path) -> None:
    if _clocks_file(journal).exists():
        _must("jetson_clocks", "--restore", str(_clocks_file(journal)))
    for stored in journal.glob("clocks-*"):
        stored.unlink()
    for stored in journal.glob("mode-*"):
        _switch(int(stored.name.partition("-")[2]))
        stored.unlink()


def _clocks_file(journal: Path) -> Path:
    """Named for this boot, since a reboot unlocks the clocks by itself."""
    return journal / f"clocks-{read(Path('proc/sys/kernel/random/boot_id'))}"


def _switch(mode_id: int) -> None:
    def reached() -> bool:
        mode = state.power_mode()
        return mode is not None and mode.id == mode_id

    if not reached():
        said = run([*_privileged("nvpmodel"), "-m", str(mode_id)])[1]
        if not reached():
            raise Refused(
                f"`sudo nvpmodel -m {mode_id}` did not set that power mode; run it on the board "
                f"yourself. It said: {said}"
            )


def _privileged(name: str) -> List[str]:
    command = as_root(name)
    if command is None:
        raise needs_root(name)
    return command


def _must(name: str, *arguments: str) -> None:
    status, said = run([*_privileged(name), *arguments])
    if status:
        raise Refused(f"`{' '.join((name, *arguments))}` failed: {said}")

"""The device program, as the host holds it."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from bench import device
from bench.device import protocol
from bench.device.watchdog import UNWIND_S
from bench.errors import CaseError, UnsupportedError, UserError
from bench.measure.link import Link, LinkLost

Json = dict[str, Any]
_ERRORS = {"failed": CaseError, "unsupported": UnsupportedError, "refused": UserError}


def error_of(reply: Json) -> Exception:
    return _ERRORS[reply["status"]](reply["error"])


class Program:
    def __init__(self, process: "subprocess.Popen[bytes]", log: IO[bytes]) -> None:
        assert process.stdin is not None and process.stdout is not None
        self._requests, self._replies = process.stdin, process.stdout
        self._process = process
        self._log = log

    def ask(
        self, method: str, on_event: Callable[[Json], None] = lambda _: None, **arguments: Any
    ) -> Any:
        """Call a method of `bench.device.agent.Agent`, asleep until it answers."""
        with suppress(BrokenPipeError):
            protocol.send(self._requests, {"do": method, **arguments})
        while (reply := protocol.receive(self._replies)) is not None:
            if "result" in reply:
                return reply["result"]
            if "event" not in reply:
                raise error_of(reply)
            on_event(reply)
        self.close()
        self._log.seek(0)
        printed = self._log.read().decode(errors="replace").strip().splitlines()[-3:]
        ended = f"the device program ended with status {self._process.returncode}"
        raise LinkLost(": ".join([ended, *printed]))

    def close(self) -> None:
        """The program takes a closed pipe as the order to clean up and end."""
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=UNWIND_S + 5)
        self._process.kill()
        self._process.wait()


@contextmanager
def running(link: Link) -> Iterator[Program]:
    (folder,) = link.put([Path(device.__file__).parent])
    with tempfile.TemporaryFile() as log:
        try:
            program = Program(link.spawn([f"{folder}/__main__.py"], log), log)
        except OSError as error:
            raise UserError(f"cannot start the profile's `python`: {error}") from error
        try:
            yield program
        finally:
            program.close()

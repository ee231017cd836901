"""Connecting to a profile's machine."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bench.config.measure import Measure
from bench.config.profile import Profile
from bench.errors import UserError
from bench.measure.board import check_board, require_board_here
from bench.measure.link import Link, LinkLost, LocalLink
from bench.measure.program import Json, Program, running
from bench.measure.ssh import SshLink

if TYPE_CHECKING:
    from bench.measure.subject import Measurement, Subject

NEWEST_OPSET = 17
# The opset that a runtime parses, while its version is below the one given.
OLDER_OPSETS = (
    ("onnxruntime", (1, 11), 13),
    ("onnxruntime", (1, 13), 16),
    ("tensorrt", (8, 4), 13),
    ("tensorrt", (8, 6), 16),
)


@dataclass(frozen=True)
class Device:
    profile: Profile
    """With what was detected filled in."""
    state: Json
    link: Link
    program: Program

    def measure(
        self,
        subjects: Sequence["Subject"],
        settings: Measure,
        scratch: Path,
        on_failure: Callable[[str, "Measurement"], None],
    ) -> dict[str, "Measurement"]:
        """Measure one timing group. Outputs lie under `scratch`. May raise `LinkLost`."""
        from bench.measure.group import Group

        return Group(self, settings, scratch, on_failure).measure(subjects)


def _say(message: str) -> None:
    print(message, file=sys.stderr)


@contextmanager
def connect(profile: Profile, on_wait: Callable[[str], None] | None = _say) -> Iterator[Device]:
    """The machine, with its lock held unless `on_wait` is None."""
    require_board_here(profile)
    link = SshLink(profile) if profile.host else LocalLink(profile)
    with closing(link), running(link) as program:
        try:
            device = _greet(profile, link, program, on_wait)
        except LinkLost as error:
            raise UserError(
                f"profile '{profile.name}': {error}\nIts `python` must be 3.6 or later, with numpy."
            ) from error
        yield device


class Machine:
    """A profile's machine, looked at without waiting for its lock.

    With `stand_by` its program is kept for the next `connect`, since starting one takes as long as
    timing a small model.
    """

    def __init__(self, profile: Profile, stand_by: bool = False) -> None:
        self._program = ExitStack()
        first = self._program.enter_context(connect(profile, None))
        self.profile, self.state = first.profile, first.state
        self._standby: Device | None = first
        if not stand_by:
            self.close()

    @contextmanager
    def connect(self, on_wait: Callable[[str], None]) -> Iterator[Device]:
        """With its lock held. May raise `LinkLost`."""
        if standby := self._standby:
            with closing(self):
                yield _greet(self.profile, standby.link, standby.program, on_wait)
        else:
            with connect(self.profile, on_wait) as device:
                yield device

    def close(self) -> None:
        self._standby = None
        self._program.close()


def _greet(
    profile: Profile, link: Link, program: Program, on_wait: Callable[[str], None] | None
) -> Device:
    if on_wait:
        waiting = f"Waiting for another run to finish on {profile.host or 'this machine'}."
        program.ask("lock", lambda _: on_wait(waiting))
    state = program.ask("state")
    return Device(_filled(check_board(profile, state), state), state, link, program)


def _filled(profile: Profile, state: Json) -> Profile:
    return profile.model_copy(update={"opset": profile.opset or opset_for(state["runtimes"])})


def opset_for(runtimes: Json) -> int:
    """The newest opset that all of a machine's runtimes parse."""
    opsets = [NEWEST_OPSET]
    for name, below, opset in OLDER_OPSETS:
        version = runtimes.get(name, {}).get("version")
        if version and tuple(map(int, version.split(".")[:2])) < below:
            opsets.append(opset)
    return min(opsets)

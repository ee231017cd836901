"""Measuring a run's groups on their machines, less those that its folder already holds."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.build.builder import Builder
from bench.cache.digest import code_digest, digest
from bench.config.profile import Profile
from bench.errors import CaseError, UserError
from bench.files import remove
from bench.measure.link import LinkLost
from bench.measure.session import Machine
from bench.measure.subject import Measurement
from bench.plan.plan import Plan
from bench.run.folder import Part, RunFolder
from bench.run.group import Group, finish_group, time_input_builds
from bench.run.progress import Display
from bench.run.rows import Row
from bench.words import counted

# Pauses between tries to reach a board again. Together they outlast a reboot.
_RECONNECT_AFTER_S = (1, 2, 5, 10, 20, 30, 60, 60)
# A group that takes its board down this often is the cause, and not the victim.
_MOST_LINK_LOSSES = 3
# The packages whose code can change a figure of files that are themselves unchanged.
_FIGURES_COME_FROM = ("device", "measure", "tasks", "graph", "build/steps", "results")


class FailedFast(CaseError):
    """Ends the run, and is no fault of the cases that were being measured."""


class _Unreachable(CaseError):
    """The machine is gone or refuses to work, so its other groups need not wait for it."""


def context(plan: Plan, profile: Profile, state: Mapping[str, Any]) -> str:
    """A digest of all that a group's figures depend on, besides its cases."""
    machine = [state.get(key) for key in ("cpu", "python", "runtimes")]
    machine += [state.get("board", {}).get(key) for key in ("l4t", "power_mode", "clocks")]
    code = [code_digest(f"{part}/**/*.py") for part in _FIGURES_COME_FROM]
    sections = [section.model_dump(mode="json") for section in (profile, plan.suite.measure)]
    return digest([sections, machine, plan.metric and plan.metric.key, code])


@dataclass
class Measuring:
    plan: Plan
    builder: Builder
    folder: RunFolder
    machines: Mapping[str, Machine]
    recorded: dict[str, dict[str, Any]]
    """The machines in the run's record, which gain their rooflines."""
    display: Display
    stopped: Callable[[Row], Row]
    """Told at once of each case that fails or is unsupported."""

    def run(self, groups: Mapping[str, Sequence[Group]]) -> list[Part]:
        """Boards run side by side. This machine is timed afterwards, when it is idle."""
        boards = [profile for profile in self.plan.profiles if profile.host]
        # These are times of this machine, which will be busy with the other boards' results.
        for group in (group for board in boards for group in groups[board.name]):
            time_input_builds(group, self.plan.suite.measure)
        done = self.builder.each(lambda board: self._measure(board, groups[board.name]), boards)
        done += [self._measure(p, groups[p.name]) for p in self.plan.profiles if not p.host]
        return [part for parts in done for part in parts]

    def _measure(self, profile: Profile, groups: Sequence[Group]) -> list[Part]:
        parts, machine = [], self.recorded[profile.name]
        gone: CaseError | None = None
        for group in groups:
            part = self.folder.kept(group.fingerprint)
            if part:
                self.display.say(
                    f"{profile.name}: keeping {counted(len(part.rows), 'case')} timed before."
                )
            else:
                # A roofline belongs to the run that timed the cases.
                machine.pop("roofline", None)
                scratch = self.folder.scratch / group.fingerprint
                try:
                    if gone:
                        raise gone
                    measured = self._on_device(profile, group, scratch)
                except FailedFast:
                    raise
                except CaseError as error:
                    gone = error if isinstance(error, _Unreachable) else None
                    part = Part.of(
                        [self.stopped(Row.stopped_by(r.row.case, error)) for r in group.members]
                    )
                else:
                    rows = finish_group(
                        group, measured, self.plan.metric, self.folder.path, self.stopped
                    )
                    part = Part.of(rows)
                    self.folder.save(part)
                remove(scratch)
            parts.append(part)
            self.display.advance(len(part.rows))
        wanted = {"dram", "layers"}.intersection(self.plan.suite.measure.passes)
        ran = [row["runtime"] for part in parts for row in part.rows if row["status"] == "ok"]
        if wanted and ran and not gone and "roofline" not in machine:
            from bench.measure import roofline

            try:
                with self.machines[profile.name].connect(self.display.say) as device:
                    machine["roofline"] = roofline.probe(device, ran[0], self.plan.suite.measure)
            except (CaseError, LinkLost, UserError) as error:
                self.display.say(f"{profile.name}: no roofline: {error}", "yellow")
        return parts

    def _on_device(self, profile: Profile, group: Group, scratch: Path) -> dict[str, Measurement]:
        """Measure a group, starting it again if the link drops."""
        cases = {ready.subject.case: ready.row.case for ready in group.members}
        settings = self.plan.suite.measure

        def on_failure(case: str, measurement: Measurement) -> None:
            self.stopped(Row(cases[case], measurement.status, measurement.error))

        losses, pauses_s = 0, iter(_RECONNECT_AFTER_S if profile.host else ())
        while True:
            self.builder.workers.check_open()
            remove(scratch)
            scratch.mkdir(parents=True)
            device = None
            try:
                with self.machines[profile.name].connect(self.display.say) as device:
                    if not profile.host:
                        time_input_builds(group, settings)
                    return device.measure(group.subjects, settings, scratch, on_failure)
            except LinkLost as error:
                losses += 1
                if losses == _MOST_LINK_LOSSES:
                    raise CaseError(
                        f"the link dropped {losses} times over these cases: {error}"
                    ) from error
                self.display.say(f"{profile.name}: {error} Connecting again.", "yellow")
            except UserError as error:
                pause_s = next(pauses_s, None) if device is None else None
                if pause_s is None:
                    raise _Unreachable(str(error)) from error
                time.sleep(pause_s)

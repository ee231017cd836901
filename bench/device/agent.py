"""The device program's main process. It serves the host's requests, and runs no model itself."""

import importlib.util
import os
import re
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, Dict, List, Optional, Sequence

from bench.device import board, lock, machine, processes, protocol, telemetry, watchdog
from bench.device.background import background
from bench.device.probe import Probe
from bench.device.processes import Process, Templates
from bench.device.rounds import Rounds
from bench.device.runtime import Failure, Json, Unsupported
from bench.device.runtimes import RUNTIMES
from bench.device.schedule import frame_order
from bench.device.settings import BoardSettings
from bench.device.trt import trtexec


def serve() -> None:
    requests = watchdog.guard()
    # Whatever else prints in this process goes to stderr, and never among the replies.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    with ExitStack() as group:
        agent = Agent(replies, group)
        while True:
            request = protocol.receive(requests)
            if request is None:
                return
            try:
                reply = {"result": getattr(agent, request.pop("do"))(**request)}
            except Failure as failure:
                reply = _told(failure)
            protocol.send(replies, reply)


def _told(failure: Failure) -> Json:
    """It ends up in a report, so it names nobody's home folder."""
    home = os.path.expanduser("~/")  # noqa: PTH111
    error = str(failure) if home == "/" else str(failure).replace(home, "~/")
    return {"status": failure.status, "error": error}


class Agent:
    """A group is `begin`, then passes over its cases, then `end`."""

    def __init__(self, replies: IO[bytes], group: ExitStack) -> None:
        self._replies = replies
        self._group = group
        self._templates = Templates()

    def lock(self) -> None:
        lock.hold(lambda: protocol.send(self._replies, {"event": "waiting"}))

    def state(self) -> Json:
        installed = (name for name in RUNTIMES if importlib.util.find_spec(name))
        return {
            **machine.describe(),
            "runtimes": {name: self._describe(name) for name in installed},
            "board": board.describe(),
        }

    def _describe(self, runtime: str) -> Json:
        if runtime == "torch":
            # Importing it takes seconds.
            spec = importlib.util.find_spec(runtime)
            source = machine.read(Path((spec and spec.origin) or "").parent / "version.py")
            version = re.search(r"^__version__ = .(.+).$", source, re.MULTILINE)
            return {"version": version and version.group(1)}
        try:
            return dict(self._templates[runtime].ask("describe"))
        except Failure as failure:
            return {"version": None, "error": _told(failure)["error"]}

    def begin(self, profile: Json, settings: Json) -> Json:
        """Returns, for each pass that no probe serves, the reason."""
        self._group.close()
        self._profile, self._settings = profile, settings
        self._board = BoardSettings(profile)
        self._group.enter_context(self._board)
        self._all_cores = machine.cores()
        self._group.enter_context(machine.pinned(profile["cores"] or self._all_cores))
        passes = {"power", "dram"}.intersection(settings["passes"])
        probes, reasons = telemetry.probes(profile) if passes else ([], {})
        self._probes: List[Probe] = [probe for probe in probes if passes.intersection(probe.passes)]
        served = {name for probe in self._probes for name in probe.passes}
        return {name: reasons[name] for name in passes - served}

    def end(self) -> Json:
        self._group.close()
        return {"notes": self._board.notes, "facts": self._board.facts}

    def _fork(self, case: Json) -> Process:
        return self._templates.fork(case["runtime"], self._settings["timeout_s"])

    def _alone(self, method: str, case: Json, *arguments: object) -> Any:
        with self._fork(case) as process:
            return process.ask(method, case, self._profile, *arguments)

    def build(self, case: Json) -> Json:
        if case["precision"] in self._profile["unsupported_precisions"]:
            raise Unsupported(f"this hardware has no {case['precision']} arithmetic")
        if self._profile["dla_core"] is not None and case["runtime"] != "tensorrt":
            raise Unsupported(
                f"the profile sets `dla_core`, and {case['runtime']} cannot use a DLA"
            )
        cores, quota = len(machine.cores()), machine.quota_cores()
        if case["threads"] > cores:
            raise Unsupported(f"{case['threads']} threads need as many cores; there are {cores}")
        if quota and case["threads"] > max(1, quota):
            raise Unsupported(f"{case['threads']} threads exceed the CPU quota of {quota:g} cores")
        if not self._templates.ask(case["runtime"], "needs_build"):
            return {}
        with self._templates.fork(case["runtime"], None) as process:
            return dict(process.ask("build", case, self._profile))

    def score(self, case: Json, split: str, inputs: str, outputs: str) -> Any:
        return self._alone("score", case, split, inputs, outputs)

    def trial(self, case: Json, check_all: bool) -> Any:
        return self._alone("trial", case, frame_order(case["sizes"]), check_all)

    def rounds(self, cases: Sequence[Json], loaded: bool) -> Json:
        def report(name: str, failure: Failure) -> None:
            protocol.send(self._replies, {"event": "failed", "case": name, **_told(failure)})

        rounds = Rounds(cases, self._settings, self._profile, self._fork, report, not loaded)
        if not loaded:
            return rounds.run()
        with background(self._profile["background"], self._all_cores):
            return rounds.run()

    def layers(self, case: Json, folder: str) -> Any:
        return self._alone("layers", case, folder)

    def parts(self, case: Json, request: Json) -> Any:
        return self._alone("parts", case, request)

    def gpu_cache_kib(self, case: Json) -> Any:
        with self._fork(case) as process:
            return process.ask("gpu_cache_kib")

    def roofline(self, case: Json, side: int, products: int) -> Any:
        return self._alone("roofline", case, side, products)

    def memory(self, case: Json, calls: Sequence[int]) -> Json:
        # Not a fork: that would lack the library pages that importing the runtime brings in.
        with processes.start(case["runtime"]) as process:
            process.timeout_s = self._settings["timeout_s"]
            return dict(process.ask("memory", case, self._profile, calls))

    def sustain(self, case: Json) -> Json:
        """The probes' readings with the model loaded and idle, then called without a pause."""
        duration_s = self._settings["sustain_s"]
        with self._fork(case) as process:
            process.ask("load", case, self._profile)
            process.ask("warm", case["case"], case["median_call"])
            process.park()
            # Clocks, fans and the probes' own averages lag behind a change of load.
            time.sleep(duration_s / 3)
            with ExitStack() as probing:
                idle = self._start_probes(probing)
                time.sleep(duration_s / 2)
            process.wake()
            process.ask("sustain", case["case"], case["median_call"], duration_s / 3)
            with ExitStack() as probing:
                busy = self._start_probes(probing)
                done = process.ask("sustain", case["case"], case["median_call"], duration_s)
        return {"idle": idle, "busy": busy, **done}

    def trtexec(self, engine: Json, profile: Json) -> Optional[float]:
        """NVIDIA's own reading of an engine's GPU time, for `bench doctor`."""
        with BoardSettings(profile):
            return trtexec.device_ms(engine)

    def _start_probes(self, probing: ExitStack) -> Dict[str, float]:
        """The readings, which fill when `probing` closes. The first probe stops last, and wins."""
        readings: Dict[str, float] = {}

        def stop(probe: Probe) -> None:
            readings.update(probe.stop())

        for probe in self._probes:
            probe.start()
            probing.callback(stop, probe)
        return readings

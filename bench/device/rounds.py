"""Timing a group: short shuffled rounds on the same frames, over several fresh processes."""

import math
import random
import statistics
import time
from contextlib import ExitStack, contextmanager
from typing import Callable, Dict, Iterator, List, NamedTuple, Sequence, Tuple

from bench.device import machine
from bench.device.intervals import estimate
from bench.device.processes import Process
from bench.device.runtime import Failure, Json
from bench.device.schedule import FEWEST_PROCESSES, frame_order, schedule, waves

# A round is spoiled when its cases were kept off the CPU for this share of it.
SPOILED_SHARE = 0.05
# Steal comes in ticks of 10 ms, and one tick may have been gathered long before the round.
STEAL_TICK_S = 0.01
# On a machine that is never quiet, retaking is held to about this share of the rounds.
RETAKE_SHARE = 0.5
# Stopping the moment that a few processes agree would make intervals too narrow.
FEWEST_TO_STOP_EARLY = 8
# So that more `time_s` always buys more calls for the tails, and a longer look at the machine.
LEAST_SHARE_OF_PLAN = 0.3
GPU_CALLS = 8
# A new process makes its first few hundred calls about half a microsecond slower.
PROCESS_WARM_S = 0.0015


class Taken(NamedTuple):
    """One case's turn in one round."""

    process: int
    round: int
    calls: List[int]
    seconds: List[float]


class _Dropped(Exception):
    """A case failed, and took its process's rounds with it."""


def _levels(taken: Dict[str, List[Taken]]) -> Dict[str, float]:
    """One process's log latency of each case: alone, as it is; in a group, against the others of
    the same round. A machine's drift moves them all, and no affordable wait averages it out."""
    logs = {
        name: [math.log(statistics.median(turn.seconds)) for turn in turns]
        for name, turns in taken.items()
    }
    totals = [sum(round_) for round_ in zip(*logs.values())]
    others = max(1, len(logs) - 1)
    return {
        name: statistics.median(log - (total - log) / others for log, total in zip(own, totals))
        for name, own in logs.items()
    }


class Rounds:
    def __init__(
        self,
        cases: Sequence[Json],
        settings: Json,
        profile: Json,
        fork: Callable[[Json], Process],
        on_failure: Callable[[str, Failure], None],
        retake: bool,
    ) -> None:
        self.cases = {case["case"]: case for case in cases}
        self.settings = settings
        self.profile = profile
        self.fork = fork
        self.on_failure = on_failure
        self.trials = {case["case"]: case["trial"] for case in cases}
        self.orders = {case["case"]: frame_order(case["sizes"]) for case in cases}
        self.plan = schedule(self.trials, settings)
        self.retake = retake
        self.taken: Dict[str, List[Taken]] = {name: [] for name in self.cases}
        self.levels: Dict[str, List[float]] = {name: [] for name in self.cases}
        self.device_ms: Dict[str, List[float]] = {name: [] for name in self.cases}
        self.totals = dict.fromkeys(
            ("rounds", "retaken", "spoiled", "seconds", "others_s", "stolen_s", "throttled_s"), 0.0
        )
        self.waves = 1

    def run(self) -> Json:
        start, processes = time.monotonic(), 0
        while self.cases and not self._enough(processes, time.monotonic() - start):
            try:
                taken = self._process(processes)
            except _Dropped:
                continue
            processes += 1
            for name, turns in taken.items():
                self.taken[name] += turns
            for name, level in _levels(taken).items():
                self.levels[name].append(level)
        return {
            "turns": {name: self.taken[name] for name in self.cases},
            "device_ms": self.device_ms,
            "conditions": {**self.totals, "processes": processes, "waves": self.waves},
        }

    def _enough(self, processes: int, elapsed_s: float) -> bool:
        if processes < FEWEST_PROCESSES:
            return False
        if processes >= self.plan.processes or elapsed_s > 3 * self.plan.expected_s:
            return True
        for name in self.cases:
            turn = self.plan.turns[name]
            if processes * self.plan.rounds * turn.calls < turn.tail_samples:
                return False
        widest = max(estimate(self.levels[name]).half_width() for name in self.cases)
        fewest = max(FEWEST_TO_STOP_EARLY, LEAST_SHARE_OF_PLAN * self.plan.processes)
        tight = processes >= fewest and widest * 100 <= self.settings["interval_pct"]
        return tight or elapsed_s > 1.25 * self.plan.expected_s

    @contextmanager
    def _blaming(self, name: str) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            del self.cases[name]
            self.on_failure(name, failure)
            raise _Dropped from failure

    def _process(self, number: int) -> Dict[str, List[Taken]]:
        names = random.sample(list(self.cases), len(self.cases))
        sets = waves(names, self.trials, machine.available_bytes())
        self.waves = max(self.waves, len(sets))
        taken: Dict[str, List[Taken]] = {name: [] for name in names}
        for wave in sets:
            with ExitStack() as stack:
                homes = self._load(wave, stack)
                for round_ in range(number * self.plan.rounds, (number + 1) * self.plan.rounds):
                    for name, seconds in self._sound_round(homes, round_).items():
                        taken[name].append(
                            Taken(number, round_, self._calls(name, round_), seconds)
                        )
                for name in wave:
                    if self.trials[name]["on_gpu"]:
                        calls = self._calls(name, round_)[:GPU_CALLS]
                        with self._running(name, homes[name]):
                            self.device_ms[name] += homes[name].ask("device_ms", name, calls)
        return taken

    def _load(self, names: Sequence[str], stack: ExitStack) -> Dict[str, Process]:
        """The cases of one runtime share a process, but one with a thread pool has its own."""
        processes: Dict[Tuple[str, str], Process] = {}
        homes = {}
        for name in names:
            case = self.cases[name]
            key = (case["runtime"], name if case["threads"] > 1 else "")
            if key not in processes:
                processes[key] = stack.enter_context(self.fork(case))
            homes[name] = processes[key]
            with self._running(name, homes[name]):
                homes[name].ask("load", case, self.profile)
                further_calls = int(PROCESS_WARM_S / self.trials[name]["call_s"])
                homes[name].ask("warm", name, self._calls(name, 0)[0], further_calls)
        return homes

    @contextmanager
    def _running(self, name: str, process: Process) -> Iterator[None]:
        has_pool = self.cases[name]["threads"] > 1
        with self._blaming(name):
            if has_pool:
                process.wake()
            yield
            if has_pool:
                process.park()

    def _calls(self, name: str, round_: int, before: int = 0) -> List[int]:
        """Every case starts a round at the same frame; a quicker one gets further."""
        order = self.orders[name]
        start = round_ * min(turn.calls for turn in self.plan.turns.values())
        places = range(start - before, start + self.plan.turns[name].calls)
        return [order[place % len(order)] for place in places]

    def _sound_round(self, homes: Dict[str, Process], round_: int) -> Dict[str, List[float]]:
        seconds, spoiled = self._round(homes, round_)
        allowed = RETAKE_SHARE * (self.totals["rounds"] + 2 * self.plan.rounds)
        while spoiled and self.retake and self.totals["retaken"] < allowed:
            self.totals["retaken"] += 1
            seconds, spoiled = self._round(homes, round_)
        self.totals["rounds"] += 1
        self.totals["spoiled"] += spoiled
        return seconds

    def _round(self, homes: Dict[str, Process], round_: int) -> Tuple[Dict[str, List[float]], bool]:
        period_s = 1 / self.settings["rate_hz"] if self.settings["rate_hz"] else 0.0
        load, start = machine.load(), time.monotonic()
        seconds, queued_s, ours_s = {}, 0.0, -time.process_time()
        for name in random.sample(list(homes), len(homes)):
            warm_calls = self.plan.turns[name].warm_calls
            calls = self._calls(name, round_, warm_calls)
            with self._running(name, homes[name]):
                turn = homes[name].ask("turn", name, calls, warm_calls, period_s)
            seconds[name], cpu_s, waited_s = turn
            ours_s += cpu_s
            queued_s += waited_s
        wall_s = time.monotonic() - start
        load = machine.load().since(load)
        self.totals["seconds"] += wall_s
        self.totals["others_s"] += load.busy_s - ours_s - time.process_time()
        self.totals["stolen_s"] += load.stolen_s
        self.totals["throttled_s"] += load.throttled_s
        lost_s = max(queued_s, load.throttled_s) + max(0, load.stolen_s - STEAL_TICK_S)
        return seconds, lost_s > SPOILED_SHARE * wall_s

"""How many processes, rounds and calls a group gets, and on which frames."""

import math
from typing import Dict, List, Mapping, NamedTuple, Optional, Sequence

from bench.device.intervals import TAIL_SAMPLES
from bench.device.runtime import Json

# Intervals come from processes, so cheap cases spend half their time on starting more of them.
FEWEST_PROCESSES, MOST_PROCESSES_PER_S = 6, 48
FORK_S = 0.01
MOST_ROUNDS = 7
# A cache lets go of the last case's lines only over several passes: weights that fill it have
# read four times as slow on a turn's second call, and 10% on its ninth. A call of 10 ms is too
# long for that to matter.
SETTLING_CALLS, SHORTEST_WARM_S, LONGEST_WARM_S = 10, 0.0005, 0.01
FEWEST_CALLS_PER_TURN = 4
# Of `time_s`. Untimed calls and loading take the rest.
TIMED_SHARE = 0.4
# More calls would only fill the disk: by then the processes differ more than the calls do.
MOST_CALLS_PER_S = 5_000
# The share of free memory that the models loaded together may take.
MEMORY_SHARE = 0.6


class Turn(NamedTuple):
    warm_calls: int
    calls: int
    tail_samples: int
    """The samples that the highest percentile within reach needs."""


class Schedule(NamedTuple):
    processes: int
    rounds: int
    """In each process."""
    turns: Dict[str, Turn]
    expected_s: float


def schedule(trials: Mapping[str, Json], settings: Json) -> Schedule:
    """`trials` are `Worker.trial`'s results by case, `settings` the suite's `measure` section."""
    time_s = settings["time_s"]
    period_s = 1 / settings["rate_hz"] if settings["rate_hz"] else 0.0
    steps_s = {name: max(trial["call_s"], period_s) for name, trial in trials.items()}
    warm_calls = {name: _warm_calls(trial["call_s"]) for name, trial in trials.items()}
    tails, wanted, worthwhile_turns = {}, {}, []
    for name, step_s in steps_s.items():
        reach = settings["tail_time_s"] / step_s
        tails[name] = max((n for n in TAIL_SAMPLES.values() if n <= reach), default=0)
        calls_per_s = min(TIMED_SHARE / step_s, MOST_CALLS_PER_S)
        wanted[name] = max(tails[name] or reach, time_s * calls_per_s)
        # A turn is worth its untimed calls if the timed ones take as long.
        warm_s = min(warm_calls[name], SETTLING_CALLS) * trials[name]["call_s"]
        worthwhile_turns.append(wanted[name] / max(FEWEST_CALLS_PER_TURN, warm_s / step_s))

    calls_s = sum(wanted[name] * steps_s[name] for name in trials)
    setup_s = FORK_S + max(trial["start_s"] for trial in trials.values())
    for trial in trials.values():
        setup_s += trial["load_s"] + trial["first_call_s"] + 2 * trial["shapes"] * trial["call_s"]
    affordable = int(max(time_s * len(trials), calls_s) / 2 / setup_s)
    fewest_calls = int(min(wanted.values()))
    useful = min(fewest_calls // 2, int(time_s * MOST_PROCESSES_PER_S))
    processes = max(FEWEST_PROCESSES, min(affordable, useful))
    rounds = max(1, min(int(min(worthwhile_turns) / processes), MOST_ROUNDS))
    turns = {
        name: Turn(warm_calls[name], math.ceil(wanted[name] / (processes * rounds)), tails[name])
        for name in trials
    }
    round_s = sum(
        turn.calls * steps_s[name] + turn.warm_calls * trials[name]["call_s"]
        for name, turn in turns.items()
    )
    return Schedule(processes, rounds, turns, processes * (setup_s + rounds * round_s))


def _warm_calls(call_s: float) -> int:
    return math.ceil(max(SHORTEST_WARM_S / call_s, min(SETTLING_CALLS, LONGEST_WARM_S / call_s)))


def frame_order(sizes: Sequence[int]) -> List[int]:
    """The calls in an order of which every stretch holds small, middling and large crowds."""
    by_size = sorted(range(len(sizes)), key=sizes.__getitem__)
    golden = (math.sqrt(5) - 1) / 2
    places = sorted(range(len(sizes)), key=lambda place: (0.5 + place * golden) % 1)
    return [index for _, index in sorted(zip(places, by_size))]


def waves(
    names: Sequence[str], trials: Mapping[str, Json], available_bytes: Optional[int]
) -> List[List[str]]:
    """Split cases into sets that fit in memory together. GPU memory counts, as on a board."""
    found: List[List[str]] = []
    room = 0.0
    for name in names:
        if not found or trials[name]["memory_bytes"] > room:
            found.append([])
            room = MEMORY_SHARE * (available_bytes or math.inf)
        found[-1].append(name)
        room -= trials[name]["memory_bytes"]
    return found

"""The timer, the schedule and the rounds, on a fake clock and fake processes."""

from collections import Counter
from contextlib import AbstractContextManager

import numpy as np
import pytest

from bench.config.measure import Measure
from bench.device import machine
from bench.device.rounds import Rounds
from bench.device.runtime import Failure
from bench.device.schedule import frame_order, schedule
from bench.device.timer import time_calls
from bench.measure.latency import disturbances


class Clock:
    now = 0.0

    def __call__(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


def test_the_timer_holds_the_call_and_nothing_else():
    clock = Clock()
    runs = [lambda: clock.sleep(2), lambda: clock.sleep(5)]
    assert time_calls(runs, clock=clock, sleep=None) == [2, 5]


def test_paced_calls_start_on_their_ticks_and_the_wait_is_not_timed():
    clock, starts = Clock(), []

    def taking(seconds):
        return lambda: (starts.append(clock()), clock.sleep(seconds))

    assert time_calls([*map(taking, (3, 25, 3, 3))], 10, clock, clock.sleep) == [3, 25, 3, 3]
    assert starts == [10, 20, 45, 55]


def trial(call_s, **changes):
    costs = {"start_s": 0, "load_s": 0.003, "first_call_s": call_s, "call_s": call_s}
    return costs | {"shapes": 1, "memory_bytes": 1, "on_gpu": False} | changes


def total_calls(plan, name):
    return plan.processes * plan.rounds * plan.turns[name].calls


def test_the_default_schedule_reaches_the_tails_that_it_can():
    costs_s = {"tiny": 3e-5, "small": 5e-3, "large": 0.05, "huge": 2}
    for name, least in {"tiny": 662, "small": 662, "large": 64, "huge": 6}.items():
        plan = schedule({name: trial(costs_s[name])}, Measure().model_dump())
        assert total_calls(plan, name) >= least
        assert plan.processes >= 6
        assert total_calls(plan, name) * costs_s[name] <= 12


@pytest.mark.parametrize("call_s", [2e-5, 2e-4, 1e-3])
def test_a_quick_case_wins_its_cache_back_before_any_call_is_timed(call_s):
    turn = schedule({"a": trial(call_s)}, Measure().model_dump()).turns["a"]
    assert turn.warm_calls >= 10
    assert turn.calls >= 10


def test_a_slow_case_opens_its_turn_with_one_untimed_call():
    assert schedule({"a": trial(0.02)}, Measure().model_dump()).turns["a"].warm_calls == 1


def test_twelve_small_cases_are_planned_in_seconds_and_more_time_buys_processes():
    trials = {str(number): trial(1e-4) for number in range(12)}
    plan = schedule(trials, Measure().model_dump())
    assert plan.expected_s < 6
    assert schedule(trials, Measure(time_s=5).model_dump()).processes > 5 * plan.processes


def test_any_stretch_of_frames_spans_the_crowds():
    sizes = np.random.default_rng(0).permutation(64)
    order = frame_order(sizes.tolist())
    assert sorted(order) == list(range(64))
    for start in range(56):
        assert abs(np.median(sizes[order[start : start + 8]]) - 32) <= 8


class World:
    """Stands for the workers, and logs what they are asked."""

    def __init__(self, monkeypatch, turn=lambda name, number: (1e-3, 0), free_bytes=1000):
        self.turn, self.turns, self.loads, self.running, self.failed = turn, [], [], set(), []
        monkeypatch.setattr(machine, "load", lambda: machine.Load(0, 0, 0))
        monkeypatch.setattr(machine, "available_bytes", lambda: free_bytes)

    def fork(self, case):
        world, loaded = self, []
        world.loads.append(loaded)

        class Process(AbstractContextManager):
            def __exit__(self, *_):
                pass

            def wake(self):
                world.running.add(self)

            def park(self):
                world.running.remove(self)

            def ask(self, method, name, *arguments):
                assert world.running <= {self}, "another case's pool is spinning"
                if method == "load":
                    loaded.append(name["case"])
                if method == "turn":
                    calls, warm_calls, _ = arguments
                    world.turns.append(name)
                    call_s, queued_s = world.turn(name, len(world.turns))
                    return [call_s] * (len(calls) - warm_calls), 0, queued_s
                return None

        return Process()

    def run(self, trials, threads=1, **settings):
        cases = [
            {"case": name, "runtime": "r", "threads": threads, "sizes": range(40), "trial": own}
            for name, own in trials.items()
        ]
        settings = Measure(**settings).model_dump()
        report = lambda name, _: self.failed.append(name)  # noqa: E731
        return Rounds(cases, settings, {}, self.fork, report, retake=True).run()


THREE = {"a": trial(1e-3), "b": trial(1e-3), "c": trial(1e-4)}


def test_rounds_are_shuffled_and_start_on_the_same_frames(monkeypatch):
    world = World(monkeypatch)
    turns = world.run(THREE)["turns"]
    assert len({tuple(world.turns[n : n + 3]) for n in range(0, len(world.turns), 3)}) > 3
    for slow, quick in zip(turns["a"], turns["c"], strict=True):
        assert (slow.process, slow.round) == (quick.process, quick.round)
        assert quick.calls[: len(slow.calls)] == slow.calls
    visits = Counter(call for turn in turns["a"] for call in turn.calls)
    assert len(visits) == 40
    assert max(visits.values()) - min(visits.values()) <= 1


def test_sampling_stops_when_tight_and_goes_on_when_not(monkeypatch):
    cases, rng = {"a": trial(1e-5, load_s=0)}, np.random.default_rng(0)
    steady = World(monkeypatch).run(cases)
    noisy = World(monkeypatch, lambda *_: (rng.uniform(1, 9), 0)).run(cases)
    assert steady["conditions"]["processes"] == 8 < noisy["conditions"]["processes"]


def test_drift_that_all_cases_share_does_not_prolong_sampling(monkeypatch):
    cases, rng = dict.fromkeys("ab", trial(1e-5, load_s=0)), np.random.default_rng(0)
    drift = rng.uniform(1, 9, 10_000)

    def processes(turn, **settings):
        return World(monkeypatch, turn).run(cases, **settings)["conditions"]["processes"]

    def shared(_, number):
        return drift[(number - 1) // 2], 0

    assert processes(shared) == 8 < processes(lambda _, number: (drift[number], 0))
    assert processes(shared, time_s=2) > 24


def test_a_spoiled_round_is_retaken_for_all_its_cases(monkeypatch):
    world = World(monkeypatch, lambda _, number: (9, 9) if number in (2, 20) else (1e-3, 0))
    record = world.run(THREE)
    assert (record["conditions"]["retaken"], record["conditions"]["spoiled"]) == (2, 0)
    assert max(max(turn.seconds) for turns in record["turns"].values() for turn in turns) == 1e-3
    assert disturbances(record["conditions"]) == []


def test_a_machine_that_is_never_quiet_ends_with_a_note(monkeypatch):
    conditions = World(monkeypatch, lambda *_: (1e-3, 9)).run(THREE)["conditions"]
    assert conditions["spoiled"] == conditions["rounds"]
    assert "still disturbed" in disturbances(conditions)[0]


def test_throttling_spoils_rounds_and_is_noted(monkeypatch):
    world = World(monkeypatch)
    monkeypatch.setattr(machine, "load", lambda: machine.Load(0, 0, len(world.turns)))
    conditions = world.run(THREE)["conditions"]
    assert conditions["retaken"]
    assert "quota throttled" in disturbances(conditions)[0]


def test_models_that_do_not_fit_together_take_turns(monkeypatch):
    world = World(monkeypatch)
    record = world.run({name: trial(1e-3, memory_bytes=250) for name in "abcde"})
    assert max(map(len, world.loads)) == 2
    assert len({tuple(t.round for t in turns) for turns in record["turns"].values()}) == 1


def test_a_case_with_a_pool_is_frozen_outside_its_turn(monkeypatch):
    world = World(monkeypatch)
    world.run(THREE, threads=2)
    assert max(map(len, world.loads)) == 1


def test_the_others_keep_whole_rounds_when_a_case_fails(monkeypatch):
    def turn(name, number):
        if name == "b" and number > 40:
            raise Failure("crashed")
        return 1e-3, 0

    world = World(monkeypatch, turn)
    turns = world.run(THREE)["turns"]
    assert (world.failed, list(turns)) == (["b"], ["a", "c"])
    assert [t.round for t in turns["a"]] == [t.round for t in turns["c"]]
    assert [t.round for t in turns["a"]] == list(range(len(turns["a"])))


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/box\n",
            "sys/fs/cgroup/pod/box/cpu.max": "max 100000\n",
            "sys/fs/cgroup/pod/cpu.max": "150000 100000\n",
            "sys/fs/cgroup/pod/cpu.stat": "nr_throttled 3\nthrottled_usec 2000000\n",
        },
        {
            "proc/self/cgroup": "3:memory:/\n2:cpu,cpuacct:/docker/abc\n",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "150000\n",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
            "sys/fs/cgroup/cpu,cpuacct/cpu.stat": "nr_throttled 3\nthrottled_time 2000000000\n",
        },
    ],
    ids=["v2", "v1"],
)
def test_a_containers_quota_and_throttling_are_read(files, tmp_path, monkeypatch):
    for name, text in {**files, "proc/stat": "cpu  100 0 50 900 0 0 0 25 0 0\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    assert machine.quota_cores() == 1.5
    assert machine.load() == (1.5, 0.25, 2)

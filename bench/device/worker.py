"""The inside of a process that runs models. The agent calls its methods through `Process.ask`."""

import errno
import os
import random
import statistics
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path
from typing import Any, Dict, Iterator, List, Optional, Sequence, Tuple, Type

import numpy as np

from bench.device import machine, memory, roofline
from bench.device.calls import write_calls
from bench.device.frames import Frames, open_calls, require_finite, require_in_range
from bench.device.runtime import Call, Failure, Json, Refused, Runtime, Unsupported
from bench.device.runtimes import runtime_class
from bench.device.timer import time_calls
from bench.device.trt.cudart import Cuda

# Enough calls, spread over the crowd sizes, to tell what a case will cost to time.
TRIAL_CALLS = 6
# If they take less than this, they are made again a few times.
QUICK_TRIAL_S = 0.05
# Profiled calls for the layers: as many as fit in this time, within these bounds.
LAYERS_S, FEWEST_LAYER_RUNS, MOST_LAYER_RUNS = 0.15, 5, 40


def work(descriptor: int) -> None:
    # When memory runs out, the kernel is to kill a model's process and not the agent.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    Worker(descriptor).serve()


class Worker:
    kind: Type[Runtime]

    def __init__(self, descriptor: int) -> None:
        self._listen(descriptor)
        self._loaded: Dict[str, Frames] = {}
        self._padding: List[bytearray] = []
        self._last_word = time.monotonic()

    def _listen(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._channel = Connection(descriptor)

    def serve(self) -> None:
        while True:
            method, arguments = self._channel.recv()
            try:
                reply = ("result", getattr(self, method)(*arguments))
            except Failure as error:
                reply = (error.status, str(error))
            except (Exception, SystemExit) as error:
                reply = (Failure.status, f"{type(error).__name__}: {error}".rstrip(": "))
                if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                    reply = (
                        Refused.status,
                        "the measuring machine's disk is full. Free some space.",
                    )
            # A new fork arrives here too, on its own channel, where nothing was asked yet.
            if reply != ("result", _FORKED):
                self._channel.send(reply)

    def _alive(self) -> None:
        if time.monotonic() - self._last_word > 0.1:
            self._channel.send(("alive", None))
            self._last_word = time.monotonic()

    def adopt(self, runtime: str) -> None:
        try:
            self.kind = runtime_class(runtime)
            self.kind.before_fork()
        except ImportError as error:
            raise Unsupported(f"the profile's Python cannot import {runtime}: {error}") from error

    def describe(self) -> Json:
        return self.kind.describe()

    def needs_build(self) -> bool:
        return self.kind.needs_build

    def fork(self, cores: Sequence[int]) -> Any:
        channel, log = recv_handle(self._channel), recv_handle(self._channel)
        pid = os.fork()
        if pid:
            os.close(channel)
            os.close(log)
            return pid
        self._channel.close()
        self._listen(channel)
        os.dup2(log, sys.stdout.fileno())
        os.dup2(log, sys.stderr.fileno())
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, cores)
        # Forks start from one heap. Shift it, or all would share one lucky or unlucky layout.
        self._padding = [bytearray(random.SystemRandom().randrange(1 << 15)) for _ in range(4)]
        return _FORKED

    def reap(self, pid: int) -> int:
        status = os.waitpid(pid, 0)[1]
        return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)

    def build(self, case: Json, profile: Json) -> Json:
        return self.kind(case, profile).build()

    def load(self, case: Json, profile: Json) -> float:
        """Returns the seconds it took, with the runtime already up."""
        runtime = self.kind(case, profile)
        runtime.start()
        (load_s,) = time_calls([runtime.load])
        self._loaded[case["case"]] = Frames(runtime, case)
        return load_s

    def score(self, case: Json, profile: Json, split: str, inputs: str, outputs: str) -> Json:
        calls = open_calls(inputs)
        require_in_range(calls, case["shape_ranges"])
        self.load(case, profile)
        runtime = self._loaded[case["case"]].runtime

        def results() -> Iterator[Call]:
            for index, call in enumerate(calls):
                arrays = runtime.bind(call)()
                require_finite(arrays, f"call {index} of the {split} split")
                self._alive()
                yield {str(number): array for number, array in enumerate(arrays)}

        write_calls(Path(outputs), results())
        return runtime.facts()

    def trial(self, case: Json, profile: Json, order: Sequence[int], check_all: bool) -> Json:
        """Run a case alone before it joins the rounds: does it work, and what will it cost?"""
        calls = open_calls(case["timing"])
        require_in_range(calls, case["shape_ranges"])
        (start_s,) = time_calls([lambda: self.kind(case, profile).start()])
        started = memory.resident_bytes()
        load_s = self.load(case, profile)
        frames = self._loaded[case["case"]]
        runtime = frames.runtime
        call = calls[case["median_call"]]
        (first_call_s,) = time_calls([runtime.bind(call)])
        original = calls[case["median_call"]]
        alters_inputs = any(call[name].tobytes() != original[name].tobytes() for name in call)

        seconds = []
        for place, index in enumerate(order if check_all else order[:TRIAL_CALLS]):
            require_finite(runtime.bind(calls[index])(), f"timing call {index}")
            if place < TRIAL_CALLS:
                seconds += time_calls([runtime.bind(calls[index])])
            self._alive()
        added = memory.resident_bytes() - started
        # A quick model was still allocating and warming up, and its cost decides its calls.
        if sum(seconds) < QUICK_TRIAL_S and not alters_inputs:
            seconds = time_calls(frames.warm(order[:TRIAL_CALLS]) * 5)
        return {
            "start_s": start_s,
            "load_s": load_s,
            "first_call_s": first_call_s,
            "call_s": statistics.median(seconds),
            "shapes": len({str(calls.shapes(index)) for index in order}),
            "memory_bytes": added + (runtime.device_memory_bytes() or 0),
            "on_gpu": runtime.device_ms(original) is not None,
            "alters_inputs": alters_inputs,
            "facts": runtime.facts(),
        }

    def warm(self, name: str, index: int, further_calls: int = 0) -> None:
        time_calls(self._loaded[name].warm([index]) * further_calls)

    def turn(
        self, name: str, indexes: Sequence[int], warm_calls: int, period_s: float
    ) -> Tuple[List[float], float, float]:
        """The seconds of each call after the first `warm_calls`, which refill the caches that the
        last case emptied; the turn's CPU seconds; and how long it waited for a core."""
        cpu_s = time.process_time()
        frames = self._loaded[name]
        runs = frames.warm(indexes)
        queued_s = machine.queued_s()
        time_calls(runs[:warm_calls])
        seconds = time_calls(runs[warm_calls:], period_s)
        queued_s = (machine.queued_s() - queued_s) / frames.runtime.threads
        return seconds, time.process_time() - cpu_s, queued_s

    def device_ms(self, name: str, indexes: Sequence[int]) -> List[Optional[float]]:
        frames = self._loaded[name]
        return [frames.runtime.device_ms(_copy(frames.call(index))) for index in indexes]

    def sustain(self, name: str, index: int, duration_s: float) -> Json:
        (run,) = self._loaded[name].warm([index])
        start, calls = time.perf_counter(), 0
        while time.perf_counter() - start < duration_s:
            run()
            calls += 1
            self._alive()
        return {"calls": calls, "seconds": time.perf_counter() - start}

    def layers(self, case: Json, profile: Json, folder: str) -> Json:
        """The runtime's kernels, and the latency of the same call with no profiler on."""
        self.load(case, profile)
        frames = self._loaded[case["case"]]
        (run,) = frames.warm([case["median_call"]])
        runs = int(np.clip(LAYERS_S / time_calls([run])[0], FEWEST_LAYER_RUNS, MOST_LAYER_RUNS))
        before = time_calls([run] * runs)
        Path(folder).mkdir(parents=True)
        found = frames.runtime.layers(_copy(frames.call(case["median_call"])), runs, Path(folder))
        after = time_calls([run] * (runs + 1))[1:]
        # An interruption spoils one kernel's reading in one run, but that whole call's.
        return {**found, "unprofiled_ms": float(np.percentile(before + after, 25)) * 1e3}

    def parts(self, case: Json, profile: Json, request: Json) -> List[float]:
        from bench.device.runtimes.onnx_parts import time_parts

        call = open_calls(case["timing"])[case["median_call"]]
        return time_parts(case, profile, call, request, self._alive)

    def gpu_cache_kib(self) -> int:
        return Cuda().cache_bytes() // 1024

    def roofline(self, case: Json, profile: Json, side: int, products: int) -> Json:
        return roofline.probe(self.kind(case, profile), case["runtime"], side, products)

    def memory(self, case: Json, profile: Json, indexes: Sequence[int]) -> Json:
        calls = open_calls(case["timing"])
        return memory.high_water(self.kind(case, profile), [calls[index] for index in indexes])


_FORKED = object()


def _copy(call: Call) -> Call:
    return {name: array.copy() for name, array in call.items()}

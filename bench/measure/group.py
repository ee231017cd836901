"""One timing group through its passes. A case that fails leaves, and the others go on."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.config.measure import Measure
from bench.device.calls import Calls
from bench.device.runtime import is_on_gpu
from bench.errors import CaseError, UnsupportedError, UserError, cause
from bench.measure import latency, memory, sustained
from bench.measure.link import LinkLost
from bench.measure.program import Json, error_of
from bench.measure.subject import Measurement, Subject

if TYPE_CHECKING:
    from bench.measure.session import Device

_GPU_COLUMNS = {"latency": "device_ms", "memory": "device_memory_mib"}


@dataclass
class _Case:
    subject: Subject
    spec: Json
    """The case as `bench.device` takes it."""
    measurement: Measurement = field(default_factory=Measurement)

    @property
    def file_key(self) -> tuple[Any, ...]:
        subject = self.subject
        return subject.model, subject.runtime, subject.precision, subject.threads


class Group:
    def __init__(
        self,
        device: "Device",
        settings: Measure,
        scratch: Path,
        on_failure: Callable[[str, Measurement], None],
    ) -> None:
        self.device = device
        self.ask = device.program.ask
        self.settings = settings
        self.scratch = scratch
        self.remote_scratch = device.link.scratch(scratch)
        self.on_failure = on_failure
        self.cases: dict[str, _Case] = {}
        self.remote: dict[Path, str] = {}
        self._scored: dict[tuple[Any, ...], tuple[Path, Json]] = {}

    def measure(self, subjects: Sequence[Subject]) -> dict[str, Measurement]:
        folders = {
            folder
            for subject in subjects
            for folder in (subject.model, subject.timing, *subject.scoring.values())
            if folder
        }
        self.remote = dict(zip(sorted(folders), self.device.link.put(sorted(folders)), strict=True))
        self.cases = {subject.case: _Case(subject, self._spec(subject)) for subject in subjects}
        passes = set(self.settings.passes)
        # The probes follow the runtimes, and a suite may name others than the profile's.
        runtimes = sorted({subject.runtime for subject in subjects})
        profile = self.device.profile.model_dump(mode="json") | {"runtimes": runtimes}
        settings = self.settings.model_dump(mode="json")
        unserved = self.ask("begin", profile=profile, settings=settings)
        self._each(self._build, self._alive())
        if "accuracy" in passes:
            self._each(self._score, self._alive())
        if passes - {"accuracy"}:
            self._each(self._trial, self._timed())
        if "latency" in passes:
            self._rounds(loaded=False)
            if self.device.profile.background:
                self._rounds(loaded=True)
        if passes & {"layers", "dram"}:
            self._each(self._layers, self._timed())
        if "memory" in passes:
            self._each(self._memory, self._timed())
        for case in self._timed():
            sustained.mark_unserved(case.measurement, unserved)
            if is_on_gpu(case.subject.runtime, profile):
                wanted = [column for name, column in _GPU_COLUMNS.items() if name in passes]
                case.measurement.mark_missing(wanted, f"{case.subject.runtime} does not report it")
        if served := (passes & sustained.COLUMNS.keys()) - unserved.keys():
            self._each(lambda case: self._sustain(case, served), self._timed())
        board = self.ask("end")
        for case in self._timed():
            case.measurement.notes += board["notes"]
            if board["facts"]:
                case.measurement.details["board"] = board["facts"]
        return {name: case.measurement for name, case in self.cases.items()}

    def _spec(self, subject: Subject) -> Json:
        spec: Json = {
            "case": subject.case,
            "runtime": subject.runtime,
            "precision": subject.precision,
            "threads": subject.threads,
            "model": self.remote[subject.model],
            "shape_ranges": dict(subject.shape_ranges),
            "timing": subject.timing and self.remote[subject.timing],
            "sizes": subject.timing_sizes,
        }
        if subject.timing:
            shapes = Calls(subject.timing).shapes(subject.median_call)
            return {**spec, "median_call": subject.median_call, "median_shapes": shapes}
        scoring = next(iter(subject.scoring.values()), None)
        return {**spec, "median_shapes": Calls(scoring).shapes(0) if scoring else {}}

    def _alive(self) -> list[_Case]:
        return [case for case in self.cases.values() if case.measurement.status == "ok"]

    def _timed(self) -> list[_Case]:
        return [case for case in self._alive() if case.subject.timing]

    def _each(self, step: Callable[[_Case], None], cases: Sequence[_Case]) -> None:
        for case in cases:
            try:
                step(case)
            except CaseError as error:
                self._fail(case, error)

    def _fail(self, case: _Case, error: Exception) -> None:
        unsupported = isinstance(error, UnsupportedError)
        case.measurement = Measurement("unsupported" if unsupported else "failed", str(error))
        self.on_failure(case.subject.case, case.measurement)

    @contextmanager
    def _outbox(self) -> Iterator[tuple[str, Path]]:
        """A new folder's path on the device, and here, where it lies once the block ends."""
        name = uuid.uuid4().hex[:12]
        remote, local = f"{self.remote_scratch}/{name}", self.scratch / name
        yield remote, local
        self.device.link.fetch(remote, local)

    def _build(self, case: _Case) -> None:
        case.spec["built"] = built = self.ask("build", case=case.spec)
        if "build_s" in built:
            case.measurement.columns["build_s"] = built["build_s"]

    def _score(self, case: _Case) -> None:
        for split, inputs in case.subject.scoring.items():
            key = (*case.file_key, str(case.subject.shape_ranges), str(case.spec["built"]), inputs)
            if key not in self._scored:
                with self._outbox() as (remote, local):
                    facts = self.ask(
                        "score",
                        case=case.spec,
                        split=split,
                        inputs=self.remote[inputs],
                        outputs=remote,
                    )
                self._scored[key] = local, facts
            case.measurement.outputs[split], facts = self._scored[key]
            _add_facts(case.measurement, facts)

    def _trial(self, case: _Case) -> None:
        trial = self.ask("trial", case=case.spec, check_all=not case.measurement.outputs)
        _add_facts(case.measurement, trial.pop("facts"))
        case.spec.update(trial=trial, alters_inputs=trial["alters_inputs"])
        if "latency" in self.settings.passes:
            latency.add_trial(case.measurement, trial)

    def _rounds(self, loaded: bool) -> None:
        if not self._timed():
            return

        def failed(event: Json) -> None:
            self._fail(self.cases[event["case"]], error_of(event))

        try:
            record = self.ask(
                "rounds", failed, cases=[c.spec for c in self._timed()], loaded=loaded
            )
        except CaseError as error:
            # Only the background command fails as a whole.
            for case in self._timed():
                case.measurement.mark_missing(latency.LOADED_COLUMNS, str(error))
                case.measurement.notes.append(f"Not timed under load: {error}.")
            return
        add = latency.add_loaded if loaded else latency.add_idle
        for case in self._timed():
            add(case.measurement, case.subject, record, self.settings)

    def _layers(self, case: _Case) -> None:
        """The layers' times and the traffic model both start from the graph as executed."""
        from bench.measure import layers, traffic

        def time_parts(request: Json) -> list[float]:
            return list(self.ask("parts", case=case.spec, request=request))

        @cache
        def executed() -> layers.Executed:
            with self._outbox() as (remote, local):
                record = self.ask("layers", case=case.spec, folder=remote)
            return layers.Executed.read(case.subject, record, local)

        if "layers" in self.settings.passes:
            with _optional(case.measurement, layers.COLUMNS, "per-layer times"):
                layers.add(case.measurement, case.subject, executed(), time_parts)
        if "dram" in self.settings.passes:
            with _optional(case.measurement, traffic.COLUMNS):
                traffic.add(case.measurement, case.subject, executed(), self._cache_kib(case))

    def _cache_kib(self, case: _Case) -> int | None:
        profile = self.device.profile
        if profile.last_level_cache_kib:
            return profile.last_level_cache_kib
        if is_on_gpu(case.subject.runtime, profile.model_dump()):
            return int(self.ask("gpu_cache_kib", case=case.spec))
        detected_kib: int | None = self.device.state["last_level_cache_kib"]
        return detected_kib

    def _memory(self, case: _Case) -> None:
        try:
            record = self.ask("memory", case=case.spec, calls=memory.calls_to_make(case.subject))
        except UnsupportedError as error:
            case.measurement.mark_missing(memory.COLUMNS, str(error))
        else:
            memory.add(case.measurement, record)

    def _sustain(self, case: _Case, passes: set[str]) -> None:
        record = self.ask("sustain", case=case.spec)
        sustained.add(case.measurement, record, passes, self.device.profile.dram_peak_gbps)


@contextmanager
def _optional(measurement: Measurement, columns: Sequence[str], noted: str = "") -> Iterator[None]:
    """The model has run, so its other figures stand if profiling or tracing it fails."""
    try:
        yield
    except (LinkLost, OSError, UserError):
        raise
    except Exception as error:
        measurement.mark_missing(columns, cause(error))
        if noted:
            measurement.notes.append(f"No {noted}: {cause(error)}")


def _add_facts(measurement: Measurement, facts: Json) -> None:
    measurement.notes += [note for note in facts.get("notes", ()) if note not in measurement.notes]
    measurement.details.update({name: fact for name, fact in facts.items() if name != "notes"})

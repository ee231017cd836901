"""Measuring two runs' stored files again, side by side, on the device of the newer."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from bench.config.measure import Measure, Pass
from bench.config.profile import Profile
from bench.errors import CaseError, UserError
from bench.measure.link import LinkLost
from bench.measure.session import Device, connect
from bench.measure.subject import Measurement, Subject
from bench.nightly import changes
from bench.nightly.changes import LATENCY, Change, Rule
from bench.nightly.pairs import Pair, Side, differences
from bench.results.run import Run
from bench.results.timing import timings
from bench.run.group import MOST_TIMED_TOGETHER
from bench.run.shipment import intact
from bench.words import counted

# A pair that is still in doubt is timed again for longer, and its timings are pooled.
LOOKS = (1, 2, 4, 8)
SHORTEST_LOOK_S = 0.25
# Of the memory and layers passes, each in a fresh process.
REPEATS = 3


@dataclass(eq=False)
class Retrial:
    """The figures of a pair that are to be measured again, and what came of it."""

    pair: Pair
    columns: Sequence[str]
    subjects: list[Subject] = field(default_factory=list)
    """The old file and the new. One subject stands for both if they are the same."""
    error: str | None = None
    """Why some of `columns` are not in `paired`."""
    paired: dict[str, Change] = field(default_factory=dict)
    """The new file against the old, both as they are now."""
    again: dict[str, Change] = field(default_factory=dict)
    """The new file now, against the old run's stored figure."""
    layers: list[list[pd.DataFrame]] = field(default_factory=lambda: [[], []])


def stored_profiles(run: Run) -> dict[str, Profile]:
    """A run's profiles, with the home folder that its record leaves out."""
    profiles = {}
    for name, machine in run.record["machines"].items():
        settings = dict(machine["profile"])
        if settings.get("python") and not settings.get("host"):
            settings["python"] = [
                str(Path(word).expanduser()) if word.startswith("~/") else word
                for word in settings["python"]
            ]
        profiles[name] = Profile(**settings)
    return profiles


def remeasure(
    retrials: Sequence[Retrial],
    profiles: Mapping[str, Profile],
    rule: Rule,
    say: Callable[[str], None],
) -> None:
    """Fill in each retrial. What cannot be measured gets an `error`, and the rest go on."""
    by_profile: dict[str, list[Retrial]] = defaultdict(list)
    for retrial in retrials:
        pair = retrial.pair
        try:
            retrial.subjects = [_subject(side, pair.case) for side in (pair.old, pair.new)]
        except UserError as error:
            retrial.error = str(error)
        else:
            by_profile[pair.rows[1]["profile"]].append(retrial)

    most = MOST_TIMED_TOGETHER // 2
    for name, own in by_profile.items():
        say(f"{name}: measuring {counted(len(own), 'pair')} of old and new files again.")
        own.sort(key=lambda retrial: (retrial.pair.point[1:], retrial.pair.point[0]))
        # Only idle latency is judged, so the background load would be run for nothing.
        profile = profiles[name].model_copy(update={"background": None})
        try:
            with connect(profile, say) as device:
                _require_same_device(own[0].pair, device)
                settings = Measure(**own[0].pair.new.run.record["measure"])
                for start in range(0, len(own), most):
                    _Sitting(device, settings, rule, own[start : start + most]).run()
        except (CaseError, LinkLost, UserError) as error:
            for retrial in own:
                retrial.error = retrial.error or str(error)


def _subject(side: Side, case: str) -> Subject:
    row, details = side.rows[case], side.details(case)
    if "model_folder" not in details:
        raise UserError(f"{side.run.folder} does not hold the files of {case}.")
    folder = side.run.folder.resolve()
    return Subject(
        case=f"{case}-{side.file(case)}",
        runtime=row["runtime"],
        precision=row["precision"],
        threads=int(row["threads"]),
        model=intact(folder / details["model_folder"]),
        shape_ranges=details["shape_ranges"],
        timing=intact(folder / details["timing_folder"]),
        timing_sizes=tuple(details["timing_sizes"]),
    )


def _require_same_device(pair: Pair, device: Device) -> None:
    def identity(state: Mapping[str, Any]) -> dict[str, Any]:
        return {"cpu": state.get("cpu"), "board": state.get("board", {}).get("device_tree")}

    if found := differences(identity(pair.new.machine(pair.case)["state"]), identity(device.state)):
        raise UserError(f"this is not the device that the new run used: {'; '.join(found)}.")


@dataclass
class _Sitting:
    """As many pairs as are timed together."""

    device: Device
    settings: Measure
    rule: Rule
    retrials: Sequence[Retrial]

    def run(self) -> None:
        self._time([retrial for retrial in self.retrials if LATENCY in retrial.columns])
        self._weigh([retrial for retrial in self.retrials if set(retrial.columns) - {LATENCY}])
        self._profile([retrial for retrial in self.retrials if self._has_moved(retrial)])

    def _time(self, retrials: Sequence[Retrial]) -> None:
        samples: list[pd.DataFrame] = []
        for factor in LOOKS:
            time_s = max(self.settings.time_s, SHORTEST_LOOK_S) * factor
            # No tail is wanted, but a slow or paced case still needs its calls.
            tail_time_s = min(self.settings.tail_time_s, 4 * time_s)
            # Each look is used whole: the gate decides by its own rule when it has seen enough.
            found = self._measure(
                retrials, "latency", time_s=time_s, tail_time_s=tail_time_s, interval_pct=1e-6
            )
            if not found:
                return
            earlier = max((part["process"].max() + 1 for part in samples), default=0)
            samples += [
                m.samples.assign(process=m.samples["process"] + earlier) for m in found.values()
            ]
            timed = timings(pd.concat(samples))
            retrials = [retrial for retrial in retrials if not retrial.error]
            for retrial in retrials:
                old, new = (timed[subject.case] for subject in retrial.subjects)
                # The threshold on size is the gate's own allowance for drift between runs.
                ratio = new.ratio_to(old, between_runs=0)
                assert ratio, "every case starts a round at the same frame"
                retrial.paired[LATENCY] = changes.paired(old.p50_ms, ratio)
                retrial.again[LATENCY] = changes.unpaired(retrial.pair.rows[0], new.columns())
            retrials = [r for r in retrials if not self._is_settled(r.paired[LATENCY])]

    def _is_settled(self, change: Change) -> bool:
        assert change.interval
        low, high = change.interval
        return high < self.rule.size or (low >= self.rule.size and self.rule.counts(change))

    def _weigh(self, retrials: Sequence[Retrial]) -> None:
        repeats = [self._measure(retrials, "memory") for _ in range(REPEATS)]
        for retrial in (retrial for retrial in retrials if not retrial.error):
            for column in set(retrial.columns) - {LATENCY}:
                read = [[found[s.case].columns for found in repeats] for s in retrial.subjects]
                if any(column not in columns for side in read for columns in side):
                    retrial.error = "the device gave no figure for memory."
                    continue
                old_mib, new_mib = ([columns[column] for columns in side] for side in read)
                retrial.paired[column] = changes.memory(old_mib, new_mib)
                retrial.again[column] = changes.memory([retrial.pair.rows[0][column]], new_mib)

    def _has_moved(self, retrial: Retrial) -> bool:
        change = retrial.paired.get(LATENCY)
        return change is not None and change.worse_by > 0 and self.rule.counts(change)

    def _profile(self, retrials: Sequence[Retrial]) -> None:
        for _ in range(REPEATS):
            found = self._measure(retrials, "layers")
            for retrial in (retrial for retrial in retrials if not retrial.error):
                for tables, subject in zip(retrial.layers, retrial.subjects, strict=True):
                    tables.append(found[subject.case].layers)

    def _measure(
        self, retrials: Sequence[Retrial], which: Pass, **settings: float
    ) -> dict[str, Measurement]:
        """One pass, by subject. A file that does not run is left out, and its pairs say so."""
        retrials = [retrial for retrial in retrials if not retrial.error]
        subjects = {subject.case: subject for r in retrials for subject in r.subjects}
        if not subjects:
            return {}
        measure = self.settings.model_copy(update={"passes": (which,), **settings})
        with tempfile.TemporaryDirectory(prefix="edgebench-") as scratch:
            found = self.device.measure(
                [*subjects.values()], measure, Path(scratch), lambda *_: None
            )
        for retrial in retrials:
            for age, subject in zip(("old", "new"), retrial.subjects, strict=True):
                if found[subject.case].status != "ok":
                    retrial.error = f"the {age} file did not run: {found[subject.case].error}"
        return {name: one for name, one in found.items() if one.status == "ok"}

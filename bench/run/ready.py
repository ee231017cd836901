"""A case that has been built, and what is known of it before any device runs it."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bench.build.artifacts import Artifacts
from bench.build.sources import weights_key
from bench.build.step import PREPARED, plain
from bench.cache.digest import digest, file_digest
from bench.cache.store import Entry
from bench.config.measure import Pass
from bench.files import link_tree
from bench.measure.subject import Subject
from bench.run.rows import Row

_INPUT_BUILDS = 5


@dataclass(frozen=True)
class Ready:
    artifacts: Artifacts
    subject: Subject
    row: Row
    digest: str
    """Of all that its figures depend on, besides the machine and how it is measured there."""


def get_ready(artifacts: Artifacts, passes: Sequence[Pass], folder: Path) -> Ready:
    """Build a case, and link what it is timed with into the run's folder."""
    case, record = artifacts.case, artifacts.record

    def kept(entry: Entry) -> str:
        place = f"files/{entry.folder.name}"
        artifacts.sources.builder.once(place, lambda: link_tree(entry.folder, folder / place))
        return place

    scoring = artifacts.scoring if "accuracy" in passes else {}
    subject = Subject(
        case=case.id,
        runtime=case.runtime,
        precision=case.precision,
        threads=case.threads,
        model=artifacts.deployed.folder,
        shape_ranges=artifacts.shape_ranges,
        timing=artifacts.timing.folder,
        timing_sizes=tuple(artifacts.timing.json("sizes.json")),
        scoring={split: entry.folder for split, entry in scoring.items()},
        exported=lambda: artifacts.exported.folder,
    )
    row = Row(case)
    row.columns["parameter_count"] = record["parameter_count"]
    told = ("reference", "params", "inputs", "outputs")
    build = {key: record[key] for key in told if key in record}
    if case.runtime == "torch":
        row.columns |= {
            "model_bytes": record["weights_bytes"],
            "file_sha256": artifacts.model.digest,
        }
    else:
        files = sorted(subject.model.glob("model.onnx*"))
        row.columns["model_bytes"] = sum(path.stat().st_size for path in files)
        row.columns["file_sha256"] = file_digest(files[0])
        build |= artifacts.exported.json("build.json") | artifacts.deployed.json("build.json")
    row.details = {
        "model_folder": kept(artifacts.deployed),
        "timing_folder": kept(artifacts.timing),
        "shape_ranges": subject.shape_ranges,
        "timing_sizes": subject.timing_sizes,
        "build": build,
    }
    family = case.variant.family
    if family.adapter:
        row.details["adapter_folder"] = kept(artifacts.sources.builder.code(family.adapter))
    if family.data and case.variant.is_trained:
        row.details |= {
            "weights_folder": kept(artifacts.model),
            "weights_key": weights_key(case.variant, case.fold, case.seed),
            "weights_data": artifacts.sources.training_data(family.data),
        }
    if training := record.get("training"):
        row.details["training"] = training
        if training["still_improving"]:
            row.notes.append("Still improving when training stopped: more `train.steps` may help.")
    if family.data:
        test = artifacts.split("test")
        row.columns["data_sha256"] = test.digest
        facts = test.json("facts.json")
        row.notes += facts["notes"]
        if "val" in scoring:
            row.details["val_data_sha256"] = artifacts.split("val").digest
            row.notes += artifacts.split("val").json("facts.json")["notes"]
        absent = set(facts["absent_inputs"]) & set(artifacts.needs.inputs)
        if lacking := sorted(name for name in absent if not name.endswith("_mask")):
            row.notes.append(
                f"{case.dataset} has no {' or '.join(lacking)}, which this model reads: "
                "axes that act on them can show a cost here, but no gain."
            )
        if case.variant.folds_share_a_checkpoint:
            row.notes.append(
                "One checkpoint is scored on every fold. If it was trained on one fold, it has "
                "seen the test data of the others: put {fold} in `weights`."
            )
    # The row holds the hashes of the truth and the adapter. The dataset's options act on scores.
    scored_with = plain(family.data and family.data.task)
    inputs = [entry.digest for entry in scoring.values()]
    return Ready(artifacts, subject, row, digest([row.values(), row.details, inputs, scored_with]))


def add_counts(ready: Ready) -> None:
    columns, missing = ready.artifacts.counts(ready.subject.median_call)
    ready.row.columns |= columns
    ready.row.missing |= missing


def untimed(ready: Ready) -> Subject:
    return replace(ready.subject, timing=None, timing_sizes=())


def input_build_ms(artifacts: Artifacts) -> float | None:
    """The host's time to build one call's inputs from prepared tracks or images."""
    data = artifacts.case.variant.family.data
    if data is None:
        return None
    split = data.task.open(artifacts.split("test").folder / PREPARED)
    times_ms = []
    for _ in range(_INPUT_BUILDS):
        start = time.perf_counter()
        calls = split.timing_calls(artifacts.needs, artifacts.case.batch, 4)
        times_ms.append((time.perf_counter() - start) * 1e3 / len(calls))
    return statistics.median(times_ms)

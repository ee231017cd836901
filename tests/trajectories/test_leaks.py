"""The same windows in two splits are refused, though no file is a copy of another."""

import json

import numpy as np
import pandas as pd
import pytest

from bench import run_suite
from bench.data.tracks.dataset import Tracks
from bench.errors import UserError
from bench.tasks.trajectories import leaks
from bench.tasks.trajectories.task import TrajectoryTask
from tests.run.suites import bench

WINDOW = {"name": "tracks", "hz": 10, "observed": 4, "future": 3}


def drive(seed, jitter_m=0.1, speed_m=1):
    agent, frame = np.divmod(np.arange(5 * 60), 60)
    x, y = np.random.default_rng(seed).normal(0, jitter_m, (2, len(frame)))
    x, y = 550_000 + speed_m * frame + x, 4_180_000 + 4 * agent + y
    return pd.DataFrame({"frame": frame, "agent": agent, "x": x, "y": y})


def check(folder, train, test, **options):
    train.to_parquet(folder / "train.parquet")
    test.round(3).to_csv(folder / "test.csv")
    dataset = Tracks(train=folder / "train.parquet", test=folder / "test.csv", **WINDOW | options)
    task, folders = TrajectoryTask(dataset), {split: folder / split for split in dataset.splits()}
    for split, place in folders.items():
        place.mkdir()
        task.prepare("all", split, place)
    task.check_apart(folders)


@pytest.mark.parametrize(("stride", "windows"), [(1, 85), (5, 20)])
def test_a_part_of_the_training_file_is_no_test_set(tmp_path, monkeypatch, stride, windows):
    monkeypatch.setattr(leaks, "BLOCK_ROWS", 16)
    part = drive(0).query("frame >= 37").assign(agent=lambda rows: 9 - rows["agent"])
    with pytest.raises(UserError, match=f"{windows} of {windows} `test` windows .* in `train`"):
        check(tmp_path, drive(0), part, stride=stride)


@pytest.mark.parametrize(
    ("train", "test", "options"),
    [
        (drive(0), drive(1), {}),
        (drive(0).query("frame < 40"), drive(0).query("frame >= 34"), {}),
        (drive(0, jitter_m=0), drive(0, jitter_m=0), {}),
        (drive(0, speed_m=0), drive(0, speed_m=0), {}),
        (drive(0), drive(0), {"simulated": True}),
    ],
    ids=["the same road", "less than a window", "constant velocity", "parked", "simulated"],
)
def test_a_likeness_is_no_leak(tmp_path, train, test, options):
    check(tmp_path, train, test, **options)


def test_a_run_on_overlapping_clips_stops_before_it_trains(tmp_path):
    clips = [drive(0).query(f"{first} <= frame < {first + 20}") for first in range(0, 40, 4)]
    pd.concat(clips, keys=range(10), names=["scene", None]).to_csv(tmp_path / "clips.csv")
    suite = {"dataset": WINDOW | {"recordings": str(tmp_path / "clips.csv")}, "models": "edgevtp"}
    with pytest.raises(UserError, match="`join_clips`"):
        run_suite(suite, out=tmp_path / "run", quiet=True)


def test_checking_the_data_finds_it_too(tmp_path):
    drive(0).to_csv(tmp_path / "all.csv")
    drive(0).query("agent < 2").to_csv(tmp_path / "part.csv")
    dataset = WINDOW | {"train": "all.csv", "test": "part.csv"}
    (tmp_path / "s.yaml").write_text(json.dumps({"dataset": dataset, "models": ["edgevtp"]}))
    assert "are also in `train`" in bench(tmp_path, "data", "check", "s.yaml", status=2).stderr

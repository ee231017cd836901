"""Time and peak memory to prepare a CSV through the `tracks` dataset, at two sizes ten times apart.

python -m benchmarks.prepare_tracks [ROWS]

The target is ten million rows (the default) in under a minute and 4 GiB. With `recordings`
each split reads the whole file, so the time is the sum over three, as on one core.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bench.data.tracks.dataset import Tracks
from bench.tasks.trajectories.task import TrajectoryTask

TRACK_STEPS = 50
# With agents entering one step apart, 50 are present at a time.
# By layout, the agents in a scene and the option that names the file.
LAYOUTS = {
    "one scene": (10**9, "test"),
    "scenes of 200 rows": (4, "test"),
    "one recording, split in three": (10**9, "recordings"),
}


def write_csv(path, rows, agents_per_scene):
    """Shuffled rows in UTM coordinates, which is the most work that a clean file can be."""
    rng = np.random.default_rng(0)
    agent, age = np.divmod(rng.permutation(rows), TRACK_STEPS)
    scene, agent = np.divmod(agent, agents_per_scene)
    columns = {
        "scene": scene,
        "frame": agent + age,
        "agent": agent,
        "x": (550_000 + age + rng.normal(0, 0.05, rows)).round(3),
        "y": (4_180_000 + 3.5 * (agent % 6) + rng.normal(0, 0.05, rows)).round(3),
    }
    pyarrow.csv.write_csv(pa.table(columns), path)


def prepare(path, option):
    dataset = Tracks(name="tracks", hz=10, observed=8, future=12, **{option: path})
    task, seconds, samples = TrajectoryTask(dataset), 0, 0
    for split in dataset.splits():
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            task.prepare("all", split, Path(folder))
            seconds += time.perf_counter() - started
            samples += task.open(Path(folder)).facts()["samples"]
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, samples


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    most = int(sys.argv[1]) if sys.argv[1:] else 10_000_000
    met = True
    for layout, (agents, option) in LAYOUTS.items():
        times = []
        for rows in (most // 10, most):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "tracks.csv"
                in_fresh_process(write_csv, path, rows, agents)
                seconds, peak_gib, samples = in_fresh_process(prepare, path, option)
            times.append(seconds)
            print(
                f"{layout}, {rows:,} rows: {seconds:.1f} s, {peak_gib:.2f} GiB, {samples:,} windows"
            )
        print(f"{layout}: ten times the rows take {times[1] / times[0]:.1f} times as long")
        met &= seconds < 60 and peak_gib < 4 and times[1] / times[0] <= 12
    return met


if __name__ == "__main__":
    sys.exit(not main())

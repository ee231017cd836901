"""Faults of a model cost that model only, and a run that is stopped carries on."""

import os
import random
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

from bench.results.run import Run
from tests.run.suites import BENCH, NET, bench, processes_in, write, write_suite

FAULTY = (
    NET
    + """
import ctypes, os, signal, sys, time

class Faulty(Net):
    def __init__(self, observed, future, fault, stage):
        super().__init__(observed, future)
        self.fault, self.stage = fault, stage
        self.scale = 1.0
        if stage == "construct":
            self.go_wrong(torch.ones(1))

    def forward(self, history):
        stage = "train" if self.training else "export" if torch.jit.is_tracing() else None
        if "bench.build.step" not in sys.modules:
            stage = "device"
        future = super().forward(history)
        return self.go_wrong(future) if stage == self.stage else future

    def go_wrong(self, future):
        if self.fault == "raise":
            raise ValueError("planted")
        if self.fault == "segfault":
            ctypes.string_at(0)
        if self.fault == "hang":
            time.sleep(600)
        if self.fault == "memory":
            bytearray(1 << 60)
        if self.fault == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        return future * float("nan")
"""
)
FAULTS = {
    ("raise", "construct"): "ValueError: planted (at faulty.py:",
    ("raise", "train"): "ValueError: planted",
    ("segfault", "train"): "SIGSEGV",
    ("hang", "train"): "hung",
    ("memory", "train"): "MemoryError",
    ("killed", "train"): "out of memory",
    ("nan", "train"): "the loss became nan at step 1",
    ("segfault", "export"): "SIGSEGV",
    ("raise", "device"): "planted",
    ("segfault", "device"): "SIGSEGV",
    ("nan", "device"): "finite",
}
SCORES = ["case", "status", "ade", "fde", "val_ade", "file_sha256"]


def test_each_fault_fails_its_own_case(tmp_path):
    write(tmp_path, {"faulty.py": FAULTY})
    models = ["faulty.py:Net"]
    for fault, stage in FAULTS:
        entry = {"model": "faulty.py:Faulty", "variants": [{"fault": fault, "stage": stage}]}
        entry["runtimes"] = "torch" if stage == "device" else "onnxruntime"
        models.append(entry | ({"train": {"timeout_s": 2}} if fault == "hang" else {}))
    models.append({"model": "faulty.py:Net", "label": "small", "max_agents": 2})
    write_suite(tmp_path, models, train={"steps": 5})
    done = bench(tmp_path, "run", "suite.yaml", "--out", "out", status=1)

    results = Run.open(tmp_path / "out").results.set_index("variant")
    for (fault, stage), cause in FAULTS.items():
        row = results.loc[f"Faulty fault={fault} stage={stage}"]
        assert row["status"] == "failed"
        assert cause in row["error"]
        assert row[["latency_p50_ms", "ade", "macs", "parameter_count"]].isna().all()
        assert f"failed: {row.name} (" in done.stderr
    assert "past `max_agents`" in results.loc["small", "error"]
    assert list(results.loc[["Net", "constant-velocity"], "status"]) == ["ok", "ok"]
    assert done.stderr.index("failed: Faulty") < done.stderr.index("Measuring")
    assert processes_in(tmp_path) == []


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    write(folder, {"net.py": NET})
    models = [{"model": "net.py:Net", "sweep": {"width": [4, 8, 12]}}]
    write_suite(folder, models, train={"steps": 600}, batch=["scene", 1, 4])
    start = time.monotonic()
    bench(
        folder,
        "run",
        "suite.yaml",
        "--out",
        "out",
        env=os.environ | {"BENCH_CACHE": str(folder / "cache")},
    )
    return folder / "suite.yaml", Run.open(folder / "out").results[SCORES], time.monotonic() - start


@pytest.mark.xdist_group("stops")
def test_after_twenty_kills_the_same_command_gives_the_same_table(
    undisturbed, tmp_path, monkeypatch
):
    suite, expected, whole_s = undisturbed
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    rng, kills, longest_s = random.Random(0), 0, 0.6 * whole_s
    while kills < 20:
        process = subprocess.Popen([*BENCH, "run", suite], cwd=tmp_path, stderr=subprocess.DEVNULL)
        start = time.monotonic()
        try:
            assert process.wait(rng.uniform(0.1, 1) * longest_s) == 0
            # It got through, and with all that is cached now the next will be no slower.
            longest_s = 0.9 * (time.monotonic() - start)
        except subprocess.TimeoutExpired:
            process.send_signal(rng.choice([signal.SIGKILL] * 3 + [signal.SIGINT, signal.SIGTERM]))
            process.wait(60)
            kills += 1
        assert processes_in(tmp_path) == []
    bench(tmp_path, "run", suite)
    finished = [path.parent for path in tmp_path.glob("results/suite-*/report.html")]
    assert finished
    for folder in finished:
        pd.testing.assert_frame_equal(Run.open(folder).results[SCORES], expected)
        assert not list(folder.rglob("*.partial"))


@pytest.mark.xdist_group("stops")
def test_a_full_disk_stops_the_run_and_it_carries_on(undisturbed, tmp_path, monkeypatch):
    suite, expected, _ = undisturbed
    # Every process of the run finds the disk full when it comes to write scores.
    hook = """
    import errno, sys

    def full(event, arguments):
        if event == "open" and "scores.json" in str(arguments[0]) and "w" in str(arguments[1]):
            raise OSError(errno.ENOSPC, "No space left on device")

    sys.addaudithook(full)
    """
    write(tmp_path, {"hook/sitecustomize.py": hook})
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    full = os.environ | {"PYTHONPATH": str(tmp_path / "hook")}
    assert (
        "No space left" in bench(tmp_path, "run", suite, "--out", "out", env=full, status=1).stderr
    )
    assert "unfinished. To carry on: bench run" in bench(tmp_path, "table", "out", status=2).stderr
    assert "trained 0" in bench(tmp_path, "run", suite, "--out", "out").stderr
    pd.testing.assert_frame_equal(Run.open(tmp_path / "out").results[SCORES], expected)


@pytest.mark.xdist_group("stops")
def test_a_cluster_that_loses_a_worker_gives_the_same_table(undisturbed, tmp_path, monkeypatch):
    from distributed import Client, LocalCluster

    suite, expected, _ = undisturbed
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    cluster = LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        workers = {}
        for name in ("a", "b"):
            (tmp_path / name).mkdir()
            command = [BENCH[0], "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
            command += ["--name", name, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny"]
            command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            own_disk = os.environ | {"BENCH_CACHE": str(tmp_path / name / "cache")}
            workers[name] = subprocess.Popen(
                command, cwd=tmp_path / name, env=own_disk, stderr=subprocess.DEVNULL
            )
        try:
            client.wait_for_workers(2, timeout=120)
            command = [*BENCH, "run", suite, "--out", "out", "--cluster", cluster.scheduler_address]
            run = subprocess.Popen(command, cwd=tmp_path)
            while not list((tmp_path / "a").glob("cache/entries/received/*/seal.json")):
                assert run.poll() is None
                time.sleep(0.05)
            workers["a"].kill()
            assert run.wait(300) == 0
        finally:
            for worker in workers.values():
                worker.kill()
                worker.wait()
    assert list((tmp_path / "b").glob("cache/entries/received/*"))
    assert processes_in(tmp_path / "a") == []
    pd.testing.assert_frame_equal(Run.open(tmp_path / "out").results[SCORES], expected)


STOPPED_WHILE_READING = """
import sys, threading, time
import pandas as pd
from bench.cli.main import app, main

def read():
    while True:
        pd.read_parquet("t.parquet")

@app.command()
def stopped():
    pd.DataFrame({str(n): ["text"] * 9 for n in range(30)}).to_parquet("t.parquet")
    for _ in range(8):
        threading.Thread(target=read, daemon=True).start()
    time.sleep(0.3)
    print("so far")
    raise KeyboardInterrupt

sys.argv[1:] = ["stopped"]
main()
"""


def test_a_stop_while_threads_read_tables_ends_the_command(tmp_path):
    command = [sys.executable, "-c", STOPPED_WHILE_READING]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (130, "so far\n")

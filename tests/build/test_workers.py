"""Steps share one worker process, yet none can harm another."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from bench.build.step import Kind, Step
from bench.build.workers import Stopped, Workers
from bench.errors import CaseError
from tests.measure.processes import is_gone, wait_for
from tests.run.suites import write

STEPS = """
import os, signal, time

def tell(job, name, pid):
    (job.out / "partial").write_text(str(pid))
    (job.out / "partial").rename(job.out / name)

def wait_for_go(job):
    tell(job, "waiting", os.getppid())
    while not (job.out / "go").exists():
        job.progress(0.5)
        time.sleep(0.01)

def start_a_helper(job):
    if helper := os.fork():
        return tell(job, "helper", helper)
    time.sleep(600)

def crash(job):
    start_a_helper(job)
    os.kill(os.getpid(), signal.SIGSEGV)

def hang(job):
    start_a_helper(job)
    time.sleep(600)

def name_worker(job):
    tell(job, "worker", os.getppid())
"""


@pytest.fixture
def workers(tmp_path, monkeypatch):
    write(tmp_path, {"steps.py": STEPS, "broken.py": "import a_missing_library"})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with closing(Workers(2)) as workers:
        yield workers


@pytest.fixture
def run(workers, tmp_path):
    def run(function, timeout_s=None):
        step = Step(Kind("test", function, (), ()), "", {}, timeout_s=timeout_s)
        workers.run(step, tmp_path, tmp_path, lambda _: None)

    return run


@pytest.fixture
def waiting(run, tmp_path):
    """A step that is running, and ends when `go` exists."""
    with ThreadPoolExecutor() as pool:
        step = pool.submit(run, "steps:wait_for_go")
        wait_for((tmp_path / "waiting").exists, "the step to start")
        yield step
        (tmp_path / "go").touch()


def is_running(pid_file):
    return not is_gone(int(pid_file.read_text()))


@pytest.mark.parametrize(
    ("function", "cause"),
    [("steps:crash", "SIGSEGV"), ("steps:hang", "hung"), ("broken:step", "a_missing_library")],
)
def test_a_step_that_fails_leaves_its_neighbour_running(run, waiting, tmp_path, function, cause):
    with pytest.raises(CaseError, match=cause):
        run(function, timeout_s=2)
    run("steps:name_worker")
    assert (tmp_path / "worker").read_text() == (tmp_path / "waiting").read_text()
    (tmp_path / "go").touch()
    waiting.result(60)


def test_a_hung_step_is_ended_with_what_it_started(run, tmp_path):
    with pytest.raises(CaseError, match="hung"):
        run("steps:hang", timeout_s=2)
    wait_for(lambda: not is_running(tmp_path / "helper"), "the helper to end")


def test_nothing_that_a_step_started_runs_beside_a_timing(run, workers, tmp_path):
    run("steps:start_a_helper")
    assert is_running(tmp_path / "helper")
    workers.release()
    wait_for(lambda: not is_running(tmp_path / "helper"), "the helper to end")


def test_a_worker_that_is_killed_fails_its_steps_and_is_replaced(run, waiting, tmp_path):
    os.kill(int((tmp_path / "waiting").read_text()), signal.SIGKILL)
    with pytest.raises(CaseError, match="the worker process ended"):
        waiting.result(60)
    run("steps:name_worker")
    assert is_running(tmp_path / "worker")


def test_closing_stops_a_running_step(workers, waiting):
    workers.close()
    with pytest.raises(Stopped):
        waiting.result(60)

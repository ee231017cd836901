import errno
import threading
from pathlib import Path

import pytest

import bench
from bench.build import kinds
from bench.build.builder import Builder
from bench.build.sources import Sources
from bench.build.step import Kind, Step
from bench.build.workers import Stopped, Workers
from bench.cache.store import Cache
from bench.config.document import Document
from bench.errors import CaseError, UserError
from bench.plan.plan import make_plan
from tests.run.suites import write


@pytest.fixture
def builder():
    workers = Workers(1)
    yield Builder(Cache(), workers, lambda *_: None)
    workers.close()


def dataset_in(folder, **splits):
    write(folder, {"logs.py": "def read(path): ..."})
    dataset = {"name": "logs.py:read", "hz": 10, "observed": 4, "future": 4, **splits}
    suite = {"dataset": dataset, "models": ["constant-velocity"]}
    return make_plan(Document("suite", folder, suite)).datasets[0]


def test_the_first_error_waits_for_no_other_thread_and_nor_does_the_exit(builder):
    released, daemons = threading.Event(), []

    def work(item):
        daemons.append(threading.current_thread().daemon)
        if item == "fails":
            raise CaseError("at once")
        released.wait(60)
        raise CaseError("too late")

    assert builder.each(str, range(20)) == list(map(str, range(20)))
    with pytest.raises(CaseError, match="at once"):
        builder.each(work, ["waits for a board", "fails"])
    released.set()
    assert all(daemons)
    with pytest.raises(Stopped):
        builder.workers.check_open()


def test_a_step_tells_of_a_full_disk_without_writing_to_it(builder, tmp_path, monkeypatch):
    write(tmp_path, {"full.py": f"def step(job): raise OSError({errno.ENOSPC}, 'full')"})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    step, nowhere = Step(Kind("test", "full:step", (), ()), "", {}), tmp_path / "nowhere"
    with pytest.raises(OSError, match="No space left"):
        builder.workers.run(step, nowhere, nowhere, lambda _: None)


def test_a_file_moved_between_splits_is_prepared_again(builder, tmp_path, monkeypatch):
    write(tmp_path, {"val/a": "1", "val/b": "2", "test/c": "3"})
    data = dataset_in(tmp_path, val="val/*", test="test/*")
    monkeypatch.setattr(builder, "make", lambda step: step.key)
    before = Sources(builder, tmp_path).split(data, "all", "test")
    assert Sources(builder, tmp_path).split(data, "all", "test") == before
    (tmp_path / "val/b").rename(tmp_path / "test/b")
    assert Sources(builder, tmp_path).split(data, "all", "test") != before


def test_a_file_counts_once_and_in_one_split(tmp_path):
    folder = tmp_path / "drive [2]"
    write(folder, {"a.log": "", "b.log": ""})
    files = dataset_in(folder, test=["*.log", "b.log"]).dataset.files()
    assert [path.name for path in files] == ["a.log", "b.log"]
    with pytest.raises(UserError, match=r"b\.log is in both `train` and `test`"):
        dataset_in(folder, train="*.log", test="b.log").dataset.files()


def test_every_file_that_runs_in_a_step_keys_one():
    root = Path(bench.__file__).parent
    every = [kind for kind in vars(kinds).values() if isinstance(kind, Kind)]
    keyed = {path for kind in every for pattern in kind.code for path in root.glob(pattern)}
    unkeyed = {path.stem for path in set(root.glob("build/**/*.py")) - keyed}
    on_the_host = {"artifacts", "builder", "cluster", "kinds", "sources", "workers"}
    assert unkeyed == {"__init__", "step", "worker", "worker_link", *on_the_host}

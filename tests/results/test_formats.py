"""What each format has stored opens whole. Never write these files again."""

import json
import shutil
from pathlib import Path

import pytest

from bench import load_results
from bench.nightly.history import History
from bench.nightly.page import write_history
from bench.results.run import FORMAT_VERSION, Run
from tests.run.suites import bench


@pytest.fixture
def format_1(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.tar.xz"), tmp_path)
    return tmp_path / "format-1"


def test_format_1_opens_whole(format_1, tmp_path):
    results = load_results(format_1)
    assert list(results["status"]) == ["ok", "ok", "failed", "ok"]
    assert list(results["ade"].dropna()) == [
        2.544575633726551,
        2.4473711640099656,
        2.7613601911288117,
    ]
    assert list(results["macs"].dropna()) == [79344, 106704, 0]
    run = Run.open(format_1)
    tables = (run.samples, run.layers, run.tracks, run.slices, run.details)
    assert [len(table) for table in tables] == [360, 65, 3990, 336, 3]

    assert "Recommended: edgevtp depth=2" in bench(tmp_path, "table", format_1).stdout
    bench(tmp_path, "report", format_1)
    assert (format_1 / "report.html").is_file()
    bench(tmp_path, "export", format_1, "edgevtp depth=2", "--out", "ship")
    assert (tmp_path / "ship/model.onnx").is_file()


def test_a_night_of_format_1_opens_whole(tmp_path):
    stored = Path(__file__).with_name("night-format-1.json")
    (tmp_path / "nights").mkdir()
    shutil.copy(stored, tmp_path / "nights/00002-20270105.json")
    history = History(tmp_path)
    assert "Module 3 moved most" in write_history(history).read_text()

    history.write(history.latest())
    written, original = (json.loads(p.read_text()) for p in (*tmp_path.glob("nights/*"), stored))
    assert written["comparison"].pop("simulated") == []
    assert written == original | {"format_version": 2}


def test_a_newer_format_is_refused(format_1):
    record = json.loads((format_1 / "run.json").read_text())
    (format_1 / "run.json").write_text(json.dumps(record | {"format_version": FORMAT_VERSION + 1}))
    assert "Upgrade EdgeBench" in bench(format_1, "table", ".", status=2).stderr

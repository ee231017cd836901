import sys
from types import SimpleNamespace

import pytest

from bench.cli.main import run_command_line
from bench.nightly import night, remeasure
from bench.nightly.history import History
from bench.run.options import Options
from tests.nightly import stage


@pytest.fixture
def device(monkeypatch):
    double = stage.Device()
    monkeypatch.setattr(remeasure, "connect", double.connect)
    return double


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "history")


@pytest.fixture
def tonight(history, device, monkeypatch):
    """`tonight(rows)` is a whole night, but for the running of the suite."""

    def run(rows, keep=None, **settings):
        def run_plan(plan, options, display):
            written = stage.write(options.out, rows, **settings)
            (options.out / "report.html").touch()
            return written

        monkeypatch.setattr(night, "run_plan", run_plan)
        plan = SimpleNamespace(profiles=[remeasure.Profile(name="cpu")])
        return night.run_night(plan, Options(""), history, 5, keep, SimpleNamespace(say=print))

    return run


@pytest.fixture
def command(monkeypatch, capsys):
    """`command(*arguments)` gives the exit status and all that was printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["bench", *map(str, arguments)])
        monkeypatch.setenv("COLUMNS", "300")
        with pytest.raises(SystemExit) as stopped:
            run_command_line()
        return stopped.value.code, "".join(capsys.readouterr())

    return run

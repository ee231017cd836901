"""Bad nights: a case fails alone, and nothing outlives a dead host."""

import pickle
import subprocess
import sys
import threading

import psutil
import pytest

from bench.config.measure import Measure
from bench.config.profile import Profile
from bench.errors import UserError
from bench.measure.link import LinkLost
from bench.measure.session import Machine, connect
from tests.measure.processes import wait_for, wait_until_gone
from tests.measure.subjects import QUICK, bundled, measure, subject

CAUSES = {
    "raises": "ValueError: no such lane in ~/map",
    "segfaults": "crashed with SIGSEGV",
    "killed": "running out of memory",
    "exits": "exited with status 3. It last printed: fatal: out of luck",
    "allocates": "can't allocate memory",
    "nan": "output 0 is not finite",
}


def faulty(folder, calls, fault, **params):
    return subject(bundled(folder / fault, "Faulty", fault=fault, **params), calls)


def test_each_fault_fails_its_own_case_with_its_cause(device, crowds, tmp_path):
    cases = [faulty(tmp_path, crowds, fault) for fault in (*CAUSES, "prints", "alters")]
    reported = {}
    results = measure(device, cases, tmp_path, reported.__setitem__, passes="latency", **QUICK)
    assert reported.keys() == CAUSES.keys()
    for fault, cause in CAUSES.items():
        assert results[fault] is reported[fault]
        assert (results[fault].status, results[fault].columns) == ("failed", {})
        assert cause in results[fault].error
    assert results["prints"].status == results["alters"].status == "ok"
    assert "alters its inputs" in results["alters"].notes[0]


def test_a_nan_in_one_scoring_call_is_named(device, crowds, tmp_path):
    model = bundled(tmp_path / "nan", "Faulty", fault="nan", after=3)
    case = subject(model, crowds, scoring={"val": crowds})
    result = measure(device, [case], tmp_path, passes="accuracy")["nan"]
    assert result.error.endswith("in call 3 of the val split")


def test_a_full_disk_stops_the_run_and_blames_no_case(device, crowds, tmp_path):
    with pytest.raises(UserError, match="disk is full"):
        measure(device, [faulty(tmp_path, crowds, "fills-disk")], tmp_path, passes="latency")


def test_a_hang_is_ended(device, crowds, tmp_path):
    cases = [faulty(tmp_path, crowds, "hangs")]
    result = measure(device, cases, tmp_path, passes="latency", timeout_s=0.5)["hangs"]
    assert result.error == "hung: no answer for 0.5 s (measure.timeout_s)"


def test_a_crash_in_the_rounds_spares_the_cases_in_its_process(device, crowds, tmp_path):
    cases = [faulty(tmp_path, crowds, fault) for fault in ("segfaults-in-turn", "fine", "well")]
    results = measure(device, cases, tmp_path, passes="latency", **QUICK)
    assert "SIGSEGV" in results["segfaults-in-turn"].error
    first, second = (results[case].samples.groupby("process")["round"] for case in ("fine", "well"))
    assert first.nunique().equals(second.nunique())
    assert len(first) >= 6


HOST = """
import pickle, sys
from bench.measure.session import connect
profile, arguments = pickle.load(sys.stdin.buffer)
with connect(profile) as device:
    device.measure(*arguments, print)
"""


def test_killing_the_host_leaves_no_process_and_frees_the_lock(tcn, crowds, tmp_path):
    # A call each 100 s: the worker sleeps in its first turn.
    arguments = [subject(tcn, crowds)], Measure(passes="latency", rate_hz=0.01), tmp_path
    with subprocess.Popen([sys.executable, "-c", HOST], stdin=subprocess.PIPE) as host:
        pickle.dump((Profile(name="cpu"), arguments), host.stdin)
        host.stdin.close()
        family = psutil.Process(host.pid)
        # The agent, its watchdog, a template and a worker.
        wait_for(lambda: len(family.children(recursive=True)) >= 4, "a worker")
        waiting, entered = threading.Event(), threading.Event()

        def second_run():
            with connect(Profile(name="cpu"), lambda _: waiting.set()):
                entered.set()

        thread = threading.Thread(target=second_run)
        thread.start()
        wait_for(waiting.is_set, "the second run to say that it waits")
        assert not entered.is_set()
        descendants = [process.pid for process in family.children(recursive=True)]
        host.kill()
    wait_until_gone(descendants)
    thread.join()
    assert entered.is_set()


@pytest.mark.parametrize("victim", ["agent", "template"])
def test_a_killed_program_is_a_lost_link_and_leaves_nothing(victim, tcn, crowds, tmp_path):
    before = psutil.Process().children()
    with connect(Profile(name="cpu")) as device:
        (agent,) = set(psutil.Process().children()) - set(before)
        descendants = [process.pid for process in agent.children(recursive=True)]
        # A template is given a descriptor to listen on; the watchdog is a plain fork.
        (template,) = (child for child in agent.children() if child.cmdline()[-1].isdigit())
        {"agent": agent, "template": template}[victim].kill()
        with pytest.raises(LinkLost):
            measure(device, [subject(tcn, crowds)], tmp_path)
    assert descendants
    wait_until_gone(descendants)


@pytest.mark.parametrize("survives", [True, False])
def test_a_program_that_stands_by_serves_one_connection_or_is_replaced(survives):
    def programs():
        return set(psutil.Process().children()) - before

    before = set(psutil.Process().children())
    machine = Machine(Profile(name="cpu"), stand_by=True)
    (first,) = programs()
    if survives:
        with machine.connect(print):
            assert programs() == {first}
    else:
        first.kill()
        with pytest.raises(LinkLost), machine.connect(print):
            pass
    assert not programs()
    with machine.connect(print) as device:
        assert device.state["cores"] >= 1


@pytest.mark.parametrize("python", ["/no/such/python", "false"])
def test_a_python_that_does_not_work_is_the_users_to_mend(python):
    with pytest.raises(UserError, match="`python`"):
        Machine(Profile(name="cpu", python=python))


def test_a_login_banner_does_not_break_the_protocol():
    noisy = ["sh", "-c", 'printf "Welcome\\n{"; exec "$@"', "sh", sys.executable]
    assert Machine(Profile(name="cpu", python=noisy)).state["cores"] >= 1

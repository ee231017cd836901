import os
import signal
import subprocess
import sys

import psutil
import pytest

from bench.device import board
from bench.device.jetson import system
from bench.device.runtime import Refused
from bench.device.settings import BoardSettings
from tests.boards.sshd import eventually

HOLDER = """
from bench.device.settings import BoardSettings
with BoardSettings({"power_mode": "25W", "lock_clocks": True}):
    print(flush=True)
    input()
"""
THERE_AND_BACK = ["mode 3", "lock", "unlock", "mode 0"]


def settings(power_mode=None, lock_clocks=False):
    return BoardSettings({"power_mode": power_mode, "lock_clocks": lock_clocks})


@pytest.fixture
def holder(jetson):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER], **pipes, start_new_session=True) as held:
        held.stdout.readline()
        assert jetson.changes == THERE_AND_BACK[:2]
        yield held


@pytest.fixture
def plain_user(monkeypatch):
    monkeypatch.setattr(system.os, "geteuid", lambda: 1000)


def test_describe(jetson):
    assert board.describe() == {
        "device_tree": ["nvidia,p3768-0000+p3767-0000", "nvidia,p3767-0000", "nvidia,tegra234"],
        "l4t": "36.4.3",
        "power_modes": {
            "MAXN": {"id": 0, "gpu_masks": {"TPC_PG_MASK": "240"}},
            "MODE_10W": {"id": 1, "gpu_masks": {"TPC_PG_MASK": "252"}},
            "MODE_25W": {"id": 3, "gpu_masks": {"TPC_PG_MASK": "240"}},
        },
        "runs_as_root": ["nvpmodel", "jetson_clocks"],
        "power_mode": "MAXN",
        "clocks": {"cpu_max_mhz": 1984, "emc_max_mhz": 2133, "locked": False},
        "throttling": [],
        "over_current_events": None,
    }


@pytest.mark.parametrize("sudoers", ["(ALL : ALL) ALL", "(root) NOPASSWD: ALL"])
def test_without_root_or_programs_the_state_comes_from_files(jetson, plain_user, sudoers):
    jetson.program("usr/bin/jetson_clocks", "echo 'Error! Unknown GPU!'; exit 1")
    jetson.write(
        {
            "usr/sbin/nvpmodel": "#!/not/in/this/container",
            "sudoers": sudoers,
            "var/lib/nvpmodel/status": "pmode:0003 fmode:quiet",
            "sys/devices/system/cpu/cpufreq/policy0/scaling_min_freq": 1984000,
            "sys/devices/system/cpu/cpufreq/policy0/scaling_max_freq": 1984000,
            "sys/class/devfreq/17000000.gpu/min_freq": 918000000,
            "sys/class/devfreq/17000000.gpu/max_freq": 918000000,
            "sys/class/devfreq/15340000.vic/min_freq": 1,
            "sys/class/devfreq/15340000.vic/max_freq": 2,
        }
    )
    found = board.describe()
    assert found["power_mode"] == "MODE_25W"
    assert found["clocks"] == {"cpu_max_mhz": 1984, "gpu_max_mhz": 918, "locked": True}


@pytest.mark.parametrize("power_mode", [None, "maxn", "0"])
def test_nothing_changes_unless_it_must(jetson, power_mode):
    with settings(power_mode) as held:
        pass
    assert jetson.changes == []
    assert held.notes == []


@pytest.mark.parametrize("name", ["25W", "mode_25w", "3"])
def test_settings_are_held_and_put_back(jetson, plain_user, name):
    with pytest.raises(ZeroDivisionError), settings(name, lock_clocks=True) as held:
        assert held.facts["before"]["power_mode"] == "MODE_25W"
        assert held.facts["before"]["clocks"]["locked"]
        raise ZeroDivisionError
    assert jetson.changes == THERE_AND_BACK
    assert jetson.read("floor") == "729600"


def test_clocks_that_were_locked_stay_so(jetson):
    jetson.write({"floor": 1984000})
    with settings(lock_clocks=True):
        pass
    assert jetson.changes == []


@pytest.mark.parametrize("lock_clocks", [False, True])
def test_the_mode_is_not_changed_under_someone_elses_lock(jetson, lock_clocks):
    jetson.write({"floor": 1984000})
    with pytest.raises(Refused, match="clocks are already locked"), settings("25W", lock_clocks):
        pass
    assert (jetson.changes, jetson.read("floor")) == ([], "1984000")


def test_put_back_after_the_whole_process_group_is_killed(jetson, holder):
    os.killpg(holder.pid, signal.SIGKILL)
    eventually(lambda: jetson.changes == THERE_AND_BACK)


def test_after_a_power_cut_the_next_run_puts_the_mode_back(jetson, holder):
    (keeper,) = psutil.Process(holder.pid).children()
    keeper.kill()
    holder.kill()
    jetson.write({"proc/sys/kernel/random/boot_id": "second-boot", "floor": 729600})
    with settings():
        assert jetson.changes == ["mode 3", "lock", "mode 0"]


@pytest.mark.parametrize(
    ("power_mode", "files", "message"),
    [
        ("10W", {}, "from power mode MAXN to MODE_10W needs a reboot.*sudo nvpmodel -m 1"),
        ("25W", {"needs-reboot": ""}, "`sudo nvpmodel -m 3` did not set that power mode"),
        ("99W", {}, r"no power mode '99W'. It has: MAXN \(0\), MODE_10W \(1\), MODE_25W \(3\)"),
        ("25W", {"sudoers": "(ALL : ALL) ALL"}, "NOPASSWD: /usr/sbin/nvpmodel"),
    ],
)
def test_refusals_change_nothing(jetson, plain_user, power_mode, files, message):
    jetson.write(files)
    with pytest.raises(Refused, match=message), settings(power_mode, lock_clocks=True):
        pass
    with settings():
        assert jetson.changes == []
    assert not (jetson.root / "rebooted").exists()


def test_root_for_one_program_is_not_root_for_another(jetson, plain_user):
    jetson.write({"sudoers": f"(root) NOPASSWD: /bin/true, {jetson.root}/usr/sbin/nvpmodel"})
    assert board.describe()["runs_as_root"] == ["nvpmodel"]


def test_a_failure_half_way_is_undone(jetson):
    jetson.program("usr/bin/jetson_clocks", "echo 'Error! Unknown GPU!'; exit 1")
    with pytest.raises(Refused, match="failed: Error! Unknown GPU!"), settings("25W", True):
        pass
    assert jetson.changes == ["mode 3", "mode 0"]


def test_other_machines_are_no_board():
    assert board.describe() == {}


def test_figures_from_a_board_changed_meanwhile_are_dropped(jetson):
    with (
        pytest.raises(Refused, match=r"from power mode MAXN, .* to power mode MODE_25W"),
        settings(),
    ):
        jetson.write({"mode": 3})


def test_throttling_is_noted(jetson):
    cooling, events = "sys/class/thermal/cooling_device", "sys/class/hwmon/hwmon3/oc3_event_cnt"
    jetson.write({f"{cooling}0/type": "pwm-fan", f"{cooling}0/cur_state": 3, events: 10})
    jetson.write({f"{cooling}1/type": "gpu-throttle-alert", f"{cooling}1/cur_state": 0})
    with settings() as held:
        jetson.write({f"{cooling}1/cur_state": 1, events: 14})
    assert held.notes == [
        "The board was throttled by heat (gpu-throttle-alert).",
        "Over-current protection cut the board's clocks 4 times.",
    ]

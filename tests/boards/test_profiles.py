import pytest
from pytest import approx

from bench.config.base import shipped
from bench.config.load import load_profile
from bench.device import board
from bench.errors import UserError
from bench.measure.board import check_board
from bench.measure.session import Machine
from tests.boards.doubles.jetson import NANO, ORIN_NX

# Device trees as their owners have published them, with each board's memory clock in MHz.
BOARDS = {
    "jetson-nano": (NANO, 1600),
    "jetson-tx2": (("nvidia,quill", "nvidia,tegra186"), 1866),
    "jetson-tx2-nx": (("nvidia,p3509-0000+p3636-0001", "nvidia,tegra186"), 1600),
    "jetson-xavier-nx": (("nvidia,p3509-0000+p3668-0001", "nvidia,jetson-xavier-nx"), 1866),
    "jetson-agx-xavier": (("nvidia,galen", "nvidia,p2822-0000+p2888-0001"), 2133),
    "jetson-orin-nano": (("nvidia,p3768-0000+p3767-0005-super", "nvidia,p3767-0005"), 3199),
    "jetson-orin-nano-4gb": (("nvidia,p3768-0000+p3767-0004", "nvidia,tegra234"), 3199),
    "jetson-orin-nx": (ORIN_NX, 3199),
    "jetson-agx-orin": (("nvidia,p3737-0000+p3701-0000", "nvidia,tegra234"), 3199),
    "jetson-thor": (("nvidia,p3971-0089+p3834-0008", "nvidia,tegra264"), 4266),
}


def state(tree=ORIN_NX, version="10.3.0", **board):
    return {"board": {"device_tree": tree, **board}, "runtimes": {"tensorrt": {"version": version}}}


def own(tmp_path, text):
    (tmp_path / "lab.yaml").write_text(text)
    return load_profile(str(tmp_path / "lab.yaml"))


@pytest.mark.parametrize("name", BOARDS)
def test_jetson_becomes_the_board_found(name):
    tree, emc_mhz = BOARDS[name]
    found = check_board(load_profile("jetson"), state(tree))
    assert found == load_profile(name).model_copy(update={"tensorrt": "10.3.0"})
    assert found.dram_peak_gbps == approx(emc_mhz * found.dram_bus_bits / 4000, abs=0.05)
    assert ("int8" in found.unsupported_precisions) == (name[7:] in ("nano", "tx2", "tx2-nx"))
    assert check_board(found, state(tree)) == found


def test_every_shipped_board_is_listed_above():
    assert {path.stem for path in shipped("hardware_profiles").glob("jetson-*")} == BOARDS.keys()


def test_the_users_own_settings_are_kept(tmp_path):
    profile = own(tmp_path, "extends: jetson\nhost: orin-07\ncores: 3\ndram_peak_gbps: 90")
    found = check_board(profile, state(clocks={"emc_max_mhz": 2133}))
    assert (found.name, found.host, found.cores) == ("lab", "orin-07", (3,))
    assert (found.board, found.dram_bus_bits, found.dram_peak_gbps) == ("jetson-orin-nx", 128, 90)


def test_the_peak_follows_the_power_mode():
    found = check_board(load_profile("jetson"), state(clocks={"emc_max_mhz": 2133}))
    assert found.dram_peak_gbps == approx(68.256)


def test_another_board_is_refused(tmp_path):
    profile = own(tmp_path, "extends: jetson-orin-nx\nhost: nano-2")
    with pytest.raises(
        UserError, match="'lab' is for a jetson-orin-nx, and nano-2 is a jetson-nano"
    ):
        check_board(profile, state(NANO))
    with pytest.raises(UserError, match="needs a Jetson, and nano-2 is not one"):
        check_board(profile, {"board": {}, "runtimes": {}})


def test_settings_that_cannot_be_had_are_refused_at_once(tmp_path, jetson):
    found = {"board": board.describe(), "runtimes": {}}
    assert check_board(own(tmp_path, "extends: jetson\npower_mode: 3"), found).power_mode == "3"
    with pytest.raises(UserError, match=r"profile 'lab', on this machine: .* needs a reboot"):
        check_board(own(tmp_path, "extends: jetson\npower_mode: 10W"), found)
    with pytest.raises(UserError, match="are for Jetsons"):
        check_board(own(tmp_path, "lock_clocks: true"), {"board": {}, "runtimes": {}})
    assert jetson.changes == []


def test_a_new_board_needs_only_a_profile(tmp_path):
    found = state(("nvidia,p9999-0001", "nvidia,tegra999"))
    with pytest.raises(UserError, match=r"no profile describes \(nvidia,p9999-0001"):
        check_board(load_profile("jetson"), found)
    profile = own(tmp_path, "extends: jetson\nboard: next\ndevice_tree: p9999\ndram_bus_bits: 512")
    assert check_board(profile, found).board == "next"


def test_a_pinned_tensorrt(tmp_path):
    profile = own(tmp_path, "extends: jetson\ntensorrt: '10.1'")
    assert check_board(profile, state(version="10.1.0")).tensorrt == "10.1.0"
    with pytest.raises(UserError, match=r"asks for TensorRT 10\.1, and this machine has 10\.16\.2"):
        check_board(profile, state(version="10.16.2"))


def test_with_no_board_no_python_is_started():
    profile = load_profile("jetson").model_copy(update={"python": ("/no/python",)})
    with pytest.raises(UserError, match=r"this machine is not one.*--host orin-07"):
        Machine(profile)

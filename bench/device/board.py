"""What kind of board this is."""

from pathlib import Path

from bench.device.jetson import state
from bench.device.jetson.changes import PROGRAMS
from bench.device.jetson.system import as_root, read
from bench.device.runtime import Json


def describe() -> Json:
    """Empty on anything but a Jetson. Holds no serial number."""
    if not state.is_jetson():
        return {}
    return {
        "device_tree": state.device_tree(),
        "l4t": state.parse_release(read(Path("etc/nv_tegra_release"))),
        "power_modes": state.power_modes(),
        "runs_as_root": [name for name in PROGRAMS if as_root(name)],
        **state.conditions(),
    }

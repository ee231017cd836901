"""What a machine is, what it can measure, and whether its runtimes give the right answers."""

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

from bench.config.load import load_profile
from bench.config.profile import Profile
from bench.device.jetson.state import is_jetson
from bench.errors import UserError
from bench.measure.board import ANY_JETSON
from bench.measure.link import LinkLost
from bench.measure.self_test import Check, self_test
from bench.measure.session import Device, Machine, connect
from bench.results.columns import COLUMNS

# One column stands for each pass.
_ABILITIES = {
    "latency": "latency_p50_ms",
    "per-layer latency": "layers_raw_ms",
    "peak memory": "peak_memory_mib",
    "DDR traffic, modelled": "dram_modelled_mb",
    "DDR traffic, measured": "dram_measured_gbps",
    "power and energy": "power_w",
}
_INSTALLS = {
    "onnxruntime": "pip install onnxruntime",
    "tensorrt": "JetPack brings it for /usr/bin/python3; elsewhere, pip install tensorrt",
    "torch": "pip install torch",
}


def choose_profile(name: str | None, host: str | None) -> Profile:
    """With no name: `jetson` on a Jetson, and `cpu` on anything else."""

    def placed(profile: Profile) -> Profile:
        return profile.model_copy(update={"host": host}) if host else profile

    if name is None:
        on_board = Machine(placed(load_profile("cpu"))).state["board"] if host else is_jetson()
        name = ANY_JETSON if on_board else "cpu"
    return placed(load_profile(name))


def examine(profile: Profile, say: Callable[[str], None]) -> bool:
    """Say what was found, as it is found. True if all is well."""
    with connect(profile, say) as device, tempfile.TemporaryDirectory() as folder:
        say("\n".join(_machine(device)))
        say("\nSelf-test")
        try:
            checks = self_test(device, Path(folder))
        except LinkLost as error:
            raise UserError(f"{error}. Try again.") from error
    say("\n".join(_row(check.case, "; ".join(check.findings)) for check in checks))
    ran = [check for check in checks if check.measurement.status == "ok"]
    if ran:
        say("\nMeasures")
        say("\n".join(_abilities(ran)))
    working = {check.case.split()[0] for check in ran}
    if idle := [runtime for runtime in device.profile.runtimes if runtime not in working]:
        say(f"\nNothing ran under {' or '.join(idle)}, which the profile names.")
    if faults := [check for check in checks if not check.passed]:
        say(
            "\nThe self-test failed, so do not trust this profile's figures yet. If only the "
            "times differ, try again with `lock_clocks: true`.\nPlease open an issue with all of "
            f"the above and this record:\n{_record(device, faults)}"
        )
    return not (faults or idle)


def _row(label: str, text: object) -> str:
    return f"  {label:<24}{text}"


def _machine(device: Device) -> Iterator[str]:
    profile, state = device.profile, device.state
    yield f"Profile {profile.name}, on {profile.host or 'this machine'}"
    quota = f", limited to {state['quota_cores']:g}" if state["quota_cores"] else ""
    yield _row("CPU", f"{state['cpu']}, {state['cores']} cores{quota}")
    yield _row("system", f"{state['system']}, Python {state['python']}")
    if board := state["board"]:
        locked = (board["clocks"] or {}).get("locked")
        clocks = {True: "locked", False: "free (`lock_clocks: true` holds them)", None: "unknown"}
        yield _row("board", f"{profile.board or board['device_tree'][0]}, L4T {board['l4t']}")
        yield _row("power mode", board["power_mode"] or "unknown")
        yield _row("clocks", clocks[locked])
        yield _row("throttled by", ", ".join(board["throttling"]) or "nothing")
    for runtime, install in _INSTALLS.items():
        found = state["runtimes"].get(runtime, {})
        yield _row(runtime, found.get("version") or found.get("error") or f"absent ({install})")
    yield _row("opset", profile.opset)


def _abilities(ran: Sequence[Check]) -> Iterator[str]:
    for label, name in _ABILITIES.items():
        having = [check for check in ran if name in check.measurement.columns]
        if having:
            figure = f"{having[0].measurement.columns[name]:.3g} {COLUMNS[name].unit}"
            yield _row(label, f"yes ({figure} under {having[0].case})")
        else:
            yield _row(label, f"no: {ran[0].measurement.missing.get(name, 'no figure came back')}")
    for note in dict.fromkeys(note for check in ran for note in check.measurement.notes):
        yield f"  Note: {note}"


def _record(device: Device, faults: Sequence[Check]) -> str:
    """Without what would name the user's machines."""
    private = {"name", "extends", "host", "python", "background"}
    record = {
        "edgebench": version("edgebench"),
        "profile": device.profile.model_dump(mode="json", exclude=private),
        "state": device.state,
        "cases": {check.case: check.measurement.details for check in faults},
    }
    return json.dumps(record, default=str)

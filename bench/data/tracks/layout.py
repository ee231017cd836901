"""How a table of tracks is laid out, and the presets that say so for public datasets."""

from typing import Any, Literal, get_args

from pydantic import PositiveFloat, PositiveInt, field_validator

from bench.config.base import Section, Several
from bench.errors import unknown

Role = Literal[
    "frame", "time", "agent", "x", "y", "scene",
    "heading", "class", "confidence", "ego", "length", "width",
]  # fmt: skip
ROLES: tuple[Role, ...] = get_args(Role)
METRES = {"m": 1, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

PRESETS: dict[str, dict[str, Any]] = {
    "ngsim": {
        "hz": 10,
        "observed": 30,
        "future": 50,
        "units": "ft",
        "time_unit": "ms",
        "decimal": ".",
    },
    "interaction": {
        "hz": 10,
        "observed": 10,
        "future": 30,
        "time_unit": "ms",
        "map_origin": (0, 0),
    },
    "argoverse1": {"hz": 10, "observed": 20, "future": 30, "recorded_hz": 10},
}
# Unlike those of a suite's `columns`, an optional one of these may be absent from a file.
PRESET_COLUMNS: dict[str | None, dict[str, str]] = {
    "ngsim": {
        "frame": "Frame_ID",
        "time": "Global_Time",
        "agent": "Vehicle_ID",
        "x": "Global_X",
        "y": "Global_Y",
        "scene": "Location",
        "class": "v_Class",
        "length": "v_length",
        "width": "v_Width",
    },
    "interaction": {
        "frame": "frame_id",
        "time": "timestamp_ms",
        "agent": "track_id",
        "scene": "case_id",
        "heading": "psi_rad",
        "class": "agent_type",
    },
    "argoverse1": {"time": "TIMESTAMP", "agent": "TRACK_ID", "class": "OBJECT_TYPE"},
}


class Layout(Section):
    preset: Literal["ngsim", "interaction", "argoverse1"] | None = None
    columns: dict[Role, str | None] = {}
    """Our name for a column, then the file's: `{agent: track_id}`. `null` ignores a column."""
    slices: Several[str] = ()
    """More columns to break the scores down by."""
    units: Literal["m", "cm", "mm", "ft"] = "m"
    heading_unit: Literal["rad", "deg"] = "rad"
    time_unit: Literal["s", "ms", "us", "ns"] = "s"
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only where the numbers leave it open."""
    frame_step: PositiveInt | None = None
    """From one frame number to the next. Default: the commonest step within a track."""
    recorded_hz: PositiveFloat | None = None
    """The rate of the rows, if above `hz`. Default: by the `time` column, or else `hz`."""
    join_clips: bool = False
    """Join scenes that continue or overlap each other, matching agents by their boxes."""

    @field_validator("columns", mode="before")
    @classmethod
    def _either_way_round(cls, columns: Any) -> Any:
        if not isinstance(columns, dict) or all(name in ROLES for name in columns):
            return columns
        if all(name in ROLES for name in columns.values()):
            if len(set(columns.values())) < len(columns):
                raise ValueError("two of the file's columns are given the same name")
            return {ours: theirs for theirs, ours in columns.items()}
        raise ValueError(unknown("column", next(n for n in columns if n not in ROLES), ROLES))

    def headers(self) -> dict[str, str]:
        """By role, the header to look for. A slice's role is `slice:` and its name."""
        named: dict[str, str] = {role: role for role in ROLES}
        named |= PRESET_COLUMNS.get(self.preset, {})
        # With `{frame: time}`, the file's `time` is taken and no longer stands for itself.
        taken = {plain(header) for header in self.columns.values() if header}
        named = {role: header for role, header in named.items() if plain(header) not in taken}
        slices = [(f"slice:{name}", name) for name in self.slices]
        wanted: dict[str, str | None] = dict([*named.items(), *self.columns.items(), *slices])
        unused = () if self.join_clips else ("length", "width")
        return {role: name for role, name in wanted.items() if name and role not in unused}

    def missing(self, found: set[str]) -> list[str]:
        """The roles that must be found and are not."""
        needed = ["agent", "x", "y", *([] if "time" in found else ["frame"])]
        needed += ["length", "width"] if self.join_clips else []
        needed += ["frame", "time"] if self.preset == "ngsim" else []
        needed += ["time", "class"] if self.preset == "argoverse1" else []
        needed += [r for r in self.headers() if r in self.columns or r.startswith("slice:")]
        return [role for role in dict.fromkeys(needed) if role not in found]


def plain(header: str) -> str:
    """A header without the case, spaces and separators that people vary."""
    return "".join(header.casefold().replace("_", " ").replace("-", " ").split())

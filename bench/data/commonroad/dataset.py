"""The `commonroad` and `commonroad-ngsim` datasets."""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from bench.data.copies import apart
from bench.data.dataset import SPLITS, SplitName
from bench.data.download import Remote, fetch, read_bytes
from bench.data.recordings import Recorded
from bench.data.scene import Lacking, Scene
from bench.data.shares import Shares
from bench.errors import UserError

if TYPE_CHECKING:
    from bench.data.commonroad.overlap import Placed
    from bench.data.commonroad.scenario import Scenario

SHARES = Shares(train=0.6, val=0.2, test=0.2)
FEWEST_TO_SPLIT = 10
# The tag in either schema, or the country code of made-up scenarios. All are near the file's top.
SIMULATED = re.compile(rb'<simulated\b|tags="[^"]*\bsimulated\b|benchmarkID="(C-)?ZAM_')
TOP_BYTES = 4096
NGSIM_URL = (
    "https://raw.githubusercontent.com/hans66hsu/commonroad-search/"
    "f555cef2ec8530e0f6f58bffce780a1e6c86c3ff/scenarios/exercise"
)


class _Scenarios(Recorded):
    hz: PositiveFloat = 10
    observed: int = Field(20, ge=2)
    future: PositiveInt = 30
    stride: PositiveInt = 5
    neighbours: PositiveInt = 12
    road_segments: PositiveInt = 48

    def _shares(self) -> Shares:
        return SHARES

    def splits(self) -> tuple[SplitName, ...]:
        return tuple(self._shares().given())

    def read(self, fold: str, split: SplitName) -> Iterator[Scene]:
        from bench.data.commonroad.splits import assign, distinct_scenes

        scenarios, placed = _parsed(tuple((path, path.stat().st_mtime_ns) for path in self.files()))
        chosen = assign(scenarios, placed, self._shares().given())
        # Copies share a group by their vehicles' speeds, unless those are constant or not stored.
        pairs = list(zip(scenarios, chosen, strict=True))
        apart({name: [each.path for each, its in pairs if its == name] for name in SPLITS})
        members = [(scenarios[i], placed[i]) for i, name in enumerate(chosen) if name == split]
        if not members:
            raise UserError(
                f"{self.folder}: no scenario is left for the {split} split, as those that share "
                f"vehicles stay together ({len({spot.group for spot in placed})} groups). "
                "Add scenarios, or score them all with `split: {test: 1}`."
            )
        return distinct_scenes(members, self)


class CommonRoad(_Scenarios):
    """Any folder of CommonRoad scenarios (2018b or 2020a), with lane maps and signal cycles."""

    split: Shares | None = None
    """Default: 60% train, 20% val and 20% test; all test in a folder of under ten scenarios."""
    simulated: bool | None = None
    """Whether results are marked as simulated. Default: if any file says that it is."""

    @cached_property
    def data_source(self) -> Literal["real", "simulated"]:  # type: ignore[override]
        tagged = (SIMULATED.search(read_bytes(path, TOP_BYTES)) for path in self.files())
        simulated = any(tagged) if self.simulated is None else self.simulated
        return "simulated" if simulated else "real"

    def _shares(self) -> Shares:
        return self.split or (SHARES if len(self.files()) >= FEWEST_TO_SPLIT else Shares(test=1))

    def files(self) -> list[Path]:
        found = sorted([*self.folder.rglob("[!.]*.xml"), *self.folder.rglob("[!.]*.xml.gz")])
        if not found:
            raise UserError(
                f"{self.folder} holds no CommonRoad scenarios (*.xml or *.xml.gz). "
                "Set the dataset's `path` to a folder that does."
            )
        return found


class CommonRoadNgsim(_Scenarios):
    """132 recorded NGSIM scenarios with lane maps: a highway and two arterial roads."""

    recorded_hz: ClassVar[float] = 10

    def lacks(self) -> Lacking:
        return ("signals",)

    def files(self) -> list[Path]:
        lines = Path(__file__).with_name("ngsim.sha256").read_text().splitlines()
        remotes = [Remote(name, f"{NGSIM_URL}/{name}", sha) for sha, name in map(str.split, lines)]
        # `fetch` joins its first argument to BENCH_DATA, which leaves an absolute path as it is.
        return fetch(str(self.folder.absolute()), remotes)


@lru_cache(maxsize=1)
def _parsed(files: tuple[tuple[Path, int], ...]) -> tuple[list["Scenario"], list["Placed"]]:
    """Every split needs all the files, since any two may overlap. The key holds their times."""
    from bench.data.commonroad.overlap import place
    from bench.data.commonroad.scenario import read_scenario

    scenarios = [read_scenario(path) for path, _ in files]
    return scenarios, place(scenarios)

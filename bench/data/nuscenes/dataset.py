"""The `nuscenes` dataset."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from bench.data.dataset import SPLITS, SplitName
from bench.data.nuscenes.city_map import CityMap
from bench.data.recordings import Recorded, steps_apart, subsample
from bench.data.scene import Lacking, Scene
from bench.errors import UserError
from bench.files import read_json

TABLES = (
    *("calibrated_sensor", "category", "ego_pose", "instance", "log", "sample"),
    *("sample_annotation", "sample_data", "scene", "sensor"),
)
# The 150 scenes of the published validation set, as first and last numbers.
PUBLISHED_VAL = (
    *((3, 3), (12, 18), (35, 36), (38, 39), (92, 110), (221, 221), (268, 278), (329, 332)),
    *((344, 346), (519, 524), (552, 565), (625, 627), (629, 630), (632, 638), (770, 771)),
    *((775, 775), (777, 778), (780, 784), (794, 800), (802, 802), (904, 917), (919, 931)),
    *((962, 963), (966, 969), (971, 972), (1059, 1073)),
)
# The prediction challenge holds out the first 200 training scenes, which end at this number.
LAST_HELD_OUT = 300


class NuScenes(Recorded):
    """nuScenes annotations at 2 Hz, with lane maps where the map expansion is unpacked."""

    recorded_hz: ClassVar[float] = 2

    hz: PositiveFloat = 2
    observed: int = Field(5, ge=2)
    future: PositiveInt = 12
    version: str | None = None
    """The folder of tables. Default: `v1.0-trainval`, or `v1.0-mini` if only that is there."""
    targets: Literal["challenge", "all"] = "challenge"
    """The prediction challenge's list (without that file, all vehicles), or every agent."""

    def lacks(self) -> Lacking:
        return ("signals",) if self._maps() else ("road", "signals")

    def splits(self) -> tuple[SplitName, ...]:
        # The list of scenes is small, and nothing else tells a full set from a sample.
        path = self._tables() / "scene.json"
        if not path.is_file():
            return SPLITS
        try:
            found = {published_split(scene["name"]) for scene in read_json(path)}
        except (ValueError, KeyError) as error:
            raise UserError(f"{path} is not a nuScenes table of scenes: {error}") from error
        return SPLITS if found == set(SPLITS) else ("test",)

    def files(self) -> list[Path]:
        tables = [self._tables() / f"{name}.json" for name in TABLES]
        for path in tables:
            if not path.is_file():
                raise UserError(
                    f"{path} is missing. Unpack the metadata from https://www.nuscenes.org in "
                    f"{self.folder}, or set the dataset's `path` and `version`."
                )
        return [*tables, *self._maps(), *filter(Path.is_file, [self._challenge()])]

    def read(self, fold: str, split: SplitName) -> Iterator[Scene]:
        from bench.data.nuscenes.tables import EGO, detections

        table = detections(self._tables(), max(path.stat().st_mtime_ns for path in self.files()))
        is_split = len(self.splits()) > 1
        listed = read_json(self._challenge()) if self._challenge().is_file() else None
        maps, city_map = {path.stem: path for path in self._maps()}, cache(CityMap)
        for name, rows in table.groupby("scene"):
            if is_split and published_split(str(name)) != split:
                continue
            instances, agent = np.unique(rows["instance"].to_numpy(str), return_inverse=True)
            position_m, location = rows[["x", "y"]].to_numpy(float), rows["location"].iloc[0]
            if maps and location not in maps:
                raise UserError(f"{name} is in {location}, but maps/expansion has no map of it.")
            scene = Scene(
                name=str(name),
                agent=agent,
                step=rows["step"].to_numpy(np.int64),
                position_m=position_m,
                heading_rad=rows["heading"].to_numpy(),
                ego=instances.tolist().index(EGO) if EGO in instances else None,
                labels={"class": rows["class"].to_numpy(), "city": rows["location"].to_numpy()},
                road=city_map(maps[location]).around(position_m) if maps else (),
            )
            apart = steps_apart(self.recorded_hz, self.hz)
            if self.targets == "challenge":
                if listed is None:
                    chosen = rows["class"].str.startswith("vehicle.")
                else:
                    chosen = (rows["instance"] + "_" + rows["sample"]).isin(listed.get(name, ()))
                on_stride = (scene.step // apart - self.observed + 1) % self.stride == 0
                scene = replace(scene, target=chosen.to_numpy(bool) & on_stride)
            yield subsample(scene, apart)

    def _tables(self) -> Path:
        if self.version:
            return self.folder / self.version
        full, mini = self.folder / "v1.0-trainval", self.folder / "v1.0-mini"
        return mini if mini.is_dir() and not full.is_dir() else full

    def _maps(self) -> list[Path]:
        return sorted(self.folder.glob("maps/expansion/[!.]*.json"))

    def _challenge(self) -> Path:
        return self.folder / "maps" / "prediction" / "prediction_scenes.json"


def published_split(scene_name: str) -> SplitName:
    """The challenge's `val` is our test split, and its `train_val` our val."""
    digits = scene_name.removeprefix("scene-")
    if not digits.isdecimal() or any(low <= int(digits) <= high for low, high in PUBLISHED_VAL):
        return "test"
    return "val" if int(digits) <= LAST_HELD_OUT else "train"

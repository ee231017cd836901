"""The `tracks` dataset: which files make each split, and the scenes that they give."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import model_validator

from bench.config.base import RelativePath, Several
from bench.data.copies import once_each
from bench.data.dataset import SplitName
from bench.data.scene import Lacking, Scene, TrajectoryDataset
from bench.data.shares import Shares, share_of
from bench.data.supplied import Globbed, matching
from bench.data.tracks.layout import PRESETS, Layout
from bench.errors import UserError

if TYPE_CHECKING:
    from bench.data.tracks.clips import Clip

SHARES = Shares(train=0.7, val=0.15, test=0.15)
MAP_REACH_M = 100


class Tracks(TrajectoryDataset, Globbed, Layout):
    """Your own tracks in CSV, TSV or Parquet; presets for NGSIM, INTERACTION and Argoverse 1."""

    recordings: Several[RelativePath] = ()
    """Paths or globs to be split for you, in place of `train`, `val` and `test`."""
    split: Shares | None = None
    """How `recordings` are split. Default: 70% train, 15% val and 15% test."""
    map: RelativePath | None = None
    """A Lanelet2 map."""
    map_origin: tuple[float, float] | None = None
    """The latitude and longitude of x = y = 0. Default: the tracks are in UTM."""

    @model_validator(mode="before")
    @classmethod
    def _preset_defaults(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {**PRESETS.get(str(given.get("preset")), {}), **given}
        return given

    @model_validator(mode="after")
    def _one_source(self) -> "Tracks":
        if self.recordings and (self.train or self.val or self.test):
            raise ValueError("give either `recordings`, or `train`, `val` and `test`, not both")
        if not (self.recordings or self.test):
            raise ValueError("give the files to score as `test`, or those to split as `recordings`")
        if self.split and not self.recordings:
            raise ValueError("`split` divides the files given as `recordings`, and there are none")
        return self

    def splits(self) -> tuple[SplitName, ...]:
        return tuple((self.split or SHARES).given()) if self.recordings else super().splits()

    def lacks(self) -> Lacking:
        has_maps = self.map or (
            self.preset == "interaction" and any(map(self._map_of, self._tables()))
        )
        return ("signals",) if has_maps else ("road", "signals")

    def files(self) -> list[Path]:
        tables = self._tables()
        if self.map and not self.map.is_file():
            raise UserError(f"the map {self.map} does not exist.")
        return [*tables, *sorted({found for path in tables if (found := self._map_of(path))})]

    def read(self, fold: str, split: SplitName) -> Iterator[Scene]:
        clips = self._clips(matching(self.recordings or getattr(self, split)))
        scenes: Iterator[Scene] = (clip.scene for clip in clips)
        if self.join_clips:
            from bench.data.tracks.joining import joined

            scenes = joined(list(clips))
        if not self.recordings:
            return scenes
        return share_of(scenes, split, self.split or SHARES, self.observed + self.future)

    def _tables(self) -> list[Path]:
        advice = "To split one, give it as `recordings`."
        return once_each(matching(self.recordings)) or self.given_files(advice)

    def _map_of(self, table: Path) -> Path | None:
        if self.map or self.preset != "interaction":
            return self.map
        # Files lie in a folder named for their place, or are named `<place>_train.csv`.
        places = (table.parent.name, table.parent.parent.name, table.stem.rpartition("_")[0])
        maps = (up / "maps" / f"{place}.osm" for up in table.parents[:4] for place in places)
        return next(filter(Path.is_file, maps), None)

    def _clips(self, paths: list[Path]) -> Iterator["Clip"]:
        from bench.data.tracks.clips import clips_of
        from bench.data.tracks.lanelet2 import read_map
        from bench.data.tracks.rows import Rows

        recordings: dict[Path, list[Path]] = {}
        for path in paths:
            # INTERACTION keeps the pedestrians of a recording in a file of their own.
            name = path.name.replace("pedestrian_tracks", "vehicle_tracks")
            key = path.with_name(name) if self.preset == "interaction" else path
            recordings.setdefault(key, []).append(path)
        road_in = cache(read_map)
        for parts in recordings.values():
            rows, map_path = Rows(parts, self), self._map_of(parts[0])
            road = road_in(map_path, self.map_origin) if map_path else ()
            if road:
                map_m = np.concatenate([line.points_m for line in road])
                middle_m = np.median(rows.position_m, axis=0)
                nearest_m = np.clip(middle_m, map_m.min(axis=0), map_m.max(axis=0))
                if (apart_m := np.linalg.norm(middle_m - nearest_m)) > MAP_REACH_M:
                    raise UserError(
                        f"the tracks in {parts[0]} lie {apart_m:,.0f} m off the map {map_path}. "
                        "Set `map_origin` to the latitude and longitude of x = y = 0, "
                        "and check `units`."
                    )
            for clip in clips_of(rows, self.hz):
                yield replace(clip, scene=replace(clip.scene, road=road))

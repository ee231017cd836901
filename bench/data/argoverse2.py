"""Argoverse 2 motion forecasting (Wilson et al. 2021): a Parquet file and a map per scenario."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from bench.data.challenge import Challenge
from bench.data.lane_geometry import Points, centreline, closed
from bench.data.scene import Lacking, Polyline, RoadKind, Scene
from bench.errors import UserError, cause
from bench.files import read_json

LAST_OBSERVED = 49


class Argoverse2(Challenge):
    """Argoverse 2 motion forecasting, with its maps."""

    recorded_hz: ClassVar[float] = 10
    pattern: ClassVar[str] = "scenario_*.parquet"
    train_folder: ClassVar[str] = "train"
    val_folder: ClassVar[str] = "val"
    homepage: ClassVar[str] = "https://www.argoverse.org/av2.html"

    hz: PositiveFloat = 10
    observed: int = Field(50, ge=2)
    future: PositiveInt = 60

    def lacks(self) -> Lacking:
        return ("signals",)

    def files(self) -> list[Path]:
        return [path for tracks in super().files() for path in (tracks, _map_beside(tracks))]

    def scenes(self, path: Path) -> Iterator[tuple[Scene, int]]:
        import pyarrow.parquet as parquet

        road = _road(_map_beside(path))
        try:
            table = parquet.ParquetFile(path).read(use_threads=False)
            column = {name: table[name].to_numpy() for name in table.column_names}
            ids, agent = np.unique(column["track_id"].astype(str), return_inverse=True)
            focal = column["track_id"] == column["focal_track_id"]
            scene = Scene(
                name=path.stem.removeprefix("scenario_"),
                agent=agent,
                step=column["timestep"].astype(np.int64),
                position_m=np.column_stack([column["position_x"], column["position_y"]]),
                heading_rad=column["heading"],
                target=focal & (column["timestep"] == LAST_OBSERVED),
                ego=ids.tolist().index("AV") if "AV" in ids else None,
                labels={"class": column["object_type"], "city": column["city"]},
                road=road,
            )
        except (OSError, ValueError, KeyError) as error:
            raise UserError(f"{path} is not an Argoverse 2 scenario: {cause(error)}") from error
        yield scene, LAST_OBSERVED


def _map_beside(tracks: Path) -> Path:
    path = tracks.with_name(f"log_map_archive_{tracks.stem.removeprefix('scenario_')}.json")
    if not path.is_file():
        raise UserError(f"{path} is missing. Each scenario needs its map beside it.")
    return path


def _road(path: Path) -> tuple[Polyline, ...]:
    try:
        return tuple(_lines(read_json(path)))
    except (ValueError, KeyError) as error:
        raise UserError(f"{path} is not an Argoverse 2 map: {cause(error)}") from error


def _lines(layers: dict[str, Any]) -> Iterator[Polyline]:
    drawn = set()
    for lane in layers["lane_segments"].values():
        bounds = {side: _points(lane[f"{side}_lane_boundary"]) for side in ("left", "right")}
        centre = (
            _points(lane["centerline"]) if "centerline" in lane else centreline(*bounds.values())
        )
        yield Polyline(RoadKind.CENTRELINE, centre)
        for side, bound in bounds.items():
            # Neighbouring lanes each list the marking between them, in their own direction.
            points = frozenset(map(tuple, bound.tolist()))
            if lane[f"{side}_lane_mark_type"] != "NONE" and points not in drawn:
                drawn.add(points)
                yield Polyline(RoadKind.BOUNDARY, bound)
    for area in layers["drivable_areas"].values():
        yield Polyline(RoadKind.BOUNDARY, closed(_points(area["area_boundary"])))
    for crossing in layers.get("pedestrian_crossings", {}).values():
        for edge in ("edge1", "edge2"):
            yield Polyline(RoadKind.CROSSING, _points(crossing[edge]))


def _points(points: list[dict[str, float]]) -> Points:
    return np.array([(point["x"], point["y"]) for point in points], np.float64)

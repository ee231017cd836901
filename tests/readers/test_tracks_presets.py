import numpy as np
import pandas as pd
import pytest

from bench.data.scene import RoadKind
from bench.data.tracks.dataset import Tracks
from bench.data.tracks.lanelet2 import _utm_m, read_map
from bench.errors import UserError
from tests.readers.geometry import along_the_lanes


def scenes(preset, path, **options):
    return list(Tracks(name="tracks", preset=preset, test=path, **options).read("all", "test"))


def test_ngsim_keeps_periods_that_reuse_ids_apart(shared_data):
    path = shared_data / "ngsim" / "ngsim_first_10000.csv"
    periods = scenes("ngsim", path)
    assert [len(scene.step) for scene in periods] == [7619, 2381]
    feet = pd.read_csv(path, thousands=",")[["Global_X", "Global_Y"]]
    position_m = np.concatenate([scene.position_m for scene in periods])
    np.testing.assert_allclose(np.sort(position_m, 0), np.sort(feet, 0) * 0.3048, rtol=1e-14)
    assert "car" in periods[0].labels["class"]


def test_argoverse1_has_fifty_steps_an_ego_and_one_target(shared_data):
    found = scenes("argoverse1", shared_data / "argoverse1" / "*.csv")
    assert len(found) == 4
    for scene in found:
        table = pd.read_csv(shared_data / "argoverse1" / scene.name)
        assert len(scene.step) == len(table)
        assert scene.step[scene.target].tolist() == list(range(50))
        for kind, rows in [("AGENT", scene.target), ("AV", scene.agent == scene.ego)]:
            expected = table.loc[table["OBJECT_TYPE"] == kind, ["X", "Y"]]
            np.testing.assert_allclose(scene.position_m[rows], expected)


def test_argoverse1_at_a_lower_rate_keeps_every_other_sweep(shared_data):
    found = scenes("argoverse1", shared_data / "argoverse1" / "*.csv", hz=5)
    assert {scene.step.max() for scene in found} == {24}


def test_interaction_joins_its_two_files_and_finds_its_map(shared_data):
    [scene] = scenes("interaction", shared_data / "interaction" / "DR_*" / "*.csv")
    cars = scene.labels["class"] == "car"
    assert (cars.sum(), len(set(scene.agent[cars])), len(set(scene.agent[~cars]))) == (
        14118,
        74,
        23,
    )
    assert np.isnan(scene.heading_rad[~cars]).all()
    assert {line.kind for line in scene.road} == set(RoadKind)
    assert along_the_lanes(scene, cars) > 0.9


def test_the_projection_gives_the_published_metres(shared_data):
    maps = shared_data / "interaction" / "maps"
    projected, published = (
        np.concatenate([line.points_m for line in read_map(path, (0, 0))])
        for path in (maps / f"DR_USA_Intersection_EP0.{kind}" for kind in ("osm", "osm_xy"))
    )
    np.testing.assert_allclose(projected, published, rtol=0, atol=1e-3)


def test_utm_on_a_central_meridian_is_the_scaled_meridian_arc():
    # WGS 84 has 4,984,944.378 m from the equator to 45 degrees.
    north, south = (_utm_m(np.array([[lat, 9.0]]), np.array([lat, 9.0]))[0] for lat in (45, -45))
    assert north == pytest.approx([500_000, 0.9996 * 4_984_944.378], abs=0.002)
    assert south[1] == pytest.approx(1e7 - north[1], abs=0.002)


def test_a_map_in_another_frame_is_refused(shared_data):
    with pytest.raises(UserError, match="off the map"):
        scenes("interaction", shared_data / "interaction" / "DR_*" / "v*.csv", map_origin=None)

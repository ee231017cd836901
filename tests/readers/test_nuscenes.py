import json
import os
import pickle
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from bench.data.nuscenes.dataset import NuScenes, published_split
from bench.data.scene import RoadKind
from bench.errors import UserError
from bench.files import write_json
from bench.tasks.task import Needs
from bench.tasks.trajectories.task import TrajectoryTask

SCENES = {"train": "scene-0655", "val": "scene-0061", "test": "scene-0103"}
STEPS = 20
# By agent: its category, and the steps at which it is annotated.
AGENTS = {
    "car": ("vehicle.car", range(STEPS)),
    "walker": ("human.pedestrian.adult", [3, 4, 5, 8, 9]),
}
# A quarter turn left, five metres north, and a quarter turn right.
LANE = {
    "start_pose": [400, 1100, 0],
    "end_pose": [420, 1125, 0],
    "shape": "LSR",
    "radius": 10,
    "segment_length": [5 * np.pi, 5, 5 * np.pi],
}


def pose(agent, step):
    yaw = 0.15 * step - 1
    # Pitch and roll, so that only a right reading of the quaternion gives the yaw back.
    x, y, z, w = Rotation.from_euler("ZYX", [yaw, 0.1, 0.05]).as_quat()
    return {"translation": [400 + 2 * step, 1100 + len(agent), 1], "rotation": [w, x, y, z]}


def write_set(folder, names):
    tables = defaultdict(list, attribute=[], visibility=[])

    def add(table, token, **fields):
        tables[table].append({"token": token, **fields})

    def links(prefix, steps, step):
        tokens = ["", *(f"{prefix}{each}" for each in steps), ""]
        return {"prev": tokens[steps.index(step)], "next": tokens[steps.index(step) + 2]}

    add("log", "log", location="boston-seaport")
    add("map", "map", log_tokens=["log"], filename="maps/mask.png")
    for channel in ("LIDAR_TOP", "CAM_FRONT"):
        add("sensor", channel, channel=channel, modality=channel[:3])
        add("calibrated_sensor", f"c{channel}", sensor_token=channel)
    for agent, (category, _) in AGENTS.items():
        add("category", agent, name=category)
    for name in names:
        add("scene", name, name=name, log_token="log", first_sample_token=f"{name}s0")
        for step in reversed(range(STEPS)):
            sample, time_us = f"{name}s{step}", 1_533_000_000_000_000 + 500_000 * step + step % 3
            add(
                "sample",
                sample,
                scene_token=name,
                timestamp=time_us,
                **links(f"{name}s", range(STEPS), step),
            )
            for sweep, channel, is_key in [
                ("ego", "LIDAR_TOP", True),
                ("between", "LIDAR_TOP", False),
                ("camera", "CAM_FRONT", True),
            ]:
                token = f"{sample}{sweep}"
                add("ego_pose", token, **pose("e" if sweep == "ego" else sweep, step))
                add(
                    "sample_data",
                    token,
                    sample_token=sample,
                    ego_pose_token=token,
                    calibrated_sensor_token=f"c{channel}",
                    is_key_frame=is_key,
                )
        for agent, (_, steps) in AGENTS.items():
            add("instance", name + agent, category_token=agent)
            for step in steps:
                add(
                    "sample_annotation",
                    f"{name}{agent}{step}",
                    sample_token=f"{name}s{step}",
                    instance_token=name + agent,
                    **pose(agent, step),
                    **links(name + agent, steps, step),
                )
    for table, records in tables.items():
        write_json(folder / "v1.0-mini" / f"{table}.json", records)
    (folder / "maps").mkdir()
    (folder / "maps" / "mask.png").touch()


@pytest.fixture
def dataset(tmp_path):
    write_set(tmp_path, SCENES.values())
    listed = {name: [f"{name}car_{name}s4"] for name in SCENES.values()}
    write_json(tmp_path / "maps" / "prediction" / "prediction_scenes.json", listed)
    corners = [(400, 1095), (440, 1095), (440, 1090), (3000, 3000), (3010, 3000)]
    city = {
        "node": [
            {"token": token, "x": x, "y": y} for token, (x, y) in zip("abcde", corners, strict=True)
        ],
        "line": [
            {"token": "near", "node_tokens": ["a", "b"]},
            {"token": "far", "node_tokens": ["d", "e"]},
        ],
        "polygon": [{"token": "zebra", "exterior_node_tokens": ["a", "b", "c"]}],
        "arcline_path_3": {"lane": [LANE]},
        "lane_divider": [{"line_token": "near"}],
        "road_divider": [{"line_token": "far"}],
        "ped_crossing": [{"polygon_token": "zebra"}],
        "stop_line": [],
    }
    write_json(tmp_path / "maps" / "expansion" / "boston-seaport.json", city)
    return NuScenes(name="nuscenes", path=tmp_path)


def test_the_set_reads_as_it_was_written(dataset):
    assert {split: [s.name for s in dataset.read("all", split)] for split in dataset.splits()} == {
        split: [name] for split, name in SCENES.items()
    }
    [scene] = dataset.read("all", "test")
    for agent, (category, steps) in {**AGENTS, "e": ("ego", range(STEPS))}.items():
        rows = scene.labels["class"] == category
        assert sorted(scene.step[rows]) == list(steps)
        written = [pose(agent, step)["translation"][:2] for step in scene.step[rows]]
        assert scene.position_m[rows].tolist() == written
    np.testing.assert_allclose(scene.heading_rad, 0.15 * scene.step - 1, atol=1e-9)
    assert set(scene.labels["class"][scene.agent == scene.ego]) == {"ego"}
    assert scene.position_m[scene.target].tolist() == [[408, 1103]]
    assert [line.kind for line in scene.road] == list(RoadKind)
    np.testing.assert_allclose(scene.road[0].points_m[-1], LANE["end_pose"][:2])


def test_a_worker_without_the_files_is_given_the_whole_road(dataset, tmp_path_factory):
    task, folder = TrajectoryTask(dataset), tmp_path_factory.mktemp("prepared")
    task.prepare("all", "test", folder)
    sent = pickle.dumps(task)
    shutil.rmtree(dataset.folder)
    [call] = pickle.loads(sent).open(folder).calls(Needs(("road", "signals")))
    assert (call["road"].shape[1], call["signals"].shape[1]) == (128, 1)


def test_a_sample_without_maps_is_all_test_and_scores_vehicles(tmp_path):
    write_set(tmp_path, [SCENES["train"]])
    dataset = NuScenes(name="nuscenes", path=tmp_path)
    assert (dataset.splits(), dataset.lacks()) == (("test",), ("road", "signals"))
    [scene] = dataset.read("all", "test")
    assert set(scene.labels["class"][scene.target]) == {"vehicle.car"}
    (tmp_path / "v1.0-mini" / "instance.json").unlink()
    with pytest.raises(UserError, match=r"instance\.json is missing"):
        dataset.files()


def test_the_devkit_reads_the_same(dataset, need):
    python = need(
        os.environ.get("BENCH_TEST_NUSCENES_PYTHON"),
        "needs BENCH_TEST_NUSCENES_PYTHON, an interpreter that has nuscenes-devkit",
    )
    script = Path(__file__).with_name("devkit_reading.py")
    theirs = json.loads(subprocess.check_output([python, script, dataset.folder, json.dumps(LANE)]))
    for split, name in SCENES.items():
        assert {published_split(each) for each in theirs["splits"][split]} == {split}
        [scene] = dataset.read("all", split)
        ours = zip(
            scene.step, scene.labels["class"], *scene.position_m.T, scene.heading_rad, strict=True
        )
        for our, their in zip(sorted(ours), sorted(theirs["rows"][name]), strict=True):
            assert list(our) == pytest.approx(their)
        window = (scene.agent == scene.agent[scene.target]) & (scene.step < 17)
        in_order = scene.position_m[window][np.argsort(scene.step[window])]
        assert in_order.tolist() == theirs["windows"][name]
    assert KDTree(theirs["lane"]).query(scene.road[0].points_m)[0].max() < 0.01

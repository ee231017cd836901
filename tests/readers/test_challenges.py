import struct
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from bench.data.argoverse2 import Argoverse2
from bench.data.scene import Light, RoadKind
from bench.data.waymo.dataset import Waymo
from bench.data.waymo.records import read_scenarios
from bench.errors import UserError
from tests.readers.geometry import along_the_lanes


def test_argoverse2_scores_the_focal_track_on_its_map(shared_data):
    dataset = Argoverse2(name="argoverse2", path=shared_data / "argoverse2")
    assert (dataset.splits(), len(dataset.files())) == (("test",), 4)
    for scene, path in zip(dataset.read("all", "test"), dataset.files()[::2], strict=True):
        table = pd.read_parquet(path)
        focal = table[(table["object_category"] == 3) & table["observed"]].iloc[-1]
        assert scene.position_m[scene.target].tolist() == [[focal.position_x, focal.position_y]]
        assert (scene.agent == scene.ego).tolist() == (table["track_id"] == "AV").tolist()
        assert along_the_lanes(scene, scene.agent == scene.ego) > 0.9


def test_a_lower_rate_keeps_the_scored_instant(shared_data):
    path = shared_data / "argoverse2"
    full, thin = (
        next(Argoverse2(name="a", path=path, hz=hz).read("all", "test")) for hz in (10, 2)
    )
    assert thin.position_m[thin.target].tolist() == full.position_m[full.target].tolist()
    assert (thin.step[thin.target].tolist(), thin.step.max()) == ([9], 21)
    with pytest.raises(ValidationError, match="does not divide"):
        Argoverse2(name="argoverse2", hz=20)


def test_the_published_validation_set_is_the_test_split(tmp_path):
    for folder, count in [("training", 40), ("validation", 3), ("testing", 3)]:
        (tmp_path / folder).mkdir()
        for number in range(count):
            (tmp_path / folder / f"{folder}.tfrecord-{number:05}").touch()
    dataset = Waymo(name="waymo", path=tmp_path)
    files = {split: dataset._files(split) for split in dataset.splits()}
    assert [(len(paths), {p.parent.name for p in paths}) for paths in files.values()] == [
        (38, {"training"}),
        (2, {"training"}),
        (3, {"validation"}),
    ]
    assert len(set(dataset.files())) == 43
    assert ["share drives" in "".join(dataset.notes(split)) for split in files] == [0, 1, 0]


def test_a_missing_folder_says_where_to_get_the_data():
    with pytest.raises(UserError, match=r"holds no waymo files.*waymo\.com"):
        Waymo(name="waymo").files()


def test_waymo_has_tracks_map_and_signals(shared_data):
    dataset = Waymo(name="waymo", path=shared_data / "waymo")
    [scenario], [scene] = read_scenarios(*dataset.files()), dataset.read("all", "test")
    states = [signal.state for step in scenario.dynamic_map_states for signal in step.lane_states]
    assert (len(scenario.tracks), len(scenario.map_features), len(states)) == (83, 301, 1092)
    assert (len(set(scene.agent)), scene.step.max()) == (83, 90)
    assert scene.step[scene.target].tolist() == [10] * 3
    assert {line.kind for line in scene.road} == set(RoadKind)
    assert along_the_lanes(scene, scene.labels["class"] == "vehicle") > 0.7
    assert scene.signals.light.shape == (91, 12)
    assert (scene.signals.light == Light.RED).sum() == np.isin(states, [1, 4, 7]).sum() > 0
    # The ego stands at a red light, which must face the way that it does.
    now = (scene.agent == scene.ego) & (scene.step == 10)
    nearest = np.linalg.norm(scene.signals.stop_m - scene.position_m[now], axis=1).argmin()
    assert np.cos(scene.signals.heading_rad[nearest] - scene.heading_rad[now]) > 0.95
    assert next(dataset.model_copy(update={"targets": "all"}).read("all", "test")).target is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "ends inside record 1"),
        (struct.pack("<Q4x", 100) + b"short", "ends inside record 1"),
        (struct.pack("<Q4x", 2) + b"\x0a\x00" + bytes(4), "record 1 is not a Scenario"),
    ],
)
def test_a_damaged_record_is_named(tmp_path, content, message):
    (tmp_path / "a.tfrecord").write_bytes(content)
    with pytest.raises(UserError, match=message):
        list(Waymo(name="waymo", path=tmp_path).read("all", "test"))


def test_naming_a_dataset_imports_no_heavy_library():
    code = (
        "import sys; from bench.data.catalog import dataset_class\n"
        "for name in 'commonroad argoverse2 waymo nuscenes tracks'.split(): dataset_class(name)\n"
        "print(*{'pandas', 'pyarrow', 'scipy', 'lxml', 'google.protobuf'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""

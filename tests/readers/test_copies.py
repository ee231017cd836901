"""No file is in two splits, whatever it is called."""

import re
import shutil

import pytest

from bench.data import copies
from bench.data.arrays import Arrays
from bench.data.commonroad.dataset import CommonRoad
from bench.data.custom import Custom
from bench.data.tracks.dataset import Tracks
from bench.data.waymo.dataset import Waymo
from bench.errors import UserError
from tests.lanes.test_readers import tusimple
from tests.readers.test_commonroad import write_scenario

WINDOW = {"hz": 10, "observed": 3, "future": 2}


def written(folder, **contents):
    folder.mkdir(exist_ok=True)
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return [folder / name for name in contents]


@pytest.mark.parametrize(("reader", "options"), [(Tracks, WINDOW), (Custom, WINDOW), (Arrays, {})])
def test_a_copy_in_another_split_is_refused(tmp_path, reader, options):
    train, val, test = written(tmp_path, a=b"rows", b=b"more", c=b"rows")
    with pytest.raises(UserError, match=r"/c in `test` is a copy of .*/a in `train`"):
        reader(name="mine", train=train, val=val, test=test, **options).files()


@pytest.mark.parametrize("option", ["test", "recordings"])
def test_a_copy_that_a_glob_picks_up_is_refused(tmp_path, option):
    written(tmp_path, a=b"rows", b=b"rows")
    with pytest.raises(UserError, match=r"/b is a copy of .*/a, and would count twice"):
        Tracks(name="tracks", **{option: tmp_path / "*"}, **WINDOW).files()


def test_only_files_that_begin_alike_are_read_to_their_ends(tmp_path, monkeypatch):
    head = bytes(copies.HEAD_BYTES)
    a, b, c, d = written(tmp_path, a=head + b"1", b=head + b"2", c=b"3" + head, d=head)
    read = []
    monkeypatch.setattr(copies, "file_digest", lambda path: read.append(path) or path.read_bytes())
    assert copies.apart({"train": [a], "test": [b, c, d]}) == [a, b, c, d]
    assert read == [a, b]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"a\.npz: No such file"):
        Arrays(name="arrays", test=tmp_path / "a.npz").files()


def test_a_challenges_file_in_both_published_folders_is_refused(tmp_path):
    written(tmp_path / "training", **{"a.tfrecord": b"one", "b.tfrecord": b"two"})
    written(tmp_path / "validation", **{"c.tfrecord": b"two"})
    with pytest.raises(UserError, match=r"c\.tfrecord in `test` is a copy of .*b\.tfrecord"):
        Waymo(name="waymo", path=tmp_path).files()


def test_an_image_copied_into_another_clip_is_refused(tmp_path):
    dataset = tusimple(tmp_path, ["a/1", "a/2"])
    shutil.copy(tmp_path / "train_set/clips/a/1/20.jpg", tmp_path / "test_set/clips/0530/1")
    with pytest.raises(UserError, match=r"0530/1/20\.jpg in `test` is a copy of .*a/1/20\.jpg"):
        dataset.files()


def test_copies_of_a_scenario_with_no_speeds_are_not_dealt_to_two_splits(tmp_path):
    write_scenario(tmp_path / "a.xml", [1])
    text = re.sub("<velocity>.*?</velocity>", "", (tmp_path / "a.xml").read_text()).encode()
    written(tmp_path, **{"a.xml": text, "b.xml": text})
    dataset = CommonRoad(name="commonroad", path=tmp_path, split={"train": 0.5, "test": 0.5})
    with pytest.raises(UserError, match="is a copy of"):
        dataset.read("all", "test")

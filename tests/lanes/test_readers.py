import numpy as np
import pytest
import torch
from PIL import Image

from bench.data.lanes.culane import CULane
from bench.data.lanes.tusimple import TuSimple
from bench.errors import UserError
from tests.lanes.samples import (
    NEEDS,
    ideal_outputs,
    prepared,
    small_model,
    train,
    tusimple_line,
    write,
    write_image,
)

LANE = "100 590 150.5 580 200 570 \n"


def tusimple(root, train_clips=(), test_clips=("0530/1",), size=(1280, 720), **options):
    for folder, labels, clips in (
        ("train_set", "train_set/label_data_0313.json", train_clips),
        ("test_set", "test_label.json", test_clips),
    ):
        names = [f"clips/{clip}/20.jpg" for clip in clips]
        for name in names:
            write_image(root / folder / name, size)
        if names:
            write(root / labels, "".join(map(tusimple_line, names)))
    return TuSimple(name="tusimple", path=root, **options)


def culane(root, **lists):
    for list_name, names in lists.items():
        for name in names:
            write_image(root / f"{name}.jpg", (164, 59), 20 if "dark" in name else 120)
            write(root / f"{name}.lines.txt", LANE)
        write(root / f"list/{list_name}.txt", "".join(f"/{name}.jpg\n" for name in names))
    return CULane(name="culane", path=root)


def clips(dataset, split):
    return [frame.clip for frame in dataset.read("all", split)]


def test_tusimple_validates_on_the_end_of_each_drive(tmp_path):
    drives = [f"{drive}/{second}" for drive in ("a", "b") for second in range(5, 15)]
    dataset = tusimple(tmp_path, drives)
    assert clips(dataset, "val") == ["clips/a/14", "clips/b/14"]
    assert len(set(clips(dataset, "train")) - set(clips(dataset, "val"))) == 18
    assert len(dataset.files()) == 2 + 21


def test_a_test_set_alone_can_be_scored(tmp_path):
    dataset = tusimple(tmp_path)
    assert dataset.splits() == ("test",)
    (frame,) = dataset.read("all", "test")
    np.testing.assert_array_equal(frame.labels.xs, [[np.nan, 500, 400], [700, 800, 900]])


def test_labels_beside_their_images_need_no_path(tmp_path):
    write_image(tmp_path / "a/0.jpg", (1280, 720))
    write(tmp_path / "mine.json", tusimple_line("a/0.jpg"))
    dataset = TuSimple(name="tusimple", test=tmp_path / "mine.json")
    assert (dataset.splits(), len(dataset.files())) == (("test",), 2)


def test_a_folder_from_a_simulator_can_say_so(tmp_path):
    assert tusimple(tmp_path).data_source == "real"
    assert tusimple(tmp_path, simulated=True).data_source == "simulated"


def test_a_label_with_no_points_is_no_lane_to_find(tmp_path):
    dataset = tusimple(tmp_path)
    padded = tusimple_line("clips/0530/1/20.jpg", lanes=[[-2, -2, -2], [700, 800, 900]])
    write(tmp_path / "test_label.json", padded)
    (frame,) = dataset.read("all", "test")
    np.testing.assert_array_equal(frame.labels.xs, [[700, 800, 900]])


def test_a_16_bit_image_is_refused_rather_than_read_as_white(tmp_path):
    dataset = tusimple(tmp_path)
    Image.new("I;16", (1280, 720), 9000).save(tmp_path / "test_set/clips/0530/1/20.jpg", "PNG")
    with pytest.raises(UserError, match=r"20\.jpg has more than 8 bits"):
        clips(dataset, "test")


@pytest.mark.parametrize("reader", [TuSimple, CULane])
def test_a_missing_dataset_says_how_to_get_it(reader):
    with pytest.raises(UserError, match="Download"):
        reader(name="absent").files()


def test_a_missing_or_damaged_image_is_named(tmp_path):
    dataset = tusimple(tmp_path)
    image = tmp_path / "test_set/clips/0530/1/20.jpg"
    image.write_bytes(image.read_bytes()[:2000])
    with pytest.raises(UserError, match=r"20\.jpg is damaged"):
        prepared(dataset, "test", tmp_path / "out")
    image.write_text("<html>")
    with pytest.raises(UserError, match=r"20\.jpg is not an image"):
        clips(dataset, "test")
    image.unlink()
    with pytest.raises(UserError, match=r"line 1 needs .*20\.jpg, which is missing"):
        dataset.files()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{", "line 2: Invalid JSON"),
        ('{"lanes": [], "h_samples": [1, 2]}', "line 2: raw_file"),
        (tusimple_line("x.jpg", lanes=[[1, 2]]), "line 2: each lane needs an x"),
        (tusimple_line("x.jpg", h_samples=[1, 1, 2]), "line 2: h_samples"),
        (tusimple_line("clips/0530/1/20.jpg", lanes=[]), "line 2 labels .* again"),
    ],
)
def test_bad_tusimple_labels_are_refused_by_line(tmp_path, line, message):
    dataset = tusimple(tmp_path)
    write(tmp_path / "test_label.json", tusimple_line("clips/0530/1/20.jpg") + line)
    with pytest.raises(UserError, match=message):
        dataset.files()


def test_an_empty_list_among_others_is_refused(tmp_path):
    dataset = tusimple(tmp_path, ["a/1", "a/2"])
    write(tmp_path / "train_set/label_data_0601.json", "")
    with pytest.raises(UserError, match=r"0601\.json is empty"):
        dataset.files()


def test_labels_in_other_pixels_need_label_size(tmp_path):
    with pytest.raises(UserError, match=r"1920×1080.*label_size"):
        clips(tusimple(tmp_path, size=(1920, 1080)), "test")
    with pytest.raises(UserError, match=r"y = 700.*label_size"):
        clips(tusimple(tmp_path, label_size=(640, 360)), "test")
    (frame,) = tusimple(tmp_path, size=(1920, 1080), label_size=(1920, 1080)).read("all", "test")
    assert frame.labels.size == (1920, 1080)


def test_culane_keeps_a_clip_out_of_training_once_it_is_scored(tmp_path):
    dataset = culane(tmp_path, train=["d/a/0", "d/b/0", "d/c/0"], val=["d/b/1"], test=["d/c/1"])
    assert clips(dataset, "train") == ["d/a"]
    assert "2 train images were left out" in dataset.notes("train")[0]
    with pytest.raises(UserError, match="no clip left for the train split"):
        culane(tmp_path, train=["d/c/0"]).files()


def test_culane_slices_by_its_categories_and_by_brightness(tmp_path):
    names = ["d/a/0", "d/dark/0", "d/c/0"]
    categories = {"test_split/test7_cross": names[:1], "test_split/test8_night": names[1:2]}
    dataset = culane(tmp_path, test=names, **categories)
    write(tmp_path / "d/a/0.lines.txt", "")
    slices = prepared(dataset, "test", tmp_path / "out").frames.slices
    assert {name: list(values) for name, values in slices.items()} == {
        "category": ["cross", "night", "other"],
        "light": ["day", "night", "day"],
        "road": ["no lanes", "straight", "straight"],
    }


def test_culane_reads_files_saved_on_windows_and_folders_without_lists(tmp_path):
    dataset = culane(tmp_path, test=["d/a b/0"])
    write(tmp_path / "list/test.txt", "\ufeff\\d\\a b\\0.jpg /mask/0.png 1 0 0 0\r\n\r\n")
    write(tmp_path / "d/a b/0.lines.txt", "\ufeff" + LANE.replace("\n", "\r\n\r\n"))
    (listed,) = dataset.read("all", "test")
    (tmp_path / "list/test.txt").unlink()
    (unlisted,) = dataset.read("all", "test")
    for labels in (listed.labels, unlisted.labels):
        np.testing.assert_array_equal(labels.rows[-4:], [560, 570, 580, 590])
        np.testing.assert_array_equal(labels.xs[:, -4:], [[np.nan, 200, 150.5, 100]])


@pytest.mark.parametrize("line", ["1 590 2", "1,5 590 2,5 580", "nan 590 2 580"])
def test_bad_culane_labels_are_refused_by_line(tmp_path, line):
    dataset = culane(tmp_path, test=["d/a/0"])
    write(tmp_path / "d/a/0.lines.txt", LANE + line)
    with pytest.raises(UserError, match=r"0\.lines\.txt, line 2 should be one lane"):
        clips(dataset, "test")


def link(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(source)


def real_tusimple(shared_data, root):
    sample = shared_data / "tusimple/sample"
    lines = (sample / "labels.json").read_text().splitlines(keepends=True)
    write(root / "train_set/label_data_0601.json", "".join(lines[:4]))
    write(root / "test_label.json", "".join(lines[4:]))
    for folder in ("train_set", "test_set"):
        link(sample / "clips", root / folder / "clips")
    return TuSimple(name="tusimple", path=root)


def real_culane(shared_data, root):
    """Stretched frames to train and validate on, and the untouched one to test."""
    stretched = shared_data / "culane/clip-640x320"
    native = shared_data / "culane/native/driver_23_30frame/05151649_0422.MP4"
    for split, source, frames in (
        ("train", stretched, range(0, 300, 30)),
        ("val", stretched, [900, 3000]),
        ("test", native, [0]),
    ):
        names = [f"driver_23_30frame/{split}.MP4/{frame:05}" for frame in frames]
        write(root / f"list/{split}.txt", "".join(f"/{name}.jpg\n" for name in names))
        for name in names:
            for suffix in (".jpg", ".lines.txt"):
                link(source / (name[-5:] + suffix), root / (name + suffix))
    return CULane(name="culane", path=root)


@pytest.mark.parametrize("lay_out", [real_tusimple, real_culane])
def test_real_files_train_and_score_from_the_official_layout(shared_data, tmp_path, lay_out):
    dataset = lay_out(shared_data, tmp_path / "data")
    assert all(path.is_file() for path in dataset.files())
    splits = {name: prepared(dataset, name, tmp_path) for name in dataset.splits()}
    for split in splits.values():
        ideal = split.score(NEEDS, ideal_outputs(split)).columns
        assert ideal["lane_accuracy"] > 0.95
        # Four masks cannot hold the fifth lane of some TuSimple images.
        assert ideal["lane_f1"] >= 8 / 9

    model = small_model()
    losses = train(model, splits["train"], NEEDS, 70)
    assert np.mean(losses[-5:]) < 0.6 * losses[0]
    with torch.no_grad():
        calls = splits["test"].calls(NEEDS)
        outputs = [[model.eval()(torch.from_numpy(call["image"])).numpy()] for call in calls]
    assert splits["test"].score(NEEDS, outputs).columns["lane_accuracy"] > 0.4

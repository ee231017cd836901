import gzip
import io
import re

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from bench.data.tracks.dataset import Tracks
from bench.errors import UserError


def clean(frames=12):
    rows = [
        (frame, agent, 1000.25 + 2 * frame + agent, 0.5 * agent - 0.125 * frame)
        for agent in (1, 2, 10)
        for frame in range(frames)
    ]
    return pd.DataFrame(rows, columns=["frame", "agent", "x", "y"])


def dataset(**options):
    return Tracks(**{"name": "tracks", "hz": 10, "observed": 3, "future": 2, **options})


@pytest.fixture
def read(tmp_path):
    def scenes(content, file="t.csv", **options):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        (tmp_path / file).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(dataset(test=tmp_path / file, **options).read("all", "test"))

    return scenes


def csv(table=None, **options):
    return (clean() if table is None else table).to_csv(index=False, **options)


def edited(row, column, value, table=None):
    """`row` as an editor numbers it."""
    table = (clean() if table is None else table).astype(object)
    table.loc[row - 2, column] = value
    return table


def timed(time):
    return clean().assign(time=time).drop(columns="frame")


def by_numpy(delimiter):
    text = io.StringIO()
    np.savetxt(text, clean(), "%.10g", delimiter, header=delimiter.join(clean()))
    return text.getvalue()


FRAME = clean()["frame"]
JITTER = 0.002 * np.sin(clean().index)
ELAPSED = pd.to_timedelta(FRAME * 100, "ms")
SAVED = {
    "clean": (csv(), {}),
    "semicolons and decimal commas": (csv(sep=";", decimal=","), {}),
    "quoted decimal commas": (csv(decimal=","), {}),
    "tabs": (csv(sep="\t"), {}),
    "spaces": (csv(sep=" "), {}),
    "byte-order mark and CRLF": ("\ufeff" + csv(lineterminator="\r\n"), {}),
    "header case and spaces": (csv(header=[" Frame", "AGENT ", " X ", "Y"]), {}),
    "spaces after commas": (csv().replace(",", ", "), {}),
    "title and blank rows": ("frame agent x y\n\n" + csv().replace("\n3,", "\n\n,,,\n \n3,"), {}),
    "unsorted": (csv(clean().sample(frac=1, random_state=0)), {}),
    "text ids": (csv(clean().assign(agent="car " + clean()["agent"].astype(str))), {}),
    "a no-break space in an id": (
        csv(clean().assign(agent="car " + clean()["agent"].astype(str))).replace(" ", "\xa0", 3),
        {},
    ),
    "accents stored two ways": (
        csv(clean().assign(agent="é" + clean()["agent"].astype(str))).replace("é", "e\u0301", 3),
        {},
    ),
    "frames in tens": (csv(clean().assign(frame=FRAME * 10.0 + 783)), {}),
    "thousands": (csv(clean().assign(x=clean()["x"].map("{:,}".format))), {}),
    "European thousands": (re.sub(r";1(\d{3})", r";1.\1", csv(sep=";", decimal=",")), {}),
    "index column": (clean().to_csv(), {}),
    "feet": (
        csv(clean().assign(x=clean()["x"] / 0.3048, y=clean()["y"] / 0.3048)),
        {"units": "ft"},
    ),
    "mapped": (csv(header=["time", "id", "x", "y"]), {"columns": {"frame": "time", "agent": "id"}}),
    "mapped to ours": (
        csv(header=["f", "id", "x", "y"]),
        {"columns": {"f": "frame", "id": "agent"}},
    ),
    "jittered times": (csv(timed(1.7e9 + FRAME / 10 + 0.004 * np.sin(FRAME))), {}),
    "times per agent": (csv(timed(FRAME / 10 + clean()["agent"] / 1000)), {}),
    "milliseconds": (csv(timed(FRAME * 100)), {"time_unit": "ms"}),
    "times half a step apart": (
        csv(timed(FRAME / 10 + clean()["agent"].map({1: 0, 2: 0.049, 10: 0.02}) + JITTER)),
        {},
    ),
    "dates": (csv(timed(pd.Timestamp("2024-03-01") + ELAPSED)), {}),
    "times of day": (csv(timed((pd.Timestamp("2024-03-01 09:30") + ELAPSED).dt.time)), {}),
    "times of day with decimal commas": (
        csv(timed(FRAME.map(lambda n: f"09:30:0{n // 10},{n % 10}")), sep=";", decimal=","),
        {},
    ),
    "one late stamp": (csv(clean().assign(time=FRAME / 10 + 0.08 * (FRAME == 5))), {}),
    "a comment with other separators": ("# frame, agent, x, y\n" + csv(sep="\t"), {}),
    "durations": (csv(timed(ELAPSED)), {}),
    "parquet durations": (timed(ELAPSED).to_parquet(), {"file": "t.parquet"}),
    "parquet binary ids": (
        clean().assign(agent=[bytes([200, 64 + id]) for id in clean()["agent"]]).to_parquet(),
        {"file": "t.parquet"},
    ),
    "a comment like the header": ("# frame,agent,x,y\n" + csv(), {}),
    "numpy": (by_numpy(" "), {}),
    "numpy with commas": (by_numpy(","), {}),
    "a note of two lines": (csv(clean().assign(note='say "two",\nlines')), {}),
    "a fixed float format": (csv(clean().assign(ego=0.0), float_format="%.3f"), {}),
    "one recording's id": (csv(clean().assign(recordingId=7)), {}),
    "gzip": (gzip.compress(csv().encode()), {"file": "t.csv.gz"}),
    "parquet": (clean().to_parquet(), {"file": "t.parquet"}),
    "parquet categories": (
        clean().astype({"agent": "category"}).to_parquet(),
        {"file": "t.parquet"},
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_scene(read, way):
    content, options = SAVED[way]
    [scene] = read(content, **options)
    assert scene.agent.tolist() == [0] * 12 + [1] * 12 + [2] * 12
    assert scene.step.tolist() == list(range(12)) * 3
    np.testing.assert_allclose(scene.position_m, clean()[["x", "y"]], rtol=0, atol=1e-9)


FAULTS = [
    (pd.concat([clean(), clean()[3:4]]), "row 38: agent '1' at frame 3 is already in row 5"),
    (edited(7, "x", "abc"), "row 7: x is 'abc', which is not a number"),
    (edited(7, "x", "1,5"), "row 7: x is '1,5', which is not a number"),
    (edited(8, "y", None), "row 8: y is empty"),
    (edited(8, "y", "NaN"), "row 8: y is 'NaN'"),
    (edited(8, "y", "inf"), "row 8: y is 'inf'"),
    (edited(9, "agent", None), "row 9: agent is empty"),
    (edited(9, "agent", "01"), "row 9: agent is '01', and elsewhere '1'"),
    (edited(4, "frame", 2.5), "row 4: frame is '2.5', which is not whole"),
    (edited(5, "frame", 35, clean().assign(frame=FRAME * 10)), "row 5: frame 35 is off the steps"),
    ("Title\n\nframe,agent,x,y\n0,1,1,1\n\n  \n1,1,?,1\n", "row 7: x is '?'"),
    ("Title\nframe,agent,x,y\n\n0,1,1,1\n1,1,2\n", "row 5 has 3 cells and the header has 4"),
    ("frame;agent;x;y\n0;1;1,250;2,500\n", "row 2: x is '1,250', where the comma may mark"),
    (csv(header=["frame", "agent_id", "x", "y"]), "`columns: {agent: agent_id}`"),
    (csv(header=["frame", "agent", "x [m]", "y [m]"]), "`columns: {x: 'x [m]'}`"),
    (csv(header=False), "needs a row of column names"),
    (
        clean().assign(time=(FRAME + 3 * (FRAME > 5)) / 10),
        "row 8: the time is 0.4 s after that of row 7, and the frames say 0.1 s",
    ),
    (clean().assign(X=1), "several columns named 'x'"),
    ("frame,agent,x,y\n", "has a header and no rows"),
    ("", "is empty"),
    (csv().encode("utf-16"), "is not UTF-8"),
    (clean().assign(heading=90), "row 2: heading is '90', which is over a full turn"),
    (clean().assign(confidence=85), "row 2: confidence is '85', which is outside 0 to 1"),
    (clean().assign(ego=1), "agent '10' is marked as the ego, and so is '1'"),
    (clean().assign(ego="AV"), "row 2: ego is 'AV'"),
    (clean().assign(time=FRAME / 25), "does not divide the recording's 25 Hz"),
    (clean().assign(time=FRAME * 100), "check `time_unit`"),
    (
        edited(6, "time", 0, clean().assign(time=FRAME / 10)),
        "row 6: the frame is later than in row 5",
    ),
]


@pytest.mark.parametrize(("content", "message"), FAULTS, ids=[fault[1] for fault in FAULTS])
def test_a_fault_names_its_file_row_and_cause(read, content, message):
    with pytest.raises(UserError, match=r"t\.csv.*" + re.escape(message)):
        read(content)


def test_a_stated_decimal_mark_settles_an_open_case(read):
    text = "frame;agent;x;y\n0;1;1,250;2,500\n"
    assert read(text, decimal=",")[0].position_m.tolist() == [[1.25, 2.5]]
    assert read(text, decimal=".")[0].position_m.tolist() == [[1250, 2500]]


def test_utm_keeps_its_millimetres_and_float32_utm_is_refused(read):
    table = clean().assign(y=clean()["y"] + 5_400_000.001)
    np.testing.assert_allclose(read(table)[0].position_m[:, 1], table["y"], rtol=0, atol=1e-6)
    with pytest.raises(UserError, match=r"row 1: y .* float32"):
        read(table.astype({"y": "float32"}).to_parquet(), "t.parquet")


def test_a_gap_stays_a_gap(read):
    [scene] = read(clean()[~FRAME.isin([4, 5])])
    assert scene.step[scene.agent == 0].tolist() == [0, 1, 2, 3, 6, 7, 8, 9, 10, 11]


def test_optional_columns(read):
    table = clean().assign(Heading=90.0, confidence=0.5, ego=clean()["agent"] == 2, weather="rain")
    table = table.assign(scene=np.where(FRAME < 6, "a", "b"), **{"class": "car"})
    first, second = read(edited(2, "Heading", "NA", table), heading_unit="deg", slices="weather")
    assert (first.name, second.name, second.ego, second.step.min()) == ("t.csv a", "t.csv b", 1, 0)
    np.testing.assert_allclose(first.heading_rad[:2], [np.nan, np.pi / 2])
    assert set(first.confidence) == {0.5}
    assert {name: set(rows) for name, rows in first.labels.items()} == {
        "class": {"car"},
        "weather": {"rain"},
    }
    assert read(clean().assign(ego="AV"), columns={"ego": None})[0].ego is None


@pytest.mark.parametrize(
    ("table", "options"),
    [(clean(), {"recorded_hz": 30}), (clean().assign(time=(FRAME / 29.97).round(2)), {})],
)
def test_a_lower_rate_subsamples(read, table, options):
    [scene] = read(table, **options)
    assert scene.step[:5].tolist() == [0, 1, 2, 3, 0]
    assert scene.position_m[:4, 0].tolist() == [1001.25, 1007.25, 1013.25, 1019.25]


def test_globs_and_splits(tmp_path):
    for name in ("a", "b"):
        (tmp_path / f"{name}.csv").write_text(csv())
    both = dataset(test=[tmp_path / "*.csv", tmp_path / "a.csv"])
    assert both.splits() == ("test",)
    assert [scene.name for scene in both.read("all", "test")] == ["a.csv", "b.csv"]
    with pytest.raises(UserError, match=r"a\.csv is in both `train` and `test`"):
        dataset(train=tmp_path / "a.csv", test=tmp_path / "*.csv").files()
    with pytest.raises(ValidationError, match="give the files to score"):
        dataset(train=tmp_path / "a.csv")


def frames_by_split(tracks):
    return {
        split: [(s.position_m[s.agent == 0, 0] - 1001.25) // 2 for s in tracks.read("all", split)]
        for split in tracks.splits()
    }


def test_one_recording_is_cut_in_time(tmp_path):
    (tmp_path / "t.csv").write_text(csv(clean(100)))
    parts = frames_by_split(dataset(recordings=tmp_path / "t.csv"))
    assert {split: frames.tolist() for split, [frames] in parts.items()} == {
        "train": list(range(70)),
        "val": list(range(70, 85)),
        "test": list(range(85, 100)),
    }


def test_short_scenes_are_dealt_whole(tmp_path):
    table = clean(120)
    (tmp_path / "t.csv").write_text(csv(table.assign(scene=table["frame"] // 6)))
    parts = frames_by_split(dataset(recordings=tmp_path / "t.csv"))
    assert [len(scenes) for scenes in parts.values()] == [14, 3, 3]
    assert sorted(np.concatenate([f for part in parts.values() for f in part])) == list(range(120))


def two_clips(second_from, shift_m=0.0):
    table = clean().assign(y=clean()["agent"] * 4.0, length=4.5, width=1.8)
    second = table[second_from <= FRAME].assign(scene="b", agent=lambda t: 50 - t["agent"])
    return pd.concat([table[FRAME < 7].assign(scene="a"), second.assign(y=second["y"] + shift_m)])


@pytest.mark.parametrize("second_from", [4, 7], ids=["overlapping", "meeting"])
def test_clips_are_joined_by_their_boxes(read, second_from):
    [scene] = read(two_clips(second_from, shift_m=0.3), join_clips=True)
    for agent in range(3):
        assert sorted(scene.step[scene.agent == agent]) == list(range(12))
        assert np.ptp(scene.position_m[scene.agent == agent, 1]) == pytest.approx(0.3)
    assert (len(scene.step), scene.labels) == (36, {})


def test_boxes_that_overlap_too_little_or_lie_too_far_stay_apart(read):
    assert len(read(two_clips(4, shift_m=0.7), join_clips=True)) == 2
    lorries = two_clips(4).assign(length=18)
    lorries.loc[lorries["scene"] == "b", "x"] += 2.1
    assert len(read(lorries[lorries["frame"] < 7], join_clips=True)) == 2
    with pytest.raises(UserError, match="start at the same instant"):
        read(two_clips(0), join_clips=True)


def test_a_glob_passes_over_hidden_copies_and_a_folder_is_no_file(tmp_path):
    (tmp_path / ".ipynb_checkpoints").mkdir()
    for name in ("a.csv", "._a.csv", ".ipynb_checkpoints/a-checkpoint.csv"):
        (tmp_path / name).write_text(csv())
    assert dataset(test=tmp_path / "**" / "*.csv").files() == [tmp_path / "a.csv"]
    with pytest.raises(UserError, match="is a folder"):
        dataset(test=tmp_path).files()


def test_a_simulators_tracks_can_say_so():
    assert dataset(test="t.csv").data_source == "real"
    assert dataset(test="t.csv", simulated=True).data_source == "simulated"


@pytest.mark.parametrize("rows", [[20], [14, 20]], ids=["to the end", "to the next quote"])
def test_a_stray_quote_swallows_no_rows(read, rows):
    text = csv(clean().assign(note=np.where(clean().index.isin(rows), "QUOTE", "")))
    with pytest.raises(UserError, match=f"row {rows[0] + 2} opens a quote"):
        read(text.replace("QUOTE", '"odd'))


@pytest.mark.parametrize("hz", [12.5, 4.5])
def test_a_second_scene_at_another_rate_is_refused(read, hz):
    long, short = clean(1000), clean(20)
    table = pd.concat(
        [
            long.assign(scene="a", time=long["frame"] / 10),
            short.assign(scene="b", time=short["frame"] / hz),
        ]
    )
    for columns in ({}, {"frame": None}):
        with pytest.raises(UserError, match=f"row 3002: scene 'b' comes at {hz} Hz"):
            read(table, columns=columns)


def test_a_clock_that_runs_a_little_slow_splits_no_track(read):
    table = clean(400)
    [scene] = read(
        table.assign(time=table["frame"] / 9.9 + table["agent"] / 1000), columns={"frame": None}
    )
    assert scene.step.tolist() == list(range(400)) * 3


def test_a_stated_rate_that_may_be_the_videos_is_refused(read):
    every_third = clean().assign(frame=FRAME * 3)
    with pytest.raises(UserError, match="`recorded_hz: 10`"):
        read(every_third, recorded_hz=30)
    assert read(every_third, recorded_hz=30, frame_step=3)[0].step.max() == 3
    with pytest.raises(UserError, match="`recorded_hz` is 30, and the times give 10 Hz"):
        read(every_third.assign(time=FRAME / 10), recorded_hz=30)
    assert read(clean().assign(time=FRAME // 10), recorded_hz=10)[0].step.max() == 11


def test_a_column_that_may_name_the_scene_is_not_passed_over(read):
    table = clean().assign(scene_id=clean()["agent"])
    with pytest.raises(UserError, match=r"row 14: scene_id .*`columns: \{scene: scene_id\}`"):
        read(table)
    assert len(read(table, columns={"scene": "scene_id"})) == 3
    assert len(read(table, columns={"scene": None})) == 1
    assert len(read(table, slices="scene_id")) == 1


def test_degrees_are_not_taken_for_metres(read):
    along_the_road = clean().rename(columns={"x": "Lon", "y": "Lat"})
    assert read(along_the_road, columns={"x": "lon", "y": "lat"})
    with pytest.raises(UserError, match=r"Lon is '11\.01.*in degrees"):
        read(along_the_road.assign(Lon=11 + clean()["x"] / 7e4), columns={"x": "lon", "y": "lat"})

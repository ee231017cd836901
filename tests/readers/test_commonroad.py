import numpy as np
import pytest

from bench.data.commonroad.dataset import CommonRoad
from bench.data.scene import Light, RoadKind
from bench.errors import UserError


def write_scenario(path, vehicles=(), first=0, steps=70, step_s=0.1, origin_m=0):
    """A cut of a recording in which each vehicle, given by a seed, always drives the same way."""
    obstacles = ""
    for number, seed in enumerate(vehicles):
        speed = np.random.default_rng(seed).uniform(5, 15, 200)
        x = speed.cumsum() / 10 - origin_m
        states = [
            f"<position><point><x>{x[first + step]:.4f}</x><y>{seed * 4}</y></point></position>"
            f"<time><exact>{step}</exact></time>"
            f"<velocity><exact>{speed[first + step]:.4f}</exact></velocity>"
            for step in range(steps)
        ]
        obstacles += (
            f'<dynamicObstacle id="{first + number}"><type>car</type><initialState>{states[0]}'
            f"</initialState><trajectory><state>{'</state><state>'.join(states[1:])}</state>"
            "</trajectory></dynamicObstacle>"
        )
    path.write_text(f'<commonRoad timeStepSize="{step_s}">{obstacles}</commonRoad>')


def read(folder, split="test", **options):
    return list(CommonRoad(name="commonroad", path=folder, **options).read("all", split))


def test_2020a_with_signal_cycles(shared_data):
    folder = shared_data / "commonroad-2020a"
    assert CommonRoad(name="commonroad", path=folder).splits() == ("test",)
    lanker, peach, highway = read(folder)
    assert highway.signals is None
    assert {line.kind for line in lanker.road} == set(RoadKind)
    assert (len(set(peach.agent)), peach.signals.light.shape) == (9, (61, 13))
    # The first lanelet runs south. Its light has 400 steps of green, 30 of yellow and 570 of red,
    # from step 590, so it turns red at step 20.
    assert peach.signals.light[:, 0].tolist() == [Light.YELLOW] * 20 + [Light.RED] * 41
    assert np.sin(peach.signals.heading_rad[0]) < -0.99


def test_overlapping_cuts_give_each_window_once(tmp_path):
    write_scenario(tmp_path / "a.xml", [1, 2])
    write_scenario(tmp_path / "b.xml", [2, 3], first=13, origin_m=40)
    write_scenario(tmp_path / "empty.xml")
    a, b, _ = read(tmp_path, stride=1)
    assert len({*a.identity, *b.identity}) == 3
    assert a.identity[-1] == b.identity[0]
    assert a.target.sum() + b.target.sum() == 21 + (21 + 13) + 21
    clocks = np.append(
        *(s.step[s.target] + at for s, at in zip(read(tmp_path)[:2], (0, 13), strict=True))
    )
    assert len(set(clocks % 5)) == 1


def test_a_larger_folder_is_split_by_group(tmp_path):
    for number in range(10):
        write_scenario(tmp_path / f"ZAM_Test-{number}.xml", [number // 2], first=number % 2)
    splits = [read(tmp_path, split) for split in ("train", "val", "test")]
    assert [len(scenes) for scenes in splits] == [6, 2, 2]
    assert [len({scene.position_m[0, 1] for scene in scenes}) for scenes in splits] == [3, 1, 1]


@pytest.mark.parametrize(
    ("head", "source"),
    [
        (' benchmarkID="USA_US101-1_1_T-1" tags="highway">', "real"),
        (' tags="urban simulated">', "simulated"),
        ("><scenarioTags><simulated/></scenarioTags>", "simulated"),
        (' benchmarkID="ZAM_Over-1_1">', "simulated"),
    ],
)
def test_generated_scenarios_are_marked_simulated(tmp_path, head, source):
    write_scenario(tmp_path / "a.xml", [1])
    (tmp_path / "b.xml").write_text(f'<commonRoad timeStepSize="0.1"{head}</commonRoad>')
    assert CommonRoad(name="commonroad", path=tmp_path).data_source == source
    assert CommonRoad(name="commonroad", path=tmp_path, simulated=False).data_source == "real"


def test_bad_files_are_named(tmp_path):
    with pytest.raises(UserError, match="holds no CommonRoad scenarios"):
        read(tmp_path)
    write_scenario(tmp_path / "a.xml", [1], step_s=0.04)
    with pytest.raises(UserError, match=r"a\.xml: hz is 10, which does not divide .* 25 Hz"):
        read(tmp_path)
    assert read(tmp_path, hz=5)[0].step.max() == 13
    (tmp_path / "b.xml").write_text("<commonRoad")
    with pytest.raises(UserError, match=r"b\.xml is not a readable CommonRoad scenario"):
        read(tmp_path)

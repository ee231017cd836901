import numpy as np
import pytest
from pydantic import ValidationError

from bench.data.eth_ucy import EthUcy, replayed
from bench.data.scene import Scene
from tests.trajectories.scenes import HISTORY, WHOLE_SCENE, constant_velocity, prepared


@pytest.fixture(autouse=True)
def _found(shared_data, monkeypatch):
    monkeypatch.setenv("BENCH_DATA", str(shared_data))


@pytest.mark.parametrize(
    ("fold", "min_targets", "needs", "samples", "ade", "fde"),
    [
        ("eth", 2, HISTORY, 181, 0.9954, 2.2344),
        ("hotel", 2, HISTORY, 1053, 0.3227, 0.6169),
        ("univ", 2, HISTORY, 24334, 0.5242, 1.1651),
        ("zara1", 2, HISTORY, 2253, 0.4313, 0.9604),
        ("zara2", 2, HISTORY, 5833, 0.3257, 0.7285),
        ("eth", 2, WHOLE_SCENE, 181, 0.9954, 2.2344),
        ("eth", 1, HISTORY, 364, 1.0755, 2.2819),
    ],
)
def test_constant_velocity_gives_the_known_figures(
    tmp_path, fold, min_targets, needs, samples, ade, fde
):
    split = prepared(EthUcy(name="eth-ucy", min_targets=min_targets), tmp_path, fold=fold)
    columns = split.score(needs, constant_velocity(split, needs)).columns
    assert columns["scored_samples"] == split.facts()["samples"] == samples
    assert (columns["ade"], columns["fde"]) == pytest.approx((ade, fde), abs=6e-5)
    assert columns["ade_lo"] < ade < columns["ade_hi"]


def test_a_fold_trains_and_validates_on_the_other_recordings_cut_in_time():
    dataset = EthUcy(name="eth-ucy")
    train, val, test = (
        {scene.name: scene for scene in dataset.read("univ", split)}
        for split in ("train", "val", "test")
    )
    assert set(test) == {"students001", "students003"}
    assert len(train) == 6 and set(train) == set(val) and not set(train) & set(test)
    assert len(train["biwi_eth"].step) + len(val["biwi_eth"].step) == 5492
    assert len(set(train["biwi_eth"].step)) == int(0.8 * 876)


def test_only_the_training_split_is_replayed():
    dataset = EthUcy(name="eth-ucy", replay_speeds=[1.5, 2])
    scenes = {split: len(list(dataset.read("univ", split))) for split in ("train", "val", "test")}
    assert scenes == {"train": 18, "val": 6, "test": 2}
    with pytest.raises(ValidationError, match="greater than 1"):
        EthUcy(name="eth-ucy", replay_speeds=0.5)


def test_a_replay_interpolates_within_an_agent_and_never_over_a_gap():
    agent = np.array([7, 7, 7, 7, 7, 7, 7, 8, 8, 8])
    step = np.array([0, 1, 2, 3, 4, 6, 7, 8, 9, 10])
    position_m = np.c_[step**2, agent].astype(float)
    fast = replayed(Scene("walk", agent[::-1], step[::-1], position_m[::-1]), 1.5)
    assert fast.step.tolist() == [0, 1, 2, 4, 6]
    assert fast.agent.tolist() == [7, 7, 7, 7, 8]
    assert fast.position_m.tolist() == [[0, 7], [2.5, 7], [9, 7], [36, 7], [81, 8]]


def test_another_rate_is_refused():
    with pytest.raises(ValidationError, match=r"at 2\.5 Hz"):
        EthUcy(name="eth-ucy", hz=10)

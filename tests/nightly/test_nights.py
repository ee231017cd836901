import shutil

import pytest

from bench.errors import UserError
from bench.nightly.night import accept
from tests.nightly.stage import failed, model


def verdicts(night):
    return [
        (f.verdict, f.point[0], f.against.rpartition(" ")[0]) for f in night.comparison.findings
    ]


def test_slow_drift_is_caught_by_the_baseline(tonight):
    first, second, third = (tonight([model(extra_ms=0.035 * step)]) for step in range(3))
    assert set(first.baseline.values()) == set(third.baseline.values()) == {first.name}
    assert verdicts(second) == []
    assert verdicts(third) == [("regressed", "net", "baseline")]


def test_a_lost_gain_is_caught_by_the_last_good_night(tonight):
    *_, last = (tonight([model(extra_ms=extra)]) for extra in (0, -0.2, 0))
    assert verdicts(last) == [("regressed", "net", "last good night")]


def test_a_regression_alarms_until_it_is_accepted(tonight, history):
    first = tonight([model(), model("other")])
    slower = [model(extra_ms=0.2), model("other")]
    for _ in range(2):
        night = tonight(slower)
        assert verdicts(night) == [("regressed", "net", "baseline")]
        assert sorted(night.good.values()) == [first.name, night.name]
    with pytest.raises(UserError, match="Did you mean 'net'"):
        accept(history, ["nett"], "")
    accepted = accept(history, ["net"], "A wider encoder")
    assert accepted.comparison.findings[0].reason.startswith("A wider encoder.")
    assert sorted(accepted.baseline.values()) == [first.name, night.name]
    assert "No regression" in (history.folder / "summary.md").read_text()
    assert verdicts(tonight(slower)) == []


def test_a_case_pins_itself_on_the_first_night_that_it_runs(tonight, history):
    assert tonight([failed()]).baseline == {}
    with pytest.raises(UserError, match="failed case cannot be accepted"):
        accept(history, ["all"], "")
    second = tonight([model()])
    assert list(second.baseline.values()) == [second.name]
    for _ in range(2):
        [finding] = tonight([failed()]).comparison.findings
        assert finding.reason == "It ran, and now fails: out of memory"


def test_a_vanished_case_is_told_until_it_is_accepted(tonight, history):
    tonight([model(), model("gone")])
    for _ in range(2):
        assert verdicts(tonight([model()])) == [("vanished", "gone", "baseline")]
    accept(history, ["gone"], "")
    assert verdicts(tonight([model()])) == []


def test_an_unconfirmed_night_does_not_become_the_reference(tonight, device):
    first = tonight([model()])
    device.error = UserError("no route")
    assert list(tonight([model(extra_ms=0.2)]).good.values()) == [first.name]


def test_after_a_change_of_protocol_nights_are_still_compared(tonight):
    tonight([model()])
    tonight([model()], measure={"rate_hz": 10})
    night = tonight([model(extra_ms=0.2)], measure={"rate_hz": 10})
    assert verdicts(night) == [
        ("regressed", "net", "last good night"),
        ("not comparable", "net", "baseline"),
    ]


def test_a_deleted_reference_is_told(tonight, history):
    shutil.rmtree(history.runs / tonight([model()]).name)
    assert verdicts(tonight([model()])) == [("not comparable", "net", "baseline")]
    accept(history, ["all"], "")
    assert verdicts(tonight([model()])) == []


def test_an_interrupted_night_is_carried_on(tonight, history, device):
    first = tonight([model()])
    page = (history.folder / "history.html").read_bytes()
    device.error = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        tonight([model(extra_ms=0.2)])
    assert history.names() == [first.name]
    assert (history.folder / "history.html").read_bytes() == page
    device.error = None
    assert tonight([model(extra_ms=0.2)]).comparison.alarms
    assert sorted(path.name for path in history.runs.iterdir()) == history.names()


def test_two_nights_do_not_run_at_once(tonight, history):
    with history.held(), pytest.raises(UserError, match="another night is running"):
        tonight([model()])


def test_runs_share_their_files_and_are_deleted_only_when_asked(tonight, history):
    names = [tonight([model()]).name for _ in range(3)]
    files = list(history.runs.glob("*/files/*/content.json"))
    assert (len(files), len({path.stat().st_ino for path in files})) == (6, 2)
    names.append(tonight([model()], keep=2).name)
    assert sorted(path.name for path in history.runs.iterdir()) == [names[0], *names[2:]]
    assert history.names() == names


def test_a_damaged_night_is_named(tonight, history):
    path = history.folder / "nights" / f"{tonight([model()]).name}.json"
    path.write_text("{")
    with pytest.raises(UserError, match=f"{path.name} is damaged"):
        tonight([model()])


def test_a_night_on_which_nothing_runs_is_not_good(tonight, history):
    unsupported = failed(status="unsupported", error="no tensorrt")
    night = tonight([unsupported])
    assert night.comparison.state == "doubt"
    assert "No case ran: no tensorrt" in (history.folder / "summary.md").read_text()
    assert verdicts(tonight([unsupported, model("other")])) == [("new", "other", "")]


def test_the_reason_for_accepting_a_gain_is_kept(tonight, history):
    tonight([model()])
    tonight([model(extra_ms=-0.2)])
    accept(history, ["net"], "A narrower encoder")
    [finding] = history.latest().comparison.findings
    assert finding.reason.startswith("A narrower encoder. It was improved.")


def seeds(*errors, **columns):
    return [model(seed=seed, ade=ade, weights=ade, **columns) for seed, ade in enumerate(errors)]


def test_seeds_that_were_added_later_are_judged_with_the_first(tonight):
    tonight(seeds(1.0))
    tonight(seeds(1.0, 1.1, 0.9))
    unlucky_first_seed = tonight(seeds(1.1, 0.9, 1.0))
    assert not unlucky_first_seed.comparison.alarms
    assert verdicts(tonight(seeds(1.3, 1.4, 1.2))) == [("regressed", "net", "last good night")]


def test_a_point_whose_seeds_have_different_baselines_is_told_once(tonight):
    first = tonight(seeds(1.0))
    second = tonight(seeds(1.0, 1.0))
    night = tonight(seeds(1.0, 1.0, extra_ms=0.2))
    assert verdicts(night) == [("regressed", "net", "last good night")]
    assert set(night.good.values()) == {second.name}
    assert set(night.baseline.values()) == {first.name, second.name}


def test_one_seed_that_fails_for_a_night_is_not_judged_apart_afterwards(tonight):
    tonight(seeds(1.0, 1.1, 0.9))
    night = tonight([failed(), *seeds(1.0, 1.1, 0.9)[1:]])
    assert len(set(night.good.values())) == 1
    assert verdicts(tonight(seeds(1.1, 0.9, 1.0))) == []

"""Whatever is wrong with a suite is said before any work, with the place and a way out."""

import os
import subprocess
import sys

import pytest

from bench.config.load import load_profile, read_suite
from bench.errors import UserError
from bench.plan.plan import make_plan
from tests.run.suites import bench

GOOD = """\
dataset: {name: eth-ucy, folds: [zara1]}
models:
  - model: edgevtp
    sweep: {depth: [1, 2]}
"""


def plan_of(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "suite.yaml"
    path.write_bytes(text.encode(encoding))
    return make_plan(read_suite(str(path)))


@pytest.mark.parametrize(
    ("text", "place", "nearest"),
    [
        (GOOD + "precisons: [fp32]\n", ":5:1: precisons:", "precisions"),
        (GOOD.replace("depth", "dpeth"), ":4:13: models[0].sweep.dpeth:", "depth"),
        (GOOD.replace("edgevtp", "edgevpt"), ":3:5: models[0].model:", "edgevtp"),
        (GOOD + "profiles: [jetson-orin-xn]\n", ":5:12: profiles[0]:", "jetson-orin-nx"),
    ],
)
def test_the_command_exits_2_and_writes_nothing(tmp_path, text, place, nearest):
    (tmp_path / "suite.yaml").write_text(text)
    command = [sys.executable, "-m", "bench", "run", "suite.yaml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith(f"error: suite.yaml{place}")
    assert done.stderr.endswith(f"Did you mean '{nearest}'?\n")
    assert [path.name for path in tmp_path.iterdir()] == ["suite.yaml"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD.replace("eth-ucy", "ethucy"), "dataset.name: unknown dataset.*'eth-ucy'"),
        (GOOD.replace("zara1", "zara"), r"dataset.folds\[0\]: unknown fold"),
        (GOOD.replace("folds", "fold"), "dataset.fold: unknown key.*'folds'"),
        (GOOD + "    params: {widht: 8}\n", "params.widht: unknown argument.*'width'"),
        (GOOD + "    params: {activation: rleu}\n", "unknown activation 'rleu'.*'relu'"),
        (GOOD.replace("depth", "steps"), "Did you mean 'train.steps'"),
        (GOOD.replace("depth", "train.distill"), "train.distill: unknown value '1'"),
        (GOOD + "train: {stpes: 1}\n", "train.stpes: unknown key.*'steps'"),
        (GOOD + "train: {steps: 0}\n", "train.steps: .*greater than 0; found 0"),
        (GOOD + "precisions: [INT8]\n", "Did you mean 'int8'"),
        (GOOD + "batch: [0]\n", "`scene` or a whole number"),
        (GOOD + "objective: minade\n", "Did you mean 'min_ade'"),
        (GOOD + "objective: [ade, fde]\n", "a task has one objective"),
        (GOOD + "    train: {seeds: []}\n", "train.seeds: give at least one value"),
        (GOOD + "    params: {width: [{2: 4}]}\n", "params.width: the key 2 would reach"),
        (GOOD + "objective: lane_f1\n", "unknown score 'lane_f1'"),
        (GOOD + "budget: {latency_p99: {max: 5}}\n", "Did you mean 'latency_p99_ms'"),
        (GOOD + "budget: {cpu: {flop: {max: 5}}}\n", "budget.cpu.flop: .*'flops'"),
        (GOOD + "budget: {macs: {min: 2, max: 1}}\n", "`min` is above `max`"),
        (GOOD + "exclude: [{dept: 1}]\n", "Did you mean 'depth'"),
        (GOOD + "exclude: [{depth: 3}]\n", "unknown depth '3'"),
        (GOOD + "exclude: [{profile: jetson-nanno}]\n", "Did you mean 'jetson-nano'"),
        (GOOD + "exclude: [{batch: sceen}]\n", "Did you mean 'scene'"),
        (GOOD.replace("depth", "train.steps") + "    weights: random\n", "would change nothing"),
        (GOOD + "exclude: [{depth: [1, 2]}]\n", "every case is excluded"),
        (GOOD + "    weights: w{dpeth}.pt\n", "unknown placeholder 'dpeth'"),
        (GOOD + "    weights: w{depth}.pt\n", "weights: there is no file .*w1.pt"),
        (GOOD + "    baseline: true\n", "only one variant can be the baseline"),
        (GOOD + GOOD.partition("models:\n")[2], "two variants are called.*`label`"),
        (GOOD.replace("[1, 2]", "[1, 1]"), "1 is listed twice"),
        (GOOD.replace("[1, 2]", "[]"), "at least one value"),
        (GOOD + "dataset: simulated\n", ":5:1: 'dataset' is set twice"),
        (GOOD.replace("    sweep", "\tsweep"), ":4:1: not valid YAML.*not tabs"),
        ("models: [edgevtp]\n", "with no `dataset`, give `inputs`"),
        ("dataset: simulated\n", "models: this key is required"),
        ("", "expected lines of `key: value`"),
        ("a: &a [*a]\n", "an alias holds itself"),
    ],
)
def test_mistake(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        plan_of(tmp_path, text)


def test_limits(tmp_path):
    laughs = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12))
    with pytest.raises(UserError, match="aliases expand"):
        plan_of(tmp_path, "a0: &a0 [0]\n" + laughs)
    with pytest.raises(UserError, match="limit of 256 KiB"):
        plan_of(tmp_path, GOOD + "#" * 300_000)
    axes = ", ".join(f"{axis}: {list(range(1, 1001))}" for axis in ("depth", "width", "modes"))
    with pytest.raises(UserError, match="1,000,000,000 cases"):
        plan_of(tmp_path, GOOD.replace("depth: [1, 2]", axes))
    huge = "models: [{model: edgevtp, inputs: {history: [1, 100000, 100000]}}]"
    with pytest.raises(UserError, match="the limit is 1 GiB"):
        plan_of(tmp_path, huge)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (GOOD, "utf-8-sig"),
        (GOOD, "utf-16"),
        (GOOD.replace("\n", "\r\n"), "utf-8"),
        ("---\n" + GOOD.replace("[zara1]", "zara1") + "profiles: cpu\nprecisions: fp32\n", "utf-8"),
        (GOOD.replace("[1, 2]", "[01, 02]"), "utf-8"),
    ],
)
def test_other_ways_to_save_or_type_a_suite_give_the_same_cases(tmp_path, text, encoding):
    expected = [case.id for case in plan_of(tmp_path, GOOD).cases]
    assert [case.id for case in plan_of(tmp_path, text, encoding).cases] == expected


def test_exponents_and_leading_zeros_are_numbers(tmp_path):
    (tmp_path / "m.py").write_text("def make(rate): ...")
    text = "models: [{model: 'm.py:make', params: {rate: [1e-3, 07, 08]}, inputs: {x: [1]}}]"
    assert plan_of(tmp_path, text).variants[0].params == {"rate": [0.001, 7, 8]}


def test_a_profile_extends_another(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: jetson-orin-nx\nhost: orin-07\nthreads: 3\n")
    profile = load_profile(str(tmp_path / "mine.yaml"))
    assert (profile.name, profile.host, profile.threads) == ("mine", "orin-07", 3)
    assert profile.runtimes == ("tensorrt",)
    (tmp_path / "a.yaml").write_text("extends: b.yaml")
    (tmp_path / "b.yaml").write_text("extends: a.yaml")
    with pytest.raises(UserError, match=r"b.yaml:1:1: extends: 'a.yaml' extends itself"):
        load_profile(str(tmp_path / "a.yaml"))


def test_a_label_that_the_locale_cannot_spell(tmp_path):
    (tmp_path / "s.yaml").write_text(GOOD + "    label: café\n", encoding="utf-8")
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert r"caf\xe9" in bench(tmp_path, "run", "s.yaml", "--dry-run", env=ascii_only).stdout


def test_measure_does_not_drop_a_dataset_for_inputs(tmp_path):
    flags = ["--dataset=simulated", "--input=history=1,8,2"]
    assert "not both" in bench(tmp_path, "measure", "edgevtp", *flags, status=2).stderr

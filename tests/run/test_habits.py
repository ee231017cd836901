"""Models and adapters as engineers write them give the right figure, or none."""

import json

import pytest

from bench import run_suite
from bench.build.sources import weights_key
from bench.config.document import Document
from bench.plan.plan import make_plan
from tests.run.suites import NET, bench, write, write_suite

pytestmark = pytest.mark.xdist_group("habits")

# Each is constant velocity, which is the independent figure for them all.
MODELS = """
import random
from pathlib import Path
import numpy as np, torch

def extend(history):
    return (history[:, -1:] - history[:, -2:-1]) * torch.arange(1.0, 16)[:, None]

class Plain(torch.nn.Module):
    def forward(self, history):
        return extend(history)

class WithGain(torch.nn.Module):
    def forward(self, history, gain=0.5):
        return extend(history) * gain

class TwoStage(torch.nn.Module):
    def forward(self, history):
        return {"proposal": extend(history) / 2, "refined": extend(history)}

class InPlace(torch.nn.Module):
    def forward(self, history):
        history /= 10
        return extend(history) * 10

class FreezesNorms(Plain):
    def train(self, mode=True):
        super().train(mode)

class SwitchesInEval(torch.nn.Module):
    gain = 0.5

    def eval(self):
        self.gain = 1.0
        return super().eval()

    def forward(self, history):
        return extend(history) * self.gain

class ImportsLate(torch.nn.Module):
    def forward(self, history):
        from constants import ONE
        return extend(history) * ONE

class ReadsInPrepare(Plain):
    def prepare(self, batches):
        Path("gain.txt").read_text()

class Configured(torch.nn.Module):
    def __init__(self, config):
        super().__init__()
        self.gain = float(Path(config["path"]).read_text())

    def forward(self, history):
        return extend(history) * self.gain

class Draws(Plain):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor(np.random.rand(), dtype=torch.float32))

    def loss(self, inputs, targets):
        return (self.weight - random.random() - np.random.rand()).square()

class LogsLosses(Draws):
    def loss(self, inputs, targets):
        return {"total": super().loss(inputs, targets)}
"""
ADAPTERS = """
from pathlib import Path

class Same:
    def prepare(self, history):
        return {"history": history}

class KeepsScale:
    scale = 1.0

    def prepare(self, history):
        self.scale = history.abs().amax((1, 2), keepdim=True) + 1
        history /= self.scale
        return {"history": history}

    def decode(self, outputs, inputs):
        assert inputs["history"].abs().amax().add(1) == self.scale.max()
        return outputs * self.scale

class GivesNumber:
    def prepare(self, history):
        return {"history": history, "gain": 1.0}

class ReadsGain:
    def __init__(self):
        self.gain = float(Path("gain.txt").read_text())

    def prepare(self, history):
        return {"history": history * self.gain}
"""


def entry(label, model, adapter=None, **keys):
    adapted = {"adapter": f"adapters.py:{adapter}"} if adapter else {}
    return {"label": label, "model": f"nets.py:{model}", **adapted, **keys}


def run(folder, models, out):
    suite = write_suite(folder, models, measure={"passes": "accuracy"}, train={"steps": 3})
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return run_suite(suite, out=out, quiet=True).set_index("variant")


def readers(folder):
    return [
        entry("listed", "Plain", "ReadsGain", files=["gain.txt"]),
        entry("named", "Configured", params={"config": {"path": str(folder / "gain.txt")}}),
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("habits")
    files = {"nets.py": MODELS, "adapters.py": ADAPTERS, "constants.py": "ONE = 1"}
    write(folder, files | {"gain.txt": "1"})
    return folder


@pytest.fixture(scope="module")
def results(folder):
    models = [
        entry("scale", "Plain", "KeepsScale"),
        entry("in place", "InPlace"),
        entry("frozen", "FreezesNorms"),
        entry("eval", "SwitchesInEval"),
        entry("late", "ImportsLate", "Same"),
        entry("number", "WithGain", "GivesNumber"),
        entry("two", "TwoStage"),
        entry("unlisted", "Plain", "ReadsGain"),
        entry("unlisted in prepare", "ReadsInPrepare"),
        entry("dict loss", "LogsLosses"),
        entry("draws", "Draws", runtimes="torch"),
        entry("draws again", "Draws", runtimes="torch", train={"input_noise_m": 0.1}),
    ]
    return run(folder, models + readers(folder), "out")


@pytest.mark.parametrize("name", ["scale", "in place", "frozen", "eval", "late", "listed", "named"])
def test_it_scores_as_constant_velocity(results, name):
    assert results["status"][name] == "ok", results["error"][name]
    assert results["ade"][name] == pytest.approx(results["ade"]["constant-velocity"], rel=1e-5)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("number", "gave 'gain' as float"),
        ("two", "'proposal' and 'refined' have the same shape"),
        ("unlisted", "under the model's `files`"),
        ("unlisted in prepare", "under the model's `files`"),
        ("dict loss", "one number, not dict"),
    ],
)
def test_it_fails_with_the_cause(results, name, cause):
    assert cause in str(results["error"][name])


def test_every_source_of_random_numbers_follows_the_seed(folder, results):
    details = json.loads((folder / "out/details.json").read_text())
    first, second = (details[results["case"][name]] for name in ("draws", "draws again"))
    assert first["training"]["curve"] == second["training"]["curve"]


def test_an_edit_to_a_file_that_is_read_is_seen(folder, results):
    (folder / "gain.txt").write_text("0")
    ade = run(folder, readers(folder), "edited")["ade"]
    assert ade["listed"] == ade["named"] > 2 * ade["constant-velocity"]


def test_the_adapter_ships_with_the_file_that_needs_it(folder, results):
    bench(folder, "export", "out", "listed", "--out", "ship")
    assert (folder / "ship/adapter/source/adapters.py").read_text() == ADAPTERS
    assert (folder / "ship/adapter/source/gain.txt").read_text() == "1"


def test_weights_tuned_for_other_float_modules_are_other_weights(tmp_path):
    model = {"model": "edgevtp", "sweep": {"int8.float_modules": [["stem"], ["head"]]}}

    def keys(qat_steps):
        suite = {"dataset": "simulated", "models": [model], "train": {"qat_steps": qat_steps}}
        variants = make_plan(Document("suite", tmp_path, suite | {"precisions": "int8"})).variants
        return {weights_key(variant, "all", 0) for variant in variants if variant.is_trained}

    assert (len(keys(0)), len(keys(5))) == (1, 2)


def test_weights_are_refused_that_were_trained_on_what_is_now_a_test_file(tmp_path):
    for speed, name in enumerate(("train/a.csv", "train/b.csv", "test/c.csv"), 1):
        rows = "".join(f"{frame},{name[-5]},{speed * frame},0\n" for frame in range(8))
        write(tmp_path, {name: f"frame,agent,x,y\n{rows}", "net.py": NET})
    tracks = {"name": "tracks", "train": "train/*.csv", "test": "test/*.csv"}
    tracks |= {"hz": 2.5, "observed": 3, "future": 2}
    write_suite(tmp_path, ["net.py:Net"], dataset=tracks, train={"steps": 1})
    bench(tmp_path, "run", "suite.yaml", "--out", "trained")
    (tmp_path / "train/b.csv").rename(tmp_path / "test/b.csv")
    refused = bench(tmp_path, "run", "suite.yaml", "--weights-from", "trained", status=2)
    assert "holds no weights" in refused.stderr

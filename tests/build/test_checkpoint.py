import argparse
import os
from collections import defaultdict, deque
from pathlib import PurePosixPath

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from bench.build.steps.checkpoint import load_weights
from bench.errors import CaseError


def network(width=3):
    return nn.Sequential(nn.Linear(2, width), nn.BatchNorm1d(width))


def prefixed(state, prefix):
    return {prefix + name: value for name, value in state.items()}


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.makedirs, (self.path,)


class EasyDict(dict):
    def __init__(self, **items):
        super().__init__(items)
        vars(self).update(items)


def uncounted():
    return {name: value for name, value in network().state_dict().items() if "num_" not in name}


WAYS = {
    "plain": lambda state: state,
    "parallel": lambda state: prefixed(state, "module."),
    "compiled": lambda state: prefixed(state, "module._orig_mod."),
    "wrapped": lambda state: {"epoch": 3, "model_state_dict": state, "ema_decay": torch.ones(1)},
    "with settings and history": lambda state: {
        "model_state": state,
        "cfg": EasyDict(model=EasyDict(width=3)),
        "history": defaultdict(list, loss=[np.float64(1)]),
        "recent": deque([np.ones(2)]),
    },
    "lightning": lambda state: {
        "state_dict": {**prefixed(state, "net."), "loss.weight": torch.ones(2)},
        "hyper_parameters": {"args": argparse.Namespace(a=1), "root": PurePosixPath("data")},
        "optimizer_states": [{"state": {0: {"exp_avg": torch.ones(3, 2)}}}],
    },
}


@pytest.mark.parametrize("way", [*WAYS, "safetensors", "old format"])
def test_checkpoints_as_people_save_them(tmp_path, way):
    state, path = network().state_dict(), tmp_path / "weights.ckpt"
    if way == "safetensors":
        save_file(state, path := tmp_path / "weights.safetensors")
    elif way == "old format":
        torch.save(state, path, _use_new_zipfile_serialization=False)
    else:
        torch.save(WAYS[way](state), path)
    model = network()
    load_weights(model, path)
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)


def test_a_checkpoint_may_lack_batch_norms_counter(tmp_path):
    state, model = network().state_dict(), network()
    del state["1.num_batches_tracked"]
    torch.save(state, tmp_path / "old.pth")
    load_weights(model, tmp_path / "old.pth")
    assert model[0].weight.equal(state["0.weight"])


def test_pickled_code_is_not_run(tmp_path):
    saved = {"state_dict": network().state_dict(), "extra": Trap(str(tmp_path / "ran"))}
    torch.save(saved, tmp_path / "w.pt")
    with pytest.raises(CaseError, match="without running code"):
        load_weights(network(), tmp_path / "w.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (network(4).state_dict(), r"another shape: 0.weight \(\[4, 2\], the model has \[3, 2\]\)"),
        (network()[:1].state_dict(), "missing: 1.weight"),
        ({**network().state_dict(), "2.weight": torch.ones(1)}, "unexpected: 2.weight"),
        ({"model": network().state_dict(), "ema": network().state_dict()}, "twice.*model., ema."),
        ({"model": uncounted(), "ema": uncounted()}, "twice.*model., ema."),
        (network(), r"save `model.state_dict\(\)`|without running code"),
    ],
)
def test_a_mismatch_names_the_keys(tmp_path, saved, message):
    torch.save(saved, tmp_path / "w.pt")
    with pytest.raises(CaseError, match=message):
        load_weights(network(), tmp_path / "w.pt")

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from bench.build.steps.adapter import Adapter, needs_of
from bench.data.lanes.simulated import SimulatedLanes
from bench.device.flat_model import FlatModel, flatten, unflatten
from bench.errors import CaseError
from bench.tasks.catalog import task_for


def test_outputs_keep_their_places_after_one_that_is_no_tensor():
    path, spread = torch.zeros(1), torch.ones(1)
    assert unflatten(flatten((None, path, spread))) == (None, path, spread)


def test_an_onnx_files_outputs_come_by_name():
    class Own:
        def prepare(self):
            return {}

        def decode(self, outputs, inputs):
            return outputs["191"] + outputs["head.1"]

    outputs = {"191": np.ones(1), "head.1": np.ones(1)}
    assert Adapter(Own).decode_arrays(outputs, {}, nested=False) == [2]


def test_a_model_that_returns_no_tensor_is_told_so():
    with pytest.raises(TypeError, match="gave a SimpleNamespace"):
        FlatModel(SimpleNamespace, ["x"], by_keyword=True)(torch.ones(1))


@pytest.mark.parametrize("size", [160, (3, 96, 160)])
def test_an_input_size_that_is_no_pair_is_never_ignored(size):
    task = task_for(SimulatedLanes(name="simulated-lanes"))
    with pytest.raises(CaseError, match=r"must be \[width, height\]"):
        needs_of(SimpleNamespace(input_size=size), lambda image: image, task)

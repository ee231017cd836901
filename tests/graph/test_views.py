"""Export leaves a runtime no work that shapes or weights alone decide."""

import pytest
from torch import nn

from bench.graph.counts import count_graph
from tests.graph.exporting import Function, batches, export, operators, random_call


@pytest.mark.parametrize(
    ("function", "left"),
    [
        (lambda x: x.view(-1, x.shape[1] * x.shape[2]), {"Reshape": 1}),
        (lambda x: x.flatten(0, 1)[:, None].view(-1, 2, 12), {"Reshape": 1}),
        (lambda x: x.flatten(0, 1).view(-1, 4, 6), {}),
        (lambda x: x[:, None], {"Unsqueeze": 1}),
        (lambda x: x[:, :1].expand(-1, x.shape[1], -1), {"Slice": 1, "Expand": 1}),
    ],
)
def test_views_are_merged_and_fixed_sizes_folded(tmp_path, function, left):
    model = Function(lambda _, x: function(x.sin()).cos())
    path, _ = export(tmp_path, model, batches(4, 6), 13, "8.2")
    assert operators(path) == {"Sin": 1, "Cos": 1, **left}


def test_a_view_that_is_an_output_stays(tmp_path):
    model = Function(lambda _, x: x.sin().flatten(0, 1).view(-1, 4, 6))
    assert operators(export(tmp_path, model, batches(4, 6))[0]) == {"Sin": 1, "Reshape": 1}


def test_two_varying_axes_are_still_read_at_each_call(tmp_path):
    model = Function(lambda _, x: x.flatten(0, 1).sin().view(x.shape[0], x.shape[1], 2, 3))
    calls = [random_call(shape) for shape in ((2, 3, 6), (3, 2, 6), (1, 7, 6))]
    path, facts = export(tmp_path, model, calls)
    assert facts["exporter"] == "torchscript"
    assert "Shape" in operators(path)


def test_a_product_of_weights_is_no_part_of_a_call(tmp_path):
    model = Function(
        lambda self, x: x @ (self.first.weight @ self.second.weight),
        first=nn.Linear(8, 4),
        second=nn.Linear(5, 8),
    )
    path, _ = export(tmp_path, model, batches(4))
    assert operators(path) == {"MatMul": 1}
    assert count_graph(path, random_call((3, 4))).macs == 3 * 4 * 5

import numpy as np
import pytest

from bench.data.ordering import distinct, sort_order


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [("i1", 40, 0), ("i8", 1, 2**62), ("i8", 2**40, 0), ("f8", 0.5, 0)],
    ids=["narrow", "far from zero", "too wide to pack", "not whole"],
)
def test_the_order_is_lexsorts(dtype, scale, offset):
    columns = (np.random.default_rng(0).integers(-3, 4, (3, 500)) * scale + offset).astype(dtype)
    assert sort_order(*columns).tolist() == np.lexsort(columns[::-1]).tolist()


@pytest.mark.parametrize("steps", [[2, 0, 2, 0], [2**40, 5, 5], []])
def test_distinct_steps_whether_dense_or_sparse(steps):
    assert distinct(np.array(steps, np.int64)).tolist() == sorted(set(steps))

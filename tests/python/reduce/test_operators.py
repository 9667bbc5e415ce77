"""Reductions: the cases that random uses do not reach."""

import numpy as np
import pytest

from tests.python.operator_support import expect, result
from tests.support import Graph


@pytest.mark.parametrize(
    ("name", "value"),
    [("ReduceSum", 0), ("ReduceProd", 1), ("ReduceMax", -np.inf), ("ReduceMin", np.inf)],
)
def test_reducing_nothing(name, value):
    g = Graph()
    assert result(g, getattr(g, name)(g.input(2, 0), [1], keepdims=0)).tolist() == [value] * 2


def test_empty_integers_reduce_to_their_limits():
    for dtype in (np.int8, np.uint32, np.int64):
        expect([[np.iinfo(dtype).min]], "ReduceMax", np.zeros((2, 0), dtype))
        expect([[np.iinfo(dtype).max]], "ReduceMin", np.zeros((2, 0), dtype))

"""Reductions: the cases that random uses do not reach."""

import numpy as np
import pytest

from tests.python.operator_support import expect, result
from tests.support import ISAS, Graph, session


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


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(("name", "extreme"), [("ReduceMax", np.max), ("ReduceMin", np.min)])
def test_long_rows_of_doubles_with_nan_or_infinities(isa, name, extreme):
    """Row i has them from column i on. Opposite infinities add up to NaN, though neither is one."""
    g = Graph()
    x = g.rng.normal(size=(4, 70, 71))
    places = np.arange(70)
    x[1, places, places], x[2:, places, places], x[3, places, places + 1] = np.nan, np.inf, -np.inf
    model = g.model(getattr(g, name)(g.given(x), [2], keepdims=0))
    np.testing.assert_array_equal(session(model, isa=isa).run(g.feeds())[0], extreme(x, 2))

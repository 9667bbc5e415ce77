"""Pooling: the cases that random uses do not reach."""

import pytest

from tests.support import Graph, check


@pytest.mark.parametrize("name", ["MaxPool", "AveragePool"])
def test_a_window_may_overhang_a_small_input(name):
    g = Graph()
    y = getattr(g, name)(g.input(1, 2, "h", 4), kernel_shape=[3, 2], strides=[2, 2])
    check(g, y, g.Shape(y), sizes=[{"h": h} for h in (1, 2, 3, 6)])

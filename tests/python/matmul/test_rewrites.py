"""The rewrites of matrix products fire on what exporters write, and hold off on a near miss."""

import numpy as np
import pytest

from tests.python.operator_support import MICROSOFT, extremes
from tests.python.rewrite_support import TEXT
from tests.support import Graph, check


def test_product_fuses_although_its_shape_is_read():
    g = Graph()
    x = g.input("b", "s", 8)
    product = g.MatMul(x, g.weights(8, 8))
    y = g.Relu(g.Add(g.Add(product, g.random(8)), x))
    rows = g.Mul(g.size(product, 0), g.size(product, 1))
    assert check(g, g.Tanh(g.Reshape(y, g.Concat(rows, [-1], axis=0))), sizes=TEXT) == [
        "MatMul+Add+Add+Relu",
        "Tanh",
    ]


def test_scalar_times_vector_raises_the_rank():
    g = Graph()
    check(g, g.MatMul(g.Mul(g.input(), [2.0]), [[1.0, 2.0, 3.0]]))


def test_activation_in_another_type_is_left_alone():
    g = Graph()
    y = g.Relu(g.MatMul(g.input(2, 3, dtype=np.float64), np.eye(3)))
    assert check(g, y) == ["MatMul", "Relu"]


@pytest.mark.parametrize("kind", ["Gelu", "BiasGelu", "FastGelu", "FastGelu+", "QuickGelu"])
def test_gelus_join_the_product_before_them(kind):
    g = Graph()
    bias = [g.random(150)] if kind in ("BiasGelu", "FastGelu+") else []
    x = g.MatMul(extremes(g, 2, 3, 5), g.random(5, 150))
    assert len(check(g, getattr(g, kind.strip("+"))(x, *bias, **MICROSOFT))) == 1


@pytest.mark.parametrize("is_constant", [True, False])
def test_a_low_rank_update_is_folded_only_into_a_constant(is_constant):
    g = Graph()
    update = g.Mul(g.MatMul(g.weights(600, 4), g.weights(4, 600)), 0.5)
    weights = g.Add(g.weights(600, 600) if is_constant else g.input(600, 600), update)
    kernels = check(g, g.MatMul(g.input(1, 600), weights))
    assert (kernels == ["MatMul"]) == is_constant


@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 8), (33, 5, 65), (70, 130, 129), (32, 0, 64)])
def test_the_plain_product_at_the_edges_of_its_tiles(m, k, n):
    g = Graph()
    check(g, g.MatMul(g.input(2, 1, m, k), g.input(3, k, n)))

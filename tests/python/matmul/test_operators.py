"""Matrix products: the cases that random uses do not reach."""

import itertools

import numpy as np
import pytest

from tests.python.operator_support import (
    MICROSOFT,
    assert_refused,
    assert_same_values,
    data,
    pick,
    result,
    seeded,
    some,
)
from tests.support import ISAS, Graph, assert_close, check, session


def test_products_with_an_empty_axis():
    g = Graph()
    assert result(g, g.MatMul(g.input(2, 0), g.input(0, 3))).tolist() == [[0] * 3] * 2
    assert result(g, g.MatMul(g.input(0, 2), g.input(2))).shape == (0,)


def grouped(g, rows, picks, groups, depth, columns):
    """Gives the node's output, and what it should be."""
    x, weights, bias = (
        g.random(rows, depth),
        g.random(groups, depth, columns),
        g.random(groups, columns),
    )
    indices = g.rng.integers(0, groups, (rows, picks), pick(g, np.int32, np.int64))
    transposed, biased = pick(g, 0, 1), pick(g, 0, 1)
    stored = np.ascontiguousarray(weights.swapaxes(1, 2)) if transposed else weights
    inputs = [
        g.given(x),
        pick(g, stored, g.given(stored)),
        g.given(indices),
        bias if biased else "",
    ]
    expected = np.einsum("mk,mskn->msn", x, weights[indices]) + bias[indices] * biased
    return g.GroupedMatMul(*inputs, transB=transposed), expected


@pytest.mark.parametrize("isa", ISAS)
def test_grouped_matmul(isa):
    for g in seeded(30, 29):
        sizes = (
            pick(g, 0, 1, 9, 110),
            pick(g, 1, 2),
            pick(g, 1, 5),
            pick(g, 0, 3, 17),
            pick(g, 1, 70),
        )
        y, expected = grouped(g, *sizes)
        for one in (session(g.model(y), isa), session(g.model(y), plain=True)):
            assert_close(one.run(g.feeds()), [expected], source=(g.model(y), g.feeds()))


@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_that_names_no_group_is_refused(index):
    g = Graph(29)
    y = g.GroupedMatMul(data(g, 1, 2), g.weights(3, 2, 4), g.given([[index]]))
    assert_refused(g, y, f"index {index} is out of range for 3 groups")


def stored_shape(shape, swaps, rotates):
    *batch, rows, columns = [*shape[:-2], *shape[:-3:-1]] if swaps else shape
    return [rows, *batch, columns] if rotates else [*batch, rows, columns]


def test_fused_matmul():
    for g in seeded(40):
        batch = pick(g, [], [2], [2, 3])
        how = some(g, alpha=0.3, transA=1, transB=1)
        how |= some(g, transBatchA=1, transBatchB=1) if batch else {}
        a = stored_shape([*batch, 4, 5], "transA" in how, "transBatchA" in how)
        b = stored_shape([*batch, 5, 6], "transB" in how, "transBatchB" in how)
        y = g.FusedMatMul(data(g, *a), pick(g, data(g, *b), g.random(*b)), **how, **MICROSOFT)
        assert any(name.startswith("MatMul") for name in check(g, y))


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", {}),
        ("Softplus", {}),
        ("Elu", {"alpha": 0.5}),
        ("Selu", {"alpha": 0.5, "gamma": 2.0}),
        ("HardSigmoid", {"alpha": 0.3, "beta": 0.4}),
    ],
)
def test_fused_gemm(activation, parameters):
    g = Graph()
    how = {f"activation_{name}": value for name, value in parameters.items()}
    how |= {"alpha": 0.5, "beta": 2.0, "transA": 1, "transB": 1, "activation": activation}
    y = g.FusedGemm(data(g, 5, 3), g.weights(7, 5), g.random(7), **how, **MICROSOFT)
    assert "FusedGemm" not in check(g, y)


def test_an_unknown_activation_is_refused():
    g = Graph()
    y = g.FusedGemm(data(g, 2, 3), g.weights(3, 4), activation="Add", **MICROSOFT)
    assert_refused(g, y, "activation 'Add' is not supported")


@pytest.mark.parametrize("dtype", ["float64", "int32", "int64"])
def test_products_of_wide_types(dtype):
    shapes = [(2, 1, 19, 70), (70,), (300, 70)], [(3, 70, 261), (70,), (70, 5)]
    for left, right in [*itertools.product(*shapes), ((2, 0), (0, 3))]:
        g = Graph()
        a, b = (g.rng.integers(-(2**20), 2**20, shape).astype(dtype) for shape in (left, right))
        (got,) = session(g.model(g.MatMul(g.given(a), g.given(b))), threads=3).run(g.feeds())
        assert_same_values(got, np.asarray(a @ b))

"""The element-wise rewrites fire on what exporters write, and hold off on a near miss."""

import math

import numpy as np
import pytest

from tests.python.movement.test_rewrites import IMAGES
from tests.python.rewrite_support import TEXT, erf_gelu, linear
from tests.support import Graph, check, session


def tanh_gelu(g, x, cube, weight=0.044715):
    inner = g.Mul(math.sqrt(2 / math.pi), g.Add(x, g.Mul(cube, weight)))
    return g.Mul(g.Mul(x, 0.5), g.Add(1.0, g.Tanh(inner)))


def hard_swish(g, x, top=6.0):
    return g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, top)), 6.0)


@pytest.mark.parametrize(
    ("write", "fused"),
    [
        (erf_gelu, "+Gelu"),
        (lambda g, x: g.Mul(x, g.Mul(0.5, g.Add(1.0, g.Erf(g.Mul(x, 0.5**0.5))))), "+Gelu"),
        (lambda g, x: tanh_gelu(g, x, g.Pow(x, 3.0)), "+Gelu"),
        (lambda g, x: tanh_gelu(g, x, g.Mul(x, g.Mul(x, x))), "+Gelu"),
        (lambda g, x: g.Mul(x, g.Sigmoid(x)), "+Swish"),
        (lambda g, x: g.Mul(g.Sigmoid(g.Mul(x, 1.702)), x), "+Swish"),
        (lambda g, x: g.Mul(x, g.HardSigmoid(x, alpha=1 / 6)), "+HardSwish"),
        (hard_swish, "+HardSwish"),
        (lambda g, x: erf_gelu(g, x, root=1.41), ""),
        (lambda g, x: erf_gelu(g, x, one=1.001), ""),
        (lambda g, x: erf_gelu(g, x, one=[[[[1.0]]]]), ""),
        (lambda g, x: tanh_gelu(g, x, g.Pow(x, 3.0), weight=0.05), ""),
        (lambda g, x: tanh_gelu(g, x, g.Pow(x, 2.0)), ""),
        (lambda g, x: g.Mul(x, g.Sigmoid(g.Neg(x))), ""),
        (lambda g, x: g.Mul(x, g.HardSigmoid(x)), ""),
        (lambda g, x: hard_swish(g, x, top=5.0), ""),
    ],
)
def test_gated_activations(write, fused):
    g = Graph()
    kernels = check(g, write(g, linear(g, g.input("b", "s", 8))), sizes=TEXT)
    assert kernels[0] == "MatMul+Add" + fused
    assert (len(kernels) == 1) == bool(fused)


@pytest.mark.parametrize(
    ("dtype", "root", "fuses"),
    [(np.float16, 2**0.5, True), (np.float16, 1.417, False), (np.float32, 1.4140625, False)],
)
def test_a_constant_may_be_as_rough_as_its_type(dtype, root, fuses):
    g = Graph()
    x = g.MatMul(g.input(3, 40, dtype=dtype), np.eye(40, dtype=dtype))
    gate = g.Add(g.Erf(g.Div(x, np.array(root, dtype))), np.array(1, dtype))
    model = g.model(g.Mul(g.Mul(x, gate), np.array(0.5, dtype)))
    assert any("Gelu" in name for name in session(model).kernels(g.feeds())) == fuses


@pytest.mark.parametrize("seed", range(12))
def test_chains_of_element_wise_nodes(seed):
    g = Graph(seed=seed)
    x = y = g.input("n", 37, (5, 19, 64)[seed % 3])
    width = g.shapes[x][0][2]
    for _ in range(2 + seed):
        shape = [(), (width,), (37, 1), ("n", 1, width), ("n", 37, width)][g.rng.integers(5)]
        other = g.input(*shape) if g.rng.integers(4) else x
        name = g.rng.choice(["Add", "Sub", "Mul", "Max", "PRelu", "Tanh", "Softsign", "Pow"])
        operands = {"Tanh": [y], "Softsign": [y], "Pow": [y, 2.0], "PRelu": [y, other]}
        y = getattr(g, name)(*operands.get(name, [y, other][:: g.rng.choice([1, -1])]))
    kernels = check(g, y, sizes=({"n": 1}, {"n": 0}, {"n": 23}))
    assert any("+" in kernel for kernel in kernels)


def test_a_chain_ends_where_a_result_is_shared_or_grows():
    g = Graph()
    shared = g.Tanh(g.input(4, 1))
    grown = g.Add(g.Neg(shared), g.input(4, 6))
    assert check(g, shared, g.Relu(grown)) == ["Tanh", "Neg", "Add+Relu"]


@pytest.mark.parametrize("needed", [False, True])
def test_an_expand_that_broadcasting_does_anyway(needed):
    g = Graph()
    x = g.input("n", 3, "h", "w")
    gate = g.Expand(g.input(1, 3, 1, 1), g.Shape(x))
    y = g.Div(gate, g.ReduceMax(x, [3]) if needed else x)
    assert ("Expand" in check(g, y, sizes=IMAGES)) == needed

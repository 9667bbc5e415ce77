"""Convolution: the cases that random uses do not reach."""

import pytest

from tests.python.operator_support import MICROSOFT, data, maybe
from tests.support import Graph, check


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", []),
        ("Tanh", []),
        ("Sigmoid", []),
        ("LeakyRelu", [0.2]),
        ("HardSigmoid", [0.3, 0.4]),
        ("Clip", [-0.2, 0.5]),
    ],
)
@pytest.mark.parametrize("residual", [False, True])
def test_fused_conv(activation, parameters, residual):
    g = Graph()
    inputs = [
        data(g, 2, 4, 7, 7),
        g.weights(6, 2, 3, 3),
        g.random(6),
        maybe(g, residual, lambda: data(g, 2, 6, 4, 4)),
    ]
    how = {"activation_params": parameters} if parameters else {}
    how |= {"group": 2, "strides": [2, 2], "pads": [1] * 4}
    kernels = check(g, g.FusedConv(*inputs, activation=activation, **how, **MICROSOFT))
    assert any(name.startswith("Conv") and activation in name for name in kernels)


@pytest.mark.parametrize("seed", range(18))
def test_grouped_transposed_convolutions_are_tuned(seed):
    g = Graph(seed=seed)
    rank, groups = seed % 3 + 1, int(g.rng.integers(2, 6))
    depth, filters = (1, 1) if seed % 2 else g.rng.integers(1, 4, 2).tolist()
    x = g.input("n", groups * depth, "w", *[3] * (rank - 1))
    weights = g.weights(groups * depth, filters, *g.rng.integers(2, 5, rank))
    steps = {"strides": g.rng.integers(1, 4, rank), "pads": g.rng.integers(0, 2, 2 * rank)}
    y = g.ConvTranspose(x, weights, g.random(groups * filters), group=groups, **steps)
    kernels = check(g, y, sizes=({"n": 2, "w": 9}, {"n": 1, "w": 2}))
    assert ("ConvTranspose (sums)" in kernels) == (max(steps["strides"]) > 1)

"""The tuned kernels for normalization against the plain ones, on each instruction set."""

import numpy as np
import pytest

from tests.python.kernel_support import SIZES, agree, pick, weights
from tests.support import ISAS, Graph

pytestmark = pytest.mark.parametrize("isa", ISAS)


@pytest.mark.parametrize("opset", [18, 21])
@pytest.mark.parametrize("size", [(2,), (5, 7), (61, 50)])
def test_group_normalisation(isa, opset, size):
    g = Graph(opset=opset)
    x, count = g.input(2, 6, *size), 3 if opset == 18 else 6
    grouped = g.GroupNormalization(g.Neg(x), g.random(count), g.random(count), num_groups=3)
    agree(g, g.Abs(grouped), g.InstanceNormalization(x, g.random(6), g.random(6)), isa=isa)


@pytest.mark.parametrize("seed", range(30))
def test_rows(isa, seed):
    g = Graph(opset=23, seed=seed)
    shape = [pick(g, [1, 3, 20]), pick(g, SIZES), pick(g, [*SIZES, 1500])]
    x, axis = g.input(*shape), pick(g, [0, 1, 2, -1])
    scale, bias = g.random(*shape[axis:]), weights(g, *shape[axis:])
    norms = g.LayerNormalization(x, scale, bias, axis=axis), g.RMSNormalization(x, scale, axis=axis)
    axes = pick(g, [[0], [1], [2], [0, 1], [1, 2], [0, 2]])
    positive = g.Abs(x)
    sums = g.ReduceMean(positive, axes, keepdims=seed % 2), g.ReduceSum(positive, axes)
    agree(g, g.Softmax(g.Mul(x, 8.0), axis=axis), *norms, *sums, isa=isa)


def test_normalisation_survives_a_large_offset(isa):
    g = Graph()
    x = g.given(np.round(g.random(3, 64) * 16) + np.float32(2**16))
    agree(g, g.LayerNormalization(x, g.random(64)), isa=isa)


@pytest.mark.parametrize("seed", range(12))
def test_local_response(isa, seed):
    g = Graph(seed=seed)
    x = g.input(2, pick(g, [1, 2, 5, 33]), *pick(g, [(), (3,), (5, 7), (61, 50)]))
    size, beta = pick(g, [1, 2, 3, 4, 5, 40]), [0.75, 0.6, 2.0][seed % 3]
    y = g.LRN(x, size=size, alpha=0.7, beta=beta, bias=1.5)
    agree(g, y, isa=isa)


@pytest.mark.parametrize("beta", [0.75, 0.5])
@pytest.mark.parametrize("bias", [1.0, 0.0], ids=["tuned", "plain"])
def test_local_response_stays_channels_last(isa, beta, bias):
    g = Graph()
    x = g.Conv(g.input(2, 4, 19, 21), g.weights(37, 4, 3, 3))
    y = g.LRN(x, size=4, alpha=0.7, beta=beta, bias=bias)
    assert agree(g, g.Conv(y, g.weights(8, 37, 1, 1)), isa=isa).count("Transpose") == 2


@pytest.mark.parametrize("beta", [0.75, 0.5])
def test_local_response_keeps_an_outlier_to_its_window(isa, beta):
    g = Graph()
    x = g.random(1, 20, 4)
    x[0, 3] = [np.nan, np.inf, -np.inf, 1e15]
    agree(g, g.LRN(g.given(x), size=3, alpha=0.7, beta=beta), isa=isa)

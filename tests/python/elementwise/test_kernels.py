"""The tuned kernels for element-wise operators against the plain ones, on each instruction set."""

import numpy as np
import pytest

from tests.python.kernel_support import SIZES, agree, pick, weights
from tests.support import ISAS, Graph, assert_like_plain, session

pytestmark = pytest.mark.parametrize("isa", ISAS)
UNARY = (
    "Relu LeakyRelu HardSigmoid HardSwish Sigmoid Swish Tanh Gelu Erf Exp Sqrt Reciprocal Abs Neg"
)
BINARY = "Add Sub Mul Div Max Min"
EXTREMES = np.array([0, -0.0, 1e-20, -3, 0.3, 5, 80, -80, 200, -200, np.inf, np.nan], np.float32)


@pytest.mark.parametrize("count", [1, 7, 37, 40001])
def test_activations(isa, count):
    g = Graph(opset=24)
    x = g.input(count)
    outputs = [getattr(g, name)(x) for name in UNARY.split()]
    agree(g, *outputs, g.Gelu(x, approximate="tanh"), g.Clip(x, -0.5, 0.25), g.Pow(x, 2.0), isa=isa)


@pytest.mark.parametrize(
    "divisor", [2, -8, 0.25, 3, 0, np.inf, 2.0**126, 2.0**127, 2.0**-127, 2.0**-128, 2.0**-149]
)
def test_dividing_by_a_scalar_rounds_correctly(isa, divisor):
    g = Graph()
    x = np.concatenate([EXTREMES, g.random(500), g.random(500, scale=1e-38)])
    divisor = np.float32([divisor])
    a, b = g.given(x), g.given(divisor)
    model = g.model(g.Div(a, b), g.Div(b, a), g.Div(g.Neg(a), b))
    with np.errstate(all="ignore"):
        expected = x / divisor, divisor / x, -x / divisor
    np.testing.assert_array_equal(session(model, isa).run(g.feeds()), expected)


def test_nan_and_infinity_take_the_same_course(isa):
    g = Graph(opset=24)
    x, column = g.given(EXTREMES), g.given(EXTREMES[:, None])
    outputs = [getattr(g, name)(x) for name in UNARY.split()]
    outputs += [getattr(g, name)(x, column) for name in BINARY.split()]
    pairs = g.given(np.stack(np.broadcast_arrays(EXTREMES, -EXTREMES[:, None]), -1))
    outputs += [g.Softmax(pairs), g.MaxPool(pairs, kernel_shape=[2])]
    outputs.append(g.Relu(g.MatMul(column, np.ones((1, 3), np.float32))))
    model = g.model(*outputs)
    assert_like_plain(session(model, isa).run(g.feeds()), model, g.feeds())


@pytest.mark.parametrize("seed", range(30))
def test_broadcasting(isa, seed):
    g = Graph(seed=seed)
    shape = [pick(g, SIZES[:13]) for _ in range(seed % 4)]
    a, b = ([pick(g, [size, size, 1]) for size in shape][g.rng.integers(2) :] for _ in range(2))
    x, y = g.input(*a), weights(g, *b)
    outputs = [getattr(g, name)(g.Neg(x), y) for name in BINARY.split()]
    agree(g, *outputs, g.PRelu(g.input(*shape), y), isa=isa)


@pytest.mark.parametrize("name", ["Mish", "Softplus", "Selu", "Sin"])
def test_rarer_functions_are_epilogues_too(isa, name):
    g = Graph()
    x = g.input(1, 24, 14, 14)
    products = [
        g.Conv(x, g.weights(70, 24, 1, 1)),
        g.Conv(x, g.weights(70, 24, 3, 3), pads=[1] * 4),
        g.Conv(x, g.weights(24, 1, 3, 3), group=24),
        g.MatMul(g.input(1, 9), g.weights(9, 300)),
    ]
    kernels = agree(g, *map(getattr(g, name), products), isa=isa)
    assert sum(f"+{name}" in kernel for kernel in kernels) == len(products)

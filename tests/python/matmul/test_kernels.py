"""The tuned kernels for matrix products against the plain ones, on each instruction set."""

import numpy as np
import pytest

from tests.python.kernel_support import SIZES, agree, epilogue, numbers, pick, weights
from tests.support import ISAS, Graph

pytestmark = pytest.mark.parametrize("isa", ISAS)


@pytest.mark.parametrize("seed", range(60))
def test_matmul(isa, seed):
    g = Graph(seed=seed)
    m, k, n = pick(g, SIZES), pick(g, [*SIZES, 0, 500, 3300]), pick(g, [*SIZES, 300])
    left, right = pick(g, [((), ()), ((2,), ()), ((2, 1), (3,)), ((), (2,)), ((1,), (1, 1))])
    x, b = g.input(*left, m, k), g.random(*right, k, n, scale=0.1)
    y = g.Add(g.MatMul(x, g.given(b) if seed % 3 == 0 else b), g.random(n))
    assert agree(g, epilogue(g, y, lambda: g.MatMul(x, b[..., ::-1])), isa=isa)


@pytest.mark.parametrize("shapes", [((9,), (9,)), ((9,), (2, 9, 5)), ((2, 4, 9), (9,))])
def test_matmul_with_vectors(isa, shapes):
    g = Graph()
    x = g.input(*shapes[0])
    agree(g, g.MatMul(x, g.input(*shapes[1])), g.MatMul(x, g.random(*shapes[1])), isa=isa)


@pytest.mark.parametrize("seed", range(24))
def test_gemm(isa, seed):
    g = Graph(seed=seed)
    m, k, n = (pick(g, SIZES) for _ in range(3))
    flip_a, flip_b = numbers(g, 0, 1, 2)
    a, b = g.input(*((k, m) if flip_a else (m, k))), weights(g, *((n, k) if flip_b else (k, n)))
    c = weights(g, *pick(g, [(), (n,), (1, n), (m, 1), (m, n)]))
    factors = {"alpha": pick(g, [1.0, -0.5]), "beta": pick(g, [1.0, 0.0, 2.0])}
    agree(g, g.Gemm(a, b, c, transA=flip_a, transB=flip_b, **factors), isa=isa)


def test_products_of_16_bit_floats(isa):
    """Small whole numbers make every sum exact, whatever its order."""
    g = Graph()

    def whole(*shape):
        return np.round(g.random(*shape)).astype(np.float16)

    x = g.Conv(g.given(whole(2, 3, 6, 7)), whole(4, 3, 3, 3), whole(4))
    y = g.Gemm(g.Flatten(g.MatMul(x, g.given(whole(5, 9)))), whole(144, 3), whole(3))
    assert agree(g, x, y, isa=isa).count("Cast") == 4  # only the inputs and outputs

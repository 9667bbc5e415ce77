"""The tuned kernels for pooling against the plain ones, on each instruction set."""

import numpy as np
import pytest

from tests.python.kernel_support import SIZES, agree, pick, window
from tests.support import ISAS, Graph

pytestmark = pytest.mark.parametrize("isa", ISAS)


@pytest.mark.parametrize("seed", range(40))
def test_pools(isa, seed):
    g = Graph(opset=19, seed=seed)
    size, attributes = window(g, pick(g, [1, 2, 2, 3]), widest=[4, 6][seed % 3 == 0])
    x = g.input(2, pick(g, SIZES), *size)
    largest = g.MaxPool(x, ceil_mode=seed % 2, **attributes)
    mean = g.AveragePool(x, ceil_mode=seed % 2, count_include_pad=seed // 2 % 2, **attributes)
    agree(g, largest, mean, g.GlobalAveragePool(mean), isa=isa)


@pytest.mark.parametrize("seed", range(24))
def test_pools_of_planes(isa, seed):
    """Rows are long, some longer than a band, and some windows hold only padding."""
    g = Graph(opset=19, seed=seed)
    size, attributes = window(g, pick(g, [1, 2, 2, 3]))
    size[-1] += pick(g, [32, 61, 2500])
    attributes["ceil_mode"] = seed % 2
    x = g.random(2, pick(g, [1, 3]), *size)
    x.flat[g.rng.integers(x.size, size=3)] = np.nan, np.inf, -np.inf
    x = g.given(x)
    mean = g.AveragePool(x, count_include_pad=seed // 2 % 2, **attributes)
    kernels = agree(g, g.MaxPool(x, **attributes), mean, isa=isa)
    assert "Transpose" not in kernels

"""The tuned kernels for pooling against the plain ones, on each instruction set."""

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

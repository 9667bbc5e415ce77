"""The tuned kernels for data movement against the plain ones, on each instruction set."""

import numpy as np
import pytest

from tests.python.kernel_support import SIZES, agree, numbers, pick
from tests.support import ISAS, Graph

pytestmark = pytest.mark.parametrize("isa", ISAS)


@pytest.mark.parametrize("shape", [(512, 16), (1024, 21), (512, 70), (1536, 15)])
def test_transposes_whose_rows_crowd_the_cache(isa, shape):
    g = Graph()
    x = g.input(*shape)
    agree(g, g.Transpose(x), g.Transpose(g.input(19, 512, 17), perm=[2, 1, 0]), isa=isa)


@pytest.mark.parametrize("columns", [2, 3, 4])
@pytest.mark.parametrize("width", [32, 37])
def test_transposes_of_a_few_columns_that_lie_densely_or_apart(isa, width, columns):
    g = Graph()
    dense = g.SpaceToDepth(g.input(2, 3, 2 * columns, width * columns), blocksize=columns)
    agree(g, dense, g.Transpose(g.input(width, 3, columns), perm=[2, 1, 0]), isa=isa)


@pytest.mark.parametrize("seed", range(30))
def test_copies(isa, seed):
    g = Graph(seed=seed)
    shape = [pick(g, SIZES[: 17 - 2 * i]) for i in range(seed % 3 + 2)]
    x = g.input(*shape, dtype=pick(g, [np.float32, np.float32, np.int64, np.bool_]))
    moved = g.Transpose(x, perm=g.rng.permutation(len(shape)).tolist())
    sliced = g.Slice(moved, [1], [1000], [seed % 2], [pick(g, [1, 1, 2, -1])])
    agree(
        g, moved, g.Concat(sliced, sliced, axis=0), g.Tile(x, numbers(g, 1, 2, len(shape))), isa=isa
    )

"""Rewrites that spare copies: they keep the results, and hold off on a near miss."""

import numpy as np
import pytest

from tests.support import ISAS, Graph, assert_close, check, session

IMAGES = ({"n": 1, "h": 1, "w": 4}, {"n": 2, "h": 70, "w": 31})


def conv(g, x, channels=12, **attributes):
    return g.Conv(x, g.weights(channels, 12, 1, 1), **attributes)


def random_shape(g, factors):
    cuts = np.flatnonzero(g.rng.random(len(factors) - 1) < 0.6) + 1
    shape = [int(np.prod(group)) for group in np.split(g.rng.permutation(factors), cuts)]
    return [*shape, 1] if g.rng.random() < 0.2 else shape


@pytest.mark.parametrize("seed", range(150))
def test_random_transposes_and_reshapes(seed):
    g = Graph(seed=seed)
    factors = g.rng.choice([2, 2, 2, 3, 4] if seed % 2 else [2, 4, 17], 5 - (seed % 2 == 0))
    shape = random_shape(g, factors)
    x = g.input(*shape, dtype=[np.float32, np.float16, np.int64][seed % 3])
    for _ in range(3):
        moved = g.Transpose(x, perm=g.rng.permutation(len(shape)).tolist())
        shape = random_shape(g, factors)
        x = g.Reshape(moved, shape)
    assert check(g, x).count("Transpose") <= 3


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("side", [2, 3, 4, 5, 16, 37, 130])
@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.int16, np.int8])
def test_transposes_of_any_side(isa, side, dtype):
    g = Graph()
    shapes = [(2, 83, side), (2, side, 83), (19, 3, side)]
    tall, wide, deep = (g.given(g.rng.integers(-9999, 9999, s).astype(dtype)) for s in shapes)
    swapped = [g.Transpose(x, perm=[0, 2, 1]) for x in (tall, wide)]
    assert check(g, *swapped, g.Transpose(deep, perm=[2, 1, 0]), isa=isa) == ["Transpose"] * 3


@pytest.mark.parametrize("shape", [(2, 3001, 21), (2, 21, 3001)])
def test_threads_share_a_transpose_along_its_longer_side(shape):
    g = Graph()
    model, feeds = g.model(g.Transpose(g.input(*shape), perm=[0, 2, 1])), g.feeds()
    assert_close(session(model, threads=3).run(feeds), [feeds["x0"].transpose(0, 2, 1)], 0)


def test_tokens_pass_through_a_convolution_unmoved():
    g = Graph()
    image = g.input("n", "h", "w", 12)
    batch, height, width = (g.size(image, axis) for axis in range(3))
    tokens = g.Softmax(g.Reshape(image, g.Concat(batch, [-1, 12], axis=0)))
    planes = g.Transpose(tokens, perm=[0, 2, 1])
    planes = conv(g, g.Reshape(planes, g.Concat(batch, [12], height, width, axis=0)))
    y = g.Relu(g.Transpose(g.Reshape(planes, [0, 12, -1]), perm=[0, 2, 1]))
    assert check(g, y, sizes=IMAGES)[:2] == ["Softmax", "Conv+Relu"]


def test_a_shape_that_cuts_across_axes_keeps_both_transposes():
    g = Graph()
    y = g.Transpose(g.Reshape(g.Transpose(g.input(2, 3)), [2, 3]))
    assert check(g, y) == ["Transpose"] * 2


def test_columns_are_gathered_from_many_rows():
    g = Graph()
    x, indices = g.input(40, 7), g.given(g.rng.integers(-7, 7, (3, 500)))
    model = g.model(y := g.Gather(x, indices, axis=1))
    assert check(g, y) == ["Gather"]
    with pytest.raises(Exception, match="index 7 is out of range"):
        session(model).run(g.feeds() | {indices: np.full((3, 500), 7)})

"""Winograd's inner product: its results, and the rows and weights that must not take it."""

import numpy as np
import pytest

from tests.python.kernel_support import epilogue, pick
from tests.support import ISAS, Graph, assert_like_plain, session
from tools import native

each_isa = pytest.mark.parametrize("isa", ISAS)
ROWS, DEPTH, COLUMNS = 30, 320, 128


def paired(model, isa, choice="always", threads=1):
    return session(model, isa, threads=threads, options={"cpu.paired_products": choice})


def products(isa, a, b):
    """With pairs, and without."""
    g = Graph()
    model = g.model(g.MatMul(g.given(a), b))
    return [paired(model, isa, choice).run(g.feeds())[0] for choice in ("always", "0")]


def operands(depth=DEPTH):
    g = Graph()
    return g.random(ROWS, depth), g.random(depth, COLUMNS, scale=0.05)


def errors(y, a, b):
    """Of each element, in roundings of the sum of its terms' sizes."""
    a, b = np.float64(a), np.float64(b)
    return np.abs(y - a @ b) / np.maximum(np.abs(a) @ np.abs(b), 1e-300) * 2**24


def agree(g, y, isa):
    model, feeds = g.model(y), g.feeds()
    got = paired(model, isa).run(feeds)
    assert_like_plain(got, model, feeds)
    np.testing.assert_array_equal(paired(model, isa, threads=3).run(feeds), got)
    assert not np.array_equal(paired(model, isa, "0").run(feeds), got)


@each_isa
@pytest.mark.parametrize("seed", range(8))
def test_awkward_sizes(isa, seed):
    g = Graph(seed=seed)
    m, k, n = pick(g, [24, 25, 39]), pick(g, [64, 67, 77, 257, 530]), pick(g, [128, 135, 200])
    x = g.random(m, k)
    x[g.rng.random(m) < 0.3] *= np.float32(g.rng.random(k) < 0.02)
    x, b = g.given(x), g.random(k, n, scale=0.1)
    y = g.Gemm(x, b.T.copy(), g.random(n), transB=1) if seed % 2 else g.MatMul(x, b)
    agree(g, epilogue(g, y, lambda: g.MatMul(x, b[:, ::-1])), isa)


@each_isa
@pytest.mark.parametrize(("side", "stride"), [(1, 1), (1, 2), (3, 2)])
def test_convolutions(isa, side, stride):
    g = Graph()
    w = g.weights(130, 72 // side, side, side)
    x = g.Relu(g.input(1, w.shape[1], 13, 14))
    agree(g, g.Conv(x, w, g.random(130), strides=[stride] * 2, pads=[side // 2] * 4), isa)


@each_isa
@pytest.mark.parametrize("size", [1e-9, 1, 1e9])
@pytest.mark.parametrize("kind", ["normal", "positive", "constant", "sparse", "heavy tails"])
def test_the_error_is_near_that_of_ordinary_steps(isa, size, kind):
    a, b = operands(256)
    rows = {"positive": abs(a), "constant": 0 * a + a[:, :1], "sparse": np.maximum(a - 1, 0)}
    a = np.float32(size * (rows | {"normal": a, "heavy tails": a**3})[kind])
    with_pairs, without = (np.sqrt(np.mean(errors(y, a, b) ** 2)) for y in products(isa, a, b))
    assert with_pairs != without
    assert with_pairs < 2.5 * without


@each_isa
def test_a_row_does_not_depend_on_the_others(isa):
    a, b = operands()
    other = a[::-1].copy()
    other[[0, 5, 6, 7], 3], other[9], other[11] = [np.nan, np.inf, 1e30, -np.inf], 0, 1e-40
    kept = np.setdiff1d(range(ROWS), [0, 5, 6, 7, 9, 11])
    got, expected = products(isa, other, b)[0], products(isa, a, b)[0][::-1]
    np.testing.assert_array_equal(got[kept], expected[kept])


@each_isa
def test_rows_with_few_or_extreme_elements_take_ordinary_steps(isa):
    a, b = operands(256)
    a[:8], a[8], a[9], a[10] = np.eye(8, 256), 0, a[9] * 1e-30, a[10] * 1e30
    a[11:15, 7] = [np.nan, np.inf, -np.inf, 1e8]
    got, ordinary = products(isa, a, b)
    np.testing.assert_array_equal(got[:15], ordinary[:15])
    np.testing.assert_array_equal(got[:8], b[:8])
    assert not np.array_equal(got[15:], ordinary[15:])


def unscaled_features(a, b):
    a[:, ::12] *= 1e6
    b[::12] *= 1e-6


def ignored_features(a, b):
    a[:, ::30] *= 1e6
    b[::30] = 0


def separate_blocks(a, b):
    a[:, ::2] *= 1e6
    b[::2, ::3] = 0


def faint_columns(a, b):
    b[:, 5] *= 1e-5


def strong_columns(a, b):
    b[:, 5] *= 1e5


def identity(a, b):
    b[:] = np.eye(*b.shape)


@each_isa
@pytest.mark.parametrize(
    "shape",
    [unscaled_features, ignored_features, separate_blocks, faint_columns, strong_columns, identity],
)
def test_weights_with_structure_keep_each_element_accurate(isa, shape):
    a, b = operands()
    shape(a, b)
    assert errors(products(isa, a, b)[0], a, b).max() < 10


@each_isa
@pytest.mark.parametrize("weight", [np.nan, np.inf])
def test_a_weight_that_is_not_finite_spoils_only_its_column(isa, weight):
    a, b = operands(256)
    b[4, 9] = weight
    np.testing.assert_array_equal(*products(isa, a, b))


@each_isa
def test_16_bit_weights_give_the_bits_of_widened_ones(isa):
    a, b = (np.float16(x) for x in operands())
    g = Graph()
    x = g.given(a)
    wide = g.Cast(g.MatMul(g.Cast(x, to=1), np.float32(b)), to=10)
    np.testing.assert_array_equal(*paired(g.model(g.MatMul(x, b), wide), isa).run(g.feeds()))


def test_a_bad_choice_is_named():
    g = Graph()
    with pytest.raises(
        native.LinnetError, match=r"cpu\.paired_products is 0, 1 or always, not 'on'"
    ):
        paired(g.model(g.Relu(g.input(1))), None, "on")


@each_isa
@pytest.mark.parametrize(("channels", "filters"), [(64, 256), (260, 263)])
def test_winograds_tiles(isa, channels, filters):
    g = Graph()
    x = np.maximum(g.random(1, channels, 24, 24), 0)
    x[..., :9, :9], x[0, 5, 20, 20] = 0, 1e6
    model = g.model(g.Conv(g.given(x), g.weights(filters, channels, 3, 3), pads=[1] * 4))
    got, ordinary = (paired(model, isa, choice).run(g.feeds())[0] for choice in ("always", "0"))
    np.testing.assert_array_equal(paired(model, isa, threads=3).run(g.feeds())[0], got)
    np.testing.assert_allclose(got, ordinary, rtol=0, atol=2e-5)
    assert not np.array_equal(got, ordinary)
    assert not got[..., :8, :8].any()

"""The tuned quantized kernels, against NumPy and the plain kernels."""

import numpy as np
import pytest

from tests.python.quantize.support import (
    BYTES,
    codes,
    compare,
    nbits,
    pick,
    random_window,
    scales,
    trained,
    tuned,
)
from tests.support import ISAS, Graph, assert_close, session


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("spread", [3, 12, 22, 45, 500])
def test_products_are_exact(isa, spread):
    """Some rows of A are the worst case for one column: 255 wherever its weights have one sign."""
    g, outputs, expected = Graph(seed=spread), [], []
    for m, k, n in [(1, 70, 33), (7, 3, 1), (50, 1093, 40), (301, 64, 17), (13, 256, 130)]:
        kind = pick(g, *BYTES)
        b, zero = trained(g, kind, spread, k, n), trained(g, kind, spread / 4, *pick(g, (), (n,)))
        b.flat[g.rng.integers(b.size, size=5)] = codes(g, kind, 5)
        weights, a = b.astype(int) - zero, codes(g, np.uint8, m, k)
        for row in range(min(m, 2 * n)):
            a[row] = 255 * (weights[:, row // 2] * (-1) ** row > 0)
        a, offset = pick(g, (a, np.uint8(3)), ((a ^ 128).view(np.int8), np.int8(-100)))
        for place in (g.name_of, g.given):
            outputs.append(g.MatMulInteger(g.given(a), place(b), g.given(offset), zero))
            expected.append(np.int32((a.astype(int) - offset) @ weights))
    got, kernels = tuned(g, *outputs, isa=isa)
    assert_close(got, expected)
    assert set(kernels) == {"MatMulInteger (integer)"}


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("spread", [6, 13, 22, 30])
@pytest.mark.parametrize("depth", [16, 147, 256, 1093])
def test_calm_inputs_with_a_few_strays_are_exact(isa, spread, depth):
    """Inputs that keep near their mean let sums stay in 16 bits. Some rows overflow them."""
    g = Graph(seed=spread)
    b = trained(g, np.int8, 1.3 * spread, depth, 45)
    a = np.clip(g.random(203, depth, scale=spread) + pick(g, 0, 90, 128, 230), 0, 255)
    for row in g.rng.integers(203, size=6):
        start = g.rng.integers(depth) // 16 * 16
        a[row, start : start + 64] = 255 * (b[start : start + 64, row % 45] * (-1) ** int(row) > 0)
    a = np.uint8(a)
    got, _ = tuned(g, g.MatMulInteger(g.given(a), b), isa=isa)
    assert_close(got, [np.int32(a.astype(int) @ b)])


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(("run", "weight"), [(4, 64), (8, 32), (16, 16), (4, 37), (16, 9)])
def test_runs_at_the_limit_of_their_sums(isa, run, weight):
    """Each row leaves the mean in one run, in line with the weights, and by one more code."""
    g, rows = Graph(), np.arange(256)
    depth = 24 * run**2  # at which longer runs have too many strays
    b = np.tile(np.int8([weight, -weight]), (depth, 20))
    a = np.full((256, depth), 128, np.uint8)
    a.reshape(256, -1, 4 * run)[rows, rows * 7 % (6 * run)] = rows[:, None]
    got, _ = tuned(g, g.MatMulInteger(g.given(a), b), isa=isa)
    assert_close(got, [np.int32(np.float64(a) @ b)])


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(("dtype", "zero"), [(np.int8, 0), (np.uint8, 128), (np.uint8, 120)])
@pytest.mark.parametrize("depth", [192, 2304])
def test_small_inputs_against_weights_that_overflow_in_pairs(isa, dtype, zero, depth):
    """Every other row has one pair of bytes, ever larger, against the largest weights."""
    g, rows = Graph(seed=depth), np.arange(256)
    b = trained(g, dtype, 30, depth, 50)
    a = np.uint8(70 + g.random(256, depth, scale=4))
    for row, k in zip(rows[::2], 2 * g.rng.integers(depth // 2, size=128), strict=True):
        a[row, k : k + 2] = row
        b[k : k + 2, row % 50] = np.iinfo(dtype).max if row % 4 else np.iinfo(dtype).min
    got, _ = tuned(g, g.MatMulInteger(g.given(a), b, "", dtype(zero)), isa=isa)
    assert_close(got, [np.int32(a @ (np.float64(b) - zero))])


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("spread", [4, 16, 50])
@pytest.mark.parametrize("depth", [16, 80, 1104])
def test_inputs_that_are_small_only_above_each_columns_least(isa, spread, depth):
    """A few rows reach 255 against the largest weights. The widest spread is never small."""
    g = Graph(seed=depth + spread)
    b = trained(g, np.int8, 32, depth, 136)
    a = np.clip(g.random(203, depth, scale=spread) + g.rng.integers(90, 250, depth), 0, 255)
    for row, k in zip(range(0, 203, 29), 2 * g.rng.integers(depth // 2, size=7), strict=True):
        a[row, k : k + 2], b[k : k + 2, row % 136] = 255, pick(g, 127, -128)
    a = np.uint8(a)
    got, _ = tuned(g, g.MatMulInteger(g.given(a), b), isa=isa)
    assert_close(got, [np.int32(np.float64(a) @ b)])


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("scale", [0.25, 2.0**20])
def test_results_far_out_of_range_saturate(isa, dtype, scale):
    """The larger scale takes them past 32 bits."""
    g, limits = Graph(), np.iinfo(dtype)
    a, b, one = codes(g, dtype, 20, 64), codes(g, np.int8, 64, 32), np.float32(1)
    y = g.QLinearMatMul(g.given(a), np.float32(scale), dtype(3), b, one, np.int8(0), one, dtype(5))
    exact = np.rint((np.float64(a) - 3) @ b * scale) + 5
    assert_close(tuned(g, y, isa=isa)[0], [np.clip(exact, limits.min, limits.max).astype(dtype)])


@pytest.mark.parametrize("isa", ISAS)
def test_each_group_has_limits_of_its_own(isa):
    g = Graph()
    w, x = np.ones((64, 64, 1, 1), np.int8), np.full((1, 128, 16, 16), 20, np.uint8)
    w[32:], x[..., 3, 5] = 60, 120
    got, _ = tuned(g, g.ConvInteger(g.given(x), w, group=2), isa=isa)
    sums = np.int32(x).reshape(2, 64, 16, 16).sum(1) * np.int32([1, 60])[:, None, None]
    assert_close(got, [np.int32(sums.repeat(32, 0)[None])])


@pytest.mark.parametrize("isa", ISAS)
def test_a_few_columns_far_from_their_zero_point(isa):
    g = Graph()
    a, b, zero = codes(g, np.uint8, 9, 40), trained(g, np.uint8, 4, 40, 200), np.full(200, 128)
    a[0], b[:, 195], b[:, 196], zero[195:197] = 255, 255, 0, [0, 255]
    got, _ = tuned(g, g.MatMulInteger(g.given(a), b, "", np.uint8(zero)), isa=isa)
    assert_close(got, [np.int32(a @ (b - zero))])


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("seed", range(20))
def test_convolutions_are_exact(isa, seed):
    g = Graph(seed=seed)
    shape, filters, attributes = random_window(g)
    of_x, of_w = pick(g, *BYTES), pick(g, *BYTES)
    w = pick(g, g.name_of, g.name_of, g.given)(trained(g, of_w, pick(g, 10, 40, 500), *filters))
    zeros = g.given(codes(g, of_x)), trained(g, of_w, 9, *pick(g, (), filters[:1]))
    y = g.ConvInteger(g.given(codes(g, of_x, *shape)), w, *zeros, **attributes)
    (kernel,) = compare(g, y, isa=isa)
    assert kernel.startswith(("ConvInteger (integer", "ConvInteger (planar"))


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("seed", range(8))
def test_few_filters_are_exact(isa, seed):
    g, dtype = Graph(seed=seed), BYTES[seed % 2]
    w, zero = codes(g, np.uint8, pick(g, 1, 2), pick(g, 2, 3, 16), 4, 4), codes(g, np.uint8)
    x, offset = g.given(codes(g, dtype, 2, w.shape[1], 9, pick(g, 8, 13, 300))), codes(g, dtype)
    how = {"pads": [1, 2, 0, 1], "dilations": [pick(g, 1, 2), 1]}
    sums = g.ConvInteger(x, w, g.given(offset), zero, **how)
    ranges = np.float32(0.02), offset, w, scales(g, len(w)) / 99, np.full(len(w), zero)
    bias = np.int32(g.random(len(w), scale=999))
    rounded = g.QLinearConv(x, *ranges, np.float32(0.1), offset, bias, **how)
    assert all(name.endswith("(planar)") for name in compare(g, sums, rounded, isa=isa))


def convolved(x, w, pads=(0, 0, 0, 0)):
    padded = np.pad(x, [(0, 0), (0, 0), pads[::2], pads[1::2]])
    windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape[2:], (2, 3))
    return np.int32(np.einsum("nchwij,fcij->nfhw", windows, w, optimize=True))


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("seed", range(48))
def test_depthwise_is_exact(isa, seed):
    g, dtype = Graph(seed=seed), BYTES[seed // 24]
    channels, kernel = pick(g, 2, 3, 7, 8, 15, 16, 45), [pick(g, 1, 2, 3, 5), 1 + seed % 8]
    x = g.given(codes(g, dtype, pick(g, 1, 2), channels, pick(g, 9, 14), pick(g, 16, 23, 70)))
    y = g.ConvInteger(
        x,
        codes(g, np.uint8, channels, 1, *kernel),
        codes(g, dtype),
        codes(g, np.uint8),
        group=channels,
        strides=[pick(g, 1, 2), 1 + seed // 8 % 3],
        dilations=pick(g, [1, 1], [1, 1], [2, 1], [2, 2]),
        pads=g.rng.integers(0, 4, 4).tolist(),
    )
    got, kernels = tuned(g, y, isa=isa)
    assert_close(got, session(g.model(y), plain=True).run(g.feeds()))
    assert "ConvInteger (integer depthwise)" in kernels


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("seed", range(10))
def test_winograd_is_exact(isa, seed):
    g = Graph(seed=seed)
    of_x, of_w = BYTES[seed % 2], BYTES[seed // 2 % 2]
    channels, filters = pick(g, 63, 64, 81, 90), pick(g, 64, 70, 97)
    x = codes(g, of_x, pick(g, 1, 2), channels, *g.rng.integers(26, 42, 2))
    w, pads = codes(g, of_w, filters, channels, 3, 3), g.rng.integers(0, 4, 4).tolist()
    x_zero, w_zero = codes(g, of_x), codes(g, of_w, *pick(g, (), (filters,)))
    y = g.ConvInteger(g.given(x), w, g.given(x_zero), w_zero, pads=pads)
    got, kernels = tuned(g, y, isa=isa)
    expected = convolved(np.float64(x) - x_zero, np.float64(w) - w_zero.reshape(-1, 1, 1, 1), pads)
    assert_close(got, [expected])
    assert "ConvInteger (integer winograd)" in kernels


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(("size", "method"), [(2**18 - 1, "integer winograd"), (2**18, "integer")])
def test_winograd_at_the_limit_of_its_sums(isa, size, method):
    """The last two filters are as heavy as each other, and the images are their worst cases."""
    g = Graph()
    heavy = np.clip(size - 255 * np.arange(128 * 9), 0, 255).reshape(128, 3, 3)
    w, zero = trained(g, np.uint8, 9, 40, 128, 3, 3), np.full(40, 128, np.uint8)
    w[-2], w[-1], zero[-2:] = heavy, 255 - heavy, [0, 255]
    x = np.zeros((3, 128, 26, 26), np.uint8)
    x[1], x[2] = 255, 255 * g.rng.integers(0, 2, (26, 26))
    got, kernels = tuned(g, g.ConvInteger(g.given(x), w, "", zero), isa=isa)
    assert_close(got, [convolved(np.float64(x), np.float64(w) - zero.reshape(-1, 1, 1, 1))])
    assert f"ConvInteger ({method})" in kernels


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("level", [0, 4])
def test_blocks(isa, bits, level):
    """Level 4 rounds each block of a row to bytes, so these rows are exact in bytes already."""
    g, outputs, expected = Graph(seed=bits), [], []
    for m, k, n, block in [
        (1, 500, 700, 32),
        (7, 41, 19, 16),
        (30, 900, 75, 128),
        (2, 600, 9, 512),
        (1, 96, 50, 32),
        (13, 192, 33, 32),
        (23, 128, 16, 64),
    ]:
        x, bias, residual = (
            np.float32(codes(g, np.int8, m, k).clip(-127)),
            g.random(n),
            g.random(m, n),
        )
        x[:, ::16] = 127
        x *= scales(g, m, 1)
        zeros = pick(g, "none", "packed", "float")
        # Scales that float16 holds exactly are stored in it.
        exact_in = pick(g, np.float16, np.float32)
        y, w = nbits(g, g.given(x), k, n, bits, block, zeros, bias, exact_in, accuracy_level=level)
        outputs.append(g.Relu(g.Add(g.Mul(y, 0.5), g.given(residual))))
        expected.append(np.float32((x @ w + bias) * 0.5 + residual).clip(0))
    got, kernels = tuned(g, *outputs, isa=isa)
    assert_close(got, expected, 3e-5, (g.model(*outputs), g.feeds()))
    assert set(kernels) == {"MatMulNBits+Mul+Add+Relu (blocks)"}


@pytest.mark.parametrize("level", [0, 4])
def test_blocks_keep_nan_in_its_row(level):
    g = Graph()
    x = g.random(3, 64)
    x[0, 40], x[1] = np.nan, 0
    ((got,), _) = tuned(g, nbits(g, g.given(x), 64, 5, accuracy_level=level)[0])
    assert np.isnan(got).all(1).tolist() == [True, False, False]
    assert not got[1].any()


def assert_same_when_compiled_again(g, outputs, isa):
    """Axes of one name that differ have the model compiled again, from its unpacked weights."""
    one, other = g.input("n"), g.input("n")
    ours, feeds = session(g.model(*outputs, g.Neg(one), g.Neg(other)), isa), g.feeds(n=2)
    first, again = ours.run(feeds), ours.run(feeds | {other: g.random(3)})
    np.testing.assert_equal(again[:-1], first[:-1])


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("spread", [8, 25, 500])
@pytest.mark.parametrize("kind", BYTES)
def test_bytes_are_unpacked_exactly(isa, kind, spread):
    g, outputs = Graph(seed=spread), []
    for shape, zero_shape in [((701, 51), (51,)), ((3, 130, 99), ())]:
        b, zero = trained(g, kind, spread, *shape), trained(g, kind, spread / 4, *zero_shape)
        b.flat[g.rng.integers(b.size, size=50)] = codes(g, kind, 50)
        outputs.append(g.MatMulInteger(g.given(codes(g, np.uint8, 5, shape[-2])), b, "", zero))
    for groups in 1, 2:
        w, zero = trained(g, kind, spread, 70, 83, 2, 3), trained(g, kind, spread / 4, 70)
        x = g.given(codes(g, np.uint8, 1, 83 * groups, 3, 4))
        outputs.append(g.ConvInteger(x, w, "", zero, group=groups))
    assert_same_when_compiled_again(g, outputs, isa)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("exact_in", [np.float16, np.float32])
@pytest.mark.parametrize(("bits", "block", "depth"), [(4, 16, 512), (8, 32, 992), (4, 128, 500)])
def test_blocks_are_unpacked_exactly(isa, exact_in, bits, block, depth):
    g = Graph()
    x = g.given(g.random(3, depth))
    outputs = [nbits(g, x, depth, 271, bits, block, z, "", exact_in)[0] for z in ("none", "packed")]
    assert_same_when_compiled_again(g, outputs, isa)

"""The tuned quantised kernels and their rewrites, against NumPy and the plain kernels."""

import ml_dtypes
import numpy as np
import pytest

from tests.python.test_quantized import (
    BYTES,
    assert_same_codes,
    codes,
    nbits,
    pick,
    random_window,
    scales,
)
from tests.support import ISAS, Graph, assert_close, session


def tuned(g, *outputs, isa=None):
    """Results that are the same on any number of threads, and the kernels that gave them."""
    g.fixed = g.feeds()
    model, feeds = g.model(*outputs), g.fixed
    alone = session(model, isa, threads=1)
    got = alone.run(feeds)
    for one, other in zip(got, session(model, isa, threads=3).run(feeds), strict=True):
        assert one.tobytes() == other.tobytes()
    return got, alone.kernels(feeds)


def compare(g, *outputs, isa=None):
    got, kernels = tuned(g, *outputs, isa=isa)
    expected = session(g.model(*outputs), plain=True).run(g.feeds())
    for name, ours, plain in zip(outputs, got, expected, strict=True):
        if ours.dtype in BYTES:
            assert_same_codes(ours, plain)
        else:
            tolerance = 2e-3 if ours.dtype == np.float16 else 3e-5
            assert_close([ours], [plain], tolerance, (g.model(name), g.feeds()))
    return [name for name in kernels if name != "Transpose"]


def trained(g, dtype, spread, *shape):
    """Bell-shaped around the middle of the type, as trained weights are."""
    limits = np.iinfo(dtype)
    middle = (limits.min + limits.max + 1) // 2
    return np.clip(g.random(*shape, scale=spread) + middle, limits.min, limits.max).astype(dtype)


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
    assert kernel.startswith("ConvInteger (integer")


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


class Qdq(Graph):
    """Builds the groups that quantisation tools write."""

    def __init__(self, dtype=np.uint8, seed=0):
        super().__init__(opset=21, seed=seed)
        self.dtype = dtype

    def grid(self, size=0.02):
        return scales(self, size=size), codes(self, self.dtype, share=0.3)

    def real(self, *shape, grid=None):
        return self.DequantizeLinear(
            self.given(codes(self, self.dtype, *shape)), *grid or self.grid()
        )

    def learned(self, *shape, axis=None, scale=None):
        own = () if axis is None else (shape[axis],)
        scale = scales(self, *own, size=0.004) if scale is None else scale
        w = trained(self, np.int8, 30, *shape)
        return self.DequantizeLinear(w, scale, np.zeros(own, np.int8), axis=axis or 0)

    def bias(self, scale, count):
        return self.DequantizeLinear(np.int32(self.random(count, scale=900)), scale, axis=0)

    def rounded(self, x, size=0.05):
        return self.QuantizeLinear(x, *self.grid(size))


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("seed", range(8))
def test_convolution_groups(isa, seed):
    g = Qdq(BYTES[seed % 2], seed)
    shape, filters, attributes = random_window(g)
    grid, axis = g.grid(), pick(g, None, 0)
    scale = scales(g, *(() if axis is None else filters[:1]), size=0.004)
    bias = pick(
        g, "", g.random(filters[0]), *(g.bias(grid[0] * scale * f, filters[0]) for f in (1, 3))
    )
    y = g.Conv(
        g.real(*shape, grid=grid), g.learned(*filters, axis=axis, scale=scale), bias, **attributes
    )
    y = pick(g, y, g.Relu(y), g.Clip(y, -0.3, 0.7))
    (kernel,) = compare(g, g.rounded(y), isa=isa)
    assert kernel.startswith("Conv+QuantizeLinear (integer")


@pytest.mark.parametrize("dtype", BYTES)
def test_a_residual_network_stays_in_bytes(dtype):
    g, grid = Qdq(dtype), None

    def again(x):
        nonlocal grid
        grid = g.grid(0.04)
        return g.DequantizeLinear(g.QuantizeLinear(x, *grid), *grid)

    x = again(g.Conv(again(g.input(1, 3, 12, 12)), g.learned(8, 3, 3, 3)))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = g.DequantizeLinear(g.QuantizeLinear(x, *grid), *grid)
    y = again(g.Relu(g.Add(x, again(g.Conv(x, g.learned(8, 1, 3, 3), pads=[1] * 4, group=8)))))
    y = again(g.Mul(y, again(g.Sigmoid(y))))
    assert compare(g, g.rounded(g.Concat(x, y, axis=1))) == [
        "QuantizeLinear",
        "Conv+QuantizeLinear (integer)",
        "MaxPool (bytes)",
        "Conv+QuantizeLinear+Add (integer depthwise)",
        *["Lookup"] * 2,
        "Concat",
    ]


PRODUCTS = {
    "integer": ((2, 20, 5, 7), (45, 20, 1, 1), {}),
    "integer depthwise": ((1, 45, 6, 9), (45, 1, 3, 3), {"group": 45, "pads": [1] * 4}),
    "integer winograd": ((1, 64, 24, 27), (77, 64, 3, 3), {"pads": [1] * 4}),
}


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("method", PRODUCTS)
@pytest.mark.parametrize("seed", range(4))
def test_a_residual_gives_the_same_codes_fused_and_apart(isa, method, seed):
    g, (shape, filters, attributes) = Qdq(BYTES[seed % 2], seed), PRODUCTS[method]
    grid, y = g.grid(0.05), g.Conv(g.real(*shape), g.learned(*filters), **attributes)
    product = g.QuantizeLinear(y, *grid)
    g.dtype = pick(g, *BYTES)
    pair = [g.DequantizeLinear(product, *grid), g.real(shape[0], filters[0], *shape[2:])]
    g.dtype = pick(g, *BYTES)
    total = g.Add(*(pair if seed < 2 else pair[::-1]))
    y = g.rounded(pick(g, total, g.Relu(total)))
    (fused,), kernels = tuned(g, y, isa=isa)
    assert f"Conv+QuantizeLinear+Add ({method})" in kernels
    (apart, _), kernels = tuned(g, y, product, isa=isa)
    assert "Add (bytes)" in kernels
    assert_close([fused], [apart])


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(("rows", "depth"), [(18, 4), (19, 48), (44, 700), (53, 1100), (150, 30)])
def test_tall_products_give_the_codes_of_their_rows_alone(isa, rows, depth):
    g, outputs = Qdq(seed=rows), []
    a, other = codes(g, np.uint8, rows, depth), codes(g, np.uint8, rows, 70)
    weights = [g.learned(depth, 70) for _ in range(2)]
    grids = [g.grid(), g.grid(0.01 * depth**0.5), g.grid(0.2)]
    for part in [slice(None), *(slice(i, i + 9) for i in range(0, rows, 9))]:
        x, residual = (g.DequantizeLinear(g.given(v[part]), *grids[0]) for v in (a, other))
        alone, product = (g.QuantizeLinear(g.MatMul(x, w), *grids[1]) for w in weights)
        total = g.Add(g.DequantizeLinear(product, *grids[1]), residual)
        outputs += [alone, g.QuantizeLinear(total, *grids[2])]
    got, kernels = tuned(g, *outputs, isa=isa)
    assert_close(got[:2], [np.concatenate(got[2::2]), np.concatenate(got[3::2])])
    assert set(kernels) == {f"MatMul+QuantizeLinear{add} (integer)" for add in ("", "+Add")}


def test_a_product_takes_one_residual_of_its_own_shape():
    g = Qdq()

    def again(x):
        grid = g.grid(0.05)
        return g.DequantizeLinear(g.QuantizeLinear(x, *grid), *grid)

    def product():
        return again(g.MatMul(g.real(5, 8), g.learned(8, 8)))

    twice = g.rounded(g.Add(again(g.Add(product(), g.real(5, 8))), g.real(5, 8)))
    assert compare(g, twice) == ["MatMul+QuantizeLinear+Add (integer)", "Add (bytes)"]
    for operator, shape in [("Add", (8,)), ("Add", (2, 5, 8)), ("Sub", (5, 8))]:
        y = g.rounded(getattr(g, operator)(product(), g.real(*shape)))
        assert compare(g, y)[-1] == f"{operator} (bytes)"


@pytest.mark.parametrize("flips", [(0, 0), (0, 1), (1, 0)])
def test_gemm_groups(flips):
    g = Qdq()
    grid, scale = g.grid(), scales(g, 19, size=0.004)
    a = g.real(*((40, 5) if flips[0] else (5, 40)), grid=grid)
    b = g.learned(*((19, 40) if flips[1] else (40, 19)), axis=1 - flips[1], scale=scale)
    options = {"transA": flips[0], "transB": flips[1]}
    y = g.rounded(g.Gemm(a, b, g.bias(grid[0] * scale, 19), **options))
    assert compare(g, y)[-1] == "MatMul+Add+QuantizeLinear (integer)"
    y = g.Gemm(a, b, g.input(5, 19), alpha=0.5, beta=2.0, **options)
    assert compare(g, y)[-1] == "MatMul+Mul+Add (integer)"


def test_product_of_two_activations():
    g = Qdq(np.int8)
    y = g.rounded(g.MatMul(g.real(2, 3, 17, 9), g.real(3, 9, 21)), size=0.1)
    assert compare(g, y) == ["MatMul+QuantizeLinear (integer)"]


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("name", ["Add", "Sub", "Mul"])
def test_arithmetic_rounds_as_the_plain_kernels_do(isa, name):
    g, outputs = Qdq(np.int8), []
    for left, right in [((300, 251), (300, 251)), ((5, 1), (37,)), ((), (3, 19)), ((0, 2), (1,))]:
        ties = (np.float32(0.25), np.int8(3))
        y = getattr(g, name)(g.real(*left, grid=ties), g.real(*right, grid=pick(g, ties, None)))
        outputs.append(g.QuantizeLinear(y, np.float32(0.5), np.uint8(101)))
    got, kernels = tuned(g, *outputs, isa=isa)
    assert_close(got, session(g.model(*outputs), plain=True).run(g.feeds()))
    assert set(kernels) == {f"{name} (bytes)"}


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", BYTES)
def test_a_table_gives_each_code_its_own_entry(isa, dtype):
    g = Qdq(dtype)
    x = g.given(g.rng.permutation(np.arange(3 * 256 + 45)).astype(dtype))
    y = g.rounded(g.Sin(g.DequantizeLinear(x, *g.grid(3))), size=0.02)
    got, kernels = tuned(g, y, isa=isa)
    assert kernels == ["Lookup"]
    assert_close(got, session(g.model(y), plain=True).run(g.feeds()))


def test_weights_that_are_computed_from_codes_are_computed_once():
    g = Qdq()
    scaled = g.Mul(g.learned(9, 5, 1, 1), g.learned(9, 1, 1, 1))
    centred, grid = g.Sub(scaled, g.ReduceMean(scaled)), (np.float32(5e-4), np.int8(0))
    w = g.DequantizeLinear(g.QuantizeLinear(centred, *grid), *grid)
    y = g.rounded(g.Conv(g.real(1, 5, 6, 7), w), size=0.002)
    assert compare(g, y) == ["Conv+QuantizeLinear (integer)"]


def test_weights_stay_codes_for_a_product_while_others_compute_from_them():
    g = Qdq()
    w = g.learned(40, 9)
    sums = g.rounded(g.ReduceSum(w, [0]))
    assert any("integer" in k for k in compare(g, sums, g.rounded(g.MatMul(g.real(3, 40), w))))


def test_moves_need_no_floats():
    g = Qdq()
    grid = g.grid()
    x = g.Reshape(g.real(4, 30, grid=grid), [4, 5, 6])
    parts = g.Split(x, num_outputs=2, axis=2, outputs=2)
    outputs = [g.QuantizeLinear(y, *grid) for y in (*parts, g.Slice(x, [1], [4], [1]))]
    assert not any("uantize" in kernel for kernel in compare(g, *outputs))


def test_a_table_is_dequantised_after_the_gather():
    g = Qdq()
    assert compare(g, g.Gather(g.learned(50, 8), g.given([3, 1]))) == ["Gather", "DequantizeLinear"]


def two_readers(g):
    y = g.MatMul(g.real(3, 8), g.learned(8, 8))
    return g.rounded(y), y


def with_indices(g):
    return g.MaxPool(g.real(1, 2, 6), kernel_shape=[2], outputs=2)


NEAR_MISSES = {
    "scales along the depth": lambda g: g.MatMul(g.real(3, 8), g.learned(8, 8, axis=0)),
    "scales along the channels": lambda g: g.Conv(g.real(1, 4, 5), g.learned(4, 4, 2, axis=1)),
    "an input with many scales": lambda g: g.MatMul(
        g.real(3, 8, grid=(scales(g, 8), np.zeros(8, np.uint8))), g.real(8, 2)
    ),
    "a sum that could overflow": lambda g: g.MatMul(
        g.DequantizeLinear(g.given(np.full((1, 34000), 255, np.uint8)), np.float32(1)),
        g.DequantizeLinear(g.given(np.full((34000, 1), 255, np.uint8)), np.float32(1)),
    ),
    "a negative scale": lambda g: g.MaxPool(
        g.real(1, 2, 6, grid=(np.float32(-1), np.uint8(9))), kernel_shape=[2]
    ),
    "a pool with indices": with_indices,
    "a constant that raises the rank": lambda g: g.rounded(g.Mul(g.real(5), np.float32([[2]]))),
    "a constant with many values": lambda g: g.rounded(g.Add(g.real(256), g.random(256))),
    "two sources": lambda g: g.rounded(g.Max(g.real(9), g.real(9))),
    "padding": lambda g: g.rounded(g.Pad(g.real(9), [1, 1])),
    "blocks across the columns": lambda g: g.MatMul(
        g.input(3, 32),
        g.DequantizeLinear(codes(g, np.int8, 32, 32), scales(g, 32, 2), block_size=16),
    ),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses(name):
    g = Qdq()
    outputs = NEAR_MISSES[name](g)
    kernels = " ".join(compare(g, *([outputs] if isinstance(outputs, str) else outputs)))
    assert not any(word in kernels for word in ("integer", "bytes", "blocks", "Lookup"))


def test_a_result_that_is_also_read_as_floats():
    g = Qdq()
    assert compare(g, *two_readers(g)) == ["MatMul (integer)", "QuantizeLinear"]


def test_a_bias_that_could_overflow_stays_a_float():
    g, one = Qdq(), np.float32(1)
    x = g.DequantizeLinear(g.given(np.full((1, 1, 4), 255, np.uint8)), one)
    w, bias = g.DequantizeLinear(np.int8([[[127]]]), one), np.int32([2**31 - 9])
    compare(g, g.Conv(x, w, g.DequantizeLinear(bias, one)))


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("own", [(), (45,)])
def test_dynamic_products_take_their_epilogues(isa, own):
    g = Graph()
    x, scale, zero = g.DynamicQuantizeLinear(g.input(2, 9, 70), outputs=3)
    y = g.MatMulInteger(x, trained(g, np.int8, 30, 70, 45), zero, np.zeros(own, np.int8))
    y = g.Add(g.Mul(g.Cast(y, to=1), g.Mul(scale, scales(g, *own))), g.random(45))
    assert compare(g, g.Tanh(g.Add(y, g.input(2, 9, 45))), isa=isa) == [
        "DynamicQuantizeLinear",
        "MatMulInteger+Cast+Mul+Mul+Add+Add+Tanh (integer)",
    ]


@pytest.mark.parametrize("group", [1, 6])
def test_dynamic_convolutions_take_their_epilogues(group):
    g = Graph()
    x, scale, zero = g.DynamicQuantizeLinear(g.input(2, 6, 9, 9), outputs=3)
    y = g.ConvInteger(x, codes(g, np.uint8, 6, 6 // group, 3, 3), zero, np.uint8(120), group=group)
    y = g.Add(g.Mul(g.Cast(y, to=1), g.Mul(scale, scales(g))), g.random(1, 6, 1, 1))
    _, kernel = compare(g, g.Relu(g.Add(y, g.input(2, 6, 7, 7))))
    assert kernel.startswith("ConvInteger+Cast+Mul+Mul+Add+Add+Relu")


def test_scales_for_each_row_stay_outside_the_product():
    g = Graph()
    y = g.MatMulInteger(g.given(codes(g, np.uint8, 4, 9)), codes(g, np.int8, 9, 4))
    y = g.Mul(g.Cast(y, to=1), g.Mul(g.input(4, 1), scales(g, 4)))
    assert "MatMulInteger+Cast (integer)" in compare(g, y)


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
    ]:
        x, bias, residual = (
            np.float32(codes(g, np.int8, m, k).clip(-127)),
            g.random(n),
            g.random(m, n),
        )
        x[:, ::16] = 127
        x *= scales(g, m, 1)
        zeros = pick(g, "none", "packed", "float")
        y, w = nbits(g, g.given(x), k, n, bits, block, zeros, bias, accuracy_level=level)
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


@pytest.mark.parametrize("dtype", [*BYTES, ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2])
@pytest.mark.parametrize("form", ["tensor", "column", 16, 48, 100])
def test_quantised_weights(dtype, form):
    g = Graph(opset=25, seed=len(str(form)))
    for transposed, real in [(0, np.float32), (1, np.float32), (0, np.float16)]:
        shape, options = [99, 21], {"axis": 1 - transposed}
        own = {"tensor": [], "column": [21]}.get(form)
        if own is None:
            own, options = [-(-99 // form), 21], {"axis": transposed, "block_size": form}
        shape, own = (shape[::-1], own[::-1]) if transposed else (shape, own)
        grid = scales(g, *own).astype(real), pick(g, codes(g, dtype, *own), "")
        w = g.DequantizeLinear(codes(g, dtype, *shape), *grid, **options)
        x = g.given(g.random(pick(g, 1, 14), 99).astype(real))
        assert "MatMul (blocks)" in compare(
            g, g.Gemm(x, w, transB=1) if transposed else g.MatMul(x, w)
        )


def test_other_weights_are_dequantised_at_load():
    g = Graph(opset=21)
    w = g.DequantizeLinear(codes(g, ml_dtypes.int4, 600, 500, 1), scales(g))
    assert compare(g, g.Conv(g.input(1, 500, 1), g.Neg(w))) == ["Conv"]

"""The rewrites that keep a network quantized, and their near misses."""

import ml_dtypes
import numpy as np
import pytest

from tests.python.quantize.support import (
    BYTES,
    codes,
    compare,
    pick,
    random_window,
    scales,
    trained,
    tuned,
)
from tests.support import ISAS, Graph, assert_close, session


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


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", BYTES)
def test_a_residual_network_stays_in_bytes(dtype, isa):
    g, grid = Qdq(dtype), None

    def again(x):
        nonlocal grid
        grid = g.grid(0.04)
        return g.DequantizeLinear(g.QuantizeLinear(x, *grid), *grid)

    x = again(g.Conv(again(g.input(1, 3, 12, 12)), g.learned(12, 3, 3, 3)))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = g.DequantizeLinear(g.QuantizeLinear(x, *grid), *grid)
    y = again(g.Relu(g.Add(x, again(g.Conv(x, g.learned(12, 1, 3, 3), pads=[1] * 4, group=12)))))
    y = again(g.Mul(y, again(g.Sigmoid(y))))
    assert compare(g, g.rounded(g.Concat(x, y, axis=1)), isa=isa) == [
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

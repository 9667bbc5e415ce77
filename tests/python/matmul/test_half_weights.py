"""Float16 and bfloat16 weights stay 16 bits wide, and give what their widened copies give."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper

from tests.support import ISAS, Graph, assert_like_plain, session

HALVES = [np.float16, ml_dtypes.bfloat16]


def layer(dtype, form, x, w, bias, widened):
    """With `widened`, the same numbers go through a float32 product between two casts."""
    g = Graph(opset=21)
    a = g.given(x)
    if widened:
        a, w, bias = g.Cast(a, to=1), np.float32(w), np.float32(bias)
    if form == "Gemm":
        y = g.Gemm(a, w.T.copy(), bias, transB=1)
    else:
        y = g.Relu(g.Add(g.MatMul(a, w), bias))
    if widened:
        y = g.Cast(y, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    return g.model(y), g.feeds()


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("form", ["MatMul", "Gemm"])
@pytest.mark.parametrize(("m", "k", "n"), [(1, 300, 277), (5, 2500, 41), (40, 129, 700)])
def test_the_bits_are_those_of_widened_weights(isa, dtype, form, m, k, n):
    g = Graph(seed=m)
    x, w, bias = (
        v.astype(dtype) for v in (g.random(m, k), g.random(k, n, scale=0.05), g.random(n))
    )
    w[:4, 1], w[2, 3], w[5, -1] = [6e-8, -0.0, 1e-6, 65000], np.inf, np.nan
    narrow, wide = (layer(dtype, form, x, w, bias, widened) for widened in (False, True))
    ours = session(narrow[0], isa, threads=3)
    (got,), (expected,) = ours.run(narrow[1]), session(wide[0], isa, threads=1).run(wide[1])
    np.testing.assert_array_equal(np.float32(got), np.float32(expected))
    assert any("16-bit weights" in kernel for kernel in ours.kernels(narrow[1]))


def test_readers_of_one_constant_share_its_wide_copy():
    """Each copy would take 4 MiB, and so all of them more than the limit."""
    g = Graph()
    x, table = g.input(1 << 20, dtype=np.float16), g.name_of(np.float16(g.random(1 << 20)))
    for _ in range(30):
        x = g.Tanh(g.Add(x, table))
    model, feeds = g.model(x), g.feeds()
    expected, addend = np.float32(feeds["x0"]), numpy_helper.to_array(g.constants[0])
    for _ in range(30):
        expected = np.tanh(expected + addend)
    (got,) = session(model, memory_limit=48 << 20).run(feeds)
    np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(
    ("kernel", "attributes", "pixels", "method"),
    [
        ((1, 1), {}, 1, "16-bit weights"),
        ((1, 1), {}, 7, "16-bit weights"),
        ((1, 1), {"strides": [2, 2]}, 7, "16-bit weights"),
        ((1, 1), {"pads": [1] * 4}, 3, "16-bit weights"),
        ((3, 3), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}, 3, "16-bit weights"),
        ((2, 3), {"dilations": [2, 1], "pads": [1] * 4}, 6, "16-bit weights"),
        ((3, 3), {}, 8, "winograd 2x2"),
        ((3, 3), {"pads": [1] * 4}, 8, "winograd 4x4"),
    ],
)
def test_convolutions_keep_their_weights_narrow(isa, kernel, attributes, pixels, method):
    g = Graph()
    x, w = g.input(1, 130, pixels, pixels, dtype=np.float16), g.weights(150, 130, *kernel)
    y = g.Relu(g.Conv(x, np.float16(w), np.float16(g.random(150)), **attributes))
    model, feeds = g.model(*g.Split(y, axis=1, num_outputs=2, outputs=2)), g.feeds()
    ours = session(model, isa)
    assert f"Conv+Relu ({method})" in ours.kernels(feeds)
    assert_like_plain(ours.run(feeds), model, feeds, 2e-3)


@pytest.mark.parametrize(("stride", "odd_one"), [(1, "pixel"), (1, "weight"), (2, "weight")])
def test_narrow_convolutions_meet_an_infinity(stride, odd_one):
    g = Graph()
    x, w = np.float16(g.random(1, 70, 8, 8)), np.float16(g.weights(40, 70, 3, 3))
    (x if odd_one == "pixel" else w)[-1, -1, 0, 0] = np.inf
    model = g.model(g.Conv(g.given(x), w, pads=[1] * 4, strides=[stride] * 2))
    assert_like_plain(session(model).run(g.feeds()), model, g.feeds(), 2e-3)

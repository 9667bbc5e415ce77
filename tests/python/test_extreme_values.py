"""NaN, infinity and huge numbers stay where they belong, and long sums keep their digits."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from tests.python.quantize.support import nbits
from tests.support import ISAS, Graph, assert_close, assert_like_plain, plain_session, session

LOWEST = float(np.finfo(np.float32).min)
MARKERS = [np.nan, np.inf, -np.inf, LOWEST, 1e30, 1e12, -9999]


def tuned(g, y, isa=None, threads=1):
    ours, feeds = session(g.model(y), isa, threads=threads), g.feeds()
    return ours.run(feeds), " ".join(ours.kernels(feeds))


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("marker", MARKERS)
@pytest.mark.parametrize(
    ("side", "pad", "depth", "method"),
    [(17, 1, 45, "4x4"), (14, 2, 45, "4x4"), (8, 0, 270, "2x2")],
)
def test_winograd_keeps_a_marker_in_its_windows(isa, marker, side, pad, depth, method):
    g = Graph(seed=side)
    x, weights = g.random(1, depth, side, side), g.weights(depth + 1, depth, 3, 3)
    weights[::2, 3, 1] = 0
    x[0, 3, 0, 0] = x[0, 3, 6, 5] = x[0, -1, -1, -2] = marker
    residual = g.given(g.random(1, depth + 1, *[side + 2 * pad - 2] * 2))
    y = g.Conv(g.given(x), weights, g.random(depth + 1), pads=[pad] * 4)
    y = g.Relu(g.Add(y, g.MaxPool(residual, kernel_shape=[1, 1])))
    got, kernels = tuned(g, y, isa)
    assert f"winograd {method}" in kernels
    assert_like_plain(got, g.model(y), g.feeds(), 3e-5)
    assert_close(tuned(g, y, isa, threads=3)[0], got, 0)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("marker", [np.nan, 1e6])
def test_winograd_measures_each_group_apart(isa, marker):
    """Beside the first group's pixels, the second's marker would not stand out."""
    g = Graph()
    x = g.random(1, 96, 16, 16)
    x[:, :32] *= 1e6
    x[0, 40, 6, 5] = marker
    y = g.Conv(g.given(x), g.weights(96, 32, 3, 3), pads=[1] * 4, group=3)
    (got,), kernels = tuned(g, y, isa)
    assert "winograd 4x4" in kernels
    (wanted,) = plain_session(g.model(y)).run(g.feeds())
    np.testing.assert_allclose(got[:, 32:], wanted[:, 32:], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("marker", MARKERS)
@pytest.mark.parametrize(("taps", "dilation"), [(3, 1), (5, 2), (7, 1), (11, 3)])
def test_winograd_along_a_line_keeps_a_marker_in_its_windows(isa, marker, taps, dilation):
    g = Graph(seed=taps)
    x, weights = g.random(2, 60, 403), g.weights(70, 60, taps)
    x[0, 3, 0] = x[0, 3, 101] = x[0, 4, 202] = x[1, 5, 303] = x[0, -1, -1] = marker
    pads = [taps // 2 * dilation] * 2
    y = g.Conv(g.given(x), weights, g.random(70), pads=pads, dilations=[dilation])
    y = g.Relu(g.Add(y, g.MaxPool(g.given(g.random(2, 70, 403)), kernel_shape=[1])))
    got, kernels = tuned(g, y, isa)
    assert "winograd 1-D" in kernels
    assert_like_plain(got, g.model(y), g.feeds(), 3e-5)
    assert_close(tuned(g, y, isa, threads=3)[0], got, 0)


@pytest.mark.parametrize("taps", [3, 5, 7])
@pytest.mark.parametrize("at", range(200, 204))
def test_winograd_leaves_silence_silent(taps, at):
    g = Graph()
    x = np.zeros((1, 64, 400), np.float32)
    x[..., at] = g.random(1, 64)
    (y,), kernels = tuned(g, g.Conv(g.given(x), g.weights(64, 64, taps)))
    assert "winograd 1-D" in kernels
    assert y.any(1).sum() == taps


def test_winograd_leaves_an_empty_background_empty():
    g = Graph()
    x = np.zeros((1, 64, 16, 16), np.float32)
    x[..., 5, 5] = g.random(1, 64)
    (y,), kernels = tuned(g, g.Conv(g.given(x), g.weights(64, 64, 3, 3), pads=[1] * 4))
    assert "winograd" in kernels
    assert y.any(1).sum() == 9


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize("shape", [(32, 32), (32, 1), (32, 2), (2, 32)])
def test_padding_meets_a_weight_that_is_not_finite(value, constant, shape):
    g = Graph()
    weights = g.weights(*shape, 3, 3)
    weights[1, 0, 0, 0] = value
    operands = g.given(g.random(1, 32, 12, 12)), weights if constant else g.given(weights)
    y = g.Conv(*operands, group=32 // shape[1], pads=[1] * 4)
    got, _ = tuned(g, y)
    assert np.isnan(got[0][0, 1, 0]).all()
    assert_like_plain(got, g.model(y), g.feeds(), 3e-5)


def test_a_batch_norm_with_no_variance():
    g = Graph()
    one = np.ones(1, np.float32)
    y = g.BatchNormalization(g.given(np.float32([[0], [2]])), one, one, one, 0 * one, epsilon=0.0)
    assert tuned(g, y)[0][0].tolist() == [[-np.inf], [np.inf]]


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("marker", [np.nan, np.inf, LOWEST])
@pytest.mark.parametrize("fill", [-np.inf, -1e30, -1e4])
@pytest.mark.parametrize("queries", [1, 20])
def test_a_where_mask_hides_any_key(isa, marker, fill, queries):
    g = Graph()
    q, k, v = g.random(queries, 8), g.random(8, 43), g.random(43, 5)
    keep = np.arange(43) % 3 > 0
    weights = np.exp(q.astype(float) @ k[:, keep])
    k[0, ~keep] = marker
    p = g.Softmax(g.Where(g.given(keep), g.MatMul(g.given(q), g.given(k)), fill))
    y = g.MatMul(g.Where(g.IsNaN(p), 0.0, p), g.given(v))
    got, kernels = tuned(g, y, isa)
    assert "Attention" in kernels
    expected = np.float32(weights / weights.sum(1, keepdims=True) @ v[keep])
    assert_close(got, [expected], 3e-5, (g.model(y), g.feeds()))


@pytest.mark.parametrize("length", [4, 60])
@pytest.mark.parametrize("slot", [1, 2])
def test_causal_attention_does_not_see_a_later_nan(length, slot):
    g = Graph(23)
    operands = g.random(3, 1, 1, length, 8)
    operands[slot, ..., -2, 0] = np.nan
    (y,), _ = tuned(g, g.Attention(*map(g.given, operands), is_causal=1))
    assert np.isnan(y[0, 0]).any(1).tolist() == [False] * (length - 2) + [True] * 2


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("marker", [np.inf, 1e30])
@pytest.mark.parametrize("bits", [4, 8])
def test_weights_in_blocks_meet_a_huge_input(isa, marker, bits):
    g = Graph()
    x = g.random(2, 64)
    x[0, 40] = marker
    y, _ = nbits(g, g.given(x), 64, 500, bits)
    assert_like_plain(tuned(g, y, isa)[0], g.model(y), g.feeds(), 3e-5)


LONG = 1_000_000


def tenths(*shape):
    """Equal terms round the same way every time, which is the worst case."""
    return np.full(shape, 0.1, np.float32)


def ones(*shape):
    return np.ones(shape, np.float32)


def attended(g, queries):
    keys = g.given(np.resize(np.float32([0, -1]), (1, LONG)))
    weights = g.Softmax(g.MatMul(g.given(ones(queries, 1)), keys))
    return g.Mul(g.MatMul(weights, g.given(tenths(LONG, 2))), float(LONG))


def averaged(g, *window):
    pooled = g.AveragePool(g.given(tenths(1, 3, *window)), kernel_shape=window)
    return g.Mul(pooled, float(LONG))


def softmax_down_columns(g):
    x = np.zeros((LONG, 2), np.float32)
    x[0] = np.log(10)
    return g.Mul(g.Gather(g.Softmax(g.given(x), axis=0), 1), 0.1 * LONG * (LONG + 9))


def resized(g):
    y = g.Resize(g.given(tenths(LONG)), "", "", [1], mode="linear", antialias=1)
    return g.Mul(y, float(LONG))


def normalized(g):
    y = g.Normalizer(g.given(tenths(1, LONG)), norm="L1", domain="ai.onnx.ml")
    return g.Mul(y, 0.1 * LONG * LONG)


def quantised(g):
    """With a free depth, which turns out to be more than 32-bit sums can take."""
    a, b = g.input(1, "k", dtype=np.uint8), g.input("k", 2, dtype=np.uint8)
    g.fixed |= {a: np.full((1, LONG), 250, np.uint8), b: np.full((LONG, 2), 250, np.uint8)}
    g.shapes.clear()
    return g.MatMul(g.DequantizeLinear(a, 0.1 / 250), g.DequantizeLinear(b, 1 / 250))


# Each comes to a tenth of LONG.
SUMS = {
    "row": lambda g: g.MatMul(g.given(tenths(1, LONG)), ones(LONG, 1)),
    "rows": lambda g: g.MatMul(g.given(tenths(5, LONG)), g.given(ones(LONG, 2))),
    "wide row": lambda g: g.Mul(g.MatMul(g.given(tenths(1, LONG // 8)), ones(LONG // 8, 128)), 8.0),
    "conv": lambda g: g.Conv(g.given(tenths(1, 100, LONG // 100)), ones(20, 100, LONG // 100)),
    "few filters": lambda g: g.Conv(g.given(tenths(1, 1, LONG)), ones(1, 1, LONG)),
    "depthwise": lambda g: g.Conv(g.given(tenths(1, 2, LONG)), ones(2, 1, LONG), group=2),
    "one query": lambda g: attended(g, 1),
    "many queries": lambda g: attended(g, 9),
    "pool of a row": lambda g: averaged(g, LONG),
    "pool of a column": lambda g: averaged(g, LONG, 1),
    "softmax": softmax_down_columns,
    "resize": resized,
    "normalizer": normalized,
    "quantised": quantised,
    "reduction": lambda g: g.ReduceSum(g.given(tenths(LONG, 2)), [0]),
}


@pytest.mark.parametrize("name", SUMS)
def test_long_sums_keep_their_digits(name):
    g = Graph()
    (y,), _ = tuned(g, SUMS[name](g))
    assert_close([y], [np.full_like(y, 0.1 * LONG)], 5e-5)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("start", [session, plain_session])
def test_clip_ends_at_the_largest_number_of_its_type(dtype, start):
    g, top, zero = Graph(), ml_dtypes.finfo(dtype).max, np.array(0, dtype)
    x = g.given(np.array([np.inf, -np.inf, np.nan], dtype))
    got = start(g.model(g.Clip(x, zero), g.Clip(x, "", zero), g.Clip(x))).run(g.feeds())
    expected = [top, 0, np.nan], [0, -top, np.nan], [top, -top, np.nan]
    assert_close(got, [np.array(values, dtype) for values in expected], 0)


@pytest.mark.parametrize("name", ["INT4", "UINT4", "INT2", "UINT2"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_cast_to_a_few_bits_rounds_to_even(name, dtype):
    g, count = Graph(25), 2 ** int(name[-1])
    low = 0 if name[0] == "U" else -count // 2
    x = np.arange(low, low + count - 1, 0.25, dtype)
    y = g.Cast(g.Cast(g.given(x), to=getattr(TensorProto, name)), to=TensorProto.FLOAT)
    assert tuned(g, y)[0][0].tolist() == np.rint(x).tolist()

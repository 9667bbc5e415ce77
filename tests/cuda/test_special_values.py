"""NaN, infinity, empty axes and awkward fractions give what the CPU's plain kernels give."""

import numpy as np
import pytest

from tests.cuda.support import BFLOAT16, check, on_gpu
from tests.support import Graph
from tools import native

ODD = [np.nan, np.inf, -np.inf]


def sprinkled(g, *shape, among=ODD, dtype=np.float32):
    x = g.random(*shape)
    x.flat[g.rng.choice(x.size, len(among), replace=False)] = among
    return g.given(x.astype(dtype))


@pytest.mark.parametrize("odd", ODD)
def test_a_fused_relu_after_a_product(odd):
    g = Graph()
    x, image = sprinkled(g, 5, 8, among=[odd]), sprinkled(g, 1, 4, 3, 3, among=[odd])
    product = g.Relu(g.Gemm(x, g.weights(8, 8), g.random(8)))
    check(g, product, g.Relu(g.Conv(image, g.weights(4, 4, 1, 1), g.random(4))))


@pytest.mark.parametrize("group", [1, 4])
@pytest.mark.parametrize("odd", ODD)
def test_a_fused_relu_after_a_convolution(odd, group):
    g = Graph()
    x = sprinkled(g, 1, 4, 8, 8, among=[odd])
    y = g.Conv(x, g.weights(4, 4 // group, 3, 3), g.random(4), pads=[1] * 4, group=group)
    check(g, g.Relu(y))


def test_a_nan_reaches_only_the_windows_that_hold_it():
    g = Graph()
    x = np.zeros((1, 2, 8, 8), np.float32)
    x[..., 3, 3] = np.nan
    check(g, g.Conv(g.given(x), g.weights(3, 2, 3, 3)))


def test_infinite_weights_and_factors_are_declined():
    g = Graph()
    x, weights, ones = g.input(1, 2, 4, 4), g.weights(2, 2, 3, 3), np.ones(2, np.float32)
    weights[0, 0, 0, 0] = np.inf
    for y in (
        g.Conv(x, weights, pads=[1] * 4),
        g.BatchNormalization(x, ones, ones, ones, 0 * ones, epsilon=0.0),
    ):
        with pytest.raises(native.LinnetError, match="is not finite"):
            on_gpu(g.model(y))
        check(g, y, devices="cuda,cpu")


@pytest.mark.parametrize("dtype", [np.float32, np.float16, BFLOAT16], ids=["32", "16", "brain"])
def test_clip_ends_at_the_largest_finite_number(dtype):
    g = Graph()
    x, zero = g.given(np.array([[*ODD, 1]], dtype).T), np.zeros((), dtype)
    free, nan = g.given(zero), g.given(np.array(np.nan, dtype))
    fused = g.Clip(g.MatMul(x, np.ones((1, 4), dtype)), zero)
    forms = [(), (zero,), ("", zero), (free,), ("", free), (nan, nan)]
    check(g, fused, *(g.Clip(x, *limits) for limits in forms), tolerance=0)


@pytest.mark.parametrize("seed", range(4))
def test_maxima_pools_and_rows(seed):
    g = Graph(19, seed)
    x, other = sprinkled(g, 2, 4, 5, 9), sprinkled(g, 2, 4, 5, 9)
    window = {"kernel_shape": [2, 3], "pads": [1] * 4}
    scale = g.random(9)
    check(
        g,
        *(f(x, other) for f in (g.Max, g.Min, g.PRelu)),
        *(f(x, **window) for f in (g.MaxPool, g.AveragePool)),
        *(f(x) for f in (g.GlobalMaxPool, g.GlobalAveragePool)),
        *(
            f(x, axis=axis)
            for f in (g.Softmax, g.LogSoftmax, g.ArgMax, g.ArgMin)
            for axis in (1, 3)
        ),
        *(f(x, [3]) for f in (g.ReduceMax, g.ReduceMin, g.ReduceL1, g.ReduceL2, g.ReduceProd)),
        g.CumSum(x, 3, exclusive=1),
        g.LayerNormalization(x, scale),
        g.Resize(x, "", [1.0, 1.0, 2.0, 3.0], mode="linear"),
        g.Conv(x, g.weights(3, 4, 2, 2), pads=[0, 0, 1, 1]),
        g.ConvTranspose(x, g.weights(4, 2, 2, 2), strides=[2, 2]),
    )


@pytest.mark.parametrize("depth", [8, 7], ids=["tensor cores", "general"])
@pytest.mark.parametrize("fill", [-np.inf, -1e30, -1e4, -1.0])
def test_a_where_mask_hides_a_nan(fill, depth):
    g = Graph()
    keys, seen = g.random(2, depth, 6), np.ones((4, 6), bool)
    keys[0, 0, 1], keys[1, 2, 4], seen[:, [1, 4]] = np.nan, np.inf, False
    scores = g.MatMul(
        g.input(2, 4, depth), g.Transpose(g.given(keys.swapaxes(1, 2).copy()), perm=[0, 2, 1])
    )
    weights = g.Softmax(g.Where(g.given(seen), scores, fill))
    assert check(g, g.MatMul(weights, g.input(2, 6, 8)))[-1].startswith("Attention")


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("slot", range(3))
@pytest.mark.parametrize("odd", ODD)
def test_attention_on_tensor_cores(odd, slot, causal):
    g = Graph(23, slot)
    inputs = [sprinkled(g, 1, 1, 20, 8, among=[odd] * (i == slot)) for i in range(3)]
    assert check(g, g.Attention(*inputs, is_causal=causal)) == ["Attention (tensor cores)"]


@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize("positions", ["asymmetric", "half_pixel"])
def test_nearest_resize_follows_the_intended_fraction(positions, rounding):
    g = Graph(19)
    x = g.given(np.arange(900, dtype=np.float32))
    how = {"coordinate_transformation_mode": positions, "nearest_mode": rounding}
    check(g, *(g.Resize(x, "", [s], **how) for s in (1 / 3, 2 / 3, 0.1, 0.7, 1.2)), tolerance=0)


def test_empty_axes():
    g = Graph(19)
    x, nothing = g.input("n", 4), g.input(0, "m")
    image = g.input("n", 2, 3, 3)
    check(
        g,
        g.Concat(nothing, x, g.input(0), axis=0),
        g.Reshape(g.Neg(x), g.Concat(g.size(x, 1), g.size(x, 0), axis=0), allowzero=1),
        g.Relu(g.Gemm(g.Transpose(x), x, g.random(4))),
        *(f(x, [0]) for f in (g.ReduceMean, g.ReduceMax, g.ReduceProd)),
        g.Pad(x, [1, 0, 1, 0], 2.0),
        g.LayerNormalization(x, g.random(4)),
        g.GlobalMaxPool(g.MaxPool(image, kernel_shape=[2, 2])),
        sizes=[{"n": 0, "m": 4}, {"n": 2, "m": 7}],
    )


def test_a_computed_zero_in_a_target_copies_the_axis():
    g = Graph()
    x, other = g.input(2, "n"), g.input("m")
    y = g.Reshape(g.Neg(x), g.Concat(g.size(other, 0), [-1], axis=0))
    check(g, y, sizes=[{"n": 6, "m": 0}, {"n": 6, "m": 3}])


def test_an_addend_may_not_be_larger_than_its_product():
    g = Graph()
    ours = on_gpu(g.model(g.Gemm(g.input("n", 4), g.weights(4, 4), g.input("m", 4))))
    assert ours.run(g.feeds(n=3, m=1))[0].shape == (3, 4)
    with pytest.raises(native.LinnetError, match="Gemm"):
        ours.run(g.feeds(n=1, m=3))

"""The rewrites of convolution fire on what exporters write, and hold off on a near miss."""

import numpy as np
import pytest

from tests import support
from tests.support import Graph

IMAGES = ({"n": 1, "h": 5, "w": 9}, {"n": 2, "h": 12, "w": 6})


def check(*arguments, **options):
    """Which of the direct methods takes a small convolution depends on the processor."""
    return [name.removesuffix(" (planar)") for name in support.check(*arguments, **options)]


def conv(g, x, channels=6, filters=6, side=3):
    return g.Conv(x, g.weights(filters, channels, side, side), pads=[side // 2] * 4)


def batch_norm(g, x, channels=6):
    scale, bias, mean, spread = (g.random(channels) for _ in range(4))
    return g.BatchNormalization(x, scale, bias, mean, spread**2 + 0.5)


def test_convolution_takes_batch_norm_residual_and_activation():
    g = Graph()
    x = g.input("n", 6, "h", "w")
    inner = g.Clip(batch_norm(g, conv(g, x)), 0.0, 6.0)
    y = g.Relu(g.Add(x, batch_norm(g, conv(g, inner))))
    expected = ["Transpose", "Conv+Mul+Add+Clip", "Conv+Mul+Add+Add+Relu", "Transpose"]
    assert check(g, y, sizes=IMAGES) == expected


def test_residual_that_is_also_the_input_is_not_overwritten():
    g = Graph()
    x = g.Sigmoid(conv(g, g.input("n", 6, "h", "w")))
    assert "Conv+Add" in check(g, g.Add(conv(g, x), x), sizes=IMAGES)


@pytest.mark.parametrize(
    "after",
    [
        lambda g, y: [g.Relu(y), y],
        lambda g, y: [g.Add(y, g.input(1, 6, 1, 1))],
        lambda g, y: [g.Mul(y, g.random(6))],
        lambda g, y: [g.Add(y, g.random(1, 1, 1, 1, 1))],
        lambda g, y: [g.Sub(g.random(6, 1, 1), y)],
        lambda g, y: [g.Div(y, np.zeros((6, 1, 1), np.float32))],
        lambda g, y: [g.Clip(y, g.input())],
    ],
    ids=["shared", "broadcast", "by column", "higher rank", "reversed", "by zero", "free limit"],
)
def test_convolution_near_misses(after):
    g = Graph()
    assert "Conv" in check(g, *after(g, conv(g, g.input(2, 6, 6, 6))))


def test_nothing_is_moved_in_front_of_an_activation_or_a_residual():
    g = Graph()
    x = g.input(2, 6, 4, 5)
    kernels = check(g, batch_norm(g, g.Relu(conv(g, x))), g.Mul(g.Add(conv(g, x), x), 2.0))
    assert {"Conv+Relu", "Conv+Add", "Mul"} <= set(kernels)


def test_channels_stay_last_through_a_network():
    g = Graph()
    x = conv(g, g.input("n", 6, "h", "w"))
    gate = g.Sigmoid(conv(g, g.ReduceMean(x, [2, 3]), side=1))
    first, second = g.Split(g.PRelu(g.Mul(x, gate), g.random(6, 1, 1)), [2, 4], axis=1, outputs=2)
    x = g.Pad(g.Concat(second, first, axis=-3), [0, 0, 1, 2, 0, 0, 0, 1], mode="reflect")
    x = g.Resize(g.MaxPool(x, kernel_shape=[2, 2]), "", [1.0, 1.0, 2.0, 1.5], mode="linear")
    x = conv(g, g.Slice(batch_norm(g, x), [1, 0], [99, -1], [1, 3]), channels=5)
    y = g.Gemm(g.ReduceMean(x, [2, 3], keepdims=0), g.weights(3, 6), transB=1)
    assert check(g, y, sizes=IMAGES).count("Transpose") == 1


def test_a_model_that_is_channels_last_needs_no_transpose():
    g = Graph()
    x = g.Transpose(g.input("n", "h", "w", 6), perm=[0, 3, 1, 2])
    assert check(g, g.Relu(g.Transpose(conv(g, x), perm=[0, 2, 3, 1])), sizes=IMAGES) == [
        "Conv+Relu"
    ]


@pytest.mark.parametrize("axes", [[0], [1], [2], [1, 3], [0, 2, 3]])
@pytest.mark.parametrize("keep", [0, 1])
def test_reductions_of_channels_last(axes, keep):
    g = Graph()
    check(g, g.ReduceMax(conv(g, g.input("n", 6, "h", "w")), axes, keepdims=keep), sizes=IMAGES)


def test_an_input_of_undeclared_rank_still_gets_the_tuned_convolution():
    g = Graph()
    assert "Conv+Relu" in check(g, g.Relu(conv(g, g.input(1, 6, 4, 4, declared=False))))

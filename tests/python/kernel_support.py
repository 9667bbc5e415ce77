"""For each subject's test_kernels.py: awkward sizes, and a tuned kernel against the plain one."""

import numpy as np

from tests.support import assert_like_plain, session

SIZES = [1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 33, 47, 64, 65, 100, 130]


def agree(g, *outputs, isa, **sizes):
    """Also holds that the number of threads does not change one bit. Gives the kernels."""
    model, feeds = g.model(*outputs), g.feeds(**sizes)
    alone = session(model, isa, threads=1)
    got = alone.run(feeds)
    assert_like_plain(got, model, feeds, 3e-5)
    for shared, single in zip(session(model, isa, threads=3).run(feeds), got, strict=True):
        np.testing.assert_array_equal(shared, single)
    return alone.kernels(feeds)


def pick(g, options):
    return options[g.rng.integers(len(options))]


def numbers(g, low, high, count):
    return g.rng.integers(low, high + 1, count).tolist()


def weights(g, *shape):
    return g.given(g.weights(*shape)) if g.rng.random() < 0.2 else g.weights(*shape)


def epilogue(g, y, twin):
    if g.rng.random() < 0.4:
        y = g.Add(y, twin())
    return getattr(g, pick(g, ["Identity", "Relu", "Tanh", "HardSwish"]))(y)


def window(g, rank, widest=4):
    kernel, dilations = numbers(g, 1, widest, rank), pick(g, [[1] * rank, numbers(g, 1, 3, rank)])
    size = [
        k * d + int(g.rng.integers(36 // rank**2)) for k, d in zip(kernel, dilations, strict=True)
    ]
    attributes = {"kernel_shape": kernel, "dilations": dilations, "strides": numbers(g, 1, 3, rank)}
    if g.rng.random() < 0.2:
        return size, {**attributes, "auto_pad": pick(g, ["SAME_UPPER", "SAME_LOWER", "VALID"])}
    return size, {**attributes, "pads": numbers(g, 0, 3, 2 * rank)}

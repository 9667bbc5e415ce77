"""Convolutions that write straight into a Concat of channels, or that stand in for a Split."""

import numpy as np
import pytest

from tests.python.kernel_support import agree, pick
from tests.support import ISAS, Graph, assert_like_plain, session
from tools import native

each_isa = pytest.mark.parametrize("isa", ISAS)


def conv(g, x, channels, filters, side=1, **attributes):
    w = g.weights(filters, channels // attributes.get("group", 1), side, side)
    return g.Conv(x, w, g.random(filters), pads=[side // 2] * 4, **attributes)


def branch(g, x):
    """Gives a result and its channels."""
    filters = pick(g, [3, 16, 21, 40])
    return pick(g, [
        lambda: (g.Relu(conv(g, x, 32, filters)), filters),
        lambda: (g.Tanh(conv(g, x, 32, filters, 3)), filters),
        lambda: (conv(g, x, 32, 24, 3, group=2), 24),
        lambda: (conv(g, x, 32, 32, 3, group=32), 32),
        lambda: (g.Add(conv(g, x, 32, 32, 3), x), 32),
        lambda: (g.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4), 32),
        lambda: (g.Concat(conv(g, x, 32, 8), conv(g, x, 32, 9), axis=1), 17),
    ])()  # fmt: skip


@each_isa
@pytest.mark.parametrize("seed", range(12))
def test_branches_of_every_kind(isa, seed):
    g = Graph(seed=seed)
    image = g.random(pick(g, [1, 2]), 32, 17, 18)
    image[0, 0, 5, 5] = 1e6 if seed % 2 else 0  # Winograd then takes that tile directly
    x = conv(g, g.given(image), 32, 32)
    parts, channels = zip(*(branch(g, x) for _ in range(3)), strict=True)
    twice = seed % 4 == 3
    joined = g.Concat(*parts, *parts[:twice], axis=1)
    y = conv(g, joined, sum(channels) + twice * channels[0], 8)
    agree(g, y, *parts[: seed % 3 == 0], *[joined] * (seed % 5 == 0), isa=isa)


def two_branches(g, first, second):
    parts = conv(g, first, 16, 64), conv(g, second, 16, 64, 3)
    return g.GlobalAveragePool(g.Concat(*parts, axis=1))


def test_the_parts_take_no_memory_of_their_own():
    g = Graph()
    x = g.input(1, 16, 64, 64)
    used = {}
    session(g.model(two_branches(g, x, x)), threads=1).run(
        g.feeds(), lambda step: used.setdefault(step.kernel.decode(), step.bytes_in_use)
    )
    assert used["Concat"] == 128 * 64 * 64 * 4


def test_sizes_may_change_be_empty_or_not_fit():
    g = Graph()
    model = g.model(two_branches(g, g.input("n", 16, "a", 9), g.input("n", 16, "b", 9)))
    ours = session(model, threads=1)
    for n, a, b in (1, 5, 5), (2, 30, 30), (0, 4, 4), (1, 3, 40), (1, 40, 3), (1, 5, 5):
        feeds = g.feeds(n=n, a=a, b=b)
        if a == b:
            assert_like_plain(ours.run(feeds), model, feeds, 3e-5)
            continue
        with pytest.raises(native.LinnetError, match="cannot be joined"):
            ours.run(feeds)


def test_a_shape_from_data_may_come_between_the_parts():
    g = Graph()
    x, keep = g.input(1, 16, 20, 9), g.input(40, dtype=bool)
    first = conv(g, x, 16, 32)
    found = g.Cast(g.NonZero(keep), to=1)
    second = conv(g, g.Add(x, g.ReduceSum(g.Tile(found, [500, 1]), keepdims=0)), 16, 32)
    model = g.model(conv(g, g.Concat(first, second, axis=1), 64, 8))
    ours = session(model)
    for count in 1, 40, 2, 2:
        feeds = g.feeds() | {keep: np.arange(40) < count}
        assert_like_plain(ours.run(feeds), model, feeds, 3e-5)


@each_isa
@pytest.mark.parametrize(
    ("sizes", "axis", "side", "copies"),
    [
        ([16, 48], 1, 1, False),
        ([32, 16, 16], -3, 1, False),
        ([24, 40], 1, 1, True),
        ([32, 32], 1, 3, True),
        ([32, 32], 3, 1, True),
    ],
)
def test_a_split_of_a_pointwise_convolution_is_not_copied(isa, sizes, axis, side, copies):
    g = Graph()
    y = conv(g, g.input(1, 20, 5, 64), 20, 64, side)
    y = g.Relu(g.BatchNormalization(y, *(abs(g.random(64)) + 0.5 for _ in range(4))))
    parts = g.Split(y, np.array(sizes), axis=axis, outputs=len(sizes))
    assert ("Split" in agree(g, parts[0], parts[-1], isa=isa)) == copies


def test_a_convolution_that_others_read_stays_whole():
    g = Graph()
    y = conv(g, g.input(1, 20, 5, 6), 20, 64)
    halves = g.Split(y, axis=1, num_outputs=2, outputs=2)
    assert agree(g, *halves, y, isa=None).count("Conv") == 1

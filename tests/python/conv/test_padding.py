"""A Pad joins the convolution after it, where that keeps the result."""

import pytest

from tests.python.movement.test_rewrites import IMAGES, conv
from tests.support import Graph, check


@pytest.mark.parametrize(
    ("pads", "more", "absorbed"),
    [
        ([0, 0, 1, 0, 0, 0, 2, 3], {}, True),
        ([0, 0, 1, 0, 0, 0, 2, 3], {"pads": [1, 2, 0, 1], "strides": [2, 2]}, True),
        ([0, 0, 1, 0, 0, 0, 2, 3], {"auto_pad": "SAME_UPPER", "strides": [2, 2]}, False),
        ([0, 0, 1, -1, 0, 0, 2, 3], {}, False),
        ([1, 0, 1, 0, 0, 0, 2, 3], {}, False),
    ],
)
def test_a_pad_of_zeros_joins_its_convolution(pads, more, absorbed):
    g = Graph()
    y = g.Conv(g.Pad(g.input("n", 5, "h", "w"), pads), g.weights(20, 5, 3, 3), **more)
    assert ("Pad" not in check(g, y, sizes=IMAGES)) == absorbed


@pytest.mark.parametrize(("value", "mode"), [(1.0, "constant"), (0.0, "edge")])
def test_other_padding_stays(value, mode):
    g = Graph()
    x = g.Pad(g.input(1, 12, 4, 5), [0, 0, 1, 1, 0, 0, 1, 1], value, mode=mode)
    assert "Pad" in check(g, conv(g, x))

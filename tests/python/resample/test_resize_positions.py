"""Resize picks the pixels that exact fractions give, though a float32 cannot hold its scale."""

import math
from fractions import Fraction

import numpy as np
import pytest

from tests.support import Graph, session

HALF = Fraction(1, 2)
POSITIONS = {
    "asymmetric": lambda i, scale: i / scale,
    "half_pixel": lambda i, scale: (i + HALF) / scale - HALF,
    "tf_half_pixel_for_nn": lambda i, scale: (i + HALF) / scale,
}
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda at: math.ceil(at - HALF),
    "round_prefer_ceil": lambda at: math.floor(at + HALF),
}


def resized(length, *operands, opset=11, **settings):
    g = Graph(opset)
    y = g.Resize(g.given(np.arange(length, dtype=np.float32)), *operands, **settings)
    return session(g.model(y)).run(g.feeds())[0]


@pytest.mark.parametrize("scale", ["1/3", "1/6", "2/3", "1/10", "7/10", "6/5", "10/3", "224/1001"])
@pytest.mark.parametrize("mode", POSITIONS)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_nearest(scale, mode, rounding):
    scale, settings = Fraction(scale), {"coordinate_transformation_mode": mode}
    y = resized(3003, np.float32([]), np.float32([scale]), nearest_mode=rounding, **settings)
    picks = [ROUNDINGS[rounding](POSITIONS[mode](i, scale)) for i in range(len(y))]
    assert len(y) == math.floor(3003 * scale)
    assert y.tolist() == np.clip(picks, 0, 3002).tolist()


def test_nearest_before_opset_11():
    assert resized(3000, np.float32([1 / 3]), opset=10).tolist() == list(range(0, 3000, 3))


def test_a_near_tie_on_a_long_axis_is_no_tie():
    length, settings = 3_000_000, {"coordinate_transformation_mode": "asymmetric"}
    y = resized(length, "", "", [length + 1], opset=13, nearest_mode="floor", **settings)
    assert np.array_equal(y, np.arange(length + 1) * length // (length + 1))


def test_a_crop_in_tenths():
    settings = {"coordinate_transformation_mode": "tf_crop_and_resize", "nearest_mode": "floor"}
    y = resized(1001, np.float32([0.1, 0.7]), "", [601], opset=13, **settings)
    assert y.tolist() == list(range(100, 701))


def test_linear_lands_on_pixels_and_leaves_their_neighbours_out():
    g, x = Graph(), np.resize(np.float32([np.nan, 1, np.nan]), 3000)
    y = g.Resize(g.given(x), "", np.float32([1 / 3]), mode="linear")
    assert session(g.model(y)).run(g.feeds())[0].tolist() == [1] * 1000

"""Infinity, empty inputs, awkward fractions and bad indices, against the CPU's plain kernels."""

import numpy as np
import pytest

import linnet
from tests.npu.support import assert_agrees, assert_whole, check, load, standin_only
from tests.support import Graph


@standin_only
def test_clip_ends_at_the_largest_finite_number():
    g = Graph()
    x, free = g.given(np.float32([np.inf, -np.inf, 1])), g.given(np.float32(0))
    check(g, g.Clip(x), g.Clip(x, 0.0), g.Clip(x, "", 0.0), g.Clip(x, free), g.Clip(x, "", free))


@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize("positions", ["asymmetric", "half_pixel", "align_corners"])
def test_nearest_resize_follows_the_intended_fraction(positions, rounding):
    g = Graph(19)
    x = g.given(np.arange(1800, dtype=np.float32).reshape(1, 1, 2, 900))
    how = {"coordinate_transformation_mode": positions, "nearest_mode": rounding}
    scales = 1 / 3, 2 / 3, 0.1, 0.7, 1.2, 0.5, 3.0
    check(g, *(g.Resize(x, "", [1.0, 1.0, 2.0, scale], **how) for scale in scales))


def test_nearest_resize_of_opset_10_rounds_up_when_it_shrinks():
    g = Graph(10)
    check(g, g.Resize(g.input(1, 2, 10, 10), [1.0, 1.0, 0.6, 0.5]))


def test_concat_passes_over_the_other_axes_of_an_empty_input():
    g = Graph()
    x = g.input(2, 3)
    check(g, g.Concat(x, np.zeros((7, 5, 0), np.float32), x, axis=-1))


def assert_refuses(model, good, bad, message):
    ours = load(model)
    assert_whole(ours)
    with pytest.raises(linnet.errors.InvalidArgument, match=message):
        ours.run(None, {"x0": np.array(bad)})
    assert_agrees(ours, model, {"x0": np.array(good)})


@pytest.mark.parametrize("is_output", [False, True])
def test_an_index_that_is_computed_on_the_npu_is_checked(is_output):
    g = Graph()
    indices = g.Add(g.input(2, dtype=np.int64), 1)
    model = g.model(g.Gather(g.random(20, 4), indices), *[indices] * is_output)
    assert_refuses(model, [18, -21], [0, 19], "holds the index 20.* size 20")


def test_each_index_of_a_tuple_is_checked_against_its_own_axis():
    g = Graph()
    model = g.model(g.GatherND(g.random(3, 20), g.input(1, 2, dtype=np.int64)))
    assert_refuses(model, [[2, 19]], [[5, 0]], "holds the index 5.* size 3")

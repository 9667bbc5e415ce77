"""Data movement: the cases that random uses do not reach."""

import ml_dtypes
import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from tests.python.draws import HIGHEST, LOWEST, ints
from tests.python.operator_support import INT64, assert_same_values, result
from tests.support import Graph, assert_close, session


@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize(
    ("end", "expected"), [(INT64.min, [4, 3, 2, 1, 0]), (0, [4, 3, 2, 1]), (INT64.max, [])]
)
def test_slicing_backwards(end, expected, free):
    g = Graph()
    x = g.input("n", dtype=np.int64)
    g.fixed[x] = np.arange(5)
    y = g.Slice(x, [-1], g.given([end]) if free else [end], [0], [-1])
    assert result(g, g.Concat(y, g.Shape(y), axis=0), n=5).tolist() == [*expected, len(expected)]


def test_a_literal_zero_in_a_target_shape():
    g = Graph()
    y = g.Reshape(g.Reshape(g.input(0, 4, 3), [2, 3, -1]), [0, 0, 5], allowzero=1)
    assert result(g, y).shape == (0, 0, 5)


@pytest.mark.parametrize("step", [LOWEST, -2, -1, 1, 3, HIGHEST])
def test_slices_clamp_as_the_specification_says(step):
    edges, g = [LOWEST, LOWEST + 1, -6, -5, -1, 0, 4, 5, HIGHEST], Graph()
    x, results, expected = g.given(np.arange(5)), [], []
    for start in edges:
        for end in edges:
            results.append(g.Slice(x, [start], [end], [0], [step]))
            first = min(max(start + 5 * (start < 0), 0), 5 - (step < 0))
            last = min(max(end + 5 * (end < 0), -(step < 0)), 5 - (step < 0))
            expected.append(ints(range(first, last, step)))
    assert_close(session(g.model(*results)).run(g.fixed), expected)


PACKED = ["int4", "uint4", "int2", "uint2", "float4_e2m1fn", "float6_e2m3fn"]


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("name", PACKED)
def test_packed_elements_move(name, constant):
    g = Graph(opset=29)
    array = g.rng.integers(0, 2, (3, 5, 7)).astype(getattr(ml_dtypes, name))
    x = g.name_of(array) if constant else g.given(array)
    outputs = g.Transpose(x, perm=[2, 0, 1]), g.Reshape(x, [15, 7]), g.Gather(x, [2, 0], axis=1)
    expected = array.transpose(2, 0, 1), array.reshape(15, 7), array[:, [2, 0]]
    for got, wanted in zip(session(g.model(*outputs)).run(g.feeds()), expected, strict=True):
        assert_same_values(got, wanted)


def test_strings_move_like_any_element():
    g = Graph()
    x = g.given(np.array([["", "é\0b"], ["c" * 5000, "d"]], object))
    joined = g.Concat(g.Transpose(x), np.array([["stored", ""]], object), axis=0)
    model = g.model(g.Gather(joined, [2, 0, 1]), g.Where([True, False], x, g.Transpose(x)), x, x)
    expected = ReferenceEvaluator(model).run(None, g.feeds())
    assert [y.tolist() for y in session(model).run(g.feeds())] == [y.tolist() for y in expected]

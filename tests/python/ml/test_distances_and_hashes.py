"""CDist and MurmurHash3, which skl2onnx writes."""

import numpy as np
import pytest

from tests.python.kernel_support import SIZES, agree
from tests.python.operator_support import MICROSOFT, assert_refused, pick, seeded
from tests.support import ISAS, Graph, assert_close, check, session

FLOATS = [np.float32, np.float64]


def distances(g, dtype, rows, points, depth):
    a, b = (g.random(count, depth).astype(dtype) for count in (rows, points))
    metric = pick(g, "euclidean", "sqeuclidean")
    return g.CDist(g.given(a), pick(g, np.asarray, g.given)(b), metric=metric, **MICROSOFT)


@pytest.mark.parametrize("dtype", FLOATS)
def test_distances(dtype):
    for g in seeded(10):
        check(g, distances(g, dtype, pick(g, 1, 6), pick(g, 1, 9, 70), pick(g, 8, 33)))


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_tuned_distances(isa, dtype):
    for g in seeded(14):
        sizes = pick(g, 0, *SIZES), pick(g, 0, *SIZES), pick(g, 0, 1, 3, 30, 256, 600)
        agree(g, distances(g, dtype, *sizes), isa=isa)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_close_points_far_from_the_origin_do_not_cancel(isa, dtype):
    g = Graph()
    points = (g.random(20, 300) + 1e4).astype(dtype)
    y = g.CDist(g.given(points[:5]), points, metric="euclidean", **MICROSOFT)
    expected = np.linalg.norm(points[:5, None].astype(float) - points, axis=-1).astype(dtype)
    assert_close(session(g.model(y), isa).run(g.feeds()), [expected], 20 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("shape", "metric", "message"),
    [
        ((4, 2), "euclidean", r"B has shape \[4, 2\]"),
        ((3,), "euclidean", "rank must be 2"),
        ((4, 3), "cosine", "metric 'cosine' is not one of"),
    ],
)
def test_distances_refuse(shape, metric, message):
    g = Graph()
    assert_refused(g, g.CDist(g.input(2, 3), g.random(*shape), metric=metric, **MICROSOFT), message)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64, *FLOATS, object])
def test_hashes(dtype):
    for g in seeded(4):
        x = g.rng.integers(-(2**62), 2**62, (2, 6)).astype(dtype)
        if dtype is object:
            x = np.array(["Zoë's 🐦 linnet"[:count] for count in range(12)], object)
        seed, positive = pick(g, 0, 42, -1, 2**32 - 5), pick(g, 0, 1)
        check(g, g.MurmurHash3(g.given(x), seed=seed, positive=positive, **MICROSOFT))


def test_hashes_refuse_narrow_numbers():
    g = Graph()
    assert_refused(g, g.MurmurHash3(g.input(3, dtype=np.int8), **MICROSOFT), "int8")

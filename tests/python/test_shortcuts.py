"""Kernels that take a quicker way for some sizes or values, on both sides of each limit."""

import numpy as np
import pytest

from tests.support import ISAS, Graph, assert_close, assert_like_plain, check, session

each_isa = pytest.mark.parametrize("isa", ISAS)


def run(g, *outputs, isa=None):
    return session(g.model(*outputs), isa).run(g.feeds())


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("size", "k"), [(3, 1), (8, 1), (9, 2), (259, 8), (1024, 32), (1025, 32)])
def test_top_k_takes_the_first_of_equals(size, k, axis, largest):
    g = Graph()
    x = np.moveaxis(g.rng.integers(-9, 9, (size, 150)), 0, axis).astype(np.int32)
    values, places = run(g, *g.TopK(g.given(x), [k], axis=axis, largest=largest, outputs=2))
    expected = np.argsort(-x if largest else x, axis, kind="stable").take(range(k), axis)
    np.testing.assert_array_equal(places, expected)
    np.testing.assert_array_equal(values, np.take_along_axis(x, expected, axis))


@pytest.mark.parametrize("spread", [1, 40, 3000])
@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique_with_more_keys_than_it_remembers(spread, is_sorted):
    g = Graph()
    check(g, *g.Unique(g.given(g.rng.integers(spread, size=9000)), sorted=is_sorted, outputs=4))


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_gather_elements_of_many_short_rows(axis, index_type):
    g = Graph()
    x = g.random(3, 3000, 5)
    places = g.rng.integers(-3, 3, (2, 2900, 4)).astype(index_type)
    check(g, g.GatherElements(g.given(x), g.given(places), axis=axis))


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
def test_gather_elements_along_rows_with_a_few_negative_indices(dtype, index_type):
    g = Graph()
    x = g.rng.integers(200, size=(9, 50)).astype(dtype)
    places = g.rng.integers(-2, 50, (9, 43)).astype(index_type)
    (y,) = run(g, g.GatherElements(g.given(x), g.given(places), axis=1))
    np.testing.assert_array_equal(y, np.take_along_axis(x, places, 1))


@pytest.mark.parametrize("name", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
@pytest.mark.parametrize("shape", [(300, 4), (2, 4, 300)])
@pytest.mark.parametrize("ignored", [{}, {"ignore_index": 2}, {"ignore_index": 7}])
def test_losses_of_many_lanes(name, shape, ignored):
    g = Graph()
    x, labels = g.input(*shape), g.given(g.rng.integers(4, size=shape[:1] + shape[2:]))
    check(g, *(getattr(g, name)(x, labels, reduction=r, **ignored) for r in ("mean", "none")))


@pytest.mark.parametrize("size", [(2, 1, 3, 131), (1, 1, 2, 3, 50), (1, 1, 1, 1)])
@pytest.mark.parametrize("aligned", [0, 1])
def test_affine_grids_of_several_bands(size, aligned):
    g = Graph(opset=20)
    theta = g.given(np.float64(g.random(size[0], len(size) - 2, len(size) - 1)))
    sides = [np.linspace(-1, 1, n) * (1 if aligned else 1 - 1 / n) for n in size[2:]]
    points = np.stack([*np.meshgrid(*sides, indexing="ij")[::-1], np.ones(size[2:])], -1)
    (got,) = run(g, g.AffineGrid(theta, size, align_corners=aligned))
    np.testing.assert_allclose(
        got, np.einsum("...j,nij->n...i", points, g.fixed[theta]), atol=1e-14
    )


@each_isa
def test_deformed_convolutions_in_blocks_of_positions(isa):
    g = Graph(opset=22)
    given = g.random(2, 10, 9, 11), g.weights(6, 5, 2, 3), 2 * g.random(2, 60, 9, 11)
    given += g.random(6), g.random(2, 30, 9, 11)
    how = {"group": 2, "offset_group": 5, "pads": [1, 1, 0, 1]}
    narrow = g.DeformConv(*map(g.given, given), **how)
    check(g, narrow, isa=isa)
    wide = g.DeformConv(*(g.given(np.float64(x)) for x in given), **how)
    got, model = run(g, wide, isa=isa), g.model(wide)
    assert_like_plain(got, model, g.feeds(), 1e-12)
    np.testing.assert_allclose(got[0], run(g, narrow, isa=isa)[0], atol=1e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_table_of_bytes_gives_what_each_would(dtype):
    g = Graph()
    x = np.arange(256).astype(dtype)
    few, many = run(g, *(g.Shrink(g.given(v), lambd=9.5, bias=3.0) for v in (x, np.tile(x, 3))))
    np.testing.assert_array_equal(few, np.where(x < -9.5, x + 3, np.where(x > 9.5, x - 3, 0)))
    np.testing.assert_array_equal(many, np.tile(few, 3))


def near_powers_of_two(bits):
    return np.array([s * (2**n + d) for n in bits for d in range(-3, 4) for s in (-1, 1)])


@each_isa
def test_integers_divide_exactly_at_every_size(isa):
    g = Graph()
    a = near_powers_of_two([2, 24, 31, 32, 47, 48, 53, 62])
    b, x = a[:, None], np.stack([a, 0 * a, 0 * a], 1)
    quotients, means = run(g, g.Div(g.given(a), g.given(b)), g.ReduceMean(g.given(x), [1]), isa=isa)
    np.testing.assert_array_equal(quotients, abs(a) // abs(b) * np.sign(a) * np.sign(b))
    np.testing.assert_array_equal(means.ravel(), abs(a) // 3 * np.sign(a))


@each_isa
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("columns", [1, 4, 7, 15, 16])
def test_integer_products_with_few_columns(isa, dtype, columns):
    g = Graph()
    a, b = (g.rng.integers(-(2**31), 2**31, s).astype(dtype) for s in ((9, 5), (5, columns)))
    np.testing.assert_array_equal(run(g, g.MatMul(g.given(a), b), isa=isa)[0], a @ b)


@each_isa
def test_words_with_more_digits_than_a_float_are_rounded_once(isa):
    g = Graph()
    words = np.int32(np.concatenate([np.arange(200), g.rng.integers(2**24, 2**31, 200)]))
    (got,) = run(g, g.DequantizeLinear(g.given(words), np.float32(0.3)), isa=isa)
    np.testing.assert_array_equal(got, np.float32(words * np.float64(np.float32(0.3))))


@each_isa
def test_a_norm_whose_square_no_float_holds(isa):
    g = Graph()
    x = np.full((4096, 9), 1e18, np.float32)
    x[:, 1], x[:, 2] = 0, 1
    (got,) = run(g, g.LpNormalization(g.given(x), axis=0), isa=isa)
    assert_close([got], [np.float32(x != 0) / 64])


@each_isa
def test_float64_log_sums_keep_their_small_terms(isa):
    g = Graph()
    rows = np.array([[0, -50, -60, -70, -80]] * 3, np.float64)
    expected = np.exp(rows[0, 1:]).sum()
    for x, axis in (rows, 1), (rows.T.copy(), 0):
        ends = g.ReduceLogSumExp(g.given(x), [axis]), g.LogSoftmax(g.given(x), axis=axis)
        total, logs = run(g, *ends, isa=isa)
        np.testing.assert_allclose([total.max(), -logs.max()], expected, rtol=1e-13)


@pytest.mark.parametrize("side", [1, 3, 4, 5, 8, 11])
def test_determinants_and_inverses_over_several_panels(side):
    g = Graph()
    x = np.float64(g.random(3, side, side))
    singular = x * (np.arange(side) != side // 2)
    outputs = g.Det(g.given(x)), g.Det(g.given(singular))
    got = run(g, *outputs, g.Inverse(g.given(x), domain="com.microsoft"))
    assert_close(got, [np.linalg.det(x), np.zeros(3), np.linalg.inv(x)], 1e-11)


@pytest.mark.parametrize("columns", [15, 16, 40])
@pytest.mark.parametrize("diagonal", [-9, -1, 0, 2, 50])
def test_triangles_of_short_and_long_rows(columns, diagonal):
    g = Graph()
    x = np.float64(g.random(3, 5, columns))
    got = run(g, *(g.Trilu(g.given(x), np.int64(diagonal), upper=upper) for upper in (0, 1)))
    assert_close(got, [np.tril(x, diagonal), np.triu(x, diagonal)], 0)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(80, 96), (512, 80), (80, 512), (67, 130)])
def test_narrow_transposes_in_place_and_through_the_stack(dtype, shape):
    g = Graph()
    x = g.rng.integers(0, 256, shape).astype(dtype)
    assert_close(run(g, g.Transpose(g.given(x))), [x.T], 0)


@pytest.mark.parametrize(("channels", "moved"), [(15, False), (16, True)])
def test_many_planes_are_interpolated_channels_last(channels, moved):
    g = Graph()
    y = g.Resize(g.input(2, channels, 5, 7), "", np.float32([1, 1, 2, 2]), mode="linear")
    assert ("Transpose" in check(g, y)) == moved


@each_isa
def test_long_log_sums_keep_small_terms_and_drop_masked_ones(isa):
    g = Graph()
    x = np.full((3, 128), -np.inf, np.float32)
    x[:, 40], x[1, :9], x[2, 50] = 3, -27, 3
    (got,) = run(g, g.LogSoftmax(g.given(x)), isa=isa)
    np.testing.assert_allclose(got[:, 40], [0, -9 * np.exp(-30), -np.log(2)], rtol=1e-6)

"""Element types: casts, packed elements, and tuned arithmetic on what is not float32."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from tests.support import ISAS, Graph, assert_close, check, session
from tools import native

COMMON = [
    "float32",
    "float64",
    "float16",
    "bfloat16",
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint32",
]
SMALL_FLOATS = [
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float4_e2m1fn",
    "float6_e2m3fn",
    "float6_e3m2fn",
]
PACKED = ["int4", "uint4", "int2", "uint2", "float4_e2m1fn", "float6_e2m3fn"]


def number_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def awkward(dtype, rng):
    """A tame stretch, which the quick loops take, and then every kind of bit pattern."""
    tame = (rng.standard_normal(1100) * 50).astype(np.float32)
    tame = tame.astype(dtype) if "float" in dtype else tame.astype(np.int64).astype(dtype)
    if dtype == "bool":
        return tame
    size = np.dtype(dtype).itemsize
    wild = (
        np.arange(1 << 16, dtype=np.uint16).view(np.uint8) if size == 2 else rng.bytes(size << 14)
    )
    return np.concatenate([tame, np.frombuffer(wild, dtype)])


def assert_same_values(got, expected):
    assert got.dtype == expected.dtype
    with np.errstate(invalid="ignore"):
        wide = float if "float" in got.dtype.name else got.dtype
        np.testing.assert_array_equal(got.astype(wide), expected.astype(wide))


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("source", COMMON)
def test_tuned_casts_equal_plain_ones(source, isa):
    g = Graph()
    x = g.given(awkward(source, g.rng))
    model = g.model(*(g.Cast(x, to=number_of(target)) for target in COMMON))
    tuned, plain = session(model, isa, threads=3), session(model, plain=True)
    for got, expected in zip(tuned.run(g.feeds()), plain.run(g.feeds()), strict=True):
        assert_same_values(got, expected)


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_small_floats_round_to_nearest_even_and_saturate(name):
    dtype, g = getattr(ml_dtypes, name), Graph(opset=29)
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    x = halves[~np.isnan(halves)].astype(np.float32)
    narrow = g.Cast(g.given(x), to=number_of(dtype))
    got, back = session(g.model(narrow, g.Cast(narrow, to=TensorProto.FLOAT))).run(g.feeds())
    largest = float(ml_dtypes.finfo(dtype).max)
    assert_same_values(got, x.clip(-largest, largest).astype(dtype))
    assert_same_values(back, got.astype(np.float32))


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


def test_numbers_to_strings_and_back():
    g = Graph()
    reals = np.array([0.1, -1e-40, 16777217, np.inf, -np.inf, np.nan, 1 / 3], np.float32)
    wholes = np.array([-(2**63), 2**63 - 1, 0])
    texts = [g.Cast(g.given(x), to=TensorProto.STRING) for x in (reals, wholes)]
    back = g.Cast(texts[0], to=TensorProto.FLOAT), g.Cast(texts[1], to=TensorProto.INT64)
    text, *numbers = session(g.model(texts[0], *back)).run(g.feeds())
    assert list(text[[0, 3, 4, 5]]) == ["0.1", "INF", "-INF", "NaN"]
    assert_same_values(numbers[0], reals)
    assert_same_values(numbers[1], wholes)


@pytest.mark.parametrize("text", ["", "1,5", "12 apples", "1\0002"])
def test_a_string_that_is_no_number_is_named(text):
    g = Graph()
    model = g.model(g.Cast(g.given(np.array([text], object)), to=TensorProto.FLOAT))
    with pytest.raises(native.LinnetError, match="is not a number"):
        session(model).run(g.feeds())


def test_strings_move_like_any_element():
    g = Graph()
    x = g.given(np.array([["", "é\0b"], ["c" * 5000, "d"]], object))
    joined = g.Concat(g.Transpose(x), np.array([["stored", ""]], object), axis=0)
    model = g.model(g.Gather(joined, [2, 0, 1]), g.Where([True, False], x, g.Transpose(x)), x, x)
    expected = ReferenceEvaluator(model).run(None, g.feeds())
    assert [y.tolist() for y in session(model).run(g.feeds())] == [y.tolist() for y in expected]


SHAPES = [
    ((70, 1031), (70, 1031)),
    ((70, 1), (1031,)),
    ((), (3, 5)),
    ((4, 3), (3,)),
    ((0, 3), (1,)),
]


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "uint8", "bool"])
def test_tuned_typed_loops_equal_plain_ones(dtype, isa):
    names = [
        "Add",
        "Sub",
        "Mul",
        "Max",
        "Min",
        "Equal",
        "Less",
        "Greater",
        "LessOrEqual",
        "GreaterOrEqual",
    ]
    for shapes in SHAPES:
        g = Graph()
        pool = awkward(dtype, g.rng)[1090:1120]
        a, b = (g.given(np.asarray(g.rng.choice(pool, shape), dtype)) for shape in shapes)
        outputs = [
            getattr(g, name)(a, b) for name in (("And", "Or", "Xor") if dtype == "bool" else names)
        ]
        model = g.model(*outputs, g.Where(g.Equal(a, b), a, b), g.Where(g.Cast(a, to=9), b, a))
        tuned, plain = session(model, isa, threads=3), session(model, plain=True)
        for got, expected in zip(tuned.run(g.feeds()), plain.run(g.feeds()), strict=True):
            assert_same_values(got, expected)


@pytest.mark.parametrize("dtype", ["float64", "int32", "int64"])
def test_products_of_wide_types(dtype):
    shapes = [(2, 1, 19, 70), (70,), (300, 70)], [(3, 70, 261), (70,), (70, 5)]
    for left, right in [*itertools.product(*shapes), ((2, 0), (0, 3))]:
        g = Graph()
        a, b = (g.rng.integers(-(2**20), 2**20, shape).astype(dtype) for shape in (left, right))
        (got,) = session(g.model(g.MatMul(g.given(a), g.given(b))), threads=3).run(g.feeds())
        assert_same_values(got, np.asarray(a @ b))


@pytest.mark.parametrize("isa", ISAS)
def test_rarer_functions(isa):
    g = Graph()
    x = g.given(np.array([*g.random(50, scale=4), 0, 0.5, -1.5, 2.5, np.inf], np.float32))
    names = ["Sin", "Cos", "Log", "Softplus", "Softsign", "Floor", "Ceil", "Round", "Sign", "Selu"]
    outputs = [getattr(g, name)(x) for name in names]
    outputs += [getattr(g, name)(x, alpha=0.7) for name in ("Elu", "Celu", "ThresholdedRelu")]
    model = g.model(*outputs, g.Mish(x), *(g.Pow(x, power) for power in (3.0, 0.5, -2.0, 0.0)))
    assert_close(
        session(model, isa).run(g.feeds()), session(model, plain=True).run(g.feeds()), 1e-6
    )


def test_long_sums_and_double_gemm():
    g = Graph()
    xs = g.input(3, 1), g.input(4), g.input(2, 1, 1)
    a, b, c = (g.input(*shape, dtype=np.float64) for shape in [(5, 3), (4, 5), (4,)])
    gemm = g.Gemm(a, b, c, transA=1, transB=1, alpha=0.5, beta=-2.0)
    kernels = check(g, g.Sum(*xs), g.Mean(*xs), g.Max(*xs), g.Min(*xs), g.Mean(xs[0]), gemm)
    assert not {"Sum", "Mean", "Gemm"} & set(kernels)


@pytest.mark.parametrize("seed", range(18))
def test_grouped_transposed_convolutions_are_tuned(seed):
    g = Graph(seed=seed)
    rank, groups = seed % 3 + 1, int(g.rng.integers(2, 6))
    depth, filters = (1, 1) if seed % 2 else g.rng.integers(1, 4, 2).tolist()
    x = g.input("n", groups * depth, "w", *[3] * (rank - 1))
    weights = g.weights(groups * depth, filters, *g.rng.integers(2, 5, rank))
    steps = {"strides": g.rng.integers(1, 4, rank), "pads": g.rng.integers(0, 2, 2 * rank)}
    y = g.ConvTranspose(x, weights, g.random(groups * filters), group=groups, **steps)
    kernels = check(g, y, sizes=({"n": 2, "w": 9}, {"n": 1, "w": 2}))
    assert ("ConvTranspose (sums)" in kernels) == (max(steps["strides"]) > 1)


def test_half_models_stay_wide_between_nodes():
    g = Graph()
    x, half = g.input(4, 32, dtype=np.float16), lambda *shape: g.weights(*shape).astype(np.float16)
    hidden = g.Reshape(g.Relu(g.Add(g.MatMul(x, half(32, 32)), half(32))), [8, 16])
    model, feeds = g.model(g.Softmax(g.LayerNormalization(hidden, half(16)))), g.feeds()
    assert session(model).kernels(feeds).count("Cast") == 2
    assert_close(session(model).run(feeds), session(model, plain=True).run(feeds), 4e-3)


def test_a_model_s_own_rounding_is_kept():
    g = Graph()
    x = g.given(np.array([1.0001, 70000], np.float32))
    rounded = g.Cast(g.Neg(g.Cast(x, to=TensorProto.FLOAT16)), to=TensorProto.FLOAT)
    assert session(g.model(rounded)).run(g.feeds())[0].tolist() == [-1, -np.inf]

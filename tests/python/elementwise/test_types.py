"""Element types: casts, packed elements, and tuned arithmetic on what is not float32."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.python.operator_support import assert_same_values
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


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(
    ("op", "function", "dtypes"),
    [
        ("Not", np.logical_not, ["bool"]),
        ("IsNaN", np.isnan, ["float32", "float64"]),
        ("BitwiseAnd", np.bitwise_and, ["uint8", "int32", "int64"]),
        ("BitwiseOr", np.bitwise_or, ["uint8", "int32", "int64"]),
        ("BitwiseXor", np.bitwise_xor, ["uint8", "int32", "int64"]),
    ],
)
def test_logic_and_bits(op, function, dtypes, isa):
    for dtype in dtypes:
        g, x = Graph(opset=20), awkward(dtype, np.random.default_rng(0))
        operands = [np.stack([x, x[::-1]]), np.roll(x, 7)][: function.nin]
        y = getattr(g, op)(*(g.input(*a.shape, dtype=a.dtype) for a in operands))
        ours = session(g.model(y), isa)
        (got,) = ours.run(dict(zip(ours.input_names, operands, strict=True)))
        np.testing.assert_array_equal(got, function(*operands), strict=True)

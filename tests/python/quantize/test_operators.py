"""The quantised operators, against ONNX Runtime and onnx's reference evaluator.

ONNX Runtime's uint8 by int8 product saturates on AVX2, so it gets weights of seven bits."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from tests.python.quantize.support import (
    BYTES,
    FLOATS,
    MS,
    assert_same_codes,
    codes,
    nbits,
    pack_rows,
    pick,
    random_window,
    scales,
)
from tests.support import Graph, assert_close, check, ort_session, session
from tools.native import LinnetError

INTEGERS = [
    *BYTES,
    np.uint16,
    np.int16,
    *(getattr(ml_dtypes, n) for n in ("int4", "uint4", "int2")),
]


def results(g, *outputs):
    """Plain, and tuned."""
    model, feeds = g.model(*outputs), g.feeds()
    return [session(model, plain=plain).run(feeds) for plain in (True, False)]


def check_reference(g, *outputs):
    expected = ReferenceEvaluator(g.model(*outputs)).run(None, g.feeds())
    for got in results(g, *outputs):
        for ours, theirs in zip(got, expected, strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            np.testing.assert_array_equal(ours.astype(np.float64), theirs.astype(np.float64))


def check_codes(g, y):
    (expected,) = ort_session(g.model(y)).run(None, g.feeds())
    for (got,) in results(g, y):
        assert_same_codes(got, expected)


def granularity(g, shape):
    """The shape of the scales, and the attributes."""
    kind = g.rng.integers(3) if shape else 0
    if kind == 0:
        return (), {}
    axis, block = int(g.rng.integers(-len(shape), len(shape))), pick(g, 1, 2, 5, 16)
    if kind == 1:
        return (shape[axis],), {"axis": axis}
    blocked = list(shape)
    blocked[axis] = -(-shape[axis] // block)
    return blocked, {"axis": axis, "block_size": block}


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_quantize_and_dequantize(dtype):
    g, outputs = Graph(opset=25), []
    for shape in [(), (1,), (0, 3), (37,), (3, 5, 19), (2, 150), (33, 2, 1)] * 3:
        own, attributes = granularity(g, shape) if 0 not in shape else ((), {})
        # Powers of two, and inputs in quarters, make ties.
        scale = (2.0 ** g.rng.integers(-3, 2, own)).astype(np.float32) * pick(g, 1, 1, 0.3)
        scale = pick(g, g.given, g.name_of)(np.asarray(scale, np.float32))
        zero = np.zeros(own, dtype) if dtype in FLOATS else codes(g, dtype, *own)
        x = g.given(np.round(g.random(*shape, scale=pick(g, 8, 400))) / np.float32(4))
        outputs.append(g.QuantizeLinear(x, scale, zero, **attributes))
        y = pick(g, g.given, g.name_of)(codes(g, dtype, *shape))
        outputs.append(g.DequantizeLinear(y, scale, pick(g, zero, ""), **attributes))
    check_reference(g, *outputs)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
@pytest.mark.parametrize("own", [(), (7,)])
def test_quantize_saturates(dtype, own):
    g, low, high = Graph(opset=21), np.iinfo(dtype).min, np.iinfo(dtype).max
    x = g.given(np.float32([-70000, low, 70000, 1e10, np.inf, -np.inf, np.nan]))
    y = g.QuantizeLinear(x, np.ones(own, np.float32), np.zeros(own, dtype), axis=0)
    for (got,) in results(g, y):
        assert got.tolist() == [low, low, high, high, high, low, low]


def test_the_scale_sets_the_precision_of_the_division():
    g = Graph(opset=23)
    x, as_int16 = g.given(np.float32([2049.4])), {"output_dtype": TensorProto.INT16}
    narrow = g.QuantizeLinear(x, np.float16(1), **as_int16)
    wide = g.QuantizeLinear(x, np.float16(1), precision=TensorProto.FLOAT, **as_int16)
    asked = g.QuantizeLinear(x, np.float32(1), precision=TensorProto.FLOAT16, **as_int16)
    for got in results(g, narrow, wide, asked):
        assert [y.item() for y in got] == [2050, 2049, 2050]


def test_microsoft_twins():
    g = Graph()
    scale, zero = scales(g, 5, size=0.001), codes(g, np.uint16, 5)
    y = g.QuantizeLinear(g.input(2, 5, 9), scale, zero, **MS)
    check(g, y, g.DequantizeLinear(y, scale, zero, **MS))


@pytest.mark.parametrize("shape", [(), (0,), (1,), (3, 41), (70001,)])
@pytest.mark.parametrize(("size", "offset"), [(1, 0), (1, 50), (1, -50), (0, 0)])
def test_dynamic_quantize(shape, size, offset):
    g = Graph()
    x = g.given(g.random(*shape, scale=size) + np.float32(offset))
    outputs = g.DynamicQuantizeLinear(x, outputs=3)
    if shape == (0,):
        assert [[y.tolist() for y in got] for got in results(g, *outputs)] == [[[], 1, 0]] * 2
    else:
        check(g, *outputs)


def test_integer_product_at_full_range():
    for place in (Graph.given, Graph.name_of):
        g = Graph()
        y = g.MatMulInteger(g.given(np.uint8([[255, 255]])), place(g, np.int8([[127], [127]])))
        assert [got[0].tolist() for got in results(g, y)] == [[[64770]]] * 2


def test_product_saturates_its_result():
    g, unit = Graph(), (np.float32(1), np.int8(0))
    y = g.QLinearMatMul(g.given(np.int8([[20], [-20]])), *unit, np.int8([[10]]), *unit, *unit)
    assert [got[0].tolist() for got in results(g, y)] == [[[127], [-128]]] * 2


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((2, 1, 3, 9), (4, 9, 2)),
        ((2, 0), (0, 3)),
    ],
)
def test_integer_product_shapes(left, right):
    g = Graph()
    a, b = g.given(codes(g, np.int8, *left)), codes(g, np.uint8, *right)
    check_reference(
        g, *(g.MatMulInteger(a, w, np.int8(-7), np.uint8(201)) for w in (b, g.given(b)))
    )


@pytest.mark.parametrize("own", [(3,), (2, 3, 1)])
def test_zero_points_for_each_row(own):
    g = Graph()
    a, b = codes(g, np.uint8, 2, 3, 7), codes(g, np.int8, 2, 7, 3)
    rows, columns = codes(g, np.uint8, *own), codes(g, np.int8, 2, 1, 3)
    expected = (a.astype(int) - rows.reshape(-1, 3, 1)) @ (b.astype(int) - columns)
    for (got,) in results(g, g.MatMulInteger(g.given(a), b, rows, columns)):
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("seed", range(12))
def test_microsoft_products(seed):
    g = Graph(seed=seed)
    m, k, n = (int(size) for size in g.rng.integers(1, 40, 3))
    kind, own, flips = pick(g, *BYTES), pick(g, (), (n,)), g.rng.integers(2, size=2).tolist()
    a, b = codes(g, np.uint8, m, k), codes(g, kind, k, n, share=0.5)
    of_a, of_b = (scales(g), codes(g, np.uint8)), (scales(g, *own), codes(g, kind, *own, share=0.1))
    bias = pick(g, "", g.random(n))
    gemm = [g.given(a.T if flips[0] else a), *of_a, b.T if flips[1] else b, *of_b]
    gemm.append(pick(g, "", *(codes(g, np.int16, *s).astype(np.int32) for s in [(n,), (m, 1)])))
    options = {"transA": flips[0], "transB": flips[1], "alpha": pick(g, 1.0, 0.7), **MS}
    check(
        g,
        g.MatMulIntegerToFloat(g.given(a), b, of_a[0], of_b[0], of_a[1], of_b[1], bias, **MS),
        g.DynamicQuantizeMatMul(g.input(2, m, k), b, *of_b, bias, **MS),
        g.QGemm(*gemm, **options),
    )
    check_codes(g, g.QGemm(*gemm, scales(g, size=0.2), np.uint8(120), **options))


@pytest.mark.parametrize("seed", range(16))
def test_convolutions(seed):
    g = Graph(seed=seed)
    shape, filters, attributes = random_window(g)
    x, w = g.given(codes(g, np.uint8, *shape)), codes(g, np.uint8, *filters)
    check(g, g.ConvInteger(x, w, codes(g, np.uint8), codes(g, np.uint8), **attributes))
    own = pick(g, (), filters[:1])
    weights = codes(g, np.int8, *filters, share=0.5), scales(g, *own), np.zeros(own, np.int8)
    bias = codes(g, np.int16, filters[0], share=0.1).astype(np.int32)
    given, wanted = (scales(g), np.uint8(99)), (scales(g, size=0.1), np.uint8(130))
    check_codes(g, g.QLinearConv(x, *given, *weights, *wanted, bias, **attributes))


WRAPPERS = {
    "QLinearAdd": ([(2, 5, 7, 9), (5, 1, 9)], {}),
    "QLinearMul": ([(2, 5, 1, 1), (2, 5, 7, 9)], {}),
    "QLinearSigmoid": ([(3, 111)], {}),
    "QLinearLeakyRelu": ([(3, 111)], {"alpha": 0.2}),
    "QLinearSoftmax": ([(4, 5, 6)], {"opset": 13, "axis": 1}),
    "QLinearSoftmax ": ([(4, 5, 6)], {"opset": 11, "axis": 1}),
    "QLinearSoftmax  ": ([(4, 5, 6)], {"opset": 11}),
    "QLinearGlobalAveragePool": ([(2, 21, 5, 7)], {}),
    "QLinearAveragePool": ([(2, 3, 9, 8)], {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1]}),
    "QLinearConcat": ([(2, 3, 40), (2, 0, 40), (2, 5, 40)], {"axis": -2}),
    "QLinearWhere": ([(6, 50), (50,)], {}),
}


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("name", WRAPPERS)
def test_wrappers(name, dtype):
    g, (shapes, attributes) = Graph(), WRAPPERS[name]
    inputs = []
    for shape in shapes:
        inputs += [g.given(codes(g, dtype, *shape)), scales(g), codes(g, dtype, share=0.3)]
    wanted = [scales(g), codes(g, dtype, share=0.3)]
    if "Softmax" in name:
        wanted = [np.float32(1 / 256), dtype(np.iinfo(dtype).min)]
    inputs = wanted + inputs if "Concat" in name else inputs + wanted
    if "Where" in name:
        inputs.insert(0, g.input(6, 1, dtype=bool))
    check_codes(g, getattr(g, name.strip())(*inputs, **attributes, **MS))


@pytest.mark.parametrize("seed", range(6))
def test_attention(seed):
    g = Graph(seed=seed)
    kind, own = pick(g, *BYTES), pick(g, (), (72,))
    inputs = [
        g.given(codes(g, np.uint8, 2, 5, 24)),
        codes(g, kind, 24, 72, share=0.5),
        g.random(72),
    ]
    inputs += [scales(g), scales(g, *own, size=0.01), pick(g, "", g.given(np.int32([5, 3])))]
    inputs += [g.given(np.uint8(120)), codes(g, kind, *own, share=0.05)]
    options = {"num_heads": 3, "unidirectional": seed % 2, **MS}
    if seed % 2:
        outputs = g.QAttention(*inputs, g.input(2, 2, 3, 4, 8), outputs=2, **options)
    else:
        outputs = [g.QAttention(*inputs, **options)]
    assert check(g, *outputs)[0] == "MatMulIntegerToFloat (integer)"


@pytest.mark.parametrize("seed", range(6))
def test_lstm(seed):
    g, direction = Graph(seed=seed), ["forward", "reverse", "bidirectional"][seed % 3]
    ways, kind, batch = 1 + (seed % 3 == 2), BYTES[seed % 2], pick(g, 1, 3)
    own = pick(g, (ways,), (ways, 20))
    weights = [codes(g, kind, ways, depth, 20, share=0.5) for depth in (7, 5)]
    inputs = [g.input(4, batch, 7), *weights, pick(g, "", g.random(ways, 40)), ""]
    inputs += [pick(g, "", g.input(ways, batch, 5)), g.input(ways, batch, 5), ""]
    for _ in weights:
        inputs += [scales(g, *own), np.full(own, 125 * (kind == np.uint8), kind)]
    outputs = g.DynamicQuantizeLSTM(*inputs, hidden_size=5, direction=direction, outputs=3, **MS)
    assert check(g, *outputs) == ["DynamicQuantizeLSTM (integer)"]


@pytest.mark.parametrize("bits", range(2, 9))
@pytest.mark.parametrize("zeros", ["none", "packed", "float"])
def test_nbits(bits, zeros):
    g = Graph(seed=bits)
    x, bias = g.random(2, 3, 83), g.random(21)
    y, weights = nbits(g, g.given(x), 83, 21, bits, pick(g, 16, 32, 128), zeros, bias)
    for got in results(g, y):
        assert_close(got, [np.float32(x @ weights + bias)], source=(g.model(y), g.feeds()))
    if bits == 4 or (bits in (2, 8) and zeros != "float"):
        check(g, y)


def test_nbits_with_groups_or_without_weights():
    g, shape = Graph(), {"K": 32, "N": 5, "block_size": 16, **MS}
    x, groups, bias = g.input(3, 32), np.int32(g.rng.permutation(32) // 16), g.random(5)
    given = codes(g, np.uint8, 5, 2, 8), scales(g, 5, 2), ""
    check(g, g.MatMulNBits(x, *given, groups, **shape))
    y = g.MatMulNBits(x, np.zeros((0, 2, 8), np.uint8), np.float32([]), "", "", bias, **shape)
    for (got,) in results(g, y):
        np.testing.assert_array_equal(got, [bias] * 3)


@pytest.mark.parametrize("seed", range(16))
def test_gather_blocks(seed):
    g = Graph(opset=21, seed=seed)
    dtype, shape = pick(g, np.uint8, ml_dtypes.int4, ml_dtypes.uint4), [5, 35, 48]
    bits, gathered, blocked = (pick(g, 2, 4, 8), 0, 2)
    if dtype != np.uint8:
        bits, gathered, blocked = 4, pick(g, 0, 1, -1), pick(g, 1, 2)
    own = [-(-size // 16) if axis == blocked else size for axis, size in enumerate(shape)]
    table, zeros = codes(g, dtype, *shape), codes(g, dtype, *own)
    if dtype == np.uint8:
        table, zeros = (pack_rows(part >> 8 - bits, bits) for part in (table, zeros))
    options = {"bits": bits, "block_size": 16, "gather_axis": gathered, "quantize_axis": blocked}
    inputs = table, g.given(np.int64([[0, -1], [3, 99]])), scales(g, *own), pick(g, zeros, "")
    check(g, g.GatherBlockQuantized(*inputs, **options, **MS))


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_packed_formats(name):
    g, (elements, size) = Graph(opset=29), GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    x = g.given(codes(g, np.uint8, 6 * size))
    y = g.DequantizePacked(x, format=name, shape=[3, 2 * elements])
    if name[5:8] in ("iq1", "iq2", "iq3"):
        with pytest.raises(LinnetError, match=f"format '{name}'"):
            session(g.model(y))
    else:
        with np.errstate(all="ignore"):
            check_reference(g, y)


@pytest.mark.parametrize("word", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize(("radix", "size"), [(2, 0), (32, 0), (256, 0), (3, 5), (7, 22), (256, 7)])
def test_pack_and_unpack(word, radix, size):
    g, outputs = Graph(opset=29), []
    grouping = {"radix": radix, "group_size": size} if size else {"bits": radix.bit_length() - 1}
    for shape, axis in [((0,), 0), ((45,), -1), ((3, 11, 2), 1), ((2, 0), 0)]:
        x = g.given(g.rng.integers(radix, size=shape).astype(np.uint8))
        packed = g.Pack(x, axis=axis, output_type=word, **grouping)
        outputs += [packed, g.Unpack(packed, g.given(np.int64(shape[axis])), axis=axis, **grouping)]
    check_reference(g, *outputs)


def u8(*shape):
    return np.ones(shape, np.uint8)


def f32(*shape):
    return np.ones(shape, np.float32)


UNIT = (f32(), u8())
BLOCKS = {"K": 32, "N": 2, "block_size": 16, **MS}
MISTAKES = [
    ("QuantizeLinear", [f32(2, 3), f32(2)], {}, r"must have shape \[3\]"),
    ("QuantizeLinear", [f32(2, 3), f32(3), u8(2)], {}, "zero point has shape"),
    ("QuantizeLinear", [f32(3), *UNIT], {"output_dtype": TensorProto.INT8}, "zero point is uint8"),
    ("DequantizeLinear", [u8(2, 9), f32(2, 2)], {"block_size": 4}, "do not fit blocks of 4"),
    ("DequantizeLinear", [u8(2, 9), f32(2)], {"axis": 2}, "axis 2 is out of range"),
    ("MatMulInteger", [u8(2, 3), u8(4, 2)], {}, "cannot be multiplied"),
    ("MatMulInteger", [u8(2, 3), u8(3, 2), u8(), u8(5)], {}, "does not broadcast"),
    ("ConvInteger", [u8(1, 2, 5), u8(3, 2, 1), u8(), u8(2)], {}, r"must have shape \[3\]"),
    ("ConvInteger", [u8(1, 2, 5), u8(3, 2, 1), u8(2)], {}, "must be one element"),
    ("QLinearAdd", [u8(2), f32(2), u8(), u8(2), *UNIT, *UNIT], MS, "must be one element"),
    ("QLinearAdd", [u8(2), *UNIT, u8(3), *UNIT, *UNIT], MS, "broadcast"),
    ("QLinearAdd", [u8(2), *UNIT, u8(2), *UNIT], MS, "input 6 is missing"),
    ("QLinearConcat", [*UNIT, u8(2), *UNIT, u8(2)], {"axis": 0, **MS}, "a scale and a zero point"),
    ("QGemm", [u8(2, 2), *UNIT, u8(2, 2), *UNIT, "", f32()], MS, "or neither"),
    ("MatMulNBits", [f32(1, 32), u8(2, 2, 7), f32(4)], BLOCKS, "must have 32 elements"),
    ("MatMulNBits", [f32(1, 32), u8(2, 2, 8), f32(3)], BLOCKS, "must have 4 elements"),
    ("MatMulNBits", [f32(1, 31), u8(2, 2, 8), f32(4)], BLOCKS, "cannot be multiplied"),
    ("MatMulNBits", [f32(1, 32), u8(2, 2, 8), f32(4), "", np.int32([2] * 32)], BLOCKS, "g_idx"),
    ("GatherBlockQuantized", [u8(3, 16), np.int64([0]), f32(3, 3)], MS, "do not fit a table"),
    ("DequantizePacked", [u8(17)], {"format": "gguf:q4_0", "shape": [32]}, r"shape \[18\]"),
    ("Pack", [u8(3) * 4], {"bits": 2}, "code 4 is not below 4"),
    ("Pack", [u8(3)], {"radix": 256, "group_size": 8}, "fits in int64"),
    ("Unpack", [u8(3), np.int64(99)], {"bits": 2}, "does not hold 99 codes"),
]


@pytest.mark.parametrize(("name", "inputs", "attributes", "message"), MISTAKES)
@pytest.mark.parametrize("late", [False, True])
def test_mistakes_are_named(name, inputs, attributes, message, late):
    """`late` hides the first input's shape until the run."""
    g = Graph(opset=29)
    y = getattr(g, name)(g.given(inputs[0]), *inputs[1:], **attributes)
    if late:
        kind = helper.np_dtype_to_tensor_dtype(inputs[0].dtype)
        g.inputs[0] = helper.make_tensor_value_info(g.inputs[0].name, kind, None)
    with pytest.raises(LinnetError, match=message):
        session(g.model(y)).run(g.feeds())

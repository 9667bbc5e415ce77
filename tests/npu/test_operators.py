"""Each operator's translation, computed by OpenVINO and held to the CPU's plain kernels."""

import json
import re

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from tests.npu import support
from tests.npu.support import check, load, reasons
from tests.support import Graph, command
from tools import native

MS = {"domain": "com.microsoft"}
F32, I8, U8, I32, I64 = np.float32, np.int8, np.uint8, np.int32, np.int64
OPSET = 23
CASES, DECLINED = {}, []


def x(*shape, low=None, high=1.0, dtype=F32):
    """A run-time input: normal, or else uniform from `low`."""
    if low is None:
        return lambda g: g.input(*shape, dtype=dtype)
    return lambda g: g.given(g.rng.uniform(low, high, shape).astype(dtype))


def n(*shape, low=-9, high=10, dtype=I64):
    return lambda g: g.given(g.rng.integers(low, high, shape).astype(dtype))


def flags(*shape):
    return x(*shape, dtype=bool)


def given(values, dtype=None):
    return lambda g: g.given(np.array(values, dtype))


def w(*shape):
    return lambda g: g.random(*shape)


def add(g, op_type, operands, attributes):
    made = getattr(g, op_type)(*(o(g) if callable(o) else o for o in operands), **attributes)
    return [made] if isinstance(made, str) else made


def case(op_types, *operands, opset=OPSET, **attributes):
    CASES.setdefault(opset, []).extend((each, operands, attributes) for each in op_types.split())


def groups():
    """Cases share a model on the test driver, where a compile takes far longer than a run."""
    size = 1 if support.ON_NPU else 8
    for opset, cases in CASES.items():
        for start in range(0, len(cases), size):
            group = cases[start : start + size]
            yield pytest.param(opset, group, id="-".join(each[0] for each in group))


def declined(reason, op_type, *operands, **attributes):
    DECLINED.append(pytest.param(reason, op_type, operands, attributes, id=op_type))


A, IMAGE = x(2, 3, 4), x(2, 4, 7, 6)

# ---- Elements ----

case("Abs Asinh Atan Ceil Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Mish", A)
case("Neg Relu Selu Sigmoid Sign Sin Sinh Softplus Softsign Tanh ThresholdedRelu", A)
case("Acos Asin Atanh Tan", x(9, low=-0.9, high=0.9))
case("Acosh Log Reciprocal Sqrt", x(9, low=1, high=5))
case("Elu LeakyRelu ThresholdedRelu", A, alpha=0.3)
case("Selu", A, alpha=0.3, gamma=2.0)
case("HardSigmoid", A, alpha=0.7, beta=0.1)
case("Swish", A, alpha=1.5, opset=24)
case("Gelu", A, approximate="tanh")
case("Gelu FastGelu QuickGelu", A, **MS)
case("BiasGelu FastGelu", A, w(4), **MS)
case("Round", given([-2.5, -0.5, 0.5, 1.5, 2.5, 2.6], F32))
case("IsNaN", given([1, np.nan, np.inf], F32))
case("Abs Neg", n(5))
case("Relu Sigmoid", x())
case("Relu", x(2, 1, 2, 3, 1, 2))
case("Relu Neg", x(5, dtype=np.float16))
case("Add Sub Mul Max Min Less LessOrEqual Greater GreaterOrEqual", x(2, 1, 4), x(3, 1))
case(
    "Add Sub Mul Max Min Equal Less LessOrEqual Greater GreaterOrEqual", n(6, 9, dtype=I32), I32(2)
)
case("Equal Less Greater", n(30, low=0, dtype=U8), n(30, low=0, dtype=U8))
case("Div", A, x(4, low=0.5))
case("Div Mod", n(9, 4), given([2, -3, 4, -5]))
case("Mod", n(9, 4), given([2, -3, 4, -5]), fmod=1)
case("Pow", x(3, 4, low=0.5), x(4))
case("Pow", A, 3)
case("Sum Mean Max Min", A, x(4), w(3, 1))
case("Sum Mean", A)
case("And Or Xor Equal", flags(3, 1, 8), flags(4, 8))
case("Not", flags(9))
case("Where", flags(2, 3, 4), x(4), 0.5)
case("Where", flags(4), n(3, 4), n(3, 1))
for limits in (-0.5, 0.7), ("", 0.2), (0.2,), (1.0, -1.0), (given(-0.3, F32), given(0.4, F32)), ():
    case("Clip", A, *limits)
case("Clip", A, min=-0.5, opset=6)
case("Clip", n(20), -2, 3)
for slope in w(1), w(4), w(3, 1), x(3, 1), w(2, 3, 4):
    case("PRelu", A, slope)
case("PRelu", x(2, 3, 3), w(3))
case("PRelu", x(2, 3), w(3))
for to in TensorProto.INT32, TensorProto.INT64, TensorProto.INT8, TensorProto.BOOL:
    case("Cast", given([-2.7, -0.4, 0, 0.6, 3.5], F32), to=to)
for source in n(9), flags(9), n(9, dtype=I8), x(9, dtype=np.float16):
    case("Cast", source, to=TensorProto.FLOAT)
case("Cast", n(9, low=-1, high=2), to=TensorProto.BOOL)
declined("saturates", "Cast", n(9), to=TensorProto.UINT8)
declined("float64", "Relu", x(3, dtype=np.float64))
declined("32-bit integers", "Add", n(3), 2**40)
declined("empty", "Relu", x(0, 3))

# ---- Reductions ----

for axes in [1], [-1, 0], "":
    case("ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd", A, axes, keepdims=0)
    case("ReduceSum ReduceSumSquare", A, axes)
case("ReduceLogSum", x(3, 4, low=0.1), [1])
case("ReduceSum ReduceL2 ReduceSumSquare", A, noop_with_empty_axes=1)
case("ReduceMean", A, axes=[0, 2], opset=13)
case("ReduceSum ReduceMax ReduceMin", n(3, 4), [0])
case("GlobalAveragePool GlobalMaxPool", IMAGE)
case("ArgMax ArgMin", A, axis=-2, keepdims=0)
case("ArgMax ArgMin", n(4, 30, low=0, high=3, dtype=I32), axis=1)
case("TopK", A, [2], outputs=2)
case("TopK", n(9, 3, low=0, high=3), [4], axis=0, largest=0, outputs=2)
case("CumSum", A, -1)
case("CumSum", n(3, 4), 0, exclusive=1, reverse=1)
case("Softmax LogSoftmax", A)
case("Softmax LogSoftmax", A, axis=1)
case("Softmax LogSoftmax", A, axis=1, opset=11)
declined("select_last_index", "ArgMax", A, select_last_index=1)

# ---- Normalisations ----

case("BatchNormalization", IMAGE, w(4), w(4), w(4), x(4, low=0.1), epsilon=0.1)
case("BatchNormalization", x(3, 4), w(4), w(4), w(4), np.full(4, 0.5, F32))
case("LayerNormalization", A, w(4), w(4))
case("LayerNormalization RMSNormalization", A, w(3, 4), axis=1, epsilon=0.5)
case("SimplifiedLayerNormalization", A, w(4), opset=17)
case("SkipLayerNormalization", A, A, w(4), w(4), w(4), **MS)
case("InstanceNormalization", IMAGE, w(4), w(4))
case("GroupNormalization", IMAGE, w(4), w(4), num_groups=2)
case("GroupNormalization", IMAGE, w(2), w(2), num_groups=2, opset=18)
case("LRN", IMAGE, size=3, alpha=0.5, beta=0.6, bias=2.0)
case("LpNormalization", A, axis=1, p=1)
case("LpNormalization", given([[3, 4], [0, 0]], F32))
declined("odd sizes", "LRN", IMAGE, size=2)
declined("output 1", "LayerNormalization", A, w(4), outputs=2)

# ---- Products ----

for left, right in [(A, w(4, 5)), (x(2, 1, 3, 4), x(5, 4, 2)), (x(4), x(2, 4, 3)), (A, w(4))]:
    case("MatMul", left, right)
case("MatMul", x(4), x(4))
case("MatMul", x(2, 5, 3, 4), x(2, 1, 4, 2))
case("Gemm", x(3, 4), w(4, 5))
case("Gemm", x(4, 3), x(5, 4), w(3, 1), transA=1, transB=1, alpha=0.5, beta=2.0)
Q, KV = x(2, 4, 3, 8), x(2, 2, 5, 8)
case("Attention", Q, KV, KV)
case("Attention", Q, KV, x(2, 2, 5, 6), x(3, 5), scale=0.5, softcap=2.0)
case("Attention", Q, KV, KV, given([[1, 0, 1, 1, 0], [0] * 5, [1] * 5], bool))
case("Attention", Q, KV, KV, x(2, 1, 3, 5), is_causal=1)
case("Attention", Q, x(2, 2, 3, 8), x(2, 2, 3, 8), "", KV, KV, is_causal=1, outputs=3)
case("Attention", x(2, 3, 16), x(2, 5, 8), x(2, 5, 8), q_num_heads=4, kv_num_heads=2, is_causal=1)
for interleaved in 0, 1:
    case("RotaryEmbedding", Q, w(9, 4), w(9, 4), n(2, 3, low=0, high=9), interleaved=interleaved)
case("RotaryEmbedding", x(2, 3, 16), x(2, 3, 2), x(2, 3, 2), num_heads=2, rotary_embedding_dim=4)

# ---- Windows ----

case("Conv", IMAGE, w(5, 4, 3, 2), w(5), pads=[1, 0, 2, 1], strides=[2, 1], dilations=[1, 2])
case("Conv", IMAGE, x(6, 2, 3, 3), x(6), group=2)
case("Conv", IMAGE, w(8, 1, 3, 3), group=4, pads=[1] * 4)
case("Conv", x(1, 2, 9), w(3, 2, 3), w(3))
case("Conv", x(1, 4, 3, 4, 5), w(4, 2, 2, 3, 3), group=2)
case("ConvTranspose", IMAGE, w(4, 3, 3, 2), w(3), strides=[2, 3], output_padding=[1, 2])
case("ConvTranspose", IMAGE, w(4, 3, 3, 3), group=2, pads=[1, 0, 2, 1], dilations=[2, 1])
case("ConvTranspose", IMAGE, w(4, 3, 3, 3), strides=[2, 2], output_shape=[14, 12])
case("ConvTranspose", x(1, 2, 9), w(2, 3, 4), strides=[2], pads=[1, 1])
for padding in "SAME_UPPER", "SAME_LOWER", "VALID":
    window = {"auto_pad": padding, "strides": [2, 2], "kernel_shape": [2, 3]}
    case("Conv ConvTranspose", IMAGE, w(4, 4, 2, 3), **window)
    case("MaxPool AveragePool", IMAGE, **window)
for ceil_mode in 0, 1:
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 0, 1]}
    case("MaxPool AveragePool", IMAGE, ceil_mode=ceil_mode, **window)
    case("AveragePool", IMAGE, ceil_mode=ceil_mode, count_include_pad=1, **window)
case("MaxPool AveragePool", A, kernel_shape=[2])
case("MaxPool AveragePool", x(1, 2, 3, 4, 5), kernel_shape=[2, 2, 3])
for positions in "half_pixel", "asymmetric", "pytorch_half_pixel", "align_corners":
    for mode in "nearest", "linear", "cubic":
        how = {"mode": mode, "coordinate_transformation_mode": positions}
        case("Resize", IMAGE, "", "", [2, 4, 12, 4], **how)
        case("Resize", IMAGE, "", [1.0, 1.0, 0.75, 2.3], **how)
for rounding in "round_prefer_ceil", "floor", "ceil":
    case("Resize", IMAGE, "", [2.0, 0.5], axes=[2, 3], nearest_mode=rounding)
case("Resize", A, "", [1.0, 1.0, 2.0], mode="linear")
case("Resize", IMAGE, [1.0, 1.0, 2.0, 3.0], opset=10)
case("Upsample", IMAGE, [1.0, 1.0, 2.0, 3.0], mode="linear", opset=9)
case("Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 3.0], opset=7)
declined("dilated", "MaxPool", IMAGE, kernel_shape=[2, 2], dilations=[2, 2])
declined("output 1", "MaxPool", IMAGE, kernel_shape=[2, 2], outputs=2)
declined("after the batch", "Resize", IMAGE, "", [1.0, 2.0, 1.0, 1.0])
declined("antialias", "Resize", IMAGE, "", [1.0, 1.0, 0.5, 0.5], mode="linear", antialias=1)

# ---- Movement ----

case("Reshape", A, [0, -1])
case("Reshape", x(1, 1), np.array([], I64))
case("Flatten", IMAGE, axis=2)
case("Squeeze Unsqueeze", x(3, 1, 4), [1])
case("Transpose", A)
case("Transpose", n(2, 3, 4), perm=[1, 2, 0])
case("Expand", x(3, 1), [2, 1, 4])
case("Expand", flags(1, 5), [3, 5])
case("Tile", A, [2, 1, 3])
case("Concat", A, w(2, 1, 4), x(2, 0, 4), A, axis=-2)
case("Split", A, [1, 3], axis=2, outputs=2)
case("Split", x(7, 2), num_outputs=3, outputs=3)
case("Slice", IMAGE, [1, -5], [2**62, -1], [1, 3], [1, 2])
case("Slice", IMAGE, [-1, 4], [-(2**62), 0], [2, 3], [-1, -3])
case("Slice", IMAGE, [0, 1], [7, 6], [2, 3], [2, 2])
case("Slice", A, starts=[1], ends=[3], axes=[2], opset=9)
for mode in "constant", "edge", "reflect":
    case("Pad", A, [0, 1, 2, 1, 2, 0], mode=mode)
case("Pad", A, [-1, 2, 1, -2], 0.5, [1, -1])
case("Pad", A, pads=[0, 0, 1, 0, 1, 0], value=2.0, opset=10)
for mode in "DCR", "CRD":
    case("DepthToSpace", x(1, 8, 2, 3), blocksize=2, mode=mode)
case("SpaceToDepth", x(1, 2, 4, 6), blocksize=2)
case("Trilu", A)
case("Trilu", A, -1, upper=0)
declined("mode 'wrap'", "Pad", A, [0, 1, 0, 0, 1, 0], mode="wrap")
declined("depends on data", "Reshape", A, given([4, 6]))

# ---- Indices ----

for indices in -1, [[0, -2], [2, 1]], n(2, 5, low=-3, high=3), given(1):
    case("Gather", A, indices, axis=1)
case("GatherElements", A, n(2, 2, 6, low=-4, high=4), axis=2)
case("GatherND", A, n(5, 2, low=-2, high=2))
case("GatherND", A, [[[-1]], [[1]]], batch_dims=1)
case("ScatterND", A, given([[0, -1], [1, 0]]), x(2, 4))
declined("reduction", "ScatterND", A, [[0, 1]], x(1, 4), reduction="add")

# ---- Quantisation ----

SCALES = np.array([0.02, 0.05, 0.01], F32)
for dtype in I8, U8, np.int16, np.uint16:
    points = np.array([3, 100, 0], dtype)
    case("QuantizeLinear", A, 0.01, points[1])
    case("QuantizeLinear", A, SCALES, points)
    case("DequantizeLinear", n(2, 3, 4, low=0, high=127, dtype=dtype), SCALES, points)
case("QuantizeLinear", A, 0.02)
case("QuantizeLinear", A, 0.02, I8(-5), **MS)
case("QuantizeLinear", x(2, 6), np.tile(SCALES, (2, 1)), block_size=2)
case("DequantizeLinear", n(9, dtype=I8), 0.02, I8(-5), **MS)
case("DequantizeLinear", n(9, low=-(10**6), high=10**6, dtype=I32), 1e-5)
case("DequantizeLinear", n(2, 6, dtype=I8), np.tile(SCALES, (2, 1)), block_size=2)
declined("not a constant", "QuantizeLinear", A, given(0.1, F32))


def codes(*shape, dtype=I8):
    return lambda g: g.rng.integers(0, 100, shape).astype(dtype)


def quantized(*shape, dtype=U8):
    return n(*shape, low=0, high=120, dtype=dtype), 0.0213, dtype(57)


RESULT, BY_COLUMN = (0.0931, U8(99)), (SCALES, np.array([40, 50, 60], I8))
SUMS = np.array([300, -2000, 7], I32)
case(
    "QLinearConv",
    *quantized(1, 4, 5, 6),
    codes(3, 4, 3, 3),
    *BY_COLUMN,
    *RESULT,
    SUMS,
    pads=[1] * 4,
)
case("QLinearConv", *quantized(1, 4, 5, 6), codes(4, 1, 2, 2), 0.013, I8(9), *RESULT, group=4)
case("QLinearMatMul", *quantized(2, 5, 8), codes(8, 3), *BY_COLUMN, *RESULT)
case("QGemm", *quantized(5, 8), codes(3, 8), *BY_COLUMN, SUMS, *RESULT, transB=1, alpha=0.7, **MS)
case("QGemm", *quantized(5, 8), codes(8, 3), *BY_COLUMN, **MS)
case("QLinearAdd QLinearMul", *quantized(2, 3, 4), *quantized(3, 1), *RESULT, **MS)
case("QLinearSigmoid QLinearLeakyRelu", *quantized(2, 9), 0.0107, U8(20), **MS)
case("QLinearGlobalAveragePool", *quantized(2, 3, 4, 5), 0.0107, U8(20), **MS)
case("QLinearAveragePool", *quantized(2, 3, 4, 5), 0.0107, U8(20), kernel_shape=[2, 2], **MS)
case("QLinearConcat", *RESULT, *quantized(2, 3), *quantized(2, 4), axis=1, **MS)
case("MaxPool", n(1, 2, 5, 5, dtype=I8), kernel_shape=[3, 3], pads=[1] * 4)
# These inputs are what rounding would give, as the NPU does not round them.
ROUNDED = given(np.arange(-100, 156).reshape(2, 16, 8) / 64, F32)
case("DynamicQuantizeMatMul", ROUNDED, codes(8, 3), *BY_COLUMN, w(3), **MS)
for bits in 4, 8:
    form = {"K": 48, "N": 5, "bits": bits, "block_size": 16, **MS}
    weights = x(2, 3, 48), codes(5, 3, 2 * bits, dtype=U8), w(5, 3)
    case("MatMulNBits", *weights, **form)
    case("MatMulNBits", *weights, codes(5, 2 if bits == 4 else 3, dtype=U8), "", w(5), **form)
    case("MatMulNBits", *weights, w(5, 3), **form)
case("Gather", codes(2, 384, dtype=U8), n(1, 41, low=0, high=2))


def blocks_along_rows(g):
    weights, zero_points = codes(16, 64)(g), codes(16, 2)(g)
    return g.Transpose(
        g.DequantizeLinear(weights, 0.01 + g.rng.random((16, 2), F32), zero_points, block_size=32)
    )


case("MatMul", x(2, 16, 64), blocks_along_rows)
case("SkipSimplifiedLayerNormalization", A, A, w(4), w(4), **MS)
declined(
    "whole blocks",
    "MatMulNBits",
    x(2, 24),
    codes(5, 2, 8, dtype=U8),
    w(5, 2),
    K=24,
    N=5,
    block_size=16,
    **MS,
)
declined(
    "one scale", "QLinearMatMul", n(3, 8, dtype=I8), *BY_COLUMN, codes(8, 3), 0.1, I8(0), 0.1, I8(0)
)


@pytest.mark.parametrize(("opset", "cases"), list(groups()))
def test_translation(opset, cases):
    g = Graph(opset)
    check(g, *(output for each in cases for output in add(g, *each)))


@pytest.mark.parametrize(("reason", "op_type", "operands", "attributes"), DECLINED)
def test_a_form_with_no_translation_is_declined(reason, op_type, operands, attributes):
    g = Graph(OPSET)
    outputs = add(g, op_type, operands, attributes)
    assert reason in reasons(load(g.model(*outputs)))[op_type]


def test_a_constant_too_large_to_fold():
    g = Graph()
    filled = g.ConstantOfShape([2048, 2048], value=numpy_helper.from_array(np.array([0.5], F32)))
    check(g, g.MatMul(g.input(1, 2048), filled))


def test_one_value_may_be_several_results():
    g = Graph()
    y = g.Relu(g.input(2, 3))
    check(g, y, g.Reshape(y, [2, 3]), g.Sum(y), g.Sum("x0"))


@pytest.mark.parametrize("dtype", [I8, ml_dtypes.int4, ml_dtypes.uint4])
def test_a_quantized_layer(dtype):
    g = Graph(21)
    codes = g.rng.integers(0 if dtype is ml_dtypes.uint4 else -7, 8, (3, 4, 3, 3)).astype(dtype)
    image = g.DequantizeLinear(g.QuantizeLinear(IMAGE(g), 0.03, U8(128)), 0.03, U8(128))
    bias = g.DequantizeLinear(np.array([300, -200, 7], I32), 0.03 * SCALES, axis=0)
    y = g.Conv(image, g.DequantizeLinear(codes, SCALES, axis=0), bias)
    check(g, g.Relu(y))


@support.standin_only
def test_every_rule_has_a_case_and_is_in_the_manual():
    sources = "".join(path.read_text() for path in native.ROOT.glob("providers/npu/rules/*.c"))
    rules = set(re.findall(r'^    \{"([\w.]+)", \w+, [A-Z]', sources, re.MULTILINE))
    rows = (each for cases in CASES.values() for each in cases)
    tried = {f"{how.get('domain', '')}.{op_type}".lstrip(".") for op_type, _, how in rows}
    listing = json.loads(command("devices", "--kernels", "npu", "--json").stdout)
    assert sorted(row["operator"] for row in listing["kernels"]) == sorted(rules)
    assert rules == tried | {"ConstantOfShape"}
    manual = set(re.findall(r"\w+", (native.ROOT / "docs/npu.md").read_text()))
    assert {name.split(".")[-1] for name in rules} <= manual

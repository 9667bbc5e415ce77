"""One-node models for the operator sweep: each operator of the table, by type and by shape."""

from __future__ import annotations

import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tools import native

TYPES = ("float32", "float16", "float64", "int32", "int64", "uint8", "bool")
# Rows are long, rows are short, or an image has three channels.
SHAPES = {"wide": (2, 64, 4, 256), "narrow": (16, 64, 32, 4), "few": (1, 3, 208, 208)}
OPSET = 23
# Operators without a case, by reason. Any other must have a recipe.
NOT_SWEPT = {
    "timed in whole models": """
        Attention CausalConvWithState GroupedMatMul If LinearAttention Loop Scan SequenceMap
        ConcatFromSequence SplitToSequence QLinearConv QLinearMatMul TfIdfVectorizer""",
    "only shapes, tables or containers": """
        BlackmanWindow HammingWindow HannWindow MelWeightMatrix Optional OptionalGetElement
        OptionalHasElement SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert
        SequenceLength Shape Size""",
    "random, so outputs cannot be checked": """
        Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike""",
    "of strings": "RegexFullMatch StringConcat StringNormalizer StringSplit",
    "not in opset 23": """
        Affine BitCast Crop CumProd DequantizePacked DynamicSlice Expm1 GeGLU ImageScaler Log1p
        LogCumSumExp MemcpyFromHost MemcpyToHost Pack ParametricSoftplus Scale ScaledTanh Scatter
        SimplifiedLayerNormalization SwiGLU Swish TensorScatter Unpack Upsample""",
}


@dataclass
class Draw:
    """Makes inputs of one type, about one shape."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def __call__(self, *shape: int, low: float = -2, high: float = 2) -> native.Array:
        size = shape or self.shape
        if self.dtype.kind == "f":
            return self.rng.uniform(low, high, size).astype(self.dtype)
        if self.dtype.kind == "b":
            return self.rng.random(size) < 0.5
        least = 1 if low > 0 or self.dtype.kind == "u" else int(20 * low)
        return self.rng.integers(least, int(20 * high) + 1, size).astype(self.dtype)

    def positive(self, *shape: int) -> native.Array:
        return self(*shape, low=0.1)

    def indices(self, below: int, *shape: int) -> native.Array:
        return self.rng.integers(0, below, shape or self.shape)

    def of(self, dtype: str) -> Draw:
        return Draw(np.dtype(dtype), self.shape, self.rng)

    def image(self, side: int = 0) -> native.Array:
        """For windows. It has 64, 8 or 3 channels."""
        channels = 8 if self.shape[-1] == 4 else self.shape[1]
        side = side or int((40_000 / channels) ** 0.5) // 4 * 4
        return self(1, channels, side, side)

    def matrix(self) -> native.Array:
        return self(int(np.prod(self.shape[:-1])), self.shape[-1])


class Fixed:
    """An input that is an initializer."""

    def __init__(self, value: Any) -> None:
        self.array = np.asarray(value)


@dataclass
class Node:
    inputs: list[Any]
    attributes: dict[str, Any]
    outputs: int = 1


def node(*inputs: Any, outputs: int = 1, **attributes: Any) -> Node:
    return Node(list(inputs), attributes, outputs)


Recipe = Callable[[Draw], Node]


def axis(d: Draw) -> int:
    """The short axis, if there is one."""
    return 1 if d.shape[1] == 3 else -1


def partner(d: Draw) -> tuple[int, ...]:
    """The shape of a second operand: the same, a row, or a number for each channel."""
    return {256: d.shape, 4: (4,)}.get(d.shape[-1], (3, 1, 1))


def per_channel(d: Draw, count: int) -> list[Fixed]:
    return [Fixed(d.positive(d.shape[1])) for _ in range(count)]


def convolution(d: Draw, **attributes: Any) -> Node:
    x = d.image()
    return node(x, Fixed(d(x.shape[1], x.shape[1], 3, 3)), pads=[1] * 4, **attributes)


def deformable(d: Draw) -> Node:
    case = convolution(d)
    case.inputs.append(d(1, 18, *case.inputs[0].shape[2:]))
    return case


def recurrent(d: Draw, gates: int) -> Node:
    width = min(d.shape[-1], 128) if d.shape[1] > 3 else 16
    weights = [Fixed(d(1, gates * width, width) / width) for _ in range(2)]
    return node(d(32, d.shape[0], width), *weights, hidden_size=width)


def product(d: Draw) -> Node:
    columns = min(d.shape[-1], 64)
    return node(d.matrix(), Fixed(d(d.shape[-1], columns)))


def boxes(d: Draw, side: int) -> native.Array:
    corners = d.rng.uniform(0, side / 2, (100, 2))
    return np.hstack([corners, corners + d.rng.uniform(2, side / 2 - 1, (100, 2))]).astype(d.dtype)


def roi_pool(d: Draw) -> Node:
    x = d.image()
    return node(x, np.pad(boxes(d, x.shape[2]), ((0, 0), (1, 0))), pooled_shape=[7, 7])


def roi_align(d: Draw) -> Node:
    x, how = d.image(), {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    return Node([x, boxes(d, x.shape[2]), np.zeros(100, np.int64)], how)


def unpool(d: Draw) -> Node:
    x = d.image()
    places = 4 * np.arange(x.size).reshape(x.shape) + d.indices(4, *x.shape)
    return node(x, places, kernel_shape=[2, 2], strides=[2, 2])


def scatter_elements(d: Draw) -> Node:
    return node(d(), d.rng.random(d.shape).argsort(axis(d)), d(), axis=axis(d))


def scatter_rows(d: Draw) -> Node:
    x = d.matrix()
    rows = d.rng.permutation(len(x))[: len(x) // 2]
    return node(x, rows[:, None], x[: len(rows)])


def gather_rows(d: Draw, *more: int) -> Node:
    x = d.matrix()
    return node(x, d.indices(len(x), len(x), *more))


def loss(d: Draw) -> Node:
    return node(d(), d.indices(d.shape[1], d.shape[0], *d.shape[2:]))


def cast(d: Draw) -> Node:
    return node(d(), to=TensorProto.FLOAT16 if d.dtype == np.float32 else TensorProto.FLOAT)


def rotary(d: Draw) -> Node:
    tables = (d(d.shape[0], d.shape[2], d.shape[3] // 2) for _ in range(2))
    return node(d(), *tables)


def square(d: Draw) -> native.Array:
    side = min(d.shape[1], d.shape[-1])
    return np.asarray(d(16_384 // side**2, side, side) / side + np.eye(side, dtype=d.dtype))


def signal(d: Draw) -> native.Array:
    return d(int(np.prod(d.shape[:-1])) // 8, d.shape[-1], 1)


def scale_of(d: Draw) -> Fixed:
    return Fixed(np.array(0.02, d.dtype if d.dtype.kind == "f" else np.float32))


POOL: dict[str, Any] = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
RECIPES: dict[str, Recipe] = {
    """Abs Asinh Atan BitwiseNot Ceil Celu Cos Cosh Dropout Elu Erf Exp Flatten Floor Gelu
    GlobalAveragePool GlobalLpPool GlobalMaxPool HardSigmoid HardSwish Identity IsInf IsNaN
    LeakyRelu MeanVarianceNormalization Mish Neg NonZero Not Relu Round Selu Shrink Sigmoid Sign
    Sin Sinh Softplus Softsign Tanh ThresholdedRelu Trilu""": lambda d: node(d()),
    "Acos Asin Atanh Tan": lambda d: node(d(low=-0.9, high=0.9)),
    "Log Reciprocal Sqrt": lambda d: node(d.positive()),
    "Acosh": lambda d: node(d.positive() + 1),
    """Add And BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterOrEqual Less LessOrEqual Max
    Mean Min Mul Or PRelu Sub Sum Xor""": lambda d: node(d(), d(*partner(d))),
    "Div": lambda d: node(d(), d.positive(*partner(d))),
    "Mod": lambda d: node(d(), d.positive(*partner(d)), fmod=int(d.dtype.kind == "f")),
    "Pow": lambda d: node(d.positive(), d(*partner(d), low=0.1, high=0.2)),
    "BitShift": lambda d: node(d(), d(*partner(d), high=0.3), direction="RIGHT"),
    "Where": lambda d: node(d.of("bool")(*partner(d)), d(), d()),
    "Clip": lambda d: node(d(), *(Fixed(d.dtype.type(x)) for x in (0, 1))),
    "Cast": cast,
    "CastLike": lambda d: node(d.of("float32").positive(), d(1)),
    "ArgMax ArgMin Hardmax LogSoftmax LpNormalization Softmax": lambda d: node(d(), axis=axis(d)),
    """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceSum
    ReduceSumSquare""": lambda d: node(d(low=0.1, high=0.5), Fixed([axis(d)])),
    "ReduceProd": lambda d: node(d(low=0.98, high=1.02) if d.dtype.kind == "f" else d() % 2,
                                 Fixed([axis(d)])),
    "CumSum": lambda d: node(d.positive(), Fixed(axis(d))),
    "TopK": lambda d: node(d(), Fixed([min(8, d.shape[axis(d)] // 2)]), axis=axis(d), outputs=2),
    "Unique": lambda d: node(d(8192)),
    "BatchNormalization": lambda d: node(d(), *per_channel(d, 4)),
    "InstanceNormalization": lambda d: node(d(), *per_channel(d, 2)),
    "GroupNormalization": lambda d: node(d(), *per_channel(d, 2), num_groups=d.shape[1] // 8 or 1),
    "LayerNormalization RMSNormalization": lambda d: node(d(), Fixed(d(d.shape[-1]))),
    "LRN": lambda d: node(d.image(), size=3),
    "RotaryEmbedding": rotary,
    "Conv ConvInteger": convolution,
    "ConvTranspose": lambda d: convolution(d, strides=[2, 2]),
    "DeformConv": deformable,
    "Col2Im": lambda d: node(d(1, 9 * d.shape[1], 1024), Fixed([32, 32]), Fixed([3, 3]),
                             pads=[1] * 4),
    "AveragePool LpPool MaxPool": lambda d: node(d.image(), **POOL),
    "MaxUnpool": unpool,
    "MaxRoiPool": roi_pool,
    "RoiAlign": roi_align,
    "NonMaxSuppression": lambda d: node(boxes(d, 100)[None], d(1, d.shape[1], 100), Fixed([20]),
                                        Fixed(np.array([0.5], np.float32))),
    "Resize": lambda d: node(d.image(), None, Fixed(np.array([1, 1, 2, 2], np.float32)),
                             mode="linear" if d.dtype.kind == "f" else "nearest"),
    "GridSample": lambda d: node(d.image(), d(1, 48, 48, 2, low=-1, high=1)),
    "AffineGrid": lambda d: node(d(d.shape[0], 2, 3), Fixed(d.shape)),
    "Gemm MatMul MatMulInteger": product,
    "Einsum": lambda d: node(d(), d(), equation="bcij,bcij->bci"),
    "Det": lambda d: node(square(d)),
    "RNN": lambda d: recurrent(d, 1),
    "GRU": lambda d: recurrent(d, 3),
    "LSTM": lambda d: recurrent(d, 4),
    "DFT": lambda d: node(signal(d)),
    "STFT": lambda d: node(d(1, 8192, 1), Fixed(d.shape[-1] // 2), Fixed(d(d.shape[-1]))),
    "QuantizeLinear DequantizeLinear": lambda d: node(d(), scale_of(d)),
    "DynamicQuantizeLinear": lambda d: node(d(), outputs=3),
    "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss": loss,
    "Concat": lambda d: node(d(), d(), axis=axis(d)),
    "Split": lambda d: node(d(), axis=axis(d), num_outputs=2, outputs=2),
    "Slice": lambda d: node(d(), Fixed([1]), Fixed([1000]), Fixed([axis(d)])),
    "Transpose": lambda d: node(d(), perm=[0, 2, 3, 1] if axis(d) == 1 else [0, 3, 1, 2]),
    "Reshape": lambda d: node(d(), Fixed([-1, 4])),
    "Squeeze": lambda d: node(d()[None], Fixed([0])),
    "Unsqueeze": lambda d: node(d(), Fixed([0])),
    "Expand": lambda d: node(d().take([0], axis(d)), Fixed(d.shape)),
    "Tile": lambda d: node(d(), Fixed(1 + np.eye(4, dtype=np.int64)[axis(d)])),
    "Pad": lambda d: node(d(), Fixed([0, 0, 1, 1] * 2),
                          mode="edge" if axis(d) == 1 else "constant"),
    "CenterCropPad": lambda d: node(d(), Fixed([d.shape[2] + 2, d.shape[3] - 2]), axes=[2, 3]),
    "DepthToSpace": lambda d: node(d.image().repeat(4, 1), blocksize=2),
    "SpaceToDepth": lambda d: node(d(), blocksize=2),
    "Gather": gather_rows,
    "GatherND": lambda d: gather_rows(d, 1),
    "GatherElements": lambda d: node(d(), d.indices(d.shape[axis(d)]), axis=axis(d)),
    "ScatterElements": scatter_elements,
    "ScatterND": scatter_rows,
    "Compress": lambda d: node(d(), np.arange(d.shape[axis(d)]) % 3 != 1, axis=axis(d)),
    "ReverseSequence": lambda d: node(d(), 1 + d.indices(d.shape[1], d.shape[0]), batch_axis=0,
                                      time_axis=1),
    "OneHot": lambda d: node(d.indices(d.shape[-1], *d.shape[:-1]), Fixed(d.shape[-1]),
                             Fixed(np.array([0, 1], d.dtype))),
    "EyeLike": lambda d: node(d.matrix()),
    "Range": lambda d: node(*(d.dtype.type(x) for x in (0, 2000, 1))),
    "ConstantOfShape": lambda d: node(np.array(d.shape), value=numpy_helper.from_array(d(1))),
}  # fmt: skip
# Mostly, their type is that of another input or of the output, or is not in the table.
OWN_TYPES = {
    "Cast": TYPES,
    "CastLike": TYPES,
    "ConstantOfShape": TYPES,
    "ConvInteger": ("uint8",),
    "DequantizeLinear": ("uint8", "int32"),
    "DynamicQuantizeLinear": ("float32",),
    "EyeLike": TYPES,
    "GridSample": TYPES[:3],
    "MatMulInteger": ("uint8",),
    "NonMaxSuppression": ("float32",),
    "OneHot": TYPES,
    "ReduceLogSumExp": TYPES[:3],  # ONNX Runtime truncates each term of integers
    "QuantizeLinear": ("float32", "float16"),
}


@dataclass(frozen=True)
class Case:
    op_type: str
    dtype: str
    shape: str
    recipe: Recipe

    def __str__(self) -> str:
        return f"{self.op_type} {self.dtype} {self.shape}"

    def build(self) -> tuple[bytes, dict[str, native.Array]]:
        made = self.recipe(Draw(np.dtype(self.dtype), SHAPES[self.shape]))
        given = {f"x{i}": x for i, x in enumerate(made.inputs)}
        fixed = {name: x.array for name, x in given.items() if isinstance(x, Fixed)}
        names = ["" if x is None else name for name, x in given.items()]
        feeds = {name: np.asarray(given[name]) for name in names if name and name not in fixed}
        outputs = [f"y{i}" for i in range(made.outputs)]
        graph = helper.make_graph(
            [helper.make_node(self.op_type, names, outputs, **made.attributes)],
            "sweep",
            [
                helper.make_tensor_value_info(name, native.element_type(x), x.shape)
                for name, x in feeds.items()
            ],
            [onnx.ValueInfoProto(name=name) for name in outputs],
            [numpy_helper.from_array(x, name) for name, x in fixed.items()],
        )
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=11)
        return model.SerializeToString(), feeds


def operator_table() -> dict[str, list[str]]:
    """The main types of each operator of ONNX's own domain."""
    listing = subprocess.check_output([native.BUILD / "tests/unit/list_operators"], text=True)
    rows = (line.split("\t") for line in listing.splitlines())
    return {name: types for domain, name, _, *types in rows if not domain}


def cases() -> Iterator[Case]:
    recipes = {name: recipe for names, recipe in RECIPES.items() for name in names.split()}
    left_out = " ".join(NOT_SWEPT.values()).split()
    for name, types in sorted(operator_table().items()):
        if name in left_out:
            continue
        for dtype in OWN_TYPES.get(name) or [kind for kind in TYPES if kind in types]:
            yield from (Case(name, dtype, shape, recipes[name]) for shape in SHAPES)

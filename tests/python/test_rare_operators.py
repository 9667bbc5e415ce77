"""ONNX Runtime's older operators, in its own domain and in ONNX's, against ONNX Runtime."""

import numpy as np
import pytest

from tests.python.operator_support import MICROSOFT as MS
from tests.python.operator_support import assert_refused, data, lengths, maybe, pick, seeded, some
from tests.support import Graph, assert_close, check, session

# Opset 10 dropped the experimental operators, and 9 changed MeanVarianceNormalization.
OLD = 8


def either(g, array):
    """As a constant or an input."""
    return pick(g, np.asarray, g.given)(array)


def numbers(g, low, high, *shape, dtype=np.int64):
    return np.asarray(g.rng.integers(low, high + 1, shape), dtype)


def image(g):
    return data(g, pick(g, 1, 2), 3, 7, 9)


def crop(g):
    return g.Crop(image(g), border=numbers(g, 0, 3, 4), **some(g, scale=numbers(g, 1, 4, 2)))


def dynamic_slice(g):
    dtype = pick(g, np.int32, np.int64)
    starts, ends = (either(g, numbers(g, -9, 9, 2, dtype=dtype)) for _ in range(2))
    return g.DynamicSlice(image(g), starts, ends, maybe(g, 0.7, lambda: np.array([3, 2], dtype)))


def image_scaler(g):
    return g.ImageScaler(image(g), bias=g.random(3).tolist(), **some(g, scale=0.25))


def standardize(g):
    return g.MeanVarianceNormalization(image(g), **some(g, across_channels=1, normalize_variance=0))


def copies(g):
    return g.MemcpyToHost(g.Neg(g.SampleOp(g.MemcpyFromHost(image(g)), **MS)))


def pad(g):
    pads = np.int64([0, 0, *numbers(g, -1, 3, 2), 0, 0, *numbers(g, -1, 3, 2)])
    mode, value = pick(g, "constant", "reflect", "edge"), maybe(g, 0.5, lambda: data(g, 1))
    return g.Pad(image(g), either(g, pads.reshape(pick(g, -1, (1, -1)))), value, mode=mode, **MS)


def counting(g):
    dtype = pick(g, np.int16, np.int32, np.int64, np.float32, np.float64)
    bounds = [pick(g, -3, 2), pick(g, -9, 11), pick(g, -2, 3)][: pick(g, 2, 3)]
    return g.Range(*(g.given(dtype(x)) for x in bounds), **MS)


def unique(g):
    return g.Unique(g.given(numbers(g, -4, 4, pick(g, 1, 20), dtype=np.float32)), outputs=3, **MS)


def trilu(g):
    diagonal = maybe(g, 0.7, lambda: either(g, numbers(g, -8, 8)))
    return g.Trilu(image(g), diagonal, **some(g, upper=0), **MS)


def grid_sample(g):
    attributes = some(
        g,
        mode=pick(g, "bilinear", "nearest", "bicubic"),
        padding_mode=pick(g, "border", "reflection"),
        align_corners=1,
    )
    grid = g.given(g.random(2, 4, 5, 2, scale=0.4))
    return g.GridSample(data(g, 2, 3, 7, 9), grid, **attributes, **MS)


def gather_nd(g):
    return g.GatherND(data(g, 3, 4, 5), either(g, numbers(g, -3, 2, 6, pick(g, 1, 2, 3))), **MS)


def expand_dims(g):
    return g.ExpandDims(image(g), either(g, numbers(g, -5, 4, dtype=np.int32)), **MS)


def inverse(g):
    size = pick(g, 1, 2, 5, 21)
    x = g.random(*pick(g, [], [3], [2, 2]), size, size, scale=0.2) + 3 * np.eye(size)[::-1]
    return g.Inverse(g.given(x), **MS)


def crop_and_resize(g):
    boxes = g.rng.uniform(-0.2, 1.2, (5, 4)).astype(np.float32)
    boxes[0] = 0, 0, 1, 1
    size, images = either(g, numbers(g, 1, 5, 2, dtype=np.int32)), lengths(g, numbers(g, 0, 1, 5))
    attributes = some(g, mode="nearest", extrapolation_value=7.0)
    return g.CropAndResize(data(g, 2, 3, 7, 9), g.given(boxes), images, size, **attributes, **MS)


def transpose_matmul(g):
    attributes = some(g, transA=1, transB=1, alpha=0.5)
    a, b = data(g, 2, *[3, 4][:: -1 if "transA" in attributes else 1]), g.random(4, 5)
    return g.TransposeMatMul(a, either(g, b.T if "transB" in attributes else b), **attributes, **MS)


def short_matmul(g):
    a, b = (
        numbers(g, -(2**15), 2**15 - 1, *shape, dtype=np.int16) for shape in [(2, 3, 9), (9, 5)]
    )
    return g.MatMulInteger16(g.given(a), either(g, b), **MS)


def dynamic_pads(g):
    axes, group = pick(g, 1, 2), pick(g, 1, 2)
    x, weights = data(g, 1, 4, *[5] * axes), g.weights(4, 3, *[3] * axes)
    pads, bias = either(g, numbers(g, 0, 2, 2 * axes)), maybe(g, 0.5, lambda: g.random(3 * group))
    attributes = {"group": group, "strides": [2] * axes} | some(g, output_padding=[1] * axes)
    return g.ConvTransposeWithDynamicPads(x, weights, pads, bias, **attributes, **MS)


def masked_pool(g):
    axes = pick(g, 1, 2, 3)
    sizes = numbers(g, 4, 6, axes).tolist()
    mask = lengths(g, g.rng.random((*pick(g, (1, 1), (2, 1), (2, 3)), *sizes)) < 0.7)
    attributes = some(g, strides=[2] * axes, pads=[1] * 2 * axes)
    return g.MaxpoolWithMask(
        data(g, 2, 3, *sizes), mask, kernel_shape=[3] * axes, **attributes, **MS
    )


def word_embedding(g):
    words, taps = numbers(g, 1, 9, 5, 6) * (np.arange(6) < numbers(g, 1, 6, 5, 1)), pick(g, 1, 3)
    weights = g.weights(7, 1, taps, 4), g.random(7), g.random(10, 4)
    attributes = some(g, embedding_size=7, conv_window_size=taps, char_embedding_size=4)
    return g.WordConvEmbedding(lengths(g, words), *weights, **attributes, **MS)


def attention_lstm(g, memory_lengths=None):
    direction, layer = pick(g, "forward", "reverse", "bidirectional"), pick(g, 0, 2)
    ways = 1 + (direction == "bidirectional")

    def optional(*shape):
        return maybe(g, 0.6, lambda: g.weights(ways, *shape))

    cell = [data(g, 4, 2, 5), g.weights(ways, 12, 5 + (layer or 6)), g.weights(ways, 12, 3)]
    cell += [optional(24), maybe(g, 0.5, lambda: lengths(g, [4, 2]))]
    cell += [optional(2, 3), optional(2, 3), optional(9)]
    attention = [g.random(ways, 3, 7), g.random(ways, 6, 7), g.random(ways, 7), data(g, 2, 8, 6)]
    attention += [lengths(g, memory_lengths or numbers(g, 1, 8, 2))]
    attention += [g.random(ways, 9, layer) if layer else ""]
    attributes = {"hidden_size": 3, "direction": direction} | some(g, input_forget=1, clip=0.7)
    return g.AttnLSTM(*cell, *attention, outputs=3, **attributes, **MS)


# With a kernel that must run in place of the operator's plain one, if there is such.
USES = {
    crop: None,
    dynamic_slice: None,
    image_scaler: "Add",
    standardize: None,
    copies: "Neg",
    pad: None,
    counting: None,
    unique: None,
    trilu: None,
    grid_sample: None,
    gather_nd: None,
    expand_dims: None,
    inverse: None,
    crop_and_resize: None,
    transpose_matmul: "MatMul",
    short_matmul: "MatMul",
    dynamic_pads: "ConvTranspose",
    masked_pool: None,
    word_embedding: None,
    attention_lstm: None,
}


@pytest.mark.parametrize("use", USES)
def test_against_onnx_runtime(use):
    for g in seeded(12, OLD):
        outputs = use(g)
        kernels = check(g, *([outputs] if isinstance(outputs, str) else outputs))
        assert not USES[use] or USES[use] in "+".join(kernels).replace(" ", "+").split("+")


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_inverse_of_narrow_floats_is_rounded_once(dtype):
    g = Graph()
    x = g.random(2, 9, 9).astype(dtype)
    got = session(g.model(g.Inverse(g.given(x), **MS))).run(g.feeds())
    assert_close(got, [np.linalg.inv(x.astype(float)).astype(dtype)], np.finfo(dtype).eps)


def test_a_singular_matrix_has_no_finite_inverse():
    g = Graph()
    y = g.Inverse(g.given(np.float32([[1, 2], [2, 4]])), **MS)
    assert not np.isfinite(session(g.model(y)).run(g.feeds())[0]).any()


def embed(g, words):
    weights = g.random(7, 1, 2, 4), g.random(7), g.random(10, 4)
    return g.WordConvEmbedding(lengths(g, words), *weights, **MS)


def test_an_empty_word_is_zeros():
    g = Graph()
    (y,) = session(g.model(embed(g, [[0, 3, 0], [1, 0, 0]]))).run(g.feeds())
    assert not y[0].any() and y[1].all()


def crop_one(g, image_number, size):
    operands = data(g, 1, 4), lengths(g, [image_number]), lengths(g, size)
    return g.CropAndResize(data(g, 2, 3, 7, 9), *operands, **MS)


def cut(g, pads):
    x, weights = data(g, 1, 4, 5), g.weights(4, 3, 3)
    return g.ConvTransposeWithDynamicPads(x, weights, g.given(np.int64(pads)), **MS)


def pool(g, *mask_shape):
    mask = lengths(g, np.ones(mask_shape))
    return g.MaxpoolWithMask(data(g, 1, 2, 5), mask, kernel_shape=[2], **MS)


REFUSALS = {
    "border must have 4": lambda g: g.Crop(image(g), border=[1, 1]),
    "holds -1": lambda g: g.Crop(image(g), border=[0, -1, 0, 0]),
    "crop does not fit": lambda g: g.Crop(image(g), border=[0, 4, 0, 0], scale=[4, 4]),
    "it has 2 biases": lambda g: g.ImageScaler(image(g), bias=[1.0, 2.0]),
    "must have one length": lambda g: g.DynamicSlice(image(g), [0, 0], [1]),
    "it has 2 pads": lambda g: g.Pad(image(g), [1, 1], **MS),
    "its step is 0": lambda g: g.Range(g.given(0), 5, 0, **MS),
    "rank must be 1": lambda g: g.Unique(image(g), outputs=3, **MS)[0],
    "axis 5 is out of range": lambda g: g.ExpandDims(image(g), lengths(g, 5), **MS),
    "must be one element": lambda g: g.ExpandDims(image(g), lengths(g, [0, 1]), **MS),
    "index 3": lambda g: g.GatherND(data(g, 3, 4), [[3]], **MS),
    "are not square": lambda g: g.Inverse(image(g), **MS),
    "batch index 2": lambda g: crop_one(g, 2, [2, 2]),
    "pooled size is 0": lambda g: crop_one(g, 0, [2, 0]),
    "pads holds -1": lambda g: cut(g, [1, -1]),
    "3 pads|must have shape": lambda g: cut(g, [1, 1, 1]),
    "the mask has shape": lambda g: pool(g, 1, 1, 4),
    "the mask is empty": lambda g: pool(g, 0, 1, 5),
    "index 10 is out of range": lambda g: embed(g, [[1, 10]]),
    "index -1 is out of range": lambda g: embed(g, [[1, -1]]),
    "length of the words is 1": lambda g: embed(g, [[1]]),
    "a memory's length is 9": lambda g: attention_lstm(g, [3, 9])[0],
    "memory_seq_lens has shape": lambda g: attention_lstm(g, [3])[0],
    "it needs QW": lambda g: g.AttnLSTM(*[data(g, 1, 4, 1)] * 3, **MS),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    g = Graph(OLD)
    assert_refused(g, REFUSALS[message](g), message)

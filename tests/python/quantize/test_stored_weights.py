"""MatMulBnb4, MatMulFpQ4, GatherPacked and QEmbedLayerNormalization, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto

from tests.python.operator_support import assert_refused, data, lengths, seeded
from tests.python.quantize.support import BYTES, MS, codes, compare, pick, scales
from tests.support import CPU_FLAGS, ISAS, Graph, assert_close, check, ort_session, session


def bnb4(g, x, depth, columns, block=64, feed=lambda array: array, dtype=np.float32, **attributes):
    count = depth * columns
    weights, absmax = codes(g, np.uint8, -(-count // 2)), scales(g, -(-count // block), size=1)
    attributes = {"K": depth, "N": columns, "block_size": block, **attributes}
    attributes.setdefault("quant_type", pick(g, 0, 1))
    return g.MatMulBnb4(x, feed(weights), absmax.astype(dtype), **attributes, **MS)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("rows", [1, 40])
def test_bnb4_on_any_number_of_threads(isa, rows):
    g = Graph()
    compare(g, bnb4(g, data(g, rows, 400), 400, 300 // rows * 3), isa=isa)


@pytest.mark.parametrize("kind", [0, 1])
def test_bnb4_has_onnx_runtimes_levels_exactly(kind):
    g, weights = Graph(), np.arange(16, dtype=np.uint8).reshape(8, 2) @ np.uint8([16, 1])
    attributes = {"K": 16, "N": 1, "block_size": 16, "quant_type": kind}
    y = g.MatMulBnb4(g.given(np.eye(16, dtype=np.float32)), weights, [1.0], **attributes, **MS)
    assert_close(
        session(g.model(y)).run(g.feeds()), ort_session(g.model(y)).run(None, g.feeds()), 0
    )


def test_bnb4_with_ragged_blocks_or_weights_that_are_fed():
    for g in seeded(10):
        depth, columns, fed = pick(g, 1, 7, 40, 99), pick(g, 1, 5, 33), pick(g, False, True)
        y = bnb4(g, data(g, 3, depth), depth, columns, 16, g.given if fed else np.asarray)
        assert ("MatMulBnb4" in check(g, y)) == fed


def test_bnb4_untransposed():
    """ONNX Runtime's CPU kernel has only the other way round, so that gives the weights."""
    g, twin = Graph(), Graph()
    x = np.float32([[1, 2, 3, 4, 5]])
    y = bnb4(g, g.given(x), 32, 5, 16, transB=0)
    weights = bnb4(twin, twin.given(np.eye(32, dtype=np.float32)), 32, 5, 16)
    expected = x @ session(twin.model(weights)).run(twin.feeds())[0].T
    for plain in (False, True):
        got = session(g.model(y), plain=plain).run(g.feeds())
        assert_close(got, [expected], source=(g.model(y), g.feeds()))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"quant_type": 2}, "quant_type is 2"),
        ({"block_size": 24}, "block_size is 24"),
        ({"block_size": 16}, "must have 16 elements"),
        ({"N": 5}, "must have 160 elements"),
        ({"N": -4}, "N is -4"),
        ({"K": 32, "N": 8}, "cannot be multiplied"),
    ],
)
def test_bnb4_refuses(changes, message):
    g, attributes = Graph(), {"K": 64, "N": 4, "block_size": 64, "quant_type": 1} | changes
    y = g.MatMulBnb4(g.input(2, 64), codes(g, np.uint8, 128), scales(g, 4), **attributes, **MS)
    assert_refused(g, y, message)


def fpq4(g, x, depth, columns, kind):
    """The node's output, and its weights as floats."""
    shape = (columns, -(-depth // 32))
    numbers, scale = g.rng.integers(16, size=(*shape, 32), dtype=np.uint8), scales(g, *shape, 1)
    zero = g.rng.integers(16, size=scale.shape, dtype=np.uint8) if kind else 8
    parts = [scale.view(np.uint8), *[zero] * kind, numbers[..., :16] | numbers[..., 16:] << 4]
    blob = np.concatenate(parts, -1).ravel()
    y = g.MatMulFpQ4(x, blob, np.int64([depth, columns]), blk_quant_type=kind, **MS)
    return y, ((np.float32(numbers) - zero) * scale).reshape(columns, -1)[:, :depth].T


def test_fpq4():
    for g in seeded(12):
        depth = pick(g, 5, 32, 100)
        x = g.random(*pick(g, [1], [12], [2, 3]), depth)
        y, weights = fpq4(g, g.given(x), depth, pick(g, 1, 20), pick(g, 0, 1))
        for plain in (False, True):
            got = session(g.model(y), plain=plain).run(g.feeds())
            assert_close(got, [x @ weights], 3e-5, (g.model(y), g.feeds()))
        # ONNX Runtime has no kernel for other processors.
        if "avx512bw" in CPU_FLAGS:
            check(g, y)


@pytest.mark.parametrize(
    ("shape", "message"),
    [([32, 3], "must have 63 elements"), ([32, -2], "N is -2"), ([32], r"must have shape \[2\]")],
)
def test_fpq4_refuses(shape, message):
    g = Graph()
    y = g.MatMulFpQ4(g.input(1, 32), codes(g, np.uint8, 42), np.int64(shape), **MS)
    assert_refused(g, y, message)


FORMATS = {0: (1, 4), 1: (1, 2), 30: (1, 2), 2: (32, 18), 6: (32, 22), 8: (32, 34)}
FORMATS |= {13: (256, 176), 14: (256, 210), 20: (32, 18), 23: (256, 136), 42: (64, 18)}


@pytest.mark.parametrize("number", FORMATS)
def test_gather_packed(number):
    g, (elements, size) = Graph(seed=number), FORMATS[number]
    # Without this bit of its bytes, no float16 or float32 is infinite or NaN.
    table = codes(g, np.uint8, 5, 3 * size) & 0xBF
    indices = g.given(np.array([[4, 0, -1], [5, 2, 2]], pick(g, np.int32, np.int64)))
    attributes = {"packed_type": number, "K": 3 * elements, **MS}
    wide = g.GatherPacked(table, indices, output_dtype=TensorProto.FLOAT, **attributes)
    narrow = g.Cast(g.GatherPacked(table, indices, **attributes), to=TensorProto.FLOAT)
    check(g, wide, narrow)


@pytest.mark.parametrize(
    ("rows", "number", "width", "message"),
    [
        (2, 16, 256, "packed_type 16 is not supported"),
        (2, 2, 48, "positive multiple of 32"),
        (2, 2, 64, r"must have shape \[2, 36\]"),
        (0, 2, 32, "no rows"),
    ],
)
def test_gather_packed_refuses(rows, number, width, message):
    g = Graph()
    y = g.GatherPacked(
        codes(g, np.uint8, rows, 18), lengths(g, [0]), packed_type=number, K=width, **MS
    )
    assert_refused(g, y, message)


def embedding(g, words, segments="", mask="", single=()):
    dtype, shapes = pick(g, *BYTES), [(30, 10), (8, 10), (2, 10) if segments else (), (10,), (10,)]
    weights = [codes(g, dtype, *shape) if shape else "" for shape in shapes]
    scale = [scales(g, *single) if shape else "" for shape in shapes]
    zero = [codes(g, dtype, *single, share=0.2) if shape else "" for shape in shapes]
    return g.QEmbedLayerNormalization(
        words, segments, *weights, mask, *scale, *zero, outputs=2, **MS
    )


def test_quantized_embedding_normalization():
    for g in seeded(16):
        shape = pick(g, 1, 3), pick(g, 1, 6)
        words, segments, mask = (lengths(g, g.rng.integers(top, size=shape)) for top in (30, 2, 2))
        outputs = embedding(g, words, pick(g, "", segments), pick(g, "", mask), pick(g, (), (1,)))
        kernels = check(g, *outputs[: pick(g, 1, 2)])
        assert "LayerNormalization" in kernels
        # Only the rows that were gathered become floats.
        assert kernels.count("DequantizeLinear") == kernels.count("Gather") >= 2


@pytest.mark.parametrize(
    ("words", "single", "message"),
    [([-1], (), "id -1 is negative"), ([30], (), "index 30"), ([0], (10,), "must be one element")],
)
def test_quantized_embedding_refuses(words, single, message):
    g = Graph()
    assert_refused(g, embedding(g, lengths(g, [words]), single=single)[0], message)


def test_a_quantized_table_needs_its_scale():
    g = Graph()
    y, _ = embedding(g, lengths(g, [[0]]))
    g.nodes[-1].input[9] = ""
    assert_refused(g, y, "input 3 needs a scale")

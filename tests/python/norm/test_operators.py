"""Normalization: the cases that random uses do not reach."""

import numpy as np
import pytest

from tests.python.operator_support import (
    MICROSOFT,
    assert_refused,
    data,
    expect,
    lengths,
    noise,
    pick,
    seeded,
)
from tests.support import Graph, assert_close, check, session


def test_batch_normalization_in_its_other_forms():
    x, one, zero = noise(5, 3, 2), np.ones(3, np.float32), np.zeros(3, np.float32)
    trained = (x - x.mean((0, 2), keepdims=True)) / np.sqrt(x.var((0, 2), keepdims=True) + 1e-5)
    expect(trained, "BatchNormalization", x, one, zero, zero, one, training_mode=1, outputs=3)
    expect(trained, "BatchNormalization", x, one, zero, zero, one, opset=9, outputs=5)
    scale, bias, mean, variance = abs(noise(4, 3, 2))
    each = (x - mean) / np.sqrt(variance + 1e-5) * scale + bias
    expect(each, "BatchNormalization", x, scale, bias, mean, variance, opset=7, spatial=0)


@pytest.mark.parametrize("axis", [-1, 1])
@pytest.mark.parametrize("count", [1, 2])
def test_simplified_normalization(axis, count):
    g = Graph()
    scale = g.random(*(2, 3, 20)[axis:])
    outputs = g.SimplifiedLayerNormalization(data(g, 2, 3, 20), scale, axis=axis, outputs=2)
    assert (check(g, *outputs[:count]) == ["RMSNormalization"]) == (count == 1)


@pytest.mark.parametrize("kind", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_skip_normalizations(kind):
    for g in seeded(20):
        shape = pick(g, (2, 3, 20), (1, 1, 7), (3, 33))
        x = g.MatMul(data(g, *shape), g.weights(shape[-1], shape[-1]))
        skip = data(g, *pick(g, shape, shape, shape[-2:], (1, *shape[1:]) if shape[2:] else shape))
        count = 2 if kind == "SkipLayerNormalization" else 1
        vectors = [g.random(shape[-1]), *(pick(g, "", g.random(shape[-1])) for _ in range(count))]
        y, _, _, total = getattr(g, kind)(x, skip, *vectors, outputs=4, **MICROSOFT)
        g.nodes[-1].output[1:3] = ["", ""]
        kernels = check(g, *pick(g, [y], [y, total], [total]))
        assert kind not in kernels and (g.shapes[skip][0] != shape or "Add" not in kernels)


def test_a_skip_normalization_gives_its_statistics():
    g = Graph()
    x, skip = g.random(2, 3, 9) + 100, g.random(2, 3, 9)
    outputs = g.SkipLayerNormalization(g.given(x), skip, g.random(9), outputs=3, **MICROSOFT)
    total = x.astype(np.float64) + skip
    expected = [total.mean(-1, keepdims=True), 1 / total.std(-1, keepdims=True)]
    got = session(g.model(*outputs[1:])).run(g.feeds())
    assert_close(got, [y.astype(np.float32) for y in expected])


def embedding(g, words, segments, mask="", positions=""):
    segment_table = g.random(2, 10) if segments else ""
    weights = [g.random(30, 10), g.random(8, 10), segment_table, g.random(10), g.random(10)]
    return g.EmbedLayerNormalization(
        words, segments, *weights, mask, positions, outputs=3, **MICROSOFT
    )


def ids(g, limit, *shape):
    return lengths(g, g.rng.integers(0, limit, shape))


def test_embedding_normalization():
    for g in seeded(20):
        batch, length = pick(g, 1, 3), pick(g, 1, 6)
        segments, mask = (pick(g, "", ids(g, 2, batch, length)) for _ in range(2))
        positions = pick(g, "", ids(g, 8, pick(g, 1, batch), length))
        outputs = embedding(g, ids(g, 30, batch, length), segments, mask, positions)
        assert "LayerNormalization" in check(g, *outputs[: pick(g, 1, 2, 3)])


@pytest.mark.parametrize(
    ("words", "message"), [([-1], "id -1 is negative"), ([30], "index 30"), ([0] * 9, "index 8")]
)
def test_ids_outside_the_tables_are_refused(words, message):
    g = Graph()
    assert_refused(g, embedding(g, lengths(g, [words]), "")[0], message)

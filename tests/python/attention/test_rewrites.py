"""The rewrites of attention fire on what exporters write, and hold off on a near miss."""

import numpy as np
import pytest

from tests.python.rewrite_support import TEXT, erf_gelu, layer_norm, linear
from tests.support import Graph, check


def heads(g, x, perm):
    y = linear(g, x)
    return g.Transpose(
        g.Reshape(y, g.Concat(g.size(y, 0), g.size(y, 1), [-1], [4], axis=0)), perm=perm
    )


def keys_through_rank_three(g, x):
    flat = g.Reshape(heads(g, x, [0, 2, 1, 3]), g.Concat([-1], g.size(x, 1), [4], axis=0))
    return g.Reshape(
        g.Transpose(flat, perm=[0, 2, 1]), g.Concat(g.size(x, 0), [2, 4], g.size(x, 1), axis=0)
    )


def added(g, scores, keep):
    return g.Softmax(g.Add(scores, g.Where(keep, 0.0, float(np.finfo(np.float32).min))), axis=-1)


def guarded(g, scores, keep):
    weights = g.Softmax(g.Add(g.Where(keep, 0.0, -np.inf), scores), axis=3)
    return g.Where(g.IsNaN(weights), 0.0, weights)


def attention(g, x, keep, weigh=added, keys=lambda g, x: heads(g, x, [0, 2, 3, 1])):
    scores = g.Div(g.MatMul(g.Mul(heads(g, x, [0, 2, 1, 3]), 0.7), keys(g, x)), 2.0)
    y = g.Transpose(g.MatMul(weigh(g, scores, keep), heads(g, x, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    return linear(g, g.Reshape(y, g.Shape(x)))


@pytest.mark.parametrize("mask", [("b", 1, 1, "s"), ("b", 1, "s", "s"), ("s", 1), ()])
@pytest.mark.parametrize(
    "style",
    [
        {},
        {"weigh": guarded},
        {"weigh": lambda g, scores, keep: g.Softmax(scores)},
        {"weigh": lambda g, scores, keep: g.Softmax(g.Where(keep, scores, -np.inf))},
        {"keys": keys_through_rank_three},
    ],
)
def test_attention(mask, style):
    g = Graph()
    y = attention(g, g.input("b", "s", 8), g.input(*mask, dtype=np.bool_), **style)
    kernels = [kernel for kernel in check(g, y, sizes=TEXT) if kernel != "Where"]
    assert kernels == ["MatMul+Add"] * 3 + ["Attention (fused)", "MatMul+Add"]


@pytest.mark.parametrize(
    "weigh",
    [
        lambda g, scores, keep: g.Softmax(scores, axis=2),
        lambda g, scores, keep: g.Softmax(g.Where(keep, scores, 5.0)),
        lambda g, scores, keep: g.Softmax(g.Tanh(scores)),
        lambda g, scores, keep: g.Where(g.IsNaN(p := g.Softmax(scores)), 1.0, p),
    ],
)
def test_attention_near_misses(weigh):
    g = Graph()
    y = attention(g, g.input("b", "s", 8), g.input("b", 1, 1, "s", dtype=np.bool_), weigh)
    assert "Attention (fused)" not in check(g, y, sizes=TEXT)


@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 1, 5, 4), (1, 3, 4, 6), (2, 3, 6, 7), (5, 6)],
        [(1, 1, 4), (1, 4, 1), (1, 6, 7), (2, 5, 6)],
        [(5, 4), (4, 6), (6, 7), (1,)],
    ],
)
def test_attention_broadcasts_like_its_parts(shapes):
    g = Graph()
    q, k, v, mask = (g.input(*shape) for shape in shapes)
    assert check(g, g.MatMul(g.Softmax(g.Add(g.MatMul(q, k), mask)), v)) == ["Attention (fused)"]


def test_whole_encoder():
    g = Graph(opset=13)
    ids, mask = g.input("b", "s", dtype=np.int64), g.input("b", "s", dtype=np.int64)
    places = g.Gather(g.random(20, 8), g.Slice(np.arange(20)[None], [0], g.size(ids, 1), [1]))
    x, keep = g.Add(g.Gather(g.random(5, 8), ids), places), g.Unsqueeze(g.Cast(mask, to=9), [1, 2])
    for _ in range(2):
        x = layer_norm(g, g.Add(attention(g, x, keep, guarded), x))
        x = layer_norm(g, g.Add(linear(g, erf_gelu(g, linear(g, x, out=20)), width=20), x))
    kernels = check(g, x, sizes=TEXT)
    layer = ["MatMul+Add"] * 3 + ["Attention (fused)", "MatMul+Add+Add", "LayerNormalization"]
    layer += ["MatMul+Add+Gelu", "MatMul+Add+Add", "LayerNormalization"]
    assert [k for k in kernels if k not in ("Gather", "Add", "Cast", "Where")] == layer * 2

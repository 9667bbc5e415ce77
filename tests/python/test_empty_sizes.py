"""Free sizes that turn out to be 0 or 1, and what follows when a loop makes nothing."""

import itertools

import numpy as np
import pytest

from tests.support import Graph, assert_close, ort_session, plain_session, session, text_model
from tools import native

MICROSOFT = {"domain": "com.microsoft"}


def both(model):
    return session(model), plain_session(model)


def reshaped(shape, target):
    """By ONNX's rule. None if it is refused."""
    if any(size == 0 and axis >= len(shape) for axis, size in enumerate(target)):
        return None
    try:
        return np.empty(shape).reshape([size or shape[i] for i, size in enumerate(target)]).shape
    except ValueError:
        return None


@pytest.mark.parametrize(
    ("shape", "target"),
    [
        ("a 3", "b 3"),
        ("a 4", "b -1"),
        ("a b", "b a"),
        ("a b 2", "a*b 2"),
        ("a b 2", "a*b -1"),
        ("a*b 2", "a b 2"),
        ("a 2 b", "-1 b 2"),
        ("a b", "c -1"),
        ("a b", "a+c -1"),
        ("a+b 2", "a 2"),
    ],
)
def test_a_computed_zero_copies_its_axis(shape, target):
    g = Graph()
    lengths = {name: g.Shape(g.input(name)) for name in "abc"}

    def computed(text):
        def size(word):
            if word[0] not in lengths:
                return [int(word)]
            combine = g.Mul if "*" in word else g.Add
            return combine(lengths[word[0]], lengths[word[2]]) if word[1:] else lengths[word]

        return g.Concat(*map(size, text.split()), axis=0)

    y = g.Reshape(g.ConstantOfShape(computed(shape)), computed(target))
    sessions = both(g.model(g.ConstantOfShape(g.Shape(y)), y))
    for numbers in itertools.product(range(3), repeat=3):
        sizes = dict(zip("abc", numbers, strict=True))
        expected = reshaped(*([eval(w, dict(sizes)) for w in t.split()] for t in (shape, target)))
        for ours in sessions:
            if expected is None:
                with pytest.raises(native.LinnetError, match="cannot be reshaped"):
                    ours.run(g.feeds(**sizes))
            else:
                assert [y.shape for y in ours.run(g.feeds(**sizes))] == [expected] * 2, sizes


@pytest.mark.parametrize("nothing", [(0, 0), (0, 5), (0,), (0, 2, 2)])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("free", [False, True])
def test_concat_passes_over_what_adds_nothing(nothing, order, free):
    g = Graph()
    parts = [g.input(*([None] * len(s) if free else s)) for s in (nothing, (2, 3))]
    feeds = dict(zip(parts, (g.random(*nothing), g.random(2, 3)), strict=True))
    y = g.Concat(*parts[::order], axis=0)
    for ours in both(g.model(g.Neg(y), g.Shape(y))):
        assert_close(ours.run(feeds), [-feeds[parts[1]], np.array([2, 3])], 0)


@pytest.mark.parametrize(("shape", "axis"), [((0, 4), 1), ((1, 0), 0), ((4,), 1)])
def test_concat_refuses_an_input_that_would_leave_a_gap(shape, axis):
    g = Graph()
    y = g.Concat(g.input(*[None] * len(shape)), g.random(2, 3), axis=axis)
    with pytest.raises(native.LinnetError, match="cannot be joined"):
        session(g.model(y)).run({"x0": g.random(*shape)})


def loop_over(rows, declared=""):
    return text_model(f"""
        g (int64 n, float[h, w] x) => (float y) {{
            y = Loop (n, "") <body = b (int64 i, bool c) => (bool c, float{declared} row) {{
                first = Gather (x, i)
                {rows}
            }}>
        }}""")


@pytest.mark.parametrize(
    ("rows", "declared", "expected"),
    [
        ("row = Neg (first)", "[]", (0, 3)),
        ("row = Concat <axis = 0> (first, first)", "[k]", (0, 6)),
        ("keep = IsNaN (first)  row = Compress (first, keep)", "[2]", (0, 2)),
        ("keep = IsNaN (first)  row = Compress (first, keep)", "[k]", (0, 0)),
        ("row = Squeeze (x)", "[5, 7]", (0, 5, 7)),
    ],
)
def test_a_loop_of_no_rounds_has_the_shape_that_rounds_would_give(rows, declared, expected):
    for ours in both(loop_over(rows, declared)):
        (y,) = ours.run({"n": np.array(0), "x": np.ones((2, 3), np.float32)})
        assert y.shape == expected


def test_a_scan_of_no_rounds_feeds_a_product():
    model = text_model("""
        g (float[n, w] x, float[w, 4] m) => (float[n, 4] y) {
            rows = Scan (x) <num_scan_inputs = 1, body = b (float[w] row) => (float[w] out) {
                out = Tanh (row)
            }>
            y = MatMul (rows, m)
        }""")
    for ours in both(model):
        (y,) = ours.run({"x": np.ones((0, 3), np.float32), "m": np.ones((3, 4), np.float32)})
        assert y.shape == (0, 4)


def quantised(g):
    return g.DequantizeLinear(np.ones((4, 3), np.int8), 0.5)


# Each fits at k = 4, and at k = 1 only if it broadcast where its operator does not.
NEED_FOUR = {
    "Gemm": lambda g: g.Gemm(g.input("k", 4), g.random(4, 3), g.input(4, 3)),
    "Gemm, constant": lambda g: g.Gemm(g.input("k", 4), g.random(4, 3), g.random(4, 3)),
    "Gemm, quantised": lambda g: g.Gemm(g.input("k", 4), quantised(g), g.random(4, 3)),
    "Gemm, float64": lambda g: g.Gemm(
        g.input("k", 4, dtype=float), np.ones((4, 3)), np.ones((4, 3))
    ),
    "Gemm, after NonZero": lambda g: g.Gemm(
        g.Cast(g.NonZero(g.input("k")), to=1), g.random(1, 3), g.random(4, 3), transA=1
    ),
    "BiasGelu": lambda g: g.BiasGelu(g.input(2, "k"), g.random(4), **MICROSOFT),
    "SkipLayerNormalization": lambda g: g.SkipLayerNormalization(
        g.input(1, "k", 8), g.input(1, 4, 8), g.random(8), **MICROSOFT
    ),
    "ConvTranspose": lambda g: g.ConvTranspose(
        g.input(1, "k", 3, 3), g.random(4, 1, 2, 2), group=4, strides=[2, 2]
    ),
    "ConvTranspose's bias": lambda g: g.ConvTranspose(
        g.input(1, 2, 3, 3), g.random(2, 4, 2, 2), g.input("k"), strides=[2, 2]
    ),
}


@pytest.mark.parametrize("name", NEED_FOUR)
def test_a_fused_step_refuses_what_its_parts_refuse(name):
    g = Graph()
    model = g.model(NEED_FOUR[name](g))
    feeds = g.feeds(k=4)
    for ours in both(model):
        with pytest.raises(native.LinnetError, match=f"\\({model.graph.node[-1].op_type}\\)"):
            ours.run(g.feeds(k=1))
        assert_close(ours.run(feeds), ort_session(model).run(None, feeds), 3e-5, (model, feeds))


def test_an_expand_that_cannot_stretch_is_refused_though_it_changes_nothing():
    g = Graph()
    y = g.Add(g.Expand(g.input(4), g.Shape(g.input("k"))), g.input(4))
    ours = session(g.model(y))
    assert ours.run(g.feeds(k=1))[0].shape == (4,)
    with pytest.raises(native.LinnetError, match="cannot be expanded"):
        ours.run(g.feeds(k=3))


def test_padding_an_empty_image_does_not_make_a_window_fit():
    g = Graph()
    y = g.Conv(g.Pad(g.input(1, 2, "h", 5), [0, 0, 1, 1] * 2), g.weights(2, 2, 3, 3))
    for ours in both(g.model(y)):
        with pytest.raises(native.LinnetError, match="does not fit"):
            ours.run(g.feeds(h=0))

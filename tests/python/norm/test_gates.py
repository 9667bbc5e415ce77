"""com.microsoft's gates, gated norms and hyper-connections."""

import numpy as np
import pytest

from tests.python.kernel_support import agree
from tests.python.operator_support import MICROSOFT, assert_refused, data, maybe, pick, seeded, some
from tests.support import ISAS, Graph, check, ort_session, session
from tools.native import relative_error


def gated(g, rows, width, dtype=np.float32):
    def operand(*shape):
        return g.given(g.random(*shape).astype(dtype))

    how = some(g, epsilon=0.1, activation=pick(g, "silu", "swish", "sigmoid")) | MICROSOFT
    shape = (*rows, width * pick(g, 1, 3))
    scale = maybe(g, 0.5, lambda: g.given(pick(g, np.float32(0.7), np.float16(-2))))
    return [
        g.GatedRMSNorm(operand(*shape), operand(width), operand(*shape), **how),
        g.GatedAdd(operand(*shape), operand(*shape), operand(*rows, 1), **MICROSOFT),
        g.ScaledSiLU(operand(*shape), scale, **some(g, alpha=0.3), **MICROSOFT),
    ]


@pytest.mark.parametrize("isa", ISAS)
def test_gates(isa):
    for g in seeded(12):
        outputs = gated(g, pick(g, (), (3,), (2, 5)), pick(g, 1, 7, 40, 1100))
        assert set(check(g, *outputs, isa=isa)) >= {f"{n.op_type} (vector)" for n in g.nodes}


def test_any_thread_count_gives_the_same_bits():
    g = Graph()
    agree(g, *gated(g, (700,), 50), isa=None)


def test_halves():
    g = Graph()
    model = g.model(*gated(g, (4,), 16, np.float16))
    expected = ort_session(model).run(None, g.feeds())
    for plain in (False, True):
        for got, theirs in zip(session(model, plain=plain).run(g.feeds()), expected, strict=True):
            assert got.dtype == np.float16
            assert relative_error(got, theirs) < 2e-3


def test_gate_of_linear_attention():
    for g in seeded(6):
        shape = (2, pick(g, 1, 4), pick(g, 1, 5))
        inputs = [data(g, *shape), g.random(shape[2]), g.random(shape[2])]
        check(g, g.LinearAttentionGate(*inputs, **MICROSOFT))
        check(g, *g.LinearAttentionGate(*inputs, data(g, *shape), outputs=2, **MICROSOFT))


def test_hyper_connections():
    for g in seeded(30):
        rows, count, width = pick(g, (3,), (2, 2)), pick(g, 1, 4), pick(g, 1, 4, 9)
        how = some(g, num_branches=count) | MICROSOFT
        each = (count * width,) if "num_branches" in how else (count, width)
        x, gates = data(g, *rows, *each), [(count,), (count, 1), (count, width)]
        scale = pick(g, "", g.random(width), g.random(count, width), g.random(count * width))
        before = data(g, *rows, *pick(g, *gates, each))
        after = [data(g, *rows, width), data(g, *rows, *pick(g, *gates))]
        after += [pick(g, "", data(g, *rows, count, count))]
        check(
            g,
            g.BranchwiseRMSNorm(x, scale, **some(g, epsilon=0.1), **how),
            g.HyperConnectionPreMix(x, before, **some(g, reduction_scale=0.25), **how),
            g.HyperConnectionPostMix(x, *after, **how),
        )


def test_engram_gate():
    for g in seeded(10):
        count, width = pick(g, 1, 3), pick(g, 2, 17)
        key = g.random(2, 3, count, width)
        key[0, 0] = 0
        inputs = [
            g.given(key),
            data(g, *key.shape),
            data(g, 2, 3, width),
            *g.random(2, count, width),
        ]
        how = some(g, epsilon=0.1) | MICROSOFT
        both = g.EngramGate(*inputs, g.random(count, width), outputs=2, **how)
        check(g, g.EngramGate(*inputs, **how), *both)


@pytest.mark.parametrize(
    ("name", "shapes", "message"),
    [
        ("GatedRMSNorm", [(2, 6), (4,), (2, 6)], "the length of scale"),
        ("GatedRMSNorm", [(2, 6), (0,), (2, 6)], "the length of scale"),
        ("GatedRMSNorm", [(2, 6), (3,), (1, 6)], "gate has shape"),
        ("GatedAdd", [(2, 6), (2, 6), (1, 1)], "gate has shape"),
        ("ScaledSiLU", [(2, 6), (2,)], "one element"),
        ("LinearAttentionGate", [(1, 2, 6), (6,), (5,)], "decay_scale has shape"),
        ("BranchwiseRMSNorm", [(2, 3, 4), (3,)], "scale has shape"),
        ("HyperConnectionPreMix", [(2, 3, 4), (2, 4)], "pre_mix has shape"),
        ("HyperConnectionPostMix", [(2, 3, 4), (2, 3), (2, 3)], "block_output has shape"),
        ("HyperConnectionPostMix", [(2, 3, 4), (2, 4), (2, 3), (3, 3)], "stream_mix has shape"),
        ("EngramGate", [(1, 2, 3, 4), (1, 2, 3, 4), (1, 2, 4), (3, 4), (4,)], "scale has shape"),
    ],
)
def test_shapes_that_do_not_fit(name, shapes, message):
    g = Graph()
    assert_refused(g, getattr(g, name)(*(data(g, *x) for x in shapes), **MICROSOFT), message)

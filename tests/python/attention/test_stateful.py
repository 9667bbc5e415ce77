"""Operators that carry state between tokens: caches, causal convolution, linear attention."""

import numpy as np
import pytest

from tests.python.attention.test_operators import tables
from tests.python.matmul.test_operators import grouped
from tests.python.operator_support import (
    assert_refused,
    check_by_reference,
    data,
    pick,
    seeded,
    some,
)
from tests.support import ISAS, Graph, assert_close, session


def test_tensor_scatter():
    for g in seeded(40, 24):
        shape, axis = [pick(g, 1, 2), pick(g, 1, 4), pick(g, 0, 3, 5), 2], pick(g, 1, -2, 3)
        count, mode = g.rng.integers(0, shape[axis] + 1), pick(g, "linear", "circular")
        part = [count if i == axis % 4 else size for i, size in enumerate(shape)]
        starts = g.rng.integers(
            *((0, shape[axis] - count + 1) if mode == "linear" else (-9, 9)), shape[0]
        )
        dtype = pick(g, np.float32, np.int8, np.float64)
        cache, update = (g.given(g.random(*x, scale=9).astype(dtype)) for x in (shape, part))
        y = g.TensorScatter(cache, update, pick(g, "", g.given(starts)), axis=axis, mode=mode)
        check_by_reference(g, y)


@pytest.mark.parametrize("start", [-1, 3, 2**63 - 1])
def test_a_scatter_outside_the_cache_is_refused(start):
    g = Graph(24)
    y = g.TensorScatter(data(g, 1, 4, 2), data(g, 1, 2, 2), g.given([start]))
    assert_refused(g, y, "do not fit a cache of 4")


@pytest.mark.parametrize("isa", ISAS)
def test_causal_convolution(isa):
    for g in seeded(25, 29):
        batch, channels, taps, dilation = (
            pick(g, 1, 2),
            pick(g, 1, 3),
            pick(g, 1, 2, 4),
            pick(g, 1, 3),
        )
        outputs = g.CausalConvWithState(
            data(g, batch, channels, pick(g, 0, 1, 2, 21)),
            g.weights(channels, 1, taps),
            pick(g, "", g.random(channels)),
            pick(g, "", data(g, batch, channels, (taps - 1) * dilation)),
            outputs=2,
            dilation=dilation,
            activation=pick(g, "none", "silu", "swish"),
        )
        assert set(check_by_reference(g, *outputs, isa=isa)) <= {"CausalConvWithState (vector)"}


def linear_attention(g, batch, length, depth, width):
    queries, keys, values = pick(g, (1, 1, 0), (4, 2, 0), (5, 1, 0), (2, 2, 6))
    heads, rule = values or keys, pick(g, "linear", "gated", "delta", "gated_delta")
    decay = -np.abs(g.random(batch, length, heads * pick(g, 1, depth)))
    return g.LinearAttention(
        data(g, batch, length, queries * depth),
        g.given(g.random(batch, length, keys * depth, scale=depth**-0.5)),
        data(g, batch, length, heads * width),
        pick(g, "", data(g, batch, heads, depth, width)),
        g.given(decay) if "gated" in rule else "",
        g.Sigmoid(data(g, batch, length, pick(g, 1, heads))) if "delta" in rule else "",
        outputs=pick(g, 2, 3),
        q_num_heads=queries,
        kv_num_heads=keys,
        v_num_heads=values,
        update_rule=rule,
        **some(g, scale=0.7),
    )


@pytest.mark.parametrize("isa", ISAS)
def test_linear_attention(isa):
    for g in seeded(30, 29):
        sizes = pick(g, 1, 2), pick(g, 0, 1, 6), pick(g, 1, 5, 16), pick(g, 1, 7, 72)
        kernels = check_by_reference(g, *linear_attention(g, *sizes), isa=isa)
        assert "LinearAttention (vector)" in kernels


def test_any_thread_count_gives_the_same_bits():
    g = Graph(29)
    conv = g.CausalConvWithState(data(g, 2, 50, 700), g.weights(50, 1, 4), outputs=2)
    turned = g.RotaryEmbedding(data(g, 1, 9, 70, 64), *(t[None] for t in tables(g, 70, 32)))
    others = [grouped(g, 60, 2, 3, 50, 90)[0], *linear_attention(g, 3, 30, 32, 32)]
    model = g.model(*conv, turned, *others)
    first, *rest = (session(model, threads=count).run(g.feeds()) for count in (1, 2, 5))
    for other in rest:
        assert_close(other, first, 0)

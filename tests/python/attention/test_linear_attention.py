"""com.microsoft's linear attention layers, and the convolutions and gates around them."""

import numpy as np
import pytest

from tests.python.kernel_support import agree
from tests.python.operator_support import (
    MICROSOFT,
    assert_refused,
    data,
    lengths,
    maybe,
    pick,
    seeded,
    some,
)
from tests.support import ISAS, Graph, check, ort_session, session
from tools.native import relative_error

RULES = ["linear", "gated", "delta", "gated_delta", "gated_delta"]


def starts(g, counts):
    return lengths(g, np.cumsum([0, *counts]))


def linear_attention(g, batch, length, depth, width):
    queries, keys, heads = pick(g, (1, 1, 1), (4, 2, 2), (2, 2, 6), (2, 1, 4), (6, 1, 2), (1, 2, 2))
    rule = pick(g, *RULES)
    decay = -np.abs(g.random(batch, length, heads * pick(g, 1, depth)))
    rate = g.rng.random((batch, length, pick(g, 1, heads)), np.float32)
    return g.LinearAttention(
        data(g, batch, length, queries * depth),
        g.given(g.random(batch, length, keys * depth, scale=0.7 * depth**-0.5)),
        data(g, batch, length, heads * width),
        maybe(g, 0.7, lambda: data(g, batch, heads, depth, width)),
        g.given(decay) if "gated" in rule or g.rng.random() < 0.2 else "",
        g.given(rate) if "delta" in rule else "",
        outputs=2,
        q_num_heads=queries,
        kv_num_heads=heads,
        update_rule=rule,
        **some(g, scale=0.7, chunk_size=16),
        **MICROSOFT,
    )


@pytest.mark.parametrize("isa", ISAS)
def test_linear_attention(isa):
    for g in seeded(25):
        sizes = pick(g, 1, 2), pick(g, 1, 3, 35), pick(g, 1, 5, 16), pick(g, 1, 7, 72)
        assert check(g, *linear_attention(g, *sizes), isa=isa) == ["LinearAttention (vector)"]


def delta_net_gates(g, tokens, heads, depth, dtype):
    rule, gate = pick(g, *RULES), pick(g, "none", "none", "softplus", "qwen", "sigmoid", "kda")
    each = pick(g, (heads,), (heads, depth)) if "gated" in rule else (heads,)
    decay = g.random(*tokens, *each)
    how = {"update_rule": rule, "gate_activation": gate}
    how |= some(g, beta_activation="sigmoid", gate_lower_bound=-2.0)
    given = [
        g.given((decay if gate != "none" else -abs(decay)).astype(dtype))
        if "gated" in rule
        else "",
        g.given(g.rng.random((*tokens, heads)).astype(dtype)) if "delta" in rule else "",
    ]
    biases = g.random(*pick(g, (heads,), each, (int(np.prod(each)),)))
    return given, ["", ""] if gate == "none" else [g.random(heads), biases], how


def delta_net(g, counts, depth, width, dtype=np.float32):
    (keys, heads), batch = pick(g, (1, 1), (2, 2), (2, 6)), len(counts)
    ragged = len(set(counts)) > 1 or g.rng.random() < 0.2
    tokens = (sum(counts),) if ragged or g.rng.random() < 0.5 else (batch, counts[0])
    shapes = [(keys, depth), (keys, depth), (heads, width)]
    operands = [g.random(*tokens, *x, scale=0.7 * depth**-0.5).astype(dtype) for x in shapes]
    if is_packed := g.rng.random() < 0.3:
        operands = [np.concatenate([x.reshape(*tokens, -1) for x in operands], -1)]
    has_past = is_packed or (len(tokens) == 1 and not ragged) or g.rng.random() < 0.6
    gates, constants, how = delta_net_gates(g, tokens, heads, depth, dtype)
    capacity = pick(g, 0, 0, 3)
    return g.GatedDeltaNet(
        *[*map(g.given, operands), "", ""][:3],
        starts(g, counts) if ragged else "",
        *gates,
        data(g, batch, heads, width, depth) if has_past else "",
        *constants,
        lengths(g, g.rng.integers(-1, 6, batch)) if capacity else "",
        maybe(g, 0.3, lambda: lengths(g, [pick(g, 0, 1)])),
        outputs=3 if capacity else 2,
        state_update_capacity=capacity,
        **how | some(g, qk_l2_norm=1, scale=0.7),
        **MICROSOFT,
    )


@pytest.mark.parametrize("isa", ISAS)
def test_gated_delta_net(isa):
    for g in seeded(40):
        counts = pick(g, [1], [1, 1], [3, 3], [37], [2, 0, 9])
        outputs = delta_net(g, counts, pick(g, 2, 5, 20), pick(g, 1, 7, 66))
        outputs = outputs[: pick(g, 1, 3, 3)]
        assert check(g, *outputs, isa=isa) == ["GatedDeltaNet (vector)"]


def test_halves_keep_a_state_of_floats():
    for g in seeded(4):
        model = g.model(*delta_net(g, [6], 8, 8, np.float16))
        tuned, expected = session(model), ort_session(model).run(None, g.feeds())
        for ours in (tuned, session(model, plain=True)):
            for got, theirs in zip(ours.run(g.feeds()), expected, strict=True):
                assert got.dtype == theirs.dtype
                assert relative_error(got, theirs) < 1e-3
        assert "GatedDeltaNet (vector)" in tuned.kernels(g.feeds())


def convolution(g, channels, taps, dilation):
    weights, bias = g.weights(channels, 1, taps), pick(g, "", g.random(channels))
    how = {"dilation": dilation, "activation": pick(g, "none", "silu", "swish")} | MICROSOFT
    history, form = (taps - 1) * dilation, pick(g, "first", "last", "ragged")
    if form == "ragged":
        counts, capacity = pick(g, [1], [1, 1], [3, 0, 21]), pick(g, 0, 4)
        inputs = [data(g, sum(counts), channels), weights, starts(g, counts), bias]
        inputs += [data(g, len(counts), channels, history)]
        inputs += [lengths(g, g.rng.integers(-1, 7, len(counts))) if capacity else ""]
        return g.VarlenCausalConvWithState(
            *inputs, outputs=3 if capacity else 2, state_update_capacity=capacity, **how
        )
    batch, rest = pick(g, 1, 2), pick(g, (channels,), (1, channels))

    def signal(length):
        return data(g, batch, *((channels, length) if form == "first" else (length, *rest)))

    inputs = [signal(pick(g, 1, 1, 3, 21)), weights, bias, maybe(g, 0.7, lambda: signal(history))]
    return g.CausalConvWithState(*inputs, outputs=2, channels_last=int(form == "last"), **how)


@pytest.mark.parametrize("isa", ISAS)
def test_causal_convolutions(isa):
    for g in seeded(40):
        outputs = convolution(g, pick(g, 1, 19, 260), pick(g, 1, 2, 3, 4, 4, 6), pick(g, 1, 1, 3))
        (kernel,) = check(g, *outputs, isa=isa)
        assert kernel.endswith("CausalConvWithState (vector)")


def test_any_thread_count_gives_the_same_bits():
    for g in seeded(3):
        outputs = [*delta_net(g, [40, 1, 7], 32, 32), *convolution(g, 1500, 4, 1)]
        agree(g, *outputs, isa=None)


@pytest.mark.parametrize("ends", [[1, 2, 4], [0, 5, 4], [0, -1, 4], [0, 2, 5], [0, 2, 3]])
def test_sequences_that_do_not_fit_their_tokens(ends):
    for make in (
        lambda g: g.GatedDeltaNet(
            *(data(g, 4, 1, 2) for _ in "qkv"), lengths(g, ends), update_rule="linear", **MICROSOFT
        ),
        lambda g: g.VarlenCausalConvWithState(
            *(data(g, 4, 2), g.weights(2, 1, 2), lengths(g, ends), "", data(g, 2, 2, 1)),
            outputs=2,
            **MICROSOFT,
        )[0],
    ):
        g = Graph()
        assert_refused(g, make(g), "must rise from 0 to 4")


@pytest.mark.parametrize(
    ("shapes", "how", "message"),
    [
        ([(4, 2, 3), (4, 2, 3), (4, 3, 3), (1, 3, 3, 3)], {}, "cannot share 2 of keys"),
        ([(4, 1, 3), (4, 1, 3), (4, 1, 5), (1, 1, 3, 5)], {}, "initial_state has shape"),
        ([(4, 1, 3), (4, 1, 3), (4, 1, 3), (3, 1, 3, 3)], {}, "4 tokens are not 3 sequences"),
        ([(4, 1, 3), (4, 1, 3), (4, 1, 3), None], {}, "the number of sequences"),
        ([(4, 10), None, None, (1, 1, 3, 3)], {}, "do not fit initial_state"),
        ([(4, 3), None, None, (1, 3, 3, 3)], {}, "cannot share"),
        ([(4, 9), None, None, (1, 1, 3, 3)], {"gate_activation": "kda"}, "a_log and dt_bias"),
        ([(4, 9), None, None, (1, 1, 3, 3)], {"state_update_capacity": 2}, "capture_count"),
    ],
)
def test_what_a_delta_net_refuses(shapes, how, message):
    g = Graph()
    *heads, past = (data(g, *shape) if shape else "" for shape in shapes)
    y = g.GatedDeltaNet(*heads, "", "", "", past, update_rule="linear", **how, **MICROSOFT)
    assert_refused(g, y, message)


def test_attributes_for_cuda_alone_are_refused():
    g = Graph()
    y, _ = g.CausalConvWithState(
        data(g, 1, 2, 3), g.weights(2, 1, 2), outputs=2, state_window=2, **MICROSOFT
    )
    assert_refused(g, y, "state_window")

"""Attention, recurrent and fused operators, with sizes that are unknown at load or do not fit."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from tests.python.attention.test_operators import (
    multi_head,
    projected,
    random_group_query,
    standard,
)
from tests.python.attention.test_rotary import rotary
from tests.python.attention.test_stateful import linear_attention
from tests.python.matmul.test_operators import grouped
from tests.python.norm.test_operators import embedding, ids
from tests.python.operator_support import MICROSOFT, data, pick, seeded
from tests.python.recurrent import test_operators as recurrent
from tests.support import assert_close, session
from tools.native import LinnetError


def cell(g):
    kind = pick(g, *recurrent.GATES)
    how = recurrent.random_attributes(g.rng, kind)
    return recurrent.layer(g, kind, 3, 2, 4, 5, layout=pick(g, 0, 1), **how)


def composites(g):
    x, vector = data(g, 2, 3, 4), g.random(4)
    return pick(
        g,
        lambda: g.SkipLayerNormalization(x, data(g, 3, 4), *[vector] * 3, outputs=4, **MICROSOFT)[
            ::3
        ],
        lambda: [g.SimplifiedLayerNormalization(x, vector), g.BiasGelu(x, vector, **MICROSOFT)],
        lambda: [g.FusedMatMul(x, data(g, 5, 2, 4), transB=1, transBatchB=1, **MICROSOFT)],
        lambda: [
            g.FusedGemm(data(g, 3, 2), g.random(2, 4), vector, activation="Relu", **MICROSOFT)
        ],
        lambda: [g.FusedConv(x, g.random(4, 3, 1), vector, data(g, 2, 4, 4), **MICROSOFT)],
        lambda: [g.Einsum(x, data(g, 3, 4, 4, 5), equation="...ij,ijjk")],
    )()


BUILDERS = {
    "recurrent": cell,
    "standard": standard,
    "projected": projected,
    "multi_head": multi_head,
    "group_query": random_group_query,
    "rotary": lambda g: [rotary(g, pick(g, False, True))],
    "linear": lambda g: linear_attention(g, 2, 3, 4, 5),
    "grouped": lambda g: grouped(g, 4, 2, 3, 5, 6)[:1],
    "embedding": lambda g: embedding(g, *(ids(g, 2, 2, 3) for _ in range(4))),
    "scatter": lambda g: [g.TensorScatter(data(g, 2, 4, 3), data(g, 2, 1, 3), g.given([1, 3]))],
    "causal": lambda g: g.CausalConvWithState(
        data(g, 2, 3, 4), g.random(3, 1, 3), g.random(3), data(g, 2, 3, 2), outputs=2
    ),
    "composites": composites,
}


def declare(model, feeds, form):
    for port in model.graph.input:
        kind = port.type.tensor_type
        kind.ClearField("shape")
        if form == "unknown":
            continue
        kind.shape.SetInParent()
        for axis, size in enumerate(feeds[port.name].shape):
            how = {"dim_value": size} if form == "fixed" else {"dim_param": f"{port.name}_{axis}"}
            kind.shape.dim.add(**how)


@pytest.mark.parametrize("name", BUILDERS)
def test_sizes_and_ranks_may_be_unknown_at_load(name):
    for g in seeded(16, 29):
        model = g.model(*BUILDERS[name](g))
        expected = session(model).run(g.feeds())
        for form in ("symbolic", "unknown"):
            declare(model, g.feeds(), form)
            assert_close(session(model).run(g.feeds()), expected, source=(model, g.feeds()))


def misshapen(g, array):
    shape, axis = list(array.shape), g.rng.integers(max(array.ndim, 1))
    size = shape[axis] if shape else 1
    shape[axis : axis + 1] = pick(
        g, [], [0], [1], [size + 1], [max(size - 1, 0)], [2 * size], [1, size]
    )
    return np.resize(array, shape)


def damage(g, model, feeds):
    node = model.graph.node[-1]
    slot = g.rng.integers(len(node.input))
    name = node.input[slot]
    if g.rng.random() < 0.15:
        node.input[slot] = ""
    elif name in feeds:
        feeds[name] = misshapen(g, feeds[name])
    for constant in model.graph.initializer:
        if constant.name == name:
            changed = misshapen(g, numpy_helper.to_array(constant))
            constant.CopyFrom(numpy_helper.from_array(changed, name))
    for attribute in node.attribute:
        if attribute.type == attribute.INT and g.rng.random() < 0.1:
            attribute.i = pick(g, 0, -1, 1, 2, 2**31, 2**62, 2**63 - 1, -(2**63))


def soften_padding(node):
    """Adding -10000 to all of a row's scores would leave float32 three digits of them."""
    names = {attribute.name for attribute in node.attribute}
    pads = node.domain and node.op_type in ("Attention", "MultiHeadAttention")
    if pads and "mask_filter_value" not in names:
        node.attribute.append(helper.make_attribute("mask_filter_value", -3.0))


def outcome(model, feeds, plain):
    try:
        return session(model, plain=plain).run(feeds)
    except LinnetError:
        return None


@pytest.mark.parametrize("name", BUILDERS)
def test_a_damaged_node_is_refused_or_means_one_thing(name):
    refused = 0
    for g in seeded(80, 29):
        model, feeds = g.model(*BUILDERS[name](g)), g.feeds()
        damage(g, model, feeds)
        soften_padding(model.graph.node[-1])
        declare(model, feeds, pick(g, "fixed", "symbolic", "unknown"))
        tuned, plain = outcome(model, feeds, False), outcome(model, feeds, True)
        refused += plain is None
        if plain is not None:
            assert_close(tuned, plain, 1e-4, (model, feeds))
    assert refused > 10

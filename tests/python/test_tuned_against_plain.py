"""The tuned path gives what the plain kernels give, and refuses what they refuse: on ordinary
numbers, with empty axes, and with NaN and infinity. LINNET_GRAPHS sets the number of networks."""

import os
import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.python.attention.test_operators import (
    FloatGraph,
    multi_head,
    projected,
    random_group_query,
    standard,
)
from tests.python.attention.test_rotary import rotary
from tests.python.attention.test_stateful import linear_attention
from tests.python.draws import RULES
from tests.python.matmul.test_operators import grouped
from tests.python.networks import Network
from tests.python.test_differential import NARROW, SEEDS, Use
from tests.support import WIDE, assert_close, plain_session, session
from tools import native

GRAPHS, BATCH = int(os.environ.get("LINNET_GRAPHS", "900")), 50
ISAS = [None, None, "portable", *WIDE]


def spoil(rng, x):
    """One element, or a share of them, become NaN or infinite."""
    if x.dtype.name not in ("float32", "float64", *NARROW) or not x.size:
        return x
    x = x.copy()
    places = rng.integers(x.size, size=rng.choice([1, 1, 2, 1 + x.size // 20]))
    x.flat[places] = rng.choice([np.nan, np.inf, -np.inf], len(places))
    return x


def spoil_some(rng, feeds):
    return {name: spoil(rng, x) if rng.random() < 0.6 else x for name, x in feeds.items()}


def spoil_a_constant(rng, model):
    weights = [t for t in model.graph.initializer if t.data_type == onnx.TensorProto.FLOAT]
    weights = [t for t in weights if np.prod(t.dims) > 4]
    if weights:
        t = weights[rng.integers(len(weights))]
        t.CopyFrom(numpy_helper.from_array(spoil(rng, numpy_helper.to_array(t)), t.name))


def empty_an_axis(rng, feeds):
    """All axes of one size become empty, so that most shapes that fitted still do."""
    sizes = sorted({size for x in feeds.values() for size in x.shape})
    gone = rng.choice(sizes) if sizes else 0
    return {
        name: x[tuple(slice(0 if size == gone else None) for size in x.shape)] if x.ndim else x
        for name, x in feeds.items()
    }


def with_sizes(model, feeds, free=False):
    """Fixed sizes leave no symbol to reason about, so a wrong proof cannot mislead both sides."""
    changed = onnx.ModelProto()
    changed.CopyFrom(model)
    for port in changed.graph.input:
        shape = [None if free else size for size in feeds[port.name].shape]
        kind = port.type.tensor_type.elem_type
        port.CopyFrom(onnx.helper.make_tensor_value_info(port.name, kind, shape))
    return changed


def outcome(start, feeds):
    try:
        return start().run(feeds)
    except native.LinnetError as error:
        return error


def agree(model, feeds, isa, what):
    """False if the plain kernels refuse these inputs."""
    fixed = with_sizes(model, feeds)
    expected = outcome(lambda: plain_session(fixed), feeds)
    refused = isinstance(expected, Exception)
    for source in [model] if refused else [model, fixed]:
        got = outcome(lambda source=source: session(source, isa, threads=1), feeds)
        try:
            if refused:
                assert isinstance(got, Exception) or may_go_unseen(model, expected), expected
                return False
            assert not isinstance(got, Exception), got
            tolerance = max(NARROW.get(x.dtype.name, 3e-5) for x in got)
            assert_close(got, expected, tolerance, (fixed, feeds))
        except AssertionError as error:
            raise AssertionError(f"{what}: {error}") from None
    return True


def may_go_unseen(model, error):
    """A node whose elements no output needs does not run. Nor does a Reshape that a rewrite has
    merged, which then takes a 0 that cannot be copied as the empty axis that the model meant."""
    if re.search(r"cannot be reshaped to \[(.*, )?0[],]", str(error)):
        return True
    needed = {port.name for port in model.graph.output}
    for node in reversed(model.graph.node):
        if node.op_type != "Shape" and needed & set(node.output):
            inner = (x for a in node.attribute for n in a.g.node for x in n.input)
            needed |= {*node.input, *inner}
    return not any(f"node '{name}'" in str(error) for name in needed)


def network_case(seed):
    g = Network(seed)
    sizes = {"n": g.pick(1, 1, 2), "s": g.pick(1, 2, 7, 13, 55)}
    sizes |= {axis: g.pick(1, 2, 5, 9, 12) for axis in "hw"}
    if seed % 3 == 1:
        free = [axis for axis in g.shapes["x0"][0] if isinstance(axis, str)]
        sizes |= dict.fromkeys([g.pick(*free) for _ in range(g.pick(1, 1, 2))], 0)
    feeds = g.feeds(**sizes)
    if seed % 3 == 2:
        feeds = spoil_some(g.rng, feeds) | {"x0": spoil(g.rng, feeds["x0"])}
        if g.rng.random() < 0.2:
            spoil_a_constant(g.rng, g.whole)
    return g.whole, feeds, g.pick(*ISAS)


@pytest.mark.parametrize("first", range(0, GRAPHS, BATCH))
def test_networks(first):
    ran = [agree(*network_case(seed), f"seed {seed}") for seed in range(first, first + BATCH)]
    assert sum(ran) >= 0.75 * BATCH


@pytest.mark.parametrize("name", sorted(RULES))
def test_each_operator_on_nan_and_infinity(name):
    for seed in range(SEEDS):
        use = Use(name, seed)
        rng = use.draw.rng
        if rng.random() < 0.3:
            spoil_a_constant(rng, use.model)
        agree(use.model, spoil_some(rng, use.feeds), use.draw.pick(*ISAS), use)


@pytest.mark.parametrize("name", sorted(RULES))
def test_each_operator_on_an_empty_axis(name):
    for seed in range(SEEDS):
        use = Use(name, seed)
        feeds = empty_an_axis(use.draw.rng, use.feeds)
        agree(with_sizes(use.model, feeds, free=True), feeds, use.draw.pick(*ISAS), use)


LAYERS = {
    "attention": (25, standard),
    "projected attention": (18, projected),
    "multi-head attention": (18, multi_head),
    "group query attention": (18, random_group_query),
    "rotary embedding": (23, lambda g: [rotary(g, g.rng.integers(2))]),
    "linear attention": (29, lambda g: linear_attention(g, 2, 5, 8, 9)),
    "grouped products": (29, lambda g: grouped(g, 7, 2, 3, 9, 20)[:1]),
}


@pytest.mark.parametrize("name", LAYERS)
def test_each_layer(name):
    for seed in range(3 * SEEDS):
        opset, build = LAYERS[name]
        g = FloatGraph(opset, seed)
        model = g.model(*build(g))
        isa, feeds = ISAS[seed % len(ISAS)], empty_an_axis(g.rng, g.feeds())
        assert agree(model, spoil_some(g.rng, g.feeds()), isa, f"seed {seed}")
        agree(with_sizes(model, feeds, free=True), feeds, isa, f"seed {seed}, emptied")

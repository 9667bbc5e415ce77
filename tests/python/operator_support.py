"""For the test_operators.py of each subject: small models, random operands and their judges."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from tests.support import Graph, assert_close, assert_like_plain, session
from tools.native import LinnetError

MICROSOFT = {"domain": "com.microsoft"}


def pick(g, *choices):
    return choices[g.rng.integers(len(choices))]


def maybe(g, chance, make):
    return make() if g.rng.random() < chance else ""


def some(g, **attributes):
    return {name: value for name, value in attributes.items() if g.rng.random() < 0.4}


def data(g, *shape):
    return g.given(g.random(*shape))


def lengths(g, values):
    return g.given(np.asarray(values, np.int32))


INT64 = np.iinfo(np.int64)


def result(g, output, **sizes):
    model, feeds = g.model(output), g.feeds(**sizes)
    tuned = session(model).run(feeds)
    assert_like_plain(tuned, model, feeds)
    return tuned[0]


RNG = np.random.default_rng(0)


def noise(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def one_node(name, *inputs, opset=22, constants=(), **attributes):
    g = Graph(opset)
    operands = [
        "" if x is None else x if i in constants else g.given(x) for i, x in enumerate(inputs)
    ]
    results = getattr(g, name)(*operands, **attributes)
    return g.model(*([results] if isinstance(results, str) else results)), g.fixed


def answers(name, *inputs, **options):
    """The first output: plain, tuned, and folded at load."""
    for plain, constants in (
        (True, ()),
        (False, range(1, len(inputs))),
        (False, range(len(inputs))),
    ):
        model, feeds = one_node(name, *inputs, constants=constants, **options)
        yield session(model, plain=plain).run(feeds)[0]


def expect(expected, name, *inputs, **options):
    model, feeds = one_node(name, *inputs, **options)
    del model.graph.output[1:]
    for got in answers(name, *inputs, **options):
        assert_close([got], [np.asarray(expected, got.dtype)], 2e-6, (model, feeds))


IMAGE = noise(1, 2, 4, 4)


def check_by_reference(g, *outputs, isa=None):
    model = g.model(*outputs)
    expected = ReferenceEvaluator(model).run(None, g.feeds())
    tuned = session(model, isa)
    assert_close(session(model, plain=True).run(g.feeds()), expected, source=(model, g.feeds()))
    assert_close(tuned.run(g.feeds()), expected, 3e-5, (model, g.feeds()))
    return tuned.kernels(g.feeds())


def assert_refused(g, output, message):
    for plain in (False, True):
        with pytest.raises(LinnetError, match=message):
            session(g.model(output), plain=plain).run(g.feeds())


def seeded(count, opset=18):
    return (Graph(opset, seed) for seed in range(count))


def extremes(g, *shape):
    x = g.random(*shape, scale=3)
    x.flat[:3] = [np.nan, 30, -30][: x.size]
    return g.given(x)


def assert_same_values(got, expected):
    assert got.dtype == expected.dtype
    with np.errstate(invalid="ignore"):
        wide = float if "float" in got.dtype.name else got.dtype
        np.testing.assert_array_equal(got.astype(wide), expected.astype(wide))

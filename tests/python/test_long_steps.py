"""A time limit ends a step or a load that would take far longer than any test may."""

import concurrent.futures
import threading

import numpy as np
import pytest

from tests.support import Graph, assert_close, assert_like_plain, command, plain_session, session
from tools import native

# Each case below takes many times this long if it is not stopped.
PATIENCE = 30
WAYS = {"alone": {"threads": 1}, "team": {"threads": 3}, "plain": {"threads": 1, "plain": True}}


def assert_stopped(call):
    """On a thread that can be left behind."""
    outcome = concurrent.futures.Future()

    def work():
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    with pytest.raises(native.LinnetError, match="time limit") as caught:
        outcome.result(PATIENCE)
    assert caught.value.code == native.STOPPED


def ones(g, *shape, dtype=np.float32):
    return g.given(np.ones(shape, dtype))


def apart(g, count):
    return g.given((2 * np.arange(count)[None, :, None] + [0, 0, 1, 1]).astype(np.float32))


ENDLESS = {
    "conv": lambda g: g.Conv(ones(g, 1, 1, 1_500_000), ones(g, 8, 1, 750_000)),
    "depthwise": lambda g: g.Conv(
        ones(g, 1, 2, 1500, 1500), np.ones((2, 1, 700, 700), "f"), group=2, pads=[350] * 4
    ),
    "integer conv": lambda g: g.ConvInteger(
        ones(g, 1, 1, 3000, 3000, dtype=np.uint8), np.ones((1, 1, 700, 700), np.uint8)
    ),
    "max pool": lambda g: g.MaxPool(ones(g, 1, 1, 6_000_000), kernel_shape=[3_000_000]),
    "average pool": lambda g: g.AveragePool(ones(g, 1, 1, 6_000_000), kernel_shape=[3_000_000]),
    "attention": lambda g: g.Attention(*[ones(g, 1, 1, 600_000, 2)] * 3),
    "einsum": lambda g: g.Einsum(*[ones(g, 2, 2)] * 36, equation=ring(36)),
    "suppression": lambda g: g.NonMaxSuppression(apart(g, 10**6), ones(g, 1, 1, 10**6), [10**6]),
    "local response": lambda g: g.LRN(ones(g, 1, 10**6, 1, 1), size=10**6),
    "regex": lambda g: g.RegexFullMatch(
        g.given(np.array(["a" * 20_000_000], object)), pattern="(a*){1000}"
    ),
}


def ring(count):
    letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"[:count]
    return ",".join(letters[i - 1] + letters[i] for i in range(count)) + "->"


def endless_cases():
    """Tuned, the ring of products is quick."""
    return [(n, w) for n in ENDLESS for w in WAYS if n != "einsum" or w == "plain"]


@pytest.mark.parametrize(("name", "way"), endless_cases())
def test_a_long_step_is_ended(name, way):
    g = Graph(23)
    made = session(g.model(ENDLESS[name](g)), **WAYS[way])
    assert_stopped(lambda: made.run(g.fixed, time_limit=0.05))


def endless_folding():
    g = Graph()
    pooled = g.AveragePool(np.ones((1, 1, 2_000_000), "f"), kernel_shape=[1_000_000])
    return g.model(g.Add(g.input(1), pooled))


def test_a_long_load_is_ended():
    assert_stopped(lambda: session(endless_folding(), time_limit=0.05))


def test_the_command_ends_a_long_load(tmp_path):
    (tmp_path / "m.onnx").write_bytes(endless_folding().SerializeToString())
    done = command(
        "run", tmp_path / "m.onnx", "--random-inputs", "--load-limit", 0.2, timeout=PATIENCE
    )
    assert done.returncode and "loading passed its time limit" in done.stderr


def pairs(g, x):
    return g.Reshape(g.Cast(g.Mul(g.Abs(x), 20.0), to=7), [-1, 1])


# Their later phases index with what earlier ones found, which a stop leaves unfinished.
PHASED = {
    "top k": lambda g, x: g.TopK(g.Flatten(x, axis=0), [100_000], outputs=2)[1],
    "unique": lambda g, x: g.Unique(x, outputs=4, sorted=0)[2],
    "non-zero": lambda g, x: g.NonZero(g.Relu(x)),
    "compress": lambda g, x: g.Compress(x, g.Greater(g.Reshape(x, [-1]), 0.0)),
    "gather": lambda g, x: g.GatherElements(x, g.Cast(g.Abs(x), to=7)),
    "scatter": lambda g, x: g.ScatterND(
        g.Reshape(x, [-1]), pairs(g, x), g.Reshape(x, [-1]), reduction="add"
    ),
    "resize": lambda g, x: g.Resize(x, "", "", [1, 200_000], mode="linear", antialias=1),
    "transform": lambda g, x: g.DFT(g.Reshape(x, [1, -1, 1])),
    "strings": lambda g, x: g.StringSplit(
        g.Cast(g.Slice(x, [0], [20]), to=8), delimiter=".", outputs=2
    )[1],
    "product": lambda g, x: g.Softmax(g.MatMul(x, g.Transpose(g.Slice(x, [0], [40])))),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", PHASED)
def test_a_stop_at_any_moment_gives_an_error_or_the_result(name, way):
    g = Graph(23)
    model, feeds = g.model(PHASED[name](g, g.input(500, 301))), g.feeds()
    expected = session(model, **WAYS[way]).run(feeds)
    made, stops = session(model, **WAYS[way]), 0
    while True:
        try:
            got = made.run(feeds, time_limit=1e-9 + 1e-5 * (1.5**stops - 1))
            break
        except native.LinnetError as error:
            assert error.code == native.STOPPED
            stops += 1
    assert stops
    np.testing.assert_equal(got, expected)


@pytest.mark.parametrize("shape", [(2, 4_200_001, 1), (1, 270_001, 19)])
def test_a_softmax_that_is_cut_into_pieces_is_right(shape):
    g = Graph()
    model, feeds = g.model(g.Softmax(g.input(*shape), axis=1)), g.feeds()
    x = feeds["x0"]
    x[-1, 99_999, -1], x[0, 5, 0] = np.nan, -np.inf
    x[0, 7, 1:2], x[0, :, 2:3] = np.inf, -np.inf
    got = session(model, threads=1).run(feeds)
    assert_close(got, plain_session(model).run(feeds))
    np.testing.assert_equal(session(model, threads=3).run(feeds), got)


def test_a_depthwise_row_that_is_cut_into_pieces_is_right():
    g = Graph()
    x, w = g.input(1, 2, 30_000), g.weights(2, 1, 400)
    model, feeds = g.model(g.Relu(g.Conv(x, w, group=2, pads=[450, 3], strides=[2]))), g.feeds()
    assert_like_plain(session(model).run(feeds), model, feeds)

"""Float32 models on a device that rounds each layer to float16."""

import numpy as np
import pytest

from tests.npu.support import assert_whole, dense_model, load, reasons, standin_only
from tests.support import Graph, plain_session
from tools import native

LOWEST = np.finfo(np.float32).min


@pytest.fixture(autouse=True)
def rounding(driver):
    driver.set(float16=1)


def error_of(ours, model, feeds):
    return native.relative_error(*ours.run(None, feeds), *plain_session(model).run(feeds))


def assert_stays_on_npu(g, y):
    model = g.model(y)
    ours = load(model)
    assert_whole(ours)
    assert error_of(ours, model, g.feeds()) < 5e-3
    assert not ours.placement().notes


@standin_only
def test_the_test_driver_rounds_as_float16_does():
    g = Graph()
    x = g.random(4000) * 10 ** g.rng.uniform(-9, 5, 4000).astype(np.float32)
    (got,) = load(g.model(g.Neg(g.given(x))), devices="npu").run(None, g.feeds())
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(got, -x.astype(np.float16))


@pytest.mark.parametrize("hidden", [LOWEST, np.float32(-1e9)])
@pytest.mark.parametrize("form", ["product", "choice"])
def test_a_mask_beyond_float16_hides_its_scores(hidden, form):
    g = Graph()
    kept = g.given((np.arange(128) < 50).astype(np.float32))
    scores = dense_model(g)
    if form == "product":
        scores = g.Add(scores, g.Mul(g.Sub(1.0, kept), hidden))
    else:
        scores = g.Where(g.Cast(kept, to=9), scores, hidden)
    assert_stays_on_npu(g, g.Softmax(scores))


def test_a_bound_beyond_float16_is_no_bound():
    g = Graph()
    assert_stays_on_npu(g, g.Min(g.Max(dense_model(g), LOWEST), 1e6))


@pytest.mark.parametrize("number", [1e5, 1e12])
def test_any_other_constant_beyond_float16_stays_on_the_cpu(number):
    g = Graph()
    model = g.model(g.Div(dense_model(g), number))
    ours = load(model)
    assert reasons(ours).keys() == {"Div"} and "float16" in reasons(ours)["Div"]
    assert error_of(ours, model, g.feeds()) < 5e-3


@pytest.mark.parametrize("form", ["rms", "layer", "RMSNormalization", "LpNormalization"])
def test_a_norm_whose_squares_overflow(form):
    g = Graph(23)
    x = g.given(g.random(8, 64) * np.float32([[1], [5000]] * 4))
    if form == "layer":
        x = g.Sub(x, g.ReduceMean(x, [-1]))
    if form in ("rms", "layer"):
        y = g.Div(x, g.Sqrt(g.Add(g.ReduceMean(g.Pow(x, 2.0), [-1]), 1e-6)))
    else:
        y = (
            g.LpNormalization(x)
            if form == "LpNormalization"
            else g.RMSNormalization(x, g.random(64))
        )
    assert_stays_on_npu(g, y)


def overflowing(where):
    g = Graph()
    x = dense_model(g)
    if where == "divisor":
        return g, g.Div(x, g.Sqrt(g.ReduceSumSquare(x, [1]))), 300
    return (g, g.Mul(x, x), 300) if where == "output" else (g, g.Tanh(x), 1e5)


@pytest.mark.parametrize("where", ["output", "divisor", "input"])
def test_a_run_that_overflows_is_done_again_on_the_cpu(where, driver):
    g, y, factor = overflowing(where)
    model, feeds = g.model(y), g.feeds()
    ours = load(model)
    assert 1e-5 < error_of(ours, model, feeds) < 5e-3 and not ours.placement().notes
    assert error_of(ours, model, {"x0": feeds["x0"] * np.float32(factor)}) < 1e-3
    (note,) = ours.placement().notes
    assert "left the range of float16 on npu:0" in note and "again on the CPU" in note
    assert 1e-5 < error_of(ours, model, feeds) < 5e-3


@standin_only
def test_a_model_that_always_overflows_seldom_tries_the_npu(driver):
    g, y, factor = overflowing("output")
    model, feeds = g.model(y), {"x0": g.feeds()["x0"] * factor}
    ours = load(model)
    assert max(error_of(ours, model, feeds) for _ in range(100)) < 1e-5
    assert driver.counts("execute") == (7,)

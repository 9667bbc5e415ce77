"""Tokens that cannot reach an output are not computed, and the outputs stay the same."""

import numpy as np
import onnx
import pytest

from tests.support import Graph, command, ort_session, plain_session, session
from tools import native

WIDTH, HEADS, TOKENS = 16, 2, 20
LOWEST = float(np.finfo(np.float32).min)
MASKS = {
    "right": ["1" * 20, "111", "1" * 9, "1"],
    "left": ["0" * 15 + "1" * 5, "0" * 19 + "1", "0" * 8 + "1" * 12],
    "holes": ["1101", "00100010001", "1" + "0" * 12 + "1"],
    "an empty text": ["11", "", "111", "1"],
    "one text": ["11111"],
}


def mask_of(name):
    return np.array([[*map(int, row.ljust(TOKENS, "0"))] for row in MASKS[name]])


def heads(g, x, order):
    projected = g.Add(g.MatMul(x, g.weights(WIDTH, WIDTH)), g.random(WIDTH))
    return g.Transpose(g.Reshape(projected, [0, 0, HEADS, WIDTH // HEADS]), perm=order)


def joined(g, y):
    return g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, WIDTH])


def written_out(hide):
    def attend(g, x, mask):
        scores = g.MatMul(heads(g, x, [0, 2, 1, 3]), heads(g, x, [0, 2, 3, 1]))
        weights = g.Softmax(hide(g, g.Mul(scores, 0.3), g.Unsqueeze(mask, [1, 2])))
        return joined(g, g.MatMul(weights, heads(g, x, [0, 2, 1, 3])))

    return attend


def added(fill):
    return written_out(lambda g, s, m: g.Add(s, g.Mul(g.Sub(1.0, g.Cast(m, to=1)), fill)))


def with_bias(g, scores, mask):
    return g.Add(g.Add(scores, g.random(HEADS, 1, 1)), g.Where(g.Equal(mask, 0), LOWEST, 0.0))


def operator(g, x, mask, **attributes):
    q, k, v = (g.MatMul(x, g.weights(WIDTH, WIDTH)) for _ in range(3))
    seen = g.Cast(g.Mul(g.Unsqueeze(mask, [1, 2]), g.Unsqueeze(g.Max(mask, 1), [1, 3])), to=9)
    return g.Attention(q, k, v, seen, q_num_heads=HEADS, kv_num_heads=HEADS, **attributes)


def projected(g, x, mask, **attributes):
    weights, bias = g.weights(WIDTH, 3 * WIDTH), g.random(3 * WIDTH)
    how = {"num_heads": HEADS, "domain": "com.microsoft", **attributes}
    return g.Attention(x, weights, bias, g.Cast(mask, to=6), **how)


def multi_head(g, x, mask):
    q, k, v = (g.MatMul(x, g.weights(WIDTH, WIDTH)) for _ in range(3))
    how = {"num_heads": HEADS, "domain": "com.microsoft"}
    return g.MultiHeadAttention(q, k, v, g.random(3 * WIDTH), g.Cast(mask, to=6), **how)


ATTENTIONS = {
    "lowest": added(LOWEST),
    "ten thousand": added(-1e4),
    "filled": written_out(lambda g, s, m: g.Where(g.Equal(m, 0), -1e9, s)),
    "biased": written_out(with_bias),
    "operator": operator,
    "causal": lambda g, x, mask: operator(g, x, mask, is_causal=1),
    "projected": projected,
    "lengths": lambda g, x, mask: projected(g, x, g.ReduceSum(mask, [1], keepdims=0)),
    "unidirectional": lambda g, x, mask: projected(g, x, mask, unidirectional=1),
    "multi-head": multi_head,
}


def mean(g, x, mask):
    weights = g.Cast(g.Unsqueeze(mask, [2]), to=1)
    return g.Div(g.ReduceSum(g.Mul(x, weights), [1]), g.Max(g.ReduceSum(weights, [1]), 1.0))


def last_token(g, x, mask):
    items = g.Range(0, g.Gather(g.Shape(mask), 0), 1)
    places = g.ArgMax(mask, axis=1, select_last_index=1)
    return g.GatherND(x, g.Concat(g.Unsqueeze(items, [1]), places, axis=1))


POOLINGS = {
    "first": lambda g, x, mask: g.Gather(x, 0, axis=1),
    "last": lambda g, x, mask: g.Gather(x, -1, axis=1),
    "some": lambda g, x, mask: g.Slice(x, [1], [3], [1]),
    "mean": mean,
    "max": lambda g, x, m: g.ReduceMax(g.Where(g.Equal(g.Unsqueeze(m, [2]), 0), -9.0, x), [1]),
    "last token": last_token,
}


def dense_layer(g, x):
    return g.MatMul(g.Relu(g.MatMul(x, g.weights(WIDTH, 32))), g.weights(32, WIDTH))


def encoder(attend, pool, between=dense_layer, shape=("batch", "tokens")):
    g = Graph(23)
    x, mask = g.input(*shape, WIDTH), g.input(*shape, dtype=np.int64)
    for _ in range(2):
        x = g.LayerNormalization(g.Add(x, attend(g, x, mask)), g.random(WIDTH))
        x = g.Add(x, between(g, x))
    return g, g.model(pool(g, x, mask))


def feeds_for(g, mask):
    return {"x0": g.random(*mask.shape, WIDTH), "x1": mask}


def share_computed(model, feeds, **options):
    dense = session(model, options={"cpu.skip_padding": "0"})
    return session(model, **options).flops(feeds) / dense.flops(feeds)


def assert_unchanged(g, model, masks=MASKS):
    ours, dense = session(model), session(model, options={"cpu.skip_padding": "0"})
    for name in masks:
        feeds = feeds_for(g, mask_of(name))
        np.testing.assert_allclose(ours.run(feeds)[0], dense.run(feeds)[0], 2e-5, 2e-5, True, name)


def said(model, tmp_path, *words):
    onnx.save(model, tmp_path / "model.onnx")
    return command("inspect", tmp_path / "model.onnx", *words).stdout.splitlines()[-1]


@pytest.mark.parametrize("pooling", POOLINGS)
@pytest.mark.parametrize("attention", ATTENTIONS)
def test_padding_is_skipped_and_changes_nothing(attention, pooling):
    g, model = encoder(ATTENTIONS[attention], POOLINGS[pooling])
    assert_unchanged(g, model)
    feeds = feeds_for(g, mask_of("right"))
    expected = ort_session(model).run(None, feeds)[0]
    np.testing.assert_allclose(session(model).run(feeds)[0], expected, 1e-4, 1e-4)
    assert share_computed(model, feeds) < (0.9 if pooling == "last" else 0.5)


def rotated(g, x):
    """With tables that broadcast, and halves that change places."""
    pairs = g.Transpose(g.Reshape(x, [0, 0, 2, WIDTH // 2]), perm=[0, 2, 1, 3])
    positions = g.Cast(g.Range(0, g.Gather(g.Shape("x1"), 1), 1), to=1)
    low, high = g.Split(pairs, axis=3, num_outputs=2, outputs=2)
    turned = g.Mul(g.Concat(g.Neg(high), low, axis=-1), g.Sin(g.Unsqueeze(positions, [1])))
    return joined(g, turned)


def flattened(g, x):
    rows = g.Gemm(g.Reshape(x, [-1, WIDTH]), g.weights(WIDTH, WIDTH))
    return g.Reshape(rows, g.Shape(x))


@pytest.mark.parametrize(
    "between",
    [
        rotated,
        flattened,
        lambda g, x: g.Mul(x, g.ReduceMean(x, [-1])),
        lambda g, x: g.Mul(x, g.Cast(g.ReduceSum(g.Unsqueeze("x1", [2]), [1]), to=1)),
        lambda g, x: g.Squeeze(g.Softmax(g.Unsqueeze(x, [2])), [2]),
    ],
)
def test_nodes_that_take_each_token_alone_are_packed(between):
    g, model = encoder(added(LOWEST), mean, between)
    assert_unchanged(g, model)
    assert share_computed(model, feeds_for(g, mask_of("right"))) < 0.5


@pytest.mark.parametrize(
    "between",
    [
        lambda g, x: g.CumSum(x, 1, reverse=1),
        lambda g, x: g.ReduceMean(x, [1]),
        lambda g, x: g.ReduceMean(x, [0]),
        lambda g, x: g.Softmax(x, axis=1),
        lambda g, x: g.LayerNormalization(x, g.random(WIDTH), axis=1),
        lambda g, x: g.Slice(x, [-1], [-99], [1], [-1]),
        lambda g, x: g.Concat(g.Slice(x, [1], [99], [1]), g.Slice(x, [0], [1], [1]), axis=1),
        lambda g, x: g.Reshape(g.Transpose(x, perm=[0, 2, 1]), g.Shape(x)),
        lambda g, x: added(0.0)(g, x, "x1"),
        lambda g, x: added(LOWEST)(g, x, g.Sub(1, "x1")),
        lambda g, x: added(LOWEST)(g, x, g.Cast(g.Less(g.Gather(x, 0, axis=2), 9.0), to=7)),
    ],
)
@pytest.mark.parametrize("pooling", ["first", "mean"])
def test_nodes_that_mix_tokens_see_them_all(between, pooling):
    assert_unchanged(*encoder(added(LOWEST), POOLINGS[pooling], between))


@pytest.mark.parametrize("fill", [-5.0, -100.0])
def test_a_small_fill_hides_nothing(fill):
    g, model = encoder(added(fill), mean)
    assert_unchanged(g, model)
    assert share_computed(model, feeds_for(g, mask_of("right"))) > 0.7


@pytest.mark.parametrize("items", [1, 4])
def test_fixed_shapes_are_packed(items):
    g, model = encoder(added(LOWEST), POOLINGS["first"], shape=(items, TOKENS))
    masks = ["one text"] if items == 1 else ["right", "an empty text"]
    assert_unchanged(g, model, masks)
    assert share_computed(model, feeds_for(g, mask_of(masks[0]))) < 0.5


@pytest.mark.parametrize("shape", [(0, 5), (3, 0), (1, 1), (2, 3)])
def test_empty_and_tiny_batches(shape):
    g, model = encoder(projected, mean)
    for fill in (0, 1):
        feeds = feeds_for(g, np.full(shape, fill))
        expected = plain_session(model).run(feeds)[0]
        np.testing.assert_allclose(session(model).run(feeds)[0], expected, 1e-2, 1e-2)


def test_threads_change_no_bit():
    g, model = encoder(multi_head, mean)
    feeds = feeds_for(g, np.tile(mask_of("right"), 20))
    one, three = (session(model, threads=n).run(feeds)[0] for n in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_without_a_mask_only_the_last_queries_are_spared():
    g, model = encoder(written_out(lambda g, scores, mask: scores), POOLINGS["first"])
    assert_unchanged(g, model)
    assert 0.5 < share_computed(model, feeds_for(g, mask_of("right"))) < 0.7


@pytest.mark.parametrize("attention", ["lowest", "operator", "projected"])
def test_the_option_returns_padding_as_zeros(attention):
    g, model = encoder(ATTENTIONS[attention], lambda g, x, mask: x)
    always = {"cpu.skip_padding": "always"}
    for name in MASKS:
        feeds = feeds_for(g, mask := mask_of(name))
        (every_row,), (got,) = session(model).run(feeds), session(model, options=always).run(feeds)
        np.testing.assert_allclose(got[mask > 0], every_row[mask > 0], 2e-5, 2e-5)
        assert every_row[mask == 0].all()
        assert not got[mask == 0].any()
    assert share_computed(model, feeds) == 1
    assert share_computed(model, feeds, options=always) < 0.3


def quantized_layer(g, x):
    codes, scale, zero = g.DynamicQuantizeLinear(x, outputs=3)
    weights = (g.random(WIDTH, WIDTH) * 30).clip(-60, 60).astype(np.int8)
    return g.Mul(g.Cast(g.MatMulInteger(codes, weights, zero), to=1), g.Mul(scale, 0.005))


def test_dynamic_quantization_needs_the_option(tmp_path):
    g, model = encoder(added(LOWEST), mean, quantized_layer)
    feeds, always = feeds_for(g, mask_of("right")), {"cpu.skip_padding": "always"}
    assert share_computed(model, feeds) == 1
    assert "dynamic quantisation" in said(model, tmp_path)
    assert share_computed(model, feeds, options=always) < 0.5
    (got,), (expected,) = session(model, options=always).run(feeds), session(model).run(feeds)
    assert native.relative_error(got, expected) < 0.02


@pytest.mark.parametrize(
    ("pool", "words", "expected"),
    [
        (mean, [], "padding is skipped."),
        (lambda g, x, mask: x, [], "an output has a row for each token"),
        (lambda g, x, mask: x, ["--option", "cpu.skip_padding=always"], "returned as zeros"),
        (lambda g, x, mask: g.ReduceMean(x, [1]), [], "(ReduceMean) needs every token"),
    ],
)
def test_inspect_says_whether_it_applies(pool, words, expected, tmp_path):
    assert expected in said(encoder(added(LOWEST), pool)[1], tmp_path, *words)


def test_a_bad_setting_is_named():
    with pytest.raises(native.LinnetError, match="skip_padding is 0, 1 or always, not 'yes'"):
        session(encoder(projected, mean)[1], options={"cpu.skip_padding": "yes"})

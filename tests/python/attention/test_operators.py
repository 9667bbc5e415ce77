"""The attention operators of ONNX and of com.microsoft."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from tests.python.operator_support import MICROSOFT, data, lengths, maybe, pick, some
from tests.support import ISAS, Graph, assert_close, assert_like_plain, check, session
from tools.native import LinnetError


def score_bias(g, batch, heads, queries, keys):
    return data(g, pick(g, 1, batch), pick(g, 1, heads), queries, keys)


def standard(g):
    batch, key_heads, group = pick(g, 1, 2), pick(g, 1, 2), pick(g, 1, 1, 2, 5)
    queries, fresh, past = pick(g, 1, 1, 3, 30), pick(g, 1, 4, 70), pick(g, None, None, 0, 1, 37)
    heads, keys = key_heads * group, fresh + (past or 0)
    depth, width = pick(g, 1, 8, 19), pick(g, 1, 16, 67)
    how = some(g, is_causal=1, softcap=1.5, scale=0.3, left_window_size=pick(g, 0, 3, 20))
    how |= some(g, right_window_size=pick(g, 0, 2)) if "is_causal" not in how else {}
    shapes = [(heads, queries, depth), (key_heads, fresh, depth), (key_heads, fresh, width)]
    if g.rng.random() < 0.5:
        how |= {"q_num_heads": heads, "kv_num_heads": key_heads}
        shapes = [(length, count * size) for count, length, size in shapes]
    shape = (pick(g, 1, batch), pick(g, 1, heads), queries, pick(g, keys, keys, max(keys - 2, 1)))
    mask = g.random(*shape[pick(g, 0, 0, 1, 2) :])
    inputs = [data(g, batch, *shape) for shape in shapes]
    inputs.append(maybe(g, 0.5, lambda: g.given(pick(g, mask, mask > -0.7))))
    if past is None:
        inputs += ["", "", maybe(g, 0.5, lambda: g.given(g.rng.integers(0, keys + 1, batch)))]
    else:
        inputs += [data(g, batch, key_heads, past, size) for size in (depth, width)]
    # In mode 0 the reference caps the scores, which the specification says are raw.
    count, mode = pick(g, 3, 3, 4), pick(g, *range("softcap" in how, 4))
    outputs = g.Attention(*inputs, outputs=count, qk_matmul_output_mode=mode, **how)
    return outputs[:1] if count == 3 and g.rng.random() < 0.5 else outputs


@pytest.mark.parametrize("isa", ISAS)
def test_standard_attention_agrees_with_the_reference(isa):
    for seed in range(80):
        g = Graph(25, seed)
        model = g.model(*standard(g))
        with np.errstate(all="ignore"):
            expected = ReferenceEvaluator(model).run(None, g.feeds())
        tuned = session(model, isa)
        assert_close(tuned.run(g.feeds()), expected, 3e-5, (model, g.feeds()))
        assert "Attention (fused)" in tuned.kernels(g.feeds())
        if isa == "portable":
            assert_close(
                session(model, plain=True).run(g.feeds()), expected, source=(model, g.feeds())
            )


def padding(g, batch, queries, keys, forms):
    """The first key, or the first in the range, is never padding."""
    raw = (g.rng.random((batch, queries, keys)) < 0.7) | (np.arange(keys) == 0)
    ends = g.rng.integers(1, keys + 1, batch)
    masks = {
        "ends": ends,
        "ranges": [*ends, *g.rng.integers(0, ends)],
        "keys": raw[:, 0],
        "all": raw,
    }
    return maybe(g, 0.6, lambda: lengths(g, masks[pick(g, *forms)]))


def projected(g):
    batch, heads, length, depth = pick(g, 1, 3), pick(g, 1, 2), pick(g, 1, 5, 50), pick(g, 4, 9)
    past, width = pick(g, (None, depth), (None, 7), (0, depth), (6, depth))
    keys, columns = length + (past or 0), heads * (2 * depth + width)
    how = some(g, unidirectional=1, scale=0.4, mask_filter_value=-2.0)
    if width != depth:
        how["qkv_hidden_sizes"] = [heads * depth, heads * depth, heads * width]
    forms = ["ends", "keys", "all"] + ["ranges"] * ("unidirectional" not in how)
    outputs = g.Attention(
        data(g, batch, length, 11),
        g.weights(11, columns),
        g.random(columns),
        padding(g, batch, length, keys, forms),
        "" if past is None else data(g, 2, batch, heads, past, depth),
        maybe(g, 0.4 * (past is None), lambda: score_bias(g, batch, heads, length, keys)),
        outputs=1 if past is None else 2,
        num_heads=heads,
        **how,
        **MICROSOFT,
    )
    return [outputs] if past is None else outputs


@pytest.mark.parametrize("isa", ISAS)
def test_microsoft_attention(isa):
    for seed in range(50):
        g = Graph(seed=seed)
        assert check(g, *projected(g), isa=isa) == ["MatMul+Add", "ProjectedAttention (fused)"]


class FloatGraph(Graph):
    """ONNX Runtime cannot infer the type of MultiHeadAttention's scores."""

    def model(self, *outputs):
        model = super().model(*outputs)
        for port in model.graph.output:
            port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
        return model


def multi_head(g):
    batch, heads, queries, depth = (
        pick(g, 1, 2),
        pick(g, 1, 3),
        pick(g, 1, 4, 20),
        pick(g, 4, 17),
    )
    fresh, past = pick(g, (queries, None), (9, None), (queries, 5))
    width, keys = depth if past else pick(g, depth, 6), fresh + (past or 0)
    split = past is None and width == depth and g.rng.random() < 0.4
    how = some(g, scale=0.4, mask_filter_value=-2.0)
    how |= some(g, unidirectional=1) if fresh == queries else {}
    shapes = [(heads, fresh, n) if split else (fresh, heads * n) for n in (depth, width)]
    outputs = g.MultiHeadAttention(
        data(g, batch, queries, heads * depth),
        *(data(g, batch, *shape) for shape in shapes),
        maybe(g, 0.5, lambda: g.random(heads * (2 * depth + width))),
        padding(g, batch, queries, keys, ["ends", "keys", "all"]),
        maybe(g, 0.4, lambda: score_bias(g, batch, heads, queries, keys)),
        *([data(g, batch, heads, past, depth) for _ in "kv"] if past else []),
        outputs=pick(g, 3, 4) if past else 1,
        num_heads=heads,
        **how,
        **MICROSOFT,
    )
    return outputs if past else [outputs]


@pytest.mark.parametrize("isa", ISAS)
def test_multi_head_attention(isa):
    for seed in range(60):
        g = FloatGraph(seed=seed)
        assert check(g, *multi_head(g), isa=isa) == ["MultiHeadAttention (fused)"]


@pytest.mark.parametrize("parts", [2, 3])
def test_packed_multi_head_inputs_mean_the_same_as_separate_ones(parts):
    g = Graph()
    packed = g.random(2, 5, 3, 3, 4)
    apart = [g.given(packed[:, :, :, i].reshape(2, 5, 12)) for i in range(3)]
    together = [*apart[: 3 - parts], g.given(np.ascontiguousarray(packed[:, :, :, 3 - parts :]))]
    results = (g.MultiHeadAttention(*x, num_heads=3, **MICROSOFT) for x in (apart, together))
    model = g.model(*results)
    for plain in (False, True):
        first, second = session(model, plain=plain).run(g.feeds())
        assert_close([second], [first])


def tables(g, rows, pairs):
    angles = g.random(rows, pairs, scale=3)
    return np.cos(angles), np.sin(angles)


def group_query(g, batch, queries, past, room, counts, heads=(4, 2), width=16, extra=(), **how):
    """The cache has `room` for positions, and each item has `counts` keys after this step."""
    total = past + queries
    columns = [heads[0] * width, heads[1] * width, heads[1] * width]
    operands = [data(g, batch, queries, size) for size in columns]
    if how.pop("packed", False):
        operands = [data(g, batch, queries, sum(columns)), "", ""]
    caches = ["" if room is None else data(g, batch, heads[1], room, width) for _ in "kv"]
    rotary = (
        tables(g, total + 9, how.pop("pairs", width // 2)) if how.get("do_rotary") else ["", ""]
    )
    return g.GroupQueryAttention(
        *operands,
        *caches,
        lengths(g, np.asarray(counts) - 1),
        lengths(g, total),
        *rotary,
        *extra,
        outputs=4 if how.get("qk_output") else 3,
        num_heads=heads[0],
        kv_num_heads=heads[1],
        **how,
        **MICROSOFT,
    )


def random_group_query(g):
    batch, queries, past = pick(g, (2, 7, 0), (1, 60, 0), (1, 1, 0), (3, 1, 40), (1, 5, 21))
    heads, total = pick(g, (1, 1), (4, 2), (3, 1), (10, 1)), past + queries
    counts = [total, *g.rng.integers(1 if queries == 1 else total, total + 1, batch - 1)]
    how = some(g, packed=True, softcap=2.0, scale=0.3, smooth_softmax=1, qk_output=pick(g, 1, 2))
    how |= some(g, **pick(g, {"local_window_size": pick(g, 1, 4, 30)}, {"causal": 0}))
    width, positions = pick(g, 16, 32), ""
    if g.rng.random() < 0.6:
        how |= {"do_rotary": 1} | some(g, rotary_interleaved=1, pairs=8)
        positions = maybe(g, 0.4, lambda: g.given(g.rng.integers(0, 9, (batch, queries))))
    extra = [
        positions,
        maybe(g, 0.3, lambda: score_bias(g, batch, heads[0], queries, total)),
        maybe(g, 0.3, lambda: g.random(heads[0])),
    ]
    room = pick(g, past, past, total + 3, past or None)
    outputs = group_query(g, batch, queries, past, room, counts, heads, width, extra, **how)
    return outputs


@pytest.mark.parametrize("isa", ISAS)
def test_group_query_attention(isa):
    for seed in range(80):
        g = Graph(seed=seed)
        assert check(g, *random_group_query(g), isa=isa) == ["GroupQueryAttention (fused)"]


@pytest.mark.parametrize(("past", "counts", "real"), [(0, [6, 4], [6, 4]), (5, [9, 5], [4, 0])])
def test_padded_queries(past, counts, real):
    """Only the real queries' results are defined."""
    g = Graph()
    extra = [*[""] * 7, lengths(g, real)] if past else []
    y, *_ = group_query(g, 2, 6, past, 12, counts, extra=extra, do_rotary=1)
    check(g, g.Where((np.arange(6) < np.c_[real])[..., None], y, 0.0))


def test_a_layer_that_shares_a_cache_has_no_keys_of_its_own():
    g = Graph()
    empty, caches = data(g, 1, 0, 32), [data(g, 1, 2, 7, 16) for _ in "kv"]
    inputs = [data(g, 1, 2, 64), empty, empty, *caches, lengths(g, [6]), lengths(g, 7)]
    check(g, *g.GroupQueryAttention(*inputs, outputs=3, num_heads=4, kv_num_heads=2, **MICROSOFT))


def test_decoding_follows_a_length_that_comes_from_a_shape():
    g = Graph()
    mask = g.input(1, "total")
    total = g.Cast(g.Gather(g.Shape(mask), 1), to=6)
    inputs = [g.input(1, "new", 128), "", "", g.input(1, 2, "past", 16), g.input(1, 2, "past", 16)]
    inputs += [g.Unsqueeze(g.Sub(total, np.int32(1)), [0]), total, *tables(g, 20, 8)]
    how = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}
    sizes = [
        {"past": past, "new": new, "total": past + new} for past, new in [(0, 4), (4, 1), (5, 1)]
    ]
    check(g, *g.GroupQueryAttention(*inputs, outputs=3, **how, **MICROSOFT), sizes=sizes)


@pytest.mark.parametrize(("queries", "past"), [(1, 900), (150, 10)])
def test_any_thread_count_gives_the_same_bits(queries, past):
    g = Graph()
    outputs = group_query(g, 1, queries, past, past, [past + queries], (9, 3), 32, do_rotary=1)
    model = g.model(*outputs)
    first, *others = (session(model, threads=count).run(g.feeds()) for count in (1, 2, 5))
    for other in others:
        assert_close(other, first, 0)


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("queries", [1, 20])
def test_keys_past_the_valid_length_are_never_read(plain, queries):
    g = Graph(24)
    memory = g.random(1, 2, 40, 8)
    memory[:, :, 25:] = np.nan
    q, whole, cut = data(g, 1, 2, queries, 8), g.given(memory), g.given(memory[:, :, :25].copy())
    model = g.model(g.Attention(q, whole, whole, "", "", "", [25]), g.Attention(q, cut, cut))
    got, expected = session(model, plain=plain).run(g.feeds())
    assert_close([got], [expected])


@pytest.mark.parametrize(
    "sizes",
    [
        (0, 3, 4, 5, 6),
        (2, 0, 4, 5, 6),
        (2, 3, 0, 5, 6),
        (2, 3, 4, 0, 6),
        (2, 3, 4, 5, 0),
        (2, 20, 0, 5, 6),
    ],
)
def test_empty_sizes(sizes):
    batch, queries, keys, depth, width = sizes
    g = Graph(24)
    k, v = data(g, batch, 2, keys, depth), data(g, batch, 2, keys, width)
    model = g.model(
        *g.Attention(data(g, batch, 4, queries, depth), k, v, "", k, v, scale=1.0, outputs=4)
    )
    assert_like_plain(session(model).run(g.feeds()), model, g.feeds())


def test_float16_uses_the_tuned_kernel():
    g = Graph(24)
    q, k, past = (g.given(g.random(1, 2, n, 8).astype(np.float16)) for n in (1, 1, 9))
    model = g.model(*g.Attention(q, k, k, "", past, past, is_causal=1, outputs=3))
    tuned = session(model)
    assert_like_plain(tuned.run(g.feeds()), model, g.feeds(), 1e-3)
    assert "Attention (fused)" in tuned.kernels(g.feeds())


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(
    ("room", "count", "position", "message"),
    [
        (4, 0, 0, "seqlens_k holds -1"),
        (4, 6, 0, "seqlens_k holds 5, but total_sequence_length is 5"),
        (3, 5, 0, "3 past keys"),
        (4, 5, 14, "position 14 is outside"),
        (4, 5, -1, "position -1 is outside"),
    ],
)
def test_bad_lengths_are_refused(room, count, position, message, plain):
    g = Graph()
    outputs = group_query(g, 1, 1, 4, room, [count], extra=[g.given([[position]])], do_rotary=1)
    with pytest.raises(LinnetError, match=message):
        session(g.model(*outputs), plain=plain).run(g.feeds())


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"heads": (3, 2)}, "multiple of kv_num_heads"),
        ({"do_rotary": 1, "pairs": 9}, "wider than half a head"),
        ({"sliding_window_cache": 1}, "sliding_window_cache is not supported"),
        ({"k_quant_type": "PER_TENSOR"}, "k_quant_type"),
        ({"extra": ["", np.zeros((1, 1, 1, 4), np.float32)]}, "attention_bias has shape"),
    ],
)
def test_bad_group_query_nodes_are_refused(how, message):
    g = Graph()
    with pytest.raises(LinnetError, match=message):
        session(g.model(*group_query(g, 1, 1, 4, 4, [5], **how))).run(g.feeds())


def run_in_place(model, feeds, pairs, **options):
    """Gives each output in `pairs` the memory of an input, by their positions."""
    s = session(model, **options)
    arrays = [feeds[name].copy() for name in s.input_names]
    results = [np.zeros_like(y) for y in s.run(feeds)]
    for output, name in pairs.items():
        results[output] = arrays[s.input_names.index(name)]
    inputs, outputs = s.wrap(arrays), s.wrap(results)
    try:
        s._call("session_run_with", s.handle, None, inputs, len(inputs), outputs, len(outputs))
    finally:
        s.release(inputs)
        s.release(outputs)
    return results


@pytest.mark.parametrize("plain", [False, True])
def test_a_cache_is_updated_in_place(plain):
    g = Graph(opset=24)
    y, key, value = group_query(g, 2, 3, 5, 12, [8, 6], do_rotary=1)
    past_key, past_value = g.nodes[-1].input[3:5]
    cache = g.input(2, 9, 4)
    scattered = g.TensorScatter(cache, g.input(2, 2, 4), np.array([3, 7]))
    model, feeds = g.model(y, key, value, scattered), g.feeds()
    for name in (past_key, past_value):
        feeds[name][:, :, 3:] *= np.float32([1, 0])[:, None, None, None]
        feeds[name][:, :, 5:] = 0
    got = run_in_place(model, feeds, {1: past_key, 2: past_value, 3: cache}, plain=plain)
    assert_like_plain(got, model, feeds)
    with pytest.raises(LinnetError, match="shares memory"):
        run_in_place(model, feeds, {1: past_value})
    with pytest.raises(LinnetError, match="shares memory"):
        run_in_place(g.model(scattered, g.Neg(cache)), feeds, {0: cache})

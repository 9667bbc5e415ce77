"""The operators that go with the searches, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto

from tests.python.operator_support import MICROSOFT, assert_refused, data, lengths, pick, seeded
from tests.support import Graph, assert_close, check, ort_session, plain_session, session


def tokens(g, *shape):
    return g.given(g.rng.integers(3, size=shape))


def test_ngram_repeat_block():
    for g in seeded(12):
        ids, size = tokens(g, 3, g.rng.integers(1, 9)), g.rng.integers(1, 5)
        check(g, g.NGramRepeatBlock(ids, data(g, 3, 5), ngram_size=size, **MICROSOFT))


def test_bifurcation_detector():
    for g in seeded(60):
        source = g.rng.integers(3, size=g.rng.integers(1, 9))
        start, shortest = g.rng.integers(len(source) + 1), g.rng.integers(1, 3)
        predicted = np.append(source[start:], 1)
        predicted[g.rng.integers(len(predicted))] = 2
        inputs = [g.given(source), tokens(g, g.rng.integers(1, 5)), g.given(start)]
        inputs += pick(g, [], [g.given(predicted)], [g.given(predicted)])
        sizes = {"min_ngram_size": shortest, "max_ngram_size": shortest + g.rng.integers(3)}
        check(g, *g.BifurcationDetector(*inputs, outputs=2, **sizes, **MICROSOFT))


def test_dynamic_time_warping():
    for g in seeded(20):
        shape = [*pick(g, [], [1]), *g.rng.integers(1, 9, 2)]
        # Whole numbers tie.
        cost = g.random(*shape).round(pick(g, 0, 5))
        check(g, g.DynamicTimeWarping(g.given(cost), **MICROSOFT))


def test_unfold_tensor():
    for g in seeded(20):
        shape = g.rng.integers(1, 8, g.rng.integers(1, 4))
        axis = g.rng.integers(-len(shape), len(shape))
        x = (g.random(*shape) * 9).astype(pick(g, np.float32, np.int64, np.float64))
        how = {"dim": axis, "size": g.rng.integers(shape[axis]) + 1, "step": g.rng.integers(1, 4)}
        check(g, g.UnfoldTensor(g.given(x), **how, **MICROSOFT))


HEADS, WIDTH, ROWS, ROOM = 3, 8, 4, 7
DECODER_MASKED = {"num_heads": HEADS, "past_present_share_buffer": 1, **MICROSOFT}


def padding(g, keys):
    return pick(g, "", lengths(g, (g.rng.random((ROWS, keys)) < 0.7) | (np.arange(keys) == 0)))


def bias(g):
    return pick(g, "", data(g, 3 * HEADS * WIDTH))


def one_step(g, queries=1):
    """The queries, keys and values, and then the caches."""
    fresh = [data(g, ROWS, queries, HEADS * WIDTH) for _ in range(3)]
    return fresh, [data(g, ROWS, HEADS, ROOM, WIDTH) for _ in range(2)]


def beam_sources(g):
    return lengths(g, g.rng.integers(2, size=(ROWS // 2, 2, ROOM)))


def check_used_part(g, outputs, keys):
    """ONNX Runtime's presents hold anything after their keys, and Linnet's hold the past."""
    model, feeds = g.model(*outputs), g.feeds()
    expected = ort_session(model).run(None, feeds)
    for i, past in enumerate(x for x in feeds.values() if x.shape == expected[1].shape):
        expected[1 + i][:, :, keys:] = past[:, :, keys:]
    for ours in (plain_session(model), session(model)):
        assert_close(ours.run(feeds), expected, 3e-5, (model, feeds))


def test_decoder_masked_self_attention():
    for g in seeded(16):
        (fresh, caches), used = one_step(g), g.rng.integers(1, ROOM)
        beams = pick(g, ["", ""], [lengths(g, [2]), beam_sources(g)])
        # With beams, ONNX Runtime gives all rows the first one's attention_bias.
        masks = (
            padding(g, used + 1),
            pick(g, "", data(g, 1 if beams[0] else ROWS, HEADS, 1, used + 1)),
        )
        inputs = [*fresh, *masks, *caches, lengths(g, [used]), *beams, bias(g)]
        outputs = g.DecoderMaskedMultiHeadAttention(*inputs, outputs=3, **DECODER_MASKED)
        check_used_part(g, outputs, used + 1)


def test_decoder_masked_cross_attention():
    for g in seeded(6):
        (query, *_), caches = one_step(g)
        inputs = [query, *caches, padding(g, ROOM), *[""] * 6, bias(g)]
        y, *_, scores = g.DecoderMaskedMultiHeadAttention(
            *inputs, outputs=4, output_qk=1, num_heads=HEADS, **MICROSOFT
        )
        g.nodes[-1].output[1:3] = ["", ""]
        model, feeds = g.model(y, scores), g.feeds()
        model.graph.output[1].type.tensor_type.elem_type = TensorProto.FLOAT
        expected = ort_session(model).run(None, feeds)
        for ours in (plain_session(model), session(model)):
            assert_close(ours.run(feeds), expected, 3e-5, (model, feeds))


def test_decoder_masked_attention_with_packed_operands():
    g = Graph()
    fresh, caches = one_step(g)
    rest = ["", "", *caches, lengths(g, [3])]
    apart = g.DecoderMaskedMultiHeadAttention(*fresh, *rest, outputs=3, **DECODER_MASKED)
    expected = ort_session(g.model(apart[0])).run(None, g.feeds())
    packed = g.DecoderMaskedMultiHeadAttention(
        g.Concat(*fresh, axis=2), "", "", *rest, **DECODER_MASKED
    )
    model = g.model(packed)
    assert_close(session(model).run(g.feeds()), expected, 3e-5, (model, g.feeds()))


def test_multi_head_attention_with_caches_of_a_fixed_size():
    for g in seeded(16):
        queries = pick(g, 1, 1, 3)
        (fresh, caches), used = one_step(g, queries), g.rng.integers(ROOM - queries + 1)
        inputs = [*fresh, bias(g), "", "", *caches, lengths(g, [used]), beam_sources(g)]
        how = {"num_heads": HEADS, "unidirectional": 1, **MICROSOFT}
        check_used_part(g, g.MultiHeadAttention(*inputs, outputs=3, **how), used + queries)


def masked_with(g, used, *more):
    fresh, caches = one_step(g)
    inputs = [*fresh, "", "", *caches, lengths(g, [used]) if used is not None else "", *more]
    return g.DecoderMaskedMultiHeadAttention(*inputs, **DECODER_MASKED)


def bifurcation(g, start, predicted):
    inputs = tokens(g, 4), tokens(g, 2), g.given(start), tokens(g, predicted)
    return g.BifurcationDetector(*inputs, outputs=2, **MICROSOFT)[0]


REFUSALS = {
    "past_sequence_length is 7": lambda g: masked_with(g, ROOM),
    "past_sequence_length is -1": lambda g: masked_with(g, -1),
    "a past needs": lambda g: masked_with(g, None),
    "cache_indirection holds 2": lambda g: masked_with(g, 3, "", lengths(g, np.full((2, 2, 7), 2))),
    "cache_indirection has shape": lambda g: masked_with(g, 3, "", lengths(g, np.zeros((2, 2, 2)))),
    "input_ids holds 9": lambda g: g.NGramRepeatBlock(
        g.given([[9]]), data(g, 1, 4), ngram_size=1, **MICROSOFT
    ),
    "prev_suffix_match_idx is 5": lambda g: bifurcation(g, 5, 1),
    "pred_tokens has shape": lambda g: bifurcation(g, 1, 2),
    "the cost has shape": lambda g: g.DynamicTimeWarping(data(g, 2, 3, 3), **MICROSOFT),
    "size is 4": lambda g: g.UnfoldTensor(data(g, 3), size=4, **MICROSOFT),
    "size and step": lambda g: g.UnfoldTensor(data(g, 3), size=1, step=0, **MICROSOFT),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    g = Graph()
    assert_refused(g, REFUSALS[message](g), message)

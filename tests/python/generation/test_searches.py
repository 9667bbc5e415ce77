"""BeamSearch and its kin, on tiny subgraphs, against ONNX Runtime."""

import numpy as np
import pytest

from tests.python.generation.searches import (
    EOS,
    HIDDEN,
    PAD,
    START,
    feeds_of,
    gpt,
    search,
    t5,
    whisper,
)
from tests.support import ISAS, ort_session, plain_session, session

BEAM_OUTPUTS = "sequences", "sequence_scores", "scores"
SEEDS = range(6)
SMALL = {"max_length": 10, "num_beams": 3, "num_return_sequences": 2}
SMALL |= {"min_length": 0, "length_penalty": 1.0}


def random_settings(rng, batch, vocabulary=12):
    options = {
        "min_length": rng.integers(9),
        "repetition_penalty": rng.choice([0.7, 1.3]),
        "vocab_mask": rng.permutation(vocabulary) > 1,
        "prefix_vocab_mask": rng.random((batch, vocabulary)) > 0.3,
    }
    chosen = {name: value for name, value in options.items() if rng.random() < 0.4}
    return {"max_length": rng.integers(9, 15), "min_length": 0, **chosen}


def random_beams(rng):
    beams = rng.integers(1, 6)
    return {
        "num_beams": beams,
        "num_return_sequences": rng.integers(beams) + 1,
        "length_penalty": rng.choice([0.0, 0.6, 1.0, 2.0]),
    }


def random_tokens(rng, batch):
    """With padding at either end, and inside."""
    tokens = rng.integers(3, 12, (batch, rng.integers(2, 6)))
    tokens[rng.random(tokens.shape) < 0.25] = PAD
    tokens[:, 1] = 3
    mask = rng.random(tokens.shape) < 0.7
    mask[:, 1] = True
    return {"source": tokens} | ({"attention_mask": mask} if rng.random() < 0.3 else {})


def assert_same_search(got, expected):
    np.testing.assert_array_equal(got[0], expected[0])
    if len(got) > 1:
        np.testing.assert_allclose(got[1], expected[1], rtol=1e-4, atol=1e-5)
    if len(got) > 2:
        # ONNX Runtime does not write the steps after all items have ended.
        steps = got[2].any(axis=(1, 2, 3))
        assert got[2].shape == expected[2].shape
        assert steps[0]
        np.testing.assert_allclose(got[2][steps], expected[2][steps], rtol=1e-4, atol=1e-4)


def check_search(model, all_feeds, compare=assert_same_search):
    peer, ours = ort_session(model), [session(model, threads=1), plain_session(model)]
    for feeds in all_feeds:
        expected = peer.run(None, feeds)
        for runner in ours:
            compare(runner.run(feeds), expected)


def check_beams(op_type, subgraphs, make_source, seed, **attributes):
    """One session runs several searches, whose buffers it reuses."""
    rng = np.random.default_rng(seed)
    fixed = make_source(rng, 3) | random_settings(rng, 3, attributes.pop("vocabulary", 12))
    all_feeds = [feeds_of(**fixed, **random_beams(rng)) for _ in range(4)]
    attributes |= {"early_stopping": seed % 2, "no_repeat_ngram_size": [0, 2, 3][seed % 3]}
    outputs = BEAM_OUTPUTS[: 2 + (seed % 4 < 2)]
    check_search(search(op_type, all_feeds[0], outputs, **subgraphs, **attributes), all_feeds)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("init_decoder", [False, True])
def test_beam_search_with_gpt(init_decoder, seed):
    check_beams("BeamSearch", gpt(init_decoder, seed=seed), random_tokens, seed)


T5_FORMS = [
    {},
    {"style": "bias"},
    {"style": "products", "source_ids": True},
    {"style": "repeated"},
    {"gives_logits": True},
    {"gives_logits": True, "style": "products", "states": True},
    {"gives_logits": True, "whole": True},
]


@pytest.mark.parametrize("seed", SEEDS[:3])
@pytest.mark.parametrize("form", T5_FORMS, ids=str)
def test_beam_search_with_t5(form, seed):
    check_beams("BeamSearch", t5(seed=seed, **form), random_tokens, seed)


def random_speech(rng, batch):
    prompt = {"decoder_input_ids": rng.integers(1, 8, (batch, rng.integers(1, 4)))}
    return {"source": rng.standard_normal((batch, HIDDEN, 7))} | (
        prompt if rng.random() < 0.7 else {}
    )


@pytest.mark.parametrize("seed", SEEDS[:4])
@pytest.mark.parametrize("op_type", ["BeamSearch", "WhisperBeamSearch"])
def test_beam_search_with_whisper(op_type, seed):
    subgraphs = whisper("products" if seed % 2 else "operator", seed)
    check_beams(op_type, subgraphs, random_speech, seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_whisper_with_timestamps_and_a_temperature(seed):
    """The vocabulary has more timestamps than may come first."""
    names = ["translate", "transcribe", "start_of_lm", "no_timestamps", "beginning_timestamp"]
    tokens = {f"{name}_token_id": 146 + i for i, name in enumerate(names)}

    def make_source(rng, batch):
        return random_speech(rng, batch) | {"logits_processor": 1, "temperature": 0.6 + seed / 5}

    subgraphs = whisper(seed=seed, vocabulary=210)
    more = {"vocabulary": 210, "eos_token_id": 140, **tokens}
    check_beams("WhisperBeamSearch", subgraphs, make_source, seed, **more)


def assert_same_until_all_end(got, expected):
    """ONNX Runtime does not write what follows."""
    prompt = 5
    ended = np.cumsum((got[0] == PAD) & (np.arange(got[0].shape[1]) >= prompt), 1).all(0)
    np.testing.assert_array_equal(got[0][:, ~ended], expected[0][:, ~ended])
    assert (got[0][:, ended] == PAD).all()


def greedy_feeds(rng):
    settings = random_settings(rng, 3)
    settings["vocab_mask"] = np.arange(12) != PAD
    source = np.pad(rng.integers(3, 12, (3, 4)), [(0, 0), (1, 0)], constant_values=PAD)
    return feeds_of(source=source, **settings)


@pytest.mark.parametrize("seed", SEEDS)
def test_greedy_search(seed):
    feeds, subgraphs = greedy_feeds(np.random.default_rng(seed)), gpt(seed % 2, seed=seed)
    model = search("GreedySearch", feeds, **subgraphs, no_repeat_ngram_size=seed % 3)
    check_search(model, [feeds], assert_same_until_all_end)


SAMPLINGS = [
    {"top_p": 1.0},
    {"top_p": 0.8, "temperature": 1.7, "filter_value": -np.inf},
    {"top_p": 0.1, "min_tokens_to_keep": 3},
    {"top_p": 0.7, "custom": 1, "temperature": 2.0},
    {"top_p": 0.9, "custom": 1, "presence_penalty": -0.2},
]


@pytest.mark.parametrize("attributes", SAMPLINGS, ids=str)
def test_sampling_draws_the_same_tokens_from_a_seed(attributes):
    rng = np.random.default_rng(0)
    feeds = greedy_feeds(rng)
    if "presence_penalty" in attributes:
        feeds |= feeds_of(presence_mask=rng.random((3, 12)) < 0.5)
        attributes = attributes | {"eos_token_id": 99}
        del feeds["vocab_mask"]
    all_feeds = [feeds | feeds_of(seed=seed) for seed in (0, 1, 7, 12345, 2**31 - 1)]
    model = search("Sampling", all_feeds[0], **gpt(), **attributes)
    ends = "eos_token_id" not in attributes
    check_search(model, all_feeds, assert_same_until_all_end if ends else assert_same_search)


@pytest.mark.parametrize("isa", ISAS)
def test_a_large_vocabulary_on_threads(isa):
    rng = np.random.default_rng(0)
    feeds = feeds_of(**random_tokens(rng, 2), **SMALL)
    model = search("BeamSearch", feeds, BEAM_OUTPUTS, **gpt(vocabulary=6007))
    alone, shared = (session(model, isa, threads=threads).run(feeds) for threads in (1, 3))
    assert_same_search(alone, ort_session(model).run(None, feeds))
    np.testing.assert_equal(shared, alone)


# ---- What ONNX Runtime does not run on the CPU, against a twin that it does ----


@pytest.mark.parametrize("extras", [1, 3])
@pytest.mark.parametrize(
    ("make", "make_source"), [(t5, random_tokens), (whisper, random_speech)], ids=["t5", "whisper"]
)
def test_caches_of_a_fixed_size(make, make_source, extras):
    feeds = feeds_of(**make_source(np.random.default_rng(1), 2), **SMALL)
    expected = ort_session(search("BeamSearch", feeds, BEAM_OUTPUTS, **make())).run(None, feeds)
    model = search("BeamSearch", feeds, BEAM_OUTPUTS, **make(extras=extras))
    for ours in (session(model), plain_session(model)):
        assert_same_search(ours.run(feeds), expected)


def test_float16_subgraphs():
    feeds = feeds_of(source=[[3, 4, 5]], **SMALL | {"max_length": 5})
    wide = ort_session(search("BeamSearch", feeds, BEAM_OUTPUTS[:2], **t5())).run(None, feeds)
    feeds["length_penalty"] = np.ones(1, np.float16)
    model = search("BeamSearch", feeds, BEAM_OUTPUTS[:2], **t5(dtype=np.float16))
    sequences, scores = session(model).run(feeds)
    np.testing.assert_array_equal(sequences, wide[0])
    assert scores.dtype == np.float16
    np.testing.assert_allclose(scores, wide[1], rtol=1e-2)


def test_the_probability_of_no_speech():
    feeds = feeds_of(**random_speech(np.random.default_rng(0), 2), **SMALL)
    outputs = "sequences", "", "scores", "", "no_speech"
    model = search("WhisperBeamSearch", feeds, outputs, **whisper(), no_speech_token_id=5)
    _, scores, _ = ort_session(model).run(None, feeds)
    np.testing.assert_allclose(session(model).run(feeds)[2], np.exp(scores[0, :, 0, 5]), rtol=1e-4)


def test_logits_that_are_padded_beyond_the_vocabulary():
    feeds = feeds_of(source=[[3, 4, 5], [6, 7, 8]], max_length=9)
    masked = feeds | feeds_of(vocab_mask=np.arange(12) < 9)
    more = {"eos_token_id": 11, **gpt()}
    expected = ort_session(search("GreedySearch", masked, **more)).run(None, masked)
    got = session(search("GreedySearch", feeds, vocab_size=9, **more)).run(feeds)
    np.testing.assert_equal(got, expected)


def test_sampling_gives_its_last_filtered_logits():
    feeds = feeds_of(source=[[3, 4, 5]], max_length=4)
    how = {"top_p": 0.01, "min_tokens_to_keep": 2, "filter_value": -77.0, "eos_token_id": 99}
    sequences, logits = session(search("Sampling", feeds, ("s", "l"), **how, **gpt())).run(feeds)
    (kept,) = np.nonzero(logits[0] != -77)
    assert len(kept) == 2
    assert sequences[0, -1] in kept


def test_one_new_token_after_an_encoder_that_gives_logits():
    feeds = feeds_of(source=[[3, 4, 5]], **SMALL | {"num_beams": 1, "num_return_sequences": 1})
    model = search("BeamSearch", feeds, BEAM_OUTPUTS, **t5(gives_logits=True))
    first = ort_session(model).run(None, feeds)[2][0, 0, 0].argmax()
    assert first != EOS
    assert session(model).run(feeds | feeds_of(max_length=2))[0].tolist() == [[[START, first]]]

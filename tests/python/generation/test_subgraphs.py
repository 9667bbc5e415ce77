"""What a search asks of its subgraphs and inputs, and what is done to those subgraphs."""

import ctypes as c

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.python.generation.searches import HIDDEN, feeds_of, gpt, port, search, t5, whisper
from tests.python.test_long_steps import assert_stopped
from tests.support import command, session
from tools.native import LinnetError

SETTINGS = {"source": [[3, 4, 5], [6, 7, 8]], "max_length": 7, "num_beams": 3}
SPEECH = {"source": np.ones((2, HIDDEN, 5))}


def attention_shapes(model, feeds):
    shapes = set()

    def note(step):
        if b"Attention" in step.kernel:
            shapes.add(tuple(c.cast(step.dims, c.POINTER(c.c_int64))[:2]))

    session(model).run(feeds, note)
    return shapes


@pytest.mark.parametrize("style", ["operator", "bias", "products", "repeated"])
def test_beams_share_the_encoders_caches_unless_something_else_reads_them(style):
    feeds = feeds_of(**SETTINGS | {"num_beams": 5})
    shapes = attention_shapes(search("BeamSearch", feeds, **t5(style)), feeds)
    assert ((2, 5) in shapes) == (style != "repeated")


def test_the_prompt_runs_once_for_an_item():
    feeds = feeds_of(**SETTINGS)
    assert attention_shapes(search("BeamSearch", feeds, **gpt()), feeds) == {(2, 3), (6, 1)}


def test_a_long_search_is_ended():
    feeds = feeds_of(**SETTINGS | {"max_length": 300_000, "num_beams": 1})
    ours = session(search("BeamSearch", feeds, **t5(), eos_token_id=-1))
    assert_stopped(lambda: ours.run(feeds, time_limit=0.05))
    feeds |= feeds_of(max_length=6)
    fresh = session(search("BeamSearch", feeds, **t5(), eos_token_id=-1))
    np.testing.assert_equal(ours.run(feeds), fresh.run(feeds))


def test_inspect_lists_the_operators_of_the_subgraphs(tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(search("BeamSearch", feeds_of(**SETTINGS), **t5()).SerializeToString())
    listed = set(command("inspect", "--operators", path).stdout.split())
    assert {"com.microsoft.BeamSearch", "com.microsoft.MultiHeadAttention", "Tanh"} <= listed


BAD_INPUTS = {
    "max_length is 3, but must be above the prompt's length of 3": {"max_length": 3},
    "max_length is -4": {"max_length": -4},
    "max_length has shape": {"max_length": [5, 6]},
    "num_beams is 0": {"num_beams": 0},
    "num_beams is 129": {"num_beams": 129},
    "num_return_sequences is 4": {"num_return_sequences": 4},
    "repetition_penalty is 0": {"repetition_penalty": 0.0},
    "logits_processor is -1": {"logits_processor": -1},
    r"vocab_mask has shape \[11\]": {"vocab_mask": np.ones(11, int)},
    r"prefix_vocab_mask has shape \[1, 12\]": {"prefix_vocab_mask": np.ones((1, 12), int)},
    r"attention_mask has shape \[2, 2\]": {"attention_mask": np.ones((2, 2), int)},
    "input 0 is empty": {"source": np.ones((2, 0), int)},
    "its rank must be 2": {"source": [3, 4]},
    "input 0 is float32": {"source": [[3.0]]},
    "decoder: .*Gather": {"source": [[3, 400]]},
}


def assert_search_refused(message, op_type, settings, outputs=("sequences",), **attributes):
    feeds = feeds_of(**settings)
    with pytest.raises(LinnetError, match=message):
        session(search(op_type, feeds, outputs, **attributes)).run(feeds)


@pytest.mark.parametrize("message", BAD_INPUTS)
def test_bad_inputs(message):
    assert_search_refused(message, "BeamSearch", SETTINGS | BAD_INPUTS[message], **gpt())


@pytest.mark.parametrize(
    ("message", "settings", "more"),
    [
        ("decoder_input_ids has shape", {"decoder_input_ids": [[1]]}, {}),
        ("the length of the prompt is 0", {"decoder_input_ids": np.ones((2, 0), int)}, {}),
        ("needs decoder_input_ids or", {}, {"decoder_start_token_id": -1}),
        ("beginning_timestamp_token_id", {"logits_processor": 1}, {}),
        ("vocab_size is 13", {}, {"vocab_size": 13}),
        ("no_speech_token_id is -1", {}, {"outputs": ["s", "", "", "", "p"]}),
        ("cross_qk output is not supported", {}, {"outputs": ["s", "", "", "qk"]}),
        ("model_type is 3", {}, {"model_type": 3}),
    ],
)
def test_bad_uses_of_whisper(message, settings, more):
    settings = SETTINGS | SPEECH | settings
    assert_search_refused(message, "WhisperBeamSearch", settings, **whisper() | more)


def test_bad_uses_of_sampling():
    settings = {"source": [[3]], "max_length": 4}
    assert_search_refused("seed is -1", "Sampling", settings | {"seed": -1}, **gpt())
    assert_search_refused(
        "min_tokens_to_keep", "Sampling", settings, min_tokens_to_keep=12, **gpt()
    )


def retype(graph, index):
    graph.input[index].type.tensor_type.elem_type = TensorProto.INT64


def forget_heads(graph):
    graph.input[3].type.tensor_type.shape.dim[-3].dim_param = "heads"


def change_result(graph, index, op_type, *inputs, **attributes):
    name = graph.output[index].name
    graph.node.append(helper.make_node(op_type, [name, *inputs], ["changed"], **attributes))
    graph.output[index].name = "changed"


def double(graph, index, axis):
    change_result(graph, index, "Concat", graph.output[index].name, axis=axis)


MALFORMED = {
    "starts with 1 inputs of int32": (gpt, lambda s: retype(s["decoder"], 1)),
    "must be a cache of float32": (gpt, lambda s: retype(s["decoder"], 3)),
    "do not match its 1 outputs": (gpt, lambda s: s["decoder"].output.pop()),
    "after its caches": (gpt, lambda s: s["decoder"].input.append(port("more", np.int64, [1]))),
    "must declare 5 axes": (gpt, lambda s: forget_heads(s["decoder"])),
    "must declare 4 axes": (t5, lambda s: forget_heads(s["decoder"])),
    "needs no 'encoder'": (gpt, lambda s: s.update(encoder=t5()["encoder"])),
    "needs an 'encoder'": (t5, lambda s: s.pop("encoder")),
    "'decoder' is missing": (t5, lambda s: s.pop("decoder")),
    "needs decoder_start_token_id": (t5, lambda s: s.pop("decoder_start_token_id")),
    "'encoder' has 2 inputs and 3 outputs": (t5, lambda s: s["encoder"].output.pop()),
    "'encoder' must take": (t5, lambda s: retype(s["encoder"], 1)),
    "'init_decoder' must have the same": (
        lambda: gpt(True),
        lambda s: s["init_decoder"].input.append(port("more", np.int32, [1])),
    ),
    "output 0 of 'decoder' is int32": (
        gpt,
        lambda s: change_result(s["decoder"], 0, "Cast", to=TensorProto.INT32),
    ),
    r"output 0 of 'decoder' has shape \[2, 36\]": (
        gpt,
        lambda s: change_result(s["decoder"], 0, "Flatten"),
    ),
    r"output 0 of 'decoder' has shape \[4,": (gpt, lambda s: double(s["decoder"], 0, 0)),
    r"output 2 of 'decoder' has shape \[2, 4,": (gpt, lambda s: double(s["decoder"], 2, 1)),
    "output 1 of 'encoder' has shape": (t5, lambda s: double(s["encoder"], 1, 1)),
    "logits of shape .*, for a vocabulary of 24": (
        lambda: gpt(True),
        lambda s: double(s["init_decoder"], 0, 2),
    ),
}


@pytest.mark.parametrize("message", MALFORMED)
def test_malformed_subgraphs(message):
    make, spoil = MALFORMED[message]
    subgraphs = make()
    spoil(subgraphs)
    settings = SETTINGS | ({"vocab_mask": np.arange(24) < 12} if "24" in message else {})
    assert_search_refused(message, "BeamSearch", settings, **subgraphs)

"""Whisper with its beam search in the model, as ONNX Runtime's own tool exports it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from bench.zoo import Entry, Run, distance, made
from bench.zoo.decoders import (
    WHISPER,
    WHISPER_PROMPT,
    cache_of,
    mel_of_speech,
    tensors_of,
    tokenizer,
)
from tools import native


def with_tuples(forward: Callable[..., Any]) -> Callable[..., Any]:
    """The tool passes a tuple of caches for each layer, which transformers no longer takes."""
    from transformers import EncoderDecoderCache

    def adapted(decoder: Any, past_key_values: Any, **inputs: Any) -> Any:
        layers = past_key_values or []
        own, cross = (cache_of([t for layer in layers for t in layer[i : i + 2]]) for i in (0, 2))
        found = forward(decoder, past_key_values=EncoderDecoderCache(own, cross), **inputs)
        mine, theirs = tensors_of(own), tensors_of(cross)
        found.past_key_values = tuple(
            (*mine[i : i + 2], *theirs[i : i + 2]) for i in range(0, len(mine), 2)
        )
        return found

    return adapted


def export_whisper(path: Path) -> None:
    from huggingface_hub.constants import HF_HUB_CACHE
    from onnxruntime.transformers.models.whisper import convert_to_onnx as tool
    from transformers.models.whisper.modeling_whisper import WhisperDecoder

    options = ["-m", WHISPER, "--cache_dir", HF_HUB_CACHE, "--output", str(path.parent)]
    options += ["--optimize_onnx", "--use_forced_decoder_ids", "--use_logits_processor"]
    with (
        mock.patch.object(WhisperDecoder, "forward", with_tuples(WhisperDecoder.forward)),
        # Its last check would install a package and download a data set.
        mock.patch.object(tool.WhisperHelper, "verify_onnx", return_value=0),
        mock.patch.object(tool, "setup_logger"),
        contextlib.redirect_stdout(None),
    ):
        tool.main([*options, "--output_sequence_scores"])
    (exported,) = path.parent.glob("*_beamsearch.onnx")
    exported.rename(path)


def whisper_feeds(beams: int, timestamps: bool = False) -> native.Feeds:
    prompt = tokenizer(WHISPER).convert_tokens_to_ids(WHISPER_PROMPT[: 3 if timestamps else 4])
    counts = {"max_length": 48, "min_length": 0, "num_beams": beams, "num_return_sequences": 1}
    return {
        "input_features": mel_of_speech(),
        **{name: np.array([count], np.int32) for name, count in counts.items()},
        "length_penalty": np.ones(1, np.float32),
        "repetition_penalty": np.ones(1, np.float32),
        "decoder_input_ids": np.array([prompt], np.int32),
        "logits_processor": np.array([timestamps], np.int32),
    }


def transcribe(run: Run) -> None:
    sequences, _ = run(whisper_feeds(beams=5))
    if "in the morning" not in (text := tokenizer(WHISPER).decode(sequences[0, 0].tolist())):
        raise AssertionError(f"it said {text!r}")


def search_error(got: list[Any], expected: list[Any]) -> float:
    """The same tokens, and the same probability: a score is its logarithm, which may be near 0."""
    return distance([got[0], np.exp(got[1])], [expected[0], np.exp(expected[1])])


whisper_path = functools.partial(made, "whisper-beam-search", export_whisper)

ENTRIES = {"whisper-beam-search": Entry(whisper_path, transcribe, error=search_error)}

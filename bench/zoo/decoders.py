"""Greedy decoding with a key-value cache, exported from Hugging Face's weights."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench.zoo import Entry, Run, each, made
from bench.zoo.speech import spoken
from bench.zoo.vision import export
from tools import native

STEPS = 12


@functools.cache
def tokenizer(name: str) -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name)


@functools.cache
def mel_of_speech() -> native.Array:
    from transformers import WhisperFeatureExtractor

    features = WhisperFeatureExtractor()(spoken(), sampling_rate=16000, return_tensors="np")
    return np.asarray(features.input_features)


def cache_of(tensors: Any) -> Any:
    from transformers import DynamicCache

    cache = DynamicCache()
    for layer in range(len(tensors) // 2):
        cache.update(tensors[2 * layer], tensors[2 * layer + 1], layer)
    return cache


def tensors_of(cache: Any) -> list[Any]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


@dataclass(frozen=True)
class Decoder:
    """With a `source`, an encoder gives the keys and values that the decoder attends to."""

    label: str
    name: str
    kind: str
    layers: int
    heads: int
    prompt: Callable[[], list[int]]
    expected: str
    source: Callable[[], native.Array] | None = None

    def load(self) -> Any:
        import transformers

        return getattr(transformers, self.kind).from_pretrained(self.name)

    def caches(self, prefix: str, tensors: list[Any]) -> dict[str, Any]:
        return {f"{prefix}{i}": tensor for i, tensor in enumerate(tensors)}

    def past(self, length: int) -> dict[str, Any]:
        shape = (1, self.heads, length, 64)
        return self.caches("past", [np.zeros(shape, np.float32)] * 2 * self.layers)

    def encoder_feeds(self) -> list[native.Feeds]:
        return [{"source": self.source()}] if self.source else []

    def export_encoder(self, path: Path) -> None:
        import torch

        net = self.load()

        def forward(source: Any) -> Any:
            found = net(source, decoder_input_ids=torch.zeros((1, 1), dtype=torch.long))
            return tuple(tensors_of(found.past_key_values.cross_attention_cache))

        (example,) = self.encoder_feeds()
        axes = {"source": {1: "length"}} if example["source"].ndim == 2 else {}
        export(net, forward, example, path, dynamic_axes=axes)

    def encoder_path(self) -> Path:
        return made(f"{self.label}-encoder", self.export_encoder)

    @functools.cached_property
    def context(self) -> dict[str, Any]:
        for feeds in self.encoder_feeds():
            encoder = onnxruntime.InferenceSession(self.encoder_path())
            return self.caches("context", encoder.run(None, feeds))
        return {}

    def export_decoder(self, path: Path) -> None:
        import torch
        from transformers import EncoderDecoderCache

        net = self.load()

        def forward(ids: Any, *tensors: Any) -> Any:
            own, context = cache_of(tensors[: 2 * self.layers]), tensors[2 * self.layers :]
            if context:
                # Only its shape is read, since the cache has what would be made from it.
                encoded = torch.zeros(1, context[0].shape[2], 64 * self.heads)
                both = EncoderDecoderCache(own, cache_of(context))
                found = net(decoder_input_ids=ids, encoder_outputs=(encoded,), past_key_values=both)
            else:
                found = net(ids, past_key_values=own)
            return found.logits, *tensors_of(own)

        axes = {name: {2: "past"} for name in self.past(0)}
        axes |= {name: {2: "context"} for name in self.context} | {"ids": {1: "length"}}
        example = {"ids": np.array([[1, 2, 3]]), **self.past(2), **self.context}
        export(net, forward, example, path, dynamic_axes=axes)

    def decode(self, run: Run) -> None:
        ids, past, said = self.prompt(), self.past(0), []
        for _ in range(STEPS):
            logits, *present = run({"ids": np.array([ids]), **past, **self.context})
            ids, past = [int(logits[0, -1].argmax())], self.caches("past", present)
            said += ids
        if self.expected not in (
            text := tokenizer(self.name).decode(said, clean_up_tokenization_spaces=False)
        ):
            raise AssertionError(f"it said {text!r}")

    def entries(self) -> dict[str, Entry]:
        path = functools.partial(made, f"{self.label}-decoder", self.export_decoder)
        found = {f"{self.label}-decoder": Entry(path, self.decode)}
        if self.source:
            found[f"{self.label}-encoder"] = Entry(self.encoder_path, each(self.encoder_feeds))
        return found


GPT2, T5, WHISPER = "openai-community/gpt2", "google-t5/t5-small", "openai/whisper-tiny"
WHISPER_PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
DECODERS = [
    Decoder(
        "gpt2",
        GPT2,
        "GPT2LMHeadModel",
        12,
        12,
        lambda: tokenizer(GPT2).encode("Monday, Tuesday, Wednesday, Thursday,"),
        "Friday",
    ),
    Decoder(
        "t5",
        T5,
        "T5ForConditionalGeneration",
        6,
        8,
        lambda: [0],
        "Vogel",
        lambda: np.array([tokenizer(T5).encode("translate English to German: The bird is small.")]),
    ),
    Decoder(
        "whisper",
        WHISPER,
        "WhisperForConditionalGeneration",
        4,
        6,
        lambda: tokenizer(WHISPER).convert_tokens_to_ids(WHISPER_PROMPT),
        "in the morning",
        mel_of_speech,
    ),
]
ENTRIES = {name: entry for decoder in DECODERS for name, entry in decoder.entries().items()}

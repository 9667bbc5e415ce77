"""llama.cpp, on the same quantised weights as bench/llama.py gives Linnet."""

from __future__ import annotations

import ctypes as c
import functools
import importlib
import sys
from pathlib import Path
from typing import Any

import numpy as np

from bench import llama
from tools import native

PACKAGES = native.ROOT / ".cache/llama-cpp"


def package(name: str) -> Any:
    if str(PACKAGES) not in sys.path:
        sys.path.append(str(PACKAGES))
    return importlib.import_module(name)


def blocks_of(matrix: native.Array, bits: int) -> native.Array:
    """A scale, and then signed bytes, or the block's two halves in the two halves of bytes."""
    codes, scales = llama.quantize(matrix, bits)
    if bits == 4:
        low, high = np.split(np.stack([codes & 15, codes >> 4], -1).reshape(len(scales), -1), 2, 1)
    body = low | high << 4 if bits == 4 else codes.reshape(len(scales), -1) ^ 0x80
    heads = scales.astype(np.float16).view(np.uint8).reshape(-1, 2)
    return np.hstack([heads, body]).reshape(len(matrix), -1)


def tensors_of(config: llama.Config, weights: llama.Weights) -> Any:
    """By their names in GGUF."""
    width, inner = config["hidden_size"], config["intermediate_size"]
    head, words = llama.head_width(config), config["vocab_size"]
    keys = config["num_key_value_heads"] * head
    shapes = {
        "attn_norm": ("input_layernorm", width),
        "attn_q": ("self_attn.q_proj", width, width),
        "attn_k": ("self_attn.k_proj", keys, width),
        "attn_v": ("self_attn.v_proj", keys, width),
        "attn_output": ("self_attn.o_proj", width, width),
        "ffn_norm": ("post_attention_layernorm", width),
        "ffn_gate": ("mlp.gate_proj", inner, width),
        "ffn_up": ("mlp.up_proj", inner, width),
        "ffn_down": ("mlp.down_proj", width, inner),
    }
    yield from (
        (name, weights("embed_tokens", (words, width))) for name in ("token_embd", "output")
    )
    yield "output_norm", weights("norm", (width,))
    for layer in range(config["num_hidden_layers"]):
        for name, (own, *sizes) in shapes.items():
            shape = tuple(map(int, sizes))
            x = weights(f"layers.{layer}.{own}", shape)
            if name in ("attn_q", "attn_k"):  # it rotates neighbours, and not halves
                x = x.reshape(-1, 2, head // 2, width).swapaxes(1, 2).reshape(shape)
            yield f"blk.{layer}.{name}", x


def write(path: Path, config: llama.Config, weights: llama.Weights, bits: int) -> None:
    gguf = package("gguf")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    for field, key in {
        "vocab_size": "vocab_size",
        "context_length": "max_position_embeddings",
        "embedding_length": "hidden_size",
        "block_count": "num_hidden_layers",
        "feed_forward_length": "intermediate_size",
        "head_count": "num_attention_heads",
        "head_count_kv": "num_key_value_heads",
        "layer_norm_rms_eps": "rms_norm_eps",
        "rope_freq_base": "rope_theta",
    }.items():
        getattr(writer, f"add_{field}")(config[key])
    kind = gguf.GGMLQuantizationType[f"Q{bits}_0"]
    for name, x in tensors_of(config, weights):
        if x.ndim == 1 or name == "token_embd":
            writer.add_tensor(f"{name}.weight", x if x.ndim == 1 else x.astype(np.float16))
        else:
            writer.add_tensor(f"{name}.weight", blocks_of(x, bits), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@functools.cache
def silence() -> Any:
    return package("llama_cpp").llama_log_callback(lambda *_: None)


class Decoder:
    """Gives logits for the last token only."""

    def __init__(self, path: Path, threads: int, capacity: int, flash_attention: bool) -> None:
        self.api = api = package("llama_cpp")
        api.llama_log_set(silence(), None)
        api.llama_backend_init()
        self.model = api.llama_model_load_from_file(bytes(path), api.llama_model_default_params())
        settings = api.llama_context_default_params()
        settings.n_ctx = settings.n_batch = capacity
        settings.n_threads = settings.n_threads_batch = threads
        settings.flash_attn_type = int(flash_attention)
        self.context = api.llama_init_from_model(self.model, settings)
        self.words = api.llama_vocab_n_tokens(api.llama_model_get_vocab(self.model))

    def __call__(self, tokens: native.Array, start: int) -> native.Array:
        api, ids = self.api, (c.c_int32 * len(tokens))(*tokens)
        if not start:
            api.llama_memory_clear(api.llama_get_memory(self.context), False)
        if api.llama_decode(self.context, api.llama_batch_get_one(ids, len(ids))):
            raise RuntimeError("llama.cpp failed")
        return np.ctypeslib.as_array(api.llama_get_logits_ith(self.context, -1), (self.words,))

    def __del__(self) -> None:
        self.api.llama_free(self.context)
        self.api.llama_model_free(self.model)

"""Small language models with mixtures of experts and linear attention, as onnxruntime-genai's model
builder writes them for the CPU. The published ones are too large, so their weights are random."""

from __future__ import annotations

import functools
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bench.zoo import Entry, Run, from_wheel, made
from bench.zoo.decoders import GPT2, tokenizer
from tools import native

BUILDER = "onnxruntime-genai==0.18.0", "onnxruntime_genai/models/builder.py"
PROMPT, STEPS, VOCABULARY, HEAD_WIDTH = 96, 12, 2048, 256
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 512,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
}
# Three layers of linear attention for each of full attention, with heads as wide as Qwen3.5's.
QWEN = SIZES | {
    "head_dim": HEAD_WIDTH,
    "linear_num_key_heads": 4,
    "linear_num_value_heads": 8,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e7,
        "partial_rotary_factor": 0.25,
        "mrope_section": [11, 11, 10],
        "mrope_interleaved": True,
    },
}
NO_VISION = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 1}


def qwen() -> Any:
    from transformers import Qwen3_5Config, Qwen3_5ForConditionalGeneration

    text = QWEN | {"intermediate_size": 1024}
    return Qwen3_5ForConditionalGeneration(Qwen3_5Config(text_config=text, vision_config=NO_VISION))


def qwen_with_experts() -> Any:
    from transformers import Qwen3_5MoeConfig, Qwen3_5MoeForConditionalGeneration

    text = QWEN | {"num_experts": 16, "num_experts_per_tok": 4}
    text |= {"moe_intermediate_size": 256, "shared_expert_intermediate_size": 256}
    config = Qwen3_5MoeConfig(text_config=text, vision_config=NO_VISION)
    return Qwen3_5MoeForConditionalGeneration(config)


@dataclass(frozen=True)
class Built:
    label: str
    network: Callable[[], Any]
    precision: str
    operators: tuple[str, ...]

    def build(self, path: Path) -> None:
        import torch

        torch.manual_seed(0)
        with tempfile.TemporaryDirectory(dir=path.parent) as source:
            self.network().save_pretrained(source)
            tokenizer(GPT2).save_pretrained(source)
            options = ["-i", source, "-c", source, "-o", str(path.parent), "-e", "cpu"]
            options += ["-p", self.precision, "--extra_options", "exclude_embeds=false"]
            options += ["hf_token=false"]
            done = subprocess.run(
                [sys.executable, from_wheel(*BUILDER), *options], capture_output=True, text=True
            )
        if done.returncode:
            raise RuntimeError(f"the model builder failed:\n{done.stderr}")
        found = {node.op_type for node in onnx.load(path, load_external_data=False).graph.node}
        if missing := set(self.operators) - found:
            raise AssertionError(f"the model builder made no {' or '.join(sorted(missing))}")

    def path(self) -> Path:
        return made(self.label, self.build)

    @functools.cached_property
    def graph(self) -> onnx.GraphProto:
        return onnx.load(self.path(), load_external_data=False).graph

    def first_state(self) -> native.Feeds:
        named = {"batch_size": 1, "past_sequence_length": 0, "kv_cache_dim": HEAD_WIDTH}

        def size(axis: Any) -> int:
            return int(axis.dim_value) or named[axis.dim_param]

        return {
            port.name: np.zeros([*map(size, port.type.tensor_type.shape.dim)], np.float32)
            for port in self.graph.input
            if port.name.startswith("past")
        }

    def recite(self, run: Run) -> None:
        """A prompt and then single tokens, which are given, so that both runtimes see the same."""
        tokens = np.random.default_rng(0).integers(VOCABULARY, size=(1, PROMPT + STEPS))
        state, start = self.first_state(), 0
        for end in range(PROMPT, PROMPT + STEPS + 1):
            positions = np.tile(np.arange(start, end), (3, 1, 1))
            feeds = {"input_ids": tokens[:, start:end], "position_ids": positions}
            _, *present = run({**feeds, "attention_mask": np.ones((1, end), np.int64), **state})
            state, start = dict(zip(state, present, strict=True)), end


LINEAR = ("LinearAttention", "CausalConvWithState", "GatedRMSNorm", "MRotaryEmbedding")
DENSE = Built("qwen35-linear-attention", qwen, "fp32", LINEAR)
MIXTURE = Built("qwen35-experts", qwen_with_experts, "fp32", (*LINEAR, "MoE"))
QUANTIZED = Built("qwen35-experts-q4", qwen_with_experts, "int4", (*LINEAR, "QMoE"))
ENTRIES = {
    DENSE.label: Entry(DENSE.path, DENSE.recite),
    MIXTURE.label: Entry(MIXTURE.path, MIXTURE.recite),
    QUANTIZED.label: Entry(
        QUANTIZED.path, QUANTIZED.recite, MIXTURE.path, group="Quantised models"
    ),
}

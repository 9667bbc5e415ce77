"""Models with com.microsoft's operators: optimised encoders, and a language model's export."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from bench import llama
from bench.zoo import Entry, Run, each, from_hub, made
from bench.zoo.decoders import tokenizer
from tools import native

MINILM, LLAMA = "sentence-transformers/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"
SENTENCES = [
    "The linnet is a small finch that sings from the tops of gorse bushes.",
    "It eats seeds.",
    "In winter the birds gather in flocks, and feed on stubble fields and salt marshes. " * 4,
]
STEPS = 12


def expect_operators(path: Path, *names: str) -> None:
    found = {node.op_type for node in onnx.load(path).graph.node}
    if missing := set(names) - found:
        raise AssertionError(f"the optimiser made no {' or '.join(sorted(missing))}")


def minilm_export() -> Path:
    return from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def optimize_minilm(path: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    model = optimize_model(str(minilm_export()), "bert", num_heads=12, hidden_size=384, opt_level=0)
    model.save_model_to_file(str(path))
    expect_operators(
        path, "Attention", "BiasGelu", "EmbedLayerNormalization", "SkipLayerNormalization"
    )


def save_minilm(path: Path) -> None:
    """As a session leaves it, with the optimisations that suit any processor."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(minilm_export(), options)
    expect_operators(path, "BiasGelu", "FusedMatMul")


def sentence_feeds() -> list[native.Feeds]:
    batches = [SENTENCES[:1], SENTENCES]
    return [dict(tokenizer(MINILM)(some, padding=True, return_tensors="np")) for some in batches]


def llama_config() -> Any:
    return json.loads(from_hub(LLAMA, "config.json").read_text())


def cache_shapes(batch: int | str, length: int | str) -> dict[str, list[Any]]:
    return llama.cache_shapes(llama_config(), batch, length)


def smollm2_weights() -> llama.Weights:
    from safetensors.torch import load_file

    weights = load_file(from_hub(LLAMA, "model.safetensors"))
    return lambda name, _: weights[f"model.{name}.weight"].float().numpy()


def smollm2(dtype: type[np.floating[Any]] = np.float32, bits: int = 0) -> llama.Llama:
    return llama.Llama(llama_config(), smollm2_weights(), dtype, bits)


def answer(run: Run) -> None:
    question = [{"role": "user", "content": "What is the capital of France?"}]
    prompt = tokenizer(LLAMA).apply_chat_template(
        question, add_generation_prompt=True, tokenize=False
    )
    ids, said = tokenizer(LLAMA).encode(prompt), []
    past = {name: np.zeros(shape, np.float32) for name, shape in cache_shapes(1, 0).items()}
    for total in range(len(ids), len(ids) + STEPS):
        feeds: native.Feeds = {
            "ids": np.array([ids]),
            "mask": np.ones((1, total), np.int64),
            **past,
        }
        logits, *present = run(feeds)
        ids, past = [int(logits[0, -1].argmax())], dict(zip(past, present, strict=True))
        said += ids
    if "Paris" not in (text := tokenizer(LLAMA).decode(said)):
        raise AssertionError(f"it said {text!r}")


def quantize_llama(path: Path) -> None:
    """As onnxruntime-genai's builder does for the CPU: blocks of 32, and 8-bit activations."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    tool = MatMulNBitsQuantizer(
        onnx.load(llama_path()), block_size=32, is_symmetric=True, accuracy_level=4
    )
    tool.process()
    onnx.save(tool.model.model, path)


def recite(run: Run) -> None:
    """Decodes a given text, so that both runtimes see the same tokens however they round."""
    past = {name: np.zeros(shape, np.float32) for name, shape in cache_shapes(1, 0).items()}
    tokens = tokenizer(LLAMA).encode("The capital of France is Paris, which lies on the Seine.")
    for total, token in enumerate(tokens, 1):
        _, *present = run({"ids": np.array([[token]]), "mask": np.ones((1, total), int), **past})
        past = dict(zip(past, present, strict=True))


def llama_path() -> Path:
    return made("smollm2", lambda path: smollm2().save(path))


ENTRIES = {
    "smollm2-q4": Entry(
        lambda: made("smollm2-q4", quantize_llama), recite, llama_path, group="Quantised models"
    ),
    "minilm-optimized": Entry(
        lambda: made("minilm-optimized", optimize_minilm), each(sentence_feeds)
    ),
    "minilm-saved-by-ort": Entry(lambda: made("minilm-saved", save_minilm), each(sentence_feeds)),
    "smollm2-group-query": Entry(llama_path, answer),
}

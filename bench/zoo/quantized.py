"""Quantised models: one from Hugging Face, and others made by ONNX Runtime's own tools.

Rounding to 8 bits turns a last-bit difference into a whole step, and later layers spread it, so two
right answers differ by about as much as each differs from the float model. Linnet must therefore be
as close to that original as ONNX Runtime is. tests/full/test_quantized.py compares each layer too.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench import models
from bench.zoo import Entry, each, from_hub, made
from tools import native

MINILM = "Xenova/all-MiniLM-L6-v2"
TEXT = (
    "A quantised model keeps its weights as small integers, with a scale that turns them back into "
    "real numbers. It takes a quarter of the memory, and its products are quicker to compute. "
)


def texts() -> Iterator[native.Feeds]:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(from_hub(MINILM, "tokenizer.json")))
    tokenizer.no_padding()
    for repeats in (1, 3):
        ids = np.array([tokenizer.encode(TEXT * repeats).ids])
        yield {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def images(seed: int = 0, count: int = 2) -> Iterator[native.Feeds]:
    rng = np.random.default_rng(seed)
    for _ in range(count):
        yield {"input": rng.standard_normal((1, 3, 224, 224), dtype=np.float32)}


def float_minilm() -> Path:
    return from_hub(MINILM, "onnx/model.onnx")


def quantize_dynamically(kind: str, path: Path) -> None:
    import onnx
    from onnxruntime import quantization

    model = onnx.load(float_minilm())
    quantization.quantize_dynamic(model, path, weight_type=quantization.QuantType[kind])


def quantize_in_blocks(level: int, path: Path) -> None:
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model = onnx.load(float_minilm())
    tool = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, accuracy_level=level)
    tool.process()
    onnx.save(tool.model.model, path)


def quantize_statically(name: str, form: str, path: Path) -> None:
    """QDQ has the tool's defaults. QOperator has uint8 activations and a scale for each filter."""
    import onnx
    from onnxruntime import quantization

    class Samples:
        def __init__(self) -> None:
            self.get_next = functools.partial(next, images(seed=1, count=4), None)

    options: dict[str, Any] = {"quant_format": quantization.QuantFormat[form]}
    if form == "QOperator":
        options |= {"activation_type": quantization.QuantType.QUInt8, "per_channel": True}
    quantization.quantize_static(onnx.load(models.path_of(name)), path, Samples(), **options)


def made_by(name: str, make: Callable[..., None], *settings: Any) -> Callable[[], Path]:
    return lambda: made(name, functools.partial(make, *settings))


GROUP = "Quantised models"
ENTRIES = {
    "minilm-quantized": Entry(
        lambda: from_hub(MINILM, "onnx/model_quantized.onnx"), each(texts), float_minilm
    ),
    "minilm-int8": Entry(
        made_by("minilm-int8", quantize_dynamically, "QInt8"), each(texts), float_minilm
    ),
    "minilm-uint8": Entry(
        made_by("minilm-uint8", quantize_dynamically, "QUInt8"), each(texts), float_minilm
    ),
    "minilm-q4": Entry(made_by("minilm-q4", quantize_in_blocks, 0), each(texts)),
    "minilm-q4-int8": Entry(
        made_by("minilm-q4-int8", quantize_in_blocks, 4), each(texts), float_minilm
    ),
}

for network in ("resnet50", "mobilenet_v2"):
    for style in ("QDQ", "QOperator"):
        label = f"{network}-{style.lower()}"
        ENTRIES[label] = Entry(
            made_by(label, quantize_statically, network, style),
            each(images),
            functools.partial(models.path_of, network),
        )

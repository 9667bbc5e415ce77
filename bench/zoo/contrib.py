"""Models that ONNX Runtime's quantisers and skl2onnx give rarer operators of com.microsoft."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bench.zoo import Entry, classical, each, made, optimized, quantized
from tools.native import Array, Feeds


def optimize_and_quantize(path: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    source = optimized.ENTRIES["minilm-optimized"].path()
    quantize_dynamic(source, path, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})
    optimized.expect_operators(path, "QAttention", "QEmbedLayerNormalization")


def quantize_to_nf4(path: Path) -> None:
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

    tool = MatMulBnb4Quantizer(onnx.load(quantized.float_minilm()), MatMulBnb4Quantizer.NF4, 64)
    tool.process()
    onnx.save(tool.model.model, path)
    optimized.expect_operators(path, "MatMulBnb4")


def tokens(count: int) -> list[Feeds]:
    ids = np.random.default_rng(0).integers(1000, 30000, (1, count))
    return [{"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}]


def digits(dtype: type) -> tuple[Array, Array]:
    """With a little noise, so that no two distances tie."""
    columns, labels = classical.digits()
    noise = np.random.default_rng(0).random(columns["x"].shape)
    return (columns["x"] + noise).astype(dtype), labels


def nearest_neighbours(x: Array, labels: Array) -> Any:
    from sklearn.neighbors import KNeighborsClassifier

    return KNeighborsClassifier().fit(x, labels)


def gaussian_process(x: Array, labels: Array) -> Any:
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    return GaussianProcessRegressor(kernels.RBF(30), alpha=0.1, optimizer=None).fit(x, labels)


def with_distances(
    name: str, train: Callable[[Array, Array], Any], dtype: type
) -> dict[str, Entry]:
    """Trained on three rows in four, and asked about the others, one by one and all at once."""

    def export(path: Path) -> None:
        from skl2onnx import to_onnx

        x, labels = digits(dtype)
        seen = np.arange(len(x)) % 4 != 0
        model = train(x[seen], labels[seen])
        onnx.save(to_onnx(model, x[:1], options={id(model): {"optim": "cdist"}}), path)
        optimized.expect_operators(path, "CDist")

    def calls(rows: int) -> list[Feeds]:
        unseen = np.ascontiguousarray(digits(dtype)[0][::4])
        return [{"X": unseen[at : at + rows]} for at in range(0, 200, rows)]

    path = functools.partial(made, name, export)
    return {
        f"{name}-{label}": Entry(path, each(functools.partial(calls, rows)), group=classical.GROUP)
        for label, rows in (("row", 1), ("batch", 450))
    }


GROUP = quantized.GROUP
BNB4 = quantized.made_by("minilm-bnb4", quantize_to_nf4)
ENTRIES = {
    "minilm-optimized-int8": Entry(
        quantized.made_by("minilm-optimized-int8", optimize_and_quantize),
        each(quantized.texts),
        quantized.float_minilm,
    ),
    "minilm-bnb4": Entry(BNB4, each(lambda: tokens(128))),
    "minilm-bnb4-token": Entry(BNB4, each(lambda: tokens(1))),
    **with_distances("sklearn-neighbours", nearest_neighbours, np.float32),
    **with_distances("sklearn-gaussian", gaussian_process, np.float64),
}

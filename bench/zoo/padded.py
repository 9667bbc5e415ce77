"""A reranker, a classifier and an embedder, on batches of 16 texts that are half padding."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import numpy as np

from bench import models
from bench.zoo import Entry, distance, each, made
from bench.zoo.decoders import tokenizer
from bench.zoo.optimized import MINILM, minilm_export
from tools import native

GROUP = "Padded batches"
REPOSITORIES = {
    "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "classifier": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "embedder": MINILM,
}
BATCH, LENGTH = 16, 128
PASSAGE = (
    "The linnet is a small finch that sings from the tops of gorse bushes. In winter the birds "
    "gather in flocks, and feed on stubble fields and salt marshes, which is a joy to watch. "
) * 8


def feeds_of(repository: str) -> dict[str, native.Array]:
    """Lengths are spread evenly from 8 to 120."""
    lengths = np.random.default_rng(0).permutation(np.linspace(8, 120, BATCH).astype(int))
    encode = tokenizer(repository)
    texts = [encode(PASSAGE[7 * i :], truncation=True, max_length=n) for i, n in enumerate(lengths)]
    batch = encode.pad(texts, padding="max_length", max_length=LENGTH, return_tensors="np")
    takes_types = "distilbert" not in repository
    return {name: x for name, x in batch.items() if takes_types or name != "token_type_ids"}


def network(task: str, names: list[str]) -> Any:
    import torch
    import transformers

    pools = task == "embedder"
    loader = transformers.AutoModel if pools else transformers.AutoModelForSequenceClassification

    class Network(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.inner = loader.from_pretrained(REPOSITORIES[task])

        def forward(self, *inputs: Any) -> Any:
            given = dict(zip(names, inputs, strict=True))
            result = self.inner(**given)[0]
            if not pools:
                return result
            mask = given["attention_mask"].unsqueeze(-1).expand(result.size()).to(result.dtype)
            mean = (result * mask).sum(1) / mask.sum(1).clamp(min=1e-9)
            return torch.nn.functional.normalize(mean)

    return Network().eval()


def export(task: str, exporter: str, path: Path) -> None:
    import torch

    example = {name: x[:2, :16] for name, x in feeds_of(REPOSITORIES[task]).items()}
    axes = {0: "batch", 1: "sequence"}
    options: dict[str, Any] = (
        {"opset_version": models.newest_opset(), "dynamic_shapes": ((axes,) * len(example),)}
        if exporter == "dynamo"
        else {"opset_version": 17, "dynamic_axes": dict.fromkeys(example, axes)}
    )
    torch.onnx.export(
        network(task, list(example)),
        tuple(map(torch.from_numpy, example.values())),
        str(path),
        input_names=list(example),
        output_names=["output"],
        dynamo=exporter == "dynamo",
        verbose=False,
        **options,
    )


def optimize(task: str, path: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    exported = str(path_of(task, "torchscript"))
    optimize_model(exported, "bert", opt_level=0).save_model_to_file(str(path))


def path_of(task: str, maker: str) -> Path:
    if maker == "optimized":
        return made(f"{task}-{maker}", functools.partial(optimize, task))
    return made(f"{task}-{maker}", functools.partial(export, task, maker))


def entry(task: str, maker: str) -> Entry:
    path = functools.partial(path_of, task, maker)
    return Entry(path, each(lambda: [feeds_of(REPOSITORIES[task])]))


def error_of_tokens(got: list[Any], expected: list[Any]) -> float:
    """With the option, the rows of padding are zeros."""
    return distance(got[0], expected[0] * feeds_of(MINILM)["attention_mask"][..., None].astype("f"))


ENTRIES = {
    f"{task}-{maker}": entry(task, maker)
    for task in REPOSITORIES
    for maker in (*models.EXPORTERS, "optimized")
}
ENTRIES["minilm-zero-padding"] = Entry(
    minilm_export,
    each(lambda: [feeds_of(MINILM)]),
    error=error_of_tokens,
    options={"cpu.skip_padding": "always"},
)

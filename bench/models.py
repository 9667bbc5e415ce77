"""Exports the benchmark models, with seeded random weights, from both of PyTorch's exporters."""

from __future__ import annotations

import argparse
import logging
import shutil
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

CACHE = Path(__file__).resolve().parent.parent / ".cache" / "models"
EXPORTERS = ("torchscript", "dynamo")
TORCHSCRIPT_OPSET = 17
VOCABULARY = 30522

Feeds = dict[str, npt.NDArray[Any]]


@dataclass(frozen=True)
class Model:
    """How to build a network, and the shape of one sample (none for text)."""

    build: Callable[[], Any]
    sample: tuple[int, ...] | None


def vision(name: str) -> Model:
    def build() -> Any:
        import torchvision

        return calibrate(torchvision.models.get_model(name, weights=None))

    return Model(build, (3, 224, 224))


def calibrate(net: Any) -> Any:
    """Gives batch norms real statistics and no layer all zeros, so that errors reach the output."""
    import torch

    for layer in net.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.2, 0.6)
            torch.nn.init.normal_(layer.bias, 0.3, 0.2)
        elif isinstance(layer, torch.nn.Linear) and not layer.weight.any():
            layer.reset_parameters()
    with torch.no_grad():
        net.train()(torch.randn(4, 3, 224, 224))
    return net


def encoder(layers: int, width: int) -> Model:
    def build() -> Any:
        import torch
        import transformers

        config = transformers.BertConfig(
            vocab_size=VOCABULARY,
            hidden_size=width,
            num_hidden_layers=layers,
            num_attention_heads=12,
            intermediate_size=4 * width,
        )

        class Encoder(torch.nn.Module):  # type: ignore[misc]
            def __init__(self) -> None:
                super().__init__()
                self.bert = transformers.BertModel(config, add_pooling_layer=False)

            def forward(self, input_ids: Any, attention_mask: Any, token_type_ids: Any) -> Any:
                return self.bert(
                    input_ids=input_ids,
                    attention_mask=attention_mask,
                    token_type_ids=token_type_ids,
                ).last_hidden_state

        net = Encoder()
        # Fresh biases are all equal, and exporters would merge or drop them.
        with torch.no_grad():
            for parameter in net.parameters():
                if parameter.dim() == 1:
                    parameter += 0.05 * torch.randn_like(parameter)
        return net

    return Model(build, None)


def mlp() -> Model:
    def build() -> Any:
        from torch import nn

        return nn.Sequential(
            nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 4)
        )

    return Model(build, (32,))


BENCHMARK = {
    "mobilenet_v2": vision("mobilenet_v2"),
    "resnet50": vision("resnet50"),
    "minilm": encoder(6, 384),
    "bert_base": encoder(12, 768),
    "mlp": mlp(),
}


REAL = [name for name in BENCHMARK if name != "mlp"]
# Other kinds of convolution, activation and attention, one small model of each.
FAMILIES = """alexnet convnext_tiny densenet121 efficientnet_b0 efficientnet_v2_s googlenet maxvit_t
mnasnet1_0 mobilenet_v3_large regnet_x_800mf regnet_y_400mf resnet18 resnext50_32x4d
shufflenet_v2_x1_0 squeezenet1_1 swin_t vgg11_bn""".split()  # noqa: SIM905


def describe(name: str) -> Model:
    """A benchmark model, or else any torchvision classifier."""
    return BENCHMARK.get(name) or vision(name)


def feeds(name: str, batch: int = 1, length: int = 128, padded: bool = False) -> Feeds:
    """Seeded inputs. With `padded`, each text ends in a stretch that the mask hides."""
    rng = np.random.default_rng(batch * 1000 + length)
    sample = describe(name).sample
    if sample is not None:
        return {"input": rng.standard_normal((batch, *sample), dtype=np.float32)}
    used = rng.integers(1, length + 1, (batch, 1)) if padded else np.full((batch, 1), length)
    return {
        "input_ids": rng.integers(0, VOCABULARY, (batch, length)),
        "attention_mask": (np.arange(length) < used).astype(np.int64),
        "token_type_ids": rng.integers(0, 2, (batch, length)),
    }


def newest_opset() -> int:
    """The newest opset that the dynamo exporter writes operators for."""
    from torch.onnx import _constants

    return int(_constants.ONNX_MAX_OPSET)


def export(name: str, exporter: str, path: Path) -> None:
    import torch

    torch.manual_seed(0)
    net = describe(name).build().eval()
    example = feeds(name, batch=2, length=16, padded=True)
    axes = {0: "batch"} if describe(name).sample else {0: "batch", 1: "sequence"}
    options: dict[str, Any]
    if exporter == "dynamo":
        options = {"opset_version": newest_opset(), "dynamic_shapes": [axes] * len(example)}
    else:
        options = {
            "opset_version": TORCHSCRIPT_OPSET,
            "dynamic_axes": dict.fromkeys([*example, "output"], axes),
        }
    torch.onnx.export(
        net,
        tuple(torch.from_numpy(array) for array in example.values()),
        str(path),
        input_names=list(example),
        output_names=["output"],
        dynamo=exporter == "dynamo",
        verbose=False,
        **options,
    )


def path_of(name: str, exporter: str = "torchscript") -> Path:
    """The exported file, made on first use."""
    folder = CACHE / f"{name}-{exporter}"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        logging.disable(logging.WARNING)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            export(name, exporter, partial / "model.onnx")
        partial.rename(folder)
    return folder / "model.onnx"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(BENCHMARK))
    for name in parser.parse_args().names:
        for exporter in EXPORTERS:
            print(path_of(name, exporter), flush=True)


if __name__ == "__main__":
    main()

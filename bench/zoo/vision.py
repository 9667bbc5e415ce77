"""A classifier and two detectors, exported from PyTorch, on scikit-learn's two photographs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.models import calibrate
from bench.zoo import Entry, Run, each, made
from tools import native


def photograph(name: str, width: int, height: int) -> native.Array:
    from PIL import Image
    from sklearn.datasets import load_sample_image

    image = Image.fromarray(load_sample_image(f"{name}.jpg")).resize((width, height))
    return np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1


def photographs(*sizes: tuple[int, int]) -> Iterator[native.Feeds]:
    for name, size in zip(("china", "flower"), sizes, strict=True):
        yield {"image": photograph(name, *size)}


def export(
    module: Any, forward: Callable[..., Any], example: native.Feeds, path: Path, **options: Any
) -> None:
    """Traces `forward`, which uses the weights of `module`."""
    import torch

    class Traced(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.inner = module

        def forward(self, *inputs: Any) -> Any:
            return forward(*inputs)

    inputs = tuple(torch.from_numpy(np.array(array)) for array in example.values())
    settings = {"dynamo": False, "opset_version": 17, "input_names": list(example), **options}
    with torch.no_grad():
        torch.onnx.export(Traced().eval(), inputs, str(path), **settings)


def export_vit(path: Path) -> None:
    from transformers import ViTForImageClassification

    net = ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    example = {"image": photograph("china", 224, 224)}
    export(net, lambda x: net(x).logits, example, path, dynamic_axes={"image": {0: "batch"}})


def export_detr(path: Path) -> None:
    from transformers import DetrForObjectDetection

    net = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")

    def forward(image: Any) -> Any:
        found = net(image)
        return found.logits, found.pred_boxes

    axes = {"image": {0: "batch", 2: "height", 3: "width"}}
    export(net, forward, {"image": photograph("china", 320, 256)}, path, dynamic_axes=axes)


def export_yolo(path: Path) -> None:
    """Seeded weights: split bottlenecks, a pooling pyramid, two heads and NMS."""
    import torch
    import torchvision
    from torch import nn

    def conv(inputs: int, outputs: int, size: int = 1, stride: int = 1) -> Any:
        layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.SiLU())

    class Stage(nn.Module):  # type: ignore[misc]
        def __init__(self, inputs: int, width: int, stride: int = 2) -> None:
            super().__init__()
            half = width // 2
            self.enter, self.leave = conv(inputs, width, 3, stride), conv(3 * half, width)
            self.middle = nn.Sequential(conv(half, half, 3), conv(half, half, 3))

        def forward(self, x: Any) -> Any:
            a, b = self.enter(x).chunk(2, 1)
            return self.leave(torch.cat([a, b, b + self.middle(b)], 1))

    class Detector(nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.fine = nn.Sequential(conv(3, 16, 3, 2), Stage(16, 32), Stage(32, 64))
            self.coarse, self.pyramid, self.neck = Stage(64, 128), conv(384, 128), Stage(192, 64, 1)
            heads = [nn.Sequential(conv(n, 64, 3), nn.Conv2d(64, 64 + 20, 1)) for n in (64, 128)]
            self.heads = nn.ModuleList(heads)

        def decode(self, y: Any, stride: int) -> Any:
            axes = torch.meshgrid(torch.arange(y.shape[2]), torch.arange(y.shape[3]), indexing="ij")
            centres = torch.stack(axes[::-1]).flatten(1).float() + 0.5
            bins, classes = y[0].flatten(1).split([64, 20])
            sides = (bins.view(4, 16, -1).softmax(1) * torch.arange(16.0)[:, None]).sum(1)
            boxes = torch.cat([centres - sides[:2], centres + sides[2:]]) * stride
            return torch.cat([boxes, classes.sigmoid()]).T

        def forward(self, image: Any) -> Any:
            fine = self.fine(image)
            pools = [self.coarse(fine)]
            for _ in range(2):
                pools.append(nn.functional.max_pool2d(pools[-1], 5, 1, 2))
            coarse = self.pyramid(torch.cat(pools, 1))
            fine = self.neck(torch.cat([nn.functional.interpolate(coarse, None, 2.0), fine], 1))
            levels = zip(self.heads, (fine, coarse), (8, 16), strict=True)
            return torch.cat([self.decode(head(x), stride) for head, x, stride in levels])

    def forward(image: Any, threshold: Any) -> Any:
        rows = net(image)
        scores, labels = rows[:, 4:].max(1)
        keep = scores > threshold
        boxes, scores, labels = rows[keep, :4], scores[keep], labels[keep]
        best = torchvision.ops.nms(boxes + 4096 * labels[:, None], scores, 0.5)[:20]
        return boxes[best], scores[best], labels[best]

    torch.manual_seed(0)
    net = calibrate(Detector())
    example = {"image": photograph("china", 320, 320), "threshold": np.float32(0.5)}
    export(net, forward, example, path, dynamic_axes={"image": {2: "height", 3: "width"}})


def detect(run: Run) -> None:
    for name, threshold in [("china", 0.6), ("flower", 0.6), ("flower", 1.0)]:
        feeds = {"image": photograph(name, 640, 480), "threshold": np.array(threshold, np.float32)}
        boxes, _, _ = run(feeds)
        if (len(boxes) == 0) != (threshold == 1):
            raise AssertionError(f"{len(boxes)} boxes score above {threshold}")


ENTRIES = {
    "vit": Entry(
        functools.partial(made, "vit", export_vit),
        each(lambda: photographs((224, 224), (224, 224))),
    ),
    "detr": Entry(
        functools.partial(made, "detr", export_detr),
        each(lambda: photographs((640, 427), (400, 300))),
    ),
    "yolo": Entry(functools.partial(made, "yolo", export_yolo), detect),
}

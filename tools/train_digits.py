"""Trains examples/digits.onnx, the classifier that `make demo` runs when there is no network.

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine
Learning Repository, CC BY 4.0), as scikit-learn ships it: 1,797 images of 8 x 8.
"""

from __future__ import annotations

from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import nn

TARGET = Path(__file__).resolve().parent.parent / "examples" / "digits.onnx"
HELD_OUT = 300


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    images = torch.tensor(digits.images / 16, dtype=torch.float32)[order, None]
    labels = torch.tensor(digits.target)[order]
    net = nn.Sequential(
        *(nn.Conv2d(1, 12, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(12, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(64, 10)),
    )
    optimiser = torch.optim.Adam(net.parameters(), 0.005)
    for _ in range(3000):
        batch = torch.randint(HELD_OUT, len(labels), (64,))
        shifted = images[batch].roll(int(torch.randint(-1, 2, ())), dims=3)
        optimiser.zero_grad()
        noisy = shifted + 0.15 * torch.randn_like(shifted)
        nn.functional.cross_entropy(net(noisy), labels[batch]).backward()
        optimiser.step()
    right = net(images[:HELD_OUT]).argmax(1) == labels[:HELD_OUT]
    print(f"{int(right.sum())} of {HELD_OUT} held-out images are classified correctly")
    torch.onnx.export(
        nn.Sequential(net, nn.Softmax(1)).eval(),
        (images[:1],),
        str(TARGET),
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()

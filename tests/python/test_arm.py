"""The NEON kernels, cross-compiled and run under QEMU, with and without dot products."""

import json
import shutil
import subprocess

import numpy as np
import onnx
import pytest

from tests import models
from tests.python.quantize.support import trained
from tests.support import Graph, assert_close, assert_like_plain
from tools import native

COMMAND = native.BUILD / "arm/linnet"
pytestmark = [
    pytest.mark.release_only,
    pytest.mark.skipif(
        not COMMAND.exists() or not shutil.which("qemu-aarch64"),
        reason="needs the AArch64 build and qemu-user, which make test provides",
    ),
]


def on_arm(model, feeds, folder, processor="max"):
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "feeds.npz", **feeds)
    qemu = ["qemu-aarch64", "-cpu", processor, "-L", "/usr/aarch64-linux-gnu", COMMAND]
    line = [*qemu, "run", "model.onnx", "-i", "feeds.npz", "-o", "out", "--threads", "2", "--json"]
    assert json.loads(subprocess.check_output(line, cwd=folder))["device"] == "cpu (neon)"
    return [np.load(folder / f"out/{port.name}.npy") for port in model.graph.output]


@pytest.mark.parametrize("make", [models.convolutional, models.transformer, models.control_flow])
def test_whole_models(make, tmp_path):
    model = make()
    dims = [d.dim_value or 2 for d in model.graph.input[0].type.tensor_type.shape.dim]
    feeds = {model.graph.input[0].name: Graph().random(*dims, scale=5)}
    assert_like_plain(on_arm(model, feeds, tmp_path), model, feeds, 3e-5)


def test_float_kernels_on_awkward_sizes(tmp_path):
    g, outputs = Graph(opset=20), []
    for m, k, n in [(1, 70, 133), (5, 3, 1), (7, 400, 18), (13, 17, 43), (20, 9, 16)]:
        y = g.MatMul(g.input(m, k), g.weights(n, k).T.copy())
        outputs += [y, g.Softmax(y), g.Gelu(y), g.ReduceMax(y, [0]), g.Transpose(y)]
    for channels, groups, kernel, stride in [
        (7, 7, 5, 2),
        (18, 1, 3, 2),
        (24, 3, 3, 1),
        (35, 1, 3, 1),
    ]:
        weights = g.weights(channels, channels // groups, kernel, kernel)
        y = g.Conv(
            g.input(1, channels, 13, 14), weights, group=groups, strides=[stride] * 2, pads=[1] * 4
        )
        outputs += [g.AveragePool(g.Relu(y), kernel_shape=[2, 2])]
    odd = g.given(np.float32([np.nan, np.inf, -np.inf, 0, 1e-40, -3, 88]))
    outputs += [g.Relu(odd), g.Max(odd, 1.0), g.Sigmoid(odd), g.Tanh(odd), g.Sqrt(odd)]
    model, feeds = g.model(*outputs), g.feeds()
    assert_like_plain(on_arm(model, feeds, tmp_path), model, feeds, 3e-5)


@pytest.mark.parametrize("processor", ["max", "cortex-a53"])
def test_integer_products_are_exact(processor, tmp_path):
    g, outputs, expected = Graph(), [], []
    for (m, k, n), spread in zip(
        [(1, 70, 33), (7, 3, 1), (9, 1093, 20), (13, 64, 17)], [500, 3, 30, 90], strict=True
    ):
        a, b = trained(g, np.uint8, 500, m, k), trained(g, np.int8, spread, k, n)
        outputs.append(g.MatMulInteger(g.given(a), b, np.uint8(3), np.int8(-9)))
        expected.append((a.astype(np.int32) - 3) @ (b.astype(np.int32) + 9))
    assert_close(on_arm(g.model(*outputs), g.feeds(), tmp_path, processor), expected)

"""The NEON kernels, cross-compiled and run under QEMU, with and without dot products and i8mm."""

import json
import shutil
import subprocess

import numpy as np
import onnx
import pytest

from tests import models
from tests.python.quantize.support import codes, nbits, trained
from tests.support import Graph, assert_close, assert_like_plain
from tools import native

COMMAND = native.BUILD / "arm/linnet"
# With i8mm, with dot products alone, and with neither.
PROCESSORS = ["max", "neoverse-n1", "cortex-a53"]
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
    outputs.append(g.Conv(g.input(1, 33, 150), g.weights(35, 33, 7), pads=[3, 3]))
    odd = g.given(np.float32([np.nan, np.inf, -np.inf, 0, 1e-40, -3, 88]))
    outputs += [g.Relu(odd), g.Max(odd, 1.0), g.Sigmoid(odd), g.Tanh(odd), g.Sqrt(odd)]
    model, feeds = g.model(*outputs), g.feeds()
    assert_like_plain(on_arm(model, feeds, tmp_path), model, feeds, 3e-5)


@pytest.mark.parametrize("processor", PROCESSORS)
def test_integer_products_are_exact(processor, tmp_path):
    g, outputs, expected = Graph(), [], []
    for (m, k, n), spread in zip(
        [(1, 70, 33), (7, 3, 1), (9, 1093, 20), (13, 64, 17)], [500, 3, 30, 90], strict=True
    ):
        a, b = trained(g, np.uint8, 500, m, k), trained(g, np.int8, spread, k, n)
        outputs.append(g.MatMulInteger(g.given(a), b, np.uint8(3), np.int8(-9)))
        expected.append((a.astype(np.int32) - 3) @ (b.astype(np.int32) + 9))
    assert_close(on_arm(g.model(*outputs), g.feeds(), tmp_path, processor), expected)


@pytest.mark.parametrize("processor", PROCESSORS)
def test_blocks_of_rounded_rows(processor, tmp_path):
    """The rows are exact in bytes already, so rounding them changes nothing."""
    g, outputs, expected = Graph(), [], []
    for bits, m, k, n, block, zeros, exact_in in [
        (4, 1, 96, 37, 32, "none", np.float16),
        (4, 13, 200, 19, 64, "packed", np.float32),
        (8, 1, 64, 16, 16, "packed", np.float32),
        (8, 9, 96, 33, 32, "none", np.float16),
    ]:
        x = np.float32(codes(g, np.int8, m, k).clip(-127))
        x[:, ::16] = 127
        y, w = nbits(g, g.given(x), k, n, bits, block, zeros, "", exact_in, accuracy_level=4)
        outputs.append(y)
        expected.append(np.float32(x @ w))
    model, feeds = g.model(*outputs), g.feeds()
    assert_close(on_arm(model, feeds, tmp_path, processor), expected, 3e-5, (model, feeds))


def test_float16_weights(tmp_path):
    g = Graph()
    outputs = [
        g.MatMul(g.input(m, 300, dtype=np.float16), np.float16(g.weights(277, 300).T))
        for m in (1, 9)
    ]
    model, feeds = g.model(*outputs), g.feeds()
    assert_like_plain(on_arm(model, feeds, tmp_path), model, feeds, 2e-3)

"""Full-size models from both of PyTorch's exporters, and a published one, against ONNX Runtime."""

import functools
import subprocess
from collections import Counter

import onnx
import onnxruntime
import pytest

from bench import models
from tests.support import ISAS, assert_close, session
from tools import native

TOLERANCE = 1e-4
TEXT_SIZES = [(1, 128, False), (1, 1, False), (3, 37, True), (8, 16, True), (2, 200, True)]
OTHER_FAMILIES = """
    convnext_tiny densenet121 efficientnet_b0 googlenet mobilenet_v3_small regnet_y_400mf
    resnext50_32x4d shufflenet_v2_x1_0 squeezenet1_1 swin_t vit_b_32
"""


@functools.cache
def cases(name, path):
    sizes = [(1,), (3,)] if models.describe(name).sample else TEXT_SIZES
    peer = onnxruntime.InferenceSession(path)
    return [(feeds, peer.run(None, feeds)[0]) for feeds in (models.feeds(name, *s) for s in sizes)]


def assert_agrees(name, path, isa=None):
    ours = session(path, isa)
    errors = [native.relative_error(ours.run(x)[0], y) for x, y in cases(name, path)]
    print(f"{path.parent.name} on {ours.device}: {max(errors):.1e}")
    assert all(error <= TOLERANCE for error in errors), errors


def assert_encoder_is_fused(path, layers):
    kernels = Counter(session(path).kernels(models.feeds("minilm", 2, 100)))
    assert kernels["Attention (fused)"] == kernels["MatMul+Add+Gelu"] == layers
    assert kernels["MatMul+Add+Add"] == kernels["LayerNormalization"] - 1 == 2 * layers
    assert not kernels["Transpose"]


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("exporter", models.EXPORTERS)
@pytest.mark.parametrize("name", models.BENCHMARK)
def test_benchmark_models(name, exporter, isa):
    assert_agrees(name, models.path_of(name, exporter), isa)


@pytest.mark.parametrize("name", models.BENCHMARK)
def test_each_element_of_a_benchmark_model(name):
    path = models.path_of(name)
    feeds, expected = cases(name, path)[0]
    # The plain kernels would take minutes to measure the terms.
    assert_close(session(path).run(feeds), [expected], 3e-5, (onnx.load(path), feeds), session)


@pytest.mark.parametrize("exporter", models.EXPORTERS)
def test_fusions_fire(exporter):
    assert_encoder_is_fused(models.path_of("bert_base", exporter), 12)
    for name, convolutions in [("resnet50", 53), ("mobilenet_v2", 52)]:
        kernels = session(models.path_of(name, exporter)).kernels(models.feeds(name))
        # A depthwise block is one step with two convolutions.
        assert sum(kernel.count("Conv") for kernel in kernels) == convolutions
        assert sum(not kernel.startswith("Conv") for kernel in kernels) <= 4


@pytest.mark.parametrize("exporter", models.EXPORTERS)
@pytest.mark.parametrize("name", OTHER_FAMILIES.split())
def test_other_families(name, exporter):
    assert_agrees(name, models.path_of(name, exporter))


def test_the_demo_and_its_published_model():
    done = subprocess.run(
        [native.ROOT / "tools/demo.sh"], check=True, capture_output=True, text=True
    )
    if "no network" in done.stdout:
        pytest.skip("Hugging Face cannot be reached")
    assert "finch" in done.stdout.partition("Closest to")[2].splitlines()[1]
    path = native.ROOT / ".cache/downloads/all-MiniLM-L6-v2/model.onnx"
    assert_agrees("minilm", path)
    assert_encoder_is_fused(path, 6)

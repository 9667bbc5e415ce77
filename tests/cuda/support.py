"""The CUDA tests run on the stand-ins, or on the machine's GPU if LINNET_GPU is 1.

The stand-ins are loaded into the process, so these tests have a pytest run of their own.
"""

import ctypes
import functools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from tests.support import BUILD, Graph, assert_close, session
from tools import gpu, native

ON_GPU = os.environ.get("LINNET_GPU") == "1"
STANDIN = native.ROOT / os.environ.get("LINNET_STANDIN", "build/cuda/standin")
STANDIN_FILES = ("libcuda.so.1", "libcublasLt.so.13", "libcudnn.so.9")
PROVIDER = BUILD / "providers/liblinnet_cuda.so"
PRODUCTS = "Conv", "ConvTranspose", "Gemm", "MatMul", "MatMulNBits"
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)

standin_only = pytest.mark.skipif(ON_GPU, reason="it needs the stand-in driver")
gpu_only = pytest.mark.skipif(not ON_GPU, reason="it needs a GPU: see docs/cuda.md")
either_kernels = pytest.mark.parametrize("kernels", ["own", "libraries"])


def toolkit_library(name):
    found = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")).glob(f"lib*/{name}")
    return next(map(str, found), None)


def apart(function, *arguments):
    """Calls it in a new process, as PyTorch cannot be loaded beside the stand-ins."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def driver():
    return ctypes.CDLL("libcuda.so.1" if ON_GPU else str(STANDIN / "libcuda.so.1"))


def count(name):
    """Calls of a function or a kernel so far. driver.cpp lists what else it counts."""
    return driver().standin_count(name.encode())


def counts_during(action, *names):
    before = [count(name) for name in names]
    action()
    return tuple(count(name) - earlier for name, earlier in zip(names, before, strict=True))


@functools.cache
def shared_env():
    return gpu.Env(BUILD)


def on_gpu(model, env=None, **options):
    """By default with no CPU to fall back on."""
    source = model if isinstance(model, Path) else model.SerializeToString()
    return gpu.Session(env or (shared_env() if ON_GPU else gpu.Env(BUILD)), source, **options)


def check(g, *outputs, sizes=({},), tolerance=2e-5, **options):
    """Holds the GPU to the CPU's plain kernels, and a replay to the first run. Gives the steps.

    Unless `kernels` is given, products are checked with the libraries too."""
    if "kernels" not in options and any(n.op_type in PRODUCTS for n in g.nodes):
        check(g, *outputs, sizes=sizes, tolerance=tolerance, kernels="libraries", **options)
    model = g.model(*outputs)
    ours, reference = on_gpu(model, **options), session(model, plain=True)
    for some in sizes:
        feeds = g.feeds(**some)
        first = ours.run(feeds)
        assert_close(first, reference.run(feeds), tolerance, (model, feeds))
        assert_close(ours.run(feeds), first, 0)
    return ours.kernels(feeds)


class Case:
    """A model, with inputs and the CPU's outputs for any sizes."""

    def __init__(self, network):
        self.g = Graph()
        self.model = self.g.model(*network(self.g))
        self.reference = session(self.model)

    def sample(self, b=1, h=6, s=4):
        feeds = self.g.feeds(b=b, h=h, s=s)
        return feeds, self.reference.run(feeds)

    def judge(self, got, feeds, expected):
        assert_close(got, expected, 2e-5, (self.model, feeds))

    def check(self, ours, **sizes):
        feeds, expected = self.sample(**sizes)
        self.judge(ours.run(feeds), feeds, expected)

    def bound(self, ours, memory, addresses=(0, 0)):
        """A function that runs on tensors in this memory, and checks the result."""
        feeds, expected = self.sample()
        inputs = {name: memory.copy_of(x, addresses[0]) for name, x in feeds.items()}
        outputs = [memory.like(y, addresses[1]) for y in expected]
        run = ours.bind(inputs, outputs)

        def run_and_check():
            blank = [np.zeros_like(y) for y in expected]
            for y, zeros in zip(outputs, blank, strict=True):
                gpu.call(ours.library, "tensor_copy", y, gpu.wrap(ours.library, zeros))
            run()
            self.judge([gpu.read(ours.library, y) for y in outputs], feeds, expected)

        return run, run_and_check


def block(g, x, width, heads, mask=None):
    """A transformer layer, written out as exporters do."""

    def dense(v, inner, outer):
        return g.Add(g.MatMul(v, g.weights(outer, inner).T), g.random(outer, scale=0.1))

    def split(order):
        shaped = g.Reshape(dense(x, width, width), [0, 0, heads, width // heads])
        return g.Transpose(shaped, perm=order)

    def norm(v):
        return g.LayerNormalization(v, 1 + g.random(width, scale=0.1), g.random(width, scale=0.1))

    scores = g.Mul(g.MatMul(split([0, 2, 1, 3]), split([0, 2, 3, 1])), (width // heads) ** -0.5)
    weights = g.Softmax(g.Add(scores, mask) if mask else scores)
    mixed = g.Transpose(g.MatMul(weights, split([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    merged = g.Reshape(mixed, g.Concat(g.size(x, 0), g.size(x, 1), [width], axis=0))
    y = norm(g.Add(dense(merged, width, width), x))
    wide = dense(y, width, 2 * width)
    gelu = g.Mul(g.Mul(wide, g.Add(g.Erf(g.Div(wide, 2**0.5)), 1.0)), 0.5)
    return norm(g.Add(dense(gelu, 2 * width, width), y))


def encoder(g, width=32, heads=2):
    """Its inputs are token numbers and a mask, both [b, s]."""
    tokens, kept = g.input("b", "s", dtype=np.int64), g.input("b", "s", dtype=np.int64)
    places = g.Range(0, g.Gather(g.Shape(tokens), 1), 1)
    x = g.Add(g.Gather(g.random(20, width), tokens), g.Gather(g.random(80, width), places))
    mask = g.Where(g.Cast(g.Unsqueeze(kept, [1, 2]), to=9), 0.0, -1e4)
    return block(g, block(g, x, width, heads, mask), width, heads, mask)


def classifier(g):
    """Its input is [b, 3, h, 12]."""

    def conv(x, channels, filters, size, group=1, **window):
        weights = g.weights(filters, channels // group, size, size)
        y = g.Conv(x, weights, pads=[size // 2] * 4, group=group, **window)
        statistics = (
            g.random(filters),
            g.random(filters),
            g.random(filters),
            1 + g.rng.random(filters, np.float32),
        )
        return g.BatchNormalization(y, *statistics)

    x = g.Relu(conv(g.input("b", 3, "h", 12), 3, 8, 5, strides=[2, 2]))
    x = g.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4)
    x = g.Relu(g.Add(conv(g.Relu(conv(x, 8, 4, 1)), 4, 8, 3), x))
    wide = g.Clip(conv(x, 8, 16, 1), 0.0, 6.0)
    x = g.Add(conv(g.Clip(conv(wide, 16, 16, 3, group=16), 0.0, 6.0), 16, 8, 1), x)
    return g.Gemm(g.Flatten(g.GlobalAveragePool(x)), g.weights(5, 8), g.random(5), transB=1)

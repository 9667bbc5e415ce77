"""Our own GEMM: each tile, split-K, padded channels, and when a library is used instead."""

import re

import numpy as np
import pytest

from tests.cuda import support
from tests.cuda.support import BFLOAT16, check, count, on_gpu, standin_only
from tests.support import Graph
from tools import native

ARGS = (native.ROOT / "providers/cuda/kernels/args.h").read_text()
TILES = ["x".join(sizes) for sizes in re.findall(r"F\(X, format, (\d+), (\d+),", ARGS)]
FORMATS = {
    "float": (np.float32, {}, 2e-5),
    "tf32": (np.float32, {"tf32": 1}, 2e-3),
    "half": (np.float16, {}, 2e-3),
    "bfloat": (BFLOAT16, {}, 2e-2),
}
# Rows, depth and columns, for each multiprocessor, none of them a whole number of tiles.
PROBLEMS = [
    (3, 1100, 24),
    (30, 300, 31),
    (60, 200, 24),
    (60, 72, 56),
    (500, 24, 24),
    (500, 40, 56),
    (500, 200, 120),
]


def dense(g, rows, depth, columns, dtype):
    x, residual = (g.given(g.random(rows, size).astype(dtype)) for size in (depth, columns))
    y = g.Gemm(
        x, g.weights(columns, depth).astype(dtype), g.random(columns).astype(dtype), transB=1
    )
    return g.Relu(g.Add(y, residual))


@pytest.mark.parametrize("name", FORMATS)
def test_every_tile(name, monkeypatch):
    dtype, options, tolerance = FORMATS[name]
    monkeypatch.setenv("STANDIN_MULTIPROCESSORS", "1")
    kernels = [] if support.ON_GPU else [f"linnet_gemm_{name}_{tile}" for tile in TILES]
    before = list(map(count, kernels))
    for rows, depth, columns in PROBLEMS:
        g = Graph()
        y = dense(g, rows * (100 if support.ON_GPU else 1), depth, columns, dtype)
        check(g, y, tolerance=tolerance, kernels="own", **options)
    assert [k for k, earlier in zip(kernels, before, strict=True) if count(k) == earlier] == []


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(("rows", "columns"), [(5, 40), (37, 33)])
def test_a_long_sum_is_split_and_gives_the_same_bits_each_time(rows, columns, name):
    dtype, options, tolerance = FORMATS[name]
    g = Graph()
    y = dense(g, rows, 9000, columns, dtype)
    check(g, y, tolerance=tolerance, kernels="own", **options)
    ours = on_gpu(g.model(y), **options)
    assert "split" in ours.kernels(g.feeds())[0]
    assert len({ours.run(g.feeds())[0].tobytes() for _ in range(2 + 200 * support.ON_GPU)}) == 1


def test_float32_keeps_its_precision_along_a_long_sum():
    """Positive terms, so that sums rounded towards 0 would show."""
    g = Graph()
    x, w = (g.rng.random(shape, np.float32) for shape in ((4, 8192), (8192, 8)))
    model = g.model(g.MatMul(g.given(x), w))
    (y,) = on_gpu(model, kernels="own").run(g.feeds())
    assert native.relative_error(y, x.astype(float) @ w) < 1e-6


def test_the_largest_floats_and_infinity_pass_through_a_product():
    g = Graph()
    x = np.zeros((3, 4), np.float32)
    x[:, 1] = np.finfo(np.float32).min, np.inf, 1e-30
    check(g, g.MatMul(g.given(x), np.full((4, 2), [1, -0.3], np.float32)))


@pytest.mark.parametrize("options", [{}, {"fp16": 1}])
def test_an_image_is_transposed_converted_and_padded_in_one_step(options):
    g = Graph()
    y = g.Conv(g.input(2, 3, 9, 8), g.weights(8, 3, 3, 3), pads=[1, 0, 0, 1], strides=[2, 1])
    steps = check(g, g.GlobalMaxPool(y), tolerance=3e-3, **options)
    assert steps[:2] == ["AlignChannels", "Conv (tensor cores)"]


def test_padding_does_not_hide_a_wrong_number_of_channels():
    g = Graph()
    image, rows = g.input(1, "c", 4, 4), g.input(2, "k")
    ours = on_gpu(g.model(g.Conv(image, g.weights(8, 3, 1, 1)), g.MatMul(rows, g.weights(7, 5))))
    ours.run(g.feeds(c=3, k=7))
    for sizes in ({"c": 4, "k": 7}, {"c": 2, "k": 7}, {"c": 3, "k": 8}):
        with pytest.raises(native.LinnetError, match=r"does not fit weights for [37] channels"):
            ours.run(g.feeds(**sizes))


@standin_only
@pytest.mark.parametrize("library", ["cuBLASLt", "cuDNN", "none"])
def test_large_problems_go_to_a_library_if_there_is_one(library, monkeypatch):
    monkeypatch.setenv("STANDIN_MULTIPROCESSORS", "1")
    monkeypatch.setenv("STANDIN_ENGINES", str(int(library != "none")))
    g, size = Graph(), 1 if library == "cuBLASLt" else 3
    channels = 1152 // size**2
    y = g.Conv(g.input(1, channels, "h", 8), g.weights(256, channels, size, size), g.random(256))
    ours = on_gpu(g.model(y), tf32=1)
    large = " ".join(ours.kernels(g.feeds(h=40)))
    assert ("tensor cores" if library == "none" else library) in large


@standin_only
def test_kernels_start_early_only_if_they_were_compiled_to_wait(text, monkeypatch):
    def early_starts():
        ours = on_gpu(text.model)
        return support.counts_during(lambda: [text.check(ours) for _ in "123"], "early starts")[0]

    assert early_starts() > 20
    monkeypatch.setenv("STANDIN_PTX", "80")
    assert early_starts() == 0


@standin_only
def test_without_tensor_cores_the_libraries_multiply(images, monkeypatch):
    monkeypatch.setenv("STANDIN_PTX", "75")
    ours = on_gpu(images.model, kernels="own")
    images.check(ours)
    assert "tensor cores" not in " ".join(ours.kernels(images.sample()[0]))


@pytest.mark.parametrize("options", [{}, {"fp16": 1}], ids=str)
@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(1, 8, 1), (1, 1048, 37), (3, 264, 70), (4, 40, 33)]
)
def test_a_few_rows_need_no_tile(rows, depth, columns, options):
    g = Graph()
    y = g.Add(g.MatMul(g.input(rows, depth), g.weights(columns, depth).T), g.random(columns))
    y = g.Relu(g.Add(y, g.input(rows, columns)))
    steps = check(g, y, tolerance=1e-2 if options else 2e-5, **options)
    assert any(step.endswith("(gemv)") for step in steps)

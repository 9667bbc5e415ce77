"""The CUDA provider beside PyTorch on one GPU, and pinned memory as an arena and direct.

Every time is the median wall time of a call that waits for its result.
"""

from __future__ import annotations

import argparse
import copy
import ctypes as c
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench import models
from tools import gpu, native

NAMES = ("mobilenet_v2", "resnet50", "minilm", "bert_base")
PRECISIONS = ("fp32", "tf32", "fp16")
STRATEGIES = (gpu.DIRECT, gpu.ARENA)
LEAST_OVER_EAGER, LEAST_OVER_REPLAY, LEAST_OVER_DIRECT = 3, 1, 100


def median_ms(call: Callable[[], object], seconds: float) -> float:
    for _ in range(4):
        call()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def ratio(theirs: float, ours: float, least: float | None) -> str:
    return f"{theirs / ours:.2f}x" + (" MISSED" if least and theirs < least * ours else "")


def heading(*names: str) -> None:
    print("\n| " + " | ".join(names) + " |\n|" + " --- |" * len(names))


def row(*cells: object) -> None:
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(texts) + " |", flush=True)


def time_torch_layout(net: Any, inputs: list[Any], seconds: float) -> tuple[float, float]:
    import torch

    def waited(call: Callable[[], object]) -> Callable[[], object]:
        return lambda: (call(), torch.cuda.synchronize())

    eager = median_ms(waited(lambda: net(*inputs)), seconds)
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(side):
        net(*inputs)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=side):
        net(*inputs)
    return eager, median_ms(waited(graph.replay), seconds)


def time_torch(
    source: Any, feeds: models.Feeds, precision: str, seconds: float
) -> tuple[float, float, native.Array]:
    """Eager mode and replay, each in its faster layout, and the result."""
    import torch

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision != "fp32"
    dtype = torch.float16 if precision == "fp16" else torch.float32
    net = copy.deepcopy(source).to("cuda", dtype)
    inputs = [torch.from_numpy(array).cuda() for array in feeds.values()]
    inputs = [x.to(dtype) if x.is_floating_point() else x for x in inputs]
    with torch.no_grad():
        result = net(*inputs).float().cpu().numpy()
        times = [time_torch_layout(net, inputs, seconds)]
        if inputs[0].dim() == 4:
            last = {"memory_format": torch.channels_last}
            times.append(time_torch_layout(net.to(**last), [inputs[0].to(**last)], seconds))
    return min(eager for eager, _ in times), min(replay for _, replay in times), result


def time_linnet(
    session: gpu.Session, memory: gpu.Allocator, feeds: models.Feeds, seconds: float
) -> tuple[float, float, native.Array]:
    """The first run of the shape, a steady one from and to `memory`, and the result."""
    start = time.perf_counter()
    (like,) = session.run(feeds)
    first = 1e3 * (time.perf_counter() - start)
    output = memory.like(like)
    run = session.bind({name: memory.copy_of(x) for name, x in feeds.items()}, [output])
    return first, median_ms(run, seconds), gpu.read(session.library, output)


def compare(env: gpu.Env, name: str, options: argparse.Namespace) -> None:
    import torch

    torch.manual_seed(0)
    net, memory = models.describe(name).build().eval(), gpu.Allocator(env, gpu.DEVICE)
    for precision in options.precisions:
        chosen: dict[str, Any] = {} if precision == "fp32" else {precision: 1}
        session = gpu.Session(env, models.path_of(name), **chosen)
        for batch in options.batches:
            feeds = models.feeds(name, batch, padded=True)
            first, ours, got = time_linnet(session, memory, feeds, options.seconds)
            try:
                eager, replay, expected = time_torch(net, feeds, precision, options.seconds)
            except RuntimeError as error:
                row(name, precision, batch, ours, f"PyTorch failed: {str(error)[:80]!r}")
                continue
            over_eager = ratio(eager, ours, LEAST_OVER_EAGER if batch == 1 else None)
            speeds = eager, over_eager, replay, ratio(replay, ours, LEAST_OVER_REPLAY)
            row(name, precision, batch, ours, *speeds, first, native.relative_error(got, expected))


def time_allocation(pinned: gpu.Allocator, size: int, seconds: float) -> float:
    """In microseconds, with the cost of two calls from Python."""
    library, tensor, repeats = pinned.library, c.c_void_p(), 20
    like = np.broadcast_to(np.uint8(0), size)
    pinned.like(like)
    arguments = pinned._as_parameter_, native.element_type(like), like.ctypes.shape, 1
    allocate, release, place = (
        library.linnet_tensor_allocate,
        library.linnet_tensor_release,
        c.byref(tensor),
    )

    def cycle() -> None:
        for _ in range(repeats):
            allocate(*arguments, place)
            release(tensor)

    return 1e3 * median_ms(cycle, seconds) / repeats


def compare_pinned(env: gpu.Env, path: Path, name: str, options: argparse.Namespace) -> None:
    allocators = [gpu.Allocator(env, gpu.PINNED, strategy) for strategy in STRATEGIES]
    heading("Pinned allocation and release", "Direct µs", "Arena µs", "Speed-up")
    for size in (1 << 16, 1 << 20, 1 << 24):
        direct, arena = (time_allocation(a, size, options.seconds) for a in allocators)
        row(f"{size >> 10} KiB", direct, arena, ratio(direct, arena, LEAST_OVER_DIRECT))
    heading(f"{name}, from and to host memory", "Direct ms", "Arena ms", "Speed-up")
    sessions = [gpu.Session(env, path, allocators=[a], fp16=1) for a in allocators]
    for batch in options.batches:
        feeds, host = models.feeds(name, batch), gpu.Allocator(env, gpu.HOST)
        direct, arena = (time_linnet(s, host, feeds, options.seconds)[1] for s in sessions)
        row(f"batch {batch}", direct, arena, ratio(direct, arena, None))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--build", type=Path, default=native.BUILD)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--seconds", type=float, default=0.4, help="for each timing")
    options = parser.parse_args()

    import torch

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, texts of 128 tokens")
    env = gpu.Env(options.build.resolve())
    compare_pinned(env, models.path_of("resnet50"), "resnet50", options)
    times = "Linnet ms", "Eager ms", "Speed-up", "Replay ms", "Speed-up", "First run ms"
    heading("Model", "Precision", "Batch", *times, "Distance from PyTorch")
    for name in options.names:
        compare(env, name, options)


if __name__ == "__main__":
    main()

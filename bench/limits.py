"""How load time and memory grow, and whether memory comes back: python -m bench.limits"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, parser

from bench import models, stops
from tools import native

COMMAND = native.BUILD / "linnet"
HEAD = '<ir_version: 10, opset_import: ["" : 18, "local" : 1]>'


def resident() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def resnet_growth() -> float:
    path, feeds = models.path_of("resnet50"), models.feeds("resnet50")
    before = resident()
    for _ in range(3):
        native.Session(path).run(feeds)
    return resident() - before


def growth_after_warming(step: Callable[[int], object], count: int) -> float:
    before = 0.0
    for index in range(count + count // 10):
        before = resident() if index == count // 10 else before
        step(index)
    return resident() - before


def reload_growth() -> float:
    path, library = (
        native.ROOT / "examples/digits.onnx",
        native.open_library(native.BUILD / "liblinnet.so"),
    )
    native.open_library = lambda path: library  # Each ctypes library keeps some memory of its own.

    def reload(_: int) -> None:
        session = native.Session(path)
        session.run({session.input_names[0]: np.ones((4, 1, 8, 8), np.float32)})

    return growth_after_warming(reload, 1000)


def shape_growth() -> float:
    text = """g (float[1, 1, h, w] x) => (float[] y) <float[1, 1, 1, 3] k = {1, 2, 3}>
        { c = Conv(x, k) r = Relu(c) y = GlobalAveragePool(r) }"""
    session = native.Session(parser.parse_model(HEAD + text).SerializeToString())
    sizes = np.random.default_rng(0).permutation(11_000)
    pixels = np.ones(110 * 103, np.float32)

    def run(index: int) -> None:
        height, width = 1 + sizes[index] // 100, 3 + sizes[index] % 100
        session.run({"x": pixels[: height * width].reshape(1, 1, height, width)})

    return growth_after_warming(run, 10_000)


def loop_growth() -> float:
    text = """g (float[m] x, int64 n) => (int64 y) <int64 zero = {0}> { s0 = SequenceConstruct(x)
        last = Loop(n, , s0) <body = b (int64 i, bool go, seq(float[]) s)
            => (bool on, seq(float[]) t) {
            on = Identity(go) a = SequenceAt(s, zero) b = Add(a, x) e = SequenceErase(s)
            t = SequenceInsert(e, b) }>
        y = SequenceLength(last) }"""
    session = native.Session(parser.parse_model(HEAD + text).SerializeToString())
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again.
    before = resident()
    session.run({"x": np.ones(100_000, np.float32), "n": np.array(10_000)})
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3 - before


GROWTHS = {
    "ResNet-50 loaded, run and released three times": resnet_growth,
    "1,000 reloads of a small model": reload_growth,
    "10,000 different input shapes": shape_growth,
    "A loop that replaces an item of 0.4 MB 10,000 times, at its peak": loop_growth,
}


def model_of(nodes: list[onnx.NodeProto]) -> onnx.ModelProto:
    model = parser.parse_model(HEAD + "g (float[4] v0) => (float[] y) <float c = {1}> {}")
    model.graph.node.extend(nodes)
    nodes[-1].output[0] = model.graph.node[-1].output[0] = "y"
    return model


def chain(count: int) -> onnx.ModelProto:
    kinds = [("Add", ["c"]), ("Tanh", []), ("Mul", ["v0"]), ("Relu", [])]
    steps = ((i, *kinds[i % 4]) for i in range(count))
    return model_of(
        [helper.make_node(op, [f"v{i}", *more], [f"v{i + 1}"]) for i, op, more in steps]
    )


def wide(count: int) -> onnx.ModelProto:
    first = [helper.make_node("Elu", ["v0"], [f"a{i}"], alpha=1.0 + i) for i in range(count // 2)]
    second = [helper.make_node("Add", [f"a{i}", "c"], [f"b{i}"]) for i in range(count // 2)]
    return model_of(
        [*first, *second, helper.make_node("Concat", [n.output[0] for n in second], ["y"], axis=0)]
    )


def doubling(levels: int, leaf: str) -> onnx.ModelProto:
    head = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    bodies = [f"m = local.f{i + 1}(x) y = local.f{i + 1}(m)" for i in range(levels)] + [leaf]
    functions = "".join(f"{head} f{i} (x) => (y) {{ {body} }}" for i, body in enumerate(bodies))
    return parser.parse_model(
        HEAD + "g (float[4] x) => (float[] y) { y = local.f0(x) }" + functions
    )


def refusals() -> Iterator[tuple[str, onnx.ModelProto]]:
    yield "Nesting", doubling(0, "y = local.f0(x)")
    yield (
        "Rank",
        parser.parse_model(HEAD + f"g (float{[1] * 13} x) => (float[] y) {{ y = Neg(x) }}"),
    )
    yield "Nodes", doubling(40, "y = Neg(x)")
    yield (
        "Function expansion",
        doubling(40, f"c = Constant <value_ints = {[1] * 9999}> () y = Neg(x)"),
    )
    huge = "g () => (float[] y) <int64[1] n = {100000000000}> { z = ConstantOfShape(n) y = Neg(z) }"
    yield "One huge constant", parser.parse_model(HEAD + huge)
    steps = " ".join(f"c{i + 1} = Concat <axis = 0> (c{i}, c{i})" for i in range(36))
    growing = f"g () => (float[] c36) <float[1] c0 = {{1}}> {{ {steps} }}"
    yield "Constants that keep doubling", parser.parse_model(HEAD + growing)


def run_command(model: onnx.ModelProto) -> tuple[float, float, str]:
    """The least of three runs' seconds, the peak in MB, and the error, under a cap of 1 GB."""
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(model, file.name)
        line = ["/usr/bin/time", "-qf", "%M", str(COMMAND), "run", file.name, "--random-inputs"]
        best = float("inf")
        for _ in range(3):
            start = time.perf_counter()
            done = subprocess.run(
                line,
                capture_output=True,
                text=True,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9)),
            )
            best = min(best, time.perf_counter() - start)
        *said, peak = done.stderr.replace(file.name + ": ", "").splitlines()
    return (
        best,
        int(peak) / 1e3,
        " ".join(said).removeprefix("linnet: error: ") if done.returncode else "",
    )


def lines() -> Iterator[str]:
    yield from ["| Resident memory after | Growth |", "| --- | --- |"]
    for name in GROWTHS:
        growth = json.loads(subprocess.check_output([sys.executable, "-m", "bench.limits", name]))
        yield f"| {name} | {growth:.1f} MB |"
    yield from ["", "| Load and first run | 10,000 nodes | 100,000 nodes |", "| --- | --- | --- |"]
    for make in (chain, wide):
        results = [run_command(make(count)) for count in (10_000, 100_000)]
        cells = [
            error or f"{1e3 * seconds:.0f} ms, {peak:.0f} MB" for seconds, peak, error in results
        ]
        yield f"| {make.__name__} | {' | '.join(cells)} |"
    yield from ["", "| Limit | Refused after | With |", "| --- | --- | --- |"]
    for name, model in refusals():
        seconds, peak, error = run_command(model)
        yield f"| {name} | {1e3 * seconds:.0f} ms, {peak:.0f} MB | {error.rpartition('): ')[2]} |"
    yield from ["", *stops.lines([])]


if __name__ == "__main__":
    for line in [str(GROWTHS[sys.argv[1]]())] if sys.argv[1:] else lines():
        print(line, flush=True)

"""Times a stack of projections with LoRA adapters off, on, and changed for every run."""

from __future__ import annotations

import argparse
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from bench import compare, python_calls
from bench.report import Report, threads_text
from bench.sharing import resident_mebibytes
from tools import native

WIDTH, LAYERS, BLOCK = 1024, 16, 32
RANKS = (8, 16)
TURNS: dict[str, list[int | None]] = {"off": [None], "on": [0], "changed": [0, 1]}
RNG = np.random.default_rng(0)


def floats(*shape: int) -> native.Array:
    return np.asarray(RNG.standard_normal(shape) / np.sqrt(WIDTH), np.float32)


def write_model(path: Path, is_quantized: bool) -> None:
    """The adapters' inputs have empty defaults, as Olive leaves them."""
    nodes = []
    constants: dict[str, native.Array] = {"half": np.array(0.5, np.float32)}
    inputs = [helper.make_tensor_value_info("x0", TensorProto.FLOAT, ["batch", "tokens", WIDTH])]
    for i in range(LAYERS):
        x, w, a, b = (f"{letter}{i}" for letter in "xwab")
        if is_quantized:
            constants[w] = RNG.integers(0, 256, (WIDTH, WIDTH // BLOCK, BLOCK // 2), np.uint8)
            constants[f"s{i}"] = floats(WIDTH * WIDTH // BLOCK) / 4
            sizes: dict[str, Any] = {
                "K": WIDTH,
                "N": WIDTH,
                "block_size": BLOCK,
                "domain": "com.microsoft",
            }
            nodes.append(helper.make_node("MatMulNBits", [x, w, f"s{i}"], [f"p{i}"], **sizes))
        else:
            constants[w] = floats(WIDTH, WIDTH)
            nodes.append(helper.make_node("MatMul", [x, w], [f"p{i}"]))
        constants |= {a: floats(WIDTH, 0), b: floats(0, WIDTH)}
        inputs.append(helper.make_tensor_value_info(a, TensorProto.FLOAT, [WIDTH, "rank"]))
        inputs.append(helper.make_tensor_value_info(b, TensorProto.FLOAT, ["rank", WIDTH]))
        nodes += [
            helper.make_node("MatMul", [x, a], [f"down{i}"]),
            helper.make_node("MatMul", [f"down{i}", b], [f"up{i}"]),
            helper.make_node("Mul", [f"up{i}", "half"], [f"change{i}"]),
            helper.make_node("Add", [f"p{i}", f"change{i}"], [f"x{i + 1}"]),
        ]
    tensors = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(
        nodes, "lora", inputs, [onnx.ValueInfoProto(name=f"x{LAYERS}")], tensors
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)


def write_adapter(path: Path, rank: int) -> None:
    shapes = {"a": (WIDTH, rank), "b": (rank, WIDTH)}
    arrays = {f"{name}{i}": floats(*shape) for i in range(LAYERS) for name, shape in shapes.items()}
    adapter, wrap = onnxruntime.AdapterFormat(), onnxruntime.OrtValue.ortvalue_from_numpy
    adapter.set_parameters({name: wrap(array) for name, array in arrays.items()})
    adapter.export_adapter(str(path))


class Runner:
    def __init__(self, package: Any, folder: Path, threads: int) -> None:
        options = package.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        self.session = package.InferenceSession(folder / "model.onnx", options)
        self.adapters = [package.LoraAdapter() for _ in RANKS]
        self.options = [package.RunOptions() for _ in RANKS]
        for rank, adapter, active in zip(RANKS, self.adapters, self.options, strict=True):
            adapter.Load(str(folder / str(rank)))
            active.add_active_adapter(adapter)

    def run(self, x: native.Array, turn: int | None) -> Any:
        return self.session.run(None, {"x0": x}, None if turn is None else self.options[turn])[0]

    def time(self, x: native.Array, turns: list[Any], clock: Callable[[], float]) -> float:
        time.sleep(compare.PAUSE_SECONDS)
        start, calls = clock(), 8 if x.shape[1] == 1 else 2
        for turn in itertools.islice(itertools.cycle(turns), calls):
            self.run(x, turn)
        return (clock() - start) / calls

    def first_use(self, x: native.Array) -> str:
        self.run(x, None)
        before, start = resident_mebibytes(), time.perf_counter()
        self.run(x, 0)
        return (
            f"{1e3 * (time.perf_counter() - start):.0f} ms, {resident_mebibytes() - before:.1f} MiB"
        )


def compare_on(report: Report, label: str, pair: list[Runner], threads: int, rounds: int) -> None:
    clock = time.process_time if threads == 1 else time.perf_counter
    for tokens, (mode, turns) in itertools.product((1, 64), TURNS.items()):
        x = floats(1, tokens, WIDTH)
        for turn in turns:
            error = native.relative_error(*(runner.run(x, turn) for runner in pair))
            if not error <= compare.TOLERANCE:
                sys.exit(f"{label} with adapters {mode} differs from ONNX Runtime by {error:.2g}")
        times = [[runner.time(x, turns, clock) for runner in pair] for _ in range(rounds)]
        ratio = statistics.median(theirs / ours for ours, theirs in times)
        medians = (1e3 * statistics.median(some) for some in zip(*times, strict=True))
        report.row(label, str(tokens), mode, *medians, f"{ratio:.2f}x")
        report.ratio(f"LoRA, {threads_text(threads)}", f"{label}, {tokens} tokens, {mode}", ratio)


def run(report: Report, threads: int, rounds: int) -> None:
    columns = "Weights | Tokens | Adapters | Linnet ms | ORT ms | To ORT"
    report.table(f"{LAYERS} projections with LoRA adapters, {threads_text(threads)}", columns)
    first_uses = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for rank in RANKS:
            write_adapter(folder / str(rank), rank)
        for label in ("float32", "4 bits"):
            write_model(folder / "model.onnx", label != "float32")
            pair = [Runner(p, folder, threads) for p in (python_calls.our_package(), onnxruntime)]
            first_uses[label] = [runner.first_use(floats(1, 1, WIDTH)) for runner in pair]
            compare_on(report, label, pair, threads, rounds)
    report.table("What the first run with an adapter takes, and keeps", "Weights | Linnet | ORT")
    for label, cells in first_uses.items():
        report.row(label, *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    run(Report(), args.threads, args.rounds)


if __name__ == "__main__":
    main()

"""Steady runs on the WebGPU plugin, beside ONNX Runtime on it: python -m bench.webgpu PLUGIN

Each runtime has a process of its own, since a plugin serves one. They take turns."""

from __future__ import annotations

import importlib
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

from bench import models
from tools import native

RUNS = {"mobilenet_v2": 15, "resnet50": 5, "minilm": 15}
_loaded: dict[str, Any] = {}


def start(runtime: str, plugin: str) -> None:
    sys.path.insert(0, str(native.BUILD / "python"))
    _loaded["runtime"] = importlib.import_module(runtime)
    _loaded["runtime"].register_execution_provider_library("webgpu", plugin)


def load(name: str) -> native.Array:
    runtime, rng = _loaded["runtime"], np.random.default_rng(0)
    options = runtime.SessionOptions()
    options.log_severity_level = 3
    options.add_provider_for_devices(runtime.get_ep_devices()[-1:], {})
    session = runtime.InferenceSession(str(models.path_of(name)), options)
    feeds = {
        port.name: rng.random((1, 3, 224, 224), np.float32)
        if "float" in port.type
        else rng.integers(1, 999 if port.name == "input_ids" else 2, (1, 32))
        for port in session.get_inputs()
    }
    _loaded["run"] = lambda: session.run(None, feeds)
    return np.asarray(_loaded["run"]()[0])


def milliseconds() -> float:
    begin = time.perf_counter()
    _loaded["run"]()
    return 1e3 * (time.perf_counter() - begin)


def main(plugin: str) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    spawn = multiprocessing.get_context("spawn")
    pools = [ProcessPoolExecutor(1, spawn, start, (r, plugin)) for r in ("linnet", "onnxruntime")]
    print("| Model | Linnet ms | ONNX Runtime ms | Speed-up |\n| --- | --- | --- | --- |")
    for name, runs in RUNS.items():
        got, expected = (pool.submit(load, name).result() for pool in pools)
        if not native.relative_error(got, expected) < 1e-3:
            raise SystemExit(f"{name} gives other outputs than under ONNX Runtime")
        times = [[pool.submit(milliseconds).result() for pool in pools] for _ in range(runs)]
        ours, theirs = np.median(times, 0)
        print(f"| {name} | {ours:.0f} | {theirs:.0f} | {theirs / ours:.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The resident memory of float16 models, against the size of their files."""

from __future__ import annotations

import functools
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx

from bench import llama, models, real_models, zoo
from bench.report import Report
from bench.sharing import resident_mebibytes
from bench.zoo import optimized
from tools import native


def convert(name: str, path: Path) -> None:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(models.path_of(name))), path)


def write_decoder(dtype: type, path: Path) -> None:
    llama.Llama(optimized.llama_config(), optimized.smollm2_weights(), dtype).save(path)


def subject(name: str) -> tuple[Path, Path, dict[str, native.Array]]:
    """The model, its float32 original, and that one's inputs."""
    if name != "smollm2":
        path = zoo.made(f"{name}-halves", functools.partial(convert, name))
        return path, models.path_of(name), dict(models.feeds(name))
    shapes = llama.cache_shapes(optimized.llama_config(), 1, 0)
    feeds = {"ids": np.arange(1, 9)[None], "mask": np.ones((1, 8), np.int64)}
    feeds |= {port: np.zeros(shape, np.float32) for port, shape in shapes.items()}
    path = zoo.made("smollm2-halves", functools.partial(write_decoder, np.float16))
    return path, zoo.made("smollm2-floats", functools.partial(write_decoder, np.float32)), feeds


def load_and_run(path: Path, feeds: native.Feeds) -> tuple[float, native.Array]:
    before = resident_mebibytes()
    session = native.Session(path, threads=1)
    result = session.run(feeds)[0]
    return resident_mebibytes() - before, result


def run(report: Report) -> None:
    report.table("Float16 models after one run", "Model | File MiB | Resident MiB | To the file")
    for name in ("smollm2", "bert_base", "minilm", "resnet50"):
        path, original, wide = subject(name)
        feeds = {k: x.astype(np.float16) if x.dtype == np.float32 else x for k, x in wide.items()}
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            resident, result = fresh.submit(load_and_run, path, feeds).result()
        exact, peer = real_models.peer_of(original)(wide)[0], real_models.peer_of(path)(feeds)[0]
        ours, theirs = (native.relative_error(y.astype(np.float32), exact) for y in (result, peer))
        if not ours <= real_models.LARGEST_DISTANCE_RATIO * theirs:
            sys.exit(f"{name} is {ours:.3g} from float32, and ONNX Runtime {theirs:.3g}")
        size = sum(file.stat().st_size for file in path.parent.iterdir()) / 2**20
        report.row(name, size, resident, f"{resident / size:.2f}")


if __name__ == "__main__":
    run(Report())

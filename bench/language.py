"""Prompts and decoding with quantised weights, beside llama.cpp, after checking the logits."""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import TensorProto, numpy_helper

from bench import compare, llama, llama_cpp_peer, runners, zoo
from bench.report import Report, threads_text
from bench.zoo import optimized, padded
from bench.zoo.decoders import tokenizer
from tools import native

BILLION = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "num_hidden_layers": 16,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
    "rope_theta": 5e5,
    "rms_norm_eps": 1e-5,
}
DECODED, ROUNDS = 16, 3
# Both round each product's input to bytes, and llama.cpp keeps its cache in float16.
TOLERANCE = 0.1
# Takes some tokens and the position of the first, and gives the last one's logits.
Decoder = Callable[[native.Array, int], native.Array]


class Generator(llama.Llama):
    """As llama.cpp does, it rounds activations, and predicts only after the last token."""

    accuracy_level = 4

    def embed(self, table: native.Array) -> str:
        self.constants.append(numpy_helper.from_array(table.astype(np.float16), "table"))
        return self.add("Cast", *self.add("Gather", "table", "ids"), to=TensorProto.FLOAT)[0]

    def predicted(self, x: str) -> str:
        return self.add("Gather", x, self.constant(np.array(-1)), axis=1)[0]


@dataclass(frozen=True)
class Subject:
    name: str
    bits: int
    prompts: tuple[int, ...]

    def config(self) -> llama.Config:
        return BILLION if self.name == "1b" else dict(optimized.llama_config())

    def write(self, path: Path) -> None:
        weights = llama.random_weights() if self.name == "1b" else optimized.smollm2_weights()
        Generator(self.config(), weights, bits=self.bits).save(path)
        llama_cpp_peer.write(path.with_suffix(".gguf"), self.config(), weights, self.bits)

    def path(self) -> Path:
        return zoo.made(f"generator-{self.name}-{self.bits}", self.write)

    def streamed_bytes(self, position: int) -> float:
        """For a token: the weights with float16 scales, and the cache so far."""
        c = self.config()
        keys = 2 * c["num_key_value_heads"] * llama.head_width(c)
        rows = c["num_hidden_layers"] * (2 * c["hidden_size"] + keys + 3 * c["intermediate_size"])
        weights = (rows + c["vocab_size"]) * c["hidden_size"]
        cache = 4 * keys * c["num_hidden_layers"] * position
        return float(weights * (self.bits / 8 + 2 / llama.BLOCK_SIZE) + cache)


SUBJECTS = {
    "smollm2-4": Subject("smollm2", 4, (128, 512, 2048)),
    "smollm2-8": Subject("smollm2", 8, (128, 512, 2048)),
    "1b-4": Subject("1b", 4, (128,)),
}


class Linnet:
    """The cache is updated in place."""

    def __init__(self, subject: Subject, threads: int, capacity: int) -> None:
        self.session = native.Session(subject.path(), threads=threads)
        shapes = llama.cache_shapes(subject.config(), 1, capacity).values()
        self.arrays = [np.zeros((1, subject.config()["vocab_size"]), np.float32)]
        self.arrays += [np.zeros(shape, np.float32) for shape in shapes]
        self.outputs = self.session.wrap(self.arrays)
        self.inputs = self.session.wrap([*self.arrays[:1], *self.arrays])
        self.session.release(self.inputs)
        self.inputs[2:] = [*self.outputs][1:]

    def __call__(self, tokens: native.Array, start: int) -> native.Array:
        arrays = [tokens[None], np.ones((1, start + len(tokens)), np.int64)]
        fresh = self.session.wrap(arrays)
        self.inputs[:2] = [*fresh]
        sides = [self.inputs, len(self.inputs), self.outputs, len(self.outputs)]
        runners.time_in_c(self.session.library.linnet_session_run, [self.session.handle, *sides], 1)
        self.session.release(fresh)
        return self.arrays[0].reshape(-1)


def take_turn(decode: Decoder, tokens: native.Array) -> tuple[float, float, native.Array]:
    """Seconds for the prompt and for a later token, and all the logits."""
    prompt, times, logits = len(tokens) - DECODED, [], []
    time.sleep(compare.PAUSE_SECONDS)  # OpenMP's workers spin for 10 ms after llama.cpp's turn
    for begin, end in [(0, prompt), *((i, i + 1) for i in range(prompt, len(tokens)))]:
        start = time.perf_counter()
        latest = decode(tokens[begin:end], begin)
        times.append(time.perf_counter() - start)
        logits.append(latest.copy())
    return times[0], statistics.median(times[1:]), np.array(logits)


def bandwidth(threads: int) -> float:
    parts = [np.ones(1 << 26, np.uint64) for _ in range(threads)]

    def rate(part: native.Array) -> float:
        return float(runners.probe().read_rate(part.ctypes.data, part.size))

    with ThreadPoolExecutor(threads) as pool:
        return max(sum(pool.map(rate, parts)) for _ in range(5))


def measure(report: Report, name: str, prompt: int, threads: int, rounds: int) -> None:
    subject, capacity = SUBJECTS[name], prompt + DECODED
    tokens = np.resize(tokenizer(optimized.LLAMA).encode(padded.PASSAGE), capacity)
    gguf = subject.path().with_suffix(".gguf")
    field: list[Decoder] = [Linnet(subject, threads, capacity)]
    field += [llama_cpp_peer.Decoder(gguf, threads, capacity, flash) for flash in (False, True)]
    for decode in field:
        decode(tokens[:8], 0)
    turns = [[take_turn(decode, tokens) for decode in field] for _ in range(rounds)]
    error = max(native.relative_error(turns[-1][0][2], theirs[2]) for theirs in turns[-1][1:])
    if not error <= TOLERANCE:
        sys.exit(f"{name} differs from llama.cpp by {error:.2g}")
    times = np.array([[turn[:2] for turn in each] for each in turns])
    ours, best = times[:, 0], times[:, 1:].min(1)
    cells: list[str | float] = []
    for i, (step, count) in enumerate([("Prompts", prompt), ("Decoding", 1)]):
        ratio = float(np.median(best[:, i] / ours[:, i]))
        cells += [count / np.median(ours[:, i]), count / np.median(best[:, i]), f"{ratio:.2f}x"]
        title = f"{step} at {subject.bits} bits, to llama.cpp, {threads_text(threads)}"
        report.ratio(title, f"{subject.name}, {prompt}", ratio)
    share = subject.streamed_bytes(prompt) / np.median(ours[:, 1]) / bandwidth(threads)
    report.row(name, str(prompt), *cells, f"{share:.0%}", f"{error:.0e}")


def run(report: Report, names: list[str], threads: int, rounds: int = ROUNDS) -> None:
    columns = "Prompt | llama.cpp | Ratio | Decoding | llama.cpp | Ratio | Of bandwidth | Error"
    title = f"Language models in tokens a second, {threads_text(threads)}"
    report.table(title, f"Model and bits | Tokens | {columns}")
    for name in names:
        for prompt in SUBJECTS[name].prompts:
            measure(report, name, prompt, threads, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SUBJECTS), help=", ".join(SUBJECTS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    args, report = parser.parse_args(), Report()
    for threads in args.threads:
        run(report, args.names, threads, args.rounds)


if __name__ == "__main__":
    main()

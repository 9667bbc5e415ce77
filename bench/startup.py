"""Start-up time, peak memory and idle CPU time of new processes, and the libraries' sizes."""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench import compare, models, runners
from bench.report import Report, threads_text
from tools import native

OURS = native.BUILD / "ort/libonnxruntime.so.1"
# Linux gives a virtual machine's free memory back to its host every two seconds, if the host asks.
PAUSE_SECONDS = 2.5
IN_A_ROW = 4


class Sample(NamedTuple):
    seconds: float
    peak_bytes: float
    idle_seconds: float


def input_words(feeds: models.Feeds, folder: Path) -> list[str]:
    words = []
    for name, array in feeds.items():
        array.tofile(folder / name)
        dims = ",".join(map(str, array.shape))
        words += [name, str(native.element_type(array)), dims, str(folder / name)]
    return words


def sample(line: list[str], variables: dict[str, str]) -> Sample:
    return Sample(*map(float, subprocess.check_output(line, env=os.environ | variables).split()))


def measure(name: str, threads: int, rounds: int, folder: Path) -> dict[str, list[Sample]]:
    """Processes run in a row, since the first few may get memory that the host has taken back.
    They also warm the file cache and fill Linnet's."""
    cached = {"LINNET_CACHE_WEIGHTS": "1", "LINNET_CACHE_DIR": str(folder)}
    mapped = {"COPY_FILES": "0"}
    field = {
        "ORT": (runners.ort_library(), {}),
        "Linnet": (OURS, {}),
        "cached": (OURS, cached),
        "mapped": (OURS, mapped),
        "both": (OURS, cached | mapped),
    }
    words = [str(models.path_of(name)), str(threads), str(folder / "output")]
    words += input_words(models.feeds(name), folder)
    samples: dict[str, list[Sample]] = defaultdict(list)
    for _ in range(rounds):
        outputs = []
        for label, (library, variables) in field.items():
            line = [str(native.BUILD / "bench/first_result"), str(library), *words]
            pauses = not variables
            time.sleep(PAUSE_SECONDS if pauses else 0)
            first, *_, last = (sample(line, variables) for _ in range(IN_A_ROW))
            samples[label].append(last)
            if pauses:
                samples[f"{label}, paused"].append(first)
            outputs.append(np.fromfile(folder / "output", np.float32))
        if not all(native.relative_error(y, outputs[0]) <= compare.TOLERANCE for y in outputs):
            sys.exit(f"{name} differs from ONNX Runtime")
    return samples


def medians(samples: list[Sample]) -> Sample:
    return Sample(*map(statistics.median, zip(*samples, strict=True)))


def stripped_megabytes(library: Path, folder: Path) -> float:
    subprocess.run(["strip", "-o", folder / "stripped", library], check=True)
    return (folder / "stripped").stat().st_size / 1e6


def tabulate(report: Report, results: dict[str, dict[str, Sample]], threads: int) -> None:
    report.table(
        f"A new process, {threads_text(threads)}",
        "Model | Linnet ms | ORT ms | Linnet MB | ORT MB | Linnet idle ms | ORT idle ms",
    )
    for name, result in results.items():
        ours, theirs = result["Linnet"], result["ORT"]
        times = [1e3 * s.seconds for s in (ours, theirs)]
        sizes = [s.peak_bytes / 1e6 for s in (ours, theirs)]
        report.row(name, *times, *sizes, 1e3 * ours.idle_seconds, 1e3 * theirs.idle_seconds)
        for label, words in (("Linnet", ""), ("mapped", ", files mapped")):
            report.ratio(f"First result{words}", name, theirs.seconds / result[label].seconds)
            report.ratio(f"Peak memory{words}", name, theirs.peak_bytes / result[label].peak_bytes)
        paused = result["ORT, paused"].seconds / result["Linnet, paused"].seconds
        report.ratio("First result, after a pause", name, paused)
    report.table(
        f"What copying files costs, {threads_text(threads)}",
        "Model | Default ms | Mapped ms | Cached ms | Cached and mapped ms"
        " | Default MB | Mapped MB | Cached MB | Cached and mapped MB",
    )
    for name, result in results.items():
        ways = [result[label] for label in ("Linnet", "mapped", "cached", "both")]
        report.row(name, *(1e3 * s.seconds for s in ways), *(s.peak_bytes / 1e6 for s in ways))


def run(report: Report, names: list[str], threads: int, rounds: int) -> None:
    with tempfile.TemporaryDirectory(dir=models.CACHE) as scratch:
        results = {}
        for name in names:
            samples = measure(name, threads, rounds, Path(scratch))
            results[name] = {label: medians(taken) for label, taken in samples.items()}
        tabulate(report, results, threads)
        report.table("Stripped size", "Library | MB")
        for library in (native.BUILD / "liblinnet.so", OURS, runners.ort_library()):
            label = (
                "ONNX Runtime" if library == runners.ort_library() else f"Linnet's {library.name}"
            )
            report.row(label, stripped_megabytes(library, Path(scratch)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=models.REAL)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    args, report = parser.parse_args(), Report()
    run(report, args.names, args.threads, args.rounds)
    report.summary()


if __name__ == "__main__":
    main()

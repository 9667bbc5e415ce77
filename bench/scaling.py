"""How latency falls with threads, for Linnet and ONNX Runtime in turns."""

from __future__ import annotations

import argparse
import os
import statistics
from importlib.metadata import version

from bench import compare, models
from bench.report import Report

PEERS = ("Linnet", "ORT")


def thread_counts() -> list[int]:
    processors = len(os.sched_getaffinity(0))
    return sorted({processors, *(1 << power for power in range(processors.bit_length()))})


def run(report: Report, name: str, batch: int, counts: list[int], rounds: int) -> None:
    path, feeds = models.path_of(name), models.feeds(name, batch)
    first: list[float] = []
    for threads in counts:
        result = compare.measure(path, feeds, threads, rounds, peers=PEERS)
        times = [statistics.median(result.seconds[peer]) for peer in PEERS]
        first = first or times
        gains = (f"{before / now:.1f}x" for before, now in zip(first, times, strict=True))
        cells = (f"{1e3 * seconds:.3g}" for seconds in times)
        report.row(name, str(threads), *cells, f"{result.speedup('ORT'):.2f}x", *gains)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=models.REAL)
    parser.add_argument("--threads", type=int, nargs="+", default=thread_counts())
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    args, report = parser.parse_args(), Report()
    machine = f"{compare.processor_name()}, {compare.instruction_set()}"
    report.say(f"{machine}; ONNX Runtime {version('onnxruntime')}; batch {args.batch}")
    report.table(
        "Scaling", "Model | Threads | Linnet ms | ORT ms | To ORT | Linnet's gain | ORT's gain"
    )
    for name in args.names:
        run(report, name, args.batch, args.threads, args.rounds)


if __name__ == "__main__":
    main()

"""Times `run(None, feeds)` on the tiny MLP in Linnet's Python package and in ONNX Runtime's."""

from __future__ import annotations

import argparse
import statistics
import sys
import time
import timeit
from typing import Any

import onnxruntime

from bench import compare, models
from bench.report import Report, threads_text
from tools import native

CALLS, SAMPLES = 1000, 15


def our_package() -> Any:
    # The package of this build comes before any that is installed.
    sys.path.insert(0, str(native.BUILD / "python"))
    import linnet

    return linnet


def sessions(threads: int) -> list[Any]:
    made = []
    for package in (our_package(), onnxruntime):
        options = package.SessionOptions()
        options.intra_op_num_threads = threads
        made.append(package.InferenceSession(models.path_of("mlp"), options))
    return made


def take_turn(session: Any, feeds: models.Feeds) -> float:
    time.sleep(compare.PAUSE_SECONDS)
    timer = timeit.Timer("session.run(None, feeds)", globals={"session": session, "feeds": feeds})
    return statistics.median(timer.repeat(SAMPLES, CALLS)) / CALLS


def run(report: Report, thread_counts: list[int], rounds: int) -> None:
    report.table("A call of the tiny MLP from Python", "Threads | Linnet µs | ORT µs | To ORT")
    feeds = models.feeds("mlp")
    for threads in thread_counts:
        pair = sessions(threads)
        error = native.relative_error(*(session.run(None, feeds)[0] for session in pair))
        if not error <= compare.TOLERANCE:
            sys.exit(f"the tiny MLP differs from ONNX Runtime by {error:.2g}")
        ours, theirs = zip(
            *([take_turn(s, feeds) for s in pair] for _ in range(rounds)), strict=True
        )
        ratio = statistics.median(b / a for a, b in zip(ours, theirs, strict=True))
        medians = (1e6 * statistics.median(times) for times in (ours, theirs))
        report.row(str(threads), *medians, f"{ratio:.2f}x")
        report.ratio("A call of the tiny MLP from Python", threads_text(threads), ratio)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=compare.ROUNDS)
    args = parser.parse_args()
    run(Report(), args.threads, args.rounds)


if __name__ == "__main__":
    main()

"""What the bfloat16 mode gains in time and loses in precision, against Linnet's own float32."""

from __future__ import annotations

import statistics
from functools import partial
from pathlib import Path

from bench import models, real_models, zoo
from bench.report import Report, threads_text
from tools import native

TRAINED = ["vit", "minilm-optimized", "whisper-encoder", "rapidocr-read"]


def is_native() -> bool:
    """Elsewhere the mode is emulated, and its times say nothing."""
    return "avx512_bf16" in Path("/proc/cpuinfo").read_text().split()


def gain(entry: zoo.Entry, exact: native.Session, rounded: native.Session) -> float:
    calls = [feeds for feeds, _ in entry.record(exact.run)]
    field = [
        [real_models.linnet_call(session, feeds) for feeds in calls] for session in (exact, rounded)
    ]
    rounds = [[real_models.take_turn(side, False) for side in field] for _ in range(3)]
    return statistics.median(slow / quick for slow, quick in rounds)


def measure(report: Report, name: str, entry: zoo.Entry, threads: int) -> None:
    exact, rounded = (
        native.Session(entry.path(), threads=threads, options={"cpu.bf16": choice})
        for choice in ("0", "always")
    )
    timed = [f"{gain(entry, exact, rounded):.2f}x"] if is_native() else []
    report.row(name, *timed, f"{entry.worst_error(rounded.run, exact.run):.0e}")


def run(report: Report, threads: int) -> None:
    columns = "Model | To float32 | Error" if is_native() else "Model | Error"
    report.table(f"bfloat16, {threads_text(threads)}", columns)
    for name in models.REAL:
        feeds = [models.feeds(name)]
        measure(
            report, name, zoo.Entry(partial(models.path_of, name), zoo.each(feeds.copy)), threads
        )
    for name in TRAINED:
        measure(report, name, zoo.entries()[name], threads)


if __name__ == "__main__":
    run(Report(), 1)

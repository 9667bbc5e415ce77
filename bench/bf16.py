"""What the bfloat16 mode gains in time and loses in precision, against Linnet's own float32."""

from __future__ import annotations

import statistics
from functools import partial

from bench import models, real_models, zoo
from bench.report import Report, threads_text
from tools import native

TRAINED = ["vit", "minilm-optimized", "whisper-encoder", "rapidocr-read"]


def measure(report: Report, name: str, entry: zoo.Entry, threads: int) -> None:
    exact, rounded = (
        native.Session(entry.path(), threads=threads, options={"cpu.bf16": choice})
        for choice in ("0", "always")
    )
    calls = [feeds for feeds, _ in entry.record(exact.run)]
    field = [
        [real_models.linnet_call(session, feeds) for feeds in calls] for session in (exact, rounded)
    ]
    rounds = [[real_models.take_turn(side, False) for side in field] for _ in range(3)]
    gain = statistics.median(slow / quick for slow, quick in rounds)
    report.row(name, f"{gain:.2f}x", f"{entry.worst_error(rounded.run, exact.run):.0e}")


def run(report: Report, threads: int) -> None:
    report.table(f"bfloat16, {threads_text(threads)}", "Model | To float32 | Error")
    for name in models.REAL:
        feeds = [models.feeds(name)]
        measure(
            report, name, zoo.Entry(partial(models.path_of, name), zoo.each(feeds.copy)), threads
        )
    for name in TRAINED:
        measure(report, name, zoo.entries()[name], threads)


if __name__ == "__main__":
    run(Report(), 1)

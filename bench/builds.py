"""This build against another, such as an earlier commit's or a small one. Above 1, this one takes
more. The two must give the same results."""

from __future__ import annotations

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import compare, models, real_models, startup, zoo
from bench.report import Report, threads_text
from tools import native

TURNS, TURN_SECONDS = 6, 0.02
LIBRARY = "ort/libonnxruntime.so.1"


def turn(call: real_models.Timer) -> float:
    times = [call()]
    while sum(times) < TURN_SECONDS:
        times.append(call())
    return statistics.median(times)


def latency_ratio(path: Path, feeds: native.Feeds, builds: list[Path], threads: int) -> float:
    """Of one new pair of sessions, since where its memory lands moves a session's speed."""
    sessions = [native.Session(path, threads=threads, build=build) for build in builds]
    if not (error := zoo.distance(*(s.run(feeds) for s in sessions))) <= compare.TOLERANCE:
        sys.exit(f"{path}: the builds differ by {error:.2g}")
    first, second = (real_models.linnet_call(session, feeds) for session in sessions)
    return statistics.median(turn(first) / turn(second) for _ in range(TURNS))


def latency(path: Path, feeds: native.Feeds, other: Path, threads: int, rounds: int) -> float:
    """The builds go first in turn."""
    return statistics.median(
        latency_ratio(path, feeds, [native.BUILD, other], threads)
        if number % 2
        else 1 / latency_ratio(path, feeds, [other, native.BUILD], threads)
        for number in range(rounds)
    )


def new_process(name: str, other: Path, threads: int, rounds: int, folder: Path) -> list[float]:
    """The ratios of the time to the first result, and of peak memory."""
    words = [str(models.path_of(name)), str(threads), str(folder / "output")]
    words += startup.input_words(models.feeds(name), folder)

    def sample(build: Path) -> list[float]:
        line = [str(native.BUILD / "bench/first_result"), str(build / LIBRARY), *words]
        return [*map(float, subprocess.check_output(line).split())][:2]

    ratios = [
        [ours / theirs for ours, theirs in zip(sample(native.BUILD), sample(other), strict=True)]
        for _ in range(rounds + 1)
    ]
    return [statistics.median(column) for column in zip(*ratios[1:], strict=True)]


def cases(pattern: str) -> dict[str, tuple[Path, native.Feeds]]:
    names = [name for name in models.BENCHMARK if re.search(pattern or "", name)]
    found = {name: (models.path_of(name), dict(models.feeds(name))) for name in names}
    for name, entry in zoo.entries().items():
        if pattern and re.search(pattern, name):
            feeds, _ = entry.record(native.Session(entry.path()).run)[-1]
            found[name] = entry.path(), dict(feeds)
    return dict(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the other build's folder")
    parser.add_argument("pattern", nargs="?", default="", help="default: the benchmark models")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=8)
    args, report = parser.parse_args(), Report()
    chosen = cases(args.pattern)
    report.table("Latency", " | ".join(["Model", *map(threads_text, args.threads)]))
    for name, (path, feeds) in chosen.items():
        ratios = [latency(path, feeds, args.other, count, args.rounds) for count in args.threads]
        report.row(name, *(f"{ratio:.3f}" for ratio in ratios))
    if not (args.other / LIBRARY).exists():
        return
    report.table("A new process", "Model | First result | Peak memory")
    with tempfile.TemporaryDirectory(dir=models.CACHE) as folder:
        for name in filter(chosen.__contains__, models.BENCHMARK):
            ratios = new_process(name, args.other, max(args.threads), 5 * args.rounds, Path(folder))
            report.row(name, *(f"{ratio:.3f}" for ratio in ratios))


if __name__ == "__main__":
    main()

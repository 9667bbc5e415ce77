"""Several callers at once, the worth of a second thread, and the work for many cores."""

from __future__ import annotations

import argparse
import math
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bench import compare, models, real_models, runners, zoo
from bench.report import Report, threads_text
from tools import native

CALLERS = (1, 2, 8)
TURN_SECONDS = 1.0
MANY_CORES = 16


def requests_a_second(calls: list[real_models.Timer]) -> float:
    """Each call has a thread of its own, which leaves Python while it runs."""
    time.sleep(compare.PAUSE_SECONDS)
    start = time.perf_counter()

    def serve(call: real_models.Timer) -> int:
        count = 0
        while time.perf_counter() < start + TURN_SECONDS:
            call()
            count += 1
        return count

    with ThreadPoolExecutor(len(calls)) as pool:
        return sum(pool.map(serve, calls)) / (time.perf_counter() - start)


def serve_model(report: Report, name: str, threads: int, rounds: int) -> None:
    path, feeds = models.path_of(name), models.feeds(name)
    ours, theirs = native.Session(path, threads=threads), runners.ort_session(path, threads)
    expected = real_models.peer_of(path)(feeds)
    np.testing.assert_array_less(zoo.distance(ours.run(feeds), expected), compare.TOLERANCE)
    names, cells = [*map(str.encode, ours.output_names)], []
    for callers in CALLERS:
        own = [real_models.linnet_call(ours, feeds) for _ in range(callers)]
        peer = [real_models.ort_call(theirs, names, feeds) for _ in range(callers)]
        for call in own + peer:
            call()
        rates = [(requests_a_second(own), requests_a_second(peer)) for _ in range(rounds)]
        ratio = statistics.median(a / b for a, b in rates)
        cells.append(f"{statistics.median(a for a, _ in rates):.0f}, {ratio:.2f}x")
        report.ratio(f"Requests a second, {callers} at once", name, ratio)
    runners.ort_call("ReleaseSession", theirs)
    report.row(name, *cells)


def run_callers(report: Report, threads: int, rounds: int) -> None:
    title = f"Requests a second and the ratio to ORT, in one session of {threads_text(threads)}"
    report.table(title, " | ".join(["Model", *(f"{count} at once" for count in CALLERS)]))
    for name in models.REAL:
        serve_model(report, name, threads, rounds)


def second_thread_gain(entry: zoo.Entry) -> float:
    sessions = [native.Session(entry.path(), threads=n, options=entry.options) for n in (1, 2)]
    calls = [feeds for feeds, _ in entry.record(sessions[0].run)]
    field = [[real_models.linnet_call(session, x) for x in calls] for session in sessions]
    one, two = (real_models.take_turn(side, True) for side in field)
    return one / two


def run_small_models(report: Report, entries: dict[str, zoo.Entry], rounds: int) -> None:
    report.table("The smallest models at 2 threads, to themselves at 1", "Model | Speed")
    for name, entry in entries.items():
        if name.endswith("-row") or name.startswith("silero"):
            # Each round has new sessions, since two of one kind differ by a few percent.
            gain = statistics.median(second_thread_gain(entry) for _ in range(rounds))
            report.row(name, f"{gain:.2f}x")


def steps_of(name: str, threads: int) -> list[tuple[float, int]]:
    session, feeds = native.Session(models.path_of(name), threads=threads), models.feeds(name)
    steps: list[tuple[float, int]] = []
    session.run(feeds)
    session.run(feeds, lambda step: steps.append((step.seconds, step.tasks)))
    return steps


def run_task_counts(report: Report, names: list[str]) -> None:
    """A bound that needs no such machine. It leaves out memory bandwidth and hand-overs."""
    columns = f"Model | Time in steps with {MANY_CORES} tasks or more | Gain that the tasks allow"
    report.table(f"Work for {MANY_CORES} cores", columns)
    for name in names:
        pairs = zip(steps_of(name, 1), steps_of(name, MANY_CORES), strict=True)
        steps = [(seconds, tasks) for (seconds, _), (_, tasks) in pairs]
        total = sum(seconds for seconds, _ in steps)
        wide = sum(seconds for seconds, tasks in steps if tasks >= MANY_CORES)
        shared = sum(seconds * math.ceil(tasks / MANY_CORES) / tasks for seconds, tasks in steps)
        report.row(name, f"{wide / total:.0%}", f"{total / shared:.1f}x")


def run(report: Report, threads: int, rounds: int) -> None:
    run_callers(report, threads, rounds)
    run_small_models(report, zoo.entries(), rounds)
    run_task_counts(report, list(models.REAL))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    run(Report(), args.threads, args.rounds)


if __name__ == "__main__":
    main()

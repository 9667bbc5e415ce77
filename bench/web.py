"""WebAssembly in Chromium, beside the native build held to 128-bit vectors."""

from __future__ import annotations

import argparse
import functools
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence

from bench import browser, compare, models, real_models, zoo
from bench.report import Report
from tools import native, web

NAMES = "mobilenet_v2", "resnet50", "minilm", "minilm-int8", "minilm-q4-int8"
TURN_SECONDS = 0.5
Timer = Callable[[int], list[float]]


class Subject:
    """A model and its inputs, with what the native build makes of them."""

    def __init__(self, name: str) -> None:
        original = name.partition("-")[0]
        entry = None if name == original else zoo.entries()[name]
        self.path = entry.path() if entry else models.path_of(name)
        self.feeds = models.feeds(original)
        self.native = native.Session(self.path, threads=1, isa="portable")
        self.expected, self.tolerance = self.native.run(self.feeds)[0], compare.TOLERANCE
        # Rounding activations makes a float's last bit count, so the original is the judge.
        if entry and entry.original:
            exact = native.Session(entry.original()).run(self.feeds)[0]
            self.tolerance = 1.1 * native.relative_error(self.expected, exact)
            self.expected = exact

    def check(self, output: native.Array) -> None:
        if not (error := native.relative_error(output, self.expected)) <= self.tolerance:
            raise ValueError(f"{self.path} is off by {error:.3g}, more than {self.tolerance:.3g}")


def native_timer(session: native.Session, feeds: native.Feeds) -> Timer:
    call = real_models.linnet_call(session, feeds)

    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return lambda runs: [once() for _ in range(runs)]


def in_turns(timers: list[Timer], rounds: int) -> list[list[float]]:
    """Each timer's median in each round. The first turn lets the engine optimise its code."""
    counts = [max(3, round(TURN_SECONDS / min(timer(6)))) for timer in timers]
    medians: list[list[float]] = [[] for _ in timers]
    for _ in range(rounds + 1):
        for timer, count, found in zip(timers, counts, medians, strict=True):
            time.sleep(compare.PAUSE_SECONDS)
            found.append(statistics.median(timer(count)))
    return [found[1:] for found in medians]


def ratio(slower: list[float], quicker: list[float]) -> str:
    return f"{statistics.median(a / b for a, b in zip(slower, quicker, strict=True)):.2f}x"


def measure(report: Report, page: browser.Page, name: str, rounds: int) -> None:
    subject = Subject(name)
    timers = [native_timer(subject.native, subject.feeds)]
    for threads in 1, 2:
        session, got = page.open(subject.path, subject.feeds, intraOpNumThreads=threads)
        if got != threads:
            raise RuntimeError(f"the page got {got} of {threads} threads")
        subject.check(page.outputs(session)[0])
        timers.append(functools.partial(page.seconds, session))
    times = own, one, two = in_turns(timers, rounds)
    simd = page.call("return (await linnet.runtimeInfo()).simd")
    cells = (1e3 * statistics.median(each) for each in times)
    report.row(name, simd, *cells, ratio(own, one), ratio(one, two))


def report_sizes(report: Report) -> None:
    report.table("WebAssembly's download, in KB", "Module | As it is | With Brotli")
    for name in web.MODULES:
        packed = subprocess.check_output(["brotli", "--stdout", web.PACKAGE / name])
        report.row(name, str((web.PACKAGE / name).stat().st_size // 1000), str(len(packed) // 1000))


def run(report: Report, rounds: int, names: Sequence[str] = NAMES) -> None:
    if reason := web.missing_tool() or browser.missing_tool():
        return report.say(f"\nWebAssembly was not measured: {reason}.")
    web.build()
    with browser.chromium() as opened:
        version = opened.capabilities["browserVersion"].partition(".")[0]
        times = "Native ms | 1 thread ms | 2 threads ms"
        report.table(
            f"WebAssembly in Chromium {version}", f"Model | SIMD | {times} | 1 to native | 2 to 1"
        )
        for name in names:
            for simd in "relaxed", "fixed":
                with browser.page(opened, simd=simd) as page:
                    measure(report, page, name, rounds)
    report_sizes(report)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    run(Report(), given.rounds, given.names)


if __name__ == "__main__":
    main()

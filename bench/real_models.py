"""Times the real models of bench/zoo in Linnet and ONNX Runtime, after checking that they agree."""

from __future__ import annotations

import argparse
import collections
import ctypes as c
import functools
import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench import compare, runners, zoo
from bench.report import Report, threads_text
from tools import native

Timer = Callable[[], float]


# Two right ways to round differ by chance in their distance from float32.
LARGEST_DISTANCE_RATIO = 1.1


def peer_of(model: Path | bytes) -> zoo.Run:
    """As a judge, and not for timing."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Without VNNI, its quicker integer kernels saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return functools.partial(onnxruntime.InferenceSession(model, options).run, None)


def judge(entry: zoo.Entry, ours: zoo.Run, peer: zoo.Run) -> tuple[float, str]:
    """The error, and a complaint if it is too large. A quantised model's is from its original."""
    if not entry.original:
        error = entry.worst_error(ours, peer)
        wrong = not error <= compare.TOLERANCE
        return error, f"differs from ONNX Runtime by {error:.2g}" if wrong else ""
    calls = entry.record(peer_of(entry.original()))
    error, theirs = (
        statistics.fmean(zoo.distance(run(feeds), exact) for feeds, exact in calls)
        for run in (ours, peer)
    )
    wrong = not error <= LARGEST_DISTANCE_RATIO * theirs
    return error, f"is {error:.3g} from float32, and ONNX Runtime {theirs:.3g}" if wrong else ""


def linnet_call(session: native.Session, feeds: native.Feeds) -> Timer:
    inputs, outputs = session.copy_in(feeds), (c.c_void_p * session.output_count)()
    arguments = [session.handle, inputs, len(inputs), outputs, len(outputs)]
    run, release = session.library.linnet_session_run, session.library.linnet_tensor_release
    return lambda: runners.time_and_release(run, arguments, outputs, release)


def ort_call(session: c.c_void_p, output_names: list[bytes], feeds: native.Feeds) -> Timer:
    arrays = [np.asarray(array, order="C") for array in feeds.values()]
    outputs = (c.c_void_p * len(output_names))()
    arguments: list[Any] = [session, None, (c.c_char_p * len(feeds))(*map(str.encode, feeds))]
    arguments += [runners.ort_values(arrays), len(feeds)]
    arguments += [(c.c_char_p * len(outputs))(*output_names), len(outputs), outputs, arrays]
    run, release = (
        runners.ort_table()[runners.ORT_SLOTS[name]] for name in ("Run", "ReleaseValue")
    )
    return lambda: runners.time_and_release(run, arguments[:8], outputs, release)


def take_turn(calls: list[Timer], shortest: bool) -> float:
    """Seconds for all the calls, in order."""
    time.sleep(compare.PAUSE_SECONDS)
    totals: list[float] = []
    while sum(totals) < compare.TURN_SECONDS:
        totals.append(sum(call() for call in calls))
    return min(totals) if shortest else statistics.median(totals)


def print_profile(session: native.Session, calls: list[native.Feeds]) -> None:
    seconds: dict[str, list[float]] = collections.defaultdict(list)
    for feeds in calls:
        session.run(feeds, lambda step: seconds[step.kernel.decode()].append(step.seconds))
    for kernel, times in sorted(seconds.items(), key=lambda item: -sum(item[1]))[:12]:
        print(f"    {1e3 * sum(times) / len(calls):9.4f} ms {len(times) // len(calls):4} {kernel}")


@dataclass(frozen=True)
class Method:
    rounds: int = 5
    shortest: bool = False
    profile: bool = False


def measure(report: Report, name: str, entry: zoo.Entry, threads: int, method: Method) -> None:
    path = entry.path()
    ours, peer = native.Session(path, threads=threads, options=entry.options), peer_of(path)
    error, complaint = judge(entry, ours.run, peer)
    if complaint:
        sys.exit(f"{name} {complaint}")
    calls = [feeds for feeds, _ in entry.record(peer)]
    del peer
    theirs, names = runners.ort_session(path, threads), [*map(str.encode, ours.output_names)]
    field = [linnet_call(ours, x) for x in calls], [ort_call(theirs, names, x) for x in calls]
    _, *rounds = (
        [take_turn(side, method.shortest) for side in field] for _ in range(method.rounds + 1)
    )
    runners.ort_call("ReleaseSession", theirs)
    if method.shortest:
        rounds = [[min(side) for side in zip(*rounds, strict=True)]]
    ratio = statistics.median(peer_time / own for own, peer_time in rounds)
    times = [1e3 * statistics.median(side) / len(calls) for side in zip(*rounds, strict=True)]
    report.row(name, *times, f"{ratio:.2f}x", f"{error:.0e}")
    report.ratio(f"{entry.group}, {threads_text(threads)}", name, ratio)
    if method.profile:
        print_profile(ours, calls)


def run(report: Report, entries: dict[str, zoo.Entry], threads: int, method: Method) -> None:
    columns = "Model | Linnet ms a call | ORT ms a call | To ORT | Error"
    report.table(f"Other models, {threads_text(threads)}", columns)
    for name, entry in entries.items():
        measure(report, name, entry, threads, method)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="of the models' names or groups")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=Method.rounds)
    parser.add_argument("--shortest", action="store_true", help="best times, for a busy machine")
    parser.add_argument("--profile", action="store_true", help="show where Linnet's time goes")
    args, report = parser.parse_args(), Report()
    chosen = {
        name: entry
        for name, entry in zoo.entries().items()
        if re.search(args.pattern, name) or re.search(args.pattern, entry.group)
    }
    if not chosen:
        parser.error(f"the models are: {', '.join(zoo.entries())}")
    for threads in args.threads:
        run(report, chosen, threads, Method(args.rounds, args.shortest, args.profile))
    report.summary()


if __name__ == "__main__":
    main()

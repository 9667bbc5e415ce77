"""Times each operator alone in Linnet and ONNX Runtime, after checking that they agree."""

from __future__ import annotations

import argparse
import collections
import re
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

from bench import compare, real_models, runners, zoo
from bench.operator_cases import Case, cases
from bench.report import Report
from tools import native

ROUNDS = 7
TURN_SECONDS = 0.002
BEHIND = 0.9
# Two roundings of float16, since ONNX Runtime may round between an operator's steps.
HALF_TOLERANCE = 2e-3


def disagrees(got: list[native.Array], expected: list[native.Array]) -> bool:
    tolerance = HALF_TOLERANCE if expected[0].dtype == np.float16 else compare.TOLERANCE
    return not zoo.distance(got, expected) <= tolerance


def best_time(call: real_models.Timer) -> float:
    times = [call()]
    while sum(times) < TURN_SECONDS:
        times.append(call())
    return min(times)


def measure(case: Case, path: Path) -> tuple[float, float] | None:
    """Linnet's seconds and its ratio, or None if ONNX Runtime cannot run the case."""
    model, feeds = case.build()
    try:
        expected = real_models.peer_of(model)(feeds)
    except Exception:  # its errors have no common class
        return None
    ours = native.Session(model, threads=1)
    if disagrees(ours.run(feeds), expected):
        sys.exit(f"{case} differs from ONNX Runtime")
    path.write_bytes(model)
    theirs, names = runners.ort_session(path, 1), [*map(str.encode, ours.output_names)]
    field = real_models.linnet_call(ours, feeds), real_models.ort_call(theirs, names, feeds)
    rounds = [[best_time(side) for side in field] for _ in range(ROUNDS)]
    runners.ort_call("ReleaseSession", theirs)
    return min(own for own, _ in rounds), statistics.median(peer / own for own, peer in rounds)


def run(report: Report, pattern: str = "", shown_below: float = BEHIND) -> None:
    onnxruntime.set_default_logger_severity(4)
    by_type: dict[str, list[float]] = collections.defaultdict(list)
    report.table(f"Single operators under {shown_below}x, 1 thread", "Case | Linnet µs | To ORT")
    with tempfile.TemporaryDirectory() as folder:
        for case in (case for case in cases() if re.search(pattern, str(case))):
            if not (result := measure(case, Path(folder, "model.onnx"))):
                continue
            seconds, ratio = result
            report.ratio("Single operators, 1 thread", str(case), ratio)
            by_type[case.dtype].append(ratio)
            if ratio < shown_below:
                report.row(str(case), 1e6 * seconds, f"{ratio:.2f}x")
    report.table("Single operators by type", f"Type | Cases | Geometric mean | Under {BEHIND}x")
    for dtype, ratios in by_type.items():
        mean, behind = statistics.geometric_mean(ratios), sum(r < BEHIND for r in ratios)
        report.row(dtype, str(len(ratios)), f"{mean:.2f}x", str(behind))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="as in 'Tile (int32|bool) narrow'")
    parser.add_argument("--below", type=float, default=BEHIND, help="the ratio of the cases shown")
    args, report = parser.parse_args(), Report()
    run(report, args.pattern, args.below)
    report.summary()


if __name__ == "__main__":
    main()

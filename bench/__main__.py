"""Every measure against ONNX Runtime, in one run."""

from __future__ import annotations

import argparse
import os
from unittest import mock

from bench import (
    adapters,
    bf16,
    compare,
    half_weights,
    language,
    limits,
    models,
    operators,
    python_calls,
    real_models,
    sharing,
    startup,
    threads,
    web,
    zoo,
)
from bench.report import Report
from tools import native

PAGE = native.ROOT / "docs/performance.md"
START = "<!-- Written by `make bench BENCH_FLAGS=--publish`, from here to the end. -->\n"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--quick", action="store_true", help="only the five benchmark models")
    parser.add_argument("--publish", action="store_true", help="rewrite the manual's figures")
    parser.add_argument(
        "--rounds", type=int, default=real_models.Method.rounds, help="of the slower tables"
    )
    args, report = parser.parse_args(), Report()
    entries = {} if args.quick else zoo.entries()
    # Exports and downloads come first, so that nothing else runs while anything is timed.
    for name in models.BENCHMARK:
        models.path_of(name)
    for entry in entries.values():
        entry.path()
    report.say(compare.machine())
    for count in args.threads:
        compare.run(report, list(models.BENCHMARK), count, compare.ROUNDS)
    if compare.instruction_set() == "avx512":
        with mock.patch.dict(os.environ, LINNET_ISA="avx2"):
            compare.run(report, ["resnet50", "bert_base"], 1, compare.ROUNDS)
    startup.run(report, models.REAL, max(args.threads), args.rounds)
    python_calls.run(report, args.threads, compare.ROUNDS)
    for count in args.threads if entries else ():
        real_models.run(report, entries, count, real_models.Method(args.rounds))
    if entries:
        operators.run(report)
        threads.run(report, max(args.threads), args.rounds)
        for count in args.threads:
            language.run(report, list(language.SUBJECTS), count, (args.rounds + 1) // 2)
        bf16.run(report, min(args.threads))
        adapters.run(report, min(args.threads), compare.ROUNDS)
        sharing.run(report)
        half_weights.run(report)
        web.run(report, args.rounds)
    for line in ["\n### Limits\n", *limits.lines()] if entries else []:
        report.say(line)
    details, report.lines = report.lines, []
    report.summary()
    if args.publish:
        tables = "\n".join([details[0], *report.lines, *details[1:]])
        PAGE.write_text(f"{PAGE.read_text().partition(START)[0]}{START}\n{tables}\n")
        PAGE.with_suffix(".svg").write_text(report.chart())


if __name__ == "__main__":
    main()

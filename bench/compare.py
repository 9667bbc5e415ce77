"""Times Linnet, ONNX Runtime and OpenVINO in turns, after checking that they agree."""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import onnxruntime

from bench import models, runners
from bench.report import Report, threads_text
from tools import native

TOLERANCE = 1e-4
ROUNDS = 9
TURN_SECONDS = 0.25
# ONNX Runtime's workers spin for some 50 ms after a run, and would slow the next in turn.
PAUSE_SECONDS = 0.1
RUNNERS: dict[str, Callable[[Path, models.Feeds, native.Array, int], runners.Runner]] = {
    "Linnet": runners.Linnet,
    "ORT": runners.OnnxRuntime,
    "OpenVINO": runners.OpenVino,
}


@dataclass
class Result:
    """Each runtime's seconds for a call, and the FMA peak in flop/s, for each round."""

    seconds: dict[str, list[float]]
    peaks: list[float]

    def speedup(self, peer: str) -> float:
        pairs = zip(self.seconds[peer], self.seconds["Linnet"], strict=True)
        return statistics.median(theirs / ours for theirs, ours in pairs)


def fma_peak(isa: str, threads: int) -> float:
    def rate(_: int) -> float:
        return float(runners.probe().fma_rate(isa.encode(), 20_000_000))

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(rate, range(threads)))


def take_turn(runner: runners.Runner) -> float:
    time.sleep(PAUSE_SECONDS)
    once = runner.time(1)
    calls = max(1, int(0.002 / once))
    samples = max(3, int(TURN_SECONDS / max(once, 0.002)))
    return statistics.median(runner.time(calls) for _ in range(samples))


def measure(
    path: Path,
    feeds: models.Feeds,
    threads: int,
    rounds: int,
    isa: str | None = None,
    peers: Iterable[str] = RUNNERS,
) -> Result:
    """The peak is measured only if `isa` is given."""
    (expected,) = onnxruntime.InferenceSession(path).run(None, feeds)
    field = {name: RUNNERS[name](path, feeds, expected, threads) for name in peers}
    for name, runner in field.items():
        runner.time(2)
        error = native.relative_error(runner.output, expected)
        if not error <= TOLERANCE:
            sys.exit(f"{path}: {name} differs from ONNX Runtime by {error:.2g}")
    result, names = Result({name: [] for name in field}, []), list(field)
    for round_number in range(rounds):
        for turn in range(len(names)):
            name = names[(round_number + turn) % len(names)]
            result.seconds[name].append(take_turn(field[name]))
        if isa:
            time.sleep(PAUSE_SECONDS)
            result.peaks.append(fma_peak(isa, threads))
    for runner in field.values():
        runner.close()
    return result


def cells_of(result: Result, flops: float) -> list[str]:
    medians = [statistics.median(times) for times in result.seconds.values()]
    peak = max(result.peaks)
    cells = [f"{1e3 * seconds:.4g}" for seconds in medians]
    cells += [f"{result.speedup(peer):.2f}x" for peer in ("ORT", "OpenVINO")]
    cells.append(" / ".join(f"{flops / s / peak:.0%}" for s in medians) if peak else "n/a")
    return [*cells, f"{peak / 1e9:.0f}"]


def processor_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.partition(": ")[2] for line in lines if "model name" in line), "unknown")


def instruction_set() -> str:
    device = native.Session(native.ROOT / "examples/digits.onnx").device
    return device.removeprefix("cpu (").removesuffix(")")


def machine() -> str:
    peers = f"ONNX Runtime {version('onnxruntime')}, OpenVINO {version('openvino')}"
    return f"{processor_name()}, {instruction_set()}; {peers}. Above 1x, Linnet is better."


def run(
    report: Report, names: list[str], threads: int, rounds: int, exporter: str = "torchscript"
) -> None:
    isa = instruction_set()
    columns = "Model | Linnet ms | ORT ms | OpenVINO ms | To ORT | To OpenVINO | Shares of peak"
    report.table(f"Latency, {isa}, {threads_text(threads)}", f"{columns} | Peak GFLOP/s")
    for name in names:
        path, feeds = models.path_of(name, exporter), models.feeds(name)
        result = measure(path, feeds, threads, rounds, isa)
        report.row(name, *cells_of(result, native.Session(path).flops(feeds)))
        kind = "A call of the tiny MLP" if name == "mlp" else "Latency"
        if not os.environ.get("LINNET_ISA"):  # the peers do not obey it
            report.ratio(f"{kind}, {isa}, {threads_text(threads)}", name, result.speedup("ORT"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(models.BENCHMARK))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--exporter", choices=models.EXPORTERS, default="torchscript")
    args, report = parser.parse_args(), Report()
    report.say(machine())
    for threads in args.threads:
        run(report, args.names, threads, args.rounds, args.exporter)
    report.summary()


if __name__ == "__main__":
    main()

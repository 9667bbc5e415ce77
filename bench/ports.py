"""Latency of the cross builds, to the native one's: python -m bench.ports [PLATFORM ...]"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bench import models
from tools import native
from tools.platforms import PLATFORMS, RUNNERS, run_on

RUNS = {"mobilenet_v2": 60, "resnet50": 5, "minilm": 20, "bert_base": 5}
NATIVE = "native"


def command(build: str, *words: object) -> str:
    if build != NATIVE:
        return run_on(build, PLATFORMS[build].folder / "linnet", *words)
    return subprocess.check_output([native.BUILD / "linnet", *map(str, words)], text=True)


def check_outputs(builds: list[str], given: list[object], folder: Path) -> None:
    for build in builds:
        command(build, "run", *given, "-o", folder / build)
        for file in (folder / NATIVE).iterdir():
            error = native.relative_error(np.load(folder / build / file.name), np.load(file))
            if not error < 1e-5:
                raise SystemExit(f"{build}: {file.name} is off by {error}")


def measure(builds: list[str], given: list[object], rounds: int) -> dict[str, float]:
    """The median latency of each build's fastest round."""
    best = dict.fromkeys(builds, float("inf"))
    for _ in range(rounds):
        for build in builds:
            report = json.loads(command(build, "bench", *given, "--json"))
            best[build] = min(best[build], report["latency_ms"]["p50"])
    return best


def main() -> None:
    direct = [name for name in RUNNERS if name.endswith("x86_64")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platforms", nargs="*", default=direct, help="built by make dist")
    parser.add_argument("--models", nargs="+", default=list(RUNS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    builds = [NATIVE, *options.platforms]
    print(f"| Model | Threads | Native, ms | {' | '.join(builds[1:])} |")
    print("| --- " * (len(builds) + 2) + "|")
    for name in options.models:
        with tempfile.TemporaryDirectory() as scratch:
            feeds = Path(scratch, "feeds.npz")
            np.savez(feeds, allow_pickle=False, **models.feeds(name))
            given: list[object] = [models.path_of(name), "-i", feeds]
            check_outputs(builds, given, Path(scratch))
            for threads in 1, 2:
                runs = RUNS.get(name, 20)
                times = measure(
                    builds, [*given, "--threads", threads, "--runs", runs], options.rounds
                )
                run = times.pop(NATIVE)
                ratios = (f"{taken / run:.2f}" for taken in times.values())
                print(f"| {name} | {threads} | {run:.2f} | {' | '.join(ratios)} |", flush=True)


if __name__ == "__main__":
    main()

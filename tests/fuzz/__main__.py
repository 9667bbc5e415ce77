"""Runs the fuzzers: python -m tests.fuzz [--brief] [TARGET...] [libFuzzer's flags]

Models to start from come from the Python tests: see record.py. Findings land in build/fuzz."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

BUILD = Path(__file__).resolve().parents[2] / "build"
SEEDS = {"read": "model", "run": "model", "arrays": "arrays", "caches": "caches"}
SEEDS |= {"ort": "ort", "adapters": "adapters"}
FLAGS = ["-seed=1", "-timeout=60", "-max_len=24000", "-print_final_stats=1", "-close_fd_mask=2"]
BRIEF_SEEDS = 500
# A request for too much memory must come back as an error, as it does without the sanitizer.
OPTIONS = "allocator_may_return_null=1:max_allocation_size_mb=256:quarantine_size_mb=64"


def write_seeds(folder):
    for name in SEEDS.values():
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "caches/flips").write_bytes(bytes(range(20)))
    arrays = {
        kind: np.arange(6).reshape(2, 3).astype(kind)
        for kind in ["f4", ">i8", "?", "f2", "U3", "S2"]
    }
    arrays |= {
        "columns": np.asfortranarray(arrays["f4"]),
        "scalar": np.float64(1),
        "empty": np.ones((0, 2)),
    }
    for index, array in enumerate(arrays.values()):
        np.save(folder / f"arrays/{index}.npy", array)
    np.savez(folder / "arrays/stored.npz", **arrays)
    np.savez_compressed(folder / "arrays/deflated.npz", **arrays)
    shutil.copy(Path(__file__).with_name("seed.onnx_adapter"), folder / "adapters")


def some_of(seeds, folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for path in sorted(seeds.iterdir())[:BRIEF_SEEDS]:
        shutil.copy(path, folder)
    return folder


def fuzz(target, flags, brief):
    work, seeds = BUILD / "fuzz" / target, BUILD / "seeds" / SEEDS[target]
    (work / "corpus").mkdir(parents=True, exist_ok=True)
    line = [BUILD / f"fuzz/tests/fuzz/fuzz_{target}"]
    line += [some_of(seeds, work / "brief"), "-max_total_time=8"] if brief else ["corpus", seeds]
    environment = {**os.environ, "ASAN_OPTIONS": OPTIONS, "UBSAN_OPTIONS": "print_stacktrace=1"}
    with open(work / "log", "w") as log:
        done = subprocess.run(
            [*line, *FLAGS, "-malloc_limit_mb=100000000", *flags],
            cwd=work,
            env=environment,
            stderr=log,
        )
    said = (work / "log").read_text(errors="replace").splitlines()
    print(
        f"{target}:",
        *(said[-60:] if done.returncode else [s for s in said if s.startswith("Done")]),
        sep="\n  ",
    )
    return done.returncode


if __name__ == "__main__":
    write_seeds(BUILD / "seeds")
    words = [word for word in sys.argv[1:] if word != "--brief"]
    flags = [word for word in words if word.startswith("-")]
    targets = [word for word in words if word not in flags] or SEEDS
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        codes = list(pool.map(lambda name: fuzz(name, flags, "--brief" in sys.argv), targets))
    sys.exit(any(codes))

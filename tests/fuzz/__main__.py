"""Runs the fuzzers: python -m tests.fuzz [TARGET...] [libFuzzer's flags]

Models to start from come from the Python tests: see record.py. Findings land in build/fuzz."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

BUILD = Path(__file__).resolve().parents[2] / "build"
SEEDS = {"read": "model", "run": "model", "arrays": "arrays", "caches": "caches"}
FLAGS = ["-seed=1", "-timeout=60", "-max_len=24000", "-print_final_stats=1", "-close_fd_mask=2"]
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


def fuzz(target, flags):
    work = BUILD / "fuzz" / target
    (work / "corpus").mkdir(parents=True, exist_ok=True)
    line = [BUILD / f"fuzz/tests/fuzz/fuzz_{target}", "corpus", BUILD / "seeds" / SEEDS[target]]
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
    flags = [word for word in sys.argv[1:] if word.startswith("-")]
    sys.exit(
        any(
            [fuzz(target, flags) for target in [w for w in sys.argv[1:] if w not in flags] or SEEDS]
        )
    )

"""Run by Windows' Python: compiles each IR file for one generation of NPU, and prints the verdicts.

Usage: intel_compiler.py PLATFORM FOLDER
"""

import json
import sys
import time
from pathlib import Path

import openvino

platform, folder = sys.argv[1:]
core = openvino.Core()
settings = {"NPU_COMPILER_TYPE": "PLUGIN", "NPU_PLATFORM": platform}
verdicts = Path(folder, f"{platform}.jsonl")
done = {json.loads(line)["file"] for line in verdicts.read_text().splitlines()}
for path in sorted(Path(folder).rglob("*.xml")):
    name = path.relative_to(folder).as_posix()
    if name in done:
        continue
    # The compiler may end the process, so the verdict until it returns is that it did.
    with verdicts.open("a") as log:
        print(json.dumps({"file": name, "error": "the compiler crashed"}), file=log, flush=True)
        start, error = time.perf_counter(), ""
        try:
            core.compile_model(core.read_model(path), "NPU", settings)
        except RuntimeError as failure:
            error = " ".join(str(failure).split())
        seconds = time.perf_counter() - start
        print(json.dumps({"file": name, "error": error, "seconds": seconds}), file=log)

"""Runs clang-tidy on each C file that is built: python -m tools.tidy BUILD JOBS [FILES]"""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.platforms import ROOT, zig

ORT_HEADERS = ROOT / ".cache/onnxruntime-cpp/include/onnxruntime/core/session"


def commands(build: Path) -> dict[str, dict[str, str]]:
    """One for each file. Kernels are built for each instruction set, and checked as AVX2."""
    chosen: dict[str, dict[str, str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        is_ours = (
            entry["file"].endswith(".c") and build.resolve() not in Path(entry["file"]).parents
        )
        if is_ours and (entry["file"] not in chosen or "KERNELS_AVX2" in entry["command"]):
            chosen[entry["file"]] = entry
    clients = [*ROOT.glob("tests/ort/*.c"), *ROOT.glob("tests/full/*.c")]
    for path in clients if ORT_HEADERS.exists() else []:
        line = f"cc -D_GNU_SOURCE -isystem {ORT_HEADERS} -c {path}"
        chosen[str(path)] = {"directory": str(ROOT), "file": str(path), "command": line}
    return chosen | commands_for_ports()


def commands_for_ports() -> dict[str, dict[str, str]]:
    """With the headers that zig has for those systems."""
    ports = {
        "windows": ("x86_64-w64-windows-gnu -D_UCRT -DWIN32_LEAN_AND_MEAN", "any-windows-any"),
        "macos": ("x86_64-apple-macos11 -D_DARWIN_C_SOURCE", "any-darwin-any"),
    }
    chosen = {}
    for folder, (target, headers) in ports.items():
        system = f"-nostdlibinc -idirafter {zig().parent}/lib/libc/include/{headers}"
        for path in ROOT.glob(f"src/platform/{folder}/*.c"):
            line = f"cc --target={target} {system} -I{ROOT}/src -c {path}"
            chosen[str(path)] = {"directory": str(ROOT), "file": str(path), "command": line}
    return chosen | commands_for_wasm()


def commands_for_wasm() -> dict[str, dict[str, str]]:
    """WASI's C library stands in for Emscripten's, since both are musl."""
    headers = zig().parent / "lib/libc/include"
    system = f"-nostdlibinc -idirafter {headers}/wasm-wasi-musl -idirafter {headers}/generic-musl"
    flags = f"--target=wasm32-wasi -matomics -mbulk-memory -D_GNU_SOURCE {system}"
    flags += " -Wno-implicit-function-declaration"  # It lacks qsort_r.
    return {
        str(path): {
            "directory": str(ROOT),
            "file": str(path),
            "command": f"cc {flags} -Iinclude -Isrc -Iproviders -c {path}",
        }
        for path in (*ROOT.glob("src/platform/wasm/*.c"), *ROOT.glob("js/native/*.c"))
    }


def main(build: str, jobs: str, *files: str) -> int:
    chosen, folder = commands(Path(build)), Path(build) / "tidy"
    folder.mkdir(exist_ok=True)
    (folder / "compile_commands.json").write_text(json.dumps(list(chosen.values())))

    def passes(file: str) -> bool:
        done = subprocess.run(
            ["clang-tidy-14", "-p", folder, "--quiet", file], capture_output=True, text=True
        )
        print(done.stdout, end="", flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(int(jobs)) as pool:
        return not all(list(pool.map(passes, files or chosen)))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""Builds the npm package into build/web/package, and the example page into build/web/site."""

from __future__ import annotations

import argparse
import contextlib
import functools
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
WEB = ROOT / "build/web"
PACKAGE, SITE = WEB / "package", WEB / "site"
MODULES = "linnet-fixed.wasm", "linnet-relaxed.wasm"
ISOLATION = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
}


def environment_for(prefix: str) -> dict[str, str]:
    """With the programs that the Makefile installs from conda-forge, if it has."""
    folder = ROOT / ".cache" / prefix
    path = f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PATH": path, "CONDA_PREFIX": str(folder)}


def missing_tool() -> str | None:
    for prefix, program in (("emscripten", "emcmake"), ("typescript", "tsc")):
        if not shutil.which(program, path=environment_for(prefix)["PATH"]):
            return f"it needs {program} on the path, or micromamba to install it"
    return None


def run(prefix: str, *words: str | Path) -> None:
    subprocess.run(words, cwd=ROOT, env=environment_for(prefix), check=True)


def build_modules(folder: Path, *options: str) -> None:
    run(
        "emscripten",
        "emcmake",
        "cmake",
        "-S",
        ".",
        "-B",
        folder,
        "--log-level=WARNING",
        "-DCMAKE_RULE_MESSAGES=OFF",
        "-DCMAKE_TARGET_MESSAGES=OFF",
        *options,
    )
    run("emscripten", "cmake", "--build", folder, "--parallel", str(os.cpu_count()))


def compile_scripts() -> None:
    for folder in PACKAGE, SITE:
        shutil.rmtree(folder, ignore_errors=True)
    for project, folder in ("js", PACKAGE), ("examples/web", SITE), ("bench", WEB / "bench"):
        run("typescript", "tsc", "--project", project, "--outDir", folder)


def check() -> None:
    if not shutil.which("tsc", path=environment_for("typescript")["PATH"]):
        sys.exit("checking the TypeScript needs tsc on the path, or micromamba to install it")
    compile_scripts()


@functools.cache
def build(operators: Path | None = None) -> None:
    folder = WEB / ("small" if operators else "wasm")
    build_modules(folder, f"-DLINNET_OPERATORS={operators.resolve() if operators else ''}")
    compile_scripts()
    for file in (*(folder / name for name in MODULES), ROOT / "js/package.json", ROOT / "LICENSE"):
        shutil.copy(file, PACKAGE)
    shutil.copy(ROOT / "docs/javascript.md", PACKAGE / "README.md")
    shutil.copytree(PACKAGE, SITE / "linnet", ignore=shutil.ignore_patterns("*.ts", "*.md"))
    for name in "web/index.html", "web/page.css", "digits.onnx", "../cli/page/layout.js":
        shutil.copy(ROOT / "examples" / name, SITE)


def pack() -> Path:
    """Writes what was built to dist/, as `npm pack` would."""
    about = json.loads((PACKAGE / "package.json").read_text())
    tarball = ROOT / f"dist/{about['name']}-{about['version']}.tgz"
    tarball.parent.mkdir(exist_ok=True)
    with tarfile.open(tarball, "w:gz") as archive:
        for file in sorted(PACKAGE.iterdir()):
            member = tarfile.TarInfo(f"package/{file.name}")
            member.size = file.stat().st_size
            archive.addfile(member, io.BytesIO(file.read_bytes()))
    return tarball


class Handler(SimpleHTTPRequestHandler):
    def __init__(self, *arguments: Any, folder: Path, headers: dict[str, str]) -> None:
        self.added = headers
        super().__init__(*arguments, directory=str(folder))

    def end_headers(self) -> None:
        for name, value in {"Cache-Control": "no-cache", **self.added}.items():
            self.send_header(name, value)
        super().end_headers()

    def log_message(self, *_: Any) -> None:
        pass


def server(folder: Path, port: int = 0, headers: dict[str, str] = ISOLATION) -> ThreadingHTTPServer:
    handler = functools.partial(Handler, folder=folder, headers=headers)
    return ThreadingHTTPServer(("127.0.0.1", port), handler)


def serve(port: int) -> None:
    try:
        started = server(SITE, port)
    except OSError:
        started = server(SITE)
    print(f"Open http://localhost:{started.server_port}/ and stop with Ctrl-C.", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        started.serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["build", "pack", "serve", "check"])
    parser.add_argument("--operators", type=Path, help="a list of the only operators to build")
    parser.add_argument("--port", type=int, default=8000, help="or a free one, if that is taken")
    given = parser.parse_args()
    if given.action == "check":
        return check()
    if reason := missing_tool():
        sys.exit(reason)
    build(given.operators)
    if given.action == "pack":
        print(pack())
    if given.action == "serve":
        serve(given.port)


if __name__ == "__main__":
    main()

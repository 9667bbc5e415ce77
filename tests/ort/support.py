"""Programs built against ONNX Runtime's own headers and library, and run on either library."""

import os
import subprocess
from pathlib import Path

import onnxruntime
import pytest

from tests.support import BUILD, SANITIZED
from tools import native

HERE = Path(__file__).parent
HEADERS = native.ROOT / ".cache/onnxruntime-cpp/include/onnxruntime/core/session"
THEIRS = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*"))
OURS = BUILD / "ort"

needs_headers = pytest.mark.skipif(
    not HEADERS.exists(), reason="needs conda-forge's onnxruntime-cpp, which .ci/run installs"
)


def build(source, output, *flags):
    """Links against ONNX Runtime's library, so that running on ours is a swap of one file."""
    compiler = ["c++", "-std=c++17"] if str(source).endswith("pp") else ["cc", "-std=gnu11"]
    checked = ["-fsanitize=address"] if SANITIZED else []
    line = [*compiler, "-Wall", "-Werror", *checked, "-isystem", HEADERS, HERE / source]
    environment = {k: v for k, v in os.environ.items() if k != "LD_PRELOAD"}
    subprocess.run([*line, "-o", output, *flags], check=True, env=environment)
    return output


def their_folder(parent):
    folder = parent / "theirs"
    folder.mkdir(exist_ok=True)
    if not (folder / "libonnxruntime.so.1").exists():
        (folder / "libonnxruntime.so.1").symlink_to(THEIRS)
    return folder


def run(library_folder, *words, cwd=None):
    leaks = f"detect_leaks={int(library_folder == OURS)}"
    environment = {**os.environ, "LD_LIBRARY_PATH": str(library_folder), "ASAN_OPTIONS": leaks}
    environment.pop("LD_PRELOAD", None)
    line = [str(word) for word in words]
    return subprocess.run(line, capture_output=True, text=True, env=environment, cwd=cwd)


def transcript(library_folder, *words, cwd=None):
    done = run(library_folder, *words, cwd=cwd)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout.splitlines()

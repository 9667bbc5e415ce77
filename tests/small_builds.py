"""What the tests of LINNET_OPERATORS share."""

import functools
import re
import subprocess
import tempfile
from pathlib import Path

from tests.support import command
from tools import native

CONV_KERNELS = {
    "tuned": "gemm",
    "16-bit weights": "gemm",
    "narrow groups": "grouped",
    "few filters": "few_filters",
    "planar": "few_filters",
}


def listing(*paths):
    done = command("inspect", "--operators", *paths)
    assert done.returncode == 0, done.stderr
    return done.stdout


def read_list(content):
    """What CMake says about a list, and the header that it writes for it."""
    with tempfile.TemporaryDirectory() as folder:
        source, header = Path(folder, "operators.txt"), Path(folder, "built.h")
        source.write_bytes(content)
        settings = [f"-DROOT={native.ROOT}", f"-DLIST={source}", f"-DOUTPUT={header}"]
        line = ["cmake", *settings, "-P", native.ROOT / "cmake/built_operators.cmake"]
        done = subprocess.run(line, capture_output=True, text=True)
        assert (done.returncode == 0) == header.exists()
        said = " ".join((done.stdout + done.stderr).split())
        return said, header.read_text() if header.exists() else None


@functools.cache
def built(text):
    said, header = read_list(text.encode())
    assert header, said
    return set(re.findall(r"BUILT_(\w+) 1", header))


def needs(path):
    """What the whole library uses to compile a model. None if it refuses the model."""
    done = command(path, program="tests/unit/print_needs")
    if done.returncode:
        return None
    used = set()
    for name, method in (line.split("\t") for line in done.stdout.splitlines()):
        if name == "fused_FusedConv":
            used.add(f"Conv_{CONV_KERNELS.get(method) or method.split()[0]}")
        else:
            used.add("Cast_tuned" if name == "Cast" and method else name)
    return used


def lacking(paths):
    """For each list that some of the models give, what a build from it would not have."""
    found = {}
    for path in paths:
        if (used := needs(path)) and (missing := used - built(text := listing(path))):
            found.setdefault(" ".join(text.split()), set()).update(missing)
    return found

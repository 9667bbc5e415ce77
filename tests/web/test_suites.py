"""The engine's own tests, with their sessions in Node."""

import os
import shlex
import subprocess
import sys

import pytest

from tests.web.support import NODES
from tools import web

SUITES = ["node_cases", "extreme_values", "empty_sizes", "edge_cases", "tuned_against_plain"]


@pytest.mark.parametrize("simd", NODES)
def test_node_cases_awkward_values_and_kernels(simd):
    engine = [
        NODES[simd] or NODES["relaxed"],
        "tests/web/remote_engine.mjs",
        str(web.PACKAGE),
        simd,
    ]
    remote = {"LINNET_REMOTE": shlex.join(engine), "LINNET_REMOTE_ISAS": "simd128"}
    files = [f"tests/python/test_{suite}.py" for suite in SUITES]
    files += web.ROOT.glob("tests/python/*/test_kernels.py")
    line = [sys.executable, "-m", "pytest", "-n", "2", "--tb=short", *files]
    subprocess.run(line, env=os.environ | remote, cwd=web.ROOT, check=True)

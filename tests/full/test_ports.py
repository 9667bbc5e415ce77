"""The cross builds: with musl, under QEMU and under Wine."""

import os
import shlex
import subprocess
import sys

import numpy as np
import pytest

from bench import models
from tests.ports.targets import built
from tests.support import session
from tools import native
from tools.platforms import RUNNERS, WINE, line_of, run_on

EMULATED = "linux-aarch64", "linux-armv7"
SUITES = ["node_cases", "extreme_values", "empty_sizes", "edge_cases"]


@pytest.mark.parametrize("name", RUNNERS)
def test_the_c_tests(name):
    folder = built(name)
    programs = [p for p in folder.rglob("test_*") if p.is_file() and p.suffix in ("", ".exe")]
    assert len(programs) >= 20
    for program in programs:
        assert "OK ]" in run_on(name, program.with_suffix("")), program


@pytest.mark.parametrize("name", RUNNERS)
def test_node_cases_and_awkward_values(name):
    engine = next(p for p in built(name).rglob("remote_engine*") if p.suffix in ("", ".exe"))
    remote = {
        "LINNET_REMOTE": shlex.join(line_of(name, engine.with_suffix(""))),
        "LINNET_REMOTE_ISAS": RUNNERS[name][1],
    }
    line = [sys.executable, "-m", "pytest", "-n", "2", "--tb=short"]
    files = [f"tests/python/test_{suite}.py" for suite in SUITES]
    subprocess.run([*line, *files], env=os.environ | WINE | remote, cwd=native.ROOT, check=True)


@pytest.mark.parametrize("name", [name for name in RUNNERS if name not in EMULATED])
@pytest.mark.parametrize("model", ["mobilenet_v2", "resnet50", "minilm", "bert_base"])
def test_the_benchmark_models_agree_from_a_folder_in_any_script(name, model, tmp_path):
    folder = tmp_path / "模型 ü"
    folder.mkdir()
    path, feeds = models.path_of(model), models.feeds(model)
    for file in path.parent.iterdir():
        (folder / file.name).write_bytes(file.read_bytes())
    np.savez_compressed(folder / "输入.npz", **feeds)
    words = "run", f"模型 ü/{path.name}", "-i", "模型 ü/输入.npz", "-o", "模型 ü/结果"
    run_on(name, built(name) / "linnet", *words, cwd=tmp_path)
    ours = session(path)
    for port, expected in zip(ours.output_names, ours.run(feeds), strict=True):
        assert native.relative_error(np.load(folder / f"结果/{port}.npy"), expected) < 1e-5

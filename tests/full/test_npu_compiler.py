"""Intel's NPU compiler judges the IR, for each generation. It is in OpenVINO's wheel for Windows,
needs no device, and runs under Wine."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import pytest

from tests.networks import NETWORKS, network
from tests.npu.test_operators import CASES, add
from tests.support import Graph, command
from tools import native

PYTHON = native.ROOT / ".cache/windows/python.exe"
PLATFORMS = "3720", "4000", "5010"
pytestmark = pytest.mark.skipif(
    not (shutil.which("wine") and PYTHON.exists()),
    reason="it needs Wine, and Windows' Python in .cache/windows, which takes micromamba",
)


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    settings = {
        "WINEPREFIX": str(tmp_path_factory.mktemp("wine")),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml=;winedbg.exe=d",
    }

    def run(*words):
        env = os.environ | settings
        subprocess.run(["wine", *words], env=env, input=b"", capture_output=True, check=False)

    run("wineboot", "--init")
    return run


def judge(wine, folder, platform):
    """The verdict on each file. After a crash the script goes on with the next."""
    log, count, verdicts = folder / f"{platform}.jsonl", len([*folder.rglob("*.xml")]), {}
    log.touch()
    while len(verdicts) < count:
        wine(PYTHON, Path(__file__).with_name("intel_compiler.py"), platform, folder)
        before = len(verdicts)
        verdicts = {each["file"]: each for each in map(json.loads, log.read_text().splitlines())}
        assert len(verdicts) > before, "the compiler did not start"
    return verdicts


def assert_compiles(wine, folder):
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda platform: judge(wine, folder, platform), PLATFORMS))
    refused = {}
    for platform, verdicts in zip(PLATFORMS, results, strict=True):
        seconds = sum(each.get("seconds", 0) for each in verdicts.values())
        print(f"{platform}: {len(verdicts)} parts in {seconds:.0f} s")
        refused |= {
            (platform, name): v["error"][-300:] for name, v in verdicts.items() if v["error"]
        }
    print(*refused.items(), sep="\n")
    assert all(results) and not refused


def write_ir(path, folder, *words):
    """Gives the operators that stay on the CPU."""
    done = command("inspect", path, "--npu-ir", folder, "--json", *words)
    assert done.returncode == 0, done.stderr
    return [n["operator"] for n in json.loads(done.stdout)["placement"] if n["device"] == "cpu"]


def test_every_operator_form(wine, tmp_path):
    forms = [(opset, each) for opset, cases in CASES.items() for each in cases]
    for number, (opset, form) in enumerate(forms):
        g = Graph(opset)
        path = tmp_path / f"{number}-{form[0]}.onnx"
        onnx.save(g.model(*add(g, *form)), path)
        assert not write_ir(path, path.with_suffix(""))
    assert_compiles(wine, tmp_path)


def test_the_compiler_can_refuse(wine, tmp_path):
    g = Graph()
    onnx.save(g.model(g.Relu(g.input(2, 3))), tmp_path / "model.onnx")
    write_ir(tmp_path / "model.onnx", tmp_path)
    part = tmp_path / "part-1.xml"
    part.write_text(
        part.read_text().replace('"ReLU" version="opset1"', '"BitwiseNot" version="opset1"')
    )
    assert judge(wine, tmp_path, PLATFORMS[0])["part-1.xml"]["error"]


@pytest.mark.parametrize("name", NETWORKS)
def test_a_real_network(name, wine, tmp_path):
    path, _, sizes = network(name)
    words = [f"--dim={axis}={size}" for axis, size in sizes.items()]
    print(name, sizes, "on the CPU:", write_ir(path, tmp_path, *words))
    assert_compiles(wine, tmp_path)
    shutil.rmtree(tmp_path)

"""Discovery, selection and partitioning, with the example provider posing as devices."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.python.test_execution import random_step
from tests.support import BUILD, Graph, assert_close, command, session

EXAMPLE = BUILD / "examples/liblinnet_example.so"


def layer(g, x):
    return g.Relu(g.Add(g.MatMul(x, g.weights(96, 96)), g.random(96)))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """With a copy of the command, which has none of the build's own providers beside it."""
    (tmp_path / "bin").mkdir()
    for name in ("linnet", "liblinnet.so.0"):
        shutil.copy(BUILD / name, tmp_path / "bin")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LINNET_PROVIDER_PATH", str(EXAMPLE.parent))
    monkeypatch.setenv("LINNET_CACHE_DIR", str(tmp_path / "cache"))
    g = Graph()
    x = layer(g, g.input("n", 96))
    onnx.save(g.model(x), "whole.onnx")
    lone = g.Relu(g.Tanh(layer(g, g.Softmax(x))))
    onnx.save(g.model(g.Neg(lone)), "split.onnx")
    return tmp_path


def linnet(line, devices="npu", fault="", code=0):
    setting = {"LINNET_EXAMPLE": devices, "LINNET_EXAMPLE_FAULT": fault}
    done = command(*line.split(), program=Path("bin/linnet").absolute(), env=setting)
    assert done.returncode == code, done.stderr
    return done.stdout + done.stderr


def placed(options, **setting):
    shown = linnet(f"inspect --placement {options}", **setting)
    return re.findall(r"^ +\d+  (cpu|example:\d) ", shown, re.M), shown


def test_listing():
    listing = json.loads(linnet("devices --json", "npu,gpu"))
    cpu, npu, gpu = listing["devices"]
    assert (cpu["name"], cpu["kind"], listing["absent"]) == ("cpu", "CPU", [])
    assert cpu["memory_bytes"] > 0 and cpu["vendor"] and cpu["metadata"]["isa"]
    assert (npu["name"], npu["kind"], npu["memory_bytes"]) == ("example:0", "NPU", 10**9)
    assert npu["metadata"] == {"serial": "EX-0", "motto": '"pretend"\tonly'}
    assert (gpu["name"], gpu["kind"], gpu["discrete"]) == ("example:1", "GPU", True)
    assert re.search(r"example:0 +NPU +Example accelerator \(Linnet\), 1.0 GB", linnet("devices"))


@pytest.mark.parametrize(
    ("devices", "fault", "reason"),
    [
        ("npu,gpu", "discovery", "driver failed"),
        ("npu", "version", "too old"),
        ("", "", "no device"),
    ],
)
def test_an_absent_provider_has_a_reason(devices, fault, reason):
    listing = json.loads(linnet("devices --json", devices, fault))
    assert [device["name"] for device in listing["devices"]] == ["cpu"]
    assert [absent["provider"] for absent in listing["absent"]] == ["example"]
    assert reason in listing["absent"][0]["reason"]
    run = "run whole.onnx --random-inputs"
    assert re.search(
        f"no NPU was found.*{reason}", linnet(f"{run} --policy prefer-npu", devices, fault)
    )
    assert re.search(
        f"'example' is not available.*{reason}",
        linnet(f"{run} --device example,cpu", devices, fault, code=1),
    )


def test_broken_libraries_do_not_take_the_others_down(folder, monkeypatch):
    (folder / 'liblinnet_"junk"\n.so').write_text("not a library")
    shutil.copy(BUILD / "liblinnet.so", "liblinnet_other.so")
    monkeypatch.setenv("LINNET_PROVIDER_PATH", f"{folder}:absent::{EXAMPLE}:{EXAMPLE.parent}")
    listing = json.loads(linnet("devices --json"))
    assert [device["name"] for device in listing["devices"]] == ["cpu", "example:0"]
    reasons = {absent["provider"]: absent["reason"] for absent in listing["absent"]}
    assert "cannot load" in reasons.pop('"junk"\n')
    assert "not a Linnet provider" in reasons.pop("other")
    assert not reasons


def test_providers_beside_the_library_or_given_by_path(folder, monkeypatch):
    monkeypatch.delenv("LINNET_PROVIDER_PATH")
    assert "example" not in linnet("devices")
    assert "example:0" in linnet(f"devices --provider {EXAMPLE}")
    assert "gone.so: no such file" in linnet("devices --provider gone.so", code=1)
    (folder / "bin/providers").mkdir()
    shutil.copy(EXAMPLE, "bin/providers")
    assert "example:0" in linnet("devices")


@pytest.mark.parametrize(
    ("options", "devices", "expected"),
    [
        ("", "npu,gpu", "cpu"),
        ("--policy default --no-cpu-fallback", "npu,gpu", "cpu"),
        ("--policy prefer-cpu", "npu,gpu", "cpu"),
        ("--policy prefer-npu", "gpu,npu", "example:1"),
        ("--policy prefer-npu", "gpu,virtual", "cpu"),
        ("--policy prefer-gpu", "npu,igpu,gpu", "example:2"),
        ("--policy prefer-gpu", "npu", "cpu"),
        ("--policy max-performance", "npu,gpu", "example:1"),
        ("--policy max-performance", "npu", "example:0"),
        ("--policy max-efficiency", "igpu,gpu,npu", "example:2"),
        ("--policy max-efficiency", "gpu,igpu", "example:1"),
        ("--policy min-power", "gpu,igpu", "cpu"),
        ("--policy min-power", "igpu,npu", "example:1"),
        ("--device example", "virtual", "example:0"),
        ("--device example:1,example:0", "npu,gpu", "example:1"),
        ("--device cpu,example", "npu", "cpu"),
    ],
)
def test_selection(options, devices, expected):
    assert placed(f"whole.onnx {options}", devices=devices)[0] == [expected] * 3


def test_a_split_model_s_report_and_result():
    devices, shown = placed("split.onnx --policy prefer-npu")
    assert devices == ["example:0"] * 3 + ["cpu"] + ["example:0"] * 3 + ["cpu"] * 3
    assert "10 nodes in 4 parts, 4 by fallback" in shown
    assert re.search("Softmax .*\n +not example:0: it has only Add", shown)
    assert re.search("Relu .*\n +not example:0: its island is too small", shown)
    model, x = onnx.load("split.onnx"), Graph().random(40, 96)
    np.save("x.npy", x)
    run = "run split.onnx -i x0=x.npy -o"
    assert "4 of 10 nodes fall back to the CPU" in linnet(f"{run} a --policy prefer-npu")
    assert "note" not in linnet(f"{run} b")
    assert_close([np.load("a/v9_0.npy")], [np.load("b/v9_0.npy")], source=(model, {"x0": x}))


@pytest.mark.parametrize(
    ("options", "fault", "message"),
    [
        ("whole.onnx --device cuda", "", "no provider is named 'cuda'"),
        ("whole.onnx --device example:3,cpu", "", "its provider has example:0"),
        ("whole.onnx --device example,", "", "is not a list of devices"),
        ("whole.onnx --device example,cpu", "compile", "example:0: compiling failed: the compiler"),
        ("whole.onnx --device example,cpu", "claim", "example:0: claiming failed"),
        ("whole.onnx --policy prefer-npu", "execute", "example:0: the device was lost"),
        ("split.onnx --device example", "", "3 of 10 nodes need the CPU, but 'cpu' is not in"),
        (
            "split.onnx --policy prefer-npu --no-cpu-fallback",
            "",
            "(Softmax), example:0: it has only",
        ),
        ("whole.onnx --policy prefer-npu --no-cpu-fallback", "compile", "out of registers"),
        ("whole.onnx --policy prefer-gpu --no-cpu-fallback", "", "no GPU was found"),
        ("whole.onnx --policy fastest --no-cpu-fallback", "results", "differs from the CPU's"),
    ],
)
def test_no_silent_fallback(options, fault, message):
    assert message in linnet(f"run --random-inputs {options}", fault=fault, code=1)


@pytest.mark.parametrize(
    ("devices", "fault", "expected"),
    [("npu", "compile", "cpu"), ("npu,npu", "compile", "example:1"), ("npu", "claim", "cpu")],
)
def test_a_preference_falls_back_when_a_device_fails(devices, fault, expected):
    chosen, shown = placed("whole.onnx --policy prefer-npu", devices=devices, fault=fault)
    assert chosen == [expected] * 3
    assert len(re.findall(r"not example:0: \w+ing failed", shown)) == 3


@pytest.mark.parametrize(
    ("fault", "verdict"),
    [
        ("slow", r"took \d{3}"),
        ("results", "is out: output .* differs"),
        ("execute", "is out: .* lost"),
        ("compile", "is out: .*registers"),
    ],
)
def test_fastest_passes_over_a_bad_device(fault, verdict):
    chosen, shown = placed("whole.onnx --policy fastest", fault=fault)
    assert chosen == ["cpu"] * 3
    assert re.search(f"cpu took .*\n.*example:0 {verdict}", shown)


def test_fastest_remembers(folder):
    options = "whole.onnx --policy fastest"
    assert "took" in placed(options, fault="results")[1]
    (stored,) = (folder / "cache/fastest").iterdir()
    line = stored.read_text()
    assert line == f"linnet-fastest 2 {stored.name} cpu\n"
    stored.write_text(line.replace("cpu", "example:0"))
    chosen, shown = placed(options)
    assert chosen == ["example:0"] * 3 and "took" not in shown
    assert "took" in placed(options, fault="compile")[1]
    for damaged in ["", line[:-2], line.replace(" 2 ", " 1 "), line.replace("cpu", "gone:0")]:
        stored.write_text(damaged)
        assert "took" in placed(options, fault="results")[1]
        assert stored.read_text() == line
    assert "took" in placed(options, devices="npu,gpu")[1]
    assert "took" in placed(f"{options} --dim n=2")[1]
    assert "took" in placed("split.onnx --policy fastest")[1]


def test_fastest_without_a_place_to_remember(monkeypatch):
    monkeypatch.setenv("LINNET_CACHE_DIR", "whole.onnx/cache")
    assert "could not be stored" in placed("whole.onnx --policy fastest")[1]


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_split_over_devices(seed, monkeypatch):
    monkeypatch.setenv("LINNET_EXAMPLE", ["npu", "igpu"][seed % 2])
    g = Graph(seed=seed)
    values = [g.input("n", 6, "h", 6), g.input("n", 6, "h", 6)]
    for _ in range(6):
        x = random_step(g, g.rng.choice(values[-3:]), g.rng.choice(values))
        wide = g.Relu(g.MatMul(x, g.weights(6, 40)))
        values += [x, g.Add(g.MatMul(wide, g.weights(40, 6) / 3), g.rng.choice(values))]
    model = g.model(values[-1], *g.rng.choice(values, 2), g.Identity(values[-1]), g.Neg([1.0]))
    split, whole = session(model, devices="example,cpu"), session(model)
    assert split.device.startswith("example:0")
    for feeds in (g.feeds(n=2, h=3), g.feeds(n=1, h=1)):
        assert_close(split.run(feeds), whole.run(feeds), 1e-4, (model, feeds))


@pytest.mark.release_only
@pytest.mark.skipif(not shutil.which("valgrind"), reason="valgrind is not installed")
@pytest.mark.parametrize(
    "setting", ["LINNET_PROVIDER_PATH=", "LINNET_EXAMPLE=npu", "LINNET_EXAMPLE_FAULT=discovery"]
)
@pytest.mark.parametrize(
    "line", ["devices --json", "run split.onnx --random-inputs --policy prefer-npu"]
)
def test_no_block_is_left(setting, line):
    valgrind = [
        "valgrind",
        "--leak-check=full",
        "--errors-for-leak-kinds=all",
        "--error-exitcode=9",
    ]
    words = ["env", setting, *valgrind, "--show-leak-kinds=all", "bin/linnet", *line.split()]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "All heap blocks were freed" in done.stderr


def test_a_provider_s_kernels_are_listed():
    rows = json.loads(linnet("devices --kernels cpu --json"))["kernels"]
    assert "FusedConv" in {row["operator"] for row in rows}
    assert len(linnet("devices --kernels cpu").splitlines()) == len(rows)
    assert "does not list its kernels" in linnet("devices --kernels example", code=1)
    assert "'nobody' is not available" in linnet("devices --kernels nobody", code=1)

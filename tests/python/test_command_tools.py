"""The command's ways to see, trace and check a model. tests/full opens the page in a browser."""

import itertools
import json
import os
import pty
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.ort.support import build, needs_headers
from tests.python.test_command import fails, succeeds
from tests.support import BUILD, Graph, command, text_model
from tools.native import ROOT

DIGITS = ROOT / "examples/digits.onnx"
EXAMPLE = ["--provider", BUILD / "examples/liblinnet_example.so"]
ON_EXAMPLE = [*EXAMPLE, "--policy", "prefer-npu"]
LOOP = """g (int64 n, float[2] x) => (float[2] y) {
    y = Loop(n, , x) <body = b (int64 i, bool go, float[2] a) => (bool on, float[2] c) {
        on = Identity(go)
        c = Softmax(a)
    }>
}"""


@pytest.fixture(autouse=True)
def split_model(tmp_path, monkeypatch):
    """The example device takes all but the Softmax."""
    monkeypatch.chdir(tmp_path)
    g = Graph()
    x = g.MatMul(g.Relu(g.Softmax(g.input(32, 128))), g.weights(128, 128))
    onnx.save(g.model(x), "m.onnx")


def report(*words, code=0, **options):
    done = command(*words, "--json", **options)
    assert done.returncode == code, done.stderr
    found = json.loads(done.stdout)
    assert found["version"] == 1
    return found


def page_of(*words):
    succeeds("inspect", *words, "--html", "m.html")
    text = Path("m.html").read_text()
    assert text.count("</script>") == 2 and not re.search(r"https?:|src=\"|href=", text)
    return json.loads(re.search(r'application/json">(.*?)</script>', text, re.S)[1])


def test_inspect_as_json():
    found = report("inspect", DIGITS)
    assert found["inputs"] == [{"name": "image", "type": "float32", "shape": ["batch", 1, 8, 8]}]
    assert (found["operators"]["Conv"], found["unsupported"]) == (2, [])
    assert "placement" not in found
    first, *others = report("inspect", "m.onnx", "--placement", *ON_EXAMPLE)["placement"]
    assert first["device"] == "cpu" and "only Add" in first["declined"]["example:0"]
    assert [node["device"] for node in others] == ["example:0"] * 2


def test_bench_as_json():
    found = report("bench", DIGITS, "--runs", 7, "--profile", "--dim", "batch=3")
    assert (found["runs"], found["feeds"][0]["shape"]) == (7, [3, 1, 8, 8])
    assert (
        0 < found["latency_ms"]["min"] <= found["latency_ms"]["p50"] <= found["latency_ms"]["p99"]
    )
    assert found["steps"][-1]["kernel"] == "Softmax" and found["steps"][-1]["ms"] > 0
    assert found["peak_resident_bytes"] > 0


@pytest.mark.parametrize("words", ["run", "inspect", "bench", "check", "check --layers"])
def test_a_failure_is_json_too(words):
    assert "absent" in report(*words.split(), "absent", code=1)["error"]


@pytest.mark.parametrize("devices", [[], ON_EXAMPLE], ids=["cpu", "split"])
@pytest.mark.parametrize("model", [DIGITS, "m.onnx"], ids=["digits", "small"])
def test_the_page_s_graph_leads_from_inputs_to_outputs(model, devices):
    data = page_of(model, "--profile", *devices)
    graph, reached = data["graph"], set(data["graph"]["inputs"])
    for node in graph["nodes"]:
        assert reached & set(node["inputs"])
        reached |= set(node["outputs"])
    assert set(graph["outputs"]) <= reached
    for step in data["steps"]:
        assert step["device"] != "cpu" or graph["nodes"][step["node"]]["name"] == step["name"]
    assert max(step["bytes_in_use"] for step in data["steps"]) > 0


def test_the_page_shows_fusions_and_devices():
    # The variant, in brackets after the name, depends on the width of the processor's vectors.
    assert "Conv+Relu" in [node["kernel"].split()[0] for node in page_of(DIGITS)["graph"]["nodes"]]
    nodes = page_of("m.onnx", *ON_EXAMPLE)["graph"]["nodes"]
    assert [node["device"] for node in nodes] == ["cpu", "example:0", "example:0"]


def test_the_page_of_a_model_that_cannot_run_keeps_names_as_text():
    g = Graph()
    model = g.model(g.NoSuchThing(g.input(2), sizes=[1, 2], mode="\x1b"))
    name = model.graph.node[0].name = "</script><script>alert(1)//\u2028"
    onnx.save(model, "m.onnx")
    (node,) = page_of("m.onnx")["graph"]["nodes"]
    assert (node["name"], node["attributes"]) == (name, {"sizes": "1, 2", "mode": "\x1b"})
    assert "NoSuchThing" in fails("inspect", "m.onnx", "--html", "m.html", "--profile")


def test_a_loop_s_steps_count_towards_its_node():
    onnx.save(text_model(LOOP), "m.onnx")
    data = page_of("m.onnx", "--profile", "--value", "n=3")
    owners = [data["graph"]["nodes"][s["node"]] for s in data["steps"] if s["kernel"] == "Softmax"]
    assert [node["kernel"] for node in owners] == ["Loop"] * 3


def test_the_trace_has_steps_that_nest_in_runs():
    succeeds("bench", "m.onnx", "--runs", 3, "--trace", "t.json", *ON_EXAMPLE)
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    runs, steps = ([e for e in events if e.get("cat") == kind] for kind in ("run", "step"))
    assert [(e["name"], tracks[e["tid"]]) for e in steps] == [
        ("Softmax", "cpu"),
        ("Relu+MatMul", "example:0"),
    ] * 3
    for some in (runs, steps):
        assert all(0 <= a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(some))
    for run, first, last in zip(runs, steps[::2], steps[1::2], strict=True):
        assert run["ts"] <= first["ts"] and last["ts"] + last["dur"] <= run["ts"] + run["dur"]
    assert {key for e in events if e["ph"] == "C" for key in e["args"]} == {"cpu", "example:0"}


def test_layers_that_agree():
    assert "All 9 values on cpu" in succeeds("check", DIGITS, "--layers").stdout
    assert report("check", "m.onnx", "--layers", *ON_EXAMPLE)["passed"]
    onnx.save(text_model(LOOP), "m.onnx")
    assert report("check", "m.onnx", "--layers", "--value", "n=3")["values_compared"] == 1


def test_layers_name_a_device_s_first_wrong_node():
    words, env = ["check", "m.onnx", "--layers", *ON_EXAMPLE], {"LINNET_EXAMPLE_FAULT": "results"}
    found = report(*words, code=1, env=env)
    first = found["first"]
    assert (first["node"], first["operator"], first["device"]) == ("v1_0", "Relu", "example:0")
    assert not found["outputs_agree"] and not first["only_with_neighbours"]
    assert "Node 'v1_0' (Relu, 2 of 3) on example:0" in command(*words, env=env).stdout


def test_layers_name_a_fusion():
    """Each node alone is exact. Folding the factor into the weights rounds differently."""
    g = Graph()
    x = g.Neg(g.Abs(g.input(1, 1, 16, 16)))
    x = g.Mul(g.Conv(x, np.full((1, 1, 1, 1), 0.7, np.float32)), 1.3)
    onnx.save(g.model(g.Neg(g.Abs(g.Neg(x)))), "m.onnx")
    first = report("check", "m.onnx", "--layers", "--rtol", 0, "--atol", 0, code=1)["first"]
    assert (first["operator"], first["only_with_neighbours"]) == ("Mul", True)
    assert report("check", "m.onnx", "--layers")["passed"]


def test_layers_take_a_test_folder_s_inputs_and_skip_dead_nodes():
    g = Graph()
    x = g.input(declared=False)
    g.Sqrt(g.Abs(x))
    onnx.save(g.model(g.Neg(g.Relu(x)), x, g.Neg([1.0])), "model.onnx")
    assert "no declared shape" in fails("check", ".", "--layers")
    os.mkdir("test_data_set_0")
    onnx.save_tensor(numpy_helper.from_array(g.random(3)), "test_data_set_0/input_0.pb")
    assert report("check", ".", "--layers")["values_compared"] == 4


@needs_headers
def test_a_saved_model_runs_as_the_plugin_compiled_it(tmp_path):
    build("plugin.c", tmp_path / "libtest.so", "-shared", "-fPIC")
    text = "g (float[1, 2, 1, 1] x) => (float[1, 2, 1, 1] y) { a = Relu(x) y = Add(a, x) }"
    onnx.save(text_model(text), "m.onnx")
    on_plugin = ["--plugin", tmp_path / "libtest.so", "--device", "test"]
    succeeds("inspect", "m.onnx", *on_plugin, "--save", "saved.onnx", "--embed")
    assert [node.op_type for node in onnx.load("saved.onnx").graph.node] == ["EPContext"]
    (y,) = report("run", "saved.onnx", *on_plugin, "--value", "x=[-1,3]")["outputs"]
    assert y["values"] == [-1, 6]
    assert report("check", "m.onnx", "--layers", *on_plugin)["passed"]


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("inspect m.onnx --html ./m.onnx", 2, "over the model itself"),
        ("bench m.onnx --trace m.onnx", 2, "over the model itself"),
        ("inspect m.onnx --save m.onnx", 2, "over the model itself"),
        ("inspect m.onnx --embed", 2, "needs --save"),
        ("inspect m.onnx -i x.npy", 2, "need --profile"),
        ("check . -i x.npy", 2, "need --layers"),
        ("check m.onnx --layers --policy fastest", 2, "--device"),
        ("check m.onnx --layer", 2, "did you mean '--layers'"),
        ("--completion csh", 2, "bash, zsh or fish"),
        ("check m.onnx", 1, "a model and --layers"),
        ("check m.onnx --layers --device cpo", 1, "did you mean 'cpu'"),
        ("check m.onnx --layers --dim rows=2", 1, "rows"),
        ("check m.onnx --layers --value x00=1", 1, "did you mean 'x0'"),
        ("inspect m.onnx --html no/m.html", 1, "cannot write no/m.html"),
        ("bench m.onnx --runs 1 --trace no/t.json", 1, "cannot write no/t.json"),
        ("inspect m.onnx --save saved.onnx", 1, "no plugin compiled"),
    ],
)
def test_refusals_leave_no_file(line, code, message):
    before = Path("m.onnx").read_bytes()
    assert message in fails(*line.split(), code=code)
    assert os.listdir() == ["m.onnx"] and Path("m.onnx").read_bytes() == before


def test_progress_shows_on_a_terminal_and_not_in_a_pipe():
    words, env = ["bench", "m.onnx", "--runs", "6", *ON_EXAMPLE], {"LINNET_EXAMPLE_FAULT": "slow"}
    assert "Timing" not in succeeds(*words, env=env).stderr
    ours, theirs = pty.openpty()
    line = ["setsid", "--ctty", "--wait", BUILD / "linnet", *words]
    subprocess.run(line, stdin=theirs, stdout=theirs, stderr=theirs, env=env, check=True)
    assert re.search(r"Timing \[#+ *\] \d+%", os.read(ours, 4096).decode())
    os.close(ours)
    os.close(theirs)

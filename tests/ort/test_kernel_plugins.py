"""The host of plugins that register kernels. tests/full/test_webgpu.py has a real one."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

from tests.ort.support import OURS, THEIRS, build, needs_headers, transcript
from tests.support import BUILD, command, session, text_model

pytestmark = needs_headers
IF = (
    "y = If(c) <then_branch = t () => (float p) {{ {} }}, else_branch = e () => (float q) {{ {} }}>"
)
# The body, where it runs, and what the plugin is asked to do once it is loaded.
CASES = {
    "chain": (
        "a = Mul(x, two) b = Relu(a) y = Add(b, x)",
        "1 parts on the plugin, none",
        "upload, Mul, Relu in place, Add, download",
    ),
    "input_still_needed": (
        "a = Add(x, x) b = Relu(a) y = Add(b, a)",
        "1 parts on the plugin, none",
        "upload, Add, Relu, Add, download",
    ),
    "alias_still_needed": (
        "a = Add(x, x) f = Reshape(a, flat) b = Relu(f) s = Shape(x) "
        "c = Reshape(b, s) y = Add(c, a)",
        "1 parts on the plugin, none",
        "upload, Add, Reshape in place, Relu, Reshape in place, Add, download",
    ),
    "sizes_go_to_a_kernel": (
        "a = Add(x, x) s = Shape(a) n = Gather(s, zero) m = Cast<to = 1>(n) y = Add(a, m)",
        "1 parts on the plugin, none",
        "upload, Add, upload, Add, download",
    ),
    "older_kernel": (
        "a = Add(x, x) b = Abs(a) y = Add(b, a)",
        "2 parts on the plugin, some",
        "upload, Add, download, upload, Add, download",
    ),
    "other_type": (
        "a = Cast<to = 11>(x) b = Add(a, a) y = Cast<to = 1>(b)",
        "0 parts on the plugin, some",
        "",
    ),
    "branch": (
        "a = Add(x, x) s = Shape(a) n = Gather(s, zero) c = Greater(n, zero) "
        + IF.format("r = Relu(a) p = Add(r, x)", "q = Mul(a, a)"),
        "1 parts on the plugin, none",
        "upload, Add, Relu, Add, download",
    ),
    "branch_gives_its_input": (
        "a = Add(x, x) s = Shape(a) n = Gather(s, zero) c = Less(n, zero) "
        + IF.format("p = Relu(a)", "q = Identity(a)"),
        "1 parts on the plugin, none",
        "upload, Add, copy, download",
    ),
    "branch_lacks_a_kernel": (
        "a = Add(x, x) s = Shape(a) n = Gather(s, zero) c = Greater(n, zero) "
        + IF.format("p = Relu(a)", "q = Neg(a)"),
        "1 parts on the plugin, some",
        "upload, Add, download",
    ),
    "empty": (
        "e = Slice(x, none, none) a = Add(e, e) b = GlobalMaxPool(a) c = Relu(b) "
        "y = Concat<axis = 0>(c, c)",
        "1 parts on the plugin, some",
        "Transpose in place, Transpose",
    ),
    "pooled": (
        "a = Add(x, x) b = GlobalMaxPool(a) y = Relu(b)",
        "1 parts on the plugin, none",
        "upload, Add, Transpose, GlobalMaxPool nhwc, Relu in place, Transpose, download",
    ),
}
X = np.float32([1, -2, 3, 4, -5, -6, -7, -8, 12, 11, 10, -9]).reshape(1, 3, 2, 2)


def save(body, path):
    constants = "float two = {2}, int64 zero = {0}, int64[1] flat = {12}, int64[1] none = {0}"
    model = text_model(
        f"g (float[n, 3, 2, 2] x) => (float[k, 3, h, w] y) <{constants}> {{ {body} }}"
    )
    model.opset_import.add(domain="test", version=1)
    onnx.save(model, path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The client always has LeakSanitizer."""
    folder = tmp_path_factory.mktemp("kernels")
    build("kernel_plugin.c", folder / "libtest.so", "-shared", "-fPIC")
    build("plugin_client.c", folder / "client", THEIRS, "-fsanitize=address")
    for name, (body, *_) in CASES.items():
        save(body, folder / f"{name}.onnx")
    return folder


@pytest.fixture(autouse=True)
def without_the_telemetry_variable(monkeypatch):
    """The plugin refuses to load unless the host has set it."""
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)


def client(folder, model, **options):
    words = [word for pair in options.items() for word in pair]
    line = [folder / "client", folder / "libtest.so", folder / f"{model}.onnx", *words]
    return transcript(OURS, *line)


def on_cpu(folder, model):
    (y,) = session(folder / f"{model}.onnx").run({"x": X})
    return " ".join(["kind 1 type 1 [", *map(str, y.shape), "]", *(f"{v:g}" for v in y.flat)])


@pytest.mark.parametrize("name", CASES)
def test_it_gives_the_cpus_result_with_the_fewest_copies(folder, name):
    _, where, work = CASES[name]
    said = client(folder, name, trace=1, layout="nhwc")
    run = said[said.index(f"{where} on the CPU") :]
    assert ", ".join(text[2:] for text in run if text.startswith(">")) == work
    assert said[-2:] == [on_cpu(folder, name), "loaded 0"]


def test_a_constant_is_packed_once(folder):
    assert client(folder, "chain", trace=1).count("> pack") == 1


@pytest.mark.parametrize("option", ["copy", "bind", "early"])
def test_tensors_on_the_device_and_unregistering_while_in_use(folder, option):
    assert on_cpu(folder, "chain") in client(folder, "chain", **{option: 1})


def test_a_caller_can_have_a_stream(folder):
    assert {"handle 1", on_cpu(folder, "chain")} <= set(client(folder, "chain", copy=1, stream=1))


def test_handles_are_not_taken_for_overlapping_memory(folder):
    assert on_cpu(folder, "chain") in client(folder, "chain", copy=1, bind=1)


@pytest.mark.parametrize(("when", "call"), [("create", "CreateSession"), ("run", "Run")])
def test_a_failure_leaks_nothing(folder, when, call):
    said = client(folder, "chain", fail=when)
    assert any(text.startswith(call) and not text.endswith("code 0") for text in said)
    assert said[-1] == "loaded 0"


def test_two_hundred_rounds_leak_nothing(folder):
    assert client(folder, "branch", policy=3, rounds=200).count(on_cpu(folder, "branch")) == 200


def test_its_factorys_operators_are_known(folder):
    save("a = test.Twice(x) y = Add(a, x)", folder / "own.onnx")
    save("a = Add(x, x) y = Add(a, x)", folder / "same.onnx")
    assert client(folder, "own")[-2] == on_cpu(folder, "same")


def test_the_command_hosts_it(folder):
    np.save(folder / "x.npy", X)
    given = ["--plugin", folder / "libtest.so", "--input", folder / "x.npy", "--output", folder]
    for options, expected in [([], "test:0"), (["--option", "test.fail=create"], "cpu")]:
        done = command(
            "run", folder / "branch.onnx", *given, "--policy", "prefer-gpu", *options, "--json"
        )
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)["device"].partition(" (")[0] == expected
        assert np.array_equal(np.load(folder / "y.npy"), np.maximum(2 * X, 0) + X)


PYTHON = """
import sys, threading, linnet, numpy as np
model, plugin = sys.argv[1:]
x = np.float32(range(-6, 6)).reshape(1, 3, 2, 2)
linnet.InferenceSession(model)
assert plugin not in open("/proc/self/maps").read()
found = linnet.InferenceSession(model, policy="prefer-gpu")
linnet.register_execution_provider_library("first", plugin)
first = linnet.InferenceSession(model, devices="test")
linnet.unregister_execution_provider_library("first")
linnet.register_execution_provider_library("second", plugin)
second = linnet.InferenceSession(model, devices="test")
assert found.placement().nodes[0].device == "test:0"
del first
right = []
def work():
    for s in [found, second] * 100:
        right.append(np.array_equal(s.run(None, {"x": x})[0], np.maximum(2 * x, 0) + x))
threads = [threading.Thread(target=work) for _ in range(4)]
[t.start() for t in threads], [t.join() for t in threads]
print(sum(right))
"""


@pytest.mark.release_only
def test_python_finds_an_installed_one_and_shares_it_safely(folder, tmp_path):
    plugin = tmp_path / "onnxruntime_ep_test/libonnxruntime_providers_test.so"
    plugin.parent.mkdir()
    plugin.write_bytes((folder / "libtest.so").read_bytes())
    path = {"PYTHONPATH": f"{BUILD / 'python'}{os.pathsep}{tmp_path}"}
    line = [sys.executable, "-c", PYTHON, folder / "chain.onnx", plugin]
    done = subprocess.run(line, capture_output=True, text=True, env=os.environ | path)
    assert done.stdout == "800\n", done.stderr

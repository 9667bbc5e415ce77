"""Microsoft's WebGPU plugin, unmodified, on Mesa's software GPU. ONNX Runtime is the judge."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

from bench import models, zoo
from tests.ort.support import OURS, THEIRS, build, needs_headers
from tests.support import BUILD, session, text_model
from tools import native

LAVAPIPE, WHEEL = native.ROOT / ".cache/lavapipe", native.ROOT / ".cache/webgpu"
PLUGIN = WHEEL / "onnxruntime_ep_webgpu/libonnxruntime_providers_webgpu.so"
CASES = native.ROOT / ".cache/onnx-1.21/onnx/backend/test/data/node"
RUNTIMES = ("linnet", "onnxruntime")
pytestmark = [
    needs_headers,
    pytest.mark.skipif(not LAVAPIPE.exists(), reason="needs micromamba, for mesa-lavapipe"),
]
ENVIRONMENT = os.environ | {
    "VK_ICD_FILENAMES": str(LAVAPIPE / "share/vulkan/icd.d/lvp_icd.x86_64.json"),
    "LD_LIBRARY_PATH": os.pathsep.join([str(OURS), str(LAVAPIPE / "lib")]),
    "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "XDG_RUNTIME_DIR": "/tmp",
    "COUNTED_PLUGIN": str(PLUGIN),
    "PYTHONPATH": os.pathsep.join(map(str, [BUILD / "python", native.ROOT, WHEEL])),
}


def start(runtime, plugin, *words):
    line = [sys.executable, "-m", "tests.full.webgpu_runs", runtime, plugin, *words]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(line, text=True, bufsize=1, env=ENVIRONMENT, **pipes)


def answer(process, question=None):
    """None if the process has died."""
    if question is not None:
        print(question, file=process.stdin)
    return json.loads(process.stdout.readline() or "null")


def job(runtime, plugin, *words):
    with start(runtime, plugin, *words) as process:
        facts = answer(process)
    assert process.returncode == 0
    return facts


def run(*words, **variables):
    done = subprocess.run(words, capture_output=True, text=True, env=ENVIRONMENT | variables)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    path = tmp_path_factory.mktemp("webgpu") / "libcounted.so"
    return build("../full/counting_plugin.c", path, "-shared", "-fPIC")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    path = tmp_path_factory.mktemp("webgpu") / "small.onnx"
    text = """g (float[1, 1, 4, 4] x) => (float[1, 1, 4, 4] y) <float[1, 1, 1, 1] w = {2}> {
        a = Conv(x, w) b = Relu(a) c = Softsign(b) y = Add(c, a) }"""
    onnx.save(text_model(text), path)
    return path


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    path = tmp_path_factory.mktemp("webgpu") / "client"
    return build("../full/webgpu_client.c", path, THEIRS, "-lm")


def check_the_command(path, feeds, folder, plugin=PLUGIN, device="webgpu:0"):
    np.savez(folder / "x.npz", **feeds)
    given = ["-i", folder / "x.npz", "-o", folder / "y", "--json"]
    said = run(
        BUILD / "linnet", "run", path, "--plugin", plugin, "--device", f"{device},cpu", *given
    )
    assert json.loads(said)["device"].startswith(device)
    expected = session(path).run(feeds)[0]
    (got,) = (y for y in map(np.load, (folder / "y").iterdir()) if y.shape == expected.shape)
    assert native.relative_error(got, expected) < 1e-3


def feeds_for(name):
    ports, rng = onnx.load(models.path_of(name)).graph.input, np.random.default_rng(0)
    if name == "minilm":
        return {
            p.name: rng.integers(1, 999 if p.name == "input_ids" else 2, (1, 32)) for p in ports
        }
    return {ports[0].name: rng.random((1, 3, 224, 224), np.float32)}


@pytest.mark.parametrize("name", ["mobilenet_v2", "resnet50", "minilm"])
def test_a_network_from_python_the_command_and_the_abi(name, counted, client, tmp_path):
    path, feeds = models.path_of(name), feeds_for(name)
    np.savez(tmp_path / "x.npz", **feeds)
    ours, theirs = (job(r, counted, "network", path, tmp_path / "x.npz") for r in RUNTIMES)
    print(ours, theirs)
    assert ours["error"] < 1e-3
    assert ours["on_cpu"] <= theirs["on_cpu"] and 0 < ours["copies"] <= theirs["copies"]
    check_the_command(path, feeds, tmp_path)
    assert 0 < float(run(client, PLUGIN, path)) < 1e-3


def test_a_decoder_with_its_cache_on_the_device(counted, client, tmp_path):
    for runtime in RUNTIMES:
        (tmp_path / runtime).mkdir()
    ours, theirs = (job(r, counted, "decode", tmp_path / r / "model.onnx") for r in RUNTIMES)
    print(ours, theirs)
    assert ours["tokens"] == theirs["tokens"] and len(set(ours["tokens"])) > 8
    assert ours["on_cpu"] <= theirs["on_cpu"] and 0 < ours["copies"] <= theirs["copies"]
    path = tmp_path / "linnet/model.onnx"
    assert [int(word) for word in run(client, PLUGIN, path, "decode").split()] == theirs["tokens"]
    caches = [port.name for port in onnx.load(path).graph.input[2:]]
    feeds = {"ids": np.int64([[5, 300, 77]]), "mask": np.ones((1, 3), np.int64)}
    check_the_command(path, feeds | dict.fromkeys(caches, np.zeros((1, 2, 3, 64), "f")), tmp_path)


def outcomes(runtime, cases):
    """A case that crashes the process has failed, and the next gets a new one."""
    found, waiting = {}, iter(cases)
    while len(found) < len(cases):
        with start(runtime, PLUGIN, "cases") as process:
            for case in waiting:
                found[case] = answer(process, case) or {"failure": "crash", "crashed": True}
                if "crashed" in found[case]:
                    break
    return found


def test_each_node_case_that_passes_under_onnx_runtime():
    ours = outcomes("linnet", sorted(CASES.iterdir()))
    failed = [folder for folder, facts in ours.items() if "failure" in facts]
    theirs = outcomes("onnxruntime", failed)
    wholly = sum(facts.get("on_cpu") == 0 for facts in ours.values())
    print(f"{len(ours) - len(failed)} of {len(ours)} pass, {wholly} wholly on the plugin")
    assert not any("crashed" in ours[folder] for folder in failed)
    assert {f.name: ours[f]["failure"] for f in failed if "failure" not in theirs[f]} == {}
    assert wholly > 300


def test_each_random_graph_that_passes_under_onnx_runtime():
    ours = outcomes("linnet", [seed for seed in range(240) if seed % 3 < 2])
    failed = [seed for seed, facts in ours.items() if "failure" in facts]
    theirs = outcomes("onnxruntime", failed)
    print({seed: ours[seed]["failure"][:120] for seed in failed})
    assert {seed: ours[seed] for seed in failed if "failure" not in theirs[seed]} == {}
    assert len(failed) < len(ours) / 2


def test_convolutions_of_any_number_of_channels():
    assert job("linnet", PLUGIN, "convolutions") == {"wrong": []}


def test_two_hundred_rounds_in_any_order_leave_memory_flat(small):
    sizes = job("linnet", PLUGIN, "rounds", small)
    print(sizes)
    # The plugin or the driver loses 5 KB with each device that it opens, under either runtime.
    assert sizes["late"] - sizes["early"] < 150 * 5000


def test_threads_share_a_plugin_that_is_not_thread_safe(small):
    assert job("linnet", PLUGIN, "threads", small) == {"right": 200}


FINDING = """
import linnet, sys
def is_loaded(): return "providers_webgpu" in open("/proc/self/maps").read()
linnet.InferenceSession(sys.argv[1])
assert not is_loaded()
chosen = linnet.InferenceSession(sys.argv[1], policy="prefer-gpu")
assert is_loaded() and chosen.placement().nodes[0].device == "cpu"
print(linnet.InferenceSession(sys.argv[1], devices="webgpu,cpu").placement().nodes[0].device)
"""


def test_an_installed_plugin_is_found_but_a_policy_picks_no_software_gpu(small):
    assert run(sys.executable, "-c", FINDING, small).strip() == "webgpu:0"


def test_without_a_driver_the_cpu_runs_it_and_says_why(small):
    program = """
import linnet, sys
s = linnet.InferenceSession(sys.argv[1], policy=lambda found, _: found[::-1])
print(s.placement().nodes[0].device, s.placement().nodes[0].declined)"""
    said = run(sys.executable, "-c", program, small, VK_ICD_FILENAMES="/none.json")
    assert said.startswith("cpu") and "adapter" in said


@pytest.mark.parametrize(
    "wheel", ["onnxruntime-ep-openvino==1.8.1", "onnxruntime-ep-nv-tensorrt-rtx-cu13==0.5.0"]
)
def test_other_makers_plugins_list_what_they_do_under_onnx_runtime(wheel, tmp_path):
    """NVIDIA's needs a driver's libraries to load, and gets the toolkit's stubs of them."""
    (plugin,) = zoo.wheels(wheel).glob("onnxruntime_ep_*/*onnxruntime_providers_*.so")
    for stub in (native.ROOT / ".cache/cuda-stubs").glob("targets/*/lib/stubs/*.so"):
        (tmp_path / f"{stub.name}.1").symlink_to(stub)
    for library in plugin.parent.glob("*.so.*") if "tensorrt" in wheel else []:
        (tmp_path / ".".join(library.name.split(".")[:3])).symlink_to(library)
    program = """
import importlib, sys
ort = importlib.import_module(sys.argv[1])
ort.register_execution_provider_library("plugin", sys.argv[2])
print([(d.ep_name, d.ep_vendor) for d in ort.get_ep_devices()])"""
    line, libraries = [sys.executable, "-c", program], str(tmp_path)
    ours, theirs = (run(*line, r, plugin, LD_LIBRARY_PATH=libraries) for r in RUNTIMES)
    print(ours)
    assert ours == theirs


def test_a_model_runs_on_intels_plugin(small):
    wheel = zoo.wheels("onnxruntime-ep-openvino==1.8.1")
    (plugin,) = wheel.glob("onnxruntime_ep_*/*onnxruntime_providers_*.so")
    listed = json.loads(run(BUILD / "linnet", "devices", "--plugin", plugin, "--json"))["devices"]
    names = [device["name"] for device in listed if device["name"].startswith("openvino")]
    if not names:
        pytest.skip("Intel's plugin lists no device on this processor")
    feeds = {"x": np.float32(range(-8, 8)).reshape(1, 1, 4, 4)}
    check_the_command(small, feeds, small.parent, plugin, names[-1])

"""What test_webgpu.py runs in a process of its own, on either runtime: RUNTIME PLUGIN JOB ...

Each job prints lines of JSON."""

import ctypes
import gc
import importlib
import itertools
import json
import random
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from bench import llama
from tests.python.test_tuned_against_plain import network_case
from tests.support import Graph, plain_session
from tools import native

RUNTIME, PLUGIN, JOB, *WORDS = sys.argv[1:]
ort = importlib.import_module(RUNTIME)
WEBGPU = "WebGpuExecutionProvider"
DECODER = {
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_hidden_layers": 3,
    "vocab_size": 1024,
    "max_position_embeddings": 128,
    "rope_theta": 1e4,
    "rms_norm_eps": 1e-5,
}


def say(**facts):
    print(json.dumps(facts), flush=True)


def device():
    return next(d for d in ort.get_ep_devices() if d.ep_name == WEBGPU)


def on_webgpu(model, saved=""):
    options = ort.SessionOptions()
    options.optimized_model_filepath = saved
    options.log_severity_level = 4
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options.add_provider_for_devices([device()], {})
    return ort.InferenceSession(model, options, enable_fallback=False)


def on_cpu(model):
    return ort.InferenceSession(model, providers=["CPUExecutionProvider"])


def nodes_on_cpu(session):
    parts = session.get_provider_graph_assignment_info()
    return sum(len(part.get_nodes()) for part in parts if part.ep_name != WEBGPU)


def copies():
    return ctypes.c_size_t.in_dll(ctypes.CDLL(PLUGIN), "counted_copies").value


def memcpy_nodes(path):
    """ONNX Runtime's copies between nodes are kernels, which the counting plugin does not see."""
    if RUNTIME == "linnet":
        return 0
    with tempfile.TemporaryDirectory() as folder:
        on_webgpu(path, f"{folder}/saved.onnx")
        nodes = onnx.load(f"{folder}/saved.onnx", load_external_data=False).graph.node
    return sum(node.op_type.startswith("Memcpy") for node in nodes)


def network(path, feeds):
    session, feeds = on_webgpu(path), dict(np.load(feeds))
    error = native.relative_error(session.run(None, feeds)[0], on_cpu(path).run(None, feeds)[0])
    before = copies()
    session.run(None, feeds)
    say(error=error, on_cpu=nodes_on_cpu(session), copies=copies() - before + memcpy_nodes(path))


def decode(path):
    llama.Llama(DECODER, llama.random_weights(), np.float32, 4).save(Path(path))
    session, tokens, begin = on_webgpu(path), [5, 300, 77, 12, 900], 0
    binding, logits = session.io_binding(), session.get_outputs()[0].name
    binding.bind_output(logits)
    shapes = llama.cache_shapes(DECODER, 1, 32).items()
    memory = device().memory_info(ort.OrtDeviceMemoryType.DEFAULT)
    caches = []
    for (name, shape), present in zip(shapes, session.get_outputs()[1:], strict=True):
        caches.append(
            ort.OrtValue.ortvalue_from_shape_and_type(shape, np.float32, memory_info=memory)
        )
        binding.bind_ortvalue_input(name, caches[-1])
        binding.bind_ortvalue_output(present.name, caches[-1])
    while len(tokens) < 32:
        before = copies()
        binding.bind_cpu_input("ids", np.int64([tokens[begin:]]))
        binding.bind_cpu_input("mask", np.ones((1, len(tokens)), np.int64))
        binding.bind_output(logits)
        session.run_with_iobinding(binding)
        begin = len(tokens)
        # Random weights would repeat one token, so the next is made to depend on the position.
        best = int(binding.get_outputs()[0].numpy()[0, -1].argmax())
        tokens.append((best + 37 * begin) % DECODER["vocab_size"])
    say(tokens=tokens, on_cpu=nodes_on_cpu(session), copies=copies() - before + memcpy_nodes(path))


def run_case(folder):
    session, data = on_webgpu(str(folder / "model.onnx")), folder / "test_data_set_0"
    x, y = (
        [
            numpy_helper.to_array(onnx.load_tensor(data / f"{side}_{i}.pb"))
            for i in range(len(ports))
        ]
        for side, ports in (("input", session.get_inputs()), ("output", session.get_outputs()))
    )
    feeds = {port.name: value for port, value in zip(session.get_inputs(), x, strict=True)}
    for got, expected in zip(session.run(None, feeds), y, strict=True):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        if "float" in expected.dtype.name:
            np.testing.assert_allclose(got.astype(float), expected.astype(float), 1e-3, 1e-7)
        else:
            np.testing.assert_array_equal(got, expected)
    return nodes_on_cpu(session)


def run_graph(seed):
    """A third of them have empty axes."""
    model, feeds, _ = network_case(seed)
    expected, session = plain_session(model).run(feeds), on_webgpu(model.SerializeToString())
    for _ in range(2):
        for got, wanted in zip(session.run(None, feeds), expected, strict=True):
            assert got.shape == wanted.shape
            np.testing.assert_allclose(got, wanted, 0, 2e-3 * abs(wanted).max(initial=1e-3))
    return nodes_on_cpu(session)


def cases():
    """Each line that it reads is the folder of a node case, or the seed of a random graph."""
    for line in map(str.strip, sys.stdin):
        try:
            say(on_cpu=run_graph(int(line)) if line.isdigit() else run_case(Path(line)))
        except Exception as error:
            say(failure=str(error)[:400])


def convolutions():
    errors = {}
    for op, channels, size in itertools.product(["Conv", "ConvTranspose"], range(1, 20), [2, 3, 5]):
        g = Graph(opset=17)
        filters = (16, channels) if op == "Conv" else (channels, 16)
        y = getattr(g, op)(g.input(1, channels, 9, 9), g.weights(*filters, size, size))
        model = g.model(g.Relu(y)).SerializeToString()
        reference = on_cpu(model)
        x = np.random.default_rng(0).random((1, channels, 9, 9), np.float32)
        feeds = {reference.get_inputs()[0].name: x}
        got, expected = (s.run(None, feeds)[0] for s in (on_webgpu(model), reference))
        errors[f"{op} {channels} {size}"] = native.relative_error(got, expected)
    say(wrong=[name for name, error in errors.items() if not error < 1e-4])


class HeapInfo(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def heap_bytes():
    """In use, by glibc's mallinfo2. A software GPU's memory is among them."""
    gc.collect()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = HeapInfo
    counts = mallinfo2().counts
    return counts[4] + counts[7]


def register_again():
    ort.unregister_execution_provider_library("webgpu")
    ort.register_execution_provider_library("webgpu", PLUGIN)


def rounds(path):
    """Sessions outlive the registration that they were made under, and go in any order."""
    rng, x = random.Random(0), np.float32(range(-8, 8)).reshape(1, 1, 4, 4)
    expected, sessions, sizes = on_cpu(path).run(None, {"x": x})[0], [], []
    for count in range(1, 201):
        sessions.append(on_webgpu(path))
        steps = ["register again", "run", "release"]
        for step in rng.sample(steps, len(steps)):
            if step == "register again":
                register_again()
            elif step == "run":
                assert all(np.allclose(s.run(None, {"x": x})[0], expected) for s in sessions)
            else:
                sessions = rng.sample(sessions, min(len(sessions), rng.randrange(3)))
        if count % 50 == 0:
            sessions = []
            register_again()
            sizes.append(heap_bytes())
    say(early=sizes[0], late=sizes[-1])


def threads(path):
    x = np.float32(range(-8, 8)).reshape(1, 1, 4, 4)
    expected, shared, right = on_cpu(path).run(None, {"x": x})[0], on_webgpu(path), []

    def work():
        for session in [shared, on_webgpu(path)] * 25:
            right.append(np.allclose(session.run(None, {"x": x})[0], expected))

    workers = [threading.Thread(target=work) for _ in range(4)]
    for call in (threading.Thread.start, threading.Thread.join):
        for worker in workers:
            call(worker)
    say(right=sum(right))


ort.register_execution_provider_library("webgpu", PLUGIN)
globals()[JOB](*WORDS)

"""Qualcomm's QNN plugin, on the backends that its wheels have for x86-64."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization

from bench import models, zoo
from tests.support import Graph, command, session

PLUGIN = "onnxruntime_qnn/libonnxruntime_providers_qnn.so"
# The last wheel with the CPU backend. ONNX Runtime 1.27 and later refuse it.
WITH_CPU, NEWEST = "onnxruntime-qnn==2.3.0", "onnxruntime-qnn==2.7.0"


def network(path):
    """Has each case of the rewrite to channels last."""
    g = Graph(opset=17)
    x = g.input(1, 3, 16, 16)
    a = g.Relu(g.Conv(x, g.weights(8, 3, 3, 3), g.random(8), pads=[1] * 4))
    b = g.Add(g.Conv(a, g.weights(8, 1, 3, 3), group=8, pads=[1] * 4), a)
    c = g.Resize(g.MaxPool(b, kernel_shape=[2, 2], strides=[2, 2]), "", np.float32([1, 1, 2, 2]))
    d = g.Mul(g.Concat(c, g.Sigmoid(a), axis=1), g.random(16, 1, 1))
    y = g.Gemm(g.Flatten(g.GlobalAveragePool(g.Conv(d, g.weights(4, 16, 1, 1)))), g.weights(4, 5))
    onnx.save(onnx.shape_inference.infer_shapes(g.model(y)), path)
    return g


def on_qnn(wheel, backend, path, feeds, folder, *more):
    np.savez(folder / "feeds.npz", **feeds)
    plugin = ["--plugin", zoo.wheels(wheel) / PLUGIN, "--option", f"qnn.backend_type={backend}"]
    done = command(
        "run",
        path,
        *plugin,
        "--device",
        "qnn",
        "-i",
        folder / "feeds.npz",
        "-o",
        folder / "out",
        *more,
    )
    assert done.returncode == 0, done.stderr
    (result,) = (folder / "out").iterdir()
    return np.load(result)


@pytest.mark.parametrize("wheel", [WITH_CPU, NEWEST])
def test_it_lists_its_devices(wheel):
    listed = json.loads(command("devices", "--plugin", zoo.wheels(wheel) / PLUGIN, "--json").stdout)
    assert ("qnn:0", "Qualcomm") in [(d["name"], d["vendor"]) for d in listed["devices"]]


@pytest.mark.parametrize("name", ["small", "mobilenet_v2", "resnet50"])
def test_its_cpu_backend_gives_our_results(name, tmp_path):
    path = tmp_path / "model.onnx" if name == "small" else models.path_of(name)
    feeds = network(path).feeds() if name == "small" else models.feeds(name)
    fixed = [] if name == "small" else ["--dim", "batch=1"]
    got = on_qnn(WITH_CPU, "cpu", path, feeds, tmp_path, *fixed)
    assert zoo.distance(got, session(path).run(feeds)[0]) < 1e-4


def under_onnx_runtime(path, feeds):
    onnxruntime.register_execution_provider_library(
        "QNNExecutionProvider", str(zoo.wheels(NEWEST) / PLUGIN)
    )
    options = onnxruntime.SessionOptions()
    devices = [d for d in onnxruntime.get_ep_devices() if d.ep_name == "QNNExecutionProvider"]
    options.add_provider_for_devices(devices[:1], {"backend_type": "htp"})
    return onnxruntime.InferenceSession(path, options).run(None, feeds)[0]


def test_a_quantised_model_is_compiled_for_htp(tmp_path):
    g, quantised, compiled = (
        network(tmp_path / "float.onnx"),
        tmp_path / "q.onnx",
        tmp_path / "ctx.onnx",
    )
    samples = iter([g.feeds() for _ in range(8)])
    reader = type("Reader", (), {"get_next": lambda self: next(samples, None)})()
    quantization.quantize_static(
        tmp_path / "float.onnx",
        quantised,
        reader,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QUInt8,
    )
    feeds, whole = g.feeds(), ["--option", "qnn.offload_graph_io_quantization=0"]
    first = on_qnn(NEWEST, "htp", quantised, feeds, tmp_path, *whole, "--save", compiled)
    assert [n.op_type for n in onnx.load(compiled).graph.node] == ["EPContext"]
    # HTP rounds in its own way, so codes may differ by a step or two.
    assert zoo.distance(first, session(quantised).run(feeds)[0]) < 0.02
    np.testing.assert_array_equal(on_qnn(NEWEST, "htp", compiled, feeds, tmp_path), first)
    np.testing.assert_array_equal(under_onnx_runtime(compiled, feeds), first)

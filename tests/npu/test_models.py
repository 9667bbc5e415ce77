"""Whole networks: where they run, what they give, and what happens when the NPU declines."""

from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

import linnet
from tests.cuda.support import encoder
from tests.npu import support
from tests.npu.support import DIGITS, assert_agrees, assert_whole, dense_model, load, reasons
from tests.support import Graph, assert_like_plain, command


def conv(g, x, channels, filters, size, stride=1, group=1):
    weights = g.weights(filters, channels // group, size, size)
    y = g.Conv(x, weights, pads=[size // 2] * 4, strides=[stride] * 2, group=group)
    scale, variance = 0.5 + g.rng.random((2, filters), np.float32)
    return g.BatchNormalization(y, scale, g.random(filters), g.random(filters), variance)


def head(g, x, channels):
    pooled = g.Flatten(g.GlobalAveragePool(x))
    return g.Gemm(pooled, g.weights(10, channels), g.random(10), transB=1)


def resnet(g):
    x = g.Relu(conv(g, g.input("b", 3, 32, 32), 3, 8, 7, 2))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for channels, stride in (8, 2), (16, 1):
        y = g.Relu(conv(g, g.Relu(conv(g, x, channels, 4, 1)), 4, 4, 3, stride))
        shortcut = x if stride == 1 else conv(g, x, channels, 16, 1, stride)
        x = g.Relu(g.Add(conv(g, y, 4, 16, 1), shortcut))
    return head(g, x, 16)


def mobilenet(g):
    x = g.Clip(conv(g, g.input("b", 3, 32, 32), 3, 8, 3, 2), 0.0, 6.0)
    for stride in 2, 1:
        wide = g.Clip(conv(g, x, 8, 24, 1), 0.0, 6.0)
        y = conv(g, g.Clip(conv(g, wide, 24, 24, 3, stride, 24), 0.0, 6.0), 24, 8, 1)
        x = g.Add(y, x) if stride == 1 else y
    return head(g, x, 8)


def texts(g):
    tokens = g.rng.integers(0, 20, (2, 9))
    return {"x0": tokens, "x1": (np.arange(9) < [[9], [5]]).astype(np.int64)}


@pytest.mark.parametrize("network", [resnet, mobilenet, encoder])
def test_prefer_npu_runs_a_network_wholly_on_it(network):
    g = Graph()
    model = g.model(network(g))
    ours = load(model, fixed_dims={"b": 2, "s": 9} if network is encoder else {"b": 2})
    assert_whole(ours)
    for _ in range(2):
        assert_agrees(ours, model, texts(g) if network is encoder else g.feeds(b=2))


def test_the_command_picks_the_npu(tmp_path):
    np.save(tmp_path / "image.npy", support.images(3)["image"])
    words = "--dim", "batch=3", "--policy", "prefer-npu", "--no-cpu-fallback"
    assert "npu:0" in command("inspect", DIGITS, "--placement", *words).stdout
    done = command("run", DIGITS, "-i", tmp_path / "image.npy", "-o", tmp_path, *words)
    assert done.returncode == 0, done.stderr
    tolerance = support.NPU_TOLERANCE if support.ON_NPU else 1e-5
    got = [np.load(tmp_path / "probabilities.npy")]
    assert_like_plain(got, onnx.load(DIGITS), support.images(3), tolerance)


def assert_split(g, middle, op_type, reason):
    model = g.model(g.MatMul(middle, g.weights(128, 128)))
    ours = load(model)
    assert [node.device for node in ours.placement().nodes] == ["npu:0", "npu:0", "cpu", "npu:0"]
    assert (ours.placement().part_count, reasons(ours)) == (3, {op_type: reason})
    assert_agrees(ours, model, g.feeds())


def test_a_node_with_no_translation_splits_the_model():
    g = Graph()
    assert_split(g, g.Shrink(dense_model(g)), "Shrink", "the operator is not supported")


@support.standin_only
def test_a_node_that_the_compiler_lacks_splits_the_model(driver):
    driver.set(unsupported="Tanh")
    g = Graph()
    assert_split(
        g, g.Tanh(dense_model(g)), "Tanh", "the driver's compiler does not support Tanh here"
    )
    assert driver.counts("context made", "compile", "execute") == (1, 2, 2)


@support.standin_only
def test_a_node_newer_than_the_compiler_splits_the_model(driver):
    driver.set(opset=6)
    g = Graph(20)
    reason = "it needs OpenVINO's opset 7, and the driver's compiler ends at 6"
    assert_split(g, g.Gelu(dense_model(g)), "Gelu", reason)


@support.standin_only
def test_a_failed_compile_falls_back_with_the_compiler_s_words(driver):
    driver.set(compile_fails=1)
    words = "no tiling fits in the scratch memory"
    ours = load(DIGITS, fixed_dims={"batch": 1})
    assert ours.device.startswith("cpu")
    assert all(words in node.declined["npu:0"] for node in ours.placement().nodes)
    assert_agrees(ours, DIGITS, support.images())
    made, destroyed = driver.counts("context made", "context destroyed")
    assert made == destroyed > 0
    with pytest.raises(linnet.errors.DeviceError, match=words):
        load(DIGITS, fixed_dims={"batch": 1}, devices="npu,cpu")
    options = DIGITS, "--dim", "batch=1", "--policy", "prefer-npu"
    done = command("run", "--random-inputs", *options)
    assert done.returncode == 0 and "fall back to the CPU" in done.stderr
    assert words in command("inspect", "--placement", *options).stdout


@support.standin_only
def test_a_graph_that_does_not_fit_the_buffers_is_not_run(driver):
    driver.set(wrong_shapes=1)
    assert "does not fit 'image'" in reasons(load(DIGITS, fixed_dims={"batch": 1}))["Conv"]


@support.standin_only
def test_a_context_made_only_to_ask_goes_with_the_environment(driver):
    g = Graph()
    assert load(g.model(g.Shrink(g.Relu(g.input(4))))).device.startswith("cpu")
    assert driver.events("context") == ["context made", "context destroyed"]


def test_dynamically_quantized_products_become_products_with_quantized_weights():
    g = Graph()
    codes, scale, zero = g.DynamicQuantizeLinear(
        g.given(np.arange(-100, 156, dtype=np.float32).reshape(4, 64) / 64), outputs=3
    )
    results = []
    for scales in np.float32(1 / 128), np.arange(1, 33, dtype=np.float32) / 1024:
        weights = g.rng.integers(-127, 128, (64, 32)).astype(np.int8)
        sums = g.MatMulInteger(codes, weights, zero, np.zeros(scales.shape, np.int8))
        results.append(g.Mul(g.Cast(sums, to=1), g.Mul(scale, scales)))
    support.check(g, *results)


def test_the_command_writes_the_ir_of_each_part_with_no_driver(tmp_path, monkeypatch):
    monkeypatch.setenv("LINNET_NPU_LOADER", str(tmp_path / "absent.so"))
    g = Graph()
    path, folder = tmp_path / "model.onnx", tmp_path / "模型 ir"
    onnx.save(g.model(g.MatMul(g.Shrink(dense_model(g)), g.weights(128, 128))), path)
    done = command("inspect", path, "--npu-ir", folder)
    assert done.returncode == 0 and "wrote the IR of 2 parts" in done.stderr
    for number, layer in (1, "ReLU"), (2, "MatMul"):
        layers = ElementTree.parse(folder / f"part-{number}.xml").iter("layer")
        assert layer in [each.get("type") for each in layers]
        weights = onnx.numpy_helper.to_array(g.constants[number - 1])
        assert (folder / f"part-{number}.bin").read_bytes() == weights.tobytes()
    for words, message in (
        ((DIGITS, "--npu-ir", folder), "--dim NAME=SIZE"),
        ((path, "--npu-ir", path / "below"), "cannot write"),
        ((path, "--npu-ir", folder, "--policy", "prefer-npu"), "npu.ir_folder"),
    ):
        done = command("inspect", *words)
        assert done.returncode and message in done.stderr
    with pytest.raises(linnet.Error, match="only writes IR"):
        load(path, devices="npu:offline,cpu").run(None, g.feeds())


def test_an_index_out_of_range_is_refused_and_the_session_goes_on():
    g = Graph()
    model = g.model(g.Gather(g.random(20, 4), g.input(2, dtype=np.int64)))
    ours = load(model)
    with pytest.raises(linnet.errors.InvalidArgument, match=r"'x0' holds the index 20.* size 20"):
        ours.run(None, {"x0": np.array([0, 20])})
    assert_agrees(ours, model, {"x0": np.array([19, -20])})


def test_an_integer_beyond_32_bits_is_refused():
    g = Graph()
    ours = load(g.model(g.Add(g.input(1, dtype=np.int64), 1)))
    with pytest.raises(linnet.errors.InvalidArgument, match="integers have 32 bits"):
        ours.run(None, {"x0": np.array([2**31])})


def test_names_stay_out_of_the_xml():
    g = Graph()
    model, name = g.model(g.Relu(g.input(3))), '"/><layer &\n<a>'
    model.graph.input[0].name = model.graph.node[0].input[0] = model.graph.node[0].name = name
    ours = load(model)
    assert_whole(ours)
    assert_agrees(ours, model, {name: g.random(3)})

"""LoRA adapters, judged by ONNX Runtime."""

import gc
import struct
import threading

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import linnet
from linnet import errors
from tests.support import Graph, assert_close

WIDTH, LAYERS = 128, 3
BOTH = (linnet, onnxruntime)
RNG = np.random.default_rng(0)


def lora_model(default_rank=0, axis="r"):
    g = Graph()
    x, ports = g.input("n", WIDTH), []
    for layer in range(LAYERS):
        down, up = f"a{layer}", f"b{layer}"
        rank = axis.format(layer)
        for name, shape in ((down, (WIDTH, rank)), (up, (rank, WIDTH))):
            zeros = np.zeros([default_rank if size == rank else size for size in shape], np.float32)
            g.constants.append(numpy_helper.from_array(zeros, name))
            ports.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        change = g.Mul(g.MatMul(g.MatMul(x, down), up), 0.5)
        x = g.Tanh(g.Add(g.MatMul(x, g.weights(WIDTH, WIDTH)), change))
    model = g.model(x)
    model.graph.input.extend(ports)
    return model.SerializeToString()


def matrices(**ranks):
    """Such as matrices(_0=4) for the first layer."""
    shapes = {f"a{layer[1:]}": (WIDTH, rank) for layer, rank in ranks.items()}
    shapes |= {f"b{layer[1:]}": (rank, WIDTH) for layer, rank in ranks.items()}
    return {name: RNG.normal(0, 0.1, shape).astype(np.float32) for name, shape in shapes.items()}


def export(runtime, path, arrays):
    contents = runtime.AdapterFormat()
    contents.set_parameters({k: runtime.OrtValue.ortvalue_from_numpy(v) for k, v in arrays.items()})
    contents.set_adapter_version(7)
    contents.set_model_version(-3)
    contents.export_adapter(str(path))
    return str(path)


def activate(runtime, *paths):
    """ONNX Runtime's options do not keep their adapters alive, so they are given too."""
    options, adapters = runtime.RunOptions(), [runtime.LoraAdapter() for _ in paths]
    for adapter, path in zip(adapters, paths, strict=True):
        adapter.Load(path)
        options.add_active_adapter(adapter)
    return options, adapters


def run(runtime, session, feeds, *paths):
    options, _adapters = activate(runtime, *paths)
    return session.run(None, feeds, options)


X = {"x0": RNG.normal(size=(5, WIDTH)).astype(np.float32)}


@pytest.mark.parametrize(("writer", "reader"), [BOTH, BOTH[::-1], (linnet, linnet)])
def test_each_reads_what_the_other_writes(writer, reader, tmp_path):
    kinds = ["f4", "u1", "i1", "u2", "i2", "i4", "i8", "f2", "f8", "u4", "u8"]
    arrays = {
        "é" * (i + 1): np.arange(3 * i + 3).astype(k).reshape(3, -1) for i, k in enumerate(kinds)
    }
    arrays["empty"] = np.zeros((4, 0), np.float32)
    for some in (arrays, {}):
        read = reader.AdapterFormat.read_adapter(export(writer, tmp_path / "file", some))
        versions = read.get_format_version(), read.get_adapter_version(), read.get_model_version()
        assert versions == (1, 7, -3)
        parameters = read.get_parameters()
        del read
        gc.collect()
        assert parameters.keys() == some.keys()
        for name, array in some.items():
            np.testing.assert_array_equal(parameters[name].numpy(), array, strict=True)


@pytest.mark.parametrize("default_rank", [0, 4])
def test_adapters_are_switched_on_off_and_changed(default_rank, tmp_path):
    ranks = [{"_0": 4}, {"_1": 8, "_2": 3}, {"_0": 2, "_1": 2, "_2": 2}, {"_2": 33}]
    first, rest, whole, last = (
        export(linnet, tmp_path / str(i), matrices(**some)) for i, some in enumerate(ranks)
    )
    # ONNX Runtime fails if axes of one name differ.
    ours = linnet.InferenceSession(lora_model(default_rank))
    theirs = onnxruntime.InferenceSession(lora_model(default_rank, "r{}"))
    weights, packed = LAYERS * WIDTH * WIDTH * 4, ours.shared_weights().held
    turns = [[], [first], [], [rest], [first, rest], [whole], [last, whole], [whole, last], []]
    for paths in turns:
        got, expected = run(linnet, ours, X, *paths), run(onnxruntime, theirs, X, *paths)
        np.testing.assert_allclose(got, expected, atol=1e-5)
        assert weights <= ours.shared_weights().held < 1.2 * weights
    # Each compile finds the weights again, so this counts compiles.
    reused = ours.shared_weights().reused
    assert default_rank or reused == packed
    for paths in turns:
        run(linnet, ours, X, *paths)
    assert ours.shared_weights().reused == reused


def test_an_adapter_overrides_a_feed_and_follows_a_new_load(tmp_path):
    paths = [export(linnet, tmp_path / name, matrices(_0=2)) for name in "pq"]
    feeds, results = X | matrices(_0=2), []
    for runtime in BOTH:
        session = runtime.InferenceSession(lora_model())
        options, (adapter,) = activate(runtime, paths[0])
        options.add_active_adapter(unloaded := runtime.LoraAdapter())
        before = session.run(None, feeds, options)
        adapter.Load(paths[1])
        values = {"x0": runtime.OrtValue.ortvalue_from_numpy(X["x0"])}
        results.append([*before, session.run_with_ort_values(None, values, options)[0].numpy()])
        del unloaded
    np.testing.assert_allclose(*results, atol=1e-5)


def test_options_keep_their_adapters_and_threads_share_them(tmp_path):
    arrays = [matrices(_0=rank, _2=1) for rank in (1, 2, 3)]
    options = [activate(linnet, export(linnet, tmp_path / "file", a))[0] for a in arrays]
    gc.collect()
    session, results = linnet.InferenceSession(lora_model()), {}
    threads = [
        threading.Thread(target=lambda i=i: results.update({i: session.run(None, X, options[i])}))
        for i in range(3)
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    for i, some in enumerate(arrays):
        assert_close(results[i], session.run(None, X | some), 0)


def test_a_bound_run_says_that_it_has_no_adapters(tmp_path):
    session = linnet.InferenceSession(lora_model())
    binding = session.io_binding()
    binding.bind_cpu_input("x0", X["x0"])
    binding.bind_output(session.get_outputs()[0].name)
    options, _ = activate(linnet, export(linnet, tmp_path / "file", matrices(_0=2)))
    with pytest.warns(UserWarning, match="no effect"):
        session.run_with_iobinding(binding, options)
    assert_close(binding.copy_outputs_to_cpu(), session.run(None, X), 0)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"other": np.ones(2, np.float32)}, "parameter 'other'"),
        ({"a0": np.ones((WIDTH, 2), np.float64)}, "input 'a0' has type float64"),
        ({"a0": np.ones((3, 2), np.float32)}, "input 'a0' has shape"),
        ({"a0": np.ones((WIDTH, 2), np.float32)}, "MatMul"),
    ],
)
def test_an_adapter_that_does_not_fit(arrays, words, tmp_path):
    session = linnet.InferenceSession(lora_model())
    with pytest.raises(errors.InvalidArgument, match=words):
        run(linnet, session, X, export(linnet, tmp_path / "file", arrays))


@pytest.mark.parametrize(
    "arrays",
    [{"a": np.array(1.0)}, {"a": np.array([True])}, {"a": np.array(["x"])}, {"": np.ones(1)}],
)
def test_what_onnx_runtime_would_not_read_is_not_written(arrays, tmp_path):
    with pytest.raises(errors.InvalidArgument, match="parameter"):
        export(linnet, tmp_path / "file", arrays)
    assert not list(tmp_path.iterdir())


def test_damaged_files(tmp_path):
    path = tmp_path / "file"
    export(onnxruntime, path, {"ab": np.ones((2, 3), np.float32), "ac": np.ones(1, np.int64)})
    good, adapter = path.read_bytes(), linnet.LoraAdapter()

    def load(data):
        path.write_bytes(data)
        adapter.Load(path)

    dims = struct.pack("<qq", 2, 3)
    for old, new, words in [
        (b"TORT", b"ORTM", "not a LoRA adapter"),
        (b"ac\0", b"ab\0", "two parameters are named 'ab'"),
        (b"ac\0", b"a\0\0", "NUL"),
        (dims, struct.pack("<qq", 2, 4), "'ab': it has 24 bytes"),
        (dims, struct.pack("<qq", -2, -3), "negative"),
        (dims, struct.pack("<qq", 2**61 + 2, 3), "too large"),
        (struct.pack("<i", 1) + struct.pack("<i", 7), struct.pack("<ii", 2, 7), "version 2"),
    ]:
        assert old in good
        with pytest.raises(RuntimeError, match=words):
            load(good.replace(old, new))
    for size in range(0, len(good.rstrip(b"\0")), 3):
        with pytest.raises(RuntimeError, match=r"cut off|not a LoRA"):
            load(good[:size])
    with pytest.raises(RuntimeError, match="absent: no such file"):
        adapter.Load(tmp_path / "absent")
    with pytest.raises(RuntimeError, match="cannot write"):
        linnet.AdapterFormat().export_adapter(tmp_path / "absent/file")

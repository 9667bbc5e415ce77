"""InferenceSession and its options, held to ONNX Runtime's wherever both have an answer."""

import collections
import copy
import inspect
import json
import pathlib
import pickle
import queue

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import linnet
from linnet import _core, errors
from tests.package.support import DIGITS, X, model_of, rectifier
from tests.support import Graph, assert_close

FEEDS = {"x0": X}

NO_FALLBACK = {"enable_fallback": False}


def weighted(overridable=False):
    port = helper.make_tensor_value_info
    inputs = [port(name, TensorProto.FLOAT, [2, 2]) for name in ("xw" if overridable else "x")]
    weight = numpy_helper.from_array(np.full((2, 2), 10, np.float32), "w")
    return model_of([helper.make_node("Add", ["x", "w"], ["y"])], inputs, ["y"], [weight])


@pytest.mark.parametrize(
    "source", [DIGITS, str(DIGITS), DIGITS.read_bytes()], ids=["Path", "str", "bytes"]
)
def test_the_answers_and_ports_are_onnx_runtime_s(source):
    ours, theirs = linnet.InferenceSession(source), onnxruntime.InferenceSession(source)
    feeds = {ours.get_inputs()[0].name: np.random.default_rng(0).random((3, 1, 8, 8), np.float32)}
    assert_close(ours.run(None, feeds), theirs.run(None, feeds))
    for ports in ("get_inputs", "get_outputs"):
        assert [*map(str, getattr(ours, ports)())] == [*map(str, getattr(theirs, ports)())]
    assert ours.get_providers() == theirs.get_providers()
    assert ours.get_provider_options() == theirs.get_provider_options()


def test_metadata_is_onnx_runtime_s():
    model = weighted()
    model.producer_name, model.domain, model.doc_string = "maker", "org.example", "about"
    model.model_version, model.graph.doc_string = 7, "inner"
    helper.set_model_props(model, {"character": "a\nö\n字", "": "empty"})
    ours = linnet.InferenceSession(model).get_modelmeta()
    theirs = onnxruntime.InferenceSession(model.SerializeToString())
    for name in [name for name in dir(theirs.get_modelmeta()) if name[0] != "_"]:
        assert getattr(ours, name) == getattr(theirs.get_modelmeta(), name)
    assert ours.operators == {"Add": 1}


@pytest.mark.parametrize("name", ["InferenceSession", "IOBinding", "OrtValue"])
def test_methods_have_onnx_runtime_s_parameters(name):
    ours, theirs = getattr(linnet, name), getattr(onnxruntime, name)
    shared = [method for method in dir(ours) if method[0] != "_" and hasattr(theirs, method)]
    assert len(shared) > 10
    for method in shared:
        mine, other = (inspect.signature(getattr(c, method)).parameters for c in (ours, theirs))
        assert [(p.name, p.default) for p in mine.values()] == [
            (p.name, p.default) for p in other.values()
        ], method


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_options_have_onnx_runtime_s_fields_and_defaults(name):
    ours, theirs = getattr(linnet, name)(), getattr(onnxruntime, name)()
    for field in [field for field in dir(theirs) if field[0] != "_"]:
        if not callable(value := getattr(theirs, field)):
            assert getattr(ours, field) == getattr(value, "value", value), field


def test_a_mistyped_option_is_an_error():
    with pytest.raises(AttributeError):
        linnet.SessionOptions().intra_op_threads = 1


def test_outputs_come_in_the_order_asked_for():
    session = linnet.InferenceSession(rectifier())
    relu, plus = np.maximum(X, 0), X + 1
    for names, expected in [
        (None, [relu, plus]),
        ([], [relu, plus]),
        (("v1_0", "v0_0", "v1_0"), [plus, relu, plus]),
    ]:
        assert_close(session.run(names, FEEDS), expected)
    assert_close(session.run(["v0_0"], collections.UserDict(FEEDS)), [relu])
    assert_close(session.run(output_names=["v0_0"], input_feed=FEEDS, run_options=None), [relu])


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((None, {}), ValueError, "input 'x0' is missing"),
        ((None, {"x0": None}), errors.InvalidArgument, "input 'x0' is missing"),
        ((None, {"x": X}), errors.InvalidArgument, "x0"),
        ((None, {"x0\0": X}), errors.InvalidArgument, "NUL"),
        ((None, {0: X}), errors.InvalidArgument, "must be a string"),
        ((["y"], FEEDS), errors.InvalidArgument, "v0_0"),
        ((None, {"x0": X.astype(float)}), errors.InvalidArgument, "'x0' has type float64"),
        ((None, {"x0": X.astype(complex)}), errors.InvalidArgument, "'x0'.*complex128"),
        ((None, {"x0": X[0]}), errors.InvalidArgument, "'x0' has rank 1"),
        ((None, {"x0": np.zeros([1] * 13, "f")}), errors.Error, "rank"),
        ((None, {"x0": [[1, 2], [3]]}), errors.InvalidArgument, "input 'x0'"),
        ((None, {"x0": [["1", "2"]]}), errors.InvalidArgument, "input 'x0'"),
        ((None, {"x0": object()}), errors.InvalidArgument, "'x0': expected an array"),
        (("v0_0", FEEDS), TypeError, "list or None"),
        ((None, [X]), TypeError, "dictionary"),
        ((None, FEEDS, 3), TypeError, "RunOptions"),
    ],
)
def test_a_wrong_call_is_named_and_the_session_goes_on(arguments, error, words):
    session = linnet.InferenceSession(rectifier())
    with pytest.raises(error, match=words):
        session.run(*arguments)
    assert_close(session.run(["v1_0"], FEEDS), [X + 1])


def unknown_operator():
    g = Graph()
    return g.model(g.NoSuchThing(g.input(1)))


@pytest.mark.parametrize(
    ("source", "options", "error", "words"),
    [
        ("missing.onnx", {}, FileNotFoundError, "missing.onnx"),
        (f"{DIGITS}\0x", {}, errors.InvalidArgument, "NUL"),
        (b"not a model", {}, errors.InvalidProtobuf, "ONNX"),
        (b"", {}, errors.InvalidProtobuf, "empty"),
        (unknown_operator(), {}, errors.Unsupported, "NoSuchThing"),
        (3, {}, TypeError, "path"),
        (DIGITS, {"sess_options": ["CPUExecutionProvider"]}, TypeError, "SessionOptions"),
        (DIGITS, {"threads": -1}, errors.InvalidArgument, "threads"),
        (DIGITS, {"threads": 1.5}, errors.InvalidArgument, "threads"),
        (DIGITS, {"policy": "gpu"}, errors.InvalidArgument, "prefer-gpu"),
        (DIGITS, {"devices": "tpu:0"}, errors.NotFound, "tpu"),
        (DIGITS, {"devices": "cpu", "policy": "fastest"}, errors.InvalidArgument, "only one"),
        (DIGITS, {"fixed_dims": {"nope": 1}}, errors.NotFound, "nope"),
        (
            DIGITS,
            {"providers": "CPUExecutionProvider", **NO_FALLBACK},
            errors.InvalidArgument,
            "list",
        ),
        (DIGITS, {"providers": [3], **NO_FALLBACK}, errors.InvalidArgument, "name"),
        (DIGITS, {"sample_inputs": {"nope": X}}, errors.InvalidArgument, "exactly"),
    ],
)
def test_what_cannot_be_loaded_is_named(source, options, error, words):
    with pytest.raises(error, match=words) as caught:
        linnet.InferenceSession(source, **options)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_names_and_paths_that_are_not_utf8(tmp_path):
    path = tmp_path / "mod\udcffèle.onnx"
    path.write_bytes(rectifier().replace(b"x0", b"\xff0"))
    session = linnet.InferenceSession(path)
    assert_close(session.run(["v1_0"], {session.get_inputs()[0].name: X}), [X + 1])


def test_threads_and_fixed_axes():
    options = linnet.SessionOptions()
    options.intra_op_num_threads = 3
    options.add_free_dimension_override_by_name("rows", 2)
    options.add_free_dimension_override_by_name("of another model", 5)
    session = linnet.InferenceSession(rectifier(), options)
    options.add_free_dimension_override_by_name("rows", 1)
    for each in (session, copy.copy(session)):
        assert (each.threads, each.get_inputs()[0].shape) == (3, [2, 2])
        with pytest.raises(errors.InvalidArgument, match="size 2"):
            each.run(None, {"x0": X[:1]})


def test_a_default_can_be_overridden():
    session = linnet.InferenceSession(weighted(overridable=True))
    assert [port.name for port in session.get_overridable_initializers()] == ["w"]
    assert_close(session.run(None, {"x": X, "w": X}), [2 * X])
    assert_close(session.run(None, {"x": X}), [X + 10])


def test_weights_from_the_caller_outlive_the_options():
    options = linnet.SessionOptions()
    options.add_initializer("w", linnet.OrtValue.ortvalue_from_numpy(X * 100))
    session = linnet.InferenceSession(weighted(), options)
    del options
    for each in (session, pickle.loads(pickle.dumps(session))):
        assert_close(each.run(None, {"x": X}), [X * 101])


def test_external_data_of_a_model_in_memory(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(weighted(), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    in_memory, data = linnet.SessionOptions(), (tmp_path / "w.bin").read_bytes()
    in_memory.add_external_initializers_from_files_in_memory(["w.bin"], [data], [len(data)])
    for how in ({"data_folder": tmp_path}, {"sess_options": in_memory}):
        assert_close(
            linnet.InferenceSession(path.read_bytes(), **how).run(None, {"x": X}), [X + 10]
        )
    with pytest.raises(errors.Error, match="external"):
        linnet.InferenceSession(path.read_bytes())


def test_profiles(tmp_path):
    options = linnet.SessionOptions(enable_profiling=True, profile_file_prefix=f"{tmp_path}/p")
    session = linnet.InferenceSession(rectifier(), options)
    steps = session.profile(FEEDS)
    assert [(step.kernel, step.shape) for step in steps] == [("Relu", (2, 2)), ("Add", (2, 2))]
    session.run(None, FEEDS)
    session.run(None, FEEDS)
    events = json.loads(pathlib.Path(session.end_profiling()).read_text())
    names = [event["args"].get("op_name", event["name"]) for event in events]
    loading = ["model_loading_array", "session_initialization"]
    assert names == loading + ["Relu", "Add", "model_run"] * 2
    assert 0 < events[2]["ts"] < events[5]["ts"]
    assert session.end_profiling() == ""


def test_a_profile_that_cannot_be_written_is_logged(tmp_path, capfd):
    prefix = str(tmp_path / "missing/profile")
    options = linnet.SessionOptions(enable_profiling=True, profile_file_prefix=prefix)
    session = linnet.InferenceSession(rectifier(), options)
    assert_close(session.run(["v1_0"], FEEDS), [X + 1])
    assert session.end_profiling() == ""
    assert f"cannot write the profile {prefix}" in capfd.readouterr().err


def test_a_run_writes_a_profile_of_its_own(tmp_path):
    session, options = linnet.InferenceSession(rectifier()), linnet.RunOptions()
    options.enable_profiling, options.profile_file_prefix = True, f"{tmp_path}/run"
    for _ in range(2):
        session.run(None, FEEDS, options)
    session.run(None, FEEDS)
    profiles = [json.loads(path.read_text()) for path in tmp_path.glob("run_*.json")]
    assert [[event["cat"] for event in p] for p in profiles] == [["Node", "Node", "Session"]] * 2


def test_run_async_reports_results_and_errors():
    session, calls = linnet.InferenceSession(rectifier()), queue.Queue()
    session.run_async(["v1_0"], FEEDS, lambda *given: calls.put(given), "mine")
    outputs, *rest = calls.get(timeout=60)
    assert_close(outputs, [X + 1])
    assert rest == ["mine", ""]
    session.run_async(None, {}, lambda *given: calls.put(given), None)
    assert calls.get(timeout=60) == ([], None, "input 'x0' is missing")


def test_a_pickle_is_the_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(DIGITS.parent)
    session = linnet.InferenceSession(DIGITS.name, threads=1)
    session.label = "kept"
    data = pickle.dumps(session)
    assert len(data) < 2000 < DIGITS.stat().st_size
    monkeypatch.chdir(tmp_path)
    twin = pickle.loads(data)
    feeds = {session.get_inputs()[0].name: np.ones((1, 1, 8, 8), np.float32)}
    assert (twin.threads, twin.label) == (1, "kept")
    np.testing.assert_array_equal(twin.run(None, feeds), session.run(None, feeds))
    with pytest.raises(errors.Unsupported, match="later format"):
        twin.__setstate__(session.__getstate__() | {"format": 2})


def test_the_stubs_name_all_that_the_extension_has():
    stubs = {}
    exec(
        pathlib.Path(_core.__file__)
        .with_name("_core.pyi")
        .read_text()
        .join(["from __future__ import annotations\n", ""]),
        stubs,
    )

    def public(thing):
        names = {*vars(thing), *vars(thing).get("__annotations__", ())}
        return {name for name in names if name[0] != "_"}

    for name in public(_core):
        assert name in stubs or name in stubs["__annotations__"]
        if isinstance(stubs.get(name), type):
            assert public(stubs[name]) == public(getattr(_core, name))


def test_a_memory_limit():
    options = linnet.SessionOptions(memory_limit=10**6, copy_files=True)
    session = linnet.InferenceSession(DIGITS, options)
    with pytest.raises(linnet.Error, match="the memory limit of 1000000"):
        session.run(None, {"image": np.ones((10_000, 1, 8, 8), np.float32)})
    assert session.run(None, {"image": np.ones((1, 1, 8, 8), np.float32)})[0].shape == (1, 10)

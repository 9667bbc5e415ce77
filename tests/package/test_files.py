"""A session gives the answers of the model that it loaded, whatever happens to the files."""

import copyreg
import io
import os
import pickle
import resource
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import linnet
from linnet import errors
from tests.support import command, text_model

IDS = np.int64([0, -1, 7, 7, 300])
LFS = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 16000\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def numbers(seed, *shape):
    """Small and whole, so that every order of summing gives the same bits."""
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape).astype(np.float32)


def save(text, weights, external=False, **how):
    model = text_model(text)
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    if external and os.path.exists("m.data"):
        os.remove("m.data")
    how = {"location": "m.data", "size_threshold": 0} | how
    onnx.save(model, "m.onnx", save_as_external_data=external, **how)


def save_lookup(seed=0, rows=4000, external=False):
    table = numbers(seed, rows, 67)
    text = "g (int64[n] i) => (float[n, 67] y) { y = Gather(w, i) }"
    save(text, {"w": table}, external)
    return table[IDS]


def look_up(session):
    return session.run(None, {"i": IDS})[0]


def write_in_place(path, keep_time=False):
    before = os.stat(path)
    with open(path, "r+b") as file:
        file.seek(before.st_size // 8)
        file.write(bytes(before.st_size - before.st_size // 8))
    if keep_time:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def is_mapped(name):
    return str(Path(name).absolute()) in Path("/proc/self/maps").read_text()


HARM = {
    "overwritten": write_in_place,
    "overwritten with its old time": lambda path: write_in_place(path, keep_time=True),
    "cut": lambda path: os.truncate(path, 100),
}
harms = pytest.mark.parametrize("harm", HARM.values(), ids=HARM)


@harms
@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("name", ["m.onnx", "m.data"])
def test_a_live_session_keeps_its_answers(harm, name, plain):
    expected = save_lookup(external=name == "m.data")
    session = linnet.InferenceSession("m.onnx", plain=plain)
    harm(name)
    np.testing.assert_array_equal(look_up(session), expected)


def save_layers(external):
    """Its axes are guessed to be equal and `bias` never to be fed, so it may be compiled again."""
    w = {
        "a": numbers(0, 130, 150),
        "b": numbers(1, 90, 150),
        "k": numbers(2, 50, 90, 2),
        "bias": numbers(3, 100, 130),
        "table": numbers(4, 200, 130),
    }
    text = """g (float[n, 130] x, int64[n] i, float[100, 130] bias) => (float[m, 50, 1] y) {
        e = Gather(table, i)  f = Gather(bias, i)  s = Sum(x, e, f)
        h = MatMul(s, a)  g = Gemm<transB = 1>(h, b)
        last = Constant<value_ints = [2]>()  u = Unsqueeze(g, last)
        y = Conv<pads = [1, 0]>(u, k) }"""
    save(text, w, external)

    def answer(x, i, bias=w["bias"]):
        s = (x + w["table"][i] + bias[i]).astype(float)
        return (s @ w["a"] @ w["b"].T @ w["k"][..., 1].T)[..., None]

    return answer


LATER_FEEDS = [
    {"x": numbers(5, 1, 130), "i": np.int64([3, 4, 5])},
    {"x": numbers(5, 2, 130), "i": np.int64([3, 4]), "bias": numbers(6, 100, 130)},
    {"x": numbers(5, 1, 130), "i": np.int64([8, 9])},
]


@harms
@pytest.mark.parametrize("cache", ["0", "1"])
def test_so_does_one_that_is_compiled_again(harm, cache, monkeypatch):
    monkeypatch.setenv("LINNET_CACHE_WEIGHTS", cache)
    answer, env = save_layers(external=False), linnet.Environment(cache_folder="cache")
    sessions = [linnet.InferenceSession("m.onnx", env=env) for _ in range(2)]
    for path in ["m.onnx", *Path().glob("cache/weights/*")]:
        harm(path)
    for session in sessions:
        for feeds in LATER_FEEDS:
            np.testing.assert_array_equal(session.run(None, feeds)[0], answer(**feeds))


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("second_axis", ["n", "other"])
def test_weights_that_subgraphs_and_outputs_share_are_not_freed_early(external, second_axis):
    w, own = numbers(0, 100, 100), numbers(1, 100, 100)
    model = text_model(f"""g (float[n, 100] x, float[{second_axis}, 100] z, bool[1] c)
        => (float[m, 100] y, float[100, 100] w) {{
        h = MatMul(x, w)
        b = If(c) <then_branch = t () => (float[n, 100] p) {{ p = MatMul(h, w) }},
                   else_branch = e () => (float[n, 100] q) {{ q = MatMul(h, own) }}>
        y = Add(b, z) }}""")
    model.graph.initializer.append(numpy_helper.from_array(w, "w"))
    model.graph.node[1].attribute[1].g.initializer.append(numpy_helper.from_array(own, "own"))
    onnx.save(model, "m.onnx", save_as_external_data=external, location="m.data")
    session, x = linnet.InferenceSession("m.onnx"), numbers(2, 3, 100)
    for z in x, x[:1]:
        for c in True, False:
            y, same = session.run(None, {"x": x, "z": z, "c": np.array([c])})
            np.testing.assert_array_equal(y, x @ w @ (w if c else own) + z)
            np.testing.assert_array_equal(same, w)


@harms
def test_external_data_that_is_needed_again_is_checked(harm):
    answer = save_layers(external=True)
    lazy = linnet.InferenceSession("m.onnx")
    eager = linnet.InferenceSession("m.onnx", linnet.SessionOptions(copy_files=True))
    whole = Path("m.data").read_bytes()
    harm("m.data")
    feeds = LATER_FEEDS[0]
    np.testing.assert_array_equal(eager.run(None, feeds)[0], answer(**feeds))
    with pytest.raises(errors.FileError, match=r"m\.data.*changed"):
        lazy.run(None, feeds)
    Path("m.data").write_bytes(whole)
    os.remove("m.data")
    for feeds in LATER_FEEDS:
        np.testing.assert_array_equal(lazy.run(None, feeds)[0], answer(**feeds))


@harms
def test_a_table_that_is_too_large_for_memory_stays_in_its_file(harm):
    expected = save_lookup(rows=30_000, external=True)
    session = linnet.InferenceSession("m.onnx", linnet.SessionOptions(memory_limit=2_000_000))
    os.rename("m.data", "moved")
    np.testing.assert_array_equal(look_up(session), expected)
    with pytest.raises(errors.InvalidArgument, match="index 30000 is out of range"):
        session.run(None, {"i": np.int64([30_000])})
    harm("moved")
    with pytest.raises(errors.FileError, match=r"m\.data.*changed"):
        look_up(session)


def test_a_file_for_each_tensor_needs_few_descriptors():
    weights = {f"w{i}": numbers(i, 9000) for i in range(100)}
    text = f"g (float[9000] x) => (float[9000] y) {{ y = Sum(x, {', '.join(weights)}) }}"
    save(text, weights, True, all_tensors_to_one_file=False)
    np.save("x.npy", np.zeros(9000, np.float32))
    done = command(
        *("run", "m.onnx", "-i", "x.npy", "-o", "."),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40)),
    )
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(np.load("y.npy"), sum(weights.values()))


@pytest.mark.parametrize("name", ["m.onnx", "m.data"])
def test_a_load_during_writes_is_of_one_version_or_fails(name):
    versions, answers = [], []
    for seed in range(2):
        answers.append(save_lookup(seed, 20_000, name == "m.data").tobytes())
        versions.append(Path(name).read_bytes())
    done = threading.Event()

    def write():
        with open(name, "r+b", buffering=0) as file:
            while not done.wait(0.004):
                versions.reverse()
                os.pwrite(file.fileno(), versions[0], 0)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for _ in range(60):
            try:
                assert look_up(linnet.InferenceSession("m.onnx")).tobytes() in answers
            except errors.FileError as error:
                assert name in str(error)
    finally:
        done.set()
        writer.join()


def test_files_are_mapped_only_by_choice():
    expected = save_lookup()
    by_entry = linnet.SessionOptions()
    by_entry.add_session_config_entry("linnet.copy_files", "0")
    choices = [(linnet.SessionOptions(copy_files=c), c is False) for c in (None, True, False)]
    for options, maps in [*choices, (by_entry, True)]:
        session = pickle.loads(pickle.dumps(linnet.InferenceSession("m.onnx", options)))
        assert is_mapped("m.onnx") == maps
        np.testing.assert_array_equal(look_up(session), expected)
        del session


def test_an_earlier_pickle_opens_and_does_not_map():
    class Earlier(pickle.Pickler):
        def reducer_override(self, thing):
            if not isinstance(thing, linnet.SessionOptions | linnet.InferenceSession):
                return NotImplemented
            state = {key: value for key, value in thing.__getstate__().items() if key != "files"}
            if isinstance(thing, linnet.SessionOptions):
                state["copy_files"] = False
            return copyreg.__newobj__, (type(thing),), state

    expected, stream = save_lookup(), io.BytesIO()
    Earlier(stream).dump(linnet.InferenceSession("m.onnx"))
    session = pickle.loads(stream.getvalue())
    save_lookup(1, 1000)
    assert not is_mapped("m.onnx")
    np.testing.assert_array_equal(look_up(session), expected)


@pytest.mark.parametrize("name", ["m.onnx", "m.data"])
def test_a_pickle_is_never_another_model(name):
    expected = save_lookup(external=name == "m.data")
    data = pickle.dumps(linnet.InferenceSession("m.onnx"))
    save_lookup(external=name == "m.data")
    np.testing.assert_array_equal(look_up(pickle.loads(data)), expected)
    save_lookup(1, external=name == "m.data")
    with pytest.raises(errors.FileError, match=name):
        pickle.loads(data)


def test_a_small_model_outlives_its_file():
    expected, session = save_lookup(), linnet.InferenceSession("m.onnx")
    save_lookup(1)
    np.testing.assert_array_equal(look_up(pickle.loads(pickle.dumps(session))), expected)
    session.set_providers(["CPUExecutionProvider"])
    np.testing.assert_array_equal(look_up(session), expected)


def test_a_large_one_is_not_rebuilt_from_another_file():
    expected, session = save_lookup(rows=20_000), linnet.InferenceSession("m.onnx")
    session.set_providers(["CPUExecutionProvider"])
    save_lookup(1, 20_000)
    for rebuild in pickle.dumps, linnet.InferenceSession.set_providers:
        with pytest.raises(errors.FileError, match=r"m\.onnx"):
            rebuild(session)
    np.testing.assert_array_equal(look_up(session), expected)


def save_sum(weight):
    kind = onnx.TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(weight.dtype)).lower()
    port = f"{kind}[{weight.size}]"
    save(f"g ({port} x) => ({port} y) {{ y = Add(x, w) }}", {"w": weight}, True)


STAND_INS = [
    (LFS, "Git LFS"),
    ("\n<!DOCTYPE html>\n<html><body>Sign in</body></html>" + " " * 20_000, "HTML"),
    ("<Error><Code>NoSuchKey</Code></Error>", "XML"),
    ('{"detail": "Gated repo"}', "JSON"),
    ("Entry not found", "error reply"),
]


@pytest.mark.parametrize("copy_files", [None, True, False])
@pytest.mark.parametrize("count", [2, 4000])
@pytest.mark.parametrize(("text", "named"), STAND_INS, ids=[named for _, named in STAND_INS])
def test_a_stand_in_for_external_data_is_named(text, named, count, copy_files):
    save_sum(numbers(0, count))
    Path("m.data").write_text(text)
    with pytest.raises(errors.InvalidProtobuf, match=rf"m\.data.*{named}"):
        linnet.InferenceSession("m.onnx", linnet.SessionOptions(copy_files=copy_files))


@pytest.mark.parametrize(
    "weight",
    [
        np.full(200, 0.7, np.float32),
        np.frombuffer(b"<abc" * 50, np.float32),
        np.frombuffer(b'{"ab' * 50, np.float32),
        np.frombuffer(b'{"error": "a word of a vocabulary"}', np.uint8),
    ],
)
def test_weights_that_look_like_text_are_weights(weight):
    save_sum(weight)
    (got,) = linnet.InferenceSession("m.onnx").run(None, {"x": np.zeros_like(weight)})
    np.testing.assert_array_equal(got, weight)


def test_a_stand_in_for_an_input_is_named():
    save_lookup()
    Path("i.npy").write_text(LFS)
    assert "Git LFS" in command("run", "m.onnx", "-i", "i.npy").stderr


def test_a_stored_number_that_its_type_cannot_hold_is_refused():
    save_sum(np.int8([0]))
    stored = onnx.TensorProto(data_type=onnx.TensorProto.INT8, dims=[1], int32_data=[300])
    Path("x.pb").write_bytes(stored.SerializeToString())
    assert "300, which int8 cannot hold" in command("run", "m.onnx", "-i", "x.pb").stderr

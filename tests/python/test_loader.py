"""Files as exporters write them, and files that are not what they seem."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from bench import limits
from tests.support import Graph, assert_close, command, ort_session, session, text_model
from tools import native


def small():
    g = Graph()
    y = g.Add(g.MatMul(g.Gather(g.random(9, 40), g.given([1, 8])), g.weights(40, 33)), g.random(33))
    return g.model(y), g.feeds()


def refusal(model):
    with pytest.raises(native.LinnetError) as caught:
        session(model)
    return str(caught.value)


@pytest.mark.parametrize("shift", range(4))
def test_weights_at_any_alignment(tmp_path, shift):
    model, feeds = small()
    model.producer_name = "x" * shift
    onnx.save(model, tmp_path / "m.onnx")
    assert_close(
        session(tmp_path / "m.onnx").run(feeds),
        ort_session(model).run(None, feeds),
        source=(model, feeds),
    )


@pytest.mark.parametrize("shift", range(4))
@pytest.mark.parametrize("group", [1, 4, 32, 128])
def test_each_convolution_packs_weights_at_any_alignment(tmp_path, shift, group):
    g = Graph()
    x, w = g.input(1, 128, 6, 6), g.weights(128, 128 // group, 3, 3)
    model, feeds = g.model(g.Conv(x, w, group=group)), g.feeds()
    expected = session(model).run(feeds)
    model.producer_name = "x" * shift
    onnx.save(model, tmp_path / "m.onnx")
    assert_close(session(tmp_path / "m.onnx").run(feeds), expected, 0)


def save_external(model, folder, **options):
    folder.mkdir(exist_ok=True)
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, size_threshold=0, **options)
    return folder / "m.onnx"


@pytest.mark.parametrize("options", [{"location": "data"}, {"all_tensors_to_one_file": False}])
def test_external_data(tmp_path, options):
    model, feeds = small()
    expected = session(model).run(feeds)
    assert_close(session(save_external(model, tmp_path, **options)).run(feeds), expected, 0)


def test_external_data_behind_a_hub_cache_s_links(tmp_path):
    model, feeds = small()
    expected = session(model).run(feeds)
    save_external(model, tmp_path / "blobs", location="m.data")
    (tmp_path / "snapshot").mkdir()
    for name, digest in [("m.onnx", "aa"), ("m.data", "bb")]:
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / digest)
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{digest}")
    assert_close(session(tmp_path / "snapshot/m.onnx").run(feeds), expected, 0)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "../data", "outside the model's folder"),
        ("location", "sub/../../data", "outside the model's folder"),
        ("location", "/data", "outside the model's folder"),
        ("location", "absent", "absent': no such file"),
        ("offset", "999999", "is cut off"),
        ("offset", "-1", "not an offset"),
        ("offset", "9" * 30, "not an offset"),
        ("length", "8", "it has 8 bytes of data"),
    ],
)
def test_bad_external_data(tmp_path, key, value, message):
    path = save_external(small()[0], tmp_path, location="data")
    model = onnx.load(path, load_external_data=False)
    next(e for e in model.graph.initializer[1].external_data if e.key == key).value = value
    path.write_bytes(model.SerializeToString())
    assert message in refusal(path)


def test_external_data_from_memory_needs_a_folder(tmp_path):
    path = save_external(small()[0], tmp_path, location="data")
    assert "no folder was given" in refusal(path.read_bytes())


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
)
def test_weights_in_typed_fields(dtype):
    values = np.array([[0, 1, 100], [-1, -128, 7]]).astype(dtype)
    g = Graph()
    kind = helper.np_dtype_to_tensor_dtype(values.dtype)
    g.constants.append(helper.make_tensor("w", kind, values.shape, values.flatten().tolist()))
    assert_close(session(g.model(g.Transpose("w"))).run({}), [values.T], 0)


def test_local_functions():
    model = text_model(
        """
        main (float[N] x) => (float[N] a, float[N] b, float[N] c) {
            a, b = local.Outer <slope = 0.25> (x)
            c = local.Inner (a)
        }
        <domain: "local", opset_import: ["" : 18, "local" : 1]>
        Outer <slope> (p) => (q, r) {
            low = Constant <value_float = -0.5> ()
            q = local.Inner <leak: float = @slope> (p, low)
            r = Neg (q)
        }
        <domain: "local", opset_import: ["" : 18]>
        Inner <leak: float = 2.0> (p, floor) => (q) {
            t = LeakyRelu <alpha: float = @leak> (p)
            q = Clip (t, floor)
        }
        """,
        '"" : 18, "local" : 1',
    )
    got = session(model).run({"x": np.array([-8, -1, 3], np.float32)})
    assert [y.tolist() for y in got] == [[-0.5, -0.25, 3], [0.5, 0.25, -3], [-1, -0.5, 3]]


def test_a_recursive_function_is_refused():
    body = '<domain: "local", opset_import: ["local" : 1]> F (p) => (q) { q = local.F (p) }'
    model = text_model("main (float x) => (float y) { y = local.F (x) }" + body, '"local" : 1')
    assert "recursive" in refusal(model)


def test_unsorted_nodes_listed_weights_and_a_future_version():
    model = text_model("g (float[2] x, float[2] w) => (float[2] y) { y = Relu(t) t = Add(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(np.ones(2, np.float32), "w"))
    model.ir_version = onnx.IR_VERSION + 1
    assert session(model).run({"x": np.array([-2, 2], np.float32)})[0].tolist() == [0, 3]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Relu(t) t = Relu(y)", "part of a cycle"),
        ("y = Relu(t)", "nothing defines its input 't'"),
        ("t = Relu(x)", "nothing defines the output 'y'"),
        ("y = Relu(x) y = Neg(x)", "'y' is defined twice"),
        ("y = Add(x)", r"node 'y' (Add): input 1 is missing"),
        ("y = Relu(x, x)", "at most 1 were expected"),
        ("y = Concat(x)", "attribute 'axis' is missing"),
        ("y = Softmax <axis = 1.5> (x)", "attribute 'axis' has the wrong type"),
        ("y = Softmax <axis = 3> (x)", "axis 3 is out of range for rank 1"),
        ("t = Shape(x) y = Add(x, t)", "input 1 is int64, but must be float32"),
        ("y = Shape(x)", "declared as float32, but computed as int64"),
    ],
)
def test_invalid_graphs(body, message):
    assert message in refusal(text_model(f"g (float[2] x) => (float[2] y) {{ {body} }}"))


def test_all_that_is_missing_is_listed_at_once(tmp_path):
    model = text_model(
        """g (float[2] x, bool c, complex64 s) => (float[2] y) {
            a = vendor.Magic (x)
            b = Relu <flavour = 1> (x)
            y = If (c) <then_branch = t () => (float[2] p) { p = Hidden (a) },
                        else_branch = e () => (float[2] q) { q = Neg (b) }>
        }""",
        '"" : 18, "vendor" : 3',
    )
    onnx.save(model, tmp_path / "m.onnx")
    listing = command("inspect", tmp_path / "m.onnx").stdout.partition("Unsupported")[2]
    for missing in ["vendor.Magic (opset 3)", "'flavour'", "Hidden", "type complex64"]:
        assert missing in refusal(model)
        assert missing in listing


def test_a_tensor_that_claims_more_than_it_holds():
    g = Graph()
    g.constants.append(TensorProto(name="w", data_type=1, dims=[2**30, 4], float_data=[1]))
    assert "it has 1 elements, but shape [1073741824, 4] needs" in refusal(g.model(g.Neg("w")))


def test_every_cut_of_a_model_is_called_cut_off():
    whole = text_model("g (float[2] x) => (float[2] y) { y = Relu(x) }").SerializeToString()
    for length in range(1, len(whole)):
        assert "cut off" in refusal(whole[:length])


def test_damaged_bytes_give_an_error_or_a_result():
    g = Graph()
    x = g.Conv(g.input(1, 2, 5, 5), g.weights(2, 2, 1, 1), pads=[1] * 4, strides=[2, 1])
    x = g.Transpose(g.MaxPool(g.Relu(x), kernel_shape=[2, 2]), perm=[0, 2, 1, 3])
    y = g.Softmax(g.Gather(g.Reshape(g.Slice(x, [1], [3], [1]), [4, -1]), [1], axis=1))
    whole, feeds, outcomes = g.model(y).SerializeToString(), g.feeds(), set()
    for place in range(len(whole)):
        for change in (1, 4, 0x80):
            damaged = bytearray(whole)
            damaged[place] ^= change
            try:
                ours = session(bytes(damaged), threads=1)
                outcomes.add(len(ours.run(dict.fromkeys(ours.input_names, feeds["x0"]))))
            except native.LinnetError:
                outcomes.add("refused")
    assert outcomes == {1, "refused"}


def test_a_long_chain_needs_no_deep_stack():
    g = Graph()
    x = g.input(2)
    for _ in range(30_000):
        x = g.Neg(x)
    g.nodes.reverse()
    feeds = g.feeds()
    assert_close(session(g.model(x)).run(feeds), [feeds["x0"]], 0)


@pytest.mark.parametrize("name", ["Nesting", "Rank", "Nodes", "Function expansion"])
def test_a_limit_is_named(name):
    with pytest.raises(native.LinnetError, match="the limit of"):
        session(dict(limits.refusals())[name])


def test_folding_stops_before_constants_grow_huge():
    doubling = session(dict(limits.refusals())["Constants that keep doubling"])
    assert doubling.output_names == ["c36"]

"""Strings, containers, small types and inputs with defaults, through the command."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper, parser

from tests.python.test_command import fails, succeeds
from tests.support import command

A, B = np.float32([1, 2]), np.float32([3, 4, 5])
WORDS = np.array([["a", "", "naïve"], ["日本語", "😀\n", "x\0y"]])
SMALL = [
    *("bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
    *("float8_e8m0fnu", "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"),
    *("int4", "uint4", "int2", "uint2"),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_model(text):
    header = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]>'
    onnx.save(parser.parse_model(header + text), "model.onnx")


def save_echo(kind):
    """A model whose output is its input, of a type in ONNX's text syntax or as a proto."""
    if isinstance(kind, str):
        return save_model(f"g ({kind} x) => ({kind} x) {{}}")
    port = helper.make_value_info("x", kind)
    return onnx.save(helper.make_model(helper.make_graph([], "g", [port], [port])), "model.onnx")


def outputs(*words):
    return json.loads(succeeds("run", "model.onnx", "--json", *words).stdout)["outputs"]


def store(path, message):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(message.SerializeToString())


def plain(value):
    if isinstance(value, dict):
        return {k.decode() if isinstance(k, bytes) else k: plain(v) for k, v in value.items()}
    return [*map(plain, value)] if isinstance(value, list) else np.asarray(value).tolist()


@pytest.mark.parametrize("form", ["<U", ">U", "fortran", "bytes", "pb"])
def test_strings_round_trip(form):
    save_echo("string[n, 3]")
    arrays = {"fortran": np.asfortranarray(WORDS), "bytes": np.char.encode(WORDS, "utf-8")}
    if form == "pb":
        store("in.npy", numpy_helper.from_array(WORDS.astype(object)))
    else:
        np.save("in.npy", arrays[form] if form in arrays else WORDS.astype(f"{form}7"))
    succeeds("run", "model.onnx", "-i", "in.npy", "-o", ".")
    np.testing.assert_array_equal(np.load("x.npy"), WORDS, strict=True)


def test_strings_are_shown_as_text():
    save_echo("string[n, 3]")
    np.save("in.npy", WORDS)
    shown = succeeds("run", "model.onnx", "-i", "in.npy").stdout
    assert shown == 'x: string [2, 3]\n  "a" "" "naïve" "日本語" "😀\\x0a" "x\\x00y"\n'
    assert outputs("-i", "in.npy")[0]["values"] == WORDS.ravel().tolist()


def test_strings_that_are_not_numpy_text():
    save_echo("string[n]")
    np.save("in.npy", raw := np.array([b"\xff\xfe", b"abc"]))
    succeeds("run", "model.onnx", "-i", "in.npy", "-o", ".")
    np.testing.assert_array_equal(np.load("x.npy"), raw, strict=True)
    succeeds("run", "model.onnx", "--value", r'x=["end\u0000"]', "-o", ".")
    assert onnx.load_tensor("x.pb").string_data == [b"end\0"]
    np.save("in.npy", np.array(["\ud800"]))
    assert "U+D800, which is not a character" in fails("run", "model.onnx", "-i", "in.npy")


@pytest.mark.parametrize(
    ("kind", "texts", "shape"),
    [
        ("string", ["a=b"], []),
        ("string[n, 1]", ["one two", "", "\u2028"], [3, 1]),
        ("string[n, 2]", list("abcd"), [2, 2]),
        ("string[]", ["[1]"], [1]),
    ],
)
def test_typed_text(kind, texts, shape):
    save_echo(kind)
    (x,) = outputs(*(f"--text=x={text}" for text in texts))
    assert x == {"name": "x", "type": "string", "shape": shape, "values": texts}


@pytest.mark.parametrize(
    ("kind", "text", "shape", "values"),
    [
        ("int64", "-9007199254740993", [], [-9007199254740993]),
        ("uint64[1]", str(2**64 - 1), [1], [2**64 - 1]),
        ("int64[b, s]", "[1, 2, 3]", [1, 3], [1, 2, 3]),
        ("float[a, b]", '[[0.1, 2e3], ["NaN", -Infinity]]', [2, 2], [0.1, 2e3, "NaN", "-Infinity"]),
        ("double[a, b]", "[[], []]", [2, 0], []),
        ("double[1]", "0.30000000000000004", [1], [0.1 + 0.2]),
        ("bool[2]", " [true,0] ", [2], [True, False]),
        ("string[n]", json.dumps(['"\\\n', "é😀"]), [2], ['"\\\n', "é😀"]),
    ],
)
def test_typed_values(kind, text, shape, values):
    save_echo(kind)
    (x,) = outputs("--value", f"x={text}")
    assert (x["shape"], x["values"]) == (shape, values)


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("int8[n]", "[128]", "holds 128, which int8 cannot hold"),
        ("int64[n]", "[1.5]", "holds 1.5, which int64 cannot hold"),
        ("float16[n]", "[1e6]", "too large for float16"),
        ("float[n]", "1,5", "expected nothing more at ',5'"),
        ("float[n]", "[1 2]", "expected ',' or ']' at '2]'"),
        ("float[n]", "[1,", "expected a number at the end"),
        ("float[a, b]", "[[1], [1, 2]]", "lists of one length"),
        ("float[a, b]", "[[1], 2]", "lists of one depth"),
        ("float[]", "[" * 13, "lists of one depth"),
        ("string[n]", "[a]", "a string in double quotes"),
        ("string[n]", r'["\ud800"]', "a valid escape"),
        ("seq(float[n])", "[[1], x]", "expected a number"),
        ("map(int64, float)", '{"1" 2}', "expected ':'"),
    ],
)
def test_faulty_typed_values(kind, text, message):
    save_echo(kind)
    assert message in fails("run", "model.onnx", "--value", f"x={text}")


@pytest.mark.parametrize("name", SMALL)
def test_small_types(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    save_echo(helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), [5]))
    sign = 1 if name[0] == "u" or "e8m0" in name else -1
    if "float" in name:
        wide = np.float32([1, 0.5 * sign, 4, 2 * sign, 1])
    else:
        wide = np.array([1, 0, 2 * sign, sign, 1], np.int8 if sign < 0 else np.uint8)
    np.savez("raw.npz", wide.astype(dtype))
    np.save("wide.npy", wide)
    for source in ("raw.npz", "wide.npy"):
        assert "since NumPy has no" in succeeds("run", "model.onnx", "-i", source, "-o", ".").stderr
        np.testing.assert_array_equal(np.load("x.npy"), wide, strict=True)
    for number, result in enumerate([wide, wide[[0, 1, 2, 3, 2]]]):
        store(f"test_data_set_{number}/input_0.pb", numpy_helper.from_array(wide.astype(dtype)))
        store(f"test_data_set_{number}/output_0.pb", numpy_helper.from_array(result.astype(dtype)))
    done = command("check", ".")
    assert "1 passed, 1 failed" in done.stdout and "at index 4 it is 1" in done.stderr
    assert all(abs(value) <= 1 for value in outputs("--random-inputs")[0]["values"])


@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [
        (TensorProto.INT4, 8, "holds 8, which int4 cannot hold"),
        (TensorProto.UINT2, -1, "which uint2 cannot hold"),
        (TensorProto.FLOAT8E4M3FN, 600.0, "too large for float8e4m3fn"),
        (TensorProto.FLOAT4E2M1, np.nan, "which float4e2m1 cannot hold"),
        (TensorProto.FLOAT, ml_dtypes.bfloat16(1), "raw 2-byte elements"),
    ],
)
def test_what_a_small_type_cannot_hold(kind, value, message):
    save_echo(helper.make_tensor_type_proto(kind, [1]))
    np.save("in.npy", [value])
    assert message in fails("run", "model.onnx", "-i", "in.npy")


ONE, TWO = np.float32(1), np.float32(2)
CONTAINERS = [
    ("seq(float[n])", [A, B], "[[1, 2], [3, 4, 5]]", [A, B + 1], "item 1: 3 of 3 values differ"),
    ("seq(float[n])", [], "[]", [A], "0 items, and sequence of float32, 1 item was expected"),
    ("optional(float[n])", A, "[1, 2]", None, "optional float32, 0 items was expected"),
    ("optional(float[n])", None, "null", A, "optional float32, 1 item was expected"),
    ("optional(seq(float[n]))", [A], "[[1, 2]]", [B], "item 0, item 0 is float32 [2]"),
    ("map(int64, float)", {-3: ONE, 7: TWO}, '{"7": 2, "-3": 1}', {7: ONE, -3: TWO}, "2 of 2"),
    ("seq(map(string, float))", [{"é": ONE}], '[{"é": 1}]', [{"e": ONE}], 'has the key "é"'),
]


@pytest.mark.parametrize(("kind", "value", "typed", "other", "difference"), CONTAINERS)
def test_containers(kind, value, typed, other, difference):
    save_echo(kind)
    proto, pack, unpack = {
        "seq": (onnx.SequenceProto, numpy_helper.from_list, numpy_helper.to_list),
        "opt": (onnx.OptionalProto, numpy_helper.from_optional, numpy_helper.to_optional),
        "map": (onnx.MapProto, numpy_helper.from_dict, numpy_helper.to_dict),
    }[kind[:3]]
    store("in.pb", pack(value, "x"))
    for words in (["-i", "in.pb"], ["--value", f"x={typed}"]):
        succeeds("run", "model.onnx", *words, "-o", ".")
        assert plain(unpack(proto.FromString(Path("x.pb").read_bytes()))) == plain(value)
    for number, result in enumerate([value, other]):
        store(f"test_data_set_{number}/input_0.pb", proto.FromString(Path("x.pb").read_bytes()))
        store(f"test_data_set_{number}/output_0.pb", pack(result))
    good, bad = json.loads(command("check", ".", "--json").stdout)["data_sets"]
    assert (good["passed"], bad["passed"]) == (True, False)
    assert difference in bad["error"]
    assert "Latency" in succeeds("bench", "model.onnx", "--runs", 2).stdout


def test_cut_containers():
    save_echo("seq(map(string, float))")
    whole = numpy_helper.from_list([{"a": ONE, "b": TWO}]).SerializeToString()
    for length in range(3, len(whole), 5):
        Path("cut.pb").write_bytes(whole[:length])
        assert "cut off" in fails("run", "model.onnx", "-i", "cut.pb")


def test_sequences_from_archives_and_optionals_left_out():
    save_model("""g (seq(float[n]) s, optional(float[2]) o) => (float[m] y, bool has) {
        y = ConcatFromSequence<axis = 0>(s)
        has = OptionalHasElement(o)
    }""")
    np.savez("items.npz", A, B)
    np.save("a.npy", A)
    assert [y["values"] for y in outputs("-i", "s=items.npz")] == [[1, 2, 3, 4, 5], [False]]
    store("named.pb", numpy_helper.from_list([B], "s"))
    assert [y["values"] for y in outputs("-i", "named.pb", "-i", "o=a.npy")] == [[3, 4, 5], [True]]
    assert outputs("--random-inputs", "--dim", "n=3")[0]["shape"] == [6]
    assert "sequence of float32 [n]" in succeeds("inspect", "model.onnx").stdout
    assert "the type 'sequence of float32'" in fails("run", "model.onnx", "-i", "s=model.onnx")


def test_a_classifiers_maps():
    save_model("""g (float[n, 2] x) => (seq(map(string, float)) y) {
        y = ai.onnx.ml.ZipMap<classlabels_strings = ["cat", "dog"]>(x)
    }""")
    words = ["--value", "x=[0.25, 0.75]"]
    assert '"cat": 0.25, "dog": 0.75' in succeeds("run", "model.onnx", *words).stdout
    assert outputs(*words)[0]["items"] == [
        {"type": "map from string to float32", "keys": ["cat", "dog"], "values": [0.25, 0.75]}
    ]


def test_inputs_with_defaults():
    save_model("g (float[2] x, float[2] bias = {10, 20}) => (float[2] y) { y = Add(x, bias) }")
    np.savez("in.npz", x=A, bias=-A)
    assert "Inputs with defaults\n  bias  float32 [2]" in succeeds("inspect", "model.onnx").stdout
    assert outputs("--value", "x=[1,2]", "--random-inputs")[0]["values"] == [11, 22]
    assert outputs("-i", "in.npz")[0]["values"] == [0, 0]
    assert "bias: float32" in succeeds("bench", "model.onnx", "-i", "in.npz", "--runs", 1).stdout
    for name, array in [("input_0", A), ("input_1", A), ("output_0", 2 * A)]:
        store(f"test_data_set_0/{name}.pb", numpy_helper.from_array(array))
    succeeds("check", ".")


def test_the_time_limit_ends_an_endless_loop():
    save_model("""g (float x) => (float y) <bool go = {1}> {
        y = Loop("", go, x) <body = b (int64 i, bool c, float v) => (bool c, float w) {
            w = Neg(v)
        }>
    }""")
    for verb in ("run", "bench"):
        assert "time limit" in fails(verb, "model.onnx", "--random-inputs", "--time-limit", 0.02)
    assert "above 0" in fails("run", "model.onnx", "--time-limit", 0, code=2)

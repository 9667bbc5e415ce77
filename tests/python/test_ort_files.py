"""ONNX Runtime's .ort format. LINNET_ORT_FILES sets how many cases and networks are converted."""

import json
import os
import random
import struct

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.ort_files import ALL, FOR_ARM, LEVELS, NONE, RUNTIME_STYLE, flatten, optimized
from tests.python.networks import Network
from tests.python.test_loader import refusal, small
from tests.python.test_node_cases import CASES, as_value, assert_matches
from tests.support import Graph, assert_close, command, ort_session, session, text_model
from tools import native

COUNT = int(os.environ.get("LINNET_ORT_FILES", "32"))
ORT_ERRORS = tuple(
    getattr(onnxruntime.capi.onnxruntime_pybind11_state, name)
    for name in ("Fail", "InvalidArgument", "InvalidGraph", "NotImplemented", "RuntimeException")
)


def agrees(model, feeds, level=NONE):
    """Gives the session of the .ort file."""
    data = optimized(model, level)
    ours = session(data)
    assert_close(ours.run(feeds), ort_session(data).run(None, feeds), source=(model, feeds))
    return ours


def test_node_cases_mean_the_same_in_either_format():
    converted = 0
    for case in random.Random(0).sample(CASES, min(COUNT, len(CASES))):
        try:
            original, data = session(case.model), optimized(case.model, NONE)
        except (native.LinnetError, *ORT_ERRORS):
            continue
        converted += 1
        ours = session(data)
        assert (ours.input_names, ours.input_types) == (original.input_names, original.input_types)
        feeds = dict(zip(ours.input_names, map(as_value, case.data_sets[0][0]), strict=True))
        for got, expected in zip(ours.run(feeds), original.run(feeds), strict=True):
            assert_matches(got, expected, case.rtol, case.atol)
    assert converted > min(COUNT, len(CASES)) / 2


def test_random_networks_as_the_optimiser_leaves_them():
    ways = [(level, suffix) for level in LEVELS for suffix in (".ort", ".onnx")]
    ways += [(ALL, ".ort", settings) for settings in (RUNTIME_STYLE, FOR_ARM)]
    compared = 0
    for seed in range(COUNT):
        g = Network(seed)
        feeds = g.feeds(n=2, s=5, h=9, w=8)
        try:
            data = optimized(g.whole, *ways[seed % len(ways)])
            expected = ort_session(data).run(None, feeds)
            plain = ort_session(g.whole).run(None, feeds)
            assert_close(session(g.whole).run(feeds), plain, 3e-5, (g.whole, feeds))
            assert_close(expected, plain, 3e-5, (g.whole, feeds))
        except (AssertionError, native.LinnetError, *ORT_ERRORS):
            continue  # ONNX Runtime is no judge of this one
        compared += 1
        assert_close(session(data).run(feeds), expected, 1e-4, (g.whole, feeds))
    assert compared > COUNT / 2


def test_by_path_whatever_its_name(tmp_path):
    g = Graph()
    model = g.model(g.Add(g.MatMul(g.input(2, 128), g.weights(128, 96)), g.random(96)))
    feeds = g.feeds()
    expected = agrees(model, feeds).run(feeds)
    for name in ("m.ort", "m.onnx"):
        (tmp_path / name).write_bytes(optimized(model, NONE))
        assert_close(session(tmp_path / name).run(feeds), expected, 0)
    assert command("run", tmp_path / "m.ort", "--random-inputs").returncode == 0


def test_a_producer_whose_name_starts_with_the_signature():
    model, feeds = small()
    model.producer_name = "ORTModule"
    assert model.SerializeToString()[4:8] == b"ORTM"
    assert_close(session(model).run(feeds), session(small()[0]).run(feeds), 0)


def test_nested_subgraphs_that_read_outer_values():
    model = text_model("""g (int64 n, float[3] x) => (float[3] y, float[?, 3] all)
        <float[3] w = {1, 2, 3}> {
        y, all = Loop(n, "", x) <body = b (int64 i, bool go, float[3] a)
                                       => (bool on, float[3] c, float[3] d) <int64 two = {2}> {
            on = Identity(go)
            early = Less(i, two)
            c = If(early) <then_branch = t () => (float[3] p) { p = Mul(a, w) },
                           else_branch = e () => (float[3] q) { q = Add(a, x) }>
            d = Neg(c) }> }""")
    for level in (NONE, ALL):
        agrees(model, {"n": np.array(4), "x": np.float32([1, -2, 3])}, level)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]], ids=["flat", "coordinates"])
def test_sparse_initializers(indices):
    model = text_model("g (float[2, 3] x) => (float[2, 3] y) { y = Add(x, w) }")
    parts = (
        numpy_helper.from_array(np.float32([7, 8]), "w"),
        numpy_helper.from_array(np.int64(indices)),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    feeds = {"x": np.zeros((2, 3), np.float32)}
    assert agrees(model, feeds).run(feeds)[0].tolist() == [[0, 7, 0], [0, 0, 8]]


def test_strings_sequences_and_maps():
    model = text_model(
        """g (seq(float[?]) s, map(string, float) m, int64[2] i)
          => (seq(map(string, float)) z, float[?] joined, string[2] words)
        <string[3] table = {"", "één", "two"}> {
        v = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "ü"]> (m)
        z = ai.onnx.ml.ZipMap <classlabels_strings = ["x", "ÿ"]> (v)
        joined = ConcatFromSequence <axis = 0> (s)
        words = Gather(table, i) }""",
        '"" : 18, "ai.onnx.ml" : 3',
    )
    feeds = {"s": [np.float32([1]), np.float32([2, 3])], "m": {"ü": 0.5}, "i": np.int64([1, 0])}
    assert agrees(model, feeds).input_types == session(model).input_types


@pytest.mark.parametrize("ir_version", [3, 10])
def test_initializers_that_are_inputs_too(ir_version):
    model = text_model(
        "g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {3, 4}> { y = Mul(x, w) }",
        '"" : 8',
    )
    model.ir_version, x = ir_version, np.float32([1, 2])
    ours = agrees(model, {"x": x}, ALL)
    assert (ours.input_names, list(ours.overridables)) == (["x"], ["w"] * (ir_version > 3))
    if ours.overridables:
        assert ours.run({"x": x, "w": x})[0].tolist() == [1, 4]


def test_it_is_described_as_its_original_is(tmp_path):
    model = text_model(
        "g (float[batch, ?, 3] x, bool b) => (float[batch, ?, 3] y) { y = Where(b, x, x) }"
    )
    model.producer_name, model.producer_version = "maker", "1.2"
    helper.set_model_props(model, {"labels": "cat, ☃", "empty": ""})
    said = []
    for name, data in (("m.onnx", model.SerializeToString()), ("m.ort", optimized(model, NONE))):
        (tmp_path / name).write_bytes(data)
        said.append(json.loads(command("inspect", "--json", tmp_path / name).stdout))
        del said[-1]["model"], said[-1]["file_bytes"]
    assert said[0] == said[1]
    assert said[1]["metadata"] == {"labels": "cat, ☃", "empty": ""}


def test_every_cut_is_called_cut_off():
    data = optimized(small()[0])
    for size in range(8, len(data) - 3, 37):
        assert "cut off" in refusal(data[:size])


def test_damaged_bytes_give_an_error_or_a_result():
    g, rng = Graph(), np.random.default_rng(0)
    y = g.Conv(g.input(1, 16, 3, 3), g.weights(8, 16, 1, 1), g.random(8))
    data, outcomes = optimized(g.model(g.Softmax(g.Relu(y), axis=1))), set()
    for _ in range(400):
        changed = bytearray(data)
        changed[rng.integers(8, len(data))] = rng.choice([0, 1, 4, 127, 128, 255])
        try:
            session(bytes(changed), threads=1, memory_limit=1 << 24)
            outcomes.add(None)
        except native.LinnetError as error:
            outcomes.add(error.code)
    assert {None, native.UNSUPPORTED} < outcomes


# ---- Files made by hand. The numbers are slots of the format's tables. ----

FLOAT = {1: np.int8(1), 2: {0: np.int32(TensorProto.FLOAT)}}


def node(op_type, inputs, outputs, *attributes):
    return {5: op_type, 8: inputs, 9: outputs, 10: list(attributes)}


def graph(nodes, x=FLOAT, weights=()):
    return {0: list(weights), 1: [{0: b"x", 2: x}, {0: b"y"}], 2: nodes, 5: [b"x"], 6: [b"y"]}


def weight(dims, size):
    fields = {0: b"w", 2: np.int64(dims), 3: np.int32(TensorProto.FLOAT)}
    return fields | ({4: np.zeros(size, np.uint8)} if size else {6: np.int64(0)})


OPSET_18 = {0: b"", 1: np.int64(18)}


def by_hand(body, version=b"6", opsets=(OPSET_18,)):
    return flatten(
        {0: version, 1: {0: np.int64(10), 1: list(opsets), **({7: body} if body else {})}}
    )


NEGATE = node(b"Neg", [b"x"], [b"y"])


def branches(depth, width):
    """Each level holds the one below it `width` times."""
    body = graph([NEGATE])
    for _ in range(depth):
        branch = {0: b"then_branch", 2: np.int32(onnx.AttributeProto.GRAPH), 7: body}
        body = graph([node(b"If", [b"x"], [b"y"], *[branch] * width)])
    return body


def sequences(depth):
    kind = FLOAT
    for _ in range(depth):
        kind = {1: np.int8(2), 2: {0: kind}}
    return kind


@pytest.mark.parametrize("version", b"123456")
def test_versions(version):
    ours = session(by_hand(graph([NEGATE]), bytes([version])))
    assert ours.run({"x": np.float32([2])})[0].tolist() == [-2]


def test_the_newest_version_is_the_one_that_onnx_runtime_writes():
    assert optimized(small()[0]).endswith(struct.pack("<I", 1) + b"6\0\0\0")


BAD_FILES = {
    "version '7' of the .ort format": lambda: by_hand(graph([NEGATE]), b"7"),
    "has no version": lambda: by_hand(graph([NEGATE]), b""),
    "has no model": lambda: flatten({0: b"6"}),
    "has no opset": lambda: by_hand(graph([NEGATE]), opsets=()),
    "has no graph": lambda: by_hand(None),
    "'y' is defined twice": lambda: by_hand(graph([NEGATE, NEGATE])),
    "part of a cycle": lambda: by_hand(graph([node(b"Neg", [b"y"], [b"y"])])),
    "'z' is not among the graph's values": lambda: by_hand(graph([NEGATE]) | {6: [b"z"]}),
    "starts 'a' is not valid UTF-8": lambda: by_hand(graph([NEGATE | {0: b"a\xc0\x80"}])),
    "holds a NUL byte": lambda: by_hand(graph([NEGATE | {0: b"a\0b"}])),
    "has 8 bytes of data, but": lambda: by_hand(graph([NEGATE], weights=[weight([3], 8)])),
    "negative": lambda: by_hand(graph([NEGATE], weights=[weight([-1, -1], 4)])),
    "only a checkpoint": lambda: by_hand(graph([NEGATE], weights=[weight([1], 0)])),
    "deeply nested types": lambda: by_hand(graph([NEGATE], sequences(50))),
    "nested deeper than the limit": lambda: by_hand(branches(65, 1)),
    "the same bytes over and over": lambda: by_hand(branches(60, 2)),
    "same bytes over": lambda: by_hand(graph([NEGATE], weights=[weight([25_000], 100_000)] * 99)),
    "not a valid FlatBuffer": lambda: by_hand(graph([NEGATE])).replace(b"Neg\0", b"Nega"),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_bad_files(message):
    assert message in refusal(BAD_FILES[message]())

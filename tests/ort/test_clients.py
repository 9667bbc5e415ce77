"""Programs for ONNX Runtime print the same on either library."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.ort.support import OURS, THEIRS, build, needs_headers, their_folder, transcript
from tests.support import text_model

pytestmark = needs_headers
AFFINE = """affine (float[batch, 3] x, float[3] bias) => (float[batch, 3] y)
    <float[3] scale = {2, 3, 4}, float[3] bias = {1, 1, 1}>
    { p = Mul(x, scale) y = Add(p, bias) }"""
CONTAINERS = """g (string[n] words, float[2, 3] x) => (seq(map(int64, float)) maps,
    seq(float[1, 3]) pieces, string[m] twice, int64[2] shape) {
    maps = ai.onnx.ml.ZipMap <classlabels_int64s = [7, 8, 9]> (x) pieces = SplitToSequence(x)
    twice = Concat <axis = 0> (words, words) shape = Shape(x) }"""


@pytest.fixture
def models(tmp_path):
    affine = text_model(AFFINE)
    affine.producer_name, affine.model_version = "tests", 3
    onnx.helper.set_model_props(affine, {"rate": "16000"})
    onnx.save(affine, tmp_path / "affine.onnx")
    onnx.save(text_model(CONTAINERS, '"" : 18, "ai.onnx.ml" : 3'), tmp_path / "containers.onnx")
    unary = "g (float[n, 3] x) => (float[n, 3] y) {{ y = {} }}".format
    onnx.save(text_model(unary("Nonsense(x)")), tmp_path / "unknown.onnx")
    custom = text_model(unary("example.Shift <by = 0.5> (x)"), '"" : 18, "example" : 1')
    onnx.save(custom, tmp_path / "custom.onnx")
    external = text_model(unary("Mul(x, scale)"))
    external.graph.initializer.append(numpy_helper.from_array(np.float32([5, 6, 7]), "scale"))
    onnx.save(
        external,
        tmp_path / "external.onnx",
        save_as_external_data=True,
        location="scale",
        size_threshold=0,
    )
    return tmp_path


def test_the_c_client(models):
    client = build("client.c", models / "client", THEIRS)
    expected = transcript(their_folder(models), client, cwd=models)
    assert "kind 1 type 1 [ 2 3 ] 3 -5 13 9 16 -23" in expected
    (models / "optimized.onnx").unlink()
    assert transcript(OURS, client, cwd=models) == expected
    events = json.loads((models / "profile.json").read_text())
    assert {"Session", "Node"} == {event["cat"] for event in events}


def test_the_cpp_client(models):
    client = build("client.cpp", models / "client", THEIRS)
    expected = transcript(their_folder(models), client, cwd=models)
    assert "1.5 -1.5 3.5 4.5 5.5 -5.5 in Cpu" in expected
    assert transcript(OURS, client, cwd=models) == expected


def test_values_at_their_edges(models):
    client = build("values_client.c", models / "client", THEIRS)
    expected = transcript(their_folder(models), client, cwd=models)
    assert {"kind 1 type 8 [ 3 ] 'low' '' 'high'", "Shortnewkeep 0 5 8", "left 0"} <= set(expected)
    assert transcript(OURS, client, cwd=models) == expected


def test_whatever_a_custom_operator_throws_becomes_a_status(models):
    client = build("throwing_client.cpp", models / "client", THEIRS)
    *failures, last = transcript(OURS, client, cwd=models)
    assert all(line.startswith("code 6: ") for line in failures)
    assert [line.rpartition(": ")[2] for line in failures] == [
        "from one base",
        "from two bases",
        "thrown again",
        "an exception was thrown",
    ]
    assert last == "ran: 0 uncaught"

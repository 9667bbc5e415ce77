"""The model editor and CreateOp print the same on either library."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.ort.support import OURS, THEIRS, build, needs_headers, their_folder, transcript
from tests.ort.test_clients import AFFINE
from tests.support import text_model

pytestmark = needs_headers


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("editor")
    unary = "g (float[n, 3] x) => (float[n, 3] y) {{ y = {} }}".format
    onnx.save(text_model(AFFINE), folder / "affine.onnx")
    onnx.save(text_model(unary("Nonsense(x)")), folder / "unknown.onnx")
    custom = text_model(unary("example.Triple(x)"), '"" : 18, "example" : 1')
    onnx.save(custom, folder / "custom.onnx")
    external = text_model(unary("Mul(x, scale)"), '"" : 18, "ai.onnx.ml" : 3')
    external.graph.initializer.append(numpy_helper.from_array(np.float32([5, 6, 7]), "scale"))
    (folder / "folder").mkdir()
    path = folder / "folder/external.onnx"
    onnx.save(external, path, save_as_external_data=True, location="scale", size_threshold=0)
    return folder


@pytest.fixture(scope="module")
def editor(models):
    return build("editor_client.c", models / "editor", THEIRS)


def test_building_editing_and_compiling(models, editor):
    expected = transcript(their_folder(models), editor, cwd=models)
    assert {"kind 1 type 1 [ 1 3 ] 5.5 12.25 21.125", "freed 1"} <= set(expected)
    assert transcript(OURS, editor, cwd=models) == expected


def test_a_refused_edit_leaves_the_session_as_it_was(models, editor):
    *calls, result = transcript(OURS, editor, "only-linnet", cwd=models)
    assert [line.rpartition(" ")[2] for line in calls] == ["10", "2", "2", "1", "0", "0"]
    assert result == "kind 1 type 1 [ 1 3 ] 13 27 43"


def test_a_custom_operator_calls_built_in_ones(models):
    client = build("standalone_client.cpp", models / "standalone", THEIRS, "-pthread")
    expected = transcript(their_folder(models), client, cwd=models)
    assert {"least: -1 2", "convolved: 100 201 302 403", "sums 180000 31.5"} <= set(expected)
    assert transcript(OURS, client, cwd=models) == expected

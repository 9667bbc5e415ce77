"""ONNX Runtime's options do the same on either library, and none is missing from the table."""

import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

from tests import ort_files
from tests.ort.support import HEADERS, OURS, THEIRS, build, needs_headers, their_folder, transcript
from tests.support import BUILD, text_model
from tools import ort_table

SCALE = "g (float[n] x) => (float[n] y) <float c = {1e30}> { y = Mul(x, c) }"
MODELS = {
    "scale": SCALE,
    "stale_output": "g (float[2, 3] x) => (float[6] y) { y = Relu(x) }",
    "stale_value": """g (float[2, 3] x) => (float[2, 3] y) <float[2, 5] t>
        { t = Relu(x) y = Neg(t) }""",
    "stale_branch": """g (float[2] x, bool c) => (float[2] y) { y = If(c) <
        then_branch = a () => (float[2] r) <float[3] t> { t = Relu(x) r = Neg(t) },
        else_branch = b () => (float[2] s) { s = Abs(x) }> }""",
    "unread": """g (float[n] x, float[n] mask, int64[2, k] ids, string[1] word, seq(float[2]) list)
        => (float[n] y) { y = Relu(x) }""",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("options")
    for name, text in MODELS.items():
        onnx.save(text_model(text), folder / f"{name}.onnx")
    configured = text_model(SCALE)
    config = '{"session_options": {"intra_op_num_threads" : 6}}'
    onnx.helper.set_model_props(configured, {"ort_config": config})
    onnx.save(configured, folder / "configured.onnx")
    denoted = text_model("g (float[n, 3] x) => (float[m, 3] y) { y = Relu(x) }")
    batch, channel = denoted.graph.input[0].type.tensor_type.shape.dim
    batch.denotation, channel.denotation = "DATA_BATCH", "DATA_CHANNEL"
    onnx.save(denoted, folder / "denoted.onnx")
    for number, name in enumerate(["own", "other"], 1):
        model = text_model("g (float[3] x) => (float[3] y) { y = Add(x, w) }")
        model.graph.initializer.append(numpy_helper.from_array(np.full(3, number, "f"), "w"))
        (folder / name).mkdir()
        path = folder / name / "model.onnx"
        onnx.save(model, path, save_as_external_data=True, location="w", size_threshold=0)
    build("options_client.c", folder / "client", THEIRS, "-pthread", "-D_GNU_SOURCE")
    return folder


def on_both(folder, *words):
    theirs, ours = (transcript(side, *words, cwd=folder) for side in (their_folder(folder), OURS))
    # ONNX Runtime's global setting misses the caller's thread, which may do any share of the work.
    skipped = "zeros" if "global_threads" in words else ()
    assert [s for s in ours if not s.endswith(skipped)] == [
        s for s in theirs if not s.endswith(skipped)
    ]
    return ours


@needs_headers
@pytest.mark.parametrize(
    ("case", "lines"),
    [
        ("thread_counts", [f"{count} workers" for count in (0, 2, 3, 4, 5)]),
        ("aliases", ["kept 0, saved 1, profile trace_ 1"]),
        ("denormals", ["1048576 zeros"]),
        ("own_threads", ["2 made, 2 pinned, 0 joined", "0 zeros", "2 joined"]),
        ("global_threads", ["2 made, 2 pinned, 0 joined", "1048576 zeros", "2 joined"]),
        ("strict_shapes", [f"stale_{at}.onnx: code 1" for at in ("output", "value", "branch")]),
        ("denotations", [" type 1 [ 4 3 ] type 1 [ 4 3 ] one row: code 2", "denoted.onnx: code 2"]),
        ("data_folder", ["kind 1 type 1 [ 3 ] 1 1 1", "kind 1 type 1 [ 3 ] 2 2 2"]),
    ],
)
def test_options(folder, case, lines):
    assert set(lines) <= set(on_both(folder, folder / "client", case))


@needs_headers
def test_what_bindings_call(folder, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    identity = text_model("g (float[] x) => (float[] y) { y = Identity(x) }")
    (folder / "identity.ort").write_bytes(ort_files.optimized(identity))
    said = on_both(folder, build("bindings_client.c", folder / "bindings", THEIRS))
    assert {
        "WebGPU_Buf: code 0",
        "kind 1 type 1 [ 2 2 ] 1 2 3 4",
        "kind 1 type 1 [ 2 ] 0 2",
    } <= set(said)


def lacking(names, scopes):
    """Those that the table does not have."""
    keys = [key for row in ort_table.key_rows() if row.scope in scopes for key in row.names]
    stems = tuple(key[:-1] for key in keys if key.endswith("*"))
    return sorted(name for name in names if name not in keys and not name.startswith(stems))


@needs_headers
def test_the_table_has_every_key_in_the_headers():
    for scope, header in [
        ("SESSION", "session_options"),
        ("RUN", "run_options"),
        ("ENVIRONMENT", "env"),
    ]:
        text = (HEADERS / f"onnxruntime_{header}_config_keys.h").read_text()
        keys = re.findall(r'char\* const \w+ =\s+"(.*?)";', text)
        assert keys and lacking(keys, [scope]) == []
    assert lacking(["session.made_up", "gpu_graph_id"], ["SESSION"]) == [
        "gpu_graph_id",
        "session.made_up",
    ]


def test_the_table_has_every_key_and_variable_in_the_library():
    """The library is newer than the headers. Its whole strings count, but not enums' names."""
    whole = (
        rb"\0((?:session|ep|optimization|memory|mlas)\.[a-z0-9_.]*[a-z0-9]|ORT_[A-Z0-9_]+)(?=\0)"
    )
    names = {name.decode() for name in re.findall(whole, Path(THEIRS).read_bytes())}
    enums = (onnxruntime.GraphOptimizationLevel, onnxruntime.ExecutionMode)
    names -= {"ORT_API_VERSION", *(name for enum in enums for name in enum.__members__)}
    assert {"session.gqa_value_layout", "ORT_INTRA_OP_NUM_THREADS"} <= names
    assert lacking(names, ["SESSION", "RUN", "VARIABLE"]) == []


@pytest.mark.release_only
def test_the_table_says_why_each_accepted_function_has_no_effect():
    slots = ort_table.slots(ort_table.TABLES["OrtApi"])
    accepted = {slot.name for slot in slots if slot.kind == "HINT"}
    assert accepted and accepted <= ort_table.not_offered(BUILD)
    assert lacking(accepted, ["FUNCTION"]) == []

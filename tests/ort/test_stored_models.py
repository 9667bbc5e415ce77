"""An EPContext model that an earlier version saved still runs."""

import json

import onnx

from tests.ort.support import build, needs_headers
from tests.stored import FOLDER
from tests.support import command

pytestmark = needs_headers


def test_a_model_that_an_earlier_version_compiled(tmp_path):
    saved = FOLDER / "embedded_ctx.onnx"
    assert {node.op_type for node in onnx.load(saved).graph.node} == {"EPContext", "Neg"}
    plugin = build("plugin.c", tmp_path / "libtest.so", "-shared", "-fPIC")
    on_plugin = ["--plugin", plugin, "--device", "test,cpu"]
    done = command("run", saved, *on_plugin, "--value", "x=[-1,3]", "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["outputs"][0]["values"] == [-2, 0]

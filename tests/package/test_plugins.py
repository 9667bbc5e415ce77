"""A plugin for ONNX Runtime, from Python and from an installed tree."""

import subprocess

import numpy as np
import pytest

import linnet
from tests.ort.support import build, needs_headers
from tests.support import text_model
from tools.native import BUILD

pytestmark = needs_headers


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    return build("plugin.c", tmp_path_factory.mktemp("plugin") / "libtest.so", "-shared", "-fPIC")


def test_python_hosts_it(plugin):
    env = linnet.Environment()
    env.register_provider(plugin)
    model = text_model("g (float[1, 3, 1, 1] x) => (float[1, 3, 1, 1] y) { y = Relu(x) }")
    session = linnet.InferenceSession(model.SerializeToString(), providers=["test"], env=env)
    assert session.get_providers()[0] != "CPUExecutionProvider"
    (y,) = session.run(None, {"x": np.float32([1, -2, 3]).reshape(1, 3, 1, 1)})
    assert y.ravel().tolist() == [1, 0, 3]


def test_an_installed_command_hosts_it(plugin, tmp_path):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", tmp_path], check=True)
    words = [tmp_path / "bin/linnet", "devices", "--plugin", plugin]
    assert "test:1" in subprocess.check_output(words, text=True)

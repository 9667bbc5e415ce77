"""Code that was written for ONNX Runtime, ONNX's backend interface, and the command."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper

import linnet
from linnet import backend, compat, errors
from tests.package.support import DIGITS, X, python, rectifier
from tests.support import Graph, assert_close

SCRIPT = """
import importlib.metadata, importlib.util, multiprocessing, sys
import neighbour

def who(_=None):
    import onnxruntime
    return onnxruntime.InferenceSession.__module__.split(".")[0]

if __name__ == "__main__":
    assert importlib.util.find_spec("onnxruntime")
    import onnxruntime.datasets
    from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
    assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
    session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
    try:
        session.run(["nothing"], {})
    except InvalidArgument:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(who(), pool.apply(who), sys.argv[2:], sys.flags.optimize)
    sys.exit(5)
"""


def test_a_script_runs_as_python_would_run_it(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "neighbour.py").touch()
    done = python("-m", "linnet.compat", tmp_path / "script.py", DIGITS, "--help", "a b")
    assert (done.returncode, done.stderr) == (5, "")
    assert done.stdout == "linnet linnet ['--help', 'a b'] 0\n"


def test_the_call_does_the_same():
    code = "import linnet.compat as c; c.install(); c.install(); import onnxruntime as o;"
    assert python("-c", code + "print(o.get_build_info())").stdout.startswith("Linnet")


def test_the_call_refuses_to_come_too_late():
    with pytest.raises(errors.Fail, match="already imported"):
        compat.install()
    assert onnxruntime.InferenceSession is not linnet.InferenceSession


def test_the_command_is_in_the_package():
    done = python("-m", "linnet", "inspect", DIGITS)
    assert (done.returncode, "Conv" in done.stdout) == (0, True)


def test_the_backend_runs_models_and_nodes():
    prepared = backend.prepare(rectifier(), "CPU", intra_op_num_threads=1, rtol=0.1)
    for inputs in (X, [X], {"x0": X}):
        outputs = prepared.run(inputs)
        assert_close([outputs[0], outputs["v1_0"]], [np.maximum(X, 0), X + 1])
    assert prepared.session.threads == 1
    clip = helper.make_node("Clip", ["x", "", "most"], ["y"])
    assert_close(backend.run_node(clip, [X, np.float32(0)]), [np.minimum(X, 0)])
    old = helper.make_node("Clip", ["x"], ["y"], min=0.0)
    assert_close(backend.run_node(old, [X], opset_version=6), [np.maximum(X, 0)])
    with pytest.raises(errors.InvalidArgument, match="2 inputs"):
        prepared.run([X, X])


def test_the_backend_says_what_it_can_do(example):
    g = Graph()
    assert backend.is_compatible(DIGITS) and backend.is_compatible(DIGITS, "EXAMPLE:0")
    assert not backend.is_compatible(g.model(g.NoSuchThing(g.input(1))))
    assert not backend.is_compatible(b"rubbish")
    assert not backend.supports_device("EXAMPLE:1")
    assert backend.prepare(rectifier(), "EXAMPLE").session.device.startswith("example:0")

"""Code that was written for ONNX Runtime, ONNX's backend interface, and the command."""

import shutil
import sys
import tomllib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

import linnet
from linnet import backend, compat, errors
from tests.package.support import DIGITS, X, python, rectifier
from tests.support import Graph, assert_close
from tools.native import ROOT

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


WHO = "import onnxruntime; print(onnxruntime.get_build_info())"


def test_the_call_reaches_a_child_of_subprocess():
    code = "import linnet.compat as c, subprocess as s, sys; c.install(); s.run(sys.argv[1:])"
    assert python("-c", code, sys.executable, "-c", WHO).stdout.startswith("Linnet")


def test_an_installed_command_runs_by_its_name(tmp_path):
    (tmp_path / "test_who.py").write_text(f"def test_who():\n    {WHO}\n")
    (tmp_path / "pytest").mkdir()
    done = python("-m", "linnet.compat", "pytest", "-s", "test_who.py", cwd=tmp_path)
    assert (done.returncode, "Linnet" in done.stdout) == (0, True), done.stdout + done.stderr


QUANTIZE = """
import sys, numpy as np, onnxruntime
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.capi._pybind_state import SessionOptions, quantize_matmul_4bits
from onnxruntime.capi import onnxruntime_pybind11_state as state
quantize_dynamic(*sys.argv[1:])
packed, scales, zeros = np.zeros((1, 1, 16), "u1"), np.zeros(1, "f4"), np.zeros(1, "u1")
quantize_matmul_4bits(packed, np.full((32, 1), 8, "f4"), scales, zeros, 32, 1, 32, True)
assert state.SessionOptions is SessionOptions is onnxruntime.SessionOptions
print(abs(scales[0]), SessionOptions.__module__.split(".")[0])
"""


def test_onnx_runtime_s_quantisers_work_beside_linnet(tmp_path):
    g = Graph()
    model = g.model(g.MatMul(g.input(4, 32), g.weights(32, 8)))
    onnx.save(onnx.shape_inference.infer_shapes(model), tmp_path / "a.onnx")
    done = python("-m", "linnet.compat", "-c", QUANTIZE, "a.onnx", "b.onnx", cwd=tmp_path)
    assert done.stdout == "1.0 linnet\n", done.stderr
    path, feeds = tmp_path / "b.onnx", g.feeds()
    assert "MatMulInteger" in {node.op_type for node in onnx.load(path).graph.node}
    # Without VNNI, ONNX Runtime's own products of such a model saturate.
    expected = ReferenceEvaluator(str(path)).run(None, feeds)
    np.testing.assert_allclose(linnet.InferenceSession(path).run(None, feeds), expected, atol=1e-5)


def with_companion(code, folder, linnet_too=True):
    """In an interpreter that has the companion and NumPy, and no ONNX Runtime."""
    shutil.copytree(ROOT / "python/onnxruntime/onnxruntime", folder / "onnxruntime")
    for part in Path(np.__file__).parent.parent.glob("numpy*"):
        (folder / part.name).symlink_to(part)
    return python("-S", *([] if linnet_too else ["-E"]), "-c", code, cwd=folder)


def test_the_companion_is_linnet(tmp_path):
    code = f"""{WHO}
import importlib.util
from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile
from onnxruntime.transformers.io_binding_helper import TypeHelper
assert importlib.util.find_spec("onnxruntime.backend")
print([TypeHelper.ort_type_to_numpy_type(f"tensor({{t}})").__name__ for t in ("float", "int64")])
"""
    done = with_companion(code, tmp_path)
    assert done.stdout == f"Linnet {linnet.__version__}\n['float32', 'int64']\n", done.stderr


@pytest.mark.parametrize(
    "code",
    [
        "from onnxruntime.quantization import quantize_dynamic",
        "import onnxruntime.transformers.optimizer",
        "from onnxruntime.capi._pybind_state import quantize_matmul_4bits",
    ],
)
def test_a_missing_offline_tool_says_how_to_get_it(code, tmp_path):
    assert "`pip install onnxruntime`" in with_companion(code, tmp_path).stderr.splitlines()[-1]


def test_the_companion_alone_says_what_is_missing(tmp_path):
    assert "Linnet is not installed" in with_companion(WHO, tmp_path, linnet_too=False).stderr


def test_the_companion_has_the_version_that_programs_are_told():
    project = tomllib.loads((ROOT / "python/onnxruntime/pyproject.toml").read_text())["project"]
    assert project["version"] == compat.ONNXRUNTIME_VERSION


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

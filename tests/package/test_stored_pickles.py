"""What an earlier version pickled still opens, though a pickle names private modules."""

import pickle
import shutil

import numpy as np
import pytest

import linnet
from tests.package.support import EXAMPLE_PROVIDER
from tests.stored import FOLDER

FEEDS = {"x": np.float32([[3, -5]])}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copy(FOLDER / "add.onnx", tmp_path)
    shutil.copy(EXAMPLE_PROVIDER, tmp_path)
    monkeypatch.chdir(tmp_path)


def stored(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def test_a_session_of_a_file():
    session = stored("by_path")
    for each in (session, pickle.loads(pickle.dumps(session))):
        assert each.run(None, FEEDS)[0].tolist() == [[4, -3]]
        assert (each.threads, each.label) == (1, "kept")


def test_a_session_with_options():
    session = stored("with_options")
    options = session.get_session_options()
    assert session.run(None, FEEDS)[0].tolist() == [[13, 15]]
    assert (session.threads, session.get_inputs()[0].shape) == (2, [1, 2])
    assert options.get_session_config_entry("mine") == "kept"
    assert options.graph_optimization_level is linnet.GraphOptimizationLevel.ORT_ENABLE_BASIC
    assert options.execution_mode is linnet.ExecutionMode.ORT_PARALLEL
    assert options.copy_files is None


@pytest.mark.parametrize("name", ["by_policy", "by_name", "by_function", "by_delegate"])
def test_a_session_on_a_device(name):
    session = stored(name)
    assert [node.device for node in session.placement().nodes] == ["example:0"]
    assert session.run(None, FEEDS)[0].tolist() == [[4, -3]]


def test_reports_and_errors():
    (port,), metadata, placement, (step,), stats, device, error = stored("reports")
    assert port == linnet.NodeArg("x", "tensor(float)", ["rows", 2])
    assert (metadata.graph_name, metadata.operators) == ("g", {"Add": 1})
    assert (placement.nodes[0].device, step.kernel, stats.limit) == ("cpu", "Add", 1 << 20)
    assert (device.name, device.kind) == ("example:0", "npu")
    assert (type(error), str(error)) == (linnet.errors.NotFound, "no such input")

"""ONNX's own cases: the newest release's, which it generates, and the files that 1.21 shipped.
Those that do not pass are in known_failures.txt."""

import re
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case import node

from tests.support import session
from tools import native

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = node.collect_testcases()

STORED = native.ROOT / ".cache/onnx-1.21/onnx/backend/test/data"
STORED_KINDS = ("node", "pytorch-converted", "pytorch-operator", "simple")
FOLDERS = [folder for kind in STORED_KINDS for folder in sorted(STORED.glob(f"{kind}/test_*"))]
MISSING = pytest.param(None, marks=pytest.mark.skip("`make test` installs onnx 1.21's cases"))

LINES = Path(__file__).with_name("known_failures.txt").read_text().splitlines()
KNOWN = [line.split("\t") for line in LINES if not line.startswith("#")]


def known_failure(name):
    """The name starts with its release and a colon."""
    names = name.replace("test_", "", 1), name.partition("test_")[2]
    matches = (entry[1:] for entry in KNOWN if any(re.fullmatch(entry[0], n) for n in names))
    return next(matches, (None, None))


def as_value(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return [as_value(item) for item in value]
    return value if value is None else np.asarray(value)


def assert_matches(got, expected, rtol, atol, values=True):
    if expected is None:
        assert got is None
    elif isinstance(expected, list):
        for ours, theirs in zip(got, expected, strict=True):
            assert_matches(ours, theirs, rtol, atol)
    elif expected.dtype.kind in "OU":
        assert (got.shape, got.tolist()) == (expected.shape, expected.tolist())
    else:
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        if not values:
            return
        if "float" not in expected.dtype.name:
            np.testing.assert_array_equal(got, expected)
            return
        # Stored answers round after every step of a formula, so 16-bit ones are a few units off.
        rtol = {"float16": 2**-8, "bfloat16": 2**-5}.get(expected.dtype.name, rtol)
        np.testing.assert_allclose(got.astype(float), expected.astype(float), rtol, atol)


def run_case(name, model, data_sets, request, plain=False, rtol=1e-3, atol=1e-7):
    kind, reason = known_failure(name)
    if kind == "refused":
        with pytest.raises(native.LinnetError, match=model.graph.node[-1].op_type) as refusal:
            session(model)
        assert refusal.value.code == native.UNSUPPORTED
        pytest.xfail(reason)
    if kind == "disputed" or (kind == "rounded" and plain):
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))
    ours = session(model, plain=plain, threads=1)
    for inputs, outputs in data_sets:
        feeds = dict(zip(ours.input_names, map(as_value, inputs), strict=True))
        for got, expected in zip(ours.run(feeds), outputs, strict=True):
            expected = as_value(expected)
            if kind == "undefined":
                limits, x = ml_dtypes.iinfo(expected.dtype), as_value(inputs[0])
                defined = (x >= limits.min) & (x <= limits.max)
                got, expected = got[defined], expected[defined]
            assert_matches(got, expected, rtol, atol, values=kind != "random")


@pytest.mark.parametrize("plain", [False, True], ids=["tuned", "plain"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node_case(case, plain, request):
    run_case(
        f"newest:{case.name}", case.model, case.data_sets, request, plain, case.rtol, case.atol
    )


def read_value(path, port):
    kinds = {
        "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    }
    message, convert = kinds[port.type.WhichOneof("value")]
    return convert(message.FromString(path.read_bytes()))


def read_data_set(folder, graph):
    constants = {constant.name for constant in graph.initializer}
    sides = {"input": [x for x in graph.input if x.name not in constants], "output": graph.output}
    return [
        [read_value(folder / f"{side}_{i}.pb", port) for i, port in enumerate(ports)]
        for side, ports in sides.items()
    ]


@pytest.mark.parametrize("folder", FOLDERS or [MISSING], ids=lambda path: path and path.name)
def test_stored_case(folder, request):
    model = onnx.load(folder / "model.onnx")
    data_sets = [read_data_set(part, model.graph) for part in folder.glob("test_data_set_*")]
    assert data_sets
    run_case(f"1.21:{folder.name}", model, data_sets, request)

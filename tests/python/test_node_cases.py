"""ONNX's own cases for single operators: each is right or is refused, and never wrong."""

import re
import warnings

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

OPERATORS = set(
    re.findall(r"\b[A-Z]\w+", (native.ROOT / "docs/operators.md").read_text().split("##")[1])
)
HELD_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16}
# The limits that docs/operators.md lists for supported operators.
LIMITS = re.compile("training mode|tf_crop_and_resize|a result of type|reduction 'mean'")
DISPUTED = {
    "logsoftmax_small.*expanded(_ver18)?$": "the formula as written rounds the answer away",
    "averagepool.*count_include_pad_is_1_ceil_mode_is_True": (
        "the stored answer counts positions beyond the padding; ONNX Runtime and PyTorch do not"
    ),
}


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value)


def is_in_reach(model):
    graph = model.graph
    types = {port.type.tensor_type.elem_type for port in [*graph.input, *graph.output]}
    return types <= HELD_TYPES and {n.op_type for n in graph.node} <= OPERATORS


def assert_matches(got, expected, case):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if "float" not in expected.dtype.name:
        np.testing.assert_array_equal(got, expected)
        return
    # The stored answers round after every step of a formula, so 16-bit ones are a few units off.
    rtol = {"float16": 2**-8, "bfloat16": 2**-5}.get(expected.dtype.name, case.rtol)
    np.testing.assert_allclose(got.astype(float), expected.astype(float), rtol, case.atol)


@pytest.mark.parametrize("plain", [False, True], ids=["tuned", "plain"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node_case(case, plain, request):
    for pattern, reason in DISPUTED.items():
        if re.search(pattern, case.name):
            request.applymarker(
                pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)
            )
    try:
        ours = session(case.model, plain=plain, threads=1)
        for inputs, outputs in case.data_sets:
            feeds = dict(zip(ours.input_names, map(as_array, inputs), strict=True))
            for got, expected in zip(ours.run(feeds), outputs, strict=True):
                assert_matches(got, as_array(expected), case)
    except native.LinnetError as error:
        assert error.code == native.UNSUPPORTED
        assert not is_in_reach(case.model) or LIMITS.search(str(error))
    else:
        assert is_in_reach(case.model), "docs/operators.md lacks an operator that runs"

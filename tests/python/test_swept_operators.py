"""The cases of the operator sweep, at small and awkward sizes, tuned against plain."""

from unittest import mock

import numpy as np
import onnx
import pytest

from bench import operator_cases
from tests.support import CPU_FLAGS, WIDE, assert_close, plain_session, session

SHAPES = {"wide": (1, 16, 2, 256), "narrow": (3, 16, 14, 4), "few": (2, 3, 10, 18)}
SETS = ["portable", *(["avx2"] * ("avx2" in CPU_FLAGS)), *(["avx512"] * ("avx512bw" in CPU_FLAGS))]
RECIPES = {name for names in operator_cases.RECIPES for name in names.split()}
# Their first input is a size, an index, a box or a matrix to invert, or sets a range.
ONLY_ORDINARY = {
    "OneHot",
    "ConstantOfShape",
    "AffineGrid",
    "Det",
    "NonMaxSuppression",
    "Range",
    "DynamicQuantizeLinear",
    "CastLike",
}


def test_every_operator_is_swept_or_has_a_reason():
    left_out = set(" ".join(operator_cases.NOT_SWEPT.values()).split())
    assert not RECIPES & left_out
    assert RECIPES | left_out == set(operator_cases.operator_table())


def with_extremes(x):
    if x.dtype.kind == "f":
        extremes = [np.nan, np.inf, -np.inf, 0, -0.0]
    else:
        extremes = [np.iinfo(x.dtype).min, np.iinfo(x.dtype).max, 0]
    x = x.copy()
    places = np.random.default_rng(0).integers(x.size, size=3 * len(extremes))
    x.flat[places] = np.array(extremes, x.dtype)
    return x


def small_image(d, side=0):
    return d(1, {256: 17, 4: 8}.get(d.shape[-1], 3), side or 12, side or 12)


@pytest.mark.parametrize("op_type", sorted(RECIPES))
@mock.patch.dict(operator_cases.SHAPES, SHAPES)
@mock.patch.object(operator_cases.Draw, "image", small_image)
def test_each_type_and_shape(op_type, swept):
    for case in swept[op_type]:
        print(case)
        source, feeds = case.build()
        model, plain = onnx.load_from_string(source), plain_session(source)
        tuned = [session(source, isa, threads=1) for isa in SETS + WIDE]
        trials = [feeds]
        if op_type not in ONLY_ORDINARY and feeds["x0"].dtype.name == case.dtype != "bool":
            trials.append(feeds | {"x0": with_extremes(feeds["x0"])})
        tolerance = {"float16": 2e-3, "float64": 1e-12}.get(case.dtype, 3e-5)
        for trial in trials:
            expected = plain.run(trial)
            for ours in tuned:
                assert_close(ours.run(trial), expected, tolerance, (model, trial))


@pytest.fixture(scope="module")
def swept():
    cases = {name: [] for name in RECIPES}
    for case in operator_cases.cases():
        cases[case.op_type].append(case)
    return cases

"""Element-wise operators: the cases that random uses do not reach."""

import numpy as np
import pytest

from tests.python.draws import ints
from tests.python.operator_support import (
    INT64,
    assert_refused,
    check_by_reference,
    data,
    expect,
    extremes,
    noise,
    result,
)
from tests.support import ISAS, Graph, check


def test_integer_division_is_exact():
    g = Graph()
    y = g.Div(g.given([2**40, 2**31 - 1, -9, INT64.min]), [11, 11, 4, -1])
    assert result(g, y).tolist() == [99955602525, 195225786, -2, INT64.min]


def test_integer_division_truncates():
    expect([99955602525, 195225786, -2], "Div", ints([2**40, 2**31 - 1, -9]), ints([11, 11, 4]))


def test_old_operands_line_up_from_their_axis():
    x, b = noise(2, 3, 3), noise(3)
    expect(x * b[:, None], "Mul", x, b, opset=6, broadcast=1, axis=1)
    expect(np.where(x < 0, x * b[:, None], x), "PRelu", x, b, opset=6)


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3, 150)])
def test_gated_units(shape):
    g = Graph(29)
    a, b = extremes(g, *shape), data(g, *shape)
    outputs = [g.SwiGLU(a, b), g.SwiGLU(a, b, alpha=0.5), g.GeGLU(a, b)]
    kernels = check_by_reference(g, *outputs, g.GeGLU(a, b, approximate="tanh"))
    assert set(kernels) <= {"Swish", "Gelu", "Mul", "Swish+Mul", "Gelu+Mul"}


def test_a_gated_unit_does_not_broadcast():
    g = Graph(29)
    assert_refused(g, g.SwiGLU(data(g, 2, 3), data(g, 1, 3)), "B has shape")


@pytest.mark.parametrize("isa", ISAS)
def test_scaled_tanh(isa):
    g = Graph(9)  # the last opset at which ONNX Runtime has it
    x, how = g.input(5, 37), {"alpha": 1.7159, "beta": -0.6667}
    alone, chained = g.ScaledTanh(x, **how), g.Neg(g.ScaledTanh(g.Abs(x), **how))
    epilogue = g.ScaledTanh(g.MatMul(x, g.weights(37, 70)), **how)
    kernels = check(g, alone, chained, epilogue, isa=isa)
    assert sorted(kernels) == ["Abs+ScaledTanh+Neg", "MatMul+ScaledTanh", "ScaledTanh"]


@pytest.mark.parametrize("isa", ISAS)
def test_operators_that_left_onnx_at_opset_10(isa):
    g = Graph(9)
    x, how = g.input(5, 37), {"alpha": 1.5, "beta": -0.75}
    outputs = [g.Affine(x, **how), g.Affine(x), g.ParametricSoftplus(x, **how)]
    check(g, *outputs, g.Scale(x, scale=-3.0), isa=isa)


def test_scaled_tanh_needs_both_attributes():
    g = Graph(9)
    assert_refused(g, g.ScaledTanh(g.input(3), alpha=2.0), "beta")

"""Signal operators: the cases that random uses do not reach."""

import numpy as np
import pytest

from tests.python.operator_support import RNG, answers, one_node
from tests.support import assert_close


@pytest.mark.parametrize("length", [1, 2, 61, 67, 122, 134, 1000, 1031, 4096])
def test_transforms_of_any_length_are_accurate(length):
    for parts in (1, 2):
        x = RNG.standard_normal((2, length, parts))
        exact = np.fft.fft(x @ np.array([1, 1j])[:parts])
        assert_close(
            [next(answers("DFT", x))],
            [np.stack([exact.real, exact.imag], -1)],
            1e-13,
            one_node("DFT", x),
        )

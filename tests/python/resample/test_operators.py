"""Resampling: the cases that random uses do not reach."""

import numpy as np
import pytest

from tests.python.draws import floats, ints
from tests.python.operator_support import RNG, answers, expect, noise


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_resized_integers_round_and_saturate(dtype):
    limits = np.iinfo(dtype)
    x = RNG.choice([limits.min, limits.max], (1, 9, 50, 3)).astype(dtype)
    given = (None, floats([1, 1.7, 2.3, 1]))
    exact = next(answers("Resize", x.astype(np.float64), *given, mode="cubic"))
    for got in answers("Resize", x, *given, mode="cubic"):
        assert abs(got - exact.clip(limits.min, limits.max)).max() < 0.501


def test_wild_coordinates_read_nothing_outside():
    x, wild = np.ones((1, 4, 3, 3), np.float32), floats([np.nan, np.inf, -np.inf, 3e38, -1e20])
    grid = np.stack(np.meshgrid(wild, wild), -1)[None]
    for mode in ("linear", "nearest", "cubic"):
        for padding, value in (("zeros", 0), ("border", 1), ("reflection", 1)):
            expect(
                np.full((1, 4, 5, 5), value), "GridSample", x, grid, mode=mode, padding_mode=padding
            )
    regions = np.stack(np.meshgrid(*[wild] * 4), -1).reshape(-1, 4)
    for ratio in (0, 2):
        for got in answers("RoiAlign", x, regions, ints([0] * len(regions)), sampling_ratio=ratio):
            assert ((got >= 0) & (got <= 1)).all()
    offsets = np.resize(wild, (1, 2, 3, 3))
    expect(np.zeros((1, 1, 3, 3)), "DeformConv", x, noise(1, 4, 1, 1), offsets)

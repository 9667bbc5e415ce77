"""The comparison that the other tests rest on must refuse what is wrong, and only that."""

import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from tests.support import Graph, assert_close, plain_session
from tools import native


def refuses(got, expected, **how):
    with pytest.raises(AssertionError):
        assert_close(got, expected, **how)


def run(g, *outputs):
    model, feeds = g.model(*outputs), g.feeds()
    return plain_session(model).run(feeds), (model, feeds)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_a_small_element_is_not_excused_by_a_large_one(dtype):
    refuses([np.array([6e4, 2e-3], dtype)], [np.array([6e4, 1e-3], dtype)], tolerance=1e-2)
    assert_close([np.array([6e4, 1.001], dtype)], [np.array([6e4, 1], dtype)], tolerance=1e-2)


def test_containers_are_compared_by_element_too():
    refuses([[{"a": 1.0, "b": 2e-9}]], [[{"a": 1.0, "b": 1e-9}]])
    refuses([{"a": 1.0, "b": 1.0}], [{"a": 1.0}])
    refuses([[np.float32([1, 2e-9])]], [[np.float32([1, 1e-9])]])
    refuses([np.float32(0)], [None])
    refuses([np.float32([1])], [np.float64([1])])
    refuses([np.int64([2**60 + 1])], [np.int64([2**60])])


def test_nan_and_infinity_match_only_themselves():
    g, special = Graph(), np.float32([np.nan, np.inf, -np.inf, 3e38, 0])
    expected, source = run(g, g.Add(g.given(special), 1.0))
    assert_close(expected, expected, source=source)
    for i, j in np.argwhere(~np.eye(5, dtype=bool)):
        wrong = expected[0].copy()
        wrong[i] = wrong[j]
        refuses([wrong], expected, source=source)


def test_a_row_of_a_product_is_judged_by_its_own_terms():
    g = Graph()
    x = g.random(2, 300) * np.float32([[1e6], [1e-6]])
    (y,), source = run(g, g.Relu(g.Add(g.MatMul(g.given(x), g.random(300, 50)), 1e-3)))
    refuses([y + np.float32([[0], [1e-7]])], [y], source=source)
    assert_close([y + np.float32([[1], [0]]) * (y > 0)], [y], source=source)


def test_a_small_probability_counts():
    g = Graph()
    (y,), source = run(g, g.Softmax(g.given(np.float32([0, -30]))))
    refuses([y * np.float32([1, 1.001])], [y], source=source)


def test_the_allowance_follows_the_length_of_a_sum():
    def zero_sum(length):
        g = Graph()
        return run(g, g.ReduceSum(g.given(np.resize(np.float32([1, -1]), length))))

    for length, passes, fails in [(2, 2e-6, 1e-5), (1000, 1e-4, 1e-3), (100_000, 1e-2, 1e-1)]:
        (zero,), source = zero_sum(length)
        assert_close([zero + passes], [zero], source=source)
        refuses([zero + fails], [zero], source=source)
        refuses([zero + passes], [zero])


def test_a_sum_in_another_order_passes_and_one_that_lacks_a_term_fails():
    g = Graph()
    x = g.random(200, 4000)
    expected, source = run(g, g.ReduceSum(g.given(x), [1], keepdims=0))
    assert_close([x.cumsum(1)[:, -1]], expected, source=source)
    x[7, 0] = 0
    refuses([x.sum(1)], expected, source=source)


def test_a_variance_that_cancels_fails():
    g = Graph()
    x = g.random(4, 64) + 100
    expected, source = run(g, g.LayerNormalization(g.given(x), np.ones(64, np.float32)))
    mean = x.mean(1, keepdims=True)
    assert_close([(x - mean) / np.sqrt(x.var(1, keepdims=True) + 1e-5)], expected, source=source)
    variance = (x * x).cumsum(1)[:, -1:] / 64 - mean**2
    refuses([(x - mean) / np.sqrt(variance + 1e-5)], expected, source=source)


@pytest.mark.parametrize("package", ["bench", "tests", "tools"])
def test_onnx_runtime_s_telemetry_is_off_before_it_can_be_loaded(package):
    code = f"import os, {package}; os.system('printenv ORT_DISABLE_TELEMETRY')"
    env = os.environ | {"ORT_DISABLE_TELEMETRY": "0", "LD_PRELOAD": ""}
    shown = subprocess.check_output([sys.executable, "-c", code], cwd=native.ROOT, env=env)
    assert shown == b"1\n"

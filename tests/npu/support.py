"""The NPU tests run on the test driver, or on the machine's NPU if LINNET_NPU is 1."""

import collections
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import linnet
from tests.support import BUILD, assert_close, plain_session
from tools import native

ON_NPU = os.environ.get("LINNET_NPU") == "1"
DRIVER = BUILD / "npu/libnpu_test_driver.so"
DIGITS = native.ROOT / "examples/digits.onnx"
# An NPU computes in float16, and the test driver in float32.
NPU_TOLERANCE, TOLERANCE = 1e-2, 2e-5

standin_only = pytest.mark.skipif(ON_NPU, reason="it needs the test driver")


class Driver:
    """The test driver's settings and events: see driver/driver.h."""

    def __init__(self, monkeypatch, folder):
        self.monkeypatch, self.log = monkeypatch, folder / "events"
        if not ON_NPU:
            if not DRIVER.exists():
                pytest.skip("the test driver was not built: make test installs what it needs")
            monkeypatch.setenv("ZE_ENABLE_ALT_DRIVERS", str(DRIVER))
        monkeypatch.setenv("TEST_NPU_LOG", str(self.log))
        monkeypatch.setenv("LINNET_CACHE_DIR", str(folder / "cache"))
        self.log.touch()

    def set(self, **settings):
        self.monkeypatch.setenv("TEST_NPU", " ".join(f"{k}={v}" for k, v in settings.items()))

    def events(self, prefix=""):
        """Since the last call."""
        lines = self.log.read_text().splitlines()
        self.log.write_text("")
        assert "breach" not in lines
        return [line for line in lines if line.startswith(prefix)]

    def counts(self, *names):
        seen = collections.Counter(self.events())
        return tuple(seen[name] for name in names)


def load(model, cache="", **options):
    """Unless devices are named, it prefers the NPU. Nothing is trimmed behind the test's back."""
    env = linnet.Environment(idle_seconds=-1, cache_folder=cache)
    source = model if isinstance(model, Path) else model.SerializeToString()
    policy = None if "devices" in options else "prefer-npu"
    return linnet.InferenceSession(source, policy=policy, env=env, threads=1, **options)


def reasons(ours):
    """Why nodes are not on the NPU."""
    return {n.op_type: n.declined["npu:0"] for n in ours.placement().nodes if n.device != "npu:0"}


def assert_whole(ours):
    assert not reasons(ours)
    assert (ours.device, ours.placement().part_count) == ("npu:0", 1)


def in_16_bits(array):
    """So that an NPU's comparisons see the numbers that the CPU's do."""
    return array.astype(np.float16).astype(array.dtype) if array.dtype.kind == "f" else array


def assert_agrees(ours, model, feeds):
    """With the CPU's plain kernels."""
    got, expected = ours.run(None, feeds), plain_session(model).run(feeds)
    for i, wanted in enumerate(expected):
        if ON_NPU and wanted.dtype.kind in "iu" and wanted.itemsize <= 2:
            # Quantised codes are rounded from float16 there.
            wide = wanted.astype(int)
            np.testing.assert_allclose(got[i].astype(int), wide, NPU_TOLERANCE, 1, strict=True)
            got[i] = wanted
    source = onnx.load(model) if isinstance(model, Path) else model
    assert_close(got, expected, NPU_TOLERANCE if ON_NPU else TOLERANCE, (source, feeds))


def check(g, *outputs):
    model = g.model(*outputs)
    ours = load(model)
    assert_whole(ours)
    assert_agrees(ours, model, {name: in_16_bits(x) for name, x in g.feeds().items()})


def dense_model(g):
    """Enough work that a part is worth its copies."""
    return g.Relu(g.MatMul(g.input(64, 128), g.weights(128, 128)))


def images(batch=1):
    return {"image": np.random.default_rng(0).random((batch, 1, 8, 8), np.float32)}

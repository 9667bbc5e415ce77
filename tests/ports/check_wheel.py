"""Checks the installed package against onnx's evaluator. It needs nothing else of the checkout."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from onnx.reference import ReferenceEvaluator

import linnet

DIGITS = str(Path(__file__).parents[2] / "examples/digits.onnx")

feeds = {"image": np.random.default_rng(0).random((50, 1, 8, 8), np.float32)}
(expected,) = ReferenceEvaluator(DIGITS).run(None, feeds)
(got,) = linnet.InferenceSession(DIGITS).run(None, feeds)
np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-6)
subprocess.run([sys.executable, "-m", "linnet", "run", DIGITS, "--random-inputs"], check=True)

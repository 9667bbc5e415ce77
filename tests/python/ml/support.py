"""Models of one node of ai.onnx.ml, and their judges."""

import numpy as np
import pytest

from tests.support import Graph, assert_close, ort_session, session
from tools.native import LinnetError

ML = "ai.onnx.ml"
NUMBERS = [np.float32, np.float64, np.int32, np.int64]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


def words(*items):
    return np.array(items, object)


def single(op_type, *inputs, outputs=1, domain=ML, version=3, **attributes):
    """A model of one node, and its feeds."""
    g = Graph(opset=20)
    g.domains[ML] = version
    made = getattr(g, op_type)(*map(g.given, inputs), outputs=outputs, domain=domain, **attributes)
    return g.model(*([made] if outputs == 1 else made)), g.fixed


def expect(case, expected=None, tolerance=1e-5, isa=None):
    """Holds both kinds of kernel to `expected`, or else to ONNX Runtime."""
    model, feeds = case
    expected = ort_session(model).run(None, feeds) if expected is None else expected
    for plain in (True, False):
        assert_close(session(model, isa, plain=plain).run(feeds), expected, tolerance, case)


def refused(case, message):
    with pytest.raises(LinnetError, match=message):
        session(case[0]).run(case[1])


def same_at_any_thread_count(case):
    alone, *others = (session(case[0], threads=count).run(case[1]) for count in (1, 2, 5))
    for other in others:
        assert [array.tobytes() for array in other] == [array.tobytes() for array in alone]

"""Seeded random uses of each standard tensor operator, judged by ONNX Runtime and by ONNX's
reference evaluator. Each judge has faults and gaps, so a result must agree with one of them.
test_extra.py pins the answers where they are known to differ."""

import os
import warnings

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from tests.python.draws import RULES, Draw
from tests.support import SANITIZED, Graph, assert_close, ort_session, session

SEEDS = int(os.environ.get("LINNET_SEEDS", "12"))
# Two units in the last place, for results that the judges computed in float32.
NARROW = {"float16": 2**-9, "bfloat16": 2**-6}


def widen(x):
    return x.astype(np.float32) if x is not None and x.dtype.name in NARROW else x


def build(d, inputs, attributes, outputs, vary=False):
    """With `vary`, each input is constant, or has a fixed shape, free sizes or a free rank."""
    g, operands = Graph(d.opset), []
    for x in inputs:
        form = d.pick("constant", "constant", "fixed", "free", "unranked") if vary else "fixed"
        if x is None or form == "constant":
            operands.append("" if x is None else x)
            continue
        shape = [None] * x.ndim if form == "free" else x.shape
        operands.append(g.input(*shape, dtype=x.dtype, declared=form != "unranked"))
        g.fixed[operands[-1]] = x
    results = getattr(g, d.name)(*operands, outputs=outputs, **attributes)
    return g.model(*([results] if outputs == 1 else results)), g.fixed


def verdicts(model, feeds):
    for judge in (ort_session, ReferenceEvaluator):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                answer = judge(model).run(None, feeds)
        except Exception:
            continue
        yield [np.asarray(y, object if np.asarray(y).dtype.kind == "U" else None) for y in answer]


def disagreement(got, expected, source):
    try:
        with np.errstate(over="ignore"):
            pairs = zip(got, expected, strict=True)
            like = [y.astype(x.dtype) if x.dtype.name in NARROW else y for x, y in pairs]
        assert_close(got, like, max(NARROW.get(x.dtype.name, 2e-5) for x in got), source)
    except (AssertionError, ValueError) as error:
        return str(error)
    return None


def judge_one(d):
    """False if neither judge can run this use."""
    inputs, attributes, outputs = d.use()
    model, feeds = build(d, inputs, attributes, outputs, vary=True)
    what = f"{onnx.printer.to_text(model.graph.node[0])} at opset {d.opset} on {inputs}"
    isa = d.pick(None, None, "portable", "wide" if SANITIZED else None)
    results = [session(model, plain=True, threads=1).run(feeds)]
    results.append(session(model, isa, threads=1).run(feeds))
    complaints = []
    for expected in verdicts(*build(d, [widen(x) for x in inputs], attributes, outputs)):
        complaints.append([disagreement(got, expected, (model, feeds)) for got in results])
        if any(not any(some) for some in complaints):
            return True
    assert not complaints, f"{what}: {complaints}"
    return False


@pytest.mark.parametrize("name", sorted(RULES))
def test_random_uses_agree_with_a_judge(name):
    judged = sum(judge_one(Draw(name, seed)) for seed in range(SEEDS))
    assert judged >= SEEDS / 2

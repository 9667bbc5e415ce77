"""Seeded random uses of each standard tensor operator. A result must agree with both ONNX Runtime
and onnx's evaluator, wherever they can run it, unless disputes.py says which is wrong and why."""

import os
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

from tests.python.disputes import DISPUTES, EVALUATOR, ORT, disputes_over
from tests.python.draws import RULES, Draw
from tests.support import SANITIZED, Graph, assert_close, ort_session, plain_session, session

JUDGES = {ORT: ort_session, EVALUATOR: ReferenceEvaluator}
onnxruntime.set_default_logger_severity(3)
SEEDS = int(os.environ.get("LINNET_SEEDS", "12"))
# Two units in the last place, for results that the judges computed in float32.
NARROW = {"float16": 2**-9, "bfloat16": 2**-6}


def widen(x):
    return x.astype(np.float32) if x is not None and x.dtype.name in NARROW else x


class Use:
    """One node, as a model for Linnet and as one in float32 or wider for the judges."""

    def __init__(self, name, seed):
        self.draw = Draw(name, seed)
        self.inputs, self.given, self.outputs = self.draw.use()
        self.name, self.seed, self.opset, self.x = name, seed, self.draw.opset, self.inputs[0]
        self.model, self.feeds = self.build(self.inputs, vary=True)

    def __str__(self):
        node = onnx.printer.to_text(self.model.graph.node[0])
        shapes = [x if x is None else f"{x.dtype}{list(x.shape)}" for x in self.inputs]
        return f"seed {self.seed}, {node} at opset {self.opset} on {shapes}"

    def build(self, inputs, vary=False):
        """With `vary`, each input is constant, or has a fixed shape, free sizes or a free rank."""
        g, operands = Graph(self.opset), []
        forms = ("constant", "constant", "fixed", "free", "unranked")
        for x in inputs:
            form = self.draw.pick(*forms) if vary else "fixed"
            if x is None or form == "constant":
                operands.append("" if x is None else x)
                continue
            shape = [None] * x.ndim if form == "free" else x.shape
            operands.append(g.input(*shape, dtype=x.dtype, declared=form != "unranked"))
            g.fixed[operands[-1]] = x
        results = getattr(g, self.name)(*operands, outputs=self.outputs, **self.given)
        return g.model(*([results] if self.outputs == 1 else results)), g.fixed

    def verdict(self, judge):
        """None if the judge cannot run it."""
        model, feeds = self.build([widen(x) for x in self.inputs])
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                answer = JUDGES[judge](model).run(None, feeds)
        except Exception:
            return None
        return [np.asarray(y, object if np.asarray(y).dtype.kind == "U" else None) for y in answer]

    def complaint(self, got, expected):
        tolerance = max(NARROW.get(x.dtype.name, 2e-5) for x in got)
        with np.errstate(over="ignore"):
            pairs = zip(got, expected, strict=True)
            like = [y.astype(x.dtype) if x.dtype.name in NARROW else y for x, y in pairs]
        try:
            assert_close(got, like, tolerance, (self.model, self.feeds))
        except AssertionError as error:
            return str(error)
        return None


def judge_one(use):
    """False if no judge that is right can run this use."""
    isa = use.draw.pick(None, None, "portable", "wide" if SANITIZED else None)
    sessions = {"plain": plain_session(use.model), "tuned": session(use.model, isa, threads=1)}
    results = {kind: ours.run(use.feeds) for kind, ours in sessions.items()}
    wrong = {dispute.wrong for dispute in disputes_over(use).values()}
    verdicts = {judge: use.verdict(judge) for judge in JUDGES if judge not in wrong}
    verdicts = {judge: expected for judge, expected in verdicts.items() if expected is not None}
    for judge, expected in verdicts.items():
        for kind, got in results.items():
            complaint = use.complaint(got, expected)
            assert not complaint, f"{judge} and the {kind} kernel differ at {use}: {complaint}"
    return bool(verdicts)


@pytest.mark.parametrize("name", sorted(RULES))
def test_random_uses_agree_with_the_judges(name):
    judged = sum(judge_one(Use(name, seed)) for seed in range(SEEDS))
    assert judged >= SEEDS / 2


def shows(name, use):
    """Whether the wrong judge gets this use wrong, with no other dispute to explain it."""
    wrong = DISPUTES[name].wrong
    if [key for key, dispute in disputes_over(use).items() if dispute.wrong == wrong] != [name]:
        return False
    expected = use.verdict(wrong)
    return expected is not None and use.complaint(plain_session(use.model).run(use.feeds), expected)


@pytest.mark.release_only
@pytest.mark.parametrize("name", DISPUTES)
def test_each_dispute_is_real(name):
    """A judge that has been mended must be heard again."""
    for operator in DISPUTES[name].operators.split():
        uses = (Use(operator, seed) for seed in range(1000))
        witness = next((use for use in uses if shows(name, use)), None)
        assert witness, f"{DISPUTES[name].wrong} is right about {operator} now"
        judge_one(witness)

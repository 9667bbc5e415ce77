"""Sequences and optionals, beyond what ONNX's own cases try."""

import pytest

from tests.python.control.support import X, failure
from tests.support import Graph, assert_close, ort_session, session, text_model


@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize("index", [0, 1, -1])
@pytest.mark.parametrize(
    ("split", "keepdims"), [(None, 0), (None, 1), (3, 1), (2, 1), ([1, 0, 3], 1)]
)
def test_a_piece_of_a_split(split, keepdims, index, free):
    g = Graph()
    x = g.input(3, "n" if free else 4)
    pieces = g.SplitToSequence(x, *[split][: split is not None], axis=-1, keepdims=keepdims)
    model, feeds = g.model(g.SequenceAt(pieces, index)), g.feeds(n=4)
    ours = session(model)
    assert_close(ours.run(feeds), ort_session(model).run(None, feeds), 0)
    assert ("SplitToSequence" in ours.kernels(feeds)) == free


@pytest.mark.parametrize("new_axis", [0, 1])
def test_joining_a_listed_sequence(new_axis):
    g = Graph()
    listed = g.SequenceConstruct(g.input(2, 3), g.input(2, 3))
    model = g.model(g.ConcatFromSequence(listed, axis=1, new_axis=new_axis))
    feeds = g.feeds()
    assert_close(session(model).run(feeds), ort_session(model).run(None, feeds), 0)


@pytest.mark.parametrize("maker", ["SequenceConstruct (x, x, x)", "SplitToSequence (x)"])
@pytest.mark.parametrize("index", [3, -4])
def test_a_position_outside_a_sequence(maker, index):
    text = f"""g (float[3, 4] x) => (float[?, ?] y) <int64 i = {{{index}}}> {{
        s = {maker}
        y = SequenceAt (s, i)
    }}"""
    assert f"position {index}" in failure(text, x=X)


def test_optionals_choose_a_branch():
    model = text_model("""g (optional(float[?]) x) => (float[?] y) <float[1] fallback = {7}> {
        has = OptionalHasElement (x)
        y = If (has) <then_branch = t () => (float[?] p) { p = OptionalGetElement (x) },
                      else_branch = e () => (float[?] q) { q = Identity (fallback) }>
    }""")
    ours = session(model)
    for given, expected in [(X[0], X[0].tolist()), (None, [7]), (X[1, :1], [-1])]:
        assert ours.run({"x": given})[0].tolist() == expected

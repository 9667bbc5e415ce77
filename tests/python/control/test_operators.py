"""If, Loop and Scan, beyond what ONNX's own cases try."""

import numpy as np
import pytest

from tests.python.control.support import X, failure
from tests.support import assert_close, ort_session, session, text_model


def agree(text, *feeds, opsets='"" : 18'):
    """Holds two sessions to ONNX Runtime, call after call. Gives the last call's kernels."""
    model = text_model(text, opsets)
    tuned, plain, peer = session(model), session(model, plain=True), ort_session(model)
    for some in feeds * 2:
        arrays = {name: x if isinstance(x, list) else np.asarray(x) for name, x in some.items()}
        for ours in (plain, tuned):
            assert_close(ours.run(arrays), peer.run(None, arrays), source=(model, arrays))
    return tuned.kernels(arrays)


def test_a_branch_changes_the_rank():
    model = text_model("""g (float[1, 2] x, bool c) => (int64[?] shape, float[?] flat) {
        y = If (c) <then_branch = t () => (float[2] p) { p = Squeeze (x) },
                    else_branch = e () => (float[1, 2] q) { q = Identity (x) }>
        z = Softmax (y)
        shape = Shape (z)
        all = Constant <value_ints = [-1]> ()
        flat = Reshape (z, all)
    }""")
    ours = session(model)
    for condition, expected in [(True, [2]), (False, [1, 2]), (True, [2])]:
        shape, flat = ours.run({"x": np.zeros((1, 2), np.float32), "c": np.array(condition)})
        assert (shape.tolist(), flat.tolist()) == (expected, [0.5, 0.5])


def test_nested_bodies_read_outer_values():
    text = """g (float[n, 4] x, int64 count, bool c) => (float[?, 4] y, float[?] sums)
        <float[4, 4] w = {1, 0, 0, 1, 0, 1, 0, 0, 0, 2, 1, 0, 0, 0, 0, 1}, int64 two = {2}> {
        outer = Relu (x)
        y, sums = Loop (count, "", x) <body = b (int64 i, bool go, float[?, 4] v)
                                          => (bool again, float[?, 4] next, float sum) {
            again = Identity (go)
            early = Less (i, two)
            next = If (early) <
                then_branch = t () => (float[?, 4] p) {
                    p = If (c) <then_branch = tt () => (float[?, 4] r) { r = MatMul (v, w) },
                                else_branch = te () => (float[?, 4] s) { s = Neg (v) }>
                },
                else_branch = e () => (float[?, 4] q) { q = Concat <axis = 0> (v, outer) }>
            sum = ReduceSum <keepdims = 0> (next)
        }>
    }"""
    cases = [(X, 4, True), (X[:1], 1, False), (X, 0, True), (X[:0], 3, False)]
    agree(text, *({"x": x, "count": count, "c": c} for x, count, c in cases))


def test_carried_values_may_swap_or_pass_through():
    text = """g (float[3, 4] x, int64 count) => (float[3, 4] a, float[3, 4] b, float[3, 4] c) {
        zero = Sub (x, x)
        a, b, c = Loop (count, "", x, zero, x) <body = f (int64 i, bool go, float[3, 4] p,
                float[3, 4] q, float[3, 4] r) => (bool again, float[3, 4] sum, float[3, 4] old,
                float[3, 4] same) {
            again = Identity (go)
            sum = Add (p, q)
            old = Identity (p)
            same = Identity (r)
        }>
    }"""
    agree(text, *({"x": X, "count": count} for count in (0, 1, 2, 7)))


def test_a_loop_ends_on_its_condition():
    text = """g (float start, bool c) => (float y, int64[?] rounds) <float limit = {100}> {
        y, rounds = Loop ("", c, start) <body = f (int64 i, bool go, float v)
                                            => (bool again, float twice, int64 round) {
            twice = Add (v, v)
            again = Less (twice, limit)
            round = Identity (i)
        }>
    }"""
    agree(text, *({"start": np.float32(x), "c": c} for x, c in [(1, True), (99, True), (1, False)]))


def test_values_that_a_loop_carries_unchanged():
    """`w` and `b` stay as they are, and `p` and `q` only look so: they swap."""
    text = """g (float[3, 4] x, float[4] bias, int64 count)
        => (float[3, 4] y, float[4, 4] w_out, float[4] b_out, float p_out, float[?, 4] all)
        <float[4, 4] weights = {1, 0, 2, 0, 0, 1, 0, 3, 1, 1, 0, 0, 0, 0, 1, 1}, float one = {1},
         float two = {2}> {
        y, w_out, b_out, p_out, q_out, all = Loop (count, "", x, weights, bias, one, two)
            <body = f (int64 i, bool go, float[3, 4] v, float[4, 4] w, float[4] b, float p, float q)
                => (bool on, float[3, 4] next, float[4, 4] w2, float[4] b2, float p2, float q2,
                    float[4] row) {
            on = Identity (go)
            product = MatMul (v, w)
            row = Mul (b, p)
            shifted = Add (product, row)
            next = Sub (shifted, x)
            w2 = Identity (w)
            b1 = Identity (b)
            b2 = Identity (b1)
            p2 = Identity (q)
            q2 = Identity (p)
        }>
    }"""
    agree(text, *({"x": X, "bias": X[1], "count": count} for count in (3, 1, 2)))


@pytest.mark.parametrize("direction", [0, 1])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_scans_along_any_axis(axis, direction):
    text = f"""g (float[a, b] x) => (float total, float[?, ?] y) <float zero = {{0}}> {{
        total, y = Scan <num_scan_inputs = 1, scan_input_axes = [{axis}],
                scan_input_directions = [{direction}], scan_output_axes = [{-1 - axis}],
                scan_output_directions = [{1 - direction}],
                body = f (float so_far, float[?] row) => (float next, float[?] shifted) {{
            sum = ReduceSum <keepdims = 0> (row)
            next = Add (so_far, sum)
            shifted = Add (row, next)
        }}> (zero, x)
    }}"""
    agree(text, {"x": X}, {"x": X[:1, :2]})


def test_a_loop_builds_a_sequence():
    text = """g (float[3, 4] x, int64 count) => (seq(float[?, 4]) items, int64 length)
        <int64[1] start = {0}> {
        none = SequenceEmpty ()
        items = Loop (count, "", none) <body = f (int64 i, bool go, seq(float[?, 4]) s)
                                           => (bool again, seq(float[?, 4]) more) {
            again = Identity (go)
            end = Unsqueeze (i, start)
            piece = Slice (x, start, end)
            more = SequenceInsert (s, piece)
        }>
        length = SequenceLength (items)
    }"""
    agree(text, *({"x": X, "count": count} for count in (4, 0, 1)))


@pytest.mark.parametrize("condition", [0, 1])
def test_a_constant_condition_leaves_only_its_branch(condition):
    text = f"""g (float[3, 4] x) => (float[3, 4] y, float[3, 4] z) <bool c = {{{condition}}}> {{
        y, z = If (c) <then_branch = t () => (float[3, 4] p, float[3, 4] q) {{
                           p = Abs (x)
                           q = Identity (p) }},
                       else_branch = e () => (float[3, 4] r, float[3, 4] s) {{
                           r = Identity (x)
                           s = Neg (x) }}>
    }}"""
    assert agree(text, {"x": X}) == ["Abs" if condition else "Neg"]


def test_an_error_in_a_branch_that_is_not_taken_is_no_error():
    text = """g (float[n, 4] x, bool c) => (float[?] y) <int64[1] five = {5}, int64[1] all = {-1}> {
        y = If (c) <then_branch = t () => (float[?] p) { p = Reshape (x, five) },
                    else_branch = e () => (float[?] q) { q = Reshape (x, all) }>
    }"""
    agree(text, {"x": X, "c": False})
    assert "Reshape" in failure(text, x=X, c=np.array(True))


def test_stacked_results_must_keep_their_shape():
    text = """g (float[3, 4] x) => (float[?, ?, 4] y) <int64 count = {3}, int64[1] start = {0}> {
        y = Loop (count, "") <body = f (int64 i, bool go) => (bool again, float[?, 4] piece) {
            again = Identity (go)
            end = Unsqueeze (i, start)
            piece = Slice (x, start, end)
        }>
    }"""
    message = failure(text, x=X)
    assert "[0, 4]" in message
    assert "[1, 4]" in message

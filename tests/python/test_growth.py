"""Memory follows what is live. Each model makes many times more than its limit allows at once."""

import resource

import numpy as np
import pytest

from tests.support import SANITIZED, assert_close, command, ort_session, session, text_model
from tools import native

LIMIT = 3 << 20
X = np.arange(10_000, dtype=np.float32)
WORDS = np.array([f"{i} " + "w" * 200 for i in range(100)], object)
CONSTANTS = "<int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1}>"


def loop(start, body, end, carried="seq(float[])", stacked=""):
    """`start` makes s0, `body` makes t from s, and `end` makes y from `last` and `all`."""
    return f"""g (float[m] x, string[k] words, int64 n) => (float[] y) {CONSTANTS} {{
        {start}
        last {", all" if stacked else ""} = Loop(n, , s0) <body = b (int64 i, bool go, {carried} s)
            => (bool on, {carried} t {stacked}) {{ on = Identity(go) {body} }}>
        {end} }}"""


JOINED = "y = ConcatFromSequence <axis = 0> (last)"
REPLACE = """a = SequenceAt(s, zero) e = SequenceErase(s, zero) b = Add(a, x)
    t = SequenceInsert(e, b, zero)"""
NUMBER = "digits = Cast <to = 8> (i) "
MODELS = {
    "replacing an item": loop("s0 = SequenceConstruct(x, x)", REPLACE, JOINED),
    "a queue": loop(
        "s0 = SequenceConstruct(x, x, x)",
        "a = SequenceAt(s, one) b = Add(a, x) e = SequenceErase(s, zero) t = SequenceInsert(e, b)",
        JOINED,
    ),
    "inserting in front": loop(
        "s0 = SequenceEmpty()",
        """f = Cast <to = 1> (i) v = Unsqueeze(f, first) u = SequenceInsert(s, v, zero)
        w = SequenceInsert(u, v, zero) t = SequenceInsert(w, v, one)""",
        JOINED,
    ),
    "a view of an item outlives its sequence": loop(
        "s0 = Identity(x)",
        """p = Sub(i, i) q = SequenceConstruct(s, x) a = SequenceAt(q, p) v = Unsqueeze(a, first)
        r = SequenceConstruct(v, v, v) b = SequenceAt(r, p) c = Add(v, b) h = Sub(c, a)
        d = Squeeze(h, first) t = Add(d, x)""",
        "y = Identity(last)",
        "float[]",
    ),
    "an optional": loop(
        "s0 = Optional(x)",
        "a = OptionalGetElement(s) b = Add(a, x) t = Optional(b)",
        "y = OptionalGetElement(last)",
        "optional(float[])",
    ),
    "strings, of which one in many is stacked": loop(
        "s0 = Identity(words)",
        NUMBER + "t = StringConcat(digits, words) kept = Gather(s, one)",
        "same = Equal(last, words) y = Concat <axis = 0> (all, last)",
        "string[]",
        ", string[] kept",
    ).replace("float[] y", "string[] y"),
    "maps": loop(
        "s0 = Identity(zero)",
        """rows = Slice(x, first, second) wide = Expand(rows, many)
        maps = ai.onnx.ml.ZipMap <classlabels_int64s = [7]> (wide)
        c = SequenceLength(maps) t = Add(s, c)""",
        "y = Cast <to = 1> (last)",
        "int64",
    ).replace("<int64 zero", "<int64[2] many = {100, 1}, int64 zero"),
    "nested bodies": loop(
        "s0 = SequenceConstruct(x, x)",
        f"""two = Add(one, one)
        u = Loop(two, , s) <body = c (int64 j, bool more, seq(float[]) s1)
            => (bool again, seq(float[]) s2) {{ again = Identity(more)
            s2 = If(more) <then_branch = p () => (seq(float[]) t1) {{
                {REPLACE.replace("(s,", "(s1,").replace("t =", "t1 =")} }},
                else_branch = q () => (seq(float[]) t2) {{ t2 = SequenceConstruct(x) }}> }}>
        t = SequenceMap(u) <body = d (float[] item) => (float[] out) {{
            both = SequenceConstruct(x, item) out = SequenceAt(both, one) }}>""",
        JOINED,
    ),
    "a scan": f"""g (float[m] x, string[k] words, int64 n) => (string[] y) {CONSTANTS} {{
        steps = Range(zero, n, one)
        last, all = Scan(words, steps) <num_scan_inputs = 1, body = b (string[] s, int64 i)
            => (string[] t, string[] kept) {{
            {NUMBER} t = StringConcat(digits, words) kept = Gather(s, one) }}>
        y = Concat <axis = 0> (all, last) }}""",
    "a straight graph": f"""g (float[m] v0, string[k] words, int64 n) => (float[] v60) {{
        p = Sub(n, n)
        {
        " ".join(
            f"s{i} = SequenceConstruct(v{i}) t{i} = SequenceInsert(s{i}, x, p)"
            f" u{i} = SequenceErase(t{i}, p) v{i + 1} = ConcatFromSequence <axis = 0> (u{i})"
            for i in range(60)
        )
    } }}""".replace("v0", "x"),
}


def model_for(name):
    return text_model(MODELS[name], '"" : 20, "ai.onnx.ml" : 3')


def feeds_for(rounds):
    return {"x": X, "words": WORDS, "n": np.array(rounds)}


def expected_of(name, feeds):
    """ONNX Runtime cannot measure a sequence of maps, and its Scan gives stale strings."""
    if name == "maps":
        return [np.array(100 * feeds["n"], np.float32)]
    twin = "strings, of which one in many is stacked" if name == "a scan" else name
    return ort_session(model_for(twin)).run(None, feeds)


@pytest.mark.parametrize("limit", [LIMIT, 0])
@pytest.mark.parametrize("name", MODELS)
def test_what_is_dropped_is_freed_and_nothing_else(name, limit):
    model, feeds = model_for(name), feeds_for(500)
    made, expected = session(model, memory_limit=limit), expected_of(name, feeds)
    for _ in range(2):
        assert_close(made.run(feeds), expected)


def appending():
    return text_model(
        loop("s0 = SequenceEmpty()", "t = SequenceInsert(s, x)", "y = SequenceAt(last, zero)")
    )


def test_the_limit_is_reached_only_by_what_is_live():
    made = session(appending(), memory_limit=100 * X.nbytes)
    assert_close(made.run(feeds_for(90)), [X])
    with pytest.raises(native.LinnetError, match="memory limit") as caught:
        made.run(feeds_for(101))
    assert caught.value.code == native.OUT_OF_MEMORY
    assert_close(made.run(feeds_for(90)), [X])


def test_a_dead_sequence_makes_room_for_tensors():
    text = f"""g (float[m] x, string[k] words, int64 n) => (float[] y) {CONSTANTS} {{
        s = SequenceConstruct({", ".join(["x"] * 60)}) count = SequenceLength(s)
        rows = Unsqueeze(count, first) shape = Concat <axis = 0> (rows, second)
        wide = Expand(x, shape) y = ReduceMax <keepdims = 0> (wide, first) }}"""
    assert_close(session(text_model(text), memory_limit=LIMIT).run(feeds_for(0)), [X])


def test_stacked_results_are_not_held_many_times_over():
    text = loop(
        "s0 = Identity(zero)",
        "t = Add(s, one) row = Neg(x)",
        "y = ReduceMax <keepdims = 0> (all, first)",
        "int64",
        ", float[] row",
    )
    made = session(text_model(text), memory_limit=int(2.5 * 130 * X.nbytes))
    assert_close(made.run(feeds_for(130)), [-X])


def test_subgraphs_that_are_done_do_not_keep_their_memory():
    loops = " ".join(
        f"""v{i + 1} = Loop(n, , v{i})
        <body = b (int64 i, bool go, float[] s) => (bool on, float[] t) {{
        on = Identity(go) wide = Expand(s, shape) t = ReduceSum <keepdims = 0> (wide, first) }}>"""
        for i in range(20)
    )
    model = text_model(f"""g (float[m] v0, int64 n) => (float[] v20)
        <int64[2] shape = {{16, 1}}, int64[1] first = {{0}}> {{ {loops} }}""")
    assert_close(
        session(model, memory_limit=LIMIT).run({"v0": X, "n": np.array(1)}), [X * 16.0**20]
    )


def test_appending_does_not_copy_the_list():
    """If it did, this would take an hour."""
    rounds = 20_000 if SANITIZED else 1_000_000
    end = "length = SequenceLength(last) y = Cast <to = 1> (length)"
    text = loop("s0 = SequenceEmpty()", "t = SequenceInsert(s, x)", end)
    feeds = feeds_for(rounds) | {"x": X[:1]}
    assert session(text_model(text)).run(feeds, time_limit=120) == [rounds]


def test_without_a_limit_a_loop_stays_small(tmp_path):
    """It makes 2 GB in all. The sanitizer needs more address space than any cap."""
    (tmp_path / "m.onnx").write_bytes(model_for("replacing an item").SerializeToString())
    cap = resource.RLIM_INFINITY if SANITIZED else 500 << 20
    done = command(
        *("run", tmp_path / "m.onnx", "--random-inputs", "--threads", 1, "--dim", "m=100000"),
        *("--text", "words=a", "--value", f"n={100 if SANITIZED else 5000}"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap)),
    )
    assert done.returncode == 0, done.stderr

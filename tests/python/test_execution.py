"""Plans, shapes that depend on data, empty tensors, and seeded random graphs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.python.operator_support import result
from tests.support import Graph, assert_close, check, ort_session, session
from tools import native


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.int64])
def test_rewrites_keep_to_types_that_they_handle(dtype):
    g = Graph()
    x = g.Relu(g.given(np.array([-5, 2, 7], dtype)))
    (y,) = session(g.model(g.Clip(x, dtype(-2), dtype(3)))).run(g.feeds())
    assert (y.dtype, y.tolist()) == (dtype, [0, 2, 3])


@pytest.mark.parametrize("name", ["Add", "Sub", "Mul", "Div"])
@pytest.mark.parametrize("operand", [0.0, 1.0, 2.0])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_one_element_may_raise_the_rank(name, operand, rank):
    g = Graph()
    constant = np.full([1] * rank, operand or (name in ("Mul", "Div")), np.float32)
    step, row = getattr(g, name), np.array([[1, 2, 3]], np.float32)
    before = g.MatMul(step(g.given(np.float32(5)), constant), row)
    check(g, before, step(g.MatMul(g.input(1), row), constant))


def test_an_empty_batch():
    g = Graph()
    x = g.MaxPool(g.Conv(g.input("n", 2, 5, 5), g.weights(3, 2, 3, 3)), kernel_shape=[2, 2])
    assert result(g, g.Softmax(g.MatMul(g.Flatten(x), g.weights(12, 4))), n=0).shape == (0, 4)


def test_more_shapes_than_are_cached():
    g = Graph()
    x = g.input("n", 9)
    y = g.Concat(g.Relu(g.MatMul(x, g.weights(9, 9))), x, axis=0)
    sizes = [{"n": n} for n in [*range(1, 40), 3000, *range(40, 0, -3)]]
    check(g, g.Softmax(y), g.Range(0, g.Size(y), 7), sizes=sizes)


def test_shapes_that_change_with_the_data():
    g = Graph()
    x, count = g.input("n"), g.input(1, dtype=np.int64)
    kept = g.Exp(x)
    found = g.Squeeze(g.NonZero(g.Greater(x, 0.5)), [0])
    picked = g.Mul(g.Unsqueeze(g.Gather(kept, found), [1]), g.Slice(kept, count, g.Add(count, 2)))
    best, _ = g.TopK(g.Sigmoid(kept), count, outputs=2)
    model = g.model(
        g.Tanh(picked), g.Add(kept, g.ReduceSum(picked, keepdims=0)), best, g.Shape(found)
    )
    ours, peer = session(model), ort_session(model)
    for turn, share in enumerate([0.01, 0.01, 0.9, 0.9, 0, 0.5, 0.01]):
        chosen = np.random.default_rng(int(share * 100)).random(90_000) < share
        feeds = {
            x: (chosen + np.linspace(0, 0.1, 90_000)).astype(np.float32),
            count: np.array([1 + turn % 3]),
        }
        assert_close(ours.run(feeds), peer.run(None, feeds), 1e-4)


def test_outputs_that_no_kernel_writes():
    g = Graph()
    x = g.input("n", 2)
    y = g.Relu(x)
    outputs = x, y, g.Identity(y), g.Relu(x), g.Flatten(y, axis=0), g.Shape(x), g.Add([1], [2])
    check(g, *outputs, g.Slice(y, [1], [2]), sizes=({"n": 3}, {"n": 1}))


@pytest.mark.parametrize(
    ("build", "bad", "message"),
    [
        (
            lambda g, x: g.Gather([1.0, 2.0], x),
            [2],
            "index 2 is out of range for an axis of size 2",
        ),
        (lambda g, x: g.Div([4], x), [0], "divided by zero"),
        (lambda g, x: g.Reshape([1.0], x), [3], r"shape \[1\] cannot be reshaped to \[3\]"),
        (lambda g, x: g.ConstantOfShape(x), [2**62], "too large"),
        (lambda g, x: g.ConstantOfShape(x), [-1], "negative size"),
        (lambda g, x: g.Add(x, [1, 2]), [1, 2, 3], r"shapes \[3\] and \[2\] do not broadcast"),
    ],
)
def test_a_failed_run_names_its_node_and_leaves_the_session_usable(build, bad, message):
    g = Graph()
    x = g.input("n", dtype=np.int64)
    ours = session(g.model(g.Neg(x), build(g, x)))
    before = ours.run({x: np.array([1])})
    for _ in range(2):
        with pytest.raises(native.LinnetError, match=f"node 'v1_0' .*{message}"):
            ours.run({x: np.array(bad)})
        assert_close(ours.run({x: np.array([1])}), before, 0)


def test_many_threads_get_the_same_bits():
    g = Graph()
    x = g.Relu(g.Conv(g.input(1, 32, "h", 24), g.weights(48, 32, 3, 3)))
    ours = session(g.model(g.Softmax(g.MatMul(x, g.weights(22, 70)))), threads=2)
    feeds = [g.feeds(h=h) for h in range(8, 28)]
    expected = [ours.run(feed) for feed in feeds]
    with ThreadPoolExecutor(8) as pool:
        for got, wanted in zip(pool.map(ours.run, feeds * 5), expected * 5, strict=True):
            assert_close(got, wanted, 0)


def random_step(g, x, other):
    """One of many steps that keep the shape [n, 6, h, 6]."""
    steps = [
        lambda: g.Conv(x, g.weights(6, 6, 3, 3), g.random(6), pads=[1] * 4),
        lambda: g.Conv(x, g.weights(6, 1, 3, 3), group=6, pads=[1] * 4),
        lambda: g.Conv(x, g.weights(6, 6, 1, 1)),
        lambda: g.MatMul(x, g.weights(6, 6)),
        lambda: g.Add(x, other),
        lambda: g.Sub(other, x),
        lambda: g.Mul(x, g.Sigmoid(other)),
        lambda: g.Mul(x, g.random(6, 1, 1)),
        lambda: g.Add(g.random(6), x),
        lambda: g.Add(x, g.ReduceMean(other, [int(g.rng.integers(4))])),
        lambda: g.Relu(x),
        lambda: g.Tanh(x),
        lambda: g.Softmax(x, axis=int(g.rng.integers(4))),
        lambda: g.Transpose(x, perm=[0, 3, 2, 1]),
        lambda: g.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4),
        lambda: g.Slice(g.Concat(x, other, axis=1), [3], [9], [1]),
        lambda: g.Slice(g.Concat(x, other, axis=0), g.size(x, 0), [99], [0]),
        lambda: g.Reshape(g.Flatten(x, axis=2), g.Shape(other)),
        lambda: g.Where(g.input(6, 1, 6, dtype=np.bool_), x, other),
        lambda: g.Dropout(x),
    ]
    return steps[g.rng.integers(len(steps))]()


@pytest.mark.parametrize("seed", range(150))
def test_random_graphs(seed):
    g = Graph(seed=seed)
    values = [g.input("n", 6, "h", 6), g.input("n", 6, "h", 6)]
    for _ in range(14):
        values.append(random_step(g, g.rng.choice(values[-3:]), g.rng.choice(values)))
    outputs = dict.fromkeys([values[-1], *map(str, g.rng.choice(values[2:], 2))])
    check(g, *outputs, sizes=({"n": 1, "h": 1}, {"n": 2, "h": 5}))

"""RNN, GRU and LSTM."""

import ml_dtypes
import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from tests.support import ISAS, Graph, assert_close, assert_like_plain, check, session
from tools.native import LinnetError

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
# With the number of parameters of each.
ACTIVATIONS = {"Sigmoid": 0, "Tanh": 0, "Relu": 0, "Softsign": 0, "Softplus": 0, "Elu": 1}
ACTIVATIONS |= {"LeakyRelu": 1, "HardSigmoid": 2, "Affine": 2, "ScaledTanh": 2}


def layer(g, kind, steps, batch, inputs, hidden, omit=(), constant=True, dtype=np.float32, **how):
    ways = 2 if how.get("direction") == "bidirectional" else 1
    columns = GATES[kind] * hidden

    def weights(*shape):
        array = g.random(*shape, scale=0.7 / np.sqrt(max(shape[-1], 1))).astype(dtype)
        return array if constant else g.given(array)

    def data(first, second, last):
        shape = (second, first, last) if how.get("layout") else (first, second, last)
        return g.given(g.random(*shape).astype(dtype))

    optional = {
        "B": lambda: weights(ways, 2 * columns),
        "lengths": lambda: g.given(g.rng.integers(0, steps + 1, batch, np.int32)),
        "h": lambda: data(ways, batch, hidden),
    }
    if kind == "LSTM":
        optional |= {"c": optional["h"], "P": lambda: weights(ways, 3 * hidden)}
    return getattr(g, kind)(
        data(steps, batch, inputs),
        weights(ways, columns, inputs),
        weights(ways, columns, hidden),
        *("" if name in omit else make() for name, make in optional.items()),
        outputs=3 if kind == "LSTM" else 2,
        hidden_size=hidden,
        **how,
    )


def random_attributes(rng, kind):
    how = {"direction": str(rng.choice(["forward", "reverse", "bidirectional"]))}
    if kind != "RNN":
        how["linear_before_reset" if kind == "GRU" else "input_forget"] = int(rng.random() < 0.4)
    if rng.random() < 0.3:
        how["clip"] = 0.6
    if rng.random() < 0.4:
        count = FUNCTIONS[kind] * (2 if how["direction"] == "bidirectional" else 1)
        names = how["activations"] = [str(name) for name in rng.choice(list(ACTIVATIONS), count)]
        if kind == "RNN":  # ONNX Runtime's RNN takes parameters by position, and not in turn.
            names = how["activations"] = names[:1] * count
        for parameter, attribute in enumerate(["activation_alpha", "activation_beta"]):
            if taken := sum(ACTIVATIONS[name] > parameter for name in names):
                how[attribute] = rng.uniform(0.2, 0.6, taken).tolist()
    return how


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("kind", GATES)
def test_random_layers_agree_with_onnx_runtime(kind, isa):
    for seed in range(40):
        g = Graph(seed=seed)
        sizes = [
            int(g.rng.choice(among)) for among in ([1, 2, 4], [1, 3, 8], [1, 7], [1, 5, 16, 35])
        ]
        omit = [name for name in ("B", "lengths", "h", "c", "P") if g.rng.random() < 0.5]
        outputs = layer(g, kind, *sizes, omit, seed % 3 > 0, **random_attributes(g.rng, kind))
        assert check(g, *outputs, isa=isa) == [f"{kind} (packed)"]


@pytest.mark.parametrize("kind", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_batch_first_and_float64_agree_with_the_reference(kind, direction):
    for dtype in (np.float32, np.float64):
        g = Graph()
        model = g.model(
            *layer(g, kind, 4, 3, 5, 6, ["lengths"], dtype=dtype, layout=1, direction=direction)
        )
        expected = ReferenceEvaluator(model).run(None, g.feeds())
        for plain in (False, True):
            assert_close(
                session(model, plain=plain).run(g.feeds()), expected, source=(model, g.feeds())
            )


@pytest.mark.parametrize("kind", GATES)
@pytest.mark.parametrize("sizes", [(0, 2, 3, 4), (2, 0, 3, 4), (2, 2, 0, 4), (2, 2, 3, 0)])
def test_empty_sizes(kind, sizes):
    g = Graph()
    model = g.model(*layer(g, kind, *sizes, direction="bidirectional"))
    got = session(model).run(g.feeds())
    assert got[0].shape == (sizes[0], 2, sizes[1], sizes[3])
    assert_like_plain(got, model, g.feeds())


def test_outputs_may_be_omitted():
    g = Graph()
    *_, cell = layer(g, "LSTM", 3, 2, 4, 5)
    g.nodes[-1].output[:2] = ["", ""]
    check(g, cell)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_use_the_tuned_kernel(dtype):
    g = Graph(22)
    model = g.model(*layer(g, "LSTM", 3, 2, 4, 5, dtype=dtype))
    tuned = session(model)
    assert_like_plain(tuned.run(g.feeds()), model, g.feeds(), 2**-7)
    assert "LSTM (packed)" in tuned.kernels(g.feeds())


@pytest.mark.parametrize("kind", GATES)
@pytest.mark.parametrize(("batch", "hidden"), [(1, 320), (20, 48)])
@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
def test_any_thread_count_gives_the_same_bits(kind, batch, hidden, direction):
    g = Graph()
    model = g.model(*layer(g, kind, 5, batch, 9, hidden, direction=direction))
    first, *others = (session(model, threads=count).run(g.feeds()) for count in (1, 2, 5))
    for other in others:
        assert_close(other, first, 0)


def test_nan_stays_in_its_item():
    g = Graph()
    model = g.model(*layer(g, "LSTM", 3, 2, 4, 5, ["lengths"]))
    g.fixed["x0"][1, 0, 0] = np.nan
    got = session(model).run(g.feeds())
    assert np.isnan(got[1][0, 0]).all() and np.isfinite(got[1][0, 1]).all()
    assert_like_plain(got, model, g.feeds())


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("length", [-1, 4])
def test_bad_lengths_are_refused(length, plain):
    g = Graph()
    model = g.model(*layer(g, "GRU", 3, 1, 4, 5))
    with pytest.raises(LinnetError, match=f"sequence_lens holds {length}"):
        session(model, plain=plain).run(g.feeds() | {"x1": np.array([length], np.int32)})


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"activations": ["Tanh"]}, "1 activations, but needs 2"),
        ({"activations": ["Tanh", "Mish"]}, "activation 'Mish'"),
        ({"hidden_size": 6}, "R has shape"),
        ({"direction": "bidirectional"}, "R has shape"),
        ({"layout": 2}, "layout is 2"),
    ],
)
def test_bad_attributes_are_refused(how, message):
    g = Graph()
    y = g.GRU(g.input(2, 1, 3), g.weights(1, 15, 3), g.weights(1, 15, 5), **how)
    with pytest.raises(LinnetError, match=message):
        session(g.model(y))

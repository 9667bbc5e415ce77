"""Sessions that share weights."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import linnet
from tests.support import Graph

SIDE = 256
MS = {"domain": "com.microsoft"}


def random_bytes(g, *shape, dtype=np.uint8):
    return g.rng.integers(0, 256, shape).astype(dtype)


def rows(g):
    return g.input(3, SIDE)


def image(g):
    return g.input(1, 64, 16, 16)


def indices(g):
    return g.given(np.array([5, SIDE - 1]))


def quantised(g, x):
    return g.QuantizeLinear(x, 0.05, np.uint8(128))


def in_a_branch(g):
    ports = [helper.make_tensor_value_info("p", onnx.TensorProto.FLOAT, None)]
    weight = g.name_of(g.weights(SIDE, SIDE))
    body = helper.make_graph([helper.make_node("MatMul", [rows(g), weight], ["p"])], "b", [], ports)
    return g.If(g.given(True), then_branch=body, else_branch=body)


# The largest constant of each is the one that is shared.
USES = {
    "MatMul": lambda g: g.MatMul(rows(g), g.weights(SIDE, SIDE)),
    "Gemm": lambda g: g.Gemm(rows(g), g.weights(SIDE - 1, SIDE), transB=1, alpha=0.5),
    "Conv": lambda g: g.Conv(image(g), g.weights(64, 64, 3, 3), pads=[1] * 4),
    "strided Conv": lambda g: g.Conv(image(g), g.weights(64, 64, 3, 3), strides=[2, 2]),
    "LSTM": lambda g: g.LSTM(
        g.input(2, 1, SIDE), g.weights(1, 256, SIDE), g.weights(1, 256, 64), hidden_size=64
    ),
    "Gather": lambda g: g.Gather(g.weights(SIDE, SIDE), indices(g)),
    "folded": lambda g: g.Add(g.input(SIDE), g.Transpose(g.weights(SIDE, SIDE))),
    "float16": lambda g: g.MatMul(
        g.input(3, SIDE, dtype=np.float16), g.weights(SIDE, SIDE).astype(np.float16)
    ),
    "MatMulInteger": lambda g: g.MatMulInteger(
        quantised(g, rows(g)), random_bytes(g, SIDE, SIDE, dtype=np.int8)
    ),
    "ConvInteger": lambda g: g.ConvInteger(
        quantised(g, image(g)), random_bytes(g, 64, 64, 3, 3, dtype=np.int8)
    ),
    "MatMulNBits": lambda g: g.MatMulNBits(
        rows(g),
        random_bytes(g, SIDE, 8, 16),
        g.random(SIDE * 8),
        K=SIDE,
        N=SIDE,
        block_size=32,
        **MS,
    ),
    "branch": in_a_branch,
}


def built(use, keeps_model=False):
    g = Graph()
    outputs = [USES[use](g)]
    if keeps_model:  # as a run may give these axes different sizes
        outputs.append(g.Concat(g.input("n"), g.input("n"), axis=0))
    model = g.model(*outputs)
    weight = max(model.graph.initializer, key=lambda t: len(t.raw_data))
    return model, weight, g.feeds(n=1)


def sharing(**initializers):
    options = linnet.SessionOptions()
    for name, array in initializers.items():
        options.add_initializer(name, linnet.OrtValue.ortvalue_from_numpy(array))
    if not initializers:
        options.add_session_config_entry("linnet.share_weights", "1")
    return options


def assert_same(session, other, feeds):
    for got, expected in zip(session.run(None, feeds), other.run(None, feeds), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("keeps_model", [False, True])
@pytest.mark.parametrize("use", USES)
def test_further_sessions_hold_nothing_more(use, keeps_model, tmp_path):
    model, weight, feeds = built(use, keeps_model)
    onnx.save(model, path := tmp_path / "model.onnx")
    env, alone = linnet.Environment(), linnet.InferenceSession(path)
    sessions = [linnet.InferenceSession(path, sharing(), env=env)]
    first = sessions[0].shared_weights()
    assert first.held >= len(weight.raw_data)
    given = sharing(**{weight.name: numpy_helper.to_array(weight)})
    for source, options in ((path, sharing()), (path, given), (path.read_bytes(), given)):
        sessions.append(linnet.InferenceSession(source, options, env=env, threads=len(sessions)))
        assert sessions[-1].shared_weights().held == first.held
    assert sessions[1].shared_weights().reused >= first.held + first.reused
    while sessions:
        assert_same(sessions.pop(0), alone, feeds)
    empty = Graph()
    witness = empty.model(empty.Neg(empty.input(1)))
    assert linnet.InferenceSession(witness, sharing(), env=env).shared_weights().held == 0


@pytest.mark.parametrize("use", USES)
def test_a_weight_that_differs_in_one_element_is_not_shared(use):
    model, weight, feeds = built(use)
    env, array = linnet.Environment(), numpy_helper.to_array(weight).copy()
    other = array.copy()
    other.flat[-1] = array.flat[-1] == 0
    sessions = [
        linnet.InferenceSession(model, sharing(**{weight.name: a}), env=env) for a in (array, other)
    ]
    for session, numbers in zip(sessions, (array, other), strict=True):
        weight.raw_data = numbers.tobytes()
        assert_same(session, linnet.InferenceSession(model), feeds)


def test_different_models_share_what_they_pack_alike():
    weight = Graph().weights(SIDE, SIDE)
    env, sessions, held = linnet.Environment(), [], []
    for use in (
        lambda g: g.MatMul(rows(g), weight),
        lambda g: g.Relu(g.Gemm(g.input("n", SIDE), weight, g.random(SIDE))),
        lambda g: g.Gemm(rows(g), weight, transB=1),
    ):
        g = Graph()
        model = g.model(use(g))
        sessions.append(linnet.InferenceSession(model, sharing(), env=env))
        assert_same(sessions[-1], linnet.InferenceSession(model), g.feeds(n=2))
        held.append(sessions[-1].shared_weights().held / weight.nbytes)
    assert held == [held[0], held[0], 2 * held[0]]
    assert 1 <= held[0] < 1.01  # paired products keep a few numbers for each column


@pytest.mark.parametrize("use", ["MatMul", "Conv", "Gather", "MatMulNBits"])
def test_a_sharing_session_compiles_again_after_the_others_have_gone(use, tmp_path):
    model, _, feeds = built(use, keeps_model=True)
    onnx.save(model, path := tmp_path / "model.onnx")
    env = linnet.Environment()
    first, second = (linnet.InferenceSession(path, sharing(), env=env) for _ in range(2))
    held = first.shared_weights().held
    del first
    assert_same(second, linnet.InferenceSession(path), feeds | {"x1": np.ones(2, np.float32)})
    assert second.shared_weights().held == held


@pytest.mark.parametrize("use", ["Conv", "MatMulInteger"])
def test_sharing_beside_the_cache_of_packed_weights(use, tmp_path):
    model, _, feeds = built(use)
    env, alone = linnet.Environment(cache_folder=tmp_path), linnet.InferenceSession(model)
    sessions = [linnet.InferenceSession(model, sharing(), env=env)]
    held = sessions[0].shared_weights().held
    for damages in (False, True, False, False):
        cached = {"cpu.cache": True}
        sessions.append(linnet.InferenceSession(model, sharing(), env=env, device_options=cached))
        assert_same(sessions[-1], alone, feeds)
        assert sessions[-1].shared_weights().held == held
        (entry,) = (path for path in tmp_path.rglob("*") if path.stat().st_size > held)
        if damages:
            entry.write_bytes(entry.read_bytes()[:-64] + bytes(range(64)))


def test_sharing_is_off_unless_it_is_asked_for():
    model, weight, _ = built("MatMul")
    options = sharing(**{weight.name: numpy_helper.to_array(weight)})
    options.add_session_config_entry("linnet.share_weights", "0")
    for given in (None, options):
        assert linnet.InferenceSession(model, given).shared_weights().held == 0
    options.add_session_config_entry("linnet.share_weights", "yes")
    with pytest.raises(linnet.errors.InvalidArgument, match="share_weights"):
        linnet.InferenceSession(model, options)

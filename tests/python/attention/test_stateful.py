"""The smaller layers: rotary embeddings, caches, gated units, and ONNX Runtime's fused nodes."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from tests.python.test_attention import MICROSOFT, data, lengths, maybe, pick, some, tables
from tests.support import ISAS, Graph, assert_close, assert_like_plain, check, session
from tools.native import LinnetError


def check_by_reference(g, *outputs, isa=None):
    model = g.model(*outputs)
    expected = ReferenceEvaluator(model).run(None, g.feeds())
    tuned = session(model, isa)
    assert_close(session(model, plain=True).run(g.feeds()), expected, source=(model, g.feeds()))
    assert_close(tuned.run(g.feeds()), expected, 3e-5, (model, g.feeds()))
    return tuned.kernels(g.feeds())


def assert_refused(g, output, message):
    for plain in (False, True):
        with pytest.raises(LinnetError, match=message):
            session(g.model(output), plain=plain).run(g.feeds())


def seeded(count, opset=18):
    return (Graph(opset, seed) for seed in range(count))


def rotary(g, microsoft):
    batch, heads, length, width = pick(g, 1, 2), pick(g, 1, 3), pick(g, 1, 5), pick(g, 2, 16, 42)
    how = some(g, interleaved=1, rotary_embedding_dim=pick(g, 2, width))
    shape = pick(g, (batch, heads, length, width), (batch, length, heads * width))
    if "rotary_embedding_dim" in how or not microsoft or g.rng.random() < 0.5:
        how["num_heads"] = heads
    angles = tables(g, 12, how.get("rotary_embedding_dim", width) // 2)
    x, positions = g.Neg(data(g, *shape)), g.rng.integers(0, 12, (batch, length))
    if microsoft:
        return g.RotaryEmbedding(x, g.given(pick(g, positions, [3])), *angles, **how, **MICROSOFT)
    if g.rng.random() < 0.5:
        return g.RotaryEmbedding(x, *(table[positions] for table in angles), **how)
    return g.RotaryEmbedding(x, *angles, g.given(positions), **how)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("microsoft", [False, True])
def test_rotary_embedding(microsoft, isa):
    for g in seeded(25, 23):
        assert "RotaryEmbedding (vector)" in check(g, rotary(g, microsoft), isa=isa)


@pytest.mark.parametrize("position", [-1, 12, 2**63 - 1])
def test_a_position_outside_the_tables_is_refused(position):
    g = Graph(23)
    y = g.RotaryEmbedding(data(g, 1, 2, 1, 4), *tables(g, 12, 2), g.given([[position]]))
    assert_refused(g, y, f"position {position} is outside")


def test_tensor_scatter():
    for g in seeded(40, 24):
        shape, axis = [pick(g, 1, 2), pick(g, 1, 4), pick(g, 0, 3, 5), 2], pick(g, 1, -2, 3)
        count, mode = g.rng.integers(0, shape[axis] + 1), pick(g, "linear", "circular")
        part = [count if i == axis % 4 else size for i, size in enumerate(shape)]
        starts = g.rng.integers(
            *((0, shape[axis] - count + 1) if mode == "linear" else (-9, 9)), shape[0]
        )
        dtype = pick(g, np.float32, np.int8, np.float64)
        cache, update = (g.given(g.random(*x, scale=9).astype(dtype)) for x in (shape, part))
        y = g.TensorScatter(cache, update, pick(g, "", g.given(starts)), axis=axis, mode=mode)
        check_by_reference(g, y)


@pytest.mark.parametrize("start", [-1, 3, 2**63 - 1])
def test_a_scatter_outside_the_cache_is_refused(start):
    g = Graph(24)
    y = g.TensorScatter(data(g, 1, 4, 2), data(g, 1, 2, 2), g.given([start]))
    assert_refused(g, y, "do not fit a cache of 4")


@pytest.mark.parametrize("isa", ISAS)
def test_causal_convolution(isa):
    for g in seeded(25, 29):
        batch, channels, taps, dilation = (
            pick(g, 1, 2),
            pick(g, 1, 3),
            pick(g, 1, 2, 4),
            pick(g, 1, 3),
        )
        outputs = g.CausalConvWithState(
            data(g, batch, channels, pick(g, 0, 1, 2, 21)),
            g.weights(channels, 1, taps),
            pick(g, "", g.random(channels)),
            pick(g, "", data(g, batch, channels, (taps - 1) * dilation)),
            outputs=2,
            dilation=dilation,
            activation=pick(g, "none", "silu", "swish"),
        )
        assert set(check_by_reference(g, *outputs, isa=isa)) <= {"CausalConvWithState (vector)"}


def linear_attention(g, batch, length, depth, width):
    queries, keys, values = pick(g, (1, 1, 0), (4, 2, 0), (5, 1, 0), (2, 2, 6))
    heads, rule = values or keys, pick(g, "linear", "gated", "delta", "gated_delta")
    decay = -np.abs(g.random(batch, length, heads * pick(g, 1, depth)))
    return g.LinearAttention(
        data(g, batch, length, queries * depth),
        g.given(g.random(batch, length, keys * depth, scale=depth**-0.5)),
        data(g, batch, length, heads * width),
        pick(g, "", data(g, batch, heads, depth, width)),
        g.given(decay) if "gated" in rule else "",
        g.Sigmoid(data(g, batch, length, pick(g, 1, heads))) if "delta" in rule else "",
        outputs=pick(g, 2, 3),
        q_num_heads=queries,
        kv_num_heads=keys,
        v_num_heads=values,
        update_rule=rule,
        **some(g, scale=0.7),
    )


@pytest.mark.parametrize("isa", ISAS)
def test_linear_attention(isa):
    for g in seeded(30, 29):
        sizes = pick(g, 1, 2), pick(g, 0, 1, 6), pick(g, 1, 5, 16), pick(g, 1, 7, 72)
        kernels = check_by_reference(g, *linear_attention(g, *sizes), isa=isa)
        assert "LinearAttention (vector)" in kernels


def grouped(g, rows, picks, groups, depth, columns):
    """Gives the node's output, and what it should be."""
    x, weights, bias = (
        g.random(rows, depth),
        g.random(groups, depth, columns),
        g.random(groups, columns),
    )
    indices = g.rng.integers(0, groups, (rows, picks), pick(g, np.int32, np.int64))
    transposed, biased = pick(g, 0, 1), pick(g, 0, 1)
    stored = np.ascontiguousarray(weights.swapaxes(1, 2)) if transposed else weights
    inputs = [
        g.given(x),
        pick(g, stored, g.given(stored)),
        g.given(indices),
        bias if biased else "",
    ]
    expected = np.einsum("mk,mskn->msn", x, weights[indices]) + bias[indices] * biased
    return g.GroupedMatMul(*inputs, transB=transposed), expected


@pytest.mark.parametrize("isa", ISAS)
def test_grouped_matmul(isa):
    for g in seeded(30, 29):
        sizes = (
            pick(g, 0, 1, 9, 110),
            pick(g, 1, 2),
            pick(g, 1, 5),
            pick(g, 0, 3, 17),
            pick(g, 1, 70),
        )
        y, expected = grouped(g, *sizes)
        for one in (session(g.model(y), isa), session(g.model(y), plain=True)):
            assert_close(one.run(g.feeds()), [expected], source=(g.model(y), g.feeds()))


@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_that_names_no_group_is_refused(index):
    g = Graph(29)
    y = g.GroupedMatMul(data(g, 1, 2), g.weights(3, 2, 4), g.given([[index]]))
    assert_refused(g, y, f"index {index} is out of range for 3 groups")


def test_any_thread_count_gives_the_same_bits():
    g = Graph(29)
    conv = g.CausalConvWithState(data(g, 2, 50, 700), g.weights(50, 1, 4), outputs=2)
    turned = g.RotaryEmbedding(data(g, 1, 9, 70, 64), *(t[None] for t in tables(g, 70, 32)))
    others = [grouped(g, 60, 2, 3, 50, 90)[0], *linear_attention(g, 3, 30, 32, 32)]
    model = g.model(*conv, turned, *others)
    first, *rest = (session(model, threads=count).run(g.feeds()) for count in (1, 2, 5))
    for other in rest:
        assert_close(other, first, 0)


def extremes(g, *shape):
    x = g.random(*shape, scale=3)
    x.flat[:3] = [np.nan, 30, -30][: x.size]
    return g.given(x)


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3, 150)])
def test_gated_units(shape):
    g = Graph(29)
    a, b = extremes(g, *shape), data(g, *shape)
    outputs = [g.SwiGLU(a, b), g.SwiGLU(a, b, alpha=0.5), g.GeGLU(a, b)]
    kernels = check_by_reference(g, *outputs, g.GeGLU(a, b, approximate="tanh"))
    assert set(kernels) <= {"Swish", "Gelu", "Mul", "Swish+Mul", "Gelu+Mul"}


def test_a_gated_unit_does_not_broadcast():
    g = Graph(29)
    assert_refused(g, g.SwiGLU(data(g, 2, 3), data(g, 1, 3)), "B has shape")


@pytest.mark.parametrize("kind", ["Gelu", "BiasGelu", "FastGelu", "FastGelu+", "QuickGelu"])
def test_gelus_join_the_product_before_them(kind):
    g = Graph()
    bias = [g.random(150)] if kind in ("BiasGelu", "FastGelu+") else []
    x = g.MatMul(extremes(g, 2, 3, 5), g.random(5, 150))
    assert len(check(g, getattr(g, kind.strip("+"))(x, *bias, **MICROSOFT))) == 1


@pytest.mark.parametrize("axis", [-1, 1])
@pytest.mark.parametrize("count", [1, 2])
def test_simplified_normalization(axis, count):
    g = Graph()
    scale = g.random(*(2, 3, 20)[axis:])
    outputs = g.SimplifiedLayerNormalization(data(g, 2, 3, 20), scale, axis=axis, outputs=2)
    assert (check(g, *outputs[:count]) == ["RMSNormalization"]) == (count == 1)


@pytest.mark.parametrize("kind", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_skip_normalizations(kind):
    for g in seeded(20):
        shape = pick(g, (2, 3, 20), (1, 1, 7), (3, 33))
        x = g.MatMul(data(g, *shape), g.weights(shape[-1], shape[-1]))
        skip = data(g, *pick(g, shape, shape, shape[-2:], (1, *shape[1:]) if shape[2:] else shape))
        count = 2 if kind == "SkipLayerNormalization" else 1
        vectors = [g.random(shape[-1]), *(pick(g, "", g.random(shape[-1])) for _ in range(count))]
        y, _, _, total = getattr(g, kind)(x, skip, *vectors, outputs=4, **MICROSOFT)
        g.nodes[-1].output[1:3] = ["", ""]
        kernels = check(g, *pick(g, [y], [y, total], [total]))
        assert kind not in kernels and (g.shapes[skip][0] != shape or "Add" not in kernels)


def test_a_skip_normalization_gives_its_statistics():
    g = Graph()
    x, skip = g.random(2, 3, 9) + 100, g.random(2, 3, 9)
    outputs = g.SkipLayerNormalization(g.given(x), skip, g.random(9), outputs=3, **MICROSOFT)
    total = x.astype(np.float64) + skip
    expected = [total.mean(-1, keepdims=True), 1 / total.std(-1, keepdims=True)]
    got = session(g.model(*outputs[1:])).run(g.feeds())
    assert_close(got, [y.astype(np.float32) for y in expected])


def embedding(g, words, segments, mask="", positions=""):
    segment_table = g.random(2, 10) if segments else ""
    weights = [g.random(30, 10), g.random(8, 10), segment_table, g.random(10), g.random(10)]
    return g.EmbedLayerNormalization(
        words, segments, *weights, mask, positions, outputs=3, **MICROSOFT
    )


def ids(g, limit, *shape):
    return lengths(g, g.rng.integers(0, limit, shape))


def test_embedding_normalization():
    for g in seeded(20):
        batch, length = pick(g, 1, 3), pick(g, 1, 6)
        segments, mask = (pick(g, "", ids(g, 2, batch, length)) for _ in range(2))
        positions = pick(g, "", ids(g, 8, pick(g, 1, batch), length))
        outputs = embedding(g, ids(g, 30, batch, length), segments, mask, positions)
        assert "LayerNormalization" in check(g, *outputs[: pick(g, 1, 2, 3)])


@pytest.mark.parametrize(
    ("words", "message"), [([-1], "id -1 is negative"), ([30], "index 30"), ([0] * 9, "index 8")]
)
def test_ids_outside_the_tables_are_refused(words, message):
    g = Graph()
    assert_refused(g, embedding(g, lengths(g, [words]), "")[0], message)


def stored_shape(shape, swaps, rotates):
    *batch, rows, columns = [*shape[:-2], *shape[:-3:-1]] if swaps else shape
    return [rows, *batch, columns] if rotates else [*batch, rows, columns]


def test_fused_matmul():
    for g in seeded(40):
        batch = pick(g, [], [2], [2, 3])
        how = some(g, alpha=0.3, transA=1, transB=1)
        how |= some(g, transBatchA=1, transBatchB=1) if batch else {}
        a = stored_shape([*batch, 4, 5], "transA" in how, "transBatchA" in how)
        b = stored_shape([*batch, 5, 6], "transB" in how, "transBatchB" in how)
        y = g.FusedMatMul(data(g, *a), pick(g, data(g, *b), g.random(*b)), **how, **MICROSOFT)
        assert any(name.startswith("MatMul") for name in check(g, y))


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", []),
        ("Tanh", []),
        ("Sigmoid", []),
        ("LeakyRelu", [0.2]),
        ("HardSigmoid", [0.3, 0.4]),
        ("Clip", [-0.2, 0.5]),
    ],
)
@pytest.mark.parametrize("residual", [False, True])
def test_fused_conv(activation, parameters, residual):
    g = Graph()
    inputs = [
        data(g, 2, 4, 7, 7),
        g.weights(6, 2, 3, 3),
        g.random(6),
        maybe(g, residual, lambda: data(g, 2, 6, 4, 4)),
    ]
    how = {"activation_params": parameters} if parameters else {}
    how |= {"group": 2, "strides": [2, 2], "pads": [1] * 4}
    kernels = check(g, g.FusedConv(*inputs, activation=activation, **how, **MICROSOFT))
    assert any(name.startswith("Conv") and activation in name for name in kernels)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", {}),
        ("Softplus", {}),
        ("Elu", {"alpha": 0.5}),
        ("Selu", {"alpha": 0.5, "gamma": 2.0}),
        ("HardSigmoid", {"alpha": 0.3, "beta": 0.4}),
    ],
)
def test_fused_gemm(activation, parameters):
    g = Graph()
    how = {f"activation_{name}": value for name, value in parameters.items()}
    how |= {"alpha": 0.5, "beta": 2.0, "transA": 1, "transB": 1, "activation": activation}
    y = g.FusedGemm(data(g, 5, 3), g.weights(7, 5), g.random(7), **how, **MICROSOFT)
    assert "FusedGemm" not in check(g, y)


def test_an_unknown_activation_is_refused():
    g = Graph()
    y = g.FusedGemm(data(g, 2, 3), g.weights(3, 4), activation="Add", **MICROSOFT)
    assert_refused(g, y, "activation 'Add' is not supported")


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_floats_agree_with_the_plain_kernels(dtype):
    g = Graph(29)
    x, vector = g.given(g.random(2, 3, 8).astype(dtype)), g.random(8).astype(dtype)
    y, _, _, total = g.SkipLayerNormalization(x, x, vector, vector, outputs=4, **MICROSOFT)
    outputs = [y, total, g.BiasGelu(x, vector, **MICROSOFT), g.SwiGLU(x, x)]
    outputs += [g.FusedMatMul(x, x, transB=1, alpha=0.1, **MICROSOFT)]
    model = g.model(*outputs, g.SimplifiedLayerNormalization(x, vector))
    assert_like_plain(session(model).run(g.feeds()), model, g.feeds(), 1e-3)

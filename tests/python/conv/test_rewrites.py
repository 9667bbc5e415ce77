"""Each rewrite fires on what exporters write, with free axes, and holds off on a near miss."""

import math

import numpy as np
import pytest

from tests.support import Graph, check, session

TEXT = ({"b": 1, "s": 1}, {"b": 3, "s": 7})
IMAGES = ({"n": 1, "h": 5, "w": 9}, {"n": 2, "h": 12, "w": 6})


def conv(g, x, channels=6, filters=6, side=3):
    return g.Conv(x, g.weights(filters, channels, side, side), pads=[side // 2] * 4)


def batch_norm(g, x, channels=6):
    scale, bias, mean, spread = (g.random(channels) for _ in range(4))
    return g.BatchNormalization(x, scale, bias, mean, spread**2 + 0.5)


def test_convolution_takes_batch_norm_residual_and_activation():
    g = Graph()
    x = g.input("n", 6, "h", "w")
    inner = g.Clip(batch_norm(g, conv(g, x)), 0.0, 6.0)
    y = g.Relu(g.Add(x, batch_norm(g, conv(g, inner))))
    expected = ["Transpose", "Conv+Mul+Add+Clip", "Conv+Mul+Add+Add+Relu", "Transpose"]
    assert check(g, y, sizes=IMAGES) == expected


def test_residual_that_is_also_the_input_is_not_overwritten():
    g = Graph()
    x = g.Sigmoid(conv(g, g.input("n", 6, "h", "w")))
    assert "Conv+Add" in check(g, g.Add(conv(g, x), x), sizes=IMAGES)


@pytest.mark.parametrize(
    "after",
    [
        lambda g, y: [g.Relu(y), y],
        lambda g, y: [g.Add(y, g.input(1, 6, 1, 1))],
        lambda g, y: [g.Mul(y, g.random(6))],
        lambda g, y: [g.Add(y, g.random(1, 1, 1, 1, 1))],
        lambda g, y: [g.Sub(g.random(6, 1, 1), y)],
        lambda g, y: [g.Div(y, np.zeros((6, 1, 1), np.float32))],
        lambda g, y: [g.Clip(y, g.input())],
    ],
    ids=["shared", "broadcast", "by column", "higher rank", "reversed", "by zero", "free limit"],
)
def test_convolution_near_misses(after):
    g = Graph()
    assert "Conv" in check(g, *after(g, conv(g, g.input(2, 6, 6, 6))))


def test_nothing_is_moved_in_front_of_an_activation_or_a_residual():
    g = Graph()
    x = g.input(2, 6, 4, 5)
    kernels = check(g, batch_norm(g, g.Relu(conv(g, x))), g.Mul(g.Add(conv(g, x), x), 2.0))
    assert {"Conv+Relu", "Conv+Add", "Mul"} <= set(kernels)


def test_channels_stay_last_through_a_network():
    g = Graph()
    x = conv(g, g.input("n", 6, "h", "w"))
    gate = g.Sigmoid(conv(g, g.ReduceMean(x, [2, 3]), side=1))
    first, second = g.Split(g.PRelu(g.Mul(x, gate), g.random(6, 1, 1)), [2, 4], axis=1, outputs=2)
    x = g.Pad(g.Concat(second, first, axis=-3), [0, 0, 1, 2, 0, 0, 0, 1], mode="reflect")
    x = g.Resize(g.MaxPool(x, kernel_shape=[2, 2]), "", [1.0, 1.0, 2.0, 1.5], mode="linear")
    x = conv(g, g.Slice(batch_norm(g, x), [1, 0], [99, -1], [1, 3]), channels=5)
    y = g.Gemm(g.ReduceMean(x, [2, 3], keepdims=0), g.weights(3, 6), transB=1)
    assert check(g, y, sizes=IMAGES).count("Transpose") == 1


def test_a_model_that_is_channels_last_needs_no_transpose():
    g = Graph()
    x = g.Transpose(g.input("n", "h", "w", 6), perm=[0, 3, 1, 2])
    assert check(g, g.Relu(g.Transpose(conv(g, x), perm=[0, 2, 3, 1])), sizes=IMAGES) == [
        "Conv+Relu"
    ]


@pytest.mark.parametrize("axes", [[0], [1], [2], [1, 3], [0, 2, 3]])
@pytest.mark.parametrize("keep", [0, 1])
def test_reductions_of_channels_last(axes, keep):
    g = Graph()
    check(g, g.ReduceMax(conv(g, g.input("n", 6, "h", "w")), axes, keepdims=keep), sizes=IMAGES)


def test_an_input_of_undeclared_rank_still_gets_the_tuned_convolution():
    g = Graph()
    assert "Conv+Relu" in check(g, g.Relu(conv(g, g.input(1, 6, 4, 4, declared=False))))


def linear(g, x, width=8, out=8):
    return g.Add(g.random(out), g.MatMul(x, g.weights(width, out)))


def test_product_fuses_although_its_shape_is_read():
    g = Graph()
    x = g.input("b", "s", 8)
    product = g.MatMul(x, g.weights(8, 8))
    y = g.Relu(g.Add(g.Add(product, g.random(8)), x))
    rows = g.Mul(g.size(product, 0), g.size(product, 1))
    assert check(g, g.Tanh(g.Reshape(y, g.Concat(rows, [-1], axis=0))), sizes=TEXT) == [
        "MatMul+Add+Add+Relu",
        "Tanh",
    ]


def test_scalar_times_vector_raises_the_rank():
    g = Graph()
    check(g, g.MatMul(g.Mul(g.input(), [2.0]), [[1.0, 2.0, 3.0]]))


def test_activation_in_another_type_is_left_alone():
    g = Graph()
    y = g.Relu(g.MatMul(g.input(2, 3, dtype=np.float64), np.eye(3)))
    assert check(g, y) == ["MatMul", "Relu"]


def erf_gelu(g, x, root=2**0.5, one=1.0):
    return g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, root)), one)), 0.5)


def tanh_gelu(g, x, cube, weight=0.044715):
    inner = g.Mul(math.sqrt(2 / math.pi), g.Add(x, g.Mul(cube, weight)))
    return g.Mul(g.Mul(x, 0.5), g.Add(1.0, g.Tanh(inner)))


def hard_swish(g, x, top=6.0):
    return g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, top)), 6.0)


@pytest.mark.parametrize(
    ("write", "fused"),
    [
        (erf_gelu, "+Gelu"),
        (lambda g, x: g.Mul(x, g.Mul(0.5, g.Add(1.0, g.Erf(g.Mul(x, 0.5**0.5))))), "+Gelu"),
        (lambda g, x: tanh_gelu(g, x, g.Pow(x, 3.0)), "+Gelu"),
        (lambda g, x: tanh_gelu(g, x, g.Mul(x, g.Mul(x, x))), "+Gelu"),
        (lambda g, x: g.Mul(x, g.Sigmoid(x)), "+Swish"),
        (lambda g, x: g.Mul(g.Sigmoid(g.Mul(x, 1.702)), x), "+Swish"),
        (lambda g, x: g.Mul(x, g.HardSigmoid(x, alpha=1 / 6)), "+HardSwish"),
        (hard_swish, "+HardSwish"),
        (lambda g, x: erf_gelu(g, x, root=1.41), ""),
        (lambda g, x: erf_gelu(g, x, one=1.001), ""),
        (lambda g, x: erf_gelu(g, x, one=[[[[1.0]]]]), ""),
        (lambda g, x: tanh_gelu(g, x, g.Pow(x, 3.0), weight=0.05), ""),
        (lambda g, x: tanh_gelu(g, x, g.Pow(x, 2.0)), ""),
        (lambda g, x: g.Mul(x, g.Sigmoid(g.Neg(x))), ""),
        (lambda g, x: g.Mul(x, g.HardSigmoid(x)), ""),
        (lambda g, x: hard_swish(g, x, top=5.0), ""),
    ],
)
def test_gated_activations(write, fused):
    g = Graph()
    kernels = check(g, write(g, linear(g, g.input("b", "s", 8))), sizes=TEXT)
    assert kernels[0] == "MatMul+Add" + fused
    assert (len(kernels) == 1) == bool(fused)


@pytest.mark.parametrize(
    ("dtype", "root", "fuses"),
    [(np.float16, 2**0.5, True), (np.float16, 1.417, False), (np.float32, 1.4140625, False)],
)
def test_a_constant_may_be_as_rough_as_its_type(dtype, root, fuses):
    g = Graph()
    x = g.MatMul(g.input(3, 40, dtype=dtype), np.eye(40, dtype=dtype))
    gate = g.Add(g.Erf(g.Div(x, np.array(root, dtype))), np.array(1, dtype))
    model = g.model(g.Mul(g.Mul(x, gate), np.array(0.5, dtype)))
    assert any("Gelu" in name for name in session(model).kernels(g.feeds())) == fuses


def layer_norm(g, x, axes=(-1,), variance_axes=None, power=2.0, weights=(8,)):
    centred = g.Sub(x, g.ReduceMean(x, axes=axes))
    variance = g.ReduceMean(g.Pow(centred, power), axes=variance_axes or axes)
    y = g.Div(centred, g.Sqrt(g.Add(variance, 1e-5)))
    return g.Add(g.Mul(y, g.random(*weights)), g.random(*weights))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, ["LayerNormalization"]),
        ({"axes": (1, 2), "weights": (4, 8)}, ["LayerNormalization"]),
        ({"weights": (4, 1)}, ["LayerNormalization", "Mul+Add"]),
        ({"axes": (1,)}, None),
        ({"variance_axes": (1, 2)}, None),
        ({"power": 4.0}, None),
    ],
)
def test_layer_norm(change, expected):
    g = Graph(opset=11)
    kernels = check(g, layer_norm(g, g.input("b", 4, 8), **change), sizes=TEXT)
    assert kernels == expected if expected else "LayerNormalization" not in kernels


def test_rms_norm():
    g = Graph()
    x = g.input("b", "s", 8)
    factor = g.Div(1.0, g.Sqrt(g.Add(g.ReduceMean(g.Mul(x, x), [-1]), 1e-6)))
    assert check(g, g.Mul(g.random(8), g.Mul(x, factor)), sizes=TEXT) == ["RMSNormalization"]


def heads(g, x, perm):
    y = linear(g, x)
    return g.Transpose(
        g.Reshape(y, g.Concat(g.size(y, 0), g.size(y, 1), [-1], [4], axis=0)), perm=perm
    )


def keys_through_rank_three(g, x):
    flat = g.Reshape(heads(g, x, [0, 2, 1, 3]), g.Concat([-1], g.size(x, 1), [4], axis=0))
    return g.Reshape(
        g.Transpose(flat, perm=[0, 2, 1]), g.Concat(g.size(x, 0), [2, 4], g.size(x, 1), axis=0)
    )


def added(g, scores, keep):
    return g.Softmax(g.Add(scores, g.Where(keep, 0.0, float(np.finfo(np.float32).min))), axis=-1)


def guarded(g, scores, keep):
    weights = g.Softmax(g.Add(g.Where(keep, 0.0, -np.inf), scores), axis=3)
    return g.Where(g.IsNaN(weights), 0.0, weights)


def attention(g, x, keep, weigh=added, keys=lambda g, x: heads(g, x, [0, 2, 3, 1])):
    scores = g.Div(g.MatMul(g.Mul(heads(g, x, [0, 2, 1, 3]), 0.7), keys(g, x)), 2.0)
    y = g.Transpose(g.MatMul(weigh(g, scores, keep), heads(g, x, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    return linear(g, g.Reshape(y, g.Shape(x)))


@pytest.mark.parametrize("mask", [("b", 1, 1, "s"), ("b", 1, "s", "s"), ("s", 1), ()])
@pytest.mark.parametrize(
    "style",
    [
        {},
        {"weigh": guarded},
        {"weigh": lambda g, scores, keep: g.Softmax(scores)},
        {"weigh": lambda g, scores, keep: g.Softmax(g.Where(keep, scores, -np.inf))},
        {"keys": keys_through_rank_three},
    ],
)
def test_attention(mask, style):
    g = Graph()
    y = attention(g, g.input("b", "s", 8), g.input(*mask, dtype=np.bool_), **style)
    kernels = [kernel for kernel in check(g, y, sizes=TEXT) if kernel != "Where"]
    assert kernels == ["MatMul+Add"] * 3 + ["Attention (fused)", "MatMul+Add"]


@pytest.mark.parametrize(
    "weigh",
    [
        lambda g, scores, keep: g.Softmax(scores, axis=2),
        lambda g, scores, keep: g.Softmax(g.Where(keep, scores, 5.0)),
        lambda g, scores, keep: g.Softmax(g.Tanh(scores)),
        lambda g, scores, keep: g.Where(g.IsNaN(p := g.Softmax(scores)), 1.0, p),
    ],
)
def test_attention_near_misses(weigh):
    g = Graph()
    y = attention(g, g.input("b", "s", 8), g.input("b", 1, 1, "s", dtype=np.bool_), weigh)
    assert "Attention (fused)" not in check(g, y, sizes=TEXT)


@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 1, 5, 4), (1, 3, 4, 6), (2, 3, 6, 7), (5, 6)],
        [(1, 1, 4), (1, 4, 1), (1, 6, 7), (2, 5, 6)],
        [(5, 4), (4, 6), (6, 7), (1,)],
    ],
)
def test_attention_broadcasts_like_its_parts(shapes):
    g = Graph()
    q, k, v, mask = (g.input(*shape) for shape in shapes)
    assert check(g, g.MatMul(g.Softmax(g.Add(g.MatMul(q, k), mask)), v)) == ["Attention (fused)"]


def test_whole_encoder():
    g = Graph(opset=13)
    ids, mask = g.input("b", "s", dtype=np.int64), g.input("b", "s", dtype=np.int64)
    places = g.Gather(g.random(20, 8), g.Slice(np.arange(20)[None], [0], g.size(ids, 1), [1]))
    x, keep = g.Add(g.Gather(g.random(5, 8), ids), places), g.Unsqueeze(g.Cast(mask, to=9), [1, 2])
    for _ in range(2):
        x = layer_norm(g, g.Add(attention(g, x, keep, guarded), x))
        x = layer_norm(g, g.Add(linear(g, erf_gelu(g, linear(g, x, out=20)), width=20), x))
    kernels = check(g, x, sizes=TEXT)
    layer = ["MatMul+Add"] * 3 + ["Attention (fused)", "MatMul+Add+Add", "LayerNormalization"]
    layer += ["MatMul+Add+Gelu", "MatMul+Add+Add", "LayerNormalization"]
    assert [k for k in kernels if k not in ("Gather", "Add", "Cast", "Where")] == layer * 2


@pytest.mark.parametrize("seed", range(12))
def test_chains_of_element_wise_nodes(seed):
    g = Graph(seed=seed)
    x = y = g.input("n", 37, (5, 19, 64)[seed % 3])
    width = g.shapes[x][0][2]
    for _ in range(2 + seed):
        shape = [(), (width,), (37, 1), ("n", 1, width), ("n", 37, width)][g.rng.integers(5)]
        other = g.input(*shape) if g.rng.integers(4) else x
        name = g.rng.choice(["Add", "Sub", "Mul", "Max", "PRelu", "Tanh", "Softsign", "Pow"])
        operands = {"Tanh": [y], "Softsign": [y], "Pow": [y, 2.0], "PRelu": [y, other]}
        y = getattr(g, name)(*operands.get(name, [y, other][:: g.rng.choice([1, -1])]))
    kernels = check(g, y, sizes=({"n": 1}, {"n": 0}, {"n": 23}))
    assert any("+" in kernel for kernel in kernels)


def test_a_chain_ends_where_a_result_is_shared_or_grows():
    g = Graph()
    shared = g.Tanh(g.input(4, 1))
    grown = g.Add(g.Neg(shared), g.input(4, 6))
    assert check(g, shared, g.Relu(grown)) == ["Tanh", "Neg", "Add+Relu"]

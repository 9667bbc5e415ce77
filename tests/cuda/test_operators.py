"""Each family of steps against the CPU's plain kernels, on seeded shapes and attributes."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.cuda.support import BFLOAT16, ON_GPU, check, count, counts_during, on_gpu, standin_only
from tests.support import Graph
from tools import native

SPECIAL = np.array([np.nan, np.inf, -np.inf, 0, 0.5, 1.5, -2.5, 1, -1, 3, 30, -30], np.float32)
UNARY = """Abs Ceil Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsNaN LeakyRelu Log Mish Neg
Reciprocal Relu Round Selu Sigmoid Sign Sin Softplus Sqrt Swish Tanh""".split()  # noqa: SIM905
BINARY = "Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul PRelu Sub".split()  # noqa: SIM905


def pick(g, *choices):
    return choices[g.rng.integers(len(choices))]


def shape(g, rank, sizes=(1, 2, 3, 4, 5, 8)):
    return [int(pick(g, *sizes)) for _ in range(rank)]


def numbers(g, dims, dtype, low=-9, high=9):
    return g.given(g.rng.integers(low, high, dims).astype(dtype))


@pytest.mark.parametrize("size", [11, 12])
def test_functions_of_one_element(size):
    g = Graph(24)
    inputs = g.given(SPECIAL[:size]), g.input(3, size)
    outputs = [getattr(g, name)(x) for name in UNARY for x in inputs]
    x = inputs[1]
    bounds = g.given(np.float32(-0.3)), g.given(np.float32(0.4))
    outputs += [g.Gelu(x, approximate="tanh"), g.Clip(inputs[0], -1.0, 2.0), g.Clip(x, *bounds)]
    check(g, *outputs, g.Clip(x, "", bounds[1]), g.Pow(x, 2.0), g.Pow(x, 3), g.Pow(2.0, x))


@pytest.mark.parametrize("seed", range(10))
def test_broadcasting(seed):
    g = Graph(seed=seed)
    dtype = [np.float32, np.int64, np.float16, np.int32, np.int8][seed % 5]
    dims = shape(g, seed % 4 + 1)
    other = [pick(g, size, 1) for size in dims][g.rng.integers(len(dims) + 1) :]
    x, y = numbers(g, dims, dtype), numbers(g, other, dtype, 1)
    outputs = [getattr(g, name)(x, y) for name in BINARY]
    outputs += [g.Where(g.Less(y, x), y, x), g.Max(y, x, g.Neg(x)), g.Abs(x), g.Sign(x)]
    if np.dtype(dtype).kind == "i":
        outputs += [g.Mod(x, y), g.Mod(x, g.Neg(y)), g.Mod(x, y, fmod=1), g.BitwiseXor(x, y)]
    else:
        outputs += [g.Mean(x, y, x), g.Sum(x)]
    check(g, *outputs, tolerance=1e-3 if dtype == np.float16 else 1e-6)


def test_casts():
    g = Graph(19)
    dtypes = [np.float32, np.float16, BFLOAT16, np.int64, np.int32, np.int8, np.uint8, np.bool_]
    values = np.array([0, 1, 2.5, 100.7, 0.3, 7, 65, 127])
    kinds = [helper.np_dtype_to_tensor_dtype(np.dtype(dtype)) for dtype in dtypes]
    inputs = [g.given(values.astype(dtype)) for dtype in dtypes]
    outputs = [g.Cast(x, to=kind) for x in inputs for kind in kinds]
    check(g, *outputs, g.CastLike(inputs[0], inputs[1]), tolerance=0)


def test_chains_become_one_kernel():
    g = Graph()
    x, bias = g.input("n", 8), g.input(8)
    y = g.Mul(g.Tanh(g.Add(x, bias)), x)
    y = g.Where(g.Greater(g.Mul(y, y), 0.1), x, bias)
    assert check(g, y, sizes=[{"n": 0}, {"n": 300}]) == ["Add+Tanh+Mul+Mul+Greater+Where"]


def test_a_chain_keeps_what_happens_between_its_links():
    g = Graph()
    x, whole = g.input(64), numbers(g, [64], np.int8, -128, 127)
    rounded = g.Cast(g.Cast(g.Mul(x, 3.0), to=TensorProto.FLOAT16), to=TensorProto.FLOAT)
    cut = g.Cast(g.Cast(g.Mul(x, 5.0), to=TensorProto.INT32), to=TensorProto.FLOAT)
    shared = g.Neg(x)
    long = x
    for _ in range(20):
        long = g.Max(long, g.input(64))
    wrapped = g.Greater(g.Add(whole, whole), whole)
    check(g, rounded, cut, wrapped, g.Add(shared, g.Abs(shared)), long, tolerance=0)


@pytest.mark.parametrize("seed", range(12))
def test_moving(seed):
    g = Graph(seed=seed)
    dtype = [np.float32, np.int64, np.float16, np.uint8][seed % 4]
    dims = shape(g, seed % 3 + 2)
    rank, axis = len(dims), int(g.rng.integers(len(dims)))
    x, size = numbers(g, dims, dtype, 0, 99), dims[axis]
    step = pick(g, 1, 2, -1)
    pads = [int(g.rng.integers(0, n)) for n in dims * 2]
    check(
        g,
        g.Transpose(x, perm=g.rng.permutation(rank).tolist()),
        g.Slice(x, [size // 2], [99 * step], [axis], [step]),
        g.Expand(g.Unsqueeze(x, [axis]), [3, *[1] * (rank + 1)]),
        g.Tile(x, shape(g, rank, (1, 2))),
        g.Concat(x, g.Slice(x, [1], [99], [axis]), x, axis=axis),
        *g.Split(x, [size // 2, size - size // 2], axis=axis, outputs=2),
        *(g.Pad(x, pads, mode=mode) for mode in ("reflect", "edge")),
        g.Pad(x, [2, -1], dtype(7), [axis]),
        g.Trilu(x, pick(g, -1, 0, 2), upper=seed % 2),
        g.Flatten(x),
        x,
        tolerance=0,
    )


def test_tiled_transposes_and_blocks():
    g = Graph()
    x, y = g.input(3, 37, 70), g.input(2, 8, 4, 6, dtype=np.float16)
    blocks = g.DepthToSpace(y, blocksize=2, mode="CRD"), g.SpaceToDepth(y, blocksize=2)
    check(g, g.Transpose(x, perm=[0, 2, 1]), g.Transpose(x, perm=[2, 0, 1]), *blocks, tolerance=0)


@pytest.mark.parametrize("seed", range(8))
def test_gathers_and_scatters(seed):
    g = Graph(seed=seed)
    dims, axis = shape(g, 3), seed % 3
    x = numbers(g, dims, pick(g, np.float32, np.float16, np.int64, np.bool_))
    index_type, size = pick(g, np.int32, np.int64), dims[axis]
    indices = numbers(g, shape(g, seed % 3, (0, 1, 3, 3, 3)), index_type, -size, size)
    each = g.given(g.rng.random(dims).argsort(axis).astype(index_type))
    rows = g.given(g.rng.permutation(dims[0])[:, None] - dims[0])
    pairs = g.given(g.rng.integers(0, dims[:2], (4, 2)))
    batched = g.given(g.rng.integers(0, dims[1], (dims[0], 3, 1)))
    outputs = g.Gather(x, indices, axis=axis), g.GatherElements(x, each, axis=axis)
    outputs += g.GatherND(x, pairs), g.GatherND(x, batched, batch_dims=1)
    check(
        g, *outputs, g.ScatterElements(x, each, x, axis=axis), g.ScatterND(x, rows, x), tolerance=0
    )


def test_tensors_that_follow_from_shapes():
    g = Graph()
    x = g.input("n", 3)
    size = g.Gather(g.Shape(x), 0)
    half = helper.make_tensor("", TensorProto.FLOAT16, [1], [1.5])
    counted = g.Range(1.0, g.Cast(size, to=TensorProto.FLOAT), 0.5), g.Range(size, 0, -1)
    filled = g.ConstantOfShape(g.Shape(x), value=half), g.ConstantOfShape(g.Shape(x))
    check(g, *counted, *filled, g.Shape(x), sizes=[{"n": 2}, {"n": 1500}], tolerance=0)


@pytest.mark.parametrize("seed", range(12))
def test_resize(seed):
    g = Graph(19, seed)
    x = g.input(2, 3, "h", 5)
    x = g.Conv(x, g.weights(4, 3, 1, 1)) if seed % 3 == 0 else x
    positions = pick(g, "half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel")
    how = {"mode": ["nearest", "linear"][seed % 2], "coordinate_transformation_mode": positions}
    how["nearest_mode"] = pick(g, "floor", "ceil", "round_prefer_floor")
    scaled = g.Resize(x, "", [1.0, 1.0, pick(g, 2.0, 0.6, 1.7), pick(g, 1.0, 3.0, 1.1)], **how)
    check(g, scaled, g.Resize(x, "", "", [9, 2], axes=[3, 2], **how), sizes=[{"h": 4}, {"h": 7}])


@pytest.mark.parametrize("seed", range(10))
def test_reductions(seed):
    g = Graph(seed=seed)
    dims = [*shape(g, seed % 3), pick(g, 1, 7, 40, 600), *shape(g, seed % 2, (3, 33))]
    axes = g.rng.permutation(len(dims))[: g.rng.integers(1, len(dims) + 1)].tolist()
    x, whole = g.input(*dims), numbers(g, dims, pick(g, np.int32, np.int64), -3, 4)
    how = {"keepdims": seed % 2}
    names = ["L1", "Max", "Mean", "Min", "Sum", "SumSquare"]
    outputs = [
        getattr(g, f"Reduce{n}")(v, axes, **how) for n in names for v in (g.Add(x, 1.0), whole)
    ]
    outputs += [g.ReduceL2(x, axes), g.ReduceLogSum(g.Exp(x), axes), g.ReduceProd(whole, axes)]
    for v in (x, whole):
        outputs += [
            g.ArgMax(v, axis=axes[0], select_last_index=seed % 2),
            g.ArgMin(v, axis=axes[0]),
        ]
        outputs += [g.CumSum(v, axes[0], exclusive=seed % 2, reverse=seed // 2 % 2)]
    check(g, *outputs, g.Softmax(x, axis=axes[0]), g.LogSoftmax(x, axis=axes[0]))


def test_reductions_of_nothing_and_of_special_values():
    g = Graph()
    empty, odd = g.input(3, 0), g.given(SPECIAL.reshape(6, 2).repeat(5, 1))
    names = ["ReduceMax", "ReduceMin", "ReduceSum"]
    outputs = [getattr(g, name)(x, [1]) for name in names for x in (empty, odd)]
    check(g, *outputs, g.Softmax(odd), g.ArgMax(odd, axis=1), g.Softmax(empty))


@pytest.mark.parametrize("width", [1, 7, 24, 384, 2500])
def test_normalisations(width):
    g = Graph(23)
    x = g.input(2, 4, width)
    scale, bias = g.random(width), g.random(width)
    check(
        g,
        g.LayerNormalization(g.Add(x, 10.0), scale, bias),
        g.LayerNormalization(x, g.random(4, width), g.random(1), axis=1),
        g.RMSNormalization(x, scale, epsilon=0.1),
        g.InstanceNormalization(x, g.random(4), g.random(4)),
        g.GroupNormalization(x, g.random(4), g.random(4), num_groups=2),
    )


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([5], [5]),
        ([5], [5, 3]),
        ([2, 3, 5], [5]),
        ([5], [2, 5, 3]),
        ([2, 3, 8], [8, 4]),
        ([3, 5], [2, 5, 7]),
        ([2, 1, 3, 5], [4, 5, 7]),
        ([2, 4, 3, 8], [2, 1, 8, 4]),
        ([3, 0], [0, 4]),
        ([0, 3], [3, 4]),
    ],
)
def test_matrix_products(a, b):
    g = Graph()
    x, w = g.input(*a), g.input(*b)
    result = (np.ones(a) @ np.ones(b)).shape
    outputs = [g.MatMul(x, w), g.MatMul(x, g.random(*b))]
    for weights in (g.input(*b), g.random(*b)):
        y = g.Add(g.Mul(g.MatMul(x, weights), g.random(*result[-1:])), g.random(*result[-1:]))
        outputs.append(g.Relu(g.Add(y, g.input(*result))))
    check(g, *outputs)


@pytest.mark.parametrize("seed", range(4))
def test_gemm(seed):
    g = Graph(20, seed)
    x, w = g.input(6, 6), g.weights(6, 6)
    y = g.Gemm(x, w, g.random(6), alpha=0.5, beta=2.0, transA=seed % 2, transB=seed // 2)
    check(g, g.Gelu(y, approximate=pick(g, "none", "tanh")), g.Gemm(x, g.input(6, 6), x))


def random_window(g, rank):
    window = {"strides": shape(g, rank, (1, 1, 2, 3)), "kernel_shape": shape(g, rank, (1, 2, 3, 3))}
    if g.rng.random() < 0.25:
        return window | {"auto_pad": pick(g, "SAME_UPPER", "SAME_LOWER", "VALID")}
    pads = [int(g.rng.integers(size)) for size in window["kernel_shape"] * 2]
    return window | {"pads": pads, "dilations": shape(g, rank, (1, 1, 2))}


def random_convolutions(seed):
    g = Graph(19, seed)
    rank, channels = [2, 1, 2, 3][seed % 4], pick(g, 2, 4, 6, 8)
    x, outputs = g.input("n", channels, *shape(g, rank, (5, 6, 7))), []
    for group, filters in ((1, pick(g, 1, 3, 8)), (2, 6), (channels, channels)):
        window = random_window(g, rank)
        weights = g.weights(filters, channels // group, *window["kernel_shape"])
        y = g.Conv(x, weights, *[g.random(filters)][: seed % 3], group=group, **window)
        y = g.Add(y, g.Conv(x, -weights / 2, group=group, **window)) if seed % 2 else y
        outputs.append(pick(g, g.Relu, g.Relu, g.Sigmoid, g.Identity)(y))
    return g, *outputs


@pytest.mark.parametrize("seed", range(16))
def test_convolutions(seed):
    check(*random_convolutions(seed), sizes=[{"n": 0}, {"n": 2}])


@pytest.mark.parametrize("dtype", [np.float32, np.float16], ids=["32", "16"])
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("size", [3, 5, 7])
def test_depthwise_strips(size, stride, dtype, monkeypatch):
    monkeypatch.setenv("STANDIN_MULTIPROCESSORS", "1")
    g = Graph(seed=size)
    x = g.given(g.random(200 if ON_GPU else 2, 32, 13, 21).astype(dtype))
    weights, bias = g.weights(32, 1, pick(g, 1, size), size).astype(dtype), g.random(32)
    window = {"pads": [1, size // 2, 0, size - 1], "strides": [1, stride], "dilations": [2, 1]}
    y = g.Conv(x, weights, bias.astype(dtype), group=32, **window)
    steps = check(g, g.Relu(y), tolerance=2e-5 if dtype == np.float32 else 2e-3, kernels="own")
    assert "Conv+Relu (depthwise strips)" in steps


@standin_only
@pytest.mark.parametrize("lack", ["STANDIN_FUSES", "STANDIN_ENGINES"])
def test_what_the_libraries_lack_is_done_by_our_kernels(lack, monkeypatch):
    monkeypatch.setenv(lack, "0")
    how = {"sizes": [{"n": 2}], "kernels": "libraries"}
    steps = [step for seed in range(8) for step in check(*random_convolutions(seed), **how)]
    assert not any("fused" in step for step in steps)
    assert any("direct" in step for step in steps) == (lack == "STANDIN_ENGINES")
    before = count("linnet_finish4")
    test_matrix_products([2, 3, 8], [8, 4])
    assert count("linnet_finish4") > before


@pytest.mark.parametrize("seed", range(12))
def test_pools_and_transposed_convolutions(seed):
    g = Graph(19, seed)
    rank, channels = seed % 3 + 1, pick(g, 3, 4)
    x, window = g.input(2, channels, *shape(g, rank, (5, 6, 7))), random_window(g, rank)
    rounding = {"ceil_mode": int("pads" in window and seed % 2)}
    weights = g.weights(channels, 2, *window["kernel_shape"])
    check(
        g,
        g.MaxPool(x, **window, **rounding),
        g.AveragePool(x, **window, **rounding, count_include_pad=seed // 2 % 2),
        g.ConvTranspose(x, weights, g.random(2), **window),
        g.GlobalMaxPool(g.MaxPool(x, **window)),
    )


ATTENTION_TOLERANCES = {np.dtype(np.float32): 2e-5, np.dtype(np.float16): 3e-3, BFLOAT16: 2e-2}


@pytest.mark.parametrize("dtype", ATTENTION_TOLERANCES, ids=str)
@pytest.mark.parametrize(
    ("queries", "keys", "depth", "width", "means"),
    [
        (70, 37, 32, 16, "tensor cores"),
        (5, 33, 40, 64, "tensor cores"),
        (17, 9, 128, 72, "tensor cores"),
        (150, 144, 16, 16, "tensor cores"),
        (3, 136, 128, 128, "tensor cores"),
        (4, 6, 7, 130, "general"),
    ],
)
def test_attention(dtype, queries, keys, depth, width, means, monkeypatch):
    monkeypatch.setenv("STANDIN_MULTIPROCESSORS", "8")
    g = Graph(23)
    shapes = (1, 2, queries, depth), (1, 1, keys, depth), (1, 1, keys, width)
    inputs = [g.given(g.random(*dims).astype(dtype)) for dims in shapes]
    seen = g.rng.random((queries, keys)) < 0.7
    seen[2] = False
    added = g.given(g.random(2, 1, keys).astype(dtype))
    outputs = g.Attention(*inputs, g.given(seen)), g.Attention(*inputs, added, scale=0.3)
    steps = check(
        g, *outputs, g.Attention(*inputs, is_causal=1), tolerance=ATTENTION_TOLERANCES[dtype]
    )
    assert steps == [f"Attention ({means})"] * 3


@pytest.mark.parametrize("heads", [2, 40] if ON_GPU else [1])
@pytest.mark.parametrize("causal", [0, 1])
def test_attention_over_many_tiles(heads, causal):
    g = Graph(23)
    inputs = [g.input(1, heads, 270, 8) for _ in "qkv"]
    assert check(g, g.Attention(*inputs, is_causal=causal)) == ["Attention (tensor cores)"]


@pytest.mark.parametrize("guarded", [False, True])
def test_written_out_attention_with_a_query_that_sees_nothing(guarded):
    g = Graph()
    q, k, v = g.input(2, 3, 8), g.input(2, 5, 8), g.input(1, 5, 8)
    mask = np.zeros((3, 5), np.float32)
    mask[0], mask[1, :2], mask[2] = -np.inf, -np.inf, np.finfo(np.float32).min
    weights = g.Softmax(g.Add(g.MatMul(q, g.Transpose(k, perm=[0, 2, 1])), g.given(mask)))
    weights = g.Where(g.IsNaN(weights), 0.0, weights) if guarded else weights
    assert check(g, g.MatMul(weights, v)) == ["Attention (tensor cores)"]


@standin_only
def test_attention_without_tensor_cores(monkeypatch):
    monkeypatch.setenv("STANDIN_PTX", "75")
    test_attention(np.dtype(np.float16), 5, 9, 32, 32, "general", monkeypatch)


@pytest.mark.parametrize("keys", [256, "free"])
def test_long_attention_of_a_fixed_shape_goes_to_cudnn(keys):
    g = Graph(23)
    q, k, v = (g.input(1, size, 32, dtype=np.float16) for size in (8, keys, keys))
    y = g.Attention(q, k, v, q_num_heads=2, kv_num_heads=2)
    steps = check(g, y, sizes=[{"free": 256}], tolerance=3e-3)
    assert steps == [f"Attention ({'cuDNN' if keys == 256 else 'tensor cores'})"]


def test_bad_indices_and_divisors_are_reported_and_the_session_goes_on():
    g = Graph()
    indices, divisors = g.input(3, dtype=np.int64), g.input(3, dtype=np.int64)
    model = g.model(g.Gather(np.arange(5.0, dtype=np.float32), indices), g.Div(indices, divisors))
    ours, good = on_gpu(model), {indices: np.array([0, -5, 4]), divisors: np.array([1, 2, -1])}
    for _ in range(3):
        with pytest.raises(native.LinnetError, match=r"Gather.*index 5 is out of range .* size 5"):
            ours.run(good | {indices: np.array([0, 5, 1])})
        with pytest.raises(native.LinnetError, match=r"Div.*divided by zero"):
            ours.run(good | {divisors: np.array([1, 0, 1])})
        assert [y.tolist() for y in ours.run(good)] == [[0, 0, 4], [0, -2, -4]]


def test_a_shape_that_is_an_input_is_read_from_the_device():
    g = Graph()
    x, sizes = g.input(12), g.input(2, dtype=np.int64)
    ours = on_gpu(g.model(g.Reshape(g.Neg(x), g.Abs(sizes))))
    for wanted in [(3, 4), (6, 2), (3, 4), (6, 2), (3, 4)]:
        feeds = g.feeds() | {sizes: np.array(wanted)}
        np.testing.assert_array_equal(ours.run(feeds)[0], -feeds[x].reshape(wanted))
    with pytest.raises(native.LinnetError, match="cannot be reshaped"):
        ours.run(feeds | {sizes: np.array([5, 5])})


def test_what_is_declined_has_a_reason_and_runs_on_the_cpu():
    g = Graph()
    x = g.input(64, 64)
    for _ in range(3):
        x = g.Tanh(g.MatMul(x, g.weights(64, 64)))
    end = g.Add(g.ArgMax(g.ReduceSum(x, [0], keepdims=0)), 1)
    y = g.Softmax(g.Slice(x, [0], end, [1]))
    with pytest.raises(native.LinnetError, match=r"Slice.*depends on computed data"):
        on_gpu(g.model(y))
    with pytest.raises(native.LinnetError, match="float64 is not supported"):
        on_gpu(g.model(g.Cast(x, to=TensorProto.DOUBLE)))
    check(g, y, devices="cuda,cpu")


@standin_only
def test_views_launch_nothing():
    g = Graph()
    x = g.Slice(g.Reshape(g.Neg(g.input(4, 8)), [8, 1, 4]), [2], [6], [0])
    ours = on_gpu(g.model(g.Abs(g.Transpose(x, perm=[1, 0, 2]))))
    assert counts_during(lambda: ours.run(g.feeds()), "cuLaunchKernelEx") == (2,)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_log_probability_near_zero_keeps_its_digits(axis):
    g = Graph()
    x = g.random(70, 70) + 25 * np.eye(70, dtype=np.float32)
    x[0, 1] = x[1, 0] = x[0, 0]
    check(g, g.LogSoftmax(g.given(x), axis=axis))


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(("size", "k"), [(1, 1), (12, 12), (700, 33), (3000, 2100)])
def test_top_k(size, k, largest):
    g = Graph(seed=size)
    x = g.random(2, size, 2)
    x[0, : min(size, 12), 0] = SPECIAL[:size] * -1
    inputs = g.given(x), g.given(x.astype(np.float16)), numbers(g, [2, size, 1], np.int32)
    outputs = [y for v in inputs for y in g.TopK(v, [k], axis=1, largest=largest, outputs=2)]
    check(g, *outputs, tolerance=0)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("name", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layers(name, gates, seed):
    g, hidden, batch = Graph(seed=seed), [5, 40][seed % 2], [1, 6, 3][seed % 3]
    direction, layout = ["forward", "reverse", "bidirectional"][seed % 3], seed // 3
    ways = 1 + (direction == "bidirectional")
    how = {"hidden_size": hidden, "direction": direction, "layout": layout}
    how |= {"GRU": {"linear_before_reset": seed % 2}, "LSTM": {"input_forget": seed // 5}}.get(
        name, {}
    )
    if seed == 4:
        how |= {"clip": 0.8, "activations": ["HardSigmoid", "Relu", "Tanh"][: max(gates - 1, 1)]}
    x = g.input(*((batch, "t", 7) if layout else ("t", batch, 7)))
    inputs = [x, *(g.random(ways, gates * hidden, n, scale=n**-0.5) for n in (7, hidden))]
    if seed:
        state = (batch, ways, hidden) if layout else (ways, batch, hidden)
        inputs += [g.random(ways, 2 * gates * hidden), numbers(g, [batch], np.int32, 0, 4)]
        inputs += [g.input(*state), g.input(*state), g.random(ways, 3 * hidden)][
            : 1 + gates // 4 * 2
        ]
    outputs = getattr(g, name)(*inputs, outputs=2 + gates // 4, **how)
    steps = check(g, *outputs, sizes=[{"t": 0}] * (not seed) + [{"t": 3}, {"t": 4}], tolerance=1e-4)
    assert steps[-1] == name


def test_a_sequence_longer_than_its_input_is_an_error():
    g = Graph()
    lengths = g.given(np.array([4], np.int32))
    y = g.RNN(g.input(3, 1, 4), g.weights(1, 4, 4), g.weights(1, 4, 4), "", lengths, hidden_size=4)
    with pytest.raises(native.LinnetError, match=r"Recurrence.*index 4 is out of range"):
        on_gpu(g.model(y)).run(g.feeds())


@pytest.mark.parametrize("linear_before_reset", [0, 1])
def test_a_gru_whose_update_gate_is_nearly_1_keeps_its_digits(linear_before_reset):
    g = Graph()
    weights = np.full((1, 6, 1), 14, np.float32), np.zeros((1, 6, 2), np.float32)
    x = g.given(np.ones((2, 1, 1), np.float32))
    check(g, g.GRU(x, *weights, hidden_size=2, linear_before_reset=linear_before_reset))

"""Every tuned step against the plain kernel, on awkward sizes, for each instruction set."""

import numpy as np
import pytest

from tests.support import ISAS, Graph, assert_like_plain, session

pytestmark = pytest.mark.parametrize("isa", ISAS)
SIZES = [1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 33, 47, 64, 65, 100, 130]


def agree(g, *outputs, isa, **sizes):
    """Also holds that the number of threads does not change one bit. Gives the kernels."""
    model, feeds = g.model(*outputs), g.feeds(**sizes)
    alone = session(model, isa, threads=1)
    got = alone.run(feeds)
    assert_like_plain(got, model, feeds, 3e-5)
    for shared, single in zip(session(model, isa, threads=3).run(feeds), got, strict=True):
        np.testing.assert_array_equal(shared, single)
    return alone.kernels(feeds)


def pick(g, options):
    return options[g.rng.integers(len(options))]


def numbers(g, low, high, count):
    return g.rng.integers(low, high + 1, count).tolist()


def weights(g, *shape):
    return g.given(g.weights(*shape)) if g.rng.random() < 0.2 else g.weights(*shape)


def epilogue(g, y, twin):
    if g.rng.random() < 0.4:
        y = g.Add(y, twin())
    return getattr(g, pick(g, ["Identity", "Relu", "Tanh", "HardSwish"]))(y)


@pytest.mark.parametrize("seed", range(60))
def test_matmul(isa, seed):
    g = Graph(seed=seed)
    m, k, n = pick(g, SIZES), pick(g, [*SIZES, 0, 500, 3300]), pick(g, [*SIZES, 300])
    left, right = pick(g, [((), ()), ((2,), ()), ((2, 1), (3,)), ((), (2,)), ((1,), (1, 1))])
    x, b = g.input(*left, m, k), g.random(*right, k, n, scale=0.1)
    y = g.Add(g.MatMul(x, g.given(b) if seed % 3 == 0 else b), g.random(n))
    assert agree(g, epilogue(g, y, lambda: g.MatMul(x, b[..., ::-1])), isa=isa)


@pytest.mark.parametrize("shapes", [((9,), (9,)), ((9,), (2, 9, 5)), ((2, 4, 9), (9,))])
def test_matmul_with_vectors(isa, shapes):
    g = Graph()
    x = g.input(*shapes[0])
    agree(g, g.MatMul(x, g.input(*shapes[1])), g.MatMul(x, g.random(*shapes[1])), isa=isa)


@pytest.mark.parametrize("seed", range(24))
def test_gemm(isa, seed):
    g = Graph(seed=seed)
    m, k, n = (pick(g, SIZES) for _ in range(3))
    flip_a, flip_b = numbers(g, 0, 1, 2)
    a, b = g.input(*((k, m) if flip_a else (m, k))), weights(g, *((n, k) if flip_b else (k, n)))
    c = weights(g, *pick(g, [(), (n,), (1, n), (m, 1), (m, n)]))
    factors = {"alpha": pick(g, [1.0, -0.5]), "beta": pick(g, [1.0, 0.0, 2.0])}
    agree(g, g.Gemm(a, b, c, transA=flip_a, transB=flip_b, **factors), isa=isa)


def window(g, rank, widest=4):
    kernel, dilations = numbers(g, 1, widest, rank), pick(g, [[1] * rank, numbers(g, 1, 3, rank)])
    size = [
        k * d + int(g.rng.integers(36 // rank**2)) for k, d in zip(kernel, dilations, strict=True)
    ]
    attributes = {"kernel_shape": kernel, "dilations": dilations, "strides": numbers(g, 1, 3, rank)}
    if g.rng.random() < 0.2:
        return size, {**attributes, "auto_pad": pick(g, ["SAME_UPPER", "SAME_LOWER", "VALID"])}
    return size, {**attributes, "pads": numbers(g, 0, 3, 2 * rank)}


@pytest.mark.parametrize("seed", range(80))
def test_convolution(isa, seed):
    g = Graph(seed=seed)
    size, attributes = window(g, pick(g, [1, 2, 2, 3]))
    group = pick(g, [1, 1, 2, 3])
    depth, filters = pick(g, [1, 3, 5, 17, 70]), group * pick(g, [1, 2, 9, 33, 70])
    x = g.input(pick(g, [1, 2]), group * depth, *size)

    def conv():
        w = weights(g, filters, depth, *attributes["kernel_shape"])
        return g.Conv(x, w, pick(g, ["", g.random(filters)]), group=group, **attributes)

    agree(g, epilogue(g, conv(), conv), isa=isa)


@pytest.mark.parametrize("seed", range(40))
def test_transposed_convolution(isa, seed):
    g = Graph(seed=seed)
    size, attributes = window(g, pick(g, [1, 2, 2, 3]))
    depth, filters = pick(g, [1, 5, 17]), pick(g, [1, 2, 9, 33])
    x, w = (
        g.input(2, depth, *(n + 6 for n in size)),
        weights(g, depth, filters, *attributes["kernel_shape"]),
    )
    extra = [seed % stride for stride in attributes["strides"]]
    y = g.ConvTranspose(x, w, pick(g, ["", g.random(filters)]), output_padding=extra, **attributes)
    kernels = agree(g, g.Relu(y), isa=isa)
    assert "ConvTranspose (sums)" in kernels or max(attributes["strides"]) == 1


@pytest.mark.parametrize("seed", range(24))
def test_transposed_depthwise(isa, seed):
    g = Graph(seed=seed)
    size, attributes = window(g, 1 + seed % 3)
    attributes["strides"][-1], channels = 2 + seed % 2, pick(g, [2, 8, 21, 48])
    x = g.input(2, channels, *(n + 6 for n in size))
    w = weights(g, channels, 1, *attributes["kernel_shape"])
    y = g.ConvTranspose(x, w, pick(g, ["", g.random(channels)]), group=channels, **attributes)
    kernels = agree(g, y, isa=isa)
    assert "ConvTranspose (sums)" in kernels
    assert "Mul" not in kernels


@pytest.mark.parametrize("seed", range(30))
def test_transposed_convolution_with_no_stride(isa, seed):
    g, axes = Graph(seed=seed), 1 + seed % 3
    kernel, dilations = numbers(g, 1, 4, axes), numbers(g, 1, 2, axes)
    group, depth, filters = pick(g, [(1, 5, 9), (3, 2, 5), (12, 1, 1), (5, 4, 4)])
    pads = numbers(g, 0, 2, 2 * axes)
    y = g.ConvTranspose(
        g.input(2, group * depth, *numbers(g, 5, 9, axes)),
        g.weights(group * depth, filters, *kernel),
        pick(g, ["", g.random(group * filters)]),
        group=group,
        dilations=dilations,
        pads=pads,
    )
    crops = any(np.array(pads) > np.tile((np.array(kernel) - 1) * dilations, 2))
    assert ("ConvTranspose (sums)" in agree(g, g.Relu(y), isa=isa)) == crops


@pytest.mark.parametrize("seed", range(40))
def test_convolution_with_few_filters(isa, seed):
    g = Graph(seed=seed)
    size, attributes = window(g, pick(g, [1, 2, 2]), widest=6)
    attributes["dilations"] = [*attributes["dilations"][:-1], 1]
    depth, filters = pick(g, [33, 64, 70]), 1 + seed % 7
    x = g.input(2, depth, *size)

    def conv():
        w = g.weights(filters, depth, *attributes["kernel_shape"])
        return g.Mul(g.Conv(x, w, g.random(filters), **attributes), 1.5)

    kernels = agree(g, epilogue(g, conv(), conv), isa=isa)
    assert filters > 1 or any("few filters" in name for name in kernels)


@pytest.mark.parametrize("seed", range(24))
def test_depthwise_blocks(isa, seed):
    """In bands or whole, as the size and the threads decide."""
    g = Graph(seed=seed)
    size, attributes = window(g, 2, widest=5)
    height, width = pick(g, [size, (size[0] + 150, size[1] + 60), (size[0] + 40, size[1] + 130)])
    depth, channels = pick(g, [3, 16, 21]), pick(g, [40, 70, 96])
    wide = g.Conv(
        g.input("n", depth, "h", "w"), g.weights(channels, depth, 1, 1), g.random(channels)
    )
    wide = getattr(g, pick(g, ["Relu", "HardSwish"]))(g.Mul(wide, g.random(channels, 1, 1)))
    w = g.weights(channels, 1, *attributes["kernel_shape"])
    y = g.Tanh(g.Mul(g.Conv(wide, w, group=channels, **attributes), 0.5))
    kernels = agree(g, y, isa=isa, n=1 + (seed % 4 == 0), h=height, w=width)
    assert sum("Conv" in name for name in kernels) == 1


@pytest.mark.parametrize("near", [{"strides": [2, 1]}, {"pads": [1, 0, 0, 0]}, {"group": 2}, {}])
def test_what_is_no_depthwise_block(isa, near):
    g = Graph()
    w = g.weights(40, 8 // near.get("group", 1), 1, 1)
    wide = g.Conv(g.input(1, 8, "h", "w"), w, **near)
    y = g.Conv(wide, g.weights(40, 1, 3, 3), group=40)
    assert "Conv (depthwise)" in agree(g, y, *([] if near else [wide]), isa=isa, h=9, w=8)


@pytest.mark.parametrize("dilation", [5, 9, 30])
def test_convolution_that_is_mostly_padding(isa, dilation):
    g = Graph()
    x, w = g.input(2, 270, 13, 14), g.weights(130, 270, 3, 3)
    agree(g, g.Conv(x, w, g.random(130), dilations=[dilation] * 2, pads=[dilation] * 4), isa=isa)


@pytest.mark.parametrize("filters", [20, 130])
@pytest.mark.parametrize(("depth", "side"), [(1700, 1), (1700, 2), (200, 4)])
def test_convolution_in_several_blocks_of_depth(isa, depth, side, filters):
    g = Graph()
    x, w = g.input(1, depth, 9, 8), g.weights(filters, depth, side, side)
    agree(g, g.Relu(g.Conv(x, w, g.random(filters), strides=[1, 2], pads=[0, 1, 0, 0])), isa=isa)


@pytest.mark.parametrize("shape", [(512, 16), (1024, 21), (512, 70), (1536, 15)])
def test_transposes_whose_rows_crowd_the_cache(isa, shape):
    g = Graph()
    x = g.input(*shape)
    agree(g, g.Transpose(x), g.Transpose(g.input(19, 512, 17), perm=[2, 1, 0]), isa=isa)


@pytest.mark.parametrize("repeats", [2, 3, 9])
def test_depthwise_with_several_filters_for_each_channel(isa, repeats):
    g = Graph()
    y = g.Conv(g.input(2, 11, 9, 8), g.weights(11 * repeats, 1, 3, 3), group=11, pads=[1] * 4)
    assert ("Conv (depthwise)" in agree(g, y, isa=isa)) == (repeats < 9)


def test_products_of_16_bit_floats(isa):
    """Small whole numbers make every sum exact, whatever its order."""
    g = Graph()

    def whole(*shape):
        return np.round(g.random(*shape)).astype(np.float16)

    x = g.Conv(g.given(whole(2, 3, 6, 7)), whole(4, 3, 3, 3), whole(4))
    y = g.Gemm(g.Flatten(g.MatMul(x, g.given(whole(5, 9)))), whole(144, 3), whole(3))
    assert agree(g, x, y, isa=isa).count("Cast") == 4  # only the inputs and outputs


@pytest.mark.parametrize("opset", [18, 21])
@pytest.mark.parametrize("size", [(2,), (5, 7), (61, 50)])
def test_group_normalisation(isa, opset, size):
    g = Graph(opset=opset)
    x, count = g.input(2, 6, *size), 3 if opset == 18 else 6
    grouped = g.GroupNormalization(g.Neg(x), g.random(count), g.random(count), num_groups=3)
    agree(g, g.Abs(grouped), g.InstanceNormalization(x, g.random(6), g.random(6)), isa=isa)


@pytest.mark.parametrize("seed", range(60))
def test_depthwise(isa, seed):
    g = Graph(seed=seed)
    size, attributes = window(g, pick(g, [1, 2, 2]), widest=8)
    if seed % 2:
        side, stride = pick(g, [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1)])
        size = numbers(g, side, 40, 2)
        attributes = {
            "kernel_shape": [side] * 2,
            "strides": [stride] * 2,
            "pads": numbers(g, 0, side, 4),
        }
        if seed % 6 == 1:
            attributes["dilations"] = [1, pick(g, [2, 3, 4])]
            size[1] += side * attributes["dilations"][1]
    channels = pick(g, [2, 7, 16, 35, 64])
    x = g.input(pick(g, [1, 2]), channels, *size)

    def conv():
        w = g.weights(channels, 1, *attributes["kernel_shape"])
        return g.Conv(x, w, pick(g, ["", g.random(channels)]), group=channels, **attributes)

    assert any("depthwise" in kernel for kernel in agree(g, epilogue(g, conv(), conv), isa=isa))


@pytest.mark.parametrize("seed", range(30))
def test_narrow_groups(isa, seed):
    g, axes = Graph(seed=seed), 1 + (seed % 5 > 0)
    members, groups = 4 << seed % 3, pick(g, [4, 5, 7, 12])
    channels, shape = members * groups, [*numbers(g, 1, 5, axes - 1), 3]
    x = g.input(pick(g, [1, 2]), channels, *numbers(g, 9, 30, axes))
    attributes = {
        "strides": numbers(g, 1, 3, axes),
        "dilations": [*numbers(g, 1, 3, axes - 1), 1],
        "pads": numbers(g, 0, 4, 2 * axes),
    }

    def conv():
        w = g.weights(channels, members, *shape)
        return g.Conv(x, w, pick(g, ["", g.random(channels)]), group=groups, **attributes)

    kernels = agree(g, epilogue(g, conv(), conv), isa=isa)
    lanes = {"avx2": 8, "avx512": 16, "wide": 16}.get(isa, 4)
    assert any("narrow groups" in kernel for kernel in kernels) == (
        members < lanes or (members == lanes and attributes["strides"][-1] <= 2)
    )


@pytest.mark.parametrize("seed", range(64))
def test_narrow_groups_of_any_shape(isa, seed):
    g, axes = Graph(seed=seed), 1 + seed % 3
    size, attributes = window(g, axes, widest=[12, 6, 3][axes - 1])
    if seed % 2:
        attributes["strides"][-1] = 1
        size[-1] += 9
    members, groups = [1, 2, 2, 3, 4, 5, 7, 8][seed // 8], pick(g, [2, 3, 5, 8, 11])
    x = g.input(pick(g, [1, 2]), members * groups, *size)

    def conv():
        w = g.weights(members * groups, members, *attributes["kernel_shape"])
        return g.Conv(x, w, pick(g, ["", g.random(len(w))]), group=groups, **attributes)

    kernels = agree(g, epilogue(g, conv(), conv), isa=isa)
    assert members > 2 or any(("depthwise", "narrow groups")[members - 1] in k for k in kernels)


@pytest.mark.parametrize("members", [1, 4])
@pytest.mark.parametrize("kernel", [[3, 3, 3], [5, 1, 1], [1, 3, 3], [4, 2, 5]])
def test_narrow_groups_in_three_axes(isa, members, kernel):
    g = Graph()
    x, w = g.input(2, 20, 6, 5, 11), g.weights(20, members, *kernel)
    same = {"group": 20 // members, "auto_pad": "SAME_UPPER"}
    padded = g.Conv(x, w, group=20 // members, pads=[6, 3, 0, 0, 0, 2], dilations=[1, 2, 1])
    agree(
        g, g.Relu(g.Add(g.Conv(x, w, g.random(20), **same), g.Conv(x, -w, **same))), padded, isa=isa
    )


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("method", "declared"), [("4x4", ("h", "w")), ("2x2", (2, 150))])
def test_winograd(isa, seed, method, declared):
    g = Graph(seed=seed)
    channels, filters = pick(g, [57, 64]), pick(g, [61, 64, 70])
    pads = numbers(g, 0, 3, 4) if method == "4x4" else [1, seed % 2, 1, 2]
    x = g.input(pick(g, [1, 2]), channels, *declared)

    def conv():
        return g.Conv(x, g.weights(filters, channels, 3, 3), g.random(filters), pads=pads)

    height, width = numbers(g, 3, 22, 2)
    kernels = agree(g, epilogue(g, conv(), conv), isa=isa, h=height, w=width)
    assert any(f"winograd {method}" in kernel for kernel in kernels)


@pytest.mark.parametrize("seed", range(40))
def test_pools(isa, seed):
    g = Graph(opset=19, seed=seed)
    size, attributes = window(g, pick(g, [1, 2, 2, 3]), widest=[4, 6][seed % 3 == 0])
    x = g.input(2, pick(g, SIZES), *size)
    largest = g.MaxPool(x, ceil_mode=seed % 2, **attributes)
    mean = g.AveragePool(x, ceil_mode=seed % 2, count_include_pad=seed // 2 % 2, **attributes)
    agree(g, largest, mean, g.GlobalAveragePool(mean), isa=isa)


@pytest.mark.parametrize("seed", range(30))
def test_rows(isa, seed):
    g = Graph(opset=23, seed=seed)
    shape = [pick(g, [1, 3, 20]), pick(g, SIZES), pick(g, [*SIZES, 1500])]
    x, axis = g.input(*shape), pick(g, [0, 1, 2, -1])
    scale, bias = g.random(*shape[axis:]), weights(g, *shape[axis:])
    norms = g.LayerNormalization(x, scale, bias, axis=axis), g.RMSNormalization(x, scale, axis=axis)
    axes = pick(g, [[0], [1], [2], [0, 1], [1, 2], [0, 2]])
    positive = g.Abs(x)
    sums = g.ReduceMean(positive, axes, keepdims=seed % 2), g.ReduceSum(positive, axes)
    agree(g, g.Softmax(g.Mul(x, 8.0), axis=axis), *norms, *sums, isa=isa)


def test_normalisation_survives_a_large_offset(isa):
    g = Graph()
    x = g.given(np.round(g.random(3, 64) * 16) + np.float32(2**16))
    agree(g, g.LayerNormalization(x, g.random(64)), isa=isa)


UNARY = (
    "Relu LeakyRelu HardSigmoid HardSwish Sigmoid Swish Tanh Gelu Erf Exp Sqrt Reciprocal Abs Neg"
)
BINARY = "Add Sub Mul Div Max Min"
EXTREMES = np.array([0, -0.0, 1e-20, -3, 0.3, 5, 80, -80, 200, -200, np.inf, np.nan], np.float32)


@pytest.mark.parametrize("count", [1, 7, 37, 40001])
def test_activations(isa, count):
    g = Graph(opset=24)
    x = g.input(count)
    outputs = [getattr(g, name)(x) for name in UNARY.split()]
    agree(g, *outputs, g.Gelu(x, approximate="tanh"), g.Clip(x, -0.5, 0.25), g.Pow(x, 2.0), isa=isa)


def test_nan_and_infinity_take_the_same_course(isa):
    g = Graph(opset=24)
    x, column = g.given(EXTREMES), g.given(EXTREMES[:, None])
    outputs = [getattr(g, name)(x) for name in UNARY.split()]
    outputs += [getattr(g, name)(x, column) for name in BINARY.split()]
    pairs = g.given(np.stack(np.broadcast_arrays(EXTREMES, -EXTREMES[:, None]), -1))
    outputs += [g.Softmax(pairs), g.MaxPool(pairs, kernel_shape=[2])]
    outputs.append(g.Relu(g.MatMul(column, np.ones((1, 3), np.float32))))
    model = g.model(*outputs)
    assert_like_plain(session(model, isa).run(g.feeds()), model, g.feeds())


@pytest.mark.parametrize("seed", range(30))
def test_broadcasting(isa, seed):
    g = Graph(seed=seed)
    shape = [pick(g, SIZES[:13]) for _ in range(seed % 4)]
    a, b = ([pick(g, [size, size, 1]) for size in shape][g.rng.integers(2) :] for _ in range(2))
    x, y = g.input(*a), weights(g, *b)
    outputs = [getattr(g, name)(g.Neg(x), y) for name in BINARY.split()]
    agree(g, *outputs, g.PRelu(g.input(*shape), y), isa=isa)


@pytest.mark.parametrize("seed", range(30))
def test_copies(isa, seed):
    g = Graph(seed=seed)
    shape = [pick(g, SIZES[: 17 - 2 * i]) for i in range(seed % 3 + 2)]
    x = g.input(*shape, dtype=pick(g, [np.float32, np.float32, np.int64, np.bool_]))
    moved = g.Transpose(x, perm=g.rng.permutation(len(shape)).tolist())
    sliced = g.Slice(moved, [1], [1000], [seed % 2], [pick(g, [1, 1, 2, -1])])
    agree(
        g, moved, g.Concat(sliced, sliced, axis=0), g.Tile(x, numbers(g, 1, 2, len(shape))), isa=isa
    )


@pytest.mark.parametrize("seed", range(40))
def test_attention(isa, seed):
    g = Graph(opset=23, seed=seed)
    queries, keys, depth, width = (pick(g, SIZES) for _ in range(4))
    heads, shared = pick(g, [(1, 1), (3, 3), (4, 2)])
    parts = [(heads, queries, depth), (shared, keys, depth), (shared, keys, width)]
    packed = {"q_num_heads": heads, "kv_num_heads": shared} if seed % 3 == 0 else {}
    operands = [g.input(2, n, h * d) if packed else g.input(2, h, n, d) for h, n, d in parts]
    mask = pick(g, [None, (queries, keys), (2, 1, 1, keys), (heads, 1, max(keys - 2, 1))])
    operands += [g.input(*mask, dtype=pick(g, [np.float32, np.bool_]))] if mask else []
    y = g.Attention(*operands, is_causal=seed % 2, **packed)
    assert "Attention (fused)" in agree(g, y, isa=isa)

"""The tuned kernels for convolution against the plain ones, on each instruction set."""

import numpy as np
import pytest

from tests.python.kernel_support import agree, epilogue, numbers, pick, weights, window
from tests.support import ISAS, Graph

pytestmark = pytest.mark.parametrize("isa", ISAS)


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


@pytest.mark.parametrize("repeats", [2, 3, 9])
def test_depthwise_with_several_filters_for_each_channel(isa, repeats):
    g = Graph()
    y = g.Conv(g.input(2, 11, 9, 8), g.weights(11 * repeats, 1, 3, 3), group=11, pads=[1] * 4)
    assert ("Conv (depthwise)" in agree(g, y, isa=isa)) == (repeats < 9)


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


@pytest.mark.parametrize(
    ("groups", "channels", "filters", "size", "method"),
    [
        (5, 24, 16, (27, 30), "4x4"),
        (3, 41, 70, (14, 15), "4x4"),
        (2, 270, 33, (8, 8), "4x4"),
        (2, 130, 75, (2, 30), "2x2"),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_winograd_in_groups(isa, seed, groups, channels, filters, size, method):
    g = Graph(seed=seed)
    x, count = g.input(1 + seed, groups * channels, *size), groups * filters

    def conv():
        w = g.weights(count, channels, 3, 3)
        y = g.Conv(x, w, g.random(count), pads=[1] * 4, group=groups)
        return g.Mul(y, g.random(count, 1, 1))

    y = g.Add(conv(), conv()) if seed else g.Concat(conv(), g.Tanh(conv()), axis=1)
    kernels = agree(g, y, isa=isa)
    assert sum(f"winograd {method}" in kernel for kernel in kernels) == 2


@pytest.mark.parametrize("seed", range(36))
def test_winograd_along_one_axis(isa, seed):
    g = Graph(seed=seed)
    taps, rank = [3, 4, 5, 7, 8, 11][seed % 6], pick(g, [1, 1, 2, 3])
    axis, dilation = pick(g, range(rank)), pick(g, [1, 1, 2, 5])
    channels, filters = pick(g, [57, 64]), pick(g, [61, 64, 70])

    def along(value, others):
        return [value if i == axis else others for i in range(rank)]

    x = g.input(pick(g, [1, 2]), channels, *along("n", pick(g, [1, 3])))
    pads = [*along(pick(g, range(taps * dilation + 9)), 0), *along(pick(g, range(9)), 0)]
    # Padding on another axis, like a short line, is left to the direct method.
    pads[0] += seed % 5 == 0

    def conv():
        w, bias = g.weights(filters, channels, *along(taps, 1)), pick(g, ["", g.random(filters)])
        return g.Conv(x, w, bias, pads=pads, dilations=along(dilation, 1))

    length = taps * dilation + pick(g, [0, 149, 150, 151, 152, 500])
    kernels = agree(g, epilogue(g, conv(), conv), isa=isa, n=length)
    assert any("winograd 1-D" in kernel for kernel in kernels)


@pytest.mark.parametrize(("taps", "dilation", "width"), [(3, 2, 1), (7, 3, 1), (5, 2, 2)])
def test_winograd_along_long_lines_that_interleave(isa, taps, dilation, width):
    g = Graph()
    x, w = g.input(2, 56, 1201 * dilation + 1, width), g.weights(56, 56, taps, 1)
    y = g.Conv(x, w, pads=[taps // 2 * dilation, 0] * 2, dilations=[dilation, 1])
    assert any("winograd 1-D" in kernel for kernel in agree(g, g.Add(y, x), isa=isa))

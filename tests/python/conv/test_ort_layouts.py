"""The nodes that ONNX Runtime's optimiser saves for its own layouts."""

import os

import numpy as np
import onnx
import pytest

from tests.ort_files import ALL, optimized
from tests.python.test_loader import refusal
from tests.support import CPU_FLAGS, Graph, assert_close, check, ort_session, session

pytestmark = pytest.mark.skipif("avx2" not in CPU_FLAGS, reason="this processor lacks avx2")
NCHWC, MICROSOFT = {"domain": "com.microsoft.nchwc"}, {"domain": "com.microsoft"}
BLOCK = 16 if "avx512f" in CPU_FLAGS else 8
COUNT = int(os.environ.get("LINNET_ORT_FILES", "32"))


class Net(Graph):
    """Layers that the optimiser puts in blocks, with widths that often leave padding."""

    def __init__(self, seed=0, opset=None):
        super().__init__(opset or (11, 13, 17, 21)[seed % 4], seed)
        self.domains["com.microsoft.nchwc"] = 1

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def conv(self, x, channels, filters, side=1, group=1):
        bias = [self.random(filters)][: self.pick(0, 1, 1)]
        weights = self.weights(filters, channels // group, side, side)
        return self.Conv(x, weights, *bias, group=group, pads=[side // 2] * 4)

    def activation(self, x):
        return self.pick(
            *(self.Relu, self.Sigmoid, self.Tanh, self.HardSigmoid, self.LeakyRelu, lambda x: x),
            lambda x: self.Clip(x, 0.0, 6.0),
            lambda x: self.Mul(x, self.Sigmoid(x)),
            lambda x: self.Mul(x, self.HardSigmoid(x, alpha=1 / 6)),
            lambda x: self.Mul(self.Mul(x, self.Add(self.Erf(self.Div(x, 2**0.5)), 1.0)), 0.5),
        )(x)

    def pool(self, x):
        window = {"kernel_shape": [3, 2], "strides": [self.pick(1, 2)] * 2, "pads": [1, 1, 1, 0]}
        if self.pick(0, 1):
            return self.MaxPool(x, **window, ceil_mode=self.pick(0, 1))
        return self.AveragePool(x, **window, count_include_pad=self.pick(0, 1))

    def resize(self, x):
        mode, positions = self.pick(
            ("nearest", "asymmetric"),
            *(("linear", name) for name in ("asymmetric", "half_pixel", "align_corners")),
        )
        settings = {"mode": mode, "coordinate_transformation_mode": positions}
        scales = np.float32([1, 1, 2, self.pick(1, 3)])
        return self.Resize(x, np.float32([]), scales, nearest_mode="floor", **settings)

    def layer(self, x, width):
        other = self.pick(8, 12, 16, 20, 24, 32, 40)
        squeezed = self.pick(self.GlobalAveragePool, self.GlobalMaxPool)
        statistics = [self.random(width) for _ in range(3)] + [1 + self.random(width) ** 2]
        return self.pick(
            lambda: (self.conv(x, width, other, self.pick(1, 3)), other),
            lambda: (self.conv(x, width, width, 3, group=width), width),
            lambda: (self.conv(self.conv(x, width, 32), 32, 64, 3, group=2), 64),
            lambda: (self.Add(self.conv(x, width, width), x), width),
            lambda: (self.Add(x, self.conv(squeezed(x), width, width)), width),
            lambda: (self.Mul(x, self.conv(squeezed(x), width, width)), width),
            lambda: (self.Mul(x, self.random(width, 1, 1)), width),
            lambda: (self.Concat(x, self.conv(x, width, other), axis=1), width + other),
            lambda: (self.BatchNormalization(x, *statistics), width),
            lambda: (self.pool(x), width),
            lambda: (self.resize(x), width),
        )()

    def whole(self):
        width, sizes = self.pick(1, 3, 8, 12, 16, 24), self.pick((2, 6, 5), ("n", "h", "w"))
        if self.pick(0, 0, 1):
            x = self.Transpose(self.input(*sizes, width), perm=[0, 3, 1, 2])
        else:
            x = self.input(sizes[0], width, *sizes[1:])
        x, width = self.conv(x, width, first := self.pick(16, 24, 32), 3), first
        for _ in range(self.pick(1, 3, 5)):
            x, width = self.layer(x, width)
            x = self.activation(x)
        return self.model(self.pick(x, x, self.Transpose(x, perm=[0, 2, 3, 1])))


def test_random_networks_in_blocks():
    seen = set()
    for seed in range(COUNT):
        g = Net(seed)
        model, feeds = g.whole(), g.feeds(n=2, h=6, w=5)
        data = optimized(model, ALL, ".onnx")
        seen |= {n.op_type for n in onnx.load_from_string(data).graph.node if "nchwc" in n.domain}
        ours = session(optimized(model) if seed % 2 else data)
        assert_close(ours.run(feeds), ort_session(data).run(None, feeds), 1e-4, (model, feeds))
    assert len(seen) == 8


def test_a_network_in_whole_blocks_takes_the_steps_of_its_original():
    g = Net()
    x = g.MaxPool(g.Relu(g.conv(g.input("n", 3, "h", "w"), 3, 32, 3)), kernel_shape=[2, 2])
    y = g.Relu(g.Add(g.conv(g.Clip(g.conv(x, 32, 32, 3, group=32), 0.0, 6.0), 32, 32), x))
    model, feeds = g.model(g.conv(g.Softmax(y, axis=1), 32, 16)), g.feeds(n=1, h=9, w=9)
    assert session(optimized(model)).kernels(feeds) == session(model).kernels(feeds)


def test_a_sum_that_broadcasts_blocks_adds_no_step():
    g = Net()
    x = g.conv(g.input("n", 3, "h", "w"), 3, 32, 3)
    y = g.conv(g.Add(x, g.GlobalAveragePool(x)), 32, 16)
    model, feeds = g.model(y), g.feeds(n=2, h=4, w=3)
    data = optimized(model)
    assert b"Reshape" in data
    assert session(data).kernels(feeds) == session(model).kernels(feeds)


def test_blocks_in_a_subgraph():
    g = Net(opset=17)
    x, flag = g.input(1, 16, 5, 5), g.given(True)
    branches = {}
    for seed, name in enumerate(["then_branch", "else_branch"]):
        inner = Net(seed, 17)
        branch = inner.model(inner.Relu(inner.conv(x, 16, 20, 3))).graph
        branches[name] = onnx.compose.add_prefix_graph(branch, name)
        branches[name].node[0].input[0] = x
    model, feeds = g.model(g.If(flag, **branches)), g.feeds()
    data = optimized(model)
    assert b"ReorderOutput" in data
    assert_close(
        session(data).run(feeds), ort_session(model).run(None, feeds), 1e-4, (model, feeds)
    )


@pytest.mark.parametrize(
    "build",
    [
        lambda g, x: g.ReorderInput(g.input("n", 20, 3, 2), **NCHWC),
        lambda g, x: g.ReorderInput(g.input(2, 3, 2, 12), channels_last=1, **NCHWC),
        lambda g, x: g.ReorderOutput(x, channels=29, **NCHWC),
        lambda g, x: g.ReorderOutput(x, channels=32, channels_last=1, **NCHWC),
        # This bias keeps sums from cancelling. rounding.py cannot vary weights that lie in blocks.
        lambda g, x: g.Conv(
            x, g.weights(32, 32, 1, 1), np.float32([9, -9] * 16), x, activation="Relu", **NCHWC
        ),
        lambda g, x: g.MaxPool(x, kernel_shape=[2, 2], **NCHWC),
        lambda g, x: g.Upsample(x, scales=[1, 1, 2, 3], **NCHWC),
        lambda g, x: g.Softmax(g.GlobalAveragePool(x, **NCHWC), axis=1),
        lambda g, x: g.Add(g.ReorderInput(x, **NCHWC), x),
        lambda g, x: g.Concat(*[g.ReorderInput(x, **NCHWC)] * 2, axis=2),
        lambda g, x: g.Reshape(g.ReorderInput(x, **NCHWC), [0, -1, 0, 0, BLOCK]),
    ],
)
def test_blocks_that_other_nodes_make_or_see(build):
    g = Net(opset=17)
    check(g, build(g, g.input("n", 32, 3, 4)), sizes=[{"n": 2}])


def in_blocks(weights, block):
    """OIHW as OIHWBiBo, or as OIHWBo if it has fewer channels than a block."""
    filters, channels = weights.shape[:2]
    inner = block if channels >= block else 1
    split = weights.reshape(filters // block, block, channels // inner, inner, -1)
    return split.transpose(0, 2, 4, 3, 1).reshape(weights.shape)


@pytest.mark.parametrize(
    ("block", "channels", "filters", "kept", "reorders"),
    [(8, 16, 24, 24, True), (8, 8, 16, 16, True), (16, 16, 32, 20, True), (16, 12, 16, 16, False)],
)
def test_a_file_that_shows_its_block_runs_on_any_processor(
    block, channels, filters, kept, reorders
):
    blocked, plain = Net(opset=17), Net(opset=17)
    weights = plain.weights(filters, channels, 3, 3)
    original = plain.model(plain.Conv(plain.input(1, channels, 5, 5), weights[:kept]))
    x = blocked.input(1, channels, 5, 5)
    x = blocked.ReorderInput(x, **NCHWC) if reorders else x
    y = blocked.Conv(x, in_blocks(weights, block), **NCHWC)
    model, feeds = blocked.model(blocked.ReorderOutput(y, channels=kept, **NCHWC)), plain.feeds()
    expected = ort_session(original).run(None, feeds)
    assert_close(session(model).run(feeds), expected, source=(original, feeds))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g.Conv(x, g.weights(12, 32, 1, 1), **NCHWC), "no size of block"),
        (lambda g, x: g.Conv(x, g.weights(16, 32, 1, 1), group=0, **NCHWC), "no size of block"),
        (lambda g, x: g.ReorderOutput(x, **NCHWC), "no size of block"),
        (lambda g, x: g.Conv(x, g.input(16, 32, 1, 1), **NCHWC), "com.microsoft.nchwc.Conv"),
        (lambda g, x: g.Upsample(x, scales=[1, 2, 2, 2], **NCHWC), "four scales"),
        (lambda g, x: g.ReorderInput(x, order=1, **NCHWC), "attribute 'order'"),
        (lambda g, x: g.ReorderInput(x, x, **NCHWC), "com.microsoft.nchwc.ReorderInput"),
    ],
)
def test_refusals(build, message):
    g = Net(opset=17)
    assert message in refusal(g.model(build(g, g.input(1, 32, 3, 4))))


# ---- Channels last ----


def byte_image(g, dtype, *shape):
    """With a scale and a zero point."""
    limits = np.iinfo(dtype)
    values = g.rng.integers(limits.min, limits.max, shape).astype(dtype)
    return g.given(values), np.float32(0.25), dtype(3)


def byte_conv(g, x, channels, filters, *kernel, **attributes):
    weights = g.rng.integers(-8, 8, (filters, channels, *kernel)).astype(np.int8)
    result = np.float32(8), x[2]
    bias = g.rng.integers(-99, 99, filters).astype(np.int32)
    # Powers of two, so that no result is rounded in two ways.
    y = g.QLinearConv(*x, weights, np.float32(0.5), np.int8(0), *result, bias, **attributes)
    return y, *result


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_channels_last_operators(dtype, rank):
    g = Graph(13)
    x, window = byte_image(g, dtype, 2, *[4] * rank, 4), {"kernel_shape": [3] * rank}
    outputs = [g.NhwcMaxPool(x[0], **window, pads=[1] * 2 * rank, **MICROSOFT)]
    for last in (0, 1):
        layout = {"channels_last": last, **MICROSOFT}
        outputs += [
            byte_conv(g, x, 4, 6, *[2] * rank, **layout)[0],
            g.QLinearAveragePool(*x, *x[1:], **window, **layout),
            g.QLinearGlobalAveragePool(*x, np.float32(0.2501), x[2], **layout),
        ]
    check(g, *outputs)


@pytest.mark.parametrize("suffix", [".ort", ".onnx"])
def test_a_quantised_network_takes_the_steps_of_its_original(suffix):
    g = Graph(13)
    x, *scale = byte_conv(g, byte_image(g, np.uint8, 1, 3, 12, 12), 3, 16, 3, 3)
    x = g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]), *scale
    x = g.QLinearAdd(*byte_conv(g, x, 16, 16, 1, 1), *x, *scale, **MICROSOFT), *scale
    x = byte_conv(g, x, 1, 16, 3, 3, group=16)
    model, feeds = g.model(g.QLinearGlobalAveragePool(*x, *scale, **MICROSOFT)), g.feeds()
    data = optimized(model, ALL, suffix)
    assert b"NhwcMaxPool" in data
    assert_close(session(data).run(feeds), ort_session(data).run(None, feeds))
    assert session(data).kernels(feeds) == session(model).kernels(feeds)


def test_arm_s_channels_last_convolution():
    """ONNX Runtime has no kernel for it here, so it runs FusedConv between Transposes."""
    last, first = Graph(13), Graph(13)
    weights, settings = last.weights(5, 3, 2, 2), {"activation": "Relu", **MICROSOFT}
    y = last.NhwcFusedConv(last.input(1, 4, 6, 3), weights, "", last.input(1, 3, 5, 5), **settings)
    x, z = (first.Transpose(first.input(*s), perm=[0, 3, 1, 2]) for s, _ in last.shapes.values())
    usual = first.FusedConv(x, weights, "", z, **settings)
    original, feeds = first.model(first.Transpose(usual, perm=[0, 2, 3, 1])), last.feeds()
    expected = ort_session(original).run(None, feeds)
    assert_close(session(last.model(y)).run(feeds), expected, source=(original, feeds))

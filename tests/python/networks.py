"""Seeded random networks, written as exporters write them, so that the rewrites and tuned kernels
meet one another. Images are [n, channels, h, w] and tokens [n, s, width], with free sizes."""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper

from tests.support import Graph

MICROSOFT = {"domain": "com.microsoft"}
LOWEST = float(np.finfo(np.float32).min)
STEPS = {4: [], 3: []}


class Value(NamedTuple):
    name: str
    rank: int
    width: int  # an image's channels
    place: str  # values of one place have the same free sizes


def step(*ranks):
    def register(function):
        for rank in ranks:
            STEPS[rank].append(function)
        return function

    return register


class Network(Graph):
    def __init__(self, seed):
        super().__init__(opset=23, seed=seed)
        rank, width = self.pick(3, 4), self.pick(1, 4, 6, 8, 16, 20)
        shape = ("n", width, "h", "w") if rank == 4 else ("n", "s", width)
        self.values = [Value(self.input(*shape), rank, width, "input") for _ in range(2)]
        for _ in range(self.pick(1, 2, 4, 7)):
            x = self.pick(*self.values[-2:])
            y = self.pick(*STEPS[x.rank])(self, x)
            self.values.append(x._replace(name=y) if isinstance(y, str) else y)
        shown = self.pick(*self.values[2:]).name
        extra = self.pick([], [shown], [self.Shape(shown)])
        self.whole = self.model(*dict.fromkeys([self.values[-1].name, *extra]))

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def partner(self, x):
        return self.pick(x, *(v for v in self.values if v[1:] == x[1:])).name

    def learnt(self, *shape):
        """Weights, which now and then are an input."""
        weights = self.weights(*shape)
        return self.given(weights) if self.rng.random() < 0.1 else weights

    def per_channel(self, x):
        return self.random(x.width, *[1, 1] * (x.rank == 4))

    def shape(self, *sizes):
        return self.Concat(*(s if isinstance(s, str) else [s] for s in sizes), axis=0)

    def linear(self, x, width, out):
        y = self.MatMul(x, self.learnt(width, out))
        return self.Add(y, self.random(out)) if self.pick(0, 1) else y

    def moved(self, x, name, width=None, rank=None):
        return Value(name, rank or x.rank, width or x.width, name)


@step(3, 4, 3, 4)
def activation(g, x):
    x = x.name
    return g.pick(
        *(lambda name=name: getattr(g, name)(x) for name in ("Relu", "Sigmoid", "Tanh", "Gelu")),
        *(lambda name=name: getattr(g, name)(x) for name in ("HardSwish", "LeakyRelu", "Softplus")),
        lambda: g.Clip(x, 0.0, 6.0),
        lambda: g.Mul(x, g.Sigmoid(x)),
        lambda: g.Mul(x, g.HardSigmoid(x, alpha=1 / 6)),
        lambda: g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, 6.0)), 6.0),
        lambda: g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0)), 0.5),
        lambda: g.Gelu(x, approximate="tanh"),
        lambda: g.Where(g.IsNaN(x), 0.0, x),
    )()


@step(3, 4, 3, 4)
def arithmetic(g, x):
    other = g.pick(g.partner(x), g.partner(x), g.per_channel(x), 0.0, 0.5)
    if g.pick(0, 0, 1):
        other = g.Expand(g.per_channel(x), g.Shape(x.name))
    name = g.pick("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "Sum", "Mean")
    return getattr(g, name)(*[x.name, other][:: g.pick(1, -1)])


@step(3, 4)
def along_an_axis(g, x):
    axis = int(g.rng.integers(x.rank))
    name = g.pick("Softmax", "LogSoftmax", "CumSum", "ReduceMean", "ReduceSum", "ReduceMax")
    if "Reduce" in name:
        return g.Add(x.name, getattr(g, name)(g.partner(x), [axis]))
    return g.CumSum(x.name, axis) if name == "CumSum" else getattr(g, name)(x.name, axis=axis)


@step(3, 4)
def join_channels(g, x):
    axis = 1 if x.rank == 4 else -1
    both = g.Concat(x.name, g.partner(x), axis=axis)
    return g.pick(
        lambda: x._replace(name=both, width=2 * x.width),
        lambda: g.Slice(both, [1], [1 + x.width], [axis]),
        lambda: g.Add(*g.Split(both, axis=axis, num_outputs=2, outputs=2)),
    )()


@step(3, 4)
def cut_and_join(g, x):
    """Slices may leave nothing, and a join may be given nothing."""
    axis = g.pick(0, x.rank - 2)
    start, end = g.pick([0], [1], [-1], [3]), g.pick([-1], [2], [99], g.size(x.name, 0))
    cut = g.Slice(x.name, start, end, [axis], [g.pick(1, 1, 2)])
    return g.moved(x, g.pick(cut, g.Concat(cut, x.name, axis=axis)))


@step(3, 4)
def flatten_and_restore(g, x):
    keeps_zeros = g.pick(0, 0, 1)
    flat = g.Flatten(x.name, axis=g.pick(1, 2))
    return g.Reshape(g.Tanh(flat), g.Shape(g.partner(x)), allowzero=keeps_zeros)


@step(3, 4)
def loop_over_items(g, x):
    port = helper.make_tensor_value_info
    tag = f"loop{len(g.nodes)}"
    nodes = [
        helper.make_node("Gather", [x.name, f"{tag}i"], [f"{tag}item"]),
        helper.make_node("Tanh", [f"{tag}item"], [f"{tag}y"]),
    ]
    counters = [port(f"{tag}i", TensorProto.INT64, []), port(f"{tag}c", TensorProto.BOOL, [])]
    results = [counters[1], port(f"{tag}y", TensorProto.FLOAT, None)]
    body = helper.make_graph(nodes, "body", counters, results)
    return g.Add(g.Loop(g.Gather(g.Shape(x.name), 0), "", body=body), x.name)


@step(4, 4, 4)
def convolution(g, x):
    groups = g.pick(1, 1, 1, x.width, max(x.width // 2, 1))
    filters = g.pick(2, 16, 24) if groups == 1 else x.width * g.pick(1, 1, 2)
    side, stride, dilation = g.pick(1, 3, 3, 3, 5), g.pick(1, 1, 1, 2), g.pick(1, 1, 1, 2)
    pads, source = [side // 2 * dilation] * 4, x.name
    if g.pick(0, 0, 0, 1):
        source, pads = g.Pad(source, [0, 0, *pads[:2]] * 2), [0] * 4
    weights = g.learnt(filters, x.width // groups, side, side)
    settings = {"pads": pads, "strides": [stride] * 2, "dilations": [dilation] * 2}
    y = g.Conv(source, weights, g.pick("", g.random(filters)), group=groups, **settings)
    return x._replace(name=y, width=filters) if stride == 1 else g.moved(x, y, filters)


@step(4)
def residual_block(g, x):
    wide = g.Relu(g.Conv(x.name, g.learnt(32, x.width, 1, 1)))
    groups = g.pick(1, 32)
    wide = g.Relu(g.Conv(wide, g.learnt(32, 32 // groups, 3, 3), group=groups, pads=[1] * 4))
    return g.Add(g.Conv(wide, g.learnt(x.width, 32, 1, 1)), x.name)


@step(4)
def transposed_convolution(g, x):
    groups, side, stride = g.pick(1, x.width), g.pick(2, 3), g.pick(1, 2)
    filters = g.pick(1, 2)
    weights, bias = g.learnt(x.width, filters, side, side), g.random(groups * filters)
    y = g.ConvTranspose(x.name, weights, bias, group=groups, strides=[stride] * 2)
    return g.moved(x, y, groups * filters)


@step(4)
def pool(g, x):
    side, stride = g.pick(2, 3, 5), g.pick(1, 2)
    settings = {"kernel_shape": [side] * 2, "strides": [stride] * 2, "pads": [side // 2] * 4}
    if g.pick(0, 1):
        return g.moved(x, g.MaxPool(x.name, **settings))
    return g.moved(x, g.AveragePool(x.name, count_include_pad=g.pick(0, 1), **settings))


@step(4)
def squeeze_and_excite(g, x):
    pooled = getattr(g, g.pick("GlobalAveragePool", "GlobalMaxPool"))(x.name)
    return g.Mul(x.name, g.Sigmoid(g.Conv(pooled, g.learnt(x.width, x.width, 1, 1))))


@step(4)
def image_norm(g, x):
    scale, bias, groups = g.random(x.width), g.random(x.width), max(x.width // 2, 1)
    kind = g.pick("batch", "instance", "group", "reshaped")
    if kind == "batch":
        return g.BatchNormalization(x.name, scale, bias, g.random(x.width), 1 + abs(scale))
    if kind == "instance":
        return g.InstanceNormalization(x.name, scale, bias, epsilon=0.01)
    if kind == "group":
        return g.GroupNormalization(x.name, scale, bias, num_groups=groups, epsilon=0.01)
    ones, grouped = np.ones(groups, np.float32), g.Reshape(x.name, [0, groups, -1])
    y = g.Reshape(g.InstanceNormalization(grouped, ones, 0 * ones, epsilon=0.01), g.Shape(x.name))
    return g.Add(g.Mul(y, g.per_channel(x)), g.per_channel(x))


@step(4)
def resize(g, x):
    scales = np.float32([1, 1, g.pick(2, 1 / 3, 1.5), g.pick(2, 0.5, 1)])
    return g.moved(x, g.Resize(x.name, "", scales, mode=g.pick("nearest", "linear", "cubic")))


@step(4)
def as_tokens(g, x):
    """Runs a step of a transformer over the pixels, and perhaps makes an image of them again."""
    n, h, w = (g.size(x.name, axis) for axis in (0, 2, 3))
    flat = g.Reshape(x.name, g.shape(n, x.width, g.pick(-1, g.Mul(h, w))))
    tokens = g.moved(x, g.Transpose(flat, perm=[0, 2, 1]), rank=3)
    if g.pick(0, 1):
        return tokens
    y = g.Transpose(g.pick(token_norm, activation)(g, tokens), perm=[0, 2, 1])
    return g.Reshape(y, g.shape(n, x.width, h, w))


@step(3, 3)
def product(g, x):
    out, kind = g.pick(x.width, 3, 40, 70), g.pick("matmul", "matmul", "gemm", "einsum")
    if kind == "matmul":
        return x._replace(name=g.linear(x.name, x.width, out), width=out)
    if kind == "einsum":
        y = g.Einsum(x.name, g.learnt(out, x.width), equation="bsd,od->bso")
        return x._replace(name=y, width=out)
    rows = g.Gemm(g.Reshape(x.name, [-1, x.width]), g.learnt(x.width, out), g.random(out), beta=0.5)
    return g.moved(x, g.Reshape(rows, g.shape(g.size(x.name, 0), g.size(x.name, 1), out)), out)


@step(3)
def token_norm(g, x):
    scale, bias, kind = g.random(x.width), g.random(x.width), g.pick("layer", "rms", "op", "skip")
    if kind == "op":
        return g.LayerNormalization(x.name, scale, bias, epsilon=0.01)
    if kind == "skip":
        operands = x.name, g.partner(x), scale, bias, g.random(x.width)
        return g.SkipLayerNormalization(*operands, epsilon=0.01, **MICROSOFT)
    centred = g.Sub(x.name, g.ReduceMean(x.name, [-1])) if kind == "layer" else x.name
    spread = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), [-1]), 0.01))
    return g.Add(g.Mul(g.Div(centred, spread), scale), bias)


def heads_of(g, x, perm):
    target = g.shape(g.size(x.name, 0), g.size(x.name, 1), 2, 4)
    return g.Transpose(g.Reshape(g.linear(g.partner(x), x.width, 8), target), perm=perm)


def key_mask(g, x):
    """Hides every third key, or the keys after each query."""
    places = g.Range(0, g.Gather(g.Shape(x.name), 1), 1)
    if g.pick(0, 1):
        return g.Less(g.Mod(places, 3), 2)
    return g.LessOrEqual(places, g.Unsqueeze(places, [1]))


@step(3, 3)
def written_attention(g, x):
    scores = g.Div(g.MatMul(heads_of(g, x, [0, 2, 1, 3]), heads_of(g, x, [0, 2, 3, 1])), 8.0)
    keep, fill = key_mask(g, x), g.pick(-np.inf, LOWEST, -1e9)
    scores = g.pick(
        lambda: scores,
        lambda: g.Where(keep, scores, fill),
        lambda: g.Where(g.Not(keep), fill, scores),
        lambda: g.Add(scores, g.Where(keep, 0.0, fill)),
    )()
    weights = g.Softmax(scores)
    if g.pick(0, 0, 1):
        weights = g.Where(g.IsNaN(weights), 0.0, weights)
    y = g.Transpose(g.MatMul(weights, heads_of(g, x, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    return x._replace(name=g.Reshape(y, g.shape(g.size(x.name, 0), g.size(x.name, 1), 8)), width=8)


@step(3)
def attention_operator(g, x):
    q, k, v = (g.linear(g.partner(x), x.width, 8) for _ in range(3))
    settings = {"q_num_heads": 2, "kv_num_heads": 2, "is_causal": g.pick(0, 1), "scale": 0.1}
    return x._replace(name=g.Attention(q, k, v, g.pick("", key_mask(g, x)), **settings), width=8)


@step(3)
def recurrence(g, x):
    name, gates = g.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1))
    weights = g.weights(1, gates * 5, x.width), g.weights(1, gates * 5, 5)
    y = getattr(g, name)(g.Transpose(x.name, perm=[1, 0, 2]), *weights, hidden_size=5)
    return x._replace(name=g.Transpose(g.Squeeze(y, [1]), perm=[1, 0, 2]), width=5)


@step(3)
def convolution_over_time(g, x):
    groups = g.pick(1, x.width)
    weights = g.learnt(x.width, x.width // groups, 3)
    y = g.Conv(g.Transpose(x.name, perm=[0, 2, 1]), weights, group=groups, pads=[1, 1])
    return g.Transpose(y, perm=[0, 2, 1])

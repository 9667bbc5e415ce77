"""Writes the small models that the tests in C load: python -m tests.models FOLDER"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from tests.support import Graph, text_model


def convolutional():
    g = Graph()
    x = g.Relu(
        g.Conv(
            g.Expand(g.input("n", 3, 1, 1), [1, 3, 16, 16]), g.weights(32, 3, 3, 3), g.random(32)
        )
    )
    y = g.BatchNormalization(
        g.Conv(x, g.weights(32, 32, 3, 3), pads=[1] * 4), *np.abs(g.random(4, 32))
    )
    y = g.HardSwish(g.Conv(g.Add(x, y), g.weights(32, 1, 3, 3), group=32, pads=[1] * 4))
    y = g.Concat(g.MaxPool(y, kernel_shape=[1, 1]), g.Conv(x, g.weights(16, 32, 1, 1)), axis=1)
    return g.model(g.Softmax(g.Gemm(g.Flatten(g.GlobalAveragePool(y)), g.weights(48, 10))))


def transformer():
    g = Graph()
    ids = g.Cast(g.Abs(g.input("n", 40)), to=TensorProto.INT64)
    x = g.LayerNormalization(g.Gather(g.weights(50, 64), ids), g.random(64), g.random(64))

    def linear(x, rows, columns):
        return g.Add(g.MatMul(x, g.weights(rows, columns)), g.random(columns))

    def heads(order):
        shape = g.Concat(g.size(x, 0), g.size(x, 1), [4, 16], axis=0)
        return g.Transpose(g.Reshape(linear(x, 64, 64), shape), perm=order)

    scores = g.Softmax(g.Div(g.MatMul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), 4.0))
    mixed = g.Reshape(
        g.Transpose(g.MatMul(scores, heads([0, 2, 1, 3])), perm=[0, 2, 1, 3]), g.Shape(x)
    )
    wide = linear(g.Add(x, mixed), 64, 256)
    return g.model(linear(g.Mul(g.Mul(wide, g.Add(g.Erf(g.Div(wide, 2**0.5)), 1.0)), 0.5), 256, 64))


def control_flow():
    return text_model("""g (float[n, 4] x) => (float[] y) <int64 three = {3}, float zero = {0}> {
        none = SequenceEmpty()
        last, all, rows = Loop(three, , x, none)
            <body = b (int64 i, bool go, float[] a, seq(float[]) s)
                => (bool on, float[] c, seq(float[]) t, float[] row) {
            on = Identity(go) sum = ReduceSum <keepdims = 0> (a) big = Greater(sum, zero)
            c = If(big) <then_branch = p () => (float[] u) { u = Neg(a) },
                         else_branch = q () => (float[] v) { v = Mul(a, x) }>
            t = SequenceInsert(s, c) row = Tanh(c) }>
        joined = ConcatFromSequence <axis = 0, new_axis = 1> (all)
        both = Add(joined, rows) places = NonZero(both) y = Cast <to = 1> (places) }""")


def nested(depth=64):
    """Subgraphs as deep as the limit allows."""
    model = text_model(
        "g (float[n, 4] x) => (float[n, 4] y0) { s = ReduceMax(x) c = Cast <to = 9> (s) }"
    )
    graph = model.graph
    for level in range(depth):
        node = graph.node.add(op_type="If", input=["c"], output=[f"y{level}"])
        other = helper.make_graph(
            [helper.make_node("Abs", ["x"], ["z"])], "g", [], [onnx.ValueInfoProto(name="z")]
        )
        node.attribute.append(helper.make_attribute("else_branch", other))
        graph = node.attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        graph.output.add(name=f"y{level + 1}")
    graph.node.add(op_type="Neg", input=["x"], output=[f"y{depth}"])
    return model


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for make in (convolutional, transformer, control_flow, nested):
        Path(sys.argv[1], f"{make.__name__}.onnx").write_bytes(make().SerializeToString())

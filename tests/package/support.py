import os
import re
import subprocess
import sys

import numpy as np
import onnx
from onnx import TensorProto, helper

import linnet
from tests.support import Graph
from tools.native import BUILD, ROOT

DIGITS = ROOT / "examples/digits.onnx"
EXAMPLE_PROVIDER = BUILD / "examples/liblinnet_example.so"
X = np.array([[1, -2], [-3, 4]], np.float32)


def rectifier():
    """Relu(x0) and x0 + 1, for any number of rows of two."""
    g = Graph()
    x = g.input("rows", 2)
    return g.model(g.Relu(x), g.Add(x, 1.0)).SerializeToString()


def model_of(nodes, inputs, outputs, constants=(), opset=24):
    ports = [onnx.ValueInfoProto(name=o) if isinstance(o, str) else o for o in outputs]
    graph = helper.make_graph(nodes, "test", inputs, ports, constants)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=11)


def identity(kind):
    """A session that gives back its input x, of an element type or a TypeProto."""
    kind = helper.make_tensor_type_proto(kind, None) if isinstance(kind, int) else kind
    x, y = (helper.make_value_info(name, kind) for name in "xy")
    return linnet.InferenceSession(model_of([helper.make_node("Identity", ["x"], ["y"])], [x], [y]))


def counter():
    """Counts to its input n in a loop."""
    port = helper.make_tensor_value_info
    state = [port("go", TensorProto.BOOL, []), port("sum", TensorProto.INT64, [])]
    after = [port("on", TensorProto.BOOL, []), port("more", TensorProto.INT64, [])]
    steps = [helper.make_node("Identity", ["go"], ["on"])]
    steps += [helper.make_node("Add", ["sum", "one"], ["more"])]
    body = helper.make_graph(steps, "body", [port("i", TensorProto.INT64, []), *state], after)
    loop = helper.make_node("Loop", ["n", "", "zero"], ["total"], body=body)
    numbers = (("zero", 0), ("one", 1))
    constants = [helper.make_tensor(name, TensorProto.INT64, [], [n]) for name, n in numbers]
    model = model_of([loop], [port("n", TensorProto.INT64, [])], ["total"], constants)
    return model.SerializeToString()


def python(*words, **options):
    """Another interpreter, which can import the package. One that hangs fails the test."""
    env = {**os.environ, "PYTHONPATH": str(BUILD / "python")}
    line = [sys.executable, *map(str, words)]
    return subprocess.run(line, capture_output=True, text=True, env=env, timeout=120, **options)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)

"""How soon a time limit is answered in long steps and loads: python -m bench.stops [NAME...]"""

import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tools import native

Case = tuple[bytes, dict[str, native.Array]]
LIMITS = (0.02, 0.15, 0.4)
MANY = 60_000_000


def numbers(*shape: int, dtype: Any = np.float32) -> native.Array:
    some = np.random.default_rng(0).random(min(int(np.prod(shape)), 1_000_003), np.float32)
    scaled = some if dtype == np.float32 else some * 100
    return np.asarray(np.resize(scaled, shape), dtype)


def model_of(nodes: list[onnx.NodeProto], feeds: dict[str, Any], fixed: dict[str, Any]) -> bytes:
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in nodes[-1].output]
    constants = [numpy_helper.from_array(np.asarray(x), name) for name, x in fixed.items()]
    graph = helper.make_graph(nodes, "g", inputs, outputs, constants)
    sets = [helper.make_opsetid("", 23), helper.make_opsetid("ai.onnx.ml", 3)]
    return bytes(helper.make_model(graph, opset_imports=sets, ir_version=10).SerializeToString())


def step(op: str, *operands: Any, outputs: int = 1, **attributes: Any) -> Case:
    """Arrays are inputs, lists are constants, and None is left out."""
    named = {f"x{i}": x for i, x in enumerate(operands)}
    feeds = {name: x for name, x in named.items() if isinstance(x, np.ndarray)}
    fixed = {name: x for name, x in named.items() if isinstance(x, list)}
    inputs = ["" if x is None else name for name, x in named.items()]
    node = helper.make_node(op, inputs, [f"y{i}" for i in range(outputs)], **attributes)
    return model_of([node], feeds, fixed), feeds


def forest() -> Case:
    """Each tree is one test and two leaves."""
    trees = np.arange(20_000)
    return step(
        "TreeEnsembleRegressor",
        numbers(200_000, 4),
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=trees.repeat(3),
        nodes_nodeids=[0, 1, 2] * trees.size,
        nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"] * trees.size,
        nodes_featureids=[0] * 3 * trees.size,
        nodes_values=[0.5] * 3 * trees.size,
        nodes_truenodeids=[1, 0, 0] * trees.size,
        nodes_falsenodeids=[2, 0, 0] * trees.size,
        target_treeids=trees,
        target_nodeids=[1] * trees.size,
        target_ids=[0] * trees.size,
        target_weights=[1.0] * trees.size,
    )


def boxes(count: int) -> native.Array:
    """None overlaps another."""
    return np.asarray(2 * np.arange(count)[None, :, None] + np.array([0, 0, 1, 1]), np.float32)


STEPS: dict[str, Callable[[], Case]] = {
    "MatMul": lambda: step("MatMul", *[numbers(5000, 5000)] * 2),
    "MatMul, wide": lambda: step("MatMul", numbers(512, 1000), numbers(1000, 100_000)),
    "MatMul, float64": lambda: step("MatMul", *[numbers(3000, 3000, dtype=np.float64)] * 2),
    "MatMulInteger": lambda: step("MatMulInteger", *[numbers(6000, 6000, dtype=np.uint8)] * 2),
    "Einsum": lambda: step("Einsum", *[numbers(3000, 3000)] * 3, equation="ij,jk,ki->"),
    "Conv": lambda: step("Conv", numbers(1, 256, 400, 400), numbers(512, 256, 3, 3)),
    "Conv, one filter": lambda: step("Conv", numbers(1, 1, 2000, 2000), numbers(1, 1, 700, 700)),
    "ConvTranspose": lambda: step(
        "ConvTranspose", numbers(1, 512, 200, 200), numbers(512, 128, 4, 4), strides=[2, 2]
    ),
    "MaxPool": lambda: step("MaxPool", numbers(1, 4, 3000, 3000), kernel_shape=[1000, 1000]),
    "AveragePool": lambda: step("AveragePool", numbers(1, 4, 10**6), kernel_shape=[10**5]),
    "Attention": lambda: step("Attention", *[numbers(1, 1, 100_000, 64)] * 3),
    "LSTM": lambda: step(
        "LSTM", numbers(8000, 1, 8), numbers(1, 4096, 8), numbers(1, 4096, 1024), hidden_size=1024
    ),
    "Softmax": lambda: step("Softmax", numbers(MANY)),
    "LayerNormalization": lambda: step("LayerNormalization", numbers(60_000, 1000), numbers(1000)),
    "LRN": lambda: step("LRN", numbers(1, 2000, 100, 100), size=1001),
    "ReduceLogSumExp": lambda: step("ReduceLogSumExp", numbers(MANY)),
    "CumSum": lambda: step("CumSum", numbers(MANY), [0]),
    "Pow": lambda: step("Pow", numbers(10_000, 1), numbers(10_000)),
    "Tan": lambda: step("Tan", numbers(MANY)),
    "Transpose": lambda: step("Transpose", numbers(8000, 8000)),
    "Expand": lambda: step("Expand", numbers(3), [50_000_000, 3]),
    "Concat": lambda: step("Concat", *[numbers(MANY)] * 2, axis=0),
    "Gather": lambda: step("Gather", numbers(2, 10**6), np.zeros(150, np.int64)),
    "Resize": lambda: step(
        "Resize", numbers(1, 1, 100, 100), None, None, [1, 1, 12_000, 12_000], mode="cubic"
    ),
    "TopK": lambda: step("TopK", numbers(10**7), [10**7], outputs=2),
    "Unique": lambda: step("Unique", numbers(2 * 10**7)),
    "NonZero": lambda: step("NonZero", numbers(6000, 6000)),
    "NonMaxSuppression": lambda: step(
        "NonMaxSuppression", boxes(10**6), numbers(1, 1, 10**6), [10**6]
    ),
    "DFT": lambda: step("DFT", numbers(1, 3_000_017, 1)),
    "Det": lambda: step("Det", numbers(3000, 3000)),
    "TreeEnsembleRegressor": forest,
    "RegexFullMatch": lambda: step(
        "RegexFullMatch", np.array(["a" * 10**7], object), pattern="(a*){1000}"
    ),
    "Cast to strings": lambda: step("Cast", numbers(5 * 10**6), to=onnx.TensorProto.STRING),
}


def folded() -> bytes:
    nodes = [helper.make_node("Det", ["a"], ["d"]), helper.make_node("Add", ["x", "d"], ["y"])]
    return model_of(nodes, {"x": numbers(1)}, {"a": numbers(3000, 3000)})


def packed() -> bytes:
    """Each layer packs a matrix of its own, which it cuts from one constant."""
    nodes, fixed = [], {"w": numbers(4100, 4096)}
    for i in range(4):
        fixed |= {f"b{i}": np.array([i]), f"e{i}": np.array([i + 4096])}
        nodes.append(helper.make_node("Slice", ["w", f"b{i}", f"e{i}"], [f"w{i}"]))
        nodes.append(helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]))
    return model_of(nodes, {"x0": numbers(1, 4096)}, fixed)


def long_graph() -> bytes:
    ops = ["Tanh", "Neg"] * 100_000
    nodes = [helper.make_node(op, [f"x{i}"], [f"x{i + 1}"]) for i, op in enumerate(ops)]
    return model_of(nodes, {"x0": numbers(4)}, {})


LOADS = {"Folding": folded, "Packing": packed, "200,000 nodes": long_graph}


class Stopwatch(native.Session):
    """Notes how long after its limit the library returned, apart from the copying of arguments."""

    delay = 0.0

    def _call(self, name: str, *arguments: Any) -> None:
        start = time.perf_counter()
        try:
            super()._call(name, *arguments)
        except native.LinnetError as error:
            if error.code != native.STOPPED:
                raise
            Stopwatch.delay = time.perf_counter() - start
            raise


def worst_delay(call: Callable[[float], object]) -> str:
    delays = []
    for limit in LIMITS:
        try:
            call(limit)
        except native.LinnetError as error:
            if error.code != native.STOPPED:
                raise
            delays.append(Stopwatch.delay - limit)
    return f"{1e3 * max(delays):.0f} ms" if delays else "done first"


def step_delay(model: bytes, feeds: native.Feeds, **options: Any) -> str:
    session = Stopwatch(model, **options)
    return worst_delay(lambda limit: session.run(feeds, time_limit=limit))


def load_delay(model: bytes, **options: Any) -> str:
    return worst_delay(lambda limit: Stopwatch(model, time_limit=limit, **options))


WAYS: list[dict[str, Any]] = [{"threads": 1}, {}, {"threads": 1, "plain": True}]


def lines(names: list[str]) -> Iterator[str]:
    yield "| Longest delay of a stop in | One thread | All threads | Plain |"
    yield "| --- | --- | --- | --- |"
    for name in names or [*STEPS, *LOADS]:
        if name in STEPS:
            case = STEPS[name]()
            cells = [step_delay(*case, **way) for way in WAYS]
        else:
            model = LOADS[name]()
            cells = [load_delay(model, **way) for way in WAYS]
        yield f"| {name if name in STEPS else 'Loading: ' + name.lower()} | {' | '.join(cells)} |"


if __name__ == "__main__":
    for line in lines(sys.argv[1:]):
        print(line, flush=True)

"""Shared weights and LoRA adapters, through ONNX Runtime's C ABI."""

import re

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from tests.ort.support import OURS, THEIRS, build, needs_headers, their_folder, transcript
from tests.support import text_model

pytestmark = needs_headers
SIDE = 128
SHARED = """g (float[1, 128] x) => (float[1, 128] y) {
    p = MatMul(x, w) top = ArgMax<axis = 1, keepdims = 0>(x)
    row = Gather(w, top) y = Add(p, row) }"""
LORA = """g (float[1, 128] x, float[128, r] a, float[r, 128] b) => (float[1, 128] y)
    <float[128, 0] a = {}, float[0, 128] b = {}> {
    p = MatMul(x, w) down = MatMul(x, a) up = MatMul(down, b) y = Add(p, up) }"""


def write_files(folder):
    rng = np.random.default_rng(0)

    def whole_numbers(*shape):
        return rng.integers(-2, 3, shape).astype(np.float32)

    for name, text in {"shared": SHARED, "lora": LORA}.items():
        model = text_model(text)
        model.graph.initializer.append(numpy_helper.from_array(whole_numbers(SIDE, SIDE), "w"))
        onnx.save(model, folder / f"{name}.onnx")
    for name, (first, rank) in {"narrow": ("a", 2), "wide": ("a", 5), "stranger": ("c", 2)}.items():
        arrays = {first: whole_numbers(SIDE, rank), "b": whole_numbers(rank, SIDE)}
        adapter = onnxruntime.AdapterFormat()
        wrap = onnxruntime.OrtValue.ortvalue_from_numpy
        adapter.set_parameters({key: wrap(array) for key, array in arrays.items()})
        adapter.export_adapter(str(folder / f"{name}.onnx_adapter"))


def test_shared_weights_and_adapters(tmp_path):
    write_files(tmp_path)
    client = build("sharing_client.c", tmp_path / "client", THEIRS)
    expected = transcript(their_folder(tmp_path), client, cwd=tmp_path)
    assert len({line for line in expected if line.startswith("both")}) == 2
    said = transcript(OURS, client, "log", cwd=tmp_path)
    assert [line for line in said if not line.startswith("log")] == expected

    # Each way makes three sessions with one weight, and then one with another. A weight that is
    # given is held only in its packed form, and the model's own as a table too.
    held = [int(re.search(r"(\d+) bytes", line)[1]) for line in said if line.startswith("log")]
    table, packed = SIDE * SIDE * 4, held[0]
    assert table <= packed < 1.03 * table  # paired products keep a few numbers for each column
    given = [packed] * 3 + [2 * packed]
    assert held == given * 2 + [table + size for size in given]

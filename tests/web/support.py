import json
import shutil
import subprocess

import numpy as np
import onnx
import pytest

from tests.support import Graph
from tools import web

DIGITS = web.ROOT / "examples/digits.onnx"
# The system's may be too old for relaxed SIMD, and Emscripten's is not.
NODES = {
    "fixed": shutil.which("node"),
    "relaxed": shutil.which("node", path=web.environment_for("emscripten")["PATH"]),
}
PRELUDE = """import assert from "node:assert/strict";
import fs from "node:fs";
const { env, InferenceSession, LinnetError, runtimeInfo, Tensor } = await import(%s);
const given = %s;
const fails = (work, code, message) => assert.rejects(async () => work(), { code, message });
const floats = (...items) => new Tensor(Float32Array.from(items));
const memory = async () => (await runtimeInfo()).memoryBytes;
"""
either_thread = pytest.mark.parametrize("proxy", [False, True], ids=["direct", "proxy"])


def node(script, folder, given=None, package=web.PACKAGE, **flags):
    """Runs it in `folder` with these `env.wasm` flags. It must end by itself, and quietly."""
    source = PRELUDE % (json.dumps(str(package / "index.js")), json.dumps(given, default=str))
    (folder / "test.mjs").write_text(
        f"{source}Object.assign(env.wasm, {json.dumps(flags)});{script}"
    )
    line = [NODES["fixed"] or NODES["relaxed"], "--expose-gc", "test.mjs"]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True, timeout=240)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return json.loads(done.stdout or "null")


def save(g, path, **outputs):
    for name, value in outputs.items():
        g.nodes.append(onnx.helper.make_node("Identity", [value], [name]))
    onnx.save(onnx.shape_inference.infer_shapes(g.model(*outputs)), path)


def save_with_external_data(folder, location="w #1%.bin"):
    """y = x0 times a matrix, whose first row it gives."""
    g = Graph()
    weights = g.weights(300, 300)
    save(g, folder / "m.onnx", y=g.MatMul(g.input(300), weights))
    model = onnx.load(folder / "m.onnx")
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location=location)
    return weights[0].astype(np.float64).tolist()

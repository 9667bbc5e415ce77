"""Writes this folder's files with a build of an earlier commit. Today's code must not remake them.

python -m tests.stored.make BUILD, where BUILD is that commit's build folder with LINNET_PYTHON on.
"""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tests.ort.support import build
from tests.stored import FOLDER, last_device
from tests.support import text_model

# A pickle holds absolute paths. These lead to the working folder of whoever opens it.
HERE = "/proc/self/cwd/"
MODEL = "g (float[rows, 2] x) => (float[rows, 2] y) <float[2] w = {1, 2}> { y = Add(x, w) }"
SPLIT = (
    "g (float[1, 2, 1, 1] x) => (float[1, 2, 1, 1] y) <float two = {2}>"
    "{ a = Mul(x, two) b = Relu(a) c = Neg(b) y = Add(c, a) }"
)


def full_options(linnet: Any) -> Any:
    options = linnet.SessionOptions()
    options.intra_op_num_threads = 2
    options.graph_optimization_level = linnet.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode = linnet.ExecutionMode.ORT_PARALLEL
    options.add_session_config_entry("mine", "kept")
    options.add_free_dimension_override_by_name("rows", 1)
    options.add_initializer("w", linnet.OrtValue.ortvalue_from_numpy(np.float32([10, 20])))
    return options


def things(linnet: Any) -> dict[str, Any]:
    model, open_session = text_model(MODEL).SerializeToString(), linnet.InferenceSession
    (FOLDER / "add.onnx").write_bytes(model)
    Path("add.onnx").write_bytes(model)
    by_path = open_session(HERE + "add.onnx", providers=["CPUExecutionProvider"], threads=1)
    by_path.label = "kept"
    env = linnet.Environment(idle_seconds=-1, cache_folder="")
    env.register_provider(HERE + "liblinnet_example.so")
    env.share(linnet.Allocator("device", "example:0", env=env))
    arena = linnet.Allocator("host", limit=1 << 20, growth="exact", env=env)
    delegating = linnet.SessionOptions()
    delegating.set_provider_selection_policy_delegate(last_device)
    reports = [by_path.get_inputs(), by_path.get_modelmeta(), by_path.placement()]
    reports += [by_path.profile({"x": np.float32([[0, 0]])}), arena.stats(), env.devices()[-1]]
    return {
        "by_path": by_path,
        "with_options": open_session(model, full_options(linnet)),
        "by_policy": open_session(model, policy=linnet.Policy.PREFER_NPU, env=env),
        "by_name": open_session(model, devices="example:0", allocators=[arena], env=env),
        "by_function": open_session(model, policy=last_device, env=env),
        "by_delegate": open_session(model, delegating, env=env),
        "reports": [*reports, linnet.errors.NotFound("no such input")],
    }


def save_compiled_model(command: Path) -> None:
    plugin = build("plugin.c", Path("libtest.so").absolute(), "-shared", "-fPIC")
    onnx.save(text_model(SPLIT), "split.onnx")
    line = [command, "inspect", "split.onnx", "--plugin", plugin, "--device", "test,cpu", "--save"]
    subprocess.run([*line, FOLDER / "embedded_ctx.onnx", "--embed"], check=True)


def main() -> None:
    earlier = Path(sys.argv[1]).resolve()
    sys.path.insert(0, str(earlier / "python"))
    import linnet

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        shutil.copy(earlier / "examples/liblinnet_example.so", ".")
        for name, thing in things(linnet).items():
            (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(thing))
        save_compiled_model(earlier / "linnet")


if __name__ == "__main__":
    main()

"""The examples of docs/python.md and docs/command.md, each page as one program."""

import shutil
import subprocess

import numpy as np
import onnx
from onnx import numpy_helper

from tests.package.support import DIGITS, EXAMPLE_PROVIDER, blocks, python
from tests.support import assert_close, ort_session
from tools.native import BUILD


def test_the_manual_s_examples_run(tmp_path):
    shutil.copy(DIGITS, tmp_path)
    shutil.copy(EXAMPLE_PROVIDER, tmp_path)
    examples = blocks("docs/python.md", "python")
    assert len(examples) > 5
    done = python("-c", "\n".join(examples), cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("1\n")


def test_the_command_s_examples_run(tmp_path):
    shutil.copy(DIGITS, tmp_path)
    image = np.ones((1, 1, 8, 8), np.float32)
    np.save(tmp_path / "one.npy", image)
    (data_set := tmp_path / "digits-test/test_data_set_0").mkdir(parents=True)
    shutil.copy(DIGITS, data_set.with_name("model.onnx"))
    (scores,) = ort_session(DIGITS).run(None, {"image": image})
    for name, array in (("input_0.pb", image), ("output_0.pb", scores)):
        onnx.save_tensor(numpy_helper.from_array(array), data_set / name)
    steps = ["/bin/sh", "-ec", "".join(blocks("docs/command.md", "sh"))]
    done = subprocess.run(steps, cwd=tmp_path, env={"PATH": BUILD}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert_close([np.load(tmp_path / "results/probabilities.npy")], [scores])
    assert "1 passed" in done.stdout and "agree with the plain kernels" in done.stdout

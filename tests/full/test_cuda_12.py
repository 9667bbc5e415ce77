"""The provider builds with CUDA 12, for machines whose driver is older than 580."""

import os
import subprocess

import pytest

from tests.cuda.support import STANDIN
from tools import native

TOOLKIT = native.ROOT / ".cache/cuda-12"


@pytest.mark.skipif(
    not (TOOLKIT.exists() and (STANDIN / "libcuda.so.1").exists()),
    reason="it needs CUDA 12 in .cache/cuda-12, which takes micromamba, and the stand-ins",
)
def test_it_builds_and_runs_on_a_driver_of_that_version(tmp_path):
    headers = TOOLKIT / "targets/x86_64-linux/include"
    settings = {
        "WERROR": "ON",
        "NVCC": TOOLKIT / "bin/nvcc",
        "cuda_FOLDER": headers,
        "cublasLt_FOLDER": headers,
    }
    words = [f"-DLINNET_{name}={value}" for name, value in settings.items()]
    subprocess.run(["cmake", "-S", native.ROOT, "-B", tmp_path, *words], check=True)
    subprocess.run(["cmake", "--build", tmp_path, "-j2", "--target", "linnet_cuda"], check=True)
    check = native.ROOT / "build/linnet", "check", native.ROOT / "examples/digits.onnx", "--layers"
    provider = "--provider", tmp_path / "providers/liblinnet_cuda.so"
    env = os.environ | {"LD_LIBRARY_PATH": str(STANDIN), "STANDIN_VERSION": "12000"}
    subprocess.run([*check, "--device", "cuda", *provider], env=env, check=True)
    # The build for CUDA 13 refuses that driver.
    assert subprocess.run([*check, "--device", "cuda"], env=env, check=False).returncode

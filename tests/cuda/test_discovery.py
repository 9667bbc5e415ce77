"""The command, where the driver or a library is missing, old or in an unusual place."""

import json
import re
import shutil
import subprocess

import pytest

from tests.cuda.support import PROVIDER, STANDIN, STANDIN_FILES, standin_only, toolkit_library
from tests.support import command
from tools import native

pytestmark = standin_only
DIGITS = native.ROOT / "examples/digits.onnx"
RUN = ("run", DIGITS, "--random-inputs")
LIBRARIES = "--option=cuda.kernels=libraries"


def linnet(*words, libraries=STANDIN, code=0, **setting):
    setting = {"LD_LIBRARY_PATH": str(libraries), "STANDIN_CHECK_EXIT": "1"} | setting
    done = command(*words, env=setting)
    assert done.returncode == code, done.stderr
    return done.stdout + done.stderr


def copied(folder, *names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        shutil.copy(STANDIN / name, folder)
    return folder


def test_listing():
    listing = json.loads(linnet("devices", "--json", STANDIN_DEVICES="2"))
    first, second = [device for device in listing["devices"] if device["provider"] == "cuda"]
    assert (first["name"], first["kind"], first["discrete"]) == ("cuda:0", "GPU", True)
    assert (second["model"], second["metadata"]["compute_capability"]) == ("Stand-in 1", "9.0")


def test_the_registry_is_listed_without_a_driver(tmp_path):
    rows = json.loads(linnet("devices", "--kernels", "cuda", "--json", libraries=tmp_path))
    kernels, own = {}, "tensor cores"
    for row in rows["kernels"]:
        kernels.setdefault(row["operator"], []).append(row["kernel"])
    assert kernels["Conv"] == ["becomes FusedConv"] and kernels["Relu"] == ["chain"]
    assert kernels["FusedConv"] == ["depthwise", own, "cuBLASLt", "cuDNN", own, "direct"]
    assert kernels["FusedAttention"] == ["cuDNN", "own"]


def test_the_command_runs_on_the_gpu_with_options():
    assert "cuda:0" in linnet("bench", DIGITS, "--runs", 3, "--policy", "prefer-gpu")
    options = "--device", "cuda", "--option", "cuda.fp16=1", "--option=cuda.tf32=1"
    assert "Cast" in linnet("bench", DIGITS, "--runs", 1, "--profile", *options)
    assert "expects KEY=VALUE" in linnet(*RUN, "--option", "cuda.fp16", code=2)


def test_without_a_driver_the_cpu_works_and_cuda_is_refused(tmp_path):
    if "cuda:0" in linnet("devices", libraries=tmp_path):
        pytest.skip("this machine has a GPU")
    assert "no GPU was found" in linnet(*RUN, "--policy", "prefer-gpu", libraries=tmp_path)
    assert re.search(
        "'cuda' is not available.*(libcuda.so.1|cuInit)",
        linnet(*RUN, "--device", "cuda", libraries=tmp_path, code=1),
    )


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({"STANDIN_VERSION": "11040"}, r"too old: it supports CUDA 11\.4, .* needs CUDA 1\d\.0"),
        ({"STANDIN_DEVICES": "0"}, "no CUDA-capable device"),
    ],
)
def test_a_driver_that_will_not_do_is_named(setting, reason):
    assert re.search(reason, linnet(*RUN, "--device", "cuda", code=1, **setting))
    assert re.search(reason, linnet("devices", **setting))


@pytest.mark.parametrize("missing", STANDIN_FILES[1:])
def test_a_missing_library_is_named(missing, tmp_path):
    folder = copied(tmp_path, *set(STANDIN_FILES) - {missing})
    setting = {"libraries": folder, "LINNET_CUDA_PATH": str(folder)}
    assert "cuda:0" in linnet("devices", **setting)
    linnet(*RUN, "--device", "cuda", **setting)
    assert missing in linnet(*RUN, "--device", "cuda", LIBRARIES, code=1, **setting)
    assert "fall back to the CPU" in linnet(*RUN, "--policy", "prefer-gpu", LIBRARIES, **setting)


@pytest.mark.parametrize("blas", ["cublas", "cu13"])
@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "PATH", "PYTHONPATH", "LINNET_CUDA_PATH"])
def test_libraries_are_found_in_python_packages(variable, blas, tmp_path):
    prefix = tmp_path / "odd [name]"
    packages = prefix / "lib/python3.12/site-packages"
    copied(packages / f"nvidia/{blas}/lib", "libcublasLt.so.13")
    copied(packages / "nvidia/cudnn/lib", "libcudnn.so.9")
    place = {"VIRTUAL_ENV": prefix, "PATH": copied(prefix / "bin")}.get(variable, packages)
    setting = dict.fromkeys(["VIRTUAL_ENV", "PATH", "PYTHONPATH", "CONDA_PREFIX", "HOME"], "")
    only_driver = copied(tmp_path / "driver", "libcuda.so.1")
    setting[variable] = str(place)
    linnet(*RUN, "--device", "cuda", LIBRARIES, libraries=only_driver, **setting)


def test_libraries_are_opened_only_when_needed():
    def opened(*words):
        loaded = re.findall(r"calling init: \S*/(libcu\w+)", linnet(*words, LD_DEBUG="libs"))
        return set(loaded)

    assert opened(*RUN) == set()
    assert opened("devices") == {"libcuda"}
    assert opened(*RUN, "--device", "cuda") == {"libcuda"}
    assert opened(*RUN, "--device", "cuda", LIBRARIES) == {"libcuda", "libcublasLt", "libcudnn"}


def symbols(path):
    listing = subprocess.run(["nm", "-D", "--defined-only", path], capture_output=True, text=True)
    return set(re.findall(r" T (\w+)", listing.stdout))


def test_the_provider_exports_one_function():
    assert symbols(PROVIDER) == {"linnet_provider_create"}


@pytest.mark.parametrize(
    ("name", "real"),
    list(zip(STANDIN_FILES, ["stubs/libcuda.so", *STANDIN_FILES[1:]], strict=True)),
)
def test_the_real_libraries_have_every_function_that_we_call(name, real):
    if not toolkit_library(real):
        pytest.skip(f"the toolkit lacks {real}")
    ours = {symbol for symbol in symbols(STANDIN / name) if symbol.startswith("cu")}
    assert ours and ours <= symbols(toolkit_library(real))

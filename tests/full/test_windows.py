"""onnxruntime.dll and the NPU provider, under Wine."""

import shutil
import socket
import subprocess
import threading

import pytest

from tests.ort import support
from tests.ort.test_clients import models  # noqa: F401
from tests.ports.targets import built
from tools import native
from tools.platforms import run_on, zig

NAME = "windows-x86_64"
WORKER = native.BUILD / "npu/npu_worker"


def build_client(source, folder):
    """The header's annotations and calling convention are spelled for Microsoft's compiler."""
    compiler = "c++" if source.endswith("pp") else "cc"
    line = [zig(), compiler, "-target", "x86_64-windows-gnu", "-O2", "-w", "-D_stdcall=__stdcall"]
    library = next(built(NAME).glob("ort/*onnxruntime.dll.a"))
    words = "-isystem", support.HEADERS, support.HERE / source, library
    subprocess.run([*line, *words, "-o", folder / "client.exe"], check=True)
    shutil.copy(built(NAME) / "ort/onnxruntime.dll", folder)
    return folder / "client"


@support.needs_headers
@pytest.mark.parametrize("source", ["client.c", "client.cpp", "throwing_client.cpp"])
def test_a_client_prints_what_it_does_on_linux(source, models, tmp_path_factory):  # noqa: F811
    folder = shutil.copytree(models, tmp_path_factory.mktemp("windows") / "模型 ü")
    on_linux = support.build(source, models / "client", support.THEIRS)
    expected = support.transcript(support.OURS, on_linux, cwd=models)
    printed = run_on(NAME, build_client(source, folder), cwd=folder).splitlines()
    # Two MinGW programs that each hold a C++ runtime do not share the count of exceptions.
    lines = len(expected) - source.startswith("throwing")
    assert (len(printed), printed[:lines]) == (len(expected), expected[:lines])


@pytest.fixture(scope="module")
def npu():
    """The test driver's variables. Each connection gets a worker, which computes for it."""
    if not WORKER.exists():
        pytest.skip("needs the NPU's test worker, which make test builds")

    def serve():
        while True:
            with listener.accept()[0] as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                subprocess.Popen([WORKER], stdin=connection, env={})

    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=serve, daemon=True).start()
    return {
        "TEST_NPU_PORT": str(listener.getsockname()[1]),
        "LINNET_NPU_LOADER": str(built(NAME) / "npu/libnpu_test_driver.dll"),
        "LINNET_CACHE_DIR": str(built(NAME) / "npu/cache"),
    }


def test_the_npu_s_lifetimes(npu):
    assert run_on(NAME, built(NAME) / "npu_lifetime", env=npu).count("OK ]") == 9


def test_the_npu_passes_the_provider_suite(npu):
    provider = built(NAME) / "providers/liblinnet_npu.dll"
    assert run_on(NAME, built(NAME) / "test_provider", provider, env=npu).count("OK ]") == 5


@pytest.mark.parametrize(
    "way", ["live", "late_handler", "destructor", "reload", "destructor unload"]
)
def test_a_host_ends_untidily(way, npu):
    run_on(NAME, built(NAME) / "npu_host", *way.split(), env=npu)


def test_a_host_works_while_it_is_loaded(npu):
    run_on(NAME, built(NAME) / "npu_host", "live", env=npu | {"USE_WHILE_LOADING": "1"})


def test_a_missing_driver_is_named():
    listing = run_on(NAME, built(NAME) / "linnet", "devices")
    assert "Level Zero loader" in listing and "cpu" in listing

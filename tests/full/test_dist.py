"""What `make dist` writes, as its users get it."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.full.test_webgpu import ENVIRONMENT as ON_LAVAPIPE
from tests.full.test_webgpu import LAVAPIPE
from tools import dist, native
from tools.platforms import PLATFORMS, ROOT, line_of, run_on, zig

TOOLS = Path(sys.executable).parent
DIGITS = ROOT / "examples/digits.onnx"
USE = f"""
import numpy, onnxruntime, linnet
session = onnxruntime.InferenceSession({str(DIGITS)!r})
(scores,) = session.run(None, {{"image": numpy.ones((2, 1, 8, 8), numpy.float32)}})
assert isinstance(session, linnet.InferenceSession) and scores.shape == (2, 10)
print(*scores[0])
"""


def output_of(*words, **options):
    return subprocess.check_output([str(word) for word in words], text=True, **options)


@pytest.fixture(scope="module", autouse=True)
def written():
    if not os.environ.get("LINNET_KEEP_DIST"):
        subprocess.run([sys.executable, "-m", "tools.dist"], cwd=ROOT, check=True)


def wheel_of(name):
    (wheel,) = dist.DIST.glob(f"linnet_runtime-{dist.VERSION}-*-{PLATFORMS[name].wheel_tag}.whl")
    return wheel


def archive_of(name):
    (archive,) = dist.DIST.glob(f"linnet-{dist.VERSION}-{name}.*")
    return archive


def companion():
    return next(dist.DIST.glob("onnxruntime-*.whl"))


def named(*systems):
    return pytest.mark.parametrize("name", [n for n in PLATFORMS if n.startswith(systems)])


def unpacked(name, folder, magic):
    """The archive's and the wheel's programs and libraries."""
    shutil.unpack_archive(archive_of(name), folder)
    shutil.unpack_archive(wheel_of(name), folder, "zip")
    files = [p for p in folder.rglob("*") if p.is_file() and p.read_bytes().startswith(magic)]
    assert len(files) >= 8
    return files


def assert_scores(printed):
    ones = np.ones((2, 1, 8, 8), "float32")
    (expected,) = native.Session(DIGITS).run({"image": ones})
    assert native.relative_error(np.float32(printed.split()), expected[0]) < 1e-5


def test_every_file_has_its_checksum():
    rows = dict(line.split()[::-1] for line in (dist.DIST / "SHA256SUMS").read_text().splitlines())
    for file in [companion(), *map(wheel_of, PLATFORMS), *map(archive_of, PLATFORMS)]:
        assert rows[file.name] == hashlib.sha256(file.read_bytes()).hexdigest()


@named("")
def test_a_wheel_is_small_and_keeps_to_the_stable_abi(name):
    assert PLATFORMS[name].has_cuda or wheel_of(name).stat().st_size < 4_000_000
    output_of(TOOLS / "abi3audit", "--strict", wheel_of(name))


@named("linux", "musl")
def test_auditwheel_accepts_a_wheel(name):
    report = json.loads(output_of(TOOLS / "auditwheel", "show", "--json", wheel_of(name)))
    family, *version = re.match(r"(\w+linux)_(\d+)_(\d+)", report["overall_tag"]).groups()
    promised = PLATFORMS[name].wheel_tag.split("_")
    assert family == promised[0] and [*map(int, version)] <= [*map(int, promised[1:3])]
    assert not report["external_libs"]


@named("windows")
def test_windows_files_need_only_the_system(name, tmp_path):
    allowed = r"kernel32|ntdll|shell32|cfgmgr32|api-ms-win-crt-.*|linnet(_ort)?|python3"
    for file in unpacked(name, tmp_path, b"MZ"):
        needs = re.findall(r"DLL Name: (\S+)\.dll", output_of("llvm-objdump-14", "-p", file))
        assert needs and [n for n in needs if not re.fullmatch(allowed, n, re.I)] == [], file


@named("macos")
def test_macos_files_bind_only_to_the_system(name, tmp_path):
    for file in unpacked(name, tmp_path, b"\xcf\xfa\xed\xfe"):
        used = output_of("llvm-objdump-14", "--macho", "--dylibs-used", file).splitlines()[1:]
        # A library lists its own name too, and a module's is wherever it was linked.
        own = output_of("llvm-objdump-14", "--macho", "--dylib-id", file).splitlines()[1:]
        used = [line for line in used if line.split()[0] not in own]
        allowed = r"\s*(/usr/lib/libSystem|@rpath/lib(linnet|onnxruntime))"
        assert [line for line in used if not re.match(allowed, line)] == [], file
        commands = output_of("llvm-objdump-14", "--macho", "--private-headers", file)
        assert "@loader_path" in commands or not any("@rpath" in line for line in used), file
        symbols = output_of("llvm-nm-14", "-m", "-u", file).splitlines()
        unbound = [s for s in symbols if "(from lib" not in s]
        assert symbols and [s for s in unbound if not re.search(r" __?Py", s)] == [], file
        assert file.name.startswith("_core") or not unbound


def test_a_program_links_an_archive_s_libraries(tmp_path):
    for name in "windows-x86_64", "musl-x86_64", "linux-x86_64":
        shutil.unpack_archive(archive_of(name), tmp_path)
        root = next(tmp_path.glob(f"*{name}"))
        static = next(root.glob("lib/liblinnet_static.a"), root / "lib/liblinnet.a")
        system = ["-lntdll"] if name.startswith("windows") else []
        program = line_of(name, root / "digits")[-1]
        line = zig(), "cc", "-O2", "-target", PLATFORMS[name].target, f"-I{root}/include"
        output_of(*line, ROOT / "examples/digits.c", static, *system, "-o", program)
        assert run_on(name, root / "digits", DIGITS) == output_of(
            native.BUILD / "examples/digits", DIGITS
        )
        assert "cpu" in run_on(name, root / "bin/linnet", "devices")


def python_of(version):
    python = ROOT / f".cache/python-{version}/bin/python"
    if not python.exists():
        pytest.skip("needs micromamba, with which make test-full installs other Pythons")
    return python


@pytest.mark.parametrize("version", ["3.10", "newest"])
def test_one_wheel_serves_every_python_with_no_compiler(version, tmp_path):
    output_of(python_of(version), "-m", "venv", tmp_path / "env")
    tools = tmp_path / "env/bin"
    bare = {"env": os.environ | {"PATH": str(tools)}, "cwd": tmp_path}
    output_of(tools / "pip", "install", wheel_of("linux-x86_64"), companion(), **bare)
    assert_scores(output_of(tools / "python", "-c", USE, **bare))
    listing = output_of(tools / "linnet", "devices", **bare)
    assert "NVIDIA's driver" in listing and "Level Zero" in listing


def test_the_gpu_extra_gives_the_command_a_plugin_with_no_path(tmp_path):
    output_of(python_of("newest"), "-m", "venv", tmp_path / "env")
    tools = tmp_path / "env/bin"
    output_of(tools / "pip", "install", f"{wheel_of('linux-x86_64')}[gpu]")
    bare = {k: v for k, v in ON_LAVAPIPE.items() if k != "PYTHONPATH"}
    bare["LD_LIBRARY_PATH"] = str(LAVAPIPE / "lib")
    line = tools / "linnet", "bench", DIGITS, "--runs", "1", "--json"
    for choice, device in (
        (["--device", "webgpu,cpu"], "webgpu:0"),
        (["--policy", "prefer-gpu"], "cpu"),
    ):
        assert json.loads(output_of(*line, *choice, env=bare))["device"].startswith(device)


def test_a_free_threaded_python_builds_from_source(tmp_path):
    output_of(python_of("free-threaded"), "-m", "venv", tmp_path / "env")
    tools, source = tmp_path / "env/bin", next(dist.DIST.glob("linnet_runtime-*.tar.gz"))
    quick = "LINNET_CUDA=OFF", "LINNET_ISAS=portable", "CMAKE_C_FLAGS=-O0"
    settings = [f"-Ccmake.define.{setting}" for setting in quick] + ["-Ccmake.build-type=Quick"]
    output_of(tools / "pip", "install", *settings, source, companion())
    assert_scores(output_of(tools / "python", "-c", USE, cwd=tmp_path))


@pytest.fixture
def windows_python(tmp_path):
    """Runs a program in Windows' own Python, which has the wheels."""
    python = ROOT / ".cache/windows/python"
    if not python.with_suffix(".exe").exists():
        pytest.skip("needs micromamba, with which make test-full installs Windows' Python")
    for wheel in wheel_of("windows-x86_64"), companion():
        shutil.unpack_archive(wheel, tmp_path / "包 ü", "zip")
    variables = {"PYTHONPATH": str(tmp_path / "包 ü"), "PYTHONUTF8": "1"}
    return lambda *words: run_on("windows-x86_64", python, *words, env=variables, cwd=tmp_path)


def test_the_windows_wheel(windows_python):
    assert_scores(windows_python("-c", USE))
    assert "Level Zero" in windows_python("-m", "linnet", "devices")


def test_what_microsoft_s_compiler_throws_becomes_an_error(windows_python, tmp_path):
    source, compiled = ROOT / "tests/ports/msvc_thrower.cpp", tmp_path / "thrower.obj"
    output_of("clang-14", "--target=x86_64-pc-windows-msvc", "-O1", "-c", source, "-o", compiled)
    link = zig(), "cc", "-O2", "-target", "x86_64-windows-gnu", "-shared"
    output_of(*link, compiled, "-o", tmp_path / "thrower.dll")
    program = """import linnet
try:
    linnet.SessionOptions().register_custom_ops_library("./thrower.dll")
except linnet.Error as error:
    print(error)"""
    assert "thrown in Microsoft's way" in windows_python("-c", program)

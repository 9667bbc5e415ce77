"""Writes each platform's archive and wheel into dist/: python -m tools.dist [PLATFORM ...]

With --check, it only compiles for Windows and macOS, as quickly as it can.
"""

import argparse
import hashlib
import re
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import web
from tools.platforms import NATIVE, PLATFORMS, ROOT, Platform, build, definitions, run

DIST = ROOT / "dist"
HEADER = (ROOT / "include/linnet/linnet.h").read_text()
VERSION = re.findall(r'define LINNET_VERSION "(.+)"', HEADER)[0]
BUILD = sys.executable, "-m", "build", "--no-isolation", "--outdir", DIST


def write_wheel(platform: Platform) -> None:
    settings = {f"cmake.define.{key}": value for key, value in definitions(platform).items()} | {
        "build-dir": str(platform.folder),
        "wheel.tags": f"cp310-abi3-{platform.wheel_tag}",
        "cmake.define.LINNET_PYTHON": "ON",
        "install.strip": "false",
    }
    run(*BUILD, "--wheel", *(f"-C{key}={value}" for key, value in settings.items()))
    if platform.name.startswith("musl"):
        wheel = DIST / f"linnet_runtime-{VERSION}-{settings['wheel.tags']}.whl"
        name_musl_as_alpine_does(wheel, platform.name.partition("-")[2])


def name_musl_as_alpine_does(wheel: Path, processor: str) -> None:
    """Its loader takes either name, but the rules for wheels allow only this one."""
    with tempfile.TemporaryDirectory() as folder:
        run(sys.executable, "-m", "wheel", "unpack", wheel, "--dest", folder)
        for file in Path(folder).rglob("*"):
            if file.is_file() and file.read_bytes().startswith(b"\x7fELF"):
                patchelf = Path(sys.executable).with_name("patchelf")
                run(patchelf, "--replace-needed", "libc.so", f"libc.musl-{processor}.so.1", file)
        run(sys.executable, "-m", "wheel", "pack", *Path(folder).iterdir(), "--dest-dir", DIST)


def write_archive(platform: Platform) -> None:
    name, stage = f"linnet-{VERSION}-{platform.name}", platform.folder / "stage"
    build(platform, platform.folder, CMAKE_INSTALL_PREFIX=str(stage / name))
    shutil.rmtree(stage, ignore_errors=True)
    run("cmake", "--install", platform.folder)
    kind = "zip" if platform.name.startswith("windows") else "gztar"
    shutil.make_archive(str(DIST / name), kind, stage, name, owner="root", group="root")


def write_both(name: str) -> None:
    write_wheel(PLATFORMS[name])
    write_archive(PLATFORMS[name])


def write_npm_package() -> None:
    if reason := web.missing_tool():
        return print(f"The npm package is left out: {reason}.", file=sys.stderr)
    web.build()
    web.pack()


def write_checksums() -> None:
    files = sorted(file for file in DIST.iterdir() if file.name != "SHA256SUMS")
    lines = (f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files)
    (DIST / "SHA256SUMS").write_text("".join(lines))


def check_one(name: str, *more: str) -> None:
    """zig takes minutes to build its C++ library, and its C library for each way of linking. So C++
    is only compiled, and so are the programs with which CMake probes the compilers."""
    platform, folder = PLATFORMS[name], NATIVE / "check" / name
    parts = "linnet_command", "linnet_plugin_host", "ort_objects", "ort_guard", "python_objects"
    cuda = ["linnet_cuda"] if definitions(platform)["LINNET_CUDA"] == "True" else []
    quick = {"CMAKE_BUILD_TYPE": "Quick", "LINNET_ISAS": "portable", "LINNET_PYTHON": "ON"}
    quick |= {"CMAKE_CXX_FLAGS": "-c", "CMAKE_TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY"}
    if not folder.exists():
        build(platform, folder, "list_symbols", CMAKE_C_FLAGS="-c", **quick)
    build(platform, folder, *parts, *more, *cuda, CMAKE_C_FLAGS="", **quick)


def check() -> None:
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(check_one, ["windows-x86_64", "macos-arm64"], ["linnet_npu", "onnxruntime"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platforms", nargs="*", metavar="PLATFORM", help=", ".join(PLATFORMS))
    parser.add_argument("--check", action="store_true")
    given = parser.parse_args()
    if unknown := set(given.platforms) - set(PLATFORMS):
        parser.error(f"there is no platform {unknown.pop()}; they are: {', '.join(PLATFORMS)}")
    if given.check:
        return check()
    # zig builds its runtime libraries mostly on one core, so platforms overlap.
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write_both, given.platforms or PLATFORMS))
    run(*BUILD, "--sdist")
    run(*BUILD, "--wheel", "python/onnxruntime")
    if not given.platforms:
        write_npm_package()
    write_checksums()


if __name__ == "__main__":
    main()

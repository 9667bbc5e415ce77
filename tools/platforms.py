"""The platforms that `make dist` builds for, how to build for one, and how to run it here."""

import functools
import importlib.util
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
NATIVE = ROOT / "build"


class Platform(NamedTuple):
    name: str
    target: str  # zig's
    wheel_tag: str
    has_cuda: bool = False

    @property
    def folder(self) -> Path:
        return NATIVE / "dist" / self.name


PLATFORMS = {
    platform.name: platform
    for platform in (
        Platform("linux-x86_64", "x86_64-linux-gnu.2.28", "manylinux_2_28_x86_64", has_cuda=True),
        Platform("linux-aarch64", "aarch64-linux-gnu.2.28", "manylinux_2_28_aarch64"),
        Platform("linux-armv7", "arm-linux-gnueabihf.2.28", "manylinux_2_31_armv7l"),
        Platform("musl-x86_64", "x86_64-linux-musl", "musllinux_1_2_x86_64"),
        Platform("musl-aarch64", "aarch64-linux-musl", "musllinux_1_2_aarch64"),
        Platform("windows-x86_64", "x86_64-windows-gnu", "win_amd64", has_cuda=True),
        Platform("windows-arm64", "aarch64-windows-gnu", "win_arm64"),
        Platform("macos-arm64", "aarch64-macos.11.0", "macosx_11_0_arm64"),
        Platform("macos-x86_64", "x86_64-macos.11.0", "macosx_11_0_x86_64"),
    )
}


def zig() -> Path:
    package = importlib.util.find_spec("ziglang")
    if not package or not package.origin:
        sys.exit("Cross builds need zig: pip install ziglang")
    return Path(package.origin).with_name("zig")


def definitions(platform: Platform) -> dict[str, str]:
    """The device code and the manuals come from the native build."""
    has_cuda = platform.has_cuda and (NATIVE / "cuda/kernels.fatbin").exists()
    return {
        "CMAKE_TOOLCHAIN_FILE": str(ROOT / "cmake/zig.cmake"),
        "LINNET_TARGET": platform.target,
        "LINNET_ZIG": str(zig()),
        "LINNET_CUDA": str(has_cuda),
        "LINNET_CUDA_PREBUILT": str(NATIVE),
        "LINNET_MANUALS": str(NATIVE / "share"),
        "LINNET_TESTS": "OFF",
        "LINNET_WERROR": "ON",
        "Python_EXECUTABLE": sys.executable,
    }


def run(*words: object) -> None:
    # A wheel's build would take Ninja if it is there, in a folder that other builds share.
    cmake = {"CMAKE_BUILD_PARALLEL_LEVEL": str(os.cpu_count()), "CMAKE_GENERATOR": "Unix Makefiles"}
    subprocess.run([str(word) for word in words], check=True, cwd=ROOT, env=cmake | os.environ)


def build(platform: Platform, folder: Path, *targets: str, **more: str) -> None:
    """A folder that has made a wheel keeps its objects."""
    settings = definitions(platform) | {"LINNET_PYTHON": "OFF"} | more
    given = [f"-D{key}={value}" for key, value in settings.items()]
    quiet = "--log-level=WARNING", "--no-warn-unused-cli"
    run("cmake", "-S", ROOT, "-B", folder, *quiet, "-USKBUILD*", *given)
    run("cmake", "--build", folder, *(("--target", *targets) if targets else ()))


# ---- Running ----

WINE = {
    "WINEPREFIX": str(ROOT / ".cache/wine"),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mscoree,mshtml=;winedbg.exe=d",
    "LC_ALL": "C.UTF-8",
}
# What starts a program, and the kernels that it then has.
RUNNERS: dict[str, tuple[list[str], str]] = {
    "linux-x86_64": ([], "portable avx2"),
    "musl-x86_64": ([], "portable avx2"),
    "windows-x86_64": (["wine"], "portable avx2"),
    "linux-aarch64": (["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"], "neon"),
    "linux-armv7": (
        ["qemu-arm", "-cpu", "cortex-a9", "-L", "/usr/arm-linux-gnueabihf"],
        "portable",
    ),
}


@functools.cache
def start_wine() -> None:
    """Its services would keep the first program's pipes open."""
    nowhere = subprocess.DEVNULL
    line, variables = ["wine", "wineboot"], os.environ | WINE
    subprocess.run(line, env=variables, stdin=nowhere, stdout=nowhere, stderr=nowhere, check=True)


def line_of(name: str, program: Path) -> list[str]:
    if not name.startswith("windows"):
        return [*RUNNERS[name][0], str(program)]
    start_wine()
    return [*RUNNERS[name][0], f"{program}.exe"]


def run_on(
    name: str,
    program: Path,
    *words: object,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> str:
    """Gives what the program printed, if it succeeds."""
    done = subprocess.run(
        [*line_of(name, program), *map(str, words)],
        env={**os.environ, **WINE, **(env or {})},
        cwd=cwd or PLATFORMS[name].folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=900,
    )
    if done.returncode:
        raise RuntimeError(
            f"{program} gave {done.returncode}: {(done.stdout + done.stderr)[-3000:]}"
        )
    return done.stdout

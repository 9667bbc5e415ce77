"""Checks that code depends only on the layers below it, and on the system only in src/platform.

Sources are checked for their includes, and built objects for the symbols that they need, which also
finds a function that is declared by hand. Each check returns its findings as lines of text.
"""

from __future__ import annotations

import json
import re
import shlex
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

PRODUCT = ("include", "src", "providers", "ort", "cli", "python/native", "js/native")
SUFFIXES = {".c", ".h", ".def", ".cpp", ".cu", ".cuh"}

# Lowest first. Each may use all before it, and together they are the provider kit.
KIT = [
    f"src/{name}"
    for name in ("platform", "base", "device", "graph", "onnx", "ops", "passes", "exec", "kit")
]
UTILITIES = ["include", "src/platform", "src/base"]
PROVIDER = ["include", *KIT, "providers/common"]

# What each folder may use besides itself: whole folders, or single files.
MAY_USE: dict[str, list[str]] = {
    "include": [],
    **{layer: ["include", *KIT[:index]] for index, layer in enumerate(KIT)},
    "src/platform": [],
    "src/platform/posix": ["src/platform"],
    "src/platform/linux": ["src/platform", "src/platform/posix"],
    "src/platform/macos": ["src/platform", "src/platform/posix"],
    "src/platform/windows": ["src/platform"],
    "src/platform/wasm": ["src/platform"],
    "src/ort_abi": UTILITIES,
    "providers/common": PROVIDER,
    "providers/cpu": PROVIDER,
    "providers/cuda": PROVIDER,
    "providers/npu": PROVIDER,
    "providers/plugin": [*PROVIDER, "src/ort_abi"],
    "src/session": ["include", *KIT, "providers/cpu/provider.h"],
    "ort": [*UTILITIES, "src/ort_abi", "providers/plugin/provider.h", "providers/plugin/editor.h"],
    "cli": UTILITIES,
    "js/native": ["include", *KIT, "src/platform/wasm", "src/session"],
    "python/native": [*UTILITIES, "ort/python/bridge.h"],
}
FRONT_ENDS = ("cli", "ort", "src/ort_abi", "python/native")
SYSTEM_FOLDERS = tuple(
    f"src/platform/{name}" for name in ("posix", "linux", "macos", "windows", "wasm")
)

# All of C11's but <threads.h>, which macOS lacks.
C_HEADERS = re.findall(
    r"\w+",
    "assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp signal "
    "stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib stdnoreturn string tgmath time "
    "uchar wchar wctype",
)
CPP_HEADER = r"[a-z_]+"

# The headers of compilers and of other libraries, and where each belongs.
OTHER_HEADERS = {
    "src/platform/processor.c": r"cpuid\.h",
    "providers/cpu/microkernels/": r"immintrin\.h|arm_neon\.h|wasm_simd128\.h",
    "providers/cuda/": r"cuda\.h|cuda_(bf|fp)16\.h|cublasLt\.h|cudnn\.h",
    "src/ops/built.h": r"built_operators\.h",  # generated
    "ort/guard": rf"{CPP_HEADER}|excpt\.h",
    "python/native/": rf"{CPP_HEADER}|Python\.h",
}
CPP_RUNTIME = r"_Z.*|__cxa_.*|__gxx_personality_v0|_Unwind_Resume|__dso_handle|__dynamic_cast"
OTHER_SYMBOLS = {
    "ort/guard": CPP_RUNTIME,
    "python/native/": rf"{CPP_RUNTIME}|_?Py\w+",
}
# What compilers call by themselves, apart from libgcc. They merge sin with cos, and shorten memcmp.
COMPILER_SYMBOLS = r"_GLOBAL_OFFSET_TABLE_|__stack_chk_(fail|guard)|__tls_get_addr|sincosf?|bcmp"

FEATURE_MACRO = r"_(GNU|DEFAULT|BSD|XOPEN|POSIX|POSIX_C|DARWIN_C)_SOURCE\b"


def layer_of(path: str) -> str | None:
    folders = [folder for folder in MAY_USE if path.startswith(f"{folder}/")]
    return max(folders, key=len, default=None)


def may_use(user: str, used: str) -> bool:
    layer = layer_of(user)
    return layer is not None and not {layer_of(used), used}.isdisjoint([layer, *MAY_USE[layer]])


def belongs(table: dict[str, str], path: str, name: str) -> bool:
    return any(path.startswith(place) and re.fullmatch(table[place], name) for place in table)


# ---- Sources ----


def sources(root: Path) -> list[str]:
    files = (file for folder in PRODUCT for file in (root / folder).rglob("*"))
    return sorted(str(file.relative_to(root)) for file in files if file.suffix in SUFFIXES)


def without_comments(text: str) -> str:
    token = r'"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\'|(/\*.*?\*/|//[^\n]*)'
    joined = text.replace("\\\n", "")
    return re.sub(token, lambda found: " " if found[1] else found[0], joined, flags=re.S)


def resolve(root: Path, path: str, name: str) -> str | None:
    """The project's file that an include names, if there is one."""
    folders = [Path(path).parent, layer_of(path), "include", "src", "providers", "providers/common"]
    for folder in [*folders, "."]:
        file = (root / (folder or ".") / name).resolve()
        if file.is_file() and file.is_relative_to(root):
            return str(file.relative_to(root))
    return None


def check_include(root: Path, path: str, operand: str) -> Iterator[str]:
    if not re.fullmatch(r'<.+>|".+"', operand):
        yield f"{path} includes {operand}, which cannot be checked"
        return
    name = operand[1:-1]
    is_standard = operand[0] == "<" and name.removesuffix(".h") in C_HEADERS and name.endswith(".h")
    if is_standard or belongs(OTHER_HEADERS, path, name):
        return
    if used := resolve(root, path, name):
        if not may_use(path, used):
            yield f"{path} includes {used}, which is not below it"
    elif layer_of(path) not in SYSTEM_FOLDERS:
        yield f"{path} includes the system header {name}"


def check_source(root: Path, path: str) -> Iterator[str]:
    if not layer_of(path):
        yield f"{path} is in no layer"
        return
    text = without_comments((root / path).read_text())
    for operand in re.findall(r"^\s*#\s*(?:include_next|include)\s*(.*?)\s*$", text, re.M):
        yield from check_include(root, path, operand)
    if layer_of(path) in SYSTEM_FOLDERS:
        return
    if macro := re.search(FEATURE_MACRO, text):
        yield f"{path} asks for system extensions with {macro[0]}"
    if re.search(r"\b_*asm_*\b[^;]*\b(syscall|sysenter|svc)\b", text):
        yield f"{path} makes a system call in assembly"


def check_sources(root: Path) -> list[str]:
    return [finding for path in sources(root) for finding in check_source(root, path)]


# ---- Objects ----


class Object(NamedTuple):
    source: str  # relative to the root
    command: str
    defines: set[str]
    needs: set[str]


def output_of(*command: str | Path, text: str = "") -> str:
    return subprocess.run(command, input=text, check=True, capture_output=True, text=True).stdout


def symbols_of(file: Path | str) -> tuple[set[str], set[str]]:
    """The global symbols that a file defines, and those that it needs."""
    rows = [line.split() for line in output_of("nm", "-gP", file).splitlines()]
    kinds = {(row[0], row[1] in "Uwv") for row in rows if len(row) > 1}
    return {name for name, needed in kinds if not needed}, {
        name for name, needed in kinds if needed
    }


def built_objects(root: Path, build: Path) -> list[Object]:
    """The objects of the product's sources, and of those that the build generates."""
    objects = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source, folder = Path(entry["file"]), Path(entry["directory"])
        words = shlex.split(entry["command"])
        file = folder / words[words.index("-o") + 1]
        # Tests compile some of the product's sources again, with their own options.
        is_test = file.is_relative_to(build / "tests") or file.is_relative_to(build / "npu")
        if is_test or not source.is_relative_to(root):
            continue
        path = str(source.relative_to(root))
        if layer_of(path) or source.is_relative_to(build):
            objects.append(Object(path, entry["command"], *symbols_of(file)))
    return objects


@cache
def standard_symbols() -> set[str]:
    """What the C library declares in strict C11, and what the compiler's own library defines."""
    includes = "".join(f"#include <{name}.h>\n" for name in C_HEADERS)
    declarations = output_of("cc", "-std=c11", "-O2", "-E", "-P", "-xc", "-", text=includes)
    names = set(re.findall(r"(\w+)\s*\(", declarations)) | {"stdin", "stdout", "stderr"}
    # A header may give a function another symbol, as glibc's does for sscanf.
    names |= set(re.findall(r'__asm__ \("" "(\w+)"\)', declarations))
    return names | symbols_of(output_of("cc", "-print-libgcc-file-name").strip())[0]


def is_portable(path: str, symbol: str) -> bool:
    # _FORTIFY_SOURCE turns memcpy into __memcpy_chk, and C++ gets C23's strtol as __isoc23_strtol.
    name = re.sub(r"^__(\w+)_chk$|^__isoc23_(\w+)$", r"\1\2", symbol)
    return bool(
        name in standard_symbols()
        or re.fullmatch(COMPILER_SYMBOLS, name)
        or belongs(OTHER_SYMBOLS, path, name)
    )


@cache
def words_of(root: Path, header: str) -> set[str]:
    files = (root / header).rglob("*.h") if header == "include" else [root / header]
    texts = (without_comments(file.read_text()) for file in files if file.is_file())
    return {word for text in texts for word in re.findall(r"\w+", text)}


def may_call(root: Path, user: str, symbol: str, definer: str) -> bool:
    layer = layer_of(user) or ""
    if not layer_of(definer) or may_use(user, definer):
        return True
    if layer_of(definer) in SYSTEM_FOLDERS:
        return "src/platform" in (layer, *MAY_USE[layer])
    # A single header grants what it declares, and so do the public headers for a front end.
    headers = [name for name in MAY_USE[layer] if name.endswith(".h")]
    headers += ["include"] * (layer in FRONT_ENDS)
    return any(symbol.removeprefix("linnet__") in words_of(root, header) for header in headers)


def check_object(root: Path, user: Object, definers: dict[str, list[str]]) -> Iterator[str]:
    is_system = layer_of(user.source) in SYSTEM_FOLDERS
    if not is_system and (macro := re.search(f"-D({FEATURE_MACRO})", user.command)):
        yield f"{user.source} is compiled with {macro[1]}"
    for symbol in sorted(user.needs):
        if symbol in definers:
            if not any(may_call(root, user.source, symbol, place) for place in definers[symbol]):
                yield f"{user.source} uses {symbol} of {definers[symbol][0]}, which is not below it"
        elif not is_system and not is_portable(user.source, symbol):
            yield f"{user.source} uses the system's {symbol}"


def check_objects(root: Path, objects: list[Object]) -> list[str]:
    definers: dict[str, list[str]] = {}
    for definer in objects:
        for symbol in definer.defines:
            definers.setdefault(symbol, []).append(definer.source)
    users = (user for user in objects if layer_of(user.source))
    return sorted({finding for user in users for finding in check_object(root, user, definers)})

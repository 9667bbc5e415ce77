"""Includes and calls point down the layers, and only src/platform knows the operating system."""

import json
import shlex
import subprocess

import pytest

from tools import layering
from tools.native import BUILD, ROOT

pytestmark = pytest.mark.release_only


def test_the_sources_keep_to_their_layers():
    assert {layering.layer_of(path) for path in layering.sources(ROOT)} == set(layering.MAY_USE)
    assert layering.check_sources(ROOT) == []


def test_the_objects_keep_to_their_layers():
    objects = layering.built_objects(ROOT, BUILD)
    optional = {"include", "providers/cuda", "python/native"}
    optional |= {"src/platform/macos", "src/platform/windows", "src/platform/wasm", "js/native"}
    assert {layering.layer_of(o.source) for o in objects} >= set(layering.MAY_USE) - optional
    assert layering.check_objects(ROOT, objects) == []


def test_the_layers_have_no_cycle():
    folders = list(layering.MAY_USE)
    for index, folder in enumerate(folders):
        used = {layering.layer_of(f"{name}/") for name in layering.MAY_USE[folder]}
        assert used <= set(folders[: index + 1]), folder


# ---- Each check finds a fault that is planted in a small tree ----

HEADERS = (
    "include/linnet/linnet.h",
    "src/platform/files.h",
    "src/platform/posix/timespec.h",
    "src/base/status.h",
    "src/ops/op.h",
    "src/exec/plan.h",
    "src/session/session.h",
    "providers/cpu/cpu.h",
    "providers/cuda/gpu.h",
    "ort/session.h",
)


def plant(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)


def source_findings(root, path, text):
    plant(root, {**dict.fromkeys(HEADERS, ""), path: text})
    return layering.check_sources(root.resolve())


@pytest.mark.parametrize(
    ("path", "text", "finding"),
    [
        ("src/ops/a.c", '#include "exec/plan.h"', "includes src/exec/plan.h, which is not below"),
        ("src/ops/a.h", "#include <exec/plan.h>", "includes src/exec/plan.h"),
        ("src/ops/conv/a.c", '#include "../../exec/plan.h"', "includes src/exec/plan.h"),
        ("src/ops/a.c", '#if 0\n  #  include "exec/plan.h" /* off */\n#endif', "src/exec/plan.h"),
        ("src/platform/a.c", '#include "base/status.h"', "includes src/base/status.h"),
        ("src/platform/linux/a.c", '#include "base/status.h"', "includes src/base/status.h"),
        ("src/base/a.c", '#include "platform/posix/timespec.h"', "posix/timespec.h"),
        ("src/device/a.c", '#include "ort/session.h"', "includes ort/session.h"),
        ("src/session/a.c", '#include "cpu/cpu.h"', "includes providers/cpu/cpu.h"),
        ("providers/cpu/a.c", '#include "session/session.h"', "includes src/session/session.h"),
        ("providers/npu/a.c", '#include "cuda/gpu.h"', "includes providers/cuda/gpu.h"),
        ("providers/cuda/a.cuh", '#include "cpu/cpu.h"', "includes providers/cpu/cpu.h"),
        ("ort/a.c", '#include "session/session.h"', "includes src/session/session.h"),
        ("cli/a.c", '#include "ops/op.h"', "includes src/ops/op.h"),
        ("python/native/a.cpp", '#include "ops/op.h"', "includes src/ops/op.h"),
        ("include/linnet/a.h", '#include "base/status.h"', "includes src/base/status.h"),
        ("src/base/a.c", "#include <unistd.h>", "the system header unistd.h"),
        ("src/base/a.c", '#include "unistd.h"', "the system header unistd.h"),
        ("src/platform/a.h", "#include <pthread.h>", "the system header pthread.h"),
        ("cli/a.c", "#include <sys/stat.h>", "the system header sys/stat.h"),
        ("python/native/a.cpp", "#include <pthread.h>", "the system header pthread.h"),
        ("src/ops/a.c", "#include <immintrin.h>", "the system header immintrin.h"),
        ("src/onnx/a.c", "#include <zlib.h>", "the system header zlib.h"),
        ("src/base/a.c", "#define NAME <unistd.h>\n#include NAME", "cannot be checked"),
        ("ort/a.c", "#define _GNU_SOURCE", "extensions with _GNU_SOURCE"),
        ("src/base/a.c", 'void f(void) { __asm__ volatile("syscall"); }', "in assembly"),
        ("src/extra/a.c", "", "is in no layer"),
    ],
)
def test_a_fault_in_a_source_is_found(tmp_path, path, text, finding):
    [found] = source_findings(tmp_path, path, text)
    assert found.startswith(path)
    assert finding in found


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("src/exec/a.c", '#include "ops/op.h"\n#include <stdio.h>\n#include <linnet/linnet.h>'),
        ("src/platform/linux/a.c", '#include "platform/posix/timespec.h"\n#include <unistd.h>'),
        ("src/base/a.c", "/*\n#include <unistd.h>\n*/"),
        ("providers/cpu/microkernels/a.h", "#include <immintrin.h>"),
    ],
)
def test_a_sound_source_passes(tmp_path, path, text):
    assert source_findings(tmp_path, path, text) == []


def object_findings(root, path, text, flags=()):
    files = {"src/exec/plan.c": "int plan(void) { return 1; }", path: text}
    plant(root, files)
    build, entries = root / "build", []
    build.mkdir()
    for index, name in enumerate(files):
        own = flags if name == path else ()
        words = ["cc", "-std=c11", *own, "-o", f"{index}.o", "-c", str(root / name)]
        subprocess.run(words, cwd=build, check=True)
        entries.append({"directory": str(build), "command": shlex.join(words), "file": words[-1]})
    (build / "compile_commands.json").write_text(json.dumps(entries))
    return layering.check_objects(root, layering.built_objects(root, build))


def calling(name, attribute=""):
    return f"{attribute} int {name}(void); int f(void) {{ return {name}(); }}"


@pytest.mark.parametrize(
    ("path", "text", "finding"),
    [
        ("src/base/a.c", calling("getpid"), "uses the system's getpid"),
        ("src/platform/a.c", calling("sched_yield"), "uses the system's sched_yield"),
        ("providers/npu/a.c", calling("dlopen"), "uses the system's dlopen"),
        ("ort/a.c", calling("qsort_r"), "uses the system's qsort_r"),
        ("cli/a.c", calling("__read_chk"), "uses the system's __read_chk"),
        ("src/ops/a.c", calling("syscall", "__attribute__((weak))"), "uses the system's syscall"),
        ("src/onnx/a.c", calling("inflate"), "uses the system's inflate"),
        ("src/base/a.c", "extern char **environ; void *f(void) { return environ; }", "environ"),
        ("src/ops/a.c", calling("plan"), "uses plan of src/exec/plan.c, which is not below"),
        ("cli/a.c", calling("plan"), "uses plan of src/exec/plan.c"),
    ],
)
def test_a_function_that_is_declared_by_hand_is_found(tmp_path, path, text, finding):
    [found] = object_findings(tmp_path, path, text)
    assert found.startswith(path)
    assert finding in found


def test_system_extensions_on_the_command_line_are_found(tmp_path):
    found = object_findings(tmp_path, "src/base/a.c", "int a;", ["-D_GNU_SOURCE"])
    assert found == ["src/base/a.c is compiled with _GNU_SOURCE"]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("src/platform/posix/a.c", calling("getpid")),
        ("src/session/a.c", calling("plan")),
        ("src/base/a.c", '#include <stdio.h>\nint f(int *a) { return sscanf("1", "%d", a); }'),
    ],
)
def test_a_sound_object_passes(tmp_path, path, text):
    assert object_findings(tmp_path, path, text) == []

"""What a program that embeds Linnet sees: symbols, headers, examples and the README's code."""

import os
import re
import socket
import subprocess

import onnx
import pytest

from tests.support import command, text_model
from tools import operator_table
from tools.native import BUILD, ROOT

DIGITS = ROOT / "examples/digits.onnx"


def output_of(*words, **options):
    return subprocess.run(words, check=True, capture_output=True, text=True, **options).stdout


def global_symbols(name, flag):
    """The visibility of each global symbol that a library defines."""
    rows = [line.split() for line in output_of("readelf", "-W", flag, BUILD / name).splitlines()]
    symbols = [row for row in rows if len(row) >= 8 and row[0][:-1].isdigit()]
    return {row[-1]: row[5] for row in symbols if row[4] != "LOCAL" and "UND" not in row[6:8]}


@pytest.mark.release_only
@pytest.mark.parametrize(("name", "flag"), [("liblinnet.so", "--dyn-syms"), ("liblinnet.a", "-s")])
def test_exactly_the_header_s_functions_are_exported(name, flag):
    headers = "".join(path.read_text() for path in (ROOT / "include/linnet").iterdir())
    declared = set(re.findall(r"^LINNET_API [^(]*\b(linnet_\w+)\(", headers, re.M))
    symbols = global_symbols(name, flag)
    assert {symbol for symbol in symbols if symbols[symbol] != "HIDDEN"} == declared
    # An archive's hidden symbols still take part in the link, so they too must not clash.
    assert [symbol for symbol in symbols if not symbol.startswith("linnet_")] == []


@pytest.mark.release_only
def test_the_library_needs_only_the_c_runtime():
    needed = re.findall(r"NEEDED.*\[(\w+)", output_of("readelf", "-d", BUILD / "liblinnet.so"))
    assert "libc" in needed
    assert set(needed) <= {"libc", "libm", "libpthread", "libdl", "ld"}


@pytest.mark.release_only
@pytest.mark.parametrize("compiler", ["cc -std=c99 -xc", "c++ -std=c++11 -xc++"])
def test_the_readme_s_program_as_c_and_as_cpp(tmp_path, compiler):
    source = re.search(r"```c\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    source += "#include <linnet/operator.h>\n"
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{ROOT}/include", "-o", tmp_path / "a"]
    libraries = ["-xnone", BUILD / "liblinnet.a", "-lm", "-pthread"]
    output_of(*compiler.split(), *flags, "-", *libraries, input=source)
    assert 0 < float(output_of(tmp_path / "a", cwd=ROOT)) < 1


@pytest.mark.release_only
def test_the_manual_lists_the_operators_that_there_are():
    assert operator_table.PAGE.read_text() == operator_table.page()


@pytest.mark.release_only
def test_the_manual_s_custom_operator(tmp_path):
    source = re.search(r"```c\n(.*?)```", (ROOT / "docs/custom-operators.md").read_text(), re.S)[1]
    flags = ["-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include", "-o", tmp_path / "a"]
    libraries = ["-xnone", BUILD / "liblinnet.a", "-lm", "-pthread"]
    output_of("cc", "-xc", *flags, "-", *libraries, input=source)
    body = "g (float[n] x) => (float[n] y) { p = Neg (x) y = my.Reverse (p) }"
    onnx.save(text_model(body, '"" : 18, "my" : 1'), tmp_path / "model.onnx")
    assert output_of(tmp_path / "a", cwd=tmp_path) == "-3 -2 -1\n"


def test_the_digit_example():
    done = command(DIGITS, program="examples/digits")
    assert done.returncode == 0
    assert re.findall(r"is a (\d)", done.stdout) == ["0", "7", "4"]


@pytest.mark.release_only
def test_the_demo_without_a_network(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = f"http://127.0.0.1:{closed.getsockname()[1]}"
        env = {**os.environ, "HF_ENDPOINT": hub, "LINNET_DOWNLOADS": str(tmp_path), "no_proxy": "*"}
        shown = output_of(ROOT / "tools/demo.sh", env=env)
    assert "no network" in shown
    assert "is a 7" in shown
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def dynamic_entries(path, tag):
    listing = subprocess.check_output(["readelf", "--dynamic", path], text=True)
    return re.findall(rf"\({tag}\).*\[(.*)\]", listing)


@pytest.mark.release_only
def test_nothing_is_looked_for_in_the_working_folder():
    for path in [BUILD / "linnet", *BUILD.glob("providers/*.so"), *BUILD.glob("ort/*.so")]:
        for folders in dynamic_entries(path, "R(?:UN)?PATH"):
            assert all(folder.startswith("$ORIGIN") for folder in folders.split(":")), path


@pytest.mark.release_only
def test_a_c_program_on_onnx_runtime_s_abi_loads_no_cpp_runtime():
    needed = dynamic_entries(BUILD / "ort/libonnxruntime.so.1", "NEEDED")
    assert "libc.so.6" in needed
    assert not [name for name in needed if name.startswith(("libstdc++", "libgcc_s"))]

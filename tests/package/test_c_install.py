"""What `cmake --install` and CPack give a C programmer, tried with the manual's own examples."""

import json
import os
import shutil
import subprocess
import tarfile

import pytest

import linnet
from tests.package.support import DIGITS, EXAMPLE_PROVIDER, blocks
from tools.native import BUILD, ROOT

PAGE = "docs/c-api.md"
STRICT = "-std=c99 -Wall -Wextra -Wpedantic -Werror"
SHORT_STRUCTS = "-Wno-missing-field-initializers"


def output_of(*words, env=None, **options):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("LINNET_")}
    done = subprocess.run(words, capture_output=True, text=True, env=clean | (env or {}), **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installed tree that has been moved."""
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "app.c").write_text(blocks(PAGE, "c")[0])
    (tmp_path / "CMakeLists.txt").write_text(blocks(PAGE, "cmake")[0])
    shutil.copy(DIGITS, tmp_path)
    return tmp_path


def library_folder(prefix):
    return next(prefix.rglob("liblinnet.a")).parent


def follow_manual(tool, project, prefix):
    (steps,) = [block for block in blocks(PAGE, "sh") if tool in block]
    env = {"PREFIX": str(prefix), "CFLAGS": STRICT}
    steps = steps.replace("$PREFIX/lib", str(library_folder(prefix)))
    return output_of("sh", "-ec", steps, cwd=project, env=env)


@pytest.mark.parametrize("tool", ["CMAKE_PREFIX_PATH", "PKG_CONFIG_PATH"])
def test_the_manual_s_program_builds_and_runs(tool, project, prefix):
    assert follow_manual(tool, project, prefix).endswith("a 1, with 10 scores\n")
    program = next(path for path in project.rglob("app") if path.is_file())
    assert f"liblinnet.so.0 => {prefix}" in output_of("ldd", program)


def test_the_static_library_through_cmake(project, prefix):
    lists = project / "CMakeLists.txt"
    lists.write_text(lists.read_text().replace("Linnet::linnet", "Linnet::linnet_static"))
    assert "a 1" in follow_manual("CMAKE_PREFIX_PATH", project, prefix)
    assert "liblinnet" not in output_of("ldd", project / "build/app")


def test_the_manual_s_other_examples(project, prefix):
    """Each goes where the program has a session, an input and one result."""
    first, *others = blocks(PAGE, "c")
    head, tail = first.split("    if (error)\n")
    body = "".join(f"if (!error) {{\n{example}}}\n" for example in others)
    (project / "app.c").write_text(f"{head}{body}if (error)\n{tail}")
    shown = follow_manual("PKG_CONFIG_PATH", project, prefix)
    assert "image: float32, rank 4" in shown and "Conv" in shown and "runs on cpu" in shown


def test_the_manual_s_provider_builds_against_the_installed_kit_alone(prefix, tmp_path):
    shutil.copytree(ROOT / "examples/kit_provider", tmp_path / "examples/kit_provider")
    (steps,) = [block for block in blocks("docs/providers.md", "sh") if "kit_provider" in block]
    shutil.copy(DIGITS, tmp_path / "examples")
    env = {"PREFIX": str(prefix), "CFLAGS": STRICT.replace("c99", "c11") + " " + SHORT_STRUCTS}
    shown = output_of("sh", "-ec", steps, cwd=tmp_path, env=env)
    assert "dense:0" in shown
    exported = output_of("nm", "-D", "--defined-only", tmp_path / "dense/liblinnet_dense.so")
    assert [line.split()[-1] for line in exported.splitlines()] == ["linnet_provider_create"]


def test_nothing_names_the_checkout_or_litters_the_prefix(prefix):
    libraries = library_folder(prefix)
    expected = {"cmake", "pkgconfig", "linnet", "liblinnet.a", "liblinnet.so", "liblinnet.so.0"}
    assert {p.name for p in libraries.iterdir()} <= expected | {
        f"liblinnet.so.{linnet.__version__}"
    }
    for path in (path for path in prefix.rglob("*") if path.is_file()):
        is_program = path.read_bytes().startswith(b"\x7fELF")
        text = output_of("objdump", "-p", path).encode() if is_program else path.read_bytes()
        assert path.suffix == ".a" or os.fsencode(ROOT) not in text, path
        assert not is_program or "not found" not in output_of("ldd", path), path
    for folder in ("providers", "ort"):
        built, installed = (place / folder for place in (BUILD, libraries / "linnet"))
        assert {p.name for p in built.glob("lib*.so*")} == {p.name for p in installed.glob("*")}


def test_providers_are_found_in_the_moved_tree(prefix, tmp_path):
    tree = shutil.copytree(prefix, tmp_path / "tree", symlinks=True)
    providers = library_folder(tree) / "linnet/providers"
    providers.mkdir(parents=True, exist_ok=True)
    shutil.copy(EXAMPLE_PROVIDER, providers)
    listing = json.loads(output_of(tree / "bin/linnet", "devices", "--json"))
    assert "example:0" in [device["name"] for device in listing["devices"]]


def test_the_archive_holds_the_tree(prefix, tmp_path):
    output_of("cpack", "-G", "TGZ", "-B", tmp_path, cwd=BUILD)
    with tarfile.open(next(tmp_path.glob("linnet-*.tar.gz"))) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()} - {""}
    assert packed == {str(path.relative_to(prefix)) for path in prefix.rglob("*")}


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="Debian's tools are not here")
def test_the_deb_names_its_needs_and_its_command_runs(tmp_path):
    output_of("cpack", "-G", "DEB", "-B", tmp_path, cwd=BUILD)
    deb = next(tmp_path.glob(f"linnet_{linnet.__version__}_*.deb"))
    assert "libc6" in output_of("dpkg-deb", "--field", deb, "Depends")
    output_of("dpkg-deb", "--raw-extract", deb, tmp_path / "root")
    assert "ldconfig" in (tmp_path / "root/DEBIAN/postinst").read_text()
    assert "Conv" in output_of(tmp_path / "root/usr/bin/linnet", "inspect", DIGITS)

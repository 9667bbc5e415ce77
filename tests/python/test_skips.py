"""CI's rule that only listed tests may be skipped, on a small suite of each kind."""

import os
import subprocess
import sys

import pytest

from tools import native

pytestmark = pytest.mark.release_only
LISTED = "this processor lacks avx512bw"
CMOCKA = "[ RUN      ] sums {0}\nthis processor or this build lacks {0}\n[  SKIPPED ] sums {0}\n"


def python(folder, *words, ci="1"):
    env = os.environ | {"LINNET_CI": ci, "PYTHONPATH": str(native.ROOT)}
    line = [sys.executable, "-m", *words]
    return subprocess.run(line, cwd=folder, env=env, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("code", "ci", "passes"),
    [
        (f"def test_b(): pytest.skip('{LISTED}')", "1", True),
        ("def test_b(): pytest.skip('no headers')", "", True),
        ("def test_b(): pytest.skip('no headers')", "1", False),
        ("@pytest.mark.skipif(True, reason='no headers')\ndef test_b(): pass", "1", False),
        ("pytest.importorskip('no_such_package')", "1", False),
    ],
)
def test_pytest(code, ci, passes, tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_a.py").write_text(f"import pytest\ndef test_a(): pass\n{code}")
    done = python(tmp_path, "pytest", "-p", "tests.conftest", ci=ci)
    assert (done.returncode == 0, "skips.txt does not allow" not in done.stdout) == (passes, passes)


def test_ctest(tmp_path):
    build = tmp_path / "build"
    build.mkdir()
    (build / "output").write_text(
        "filler\n" * 1000 + CMOCKA.format("avx512") + CMOCKA.format("avx2")
    )
    (build / "CTestTestfile.cmake").write_text("""
        add_test(kernels cat output)
        add_test(driver sh -c "echo no loader; exit 77")
        set_tests_properties(driver PROPERTIES SKIP_RETURN_CODE 77)""")
    flags = ["--output-junit", "report.xml", "--test-output-size-passed", "1000000"]
    subprocess.run(["ctest", *flags], cwd=build, check=True, capture_output=True)
    done = python(tmp_path, "tests.skips", "build/report.xml")
    assert done.returncode == 1
    assert [line.partition("),")[0] for line in done.stderr.splitlines()] == [
        "build/kernels::sums avx2 was skipped (this processor or this build lacks avx2",
        "build/driver was skipped (no loader",
    ]

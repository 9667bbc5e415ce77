"""Installs what is committed as a user would: elsewhere, into a new virtual environment."""

import os
import subprocess
import sys
import tarfile

import pytest

from tools.native import BUILD, ROOT

PROGRAM = """
import numpy as np, linnet, sys
assert linnet.__file__.startswith(sys.prefix)
image = np.zeros((1, 1, 8, 8), np.float32)
image[..., 3:5] = 1
print(linnet.InferenceSession(sys.argv[1]).run(None, {"image": image})[0].argmax())
"""
DEPENDENT = """
import sys, magika, numpy as np, onnxruntime
x = np.arange(3.0)
assert (np.asarray(onnxruntime.OrtValue.ortvalue_from_numpy(x)) == x).all()
label = magika.Magika().identify_path(f"{sys.argv[1]}/README.md").output.label
print(onnxruntime.get_build_info().split()[0], label)
"""
OPTIONAL_PARTS = ("cmocka", "libcuda", "libze_loader")


def output_of(*words, cwd):
    hidden = ("LINNET_", "PYTHONPATH", "CMAKE_ARGS")
    env = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    done = subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel_from_sdist(folder):
    output_of("git", "clone", "--quiet", ROOT, "clone", cwd=folder)
    # With no option, `build` makes the sdist and then the wheel from that.
    output_of(sys.executable, "-m", "build", "--outdir", "dist", "clone", cwd=folder)
    with tarfile.open(next(folder.glob("dist/*.tar.gz"))) as sdist:
        assert not [name for name in sdist.getnames() if "/." in name]
    return next(folder.glob("dist/linnet_runtime-*.whl"))


def check_the_companion(source, folder):
    """Beside NumPy 1, and a package that requires ONNX Runtime."""
    output_of("env/bin/pip", "install", source, "numpy==1.26.4", cwd=folder)
    output_of("env/bin/pip", "install", "magika==1.0.3", "numpy==1.26.4", cwd=folder)
    output_of("env/bin/pip", "check", cwd=folder)
    assert output_of("env/bin/python", "-c", DEPENDENT, ROOT, cwd=folder) == "Linnet markdown\n"
    output_of("env/bin/pip", "uninstall", "--yes", "onnxruntime", cwd=folder)
    assert not list(folder.glob("env/lib/*/site-packages/onnxruntime*"))


@pytest.mark.parametrize(
    ("source", "companion"),
    [
        (lambda _: f"git+{ROOT.as_uri()}", f"git+{ROOT.as_uri()}#subdirectory=python/onnxruntime"),
        (wheel_from_sdist, "./clone/python/onnxruntime"),
    ],
    ids=["git", "wheel"],
)
def test_a_model_runs_after_pip_install(source, companion, tmp_path):
    output_of(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    output_of("env/bin/pip", "install", source(tmp_path), cwd=tmp_path)
    digits = ROOT / "examples/digits.onnx"
    assert output_of("env/bin/python", "-c", PROGRAM, digits, cwd=tmp_path) == "1\n"
    shown = output_of("env/bin/linnet", "run", digits, "--random-inputs", cwd=tmp_path)
    assert "probabilities: float32 [1, 10]" in shown
    assert "cpu" in output_of("env/bin/linnet", "devices", cwd=tmp_path)
    code = "import onnxruntime; print(onnxruntime.get_build_info())"
    assert "Linnet" in output_of("env/bin/python", "-m", "linnet.compat", "-c", code, cwd=tmp_path)

    code = "import importlib.metadata as m; print(m.version('onnxruntime'))"
    assert "1.32" in output_of("env/bin/python", "-m", "linnet.compat", "-c", code, cwd=tmp_path)

    (package,) = tmp_path.glob("env/lib/*/site-packages/linnet")
    assert (package / "_core.pyi").exists() and (package / "py.typed").exists()
    built = {path.name for path in BUILD.glob("providers/*.so")}
    assert built <= {path.name for path in package.glob("lib/providers/*.so")}
    assert (tmp_path / "env/share/man/man1/linnet.1").exists()
    for library in package.rglob("*.so*"):
        needs = output_of("ldd", library, cwd=tmp_path)
        assert not [word for word in ("not found", str(ROOT), *OPTIONAL_PARTS) if word in needs]
    check_the_companion(companion, tmp_path)

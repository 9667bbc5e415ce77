"""Runs unmodified code that imports `onnxruntime` on Linnet.

usage: python -m linnet.compat SCRIPT [ARGUMENT...]
       python -m linnet.compat -m MODULE [ARGUMENT...]
       python -m linnet.compat -c CODE [ARGUMENT...]

example: python -m linnet.compat app.py --input photo.jpg

In a program, call `linnet.compat.install()` before anything imports `onnxruntime`.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import os
import pkgutil
import subprocess
import sys
import types
from typing import Any

import linnet
from linnet import errors

# The release of ONNX Runtime whose interface is followed. Programs compare against it.
ONNXRUNTIME_VERSION = "1.32.0"

# The shim is a real package on disk, so that importlib.metadata and child processes find it too.
_SHIM = os.path.join(os.path.dirname(__file__), "_shim")

_EXCEPTIONS: dict[str, type[Exception]] = {
    "EPFail": errors.DeviceError,
    "EngineError": errors.DeviceError,
    "Fail": errors.Fail,
    "InvalidArgument": errors.InvalidArgument,
    "InvalidGraph": errors.InvalidGraph,
    "InvalidProtobuf": errors.InvalidProtobuf,
    "ModelLoadCanceled": errors.Stopped,
    "NoModel": errors.NoSuchFile,
    "NoSuchFile": errors.NoSuchFile,
    "NotFound": errors.NotFound,
    "NotImplemented": errors.Unsupported,
    "RuntimeException": errors.Fail,
}
_INNER_MODULES = ("_pybind_state", "onnxruntime_pybind11_state", "onnxruntime_inference_collection")


def install() -> None:
    """Makes `import onnxruntime` give Linnet, here and in processes of `multiprocessing`."""
    present = sys.modules.get("onnxruntime")
    if present and getattr(present, "InferenceSession", None) is not linnet.InferenceSession:
        raise errors.Fail("ONNX Runtime is already imported; call linnet.compat.install() earlier")
    sys.path[:] = [_SHIM, *(folder for folder in sys.path if folder != _SHIM)]
    importlib.import_module("onnxruntime")


def _add_module(parent: types.ModuleType, name: str, contents: dict[str, Any]) -> types.ModuleType:
    module = types.ModuleType(f"{parent.__name__}.{name}")
    module.__spec__ = importlib.machinery.ModuleSpec(module.__name__, None)
    vars(module).update(contents)
    sys.modules[module.__name__] = module
    setattr(parent, name, module)
    return module


def _fill(package: types.ModuleType) -> None:
    """Gives the shim its contents."""
    names = {name: getattr(linnet, name) for name in linnet.__all__}
    names |= {"get_version_string": lambda: ONNXRUNTIME_VERSION}
    vars(package).update(names, __version__=ONNXRUNTIME_VERSION)
    capi = _add_module(package, "capi", {"__path__": []})
    for name in _INNER_MODULES:
        _add_module(capi, name, names | _EXCEPTIONS)
    # If ONNX Runtime is installed too, its tools that are plain Python can still be imported.
    package.__path__ = pkgutil.extend_path(package.__path__, package.__name__)


def main() -> None:
    words = sys.argv[1:]
    if words[:1] in (["-h"], ["--help"]):
        print(__doc__, end="")
        return
    if not words:
        print(__doc__, end="", file=sys.stderr)
        sys.exit(2)
    # A new interpreter treats the script exactly as `python SCRIPT` would.
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    flags += ["-u"] if getattr(sys.stdout, "write_through", False) else []
    if sys.flags.ignore_environment:
        sys.exit("linnet.compat: it works through PYTHONPATH, which -E and -I turn off")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_SHIM, os.getenv("PYTHONPATH")]))
    os.execv(sys.executable, [sys.executable, *flags, *words])


if __name__ == "__main__":
    main()

"""Runs unmodified code that imports `onnxruntime` on Linnet.

usage: python -m linnet.compat SCRIPT [ARGUMENT...]
       python -m linnet.compat COMMAND [ARGUMENT...]
       python -m linnet.compat -m MODULE [ARGUMENT...]
       python -m linnet.compat -c CODE [ARGUMENT...]

example: python -m linnet.compat app.py --input photo.jpg

A COMMAND is a script that pip installed, such as pytest. In a program, call
`linnet.compat.install()` before anything imports `onnxruntime`.
"""

from __future__ import annotations

import enum
import functools
import importlib
import importlib.machinery
import os
import pkgutil
import shutil
import subprocess
import sys
import sysconfig
import types
from typing import Any

import linnet
from linnet import _inner, _memory, _offline_tools, _providers, _value_vector, errors

ONNXRUNTIME_VERSION = _providers.ONNXRUNTIME_VERSION

# The shim is a real package on disk, so that importlib.metadata and child processes find it too.
_SHIM = os.path.join(os.path.dirname(__file__), "_shim")

_FACTS = {"package_name": "onnxruntime", "__version__": ONNXRUNTIME_VERSION}


class ArenaExtendStrategy(enum.IntEnum):
    kNextPowerOfTwo = 0
    kSameAsRequested = 1


# What ONNX Runtime's extension module has besides the package's names, or in their place.
_EXTENSION: dict[str, Any] = {
    **{error.__name__: error for error in errors._BY_ORT_CODE.values()},
    **ArenaExtendStrategy.__members__,
    "ArenaExtendStrategy": ArenaExtendStrategy,
    "InferenceSession": _inner.NativeSession,
    "OrtDevice": _memory.NativeDevice,
    "OrtValueVector": _value_vector.OrtValueVector,
    "get_default_session_options": lambda: linnet.SessionOptions(),
}
_WRAPPERS_HELPERS = {
    "get_ort_device_type": lambda device_type: linnet.OrtDevice.make(device_type, 0).device_type(),
    "check_and_normalize_provider_args": _providers.normalize,
}


def _pass_on_to_children() -> None:
    others = (folder for folder in os.getenv("PYTHONPATH", "").split(os.pathsep) if folder != _SHIM)
    os.environ["PYTHONPATH"] = os.pathsep.join([_SHIM, *filter(None, others)])


def install() -> None:
    """Makes `import onnxruntime` give Linnet, here and in the processes that this one starts."""
    present = sys.modules.get("onnxruntime")
    if present and getattr(present, "InferenceSession", None) is not linnet.InferenceSession:
        raise errors.Fail("ONNX Runtime is already imported; call linnet.compat.install() earlier")
    sys.path[:] = [_SHIM, *(folder for folder in sys.path if folder != _SHIM)]
    _pass_on_to_children()
    importlib.import_module("onnxruntime")


def _add_module(parent: types.ModuleType, name: str, contents: dict[str, Any]) -> types.ModuleType:
    module = types.ModuleType(f"{parent.__name__}.{name}")
    module.__spec__ = importlib.machinery.ModuleSpec(module.__name__, None)
    vars(module).update(contents)
    sys.modules[module.__name__] = module
    setattr(parent, name, module)
    return module


def _fill(package: types.ModuleType) -> None:
    """Gives the shim, or the companion distribution's package, its contents."""
    names = {name: getattr(linnet, name) for name in linnet.__all__}
    vars(package).update(names | _FACTS, version=ONNXRUNTIME_VERSION, cuda_version="")
    # If ONNX Runtime is installed too, its offline tools are found after Linnet's own modules.
    folders = pkgutil.extend_path([os.path.join(_SHIM, "onnxruntime")], "onnxruntime")
    package.__path__ = [*folders, os.path.join(_SHIM, "without_tools")]
    capi_folders = [os.path.join(folder, "capi") for folder in folders]
    capi = _add_module(package, "capi", {"__path__": capi_folders})
    helpers = {"__getattr__": functools.partial(_offline_tools.native_helper, capi_folders)}
    for name in ("onnxruntime_pybind11_state", "_pybind_state"):
        extension = _add_module(capi, name, names | _EXTENSION | helpers)
    wrappers = {"C": extension, "Session": linnet.InferenceSession, **_WRAPPERS_HELPERS}
    _add_module(capi, "onnxruntime_inference_collection", names | wrappers)
    _add_module(capi, "build_and_package_info", _FACTS)
    if _offline_tools.MissingToolFinder not in sys.meta_path:
        sys.meta_path.append(_offline_tools.MissingToolFinder)


def _installed_script(word: str) -> str | None:
    """This environment's script of that name, unless the word is an option or names a file."""
    if word.startswith("-") or os.path.dirname(word) or os.path.isfile(word):
        return None
    return shutil.which(word, path=sysconfig.get_path("scripts")) or shutil.which(word)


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
    _pass_on_to_children()
    if script := _installed_script(words[0]):
        os.execv(script, [script, *words[1:]])
    os.execv(sys.executable, [sys.executable, *flags, *words])


if __name__ == "__main__":
    main()

"""ONNX Runtime's quantisers, optimiser and converters stay its own. These let them be imported
beside Linnet where ONNX Runtime is installed, and say how to get them where it is not."""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import os
import sys
import types
from collections.abc import Sequence
from typing import Any

_PACKAGES = ("datasets", "quantization", "tools", "transformers")
_EXTENSION = "onnxruntime_pybind11_state"
# Functions of its extension module that rewrite weights or describe operators, and run no model.
_NATIVE_PREFIXES = (
    "quantize_",
    "pack_fp4_",
    "get_all_op",
    "get_shape_inference_",
    "opkernel",
    "schemadef",
)
_ADVICE = (
    "is one of ONNX Runtime's offline tools, and `onnxruntime` here is Linnet. Run the tool in an "
    "environment with Microsoft's package (`pip install onnxruntime`); Linnet loads what it writes"
)


class MissingToolFinder:
    """Last on `sys.meta_path`, so that it is asked only for what nothing else has."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        top, _, rest = name.partition(".")
        # importlib.util.find_spec only asks whether there is such a module.
        if top != "onnxruntime" or sys._getframe(2).f_code.co_name == "find_spec":
            return
        if rest.partition(".")[0] in _PACKAGES:
            raise ModuleNotFoundError(f"{name} {_ADVICE}", name=name)
        if rest == "training":
            raise ModuleNotFoundError(
                f"{name}: Linnet runs models and does not train them", name=name
            )


@functools.cache
def _extension(folder: str) -> types.ModuleType | None:
    # Under its usual name it would take the place of Linnet's module in sys.modules.
    spec = importlib.machinery.PathFinder.find_spec(f"{__name__}.{_EXTENSION}", [folder])
    if not spec or not spec.loader:
        return None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def native_helper(folders: Sequence[str], name: str) -> Any:
    """A module's `__getattr__`, given the folders of `onnxruntime.capi`."""
    if name.startswith(_NATIVE_PREFIXES):
        for folder in filter(os.path.isdir, folders):
            if module := _extension(folder):
                return getattr(module, name)
        raise ImportError(f"{name} {_ADVICE}")
    raise AttributeError(f"module 'onnxruntime.capi' has no attribute {name!r} in Linnet")

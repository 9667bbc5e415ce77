"""LoRA adapters, in ONNX Runtime's `.onnx_adapter` format."""

from __future__ import annotations

import operator
import os
import warnings

from linnet import _core
from linnet._environment import Path
from linnet._values import OrtValue


class LoraAdapter:
    """Tensors that `RunOptions.add_active_adapter` feeds to the inputs of their names."""

    def __init__(self) -> None:
        self._native = _core.Adapter()

    def Load(self, file_path: Path, /) -> None:
        """Reads the file. Run options in which this adapter is active then use the new tensors."""
        self._native.load(os.fsencode(file_path))


def _version(number: int) -> int:
    if not -(2**31) <= operator.index(number) < 2**31:
        raise TypeError(f"a version must fit in 32 bits, which {number} does not")
    return operator.index(number)


class AdapterFormat:
    """The contents of an adapter's file, to read or to write."""

    def __init__(self, adapter: _core.Adapter | None = None) -> None:
        contents = (0, 0, {}) if adapter is None else adapter.describe()
        self._adapter_version, self._model_version, tensors = contents
        self._parameters = {name: OrtValue(tensor) for name, tensor in tensors.items()}

    @staticmethod
    def read_adapter(file_path: Path) -> AdapterFormat:
        adapter = LoraAdapter()
        adapter.Load(file_path)
        return AdapterFormat(adapter._native)

    def export_adapter(self, file_path: Path) -> None:
        tensors = {
            name: (value._copy_to(None) if value._tensor.on_device else value)._tensor
            for name, value in self._parameters.items()
        }
        path = os.fsencode(file_path)
        _core.save_adapter(path, self._adapter_version, self._model_version, tensors)

    def get_format_version(self) -> int:
        return _core.ADAPTER_FORMAT

    def set_adapter_version(self, adapter_version: int) -> None:
        self._adapter_version = _version(adapter_version)

    def get_adapter_version(self) -> int:
        return self._adapter_version

    def set_model_version(self, model_version: int) -> None:
        self._model_version = _version(model_version)

    def get_model_version(self) -> int:
        return self._model_version

    def set_parameters(self, params: dict[str, OrtValue]) -> None:
        for name, value in params.items():
            if not isinstance(value, OrtValue):
                raise TypeError(f"parameter {name!r} is {type(value).__name__}, not an OrtValue")
        self._parameters = dict(params)

    def get_parameters(self) -> dict[str, OrtValue]:
        return dict(self._parameters)

    format_version = property(get_format_version)
    adapter_version = property(get_adapter_version, set_adapter_version)
    model_version = property(get_model_version, set_model_version)
    parameters = property(get_parameters, set_parameters)


def warn_of_adapters(options: _core.RunControl | None, method: str) -> None:
    """For the kinds of run to which ONNX Runtime does not apply them."""
    if isinstance(options, _core.RunControl) and _core.has_adapters(options):
        warnings.warn(f"active adapters have no effect on {method}", stacklevel=3)

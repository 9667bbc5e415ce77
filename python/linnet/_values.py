"""OrtValue: a tensor that stays where it is, on the host or on a device."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from linnet import _core, _dlpack, _types
from linnet._absent import SparseTensor
from linnet._convert import HasTensor, from_array
from linnet._environment import Allocator, default_environment
from linnet._memory import DeviceType, OrtMemoryInfo, memory_of
from linnet._types import ELEMENT, OPTIONAL, SEQUENCE, STRING, Array
from linnet.errors import InvalidArgument

ElementType = npt.DTypeLike | int


class OrtValue(HasTensor):
    """A tensor, sequence, map or optional. Make one with the static methods."""

    def __init__(self, tensor: _core.Tensor | OrtValue, allocator: Allocator | None = None) -> None:
        if isinstance(tensor, OrtValue):
            allocator, tensor = tensor._allocator, tensor._tensor
        elif not isinstance(tensor, _core.Tensor):
            raise InvalidArgument(
                "make an OrtValue with a static method, such as ortvalue_from_numpy"
            )
        self._tensor: _core.Tensor = tensor
        self._allocator: Allocator | None = allocator

    @staticmethod
    def allocate(
        shape: Sequence[int], element_type: ElementType, allocator: Allocator | None = None
    ) -> OrtValue:
        """A tensor in the allocator's memory, with elements that are not initialised."""
        kind, native = _types.type_of(element_type), allocator._native if allocator else None
        return OrtValue(_core.Tensor.allocate(kind, _types.sizes_of(shape), native), allocator)

    @staticmethod
    def _at(
        address: int,
        shape: Sequence[int],
        element_type: ElementType,
        allocator: Allocator | None,
        owner: object = None,
    ) -> OrtValue:
        kind, sizes = _types.type_of(element_type), _types.sizes_of(shape)
        address = _types.whole_number("an address", address, 64)
        native = allocator._native if allocator else None
        return OrtValue(_core.Tensor.wrap(kind, sizes, address, native, owner, True), allocator)

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: Array,
        /,
        device_type: DeviceType = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        """On the CPU it shares the array's memory, if the layout allows."""
        value = OrtValue(from_array(np.asarray(numpy_obj)))
        allocator = memory_of(device_type, device_id, default_environment(), vendor_id)
        return value._copy_to(allocator) if allocator else value

    @staticmethod
    def ortvalue_from_numpy_with_onnx_type(data: Array, /, onnx_element_type: int) -> OrtValue:
        """Reads the array's bits as another type, such as uint16 as bfloat16."""
        source = from_array(data)
        bits = _core.type_bits(onnx_element_type)
        if source.type == STRING or max(bits, 8) != _core.type_bits(source.type):
            name = _types.onnx_name(onnx_element_type)
            raise InvalidArgument(f"an array of {data.dtype} cannot be read as {name}")
        address, writable = source.address, source.writable
        return OrtValue(
            _core.Tensor.wrap(onnx_element_type, data.shape, address, None, source, writable)
        )

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int],
        element_type: ElementType,
        device_type: DeviceType = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> OrtValue:
        env = default_environment()
        if memory_info is None:
            allocator = memory_of(device_type, device_id, env, vendor_id)
            return OrtValue.allocate(shape, element_type, allocator)
        kind, device = memory_info._kind_and_device()
        allocator = None if kind == "host" else env._memory(device, kind)
        return OrtValue.allocate(shape, element_type, allocator)

    @staticmethod
    def ort_value_from_sparse_tensor(sparse_tensor: Any) -> Any:
        return SparseTensor()

    def as_sparse_tensor(self) -> Any:
        return SparseTensor()

    @staticmethod
    def from_dlpack(data: Any) -> OrtValue:
        """It shares the memory of a dense tensor. Any other is copied to the host."""
        env = default_environment()
        tensor, device = _dlpack.import_tensor(data, env)
        return OrtValue(tensor, memory_of(device, 0, env))

    def _copy_to(self, allocator: Allocator | None) -> OrtValue:
        copy = OrtValue.allocate(self._tensor.shape, self._tensor.type, allocator)
        copy._tensor.copy_from(self._tensor)
        return copy

    def _is_host_tensor(self) -> bool:
        return self._tensor.type <= ELEMENT and not self._tensor.on_device

    @property
    def _device(self) -> str:
        return self._allocator.device if self._allocator and self._tensor.on_device else "cpu"

    def numpy(self) -> Any:
        """A view of host memory, or a copy of a device's. A container is a list, dict or None."""
        return (self._copy_to(None) if self._tensor.on_device else self)._tensor.value()

    def update_inplace(self, data: Array | OrtValue) -> None:
        """Copies elements of the same type and shape into this tensor's memory."""
        source = data._tensor if isinstance(data, OrtValue) else from_array(np.asarray(data))
        self._tensor.copy_from(source)

    def shape(self) -> list[int]:
        return list(self._tensor.shape)

    def data_type(self) -> str:
        return _types.onnx_name(self._tensor.type)

    def element_type(self) -> int:
        return self._tensor.type & ELEMENT

    def data_ptr(self) -> int:
        return self._tensor.address

    def device_name(self) -> str:
        return self._device.partition(":")[0]

    def tensor_size_in_bytes(self) -> int:
        return (math.prod(self._tensor.shape) * _core.type_bits(self._tensor.type) + 7) // 8

    def has_value(self) -> bool:
        return not self._tensor.type & OPTIONAL or self._tensor.value() is not None

    def is_tensor(self) -> bool:
        return self._tensor.type & ~OPTIONAL <= ELEMENT

    def is_tensor_sequence(self) -> bool:
        return self._tensor.type & ~(OPTIONAL | ELEMENT) == SEQUENCE

    def is_sparse_tensor(self) -> bool:
        return False

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False and self._tensor.on_device:
            raise ValueError("the tensor is in device memory, so an array of it is a copy")
        # NumPy 1 passes no `copy`, and takes no None for it.
        array = self.numpy()
        return np.asarray(array, dtype) if copy is None else np.array(array, dtype, copy=copy)

    def __dlpack__(self, stream: Any = None, *, copy: bool | None = None, **request: Any) -> Any:
        wanted = request.get("dl_device")
        allocator = None if wanted and wanted[0] == _dlpack.CPU else self._allocator
        moves = allocator is None and self._tensor.on_device
        value = self._copy_to(allocator) if copy or (moves and copy is None) else self
        return _dlpack.export_tensor(value._tensor, value._device, stream=stream, **request)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.dlpack_device(self._device)

    # ---- It also stands for the class of this name in ONNX Runtime's extension module ----

    def _get_c_value(self) -> OrtValue:
        return self

    _ortvalue = property(_get_c_value)

    def to_dlpack(self) -> Any:
        return self.__dlpack__()

    @staticmethod
    def ortvalue_from_shape_and_type_for_memory_info(
        shape: Sequence[int], element_type: ElementType, memory_info: OrtMemoryInfo
    ) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, memory_info=memory_info)

    ortvalue_from_shape_and_onnx_type = ortvalue_from_shape_and_type
    ortvalue_from_shape_and_onnx_type_for_memory_info = ortvalue_from_shape_and_type_for_memory_info

    def __reduce__(self) -> tuple[Any, ...]:
        if self._tensor.type > ELEMENT:
            raise TypeError(f"an OrtValue of {self.data_type()} cannot be pickled")
        return OrtValue.ortvalue_from_numpy, (self.numpy(),)

    def __repr__(self) -> str:
        return f"OrtValue({self.data_type()}, shape={self.shape()}, device={self._device!r})"

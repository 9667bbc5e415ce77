"""The list of OrtValues that libraries over PyTorch pass to ONNX Runtime's inner classes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from linnet._environment import default_environment
from linnet._memory import NativeDevice, memory_of
from linnet._values import ElementType, OrtValue


class OrtValueVector:
    def __init__(self, values: Iterable[OrtValue] = ()) -> None:
        self._values = list(values)

    def push_back(self, dlpack_tensor: Any) -> None:
        """Also takes an OrtValue."""
        is_value = isinstance(dlpack_tensor, OrtValue)
        self._values.append(dlpack_tensor if is_value else OrtValue.from_dlpack(dlpack_tensor))

    def push_back_batch(
        self,
        tensors: Sequence[Any],
        addresses: Sequence[int],
        element_types: Sequence[ElementType],
        shapes: Sequence[Sequence[int]],
        devices: Sequence[NativeDevice],
    ) -> None:
        """Wraps the memory of each of `tensors`, and keeps it alive."""
        rows = zip(tensors, addresses, element_types, shapes, devices, strict=True)
        for owner, address, element_type, shape, device in rows:
            allocator = memory_of(device, 0, default_environment())
            self._values.append(OrtValue._at(address, shape, element_type, allocator, owner))

    def reserve(self, count: int) -> None:
        """A list grows by itself."""

    def shrink_to_fit(self) -> None:
        """A list shrinks by itself."""

    def element_type_at(self, idx: int) -> int:
        return self[idx].element_type()

    def dlpack_at(self, idx: int) -> Any:
        return self[idx].to_dlpack()

    def to_dlpacks(self, to_tensor: Callable[[Any], Any] | None) -> list[Any]:
        capsules = [value.to_dlpack() for value in self]
        return capsules if to_tensor is None else [to_tensor(capsule) for capsule in capsules]

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[OrtValue]:
        return iter(self._values)

    def __getitem__(self, idx: int) -> OrtValue:
        return self._values[idx]

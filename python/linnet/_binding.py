"""IOBinding: inputs and outputs that are named once, and stay in their memory between runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from linnet._convert import shared_or_copied
from linnet._environment import Allocator
from linnet._inner import BindingAttributes
from linnet._memory import DeviceType, memory_of
from linnet._providers import CUDA
from linnet._value_vector import OrtValueVector
from linnet._values import ElementType, OrtValue
from linnet.errors import Fail, InvalidArgument

if TYPE_CHECKING:
    from linnet._session import InferenceSession

# The tensor that an output is written to, or the memory of a new one; None is the host's.
Target = OrtValue | Allocator | None


class IOBinding(BindingAttributes):
    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._targets: dict[str, Target] = {}
        self._results: dict[str, OrtValue] = {}

    def _memory(self, device_type: DeviceType, device_id: int) -> Allocator | None:
        return memory_of(device_type, device_id, self._session.environment)

    def _bind_input(self, name: str, value: Any) -> None:
        self._session._native.input_index(name)
        # ONNX Runtime copies host memory to the GPU now, so callers reuse their buffer.
        is_copied = CUDA in self._session._built.providers
        if is_copied and isinstance(value, np.ndarray):
            value = value.copy()
        elif is_copied and isinstance(value, OrtValue) and value._is_host_tensor():
            value = value._copy_to(None)
        self._inputs[name] = shared_or_copied(value)

    def _bind_output(self, name: str, target: Target) -> None:
        self._session._native.output_index(name)
        self._targets[name] = target
        self._results.pop(name, None)
        if isinstance(target, OrtValue):
            self._results[name] = target

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """Each run reads what a dense array holds at that time. A session on CUDA copies it now."""
        self._bind_input(name, arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: DeviceType,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The caller keeps the memory at `buffer_ptr` alive."""
        allocator = self._memory(device_type, device_id)
        self._bind_input(name, OrtValue._at(buffer_ptr, shape, element_type, allocator))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        if not isinstance(ortvalue, OrtValue):
            raise TypeError(f"expected an OrtValue, not {type(ortvalue).__name__}")
        self._bind_output(name, ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: DeviceType = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run makes a new tensor on that device."""
        allocator = self._memory(device_type, device_id)
        if buffer_ptr is None:
            self._bind_output(name, allocator)
        elif element_type is None or shape is None:
            raise InvalidArgument("with buffer_ptr, element_type and shape are needed too")
        else:
            self._bind_output(name, OrtValue._at(buffer_ptr, shape, element_type, allocator))

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        for name in self._targets:
            if name not in self._results:
                raise Fail(f"output {name!r} has no value until the binding has been run")
        return [self._results[name] for name in self._targets]

    def get_outputs_as_ortvaluevector(self) -> OrtValueVector:
        return OrtValueVector(self.get_outputs())

    def copy_outputs_to_cpu(self) -> list[Any]:
        """Copies that later runs leave alone."""
        return [
            (v._copy_to(None) if v._is_host_tensor() else v).numpy() for v in self.get_outputs()
        ]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._results.clear()

    def _synchronize(self, bound: Iterable[Any]) -> None:
        for allocator in {
            value._allocator if isinstance(value, OrtValue) else None for value in bound
        }:
            if allocator:
                allocator._native.synchronize()
        self._session._native.synchronize()

    def synchronize_inputs(self) -> None:
        """Waits for all work on the session's and the inputs' devices, such as PyTorch's."""
        self._synchronize(self._inputs.values())

    def synchronize_outputs(self) -> None:
        """The same for the outputs. A run's own work is done when it returns."""
        self._synchronize(self._targets.values())

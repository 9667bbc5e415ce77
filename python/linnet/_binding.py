"""IOBinding: inputs and outputs that are named once, and stay in their memory between runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from linnet._environment import Allocator
from linnet._values import ElementType, OrtValue, memory_of
from linnet.errors import Fail, InvalidArgument

if TYPE_CHECKING:
    from linnet._session import InferenceSession

# The tensor that an output is written to, or the memory of a new one; None is the host's.
Target = OrtValue | Allocator | None


class IOBinding:
    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._targets: dict[str, Target] = {}
        self._results: dict[str, OrtValue] = {}

    def _memory(self, device_type: str, device_id: int) -> Allocator | None:
        return memory_of(device_type, device_id, self._session.environment)

    def _bind_input(self, name: str, value: Any) -> None:
        self._session._native.input_place(name)
        self._inputs[name] = value

    def _bind_output(self, name: str, target: Target) -> None:
        self._session._native.output_place(name)
        self._targets[name] = target
        self._results.pop(name, None)
        if isinstance(target, OrtValue):
            self._results[name] = target

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """Each run reads what the array holds at that time."""
        self._bind_input(name, arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The caller keeps the memory at `buffer_ptr` alive."""
        home = self._memory(device_type, device_id)
        self._bind_input(name, OrtValue._at(buffer_ptr, shape, element_type, home))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        if not isinstance(ortvalue, OrtValue):
            raise TypeError(f"expected an OrtValue, not {type(ortvalue).__name__}")
        self._bind_output(name, ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run makes a new tensor on that device."""
        home = self._memory(device_type, device_id)
        if buffer_ptr is None:
            self._bind_output(name, home)
        elif element_type is None or shape is None:
            raise InvalidArgument("with buffer_ptr, element_type and shape are needed too")
        else:
            self._bind_output(name, OrtValue._at(buffer_ptr, shape, element_type, home))

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        for name in self._targets:
            if name not in self._results:
                raise Fail(f"output {name!r} has no value until the binding has been run")
        return [self._results[name] for name in self._targets]

    def copy_outputs_to_cpu(self) -> list[Any]:
        """Copies that later runs leave alone."""
        bound = zip(self._targets.values(), self.get_outputs(), strict=True)
        return [(v._copy_to(None) if v is target else v).numpy() for target, v in bound]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Nothing is pending: binding copies nothing."""

    def synchronize_outputs(self) -> None:
        """Nothing is pending: a run returns when every device has finished."""

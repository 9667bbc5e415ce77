"""ONNX Runtime's sessions and bindings wrap objects of its extension module, and libraries reach
for those, as `session._sess` and `binding._iobinding`. Here they are views of the outer objects."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from linnet._memory import NativeDevice
from linnet._options import RunOptions, SessionOptions
from linnet._value_vector import OrtValueVector
from linnet._values import ElementType, OrtValue

if TYPE_CHECKING:
    from linnet._binding import IOBinding
    from linnet._session import InferenceSession

_call = operator.methodcaller


class _Derived:
    """A property that a subclass or a library may also assign, as it could the attribute."""

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read = read

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else self._read(instance)


def _outer_result(method: str) -> property:
    return property(lambda inner: getattr(inner._outer, method)())


def _outer_method(name: str) -> Callable[..., Any]:
    def forward(inner: Any, /, *arguments: Any) -> Any:
        return getattr(inner._outer, name)(*arguments)

    return forward


class NativeSession:
    """The class that the extension module calls InferenceSession."""

    def __init__(
        self, options: SessionOptions, model: str | bytes, is_path: bool, read_config: bool
    ) -> None:
        from linnet._session import InferenceSession  # which imports this module

        self._make = functools.partial(
            InferenceSession, model, options, read_config_from_model=read_config
        )

    @classmethod
    def _of(cls, session: InferenceSession) -> NativeSession:
        view = cls.__new__(cls)
        view._outer = session
        return view

    @functools.cached_property
    def _outer(self) -> InferenceSession:
        """For a question that comes before `initialize_session`."""
        return self._make()

    def initialize_session(
        self,
        providers: Sequence[str],
        provider_options: Sequence[Mapping[str, str]],
        disabled_optimizers: Iterable[str],
    ) -> None:
        self._outer = self._make(providers, provider_options)

    def run_with_ort_values(
        self, feeds: Mapping[str, OrtValue], names: Sequence[str], options: RunOptions | None
    ) -> OrtValueVector:
        return OrtValueVector(self._outer.run_with_ort_values(names, feeds, options))

    def run_with_iobinding(self, binding: SessionIOBinding, options: RunOptions | None) -> None:
        self._outer.run_with_iobinding(binding._outer, options)

    def create_ortvalue_from_shape_and_type(
        self, shape: Sequence[int], element_type: ElementType, device: NativeDevice
    ) -> OrtValue:
        return self._outer.create_ortvalue_from_shape_and_type(shape, element_type, device)

    def set_tuning_results(self, results: Sequence[Any], error_on_invalid: bool) -> None:
        self._outer.set_tuning_results(results, error_on_invalid=error_on_invalid)

    def is_webgpu_graph_capture_enabled(self) -> bool:
        return False

    def webgpu_context_id(self) -> int:
        return -1

    create_ortvalue_from_shape_and_onnx_type = create_ortvalue_from_shape_and_type
    run = _outer_method("run")
    run_async = _outer_method("run_async")
    run_with_ortvaluevector = _outer_method("run_with_ortvaluevector")
    end_profiling = _outer_method("end_profiling")
    get_providers = _outer_method("get_providers")
    get_provider_options = _outer_method("get_provider_options")
    get_provider_graph_assignment_info = _outer_method("get_provider_graph_assignment_info")
    get_tuning_results = _outer_method("get_tuning_results")
    release_captured_graph = _outer_method("release_captured_graph")
    set_ep_dynamic_options = _outer_method("set_ep_dynamic_options")
    get_profiling_start_time_ns = _outer_result("get_profiling_start_time_ns")
    session_options = _outer_result("get_session_options")
    inputs_meta = _outer_result("get_inputs")
    outputs_meta = _outer_result("get_outputs")
    overridable_initializers = _outer_result("get_overridable_initializers")
    model_meta = _outer_result("get_modelmeta")
    input_meminfos = _outer_result("get_input_memory_infos")
    output_meminfos = _outer_result("get_output_memory_infos")
    input_epdevices = _outer_result("get_input_epdevices")


class SessionIOBinding:
    """An IOBinding whose devices are NativeDevices."""

    def __init__(self, session: NativeSession) -> None:
        self._outer = session._outer.io_binding()

    @classmethod
    def _of(cls, binding: IOBinding) -> SessionIOBinding:
        view = cls.__new__(cls)
        view._outer = binding
        return view

    def bind_input(self, name: str, array_or_device: Any, *type_shape_and_address: Any) -> None:
        if type_shape_and_address:
            self._outer.bind_input(name, array_or_device, 0, *type_shape_and_address)
        else:
            self._outer.bind_cpu_input(name, array_or_device)

    def bind_output(self, name: str, device: NativeDevice, *type_shape_and_address: Any) -> None:
        self._outer.bind_output(name, device, 0, *type_shape_and_address)

    def get_outputs(self) -> OrtValueVector:
        return self._outer.get_outputs_as_ortvaluevector()

    bind_ortvalue_input = _outer_method("bind_ortvalue_input")
    bind_ortvalue_output = _outer_method("bind_ortvalue_output")
    clear_binding_inputs = _outer_method("clear_binding_inputs")
    clear_binding_outputs = _outer_method("clear_binding_outputs")
    copy_outputs_to_cpu = _outer_method("copy_outputs_to_cpu")
    synchronize_inputs = _outer_method("synchronize_inputs")
    synchronize_outputs = _outer_method("synchronize_outputs")


def _source_if(kind: type) -> _Derived:
    return _Derived(lambda s: s._recipe.source if isinstance(s._recipe.source, kind) else None)


class SessionAttributes:
    """The private attributes of ONNX Runtime's sessions."""

    _sess = _Derived(NativeSession._of)
    _model_path = _source_if(str)
    _model_bytes = _source_if(bytes)
    _sess_options = _sess_options_initial = _Derived(_call("get_session_options"))
    _inputs_meta = _Derived(_call("get_inputs"))
    _outputs_meta = _Derived(_call("get_outputs"))
    _overridable_initializers = _Derived(_call("get_overridable_initializers"))
    _model_meta = _Derived(_call("get_modelmeta"))
    _input_meminfos = _Derived(_call("get_input_memory_infos"))
    _output_meminfos = _Derived(_call("get_output_memory_infos"))
    _input_epdevices = _Derived(_call("get_input_epdevices"))
    _providers = _Derived(_call("get_providers"))
    _provider_options = _Derived(_call("get_provider_options"))
    _profiling_start_time_ns = _Derived(_call("get_profiling_start_time_ns"))
    _enable_fallback = _Derived(operator.attrgetter("_recipe.provider_fallback"))
    _fallback_providers = _Derived(lambda _: ["CPUExecutionProvider"])


class BindingAttributes:
    _iobinding = _Derived(SessionIOBinding._of)

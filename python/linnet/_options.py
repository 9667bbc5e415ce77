"""SessionOptions and RunOptions, with the fields and methods that ONNX Runtime's have."""

from __future__ import annotations

import copy
import dataclasses
import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from linnet import _core, _entries
from linnet._adapters import LoraAdapter
from linnet._environment import Device, Path, Policy
from linnet._hosting import OperatorLibrary
from linnet._providers import OrtEpDevice, Provider
from linnet._reports import ModelMetadata
from linnet._values import OrtValue
from linnet.errors import InvalidArgument, NotFound

Chooser = Callable[[list[Device], ModelMetadata], Sequence[Device]]
Delegate = Callable[[list[OrtEpDevice], dict[str, str], dict[str, str], int], Sequence[OrtEpDevice]]


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtExecutionProviderDevicePolicy(enum.IntEnum):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


@dataclasses.dataclass
class _AskDelegate:
    """A chooser in ONNX Runtime's terms."""

    delegate: Delegate

    def __call__(self, devices: list[Device], model: ModelMetadata) -> list[Device]:
        offered = [OrtEpDevice(device) for device in devices]
        chosen = self.delegate(offered, model.custom_metadata_map, {}, len(offered))
        return [each.linnet_device for each in chosen]


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise NotFound(f"there is no configuration entry {key!r}")
    return entries[key]


@dataclasses.dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""  # where a session writes the model, simplified
    use_per_session_threads: bool = True  # False takes the count of set_global_thread_pool_sizes
    log_severity_level: int = -1
    logid: str = ""
    memory_limit: int = 0  # bytes that a load or a run may take; 0 for any
    load_time_limit: float = 0  # seconds for reading the model, and for compiling it; 0 for any
    copy_files: bool | None = None  # True reads all external data at once; False maps the files

    # These tune ONNX Runtime's internals. Linnet stores them and ignores them.
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_verbosity_level: int = 0

    _config: dict[str, str] = dataclasses.field(default_factory=dict, init=False, repr=False)
    _fixed_dims: dict[str, int] = dataclasses.field(default_factory=dict, init=False, repr=False)
    _denoted_dims: dict[str, int] = dataclasses.field(default_factory=dict, init=False, repr=False)
    _constants: dict[str, OrtValue] = dataclasses.field(
        default_factory=dict, init=False, repr=False
    )
    _externals: dict[str, OrtValue] = dataclasses.field(
        default_factory=dict, init=False, repr=False
    )
    _files: dict[str, bytes] = dataclasses.field(default_factory=dict, init=False, repr=False)
    _providers: list[Provider] = dataclasses.field(default_factory=list, init=False, repr=False)
    _policy: Policy | Chooser | None = dataclasses.field(default=None, init=False, repr=False)
    _libraries: list[OperatorLibrary] = dataclasses.field(
        default_factory=list, init=False, repr=False
    )
    _has_context_callback: bool = dataclasses.field(default=False, init=False, repr=False)
    _loads: _core.RunControl = dataclasses.field(
        default_factory=_core.RunControl, init=False, repr=False
    )

    def set_load_cancellation_flag(self, value: bool) -> None:
        """While it is set, from any thread, loads with these options raise `Stopped`."""
        self._loads.terminate = value

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._config[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._config, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Promises the size of an input axis. A name that the model lacks is ignored."""
        self._fixed_dims[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Promises the size of each input axis that has this denotation, such as DATA_BATCH."""
        self._denoted_dims[denotation] = size

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Takes the place of a weight. Its memory must not change while a session uses it.

        Sessions with such options hold their equal weights once.
        """
        self._constants[name] = value if value.device_name() == "cpu" else value._copy_to(None)

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        """Each takes the place of a weight, which must exist. A session copies them."""
        if len(names) != len(values):
            raise InvalidArgument(f"there are {len(names)} names for {len(values)} values")
        self._externals.update(zip(names, values, strict=True))

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        if not len(names) == len(buffers) == len(lengths):
            raise InvalidArgument("there must be one buffer and one length for each name")
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            data = buffer if isinstance(buffer, bytes) else bytes(memoryview(buffer))
            self._files[name] = data[:length]

    def add_provider(self, name: str, options: Mapping[str, Any]) -> None:
        self._providers.append((name, dict(options)))

    def add_provider_for_devices(
        self, ep_devices: Sequence[OrtEpDevice], options: Mapping[str, Any]
    ) -> None:
        for each in ep_devices:
            self.add_provider(each.linnet_device.name, options)

    def has_providers(self) -> bool:
        return bool(self._providers) or self._policy is not None

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy) -> None:
        self._policy = list(Policy)[OrtExecutionProviderDevicePolicy(policy)]

    def set_provider_selection_policy_delegate(self, delegate: Delegate) -> None:
        self._policy = _AskDelegate(delegate)

    def register_custom_ops_library(self, path: Path) -> None:
        """Loads a library that was built for ONNX Runtime. Its operators run on the CPU."""
        self._libraries.append(OperatorLibrary(path, self._config))

    def set_ep_context_data_read_func(
        self, read_func: Callable[[str, Any], object], max_data_size: int
    ) -> None:
        """Only plugins would call it, and here they cannot, so a session with one is refused."""
        self._has_context_callback = True

    def clear_ep_context_data_read_func(self) -> None:
        self._has_context_callback = False

    def _for_session(self) -> SessionOptions:
        """A copy that later changes to these options, or to external initializers, do not reach.

        Only the cancellation flag is shared.
        """
        twin = copy.copy(self)
        twin._loads = self._loads
        _entries.follow_aliases(twin)
        twin._externals = {name: value._copy_to(None) for name, value in self._externals.items()}
        return twin

    def __copy__(self) -> SessionOptions:
        twin = SessionOptions()
        for name, value in self._fields().items():
            setattr(twin, name, copy.copy(value) if isinstance(value, dict | list) else value)
        return twin

    def _fields(self) -> dict[str, Any]:
        names = (field.name for field in dataclasses.fields(self) if field.name != "_loads")
        return {name: getattr(self, name) for name in names}

    def __getstate__(self) -> dict[str, Any]:
        """False was once the default of `copy_files`, so in a pickle it is not a choice."""
        maps = self.copy_files is not None and not self.copy_files
        return self._fields() | {"copy_files": "never" if maps else bool(self.copy_files)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._loads = _core.RunControl()
        for name, value in (SessionOptions()._fields() | state).items():
            setattr(self, name, value)
        stored = state.get("copy_files")
        self.copy_files = False if stored == "never" else True if stored else None


class RunOptions(_core.RunControl):
    """Setting `terminate`, from any thread, stops the runs that were given these options.

    So does `time_limit`, after that many seconds of each run. Either raises `Stopped`.
    With `enable_profiling`, each run writes a profile whose name starts with `profile_file_prefix`.
    """

    def __init__(self, *, time_limit: float = 0) -> None:
        super().__init__()
        self.time_limit = time_limit
        self.log_severity_level, self.log_verbosity_level, self.logid = -1, 0, ""
        self.only_execute_path_to_fetches = False
        self._config: dict[str, str] = {}

    def add_active_adapter(self, adapter: LoraAdapter, /) -> None:
        """Feeds the adapter's tensors to `run` and `run_with_ort_values`."""
        if not isinstance(adapter, LoraAdapter):
            raise TypeError(f"expected a LoraAdapter, not {type(adapter).__name__}")
        adapter._native.activate(self)

    def add_run_config_entry(self, key: str, value: str) -> None:
        _entries.warn(_core.review_run_entries({key: value}))
        if key == _entries.ARENA_SHRINKAGE:
            _core.shrink_after_runs(self, value)
        self._config[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._config, key)

"""InferenceSession."""

from __future__ import annotations

import concurrent.futures
import copy
import dataclasses
import os
import traceback
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from linnet import _entries, _providers
from linnet._adapters import warn_of_adapters
from linnet._binding import IOBinding, Target
from linnet._convert import shared_or_copied
from linnet._environment import Allocator, Environment, Path, Policy, default_environment
from linnet._files import Files
from linnet._hosting import Work
from linnet._inner import SessionAttributes
from linnet._memory import (
    DeviceType,
    NativeDevice,
    OrtAllocatorType,
    OrtDeviceMemoryType,
    OrtMemoryInfo,
    OrtMemType,
    memory_of,
)
from linnet._options import Chooser, RunOptions, SessionOptions
from linnet._providers import OrtEpDevice
from linnet._recipe import Recipe, source_of
from linnet._reports import (
    ModelMetadata,
    NodeArg,
    NodePlacement,
    OrtEpAssignedNode,
    OrtEpAssignedSubgraph,
    Placement,
    SharedWeights,
    Step,
)
from linnet._value_vector import OrtValueVector
from linnet._values import ElementType, OrtValue
from linnet.errors import Fail, InvalidArgument, Unsupported

Feeds = Mapping[str, Any]
Names = Sequence[str] | None

_PICKLE_FORMAT = 1
_REBUILT = ("_recipe", "_built", "_native", "_profile", "_profile_start", "_background")
_RECORDS_ASSIGNMENT = "session.record_ep_graph_assignment_info"
_HOST_MEMORY = OrtMemoryInfo("Cpu", OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, OrtMemType.DEFAULT)


class InferenceSession(SessionAttributes):
    """A model made ready to run. Any number of threads may run it at once.

    The first four arguments are those of ONNX Runtime's class. The rest are Linnet's:

    policy: a `Policy` or its name, or a function from the devices and model to those it prefers.
    devices: such as "cuda:0,cpu". Each must exist and work, and the CPU is used only if listed.
    device_options: such as {"cuda.tf32": True}.
    cpu_fallback: if false, a node that falls back to the CPU is an error.
    threads: by default, the cores that the process may use.
    plain: no fusion and no tuned kernel; slow, for checking results.
    fixed_dims: named input axes that will always have one size.
    allocators: the session's memory, each for its device and kind.
    sample_inputs: what `Policy.FASTEST` times.
    data_folder: where external data is, if not beside the model.
    """

    def __init__(
        self,
        path_or_bytes: Path | bytes | Any,
        sess_options: SessionOptions | None = None,
        providers: _providers.Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        policy: Policy | str | Chooser | None = None,
        devices: str | Sequence[str] | None = None,
        device_options: Mapping[str, Any] | None = None,
        cpu_fallback: bool = True,
        threads: int = 0,
        plain: bool = False,
        fixed_dims: Mapping[str, int] | None = None,
        allocators: Iterable[Allocator] = (),
        sample_inputs: Feeds | None = None,
        data_folder: Path | None = None,
        env: Environment | None = None,
        enable_fallback: bool = True,
        disabled_optimizers: Iterable[str] | None = None,
        read_config_from_model: bool | None = None,
        **unknown: Any,
    ) -> None:
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options must be SessionOptions, not {sess_options!r}")
        if unknown:  # which ONNX Runtime passes over too
            warnings.warn(f"InferenceSession ignores {', '.join(unknown)}", stacklevel=2)
        try:
            pairs = _providers.pair_up(providers, provider_options)
        except InvalidArgument as error:
            if not enable_fallback:
                raise
            # Programs that work on ONNX Runtime do this, since it falls back too.
            warnings.warn(f"{error}; the model runs on the CPU instead", stacklevel=2)
            pairs = []
        recipe = Recipe(
            source_of(path_or_bytes),
            (sess_options or SessionOptions())._for_session(),
            pairs,
            env or default_environment(),
            policy=policy,
            devices=devices if devices is None or isinstance(devices, str) else ",".join(devices),
            device_options=dict(device_options or {}),
            cpu_fallback=cpu_fallback,
            provider_fallback=enable_fallback,
            threads=threads,
            plain=plain,
            fixed_dims=dict(fixed_dims or {}),
            allocators=list(allocators),
            sample_inputs=dict(sample_inputs or {}),
            data_folder=None if data_folder is None else os.path.abspath(data_folder),
            reads_model_config=_entries.wants_model_config(read_config_from_model),
        )
        self._follow(recipe, saves=True)

    def _follow(self, recipe: Recipe, files: Files | None = None, saves: bool = False) -> None:
        work = Work(saves)
        work.start_profile(recipe.options)
        self._built, self._recipe = recipe.build(files, work), recipe
        self._native, profile = self._built.native, work.profile
        self._profile, self._profile_start = profile, profile.start_ns if profile else 0
        self._background: dict[int, concurrent.futures.Executor] = {}
        if profile:  # also at exit, for a session that is never freed
            weakref.finalize(self, profile.end)

    # ---- Running ----

    def run(
        self, output_names: Names, input_feed: Feeds, run_options: RunOptions | None = None
    ) -> list[Any]:
        """The outputs of those names, or all for None, as arrays that the caller owns."""
        return self._native.run(output_names, input_feed, run_options, self._profile, True)

    def run_with_ort_values(
        self,
        output_names: Names,
        input_dict_ort_values: Feeds,
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        arguments = (output_names, input_dict_ort_values, run_options, self._profile)
        return [OrtValue(tensor) for tensor in self._native.run_tensors(*arguments, {}, True)]

    def run_async(
        self,
        output_names: Names,
        input_feed: Feeds,
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, which calls `callback(outputs, user_data, error_or_empty)`."""

        def work(names: Names, feeds: Feeds) -> None:
            try:
                outputs = self._native.run(names, feeds, run_options, self._profile, False)
                error = ""
            except Exception as failure:
                outputs, error = [], str(failure) or repr(failure)
            try:
                callback(outputs, user_data, error)
            except Exception:
                traceback.print_exc()

        warn_of_adapters(run_options, "run_async")
        feeds = {name: shared_or_copied(value) for name, value in input_feed.items()}
        # Its threads end with the session, and do not survive a fork.
        fresh = concurrent.futures.ThreadPoolExecutor(thread_name_prefix="linnet")
        self._background.setdefault(os.getpid(), fresh).submit(work, copy.copy(output_names), feeds)

    def run_with_ortvaluevector(
        self,
        run_options: RunOptions | None,
        feed_names: Sequence[str],
        feeds: OrtValueVector,
        fetch_names: Sequence[str],
        fetches: OrtValueVector,
        fetch_devices: Sequence[NativeDevice],
    ) -> None:
        """Writes into `fetches`, or if that is empty fills it with tensors on those devices."""
        binding = self.io_binding()
        for name, value in zip(feed_names, feeds, strict=True):
            binding.bind_ortvalue_input(name, value)
        for index, name in enumerate(fetch_names):
            if len(fetches):
                binding.bind_ortvalue_output(name, fetches[index])
            else:
                binding.bind_output(name, fetch_devices[index] if fetch_devices else "cpu")
        self.run_with_iobinding(binding, run_options)
        fetches._values = [binding._results[name] for name in fetch_names]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        targets: dict[str, Target] = dict(iobinding._targets)
        if not targets:
            raise InvalidArgument("no output is bound")
        native = {
            name: target._tensor if isinstance(target, OrtValue) else target._native
            for name, target in targets.items()
            if target is not None
        }
        arguments = (list(targets), iobinding._inputs, run_options, self._profile, native)
        warn_of_adapters(run_options, "run_with_iobinding")
        tensors = self._native.run_tensors(*arguments, False)
        results = zip(targets.items(), tensors, strict=True)
        iobinding._results = {
            name: target if isinstance(target, OrtValue) else OrtValue(tensor, target)
            for (name, target), tensor in results
        }

    def create_ortvalue_from_shape_and_type(
        self,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: DeviceType,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        allocator = memory_of(device_type, device_id, self.environment, vendor_id)
        return OrtValue.allocate(shape, element_type, allocator)

    def trim(self) -> None:
        """Gives back scratch memory and plans now, as being idle would."""
        self._native.trim()

    def shared_weights(self) -> SharedWeights:
        """What is held once for this session and those that it shares weights with."""
        return SharedWeights(*self._native.shared_weights())

    # ---- The model ----

    def get_inputs(self) -> list[NodeArg]:
        return list(self._built.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._built.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._built.overridables)

    def get_modelmeta(self) -> ModelMetadata:
        return self._built.metadata

    def get_session_options(self) -> SessionOptions:
        return copy.copy(self._recipe.options)

    # ---- Devices ----

    @property
    def environment(self) -> Environment:
        return self._recipe.env

    @property
    def device(self) -> str:
        """What computes the results, such as "cuda:0 + cpu (avx2)"."""
        return self._native.device

    @property
    def threads(self) -> int:
        return self._native.threads

    def placement(self) -> Placement:
        """Each node's device, and why each preferred device declined it."""
        nodes, *rest = self._native.placement()
        return Placement([NodePlacement(*node) for node in nodes], *rest)

    def get_provider_graph_assignment_info(self) -> list[OrtEpAssignedSubgraph]:
        """`placement` in ONNX Runtime's terms."""
        if self._recipe.options._config.get(_RECORDS_ASSIGNMENT) != "1":
            raise Fail(f'set the entry {_RECORDS_ASSIGNMENT} to "1", or call placement()')
        parts: dict[int, OrtEpAssignedSubgraph] = {}
        for node, domain in zip(self.placement().nodes, self._native.domains(), strict=True):
            if node.part not in parts:
                parts[node.part] = OrtEpAssignedSubgraph(_providers.provider_name(node.device))
            parts[node.part]._nodes.append(OrtEpAssignedNode(node.name, domain, node.op_type))
        return [parts[number] for number in sorted(parts)]

    def _port_devices(self, outputs: bool) -> list[OrtEpDevice]:
        found = {device.name: OrtEpDevice(device) for device in self.environment._loaded_devices()}
        return [found.get(name, found["cpu"]) for name in self._native.port_devices(outputs)]

    def _port_memories(self, outputs: bool) -> list[OrtMemoryInfo]:
        own = (d.memory_info(OrtDeviceMemoryType.DEFAULT) for d in self._port_devices(outputs))
        return [memory or _HOST_MEMORY for memory in own]

    def get_input_epdevices(self) -> list[OrtEpDevice]:
        """The device that first reads each input."""
        return self._port_devices(False)

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        """The memory in which each input needs no copy."""
        return self._port_memories(False)

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return self._port_memories(True)

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        """Passes them to the session's plugins."""
        self._native.set_dynamic_options({str(key): str(value) for key, value in options.items()})

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        """Linnet captures graphs by itself, and `trim` frees them."""

    def get_tuning_results(self) -> list[dict[str, Any]]:
        """None of Linnet's providers has tunable operators."""
        return []

    def set_tuning_results(self, results: Sequence[Any], *, error_on_invalid: bool = False) -> None:
        message = "none of Linnet's providers takes tuning results"
        if results and error_on_invalid:
            raise InvalidArgument(message)
        if results:
            warnings.warn(message, stacklevel=2)

    def get_providers(self) -> list[str]:
        return list(self._built.providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return copy.deepcopy(self._built.providers)

    def set_providers(
        self,
        providers: _providers.Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Compiles the model again. If that fails, the session stays as it was."""
        pairs = _providers.pair_up(providers, provider_options)
        recipe, files = self._recipe.for_files(self._built.files)
        self._follow(dataclasses.replace(recipe, providers=pairs, policy=None, devices=None), files)

    def disable_fallback(self) -> None:
        """Makes a provider's failure in `set_providers` an error. A failed run always is one."""
        self._recipe.provider_fallback = False

    def enable_fallback(self) -> None:
        self._recipe.provider_fallback = True

    # ---- Profiling ----

    def profile(self, input_feed: Feeds) -> list[Step]:
        """Runs the model once, and gives each step with its time."""
        steps: list[Any] = []
        self._native.run_tensors(None, input_feed, None, steps, {}, True)
        return [Step(*step) for step in steps]

    def end_profiling(self) -> str:
        """Completes the file that `enable_profiling` began. Gives its path, or "" if none."""
        profile, self._profile = self._profile, None
        return os.fsdecode(profile.end()) if profile else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profile_start

    # ---- Pickling ----

    def __getstate__(self) -> dict[str, Any]:
        """The recipe alone: the receiver compiles the model for its own machine."""
        others = {name: value for name, value in vars(self).items() if name not in _REBUILT}
        recipe, files = self._recipe.for_files(self._built.files)
        state = {"recipe": vars(recipe), "files": files.portable(), "attributes": others}
        return {"format": _PICKLE_FORMAT, **state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("format") != _PICKLE_FORMAT:
            raise Unsupported(f"the session was pickled in a later format, {state.get('format')}")
        files = Files(**state["files"]) if "files" in state else None
        self._follow(Recipe(**state["recipe"]), files)
        vars(self).update(state["attributes"])

    def __repr__(self) -> str:
        source = self._model_path or f"{len(self._recipe.source)} bytes"
        return f"<linnet.InferenceSession of {source!r} on {self.device}>"

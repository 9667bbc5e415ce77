"""All that a session is made from. It is what gets pickled, in place of the compiled model."""

from __future__ import annotations

import dataclasses
import functools
import os
import pathlib
import warnings
from typing import Any

from linnet import _core, _entries, _ort, _providers
from linnet._convert import to_input
from linnet._environment import Allocator, Environment, Policy, choose, default_environment
from linnet._files import Files
from linnet._hosting import Work, request_for
from linnet._options import Chooser, SessionOptions
from linnet._reports import ModelMetadata, NodeArg
from linnet._types import onnx_name, whole_number
from linnet.errors import (
    DeviceError,
    Fail,
    InvalidArgument,
    InvalidGraph,
    MissingData,
    ModelLoadCanceled,
    NoSuchFile,
    NotFound,
    Stopped,
    UnknownOperator,
    Unsupported,
)

_POLICIES = {policy.value: number for number, policy in enumerate(Policy)}
_COPYING = {True: 1, False: -2}  # as in linnet.h


def source_of(model: Any) -> str | bytes:
    """An absolute path, or the model's bytes."""
    if isinstance(model, str | os.PathLike):
        return str(pathlib.Path(os.fsdecode(model)).absolute())
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return bytes(model.SerializeToString())
    raise TypeError(f"a model is a path, bytes or a ModelProto, not {type(model).__name__}")


@dataclasses.dataclass
class Loaded:
    """A model that has been read and checked."""

    model: _core.Model
    ports: dict[str, list[tuple[str, int, list[int | str | None]]]]
    metadata: ModelMetadata

    def axis_names(self) -> set[int | str | None]:
        return {axis for _, _, shape in self.ports["inputs"] for axis in shape}

    def node_args(self, role: str, sizes: dict[Any, int]) -> list[NodeArg]:
        return [
            NodeArg(name, onnx_name(kind), [sizes.get(axis, axis) for axis in shape])
            for name, kind, shape in self.ports[role]
        ]


def _may_want_plugins(policy: int, devices: str | None) -> bool:
    names = {name.partition(":")[0].strip() for name in (devices or "cpu").split(",")}
    stays_on_cpu = (_POLICIES[Policy.DEFAULT.value], _POLICIES[Policy.PREFER_CPU.value])
    return policy not in stays_on_cpu or not names <= {"cpu", "cuda", "npu"}


def _fill_in_sizes(outputs: list[NodeArg], shapes: list[tuple[int, ...] | None]) -> None:
    for output, shape in zip(outputs, shapes, strict=True):
        if shape is not None and len(shape) == len(output.shape):
            pairs = zip(output.shape, shape, strict=True)
            output.shape[:] = [axis if size < 0 else size for axis, size in pairs]


@dataclasses.dataclass
class Built:
    native: _core.Session
    inputs: list[NodeArg]
    outputs: list[NodeArg]
    overridables: list[NodeArg]
    metadata: ModelMetadata
    providers: dict[str, dict[str, str]]
    files: Files


@dataclasses.dataclass
class Recipe:
    source: str | bytes
    options: SessionOptions
    providers: list[_providers.Provider]
    env: Environment
    policy: str | Chooser | None = None
    devices: str | None = None
    device_options: dict[str, Any] = dataclasses.field(default_factory=dict)
    cpu_fallback: bool = True
    provider_fallback: bool = True
    threads: int = 0
    plain: bool = False
    fixed_dims: dict[str, int] = dataclasses.field(default_factory=dict)
    allocators: list[Allocator] = dataclasses.field(default_factory=list)
    sample_inputs: dict[str, Any] = dataclasses.field(default_factory=dict)
    data_folder: str | None = None
    reads_model_config: bool = False

    def build(self, earlier: Files | None = None, work: Work | None = None) -> Built:
        """`earlier` is what the files must still be."""
        try:
            return self._build(earlier, work or Work())
        except Stopped as error:
            raise ModelLoadCanceled(str(error)) from None

    def _build(self, earlier: Files | None, work: Work) -> Built:
        if bool(self.providers) + (self.policy is not None) + (self.devices is not None) > 1:
            raise InvalidArgument("give only one of providers, policy and devices")
        with work.span(
            "model_loading_uri" if isinstance(self.source, str) else "model_loading_array"
        ):
            loaded = self.load()
        if self.reads_model_config:
            _entries.follow_model(self.options, loaded.model)
            work.start_profile(self.options)
        files = Files(loaded.model.files())
        if earlier:
            files.expect(earlier)
        if isinstance(self.source, str):
            files.keep_if_small(self.source)
        named = loaded.axis_names()
        sizes = {n: size for n, size in self.options._fixed_dims.items() if n in named}
        sizes = {n: whole_number(f"axis {n!r}", s) for n, s in (sizes | self.fixed_dims).items()}
        unplaced = self.policy is None and self.devices is None
        providers = self.providers or (self.options._providers if unplaced else [])
        choice = _providers.resolve(providers, self.env)
        has_device = bool(choice.devices or self.options._policy) or not unplaced
        saves = bool(self.options.optimized_model_filepath)
        _entries.warn(
            _core.review_session_entries(self.options._config, loaded.model, has_device, saves)
        )
        may_retry = bool(choice.devices) and self.provider_fallback and self._lets_cpu_help()
        try:
            native = self._compile(loaded, sizes, choice, not may_retry, work)
        except DeviceError as error:
            if not may_retry:
                raise
            warnings.warn(f"{error}; the model runs on the CPU instead", stacklevel=5)
            choice = _providers.Choice()
            native = self._compile(loaded, sizes, choice, True, work)
        if native is None:  # Ctrl-C, whose handler raised nothing
            return self._build(earlier, work)
        if self._settings.no_cpu_fallback and native.device.startswith("cpu"):
            raise Fail("the model needs the CPU, and session.disable_cpu_ep_fallback is set")
        used = (_providers.provider_name(part.split()[0]) for part in native.device.split(" + "))
        names = [*choice.as_given, *used, _providers.CPU]
        inputs, outputs, overridables = (loaded.node_args(role, sizes) for role in loaded.ports)
        if sizes or self.options._denoted_dims:
            _fill_in_sizes(outputs, native.output_shapes())
        given = {name: choice.as_given.get(name, {}) for name in names}
        return Built(native, inputs, outputs, overridables, loaded.metadata, given, files)

    def for_files(self, files: Files) -> tuple[Recipe, Files]:
        """With the model that was kept in place of its file, if that has changed."""
        if isinstance(self.source, bytes) or files.model is None or files.is_intact(self.source):
            return self, files
        folder = self._data_folder() or os.path.dirname(self.source)
        kept = dataclasses.replace(self, source=files.model, data_folder=folder)
        return kept, files.without(self.source)

    @property
    def _settings(self) -> _entries.Settings:
        return _entries.Settings(*_core.read_entries(self.options._config))

    def _data_folder(self) -> str | None:
        return self.data_folder or self._settings.data_folder

    def _threads(self) -> int:
        is_own = self.options.use_per_session_threads or _ort.global_threads is None
        threads = self.threads or (
            self.options.intra_op_num_threads if is_own else _ort.global_threads
        )
        given = whole_number("the number of threads", threads, 31)
        return given or _core.choose_threads(self.options._config)

    def _copying(self) -> int:
        choice, entry = self.options.copy_files, self._settings.copy_files
        return entry if choice is None else _COPYING[bool(choice)]

    def _shares_weights(self) -> bool:
        entry = self._settings.share_weights
        return bool(self.options._constants) if entry is None else entry

    def _lets_cpu_help(self) -> bool:
        return bool(self.cpu_fallback) and not self._settings.no_cpu_fallback

    def _allocators(self, choice: _providers.Choice) -> list[Allocator]:
        """The first for each memory is the one that is used."""
        takes = self._settings.uses_env_allocators and self.env is default_environment()
        registered = list(_ort.registered_allocators.values()) if takes else []
        return self.allocators + registered + choice.allocators

    def _memory_limit(self) -> int:
        return whole_number("the memory limit", self.options.memory_limit, 63)

    def load(self) -> Loaded:
        folder = self._data_folder()
        constants = {name: value._tensor for name, value in self.options._constants.items()}
        externals = {name: value._tensor for name, value in self.options._externals.items()}
        try:
            model = _core.Model(
                self.source,
                os.fsencode(folder) if folder else None,
                self.options._files,
                constants,
                self._memory_limit(),
                self._copying(),
                self._threads(),
                externals,
                self.options._loads,
                self.options.load_time_limit,
                {
                    name: whole_number(f"denotation {name!r}", size)
                    for name, size in self.options._denoted_dims.items()
                },
                self._settings.strict_shapes,
            )
        except NotFound as error:
            has_model = isinstance(self.source, bytes) or os.path.exists(self.source)
            raise (MissingData if has_model else NoSuchFile)(str(error)) from None
        except InvalidArgument as error:
            if externals or self.options._files:
                raise Fail(str(error)) from None
            raise
        facts = model.describe()
        ports = {role: facts.pop(role) for role in ("inputs", "outputs", "overridables")}
        return Loaded(model, ports, ModelMetadata(**facts))

    def _selection(self, loaded: Loaded, choice: _providers.Choice) -> dict[str, Any]:
        devices = ",".join([*choice.devices, "cpu"]) if choice.devices else self.devices
        policy = self.policy
        if policy is None and devices is None and not self.providers:
            policy = self.options._policy
        if not callable(policy):
            number = choose("policy", _POLICIES, Policy.DEFAULT if policy is None else policy)
            if _may_want_plugins(number, self.devices):
                self.env._load_installed()
            return {"devices": devices, "policy": number, "chosen": []}
        offered = self.env.devices()
        chosen = list(policy(list(offered), loaded.metadata))
        if not chosen or any(device not in offered for device in chosen):
            raise InvalidArgument(f"a policy returns some of the devices it is given, not {chosen}")
        return {"devices": None, "policy": 0, "chosen": list({d.name: 0 for d in chosen})}

    def _samples(self, loaded: Loaded) -> list[_core.Tensor]:
        if not self.sample_inputs:
            return []
        kinds = {name: kind for name, kind, _ in loaded.ports["inputs"]}
        if kinds.keys() != self.sample_inputs.keys():
            raise InvalidArgument(f"sample_inputs must have exactly the inputs {list(kinds)}")
        return [to_input(self.env, self.sample_inputs[n], kind, n) for n, kind in kinds.items()]

    def _compile(
        self,
        loaded: Loaded,
        sizes: dict[str, int],
        choice: _providers.Choice,
        is_last: bool,
        work: Work,
    ) -> _core.Session | None:
        if self.options._has_context_callback and self.env._plugin_devices():
            raise Unsupported("plugins cannot pass EPContext data through a callback in Linnet")
        own = {key: _providers.option_text(value) for key, value in self.device_options.items()}
        settings = self._selection(loaded, choice) | {
            "env": self.env._open().env,
            "memory_limit": self._memory_limit(),
            "threads": self._threads(),
            "take_weights": is_last,
            "share_weights": self._shares_weights(),
            "control": self.options._loads,
            "time_limit": self.options.load_time_limit,
            "plain": bool(self.plain),
            "cpu_fallback": self._lets_cpu_help(),
            "fixed_dims": sizes,
            "entries": self.options._config,
            "shares_threads": not (self.threads or self.options.use_per_session_threads),
            "flush_denormals": self._settings.flush_denormals,
            "provider_options": self._settings.provider_options | choice.options | own,
            "allocators": [a._native_in(self.env) for a in self._allocators(choice)],
            "samples": self._samples(loaded),
            "request": request_for(self.source, self.options, self.env, choice.options | own, work),
        }
        convert = functools.partial(to_input, self.env)
        try:
            with work.span("session_initialization"):
                return _core.Session.create(loaded.model, convert, settings)
        except Unsupported as error:
            if not loaded.model.is_supported():
                raise UnknownOperator(str(error)) from None
            raise
        except InvalidGraph as error:
            if self._settings.strict_shapes:
                raise Fail(str(error)) from None
            raise

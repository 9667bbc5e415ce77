"""Environments, devices and allocators."""

from __future__ import annotations

import dataclasses
import enum
import os
import threading
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeVar

from linnet import _core, _logging
from linnet._installed import installed_plugins
from linnet._types import whole_number
from linnet.errors import Error, InvalidArgument, NoSuchFile, NotFound

Path = str | os.PathLike[str]
T = TypeVar("T")


class Policy(str, enum.Enum):
    """Which devices are preferred. Whatever they decline falls back to the CPU."""

    # In the order of linnet_policy.
    DEFAULT = "default"
    PREFER_CPU = "prefer-cpu"
    PREFER_NPU = "prefer-npu"
    PREFER_GPU = "prefer-gpu"
    MAX_PERFORMANCE = "max-performance"
    MAX_EFFICIENCY = "max-efficiency"
    MIN_POWER = "min-power"
    FASTEST = "fastest"

    def __str__(self) -> str:
        return str(self.value)


@dataclasses.dataclass(frozen=True)
class Device:
    name: str
    provider: str
    kind: Literal["cpu", "gpu", "npu"]
    vendor: str
    model: str
    memory_bytes: int
    discrete: bool
    virtual: bool
    device_memory: bool
    pinned_memory: bool
    metadata: dict[str, str] = dataclasses.field(hash=False)


class AllocatorStats(NamedTuple):
    in_use: int
    peak_in_use: int
    reserved: int
    peak_reserved: int
    limit: int
    allocations: int
    source_allocations: int
    source_frees: int


class PluginDevice(NamedTuple):
    """What a plugin says of one of its devices, beyond a Device."""

    provider: _core.Provider
    name: str
    ep_name: str
    vendor: str
    metadata: dict[str, str]
    options: dict[str, str]
    hardware: tuple[Any, ...]
    memories: list[tuple[Any, ...]]


class _Pool(NamedTuple):
    """The arguments of _core.Allocator."""

    kind: int
    device: str
    arena: bool = True
    limit: int = 0
    doubling: bool = True
    first_chunk: int = 0


_DEVICE_KINDS: dict[int, Literal["cpu", "gpu", "npu"]] = {1: "cpu", 2: "gpu", 4: "npu"}
_MEMORY_KINDS = {"host": 0, "pinned": 1, "device": 2}


def choose(what: str, choices: dict[str, T], name: str) -> T:
    if name not in choices:
        raise InvalidArgument(f"there is no {what} {name!r}; the choices are {', '.join(choices)}")
    return choices[name]


def _load_provider(env: _core.Env, path: str, name: str | None) -> _core.Provider:
    try:
        return _core.Provider(env, os.fsencode(path), name, _logging.level_for())
    except NotFound as error:
        raise NoSuchFile(str(error)) from None


@dataclasses.dataclass
class _Opened:
    """An environment as one process has it."""

    process: int
    env: _core.Env
    providers: dict[str, _core.Provider]
    memories: dict[tuple[str, str], Allocator]
    # The installed plugins by path, once they were wanted: each one, or why it did not load.
    found: dict[str, _core.Provider | str] | None = None

    def drop_found(self, file_name: str) -> None:
        """A plugin that the user registers takes the place of the installed one."""
        found = self.found or {}
        for path in [path for path in found if os.path.basename(path) == file_name]:
            if not isinstance(provider := found.pop(path), str):
                self.env.unregister(provider)
                self.memories.clear()


_SEARCH_LOCK = threading.Lock()


class Environment:
    """The threads, providers and allocators that sessions share.

    Spare memory goes back to the system after `idle_seconds` without use: 3 unless given, and never
    if negative. `cache_folder` is for compiled models and measurements, and "" turns that off.
    `cache_limit` is the bytes that it may hold: $LINNET_CACHE_LIMIT or 10 GB unless given.
    """

    _cache_limit = 0  # for pickles that lack it
    _names: Mapping[str, str] = {}  # by path, of the libraries that were registered under one

    def __init__(
        self, *, idle_seconds: float = 0, cache_folder: Path | None = None, cache_limit: int = 0
    ) -> None:
        self._idle_seconds = float(idle_seconds)
        self._cache_folder = None if cache_folder is None else os.fsencode(cache_folder)
        self._cache_limit = whole_number("the cache limit", cache_limit, 63)
        self._paths: list[str] = []
        self._shared: dict[tuple[int, str], _Pool] = {}
        self._opened: _Opened | None = None

    def _open(self) -> _Opened:
        """Threads and drivers survive neither a fork nor a pickle, so each process has its own."""
        if self._opened is None or self._opened.process != os.getpid():
            env = _core.Env(self._idle_seconds, self._cache_folder, self._cache_limit)
            providers = {p: _load_provider(env, p, self._names.get(p)) for p in self._paths}
            for pool in self._shared.values():
                env.share(_core.Allocator(env, *pool))
            self._opened = _Opened(os.getpid(), env, providers, {})
        return self._opened

    def _memory(self, device: str, kind: Literal["pinned", "device"] = "device") -> Allocator:
        """For tensors that the user asks for by their device alone."""
        memories = self._open().memories
        if (device, kind) not in memories:
            memories[device, kind] = Allocator(kind, device, env=self)
        return memories[device, kind]

    def _plugin_devices(self) -> dict[str, PluginDevice]:
        """Of the plugins that were registered under a name, or found installed."""
        opened = self._open()
        providers = [p for p in (opened.found or {}).values() if not isinstance(p, str)]
        providers += opened.providers.values() if self._names else ()
        found = (PluginDevice(p, *row) for p in providers for row in _core.plugin_devices(p))
        return {device.name: device for device in found}

    def _load_installed(self) -> None:
        """They are not pickled, since another machine has its own."""
        with _SEARCH_LOCK:
            opened = self._open()
            if opened.found is not None:
                return
            found: dict[str, _core.Provider | str] = {}
            registered = {os.path.basename(path) for path in opened.providers}
            for path in installed_plugins():
                try:
                    if os.path.basename(path) not in registered:
                        found[path] = _load_provider(opened.env, path, "")
                except Error as error:
                    found[path] = str(error)
            opened.found = found

    def devices(self) -> list[Device]:
        """Asks every provider and installed plugin for its devices. The CPU is first."""
        self._load_installed()
        return self._loaded_devices()

    def _loaded_devices(self) -> list[Device]:
        rows, _ = self._open().env.devices()
        return [Device(name, by, _DEVICE_KINDS[kind], *rest) for name, by, kind, *rest in rows]

    def absent_providers(self) -> dict[str, str]:
        """Each provider that has no device to offer, and why."""
        self._load_installed()
        opened = self._open()
        failed = {p: why for p, why in (opened.found or {}).items() if isinstance(why, str)}
        return opened.env.devices()[1] | failed

    def register_provider(self, path: Path) -> None:
        """Loads a provider's library, ahead of those that are installed."""
        self._register(path, None)

    def _register(self, path: Path, name: str | None) -> None:
        opened, full = self._open(), os.path.abspath(path)
        if full not in opened.providers:
            opened.drop_found(os.path.basename(full))
            opened.providers[full] = _load_provider(opened.env, full, name)
            self._paths.append(full)
            if name is not None:
                self._names = {**self._names, full: name}

    def unregister_provider(self, path: Path) -> None:
        """Hides the provider from later sessions. What already uses it keeps working."""
        opened, full = self._open(), os.path.abspath(path)
        if full not in opened.providers:
            raise NotFound(f"no provider was registered from {full}")
        opened.env.unregister(opened.providers.pop(full))
        opened.memories.clear()
        self._paths.remove(full)
        self._names = {path: name for path, name in self._names.items() if path != full}
        if self._shared:
            left = {name for d in self._loaded_devices() for name in (d.name, d.provider)}
            self._shared = {key: pool for key, pool in self._shared.items() if key[1] in left}

    def share(self, allocator: Allocator) -> None:
        """Makes it the one, for its device and kind, of later sessions that bring none."""
        self._open().env.share(allocator._native_in(self))
        self._shared[allocator._pool.kind, allocator._pool.device] = allocator._pool

    def __reduce__(self) -> tuple[Any, ...]:
        if self is _DEFAULT:
            return _default_with, (self._paths, self._names)
        return Environment, (), vars(self) | {"_opened": None}


_DEFAULT = Environment()


def default_environment() -> Environment:
    """The one that sessions and allocators use unless they are given another."""
    return _DEFAULT


def _default_with(providers: list[str], names: Mapping[str, str] | None = None) -> Environment:
    for path in providers:
        _DEFAULT._register(path, (names or {}).get(path))
    return _DEFAULT


def devices() -> list[Device]:
    """The devices of the default environment. The CPU is first."""
    return _DEFAULT.devices()


class Allocator:
    """Host, pinned or device memory. `limit` bounds the bytes that it takes from the source."""

    def __init__(
        self,
        kind: Literal["host", "pinned", "device"] = "host",
        device: str = "cpu",
        *,
        strategy: Literal["arena", "direct"] = "arena",
        limit: int = 0,
        growth: Literal["doubling", "exact"] = "doubling",
        first_chunk: int = 0,
        env: Environment | None = None,
    ) -> None:
        self.kind, self.device, self.env = kind, device, env or _DEFAULT
        self._pool = _Pool(
            choose("kind of memory", _MEMORY_KINDS, kind),
            device,
            choose("strategy", {"arena": True, "direct": False}, strategy),
            whole_number("limit", limit),
            choose("growth", {"doubling": True, "exact": False}, growth),
            whole_number("first_chunk", first_chunk),
        )
        self._made: tuple[_core.Env, _core.Allocator] | None = None
        self._native_in(self.env)

    def _native_in(self, env: Environment) -> _core.Allocator:
        if env is not self.env:
            raise InvalidArgument("the allocator belongs to another environment")
        native = env._open().env
        if self._made is None or self._made[0] is not native:
            self._made = native, _core.Allocator(native, *self._pool)
        return self._made[1]

    @property
    def _native(self) -> _core.Allocator:
        return self._native_in(self.env)

    def stats(self) -> AllocatorStats:
        return AllocatorStats(*self._native.stats())

    def trim(self) -> None:
        """Gives back every chunk that holds no live block."""
        self._native.trim()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_made": None}

"""The functions and small classes at the top of ONNX Runtime's package."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from linnet import _core
from linnet._environment import Allocator, Path, default_environment, devices
from linnet._providers import CPU, OrtEpDevice, provider_name
from linnet._values import OrtValue
from linnet.errors import InvalidArgument, NotFound

_libraries: dict[str, Path] = {}


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


@dataclasses.dataclass(frozen=True)
class OrtMemoryInfo:
    """`name` is "Cpu", or a provider such as "Cuda", with "Pinned" after it for pinned memory."""

    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType

    def _kind_and_device(self) -> tuple[Literal["host", "pinned", "device"], str]:
        name = self.name.lower()
        device = f"{name.removesuffix('pinned')}:{self.device_id}"
        if name == "cpu":
            return "host", "cpu"
        return ("pinned" if name.endswith("pinned") else "device"), device


class OrtArenaCfg:
    """A dictionary of settings, or the first four in order. A negative one is the default."""

    _ORDER = ("max_mem", "arena_extend_strategy", "initial_chunk_size_bytes", "max_dead_bytes")

    def __init__(self, first: Mapping[str, int] | int, /, *rest: int) -> None:
        is_named = isinstance(first, Mapping)
        named: Any = first if is_named else dict(zip(self._ORDER, (first, *rest), strict=False))
        self.max_mem = named.get("max_mem", 0)
        self.arena_extend_strategy = named.get("arena_extend_strategy", -1)
        self.initial_chunk_size_bytes = named.get("initial_chunk_size_bytes", -1)


def create_and_register_allocator(mem_info: OrtMemoryInfo, arena_cfg: OrtArenaCfg | None) -> None:
    """Later sessions share this allocator."""
    arena = arena_cfg or OrtArenaCfg({})
    pools = mem_info.allocator_type == OrtAllocatorType.ORT_ARENA_ALLOCATOR
    allocator = Allocator(
        *mem_info._kind_and_device(),
        strategy="arena" if pools else "direct",
        limit=arena.max_mem if 0 < arena.max_mem < 1 << 63 else 0,
        growth="exact" if arena.arena_extend_strategy == 1 else "doubling",
        first_chunk=max(arena.initial_chunk_size_bytes, 0),
    )
    default_environment().share(allocator)


def create_and_register_allocator_v2(
    provider_type: str,
    mem_info: OrtMemoryInfo,
    options: Mapping[str, str],
    arena_cfg: OrtArenaCfg | None,
) -> None:
    create_and_register_allocator(mem_info, arena_cfg)


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    if len(src) != len(dst):
        raise InvalidArgument(f"there are {len(src)} sources for {len(dst)} destinations")
    for source, destination in zip(src, dst, strict=True):
        destination.update_inplace(source)


def get_ep_devices() -> list[OrtEpDevice]:
    return [OrtEpDevice(device) for device in devices()]


def get_available_providers() -> list[str]:
    """Those that have a device on this machine. The CPU's is last."""
    names = (provider_name(device.provider) for device in devices()[1:] if not device.virtual)
    return [*dict.fromkeys(names), CPU]


def get_all_providers() -> list[str]:
    absent = map(provider_name, default_environment().absent_providers())
    return [*dict.fromkeys([*absent, *get_available_providers()])]


def get_device() -> str:
    return "GPU" if any(d.kind == "gpu" and not d.virtual for d in devices()) else "CPU"


def get_build_info() -> str:
    return f"Linnet {_core.version()}"


def register_execution_provider_library(registration_name: str, library_path: Path) -> None:
    if registration_name in _libraries:
        raise InvalidArgument(f"a library is already registered as {registration_name!r}")
    default_environment().register_provider(library_path)
    _libraries[registration_name] = library_path


def unregister_execution_provider_library(registration_name: str) -> None:
    if registration_name not in _libraries:
        raise NotFound(f"no library is registered as {registration_name!r}")
    default_environment().unregister_provider(_libraries.pop(registration_name))


def _has_no_effect(*arguments: Any, **keywords: Any) -> None:
    """Linnet has no log and no telemetry, sizes its own threads and finds NVIDIA's libraries."""


set_default_logger_severity = set_default_logger_verbosity = _has_no_effect
disable_telemetry_events = enable_telemetry_events = _has_no_effect
set_global_thread_pool_sizes = preload_dlls = _has_no_effect

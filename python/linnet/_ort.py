"""The functions and small classes at the top of ONNX Runtime's package."""

from __future__ import annotations

import operator
import os
import platform
from collections.abc import Mapping, Sequence
from typing import Any

from linnet import _core
from linnet._environment import Allocator, Path, default_environment
from linnet._memory import OrtAllocatorType, OrtMemoryInfo
from linnet._memory import OrtMemType as OrtMemType  # pickles name it here
from linnet._providers import CPU, ONNXRUNTIME_VERSION, OrtEpDevice, provider_name
from linnet._types import whole_number
from linnet._values import OrtValue
from linnet.errors import Fail, InvalidArgument, InvalidProtobuf, NoSuchFile

_libraries: dict[str, str] = {}
global_threads: int | None = None
registered_allocators: dict[tuple[str, str | None], Allocator] = {}


class OrtArenaCfg:
    """A dictionary of settings, or the first four in order. A negative one is the default.

    The first three apply. Linnet's arenas have no use for the rest.
    """

    max_mem = 0
    arena_extend_strategy = -1
    initial_chunk_size_bytes = -1
    max_dead_bytes_per_chunk = -1
    initial_growth_chunk_size_bytes = -1
    max_power_of_two_extend_bytes = -1

    def __init__(self, first: Mapping[str, int] | int, /, *rest: int) -> None:
        keys = [key for key in vars(OrtArenaCfg) if not key.startswith("_")]
        named = (
            first if isinstance(first, Mapping) else dict(zip(keys, (first, *rest), strict=False))
        )
        for key, value in named.items():
            if key not in keys:
                raise InvalidArgument(
                    f"an arena has no setting {key!r}; there are {', '.join(keys)}"
                )
            setattr(self, key, value)


def create_and_register_allocator(mem_info: OrtMemoryInfo, arena_cfg: OrtArenaCfg | None) -> None:
    """Later sessions share this allocator, if they have the entry `session.use_env_allocators`."""
    arena = arena_cfg or OrtArenaCfg({})
    pools = mem_info.allocator_type == OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = mem_info._kind_and_device()
    registered_allocators[memory] = Allocator(
        *memory,
        strategy="arena" if pools else "direct",
        limit=arena.max_mem if 0 < arena.max_mem < 1 << 63 else 0,
        growth="exact" if arena.arena_extend_strategy == 1 else "doubling",
        first_chunk=max(arena.initial_chunk_size_bytes, 0),
    )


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
    return [OrtEpDevice(device) for device in default_environment()._loaded_devices()]


def get_available_providers() -> list[str]:
    """Those that have a device on this machine. The CPU's is last."""
    names = (
        provider_name(device.name)
        for device in default_environment()._loaded_devices()[1:]
        if not device.virtual
    )
    return [*dict.fromkeys(names), CPU]


def get_all_providers() -> list[str]:
    absent = map(provider_name, default_environment().absent_providers())
    return [*dict.fromkeys([*absent, *get_available_providers()])]


def get_device() -> str:
    return (
        "GPU"
        if any(d.kind == "gpu" and not d.virtual for d in default_environment()._loaded_devices())
        else "CPU"
    )


def get_build_info() -> str:
    return f"Linnet {_core.version()}"


def get_version_string() -> str:
    """The release of ONNX Runtime whose interface is followed. `__version__` is Linnet's."""
    return ONNXRUNTIME_VERSION


def has_collective_ops() -> bool:
    return False


def print_debug_info() -> None:
    print(f"{get_build_info()}, in place of ONNX Runtime {ONNXRUNTIME_VERSION}")
    print(f"platform: {platform.platform()}\nlocation: {os.path.dirname(__file__)}")
    for device in default_environment()._loaded_devices():
        print(f"{device.name}: {device.vendor} {device.model}")
    for provider, reason in default_environment().absent_providers().items():
        print(f"{provider}: {reason}")


def register_execution_provider_library(registration_name: str, library_path: Path) -> None:
    """Takes one of ONNX Runtime's plugins, or a provider of Linnet's."""
    if registration_name in _libraries:
        raise Fail(f"a library is already registered as {registration_name!r}")
    try:
        default_environment()._register(library_path, registration_name)
    except (NoSuchFile, InvalidProtobuf) as error:
        raise Fail(str(error)) from None
    _libraries[registration_name] = os.path.abspath(library_path)


def unregister_execution_provider_library(registration_name: str) -> None:
    if registration_name not in _libraries:
        raise Fail(f"no library is registered as {registration_name!r}")
    path = _libraries.pop(registration_name)
    if path not in _libraries.values():
        default_environment().unregister_provider(path)


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """The first is for sessions without `use_per_session_threads`. Threads are always shared."""
    global global_threads
    if global_threads is not None:
        raise Fail("the size of the global thread pool is set already")
    global_threads = whole_number("the number of threads", intra_op_num_threads, 31)


def set_seed(seed: int) -> None:
    """In later sessions, random nodes that have no seed of their own repeat their results."""
    _core.set_seed(operator.index(seed) % 2**64)


def enable_telemetry_events() -> None:
    """Linnet has no telemetry."""


disable_telemetry_events = enable_telemetry_events


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: Any = None
) -> None:
    """Linnet finds NVIDIA's libraries by itself."""

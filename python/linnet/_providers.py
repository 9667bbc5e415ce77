"""From ONNX Runtime's execution providers and their options, to Linnet's devices and theirs."""

from __future__ import annotations

import dataclasses
import enum
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from linnet import _core, _entries
from linnet._absent import OrtSyncStream
from linnet._environment import Allocator, Device, Environment, default_environment
from linnet._memory import OrtAllocatorType, OrtDeviceMemoryType, OrtMemoryInfo, OrtMemType
from linnet.errors import InvalidArgument

Provider = tuple[str, dict[str, Any]]
Providers = Sequence[str | tuple[str, Mapping[str, Any]]]

# The release of ONNX Runtime whose interface is followed. Programs compare against it.
ONNXRUNTIME_VERSION = "1.32.0"

SUFFIX = "ExecutionProvider"
CPU, CUDA = f"CPU{SUFFIX}", f"CUDA{SUFFIX}"

# Linnet's own options for CUDA, which may be given among ONNX Runtime's.
_OWN_FOR_CUDA = {"tf32", "fp16", "graphs", "capture", "stream"}


class OrtHardwareDeviceType(enum.IntEnum):
    CPU = 0
    GPU = 1
    NPU = 2


@dataclasses.dataclass
class OrtHardwareDevice:
    type: OrtHardwareDeviceType
    vendor: str
    metadata: dict[str, str]
    vendor_id: int = 0
    device_id: int = 0


def _hardware(kind: int, *rest: Any) -> OrtHardwareDevice:
    return OrtHardwareDevice(OrtHardwareDeviceType(kind), *rest)


def get_hardware_devices() -> list[OrtHardwareDevice]:
    """What plugins are shown: NPUs, GPUs, and then the CPU."""
    return [_hardware(*row) for row in _core.hardware()]


def _own_memories(device: Device) -> list[OrtMemoryInfo]:
    name, number = device.provider.capitalize(), int(device.name.partition(":")[2] or 0)
    kinds = [(name, OrtMemType.DEFAULT)] * device.device_memory
    kinds += [(f"{name}Pinned", OrtMemType.CPU_OUTPUT)] * device.pinned_memory
    return [OrtMemoryInfo(n, OrtAllocatorType.ORT_ARENA_ALLOCATOR, number, use) for n, use in kinds]


def _plugin_memory(name: str, allocator: int, number: int, use: int, *stated: Any) -> OrtMemoryInfo:
    return OrtMemoryInfo(name, OrtAllocatorType(allocator), number, OrtMemType(use), _stated=stated)


class OrtEpDevice:
    """A device as ONNX Runtime lists them."""

    def __init__(self, device: Device) -> None:
        self.linnet_device = device
        self.ep_name, self.ep_vendor = provider_name(device.name), "Linnet"
        self.ep_metadata = {"version": ONNXRUNTIME_VERSION, **device.metadata}
        self.ep_options: dict[str, str] = {}
        kind = OrtHardwareDeviceType[device.kind.upper()]
        self.device = OrtHardwareDevice(kind, device.vendor, dict(device.metadata))
        self._memories = _own_memories(device)
        if plugin := default_environment()._plugin_devices().get(device.name):
            self.ep_vendor, self.ep_metadata = plugin.vendor, plugin.metadata
            self.ep_options, self.device = plugin.options, _hardware(*plugin.hardware)
            self._memories = [_plugin_memory(*row) for row in plugin.memories]
        elif self.ep_name == CPU:
            # Programs know the CPU's provider by ONNX Runtime's name and vendor.
            self.ep_vendor, self.device = "Microsoft", get_hardware_devices()[-1]

    def memory_info(self, memory_type: OrtDeviceMemoryType) -> OrtMemoryInfo | None:
        return next((m for m in self._memories if m.device_mem_type == memory_type), None)

    def create_sync_stream(self) -> Any:
        return OrtSyncStream()


def provider_name(device: str) -> str:
    """Such as "CUDAExecutionProvider" for "cuda:0"."""
    if plugin := default_environment()._plugin_devices().get(device):
        return plugin.ep_name
    provider = device.partition(":")[0]
    return provider if provider.endswith(SUFFIX) else provider.upper() + SUFFIX


def pair_up(
    providers: Providers | None, options: Sequence[Mapping[str, Any]] | None
) -> list[Provider]:
    """Each provider with its options, whichever way they were given."""
    if isinstance(providers, str):
        raise InvalidArgument(f"providers must be a list, such as [{providers!r}]")
    entries = list(providers or ())
    if options and (isinstance(options, Mapping) or len(options) != len(entries)):
        raise InvalidArgument("provider_options must be a list with one entry for each provider")
    pairs = []
    for entry, extra in zip(entries, options or [{}] * len(entries), strict=True):
        match entry:
            case str():
                pairs.append((entry, dict(extra or {})))
            case [str() as name, Mapping() as own]:
                pairs.append((name, {**own, **(extra or {})}))
            case _:
                raise InvalidArgument(f"a provider is a name or (name, options), not {entry!r}")
    return pairs


def normalize(
    providers: Providers | None,
    provider_options: Sequence[Mapping[str, Any]] | None,
    available_provider_names: Sequence[str],
) -> tuple[list[str], list[dict[str, str]]]:
    """The names, each once, and their options as text. A session warns of missing ones."""
    found: dict[str, dict[str, str]] = {}
    for name, options in pair_up(providers, provider_options):
        found.setdefault(name, {str(key): str(value) for key, value in options.items()})
    return list(found), list(found.values())


def option_text(value: Any) -> str:
    return str(int(value) if isinstance(value, bool) else value)


@dataclasses.dataclass
class Choice:
    """The providers that exist here, in Linnet's terms."""

    devices: list[str] = dataclasses.field(default_factory=list)
    options: dict[str, str] = dataclasses.field(default_factory=dict)
    allocators: list[Allocator] = dataclasses.field(default_factory=list)
    as_given: dict[str, dict[str, str]] = dataclasses.field(default_factory=dict)

    def add(self, device: Device, given: dict[str, str], env: Environment) -> None:
        self.devices.append(device.name)
        self.as_given.setdefault(provider_name(device.name), given)
        options = {key: value for key, value in given.items() if key != "device_id"}
        if device.provider == "cuda":
            self._add_cuda(device, options, env)
            options = {key: value for key, value in options.items() if key in _OWN_FOR_CUDA}
        self.options |= {f"{device.provider}.{key}": value for key, value in options.items()}

    def _add_cuda(self, device: Device, given: dict[str, str], env: Environment) -> None:
        _entries.warn(
            _core.review_cuda_options({k: given[k] for k in given.keys() - _OWN_FOR_CUDA})
        )
        if given.get("gpu_external_alloc", "0") != "0":
            _entries.warn(["gpu_external_alloc has no effect in Python: the session has an arena"])
        options, limit, exact = _core.translate_cuda_options(given)
        self.options |= options
        if limit or exact:
            growth: Any = "exact" if exact else "doubling"
            self.allocators.append(
                Allocator("device", device.name, limit=limit, growth=growth, env=env)
            )


def _find(name: str, options: dict[str, str], devices: list[Device]) -> Device | None:
    wanted = name if ":" in name else f"{name}:{options.get('device_id', 0)}"
    for device in devices:
        number = device.name.partition(":")[2]
        spellings = (device.name, f"{provider_name(device.name)}:{number}")
        if wanted.lower() in (spelling.lower() for spelling in spellings):
            return device
    # A library may hold several providers, whose devices are numbered together.
    is_open = "device_id" not in options
    return next((d for d in devices if is_open and provider_name(d.name) == name), None)


def resolve(providers: list[Provider], env: Environment) -> Choice:
    """As in ONNX Runtime, a missing one is passed over with a warning, and the CPU is last."""
    choice = Choice()
    for name, given in providers:
        if name in (CPU, "cpu", "cpu:0"):
            break
        options = {key: option_text(value) for key, value in given.items()}
        if name == f"OpenVINO{SUFFIX}" and options.get("device_type", "").startswith("NPU"):
            name, options = "npu", {}
        devices = env._loaded_devices()
        if device := _find(name, options, devices):
            choice.add(device, options, env)
            continue
        why = "".join(f"; {who}: {reason}" for who, reason in env.absent_providers().items())
        there = ", ".join(device.name for device in devices)
        message = f"no device here serves {name}, so it is left out (there are: {there}{why})"
        warnings.warn(message, stacklevel=6)
    return choice

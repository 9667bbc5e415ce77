"""How ONNX Runtime names devices and their memories."""

from __future__ import annotations

import dataclasses
import enum
from typing import Literal

from linnet._environment import Allocator, Environment, default_environment
from linnet.errors import InvalidArgument


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtDeviceMemoryType(enum.IntEnum):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


class OrtMemoryInfoDeviceType(enum.IntEnum):
    CPU = 0
    GPU = 1
    FPGA = 2
    NPU = 3


class OrtDeviceVendorId(enum.IntEnum):
    NONE = 0
    AMD = 0x1002
    NVIDIA = 0x10DE
    ARM = 0x13B5
    MICROSOFT = 0x1414
    HUAWEI = 0x19E5
    QUALCOMM = 0x5143
    INTEL = 0x8086


_CPU, _GPU, _FPGA, _NPU = OrtMemoryInfoDeviceType
_DML = 4
_KINDS_AND_VENDORS = {
    "cpu": (_CPU, OrtDeviceVendorId.NONE),
    "gpu": (_GPU, OrtDeviceVendorId.NONE),
    "npu": (_NPU, OrtDeviceVendorId.NONE),
    "cuda": (_GPU, OrtDeviceVendorId.NVIDIA),
    "dml": (_GPU, OrtDeviceVendorId.MICROSOFT),
    "webgpu": (_GPU, OrtDeviceVendorId.NONE),
    "cann": (_NPU, OrtDeviceVendorId.HUAWEI),
}


def _plugin_with(env: Environment, vendor: int, number: int, memory_type: int) -> str | None:
    """The plugin's device that has this memory."""
    for name, device in env._plugin_devices().items():
        for _, _, device_id, _, its_type, its_vendor in device.memories:
            if (its_vendor, device_id, its_type) == (vendor, number, memory_type):
                return name
    return None


@dataclasses.dataclass(frozen=True)
class OrtMemoryInfo:
    """`name` is "Cpu", or a provider such as "Cuda", with "Pinned" after it for pinned memory."""

    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType
    # The memory's type and vendor, where the name does not tell them.
    _stated: tuple[int, int] | None = dataclasses.field(default=None, repr=False, kw_only=True)

    @staticmethod
    def create_v2(
        name: str,
        device_type: OrtMemoryInfoDeviceType,
        vendor_id: int,
        device_id: int,
        device_mem_type: OrtDeviceMemoryType,
        alignment: int,
        allocator_type: OrtAllocatorType,
    ) -> OrtMemoryInfo:
        use = OrtMemType.CPU_OUTPUT if device_mem_type else OrtMemType.DEFAULT
        stated = device_mem_type, 0 if device_type == _CPU else vendor_id
        return OrtMemoryInfo(name, allocator_type, device_id, use, _stated=stated)

    @property
    def device_mem_type(self) -> OrtDeviceMemoryType:
        if self._stated:
            return OrtDeviceMemoryType(self._stated[0])
        is_pinned = self.name.lower().endswith("pinned")
        return OrtDeviceMemoryType.HOST_ACCESSIBLE if is_pinned else OrtDeviceMemoryType.DEFAULT

    @property
    def device_vendor_id(self) -> int:
        if self._stated:
            return self._stated[1]
        return int(_KINDS_AND_VENDORS.get(self.name.lower().removesuffix("pinned"), (0, 0))[1])

    def _kind_and_device(self) -> tuple[Literal["host", "pinned", "device"], str]:
        vendor, is_pinned = self.device_vendor_id, bool(self.device_mem_type)
        plugin = _plugin_with(default_environment(), vendor, self.device_id, self.device_mem_type)
        if self._stated and plugin:
            return ("host", "cpu") if is_pinned else ("device", plugin)
        provider = self.name.lower().removesuffix("pinned")
        if provider == "cpu" or (self._stated and not vendor):
            return "host", "cpu"
        provider = "cuda" if vendor == OrtDeviceVendorId.NVIDIA else provider
        return ("pinned" if is_pinned else "device"), f"{provider}:{self.device_id}"


class NativeDevice:
    """The class that ONNX Runtime's extension module calls OrtDevice.

    Its arguments are the kind of device, the kind of memory, optionally a vendor, and a number.
    """

    def __init__(self, device_type: int, mem_type: int, first: int, second: int | None = None):
        self._type, self._mem_type = int(device_type), int(mem_type)
        self._vendor, self._id = (0, first) if second is None else (int(first), second)

    def device_type(self) -> int:
        return self._type

    def mem_type(self) -> int:
        return self._mem_type

    def vendor_id(self) -> int:
        return self._vendor

    def device_id(self) -> int:
        return self._id

    cpu = default_memory = staticmethod(lambda: 0)
    gpu = cuda = webgpu = staticmethod(lambda: int(_GPU))
    npu = cann = staticmethod(lambda: int(_NPU))
    fpga = staticmethod(lambda: int(_FPGA))
    dml = staticmethod(lambda: _DML)


class OrtDevice:
    """Make one with `make`."""

    def __init__(self, c_ort_device: NativeDevice) -> None:
        if not isinstance(c_ort_device, NativeDevice):
            raise InvalidArgument("make an OrtDevice with OrtDevice.make")
        self._ort_device = c_ort_device

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> OrtDevice:
        if ort_device_name not in _KINDS_AND_VENDORS:
            choices = ", ".join(_KINDS_AND_VENDORS)
            raise InvalidArgument(f"a kind of device is one of {choices}, not {ort_device_name!r}")
        kind, vendor = _KINDS_AND_VENDORS[ort_device_name]
        return OrtDevice(NativeDevice(kind, 0, vendor if vendor_id < 0 else vendor_id, device_id))

    def _get_c_device(self) -> NativeDevice:
        return self._ort_device

    def device_id(self) -> int:
        return self._ort_device.device_id()

    def device_type(self) -> int:
        return self._ort_device.device_type()

    def device_vendor_id(self) -> int:
        return self._ort_device.vendor_id()

    def device_mem_type(self) -> int:
        return self._ort_device.mem_type()


DeviceType = str | NativeDevice


def memory_of(
    device_type: DeviceType, device_id: int, env: Environment, vendor_id: int = -1
) -> Allocator | None:
    """None for the host's."""
    if isinstance(device_type, NativeDevice):
        kinds: dict[int, str] = {_CPU: "cpu", _GPU: "gpu", _FPGA: "fpga", _NPU: "npu", _DML: "dml"}
        kind = kinds.get(device_type.device_type(), "unknown")
        return memory_of(kind, device_type.device_id(), env, device_type.vendor_id())
    provider = "cuda" if device_type.lower() == "gpu" else device_type.lower()
    if provider == "cpu":
        return None
    plugin = _plugin_with(env, vendor_id, device_id, OrtDeviceMemoryType.DEFAULT)
    return env._memory(plugin or (provider if ":" in provider else f"{provider}:{device_id}"))

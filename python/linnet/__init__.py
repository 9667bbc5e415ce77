"""Runs ONNX models: `linnet.InferenceSession(path).run(None, feeds)`."""

from linnet import _core, errors
from linnet._binding import IOBinding
from linnet._environment import (
    Allocator,
    AllocatorStats,
    Device,
    Environment,
    Policy,
    default_environment,
    devices,
)
from linnet._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtExecutionProviderDevicePolicy,
    RunOptions,
    SessionOptions,
)
from linnet._ort import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtMemoryInfo,
    OrtMemType,
    copy_tensors,
    create_and_register_allocator,
    create_and_register_allocator_v2,
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_build_info,
    get_device,
    get_ep_devices,
    preload_dlls,
    register_execution_provider_library,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    unregister_execution_provider_library,
)
from linnet._providers import OrtEpDevice, OrtHardwareDevice, OrtHardwareDeviceType
from linnet._reports import ModelMetadata, NodeArg, NodePlacement, Placement, Step
from linnet._session import InferenceSession
from linnet._values import OrtValue
from linnet.errors import Error

__version__ = _core.version()

__all__ = [
    "Allocator",
    "AllocatorStats",
    "Device",
    "Environment",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "NodePlacement",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtEpDevice",
    "OrtExecutionProviderDevicePolicy",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "Placement",
    "Policy",
    "RunOptions",
    "SessionOptions",
    "Step",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "default_environment",
    "devices",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "errors",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_ep_devices",
    "preload_dlls",
    "register_execution_provider_library",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "unregister_execution_provider_library",
]

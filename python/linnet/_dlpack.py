"""Tensors of other libraries, through DLPack."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import sys
from typing import Any

import numpy as np

from linnet import _core
from linnet._environment import Environment
from linnet._types import onnx_name
from linnet.errors import DeviceError, InvalidArgument

CPU, CUDA, CUDA_PINNED, CUDA_MANAGED = 1, 2, 3, 13
LEGACY_STREAM, RELAXED_CAPTURE_MODE = 1, 2

# DLPack's code for each of ONNX's types that it has in whole bytes.
_CODES = (
    dict.fromkeys((3, 5, 6, 7), 0)
    | dict.fromkeys((2, 4, 12, 13), 1)
    | dict.fromkeys((10, 1, 11), 2)
    | {16: 4, 9: 6, 17: 10, 18: 11, 19: 12, 20: 13, 24: 14}
)
_TYPES = {(code, _core.type_bits(kind), 1): kind for kind, code in _CODES.items()}


def is_capsule(value: object) -> bool:
    return type(value).__name__ == "PyCapsule"


def _capsule_of(value: Any) -> object:
    if is_capsule(value):
        return value
    # PyTorch synchronizes with the consumer only if it is given a stream. The host has no streams.
    device_type = value.__dlpack_device__()[0] if hasattr(value, "__dlpack_device__") else CPU
    request = {"stream": LEGACY_STREAM} if device_type in (CUDA, CUDA_MANAGED) else {}
    try:
        return value.__dlpack__(max_version=(1, 1), **request)
    except TypeError:
        return value.__dlpack__(**request)


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _wait_for_gpu(number: int) -> None:
    """The producer synchronizes only with the default stream, and Linnet runs on another."""

    def call(name: str, *arguments: object) -> None:
        if code := getattr(_driver(), name)(*arguments):
            raise DeviceError(f"cuda:{number}: {name} failed with error {code}")

    device, context = ctypes.c_int(), ctypes.c_void_p()
    call("cuDeviceGet", ctypes.byref(device), number)
    mode = ctypes.byref(ctypes.c_int(RELAXED_CAPTURE_MODE))
    with contextlib.ExitStack() as undo:
        # Outside relaxed mode, the wait would invalidate another thread's graph capture.
        call("cuThreadExchangeStreamCaptureMode", mode)
        undo.callback(call, "cuThreadExchangeStreamCaptureMode", mode)
        call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        undo.callback(call, "cuDevicePrimaryCtxRelease_v2", device)
        call("cuCtxPushCurrent_v2", context)
        undo.callback(call, "cuCtxPopCurrent_v2", ctypes.byref(context))
        call("cuStreamSynchronize", ctypes.c_void_p(LEGACY_STREAM))


def _is_dense(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    steps = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    axes = zip(shape, strides, steps, strict=True)
    return 0 in shape or all(size == 1 or stride == step for size, stride, step in axes)


def _gather(
    kind: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    address: int,
    allocator: _core.Allocator | None,
) -> _core.Tensor:
    """A dense copy on the host, of memory with any strides and alignment."""
    width, uint8 = _core.type_bits(kind) // 8, 2
    reaches = [(size - 1) * stride * width for size, stride in zip(shape, strides, strict=True)]
    before, span = -sum(r for r in reaches if r < 0), sum(map(abs, reaches)) + width
    raw = _core.Tensor.wrap(uint8, [span], address - before, allocator, None, False)
    if allocator:
        raw, on_device = _core.Tensor.allocate(uint8, [span], None), raw
        raw.copy_from(on_device)
    steps = [stride * width for stride in strides]
    dense = np.ndarray(shape, f"u{width}", raw.value(), before, steps).copy()
    return _core.Tensor.wrap(kind, shape, dense.ctypes.data, None, dense, True)


def import_tensor(value: Any, env: Environment) -> tuple[_core.Tensor, str]:
    """The tensor, with no copy if it is dense, and the device whose memory holds it."""
    opened = _core.open_dlpack(_capsule_of(value))
    if opened is None:
        raise InvalidArgument("the capsule holds no DLPack tensor, or has been used already")
    keeper, address, writable, dtype, shape, strides, (device_type, number) = opened
    if dtype not in _TYPES:
        raise InvalidArgument(f"Linnet has no tensors of DLPack's type {dtype} (code, bits, lanes)")
    if device_type not in (CPU, CUDA, CUDA_PINNED, CUDA_MANAGED):
        raise InvalidArgument(
            f"Linnet cannot read the memory of DLPack's device type {device_type}"
        )
    kind, device, allocator = _TYPES[dtype], "cpu", None
    if device_type in (CUDA, CUDA_MANAGED):
        device = f"cuda:{number}"
        allocator = env._memory(device)._native
        _wait_for_gpu(number)
    if 0 in shape:
        return _core.Tensor.allocate(kind, shape, allocator), device
    if _is_dense(shape, strides) and address % (dtype[1] // 8) == 0:
        return _core.Tensor.wrap(kind, shape, address, allocator, keeper, writable), device
    return _gather(kind, shape, strides, address, allocator), "cpu"


def dlpack_device(device: str) -> tuple[int, int]:
    provider, _, number = device.partition(":")
    if provider not in ("cpu", "cuda"):
        raise BufferError(f"DLPack has no name for the memory of {device}")
    return (CPU, 0) if provider == "cpu" else (CUDA, int(number or 0))


def export_tensor(
    tensor: _core.Tensor,
    device: str,
    stream: object = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> object:
    """No stream has work pending on the tensor, so `stream` needs no wait."""
    if tensor.type not in _CODES:
        raise BufferError(f"DLPack cannot hold {onnx_name(tensor.type)}")
    if copy or (dl_device is not None and tuple(dl_device) != dlpack_device(device)):
        raise BufferError("a tensor is exported only where it is, with no copy")
    versioned = max_version is not None and max_version[0] >= 1
    return _core.export_dlpack(tensor, _CODES[tensor.type], *dlpack_device(device), versioned)

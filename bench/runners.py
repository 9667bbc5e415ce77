"""Each runtime, ready to run one model on fixed inputs into outputs that already exist."""

from __future__ import annotations

import ctypes as c
import functools
import os
import sys
import time
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnxruntime

from bench.models import Feeds
from tools import native

# Importing OpenVINO otherwise reports usage to its makers.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


class Runner(Protocol):
    output: native.Array

    def time(self, calls: int) -> float:
        """Seconds for each of this many calls."""

    def close(self) -> None: ...


@functools.cache
def probe() -> c.CDLL:
    library = c.CDLL(str(native.BUILD / "bench" / "libprobe.so"))
    library.time_calls.restype = library.fma_rate.restype = c.c_double
    library.time_and_release.restype = library.read_rate.restype = c.c_double
    library.read_rate.argtypes = (c.c_void_p, c.c_size_t)
    library.time_calls.argtypes = (c.c_void_p, c.c_void_p, c.c_size_t)
    library.fma_rate.argtypes = (c.c_char_p, c.c_size_t)
    return library


def words_of(arguments: list[Any]) -> c.Array[c.c_void_p]:
    return (c.c_void_p * 8)(*(c.cast(argument, c.c_void_p) for argument in arguments))


def succeeded(seconds: float) -> float:
    if seconds < 0:
        raise RuntimeError("a timed run failed")
    return seconds


def time_in_c(function: Any, arguments: list[Any], calls: int) -> float:
    return succeeded(probe().time_calls(c.cast(function, c.c_void_p), words_of(arguments), calls))


def time_and_release(function: Any, arguments: list[Any], outputs: Any, release: Any) -> float:
    run, free = c.cast(function, c.c_void_p), c.cast(release, c.c_void_p)
    count = c.c_size_t(len(outputs))
    return succeeded(probe().time_and_release(run, words_of(arguments), outputs, count, free))


class Linnet:
    def __init__(self, path: Path, feeds: Feeds, like: native.Array, threads: int) -> None:
        self.session = native.Session(path, threads=threads)
        self.output = np.zeros_like(like)
        self.inputs = self.session.wrap([feeds[name] for name in self.session.input_names])
        self.outputs = self.session.wrap([self.output])

    def time(self, calls: int) -> float:
        arguments = [self.session.handle, self.inputs, len(self.inputs), self.outputs, 1]
        return time_in_c(self.session.library.linnet_session_run, arguments, calls)

    def close(self) -> None:
        self.session.release(self.inputs)
        self.session.release(self.outputs)


# Positions in ONNX Runtime's table of C functions, which only ever grows at its end.
ORT_SLOTS = {
    "GetErrorMessage": 2,
    "CreateEnv": 3,
    "CreateSession": 7,
    "Run": 9,
    "CreateSessionOptions": 10,
    "SetIntraOpNumThreads": 24,
    "CreateTensorAsOrtValue": 48,
    "CreateTensorWithDataAsOrtValue": 49,
    "FillStringTensor": 52,
    "CreateCpuMemoryInfo": 69,
    "GetAllocatorWithDefaultOptions": 78,
    "ReleaseSession": 95,
    "ReleaseValue": 96,
}


def ort_library() -> Path:
    (path,) = (Path(onnxruntime.__file__).parent / "capi").glob("libonnxruntime.so.*")
    return path


@functools.cache
def ort_table() -> Any:
    library = c.CDLL(str(ort_library()))
    library.OrtGetApiBase.restype = c.POINTER(c.c_void_p)
    return c.CFUNCTYPE(c.POINTER(c.c_void_p), c.c_uint32)(library.OrtGetApiBase()[0])(1)


def ort_call(name: str, *arguments: Any) -> Any:
    prototype = c.CFUNCTYPE(c.c_void_p, *[c.c_void_p] * len(arguments))
    return prototype(ort_table()[ORT_SLOTS[name]])(*arguments)


def ort_check(name: str, *arguments: Any) -> None:
    if status := ort_call(name, *arguments):
        raise RuntimeError(c.string_at(ort_call("GetErrorMessage", status)).decode())


def ort_create(name: str, *arguments: Any) -> c.c_void_p:
    made = c.c_void_p()
    ort_check(name, *arguments, c.byref(made))
    return made


def ort_session(path: Path, threads: int) -> c.c_void_p:
    errors_only = 3
    env = ort_create("CreateEnv", errors_only, b"bench")
    options = ort_create("CreateSessionOptions")
    ort_check("SetIntraOpNumThreads", options, threads)
    return ort_create("CreateSession", env, os.fsencode(path), options)


def ort_value(a: native.Array) -> c.c_void_p:
    """Numbers are not copied, so the caller keeps the array alive."""
    if a.dtype.kind not in "OU":
        memory = ort_create("CreateCpuMemoryInfo", 0, 0)
        described = (a.ctypes.data, a.nbytes, a.ctypes.shape, a.ndim, native.element_type(a))
        return ort_create("CreateTensorWithDataAsOrtValue", memory, *described)
    allocator = ort_create("GetAllocatorWithDefaultOptions")
    value = ort_create("CreateTensorAsOrtValue", allocator, a.ctypes.shape, a.ndim, native.STRING)
    ort_check("FillStringTensor", value, (c.c_char_p * a.size)(*map(str.encode, a.flat)), a.size)
    return value


def ort_values(arrays: list[native.Array]) -> c.Array[c.c_void_p]:
    return (c.c_void_p * len(arrays))(*map(ort_value, arrays))


class OnnxRuntime:
    """The C library from the makers' wheel, at its default, full optimisation."""

    def __init__(self, path: Path, feeds: Feeds, like: native.Array, threads: int) -> None:
        self.session = ort_session(path, threads)
        self.output = np.zeros_like(like)
        self.arguments = [
            self.session,
            None,
            (c.c_char_p * len(feeds))(*(name.encode() for name in feeds)),
            ort_values(list(feeds.values())),
            len(feeds),
            (c.c_char_p * 1)(b"output"),
            1,
            ort_values([self.output]),
        ]

    def time(self, calls: int) -> float:
        return time_in_c(ort_table()[ORT_SLOTS["Run"]], self.arguments, calls)

    def close(self) -> None:
        ort_call("ReleaseSession", self.session)


class OpenVino:
    """Through Python, in fp32, compiled for these shapes because free ones slow it down."""

    def __init__(self, path: Path, feeds: Feeds, like: native.Array, threads: int) -> None:
        import openvino

        core = openvino.Core()
        model = core.read_model(path)
        model.reshape({name: list(array.shape) for name, array in feeds.items()})
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
            "PERFORMANCE_HINT": "LATENCY",
            "ENABLE_CPU_PINNING": False,
        }
        self.request = core.compile_model(model, "CPU", settings).create_infer_request()
        self.output = np.zeros_like(like)
        for name, array in feeds.items():
            self.request.set_tensor(name, openvino.Tensor(array, shared_memory=True))
        self.request.set_output_tensor(openvino.Tensor(self.output, shared_memory=True))

    def time(self, calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            self.request.infer(share_outputs=True)
        return (time.perf_counter() - start) / calls

    def close(self) -> None:
        del self.request

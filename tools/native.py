"""Linnet's C API through ctypes, for the tests and the benchmark."""

from __future__ import annotations

import ctypes as c
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from onnx import helper

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("LINNET_BUILD", "build")
UNSUPPORTED, OUT_OF_MEMORY, STOPPED = 6, 7, 9
STRING, MAP_KEYS, SEQUENCE, OPTIONAL = 8, 0xFF00, 0x10000, 0x20000

Array = npt.NDArray[Any]
# Arrays, with lists for sequences, dictionaries for maps and None for an empty optional.
Feeds = Mapping[str, Any]


class LinnetError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Port(c.Structure):
    _fields_ = (("name", c.c_char_p), ("type", c.c_int))


class Info(c.Structure):
    _fields_ = (
        ("input_count", c.c_size_t),
        ("output_count", c.c_size_t),
        ("inputs", c.POINTER(c.POINTER(Port))),
        ("outputs", c.POINTER(c.POINTER(Port))),
        ("unused", c.c_int64 * 12),
        ("overridable_count", c.c_size_t),
        ("overridables", c.POINTER(c.POINTER(Port))),
    )


class Options(c.Structure):
    _fields_ = (
        ("size", c.c_size_t),
        ("env", c.c_void_p),
        ("threads", c.c_int),
        ("plain", c.c_int),
        ("fixed_dims", c.c_void_p),
        ("fixed_dim_count", c.c_size_t),
        ("policy", c.c_int),
        ("devices", c.c_char_p),
        ("chooser", c.c_void_p * 2),
        ("no_cpu_fallback", c.c_int),
        ("samples_and_allocators", c.c_void_p * 3),
        ("provider_options", c.POINTER(c.c_char_p)),
        ("provider_option_count", c.c_size_t),
        ("operators_to_outline", c.c_void_p * 5),
        ("memory_limit", c.c_size_t),
        ("stop", c.c_void_p),
        ("time_limit", c.c_double),
    )


class Step(c.Structure):
    _fields_ = (
        ("name", c.c_char_p),
        ("kernel", c.c_char_p),
        ("rank", c.c_size_t),
        ("dims", c.c_void_p),
        ("seconds", c.c_double),
        ("flops", c.c_double),
        ("device", c.c_char_p),
        ("part", c.c_size_t),
        ("node", c.c_size_t),
        ("bytes_in_use", c.c_size_t),
        ("tasks", c.c_size_t),
    )


OnStep = c.CFUNCTYPE(None, c.c_void_p, c.POINTER(Step))


class RunOptions(c.Structure):
    _fields_ = (
        ("size", c.c_size_t),
        ("on_step", OnStep),
        ("context_to_stop", c.c_void_p * 3),
        ("time_limit", c.c_double),
    )


def open_library(path: Path) -> c.CDLL:
    library = c.CDLL(str(path))
    p, n = c.c_void_p, c.c_size_t
    signatures: dict[str, tuple[Any, ...]] = {
        "status_code": (c.c_int, p),
        "status_message": (c.c_char_p, p),
        "status_free": (None, p),
        "env_create": (p, p, p),
        "env_release": (None, p),
        "model_load": (p, c.c_char_p, p),
        "model_load_memory": (p, p, n, c.c_int, c.c_char_p, p),
        "model_release": (None, p),
        "session_create": (p, p, p, p),
        "session_release": (None, p),
        "session_info": (c.POINTER(Info), p),
        "session_device": (c.c_char_p, p),
        "session_run_with": (p, p, p, p, n, p, n),
        "tensor_wrap": (p, c.c_int, p, n, p, p),
        "tensor_release": (None, p),
        "tensor_type": (c.c_int, p),
        "tensor_rank": (n, p),
        "tensor_dims": (c.POINTER(c.c_int64), p),
        "tensor_data": (p, p),
        "tensor_create": (p, c.c_int, p, n, p),
        "tensor_set_string": (p, p, n, c.c_char_p, n),
        "tensor_string": (p, p, n, p),
        "container_create": (p, c.c_int, p, n, p),
        "container_count": (n, p),
        "container_item": (p, p, n),
        "type_bits": (n, c.c_int),
    }
    for name, (result, *arguments) in signatures.items():
        function = getattr(library, f"linnet_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def element_type(array: Array) -> int:
    return int(helper.np_dtype_to_tensor_dtype(array.dtype))


def pack(array: Array, bits: int) -> Array:
    """NumPy gives an element of under 8 bits a byte, and ONNX does not."""
    if bits >= 8:
        return array
    codes = np.unpackbits(array.reshape(-1, 1).view(np.uint8), 1, bits, "little")
    return np.packbits(codes, bitorder="little")


def unpack(data: bytes, bits: int, like: Array) -> Array:
    stream = np.unpackbits(np.frombuffer(data, np.uint8), None, like.size * bits, "little")
    codes = np.packbits(stream.reshape(-1, bits), 1, "little")
    return codes.view(like.dtype).reshape(like.shape)


def container_items(value: Any, kind: int) -> list[tuple[Any, int]]:
    if kind & OPTIONAL:
        return [] if value is None else [(value, kind ^ OPTIONAL)]
    if kind & SEQUENCE:
        return [(item, kind ^ SEQUENCE) for item in value]
    parts = (value.keys(), (kind & MAP_KEYS) >> 8), (value.values(), kind & 0xFF)
    return [(np.array([*part], helper.tensor_dtype_to_np_dtype(of)), of) for part, of in parts]


def from_items(items: list[Any], kind: int) -> Any:
    if kind & OPTIONAL:
        return items[0] if items else None
    return items if kind & SEQUENCE else dict(zip(*map(np.ndarray.tolist, items), strict=True))


class Session:
    """A session with an environment of its own, so that `isa` can force an instruction set."""

    def __init__(
        self,
        model: bytes | Path,
        *,
        threads: int = 0,
        plain: bool = False,
        isa: str | None = None,
        build: Path = BUILD,
        devices: str | None = None,
        options: dict[str, str] | None = None,
        memory_limit: int = 0,
        time_limit: float = 0,
    ) -> None:
        self.handle = c.c_void_p()
        self.library = open_library(build / "liblinnet.so")
        env, loaded = self._create_env(isa), c.c_void_p()
        try:
            if isinstance(model, bytes):
                self._call("model_load_memory", model, len(model), 0, None, c.byref(loaded))
            else:
                self._call("model_load", os.fsencode(model), c.byref(loaded))
            given = Options(c.sizeof(Options), env, threads, plain)
            given.devices = devices.encode() if devices else None
            given.memory_limit, given.time_limit = memory_limit, time_limit
            texts = [text.encode() for pair in (options or {}).items() for text in pair]
            given.provider_options = (c.c_char_p * len(texts))(*texts)
            given.provider_option_count = len(texts) // 2
            self._call("session_create", loaded, c.byref(given), c.byref(self.handle))
        finally:
            self.library.linnet_model_release(loaded)
            self.library.linnet_env_release(env)
        self._describe()

    def _describe(self) -> None:
        info = self.library.linnet_session_info(self.handle).contents
        self.input_names = [info.inputs[i].contents.name.decode() for i in range(info.input_count)]
        self.input_types = [info.inputs[i].contents.type for i in range(info.input_count)]
        self.output_names = [
            port.contents.name.decode() for port in info.outputs[: info.output_count]
        ]
        defaults = [port.contents for port in info.overridables[: info.overridable_count]]
        self.overridables = {port.name.decode(): port.type for port in defaults}
        self.output_count: int = info.output_count
        self.device: str = self.library.linnet_session_device(self.handle).decode()

    def __del__(self) -> None:
        if self.handle:
            self.library.linnet_session_release(self.handle)

    def _call(self, name: str, *arguments: Any) -> None:
        status = getattr(self.library, f"linnet_{name}")(*arguments)
        if status:
            code = self.library.linnet_status_code(status)
            message = self.library.linnet_status_message(status).decode()
            self.library.linnet_status_free(status)
            raise LinnetError(code, message)

    def _create_env(self, isa: str | None) -> c.c_void_p:
        env, before = c.c_void_p(), os.environ.get("LINNET_ISA", "")
        os.environ["LINNET_ISA"] = isa or before
        try:
            self._call("env_create", None, c.byref(env))
        finally:
            os.environ["LINNET_ISA"] = before
        return env

    def wrap(self, arrays: Sequence[Array]) -> c.Array[c.c_void_p]:
        """Tensors over C-ordered arrays, which the caller keeps alive and then releases."""
        tensors = (c.c_void_p * len(arrays))()
        for i, array in enumerate(arrays):
            kind = element_type(array)
            place = c.byref(tensors, i * c.sizeof(c.c_void_p))
            self._call("tensor_wrap", kind, array.ctypes.shape, array.ndim, array.ctypes, place)
        return tensors

    def release(self, tensors: c.Array[c.c_void_p]) -> None:
        for tensor in tensors:
            self.library.linnet_tensor_release(tensor)

    def _copy_in(self, value: Any, kind: int) -> c.c_void_p:
        """`kind` is the port's type. An array's own type counts, so that a wrong one is refused."""
        tensor = c.c_void_p()
        if kind > 0xFF:
            parts = container_items(value, kind)
            items = (c.c_void_p * len(parts))(*(self._copy_in(*part) for part in parts))
            try:
                self._call("container_create", kind, items, len(items), c.byref(tensor))
            finally:
                self.release(items)
            return tensor
        array = np.asarray(value, order="C")
        kind = STRING if array.dtype.kind in "OUS" else element_type(array)
        self._call("tensor_create", kind, array.ctypes.shape, array.ndim, c.byref(tensor))
        if kind == STRING:
            for i, text in enumerate(array.flat):
                data = text if isinstance(text, bytes) else text.encode()
                self._call("tensor_set_string", tensor, i, data, len(data))
        else:
            packed = pack(array, self.library.linnet_type_bits(kind))
            c.memmove(self.library.linnet_tensor_data(tensor), packed.ctypes.data, packed.nbytes)
        return tensor

    def _string(self, tensor: int | None, index: int) -> str:
        size = c.c_size_t()
        address = self.library.linnet_tensor_string(tensor, index, c.byref(size))
        return c.string_at(address, size.value).decode(errors="surrogateescape")

    def _copy_out(self, tensor: int | None) -> Any:
        kind = self.library.linnet_tensor_type(tensor)
        if kind > 0xFF:
            places = range(self.library.linnet_container_count(tensor))
            items = [self._copy_out(self.library.linnet_container_item(tensor, i)) for i in places]
            return from_items(items, kind)
        shape = self.library.linnet_tensor_dims(tensor)[: self.library.linnet_tensor_rank(tensor)]
        array = np.empty(shape, helper.tensor_dtype_to_np_dtype(kind))
        if kind == STRING:
            array.reshape(-1)[:] = [self._string(tensor, i) for i in range(array.size)]
            return array
        bits, data = self.library.linnet_type_bits(kind), self.library.linnet_tensor_data(tensor)
        if bits < 8:
            return unpack(c.string_at(data, (array.size * bits + 7) // 8), bits, array)
        c.memmove(array.ctypes.data, data, array.nbytes)
        return array

    def copy_in(self, feeds: Feeds) -> c.Array[c.c_void_p]:
        """Tensors in the order of the inputs, which the caller releases."""
        ports = zip(self.input_names, self.input_types, strict=True)
        tensors = [self._copy_in(feeds[name], kind) for name, kind in ports]
        for name, kind in self.overridables.items():
            tensors.append(self._copy_in(feeds[name], kind) if name in feeds else c.c_void_p())
        return (c.c_void_p * len(tensors))(*tensors)

    def run(
        self, feeds: Feeds, on_step: Callable[[Step], None] | None = None, time_limit: float = 0
    ) -> list[Any]:
        inputs, outputs = self.copy_in(feeds), (c.c_void_p * self.output_count)()
        options = RunOptions(c.sizeof(RunOptions), time_limit=time_limit)
        if on_step:
            options.on_step = OnStep(lambda _, step: on_step(step.contents))
        try:
            arguments = (c.byref(options), inputs, len(inputs), outputs, len(outputs))
            self._call("session_run_with", self.handle, *arguments)
            return [self._copy_out(tensor) for tensor in outputs]
        finally:
            self.release(inputs)
            self.release(outputs)

    def kernels(self, feeds: Feeds) -> list[str]:
        """What each step of a run is."""
        names: list[str] = []
        self.run(feeds, lambda step: names.append(step.kernel.decode()))
        return names

    def flops(self, feeds: Feeds) -> float:
        counts: list[float] = []
        self.run(feeds, lambda step: counts.append(step.flops))
        return sum(counts)


def relative_error(got: Array, expected: Array) -> float:
    """The L2 distance over the L2 size of `expected`. Infinite if the shapes differ."""
    if got.shape != expected.shape:
        return float("inf")
    wide = expected.astype(np.float64)
    return float(np.linalg.norm(got - wide) / max(float(np.linalg.norm(wide)), 1e-30))

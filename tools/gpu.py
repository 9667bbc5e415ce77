"""Allocators, device tensors and provider options through ctypes, for CUDA's tests and bench."""

from __future__ import annotations

import ctypes as c
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from tools import native

HOST, PINNED, DEVICE = range(3)
ARENA, DIRECT = range(2)
COPY_NEVER = -2


def structure(name: str, **fields: Any) -> Any:
    return type(name, (c.Structure,), {"_fields_": tuple(fields.items())})


P, N = c.c_void_p, c.c_size_t
Property = structure("Property", key=c.c_char_p, value=c.c_char_p)
AllocatorOptions = structure(
    "AllocatorOptions", size=N, kind=c.c_int, device=c.c_char_p, strategy=c.c_int, limit=N
)
Stats = structure(
    "Stats",
    **dict.fromkeys(("size", "in_use", "peak_in_use", "reserved", "peak_reserved", "limit"), N),
    **dict.fromkeys(("allocations", "source_allocations", "source_frees"), N),
)
Options = structure(
    "Options",
    **dict(size=N, env=P, threads=c.c_int, plain=c.c_int, fixed_dims=P, fixed_dim_count=N),
    **dict(policy=c.c_int, devices=c.c_char_p, chooser=P, chooser_context=P),
    **dict(no_cpu_fallback=c.c_int, sample_inputs=P, allocators=c.POINTER(P), allocator_count=N),
    **dict(provider_options=c.POINTER(Property), provider_option_count=N),
)
LoadOptions = structure(
    "LoadOptions",
    **dict(size=N, path=c.c_char_p, bytes=P, byte_count=N, use=c.c_int, data_folder=P),
    **dict(external_files=P, external_file_count=N, constants=P, constant_count=N),
    **dict(extra_outputs=P, extra_output_count=N, outline=c.c_int, copy_files=c.c_int),
)

SIGNATURES: dict[str, tuple[Any, ...]] = {
    "allocator_create": (P, P, P, P),
    "allocator_get_stats": (None, P, P),
    "allocator_release": (None, P),
    "env_share_allocator": (P, P, P),
    "model_load_with": (P, P, P),
    "session_trim": (None, P),
    "tensor_allocate": (P, P, c.c_int, P, N, P),
    "tensor_copy": (P, P, P),
    "tensor_wrap_in": (P, P, c.c_int, P, N, P, P),
}


class Handle:
    """Something that the library made, which is released with this object."""

    def __init__(self, library: c.CDLL, maker: str, *arguments: Any) -> None:
        self.library, self.kind, self._as_parameter_ = library, maker.split("_")[0], P()
        call(library, maker, *arguments, c.byref(self._as_parameter_))

    def __del__(self) -> None:
        getattr(self.library, f"linnet_{self.kind}_release")(self._as_parameter_)


def call(library: c.CDLL, name: str, *arguments: Any) -> None:
    status = getattr(library, f"linnet_{name}")(*arguments)
    if status:
        code, message = library.linnet_status_code(status), library.linnet_status_message(status)
        library.linnet_status_free(status)
        raise native.LinnetError(code, message.decode())


def handles(items: Sequence[Handle]) -> c.Array[c.c_void_p]:
    return (P * len(items))(*(item._as_parameter_ for item in items))


class Env(Handle):
    """It never gives idle memory back by itself, so that counts and times are repeatable."""

    def __init__(self, build: Path) -> None:
        library = native.open_library(build / "liblinnet.so")
        for name, (result, *arguments) in SIGNATURES.items():
            function = getattr(library, f"linnet_{name}")
            function.restype, function.argtypes = result, arguments
        options = structure("EnvOptions", size=N, idle_seconds=c.c_double)
        super().__init__(library, "env_create", c.byref(options(c.sizeof(options), -1)))


class Allocator(Handle):
    def __init__(
        self, env: Env, kind: int, strategy: int = ARENA, limit: int = 0, device: str = "cuda"
    ) -> None:
        options = AllocatorOptions(
            c.sizeof(AllocatorOptions), kind, device.encode(), strategy, limit
        )
        super().__init__(env.library, "allocator_create", env, c.byref(options))

    def stats(self) -> Any:
        stats = Stats(c.sizeof(Stats))
        self.library.linnet_allocator_get_stats(self, c.byref(stats))
        return stats

    def like(self, array: native.Array, address: int = 0) -> Handle:
        """A tensor of the array's type and shape: a new one, or one over memory of this kind."""
        shape = (self, native.element_type(array), array.ctypes.shape, array.ndim)
        if address:
            return Handle(self.library, "tensor_wrap_in", *shape, address)
        return Handle(self.library, "tensor_allocate", *shape)

    def copy_of(self, array: native.Array, address: int = 0) -> Handle:
        tensor = self.like(array, address)
        call(self.library, "tensor_copy", tensor, wrap(self.library, array))
        return tensor


def wrap(library: c.CDLL, array: native.Array) -> Handle:
    """A tensor over a C-ordered array, which the caller keeps alive."""
    shape = (native.element_type(array), array.ctypes.shape, array.ndim)
    return Handle(library, "tensor_wrap", *shape, array.ctypes)


def read(library: c.CDLL, tensor: Handle | int) -> native.Array:
    shape = library.linnet_tensor_dims(tensor)[: library.linnet_tensor_rank(tensor)]
    array = np.empty(shape, helper.tensor_dtype_to_np_dtype(library.linnet_tensor_type(tensor)))
    call(library, "tensor_copy", wrap(library, array), tensor)
    return array


class Session(native.Session):
    """Keyword arguments beyond those named are the CUDA provider's options."""

    def __init__(
        self,
        env: Env,
        model: bytes | Path,
        devices: str = "cuda",
        allocators: Sequence[Allocator] = (),
        plain: bool = False,
        mapped: bool = False,
        **chosen: int | str,
    ) -> None:
        self.library, self.handle = env.library, P()
        if isinstance(model, bytes):
            loaded = Handle(self.library, "model_load_memory", model, len(model), 0, None)
        else:
            how = LoadOptions(
                c.sizeof(LoadOptions), os.fsencode(model), copy_files=COPY_NEVER * mapped
            )
            loaded = Handle(self.library, "model_load_with", c.byref(how))
        pairs = [Property(f"cuda.{k}".encode(), str(v).encode()) for k, v in chosen.items()]
        options = Options(c.sizeof(Options), env._as_parameter_, 1, plain, devices=devices.encode())
        options.allocators, options.allocator_count = handles(allocators), len(allocators)
        options.provider_options = (Property * len(pairs))(*pairs)
        options.provider_option_count = len(pairs)
        call(self.library, "session_create", loaded, c.byref(options), c.byref(self.handle))
        self._describe()

    def bind(self, inputs: Mapping[str, Handle], outputs: Sequence[Handle]) -> Any:
        """A function that runs from and into these tensors, and keeps them."""
        given, made = handles([inputs[name] for name in self.input_names]), handles(outputs)
        arguments = (self.handle, None, given, len(given), made, len(made))
        return lambda kept=(inputs, outputs): call(self.library, "session_run_with", *arguments)

    def trim(self) -> None:
        self.library.linnet_session_trim(self.handle)

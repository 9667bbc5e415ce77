"""Sessions in another process, which may be a build for another system: see remote_engine.c.

With LINNET_REMOTE set to the command that starts it, tests.support.session gives these.
"""

import functools
import os
import shlex
import struct
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from onnx import helper

from tools import native

LOAD, RUN, RELEASE = range(3)
COMMAND = shlex.split(os.environ.get("LINNET_REMOTE", ""))


@functools.cache
def bits_of(kind):
    return native.open_library(native.BUILD / "liblinnet.so").linnet_type_bits(kind)


class Engine:
    current = None

    def __init__(self):
        self.process = subprocess.Popen(COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.released = []

    @classmethod
    def get(cls):
        cls.current = cls.current or cls()
        return cls.current

    def send(self, *request):
        while self.released:
            self.process.stdin.write(encode(RELEASE, self.released.pop()))
        self.process.stdin.write(encode(*request))
        self.process.stdin.flush()

    def read(self, size):
        data = self.process.stdout.read(size)
        if len(data) < size:
            Engine.current = None
            raise RuntimeError(f"the engine ended with status {self.process.wait()}")
        return data

    def number(self):
        return int.from_bytes(self.read(8), "little")

    def bytes(self):
        return self.read(self.number())

    def text(self):
        return self.bytes().decode(errors="surrogateescape")

    def check(self):
        if code := self.number():
            raise native.LinnetError(code, self.text())

    def ports(self):
        return [(self.text(), self.number()) for _ in range(self.number())]

    def value(self):
        kind = self.number()
        if kind > 0xFF:
            return native.from_items([self.value() for _ in range(self.number())], kind)
        shape = np.frombuffer(self.bytes(), np.int64)
        array = np.empty(shape, helper.tensor_dtype_to_np_dtype(kind))
        if kind == native.STRING:
            array.reshape(-1)[:] = [self.text() for _ in range(array.size)]
            return array
        if (bits := bits_of(kind)) < 8:
            return native.unpack(self.bytes(), bits, array)
        return np.frombuffer(self.bytes(), array.dtype).reshape(shape).copy()


def encode(*fields):
    texts = (x.encode() if isinstance(x, str) else x for x in fields)
    return b"".join(
        struct.pack("<Q", len(x)) + x if isinstance(x, bytes) else struct.pack("<Q", x)
        for x in texts
    )


def fields_of(value, kind):
    if kind > 0xFF:
        parts = native.container_items(value, kind)
        return [kind, len(parts), *(field for part in parts for field in fields_of(*part))]
    array = np.asarray(value, order="C")
    shape = np.int64(array.shape).tobytes()
    if array.dtype.kind in "OUS":
        return [native.STRING, shape, *array.flat]
    kind = native.element_type(array)
    return [kind, shape, native.pack(array, bits_of(kind)).tobytes()]


class Session:
    def __init__(
        self, model, isa=None, threads=0, plain=False, options=(), memory_limit=0, time_limit=0
    ):
        self.handle, self.engine = None, Engine.get()
        source = (str(model), b"") if isinstance(model, Path) else ("", model)
        texts = [text for pair in dict(options or ()).items() for text in pair]
        limits = memory_limit, int(time_limit * 1e9)
        self.engine.send(LOAD, threads, plain, *limits, len(texts) // 2, *texts, isa or "", *source)
        self.engine.check()
        self.handle, self.device = self.engine.number(), self.engine.text()
        self.inputs, outputs, overridables = (self.engine.ports() for _ in range(3))
        self.input_names = [name for name, _ in self.inputs]
        self.input_types = [kind for _, kind in self.inputs]
        self.output_names = [name for name, _ in outputs]
        self.overridables = dict(overridables)

    def __del__(self):
        if self.handle:
            self.engine.released.append(self.handle)

    def run(self, feeds, on_step=None, time_limit=0):
        values = [fields_of(feeds[name], kind) for name, kind in self.inputs]
        values += [
            fields_of(feeds[n], k) if n in feeds else [0] for n, k in self.overridables.items()
        ]
        fields = [field for value in values for field in value]
        self.engine.send(
            RUN, self.handle, bool(on_step), int(time_limit * 1e9), len(values), *fields
        )
        for kernel in list(iter(self.engine.bytes, b"")):
            on_step(SimpleNamespace(kernel=kernel))
        self.engine.check()
        return [self.engine.value() for _ in self.output_names]

    kernels = native.Session.kernels

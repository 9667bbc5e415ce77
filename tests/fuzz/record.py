"""A pytest plugin that keeps the small models that tests run, with their inputs, as seeds.

A seed is a ModelProto with a field of ours for each input: see fuzz_run.c.
.ort files are kept as they are."""

import collections
import contextlib
import hashlib

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from tools import native

FOLDER = native.ROOT / "build/seeds/model"
ORT_FOLDER = FOLDER.with_name("ort")
FEED_TAG = b"\xa2\x06"
LARGEST, MOST_ALIKE, FEED_BYTES = 24_000, 4, 512
alike = collections.Counter()


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def arrays_in(value):
    if isinstance(value, dict):
        return [np.array(list(value)), np.array(list(value.values()))]
    if isinstance(value, list):
        return [array for item in value for array in arrays_in(item)]
    return [] if value is None else [np.asarray(value)]


def tensor_of(name, array):
    if array.dtype.kind not in "OUS":
        return numpy_helper.from_array(array, name)
    texts = [t if isinstance(t, bytes) else t.encode(errors="replace") for t in array.flat]
    kind = onnx.TensorProto.STRING
    return onnx.TensorProto(name=name, data_type=kind, dims=array.shape, string_data=texts)


def keep(model, tensors):
    data = model.SerializeToString()
    for tensor in tensors:
        feed = onnx.TensorProto()
        feed.CopyFrom(tensor)
        feed.raw_data = feed.raw_data[:FEED_BYTES]
        data += FEED_TAG + varint(feed.ByteSize()) + feed.SerializeToString()
    if len(data) <= LARGEST:
        (FOLDER / hashlib.sha1(data).hexdigest()).write_bytes(data)


def record(source, feeds):
    if not isinstance(source, bytes) or len(source) > LARGEST:
        return
    if source[4:8] == b"ORTM":
        (ORT_FOLDER / hashlib.sha1(source).hexdigest()).write_bytes(source)
        return
    model = onnx.load_from_string(source)
    nodes = model.graph.node
    kind = tuple((n.op_type, len(n.input), *(a.name for a in n.attribute)) for n in nodes)
    alike[kind] += 1
    tensors = [tensor_of(name, a) for name, value in feeds.items() for a in arrays_in(value)]
    if alike[kind] > MOST_ALIKE or any(np.prod(t.dims) > 50_000 for t in tensors):
        return
    keep(model, tensors)
    ports = model.graph.input
    if alike[kind] == 1 and 1 < len(ports) == len(tensors):
        # Tuned kernels often want their weights constant.
        constants = {port.name for port in ports[1:] if port.type.HasField("tensor_type")}
        model.graph.initializer.extend(t for t in tensors if t.name in constants)
        for port in [port for port in ports if port.name in constants]:
            ports.remove(port)
        keep(model, [t for t in tensors if t.name not in constants])


def pytest_configure():
    FOLDER.mkdir(parents=True, exist_ok=True)
    ORT_FOLDER.mkdir(exist_ok=True)
    create, run = native.Session.__init__, native.Session.run

    def create_and_note(self, model, **options):
        self.unrecorded = None if options.get("plain") else model
        create(self, model, **options)

    def record_and_run(self, feeds, *rest, **options):
        source, self.unrecorded = self.unrecorded, None
        with contextlib.suppress(DecodeError, KeyError, TypeError, ValueError):
            record(source, feeds)
        return run(self, feeds, *rest, **options)

    native.Session.__init__, native.Session.run = create_and_note, record_and_run

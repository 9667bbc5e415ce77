"""A 64-bit number must not lose its high half where sizes have 32 bits.

The models are those that `make test` records for the fuzzers."""

import collections
import contextlib

import numpy as np
import onnx
import pytest
from google.protobuf.unknown_fields import UnknownFieldSet
from onnx import helper, numpy_helper

from tests.fuzz.record import FOLDER
from tests.ports import remote
from tests.support import assert_close
from tests.web.support import NODES
from tools import native, web

HIGH_HALF, TRIES_EACH = 1 << 32, 12
LIMITS = {"threads": 1, "memory_limit": 64 << 20, "time_limit": 0.3}


def read_seed(path):
    model, feeds = onnx.load_from_string(path.read_bytes()), {}
    for field in UnknownFieldSet(model):
        t = onnx.TensorProto.FromString(field.data)
        if t.HasField("raw_data") and t.data_type <= onnx.TensorProto.UINT64:
            stored = np.frombuffer(t.raw_data, helper.tensor_dtype_to_np_dtype(t.data_type))
            feeds[t.name] = np.resize(stored, t.dims)
        else:
            feeds[t.name] = numpy_helper.to_array(t)
    model.DiscardUnknownFields()
    return model, feeds


def raised(array):
    changed = array.copy()
    changed.flat[-1] += HIGH_HALF
    return changed


def changes(model, feeds):
    """Names each place of a 64-bit number, while that is raised, and gives the feeds."""
    constants = {t.name: t for t in model.graph.initializer if t.data_type == t.INT64}
    for n in model.graph.node:
        for a in (a for a in n.attribute if a.type == a.INT or a.ints):
            before = a.SerializeToString()
            with contextlib.suppress(ValueError):
                if a.ints:
                    a.ints[-1] += HIGH_HALF
                else:
                    a.i += HIGH_HALF
            yield (n.op_type, a.name), feeds
            a.ParseFromString(before)
        for slot, name in enumerate(n.input):
            if name in feeds and feeds[name].dtype == np.int64 and feeds[name].size:
                yield (n.op_type, slot), feeds | {name: raised(feeds[name])}
            elif name in constants and (x := numpy_helper.to_array(constants[name])).size:
                constants[name].CopyFrom(numpy_helper.from_array(raised(x), name))
                yield (n.op_type, slot), feeds
                constants[name].CopyFrom(numpy_helper.from_array(x, name))


def agree(model, feeds):
    """A refusal is always allowed here. Anything else must be what the native build gives."""
    source = model.SerializeToString()
    try:
        got = remote.Session(source, **LIMITS).run(feeds, time_limit=1)
    except native.LinnetError:
        return
    assert_close(got, native.Session(source, **LIMITS).run(feeds, time_limit=1), 1e-2)


def usable_seeds():
    for path in sorted(FOLDER.iterdir()):
        with contextlib.suppress(Exception):
            yield read_seed(path)


def is_sound(model, feeds):
    """Not so a model that is random, or whose inputs were not all recorded."""
    try:
        agree(model, feeds)
    except Exception:
        return False
    return True


def test_a_high_half_is_refused_or_honoured(monkeypatch):
    if not FOLDER.exists():
        pytest.skip("make test records its models")
    engine = [NODES["relaxed"], web.ROOT / "tests/web/remote_engine.mjs", web.PACKAGE, "relaxed"]
    monkeypatch.setattr(remote, "COMMAND", engine)
    tries, wrong = collections.Counter(), {}
    for model, feeds in usable_seeds():
        places = [place for place, _ in changes(model, feeds)]
        if all(tries[place] >= TRIES_EACH for place in places) or not is_sound(model, feeds):
            continue
        for place, changed in changes(model, feeds):
            tries[place] += 1
            try:
                if tries[place] <= TRIES_EACH:
                    agree(model, changed)
            except (AssertionError, RuntimeError, native.LinnetError) as error:
                wrong[place] = " ".join(str(error).split())[:150]
    assert len(tries) > 500
    assert not wrong, "\n".join(f"{place}: {why}" for place, why in wrong.items())

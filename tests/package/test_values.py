"""What can be fed and what comes back: layouts, types, DLPack, OrtValue and lifetimes."""

import gc
import pickle
import sys
import weakref

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

import linnet
from linnet import OrtValue, errors
from tests.package.support import X, identity, model_of, rectifier

KINDS = [kind for kind in TensorProto.DataType.values() if kind not in (0, 8, 14, 15)]
FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, None)


class Foreign:
    """Another library's tensor, which offers nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **request):
        return self.array.__dlpack__(**request)


class OldForeign(Foreign):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


def same(got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    assert got.tolist() == expected.tolist()


@pytest.mark.parametrize("kind", KINDS, ids=TensorProto.DataType.Name)
def test_every_type_goes_in_and_comes_out(kind):
    session, dtype = identity(kind), helper.tensor_dtype_to_np_dtype(kind)
    values = np.array([[1, 2, 4], [1, 1, 2], [4, 1, 1]], np.uint8).astype(dtype)
    for array in (values, values.T, values[:0], values[0, 1, ...]):
        same(session.run(None, {"x": array})[0], array)
    assert session.get_inputs()[0].type == f"tensor({TensorProto.DataType.Name(kind).lower()})"


def layouts(rng, dtype):
    """Slices, turns and stretches of one array."""
    whole = rng.integers(0, 100, rng.integers(1, 5, rng.integers(0, 5))).astype(dtype)
    view = whole[(*(slice(None, None, rng.choice([1, 1, 2, -1])) for _ in whole.shape), ...)]
    view = view.transpose(rng.permutation(view.ndim))
    return whole, view, np.broadcast_to(view, (2, *view.shape)), view[None][:0]


@pytest.mark.parametrize("kind", [TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL])
@pytest.mark.parametrize("carrier", [np.asarray, Foreign, memoryview])
def test_any_layout_gives_the_same_elements(kind, carrier):
    session, rng = identity(kind), np.random.default_rng(kind)
    for _ in range(40):
        for array in layouts(rng, helper.tensor_dtype_to_np_dtype(kind)):
            same(session.run(None, {"x": carrier(array)})[0], array)


def test_memory_that_is_unaligned_swapped_or_read_only():
    unaligned = np.frombuffer(b"?" + X.tobytes(), np.float32, offset=1).reshape(2, 2)
    frozen = np.frombuffer(X.tobytes(), np.float32).reshape(2, 2)
    session = identity(TensorProto.FLOAT)
    for value in (unaligned, Foreign(unaligned), X.astype(">f4"), frozen, Foreign(frozen)):
        same(session.run(None, {"x": value})[0], X)
    same(identity(TensorProto.INT64).run(None, {"x": X.astype(np.longlong)})[0], X.astype(int))


@pytest.mark.parametrize("carrier", [np.asarray, Foreign, OldForeign, np.ndarray.__dlpack__])
def test_a_dense_input_is_not_copied(carrier):
    """The library refuses an output in an input's memory, and would not see that in a copy."""
    session, array = linnet.InferenceSession(rectifier()), X.copy()
    binding = session.io_binding()
    binding.bind_cpu_input("x0", carrier(array))
    binding.bind_ortvalue_output("v0_0", OrtValue.ortvalue_from_numpy(array))
    with pytest.raises(errors.InvalidArgument, match="shares memory with input 'x0'"):
        session.run_with_iobinding(binding)


def test_lists_and_scalars_take_the_port_s_type():
    floats, small = identity(TensorProto.FLOAT), identity(TensorProto.UINT8)
    same(floats.run(None, {"x": X.tolist()})[0], X)
    same(floats.run(None, {"x": list(X)})[0], X)
    same(floats.run(None, {"x": 2})[0], np.array(2, np.float32))
    same(floats.run(None, {"x": np.float32(2)})[0], np.array(2, np.float32))
    same(small.run(None, {"x": [2.0, 255]})[0], np.array([2, 255], np.uint8))
    for lossy in ([256], [-1], [0.5], [None], [np.nan], 10**30):
        with pytest.raises(errors.InvalidArgument, match="input 'x'"):
            small.run(None, {"x": lossy})


def test_strings():
    session = identity(TensorProto.STRING)
    words = np.array([["", "a\0b"], ["字", "bad \udcff"]], object)
    for given in (words, words.astype(str), words.tolist()):
        same(session.run(None, {"x": given})[0], words)
    same(session.run(None, {"x": words.T})[0], words.T)
    same(session.run(None, {"x": np.array(["é".encode()])})[0], np.array(["é"], object))
    same(session.run(None, {"x": "one"})[0], np.array("one", object))


def test_sequences_and_optionals():
    sequence = identity(helper.make_sequence_type_proto(FLOATS))
    assert sequence.get_inputs()[0].type == "seq(tensor(float))"
    first, second = sequence.run(None, {"x": [X, X.T[0]]})[0]
    gc.collect()
    same(first, X)
    same(second, X.T[0])
    assert sequence.run(None, {"x": []}) == [[]]
    with pytest.raises(errors.InvalidArgument, match=r"'x': expected seq\(tensor\(float\)\)"):
        sequence.run(None, {"x": X})
    optional = identity(helper.make_optional_type_proto(FLOATS))
    assert optional.run(None, {}) == optional.run(None, {"x": None}) == [None]
    assert not optional.run_with_ort_values(None, {})[0].has_value()
    for given in (
        X,
        OrtValue.ortvalue_from_numpy(X),
        *optional.run_with_ort_values(None, {"x": X}),
    ):
        same(optional.run(None, {"x": given})[0], X)


def test_maps_are_as_in_onnx_runtime():
    ml = {"domain": "ai.onnx.ml"}
    nodes = [
        helper.make_node("DictVectorizer", ["x"], ["row"], string_vocabulary=["a", "b"], **ml),
        helper.make_node("ZipMap", ["row"], ["y"], classlabels_int64s=[7, 9], **ml),
    ]
    x = helper.make_value_info("x", helper.make_map_type_proto(TensorProto.STRING, FLOATS))
    rows = helper.make_sequence_type_proto(helper.make_map_type_proto(TensorProto.INT64, FLOATS))
    model = model_of(nodes, [x], [helper.make_value_info("y", rows)]).SerializeToString()
    ours, theirs = linnet.InferenceSession(model), onnxruntime.InferenceSession(model)
    feeds = {"x": {"b": 0.5}}
    assert ours.run(None, feeds) == theirs.run(None, feeds) == [[{7: 0.0, 9: 0.5}]]
    # ONNX Runtime refuses a batch of one map.
    assert ours.run(None, {"x": [feeds["x"]]}) == ours.run(None, feeds)
    assert ours.get_inputs()[0].type == theirs.get_inputs()[0].type
    assert ours.get_outputs()[0].type == theirs.get_outputs()[0].type


def test_outputs_are_the_caller_s_and_outlive_everything():
    env = linnet.Environment()
    arena = linnet.Allocator(env=env)
    session = linnet.InferenceSession(rectifier(), env=env, allocators=[arena])
    first, later = (session.run(["v1_0"], {"x0": x})[0] for x in (X, 2 * X))
    gone = weakref.ref(session)
    del session, env, arena
    assert gone() is None
    later += 1
    same(first, X + 1)
    same(later, 2 * X + 2)


def test_runs_keep_no_memory_and_no_reference():
    arena, array = linnet.Allocator(), X.copy()
    session = linnet.InferenceSession(rectifier(), allocators=[arena])
    references = sys.getrefcount(array)
    for value in (array, array.T, Foreign(array), Foreign(array.T), Foreign(array[:, :1])):
        for run in (session.run, session.run_with_ort_values):
            for feeds in ({"x0": value}, {"x0": value, "wrong": value}):
                try:
                    assert len(run(["v0_0"], feeds)) == 1
                except errors.InvalidArgument:
                    assert "wrong" in feeds or value.array.shape == (2, 1)
    del value, feeds
    session.trim()
    assert arena.stats().allocations and not arena.stats().in_use
    assert sys.getrefcount(array) == references


def test_ortvalue_is_as_in_onnx_runtime():
    array = X.copy()
    ours, theirs = (c.ortvalue_from_numpy(array) for c in (OrtValue, onnxruntime.OrtValue))
    questions = "shape data_type element_type device_name data_ptr tensor_size_in_bytes has_value"
    for question in [*questions.split(), "is_tensor", "is_tensor_sequence", "__dlpack_device__"]:
        assert getattr(ours, question)() == getattr(theirs, question)(), question
    ours.update_inplace(X.T)
    same(array, X.T)
    same(pickle.loads(pickle.dumps(ours)).numpy(), X.T)
    with pytest.raises(errors.InvalidArgument, match="cannot be copied"):
        ours.update_inplace(X[0])
    with pytest.raises(errors.InvalidArgument, match="shape"):
        OrtValue.ortvalue_from_shape_and_type([-1], np.float32)


def test_dlpack_shares_memory_both_ways_and_keeps_it_alive():
    array = X.copy()
    view = np.from_dlpack(OrtValue.from_dlpack(Foreign(array)))
    assert np.shares_memory(view, array)
    assert not np.shares_memory(np.from_dlpack(OrtValue.from_dlpack(array), copy=True), array)
    alive = weakref.ref(array)
    del array
    same(view, X)
    assert alive() is not None
    del view
    assert alive() is None
    capsule = X.__dlpack__()
    OrtValue.from_dlpack(capsule)
    with pytest.raises(errors.InvalidArgument, match="used already"):
        OrtValue.from_dlpack(capsule)
    with pytest.raises(BufferError, match="string"):
        np.from_dlpack(OrtValue.ortvalue_from_numpy(np.array(["a"])))


def test_bfloat16_from_its_bits_and_through_dlpack():
    array = X.astype(ml_dtypes.bfloat16)
    value = OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(np.uint16), TensorProto.BFLOAT16)
    same(identity(TensorProto.BFLOAT16).run(None, {"x": Foreign(value)})[0], array)
    with pytest.raises(errors.InvalidArgument, match="cannot be read as"):
        OrtValue.ortvalue_from_numpy_with_onnx_type(X.astype(np.uint8), TensorProto.FLOAT)


@pytest.mark.parametrize("wrap", [OrtValue.ortvalue_from_numpy, OrtValue.from_dlpack])
def test_read_only_memory_is_never_written(wrap):
    value = wrap(np.frombuffer(X.tobytes(), np.float32).reshape(2, 2))
    assert not value.numpy().flags.writeable and not np.from_dlpack(value).flags.writeable
    with pytest.raises(errors.InvalidArgument, match="read-only"):
        value.update_inplace(X)
    session = linnet.InferenceSession(rectifier())
    binding = session.io_binding()
    binding.bind_cpu_input("x0", X)
    binding.bind_ortvalue_output("v0_0", value)
    with pytest.raises(errors.InvalidArgument, match="'v0_0' is read-only"):
        session.run_with_iobinding(binding)


@pytest.mark.parametrize("runtime", [linnet, onnxruntime])
def test_io_binding_is_as_in_onnx_runtime(runtime):
    session, x, out = runtime.InferenceSession(rectifier()), X.copy(), np.empty_like(X)
    binding = session.io_binding()
    binding.bind_input("x0", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("v1_0", "cpu", 0, np.float32, out.shape, out.ctypes.data)
    binding.bind_output("v0_0")
    for _ in range(2):
        x *= 2
        session.run_with_iobinding(binding)
        same(out, x + 1)
        same(binding.get_outputs()[1].numpy(), np.maximum(x, 0))
        same(binding.copy_outputs_to_cpu()[0], x + 1)


def test_a_wrong_binding_is_named():
    session = linnet.InferenceSession(rectifier())
    binding = session.io_binding()
    with pytest.raises(errors.InvalidArgument, match="x0"):
        binding.bind_cpu_input("x", X)
    binding.bind_cpu_input("x0", X)
    with pytest.raises(errors.InvalidArgument, match="no output is bound"):
        session.run_with_iobinding(binding)
    binding.bind_output("v0_0")
    with pytest.raises(errors.Fail, match="until the binding has been run"):
        binding.get_outputs()
    binding.bind_ortvalue_output("v0_0", OrtValue.ortvalue_from_shape_and_type([3], np.float32))
    with pytest.raises(errors.InvalidArgument, match="output 'v0_0' is float32"):
        session.run_with_iobinding(binding)

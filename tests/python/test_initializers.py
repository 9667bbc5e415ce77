"""Initializers that are sparse, that an input overrides, or that lie beyond 4 GB."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.support import Graph, assert_close, ort_session, session, text_model
from tools import native


def with_sparse(indices, dims=(2, 3)):
    model = text_model("g (float[2, 3] x) => (float[2, 3] y) { y = Add (x, w) }")
    values = numpy_helper.from_array(np.array([5, 7], np.float32), "w")
    places = numpy_helper.from_array(np.array(indices, np.int64))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, dims))
    return model


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]], ids=["flat", "coordinates"])
def test_sparse_initializers(indices):
    (y,) = session(with_sparse(indices)).run({"x": np.ones((2, 3), np.float32)})
    assert y.tolist() == [[1, 6, 1], [1, 1, 8]]


@pytest.mark.parametrize("indices", [[1, 6], [-1, 2], [[0, 3], [1, 0]], [1], [[0], [1]]])
def test_bad_sparse_indices(indices):
    with pytest.raises(native.LinnetError, match="'w'"):
        session(with_sparse(indices))


def test_a_sparse_initializer_too_large_to_make_dense():
    with pytest.raises(native.LinnetError, match="'w'"):
        session(with_sparse([1, 5], (2**20, 2**20)))


def test_inputs_override_initializers_in_any_order():
    g = Graph()
    w, b = g.name_of(g.weights(4, 5)), g.name_of(g.random(5))
    model = g.model(g.Relu(g.Add(g.MatMul(g.input("n", 4), w), b)))
    for name, shape in ((w, (4, 5)), (b, (5,))):
        model.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
    ours, peer = session(model), ort_session(model)
    assert (ours.input_names, list(ours.overridables)) == (["x0"], [w, b])
    for extra in ({}, {b: g.random(5)}, {}, {w: g.random(4, 5)}, {b: g.random(5)}, {}):
        feeds = g.feeds(n=3) | extra
        assert_close(ours.run(feeds), peer.run(None, feeds), source=(model, feeds))
    assert len(ours.kernels(g.feeds(n=3))) == 1
    with pytest.raises(native.LinnetError, match=f"input '{b}'"):
        ours.run(g.feeds(n=3) | {b: g.random(6)})


def test_axes_of_one_name_may_differ_if_the_graph_allows():
    g = Graph()
    x, y = g.input("n", 2), g.input("n", 2)
    model = g.model(g.Concat(x, y, axis=0), g.Shape(y))
    ours, peer = session(model), ort_session(model)
    for rows in (3, 1, 3):
        feeds = {x: g.random(3, 2), y: g.random(rows, 2)}
        assert_close(ours.run(feeds), peer.run(None, feeds), 0)


def test_an_input_declared_without_axes_takes_any_shape():
    g = Graph()
    x = g.input()
    model = g.model(g.Mul(x, 2.0), g.Shape(x))
    ours, peer = session(model), ort_session(model)
    for shape in [(), (1,), (2, 3), ()]:
        feeds = {x: np.full(shape, 1.5, np.float32)}
        assert_close(ours.run(feeds), peer.run(None, feeds), 0)


def external(name, shape, offset):
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape)
    tensor.data_location = TensorProto.EXTERNAL
    entries = {"location": "data", "offset": offset, "length": 4 * int(np.prod(shape))}
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def test_external_data_beyond_4_gb(tmp_path):
    """The file is mostly a hole, so it takes no room."""
    g, rows = Graph(), 2**24 + 5
    last, weights = g.random(64), g.weights(64, 8)
    with (tmp_path / "data").open("wb") as file:
        file.seek((rows - 1) * last.nbytes)
        file.write(last.tobytes() + weights.tobytes())
    g.constants += [external("table", (rows, 64), 0), external("w", (64, 8), rows * last.nbytes)]
    model = g.model(g.MatMul(g.Gather("table", g.given([rows - 1, 0, -1])), "w"))
    onnx.save(model, tmp_path / "m.onnx")
    got = session(tmp_path / "m.onnx").run(g.feeds())
    assert_close(got, [np.stack([last, 0 * last, last]) @ weights])

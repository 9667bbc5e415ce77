"""Whole networks, in each precision."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.cuda import support
from tests.cuda.support import BFLOAT16, block, check, classifier, encoder, on_gpu, standin_only
from tests.support import Graph, session
from tools import native

NETWORKS = {
    classifier: [{"b": 1, "h": 9}, {"b": 3, "h": 12}],
    encoder: [{"b": 1, "s": 5}, {"b": 2, "s": 35}],
}


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("network", NETWORKS)
def test_float32(network, plain):
    g = Graph()
    check(g, network(g), sizes=NETWORKS[network], plain=plain)


def test_a_transformer_layer_is_seven_steps():
    g = Graph()
    assert check(g, block(g, g.input("b", "s", 32), 32, 2), sizes=[{"b": 2, "s": 5}]) == [
        "MatMul x3 (tensor cores)",
        "Attention (tensor cores)",
        "MatMul+Add+Add (tensor cores)",
        "LayerNormalization",
        "MatMul+Add+Gelu (tensor cores)",
        "MatMul+Add+Add (tensor cores)",
        "LayerNormalization",
    ]


@pytest.mark.parametrize("miss", [None, "other input", "read elsewhere", "activated", "narrower"])
def test_only_like_projections_are_merged(miss):
    g = Graph(23)
    x, other = g.input(2, 5, 16), g.input(2, 5, 16)
    q, k = g.Add(g.MatMul(x, g.weights(16, 16)), g.random(16)), g.MatMul(x, g.weights(16, 16))
    v = g.MatMul(
        other if miss == "other input" else x, g.weights(16, 8 if miss == "narrower" else 16)
    )
    v = g.Relu(v) if miss == "activated" else v
    y = g.Attention(q, k, v, q_num_heads=2, kv_num_heads=2)
    steps = check(g, y, *[k] * (miss == "read elsewhere"))
    assert any("x3" in step for step in steps) == (miss is None)


@pytest.mark.parametrize(("option", "least", "most"), [("tf32", 1e-5, 2e-3), ("fp16", 1e-5, 1e-2)])
@pytest.mark.parametrize("network", NETWORKS)
def test_lower_precision_is_an_option(network, option, least, most):
    g = Graph()
    model, feeds = g.model(network(g)), g.feeds(**NETWORKS[network][1])
    (got,), (expected,) = on_gpu(model, **{option: 1}).run(feeds), session(model).run(feeds)
    assert got.dtype == np.float32
    # A real library may do without tensor cores for so small a problem.
    assert (0 if support.ON_GPU else least) <= native.relative_error(got, expected) < most


def test_the_fp16_option_keeps_float32_where_half_would_overflow():
    g = Graph()
    y = g.MatMul(g.input(4, 8), g.random(8, 8, scale=100))
    check(g, g.ReduceSumSquare(y, [1]), g.Add(y, 1e6), g.Pow(y, 2.0), tolerance=3e-3, fp16=1)


def narrowed(model, dtype):
    result = onnx.ModelProto.FromString(model.SerializeToString())
    for constant in result.graph.initializer:
        if constant.data_type == onnx.TensorProto.FLOAT:
            array = numpy_helper.to_array(constant).astype(dtype)
            constant.CopyFrom(numpy_helper.from_array(array, constant.name))
    for port in result.graph.input:
        if port.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            port.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(dtype)
    return result


@pytest.mark.parametrize(("dtype", "most"), [(np.dtype(np.float16), 1e-2), (BFLOAT16, 5e-2)])
@pytest.mark.parametrize("network", NETWORKS)
def test_models_of_16_bit_floats(network, dtype, most):
    g = Graph()
    model, wide_feeds = g.model(network(g)), g.feeds(**NETWORKS[network][1])
    (expected,), ours = session(model).run(wide_feeds), on_gpu(narrowed(model, dtype))
    feeds = {name: x.astype(dtype) if x.dtype.kind == "f" else x for name, x in wide_feeds.items()}
    (got,) = ours.run(feeds)
    assert got.dtype == dtype
    assert native.relative_error(got.astype(np.float32), expected) < most
    casts = [step for step in ours.kernels(feeds) if "Cast" in step]
    assert len(casts) == sum("Cast" in step for step in on_gpu(model).kernels(wide_feeds))


@standin_only
@pytest.mark.release_only
def test_the_real_libraries_accept_our_descriptors(monkeypatch):
    """Those parts of cuBLASLt and cuDNN need no GPU."""
    paths = [support.toolkit_library(n) for n in ("libcublasLt.so.1[23]", "libcudnn_graph.so.9")]
    if not all(paths):
        pytest.skip("the toolkit lacks cuBLASLt or cuDNN")
    monkeypatch.setenv("STANDIN_REAL_BLAS", paths[0])
    monkeypatch.setenv("STANDIN_REAL_DNN", paths[1])
    g = Graph(23)
    q, k = g.input(1, 8, 32), g.input(1, 256, 32)
    volume = g.Conv(g.input(1, 4, 3, 4, 5), g.weights(6, 2, 2, 3, 3), g.random(6), group=2)
    batched = g.MatMul(g.input(2, 3, 4), g.input(2, 4, 5))
    outputs = classifier(g), volume, batched, g.Attention(q, k, k, q_num_heads=2, kv_num_heads=2)
    for options in ({}, {"tf32": 1}, {"fp16": 1}):
        steps = check(
            g, *outputs, sizes=[{"b": 2, "h": 9}], tolerance=1e-2, kernels="libraries", **options
        )
    assert "Attention (cuDNN)" in steps and any("cuDNN, fused" in step for step in steps)

"""Quantised models layer by layer. Rounding turns a last bit into a whole step, which later layers
spread, so each layer is given the inputs that ONNX Runtime's had."""

import numpy as np
import onnx
import pytest
from onnx import helper

from bench import compare, real_models, zoo
from tests.python.quantize.support import assert_same_codes
from tests.support import session
from tools import native

ENTRIES = {name: entry for name, entry in zoo.entries().items() if entry.original}


def borders(graph):
    """The tensors that a layer rounds for itself, and the codes that one hands to the next."""
    for node in graph.node:
        if node.op_type in ("DynamicQuantizeLinear", "MatMulNBits", "QMoE"):
            yield node.input[0]
        elif node.op_type in ("QuantizeLinear", "QGemm") or node.op_type.startswith("QLinear"):
            yield node.output[0]


def cut(graph, tensors):
    """Makes their readers read inputs of the graph instead. Gives the feeds for those."""
    for node in graph.node:
        node.input[:] = [f"{name} given" if name in tensors else name for name in node.input]
    for name, x in tensors.items():
        kind = helper.np_dtype_to_tensor_dtype(x.dtype)
        graph.input.append(helper.make_tensor_value_info(f"{name} given", kind, x.shape))
    return {f"{name} given": x for name, x in tensors.items()}


@pytest.mark.parametrize("name", ENTRIES)
def test_each_layer_agrees_with_onnx_runtime_on_the_same_inputs(name):
    model = onnx.load(ENTRIES[name].path())
    graph, names = model.graph, [port.name for port in model.graph.output]
    inner = [tensor for tensor in dict.fromkeys(borders(graph)) if tensor not in names]
    assert len(inner) > 10
    graph.output.extend(onnx.ValueInfoProto(name=tensor) for tensor in inner)
    peer, count = real_models.peer_of(model.SerializeToString()), len(names)
    feeds, _ = ENTRIES[name].record(lambda feeds: peer(feeds)[:count])[-1]
    expected = peer(feeds)
    feeds |= cut(graph, dict(zip(inner, expected[count:], strict=True)))
    for tensor, got, wanted in zip(names + inner, session(model).run(feeds), expected, strict=True):
        if wanted.dtype == np.float32:
            assert native.relative_error(got, wanted) <= compare.TOLERANCE, tensor
        else:
            assert_same_codes(got, wanted)

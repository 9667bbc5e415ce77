"""Holds the operator table to ONNX's schemas: every version's attributes, slots and types."""

from collections import defaultdict

import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper

from tests.support import session

OLDEST = 7
# These need a graph, a container, a vocabulary or a codec, and have tests of their own.
ELSEWHERE = {"Constant", "If", "Loop", "Scan", "ImageDecoder", "TfIdfVectorizer", "Einsum"}
ELSEWHERE |= {"RegexFullMatch", "StringNormalizer", "RNN", "GRU", "LSTM", "Attention"}
ELSEWHERE |= {"LinearAttention", "Pack", "Unpack", "DequantizePacked", "BitCast"}
# The schemas allow these, but give them no meaning.
MEANINGLESS = {("Col2Im", "string"), ("DequantizeLinear", "float8e8m0")}
BY_KIND = {AttributeProto.INT: 1, AttributeProto.FLOAT: 0.5, AttributeProto.STRING: "LEFT"}
BY_KIND |= {AttributeProto.INTS: [1], AttributeProto.FLOATS: [1.0]}
BY_KIND |= {AttributeProto.TENSOR: helper.make_tensor("", TensorProto.FLOAT, [1], [1])}
SETTINGS = {
    "BatchNormalization": {"training_mode": 1},
    "GridSample": {"mode": "nearest"},
    "Multinomial": {"dtype": TensorProto.INT64},
    "Split": {"num_outputs": 1},
}


def versions_in_use():
    """Each operator's schemas from the one that opset 7 has, with an opset that selects each."""
    history = defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        containers = "Sequence" in schema.name.replace("ReverseSequence", "")
        if not (schema.domain or containers or "Optional" in schema.name):
            history[schema.name].append(schema.since_version)
    for name, versions in sorted(history.items()):
        for opset in sorted({max(version, OLDEST) for version in versions}):
            if name not in ELSEWHERE:
                yield pytest.param(name, opset, id=f"{name}-{opset}")


def type_choices(schema):
    """Every type of each constraint in turn, with the others at their commonest."""
    allowed = {
        c.type_param_str: [t[7:-1] for t in c.allowed_type_strs if t.startswith("tensor(")]
        for c in schema.type_constraints
    }
    usual = {k: next((t for t in ("float", "int64") if t in v), v[0]) for k, v in allowed.items()}
    yield usual
    for key in sorted({port.type_str for port in schema.inputs} & allowed.keys()):
        for name in allowed[key]:
            if "complex" not in name and (schema.name, name) not in MEANINGLESS:
                yield usual | {key: name}


def type_of(port, types):
    return getattr(TensorProto, types.get(port.type_str, port.type_str[7:-1]).upper())


@pytest.mark.parametrize(("name", "opset"), list(versions_in_use()))
def test_the_table_accepts_all_that_a_schema_allows(name, opset):
    schema = onnx.defs.get_schema(name, opset)
    settings = {
        key: helper.get_attribute_value(a.default_value)
        if a.default_value.type
        else BY_KIND[a.type]
        for key, a in schema.attributes.items()
    }
    settings |= {k: v for k, v in SETTINGS.get(name, {"pads": [0, 0]}).items() if k in settings}
    nodes, inputs, outputs = [], [], []
    for i, types in enumerate(type_choices(schema)):
        ports = [
            helper.make_tensor_value_info(f"{port.name}_in{i}", type_of(port, types), None)
            for port in schema.inputs
        ]
        results = [f"{port.name}_out{i}" for port in schema.outputs]
        nodes.append(helper.make_node(name, [port.name for port in ports], results, **settings))
        inputs += ports
        outputs += [onnx.ValueInfoProto(name=result) for result in results]
    graph = helper.make_graph(nodes, "sweep", inputs, outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    ours = session(model, threads=1)
    info = ours.library.linnet_session_info(ours.handle).contents
    inferred = onnx.shape_inference.infer_shapes(model).graph.output
    for port, expected in zip(info.outputs[: info.output_count], inferred, strict=True):
        assert expected.type.tensor_type.elem_type in (0, port.contents.type), expected.name

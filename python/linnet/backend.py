"""ONNX's backend interface. It needs the `onnx` package."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

import linnet
from linnet import _types
from linnet._environment import default_environment
from linnet._recipe import Recipe, source_of


class LinnetRep(base.BackendRep):
    def __init__(self, session: linnet.InferenceSession) -> None:
        self.session = session
        self._outputs = base.namedtupledict("Outputs", [o.name for o in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a dictionary, a list in the model's order, or the only input."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            ports = self.session.get_inputs() + self.session.get_overridable_initializers()
            if len(values) > len(ports):
                message = f"{len(values)} inputs were given, but the model has {len(ports)}"
                raise linnet.errors.InvalidArgument(message)
            inputs = {port.name: value for port, value in zip(ports, values, strict=False)}
        return self._outputs(*self.session.run(None, inputs))


def _port_for(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, list):
        kind = _types.type_of(np.asarray(value[0]).dtype) if value else _types.FLOAT32
        return helper.make_tensor_sequence_value_info(name, kind, None)
    array = np.asarray(value)
    return helper.make_tensor_value_info(name, _types.type_of(array.dtype), array.shape)


def _model_of(node: onnx.NodeProto, feeds: Mapping[str, Any], opset: int | None) -> onnx.ModelProto:
    inputs = [_port_for(name, value) for name, value in feeds.items()]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    if opset is None:
        known = onnx.defs.has(node.op_type, node.domain)
        opset = onnx.defs.get_schema(node.op_type, node.domain).since_version if known else 1
    versions = {"": onnx.defs.onnx_opset_version(), node.domain: opset}
    opsets = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
    graph = helper.make_graph([node], "node", inputs, outputs)
    return helper.make_model(graph, opset_imports=opsets)


class LinnetBackend(base.Backend):
    """A device is "CPU", "CUDA:1" or any other of Linnet's. The CPU runs what it declines."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        name = device.lower()
        return name in ("cpu", "cpu:0") or any(
            name in (found.name.lower(), found.provider.lower()) for found in linnet.devices()
        )

    @classmethod
    def is_compatible(cls, model: Any, device: str | None = None, **kwargs: Any) -> bool:
        try:
            recipe = Recipe(source_of(model), linnet.SessionOptions(), [], default_environment())
            facts = recipe.load().model
        except linnet.Error:
            return False
        return facts.is_supported() and cls.supports_device(device or "CPU")

    @classmethod
    def prepare(cls, model: Any, device: str | None = None, **kwargs: Any) -> LinnetRep:
        """Keywords that name fields of `SessionOptions` set them. ONNX's tests pass others."""
        if isinstance(model, linnet.InferenceSession):
            return LinnetRep(model)
        options = linnet.SessionOptions()
        for name in kwargs.keys() & options.__getstate__().keys():
            setattr(options, name, kwargs[name])
        devices = [(device or "CPU").lower(), "cpu"]
        return LinnetRep(linnet.InferenceSession(model, options, devices=devices))

    @classmethod
    def run_model(
        cls, model: Any, inputs: Any, device: str | None = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[Any, tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """It runs the operator's latest version, unless `opset_version` is given."""
        if not isinstance(inputs, Mapping):
            names = [name for name in node.input if name]
            if len(inputs) != len(names):
                message = f"{len(inputs)} inputs were given, but the node has {len(names)}"
                raise linnet.errors.InvalidArgument(message)
            inputs = dict(zip(names, inputs, strict=True))
        return cls.run_model(_model_of(node, inputs, kwargs.get("opset_version")), inputs, device)


is_compatible = LinnetBackend.is_compatible
prepare = LinnetBackend.prepare
run = run_model = LinnetBackend.run_model
run_node = LinnetBackend.run_node
supports_device = LinnetBackend.supports_device

"""The real networks that the accelerators' own compilers and libraries judge."""

import onnx
import pytest

from bench import zoo

NETWORKS = (
    "resnet50-qdq",
    "mobilenet_v2-qoperator",
    "efficientnet_b0",
    "convnext_tiny",
    "vit",
    "yolo",
    "rapidocr-read",
    "whisper-encoder",
    "t5-encoder",
    "minilm-lengths",
    "minilm-quantized",
    "minilm-q4",
)


class FirstCallError(Exception):
    pass


def network(name):
    """Its path, the inputs of its first call, and the sizes that those give its named axes."""
    entry, sizes = zoo.entries()[name], {}

    def stop(feeds):
        raise FirstCallError(feeds)

    with pytest.raises(FirstCallError) as call:
        entry.use(stop)
    (feeds,) = call.value.args
    for port in onnx.load(entry.path(), load_external_data=False).graph.input:
        for axis, dim in enumerate(port.type.tensor_type.shape.dim):
            if dim.dim_param:
                sizes[dim.dim_param] = feeds[port.name].shape[axis]
    return entry.path(), feeds, sizes

"""Models as ONNX Runtime saves them, and .ort files that it would never write."""

import struct
import tempfile
from pathlib import Path

import onnxruntime

LEVELS = list(onnxruntime.GraphOptimizationLevel.__members__.values())
NONE = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
ALL = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
# What the converter sets for its Runtime style, and for Arm.
RUNTIME_STYLE = {"optimization.minimal_build_optimizations": "save"}
FOR_ARM = {
    "session.qdqisint8allowed": "1",
    "optimization.disable_specified_optimizers": "NchwcTransformer",
}


def optimized(model, level=ALL, suffix=".ort", settings=None):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    for key, value in (settings or {}).items():
        options.add_session_config_entry(key, value)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"model{suffix}")
        options.optimized_model_filepath = str(path)
        onnxruntime.InferenceSession(model.SerializeToString(), options)
        return path.read_bytes()


def flatten(root):
    """A dict is a table by slot, a list is a vector of offsets, bytes are a string, a NumPy array
    is a vector, and a NumPy number is itself. An object that appears twice is written once."""
    out, ends = bytearray(), {}

    def prepend(data):
        out[:0] = data + bytes(-len(data) % 4)

    def offsets(items, before):
        """For a run of offsets that will lie `before` bytes ahead of what is written so far."""
        return [len(out) + before - 4 * i - ends[id(item)] for i, item in enumerate(items)]

    def table(fields):
        children = {slot: x for slot, x in fields.items() if not is_number(x)}
        numbers = {slot: x for slot, x in fields.items() if is_number(x)}
        places = {slot: 4 + 4 * i for i, slot in enumerate(children)}
        places |= {slot: 4 + 4 * len(children) + 8 * i for i, slot in enumerate(numbers)}
        size = 4 + 4 * len(children) + 8 * len(numbers)
        slots = [places.get(slot, 0) for slot in range(max(fields, default=0) + 1)]
        prepend(struct.pack(f"<{2 + len(slots)}H", 4 + 2 * len(slots), size, *slots))
        head = struct.pack(f"<i{len(children)}I", -size, *offsets(children.values(), size - 4))
        return head + b"".join(x.tobytes().ljust(8, b"\0") for x in numbers.values())

    def is_number(x):
        return getattr(x, "ndim", 1) == 0

    def write(x):
        if id(x) in ends or is_number(x):
            return
        for child in x.values() if isinstance(x, dict) else x if isinstance(x, list) else ():
            write(child)
        if isinstance(x, dict):
            prepend(table(x))
        elif isinstance(x, list):
            prepend(struct.pack(f"<{1 + len(x)}I", len(x), *offsets(x, 4 * len(x))))
        else:
            prepend(
                struct.pack("<I", len(x)) + (x + b"\0" if isinstance(x, bytes) else x.tobytes())
            )
        ends[id(x)] = len(out)

    write(root)
    return struct.pack("<I", 8) + b"ORTM" + bytes(out)

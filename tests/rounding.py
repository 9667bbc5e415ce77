"""How large the terms are that each element of a model's results is made of.

A sum may cancel, so its rounding error follows the size of its terms and the root of their number,
and not its own size (Higham and Mary's probabilistic bound). This measures that for any graph: it
moves each operand of each node up or down at random, and sees how far each result moves. An element
gets no allowance from numbers that it does not depend on.
"""

import math

import ml_dtypes
import numpy as np
import onnx
from onnx import helper

SAMPLES = 32
FLOATS = ("float16", "bfloat16", "float32", "float64")
# The first operand that is no measured quantity: it and those after it choose or count.
EXACT_FROM = {"Pow": 1, "Resize": 1, "Upsample": 1, "Dropout": 1, "MaxRoiPool": 1}
EXACT = """Cast CastLike Ceil Equal Floor Greater GreaterOrEqual Less LessOrEqual MelWeightMatrix
    NonMaxSuppression OneHot Range Round Unique"""
EXACT_FROM |= dict.fromkeys(EXACT.split(), 0)


def is_float(value):
    return isinstance(value, np.ndarray) and value.dtype.name in FLOATS


def sum_length(op_type, operands, result):
    """About how many terms a node adds up for one element."""
    sizes = [x.size for x in operands if isinstance(x, np.ndarray)]
    if not sizes or not is_float(result) or not result.size:
        return 1
    if "Conv" in op_type and len(sizes) > 1 and result.ndim > 2:
        return sizes[1] / result.shape[1]
    if "MatMul" in op_type:
        return operands[0].shape[-1]
    if op_type in ("Gemm", "Einsum") and len(sizes) > 1:
        return math.sqrt(sizes[0] * sizes[1] / result.size)
    if op_type == "CumSum":
        return max(result.shape)
    return sizes[0] / result.size if "Reduce" in op_type or "Pool" in op_type else 1


def weight(length):
    """The share of the tolerance by which a term may be off. Of 1e-5, that is 40 roundings of a
    float32 in a short formula, and 2.6 times the root of the length in a long sum."""
    return math.sqrt(1 + length / 256) / 4


def typical(values):
    """A size that a few huge values do not change."""
    sizes = np.nan_to_num(abs(np.asarray(values, float)), posinf=0)
    return np.median(sizes) if sizes.size else 0


def inner_terms(node, operands, result):
    """The size of terms that cancel inside an operator's own formula, where no operand shows it."""
    name = node.op_type
    settings = {given.name: helper.get_attribute_value(given) for given in node.attribute}
    # exp(x) - 1, 1 + erf(x) or 1 + tanh(x), as the judges compute them. tests/unit/test_maths.c
    # holds Linnet's own functions to closer bounds.
    if name in ("Celu", "Elu", "Selu", "Sigmoid", "GRU", "LSTM", "RNN"):
        return 0.1
    if name.endswith("Gelu") or name == "Swish":
        return 0.1 * np.fmin(abs(sum(x.astype(float) for x in operands if is_float(x))), 20)
    if name == "GeGLU":
        return 0.1 * np.fmin(abs(operands[0].astype(float)), 20) * abs(operands[1])
    if name.endswith("Window"):  # a constant less some cosines
        return 0.5
    if name == "STFT":  # each bin goes through the sums of the others in its spectrum
        return np.sqrt((result.astype(float) ** 2).mean((-2, -1), keepdims=True))
    if name == "DFT":
        axis = int(operands[2]) if len(operands) > 2 else settings.get("axis", 1)
        power = (operands[0].astype(float) ** 2).sum((axis, -1), keepdims=True)
        return np.sqrt(power) / (result.shape[axis] if settings.get("inverse") else 1)
    if name == "AffineGrid":  # its coordinates are steps from -1
        return np.expand_dims(abs(operands[0].astype(float)).sum(-1), [*range(1, result.ndim - 1)])
    if b"cubic" in settings.get("mode", b""):  # each weight is a polynomial that cancels
        return typical(operands[0])
    if name == "Conv" and max(settings.get("pads", [0])) >= 3:
        # A window that is all padding has no terms, but Winograd gives it those of its tile.
        return typical(result)
    if name == "QMoE":  # a zero point's share is taken off after the codes have been summed
        return typical(result)
    for key in ("coefficients", "class_weights", "target_weights"):  # a classical model's terms
        if settings.get(key):
            return typical(settings[key])
    return None


def every_value(model, feeds, start):
    """The names and values of all that the main graph holds in a run."""
    shown = onnx.ModelProto()
    shown.CopyFrom(model)
    names = {name for node in model.graph.node for name in (*node.input, *node.output) if name}
    del shown.graph.output[:]
    shown.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(names))
    return dict(zip(sorted(names), start(shown).run(feeds), strict=True))


class Shaken:
    """A copy of a model with more inputs, which multiply its operands or add to its results."""

    def __init__(self, model, values):
        self.model, self.noises = onnx.ModelProto(), {}
        self.model.CopyFrom(model)
        if all(opset.domain not in ("", "ai.onnx") for opset in model.opset_import):
            self.model.opset_import.append(helper.make_opsetid("", 18))
        for node in list(self.model.graph.node):
            self.shake(node, values)

    def add_noise(self, op_type, source, target, like, size):
        name, kind = f"noise {len(self.noises)}", helper.np_dtype_to_tensor_dtype(like.dtype)
        self.model.graph.input.append(helper.make_tensor_value_info(name, kind, like.shape))
        self.model.graph.node.append(helper.make_node(op_type, [source, name], [target]))
        self.noises[name] = (like, op_type == "Mul", size)

    def shake(self, node, values):
        place = -1 if node.op_type.endswith("Classifier") else 0
        operands, result = [values.get(x) for x in node.input], values.get(node.output[place])
        share = weight(sum_length(node.op_type, operands, result))
        for slot, x in enumerate(operands[: EXACT_FROM.get(node.op_type)]):
            if is_float(x):
                source, node.input[slot] = node.input[slot], f"shaken {len(self.noises)}"
                # A grid's coordinates count from the middle, and are rounded as from the edge.
                how = "Add" if (node.op_type, slot) == ("GridSample", 1) else "Mul"
                self.add_noise(how, source, node.input[slot], x, share)
        if is_float(result) and (size := inner_terms(node, operands, result)) is not None:
            target, node.output[place] = node.output[place], f"shaken {len(self.noises)}"
            self.add_noise("Add", node.output[place], target, result, share * size)

    def draw(self, rng, step):
        signs = np.float32([-step, step])
        return {
            name: np.asarray(centre + size * rng.choice(signs, like.shape), like.dtype)
            for name, (like, centre, size) in self.noises.items()
        }


def distances(moved, still, step):
    if isinstance(still, list):
        return [distances(*pair, step) for pair in zip(moved, still, strict=True)]
    if isinstance(still, dict):
        return {key: abs(moved[key] - still[key]) / step for key in still}
    if not is_float(still) or moved.shape != still.shape:
        return None
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(abs(moved.astype(float) - still.astype(float)) / step, posinf=0)


def term_sizes(model, feeds, start):
    """Yields samples of the sizes, shaped as the results. `start` makes a session of a model."""
    values = every_value(model, feeds, start)
    shaken, rng = Shaken(model, values), np.random.default_rng(0)
    # Far above any rounding error, so that a kernel's own noise does not widen its allowance.
    units = [float(ml_dtypes.finfo(x.dtype).eps) for x in values.values() if is_float(x)]
    step = max(2**-8, 16 * max(units, default=0))
    session = start(shaken.model)
    still = session.run({**feeds, **shaken.draw(rng, 0)})
    for _ in range(SAMPLES):
        yield distances(session.run({**feeds, **shaken.draw(rng, step)}), still, step)

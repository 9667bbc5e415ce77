"""Random valid uses of the standard tensor operators. Each rule gives inputs and attributes."""

import numpy as np
import onnx
from onnx import TensorProto, helper

RULES = {}
TYPES = ["float", "double", "float16", "bfloat16", "bool", "string"]
TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
LOWEST, HIGHEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


def ints(values):
    return np.asarray(values, np.int64)


def floats(values):
    return np.asarray(values, np.float32)


class Draw:
    """The choices for one use of an operator, starting with its opset and its first type."""

    def __init__(self, name, seed):
        self.name, self.rng = name, np.random.default_rng([seed, *name.encode()])
        self.opset = self.pick(*VERSIONS[name])
        self.schema = onnx.defs.get_schema(name, self.opset)
        self.dtype = self.type_for(0)

    def type_for(self, slot):
        key = self.schema.inputs[slot].type_str
        lists = {c.type_param_str: c.allowed_type_strs for c in self.schema.type_constraints}
        allowed = [t for t in TYPES if f"tensor({t})" in lists.get(key, [key])]
        name = "float" if "float" in allowed and self.flip() else self.pick(*allowed)
        return helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name.upper()))

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def flip(self):
        return self.pick(0, 1)

    def int(self, low, high, *shape):
        """Both ends are included."""
        values = self.rng.integers(low, high + 1, shape)
        return values if shape else int(values)

    def shape(self, low=0, high=4, empty=True):
        sizes = [self.pick(1, 2, 3, 5) for _ in range(self.int(low, high))]
        if sizes and self.flip():
            sizes[self.int(0, len(sizes) - 1)] = self.pick(17, 40, 131, 0 if empty else 9)
        return sizes

    def data(self, shape, wild=True, dtype=None):
        """Wild numbers may have a large offset, or NaN and infinities. Any may have ties."""
        dtype, noise = np.dtype(dtype or self.dtype), self.rng.standard_normal(shape)
        kind = self.pick("plain", "ties", *(["offset", "special"] if wild else []))
        if dtype.kind in "bO":
            words = np.array(["", "a", "ab", "é"] if dtype.kind == "O" else [0, 1], dtype)
            return np.asarray(self.rng.choice(words, shape), dtype)
        if dtype.kind in "iu":
            top = np.iinfo(dtype).max if kind == "offset" else 9
            low = 0 if dtype.kind == "u" else -top
            return np.asarray(self.rng.integers(low, top, shape, dtype))
        if kind == "special":
            rare = self.rng.choice([np.nan, np.inf, -np.inf], shape)
            noise = np.where(self.rng.random(shape) < 0.1, rare, noise)
        noise = np.round(noise * 2) / 2 if kind == "ties" else noise
        return np.asarray(noise + (100 if kind == "offset" else 0)).astype(dtype)

    def tame(self, *shape):
        return self.data(shape, wild=False)

    def uniform(self, low, high, *shape, dtype=None):
        return np.asarray(self.rng.uniform(low, high, shape)).astype(dtype or self.dtype)

    def axis(self, rank):
        return self.int(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank, least=0):
        chosen = self.rng.permutation(rank)[: self.int(least, rank)]
        return [int(a) - rank * (self.opset >= 11) * self.flip() for a in chosen]

    def broadcast(self, shape):
        return [self.pick(size, size, 1) for size in shape[self.int(0, len(shape)) :]]

    def listed(self, key, values):
        """Lists were attributes before they became inputs."""
        return ([], {key: values}) if key in self.schema.attributes else ([ints(values)], {})

    def use(self):
        """Leaves out the attributes that this version lacks, and gives the number of outputs."""
        inputs, attributes = RULES[self.name](self)
        outputs = min(attributes.pop("outputs", 1), self.schema.max_output)
        known = {k: v for k, v in attributes.items() if k in self.schema.attributes}
        return inputs, {k: v for k, v in known.items() if v is not None and v != []}, outputs


def rule(names):
    return lambda function: RULES.update(dict.fromkeys(names.split(), function))


@rule("Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Cos Cosh Elu Erf Exp Expm1 Floor")
def unary(d):
    settings = {k: d.pick(None, 0.25, 1.5) for k in ("alpha", "beta", "gamma", "lambd", "bias")}
    settings |= {"detect_negative": d.flip(), "detect_positive": d.flip()}
    # Nothing says what Gelu is at minus infinity, or how Erf and Shrink round to integers.
    x = d.data(d.shape(), d.name not in ("Gelu", "Shrink"), np.float32 if d.name == "Erf" else None)
    return [x], settings | {"approximate": d.pick("none", "tanh")}


RULES |= dict.fromkeys(
    [
        "Gelu",
        "HardSigmoid",
        "HardSwish",
        "Identity",
        "IsInf",
        "IsNaN",
        "LeakyRelu",
        "Log",
        "Log1p",
        "Mish",
        "Neg",
        "Not",
        "Reciprocal",
        "Relu",
        "Round",
        "Selu",
        "Shrink",
        "Sigmoid",
        "Sign",
        "Sin",
        "Sinh",
        "Size",
        "Softplus",
        "Softsign",
        "Sqrt",
        "Swish",
        "Tan",
        "Tanh",
        "ThresholdedRelu",
        "Dropout",
    ],
    RULES["Abs"],
)


@rule(
    """Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less
    LessOrEqual Mod Mul Or PRelu Sub Xor"""
)
def binary(d):
    shape = d.shape()
    a, b = d.data(shape if d.name == "PRelu" else d.broadcast(shape)), d.data(d.broadcast(shape))
    whole = d.dtype.kind in "iu"
    if whole and d.name in ("Div", "Mod"):
        b[b == 0] = 3
    direction = d.pick("LEFT", "RIGHT")
    return [a, b], {"fmod": d.flip() if whole or d.opset >= 28 else 1, "direction": direction}


@rule("Max Min Sum Mean")
def variadic(d):
    shape = d.shape()
    shapes = [d.broadcast(shape) if i and d.opset >= 8 else shape for i in range(d.int(1, 3))]
    return [d.data(some) for some in shapes], {}


@rule("Pow")
def power(d):
    shape, dtype = d.shape(), d.type_for(1) if d.opset >= 12 else d.dtype
    x = np.asarray(abs(d.tame(*shape))) if d.dtype.kind == "i" else d.tame(*shape)
    return [x, d.uniform(0, 4, *d.broadcast(shape), dtype=dtype)], {}


@rule("Where")
def where(d):
    shape, dtype = d.shape(), d.type_for(1)
    return [d.data(d.broadcast(shape), dtype=t) for t in (bool, dtype, dtype)], {}


@rule("Clip")
def clip(d):
    if d.opset < 11:
        return [d.data(d.shape())], {"min": d.pick(None, -0.5), "max": d.pick(None, 1.0)}
    # The judges get 16-bit floats as float32, whose largest number is another.
    x, low, high = d.data(d.shape()), d.tame(), d.uniform(0, 9)
    return [x, low, high if "float16" in d.dtype.name else d.pick(None, high)], {}


@rule(
    """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum ReduceSumSquare"""
)
def reduce(d):
    if "Log" in d.name and d.dtype.kind in "iu":
        d.dtype = np.dtype(np.float32)
    whole, extreme = d.dtype.kind in "iub", d.name in ("ReduceMax", "ReduceMin")
    x = d.data(d.shape(empty=extreme or not whole), extreme or not (whole or "Prod" in d.name))
    if d.name == "ReduceLogSum" or (whole and "Prod" in d.name):
        x = d.uniform(1, 2.1, *x.shape)
    more, settings = d.listed("axes", d.axes(x.ndim))
    return [x, *more], settings | {"keepdims": d.flip(), "noop_with_empty_axes": d.flip()}


@rule("ArgMax ArgMin Hardmax LogCumSumExp LogSoftmax LpNormalization Softmax Flatten")
def along_axis(d):
    shape = d.shape(1, empty=not d.name.startswith("Arg"))
    settings = {"keepdims": d.flip(), "select_last_index": d.flip(), "p": d.pick(1, 2)}
    return [d.data(shape, d.name != "Hardmax")], settings | {"axis": d.axis(len(shape))}


@rule("CumSum CumProd")
def running(d):
    shape = d.shape(1)
    x = d.data(shape) if d.name == "CumSum" else d.uniform(0.7, 1.3, *shape)
    return [x, ints(d.axis(x.ndim))], {"exclusive": d.flip(), "reverse": d.flip()}


@rule("TopK")
def top_k(d):
    x = d.data(d.shape(1, empty=False))
    axis = d.axis(x.ndim)
    k = d.pick(1, d.int(1, x.shape[axis]))
    x[x != x] = 0  # the specification does not rank NaN
    settings = {"axis": axis, "largest": d.flip(), "outputs": 2, "k": k}
    return [x] + [ints([k])] * (d.opset >= 10), settings


@rule("NonZero")
def non_zero(d):
    return [d.data(d.shape(1))], {}


@rule("Unique")
def unique(d):
    x = d.tame(*d.shape(1, 3, empty=False))
    return [x], {"axis": d.pick(None, d.axis(x.ndim)), "sorted": d.flip(), "outputs": d.int(1, 4)}


@rule("Compress")
def compress(d):
    x = d.data(d.shape(1))
    axis = d.pick(None, d.axis(x.ndim))
    size = x.size if axis is None else x.shape[axis]
    return [x, d.data([d.pick(size, size // 2)], dtype=bool)], {"axis": axis}


@rule("OneHot")
def one_hot(d):
    shape, depth = d.shape(1, 3), d.int(1, 6)
    indices = d.uniform(-8 * (d.opset >= 11 and d.dtype.kind != "u"), 8, *shape, dtype=int)
    given = [indices.astype(d.dtype), np.asarray(depth, d.type_for(1))]
    return [*given, d.data([2], False, d.type_for(2))], {"axis": d.axis(len(shape) + 1)}


@rule("EyeLike Trilu")
def diagonal(d):
    k = d.int(-6, 6)
    if d.name == "EyeLike":
        return [d.data(d.shape(2, 2))], {"k": k, "dtype": d.pick(None, 1, 7)}
    return [d.data(d.shape(2)), d.pick(None, ints(k))], {"upper": d.flip()}


@rule("ReverseSequence")
def reverse_sequence(d):
    x, time = d.data(d.shape(2, empty=False)), d.flip()
    lengths = d.int(1, x.shape[time], x.shape[1 - time])
    return [x, lengths], {"time_axis": time, "batch_axis": 1 - time}


def indices_below(d, size, shape):
    values = d.rng.integers(-size * (d.opset >= 11), size, shape)
    return np.asarray(values, d.type_for(1))


@rule("Gather")
def gather(d):
    x = d.data(d.shape(1, 3, empty=False))
    axis = d.axis(x.ndim)
    return [x, indices_below(d, x.shape[axis], d.shape(0, 2))], {"axis": axis}


def reduction_for(d):
    if d.opset < 16 or d.dtype.kind in "bO":
        return "none"
    return d.pick(
        "none", "add", "mul", *["max", "min"] * (d.opset >= 18), *["mean"] * (d.opset > 28)
    )


@rule("GatherElements Scatter ScatterElements")
def elements(d):
    x, reduction = d.tame(*d.shape(1, empty=False)), reduction_for(d)
    axis = d.axis(x.ndim)
    shape = [d.int(1, size) for size in x.shape]
    indices = indices_below(d, x.shape[axis], shape)
    if d.name == "GatherElements":
        return [x, indices], {"axis": axis}
    if reduction == "none":
        indices = np.argsort(d.rng.random(shape), axis)
    return [x, indices, d.tame(*shape)], {"axis": axis, "reduction": reduction}


@rule("GatherND ScatterND")
def tuples(d):
    x, reduction = d.tame(*d.shape(1, empty=False)), reduction_for(d)
    batch = d.int(0, x.ndim - 1) if "batch_dims" in d.schema.attributes else 0
    depth, lead = d.int(1, x.ndim - batch), [*x.shape[:batch], d.int(1, 6)]
    indices = np.stack([indices_below(d, n, lead) for n in x.shape[batch:][:depth]], -1)
    if d.name == "GatherND":
        return [x, indices], {"batch_dims": batch}
    if reduction == "none":
        indices = np.unique(indices % x.shape[:depth], axis=0)
    return [x, indices, d.tame(len(indices), *x.shape[depth:])], {"reduction": reduction}


@rule("Slice")
def slices(d):
    x = d.data(d.shape(1))
    axes = d.axes(x.ndim, 1)
    starts, ends = ([d.pick(*range(-6, 7), LOWEST, HIGHEST) for _ in axes] for _ in range(2))
    if d.opset < 10:
        return [x], {"starts": starts, "ends": ends, "axes": axes}
    return [x, *map(ints, (starts, ends, axes, [d.pick(1, 1, 2, -1, -3) for _ in axes]))], {}


@rule("Pad")
def pad(d):
    mode = d.pick("constant", "reflect", "edge", *["wrap"] * (d.opset >= 19))
    x = d.data(d.shape(1, empty=mode == "constant"))
    axes = d.axes(x.ndim, 1) if d.opset >= 18 else list(range(x.ndim))
    cuts = d.pick(0, 0, 1)
    pads = [
        d.int(-cuts * (x.shape[a] > 3), 4 if mode != "reflect" else x.shape[a] - 1)
        for a in axes * 2
    ]
    if d.opset < 11:
        return [x], {"mode": mode, "pads": pads, "value": 1.5}
    return [x, ints(pads), d.tame(), *[ints(axes)] * (d.opset >= 18)], {"mode": mode}


@rule("CenterCropPad")
def center_crop_pad(d):
    d.dtype = np.dtype(np.int8) if d.dtype.kind == "O" else d.dtype
    x = d.data(d.shape(1, empty=False))
    axes = d.axes(x.ndim, 1)
    return [x, d.int(1, 8, len(axes))], {"axes": axes}


@rule("Expand Tile Transpose Reshape Shape")
def reshaping(d):
    shape = d.shape(empty=d.name != "Reshape")
    order = d.rng.permutation(len(shape)).tolist()
    more = {
        "Expand": shape,
        "Tile": [d.int(0, 3) for _ in shape],
        "Reshape": [-1, *shape[1:][::-1]],
    }
    x = d.data(d.broadcast(shape) if d.name == "Expand" else shape)
    settings = {"perm": d.pick(None, order), "start": d.int(-5, 5), "end": d.pick(None, -1, 2)}
    return [x, *([ints(more[d.name])] if d.name in more else [])], settings


@rule("Squeeze Unsqueeze")
def squeeze(d):
    shape = d.shape(1)
    axes = d.axes(len(shape), 1)
    for axis in axes:
        shape[axis] = 1 if d.name == "Squeeze" else None
    more, settings = d.listed("axes", axes)
    return [d.data([size for size in shape if size is not None]), *more], settings


@rule("Concat Split")
def join(d):
    shape, sizes = d.shape(1), [d.int(0, 4) for _ in range(d.int(1, 3))]
    axis = d.axis(len(shape))
    parts = [d.data(np.r_[shape[:axis], size, shape[axis:][1:]].astype(int)) for size in sizes]
    if d.name == "Concat":
        return parts, {"axis": axis}
    more, settings = d.listed("split", sizes)
    return [np.concatenate(parts, axis), *more], settings | {"axis": axis, "outputs": len(sizes)}


@rule("DepthToSpace SpaceToDepth")
def blocks(d):
    size = d.int(1, 3)
    factors = [1, size * size, 1, 1] if d.name == "DepthToSpace" else [1, 1, size, size]
    x = d.data(np.multiply(d.shape(4, 4, empty=False), factors))
    return [x], {"blocksize": size, "mode": d.pick("DCR", "CRD")}


@rule("Range")
def steps(d):
    return [np.asarray(v, d.dtype) for v in (d.int(-9, 9), d.int(-200, 200), d.pick(1, 3, -2))], {}


@rule("MatMul")
def matmul(d):
    batch, (m, k, n) = d.shape(0, 2), d.shape(3, 3)
    a, b = d.pick([k], [*d.broadcast(batch), m, k]), d.pick([k], [*d.broadcast(batch), k, n])
    return [d.data(shape, d.dtype.kind in "iu") for shape in (a, b)], {}


@rule("Gemm")
def gemm(d):
    (m, k, n), first, second = d.shape(3, 3), d.flip(), d.flip()
    shapes = [[m, k][:: 1 - 2 * first], [k, n][:: 1 - 2 * second], d.broadcast([m, n])]
    settings = {"alpha": d.pick(1.0, 2.0), "beta": d.pick(1.0, 3.0)}
    return [d.tame(*shape) for shape in shapes], settings | {"transA": first, "transB": second}


@rule("Det")
def det(d):
    return [d.uniform(-1, 1, *d.shape(0, 2), *[d.int(1, 6)] * 2)], {}


@rule("BatchNormalization InstanceNormalization GroupNormalization LRN")
def per_channel(d):
    groups, training = d.int(1, 3), d.flip() * (d.opset >= 14)
    channels = groups * d.int(1, 3)
    x = d.tame(
        d.int(1, 2), channels, *(d.shape(2, 2, False) if d.name == "LRN" else [7, d.int(1, 9)])
    )
    length = groups if d.name == "GroupNormalization" and d.opset < 21 else channels
    weights = [d.uniform(0.5, 2, length) for _ in range(d.schema.min_input - 1)]
    settings = {"epsilon": 0.01, "num_groups": groups, "size": d.pick(1, 3, 5), "alpha": 0.3}
    return [x, *weights], settings | {"training_mode": training, "outputs": 1 + 2 * training}


@rule("LayerNormalization RMSNormalization MeanVarianceNormalization")
def normalization(d):
    x = d.uniform(-1, 3, *d.shape(1, empty=False))
    axis = d.axis(x.ndim)
    weights = [d.tame(*x.shape[axis:]) for _ in range(d.schema.max_input - 1)]
    return [x, *weights], {"axis": axis, "axes": d.axes(x.ndim, 1), "outputs": d.pick(1, 3)}


def window(d, rank, dilated=True):
    """Attributes, and sizes that the window fits in."""
    kernel, strides = d.int(1, 3, rank), d.int(1, 3, rank)
    dilations = d.int(1, 2 if dilated and "dilations" in d.schema.attributes else 1, rank)
    pads = [d.int(0, size - 1) for size in [*kernel, *kernel]]
    lists = {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": ints(pads)}
    sizes = (kernel - 1) * dilations + d.int(2, 6, rank)
    return {key: value.tolist() for key, value in lists.items()}, sizes.tolist()


def positions(settings, sizes):
    kernel, strides, dilations, pads = map(ints, settings.values())
    return (sizes + pads.reshape(2, -1).sum(0) - (kernel - 1) * dilations - 1) // strides + 1


@rule("AveragePool LpPool MaxPool GlobalAveragePool GlobalLpPool GlobalMaxPool")
def pool(d):
    padding = d.pick(None, None, "SAME_UPPER", "SAME_LOWER", "VALID")
    settings, sizes = window(d, d.int(1, 3), dilated=not padding)
    settings |= {"auto_pad": padding, "pads": None} if padding else {"ceil_mode": d.flip()}
    if padding:
        settings["strides"] = np.minimum(settings["strides"], settings["kernel_shape"]).tolist()
    settings |= {"count_include_pad": d.flip(), "storage_order": d.flip(), "p": d.int(1, 3)}
    return [d.tame(d.int(1, 2), d.pick(1, 3, 9), *sizes)], settings | {"outputs": d.int(1, 2)}


@rule("MaxUnpool")
def unpool(d):
    x = d.tame(1, 2, *d.int(1, 4, d.int(1, 3)))
    lists = {"kernel_shape": [2] * (x.ndim - 2), "strides": [2] * (x.ndim - 2)}
    shape = d.pick(None, ints([1, 2, *(2 * size + 1 for size in x.shape[2:])]))
    return [x, d.rng.permutation(2 * x.size)[: x.size].reshape(x.shape), shape], lists


@rule("Conv ConvTranspose DeformConv")
def convolution(d):
    deforms = d.name == "DeformConv"
    settings, sizes = window(d, d.pick(2, 2, 3) if deforms else d.int(1, 3))
    batch, groups, depth, filters = d.int(1, 2), d.int(1, 2), d.pick(1, 2, 10), d.pick(1, 3, 17)
    kernel = settings["kernel_shape"]
    shape = [groups * depth, filters] if "Transpose" in d.name else [groups * filters, depth]
    inputs = [d.tame(batch, groups * depth, *sizes), d.tame(*shape, *kernel)]
    bias = d.pick(None, d.tame(groups * filters))
    if not deforms:
        return [*inputs, bias], settings | {"group": groups}
    sharing = d.pick(1, groups, depth)
    taps, out = sharing * np.prod(kernel), positions(settings, sizes)
    more = [d.tame(batch, taps * len(sizes), *out), bias, d.pick(None, d.tame(batch, taps, *out))]
    return inputs + more, settings | {"group": groups, "offset_group": sharing}


@rule("Col2Im")
def col2im(d):
    d.dtype = np.dtype(np.float32) if d.dtype.kind in "bO" else d.dtype
    settings, sizes = window(d, d.int(2, 3))
    kernel = settings["kernel_shape"]
    x = d.tame(d.int(1, 2), 2 * np.prod(kernel), np.prod(positions(settings, sizes)))
    return [x, ints(sizes), ints(kernel)], settings


@rule("Resize Upsample")
def resize(d):
    blends = d.dtype.kind not in "bOiu"
    mode = d.pick("nearest", *["linear"] * blends, *["cubic"] * (blends and d.opset >= 11))
    x, first = d.tame(*d.int(2, 9, 4)), d.pick(1, 2) if d.opset >= 11 else 2
    scales = np.ones(4, np.float32)
    scales[first : first + 2] = [d.pick(1, 2, 3, *[0.5, 1.25] * (d.name == "Resize")) for _ in "hw"]
    if d.opset < 11:
        return [x] + [scales] * (d.opset >= 9), {"mode": mode, "scales": scales.tolist()}
    sizes = np.where(scales == 1, x.shape, d.int(2, 12, 4))
    forms = [
        "half_pixel",
        "asymmetric",
        "align_corners",
        "pytorch_half_pixel",
        "tf_crop_and_resize",
    ]
    form = d.pick(*forms, *["half_pixel_symmetric"] * (d.opset >= 19))
    crop = floats([np.where(scales == 1, end, end + d.int(-2, 2, 4) / 8) for end in (0, 1)]).ravel()
    settings = {"mode": mode, "coordinate_transformation_mode": form, "extrapolation_value": 1.0}
    settings["nearest_mode"] = d.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    settings |= {"antialias": d.flip() * (mode != "nearest"), "cubic_coeff_a": d.pick(-0.75, -0.5)}
    settings["exclude_outside"] = d.flip() * (mode == "cubic")
    if d.dtype.kind == "O" and form == "tf_crop_and_resize":
        settings["coordinate_transformation_mode"] = "half_pixel"
    if d.flip() and form not in ("align_corners", "tf_crop_and_resize"):
        return [x, crop, scales], settings
    return [x, crop, floats([]) if d.opset < 13 else None, sizes], settings


@rule("GridSample")
def grid_sample(d):
    d.dtype = np.dtype(np.float32) if d.dtype.kind in "bOiu" else d.dtype
    mode = d.pick("linear", "linear", "nearest", "cubic")
    rank = 2 if d.opset < 20 or mode == "cubic" else d.pick(2, 2, 3)
    x = d.tame(2, d.pick(1, 4, 6), *d.int(2, 7, rank))
    grid = d.uniform(-1.6, 1.6, 2, *d.int(1, 5, rank), rank)
    settings = {"mode": "bi" + mode if d.opset < 20 and mode != "nearest" else mode}
    settings["padding_mode"] = d.pick("zeros", "border", "reflection")
    return [x, grid], settings | {"align_corners": d.flip()}


@rule("AffineGrid")
def affine_grid(d):
    rank = d.int(2, 3)
    return [d.tame(2, rank, rank + 1), ints([2, 3, *d.int(2, 5, rank)])], {
        "align_corners": d.flip()
    }


@rule("RoiAlign MaxRoiPool")
def regions(d):
    if d.name == "MaxRoiPool":
        d.opset, d.dtype = 7, np.dtype(np.float32)  # all that a judge runs
    x, count, pooled = (
        d.tame(2, d.pick(1, 5), *d.int(1, 9, 2)),
        d.int(1, 3),
        d.int(1, 3, 2).tolist(),
    )
    corners, images = np.sort(d.uniform(-3, 12, count, 2, 2), 1).reshape(-1, 4), d.int(0, 1, count)
    settings = {"spatial_scale": d.pick(1.0, 0.5), "pooled_shape": pooled}
    if d.name == "MaxRoiPool":
        return [x, np.c_[images, corners].astype(d.dtype)], settings
    settings |= {
        "output_height": pooled[0],
        "output_width": pooled[1],
        "mode": d.pick("avg", "max"),
    }
    settings["coordinate_transformation_mode"] = d.pick("half_pixel", "output_half_pixel")
    return [x, corners, images], settings | {"sampling_ratio": d.int(0, 3)}


@rule("NonMaxSuppression")
def suppression(d):
    batch, count = d.int(1, 2), d.pick(0, 1, 7, 60)
    boxes, scores = d.uniform(0, 4, batch, count, 4), d.tame(batch, d.int(1, 3), count)
    limits = [ints([d.pick(0, 3, HIGHEST >> 40)]), floats([d.pick(0, 0.3, 0.7)])]
    limits.append(d.pick(None, floats([d.pick(0.5, 9)])))
    return [boxes, scores, *limits], {"center_point_box": d.flip()}


@rule("DFT")
def dft(d):
    inverse, onesided, shape = d.flip(), d.flip(), [d.int(1, 3), d.int(2, 70), d.int(2, 9)]
    x = d.tame(*shape, 1 + inverse if onesided else d.int(1, 2))
    axis, length = d.pick(1, 2, -2), d.pick(None, ints(d.int(2, 140)))
    settings = {"inverse": inverse, "onesided": onesided, "axis": axis}
    return [x, length] + [ints(axis)] * (d.opset >= 20), settings


@rule("STFT")
def stft(d):
    length, parts = d.pick(d.int(1, 70), 134, 400), d.int(1, 2)
    x, weights = d.tame(d.int(1, 2), length + d.int(0, 30), parts), d.pick(None, d.tame(length))
    return [x, ints(d.int(1, 9)), weights, ints(length)], {"onesided": d.flip() * (parts == 1)}


@rule("BlackmanWindow HammingWindow HannWindow")
def cosine_window(d):
    settings = {"periodic": d.flip(), "alpha": d.pick(None, 0.6), "output_datatype": d.pick(1, 11)}
    return [np.asarray(d.int(3, 40), d.dtype)], settings


@rule("MelWeightMatrix")
def mel(d):
    sizes = [np.asarray(v, d.dtype) for v in (d.int(1, 40), d.pick(64, 400), 16000)]
    return [*sizes, floats(d.pick(0, 125)), floats(d.pick(3800, 8000))], {}


@rule("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(d):
    x = d.tame(*d.shape(2, empty=False))
    labels = d.int(0, x.shape[1] - 1, x.shape[0], *x.shape[2:]).astype(d.type_for(1))
    settings = {"reduction": d.pick("none", "sum", "mean"), "ignore_index": d.pick(None, 1)}
    weights = d.pick(None, d.uniform(0.5, 2, x.shape[1]))
    return [x, labels, weights], settings | {"outputs": d.int(1, 2)}


VERSIONS = {name: set() for name in RULES}
for each in onnx.defs.get_all_schemas_with_history():
    if not each.domain and each.name in RULES and not (each.deprecated and each.since_version < 12):
        VERSIONS[each.name].add(max(each.since_version, 7))
VERSIONS = {name: sorted(versions) for name, versions in VERSIONS.items()}

"""Random quantized operands, and their judges."""

import ml_dtypes
import numpy as np

from tests.support import assert_close, session

MS = {"domain": "com.microsoft"}
BYTES = [np.uint8, np.int8]
FLOATS = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2fnuz, ml_dtypes.float4_e2m1fn]


def codes(g, dtype, *shape, share=1.0):
    """Random, over a share of the type's range around its middle."""
    if dtype in FLOATS:
        return g.random(*shape, scale=2).astype(dtype)
    limits = ml_dtypes.iinfo(dtype)
    middle, reach = (
        (limits.min + limits.max + 1) // 2,
        int((limits.max - limits.min + 1) * share / 2),
    )
    return np.asarray(g.rng.integers(middle - reach, middle + reach, shape)).astype(dtype)


def scales(g, *shape, size=0.02):
    return np.asarray(g.rng.uniform(size / 2, size, shape), np.float32)


def pick(g, *choices):
    return choices[g.rng.integers(len(choices))]


def assert_same_codes(got, expected):
    """Two ways to round may part at a near tie, by one step."""
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    gap = np.abs(got.astype(int) - expected)
    assert gap.max(initial=0) <= 1
    assert gap.sum() <= 1 + gap.size // 200


def random_window(g):
    """The input's shape, the weights', and the attributes."""
    axes, group = pick(g, 1, 2, 2, 2, 3), pick(g, 1, 1, 2, 6, 19)
    depth, filters = pick(g, (1, 1), (1, 1), (1, 2), (3, 17), (4, 4), (33, 9))

    def some(low, high, count=axes):
        return g.rng.integers(low, high + 1, count).tolist()

    if group * depth > 100:
        group = 1
    kernel, dilations = pick(g, some(1, 3), [1] * axes, [3] * axes), pick(g, some(1, 2), [1] * axes)
    sizes = [
        (k - 1) * d + 1 + more
        for k, d, more in zip(kernel, dilations, some(0, 12 // axes), strict=True)
    ]
    attributes = {
        "group": group,
        "strides": pick(g, some(1, 3), [1] * axes),
        "dilations": dilations,
    }
    attributes["pads"] = pick(g, some(0, 2, 2 * axes), [0] * 2 * axes)
    return (pick(g, 1, 2), group * depth, *sizes), (group * filters, depth, *kernel), attributes


def pack_rows(array, bits):
    stream = np.unpackbits(array.astype(np.uint8)[..., None], -1, bits, "little")
    return np.packbits(stream.reshape(*array.shape[:-1], -1), -1, "little")


def nbits(
    g, x, depth, columns, bits=4, block=32, zeros="none", bias="", exact_in=np.float32, **attributes
):
    """The node's output, and its weights as floats."""
    blocks = -(-depth // block)
    numbers, scale = (
        g.rng.integers(1 << bits, size=(columns, blocks, block)),
        np.float32(exact_in(scales(g, columns, blocks))),
    )
    zero, given = np.full(scale.shape, 1 << bits - 1), ""
    if zeros == "packed":
        zero = g.rng.integers(1 << bits, size=scale.shape)
        given = pack_rows(zero, bits)
    elif zeros == "float":
        zero = given = np.float32(zero + g.random(*scale.shape))
    attributes |= {"K": depth, "N": columns, "bits": bits, "block_size": block, **MS}
    y = g.MatMulNBits(x, pack_rows(numbers, bits), scale, given, "", bias, **attributes)
    return y, ((numbers - zero[..., None]) * scale[..., None]).reshape(columns, -1)[:, :depth].T


def tuned(g, *outputs, isa=None):
    """Results that are the same on any number of threads, and the kernels that gave them."""
    g.fixed = g.feeds()
    model, feeds = g.model(*outputs), g.fixed
    alone = session(model, isa, threads=1)
    got = alone.run(feeds)
    for one, other in zip(got, session(model, isa, threads=3).run(feeds), strict=True):
        assert one.tobytes() == other.tobytes()
    return got, alone.kernels(feeds)


def compare(g, *outputs, isa=None):
    got, kernels = tuned(g, *outputs, isa=isa)
    expected = session(g.model(*outputs), plain=True).run(g.feeds())
    for name, ours, plain in zip(outputs, got, expected, strict=True):
        if ours.dtype in BYTES:
            assert_same_codes(ours, plain)
        else:
            tolerance = 2e-3 if ours.dtype == np.float16 else 3e-5
            assert_close([ours], [plain], tolerance, (g.model(name), g.feeds()))
    return [name for name in kernels if name != "Transpose"]


def trained(g, dtype, spread, *shape):
    """Bell-shaped around the middle of the type, as trained weights are."""
    limits = np.iinfo(dtype)
    middle = (limits.min + limits.max + 1) // 2
    return np.clip(g.random(*shape, scale=spread) + middle, limits.min, limits.max).astype(dtype)

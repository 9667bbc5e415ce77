"""Edge cases that span subjects: wide integers, empty inputs, old opsets, bad input, threads."""

import ml_dtypes
import numpy as np
import pytest

from tests.python.draws import floats, ints
from tests.python.operator_support import IMAGE, MICROSOFT, RNG, answers, expect, noise, one_node
from tests.support import ISAS, Graph, assert_close, assert_like_plain, session
from tools import native


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_integer_arithmetic_keeps_all_its_bits(dtype):
    big = 2**60 + 1
    a, b = np.array([[big, big + 2]], dtype), np.array([[3, 1]], dtype)
    for name, expected in {
        "Add": [big + 3, big + 3],
        "Sub": [big - 3, big + 1],
        "Mul": [3 * big, big + 2],
        "Div": [big // 3, big + 2],
        "Mod": [big % 3, 0],
        "Max": [big, big + 2],
    }.items():
        expect([expected], name, a, b)
    for name, expected in {"Sum": 2 * big + 2, "Mean": big + 1, "Max": big + 2, "Min": big}.items():
        expect([[expected]], "Reduce" + name, a)
    expect([[big, 2 * big + 2]], "CumSum", a, ints(1))
    expect([[1]], "ArgMax", a, axis=1)
    expect([[big + 2]], "TopK", a, ints([1]), outputs=2)
    expect([[4 * big + 2]], "MatMul", a, b.T)
    expect([[4 * big + 4]], "Gemm", a, np.ones_like(b), transB=1, alpha=2.0)
    expect(
        [[big + 1, big + 2]],
        "ScatterElements",
        a,
        ints([[0]]),
        a[:, 1:],
        reduction="mean",
        opset=29,
    )


EMPTY_RESULTS = {"Sum": 0, "Prod": 1, "Max": -np.inf, "Min": np.inf, "L1": 0, "L2": 0}
EMPTY_RESULTS |= {"SumSquare": 0, "LogSum": -np.inf, "LogSumExp": -np.inf, "Mean": np.nan}


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
def test_an_empty_input_still_fills_its_output(dtype):
    def empty(*shape):
        return np.zeros(shape, dtype)

    for name, value in EMPTY_RESULTS.items():
        expect([value] * 2, "Reduce" + name, empty(2, 0), ints([1]), keepdims=0)
    bias = np.array([1, 2, 3], dtype)
    expect(empty(2, 3), "MatMul", empty(2, 0), empty(0, 3))
    expect(empty(0), "MatMul", empty(0, 2), empty(2))
    expect(empty(4, 2, 3), "MatMul", empty(4, 2, 0), empty(4, 0, 3))
    expect([bias] * 2, "Gemm", empty(2, 0), empty(0, 3), bias)
    expect(bias.reshape(1, 3, 1), "Conv", empty(1, 0, 1), empty(3, 0, 1), bias)
    deformed = (empty(1, 0, 1, 1), empty(3, 0, 1, 1), empty(1, 2, 1, 1), bias)
    expect(bias.reshape(1, 3, 1, 1), "DeformConv", *deformed)
    expect([1, 1], "Det", empty(2, 0, 0))
    expect([[2], [2]], "Pad", empty(2, 0), ints([0, 1, 0, 0]), bias[1])
    expect(empty(2, 3), "CenterCropPad", empty(2, 0), ints([2, 3]))
    for mode in ("linear", "nearest", "cubic"):
        grid = empty(1, 2, 2, 2)
        expect(
            empty(1, 1, 2, 2),
            "GridSample",
            empty(1, 1, 0, 3),
            grid,
            mode=mode,
            padding_mode="border",
        )
    expect(empty(1, 1, 1, 1), "RoiAlign", empty(1, 1, 0, 0), empty(1, 4) + 1, ints([0]))
    expect(empty(0), "Unique", empty(0, 3))
    expect(0, "SoftmaxCrossEntropyLoss", empty(0, 3), ints([]), reduction="sum")


def test_meanings_follow_the_opset():
    x = noise(2, 3, 4)
    flat = np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)
    expect(flat, "Softmax", x, opset=12)
    expect(np.log(flat), "LogSoftmax", x, opset=12)
    expect(x == x.max((1, 2), keepdims=True), "Hardmax", x, opset=12)
    for opset, row in ((9, [0, 0]), (11, [0, 1])):
        expect([row], "OneHot", ints([-1]), ints(2), floats([0, 1]), opset=opset)
    expect([np.finfo(np.float32).max], "Clip", floats([np.inf]), opset=9)
    expect(x + x[0], "Add", x, x[0], opset=6, broadcast=1, axis=1)
    expect(np.maximum(x, 0), "Relu", x, opset=5, consumed_inputs=[0])


def test_small_types_and_strings():
    nibbles = np.array([1, -2, 3], ml_dtypes.int4)
    for got in answers("Pad", nibbles, ints([1, 1]), np.array(-8, ml_dtypes.int4)):
        assert got.tolist() == [-8, 1, -2, 3, -8]
    odd = np.array([np.nan, -np.inf, 1], ml_dtypes.float8_e5m2)
    expect([1, 0, 0], "IsNaN", odd)
    expect([0, 1, 0], "IsInf", odd)
    words = np.array(["b", "", "a", "b"], object)
    expect([[0, 2, 3]], "NonZero", words)
    expect(["b", "", "a"], "Unique", words, sorted=0)
    expect(["", *words, ""], "CenterCropPad", words, ints([6]))


REFUSED = [
    ("index 4 is out of range", "Gather", (IMAGE, ints([0, 4])), {"axis": 2}),
    ("index -5 is out of range", "GatherElements", (noise(4), ints([-5])), {}),
    ("index 4 is out of range", "GatherElements", (noise(4), ints([0, 1, 4, 3, 2])), {}),
    ("index 0 is out of range", "GatherND", (noise(0, 2), ints([[0]])), {}),
    ("index 9 is out of range", "ScatterND", (noise(4), ints([[9]]), noise(1)), {}),
    ("index 9 is out", "MaxUnpool", (noise(1, 1, 1), ints([[[9]]])), {"kernel_shape": [2]}),
    ("label 2 is out of range", "SoftmaxCrossEntropyLoss", (noise(1, 2), ints([2])), {}),
    ("batch index 1", "RoiAlign", (IMAGE, noise(1, 4), ints([1])), {}),
    ("batch index -3", "MaxRoiPool", (IMAGE, floats([[-3, 0, 0, 1, 1]])), {"pooled_shape": [1, 1]}),
    ("length is 3", "ReverseSequence", (noise(2, 1), ints([3])), {}),
    ("depth is -1", "OneHot", (ints([0]), ints(-1), floats([0, 1])), {}),
    ("frame_step is 0", "STFT", (noise(1, 8, 1), ints(0)), {}),
    ("signal's length is 8", "STFT", (noise(1, 8, 1), ints(1), noise(9)), {}),
    ("no signal", "DFT", (noise(1, 8, 1), None, ints(-1)), {}),
    ("edges must rise", "MelWeightMatrix", (*ints([4, 16, 8000]), *floats([0, 9e3])), {}),
    ("boxes", "NonMaxSuppression", (noise(1, 3, 4), noise(1, 1, 4)), {}),
    ("iou_threshold", "NonMaxSuppression", (noise(1, 3, 4), noise(1, 1, 3), None, floats(2)), {}),
    ("shape of the input", "Col2Im", (noise(1, 4, 8), ints([4, 4]), ints([2, 2])), {}),
    ("offsets", "DeformConv", (IMAGE, noise(1, 2, 1, 1), noise(1, 2, 3, 4)), {}),
    ("does not fit", "GridSample", (IMAGE, noise(1, 2, 2, 3)), {}),
    ("theta", "AffineGrid", (noise(1, 3, 4), ints([1, 1, 2, 2])), {}),
    ("not square", "Det", (noise(2, 3),), {}),
    ("ratio is 1", "Dropout", (IMAGE, floats(1), np.array(True)), {}),
    ("finite", "Multinomial", (floats([[-np.inf, np.nan]]),), {}),
    ("int32 is not supported", "RandomNormalLike", (IMAGE,), {"dtype": 6}),
    (
        "needs a region",
        "Resize",
        (noise(4), None, floats([2])),
        {"coordinate_transformation_mode": "tf_crop_and_resize"},
    ),
]


@pytest.mark.parametrize(("words", "name", "inputs", "attributes"), REFUSED)
def test_bad_input_is_refused_with_its_cause(words, name, inputs, attributes):
    for constants in ((), range(len(inputs))):
        model, feeds = one_node(name, *inputs, constants=constants, **attributes)
        with pytest.raises(native.LinnetError, match=words):
            session(model).run(feeds)


def large_uses(g):
    """Enough work for several threads, and for every width of a tuned kernel's loops."""
    x, image = g.given(noise(3, 70, 301) + 50), g.given(noise(2, 38, 21, 23))
    spiked = noise(40, 1100, 3).round(1)
    spiked.flat[RNG.integers(0, spiked.size, 60)] = [np.nan, np.inf, -np.inf] * 20
    spiked = g.given(spiked)
    for axis in range(3):
        for name in ("Max", "Min", "Sum", "Mean", "L1", "L2", "SumSquare", "LogSumExp"):
            yield from (getattr(g, "Reduce" + name)(v, [axis]) for v in (x, spiked))
        yield g.ArgMax(spiked, axis=axis, select_last_index=axis % 2)
        yield g.ArgMin(spiked, axis=axis, select_last_index=1 - axis % 2)
        yield g.LogSoftmax(spiked, axis=axis)
        yield g.LpNormalization(x, axis=axis, p=1 + axis % 2)
        yield g.CumSum(x, axis, reverse=axis % 2, exclusive=axis // 2)
        yield from g.TopK(x, [3], axis=axis, largest=axis % 2, outputs=2)
        yield g.Gather(x, RNG.integers(-3, 3, 200), axis=axis)
    yield from (g.ReduceMean(image, axes) for axes in ([0, 2], [1, 3], [0, 2, 3]))
    yield g.ReduceProd(g.Add(g.Mul(image, 0.1), 1.0), [1])
    yield g.MeanVarianceNormalization(image)
    yield g.SoftmaxCrossEntropyLoss(x, RNG.integers(0, 70, (3, 301)), reduction="none")
    yield g.GatherElements(x, RNG.integers(-70, 70, (3, 70, 301)), axis=1)
    yield g.Pad(x, [0, 9, 2, 0, 1, 5], mode="reflect")
    yield from g.MaxPool(image, kernel_shape=[2, 3], outputs=2)
    for scales in ([1, 1, 2, 2.5], [1, 1.5, 3, 1]):
        yield from (g.Resize(image, "", floats(scales), mode=m) for m in ("nearest", "cubic"))
    grid = g.given(noise(2, 19, 31, 2))
    yield from (
        g.GridSample(image, grid, padding_mode=m) for m in ("zeros", "border", "reflection")
    )
    yield g.RoiAlign(
        image, abs(noise(30, 4)) * 9, ints([0, 1] * 15), output_height=4, output_width=3
    )
    offsets = g.given(noise(2, 36, 19, 21))
    yield g.DeformConv(image, noise(20, 38, 3, 3), offsets, noise(20), offset_group=2)
    yield g.STFT(g.given(noise(2, 3000, 1)), 50, noise(400))


@pytest.fixture(scope="module")
def large():
    g = Graph(22)
    model = g.model(*large_uses(g))
    return model, g.fixed, session(model, plain=True, threads=1).run(g.fixed)


@pytest.mark.parametrize("isa", ISAS)
def test_tuned_kernels_match_plain_ones_at_any_thread_count(isa, large):
    model, feeds, expected = large
    alone, shared = (session(model, isa, threads=n).run(feeds) for n in (1, 3))
    assert_close(alone, expected, source=(model, feeds))
    for first, second in zip(alone, shared, strict=True):
        np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_floats_agree_with_the_plain_kernels(dtype):
    g = Graph(29)
    x, vector = g.given(g.random(2, 3, 8).astype(dtype)), g.random(8).astype(dtype)
    y, _, _, total = g.SkipLayerNormalization(x, x, vector, vector, outputs=4, **MICROSOFT)
    outputs = [y, total, g.BiasGelu(x, vector, **MICROSOFT), g.SwiGLU(x, x)]
    outputs += [g.FusedMatMul(x, x, transB=1, alpha=0.1, **MICROSOFT)]
    model = g.model(*outputs, g.SimplifiedLayerNormalization(x, vector))
    assert_like_plain(session(model).run(g.feeds()), model, g.feeds(), 1e-3)

"""What random uses cannot show: edge cases, disputed answers, bad input, randomness and threads."""

from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

from tests.python.draws import HIGHEST, LOWEST, floats, ints
from tests.support import ISAS, Graph, assert_close, check, session
from tools import native

RNG = np.random.default_rng(0)


def noise(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def one_node(name, *inputs, opset=22, constants=(), **attributes):
    g = Graph(opset)
    operands = [
        "" if x is None else x if i in constants else g.given(x) for i, x in enumerate(inputs)
    ]
    results = getattr(g, name)(*operands, **attributes)
    return g.model(*([results] if isinstance(results, str) else results)), g.fixed


def answers(name, *inputs, **options):
    """The first output: plain, tuned, and folded at load."""
    for plain, constants in (
        (True, ()),
        (False, range(1, len(inputs))),
        (False, range(len(inputs))),
    ):
        model, feeds = one_node(name, *inputs, constants=constants, **options)
        yield session(model, plain=plain).run(feeds)[0]


def expect(expected, name, *inputs, **options):
    for got in answers(name, *inputs, **options):
        assert_close(
            [got], [np.asarray(expected, got.dtype)], 2e-6, one_node(name, *inputs, **options)
        )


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


def test_integer_division_truncates():
    expect([99955602525, 195225786, -2], "Div", ints([2**40, 2**31 - 1, -9]), ints([11, 11, 4]))


@pytest.mark.parametrize("step", [LOWEST, -2, -1, 1, 3, HIGHEST])
def test_slices_clamp_as_the_specification_says(step):
    edges, g = [LOWEST, LOWEST + 1, -6, -5, -1, 0, 4, 5, HIGHEST], Graph()
    x, results, expected = g.given(np.arange(5)), [], []
    for start in edges:
        for end in edges:
            results.append(g.Slice(x, [start], [end], [0], [step]))
            first = min(max(start + 5 * (start < 0), 0), 5 - (step < 0))
            last = min(max(end + 5 * (end < 0), -(step < 0)), 5 - (step < 0))
            expected.append(ints(range(first, last, step)))
    assert_close(session(g.model(*results)).run(g.fixed), expected)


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


def test_empty_integers_reduce_to_their_limits():
    for dtype in (np.int8, np.uint32, np.int64):
        expect([[np.iinfo(dtype).min]], "ReduceMax", np.zeros((2, 0), dtype))
        expect([[np.iinfo(dtype).max]], "ReduceMin", np.zeros((2, 0), dtype))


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


def test_old_operands_line_up_from_their_axis():
    x, b = noise(2, 3, 3), noise(3)
    expect(x * b[:, None], "Mul", x, b, opset=6, broadcast=1, axis=1)
    expect(np.where(x < 0, x * b[:, None], x), "PRelu", x, b, opset=6)


def test_batch_normalization_in_its_other_forms():
    x, one, zero = noise(5, 3, 2), np.ones(3, np.float32), np.zeros(3, np.float32)
    trained = (x - x.mean((0, 2), keepdims=True)) / np.sqrt(x.var((0, 2), keepdims=True) + 1e-5)
    expect(trained, "BatchNormalization", x, one, zero, zero, one, training_mode=1, outputs=3)
    expect(trained, "BatchNormalization", x, one, zero, zero, one, opset=9, outputs=5)
    scale, bias, mean, variance = abs(noise(4, 3, 2))
    each = (x - mean) / np.sqrt(variance + 1e-5) * scale + bias
    expect(each, "BatchNormalization", x, scale, bias, mean, variance, opset=7, spatial=0)


@pytest.mark.parametrize("name", ["MaxPool", "AveragePool"])
def test_a_window_may_overhang_a_small_input(name):
    g = Graph()
    y = getattr(g, name)(g.input(1, 2, "h", 4), kernel_shape=[3, 2], strides=[2, 2])
    check(g, y, g.Shape(y), sizes=[{"h": h} for h in (1, 2, 3, 6)])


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


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_resized_integers_round_and_saturate(dtype):
    limits = np.iinfo(dtype)
    x = RNG.choice([limits.min, limits.max], (1, 9, 50, 3)).astype(dtype)
    given = (None, floats([1, 1.7, 2.3, 1]))
    exact = next(answers("Resize", x.astype(np.float64), *given, mode="cubic"))
    for got in answers("Resize", x, *given, mode="cubic"):
        assert abs(got - exact.clip(limits.min, limits.max)).max() < 0.501


def test_wild_coordinates_read_nothing_outside():
    x, wild = np.ones((1, 4, 3, 3), np.float32), floats([np.nan, np.inf, -np.inf, 3e38, -1e20])
    grid = np.stack(np.meshgrid(wild, wild), -1)[None]
    for mode in ("linear", "nearest", "cubic"):
        for padding, value in (("zeros", 0), ("border", 1), ("reflection", 1)):
            expect(
                np.full((1, 4, 5, 5), value), "GridSample", x, grid, mode=mode, padding_mode=padding
            )
    regions = np.stack(np.meshgrid(*[wild] * 4), -1).reshape(-1, 4)
    for ratio in (0, 2):
        for got in answers("RoiAlign", x, regions, ints([0] * len(regions)), sampling_ratio=ratio):
            assert ((got >= 0) & (got <= 1)).all()
    offsets = np.resize(wild, (1, 2, 3, 3))
    expect(np.zeros((1, 1, 3, 3)), "DeformConv", x, noise(1, 4, 1, 1), offsets)


IMAGE = noise(1, 2, 4, 4)
REFUSED = [
    ("index 4 is out of range", "Gather", (IMAGE, ints([0, 4])), {"axis": 2}),
    ("index -5 is out of range", "GatherElements", (noise(4), ints([-5])), {}),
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


COUNT = 40000
DISTRIBUTIONS = [
    ("RandomNormal", (), {"shape": [COUNT], "mean": 2.0, "scale": 3.0}, 2, 3),
    ("RandomNormalLike", (noise(COUNT),), {"dtype": 11}, 0, 1),
    ("RandomUniform", (), {"shape": [COUNT], "low": -1.0, "high": 5.0}, 2, 3**0.5),
    ("RandomUniformLike", (ints(range(COUNT)),), {"dtype": 1}, 0.5, 12**-0.5),
    ("Bernoulli", (floats([0.2] * COUNT),), {}, 0.2, 0.4),
    ("Multinomial", (floats([[500, -np.inf, 500 + np.log(4)]]),), {"sample_size": COUNT}, 1.6, 0.8),
    ("Dropout", (floats([1] * COUNT), floats(0.2), np.array(True)), {}, 1, 0.5),
]


@pytest.mark.parametrize(("name", "inputs", "attributes", "mean", "spread"), DISTRIBUTIONS)
def test_random_operators(name, inputs, attributes, mean, spread):
    def start(**seed):
        model, _ = one_node(name, *inputs, constants=range(3), **attributes, **seed)
        ours = session(model)
        return lambda _=None: ours.run({})[0].ravel()

    kind = int if name == "Dropout" else float
    draw = start(seed=kind(7))
    runs = [draw() for _ in range(8)]
    margin = 5 / COUNT**0.5
    assert runs[0].mean() == pytest.approx(mean, abs=margin * spread)
    assert runs[0].std() == pytest.approx(spread, rel=margin)
    for other in (runs[1], np.roll(runs[0], 1), start(seed=kind(8))()):
        assert abs(np.corrcoef(runs[0], other)[0, 1]) < margin
    assert not np.array_equal(start()(), start()())
    with ThreadPoolExecutor(4) as pool:
        together = pool.map(start(seed=kind(7)), range(8))
    assert sorted(y.tobytes() for y in together) == sorted(y.tobytes() for y in runs)


def test_uniform_numbers_stay_below_their_limit_and_a_mask_tells_what_dropped():
    model, _ = one_node("RandomUniform", shape=[COUNT], dtype=10, seed=1.0)
    assert session(model).run({})[0].max() < 1
    model, feeds = one_node("Dropout", IMAGE, floats(0.5), np.array(True), outputs=2)
    y, mask = session(model).run(feeds)
    np.testing.assert_array_equal(y, 2 * IMAGE * mask)


@pytest.mark.parametrize("length", [1, 2, 61, 67, 122, 134, 1000, 1031, 4096])
def test_transforms_of_any_length_are_accurate(length):
    for parts in (1, 2):
        x = RNG.standard_normal((2, length, parts))
        exact = np.fft.fft(x @ np.array([1, 1j])[:parts])
        assert_close(
            [next(answers("DFT", x))],
            [np.stack([exact.real, exact.imag], -1)],
            1e-13,
            one_node("DFT", x),
        )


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

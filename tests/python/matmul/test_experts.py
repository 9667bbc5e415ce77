"""Mixtures of experts, and their router."""

import ml_dtypes
import numpy as np
import pytest

from tests.python.kernel_support import agree
from tests.python.operator_support import MICROSOFT, assert_refused, data, maybe, pick, seeded, some
from tests.support import ISAS, Graph, assert_close, check, ort_session, session
from tools.native import relative_error

SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}


def settings(g, experts, gated=False):
    how = some(g, normalize_routing_weights=1)
    how["k"] = int(g.rng.integers(1, experts + 1))
    if how["k"] == 2:
        how |= some(g, use_sparse_mixer=1)
    if gated or g.rng.random() < 0.5:
        return how | SWIGLU | some(g, activation_alpha=1.702, activation_beta=1.0, swiglu_limit=0.8)
    return how | {"activation_type": pick(g, "relu", "gelu", "silu", "identity")}


def layers(how, width, inner):
    return [(inner * (2 if how.get("swiglu_fusion") else 1), width), (width, inner)]


def tokens(g, shape, width, experts, dtype=np.float32):
    """The scores are far apart, or rounding could choose other experts."""
    scores = g.rng.permuted(np.tile(np.arange(experts) / 4, (int(np.prod(shape)), 1)), axis=1)
    return g.given(g.random(*shape, width).astype(dtype)), g.given(scores.astype(dtype))


def mixture(g, shape, width, inner, experts, old_shapes=False, **how):
    inputs = []
    for columns, depth in layers(how, width, inner):
        weights = g.random(experts, columns, depth, scale=depth**-0.5)
        inputs += [weights.reshape(experts, depth, columns) if old_shapes else weights]
        inputs += [maybe(g, 0.5, lambda size=columns: g.random(experts, size))]
    return g.MoE(*tokens(g, shape, width, experts), *inputs, **how, **MICROSOFT)


def packed(codes, bits):
    fields = np.unpackbits(codes.astype(np.uint8)[..., None], axis=-1, bitorder="little")
    rows = fields[..., :bits].reshape(*codes.shape[:-1], -1)
    return np.packbits(rows, axis=-1, bitorder="little")


def quantized_mixture(g, shape, width, inner, experts, dtype=np.float32, zero_points=False, **how):
    bits, form = how.get("expert_weight_bits", 4), how.get("quant_type", "int")
    block = {"fp4": 32, "nvfp4": 16}.get(form, how.get("block_size"))
    scale_type = {"fp4": ml_dtypes.float8_e8m0fnu, "nvfp4": ml_dtypes.float8_e4m3fn}.get(
        form, dtype
    )
    inputs, zeros = [], []
    for columns, depth in layers(how, width, inner):
        grid = (experts, columns, -(-depth // block)) if block else (experts, columns)
        scales = g.rng.uniform(1, 4, grid) / (2**bits * depth**0.5 if form == "int" else 32)
        inputs += [packed(g.rng.integers(0, 2**bits, (experts, columns, depth)), bits)]
        inputs += [scales.astype(scale_type)]
        inputs += [maybe(g, 0.5, lambda size=columns: g.random(experts, size).astype(dtype))]
        zeros += [packed(g.rng.integers(0, 2**bits, grid), bits) if zero_points else ""]
    rows = int(np.prod(shape))
    weights = maybe(g, 0.3, lambda: g.given(g.rng.uniform(-0.1, 1, (rows, experts)).astype(dtype)))
    factors = [] if form == "int" else g.rng.choice([0.5, 1], (2, experts)).astype(np.float32)
    rest = ["", "", "", *zeros, "", weights, *factors]
    return g.QMoE(*tokens(g, shape, width, experts, dtype), *inputs, *rest, **how, **MICROSOFT)


def check_roughly(g, y, limit, isa=None):
    """Where one side or both round on the way."""
    model, feeds = g.model(y), g.feeds()
    (expected,) = ort_session(model).run(None, feeds)
    tuned = session(model, isa)
    for ours in (session(model, plain=True), tuned):
        (got,) = ours.run(feeds)
        assert got.dtype == expected.dtype
        assert relative_error(got, expected) < limit
    assert "QMoE (grouped)" in tuned.kernels(feeds)


@pytest.mark.parametrize("isa", ISAS)
def test_mixture_of_floats(isa):
    for g in seeded(20):
        experts, width, inner = pick(g, 1, 3, 8), pick(g, 1, 20, 70), pick(g, 3, 24, 67)
        shape = pick(g, (1,), (2, 3), (19,))
        y = mixture(g, shape, width, inner, experts, g.rng.random() < 0.2, **settings(g, experts))
        assert check(g, y, isa=isa) == ["MoE (grouped)"]


@pytest.mark.parametrize("isa", ISAS)
def test_quantized_mixture(isa):
    for g in seeded(24):
        experts, width, inner = pick(g, 1, 4), pick(g, 32, 64, 40), pick(g, 64, 128, 12)
        bits, block = pick(g, (2, 0), (2, 16), (4, 0), (4, 16), (4, 32), (4, 128), (8, 0))
        how = settings(g, experts) | ({"block_size": block} if block else {})
        how |= some(g, zero_points=True) | {"expert_weight_bits": bits}
        y = quantized_mixture(g, pick(g, (1,), (2, 3), (23,)), width, inner, experts, **how)
        assert check(g, y, isa=isa) == ["QMoE (grouped)"]


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(("bits", "level"), [(4, 4), (8, 0), (2, 0)])
def test_tokens_are_rounded_to_bytes_where_onnx_runtime_does(bits, level, isa):
    for g in seeded(3):
        how = settings(g, 3) | some(g, zero_points=True) | {"block_size": pick(g, 32, 64)}
        how |= {"expert_weight_bits": bits, "accuracy_level": level}
        check_roughly(g, quantized_mixture(g, (pick(g, 5, 14),), 64, 128, 3, **how), 0.02, isa)


@pytest.mark.parametrize(
    ("how", "dtype", "limit"),
    [
        ({"block_size": 32}, np.float16, 2e-3),
        ({"block_size": 32, "weights_prepacked": 1}, np.float32, 1e-5),
        ({"block_size": 64, "weights_prepacked": 1}, np.float16, 2e-3),
        ({"block_size": 32, "weights_prepacked": 1, "expert_weight_bits": 2}, np.float32, 1e-5),
        ({"block_size": 32, "weights_prepacked": 0, "expert_weight_bits": 3}, np.float16, 2e-3),
        ({"quant_type": "fp4", "weights_prepacked": 1}, np.float32, 1e-5),
        ({"quant_type": "nvfp4", "weights_prepacked": 1}, np.float32, 1e-5),
    ],
)
def test_halves_and_the_forms_shared_with_cuda(how, dtype, limit):
    for g in seeded(4):
        options = how | settings(g, 4, gated=True) | {"use_sparse_mixer": 0}
        check_roughly(
            g, quantized_mixture(g, (pick(g, 1, 13),), 64, 128, 4, dtype, **options), limit
        )


@pytest.mark.parametrize("how", [None, {}, {"block_size": 32, "weights_prepacked": 1}])
def test_ties_and_hidden_experts(how):
    g = Graph()
    if how is None:
        y = mixture(g, (3,), 8, 8, 4, k=2)
    else:
        y = quantized_mixture(g, (3,), 64, 64, 4, k=2, **SWIGLU, **how)
    scores = [[1, 1, 1, 1], [0, 2, 0, 0], [-np.inf, -np.inf, 3, -np.inf]]
    g.fixed[g.nodes[-1].input[1]] = np.float32(scores)
    check(g, y)


@pytest.mark.parametrize("isa", ISAS)
def test_many_rows_and_columns_on_any_number_of_threads(isa):
    g = Graph()
    tall = mixture(g, (110,), 8, 20, 2, k=2, **SWIGLU)
    wide = mixture(g, (2,), 530, 270, 2, k=1, **SWIGLU)
    deep = quantized_mixture(g, (11,), 416, 48, 2, k=2, block_size=16, zero_points=True)
    agree(g, tall, wide, deep, isa=isa)


def test_weights_that_are_fed():
    g = Graph()
    check(g, g.MoE(*tokens(g, (3,), 6, 2), data(g, 2, 5, 6), "", data(g, 2, 6, 5), **MICROSOFT))


@pytest.mark.parametrize("width", [6, 5])
def test_tokens_of_unknown_width_decide_how_the_weights_are_read(width):
    g = Graph()
    inputs = [g.input(3, "width"), data(g, 3, 2), g.random(2, 5, 6), "", g.random(2, 6, 5)]
    check(g, g.MoE(*inputs, **MICROSOFT), sizes=[{"width": width}])


def test_an_infinite_token_spoils_no_other():
    g = Graph()
    y = quantized_mixture(g, (3,), 32, 32, 1, block_size=32)
    model, feeds = g.model(y), g.feeds()
    (clean,) = session(model).run(feeds)
    feeds[g.nodes[-1].input[0]][0, 0] = np.inf
    (got,) = session(model).run(feeds)
    assert not np.isfinite(got[0]).any()
    assert_close([got[1:]], [clean[1:]], 1e-3)


@pytest.mark.parametrize(
    ("change", "how", "message"),
    [
        ({}, {"k": 3}, "the number of experts is 2"),
        ({}, {"activation_type": "swiglu"}, "swiglu_fusion 1"),
        ({}, {"expert_weight_bits": 5}, "expert_weight_bits is 5"),
        ({}, {"fc2_expert_weight_bits": 8}, "different widths"),
        ({}, {"block_size": 24}, "power of two"),
        ({}, {"quant_type": "fp4"}, "weights_prepacked 1"),
        ({}, {"weights_prepacked": 1}, "whole tiles"),
        ({1: np.zeros((2, 2), np.float32)}, {}, "router_probs has shape"),
        ({2: np.zeros((2, 32, 7), np.uint8)}, {}, "a layer of weights has shape"),
        ({3: np.zeros((2, 32, 2), np.float32)}, {}, "a scale has shape"),
        ({3: ""}, {}, "fc1_scales is missing"),
        ({7: np.zeros((2, 15), np.float32)}, {}, "a bias has shape"),
        ({8: np.zeros((2, 32, 8), np.uint8)}, {}, "belongs to fc3"),
        ({11: np.zeros((2, 15), np.uint8)}, {}, "a zero point has shape"),
    ],
)
def test_what_a_mixture_refuses(change, how, message):
    g = Graph()
    inputs = [*tokens(g, (3,), 16, 2), np.zeros((2, 32, 8), np.uint8), g.random(2, 32), ""]
    inputs += [np.zeros((2, 16, 16), np.uint8), g.random(2, 16), *[""] * 5]
    inputs = [change.get(i, x) for i, x in enumerate(inputs)]
    assert_refused(g, g.QMoE(*inputs, **how, **MICROSOFT), message)


def test_router_of_groups():
    for g in seeded(30):
        groups, size = pick(g, 1, 2, 4), pick(g, 1, 3, 8)
        how = {"n_group": groups, "topk_group": int(g.rng.integers(groups)) + 1}
        how |= some(g, group_topk=pick(g, 1, 5), router_sentinel=-50.0)
        logits = data(g, *pick(g, (5,), (2, 3)), groups * size)
        top = int(g.rng.integers(groups * size)) + 1
        check(g, g.MoEGroupRouter(logits, g.random(groups * size), top_k=top, **how, **MICROSOFT))


@pytest.mark.parametrize("projects", [False, True])
def test_router_that_gives_all_scores(projects):
    g = Graph()
    inputs = [
        data(g, 3, 256 if projects else 6),
        g.random(6),
        g.weights(6, 256) if projects else "",
    ]
    _, *scores = g.MoEGroupRouter(*inputs, outputs=3, top_k=2, **MICROSOFT)
    g.nodes[-1].output[0] = ""
    check(g, *scores)


def test_groups_must_divide_the_experts():
    g = Graph()
    y = g.MoEGroupRouter(data(g, 1, 6), g.random(6), top_k=1, n_group=4, **MICROSOFT)
    assert_refused(g, y, "n_group must divide")

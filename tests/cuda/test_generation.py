"""Attention with a cache, rotary embeddings, weights in blocks, and plans for a growing cache."""

import numpy as np
import pytest

from bench import llama
from tests.cuda import support
from tests.cuda.support import BFLOAT16, check, counts_during, on_gpu, standin_only
from tests.support import BUILD, Graph, assert_close, session
from tools import gpu, native

MS = {"domain": "com.microsoft"}
TOLERANCES = {np.float32: 3e-5, np.float16: 4e-3}
TINY = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_hidden_layers": 2,
    "vocab_size": 50,
    "max_position_embeddings": 600,
    "rope_theta": 1e4,
    "rms_norm_eps": 1e-5,
}


def given(g, dtype, *shapes):
    return [g.given(g.random(*shape).astype(dtype)) for shape in shapes]


def tables(g, rows, pairs, dtype=np.float32):
    angles = g.random(rows, pairs)
    return np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)


def group_query(g, queries, room, lasts, total, width=16, dtype=np.float32, packed=True, **how):
    shapes = [(2, queries, n * width) for n in ((8,) if packed else (4, 2, 2))]
    inputs = [*given(g, dtype, *shapes), "", ""][:3]
    past = given(g, dtype, *[(2, 2, room, width)] * 2) if room else ["", ""]
    lengths = g.given(np.array(lasts, np.int32)), np.array(total, np.int32)
    turns = tables(g, max(total, queries), width // 2 - 2, dtype) if how.get("do_rotary") else ()
    sizes = {"num_heads": 4, "kv_num_heads": 2}
    return g.GroupQueryAttention(*inputs, *past, *lengths, *turns, outputs=3, **MS, **sizes, **how)


@pytest.mark.parametrize("dtype", TOLERANCES, ids=["32", "16"])
@pytest.mark.parametrize(
    "how",
    [
        {},
        {"do_rotary": 1, "packed": False},
        {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 40},
        {"softcap": 2.0, "scale": 0.7, "width": 6},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("queries", "room", "lasts", "total"),
    [
        pytest.param(21, 0, [20, 8], 21, id="a padded prompt"),
        pytest.param(1, 9, [9, 4], 10, id="a cache that grows"),
        pytest.param(1, 520, [500, 130], 501, id="a long cache with room"),
        pytest.param(3, 70, [60, 2], 61, id="several tokens"),
    ],
)
def test_group_query_attention(queries, room, lasts, total, how, dtype):
    g = Graph()
    check(
        g,
        *group_query(g, queries, room, lasts, total, dtype=dtype, **how),
        tolerance=TOLERANCES[dtype],
    )


@pytest.mark.parametrize("lasts", [[3, 10], [-1, 3], [3, 2**31 - 1], [9, 3]])
def test_lengths_that_the_cache_lacks_are_an_error(lasts):
    g = Graph()
    ours = on_gpu(g.model(*group_query(g, 1, 5, lasts, 10)))
    with pytest.raises(native.LinnetError, match=r"GroupQueryAttention.*out of range"):
        ours.run(g.feeds())


@pytest.mark.parametrize(
    "how",
    [{}, {"is_causal": 1}, {"softcap": 1.5}, {"left_window_size": 5, "right_window_size": 2}],
    ids=str,
)
def test_the_standard_attention_with_a_cache(how):
    g = Graph(25)
    q, k, v, *past = given(
        g, np.float32, (2, 4, 3, 8), (2, 2, 3, 8), (2, 2, 3, 12), (2, 2, 40, 8), (2, 2, 40, 12)
    )
    mask, counts = g.given(g.rng.random((3, 41)) < 0.8), g.given(np.array([40, 2]))
    cached = g.Attention(q, k, v, mask, *past, outputs=3, **how)
    check(g, *cached, g.Attention(q, *past, "", "", "", counts, **how))


@pytest.mark.parametrize(
    "padding", [[5, 3], [5, 4, 0, 2], [[1] * 5, [1, 1, 0, 1, 0]], None], ids=str
)
def test_multi_head_attention_and_attention_with_its_projection(padding):
    g = Graph()
    q, k, v, *past = given(g, np.float32, *[(2, 3, 16)] * 3, *[(2, 2, 2, 8)] * 2)
    padding = "" if padding is None else g.given(np.array(padding, np.int32))
    how = {"num_heads": 2, **MS}
    outputs = g.MultiHeadAttention(q, k, v, g.random(48), padding, "", *past, outputs=3, **how)
    whole = g.Attention(g.input(2, 5, 16), g.weights(48, 16).T, g.random(48), padding, **how)
    check(g, *outputs, whole)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embeddings(interleaved):
    g = Graph(23)
    flat, split = g.input(2, 5, 24), g.input(2, 3, 5, 8)
    places, how = g.given(g.rng.integers(0, 9, (2, 5))), {"interleaved": interleaved}
    own = [g.given(x.reshape(2, 5, 4)) for x in tables(g, 10, 4)]
    check(
        g,
        g.RotaryEmbedding(
            flat, *tables(g, 9, 2), places, num_heads=3, rotary_embedding_dim=4, **how
        ),
        g.RotaryEmbedding(split, *own, **how),
        g.RotaryEmbedding(flat, places, *tables(g, 9, 4), **how, **MS),
        g.RotaryEmbedding(split, g.given(np.array([4])), *tables(g, 9, 4), **how, **MS),
    )


def test_a_position_beyond_the_tables_is_an_error():
    g = Graph(23)
    y = g.RotaryEmbedding(g.input(1, 1, 2, 8), *tables(g, 9, 4), g.given(np.array([[0, 9]])))
    with pytest.raises(native.LinnetError, match="index 9 is out of range for an axis of size 9"):
        on_gpu(g.model(y)).run(g.feeds())


@pytest.mark.parametrize("dtype", TOLERANCES, ids=["32", "16"])
@pytest.mark.parametrize(("bits", "block", "depth"), [(4, 32, 96), (4, 16, 1048), (8, 128, 328)])
@pytest.mark.parametrize(("rows", "means"), [(1, "gemv"), (7, "gemv"), (9, "tensor cores")])
def test_weights_in_blocks(rows, means, bits, block, depth, dtype):
    g, columns, blocks = Graph(), 37, -(-depth // block)
    x, residual = given(g, dtype, (1, rows, depth), (1, rows, columns))
    codes = g.rng.integers(0, 256, (columns, blocks, block * bits // 8), np.uint8)
    scales = g.random(columns * blocks, scale=2.0**-bits).astype(dtype)
    zero_points = g.rng.integers(0, 256, columns * -(-blocks * bits // 8), np.uint8)
    how = {"K": depth, "N": columns, "bits": bits, "block_size": block, **MS}
    y = g.MatMulNBits(x, codes, scales, zero_points, "", g.random(columns).astype(dtype), **how)
    outputs = g.Relu(g.Add(y, residual)), g.MatMulNBits(x, codes, scales, **how)
    steps = check(g, *outputs, tolerance=TOLERANCES[dtype])
    assert any(step.startswith(f"MatMulNBits+Add+Relu ({means}") for step in steps)


def test_onnx_runtime_s_fused_norms_and_activations():
    g = Graph()
    x, skip, (gamma, beta, bias) = g.input(2, "s", 8), g.input(2, "s", 8), g.random(3, 8)
    y, *_, total = g.SkipLayerNormalization(x, skip, gamma, beta, bias, outputs=4, **MS)
    g.nodes[-1].output[1:3] = ["", ""]
    functions = g.BiasGelu(x, bias, **MS), g.FastGelu(x, bias, **MS), g.Gelu(x, **MS)
    others = g.QuickGelu(x, **MS), g.FusedMatMul(x, skip, alpha=0.5, transB=1, **MS)
    check(
        g, y, total, *functions, *others, g.SimplifiedLayerNormalization(x, gamma), sizes=[{"s": 3}]
    )


# ---- Decoding ----


def tiny_llama(dtype=np.float32, bits=0):
    return llama.Llama(TINY, llama.random_weights(), dtype, bits).model()


def decode(ours, prompt, count, dtype=np.float32, forced=None):
    """The last logits of each run. The cache goes through the host, and grows."""
    past = {name: np.zeros(shape, dtype) for name, shape in llama.cache_shapes(TINY, 1, 0).items()}
    ids, rows = prompt, []
    for step in range(count):
        mask = np.ones((1, len(prompt) + step), np.int64)
        logits, *present = ours.run({"ids": np.array([ids]), "mask": mask, **past})
        rows.append(logits[0, -1].astype(np.float32))
        ids = [(rows if forced is None else forced)[step].argmax()]
        past = dict(zip(past, present, strict=True))
    return np.array(rows)


@pytest.mark.parametrize("options", [{}, {"kernels": "libraries", "capture": 1}], ids=str)
@pytest.mark.parametrize(
    ("dtype", "bits", "most"),
    [(np.float32, 0, 1e-5), (np.float16, 0, 1e-2), (np.float32, 4, 1e-5), (BFLOAT16, 4, 8e-2)],
)
def test_a_decoder_follows_the_cpu(dtype, bits, most, options):
    model, prompt = tiny_llama(dtype, bits), list(range(11))
    expected = decode(session(model), prompt, 8, dtype)
    got = decode(on_gpu(model, **options), prompt, 8, dtype, forced=expected)
    assert native.relative_error(got, expected) < most


@standin_only
def test_a_growing_cache_makes_no_new_graph_and_patches_only_attention():
    ours, tokens = on_gpu(tiny_llama(bits=4)), 64
    names = "cuGraphInstantiateWithFlags", "cuGraphLaunch", "cuGraphExecKernelNodeSetParams_v2"
    graphs, launches, patches = counts_during(lambda: decode(ours, [1, 2], tokens), *names)
    assert (graphs, launches) == (1, tokens - 2)
    assert patches <= tokens * (2 * TINY["num_hidden_layers"] + 4)


def test_a_cache_that_is_both_the_past_and_the_present():
    model, env = tiny_llama(), gpu.Env(BUILD)
    ours, memory = on_gpu(model, env), gpu.Allocator(env, gpu.DEVICE)
    expected = decode(session(model), [7], 6)
    shapes = llama.cache_shapes(TINY, 1, 300).items()
    cache = {name: memory.copy_of(np.full(shape, np.nan, np.float32)) for name, shape in shapes}
    logits = memory.like(expected[None, :1])
    for step, token in enumerate([7, *expected[:-1].argmax(-1)]):
        words = {"ids": np.array([[token]]), "mask": np.ones((1, step + 1), np.int64)}
        inputs = {name: memory.copy_of(x) for name, x in words.items()}
        ours.bind(inputs | cache, [logits, *cache.values()])()
        assert native.relative_error(gpu.read(env.library, logits)[0, 0], expected[step]) < 1e-5


def written_out_decoder(g):
    """As PyTorch's exporters write one: Concat for the cache, and arithmetic on shapes."""
    x, past, mask = g.input(1, "s", 16), g.input(1, 2, "p", 8), g.input(1, "t", dtype=np.int64)
    start = g.Gather(g.Shape(past), 2)
    places = g.Range(start, g.Add(start, g.Gather(g.Shape(x), 1)), 1)
    last = g.Slice(g.CumSum(mask, 1), [-1], [2**62], [1])
    table = g.random(900, 16)
    y = g.MatMul(g.Add(g.Add(x, g.Gather(table, places)), g.Gather(table, last)), g.weights(16, 16))
    q = g.Transpose(g.Reshape(y, [1, -1, 2, 8]), perm=[0, 2, 1, 3])
    keys = g.Concat(past, q, axis=2)
    hidden = g.Where(g.Cast(mask, to=9), 0.0, -1e4)
    weights = g.Softmax(g.Add(g.MatMul(q, g.Transpose(keys, perm=[0, 1, 3, 2])), hidden))
    return g.MatMul(weights, g.Neg(keys)), keys, g.Shape(keys), g.Flatten(keys)


def test_a_plan_is_revised_through_any_lengths_and_errors():
    g = Graph()
    model = g.model(*written_out_decoder(g))
    ours, reference = on_gpu(model), session(model, plain=True)

    def run(pasts):
        for past in pasts:
            feeds = g.feeds(s=1, p=past, t=past + 1)
            assert_close(ours.run(feeds), reference.run(feeds), 2e-5, (model, feeds))

    run([0, 1, 2, 3, 700, 4, 0, 5])
    with pytest.raises(native.LinnetError):
        ours.run(g.feeds(s=1, p=5, t=3))
    run([5, 6, 300, 301])
    if not support.ON_GPU:
        names = "cuGraphInstantiateWithFlags", "cuGraphLaunch"
        assert counts_during(lambda: run(range(302, 310)), *names) == (0, 8)

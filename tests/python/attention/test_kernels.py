"""The tuned kernels for attention against the plain ones, on each instruction set."""

import numpy as np
import pytest

from tests.python.kernel_support import SIZES, agree, pick
from tests.support import ISAS, Graph

pytestmark = pytest.mark.parametrize("isa", ISAS)


@pytest.mark.parametrize("seed", range(40))
def test_attention(isa, seed):
    g = Graph(opset=23, seed=seed)
    queries, keys, depth, width = (pick(g, SIZES) for _ in range(4))
    heads, shared = pick(g, [(1, 1), (3, 3), (4, 2)])
    parts = [(heads, queries, depth), (shared, keys, depth), (shared, keys, width)]
    packed = {"q_num_heads": heads, "kv_num_heads": shared} if seed % 3 == 0 else {}
    operands = [g.input(2, n, h * d) if packed else g.input(2, h, n, d) for h, n, d in parts]
    mask = pick(g, [None, (queries, keys), (2, 1, 1, keys), (heads, 1, max(keys - 2, 1))])
    operands += [g.input(*mask, dtype=pick(g, [np.float32, np.bool_]))] if mask else []
    y = g.Attention(*operands, is_causal=seed % 2, **packed)
    assert "Attention (fused)" in agree(g, y, isa=isa)


@pytest.mark.parametrize("keys", [256, 701, 1500])
@pytest.mark.parametrize("queries", [1, 2])
@pytest.mark.parametrize("hidden", [slice(0), slice(0, 200), slice(129, None), slice(None)])
def test_few_queries_share_out_a_long_cache(isa, keys, queries, hidden):
    """The mask hides nothing, whole stretches at either end, or every key."""
    g = Graph(opset=23, seed=keys)
    mask = np.ones((queries, keys), bool)
    mask[:, hidden] = False
    fresh = g.input(1, 4, queries, 24), g.input(1, 2, queries, 24), g.input(1, 2, queries, 17)
    past = g.input(1, 2, keys - queries, 24), g.input(1, 2, keys - queries, 17)
    outputs = g.Attention(*fresh, g.given(mask), *past, is_causal=1, outputs=3)
    assert "Attention (fused)" in agree(g, *outputs, isa=isa)

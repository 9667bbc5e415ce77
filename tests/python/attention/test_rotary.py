"""Rotary embeddings."""

import pytest

from tests.python.attention.test_operators import tables
from tests.python.operator_support import MICROSOFT, assert_refused, data, pick, seeded, some
from tests.support import ISAS, Graph, check


def rotary(g, microsoft):
    batch, heads, length, width = pick(g, 1, 2), pick(g, 1, 3), pick(g, 1, 5), pick(g, 2, 16, 42)
    how = some(g, interleaved=1, rotary_embedding_dim=pick(g, 2, width))
    shape = pick(g, (batch, heads, length, width), (batch, length, heads * width))
    if "rotary_embedding_dim" in how or not microsoft or g.rng.random() < 0.5:
        how["num_heads"] = heads
    angles = tables(g, 12, how.get("rotary_embedding_dim", width) // 2)
    x, positions = g.Neg(data(g, *shape)), g.rng.integers(0, 12, (batch, length))
    if microsoft:
        return g.RotaryEmbedding(x, g.given(pick(g, positions, [3])), *angles, **how, **MICROSOFT)
    if g.rng.random() < 0.5:
        return g.RotaryEmbedding(x, *(table[positions] for table in angles), **how)
    return g.RotaryEmbedding(x, *angles, g.given(positions), **how)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("microsoft", [False, True])
def test_rotary_embedding(microsoft, isa):
    for g in seeded(25, 23):
        assert "RotaryEmbedding (vector)" in check(g, rotary(g, microsoft), isa=isa)


@pytest.mark.parametrize("position", [-1, 12, 2**63 - 1])
def test_a_position_outside_the_tables_is_refused(position):
    g = Graph(23)
    y = g.RotaryEmbedding(data(g, 1, 2, 1, 4), *tables(g, 12, 2), g.given([[position]]))
    assert_refused(g, y, f"position {position} is outside")

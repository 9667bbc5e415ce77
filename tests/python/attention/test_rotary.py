"""Rotary embeddings."""

import numpy as np
import pytest

from tests.python.attention.test_operators import tables
from tests.python.operator_support import MICROSOFT, assert_refused, data, pick, seeded, some
from tests.support import ISAS, Graph, assert_like_plain, check, session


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


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("how", [{}, {"interleaved": 1}, {"rotary_embedding_dim": 38}])
def test_halves_are_turned_without_casts(isa, how):
    g = Graph(23)
    angles = map(np.float16, tables(g, 12, how.get("rotary_embedding_dim", 42) // 2))
    x, positions = g.input(2, 5, 11, 42, dtype=np.float16), g.rng.integers(0, 12, (2, 11))
    model, feeds = g.model(g.RotaryEmbedding(x, *angles, g.given(positions), **how)), g.feeds()
    assert session(model, isa).kernels(feeds) == ["RotaryEmbedding (vector)"]
    assert_like_plain(session(model, isa).run(feeds), model, feeds, 1e-3)


@pytest.mark.parametrize("position", [-1, 12, 2**63 - 1])
def test_a_position_outside_the_tables_is_refused(position):
    g = Graph(23)
    y = g.RotaryEmbedding(data(g, 1, 2, 1, 4), *tables(g, 12, 2), g.given([[position]]))
    assert_refused(g, y, f"position {position} is outside")


def test_tables_for_whole_heads_when_a_part_is_turned():
    g = Graph()
    how = {"rotary_embedding_dim": 4, "num_heads": 2} | MICROSOFT
    check(g, g.RotaryEmbedding(data(g, 1, 3, 16), g.given([[0, 5, 2]]), *tables(g, 6, 4), **how))


def multimodal(g, positions, sections, width, **how):
    _, batch, length = positions.shape
    x = data(g, *pick(g, (batch, 3, length, width), (batch, length, 3 * width)))
    inputs = [g.Neg(x), g.given(positions), *tables(g, 12, 12)]
    return g.MRotaryEmbedding(*inputs, mrope_section=sections, num_heads=3, **how, **MICROSOFT)


@pytest.mark.parametrize("isa", ISAS)
def test_multimodal_rotary_embedding(isa):
    for g in seeded(20):
        how = some(g, interleaved=1, mrope_layout=1, scale=1.5, rotary_embedding_dim=24)
        width = pick(g, 24, 40) if "rotary_embedding_dim" in how else 24
        sections = pick(g, [4, 4, 4], [12, 0, 0], [1, 8, 3], [6, 2, 4])
        positions = g.rng.integers(0, 12, (3, pick(g, 1, 2), pick(g, 1, 5)))
        y = multimodal(g, positions, sections, width, **how)
        assert "MRotaryEmbedding (vector)" in check(g, y, isa=isa)


@pytest.mark.parametrize(
    ("last", "sections", "message"),
    [(12, [4, 4, 4], "position 12 is outside"), (0, [4, 4, 5], "add up"), (0, [6, 6], "three")],
)
def test_what_a_multimodal_embedding_refuses(last, sections, message):
    g = Graph()
    assert_refused(g, multimodal(g, np.array([[[0]], [[0]], [[last]]]), sections, 24), message)

"""Hashes of n-grams, for Engram's embeddings."""

import numpy as np
import pytest

from tests.python.operator_support import MICROSOFT, assert_refused, lengths, maybe, pick, seeded
from tests.support import Graph, check


def hashes(g, ragged):
    dtype, size, heads = pick(g, np.int32, np.int64), pick(g, 2, 3, 5), pick(g, 1, 3)
    counts = pick(g, [1], [7, 1, 2]) if ragged else pick(g, [1], [2, 2], [9, 9])
    shape = (sum(counts),) if ragged else (len(counts), counts[0])
    history = (len(counts), size - 1)

    def numbers(low, high, shape, kind=dtype):
        return g.given(g.rng.integers(low, high, shape).astype(kind))

    limits = np.iinfo(dtype)
    first = [numbers(0, 5, shape), numbers(limits.min, limits.max, size + pick(g, 0, 1))]
    first += [numbers(1, 1000, (size - 1) * heads)]
    segments = maybe(g, 0.5, lambda: numbers(0, 2, shape, np.int32))
    rest = [maybe(g, 0.5, lambda: numbers(0, 5, history))]
    rest += [maybe(g, 0.5, lambda: numbers(0, 9999, (size - 1) * heads))]
    rest += [maybe(g, 0.6, lambda: g.given(dtype(2))), segments]
    how = {"max_ngram_size": size, "n_head_per_ngram": heads, "pad_id": 1} | MICROSOFT
    how["reset_on_eos"] = pick(g, 0, 1)
    if not ragged:
        return g.NGramHashMapping(*first, *rest, outputs=2, **how)
    capacity = pick(g, 0, 3)
    rest += [segments and maybe(g, 0.5, lambda: numbers(0, 2, history, np.int32))]
    rest += [numbers(-1, 5, len(counts), np.int32) if capacity else ""]
    starts = lengths(g, np.cumsum([0, *counts]))
    g.VarlenNGramHashMapping(
        *first, starts, *rest, outputs=4, state_update_capacity=capacity, **how
    )
    outputs = g.nodes[-1].output
    outputs[2], outputs[3] = segments and outputs[2], outputs[3] if capacity else ""
    return filter(None, outputs)


@pytest.mark.parametrize("ragged", [False, True])
def test_hashes(ragged):
    for g in seeded(60):
        check(g, *hashes(g, ragged))


@pytest.mark.parametrize(
    ("multipliers", "sizes", "message"),
    [
        ([3, 5], [0], "vocab_sizes holds 0"),
        ([3], [7], "multipliers"),
        ([3, 5], [7, 7], "vocab_sizes"),
    ],
)
def test_tables_that_do_not_fit(multipliers, sizes, message):
    g = Graph()
    how = {"max_ngram_size": 2, "n_head_per_ngram": 1, "pad_id": 0} | MICROSOFT
    assert_refused(g, g.NGramHashMapping(g.given([[1, 2]]), multipliers, sizes, **how), message)

"""SparseAttention, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

from tests.python.operator_support import MICROSOFT, assert_refused, data, lengths, pick, seeded
from tests.support import ISAS, Graph, ort_session, plain_session, session

BLOCK, BLOCKS, HEADS, WIDTH = 16, 5, 4, 16


def layouts(g, count):
    """Random causal masks of blocks, as compressed sparse rows."""
    masks = np.tril(g.rng.random((count, BLOCKS, BLOCKS)) < 0.5) | np.eye(BLOCKS, dtype=bool)
    columns = np.zeros((count, masks.sum((1, 2)).max()), int)
    for row, mask in zip(columns, masks, strict=True):
        row[: mask.sum()] = mask.nonzero()[1]
    return np.pad(masks.sum(2).cumsum(1), ((0, 0), (1, 0))), columns


def layer(g, queries, counts, blocks):
    key_heads, batch = pick(g, 1, 2, 4), len(counts)
    apart = [data(g, batch, queries, heads * WIDTH) for heads in (HEADS, key_heads, key_heads)]
    inputs = pick(g, apart, [g.Concat(*apart, axis=2), "", ""])
    caches = [data(g, batch, key_heads, BLOCK * BLOCKS, WIDTH) for _ in range(2)]
    inputs += [*caches, *(lengths(g, part) for part in (*blocks, max(counts), counts))]
    how = {"num_heads": HEADS, "kv_num_heads": key_heads, "sparse_block_size": BLOCK}
    if pick(g, 0, 1):
        angles = g.random(BLOCK * BLOCKS, WIDTH // 2)
        inputs += [np.cos(angles), np.sin(angles)]
        how |= {"do_rotary": 1, "rotary_interleaved": pick(g, 0, 1)}
    return g.SparseAttention(*inputs, outputs=3, **how, **MICROSOFT), caches


def run_in_place(model, feeds, outputs, caches):
    """ONNX Runtime takes only a present that is its past."""
    peer = ort_session(model)
    binding = peer.io_binding()
    values = {k: onnxruntime.OrtValue.ortvalue_from_numpy(v.copy()) for k, v in feeds.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output(outputs[0])
    for present, past in zip(outputs[1:], caches, strict=True):
        binding.bind_ortvalue_output(present, values[past])
    peer.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


@pytest.mark.parametrize("isa", ISAS)
def test_prompts_and_steps(isa):
    """The items have one length, since ONNX Runtime misplaces the scores of a shorter one."""
    for g in seeded(16):
        queries, counts = pick(g, (70, [70, 70]), (33, [33]), (1, [17, 17]), (1, [80]), (1, [49]))
        outputs, caches = layer(g, queries, counts, layouts(g, pick(g, 1, 2, 4)))
        model, feeds = g.model(*outputs), g.feeds()
        expected = run_in_place(model, feeds, outputs, caches)
        for ours in (plain_session(model), session(model, isa)):
            y, *presents = ours.run(feeds)
            np.testing.assert_allclose(y, expected[0], atol=3e-5)
            for item, count in enumerate(counts):
                used = [[cache[item, :, :count] for cache in c] for c in (presents, expected[1:])]
                np.testing.assert_allclose(*used, atol=1e-6)


@pytest.mark.parametrize(
    ("message", "counts", "spoil"),
    [
        ("block_row_indices holds 99", [20], lambda rows: np.where(rows == 1, 99, rows)),
        ("too few for 40 keys", [40], lambda rows: rows[:, :3]),
        ("key_total_sequence_lengths holds 0", [9, 0], lambda rows: rows),
    ],
)
def test_bad_inputs(message, counts, spoil):
    g = Graph()
    rows, columns = layouts(g, 2)
    assert_refused(g, layer(g, 1, counts, (spoil(rows), columns))[0][0], message)

"""Models with free sizes, which are compiled for the shapes that runs bring."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import linnet
from tests.cuda.support import encoder
from tests.npu import support
from tests.npu.support import DIGITS, assert_agrees, assert_whole, images, load, standin_only
from tests.support import Graph, command


def compiled(ours):
    return [note for note in ours.placement().notes if note.startswith("compiled for")]


def wait_for_notes(ours, count):
    for _ in range(60_000):
        if len(ours.placement().notes) >= count:
            return
        time.sleep(0.005)
    raise AssertionError(ours.placement().notes)


@standin_only
def test_under_a_policy_the_cpu_answers_while_a_variant_compiles(driver, tmp_path, monkeypatch):
    gate = tmp_path / "gate"
    gate.touch()
    monkeypatch.setenv("TEST_NPU_GATE", str(gate))
    ours = load(DIGITS)
    try:
        for _ in range(3):
            assert_agrees(ours, DIGITS, images(3))
        assert ours.device.startswith("cpu") and driver.counts("execute") == (0,)
    finally:
        gate.unlink()
    wait_for_notes(ours, 1)
    assert ours.placement().notes == ["compiled for image [3, 1, 8, 8] on npu:0"]
    assert_whole(ours)
    assert_agrees(ours, DIGITS, images(3))
    assert driver.counts("compile", "execute") == (1, 1)


@standin_only
def test_only_shapes_that_come_again_are_compiled_and_only_eight(driver):
    ours = load(DIGITS)
    ours.run(None, images(1))
    wait_for_notes(ours, 1)
    for batch in range(2, 30):
        ours.run(None, images(batch))
    assert driver.counts("compile") == (1,)
    for batch in range(2, 30):
        assert_agrees(ours, DIGITS, images(batch))
        wait_for_notes(ours, min(batch, 8))
    assert driver.counts("compile") == (7,)
    # By now the others have long been unused.
    for _ in range(300):
        ours.run(None, images(40))
    wait_for_notes(ours, 9)
    assert "[40, 1, 8, 8]" in compiled(ours)[-1]


@standin_only
def test_without_the_cpu_each_run_is_on_the_npu_and_variants_come_from_the_cache(driver, tmp_path):
    ours = load(DIGITS, tmp_path, devices="npu")
    for batch in [*range(1, 11)] * 2:
        assert_agrees(ours, DIGITS, images(batch))
    assert driver.counts("compile", "import", "execute") == (10, 9, 20)


def test_runs_of_many_shapes_at_once():
    for options in {}, {"devices": "npu"}:
        ours = load(DIGITS, **options)
        with ThreadPoolExecutor(4) as pool:
            list(
                pool.map(
                    lambda n, ours=ours: assert_agrees(ours, DIGITS, images(n)), [*range(1, 11)] * 3
                )
            )


@standin_only
def test_a_variant_that_fails_is_noted_and_not_tried_again(driver):
    driver.set(compile_fails=1)
    ours = load(DIGITS)
    ours.run(None, images(2))
    wait_for_notes(ours, 1)
    (note,) = ours.placement().notes
    assert note.startswith("not compiled for image [2, 1, 8, 8]") and "no tiling fits" in note
    driver.events()
    assert_agrees(ours, DIGITS, images(2))
    del ours
    assert driver.counts("compile") == (0,)
    with pytest.raises(linnet.Error, match="no tiling fits"):
        load(DIGITS, devices="npu").run(None, images(2))


def test_the_command_compiles_for_its_inputs(tmp_path):
    np.save(tmp_path / "image.npy", images(3)["image"])
    done = command("run", DIGITS, "-i", tmp_path / "image.npy", "--policy", "prefer-npu", "--json")
    assert '"npu:0"' in done.stdout and "fall back" not in done.stderr


@standin_only
def test_an_exit_waits_for_a_compile(driver, tmp_path, monkeypatch):
    gate = tmp_path / "gate"
    gate.touch()
    driver.set(live_at_exit=1)
    monkeypatch.setenv("TEST_NPU_GATE", str(gate))
    script = (
        "import ctypes, os, threading, time; from tests.npu.support import *\n"
        "ours = load(DIGITS); ours.run(None, images())\n"
        f"while 'at the gate' not in open({str(driver.log)!r}).read(): time.sleep(0.01)\n"
        f"threading.Timer(1.5, os.remove, [{str(gate)!r}]).start(); ctypes.CDLL(None).exit(0)"
    )
    subprocess.run(
        [sys.executable, "-c", script],
        check=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    assert driver.counts("compile") == (1,)


# ---- Padding ----


def texts(length, kept=None):
    tokens = np.random.default_rng(length).integers(0, 20, (2, length))
    return {"x0": tokens, "x1": (np.arange(length) < np.array(kept or [length, 2])[:, None]) * 1}


def test_lengths_share_variants_where_a_mask_hides_the_padding():
    g = Graph()
    model = g.model(encoder(g))
    ours = load(model, devices="npu")
    for length in range(1, 65):
        assert_agrees(ours, model, texts(length))
    assert [note.split("[2, ")[1][:2] for note in compiled(ours)] == ["16", "32", "64"]
    # The table has 80 positions, and a row that hides everything would attend to the padding.
    for count, feeds in enumerate([texts(70), texts(9, [9, 0])], 4):
        assert_agrees(ours, model, feeds)
        assert len(compiled(ours)) == count


def rows(g, width=8):
    return g.MatMul(g.input(1, "s", width), g.weights(width, width))


def scores(g, x):
    return g.MatMul(x, g.Transpose(x, perm=[0, 2, 1]))


def ones(g):
    return g.input(1, "s", dtype=np.int64)


def length(g, x):
    return g.Cast(g.Gather(g.Shape(x), 1), to=1)


def heads(g, x):
    return g.Transpose(g.Reshape(x, [1, -1, 2, 4]), perm=[0, 2, 1, 3])


def attend(g, x, mask="", **attributes):
    return g.Attention(*[heads(g, x)] * 3, mask, **attributes)


def key_mask(g):
    return g.Cast(g.Unsqueeze(ones(g), [1]), to=9)


def pooled(g, x):
    kept = g.Cast(g.Unsqueeze(ones(g), [2]), to=1)
    return g.Div(g.ReduceSum(g.Mul(g.Sigmoid(x), kept), [1]), g.ReduceSum(kept, [1]))


def two_masks(g, x):
    """Together they hide every real score."""
    hidden = g.Mul(g.Cast(ones(g), to=1), -1e4)
    return g.Softmax(g.Add(g.Add(scores(g, x), hidden), g.Where(key_mask(g), 0.0, -1e4)))


HARMLESS = {
    "rows": lambda g, x: g.LayerNormalization(x, g.random(8)),
    "first token": lambda g, x: g.Gather(x, 0, axis=1),
    "masked mean": pooled,
    "filled scores": lambda g, x: g.MatMul(
        g.Softmax(g.Where(g.Not(key_mask(g)), -1e9, scores(g, x))), x
    ),
    "causal attention": lambda g, x: attend(g, x, is_causal=1),
    "masked attention": lambda g, x: attend(g, x, g.Expand(key_mask(g), g.Shape(scores(g, x)))),
}
HARMFUL = {
    "mean": lambda g, x: g.ReduceMean(x, [1]),
    "sum": lambda g, x: g.ReduceSum(g.Sigmoid(x), [1]),
    "last token": lambda g, x: g.Gather(x, -1, axis=1),
    "last tokens": lambda g, x: g.Slice(x, [-2], [2**31], [1]),
    "softmax": lambda g, x: g.Softmax(scores(g, x)),
    "softmax of columns": lambda g, x: g.Softmax(x, axis=1),
    "weak mask": lambda g, x: g.Softmax(g.Add(scores(g, x), g.Where(key_mask(g), 0.0, -5.0))),
    "two masks": two_masks,
    "attention": attend,
    "product over the length": lambda g, x: g.MatMul(g.Sigmoid(scores(g, x)), g.Sigmoid(x)),
    "length as a number": lambda g, x: g.Div(x, length(g, x)),
    "positions from the end": lambda g, x: g.Add(
        x, g.Unsqueeze(g.Range(length(g, x), 0.0, -1.0), [1])
    ),
    "norm of the whole": lambda g, x: g.LayerNormalization(x, np.ones(1, np.float32), axis=1),
    "flattened": lambda g, x: g.Reshape(g.Transpose(x), [-1]),
    "joined": lambda g, x: g.Concat(x, x, axis=1),
    "running sum": lambda g, x: g.CumSum(g.Sigmoid(x), 1, reverse=1),
}


@pytest.mark.parametrize("name", [*HARMLESS, *HARMFUL])
def test_padding_is_used_only_where_it_changes_nothing(name):
    g = Graph(23)
    model = g.model((HARMLESS | HARMFUL)[name](g, rows(g)))
    ours = load(model, devices="npu")
    for size in 5, 11:
        feeds = g.feeds(s=size)
        feeds |= {key: np.ones_like(x) for key, x in feeds.items() if x.dtype == np.int64}
        if name == "two masks":
            ours.run(None, feeds)
        else:
            assert_agrees(ours, model, feeds)
    assert len(compiled(ours)) == (1 if name in HARMLESS else 2)


def test_a_padded_run_fills_the_callers_tensor():
    g = Graph()
    model = g.model(rows(g))
    ours, feeds = load(model, devices="npu"), g.feeds(s=5)
    (expected,) = ours.run(None, feeds)
    for size in 5, 6:
        binding, got = ours.io_binding(), np.zeros((1, size, 8), np.float32)
        binding.bind_cpu_input("x0", feeds["x0"])
        binding.bind_ortvalue_output("v0_0", linnet.OrtValue.ortvalue_from_numpy(got))
        if size == 5:
            ours.run_with_iobinding(binding)
            np.testing.assert_allclose(got, expected, support.NPU_TOLERANCE)
        else:
            with pytest.raises(Exception, match=r"\[1, 6, 8\]"):
                ours.run_with_iobinding(binding)

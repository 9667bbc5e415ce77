"""The cache of packed weights, and bfloat16."""

import os

import ml_dtypes
import numpy as np
import onnx
import pytest

from tests.python.quantize.support import trained
from tests.support import CPU_FLAGS, ISAS, Graph, assert_like_plain, session
from tools import native


def every_packer(seed=0):
    g = Graph(seed=seed)
    x, image, codes = (
        g.input(5, 64),
        g.input(1, 32, 24, 24),
        g.given(trained(Graph(), np.uint8, 60, 1, 16, 6, 6)),
    )
    shared, one, zero = g.name_of(g.weights(64, 64)), np.float32(0.05), np.uint8(128)
    nbits = {"K": 64, "N": 20, "bits": 4, "block_size": 32, "domain": "com.microsoft"}
    outputs = [
        g.MatMul(g.MatMul(x, shared), shared),
        g.Conv(image, g.weights(32, 32, 3, 3), pads=[1] * 4),
        g.Conv(image, g.weights(32, 1, 3, 3), group=32),
        g.GRU(g.input(3, 1, 8), g.weights(1, 24, 8), g.weights(1, 24, 8), hidden_size=8),
        g.LinearRegressor(x, coefficients=[0.5, -1.0] * 64, targets=2, domain="ai.onnx.ml"),
        g.MatMulNBits(x, trained(g, np.uint8, 90, 20, 2, 16), g.random(40), **nbits),
        g.ConvInteger(
            g.given(trained(Graph(), np.uint8, 60, 1, 64, 28, 28)),
            trained(g, np.int8, 30, 64, 64, 3, 3),
        ),
        g.QLinearConv(
            codes,
            one,
            zero,
            trained(g, np.int8, 9, 16, 1, 3, 3),
            one,
            np.int8(0),
            one * 20,
            zero,
            group=16,
        ),
    ]
    for spread in (3, 40, 500):
        outputs.append(
            g.MatMulInteger(g.Reshape(codes, [9, 64]), trained(g, np.int8, spread, 64, 40))
        )
    return g.model(*outputs), g.feeds()


@pytest.fixture
def entries(tmp_path, monkeypatch):
    """Gives each file of the cache by its identity, which a rewrite changes."""
    monkeypatch.setenv("LINNET_CACHE_DIR", str(tmp_path / "cache"))
    return lambda: {p: p.stat().st_ino for p in tmp_path.glob("cache/*/*")}


def cached(source, isa=None):
    return session(source, isa, options={"cpu.cache": "1"})


def assert_same(got, expected):
    assert [y.tobytes() for y in got] == [y.tobytes() for y in expected]


@pytest.mark.parametrize("isa", ISAS)
def test_a_second_load_reads_what_the_first_packed(isa, entries):
    model, feeds = every_packer()
    expected = session(model, isa).run(feeds)
    assert not entries()
    assert_same(cached(model, isa).run(feeds), expected)
    first, again = entries(), cached(model, isa)
    assert entries() == first
    assert_same(again.run(feeds), expected)


def test_other_weights_under_the_same_name_and_date_replace_the_entry(entries, tmp_path):
    for seed in range(3):
        model, feeds = every_packer(seed)
        onnx.save(model, tmp_path / "model.onnx")
        os.utime(tmp_path / "model.onnx", (1, 1))
        expected = session(model).run(feeds)
        for _ in range(2):
            assert_same(cached(tmp_path / "model.onnx").run(feeds), expected)
    assert len(entries()) == 1


@pytest.mark.parametrize("place", [0, 20, 24, 32, 64, 0.5, -1, None])
def test_a_damaged_entry_is_rebuilt(entries, place):
    model, feeds = every_packer()
    expected = cached(model).run(feeds)
    (path,) = entries()
    whole = path.read_bytes()
    damaged = bytearray(whole[: -64 if place is None else None])
    if place is not None:
        damaged[len(whole) // 2 if place == 0.5 else place] ^= 64
    path.write_bytes(damaged)
    assert_same(cached(model).run(feeds), expected)
    assert path.read_bytes() == whole


def test_a_folder_that_cannot_be_written_is_no_error(monkeypatch):
    monkeypatch.setenv("LINNET_CACHE_DIR", "/proc/read-only")
    model, feeds = every_packer()
    assert_same(cached(model).run(feeds), session(model).run(feeds))


@pytest.mark.parametrize("option", [{"cpu.cash": "1"}, {"cpu.cache": "yes"}, {"cpu.bf16": "2"}])
def test_a_wrong_option_is_named(option):
    with pytest.raises(native.LinnetError, match=next(iter(option))):
        session(every_packer()[0], options=option)


def in_bf16(array):
    return array.astype(ml_dtypes.bfloat16).astype(np.float32)


def products(rounded):
    g, outputs = Graph(), []
    for m, k, n in [(1, 33, 70), (7, 64, 1), (20, 801, 150), (13, 40, 17)]:
        product = g.MatMul(g.given(rounded(g.random(m, k))), rounded(g.weights(k, n)))
        outputs.append(g.Relu(g.Add(product, g.random(n))))
    outputs.append(g.MatMul(g.given(rounded(g.random(3, 4, 35))), rounded(g.weights(3, 35, 9))))
    for groups, kernel in [(1, 1), (1, 3), (3, 3)]:
        weights = rounded(g.weights(21, 45 // groups, kernel, kernel))
        outputs.append(
            g.Conv(
                g.given(rounded(g.random(1, 45, 9, 9))),
                weights,
                group=groups,
                strides=[kernel] * 2,
                pads=[kernel // 2] * 4,
            )
        )
    return g.model(*outputs), g.feeds()


@pytest.mark.parametrize("isa", ISAS)
def test_bf16_rounds_the_operands_and_nothing_else(isa):
    model, feeds = products(lambda array: array)
    exact, exact_feeds = products(in_bf16)
    got = session(model, isa, options={"cpu.bf16": "always"}).run(feeds)
    assert_like_plain(got, exact, exact_feeds)
    assert 1e-4 < native.relative_error(got[2], session(model, isa).run(feeds)[2]) < 1e-2


def test_bf16_is_used_only_where_the_processor_has_it():
    model, feeds = products(lambda array: array)
    like = {"cpu.bf16": "always" if "avx512_bf16" in CPU_FLAGS else "0"}
    assert_same(
        session(model, options={"cpu.bf16": "1"}).run(feeds),
        session(model, options=like).run(feeds),
    )

"""What the caches' keys and checksums cover, and the limit on their folder."""

import concurrent.futures
import itertools
import struct

import numpy as np
import onnx
import pytest

from tests.python.test_cpu_options import assert_same, cached, every_packer
from tests.support import BUILD, Graph, command, session
from tools import native

ENTRY = 64 * 64 * 4 + 128


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LINNET_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cache"


def product(weights):
    g = Graph()
    return g.model(g.MatMul(g.input(1, len(weights)), weights)), g.feeds()


def use(seed, folder):
    """Gives the entries that it added."""
    before = set(folder.glob("*/*"))
    model, feeds = product(Graph(seed=seed).weights(64, 64))
    assert_same(cached(model).run(feeds), session(model).run(feeds))
    return set(folder.glob("*/*")) - before


def test_any_signs_of_a_weight_are_in_the_key(folder):
    weights = Graph().weights(64, 64)
    for signs in itertools.product([1, -1], repeat=5):
        other = weights.copy()
        other.flat[2001:2006] *= np.float32(signs)
        model, feeds = product(other)
        assert_same(cached(model).run(feeds), session(model).run(feeds))
    assert len(list(folder.glob("weights/*"))) == 32


def test_the_middle_of_a_weight_is_in_the_key_of_fastest():
    weights, provider = Graph().weights(64, 64), BUILD / "examples/liblinnet_example.so"
    for verdict, change in [("took", 0), ("timed before", 0), ("took", 1)]:
        weights[32, 32] += change
        g = Graph()
        onnx.save(g.model(g.Add(g.input(64, 64), weights)), "m.onnx")
        words = "inspect", "m.onnx", "--placement", "--policy", "fastest", "--provider", provider
        assert verdict in command(*words).stdout


def test_damage_to_any_block_is_mended(folder):
    model, feeds = every_packer()
    expected = cached(model).run(feeds)
    (path,) = folder.glob("weights/*")
    whole = path.read_bytes()
    (count,) = struct.unpack_from("Q", whole, 56)
    sizes = [struct.unpack_from("Q", whole, 64 + 40 * i)[0] for i in range(count)]
    assert count > 10
    for end in itertools.accumulate(sizes, initial=len(whole) - sum(sizes)):
        damaged = bytearray(whole)
        damaged[min(end, len(whole) - 1)] ^= 1
        path.write_bytes(damaged)
        for _ in range(2):
            assert_same(cached(model).run(feeds), expected)
        assert path.read_bytes() == whole


def test_a_live_session_outlasts_its_entry(folder):
    model, feeds = every_packer()
    expected, live = cached(model).run(feeds), cached(model)
    (path,) = folder.glob("weights/*")
    for contents in bytes(path.stat().st_size), b"":
        path.write_bytes(contents)
        assert_same(live.run(feeds), expected)


def test_the_least_recently_used_entry_goes(folder, monkeypatch):
    monkeypatch.setenv("LINNET_CACHE_LIMIT", str(3 * ENTRY))
    first, second, third = (use(seed, folder) for seed in range(3))
    assert second and not use(0, folder)
    fourth = use(3, folder)
    assert set(folder.glob("*/*")) == first | third | fourth


def test_only_linnet_s_own_entries_go(folder, monkeypatch):
    ours = {
        "weights/0123456789abcdef": b"linnet-weights",
        f"npu/{'0' * 32}": b"linnet-npu",
        f"npu/{'1' * 32}.part": b"linnet-npu",
        "fastest/0123456789abcdef": b"linnet-fastest 1",
    }
    others = {
        "weights/notes.txt": b"linnet-weights",
        f"weights/{'a' * 32}": b"a model of the user's",
        f"other/{'0' * 32}": b"linnet-weights",
    }
    for name, start in (ours | others).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(start + bytes(1000))
    link = folder / "weights" / ("b" * 32)
    link.symlink_to("notes.txt")
    monkeypatch.setenv("LINNET_CACHE_LIMIT", "17 kB")
    added = use(0, folder)
    assert len(added) == 1
    assert set(folder.glob("*/*")) == added | {link} | {folder / name for name in others}


def test_an_entry_above_the_limit_is_not_stored(folder, monkeypatch):
    monkeypatch.setenv("LINNET_CACHE_LIMIT", str(ENTRY - 1))
    assert not use(0, folder)


@pytest.mark.parametrize("limit", ["-1", "1.5GB", "GB", "1GiB", "9" * 30])
def test_a_wrong_limit_is_named(limit, monkeypatch):
    monkeypatch.setenv("LINNET_CACHE_LIMIT", limit)
    with pytest.raises(native.LinnetError, match="LINNET_CACHE_LIMIT"):
        session(product(np.float32([[1]]))[0])


def test_processes_may_evict_each_other_s_entries(folder):
    def run(seed, caches="1"):
        limits = {"LINNET_CACHE_WEIGHTS": caches, "LINNET_CACHE_LIMIT": str(2 * ENTRY)}
        done = command("run", f"{seed}.onnx", "--random-inputs", "--json", env=limits)
        assert done.returncode == 0, done.stderr
        return done.stdout

    for seed in range(4):
        onnx.save(product(Graph(seed=seed).weights(64, 64))[0], f"{seed}.onnx")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, [*range(4)] * 4)) == [run(seed, "0") for seed in range(4)] * 4
    assert sum(path.stat().st_size for path in folder.glob("*/*")) <= 2 * ENTRY

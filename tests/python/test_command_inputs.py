"""The command takes what it needs of a file, and changes no number without a word."""

import json
import zipfile
import zlib

import numpy as np
import onnx
import pytest

from tests.support import command, text_model

X = np.float32([1, 2, 3])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def echo(kind, *words):
    model = text_model(f"g ({kind}[n] x) => ({kind}[n] y) {{ y = Identity(x) }}", '"" : 21')
    onnx.save(model, "m.onnx")
    return command("run", "m.onnx", "-o", "out", *words)


def result(done):
    assert done.returncode == 0, done.stderr
    return np.load("out/y.npy").tolist()


@pytest.mark.parametrize("option", ["x=a.npz", "a.npz"])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_is_not_refused_for_what_is_not_used(option, save):
    odd = {"meta": {"a": 1}, "z": np.complex64([1]), "t": np.zeros(2, "i4,f4"), "extra": X}
    save("a.npz", first=np.datetime64("2020"), x=X, **odd)
    with zipfile.ZipFile("a.npz", "a") as archive:
        archive.writestr("README", "notes", zipfile.ZIP_BZIP2)
    done = echo("float", "-i", option)
    assert result(done) == X.tolist()
    assert ("ignoring the array 'meta'" in done.stderr) == (option == "a.npz")


def test_an_array_that_is_used_is_still_checked():
    np.savez("a.npz", x={"a": 1}, other=X)
    assert "pickled Python objects" in echo("float", "-i", "a.npz").stderr
    np.savez("a.npz", one=X, other=X)
    assert "no input named 'one'" in echo("float", "-i", "a.npz").stderr


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        *[("int64", text) for text in (2**63, -(2**63) - 1, "1e19", "1e-400", "nan", "inf")],
        *[("int64", text) for text in ("9007199254740992.5", "1.00000000000000000000000001")],
        *[("uint64", text) for text in (2**64, -1, 2**64 + 1)],
        *[("int8", 128), ("bool", 2), ("int32", "0.5"), ("int4", 8)],
        *[("double", "1e400"), ("double", "1e9999"), ("float", "1e39"), ("float16", 70000)],
    ],
)
def test_a_number_that_the_type_cannot_hold_is_refused(kind, text):
    done = echo(kind, "--value", f"x=[{text}]")
    assert done.returncode == 1
    assert "'x'" in done.stderr


@pytest.mark.parametrize(
    ("kind", "text", "number"),
    [
        *[("int64", number, number) for number in (2**63 - 1, -(2**63), 2**53 + 1)],
        ("uint64", 2**64 - 1, 2**64 - 1),
        ("int64", "9007199254740993.0", 2**53 + 1),
        ("int64", "9.007199254740993e15", 2**53 + 1),
        ("int64", "0x20000000000001", 2**53 + 1),
        ("float", "0.1", float(np.float32(0.1))),
        ("double", "0.1", 0.1),
    ],
)
def test_a_number_that_it_can_hold_arrives_whole(kind, text, number):
    done = echo(kind, "--value", f"x=[{text}]")
    assert result(done) == [number]
    assert "rounded" not in done.stderr


@pytest.mark.parametrize(
    ("kind", "text", "number"),
    [
        ("float", 2**24 + 1, 2**24),
        ("double", 2**53 + 1, 2**53),
        ("float16", 50000, 49984),
        ("float", "1e-50", 0),
        ("double", "1e-400", 0),
    ],
)
def test_rounding_that_shows_is_noted(kind, text, number):
    done = echo(kind, "--value", f"x=[{text}]")
    assert result(done) == [number]
    assert f"{text} was rounded to {number}" in done.stderr


def test_an_array_s_numbers_that_vanish_are_noted():
    np.save("x.npy", [0.1, 1e-300])
    assert "1e-300 was rounded to 0" in echo("float", "-i", "x.npy").stderr


def test_raw_bytes_that_are_too_wide_are_refused():
    np.save("x.npy", np.uint8([1, 0x38]).view("V1"))
    assert "raw byte 0x38" in echo("int4", "-i", "x.npy").stderr


def test_a_large_whole_number_is_printed_in_full():
    onnx.save(text_model("g (double[1] x) => (double[1] y) { y = Identity(x) }"), "m.onnx")
    words = "run", "m.onnx", "--value", "x=[123456789012345]"
    assert "123456789012345" in command(*words).stdout
    assert "123456789012345" in json.dumps(json.loads(command(*words, "--json").stdout))


@pytest.mark.parametrize("strategy", [zlib.Z_DEFAULT_STRATEGY, zlib.Z_FIXED, zlib.Z_HUFFMAN_ONLY])
@pytest.mark.parametrize("level", [0, 1, 9])
def test_every_kind_of_deflated_block_is_read(level, strategy, monkeypatch):
    compressor = zlib.compressobj(level, zlib.DEFLATED, -15, 8, strategy)
    monkeypatch.setattr(zlib, "compressobj", lambda *_: compressor)
    noise = np.random.default_rng(level).geometric(0.02, 30000)
    x = np.concatenate([noise, np.zeros(3000, int), noise[-4000:], np.arange(900) % 37])
    np.savez_compressed("x.npz", x=x)
    assert result(echo("int64", "-i", "x.npz")) == x.tolist()

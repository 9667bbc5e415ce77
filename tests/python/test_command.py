"""The linnet command, as a user meets it."""

import io
import re
import resource

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from tests.support import Graph, command
from tools import native

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) - 5
IDS = np.array([1, 2])
MODEL = """<ir_version: 10, opset_import: ["" : 18]>
g (float[batch, 3, 4] x, int64[batch] ids) => (float[batch, 3, 4] y, int64[batch] z) {
    y = Relu(x)
    z = Neg(ids)
}"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parser.parse_model(MODEL), "m.onnx")
    np.save("x.npy", X)
    np.save("ids.npy", IDS)
    return tmp_path


def succeeds(*words, **options):
    done = command(*words, **options)
    assert done.returncode == 0, done.stderr
    return done


def fails(*words, code=1, **options):
    done = command(*words, **options)
    assert done.returncode == code, done.stderr
    return done.stderr


def run_and_check(*inputs):
    done = succeeds("run", "m.onnx", *(w for i in inputs for w in ("-i", i)), "-o", "new/out")
    np.testing.assert_array_equal(np.load("new/out/y.npy"), np.maximum(X, 0), strict=True)
    np.testing.assert_array_equal(np.load("new/out/z.npy"), -IDS, strict=True)
    return done


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f8"])
def test_every_form_of_npy(version, order, dtype):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, X.astype(dtype, order=order), version)
    notes = run_and_check("x=x.npy", "ids=ids.npy").stderr
    assert ("converted from float64 to float32" in notes) == dtype.endswith("8")


def test_int32_is_widened_with_a_note():
    np.save("ids.npy", IDS.astype(">i4"))
    assert "converted from int32 to int64" in run_and_check("x=x.npy", "ids=ids.npy").stderr


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(save):
    save("both.npz", ids=IDS, x=np.asfortranarray(X))
    save("one.npz", X)
    run_and_check("both.npz")
    run_and_check("x=one.npz", "ids=both.npz")


def test_onnx_tensors_and_a_path_with_an_equals_sign():
    onnx.save_tensor(numpy_helper.from_array(X, "x"), "a=b.pb")
    onnx.save_tensor(numpy_helper.from_array(IDS), "ids.pb")
    run_and_check("a=b.pb", "ids=ids.pb")
    run_and_check("x=a=b.pb", "ids=ids.pb")


@pytest.mark.parametrize("array", [np.float16(2), np.zeros((0, 3), np.uint8), np.array([True])])
def test_odd_outputs_round_trip(array):
    g = Graph()
    onnx.save(g.model(g.Identity(g.given(array))), "same.onnx")
    np.save("in.npy", array)
    succeeds("run", "same.onnx", "-i", "in.npy", "-o", ".")
    np.testing.assert_array_equal(np.load("v0_0.npy"), array, strict=True)


def test_summary_and_random_inputs():
    done = succeeds("run", "m.onnx", "-i", "x=x.npy", "--random-inputs", "--threads=2")
    assert "y: float32 [2, 3, 4]" in done.stdout
    assert "min 0, max 18, mean 7.125" in done.stdout
    assert "z: int64 [2]" in done.stdout
    assert "[7, 3, 4]" in succeeds("run", "m.onnx", "--random-inputs", "--dim", "batch=7").stdout
    assert "--dim batch=N" in succeeds("run", "m.onnx", "--random-inputs").stderr


@pytest.mark.parametrize("verb", ["run", "inspect", "bench"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no such file"),
        (b"", "empty"),
        (parser.parse_model(MODEL).SerializeToString()[:40], "cut off"),
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 9\n",
            "Git LFS pointer",
        ),
        (b"\n\n<!DOCTYPE html>\n<html lang=en>", "HTML"),
        (b"\xef\xbb\xbf<html>", "HTML"),
        (b"PK\x03\x04\x00\x00", "zip archive"),
        (b"Entry not found", "expected an ONNX model"),
    ],
)
def test_what_is_not_a_model(folder, verb, content, message):
    if content is not None:
        (folder / "bad.onnx").write_bytes(content)
    assert re.search(f"bad.onnx: .*{message}", fails(verb, "bad.onnx"))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (X.astype(np.int64), "input 'x' has type int64, but the model expects float32"),
        (X[0], "rank 2 (shape [3, 4]), but the model expects rank 3 (shape [batch, 3, 4])"),
        (X[:, :2], "expects [batch, 3, 4]: axis 1 must have size 3"),
        (X.astype(float) * 1e200, "too large for float32"),
        (np.array(["a"]), "has type string, but the model expects float32"),
        (np.array([{}]), "pickled Python objects"),
        (np.zeros(1, "i4,f4"), "structured array"),
    ],
)
def test_wrong_inputs(folder, array, message):
    np.save("x.npy", array)
    assert message in fails("run", "m.onnx", "-i", "x=x.npy", "-i", "ids=ids.npy", "-o", "out")
    assert not (folder / "out").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-i image=x.npy", "no input named 'image'; its inputs are: 'x', 'ids'"),
        ("-i x=x.npy", "input 'ids' (int64 [batch]) is missing"),
        ("-i x.npy", "say which one"),
        ("-i x=x.npy -i x=x.npy", "given twice"),
        ("-i x=absent.npy", "absent.npy: no such file"),
        ("-i x=m.onnx", "expected a .npy, .npz or ONNX .pb tensor"),
        (
            "--random-inputs --dim n=2",
            "no input has an axis named 'n'; the named axes are: 'batch'",
        ),
        ("-i x=x.npy --random-inputs --dim batch=5", "axis 0 must have size 5"),
        ("--random-inputs -o x.npy", "cannot make the folder"),
    ],
)
def test_wrong_options(words, message):
    assert message in fails("run", "m.onnx", *words.split())


@pytest.mark.parametrize(
    "words",
    [
        "",
        "walk",
        "run",
        "run m.onnx --threads x",
        "run m.onnx -o",
        "inspect m.onnx --runs 1",
        "run m.onnx --policy best",
        "devices m.onnx",
    ],
)
def test_misuse(words):
    assert "--help" in fails(*words.split(), code=2)


def test_an_unknown_instruction_set():
    message = fails("run", "m.onnx", env={"LINNET_ISA": "mmx"})
    assert re.search("LINNET_ISA is 'mmx'.*portable", message)


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_cut_input_files(folder, save):
    save(whole := io.BytesIO(), X)
    for length in range(1, whole.tell(), 23):
        (folder / "cut").write_bytes(whole.getvalue()[:length])
        assert "cut off" in fails("run", "m.onnx", "-i", "x=cut", "--random-inputs")


def test_a_damaged_archive(folder):
    np.savez("x.npz", x=X)
    path = folder / "x.npz"
    path.write_bytes(path.read_bytes().replace(X.tobytes(), (-X).tobytes()))
    assert "checksum" in fails("run", "m.onnx", "-i", path, "--random-inputs")


def test_names_stay_text(folder):
    names = ["../x", "a/b:0", "a_b_0", "..", "-rf", "\x1b[2J\nend", "é" * 300, "résumé"]
    g = Graph()
    x = g.given(np.int64(0))
    for number, name in enumerate(names):
        g.Add(x, number)
        g.nodes[-1].output[0] = name
    onnx.save(g.model(*names), "names.onnx")
    np.save("zero.npy", 0)
    before = set(folder.iterdir())
    shown = succeeds("run", "names.onnx", "-i", "zero.npy", "-o", "out").stdout
    saved = {path.name: int(np.load(path)) for path in (folder / "out").iterdir()}
    assert set(folder.iterdir()) - before == {folder / "out"}
    assert sorted(saved.values()) == list(range(len(names)))
    assert (saved["a_b_0.npy"], saved["a_b_0-2.npy"], saved["résumé.npy"]) == (2, 1, 7)
    assert not any(name.startswith((".", "-")) for name in saved)
    shown += succeeds("inspect", "names.onnx").stdout
    shown += succeeds("bench", "names.onnx", "--runs", 1, "--profile").stdout
    assert "\x1b" not in shown
    assert shown.count(r"\x1b[2J\x0aend") == 3


def test_a_failed_write_leaves_the_earlier_files(folder):
    run_and_check("x=x.npy", "ids=ids.npy")
    before = {path: path.read_bytes() for path in (folder / "new/out").iterdir()}
    words = ["run", "m.onnx", "--random-inputs", "--dim", "batch=999", "-o", "new/out"]
    limit = resource.RLIMIT_FSIZE, (20_000, 20_000)
    assert "cannot write new/out/y.npy" in fails(
        *words, preexec_fn=lambda: resource.setrlimit(*limit)
    )
    assert {path: path.read_bytes() for path in (folder / "new/out").iterdir()} == before


def test_inspect():
    shown = succeeds("inspect", "m.onnx").stdout
    for pattern in [
        r"x +float32 \[batch, 3, 4\]",
        r"z +int64",
        "1  Relu",
        "opset 18",
        "bytes file",
    ]:
        assert re.search(pattern, shown)


def test_bench():
    g = Graph()
    onnx.save(g.model(g.Relu(g.MatMul(g.input(8, 64), g.weights(64, 64)))), "product.onnx")
    shown = succeeds("bench", "product.onnx", "--runs", 20, "--profile").stdout
    for pattern in [
        "Load time",
        "p50 .* p90 .* p99 .*20 runs",
        r"Peak memory +\d",
        r"% +[\d.]+ +[\d.]+ (bytes|kB) +MatMul\+Relu",
    ]:
        assert re.search(pattern, shown)


def test_check(folder):
    (folder / "m.onnx").rename("model.onnx")
    assert "no test_data_set_*" in fails("check", ".")
    y = np.maximum(X, 0)
    for number, outputs in enumerate(
        [(y, -IDS), (y * 1.01, -IDS), (y, IDS), (y[0], -IDS), (y * np.nan, -IDS), (y,)]
    ):
        (data_set := folder / f"test_data_set_{number}").mkdir()
        for side, arrays in [("input", (X, IDS)), ("output", outputs)]:
            for i, array in enumerate(arrays):
                onnx.save_tensor(numpy_helper.from_array(array), data_set / f"{side}_{i}.pb")
        done = command("check", ".")
        assert done.returncode == (number > 0)
        assert f"1 passed, {number} failed" in done.stdout
    assert "output 'y': 18 of 24 values differ" in done.stderr
    assert "2 passed" in command("check", ".", "--rtol", 0.02).stdout


def test_data_sets_are_checked_in_the_order_of_their_numbers(folder):
    (folder / "m.onnx").rename("model.onnx")
    for number in (10, 9, 100, 0):
        (folder / f"test_data_set_{number}").mkdir()
    said = command("check", ".").stderr
    assert re.findall(r"test_data_set_(\d+)/input_0", said) == ["0", "9", "10", "100"]


def test_a_memory_limit():
    words = ["run", native.ROOT / "examples/digits.onnx", "--random-inputs", "--copy"]
    assert command(*words, "--memory-limit", 1).returncode == 0
    refused = command(*words, "--memory-limit", 1, "--dim", "batch=10000")
    assert refused.returncode == 1 and "the memory limit of 1000000" in refused.stderr

"""The package in Node."""

import json
import shutil

import numpy as np
import onnx
import pytest
from onnx import helper

from bench.browser import served
from tests.support import Graph, text_model
from tests.web.support import DIGITS, either_thread, node, save, save_with_external_data
from tools import native, web


@pytest.fixture
def folder(tmp_path):
    """m.onnx gives the sum and the product of two vectors."""
    g = Graph()
    a, b = g.input("n"), g.input("n")
    save(g, tmp_path / "m.onnx", sum=g.Add(a, b), product=g.Mul(a, b))
    return tmp_path


OPEN = """const session = await InferenceSession.create("m.onnx");
const feeds = { x0: floats(1, 2), x1: floats(3, 4) };"""


def test_it_has_the_library_s_version(tmp_path):
    library = native.open_library(native.BUILD / "liblinnet.so")
    library.linnet_version.restype = native.c.c_char_p
    versions = node("console.log(JSON.stringify(env.versions))", tmp_path)
    assert "web" not in versions
    about = json.loads((web.PACKAGE / "package.json").read_text())
    assert versions["linnet"] == about["version"] == library.linnet_version().decode()


@either_thread
def test_a_model_comes_from_a_path_a_url_or_bytes(folder, proxy):
    shutil.copy(folder / "m.onnx", folder / "模型 #1.onnx")
    script = """
    const bytes = fs.readFileSync("m.onnx"), padded = new Uint8Array([9, 9, 9, ...bytes, 9]);
    const shared = new SharedArrayBuffer(bytes.length);
    new Uint8Array(shared).set(bytes);
    for (const words of [
        ["模型 #1.onnx"], [new URL("m.onnx", import.meta.url)], [`${given}m.onnx?token=1`], [bytes],
        [padded.subarray(3, -1)], [padded.buffer, 3, bytes.length, {}], [shared], [new Blob([bytes])],
        [`data:;base64,${bytes.toString("base64")}`, { executionProviders: ["webgpu", { name: "wasm" }] }],
    ]) {
        const session = await InferenceSession.create(...words);
        const { sum } = await session.run({ x0: floats(1, 2), x1: floats(3, 4) });
        assert.deepEqual(sum, floats(4, 6));
        await session.release();
    }"""
    with served(folder, {}) as url:
        node(script, folder, url, proxy=proxy)


@either_thread
def test_a_bad_file_or_option_is_named(folder, proxy):
    (folder / "page.onnx").write_text("<!doctype html><title>Not found</title>")
    (folder / "cut.onnx").write_bytes(DIGITS.read_bytes()[:5000])
    onnx.save(text_model("g (float x) => (float y) { y = Mystery(x) }"), folder / "odd.onnx")
    script = """
    const open = (...words) => () => InferenceSession.create(...words);
    await fails(open("none.onnx"), "NOT_FOUND", "none.onnx: no such file");
    await fails(open(`${given}none.onnx?key=secret`), "NOT_FOUND", /none.onnx: .* status 404$/);
    await fails(open("."), "IO_ERROR", /folder/);
    await fails(open("page.onnx"), "INVALID_FILE", /^page.onnx: .*HTML/);
    await fails(open("cut.onnx"), "INVALID_FILE", /cut off/);
    await fails(open(new Uint8Array()), "INVALID_FILE", /empty/);
    await fails(open("odd.onnx"), "UNSUPPORTED", /Mystery/);
    await fails(open("m.onnx", { executionProviders: ["webgpu"] }), "UNSUPPORTED", /not webgpu/);
    await fails(open("m.onnx", { preferredOutputLocation: { sum: "gpu-buffer" } }), "UNSUPPORTED", /cpu/);
    await fails(open("m.onnx", { intraOpNumThreads: 1.5 }), "INVALID_ARGUMENT", /threads.* 1.5/);
    await fails(open("m.onnx", { extra: { cpu: { fast: true } } }), "INVALID_ARGUMENT", /cpu.fast/);
    await assert.rejects(open(3), TypeError);
    await assert.rejects(open("cut.onnx"), LinnetError);
    await open("m.onnx", { graphOptimizationLevel: "all", extra: { session: { a: "1" } } })();"""
    with served(folder, {}) as url:
        node(script, folder, url, proxy=proxy)


@either_thread
def test_external_data_is_given_or_found_beside_the_model(tmp_path, proxy):
    row = save_with_external_data(tmp_path)
    (tmp_path / "other").mkdir()
    shutil.copy(tmp_path / "m.onnx", tmp_path / "other")
    script = """
    const path = "w #1%.bin", model = fs.readFileSync("m.onnx"), data = fs.readFileSync(path);
    const x0 = floats(1, ...Array(299).fill(0)), open = InferenceSession.create;
    for (const words of [
        ["m.onnx"], [`${given.url}m.onnx?a=b`], [model, { externalData: [path] }],
        [model, { externalData: [{ path: `./${path}`, data }] }],
        ["other/m.onnx", { externalData: [{ path, data: new Blob([data]) }] }],
    ])
        assert.deepEqual([...(await (await open(...words)).run({ x0 })).y.data], given.row);
    await fails(() => open(model), "INVALID_ARGUMENT", /'w #1%.bin' is not among/);
    await fails(() => open("other/m.onnx"), "NOT_FOUND", "other/w #1%.bin: no such file");
    const externalData = [{ path, data: data.subarray(9) }];
    await fails(() => open(model, { externalData }), "INVALID_FILE", /cut off/);"""
    with served(tmp_path, {}) as url:
        node(script, tmp_path, {"url": url, "row": row}, proxy=proxy)


@pytest.mark.parametrize("location", ["../w.bin", "/w.bin", "a/../../w.bin"])
def test_external_data_outside_the_model_s_folder_is_not_read(tmp_path, location):
    save_with_external_data(tmp_path, "w.bin")
    model = onnx.load(tmp_path / "m.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/m.onnx").write_bytes(model.SerializeToString())
    node(
        "await fails(() => InferenceSession.create('inner/m.onnx'), 'INVALID_MODEL', /outside/)",
        tmp_path,
    )


@either_thread
def test_fetches_and_wrong_feeds(folder, proxy):
    script = """
    assert.deepEqual(await session.run(feeds, { tag: "x" }), { sum: floats(4, 6), product: floats(3, 8) });
    assert.deepEqual(await session.run(feeds, ["product"], {}), { product: floats(3, 8) });
    assert.deepEqual(await session.run(feeds, { sum: null }), { sum: floats(4, 6) });
    const sum = floats(0, 0), run = (...words) => () => session.run(...words);
    assert.equal((await session.run(feeds, { sum })).sum, sum);
    assert.deepEqual([sum, feeds.x0], [floats(4, 6), floats(1, 2)]);
    const wrong = (words, message) => fails(run(...words), "INVALID_ARGUMENT", message);
    await wrong([feeds, { sum: floats(0) }], /'sum' is float32 \\[2\\], but .* \\[1\\]/);
    await wrong([feeds, ["total"]], /no output named 'total'.*'sum', 'product'/);
    await wrong([{ x0: sum }], /'x1' is missing/);
    await wrong([{ ...feeds, x2: sum }], /no input named 'x2'/);
    await wrong([{ ...feeds, x1: [1, 2] }], /'x1' must be a Tensor, not Array/);
    await wrong([{ ...feeds, x1: new Tensor("int64", [1, 2]) }], /x1.*int64/);
    await wrong([{ ...feeds, x1: floats(1, 2, 3) }], /3/);
    await fails(run(feeds, { terminate: true }), "STOPPED", /terminate/);
    const pending = session.run(feeds);
    await Promise.all([session.release(), session.release()]);
    assert.deepEqual((await pending).sum, floats(4, 6));
    await wrong([feeds], /released/);"""
    node(OPEN + script, folder, proxy=proxy)


def test_metadata_fixed_sizes_graphs_and_profiles(folder):
    script = """
    assert.deepEqual([session.inputNames, session.outputNames], [["x0", "x1"], ["sum", "product"]]);
    assert.deepEqual(session.outputMetadata[0], { name: "sum", isTensor: true, type: "float32", shape: ["n"] });
    const options = { freeDimensionOverrides: { n: 3, absent: 1 }, keepGraph: true, enableProfiling: true };
    const fixed = await InferenceSession.create("m.onnx", options);
    await fails(() => fixed.run(feeds), "INVALID_ARGUMENT", /3/);
    await fixed.run({ x0: floats(1, 2, 3), x1: floats(1, 2, 3) });
    const steps = fixed.endProfiling(), { nodes, values } = fixed.graph;
    assert.deepEqual(steps.map(({ node }) => nodes[node].kernel), ["Add", "Mul"]);
    assert.deepEqual(nodes[1].inputs.map((i) => values[i].name), ["x0", "x1"]);
    assert.deepEqual(fixed.endProfiling(), []);"""
    node(OPEN + script, folder)


@either_thread
def test_int64_float16_strings_and_awkward_names(tmp_path, proxy):
    g = Graph(opset=21)
    kinds = np.int64, np.float16, object, bool
    ints, halves, texts, truths = (g.input("a" * (i + 1), dtype=t) for i, t in enumerate(kinds))
    outputs = {
        "__proto__": g.Neg(ints),
        "名 前": g.Add(halves, halves),
        "constructor": g.Not(truths),
    }
    outputs |= {
        "texts": g.StringConcat(texts, texts),
        "nibbles": g.Cast(ints, to=onnx.TensorProto.UINT4),
    }
    save(g, tmp_path / "m.onnx", **outputs)
    script = """
    const session = await InferenceSession.create("m.onnx"), words = ["\\ufeffé", "", "a\\0😀"];
    const feeds = {
        x0: new Tensor("int64", [1, 2n ** 62n + 2n, 3]), x1: new Tensor("float16", Uint16Array.of(0x3c00)),
        x2: new Tensor(words), x3: new Tensor([true, false]),
    };
    const [ints, halves, truths, texts, nibbles] = Object.values(await session.run(feeds));
    assert.deepEqual(ints.data, BigInt64Array.of(-1n, -(2n ** 62n) - 2n, -3n));
    assert.deepEqual([halves.type, new Uint16Array(halves.data.buffer)[0]], ["float16", 0x4000]);
    assert.deepEqual(truths, new Tensor([false, true]));
    assert.deepEqual(texts.data, words.map((word) => word + word));
    assert.deepEqual([nibbles.size, nibbles.data[0], nibbles.data[1] & 15], [3, 0x21, 3]);
    await fails(() => session.run({ ...feeds, x2: new Tensor("string", [1]) }), "INVALID_ARGUMENT", /x2/);"""
    node(script, tmp_path, proxy=proxy)


def test_sequences_maps_optionals_and_defaults(tmp_path):
    model = text_model(
        """g (seq(float[2]) rows, optional(float[1]) maybe, map(string, float) counts, float[1, 2] p = {1, 3})
        => (seq(float[2]) more, bool has, float[1, 2] vector, seq(map(int64, float)) scores) {
            first = Constant <value = float[2] {7, 8}> ()
            more = SequenceInsert(rows, first)
            has = OptionalHasElement(maybe)
            vector = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "b"]> (counts)
            scores = ai.onnx.ml.ZipMap <classlabels_int64s = [5, 6]> (p)
        }""",
        '"" : 18, "ai.onnx.ml" : 3',
    )
    model.graph.input[3].type.CopyFrom(helper.make_tensor_type_proto(1, [1, 2]))
    onnx.save(model, tmp_path / "m.onnx")
    script = """
    const session = await InferenceSession.create("m.onnx");
    assert.deepEqual(session.inputMetadata[0], { name: "rows", isTensor: false });
    const feeds = { rows: [floats(1, 2)], maybe: null, counts: new Map([["b", 4]]) };
    const { more, has, vector, scores } = await session.run(feeds);
    assert.deepEqual([more, has.data[0], [...vector.data]], [[floats(1, 2), floats(7, 8)], 0, [0, 4]]);
    assert.deepEqual(scores, [new Map([[5n, 1], [6n, 3]])]);
    const again = await session.run({ ...feeds, maybe: floats(1), p: floats(9, 2).reshape([1, 2]) });
    assert.deepEqual([again.has.data[0], again.scores[0].get(5n)], [1, 9]);"""
    node(script, tmp_path)


def test_tensors(tmp_path):
    script = """
    const t = new Tensor("float32", [1, 2, 3, 4], [2, 2]);
    assert.deepEqual([t.size, t.location, t instanceof Tensor], [4, "cpu", true]);
    assert.equal(await t.reshape([4]).getData(), t.data);
    assert.equal(new Tensor("int32", [5], []).size, 1);
    assert.equal(new Tensor(new Uint8ClampedArray(2)).type, "uint8");
    assert.equal(new Tensor((await import("node:vm")).runInNewContext("new Int16Array(1)")).type, "int16");
    assert.throws(() => t.reshape([3]), /length 3, not 4/);
    assert.throws(() => t.reshape([-1, 4]), RangeError);
    assert.throws(() => t.reshape([1.5]), TypeError);
    assert.throws(() => new Tensor([1, 2]), /needs a type/);
    assert.throws(() => new Tensor("float", [1]), /no tensor type 'float'/);
    assert.throws(() => new Tensor("int64", new Int32Array(1)), /BigInt64Array, not Int32Array/);
    assert.throws(() => new Tensor("bfloat16", [1]), /Uint16Array/);
    t.dispose();
    assert.throws(() => t.data, /disposed/);"""
    node(script, tmp_path)


def test_a_time_limit_stops_an_endless_loop(tmp_path):
    text = """g (float x) => (float y) {
        y = Loop("", "", x) <body = b (int64 i, bool c, float a) => (bool d, float z) {
            d = Identity(c)
            z = Neg(a)
        }>
    }"""
    onnx.save(text_model(text), tmp_path / "m.onnx")
    script = """const session = await InferenceSession.create("m.onnx"), x = floats(1).reshape([]);
    await fails(() => session.run({ x }, { timeLimit: 0.05 }), "STOPPED", /time limit/)"""
    node(script, tmp_path)


def test_a_missing_module_is_named_and_may_be_elsewhere(folder):
    shutil.copytree(web.PACKAGE, folder / "bare", ignore=shutil.ignore_patterns("*.wasm"))
    script = """await fails(runtimeInfo, "NOT_FOUND", /linnet-\\w+.wasm.*wasmPaths/);
    env.wasm.wasmPaths = given;"""
    node(script + OPEN, folder, web.PACKAGE, package=folder / "bare")

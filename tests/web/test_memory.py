"""The module's memory never shrinks, so its size is its peak."""

import pytest

from bench import models, zoo
from tests.support import Graph
from tests.web.support import DIGITS, either_thread, node, save

IMAGE = "const feeds = { image: new Tensor(new Float32Array(64 * 50), [50, 1, 8, 8]) };"


def test_200_sessions_leave_it_flat(tmp_path):
    script = """
    const image = new Tensor(new Float32Array(3 * 224 * 224), [1, 3, 224, 224]), sizes = [];
    for (let i = 0; i < 200; i++) {
        const session = await InferenceSession.create(given, { intraOpNumThreads: 2 });
        await session.run({ [session.inputNames[0]]: image });
        await session.release();
        await assert.rejects(InferenceSession.create(fs.readFileSync(given).subarray(0, 1e6)));
        sizes.push(await memory());
    }
    assert.equal(sizes.at(-1), sizes[4]);"""
    node(script, tmp_path, models.path_of("mobilenet_v2"))


def test_10_000_runs_leave_it_flat(tmp_path):
    script = """
    const session = await InferenceSession.create(given), sizes = [];
    for (let i = 0; i < 10_000; i++) {
        await session.run(feeds);
        await assert.rejects(session.run({ image: feeds.image.reshape([25, 2, 8, 8]) }));
        sizes.push(await memory());
    }
    assert.equal(sizes.at(-1), sizes[4]);"""
    node(IMAGE + script, tmp_path, DIGITS)


def test_a_session_that_is_dropped_is_freed(tmp_path):
    script = """
    const sizes = [];
    for (let i = 0; i < 12; i++) {
        await InferenceSession.create(given);
        gc();
        await new Promise((done) => setTimeout(done, 20));
        sizes.push(await memory());
    }
    assert(sizes.at(-1) < 3 * sizes[0], `${sizes}`);"""
    node(script, tmp_path, models.path_of("mobilenet_v2"))


@pytest.mark.parametrize(
    "name", ["minilm", "bert_base", "minilm-int8", "minilm-uint8", "minilm-q4-int8", "smollm2-q4"]
)
def test_the_file_and_its_packed_weights_are_not_held_together(name, tmp_path):
    path = models.path_of(name) if name in models.BENCHMARK else zoo.entries()[name].path()
    script = """const before = await memory();
    await InferenceSession.create(given, { intraOpNumThreads: 1 });
    console.log(await memory() - before)"""
    size = sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*"))
    assert node(script, tmp_path, path) < 1.25 * size


@either_thread
def test_running_out_is_an_error_that_passes(tmp_path, proxy):
    g = Graph()
    save(g, tmp_path / "m.onnx", y=g.Expand(1.0, g.input(1, dtype="int64")))
    script = """
    const session = await InferenceSession.create("m.onnx");
    const ones = (count) => session.run({ x0: new Tensor("int64", [count]) });
    for (let i = 0; i < 3; i++) {
        await fails(() => ones(2e7), "OUT_OF_MEMORY", /out of memory/);
        for (const count of [2 ** 30, 2 ** 32 + 1]) await fails(() => ones(count), "INVALID_ARGUMENT", /too large/);
        await fails(() => InferenceSession.create(given), "OUT_OF_MEMORY", /out of memory/);
        await fails(() => session.run({ x0: new Tensor(new BigInt64Array(1e7)) }), "OUT_OF_MEMORY", /memory/);
        assert.equal((await ones(5e6)).y.data.at(-1), 1);
    }"""
    node(script, tmp_path, models.path_of("resnet50"), proxy=proxy, maximumMemory=64 << 20)


def test_addresses_above_2_gb(tmp_path):
    g = Graph()
    save(g, tmp_path / "m.onnx", y=g.Neg(g.input("n")))
    script = """
    const kept = [];
    while (await memory() < 2.3e9) kept.push(await InferenceSession.create(given));
    const session = await InferenceSession.create("m.onnx", { intraOpNumThreads: 4 });
    const { y } = await session.run({ x0: new Tensor(new Float32Array(5e7).fill(2)) });
    const ids = new Tensor("int64", [1, 1, 1], [1, 3]);
    const feeds = Object.fromEntries(kept[0].inputNames.map((name) => [name, ids]));
    assert.deepEqual(await kept.at(-1).run(feeds), await kept[0].run(feeds));
    assert.deepEqual([y.data[0], y.data.at(-1), session.threads], [-2, -2, 4]);"""
    node(script, tmp_path, models.path_of("bert_base"))

"""The package in Chromium."""

import numpy as np
import pytest

from bench import models
from bench.browser import PageError, page
from bench.web import Subject
from tests.support import session
from tests.web.support import DIGITS, either_thread, save_with_external_data
from tools import native, web

ONES = {"image": np.ones((300, 1, 8, 8), np.float32)}


def error_of(opened, path, feeds, threads, **options):
    number, got = opened.open(path, feeds, **options)
    assert got == threads
    return native.relative_error(opened.outputs(number)[0], session(path).run(feeds)[0])


@pytest.mark.parametrize("simd", ["relaxed", "fixed"])
@pytest.mark.parametrize("is_isolated", [False, True], ids=["one thread", "threads"])
@pytest.mark.parametrize("name", ["mobilenet_v2", "minilm", "mobilenet_v2-qdq", "minilm-int8"])
def test_a_model_agrees_with_the_native_build(browser, name, is_isolated, simd):
    subject = Subject(name)
    with page(browser, web.ISOLATION if is_isolated else {}, simd=simd, numThreads=3) as opened:
        number, threads = opened.open(subject.path, subject.feeds)
        assert threads == (3 if is_isolated else 1)
        subject.check(opened.outputs(number)[0])
        assert opened.call("return (await linnet.runtimeInfo()).simd") == simd
    assert browser.get_log("browser") == []


@either_thread
def test_threads_need_no_setting(browser, proxy):
    with page(browser, proxy=proxy) as opened:
        processors = opened.call("return navigator.hardwareConcurrency")
        assert opened.open(DIGITS, ONES)[1] >= min(processors, 2)


def test_a_policy_that_forbids_its_workers_leaves_one_thread(browser):
    with page(browser, web.ISOLATION | {"Content-Security-Policy": "worker-src 'self'"}) as opened:
        assert error_of(opened, DIGITS, ONES, 1, intraOpNumThreads=2) < 1e-5


@either_thread
def test_only_a_proxy_leaves_the_page_free_during_a_run(browser, proxy):
    with page(browser, proxy=proxy) as opened:
        number, _ = opened.open(models.path_of("resnet50"), models.feeds("resnet50"))
        ticks = opened.call(
            """let ticks = 0;
            setInterval(() => ticks++, 1);
            await driver.seconds(given[0], 2);
            return ticks""",
            number,
        )
    assert (ticks > 0) == proxy


def test_it_runs_in_a_program_s_own_worker(browser, tmp_path):
    row = save_with_external_data(tmp_path)
    with page(browser) as opened:
        (opened.folder / "own.js").write_text(
            """import { InferenceSession, Tensor } from "./linnet/index.js";
            onmessage = async ({ data }) => {
                const session = await InferenceSession.create(data, { intraOpNumThreads: 2 });
                const { y } = await session.run({ x0: new Tensor("float32", [1, ...Array(299).fill(0)]) });
                postMessage([session.threads, [...y.data]]);
            }"""
        )
        script = """const worker = new Worker("own.js", { type: "module" });
        worker.postMessage(given[0]);
        return (await new Promise((done) => (worker.onmessage = done))).data"""
        assert opened.call(script, opened.url_of(tmp_path / "m.onnx")) == [2, row]


@either_thread
def test_errors_reach_the_page(browser, proxy):
    with page(browser, proxy=proxy, maximumMemory=32 << 20) as opened:
        with pytest.raises(PageError, match="OUT_OF_MEMORY: out of memory"):
            opened.open(models.path_of("resnet50"), {})
        with pytest.raises(PageError, match=r"NOT_FOUND: .*none.onnx.*404"):
            opened.open(DIGITS.with_name("none.onnx"), {})
        assert error_of(opened, DIGITS, ONES, 1, intraOpNumThreads=1) < 1e-5


def test_images_and_float16(browser):
    script = """const { Tensor } = linnet;
    const pixels = new ImageData(Uint8ClampedArray.of(255, 0, 51, 255, 0, 102, 0, 255), 2, 1);
    const plain = await Tensor.fromImage(pixels), norm = { mean: 2, bias: [-1, 0, 0] };
    const other = await Tensor.fromImage(plain.toDataURL(), { tensorFormat: "BGR", tensorLayout: "NHWC", norm });
    const larger = await Tensor.fromImage(pixels, { resizedWidth: 4, resizedHeight: 3 });
    const halves = [[1.5], Uint16Array.of(0x3e00)].map((data) => new Tensor("float16", data).data[0]);
    return [plain.dims, [...plain.toImageData().data], other.dims, [...other.data], larger.dims, halves]"""
    with page(browser) as opened:
        assert opened.call(script) == [
            [1, 3, 1, 2],
            [255, 0, 51, 255, 0, 102, 0, 255],
            [1, 1, 2, 3],
            [25.5, 0, 127, 0, 51, -0.5],
            [1, 3, 3, 4],
            [1.5, 1.5],
        ]

"""The page of `linnet inspect --html`, in Chromium."""

import itertools
import time

import onnx
import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from bench.browser import chromium, missing_tool
from tests.support import BUILD, Graph, command

ON_EXAMPLE = ["--provider", BUILD / "examples/liblinnet_example.so", "--policy", "prefer-npu"]
BOXES = """return [...document.querySelectorAll(".node .box")].map(box => {
    const { left, top, right, bottom } = box.getBoundingClientRect();
    return [top, left, bottom, right];
})"""
TWO_FRAMES = "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"


@pytest.fixture(scope="module")
def browser():
    if reason := missing_tool():
        pytest.skip(reason)
    with chromium() as opened:
        yield opened


@pytest.fixture
def show(browser, tmp_path):
    def open_page(model, *words):
        onnx.save(model, tmp_path / "m.onnx")
        done = command("inspect", "m.onnx", "--html", "m.html", *words, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        start = time.monotonic()
        browser.get((tmp_path / "m.html").as_uri())
        browser.execute_async_script(TWO_FRAMES)
        return time.monotonic() - start

    yield open_page
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def find(browser, selector):
    return browser.find_elements(By.CSS_SELECTOR, selector)


def panel(browser):
    return find(browser, "#panel")[0].text


def split_model():
    g = Graph()
    x = g.MatMul(g.Relu(g.input(64, 256)), g.weights(256, 256))
    return g.model(g.MatMul(g.Softmax(x, axis=1), g.weights(256, 256)))


def large_model(blocks):
    """Four steps in each block, with skips, and one value that every block reads."""
    g = Graph()
    x = g.input(4, 8)
    mask = g.Softmax(x)
    for _ in range(blocks):
        x = g.MatMul(g.Concat(g.Softmax(x), g.Hardmax(x), mask, axis=1), g.weights(24, 8))
    return g.model(x)


def test_devices_reasons_and_times(browser, show):
    show(split_model(), "--profile", *ON_EXAMPLE)
    assert [b.text for b in find(browser, "#legend button")] == [
        "example:0 · 3 nodes",
        "cpu · 1 node",
    ]
    assert len({box.value_of_css_property("fill") for box in find(browser, ".node .box")}) == 3
    assert len(find(browser, "path.crossing")) == 2
    assert "Not example:0: it has only Add" in panel(browser)
    (fallen,) = find(browser, ".node.fallback")
    fallen.click()
    for words in ("Softmax", "it has only Add", "Memory in use", "%", "float32 [64, 256]", "axis"):
        assert words in panel(browser)
    assert " on cpu" in find(browser, "#caption")[0].text
    find(browser, "#strip")[0].click()
    assert "example:0" in panel(browser) and "Time" in panel(browser)


def test_a_model_that_cannot_run(browser, show):
    g = Graph()
    show(g.model(g.NoSuchThing(g.Relu(g.input(2)))))
    assert "NoSuchThing" in panel(browser) and len(find(browser, ".node")) == 4


def test_a_model_without_nodes(browser, show):
    g = Graph()
    show(g.model(g.input(2), g.name_of([1.0])), "--profile")
    assert len(find(browser, ".node")) == 3


def test_names_stay_text(browser, show):
    name = "</script><!--<img src=x onerror=alert(1)>\"'&amp;"
    model = split_model()
    model.graph.node[0].name = name
    onnx.helper.set_model_props(model, {name: name, "__proto__": "plain"})
    show(model, "--profile")
    assert name in panel(browser) and "__proto__" in panel(browser)
    find(browser, "#search")[0].send_keys("<img", Keys.ENTER)
    assert name in panel(browser) and not find(browser, "img")


def test_two_thousand_nodes(browser, show):
    assert show(large_model(501), "--profile") < 5
    boxes = sorted(browser.execute_script(BOXES))
    assert len(boxes) > 2000
    assert all(a[2] <= b[0] or a[3] <= b[1] for a, b in itertools.pairwise(boxes))
    start = time.monotonic()
    find(browser, "#search")[0].send_keys("v1802_0", Keys.ENTER)
    browser.execute_async_script(TWO_FRAMES)
    assert time.monotonic() - start < 5
    (chosen,) = find(browser, ".node.chosen")
    assert "Hardmax" in chosen.text and "v1802_0" in panel(browser)
    assert (
        0 < browser.execute_script("return arguments[0].getBoundingClientRect().top", chosen) < 700
    )
    width = chosen.rect["width"]
    find(browser, "#out")[0].click()
    assert chosen.rect["width"] < width

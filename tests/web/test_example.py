"""The page of examples/web, as a visitor uses it."""

import math

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from bench import models
from bench.browser import served
from tests.support import Graph
from tests.web.support import save, save_with_external_data
from tools import web


def arc(x, y, across, down, start, end):
    angles = (math.radians(start + (end - start) * i / 10) for i in range(11))
    return [(x + across * math.cos(a), y + down * math.sin(a)) for a in angles]


DRAWINGS = {
    0: [arc(0, 0, 55, 90, 0, 360)],
    1: [[(0, -90), (0, 90)]],
    2: [[*arc(0, -45, 50, 45, 190, 390), (-55, 90), (60, 90)]],
    3: [arc(-5, -45, 50, 45, 210, 450) + arc(-5, 45, 55, 45, 270, 510)],
    4: [[(0, -90), (-60, 30), (60, 30)], [(25, -30), (20, 90)]],
    5: [[(50, -90), (-40, -90), (-45, -15), *arc(-5, 35, 55, 55, 250, 500)]],
    6: [[(25, -90), (-25, -45), *arc(0, 45, 50, 45, 180, -180)]],
    7: [[(-55, -90), (55, -90), (-15, 90)]],
    8: [arc(0, -48, 42, 42, 0, 360), arc(0, 42, 50, 48, 0, 360)],
    9: [[*arc(0, -45, 50, 45, 360, 0), (45, 40), (20, 90), (-35, 85)]],
}


class Visitor:
    def __init__(self, browser):
        self.browser = browser

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def wait_for(self, selector, text):
        WebDriverWait(self.browser, 60, 0.05).until(lambda _: text in self.find(selector).text)

    def draw(self, strokes):
        self.find("#clear").click()
        actions, pad = ActionChains(self.browser, duration=0), self.find("#pad")
        for (x, y), *rest in strokes:
            actions.move_to_element_with_offset(pad, x, y).click_and_hold()
            for x, y in rest:
                actions.move_to_element_with_offset(pad, x, y)
            actions.release()
        actions.pause(0.2).perform()

    def choose(self, *paths):
        self.find("#files").send_keys("\n".join(map(str, paths)))


@pytest.fixture
def visitor(browser, request):
    with served(web.SITE, getattr(request, "param", {})) as url:
        browser.get(url)
        Visitor(browser).wait_for("#summary", "A run takes")
        yield Visitor(browser)
        fetched = browser.execute_script("return performance.getEntriesByType('resource')")
        assert fetched and all(entry["name"].startswith(url) for entry in fetched)
    assert browser.get_log("browser") == []


def test_drawn_digits_are_read(visitor):
    assert visitor.find("#runtime").text.endswith("on 1 thread")
    read = []
    for strokes in DRAWINGS.values():
        visitor.draw(strokes)
        read.append(visitor.find("#digit").text)
    assert read == list("0123456789")


@pytest.mark.parametrize("visitor", [web.ISOLATION], indirect=True)
def test_a_model_shows_its_graph_and_timings(visitor):
    visitor.draw(DRAWINGS[3])
    visitor.choose(models.path_of("mobilenet_v2"))
    visitor.wait_for("#summary", "model.onnx")
    visitor.wait_for("#summary", "A run takes")
    assert len(visitor.browser.find_elements(By.CSS_SELECTOR, "#graph g")) > 40
    assert visitor.find("#kernels td").text.startswith("Conv")
    visitor.browser.save_screenshot(web.WEB / "screenshot.png")
    visitor.find("#sizes input").send_keys(Keys.BACKSPACE, "9999999", Keys.ENTER)
    WebDriverWait(visitor.browser, 60).until(lambda _: visitor.find("#error").text)


def test_external_data_bad_files_and_names_that_look_like_markup(visitor, tmp_path):
    save_with_external_data(tmp_path)
    visitor.choose(tmp_path / "m.onnx")
    visitor.wait_for("#error", "w #1%.bin")
    visitor.choose(tmp_path / "w #1%.bin", tmp_path / "m.onnx")
    visitor.wait_for("#summary", "A run takes")
    (tmp_path / "<b>.onnx").write_text("hello")
    visitor.choose(tmp_path / "<b>.onnx")
    visitor.wait_for("#error", "<b>.onnx: ")
    g = Graph()
    save(g, tmp_path / "m.onnx", **{"<b>y</b>": g.Relu(g.input("<b>n</b>"))})
    visitor.choose(tmp_path / "m.onnx")
    visitor.wait_for("#summary", "A run takes")
    assert visitor.find("#sizes").text == "<b>n</b>" and not visitor.find("#error").text
    assert not visitor.browser.find_elements(By.TAG_NAME, "b")

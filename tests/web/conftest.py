import pytest

from bench.browser import chromium, missing_tool
from tools import web


@pytest.fixture(scope="session", autouse=True)
def built():
    if reason := web.missing_tool():
        pytest.skip(reason)
    web.build()


@pytest.fixture(scope="session")
def opened_browser():
    if reason := missing_tool():
        pytest.skip(reason)
    with chromium() as opened:
        yield opened


@pytest.fixture
def browser(opened_browser):
    opened_browser.get_log("browser")
    yield opened_browser
    opened_browser.get("about:blank")

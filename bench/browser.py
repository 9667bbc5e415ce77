"""The npm package in Debian's headless Chromium, for the benchmark and the tests."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tools import native, web

PAGE = """<!doctype html><link rel="icon" href="data:,">
<script type="importmap">{"imports": {"linnet-runtime": "./linnet/index.js"}}</script>
<script type="module" src="bench/browser.js"></script>"""
CALL = """const done = arguments[arguments.length - 1];
(async (...given) => { %s })(...arguments).then(
    (result) => done([result]), (error) => done([null, `${error.code}: ${error.message}`]))"""


class PageError(Exception):
    pass


def missing_tool() -> str | None:
    has_browser = shutil.which("chromium") and shutil.which("chromedriver")
    return None if has_browser else "it needs Debian's chromium and chromium-driver"


def chromium(*flags: str) -> Any:
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    # Its sandbox does not start as root. No other name resolves, so it calls nobody.
    usual = "headless", "no-sandbox", "disable-dev-shm-usage", "window-size=1400,900"
    offline = (
        "disable-background-networking",
        "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    )
    for flag in (*usual, *offline, *flags):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


@contextlib.contextmanager
def served(folder: Path, headers: dict[str, str]) -> Iterator[str]:
    with web.server(folder, headers=headers) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


class Page:
    """It has the package as `linnet`, and serves what is put in `folder`."""

    def __init__(self, browser: Any, folder: Path) -> None:
        self.browser, self.folder = browser, folder

    def call(self, body: str, *given: Any) -> Any:
        """Runs the body of an async function, whose arguments are `given`."""
        result, *error = self.browser.execute_async_script(CALL % body, *given)
        if error:
            raise PageError(*error)
        return result

    def new_name(self) -> Path:
        return self.folder / f"file-{len(list(self.folder.iterdir()))}"

    def url_of(self, path: Path) -> str:
        (link := self.new_name()).symlink_to(path.parent.resolve())
        return f"{link.name}/{path.name}"

    def open(self, path: Path, feeds: native.Feeds, **options: Any) -> tuple[int, int]:
        """A session's number, and its threads."""
        described = []
        for name, x in feeds.items():
            (file := self.new_name()).write_bytes(x.tobytes())
            described.append(
                {"name": name, "type": x.dtype.name, "dims": x.shape, "url": file.name}
            )
        number, threads = self.call(
            "return driver.open(...given)", self.url_of(path), described, options
        )
        return number, threads

    def outputs(self, session: int) -> list[native.Array]:
        made = self.call("return driver.outputs(...given)", session)
        return [np.reshape(np.float32(data), dims) for dims, data in made]

    def seconds(self, session: int, runs: int) -> list[float]:
        return list(self.call("return driver.seconds(...given)", session, runs))


@contextlib.contextmanager
def page(browser: Any, headers: dict[str, str] = web.ISOLATION, **flags: Any) -> Iterator[Page]:
    """`flags` are those of env.wasm."""
    with tempfile.TemporaryDirectory() as name, served(Path(name), headers) as url:
        folder = Path(name)
        (folder / "linnet").symlink_to(web.PACKAGE)
        (folder / "bench").symlink_to(web.WEB / "bench")
        (folder / "index.html").write_text(PAGE)
        browser.get(url)
        opened = Page(browser, folder)
        opened.call("Object.assign(linnet.env.wasm, given[0])", flags)
        yield opened

"""The tarball, as its users get it."""

import re
import shutil
import subprocess

import pytest
from selenium.webdriver.support.wait import WebDriverWait

from bench import models
from bench.browser import served
from tests.small_builds import listing
from tests.web.support import DIGITS, NODES, node
from tools import web

# Emscripten's package comes with them.
BUNDLERS = next((web.ROOT / ".cache/emscripten/lib").glob("emscripten-*/node_modules"), None)
PROGRAM = """import * as ort from "onnxruntime-web";
ort.env.wasm.wasmPaths = "/ort/";
async function read(proxy) {
    ort.env.wasm.proxy = proxy;
    const session = await ort.InferenceSession.create("digits.onnx", { intraOpNumThreads: 2 });
    const pixels = Array.from({ length: 64 }, (_, i) => +[3, 4].includes(i % 8));
    const { probabilities } = await session.run({ image: new ort.Tensor("float32", pixels, [1, 1, 8, 8]) });
    return `${probabilities.data.indexOf(Math.max(...probabilities.data))} on ${session.threads}`;
}
read(false).then(async (first) => `${first}, ${await read(true)}`).catch(String).then((text) => (document.title = text));
"""
CONFIGS = {
    "vite": 'export default { resolve: { alias: { "onnxruntime-web": "linnet-runtime" } } }',
    "webpack": """export default {
        mode: "production", entry: "./main.js", resolve: { alias: { "onnxruntime-web": "linnet-runtime" } },
    }""",
}


def output_of(folder, *words):
    environment = web.environment_for("typescript")
    return subprocess.check_output(words, cwd=folder, env=environment, text=True)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "package.json").write_text('{"type": "module"}')
    output_of(tmp_path, "npm", "install", "--offline", "--no-audit", "--no-fund", web.pack())
    shutil.copy(DIGITS, tmp_path)
    return tmp_path


@pytest.mark.parametrize("program", NODES.values())
def test_the_manual_s_example_has_right_types_and_runs_in_node(project, program):
    manual = (project / "node_modules/linnet-runtime/README.md").read_text()
    (project / "main.ts").write_text("".join(re.findall(r"^```ts\n(.*?)^```", manual, re.S | re.M)))
    output_of(project, "tsc", "--strict", "--target", "es2022", "--module", "nodenext", "main.ts")
    assert output_of(project, program or "node", "main.js") == "1\n"


@pytest.mark.parametrize("bundler", CONFIGS)
def test_an_alias_switches_a_bundled_program(project, browser, bundler):
    if not BUNDLERS:
        pytest.skip("it needs conda-forge's Emscripten, which has the bundlers")
    (project / "main.js").write_text(PROGRAM)
    (project / f"{bundler}.config.js").write_text(CONFIGS[bundler])
    (project / "index.html").write_text('<script type="module" src="./main.js"></script>')
    output_of(project, "node", BUNDLERS / bundler / f"bin/{bundler}.js", "build")
    shutil.copy(DIGITS, project / "dist")
    if bundler == "webpack":
        shutil.copy(project / "index.html", project / "dist")
    with served(project / "dist", web.ISOLATION) as url:
        browser.get(url)
        assert WebDriverWait(browser, 30).until(lambda _: browser.title) == "1 on 2, 1 on 2"


@pytest.mark.parametrize("name", web.MODULES)
def test_the_whole_module_s_size(name):
    assert (web.PACKAGE / name).stat().st_size < 1_500_000
    assert len(subprocess.check_output(["brotli", "--stdout", web.PACKAGE / name])) < 600_000


def test_a_module_for_mobilenet_alone(tmp_path):
    path, small = models.path_of("mobilenet_v2"), web.WEB / "small"
    small.mkdir(exist_ok=True)
    (small / "operators.txt").write_text(listing(path))
    web.build_modules(small, f"-DLINNET_OPERATORS={small}/operators.txt", "-DLINNET_WERROR=ON")
    shutil.copytree(web.PACKAGE, tmp_path / "small")
    for name in web.MODULES:
        assert (small / name).stat().st_size < 300_000
        shutil.copy(small / name, tmp_path / "small")
    script = """const session = await InferenceSession.create(given[0]);
    const image = new Tensor(Float32Array.from({ length: 3 * 224 * 224 }, (_, i) => Math.sin(i)), [1, 3, 224, 224]);
    const scores = Object.values(await session.run({ [session.inputNames[0]]: image }))[0];
    const refusal = await InferenceSession.create(given[1]).then(() => "", String);
    console.log(JSON.stringify([[...scores.data], refusal]));"""
    given = path, models.path_of("resnet50")
    scores, refusal = node(script, tmp_path, given, package=tmp_path / "small")
    assert [scores, ""] == node(script, tmp_path, given)
    assert "MaxPool (not in this build's LINNET_OPERATORS)" in refusal

"""The plugin host, with a test plugin that ONNX Runtime also hosts."""

import json
import shutil
import subprocess
from itertools import permutations

import numpy as np
import onnx
import pytest

from tests.ort.support import OURS, THEIRS, build, needs_headers, run, their_folder, transcript
from tests.support import BUILD, command, text_model

pytestmark = needs_headers
BODIES = {
    "whole": "a = Mul(x, two) b = Relu(a) y = Add(b, x)",
    "split": "a = Mul(x, two) b = Relu(a) c = Neg(b) d = Add(c, a) y = Mul(d, d)",
    "pooled": "a = Mul(x, two) b = GlobalMaxPool(a) c = Relu(b) y = Add(c, two)",
}
X = np.float32([1, -2, 3, 4, -5, -6, -7, -8, 12, 11, 10, -9]).reshape(1, 3, 2, 2)
WHOLE = "kind 1 type 1 [ 1 3 2 2 ] 3 -2 9 12 -5 -6 -7 -8 36 33 30 -9"
POOLED = "kind 1 type 1 [ 1 3 1 1 ] 10 2 26"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The client always has LeakSanitizer, which then sees the library's allocations too."""
    folder = tmp_path_factory.mktemp("plugins")
    build("plugin.c", folder / "libtest.so", "-shared", "-fPIC")
    build("plugin_client.c", folder / "client", THEIRS, "-fsanitize=address")
    for name, body in BODIES.items():
        text = f"g (float[1, 3, 2, 2] x) => (float[1, 3, h, w] y) <float two = {{2}}> {{ {body} }}"
        onnx.save(text_model(text), folder / f"{name}.onnx")
    return folder


def line(folder, model, plugin="libtest.so", **options):
    words = [word for pair in options.items() for word in pair]
    return [folder / "client", folder / plugin, folder / f"{model}.onnx", *words]


def on_both(folder, model, **options):
    ours = transcript(OURS, *line(folder, model, **options))
    # The last line says whether the plugin is still loaded, and ONNX Runtime's is.
    assert ours[:-1] == transcript(their_folder(folder), *line(folder, model, **options))[:-1]
    return ours


@pytest.mark.parametrize("policy", [0, 1, 2, 5, 6])
def test_policies(folder, policy):
    said = on_both(folder, "whole", policy=policy)
    where = "1 parts on the plugin, none" if policy > 1 else "0 parts on the plugin, some"
    assert f"{where} on the CPU" in said
    assert said[-2:] == [WHOLE, "loaded 0"]


@pytest.mark.parametrize("policy", [3, 4])
def test_a_policy_passes_over_a_virtual_device(folder, policy):
    said = transcript(OURS, *line(folder, "whole", policy=policy))
    assert "0 parts on the plugin, some on the CPU" in said


@pytest.mark.parametrize(
    ("model", "options", "expected"),
    [
        ("whole", {"delegate": 1}, "g: TestEp first, CPUExecutionProvider last"),
        ("whole", {"delegate": 0}, "loaded 0"),
        ("whole", {"keep": 1}, WHOLE),
        ("whole", {"copy": 1}, WHOLE),
        ("whole", {"fail": "claim"}, "0 parts on the plugin, some on the CPU"),
        ("whole", {"fail": "compile"}, "loaded 0"),
        ("whole", {"fail": "run"}, "1 parts on the plugin, none on the CPU"),
        ("pooled", {"layout": "nhwc"}, "1 parts on the plugin, none on the CPU"),
    ],
)
def test_it_behaves_as_under_onnx_runtime(folder, model, options, expected):
    assert expected in on_both(folder, model, **options)


@pytest.mark.parametrize(
    ("model", "options"),
    [("split", {}), ("pooled", {}), ("pooled", {"layout": "nhwc", "picky": 1})],
)
def test_what_it_declines_runs_on_the_cpu(folder, model, options):
    """ONNX Runtime is no judge here: it does not copy between this plugin's memory and the CPU."""
    said = transcript(OURS, *line(folder, model, **options))
    assert "2 parts on the plugin, some on the CPU" in said
    assert said[-2] == on_both(folder, model, policy=0)[-2]


def test_a_bound_output_stays_in_its_memory(folder):
    said = transcript(OURS, *line(folder, "whole", bind=1))
    assert said[-4:-1] == ["computed on the device", "left on the device", WHOLE]


def test_each_library_reads_the_compiled_model_of_the_other(folder):
    for writer, reader in permutations([OURS, their_folder(folder)]):
        said = transcript(writer, *line(folder, "whole", compile=folder / "compiled.onnx"))
        assert {"compile: code 0", "compile again: code 1"} <= set(said)
        assert transcript(reader, *line(folder, "compiled"))[-2] == WHOLE


def test_compiling_can_be_forbidden(folder):
    entry = "session.disable_model_compile"
    assert any(said.endswith("code 13") for said in on_both(folder, "whole", entry=entry))
    transcript(OURS, *line(folder, "whole", compile=folder / "allowed.onnx"))
    assert WHOLE in on_both(folder, "allowed", entry=entry)


@pytest.mark.parametrize(
    ("answer", "is_strict", "runs"),
    [(1, True, True), (2, False, True), (2, True, False), (3, False, False)],
)
def test_the_plugin_judges_what_it_compiled(folder, answer, is_strict, runs):
    path = folder / f"judged{answer}{is_strict}.onnx"
    transcript(OURS, *line(folder, "whole", compile=path))
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"ep_compatibility_info.TestEp": str(answer)})
    onnx.save(model, path)
    options = {"entry": "session.fail_on_suboptimal_compiled_model"} if is_strict else {}
    assert (WHOLE in on_both(folder, path.stem, **options)) == runs


def test_a_split_model_is_compiled(folder):
    said = transcript(OURS, *line(folder, "split", compile=folder / "compiled.onnx"))
    assert said[-2] == on_both(folder, "split", policy=0)[-2]
    assert {n.op_type for n in onnx.load(folder / "compiled.onnx").graph.node} <= {
        "EPContext",
        "Neg",
    }
    assert (
        "it was compiled by the plugin 'TestEp'"
        in command("run", folder / "compiled.onnx", "--random-inputs").stderr
    )


def test_a_session_keeps_an_unregistered_library_loaded(folder):
    said = transcript(OURS, *line(folder, "whole", early=1))
    assert [text for text in said if text.startswith(("loaded", "kind"))] == [
        "loaded 1",
        WHOLE,
        "loaded 0",
    ]


def test_a_thousand_rounds_leak_nothing(folder):
    assert transcript(OURS, *line(folder, "whole", policy=2, rounds=1000)).count(WHOLE) == 1000


def test_a_plugin_that_forgets_its_pairs_fails_that_test(folder):
    build("plugin.c", folder / "libleaky.so", "-shared", "-fPIC", "-DFORGETS_PAIRS")
    done = run(OURS, *line(folder, "whole", "libleaky.so", policy=2, rounds=1000))
    assert done.returncode and "LeakSanitizer" in done.stderr


def test_the_command_hosts_it(folder):
    plugin = ["--plugin", folder / "libtest.so"]
    listed = json.loads(command("devices", *plugin, "--json").stdout)["devices"]
    assert [d["name"] for d in listed if d["name"].startswith("test")] == ["test:0", "test:1"]
    np.save(folder / "x.npy", X)
    given = [folder / "pooled.onnx", *plugin, "--input", folder / "x.npy", "--output", folder]
    for choice, expected in [
        (["--policy", "prefer-npu"], "test:0 + cpu"),
        (["--policy", "prefer-gpu"], "cpu"),
        (["--device", "test:1", "--option", "test.layout=nhwc"], "test:1"),
        (["--policy", "prefer-npu", "--option", "test.fail=compile"], "cpu"),
    ]:
        done = command("run", *given, *choice, "--json")
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)["device"].partition(" (")[0] == expected
        assert np.load(folder / "y.npy").ravel().tolist() == [10, 2, 26]
    refused = command("run", *given, "--device", "test", "--option", "test.fail=claim")
    assert "claiming failed: no backend" in refused.stderr


@pytest.mark.release_only
def test_the_host_is_a_module_that_needs_no_libonnxruntime(folder, tmp_path):
    host = "providers/libort_plugin_host.so"
    listing = ["nm", "-D", "--defined-only", "-j", BUILD / host]
    assert subprocess.check_output(listing, text=True).split() == ["linnet_provider_wrap"]
    for name in ["linnet", "liblinnet.so.0"]:
        shutil.copy(BUILD / name, tmp_path)
    words = [tmp_path / "linnet", "devices", "--plugin", folder / "libtest.so"]
    assert host in run(tmp_path, *words).stderr
    (tmp_path / "providers").mkdir()
    shutil.copy(BUILD / host, tmp_path / host)
    assert "test:1" in run(tmp_path, *words).stdout

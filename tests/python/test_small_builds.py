"""`linnet inspect --operators`, and what CMake makes of its list. tests/full has the builds."""

import json
import re

import onnx
import pytest

from tests.small_builds import built, lacking, listing, needs, read_list
from tests.support import Graph, command, text_model
from tools import native

pytestmark = pytest.mark.release_only
LIST = "Add\nConv (gemm, depthwise)\ncom.microsoft.Gelu\nai.onnx.ml.Scaler\n"


def saved(folder, model):
    path = folder / f"{len(list(folder.iterdir()))}.onnx"
    onnx.save(model, path)
    return path


def conv(folder, filters, channels, side, group=1, **attributes):
    g = Graph()
    x = g.input(1, channels * group, 28, 28)
    y = g.Conv(x, g.weights(filters, channels, side, side), group=group, **attributes)
    return saved(folder, g.model(y))


def test_the_list_joins_models_and_looks_into_subgraphs(tmp_path):
    g = Graph()
    first = saved(tmp_path, g.model(g.Gelu(g.Relu(g.input(3)), domain="com.microsoft")))
    branches = """g (bool c, float[3] x) => (float[3] y) {
        y = If(c) <then_branch = a () => (float[3] t) { t = Relu(x) },
                   else_branch = b () => (float[3] e) { e = Neg(x) }> }"""
    second = saved(tmp_path, text_model(branches))
    expected = ["If", "Neg", "Relu", "com.microsoft.Gelu"]
    assert listing(first, second).splitlines() == expected
    assert json.loads(listing(first, second, "--json"))["operators"] == expected


def test_no_list_is_printed_unless_every_model_loads(tmp_path):
    done = command("inspect", "--operators", conv(tmp_path, 1, 1, 1), tmp_path / "absent.onnx")
    assert (done.returncode, done.stdout) == (1, "")
    assert "absent.onnx" in done.stderr


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["a.onnx", "b.onnx"], "unexpected argument 'b.onnx'"),
        (["--operators", "a.onnx", "--profile"], "--operators"),
        (["--operators"], "no model"),
    ],
)
def test_arguments_that_do_not_fit(words, complaint):
    done = command("inspect", *words)
    assert done.returncode == 2
    assert complaint in done.stderr


@pytest.mark.parametrize(
    ("sizes", "attributes", "kernels", "used"),
    [
        ((32, 32, 1), {}, "gemm", "gemm"),
        ((32, 32, 3), {"strides": [1, 2]}, "gemm", "gemm"),
        ((128, 128, 3), {"strides": [1, 1], "pads": [1] * 4}, "gemm, winograd", "winograd"),
        ((32, 1, 3), {"group": 32}, "gemm, depthwise", "depthwise"),
        ((64, 1, 3), {"group": 32}, "gemm, depthwise, grouped", "depthwise"),
        ((32, 2, 3), {"group": 16, "strides": [1, 2]}, "gemm, depthwise, grouped", "grouped"),
        (
            (256, 128, 3),
            {"group": 2, "pads": [1] * 4},
            "gemm, winograd, depthwise, grouped",
            "winograd",
        ),
        ((1, 32, 5), {}, "gemm, few_filters", "few_filters"),
    ],
)
def test_conv_names_its_kernels(tmp_path, sizes, attributes, kernels, used):
    path = conv(tmp_path, *sizes, **attributes)
    assert listing(path) == f"Conv ({kernels})\n"
    assert f"Conv_{used}" in needs(path)
    assert not lacking([path])


def test_conv_with_weights_that_are_computed_keeps_every_kernel(tmp_path):
    g = Graph()
    y = g.Conv(g.input(1, 32, 8, 8), g.Neg(g.weights(32, 32, 1, 1)))
    assert listing(saved(tmp_path, g.model(y))) == "Conv\nNeg\n"


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [("float32", "Gemm"), ("float16", "Cast Gemm"), ("float64", "Cast Gemm MatMul")],
)
def test_element_types_add_what_their_rewrites_make(tmp_path, dtype, expected):
    g = Graph()
    path = saved(
        tmp_path, g.model(g.Gemm(g.input(4, 8, dtype=dtype), g.weights(8, 8).astype(dtype)))
    )
    assert listing(path).split() == expected.split()
    assert needs(path)
    assert not lacking([path])


def test_lines_for_conv_add_up():
    def kernels(text):
        return {name.removeprefix("Conv_") for name in built(text) if name.startswith("Conv_")}

    assert kernels("Conv (gemm)") == {"gemm"}
    assert kernels("Conv (winograd)\nConv (gemm, depthwise)") == {"gemm", "winograd", "depthwise"}
    assert kernels("Conv (gemm)\nConv") >= {"winograd", "depthwise", "grouped", "few_filters"}


@pytest.mark.parametrize(
    "content",
    [
        LIST.replace("\n", "\r\n").encode("utf-8-sig"),
        LIST.replace("\n", "\r\n").encode("utf-16"),
        f"# für [Modell; 1\n\n{LIST}{LIST}".replace("Add", "  Add\t# twice").encode(),
        LIST.strip().replace("\n", ", ").replace("Add", "ai.onnx.Add, Constant").encode(),
    ],
    ids=["notepad", "powershell", "comments", "one line"],
)
def test_a_list_as_users_save_it(content):
    said, header = read_list(content)
    assert header, said
    assert header == read_list(LIST.encode())[1]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"Add\nConvv\n", "'Convv', but Linnet has no such operator"),
        (b"com.microsoft.Nothing", "'com.microsoft.Nothing', but"),
        (b"Conv (fft)", "'fft' for Conv"),
        (b"Conv (gemm", "'Conv (gemm'"),
        (b"# nothing\n", "names none of Linnet's operators"),
    ],
)
def test_a_bad_list_is_refused_with_the_cause(content, complaint):
    said, header = read_list(content)
    assert header is None
    assert complaint in said


def test_an_operator_of_the_application_is_passed_over():
    said, header = read_list(f"{LIST}my.domain.Thing\n".encode())
    assert "has to register my.domain.Thing" in said
    assert header == read_list(LIST.encode())[1]


def test_every_operator_can_be_listed():
    rows = command(program="tests/unit/list_operators").stdout.splitlines()
    names = {".".join(filter(None, row.split("\t")[:2])) for row in rows}
    features = ["adapters", "npu_ir", "npu_sizes", "ort_format", "ort_layouts", "shared_weights"]
    said, header = read_list("\n".join([*names, *features]).encode())
    assert header, said
    assert not re.findall(r"BUILT_(\w+) 0", header)


def test_the_rules_name_only_what_exists():
    """A slip in a rule would otherwise do nothing, and say nothing."""
    rules = re.sub("#.*", "", (native.ROOT / "cmake/operator_needs.txt").read_text())
    rows = command(program="tests/unit/list_operators").stdout.splitlines()
    passes = re.findall(
        r"(?:PASS\(|IS_BUILT\(pass_)(\w+)", (native.ROOT / "providers/cpu/optimize.c").read_text()
    )
    registry = (native.ROOT / "providers/cpu/registry.c").read_text()
    known = {row.split("\t")[1] for row in rows} | {*passes, "Conv_any", "Cast_tuned"}
    known.add("share_cross_caches")  # a pass that only subgraphs get
    known |= {f"fused_{name}" for name in re.findall(r"FUSED\((\w+),", registry)}
    known |= {f"Conv_{name}" for name in re.findall(r"CONV\((\w+),", registry)}
    assert set(re.findall(r"\w+", rules)) <= known

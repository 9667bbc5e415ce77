"""A layer that the compiler's query lists, and that then fails to compile."""

import pytest

import linnet
from tests.npu.support import assert_agrees, assert_whole, dense_model, load, reasons, standin_only
from tests.support import Graph

pytestmark = standin_only
WORDS = "no tiling fits"


def chain(*op_types):
    g = Graph()
    x = dense_model(g)
    for op_type in op_types:
        x = g.MatMul(getattr(g, op_type)(x), g.weights(128, 128))
    return g.model(x), g.feeds()


def on_cpu(ours):
    return [node.op_type for node in ours.placement().nodes if node.device == "cpu"]


@pytest.mark.parametrize("devices", [{}, {"devices": "npu,cpu"}])
def test_only_the_nodes_of_that_form_go_to_the_cpu(driver, devices):
    driver.set(refuses="Tanh")
    model, feeds = chain("Erf", "Tanh", "Sin", "Tanh", "Cos")
    ours = load(model, **devices)
    assert on_cpu(ours) == ["Tanh", "Tanh"] and WORDS in reasons(ours)["Tanh"]
    assert_agrees(ours, model, feeds)


def test_it_is_remembered_for_this_compiler(driver, tmp_path, monkeypatch):
    driver.set(refuses="Tanh")
    model, _ = chain("Erf", "Tanh", "Sin")
    load(model, tmp_path)
    assert driver.counts("compile") > (3,)
    ours = load(model, tmp_path)
    assert on_cpu(ours) == ["Tanh"] and WORDS in reasons(ours)["Tanh"]
    assert driver.counts("compile", "import") == (0, 2)
    del ours
    driver.set(compiler=22)
    assert_whole(load(model, tmp_path))


def test_of_two_layers_that_fail_only_together_the_later_goes(driver):
    driver.set(refuses="Erf+Cos")
    model, feeds = chain("Erf", "Tanh", "Sin", "Tanh", "Cos")
    ours = load(model)
    assert on_cpu(ours) == ["Cos"]
    assert_agrees(ours, model, feeds)


def test_without_the_cpu_the_error_names_the_node(driver):
    driver.set(refuses="Tanh")
    with pytest.raises(linnet.Error, match=rf"1 of 6 nodes need the CPU.*\(Tanh\).*{WORDS}"):
        load(chain("Erf", "Tanh")[0], devices="npu")


def test_a_compiler_that_fails_on_everything_is_not_searched_or_remembered(driver, tmp_path):
    driver.set(compile_fails=1)
    model, _ = chain("Erf", "Tanh")
    assert load(model, tmp_path).device.startswith("cpu")
    assert driver.counts("compile") == (2,)
    driver.set()
    assert_whole(load(model, tmp_path))

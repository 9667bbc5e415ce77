"""The CPU provider as a loaded library, with a kit of Linnet's own build and of another."""

import re

import numpy as np
import pytest

from tests.python.test_node_cases import CASES, as_value, assert_matches, known_failure
from tests.support import BUILD, session, text_model
from tools import native

COMPARABLE = [
    case
    for case in CASES
    if "expanded" not in case.name and not known_failure(f"newest:{case.name}")[0]
]


def test_no_provider_follows_an_internal_pointer():
    sources = list(native.ROOT.glob("providers/**/*.[ch]"))
    follows = re.compile(r"->internal\b|INTERNAL_OF|\bkit_source\b|\ballocator_take\b")
    assert sources and not [path for path in sources if follows.search(path.read_text())]


def use_kit_of(build, monkeypatch):
    monkeypatch.setenv("LINNET_PROVIDER_PATH", str(BUILD / f"tests/kit/libcpu_{build}_build.so"))


@pytest.mark.parametrize("case", COMPARABLE, ids=lambda case: case.name)
def test_a_graph_read_from_the_public_fields_computes_the_same(case, monkeypatch):
    use_kit_of("another", monkeypatch)
    cpu, loaded = (session(case.model, threads=1, devices=name) for name in ("cpu", "loaded,cpu"))
    feeds = dict(zip(cpu.input_names, map(as_value, case.data_sets[0][0]), strict=True))
    for got, expected in zip(loaded.run(feeds), cpu.run(feeds), strict=True):
        assert_matches(got, expected, rtol=0, atol=0)


def test_the_memory_limit_covers_what_the_same_build_allocates_for_itself(monkeypatch):
    model = text_model(
        "g (float[n] x) => (float y) { u = Unique(x)  y = ReduceMax<keepdims = 0>(u) }"
    )
    feeds = {"x": np.arange(300_000, dtype=np.float32)}
    use_kit_of("another", monkeypatch)
    assert session(model, devices="loaded", memory_limit=500_000).run(feeds)[0] == 299_999
    use_kit_of("same", monkeypatch)
    with pytest.raises(native.LinnetError, match=r"loaded:0.*memory limit"):
        session(model, devices="loaded", memory_limit=500_000).run(feeds)

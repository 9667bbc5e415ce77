"""Each of snippets.py gives the same result, or raises the same class, on both packages."""

import json

import pytest

from tests.ort.support import HEADERS, build, needs_headers
from tests.package import snippets
from tests.package.support import python

# Linnet raises a class that derives from ONNX Runtime's, since programs for Linnet catch that one.
NARROWER = {
    "a terminated run": "Stopped",
    "an unknown operator": "UnknownOperator",
    "an unregistered custom operator": "UnknownOperator",
    "an unknown attribute": "UnknownOperator",
    "an operand of a wrong type": "UnknownOperator",
    "operands of two types": "InvalidGraph",
    "missing external data": "MissingData",
    "an index out of range": "NodeFailure",
    "a wrong reshape": "NodeFailure",
    "sizes that do not broadcast": "NodeFailure",
    "sizes that do not multiply": "NodeFailure",
}
# ONNX Runtime blames the argument for these two broken models, and the model for all others.
OTHER = {"an empty file": "InvalidProtobuf", "an undefined value": "InvalidGraph"}
BUILT_IN = {"Exception", "RuntimeError", "TypeError", "ValueError"}


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    if not HEADERS.exists():
        return []
    folder, sources = tmp_path_factory.mktemp("libraries"), ("../package/operators.cpp", "plugin.c")
    return [
        build(s, folder / f"lib{n}.so", "-shared", "-fPIC")
        for n, s in zip("ab", sources, strict=True)
    ]


@pytest.fixture(scope="module")
def results(tmp_path_factory, libraries):
    """ONNX Runtime's, and then Linnet's."""
    both = []
    for launcher in ([], ["-m", "linnet.compat"]):
        folder = tmp_path_factory.mktemp("snippets")
        done = python(*launcher, snippets.__file__, "results.json", *libraries, cwd=folder)
        assert done.returncode == 0, done.stderr[-4000:]
        both.append(json.loads((folder / "results.json").read_text()))
    assert ["Linnet" in each["build"] for each in both] == [False, True]
    return both


NATIVE = [pytest.param(name, marks=needs_headers) for name in snippets.NATIVE_SNIPPETS]


@pytest.mark.parametrize("name", [*snippets.SNIPPETS, *NATIVE])
def test_the_result_is_the_same(name, results):
    theirs, ours = (each[name] for each in results)
    assert not isinstance(theirs, dict), theirs
    assert ours == theirs


@pytest.mark.parametrize("name", snippets.MISTAKES)
def test_the_exception_is_the_same(name, results):
    (theirs, *_), ours = (each[name] for each in results)
    if name in OTHER:
        assert (theirs, ours[0]) == ("InvalidArgument", OTHER[name])
        return
    assert theirs != "nothing" and theirs in ours, (theirs, ours)
    # Where it raises one of Python's own, Linnet's is that and also a linnet.Error.
    assert theirs in BUILT_IN or ours[0] == NARROWER.get(name, theirs), (theirs, ours)

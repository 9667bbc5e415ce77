"""The real models of bench/zoo, used as an application would, against ONNX Runtime."""

import pytest

from bench import real_models, zoo
from tests.support import session

ENTRIES = zoo.entries()


@pytest.mark.parametrize("name", ENTRIES)
def test_agrees_with_onnx_runtime(name):
    entry = ENTRIES[name]
    path = entry.path()
    assert entry.worst_error(session(path).run, real_models.peer_of(path)) <= entry.tolerance

"""Two right ways to run a quantised model may differ, but neither is further from the original."""

import pytest

from bench import real_models, zoo
from bench.zoo.quantized import ENTRIES, ORIGINALS
from tests.support import session


@pytest.mark.parametrize("name", ENTRIES)
def test_as_close_to_the_float_model_as_onnx_runtime(name):
    entry, original = ENTRIES[name], real_models.peer_of(ORIGINALS[name]())
    calls = entry.record(original)
    ours, theirs = (
        sum(zoo.distance(run(feeds), expected) for feeds, expected in calls)
        for run in (session(entry.path()).run, real_models.peer_of(entry.path()))
    )
    assert ours <= 1.1 * theirs

"""The real models of bench/zoo, used as an application would, against ONNX Runtime."""

import numpy as np
import pytest

from bench import real_models, zoo
from bench.zoo import speech
from tests.support import session

ENTRIES = zoo.entries()


@pytest.mark.parametrize("name", ENTRIES)
def test_agrees_with_onnx_runtime(name):
    entry = ENTRIES[name]
    path = entry.path()
    error, complaint = real_models.judge(
        entry, session(path, options=entry.options).run, real_models.peer_of(path)
    )
    print(f"{name}: {error:.2g}")
    assert not complaint


def test_published_voices_run_with_their_own_noise():
    (feeds,) = speech.kokoro_feeds()
    (wave,) = session(speech.kokoro_path()).run(feeds)
    assert wave.shape == real_models.peer_of(speech.kokoro_path())(feeds)[0].shape
    assert np.isfinite(wave).all()
    piper, feeds = session(zoo.from_hub(*speech.PIPER)), speech.piper_feeds()[0]
    (first,), (second,) = piper.run(feeds), piper.run(feeds)
    assert 0.5 < first.std() / speech.spoken()[8000:-8000].std() < 2
    assert not np.array_equal(first, second)

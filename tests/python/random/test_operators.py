"""Random operators: the cases that random uses do not reach."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.python.draws import floats, ints
from tests.python.operator_support import IMAGE, noise, one_node
from tests.support import session

COUNT = 40000
DISTRIBUTIONS = [
    ("RandomNormal", (), {"shape": [COUNT], "mean": 2.0, "scale": 3.0}, 2, 3),
    ("RandomNormalLike", (noise(COUNT),), {"dtype": 11}, 0, 1),
    ("RandomUniform", (), {"shape": [COUNT], "low": -1.0, "high": 5.0}, 2, 3**0.5),
    ("RandomUniformLike", (ints(range(COUNT)),), {"dtype": 1}, 0.5, 12**-0.5),
    ("Bernoulli", (floats([0.2] * COUNT),), {}, 0.2, 0.4),
    ("Multinomial", (floats([[500, -np.inf, 500 + np.log(4)]]),), {"sample_size": COUNT}, 1.6, 0.8),
    ("Dropout", (floats([1] * COUNT), floats(0.2), np.array(True)), {}, 1, 0.5),
]


@pytest.mark.parametrize(("name", "inputs", "attributes", "mean", "spread"), DISTRIBUTIONS)
def test_random_operators(name, inputs, attributes, mean, spread):
    def start(**seed):
        model, _ = one_node(name, *inputs, constants=range(3), **attributes, **seed)
        ours = session(model)
        return lambda _=None: ours.run({})[0].ravel()

    kind = int if name == "Dropout" else float
    draw = start(seed=kind(7))
    runs = [draw() for _ in range(8)]
    margin = 5 / COUNT**0.5
    assert runs[0].mean() == pytest.approx(mean, abs=margin * spread)
    assert runs[0].std() == pytest.approx(spread, rel=margin)
    for other in (runs[1], np.roll(runs[0], 1), start(seed=kind(8))()):
        assert abs(np.corrcoef(runs[0], other)[0, 1]) < margin
    assert not np.array_equal(start()(), start()())
    with ThreadPoolExecutor(4) as pool:
        together = pool.map(start(seed=kind(7)), range(8))
    assert sorted(y.tobytes() for y in together) == sorted(y.tobytes() for y in runs)


def test_uniform_numbers_stay_below_their_limit_and_a_mask_tells_what_dropped():
    model, _ = one_node("RandomUniform", shape=[COUNT], dtype=10, seed=1.0)
    assert session(model).run({})[0].max() < 1
    model, feeds = one_node("Dropout", IMAGE, floats(0.5), np.array(True), outputs=2)
    y, mask = session(model).run(feeds)
    np.testing.assert_array_equal(y, 2 * IMAGE * mask)

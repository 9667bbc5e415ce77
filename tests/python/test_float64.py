"""The tuned kernels for float64 that a Gaussian process needs besides CDist."""

import numpy as np
import pytest

from tests.python.kernel_support import SIZES, agree
from tests.python.operator_support import pick, seeded
from tests.support import ISAS, Graph, plain_session, session


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("name", ["Abs", "Exp", "Neg", "Sqrt"])
def test_functions_of_float64(isa, name):
    g = Graph()
    edges = [np.nan, np.inf, -np.inf, 0, -0.0, 1e-300, 709.78, 709.79, -708, -745.1, -745.2, -1e300]
    x = np.concatenate([edges, g.rng.uniform(-750, 750, 2000), g.rng.standard_normal(1001)])
    model = g.model(getattr(g, name)(g.given(x)))
    (got,), (plain,) = session(model, isa).run(g.feeds()), plain_session(model).run(g.feeds())
    numbers = ~np.isnan(plain)
    np.testing.assert_array_equal(np.isnan(got), ~numbers)
    np.testing.assert_array_max_ulp(got[numbers], plain[numbers], 2 if name == "Exp" else 0)


@pytest.mark.parametrize("isa", ISAS)
def test_products_of_float64(isa):
    for g in seeded(16):
        rows, depth, columns = pick(g, 300, *SIZES), pick(g, 0, *SIZES), pick(g, 1, 1, 1, *SIZES)
        a, b = g.rng.standard_normal((rows, depth)), g.rng.standard_normal((depth, columns))
        y = g.MatMul(g.given(a), b)
        agree(g, y, isa=isa)
        (got,) = session(g.model(y), isa).run(g.feeds())
        assert (abs(got - a @ b) <= 1e-14 * (abs(a) @ abs(b))).all()

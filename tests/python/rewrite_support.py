"""For the test_rewrites.py of each subject: free sizes, and layers as exporters write them."""

TEXT = ({"b": 1, "s": 1}, {"b": 3, "s": 7})


def linear(g, x, width=8, out=8):
    return g.Add(g.random(out), g.MatMul(x, g.weights(width, out)))


def erf_gelu(g, x, root=2**0.5, one=1.0):
    return g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, root)), one)), 0.5)


def layer_norm(g, x, axes=(-1,), variance_axes=None, power=2.0, weights=(8,)):
    centred = g.Sub(x, g.ReduceMean(x, axes=axes))
    variance = g.ReduceMean(g.Pow(centred, power), axes=variance_axes or axes)
    y = g.Div(centred, g.Sqrt(g.Add(variance, 1e-5)))
    return g.Add(g.Mul(y, g.random(*weights)), g.random(*weights))

"""The rewrites of normalization fire on what exporters write, and hold off on a near miss."""

import pytest

from tests.python.movement.test_rewrites import IMAGES, conv
from tests.python.rewrite_support import TEXT, layer_norm
from tests.support import ISAS, Graph, assert_close, assert_like_plain, check, session


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, ["LayerNormalization"]),
        ({"axes": (1, 2), "weights": (4, 8)}, ["LayerNormalization"]),
        ({"weights": (4, 1)}, ["LayerNormalization", "Mul+Add"]),
        ({"axes": (1,)}, None),
        ({"variance_axes": (1, 2)}, None),
        ({"power": 4.0}, None),
    ],
)
def test_layer_norm(change, expected):
    g = Graph(opset=11)
    kernels = check(g, layer_norm(g, g.input("b", 4, 8), **change), sizes=TEXT)
    assert kernels == expected if expected else "LayerNormalization" not in kernels


def test_rms_norm():
    g = Graph()
    x = g.input("b", "s", 8)
    factor = g.Div(1.0, g.Sqrt(g.Add(g.ReduceMean(g.Mul(x, x), [-1]), 1e-6)))
    assert check(g, g.Mul(g.random(8), g.Mul(x, factor)), sizes=TEXT) == ["RMSNormalization"]


def group_norm(g, x, form):
    scale, bias = g.random(12), g.random(12)
    if form == "instance":
        return g.InstanceNormalization(x, scale, bias)
    if form == "operator":
        return g.GroupNormalization(x, scale, bias, num_groups=3)
    grouped = g.Reshape(x, [0, 3, -1] if form == "written out" else [1, 3, -1])
    y = g.Reshape(g.InstanceNormalization(grouped, g.random(3), g.random(3)), g.Shape(x))
    return g.Add(g.Mul(y, scale[:, None, None]), bias[:, None, None])


@pytest.mark.parametrize("form", ["instance", "operator", "written out", "across images"])
def test_group_norms_keep_the_channels_last(form):
    g = Graph(21)
    y = conv(g, g.Relu(group_norm(g, conv(g, g.input("n", 12, "h", "w")), form)))
    kernels = check(g, y, sizes=IMAGES)
    assert (kernels.count("Transpose") == 2) == (form != "across images")


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("shape", [(2, 300, 9, 11), (1, 6, 150, 130), (2, 6, 0, 3)])
def test_moments_of_large_offsets_at_any_thread_count(isa, last, shape):
    g = Graph(21)
    x = g.given(g.random(*shape) + 100)
    x = g.Transpose(g.given(g.fixed[x].transpose(0, 2, 3, 1)), perm=[0, 3, 1, 2]) if last else x
    model = g.model(g.GroupNormalization(x, *g.random(2, shape[1]), num_groups=2))
    got = session(model, isa, threads=1).run(g.feeds())
    assert_like_plain(got, model, g.feeds(), 3e-5)
    assert_close(session(model, isa, threads=3).run(g.feeds()), got, 0)

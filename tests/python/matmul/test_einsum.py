"""Einsum, judged by NumPy."""

import numpy as np
import pytest

from tests.support import Graph, session
from tools.native import LinnetError


def check_einsum(equation, shapes, seed=0, dtype=np.float32, kinds=None, expected=None):
    """An operand is 'fixed', 'symbolic' or 'constant'. Gives the tuned run's kernels."""
    g = Graph(seed=seed)
    arrays = [np.asarray(g.random(*shape, scale=3)).astype(dtype) for shape in shapes]
    names = []
    for i, (array, kind) in enumerate(zip(arrays, kinds or ["fixed"] * len(shapes), strict=True)):
        if kind == "symbolic":
            names.append(g.input(*(f"n{i}_{axis}" for axis in range(array.ndim)), dtype=dtype))
        else:
            names.append(g.name_of(array) if kind == "constant" else g.given(array))
        if kind != "constant":
            g.fixed[names[-1]] = array
    model = g.model(g.Einsum(*names, equation=equation))
    wide = [array.astype(np.float64) if array.dtype.kind == "f" else array for array in arrays]
    exact = np.asarray(np.einsum(expected or equation, *wide))
    # A sum may cancel, so its error is measured against the size of its terms.
    bound = 1e-5 if dtype != np.float16 else 1e-3
    slack = bound * np.einsum(expected or equation, *map(np.abs, wide))
    tuned = session(model)
    for one in (tuned, session(model, plain=True)):
        (got,) = one.run(g.fixed)
        assert (got.dtype, got.shape) == (dtype, exact.shape), equation
        assert np.all(abs(got - exact) <= slack if exact.dtype.kind == "f" else got == exact), (
            equation
        )
    return tuned.kernels(g.fixed)


def random_equation(rng):
    letters = list("abcdeAZ")
    sizes = dict(
        zip(letters, rng.choice([0, 1, 2, 3, 5], 7, p=[0.03, 0.17, 0.3, 0.3, 0.2]), strict=True)
    )
    hidden = [int(size) for size in rng.integers(1, 4, rng.integers(0, 3))]
    terms, shapes = [], []
    for _ in range(rng.integers(1, 5)):
        term = list(rng.choice(letters, rng.integers(0, 5), replace=rng.random() < 0.25))
        own = {letter: 1 if rng.random() < 0.1 else int(sizes[letter]) for letter in term}
        shape = [own[letter] for letter in term]
        if hidden:
            at = rng.integers(0, len(term) + 1)
            some = hidden[rng.integers(0, len(hidden)) if rng.random() < 0.2 else 0 :]
            term[at:at], shape[at:at] = ["..."], [1 if rng.random() < 0.2 else n for n in some]
        terms.append("".join(term))
        shapes.append(shape)
    equation = ",".join(terms)
    if rng.random() < 0.7:
        kept = [letter for letter in letters if letter in equation and rng.random() < 0.5]
        equation += " -> " + "".join(rng.permutation(kept + ["..."] * bool(hidden)))
    return equation, shapes


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_random_equations(dtype):
    for seed in range(400 if dtype == np.float32 else 60):
        rng = np.random.default_rng(seed)
        equation, shapes = random_equation(rng)
        kinds = rng.choice(["fixed", "symbolic", "constant"], len(shapes)).tolist()
        check_einsum(equation, shapes, seed, dtype, kinds)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("bqc,bchw->bqhw", [(2, 3, 4), (2, 4, 5, 6)]),
        ("bsnd,ndh->bsh", [(2, 3, 4, 5), (4, 5, 6)]),
        ("ij,kl,jk->il", [(2, 3), (4, 5), (3, 4)]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_products_use_the_tuned_matmul(equation, shapes, dtype):
    kernels = check_einsum(equation, shapes, dtype=dtype, kinds=["symbolic"] * len(shapes))
    assert kernels.count("MatMul") == len(shapes) - 1 and "Einsum" not in kernels


def test_constant_weights_need_no_transpose():
    assert check_einsum("hd,bd->bh", [(4, 5), (3, 5)], kinds=["constant", "fixed"]) == ["MatMul"]


def test_a_size_of_one_is_stretched_within_merged_axes():
    check_einsum("iab,abj->ij", [(2, 1, 3), (3, 1, 4)], kinds=["symbolic"] * 2)


def test_an_ellipsis_that_the_result_lacks_is_summed():
    check_einsum("...i->i", [(2, 3, 4)], expected="abi->i")


def test_a_product_of_too_high_a_rank_is_left_to_the_plain_kernel():
    equation = "abcdefghijkl,ghijklmnopqr,abcdefmnopqr->agm"
    assert check_einsum(equation, [(2, 1, 1, 1, 1, 2) * 2] * 3) == ["Einsum"]


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij", "one term for each of 2 inputs"),
        ("ij,jk,kl", "one term for each of 2 inputs"),
        ("i.j,jk", "cannot be read from '.j,jk'|one term"),
        ("ij,jk->i1", "cannot be read from '1'"),
        ("ij,...j...", "cannot be read"),
        ("ij,jk->ii", "repeats a letter"),
        ("ij,jk->iz", "has a new one"),
        ("ijk,jk", "rank must be 3"),
        ("ij,ik", "differs from another of its label"),
        ("ii,jk", "differs from another of its label"),
    ],
)
def test_bad_equations_are_refused(equation, message):
    g = Graph()
    with pytest.raises(LinnetError, match=message):
        session(g.model(g.Einsum(g.input(2, 3), g.input(3, 4), equation=equation)))


@pytest.mark.parametrize("plain", [False, True])
def test_sizes_that_differ_at_run_time_are_refused(plain):
    g = Graph()
    model = g.model(g.Einsum(g.input(2, "a", "b"), g.input("c", "d", 2), equation="iab,abj"))
    with pytest.raises(LinnetError):
        session(model, plain=plain).run(g.feeds(a=2, b=3, c=3, d=2))

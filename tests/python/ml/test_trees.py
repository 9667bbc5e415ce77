"""Tree ensembles."""

import numpy as np
import pytest
from onnx import numpy_helper

from tests.python.ml.support import (
    NUMBERS,
    TRANSFORMS,
    expect,
    refused,
    same_at_any_thread_count,
    single,
)
from tests.support import session

TESTS = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
FEATURES = 5
# Thresholds and features share values, so that they tie.
VALUES = [-np.inf, -2.0, -1e-45, -0.0, 0.0, 0.5, 1.0, 1.0000001, 3.0, np.inf, np.nan]


def rows_of(rng, count, dtype=np.float32):
    if np.dtype(dtype).kind == "i":
        return rng.integers(-3, 4, (count, FEATURES + 1)).astype(dtype)
    return rng.choice(np.float32(VALUES), (count, FEATURES + 1)).astype(dtype)


def named_trees(rng, count, prefix, votes):
    """Nodes are listed out of order. `votes` gives a leaf's targets and weights."""
    nodes, leaves = [], []

    for tree in range(0, 3 * count, 3):
        waiting, made = [(0, 0)], 1
        while waiting:
            number, depth = waiting.pop()
            if depth == 5 or rng.random() < 0.15:
                nodes.append((tree, number, "LEAF", 0, 0.0, 0, 0, 0))
                leaves.extend((tree, number, *vote) for vote in votes())
                continue
            test = TESTS[rng.integers(6)]
            # ONNX Runtime sends NaN to the true side of NEQ, whatever the node says.
            missing = 1 if test == "NEQ" else int(rng.integers(2))
            split = int(rng.integers(FEATURES)), float(rng.choice(VALUES[:-1]))
            nodes.append((tree, number, f"BRANCH_{test}", *split, missing, made, made + 1))
            waiting += [(made, depth + 1), (made + 1, depth + 1)]
            made += 2
    names = "treeids nodeids modes featureids values missing_value_tracks_true"
    names = [f"nodes_{name}" for name in f"{names} falsenodeids truenodeids".split()]
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*leaves, strict=True)]
    return dict(zip(names, map(list, columns), strict=True))


def voter(rng, targets, each):
    return lambda: [(int(t), rng.normal()) for t in rng.permutation(targets)[:each]]


@pytest.mark.parametrize("seed", range(48))
def test_regressors(seed):
    rng = np.random.default_rng(seed)
    targets, each = [(1, 1), (3, 1), (5, 5), (200, 2)][seed % 4]
    given = named_trees(rng, int(rng.choice([1, 3, 8, 21])), "target", voter(rng, targets, each))
    given["aggregate_function"] = ["SUM", "SUM", "AVERAGE", "MIN", "MAX"][seed % 5]
    # ONNX Runtime drops the base value of a target that gets no vote.
    given["base_values"] = rng.normal(size=targets).tolist() if each == targets else None
    given["post_transform"] = rng.choice(TRANSFORMS[:3]).item()
    x = rows_of(rng, int(rng.choice([0, 1, 9, 300])))
    expect(single("TreeEnsembleRegressor", x, n_targets=targets, **given))


@pytest.mark.parametrize("seed", range(24))
def test_classifiers(seed):
    rng = np.random.default_rng(seed)
    classes = int(rng.choice([3, 4, 11]))
    given = named_trees(
        rng, [13, 13, 2][seed % 3], "class", voter(rng, classes, [1, classes][seed % 2])
    )
    given["base_values"] = rng.normal(size=classes).tolist()
    given["post_transform"] = rng.choice(TRANSFORMS).item()
    kind, label = [("int64s", int), ("strings", str)][seed % 3 == 0]
    given[f"classlabels_{kind}"] = [label(9 - i) for i in range(classes)]
    expect(
        single("TreeEnsembleClassifier", rows_of(rng, 50, NUMBERS[seed // 6]), outputs=2, **given)
    )


@pytest.mark.parametrize(
    ("weights", "transform", "base"),
    [
        ([0.0, 0.05], "NONE", None),  # a random forest, whose votes often tie
        ([-0.3, 0.2], "NONE", [0.1]),
        ([-0.3, 0.2], "LOGISTIC", [0.1]),
        ([-0.3, 0.2], "LOGISTIC", None),
        ([-0.3, 0.2], "SOFTMAX", None),
    ],
)
def test_two_classes_with_one_score(weights, transform, base):
    rng = np.random.default_rng(0)
    given = named_trees(rng, 20, "class", lambda: [(0, rng.choice(weights).item())])
    given |= {"classlabels_int64s": [5, 7], "post_transform": transform, "base_values": base}
    expect(single("TreeEnsembleClassifier", rows_of(rng, 200), outputs=2, **given))


STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_featureids": [0, 0, 0],
    "nodes_values": [0.0, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
}
SIDES = np.float32([[-1], [1]])


def test_the_label_is_the_class_with_the_top_score():
    """ONNX Runtime gives 1 and 1 for the first, and 5 and 7 for the second."""
    given = STUMP | {"outputs": 2, "classlabels_int64s": [5, 7]}
    votes = {"class_treeids": [0] * 4, "class_nodeids": [1, 1, 2, 2], "class_ids": [0, 1] * 2}
    case = single("TreeEnsembleClassifier", SIDES, class_weights=[1.0, 2, 4, 3], **votes, **given)
    expect(case, [np.array([7, 5]), np.float32([[1, 2], [4, 3]])])
    votes = {"class_treeids": [0, 0], "class_nodeids": [1, 2], "class_ids": [0, 0]}
    given |= {"class_weights": [0.25, 1.0], "post_transform": "LOGISTIC"}
    scores = 1 / (1 + np.exp(np.float32([[0.25, -0.25], [1, -1]])))
    expect(single("TreeEnsembleClassifier", SIDES, **votes, **given), [np.array([7, 7]), scores])


def ensemble(x, **given):
    for name in ("nodes_modes", "nodes_splits", "leaf_weights", "membership_values"):
        if given.get(name) is not None:
            dtype = np.uint8 if name == "nodes_modes" else x.dtype
            given[name] = numpy_helper.from_array(np.array(given[name], dtype))
    return single("TreeEnsemble", x, version=5, **given)


def walk(given, sets, row, at):
    """The standard's words, for one tree."""
    tests = np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal
    while True:
        x, mode = row[given["nodes_featureids"][at]], given["nodes_modes"][at]
        holds = x in sets[at] if mode == 6 else tests[mode](x, given["nodes_splits"][at])
        holds = given["nodes_missing_value_tracks_true"][at] if np.isnan(x) else holds
        side = "true" if holds else "false"
        at, is_leaf = given[f"nodes_{side}nodeids"][at], given[f"nodes_{side}leafs"][at]
        if is_leaf:
            return at


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("seed", range(8))
def test_ensembles_with_sets_and_shared_branches(seed, dtype):
    rng, count, targets = np.random.default_rng(seed), 40, 1 + seed % 3
    values, (trees, kernel) = np.array(VALUES, dtype), [(11, "keys"), (3, "lazy")][seed % 2]
    given = {
        "nodes_featureids": rng.integers(FEATURES, size=count).tolist(),
        "nodes_modes": np.minimum(rng.integers(8, size=count), 6),
        "nodes_splits": rng.choice(values, count),
        "nodes_missing_value_tracks_true": rng.integers(2, size=count).tolist(),
        "leaf_targetids": rng.integers(targets, size=2 * count).tolist(),
        "leaf_weights": rng.integers(-99, 99, 2 * count),
        "tree_roots": rng.integers(count // 2, size=trees).tolist(),
    }
    for side in ("true", "false"):
        later = np.arange(count) + rng.integers(1, 14, count)
        given[f"nodes_{side}nodeids"] = later.tolist()
        given[f"nodes_{side}leafs"] = (later >= count).astype(int).tolist()
    members = np.flatnonzero(given["nodes_modes"] == 6)
    sets = {at: rng.choice(values[:-1], rng.integers(7)) for at in members}
    given["membership_values"] = [x for some in sets.values() for x in (*some, np.nan)]
    x, expected = rng.choice(values, (60, FEATURES)), np.zeros((60, targets), dtype)
    for row, sums in zip(x, expected, strict=True):
        for leaf in (walk(given, sets, row, root) for root in given["tree_roots"]):
            sums[given["leaf_targetids"][leaf]] += given["leaf_weights"][leaf]
    case = ensemble(x, n_targets=targets, **given)
    expect(case, [expected], tolerance=0)
    assert session(case[0]).kernels(case[1]) == [f"TreeEnsemble ({kernel})"]


def chain(length, trees):
    """Node i sends what is at most i to leaf i."""
    return {
        "nodes_featureids": [0] * length,
        "nodes_modes": [0] * length,
        "nodes_splits": np.arange(length),
        "nodes_truenodeids": [*range(length)],
        "nodes_trueleafs": [1] * length,
        "nodes_falsenodeids": [*range(1, length + 1)],
        "nodes_falseleafs": [0] * (length - 1) + [1],
        "leaf_targetids": [0] * (length + 1),
        "leaf_weights": np.arange(length + 1),
        "tree_roots": [0] * trees,
        "n_targets": 1,
    }


@pytest.mark.parametrize("trees", [1, 4])
def test_deep_trees_in_float64(trees):
    x = np.array([[5.0], [5 + 1e-12], [1e9]])
    expect(ensemble(x, **chain(50_000, trees)), [trees * np.array([[5.0], [6], [50_000]])], 0)


@pytest.mark.parametrize(("trees", "each"), [(30, 1), (30, 4), (3, 4)])
def test_any_thread_count_gives_the_plain_kernels_bits(trees, each):
    rng = np.random.default_rng(0)
    given = named_trees(rng, trees, "target", voter(rng, 4, each))
    case = single("TreeEnsembleRegressor", rows_of(rng, 1001), n_targets=4, **given)
    same_at_any_thread_count(case)
    expect(case, session(case[0], plain=True).run(case[1]), tolerance=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "tree 0 has a cycle"),
        ({"nodes_truenodeids": [7, 0, 0]}, "tree 0 has no node 7"),
        ({"nodes_nodeids": [0, 1, 1]}, "node 1 twice"),
        ({"nodes_featureids": [1, 0, 0]}, "reads 2 features"),
        ({"nodes_featureids": [-1, 0, 0]}, "reads feature -1"),
        ({"nodes_values": [0.0]}, "1 thresholds, but 3"),
        ({"nodes_modes": ["LEAF"]}, "nodes_modes has 1 values"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "mode 'BRANCH'"),
        ({"nodes_missing_value_tracks_true": [1]}, "has 1 values"),
        ({"target_ids": [0, 1]}, "target 1 is out of range"),
        ({"target_treeids": [0, 4]}, "tree 4 has no node 2"),
        ({"target_nodeids": [1]}, "has 1 values"),
        ({"target_weights": [1.0]}, "1 leaf weights, but 2"),
        ({"base_values": [1.0, 2.0]}, "base_values has 2 values"),
        ({"n_targets": 2**40}, "n_targets is"),
    ],
)
def test_bad_named_nodes_are_refused(change, message):
    given = STUMP | {"target_treeids": [0, 0], "target_nodeids": [1, 2], "target_ids": [0, 0]}
    given |= {"target_weights": [1.0, 2.0], "n_targets": 1}
    refused(single("TreeEnsembleRegressor", SIDES, **given | change), message)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_falsenodeids": [1, 2, 0], "nodes_falseleafs": [0] * 3}, "cycle"),
        ({"nodes_falsenodeids": [1, 3, 3]}, "node 3 is out of range"),
        ({"nodes_truenodeids": [0, 1, -1]}, "leaf -1 is out of range"),
        ({"nodes_trueleafs": [1]}, "nodes_trueleafs has 1 values"),
        ({"tree_roots": [3]}, "node 3 is out of range"),
        ({"nodes_modes": None}, "nodes_modes must be"),
        ({"nodes_modes": [0, 7, 0]}, "mode 7"),
        ({"nodes_modes": [6, 6, 0], "membership_values": [1, np.nan]}, "too few sets"),
        ({"membership_values": [1, np.nan]}, "too many sets"),
        ({"aggregate_function": 4}, "aggregate_function 4"),
        ({"post_transform": -1}, "post_transform -1"),
    ],
)
def test_bad_indexed_nodes_are_refused(change, message):
    refused(ensemble(SIDES, **chain(3, 1) | change), message)

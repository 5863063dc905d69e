"""The optimal tree against brute force, and against another solver's results."""

import json
from fractions import Fraction

import numpy as np
import polars as pl
import pytest

import gaintree as gt
from tests.learners.optimal.brute_force import find_optimum
from tests.tables import get_public_directory, load_public, make_random_table


def make_small_table(seed, n_rows, n_columns=3):
    """A few columns of random kinds, with labels that are part signal and part noise."""
    rng = np.random.default_rng(seed)
    X, y = make_random_table(seed, n_rows, n_classes=2 + seed % 3, missing_rate=0.15 * (seed % 2))
    noisy = np.where(rng.random(n_rows) < 0.4, rng.permutation(y), y)
    return X[:, rng.permutation(X.width)[:n_columns].tolist()], pl.Series("y", noisy, pl.String)


def count_errors_and_leaves(model, X, y, weights=None):
    wrong = model.predict(X) != y.to_numpy()
    errors = sum(w for w, is_wrong in zip(weights or [1] * len(y), wrong, strict=True) if is_wrong)
    leaves = model.get_n_leaves()
    return errors + model.leaf_penalty * leaves, leaves, model.tree_.feature[0]


@pytest.mark.parametrize(("depth", "n_rows"), [(0, 9), (1, 40), (2, 28), (3, 14), (4, 11)])
@pytest.mark.parametrize("seed", range(6))
def test_optimum_matches_brute_force(seed, depth, n_rows):
    X, y = make_small_table(seed + 10 * depth, n_rows)
    model = gt.OptimalTreeClassifier(max_depth=depth).fit(X, y)
    assert model.optimal_
    assert count_errors_and_leaves(model, X, y) == find_optimum(X, y, depth)


@pytest.mark.parametrize("seed", range(24))
def test_optimum_matches_brute_force_with_weights_and_limits(seed):
    depth = 2 + seed % 2
    X, y = make_small_table(seed // 2, 15 if depth == 3 else 24)
    rng = np.random.default_rng(seed)
    weights = rng.integers(1, 6, len(y)).tolist()
    penalty, share = rng.choice([0, 0, 1, 2.5]), rng.choice([0, 0.1, 0.2])
    model = gt.OptimalTreeClassifier(
        max_depth=depth, leaf_penalty=penalty, min_weight_fraction_leaf=share
    ).fit(X, y, weights)
    assert count_errors_and_leaves(model, X, y, weights) == find_optimum(
        X, y, depth, weights, penalty, share
    )


@pytest.mark.parametrize("seed", range(4))
def test_optimum_matches_brute_force_with_incommensurable_weights(seed):
    X, y = make_small_table(seed, 22)
    weights = [Fraction(w) for w in np.random.default_rng(seed).lognormal(0, 3, len(y))]
    model = gt.OptimalTreeClassifier(max_depth=2, leaf_penalty=0)
    model.fit(X, y, np.array(weights, float))
    assert count_errors_and_leaves(model, X, y, weights)[:2] == find_optimum(X, y, 2, weights)[:2]


@pytest.mark.parametrize("seed", range(3))
def test_high_cardinality_divisions_depend_on_depth(seed):
    rng = np.random.default_rng(seed)
    X = pl.DataFrame({"many": [f"c{i % 9}" for i in range(40)], "few": rng.integers(0, 3, 40)})
    y = pl.Series(rng.integers(0, 3, 40))
    stump = gt.OptimalTreeClassifier(max_depth=1).fit(X, y)
    assert count_errors_and_leaves(stump, X, y) == find_optimum(X, y, 1)
    deeper = gt.OptimalTreeClassifier(max_depth=2).fit(X, y)  # its greedy start may do better yet
    assert count_errors_and_leaves(deeper, X, y) <= find_optimum(X, y, 2)


@pytest.mark.parametrize("name", ["iris", "vehicle", "spambase"])
def test_optimum_matches_contree(name):
    X, y = load_public(name)
    for depth, known in json.loads((get_public_directory() / "optimal.json").read_text())[
        name
    ].items():
        model = gt.OptimalTreeClassifier(max_depth=int(depth), time_limit=None).fit(X, y)
        assert (model.optimal_, count_errors_and_leaves(model, X, y)[0]) == (True, known["errors"])


@pytest.mark.parametrize("scale", [0.1, 1 / 3, 1e-300, 1e290])
def test_ties_are_invariant_to_weight_scale(scale):
    X, y = make_small_table(5, 30, n_columns=6)
    weights = np.random.default_rng(0).choice([3, 4, 7], len(y))
    whole = gt.OptimalTreeClassifier().fit(X, y, weights).tree_
    scaled = gt.OptimalTreeClassifier().fit(X, y, weights * scale).tree_
    assert [node.split for node in scaled.walk()] == [node.split for node in whole.walk()]


def test_ties_go_to_first_column_and_lowest_threshold():
    x = np.arange(4)
    model = gt.OptimalTreeClassifier(max_depth=2).fit(np.c_[x, x], [0, 1, 1, 0])
    assert [(n.split.feature, n.split.threshold) for n in model.tree_.walk() if n.split] == [
        (0, 0.5),
        (0, 2.5),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_optimum_is_invariant_to_threads(seed):
    X, y = make_random_table(seed, 45, n_classes=3)
    one, many = (gt.OptimalTreeClassifier(n_jobs=n).fit(X, y) for n in (1, 5))
    assert one.optimal_
    assert many.to_text() == one.to_text()


@pytest.mark.parametrize("heavy", [2**10, 2**15, 2**28])
def test_optimum_matches_brute_force_at_every_lane_width(heavy):
    X, y = make_random_table(2, 24, n_classes=3)
    X, weights = X[:, [0, 2, 6]], [heavy + row for row in range(24)]
    model = gt.OptimalTreeClassifier(max_depth=2).fit(X, y, weights)
    assert count_errors_and_leaves(model, X, y, weights) == find_optimum(X, y, 2, weights)

"""Look-ahead against brute force, and on the problems that greedy growth misses."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import gaintree as gt
from gaintree.learners.registry import restore_learner
from gaintree.tree.predict import NodeRowIndex
from tests.learners.optimal.brute_force import list_divisions
from tests.learners.optimal.xor import make_xor
from tests.tables import make_random_table


def fit_lookahead_tree(X, y, **settings):
    kind = gt.TreeRegressor if np.asarray(y).dtype.kind == "f" else gt.TreeClassifier
    return kind(**{"lookahead": 2, "prune": "none"} | settings).fit(X, y)


def find_best_two_level_gain(X, y, criterion, min_rows):
    """The least impurity times rows after two levels, and after the first level of that tree."""
    targets = y.to_numpy()

    @cache
    def compute_cost(rows):
        values = targets[sorted(rows)]
        if criterion == "squared_error":
            return values.var() * len(rows)
        fractions = np.unique(values, return_counts=True)[1] / len(rows)
        return (
            len(rows) * fractions @ (1 - fractions if criterion == "gini" else -np.log2(fractions))
        )

    def list_partitions(rows):
        pairs = [(low, rows - low) for column in X for low in list_divisions(column, rows)]
        return [pair for pair in pairs if min(map(len, pair)) >= min_rows]

    def compute_cost_after_split(rows):
        return min(
            [
                compute_cost(rows),
                *(compute_cost(low) + compute_cost(high) for low, high in list_partitions(rows)),
            ]
        )

    return min(
        (
            round(compute_cost_after_split(low) + compute_cost_after_split(high), 9),
            compute_cost(low) + compute_cost(high),
        )
        for low, high in list_partitions(frozenset(range(len(y))))
    )


@pytest.mark.parametrize(
    ("criterion", "n_classes"), [("entropy", 2), ("entropy", 3), ("gini", 3), ("squared_error", 0)]
)
@pytest.mark.parametrize("seed", range(4))
def test_lookahead_matches_brute_force(seed, criterion, n_classes):
    X, y = make_random_table(seed, 26, n_classes)
    X, min_cost = X[:, [seed, 4 + seed % 2, 6]], 1 + seed % 2 * 2
    tree = fit_lookahead_tree(
        X, y, criterion=criterion, max_depth=2, min_samples_leaf=min_cost
    ).tree_
    costs = tree.impurity * tree.n_rows
    actual = costs[tree.is_leaf].sum(), costs[1:3].sum()
    assert actual == pytest.approx(find_best_two_level_gain(X, y, criterion, min_cost))


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("prune", ["none", "auto", "error_based", "reduced_error"])
def test_xor_among_noise_takes_four_leaves(binary, prune):
    model = gt.TreeClassifier(lookahead=2, prune=prune).fit(*make_xor(0, binary))
    assert model.get_n_leaves() == 4
    assert model.score(*make_xor(1, binary)) >= 0.99


@pytest.mark.parametrize(
    "settings",
    [
        {"criterion": "gini"},
        {"max_leaf_nodes": 4},
        {"min_impurity_decrease": 0.05},
        {"min_weight_fraction_leaf": 0.2},
    ],
)
def test_xor_is_found_under_other_settings(settings):
    X, y = make_xor(0, binary=False)
    model = fit_lookahead_tree(X, y, **settings)
    assert (model.get_n_leaves(), model.score(X, y)) == (4, 1)


def test_refinement_finds_exact_threshold():
    X = np.random.default_rng(0).random((30_000, 20))
    y = (X[:, 7] > 0.31) ^ (X[:, 15] > 0.5)
    model = fit_lookahead_tree(X, y)
    assert (model.get_n_leaves(), model.score(X, y)) == (4, 1)


@pytest.mark.parametrize("n_categories", [2, 6, 20])
@pytest.mark.parametrize(
    ("kind", "settings"), [(bool, {}), (float, {}), (str, {"criterion": "gain_ratio"})]
)
def test_lookahead_finds_categorical_split_with_zero_gain(n_categories, kind, settings):
    a, b, noise = np.indices((n_categories, n_categories, 3)).reshape(3, -1)
    X = pl.DataFrame({"noise": noise, "a": a.astype(str), "b": b.astype(str)})
    model = fit_lookahead_tree(X, ((a + b) % 2).astype(kind), **settings)
    assert (model.get_n_leaves(), model.tree_.features_used) == (4, (1, 2))


def test_lookahead_finds_xor_with_missingness():
    X, _ = make_xor(0, binary=False)
    X[::2, 3] = np.nan
    y = np.isnan(X[:, 3]) ^ (X[:, 5] > 0)
    model = fit_lookahead_tree(X, y)
    assert (model.get_n_leaves(), model.score(X, y)) == (4, 1)


@pytest.mark.parametrize("limit", [{"max_depth": 1}, {"max_leaf_nodes": 2}])
def test_lookahead_is_greedy_when_one_split_remains(limit):
    X, y = make_xor(0, binary=False)
    assert (
        fit_lookahead_tree(X, y, **limit).to_text()
        == fit_lookahead_tree(X, y, lookahead=1, **limit).to_text()
    )


def test_integer_weights_match_repeated_rows():
    X, y = make_random_table(0, 60, n_classes=3)
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    weighted = gt.TreeClassifier(lookahead=2, prune="none").fit(X, y, weights).tree_
    repeats = np.repeat(np.arange(len(y)), weights)
    repeated = fit_lookahead_tree(X[repeats], y[repeats]).tree_
    assert [node.split for node in weighted.walk()] == [node.split for node in repeated.walk()]


def test_threads_never_change_the_tree():
    X, y = make_random_table(0, 1500, n_classes=3)
    one, many = (fit_lookahead_tree(X, y, max_depth=4, n_jobs=n).to_text() for n in (1, 4))
    assert many == one


@pytest.mark.parametrize(("n_classes", "n_rows"), [(2, 70), (3, 900), (0, 70)])
def test_candidates_winner_matches_fitted_split(n_classes, n_rows):
    X, y = make_random_table(1, n_rows, n_classes)
    model = fit_lookahead_tree(X, y, max_depth=4)
    learner = restore_learner(model._model)
    table = learner.build_table(X, y)
    arrivals = NodeRowIndex(model.tree_, table)
    for node in model.tree_.walk():
        if node.split:
            contest = learner.find_candidates(table, node, *arrivals.find_rows(node.id))
            winner = next(c for c in contest.candidates if c.split.feature == contest.winner)
            assert winner.split == node.split
            assert winner.score == pytest.approx(max(c.score for c in contest.candidates))


@parametrize_with_checks([gt.TreeClassifier(lookahead=2, prune="none", max_depth=6)])
def test_estimator_checks(estimator, check):
    check(estimator)

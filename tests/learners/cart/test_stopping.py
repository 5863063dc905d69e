import numpy as np
import pytest
from sklearn.datasets import make_classification, make_regression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import gaintree as gt
from gaintree.tree import Stop
from tests.tables import make_random_table


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize(
    "rule",
    [
        {"max_depth": 3},
        {"max_leaf_nodes": 9},
        {"min_samples_split": 200},
        {"min_samples_split": 0.2},
        {"min_samples_leaf": 60},
        {"min_samples_leaf": 0.05},
        {"min_weight_fraction_leaf": 0.07},
        {"min_impurity_decrease": 0.01},
    ],
    ids=str,
)
def test_stopping_rules_match_sklearn(rule, regression):
    if regression:
        X, y = make_regression(1500, 4, noise=20, random_state=1)
        y, actual, expected = y / 100, gt.TreeRegressor, DecisionTreeRegressor(**rule)
    else:
        X, y = make_classification(1500, 4, n_redundant=0, flip_y=0.3, random_state=1)
        actual, expected = gt.TreeClassifier, DecisionTreeClassifier(criterion="entropy", **rule)
    X, w = X.round(4), np.random.default_rng(0).uniform(0.5, 20, 1500)
    leaves = actual(prune="none", **rule).fit(X, y, w).apply(X)
    pairs = set(zip(leaves, expected.fit(X, y, w).apply(X), strict=True))
    assert len(pairs) == len(set(leaves)) == expected.get_n_leaves() > 2


def test_min_impurity_stops_exactly_the_nodes_at_or_below_it():
    for kind, n_classes in ((gt.TreeClassifier, 3), (gt.TreeRegressor, 0)):
        tree = kind(prune="none", min_impurity=0.7).fit(*make_random_table(0, 400, n_classes)).tree_
        assert (tree.stop == Stop.MIN_IMPURITY).any()
        assert ((tree.impurity <= 0.7) == tree.is_leaf).all()


def test_max_purity_stops_exactly_the_nodes_that_reach_it():
    tree = gt.TreeClassifier(prune="none", max_purity=0.8).fit(*make_random_table(0, 400)).tree_
    assert (tree.stop == Stop.MAX_PURITY).any()
    assert ((tree.value.max(axis=1) >= 0.8) == tree.is_leaf).all()


@pytest.mark.parametrize("weights", [None, np.arange(600) % 3 + 1])
@pytest.mark.parametrize("class_weight", ["balanced", {0: 5.0, 1: 0.5}])
def test_class_weights_match_sklearn_and_keep_row_counts(class_weight, weights):
    X, y = make_classification(600, 5, weights=[0.15], flip_y=0.2, random_state=0)
    settings = {"criterion": "entropy", "max_depth": 2, "class_weight": class_weight}
    actual = gt.TreeClassifier(prune="none", **settings).fit(X, y, weights)
    expected = DecisionTreeClassifier(**settings).fit(X, y, weights)
    np.testing.assert_allclose(actual.predict_proba(X), expected.predict_proba(X))
    assert actual.tree_.rows[0].tolist() == np.bincount(y).tolist()


@pytest.mark.parametrize("y", [[0, 1, 2, 2], list("abcc")])
def test_class_weight_accepts_zero_weight_class(y):
    model = gt.TreeClassifier(prune="none", class_weight={y[0]: 5})
    assert model.fit(np.eye(4), y, [0, 1, 1, 1]).classes_.tolist() == y[1:3]


def test_deep_tree_fits_prints_saves_and_loads(tmp_path):
    X, y = np.arange(2001.0)[:, None], np.arange(2001) % 2
    model = gt.TreeClassifier(prune="none").fit(X, y)
    assert model.get_depth() == 2000
    model.save(tmp_path / "deep.json")
    loaded = gt.load(tmp_path / "deep.json")
    assert (loaded.predict(X) == y).all()
    assert loaded.to_text() == model.to_text()
    assert model.to_text().count("[leaf") == 2001
    assert max(map(len, model.to_text().splitlines())) < 200

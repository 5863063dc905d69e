"""SHAP values against their definition, and against the `shap` package."""

from itertools import combinations
from math import comb

import numpy as np
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError

import gaintree as gt
from gaintree.explain import shapley
from gaintree.tree.conditions import format_condition
from tests.explain.models import KINDS, fit_named_model, make_staircase
from tests.explain.reader import evaluate_test
from tests.tables import make_random_table


def predict_outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def compute_coalition_value(node, row, coalition):
    """Return the prediction given the columns in `coalition`, averaged over the others."""
    if node.is_leaf:
        return node.tree.value[node.id]
    name = node.tree.schema.names[node.split.feature]
    if name in coalition and not (node.tree.blends and row[name] is None):
        (child,) = [
            child for test, child in node.branches if evaluate_test(format_condition(test), row)
        ]
        return compute_coalition_value(child, row, coalition)
    weights = [node.tree.weight[child.id] for child in node.children]
    return np.average(
        [compute_coalition_value(child, row, coalition) for child in node.children], 0, weights
    )


def compute_reference_values(tree, row):
    names, n = list(row), len(row)
    games = {
        frozenset(coalition): compute_coalition_value(tree[0], row, coalition)
        for size in range(n + 1)
        for coalition in combinations(names, size)
    }
    return [
        sum(
            (games[S | {name}] - games[S]) / (n * comb(n - 1, len(S)))
            for S in games
            if name not in S
        )
        for name in names
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_shap_values_match_brute_force(kind):
    estimator, parameters, n_classes = KINDS[kind]
    columns = ["float", "large", "text", "flag"]
    X, y = make_random_table(3, n_rows=80, n_classes=n_classes)
    smaller = {} if kind in ("optimal", "auto") else {"prune": "none", "max_depth": 5}
    model = getattr(gt, estimator)(**parameters | smaller).fit(X[columns], y)
    X = make_random_table(4, n_rows=6, missing_rate=0.3)[0][columns]
    assert len(model.tree_.features_used) > 1
    for row, values in zip(X.rows(named=True), model.shap_values(X), strict=True):
        assert values.ravel() == pytest.approx(
            np.ravel(compute_reference_values(model.tree_, row)), abs=1e-12
        )
        assert model.expected_value_ == pytest.approx(
            compute_coalition_value(model.tree_[0], row, ()).squeeze()
        )


@pytest.mark.parametrize("kind", KINDS)
def test_shap_values_sum_to_prediction(kind):
    model, X, _ = fit_named_model(kind)
    X = pl.concat([X, X.with_columns(text=pl.lit("new")), X.clear(1)])
    total = model.shap_values(X).sum(axis=1) + model.expected_value_
    assert total == pytest.approx(predict_outputs(model, X), abs=1e-12)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_shap_values_match_shap_package(n_classes):
    import shap

    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 7)).round(1)
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=300)
    estimator = gt.TreeClassifier if n_classes else gt.TreeRegressor
    model = estimator(prune="none").fit(X, np.digitize(y, [-1, 1]) if n_classes else y)
    tree, X = model.tree_, rng.normal(size=(40, 7))
    left = np.where(tree.is_leaf, -1, tree.first_child)
    arrays = {
        "children_left": left,
        "children_right": np.where(tree.is_leaf, -1, left + 1),
        "children_default": left,
        "features": tree.feature,
        "thresholds": tree.threshold,
        "values": tree.value.copy(),
        "node_sample_weight": tree.weight,
    }
    expected = shap.TreeExplainer({"trees": [arrays]}, feature_perturbation="tree_path_dependent")
    assert model.shap_values(X) == pytest.approx(expected.shap_values(X), abs=1e-9)
    assert model.expected_value_ == pytest.approx(expected.expected_value.squeeze())


def test_shap_values_of_deep_tree_on_one_column():
    model, X, _ = make_staircase()
    assert model.shap_values(X)[:, 0] == pytest.approx(model.predict_proba(X) - 0.5, abs=1e-12)


def test_shap_values_keep_precision_on_long_path():
    X = np.eye(400)[:, :200]
    model = gt.TreeClassifier(prune="none").fit(X, X.any(axis=1))
    assert model.get_depth() == 200
    values = model.shap_values(X[[0, 199, 399]])
    assert values.sum(axis=1) + 0.5 == pytest.approx(
        model.predict_proba(X[[0, 199, 399]]), abs=1e-12
    )
    assert (values[2, :, 1] < 0).all()


def test_shap_values_independent_of_batching(monkeypatch):
    model, X, _ = fit_named_model("c45")
    unbatched = model.shap_values(X)
    monkeypatch.setattr(shapley, "MAX_BLOCK_ROWS", 7)
    assert np.array_equal(model.shap_values(X), unbatched)
    monkeypatch.setattr(shapley, "STEPS_PER_CALL", 50)  # reorders the sum over the points
    np.testing.assert_allclose(model.shap_values(X), unbatched, rtol=0, atol=1e-15)


def test_shap_values_with_single_leaf_no_rows_or_unfitted():
    model = gt.TreeRegressor(prune="none").fit([[1.0], [1.0]], [1.0, 2.0])
    assert (model.shap_values([[5.0]]).tolist(), model.expected_value_) == ([[0]], 1.5)
    assert model.shap_values(np.empty((0, 1))).shape == (0, 1)
    with pytest.raises(NotFittedError):
        gt.TreeRegressor().shap_values([[1.0]])

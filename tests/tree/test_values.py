"""Smoothed probabilities and means."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import gaintree as gt
from tests.cli.running import run
from tests.tables import get_bundled_path, load_bundled, make_random_table


def test_smooth_values_averages_with_parent():
    X, y = [[0]] * 2 + [[1]] * 6, [0] * 2 + [1] * 6
    classifier = gt.TreeClassifier(prune="none", smoothing=2).fit(X, y)
    assert classifier.predict_proba([[0], [1]])[:, 1] == pytest.approx([1.5 / 4, 7.5 / 8])
    assert "0 (38% class 1, 0 of 2)" in classifier.to_text()
    regressor = gt.TreeRegressor(prune="none", smoothing=2).fit(X, y)
    assert regressor.predict([[0], [1]]) == pytest.approx([1.5 / 4, 7.5 / 8])
    assert "0.375 (mean 0.000, sd 0.000, 2 rows)" in regressor.to_text()


def test_default_probabilities_are_positive_and_match_label():
    X, y = load_bundled("penguins")
    model = gt.TreeClassifier().fit(X, y)
    assert model.predict_proba(X).min() > 0
    assert (
        "100%"
        not in model.to_text()
        + run("fit", get_bundled_path("penguins"), "-t", "species", "--cv", 0).out
    )
    shown = dict(model.rules()["leaf", "prediction"].rows())
    assert [shown[leaf] for leaf in model.apply(X)] == model.predict(X).tolist()


@pytest.mark.parametrize("settings", [{"prune": "none"}, {"ccp_alpha": 0.01}, {"smoothing": 0}])
def test_textbook_trees_predict_observed_rates(settings):
    tree = gt.TreeClassifier(**settings).fit(*load_bundled("penguins")).tree_
    assert tree.value == pytest.approx(tree.rows / tree.n_rows[:, None])


@pytest.mark.parametrize("n_classes", [0, 3])
def test_smoothing_ignores_weight_scale(n_classes):
    X, y = make_random_table(0, 300, n_classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, 300)
    estimator = gt.TreeClassifier if n_classes else gt.TreeRegressor
    one, other = (estimator().fit(X, y, weights * scale).tree_ for scale in (2.0**-30, 2.0**30))
    assert one.n_leaves > 1
    assert one.value == pytest.approx(other.value)


def test_requested_stump_survives_pruning_in_boosting():
    X, y = make_classification(2400, 8, n_informative=5, flip_y=0.2, random_state=0)
    actual, reference = (
        AdaBoostClassifier(stump(max_depth=1), n_estimators=40, random_state=0).fit(
            X[:800], y[:800]
        )
        for stump in (gt.TreeClassifier, DecisionTreeClassifier)
    )
    assert len(actual.estimators_) == 40
    areas = [
        roc_auc_score(y[800:], booster.decision_function(X[800:]))
        for booster in (actual, reference)
    ]
    assert areas[0] > areas[1] - 0.01

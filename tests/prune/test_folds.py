import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, PredefinedSplit, TimeSeriesSplit

import gaintree as gt
from gaintree.errors import SettingError
from gaintree.prune.folds import make_folds, make_holdout
from gaintree.table import make_table
from tests.tables import make_random_table


def make_target_table(y, weights=None):
    return make_table(np.arange(len(y), dtype=float)[:, None], y, weights)


def make_target_folds(y, cv, weights=None, seed=0):
    folds = make_folds(make_target_table(y, weights), cv, np.random.default_rng(seed))[0]
    return [(train.tolist(), test.tolist()) for train, test in folds]


def test_make_folds_stratifies_classes():
    y = np.repeat([0, 1, 2, 3], [83, 11, 3, 1])
    folds = make_target_folds(y, 5)
    assert sorted(row for _, test in folds for row in test) == list(range(98))
    assert all(sorted(train + test) == list(range(98)) for train, test in folds)
    counts = np.array([np.bincount(y[test], minlength=4) for _, test in folds])
    assert np.ptp(counts, axis=0).max() == 1
    assert folds == make_target_folds(y, 5) != make_target_folds(y, 5, seed=1)


@pytest.mark.parametrize(("n_rows", "n_folds"), [(1, 0), (2, 2), (3, 3), (9, 5)])
def test_make_folds_reduces_count_for_tiny_table(n_rows, n_folds):
    assert len(make_target_folds(np.arange(n_rows) % 2, 5)) == n_folds


@pytest.mark.parametrize("fraction", [1e-9, 0.1, 1 / 3, 0.999])
def test_make_holdout_is_stratified_and_non_empty(fraction):
    y = np.repeat([0, 1], [270, 30])
    train, test = make_holdout(make_target_table(y), fraction, np.random.default_rng(0))
    assert len(test) == np.clip(round(300 * fraction), 1, 299) == 300 - len(train)
    assert abs(y[test].sum() - 30 * fraction) <= 1


def test_make_folds_indexes_original_rows():
    y, weights = [0, 1, 0, 1, 0, 1], [1, 0, 1, 1, 1, 1]
    expected = [([2, 3, 4], [0, 1]), ([0, 1], [2, 3, 4])]
    first = np.arange(6) < 3
    assert make_target_folds(y, PredefinedSplit([0, 0, 0, 1, 1, 1]), weights) == expected
    assert make_target_folds(y, [([5, 4, 3], [0, 1, 2]), (first, ~first)], weights) == expected
    assert all(
        max(train) < min(test) for train, test in make_target_folds(y, TimeSeriesSplit(3), weights)
    )


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (GroupKFold(2), "groups"),
        ([], "no fold"),
        ([([0, 1], [])], "no fold"),
        ([0, 1, 0, 1], "not a pair"),
        ([([0, 1], [4])], "0 to 3"),
        ([([-1], [2])], "0 to 3"),
        ([([0.5], [2])], "0 to 3"),
    ],
)
def test_make_folds_raises_on_invalid_cv(cv, message):
    with pytest.raises(SettingError, match=message):
        make_target_folds([0, 1, 0, 1], cv)


@pytest.mark.parametrize(("fraction", "n_folds"), [(0.5, 1), (0.2, 3), (0.02, 5)])
def test_auto_pruning_limits_folds_on_large_table(monkeypatch, fraction, n_folds):
    monkeypatch.setattr("gaintree.prune.folds.SUFFICIENT_TEST_ROWS", 100)
    X = np.random.default_rng(0).normal(size=(1000, 2))
    y = X.sum(axis=1).argsort().argsort() < fraction * 1000
    model = gt.TreeClassifier().fit(X, y)
    assert model._model.folds.count == n_folds
    assert model.pruning_curve_["validation_error"].max() > 0
    assert gt.TreeClassifier(prune="cost_complexity").fit(X, y)._model.folds.count == 5


@pytest.mark.parametrize("settings", [{}, {"max_depth": 4}, {"max_features": 2}], ids=str)
@pytest.mark.parametrize("estimator", [gt.TreeClassifier, gt.TreeRegressor])
def test_concurrent_folds_give_same_model(monkeypatch, estimator, settings):
    monkeypatch.setattr("gaintree.learners.cart.learner.CELLS_PER_JOB", 1)
    X, y = make_random_table(0, 3000, 2 if estimator is gt.TreeClassifier else 0)
    alone, together = (estimator(n_jobs=n, **settings).fit(X, y) for n in (1, 4))
    assert together.to_text() == alone.to_text()
    assert together.pruning_curve_.equals(alone.pruning_curve_)

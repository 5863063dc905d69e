import numpy as np
import pytest
from sklearn.model_selection import KFold, cross_val_predict

import gaintree as gt
from gaintree.prune.folds import make_holdout
from gaintree.table import make_table
from gaintree.tree.edit import collapse_nodes
from tests.tables import load_bundled, make_random_table


@pytest.mark.parametrize("regression", [False, True])
def test_pruning_curve_equals_refit_at_each_alpha(regression):
    X, y = make_random_table(1, 90, 0 if regression else 3)
    X, y = X.to_pandas(), y.to_numpy()
    kind, folds = gt.TreeRegressor if regression else gt.TreeClassifier, KFold(3)
    model = kind(prune="cost_complexity", cv=folds, max_depth=4).fit(X, y)
    curve = model.pruning_curve_
    assert curve.filter("chosen")["leaves"].to_list() == [model.get_n_leaves()]
    best = pytest.approx(curve["validation_score"].max())
    assert curve.filter("chosen")["validation_score"][0] == best
    for size in range(1, len(curve) - 1, 2):
        row = curve.row(size, named=True)
        refit = kind(ccp_alpha=row["alpha"], max_depth=4).fit(X, y)
        assert refit.get_n_leaves() == row["leaves"]
        assert refit.score(X, y) == pytest.approx(row["training_score"])
        refit.set_params(ccp_alpha=(row["alpha"] * curve["alpha"][size - 1]) ** 0.5)
        guess = cross_val_predict(refit, X, y, cv=folds)
        score = 1 - np.mean((guess - y) ** 2) / y.var() if regression else np.mean(guess == y)
        assert score == pytest.approx(row["validation_score"])


@pytest.mark.parametrize("name", ["weather", "weather-numeric"])
def test_auto_pruning_keeps_tree_of_tiny_table(name):
    X, y = load_bundled(name)
    assert gt.TreeClassifier().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("seed", range(3))
def test_auto_pruning_keeps_leaves_differing_in_risk(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((5000, 6))
    y = rng.random(5000) < np.where(X[:, 0] > 0.8, 0.17, 0.02)
    model = gt.TreeClassifier().fit(X, y)
    risk = model.predict_proba(X)[:, 1]
    assert 2 <= model.get_n_leaves() <= 8
    assert risk[X[:, 0] > 0.8].mean() > 5 * risk[X[:, 0] <= 0.8].mean()


def test_auto_pruning_prefers_weak_signals_to_noise():
    explained = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.random((6000, 8))
        risk = 0.02 + 0.12 * (X[:, 0] > 0.8) + 0.08 * (X[:, 1] > 0.75)
        risk += 0.15 * (X[:, 2:4] > 0.7).all(axis=1)
        model = gt.TreeClassifier().fit(X[:3000], rng.random(3000) < risk[:3000])
        errors = model.predict_proba(X[3000:])[:, 1] - risk[3000:]
        explained.append(1 - np.mean(errors**2) / risk.var())
    assert np.mean(explained) > 0.55


@pytest.mark.parametrize("kind", [gt.TreeClassifier, gt.TreeRegressor])
def test_auto_pruning_removes_noise(kind):
    rng = np.random.default_rng(0)
    assert kind().fit(rng.random((1000, 5)), rng.integers(0, 2, 1000)).get_n_leaves() <= 2


@pytest.mark.parametrize("scale", [2.0**-700, 2.0**700])
def test_tree_size_ignores_target_and_weight_units(scale):
    X = np.random.default_rng(0).normal(size=(200, 3))
    X, y = X[:, :2], X.sum(axis=1)
    leaves = gt.TreeRegressor().fit(X, y).apply(X)
    assert np.array_equal(gt.TreeRegressor().fit(X, y * scale).apply(X), leaves)
    assert np.array_equal(gt.TreeRegressor().fit(X, y, np.full(200, scale)).apply(X), leaves)


@pytest.mark.parametrize("prune", ["auto", "cost_complexity", "reduced_error"])
@pytest.mark.parametrize("y", [[1], [1, 1], [0, 1], [0, 1, 2], [1] * 40, [0] * 39 + [1]])
def test_pruning_fits_degenerate_tables(prune, y):
    X = np.arange(len(y), dtype=float)[:, None]
    for kind in (gt.TreeClassifier, gt.TreeRegressor):
        assert np.isfinite(kind(prune=prune).fit(X, y).predict(X)).all()


@pytest.mark.parametrize("kind", [gt.TreeClassifier, gt.ID3Classifier])
def test_reduced_error_keeps_splits_that_help_on_holdout(kind):
    X, y = make_random_table(3, 400, 3)
    train, test = make_holdout(make_table(X, y), 1 / 3, np.random.default_rng(0))
    full = kind(prune="none").fit(X[train], y[train])
    tree = full.tree_
    is_right = y[test].to_numpy()[:, None] == full.classes_[tree.label]
    as_leaf = (full.decision_path(X[test]).toarray() * is_right).sum(axis=0)
    below = np.zeros(tree.n_nodes)
    for node in range(tree.n_nodes - 1, 0, -1):
        below[tree.parent[node]] += max(below[node], as_leaf[node])
    pruned = kind(prune="reduced_error").fit(X, y).tree_
    assert 1 < pruned.n_leaves < tree.n_leaves
    assert np.array_equal(pruned.rows, collapse_nodes(tree, as_leaf >= below).rows)

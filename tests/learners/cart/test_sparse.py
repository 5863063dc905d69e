"""A sparse table gives the tree of the same table written out, in far less memory."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import gaintree as gt


@pytest.fixture(autouse=True)
def keep_small_tables_sparse(monkeypatch):
    monkeypatch.setattr("gaintree.table.sparse.SMALL_CELLS", 0)
    monkeypatch.setattr("gaintree.table.sparse.CELLS_PER_NONZERO", 0)


def make_table(seed, gaps=False):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150, 12)).round(seed % 2) * (rng.random((150, 12)) < rng.random(12) ** 2)
    X[:, 3], X[:, 4], X[:, 5] = 0, rng.integers(-2, 0, 150), abs(X[:, 5])
    signal = X @ rng.normal(size=12) + rng.normal(size=150)
    if gaps:
        X[:, :2][rng.random((150, 2)) < 0.1] = np.nan
    return X, signal


@pytest.mark.parametrize(
    ("estimator_class", "settings"),
    [
        (gt.TreeClassifier, {"prune": "none"}),
        (gt.TreeClassifier, {}),
        (gt.TreeClassifier, {"prune": "none", "criterion": "gini", "max_leaf_nodes": 9}),
        (gt.TreeClassifier, {"prune": "none", "max_features": 2, "splitter": "random"}),
        (gt.TreeClassifier, {"prune": "none", "monotonic_cst": [1, -1, 0] * 4}),
        (gt.TreeClassifier, {"prune": "none", "criterion": "gain_ratio"}),
        (gt.TreeClassifier, {"criterion": "gain_ratio", "monotonic_cst": [1, -1, 0] * 4}),
        (gt.TreeClassifier, {"criterion": "gain_ratio", "max_features": 4, "splitter": "random"}),
        (gt.TreeRegressor, {"criterion": "absolute_error"}),
        (gt.TreeRegressor, {"prune": "none", "min_samples_leaf": 4}),
        (gt.TreeRegressor, {"prune": "none", "criterion": "poisson"}),
        (gt.TreeRegressor, {"prune": "none", "criterion": "absolute_error"}),
    ],
)
def test_sparse_tree_matches_dense_tree(estimator_class, settings):
    for seed, sparse_class in enumerate(
        [sparse.csr_array, sparse.csc_matrix, sparse.coo_array] * 2
    ):
        X, signal = make_table(seed, gaps=seed > 3)
        y = (
            signal > np.median(signal)
            if estimator_class is gt.TreeClassifier
            else abs(signal).round()
        )
        dense, model = (
            estimator_class(**settings).fit(X, y),
            estimator_class(**settings).fit(sparse_class(X), y),
        )
        np.testing.assert_array_equal(model.tree_.feature, dense.tree_.feature)
        np.testing.assert_array_equal(model.tree_.threshold, dense.tree_.threshold)
        np.testing.assert_allclose(model.tree_.value, dense.tree_.value, atol=1e-12)
        np.testing.assert_array_equal(model.apply(sparse_class(X)), dense.apply(X))


def test_explicit_zeros_and_duplicates_follow_scipy():
    cells = [1.0, -1.0, 0.0, 2.0, 3.0], [0, 0, 1, 2, 2], [0, 5]
    X = sparse.csc_matrix(cells, shape=(4, 1))
    model = gt.TreeClassifier(prune="none").fit(X, [0, 0, 1, 0])
    assert model.tree_.threshold[0] == 2.5
    assert X.data.tolist() == cells[0]


def test_sparse_fit_memory_is_proportional_to_nonzeros():
    rng = np.random.default_rng(0)
    coordinates = rng.integers(0, 20_000, 60_000), rng.integers(0, 5_000, 60_000)
    X = sparse.csr_array((rng.random(60_000), coordinates))
    y, model = X[:, :3].sum(axis=1) > 0, gt.TreeClassifier(prune="none")
    model.fit(X[:100], np.arange(100) % 2).predict(X[:100])  # loads the kernels
    tracemalloc.start()
    predictions = model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (predictions == y).all()
    assert peak < 20e6  # the dense table would take 800e6


def test_explanations_accept_sparse_input(tmp_path):
    X, signal = make_table(1)
    y, rows = signal > 0, sparse.csr_array(X)
    model = gt.TreeClassifier(max_depth=2, prune="none").fit(rows, y)
    assert model.working(rows, y).to_text() == model.working(X, y).to_text()
    np.testing.assert_allclose(model.shap_values(rows), model.shap_values(X))
    model.report(rows, y, tmp_path / "report.html")


@pytest.mark.parametrize("model", [gt.C45Classifier(), gt.TreeClassifier(lookahead=2)])
def test_dense_only_settings_raise_on_sparse_input(model):
    with pytest.raises(gt.GaintreeError, match="toarray"):
        model.fit(sparse.eye_array(4), [0, 1, 0, 1])

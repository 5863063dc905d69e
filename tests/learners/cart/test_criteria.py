"""Poisson deviance, absolute error and monotonic constraints, in the search for a split."""

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeRegressor

import gaintree as gt
from tests.learners.cart.test_exactness import (
    assert_splits_match_brute_force,
    make_unpruned_estimator,
)
from tests.learners.cart.test_histograms import assert_trees_equal
from tests.tables import make_random_table

LIMITS = [{}, {"min_samples_leaf": 4}, {}, {"min_weight_fraction_leaf": 0.113}]


def make_table(criterion, seed, n_rows=45):
    rng = np.random.default_rng(seed)
    X, y = make_random_table(seed, n_rows, 0, missing_rate=0.15 * (seed % 3))
    y = y.to_numpy()
    if criterion == "poisson":
        y = rng.poisson(np.exp((y - y.mean()) / 2) * [1, 0.3, 20][seed % 3])
    elif criterion == "absolute_error":
        X = X.drop("text")  # the order of the medians need not hold the best subset
        y = y.round(seed % 2 * 3)
    elif criterion != "squared_error":
        y = (y > np.median(y)).astype(int)
    w = [np.ones(n_rows), rng.lognormal(0, 1.5, n_rows), rng.integers(1, 4, n_rows) * 1.0]
    return X.with_columns(pl.col("flag").fill_null(False)), y, w[seed // 2 % 3]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("criterion", ["poisson", "absolute_error"])
def test_splits_match_brute_force(criterion, seed):
    X, y, w = make_table(criterion, seed)
    assert_splits_match_brute_force(
        make_unpruned_estimator(criterion, **LIMITS[seed % 4]).fit(X, y, w), X, y, w
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "criterion", ["entropy", "gini", "gain_ratio", "squared_error", "poisson", "absolute_error"]
)
def test_monotonic_splits_match_brute_force(criterion, seed):
    X, y, w = make_table(criterion, seed)
    directions = dict(
        zip(X.columns[:6], np.resize([1, -1, -1, 1, 0][seed % 3 :], 6).tolist(), strict=True)
    )
    assert_splits_match_brute_force(
        make_unpruned_estimator(criterion, monotonic_cst=directions).fit(X, y, w), X, y, w
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("directions", [None, {"float": -1, "single": 1, "integer": 1}])
@pytest.mark.parametrize("criterion", ["entropy", "squared_error", "poisson"])
def test_histogram_splitter_matches_sorted_splitter(
    fit_with_histograms, criterion, directions, seed
):
    X, y, w = make_table(criterion, seed, 1200)
    settings = {"monotonic_cst": directions, "max_depth": 7}
    settings["split_selection"] = "adjusted" if seed % 2 else "gain"
    model = fit_with_histograms(
        make_unpruned_estimator(criterion, **settings), X, y, w, n_bins=30, min_histogram_rows=40
    )
    assert_trees_equal(
        model.tree_, make_unpruned_estimator(criterion, **settings).fit(X, y, w).tree_
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("criterion", "n_rows"), [("poisson", 70_000), ("absolute_error", 40_000)])
def test_large_node_splits_match_sklearn(criterion, n_rows, weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4)).round(4).astype(np.float32)
    rate = np.exp(X[:, 0] / 2 + X[:, 1] * X[:, 2] / 4)
    y = rng.poisson(rate) if criterion == "poisson" else rate + rng.laplace(size=n_rows)
    w = rng.uniform(0.1, 3, n_rows) if weighted else None
    settings = {"criterion": criterion, "max_depth": 3, "min_samples_leaf": 50}
    frame = pl.DataFrame(X).with_columns(flag=True)  # so that the other tests' kernels serve
    expected = DecisionTreeRegressor(**settings).fit(X, y, w)
    actual = make_unpruned_estimator(**settings).fit(frame, y, w)
    assert (
        len(set(zip(actual.apply(frame), expected.apply(X), strict=True)))
        == actual.get_n_leaves()
        == 8
    )
    np.testing.assert_allclose(actual.predict(frame), expected.predict(X), atol=1e-9)


def test_absolute_error_orders_categories_by_median():
    codes = np.arange(400) % 4
    y = np.array([0.0, 10, 1, 11])[codes]
    y[:20:4] = 1e6  # outliers, in a category whose median is low
    model = make_unpruned_estimator("absolute_error", max_depth=1).fit(
        pl.DataFrame({"c": codes.astype(str)}), y
    )
    assert model.tree_[0].split.routes == {0: 0, 1: 1, 2: 0, 3: 1}


def test_unpruned_poisson_tree_has_no_eventless_leaf():
    codes = np.arange(3000) % 3
    X, y = pl.DataFrame({"c": codes.astype(str)}), np.random.default_rng(0).poisson(codes * 2.0)
    tree = make_unpruned_estimator("poisson", split_selection="adjusted").fit(X, y).tree_
    assert tree.n_leaves == 2
    assert tree.mean.min() > 0


@pytest.mark.parametrize("criterion", ["poisson", "absolute_error"])
def test_adjusted_gain_prefers_a_weak_real_column_to_many_categories_of_noise(criterion):
    rng = np.random.default_rng(0)
    real = rng.integers(0, 2, 3000)
    X = pl.DataFrame({"noise": rng.integers(0, 300, 3000).astype(str), "real": real})
    y = rng.poisson(2 + real / 2) if criterion == "poisson" else rng.normal(real / 3)
    for selection, feature in ("gain", 0), ("adjusted", 1):
        model = make_unpruned_estimator(criterion, max_depth=1, split_selection=selection).fit(X, y)
        assert model.tree_.feature[0] == feature


@pytest.mark.parametrize("criterion", ["poisson", "absolute_error"])
def test_impurity_limits_use_criterion_units(criterion):
    X, y, _ = make_table(criterion, 2, 200)
    y = y * 1000.0
    stump = make_unpruned_estimator(criterion, max_depth=1).fit(X, y).tree_
    gain = stump.impurity[0] - stump.impurity[1:] @ stump.weight[1:] / 200
    for name, limit in ("min_impurity_decrease", gain), ("min_impurity", stump.impurity[0]):
        trees = [
            make_unpruned_estimator(criterion, max_depth=1, **{name: limit * f}).fit(X, y)
            for f in (0.999, 1.001)
        ]
        assert [tree.get_n_leaves() for tree in trees] == [2, 1]


@pytest.mark.parametrize(
    "settings", [{"criterion": "poisson"}, {"criterion": "absolute_error"}, {"monotonic_cst": [1]}]
)
def test_lookahead_raises_on_unsupported_settings(settings):
    with pytest.raises(gt.GaintreeError, match=rf"{next(iter(settings))}.*lookahead"):
        gt.TreeRegressor(lookahead=2, **settings).fit([[1], [2]], [1, 2])


@pytest.mark.parametrize("exposure", [None, [1, 2, 1, 1]])
def test_poisson_raises_on_negative_count(exposure):
    with pytest.raises(gt.GaintreeError, match="negative in row 2"):
        make_unpruned_estimator("poisson").fit(
            [[1], [2], [3], [4]], [0, 1, -1, 2], [0, 1, 1, 1], exposure=exposure
        )


def test_saved_poisson_model_predicts_rates_per_exposure(tmp_path):
    X = pl.DataFrame({"young": [True, True, False, False]})
    model = make_unpruned_estimator("poisson").fit(X, [3, 1, 0, 2], exposure=[1, 1, 4, 4])
    model.save(tmp_path / "model.json")
    assert gt.load(tmp_path / "model.json").predict(X) == pytest.approx([2, 2, 0.25, 0.25])


def test_absolute_error_explanation_shows_medians():
    X, y = pl.DataFrame({"a": [True] * 3 + [False] * 4}), [1, 2, 90, 10, 11, 13, 500]
    text = str(make_unpruned_estimator("absolute_error").fit(X, y).working(X, y))
    assert "7 rows, median 11" in text
    assert "mean " not in text.replace("mean of", "")

"""Absolute error and Poisson under the default pruning, and the depth of gain-ratio trees."""

import numpy as np
import polars as pl
import pytest

import gaintree as gt


def make_features(rng, n_rows):
    columns = {"a": rng.random(n_rows), "b": rng.random(n_rows)}
    return pl.DataFrame(columns | {"flag": rng.random(n_rows) < 0.5})


@pytest.mark.parametrize(("outlier", "n_outliers"), [(1e6, 1), (-1e10, 1), (1e6, 15)])
@pytest.mark.parametrize("seed", range(3))
def test_absolute_error_tree_ignores_outliers(outlier, n_outliers, seed):
    rng = np.random.default_rng(seed)
    X = make_features(rng, 800).sort("a" if seed else "b")  # the first outlier is at an edge
    expected = np.select([X["a"] < 0.5, X["b"] < 0.5], [10.0, 20.0], 26.0)
    y = expected + rng.normal(size=800)
    y[:: 800 // n_outliers] = outlier
    model = gt.TreeRegressor(criterion="absolute_error").fit(X, y)
    assert 3 <= model.get_n_leaves() <= 6
    assert np.abs(model.predict(X) - expected).mean() < 0.4


@pytest.mark.parametrize("constraint", [None, {"a": 1}])
@pytest.mark.parametrize("as_categories", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_absolute_error_tree_is_small_for_mostly_constant_target(seed, as_categories, constraint):
    rng = np.random.default_rng(seed)
    X = make_features(rng, 1500).with_columns(pl.col("b").round(1))
    expected = np.where((X["a"] > 0.65) & (X["b"] > 0.65), 50.0, 7.0)
    y = expected + (expected > 7) * rng.normal(size=1500)
    model = gt.TreeRegressor(
        criterion="absolute_error",
        categorical_features=["b"] if as_categories else "auto",
        monotonic_cst=constraint,
    ).fit(X, y)
    assert 3 <= model.get_n_leaves() <= 6
    assert np.abs(model.predict(X) - expected).mean() < 0.3
    assert "gain estimated" in str(model.working(X, y))


@pytest.mark.parametrize("feature", ["plan", "age"])
@pytest.mark.parametrize("exposure_unit", [1e-3, 365.0])
def test_poisson_tree_gives_large_eventless_group_a_small_positive_rate(feature, exposure_unit):
    rng = np.random.default_rng(0)
    age = rng.uniform(0, 3, 3000)
    X = pl.DataFrame({"plan": age.astype(int).astype(str), "age": age}).select(feature)
    rates = np.array([0, 0.5, 1.0])[age.astype(int)]
    exposure = rng.uniform(0.5, 2, 3000)
    counts = rng.poisson(rates * exposure)
    model = gt.TreeRegressor(criterion="poisson").fit(X, counts, exposure=exposure * exposure_unit)
    predictions = model.predict(X) * exposure_unit
    assert predictions.min() > 0
    assert predictions[rates == 0].mean() < 0.03
    assert predictions[rates == 0.5].mean() == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(("group_size", "smoothing"), [(8, "auto"), (300, 0)])
def test_poisson_tree_keeps_events_in_small_or_unsmoothed_leaves(group_size, smoothing):
    is_dormant = np.arange(600) < group_size
    counts = np.where(is_dormant, 0, 50)
    model = gt.TreeRegressor(criterion="poisson", smoothing=smoothing)
    assert model.fit(pl.DataFrame({"dormant": is_dormant}), counts).get_n_leaves() == 1


def test_gain_ratio_tree_on_noise_is_not_a_chain():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4000, 4)), rng.integers(0, 20, 4000)
    tree = gt.TreeClassifier(criterion="gain_ratio", prune="none").fit(X, y).tree_
    rows_visited = tree.n_rows[~tree.is_leaf].sum()
    assert rows_visited / len(y) < 60

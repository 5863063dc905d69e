"""The histogram splitter, made to search small tables, against brute force and the sorted one."""

import numpy as np
import polars as pl
import pytest

import gaintree as gt
from gaintree.learners.cart import histogram_splitter
from gaintree.learners.cart.learner import CartClassifier
from gaintree.splitting.histogram import binning
from tests.learners.cart import test_exactness
from tests.learners.cart.test_exactness import (
    assert_splits_match_brute_force,
    make_unpruned_estimator,
)
from tests.tables import make_random_table

CASES = [case for case in test_exactness.CASES if case[0] != "gain_ratio"]  # always sorted
STRUCTURE = (
    "feature",
    "test",
    "threshold",
    "threshold_remainder",
    "missing_branch",
    "stop",
    "rows",
)


def assert_trees_equal(tree, expected):
    for field in (*STRUCTURE, "route_code", "route_branch"):
        np.testing.assert_array_equal(getattr(tree, field), getattr(expected, field), field)
    np.testing.assert_allclose(tree.value, expected.value, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("criterion", "n_classes"), CASES)
def test_histogram_splits_match_brute_force(fit_with_histograms, criterion, n_classes, seed):
    X, y = make_random_table(seed, 45, n_classes, missing_rate=0.15 * (seed % 3))
    rng = np.random.default_rng(seed)
    w = [np.ones(45), rng.uniform(0.1, 3, 45), rng.integers(1, 4, 45) * 1.0][seed // 2]
    limits = [{}, {"min_samples_leaf": 5}, {}, {"min_weight_fraction_leaf": 0.113}][seed % 4]
    model = fit_with_histograms(
        make_unpruned_estimator(criterion, **limits), X, y, w, min_histogram_rows=8 * (seed % 2)
    )
    assert_splits_match_brute_force(model, X, y, w)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_depth": 4, "n_jobs": 3},
        {"max_leaf_nodes": 40},
        {"min_samples_leaf": 0.03, "min_impurity_decrease": 0.004},
        {"prune": "auto"},
        {
            "split_selection": "adjusted",
            "ordered_features": {"text": ["c3", "c0", "c4", "c1", "c2"]},
        },
    ],
    ids=str,
)
@pytest.mark.parametrize(("criterion", "n_classes"), CASES)
def test_histogram_splitter_matches_sorted_splitter(
    fit_with_histograms, criterion, n_classes, settings
):
    X, y = make_random_table(1, 900, n_classes)
    expected = make_unpruned_estimator(criterion).set_params(**settings).fit(X, y).tree_
    for path in (
        {"n_bins": 255, "max_open_fraction": 0.02},
        {"n_bins": 40, "min_histogram_rows": 100},
    ):
        model = make_unpruned_estimator(criterion).set_params(**settings)
        assert_trees_equal(fit_with_histograms(model, X, y, **path).tree_, expected)


def generate_extreme_columns():
    floats = [np.nan, 0.0, -0.0, np.inf, -np.inf, 3e38, -3e38, 1e-45, 1, 1 + 2**-23, 2]
    yield np.array(floats, np.float32)
    yield np.array([*floats, 1.7e308, -1.7e308, 5e-324, 1 + 2**-52, 1 + 2**-51])
    yield np.array([-(2**63), 2**63 - 1, 2**63 - 2, 0, 1, 2**53, 2**53 + 1, 2**32, 2**32 - 1])
    yield np.array([0, 1, 2**63 - 1, 2**63, 2**63 + 1, 2**64 - 2, 2**64 - 1], np.uint64)


@pytest.mark.parametrize("n_bins", [1, 3, 255])
@pytest.mark.parametrize(
    "values", list(generate_extreme_columns()), ids=lambda values: values.dtype.name
)
def test_extreme_values_and_equal_columns_split_as_when_sorted(fit_with_histograms, values, n_bins):
    rng = np.random.default_rng(n_bins)
    x = rng.choice(values, 200)
    X, y = pl.DataFrame({"a": x, "b": rng.permutation(x), "c": x}), rng.integers(0, 2, 200)
    assert_trees_equal(
        fit_with_histograms(make_unpruned_estimator(), X, y, n_bins=n_bins).tree_,
        make_unpruned_estimator().fit(X, y).tree_,
    )


@pytest.mark.parametrize("outlier", [1e3, 1e12])
def test_histogram_splitter_matches_sorted_with_outlier(fit_with_histograms, outlier):
    X, y = make_random_table(2, 400, 0)
    y = np.append(outlier, y[1:])
    expected = make_unpruned_estimator("squared_error").fit(X, y).tree_
    assert_trees_equal(
        fit_with_histograms(make_unpruned_estimator("squared_error"), X, y, n_bins=16).tree_,
        expected,
    )


def test_large_array_uses_histograms_and_fetches_few_values(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 10)).astype(np.float32)
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=len(X)) > 0
    fetched, fetch = [], histogram_splitter.fetch_sorted_entries
    monkeypatch.setattr(
        histogram_splitter,
        "fetch_sorted_entries",
        lambda *a: fetched.append(fetch(*a)) or fetched[-1],
    )
    tree = gt.TreeClassifier(prune="none", max_depth=3).fit(X, y).tree_
    assert 0 < sum(map(len, fetched)) < X.size / 5
    monkeypatch.setattr(histogram_splitter, "MIN_TABLE_ROWS", len(X) + 1)
    assert_trees_equal(tree, gt.TreeClassifier(prune="none", max_depth=3).fit(X, y).tree_)


def test_every_kernel_can_be_kept_on_disk():
    for name in ("find_bins", "mark_bin_range", "fill_histograms", "search_histograms"):
        kernel = getattr(histogram_splitter, name, None) or getattr(binning, name)
        assert kernel.compiled.stats.cache_path


def test_binning_is_reused_for_row_subsets(monkeypatch):
    learner, (X, y) = CartClassifier(prune="none", max_depth=2), make_random_table(0, 4000)
    row_subsets = [None, np.arange(0, 4000, 2, dtype=np.int32), None]
    expected = list(map(learner.make_grower(learner.build_table(X, y)), row_subsets))
    monkeypatch.setattr(histogram_splitter, "MIN_TABLE_ROWS", 0)
    for tree, sorted_tree in zip(
        map(learner.make_grower(learner.build_table(X, y)), row_subsets), expected, strict=True
    ):
        assert_trees_equal(tree, sorted_tree)

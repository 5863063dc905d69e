"""The splitter and the gain curve against a search that tries each test in turn."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from scipy import special, stats

import gaintree as gt
from gaintree.explain.curve import compute_gain_curve
from gaintree.table import make_table
from tests.tables import make_random_table


def compute_impurity(y, weights, criterion):
    if criterion == "squared_error":
        return np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    fractions = np.bincount(y, weights) / weights.sum()
    return stats.entropy(fractions, base=2) if criterion == "entropy" else 1 - fractions @ fractions


def compute_gain(passes, y, weights, criterion):
    sides = [
        weights[s].sum() * compute_impurity(y[s], weights[s], criterion) for s in (passes, ~passes)
    ]
    return compute_impurity(y, weights, criterion) - sum(sides) / weights.sum()


@pytest.mark.parametrize("criterion", ["entropy", "gini", "squared_error"])
@pytest.mark.parametrize("seed", range(8))
def test_gain_curve_equals_brute_force(seed, criterion):
    rng = np.random.default_rng(seed)
    x, weights = rng.integers(0, 9, 40).astype(float), rng.random(40) + 0.01
    y = rng.normal(size=40) if criterion == "squared_error" else rng.integers(0, 2 + seed, 40)
    is_missing = rng.random(40) < 0.2 * (seed % 2)
    x[is_missing] = np.nan
    label = None if criterion == "squared_error" else y[0]
    curve = gt.gain_curve(x, y, label, weights, criterion=criterion)._curve
    marks, distinct = y if label is None else y == label, np.unique(x[~is_missing])

    assert curve.thresholds.tolist() == ((distinct[1:] + distinct[:-1]) / 2).tolist()
    for i, t in enumerate(curve.thresholds):
        either = [
            compute_gain((x >= t) | (is_missing & side), y, weights, criterion)
            for side in (False, True)
        ]
        T = (x >= t) | (is_missing & curve.missing_above[i])
        assert curve.gain[i] == pytest.approx(max(either))
        assert (curve.rows_above[i], curve.rows_below[i]) == (T.sum(), (~T).sum())
        assert curve.rate_above[i] == pytest.approx(np.average(marks[T], weights=weights[T]))
        assert curve.rate_below[i] == pytest.approx(np.average(marks[~T], weights=weights[~T]))
        assert curve.impurity_above[i] == pytest.approx(
            compute_impurity(y[T], weights[T], criterion)
        )
        assert curve.impurity_below[i] == pytest.approx(
            compute_impurity(y[~T], weights[~T], criterion)
        )
    by_absence = compute_gain(is_missing, y, weights, criterion) if is_missing.any() else 0
    best = gt.best_split(x, y, weights, criterion=criterion)
    assert best.gain == pytest.approx(max(*curve.gain, by_absence))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_best_split_equals_tree_root(n_classes):
    X, y = make_random_table(n_classes, n_classes=n_classes)
    estimator = gt.TreeClassifier if n_classes else gt.TreeRegressor
    for x in X.drop("text", "flag"):
        root = estimator(max_depth=1, prune="none").fit(x.to_frame(), y).working(x.to_frame(), y)
        best = gt.best_split(x, y)
        assert root.to_frame()["test", "gain"].row(0) == (best.test, pytest.approx(best.gain))


def test_best_split_depends_only_on_value_order():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=50), rng.integers(0, 3, 50)
    plain, bent = gt.best_split(x, y), gt.best_split(np.exp(9 * x), y)
    assert plain.gain == bent.gain
    assert ((x >= plain.threshold) == (np.exp(9 * x) >= bent.threshold)).all()


def test_ties_choose_lowest_threshold_and_first_column():
    assert gt.best_split([1, 2, 3, 4], list("abba"), [0.1] * 4).threshold == 1.5
    X = {"words": list("ppqqq"), "down": [5, 4, 3, 2, 1], "up": [1, 2, 3, 4, 5]}
    assert gt.rank_features(X, list("aabcb"))["feature"].to_list() == list(X)


@pytest.mark.parametrize(
    ("x", "threshold"),
    [
        ([2**60, 2**60 + 1], 2**60 + 1),
        ([2**64 - 3, 2**64 - 1], 2**64 - 2),
        ([1e308, 1.7e308], 1.35e308),
        ([False, True], 0.5),
        ([dt.date(2020, 1, 1), dt.date(2020, 1, 5)], dt.date(2020, 1, 3)),
        (np.array([2**60, 2**60 + 1], "M8[ns]"), np.datetime64(2**60 + 1, "ns")),
        (np.array(["2020-01-01T01", "2020-01-01T03"], "M8[s]"), dt.datetime(2020, 1, 1, 2)),
        (
            [dt.datetime(2020, 1, 1, hour, tzinfo=dt.UTC) for hour in (1, 3)],
            dt.datetime(2020, 1, 1, 2, tzinfo=dt.UTC),
        ),
    ],
)
def test_best_split_threshold_is_exact_and_typed(x, threshold):
    assert gt.best_split(x, [0, 1]).threshold == threshold
    column = gt.gain_curve(x, [0, 1]).to_frame()["threshold"]
    assert (column.to_numpy() if isinstance(threshold, np.datetime64) else column)[0] == threshold


def test_best_split_without_threshold():
    assert vars(gt.best_split([3, 3], [0, 1])) == {"threshold": None, "gain": 0, "test": None}
    assert gt.best_split([np.nan, np.nan], [0, 1]).gain == 0
    absent = gt.best_split([1, 2, None, None], list("aabb"))
    assert vars(absent) == {"threshold": None, "gain": 1, "test": "x is missing"}
    assert gt.gain_curve([3, 3], [0, 1]).to_frame().is_empty()


@pytest.mark.parametrize(("offset", "scale"), [(1e12, 1), (0, 1e-200), (0, 1e200)])
def test_best_split_ignores_target_offset_and_scale(offset, scale):
    y = offset + scale * np.array([0.5, 0.25, 3.5, 3.25, 3.5])
    X = {"noise": [1, 2, 1, 2, 3], "signal": [1, 2, 3, 4, 5]}
    ranked = gt.rank_features(X, y, criterion="squared_error")
    assert ranked.select("feature", "threshold").row(0) == ("signal", 2.5)


def test_rank_features_scores_categories_by_between_variance():
    ranked = gt.rank_features({"c": list("aabb")}, [0.5, 1.5, 4.5, 5.5])
    assert ranked.select("gain", "gain_ratio", "explained").row(0) == (4, None, 4 / 4.25)


def test_gain_curve_follows_rarer_class():
    assert gt.gain_curve([1, 2, 3], ["a", "b", "b"]).pos_label == "a"
    assert gt.gain_curve([1, 2], ["no", "yes"]).pos_label == "yes"


def test_downsampled_gain_curve_keeps_peak():
    x = np.arange(1000)
    thin = gt.gain_curve(pl.Series("age", x), x >= 300)._curve.downsample(10)
    assert len(thin.to_frame()) == 11
    assert thin.format_test(thin.best) == "age >= 299.5"


@pytest.mark.parametrize(
    "x", [[1, 2, 90], [0.5, 0.5, 0.5], [-1e308, 0, 1e308], [2**60, 2**60 + 1, 2**60], [1e300] * 3]
)
def test_gain_curve_histogram_counts_every_finite_value(x):
    edges, rows = gt.gain_curve(x, [0, 1, 0])._curve.compute_histogram(20)
    assert (np.diff(edges) > 0).all()
    assert len(rows) <= 20
    assert rows.sum() == 3


@pytest.mark.parametrize("half", range(1, 30))
def test_perfect_balanced_split_gains_at_most_one_bit(half):
    assert 1 - 1e-12 < gt.best_split(range(2 * half), [0] * half + [1] * half).gain <= 1


def compute_loss(y, weights, criterion):
    if criterion == "absolute_error":
        return min(weights @ np.abs(y - centre) for centre in y)
    return weights @ special.xlogy(y, y / (np.average(y, weights=weights) or 1))


@pytest.mark.parametrize("criterion", ["poisson", "absolute_error"])
@pytest.mark.parametrize("scale", [1, 1e307])
@pytest.mark.parametrize("seed", range(4))
def test_gain_curve_uses_tree_criterion(seed, scale, criterion):
    rng = np.random.default_rng(seed)
    x, y, weights = rng.integers(0, 20, 60), rng.poisson(3, 60), rng.integers(1, 4, 60) ** seed
    curve = compute_gain_curve(
        make_table({"x": x}, y * scale, weights, regression=True), 0, criterion
    )
    for threshold, actual in zip(curve.thresholds, curve.gain, strict=True):
        after = sum(
            compute_loss(y[s], weights[s], criterion) for s in (x < threshold, x >= threshold)
        )
        expected = (compute_loss(y, weights, criterion) - after) / weights.sum()
        assert actual / scale == pytest.approx(expected, abs=1e-9)
    assert curve.rate / scale == pytest.approx(np.average(y, weights=weights))
    assert np.isfinite([curve.rate_above, curve.rate_below]).all()

"""What sample weights mean, for the tree and for intervals and tests."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import gaintree as gt
from gaintree.evaluate.metrics import compute_standard_error
from gaintree.learners.cart.learner import CartClassifier
from tests.cli.running import run


def generate_survey(seed, row_count=800):
    """One real column, beside columns of noise with many values."""
    rng = np.random.default_rng(seed)
    X = pl.DataFrame(
        {
            "smoker": rng.choice(["no", "yes"], row_count),
            "noise": rng.normal(size=row_count),
            "region": rng.integers(40, size=row_count).astype(str),
        }
    )
    return X, rng.random(row_count) < np.where(X["smoker"] == "yes", 0.6, 0.35), rng


def compute_row_weight(weights, **settings):
    X, y, _ = generate_survey(0, len(weights))
    learner = CartClassifier(**settings)
    return learner.compute_row_weight(learner.preprocess_table(learner.build_table(X, y, weights)))


def compute_kish_size(weights):
    return weights.sum() ** 2 / (weights @ weights)


RNG = np.random.default_rng(0)
WEIGHTS = {
    "survey": RNG.integers(500, 3000, 800),
    "counts": RNG.integers(1, 5, 800),
    "counts without 1": RNG.integers(2, 9, 800),
    "between": RNG.integers(10, 60, 800),
    "equal": np.full(800, 10),
    "fractions": RNG.lognormal(0, 0.5, 800),
}


@pytest.mark.parametrize("name", WEIGHTS)
@pytest.mark.parametrize("first_weight", [1e-3, 1, 1.5, 1e6])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_row_weight_is_stable_when_one_weight_changes(name, first_weight, class_weight):
    weights = WEIGHTS[name].astype(float)
    expected = compute_row_weight(weights, class_weight=class_weight)
    weights[0] = first_weight
    assert compute_row_weight(weights, class_weight=class_weight) == pytest.approx(expected, 0.06)


def test_row_weight_follows_weight_kind():
    survey, counts = WEIGHTS["survey"], WEIGHTS["counts"]
    assert compute_row_weight(counts) == compute_row_weight(survey, weight_kind="frequency") == 1
    for weights, kind in [(survey, "auto"), (counts, "sampling")]:
        row_count = weights.sum() / compute_row_weight(weights, weight_kind=kind)
        assert row_count == pytest.approx(compute_kish_size(weights), 1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_fit_keeps_real_column_with_one_unit_weight(seed):
    X, y, rng = generate_survey(seed)
    weights = rng.integers(500, 3000, len(y))
    weights[0] = 1
    assert gt.TreeClassifier().fit(X, y, weights).tree_.feature[0] == 0


@pytest.mark.parametrize("row_count", [300, 20_000])
def test_fit_on_aggregated_table_grows_tree_of_repeated_rows(row_count):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({name: rng.choice(list("abcd"), row_count) for name in ("u", "v")})
    rate = 0.2 + 0.4 * (rows["u"] == "a") + 0.1 * (rows["v"] == "b")
    rows = rows.with_columns(y=rng.random(row_count) < rate.to_numpy())
    cells = rows.group_by("u", "v", "y", maintain_order=True).len()
    model = gt.TreeClassifier(prune="none", split_selection="adjusted", smoothing=4)
    expected = model.fit(rows["u", "v"], rows["y"]).predict_proba(rows)
    actual = model.fit(cells["u", "v"], cells["y"], cells["len"]).predict_proba(rows)
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize("settings", [{}, {"weight_kind": "frequency", "class_weight": "balanced"}])
def test_default_pruning_keeps_weak_split_of_aggregated_table(settings):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({name: rng.choice(list("abcd"), 20_000) for name in "uvw"})
    rate = 0.2 + 0.4 * (rows["u"] == "a") + 0.15 * (rows["v"] == "b")
    cells = rows.with_columns(y=rng.random(20_000) < rate.to_numpy()).group_by(*"uvwy").len()
    cells = cells.sort(*"uvwy")
    model = gt.TreeClassifier(**settings).fit(cells[:, :3], cells["y"], cells["len"])
    assert model.tree_.features_used == (0, 1)


def test_row_weight_does_not_take_many_classes_for_aggregation():
    weights = WEIGHTS["survey"][:100]
    learner = CartClassifier()
    table = learner.build_table({"x": np.arange(100) % 90}, np.arange(100) % 7, weights)
    assert learner.compute_row_weight(learner.preprocess_table(table)) > 500


def test_c45_scales_sampling_weights_to_rows():
    X, y, _ = generate_survey(0)
    model = gt.C45Classifier(weight_kind="sampling").fit(X, y, np.full(len(y), 1000))
    np.testing.assert_array_equal(model.apply(X), gt.C45Classifier().fit(X, y).apply(X))


def test_segments_uses_kish_size_of_each_leaf():
    rng = np.random.default_rng(0)
    X, y = {"x": [0] * 2000 + [1] * 20}, np.r_[rng.random(2000) < 0.1, np.arange(20) < 12]
    weights = np.r_[np.ones(2000), np.full(20, 10.5)]
    model = gt.TreeClassifier(prune="none").fit(X, y)
    np.testing.assert_allclose(
        model.segments(X, y, weights)["low", "high"], model.segments(X, y)["low", "high"]
    )


def test_segments_rate_interval_ignores_scale_of_each_leafs_weights():
    rng = np.random.default_rng(0)
    x, years = np.arange(600) % 2, rng.uniform(0.5, 2, 600)
    claims = rng.poisson(years * (0.2 + x))
    model = gt.TreeRegressor(criterion="poisson").fit({"x": x}, claims, exposure=years)
    expected = model.segments({"x": x}, claims, exposure=years)["low", "high"]
    actual = model.segments({"x": x}, claims, 0.1 + 50 * x, exposure=years)["low", "high"]
    assert len(expected) == 2
    np.testing.assert_allclose(actual, expected)


def test_standard_error_of_frequency_weights_is_that_of_repeated_rows():
    values, weights = np.random.default_rng(0).normal(size=30), np.arange(30) % 4 + 1
    actual = compute_standard_error(values, weights.astype(float), weight_kind="frequency")
    assert actual == pytest.approx(stats.sem(values.repeat(weights)))


@pytest.mark.parametrize("estimator", [gt.TreeClassifier, gt.TreeRegressor])
def test_rules_with_frequency_weights_equal_those_of_repeated_rows(estimator, tmp_path):
    X, y, rng = generate_survey(0)
    X, weights = X.select("smoker"), rng.integers(1, 6, len(y))
    rows = np.arange(len(y)).repeat(weights)
    estimator(prune="none", weight_kind="frequency").fit(X, y, weights).save(tmp_path / "m.json")
    expected = estimator(prune="none").fit(X[rows], y[rows]).rules()["low", "high"]
    np.testing.assert_allclose(gt.load(tmp_path / "m.json").rules()["low", "high"], expected)


def test_rules_uses_kish_size_of_sampling_weights():
    rng = np.random.default_rng(0)
    y, weights = rng.normal(size=500), rng.choice([1.0, 50.0], 500)
    rule = gt.TreeRegressor(max_depth=0).fit({"x": y}, y, weights).rules().row(0, named=True)
    freedom = compute_kish_size(weights) - 1
    expected = stats.t.interval(0.95, freedom, rule["mean"], rule["sd"] / freedom**0.5)
    assert (rule["low"], rule["high"]) == pytest.approx(expected)


def test_weight_kind_option_is_saved_in_model(tmp_path):
    X, y, _ = generate_survey(0)
    X.with_columns(y=y, n=WEIGHTS["counts"]).write_csv(tmp_path / "d.csv")
    options = ["--weight", "n", "--weight-kind", "frequency", "--cv", 0, "-o", tmp_path / "m.json"]
    assert run("fit", tmp_path / "d.csv", "-t", "y", *options).code == 0
    model = gt.load(tmp_path / "m.json")
    assert model.weight_kind == model.tree_.schema.target.weight_kind == "frequency"
    with pytest.raises(gt.GaintreeError, match=r"weight_kind.*sampling"):
        gt.TreeClassifier(weight_kind="counts").fit(X, y)

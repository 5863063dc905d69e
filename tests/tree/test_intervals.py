import json
import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

import gaintree as gt
from gaintree.model.read import read_model
from gaintree.table import conform_table
from gaintree.tree.intervals import calibrate_intervals
from tests.cli.running import run


def generate_prices(n_rows, seed):
    """Skewed, and more spread out where they are higher."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 3, (n_rows, 2))
    return X, np.exp(X[:, 0] + rng.normal(size=n_rows) / 2)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_predict_interval_holds_level_in_every_region(level, tmp_path):
    gt.TreeRegressor().fit(*generate_prices(4000, 0)).save(tmp_path / "m.json")
    X, y = generate_prices(20_000, 1)
    low, high = gt.load(tmp_path / "m.json").predict_interval(X, level).T
    inside = (low <= y) & (y <= high)
    assert inside.mean() == pytest.approx(level, abs=0.02)
    assert inside[X[:, 0] > 2].mean() == pytest.approx(level, abs=0.07)
    assert low.min() >= 0


def test_fit_command_calibrates_unpruned_tree(tmp_path):
    X, y = generate_prices(500, 0)
    pl.DataFrame({"x": X[:, 0], "y": y}).write_csv(tmp_path / "d.csv")
    options = ["-t", "y", "--prune", "none", "--max-depth", 2, "-o", tmp_path / "m.json"]
    run("fit", tmp_path / "d.csv", *options)
    result = run("predict", tmp_path / "m.json", tmp_path / "d.csv", "--interval", 0.9, "--json")
    inside = [row["low"] <= row["y"] <= row["high"] for row in result.json]
    assert np.mean(inside) == pytest.approx(0.9, abs=0.03)


def test_predict_interval_raises_with_cause():
    X, y = generate_prices(100, 0)
    with pytest.raises(gt.GaintreeError, match="between 0 and 1"):
        gt.TreeRegressor().fit(X, y).predict_interval(X, 90)
    with pytest.raises(gt.GaintreeError, match="held-out"):
        gt.TreeRegressor(prune="none").fit(X, y).predict_interval(X)


@pytest.mark.parametrize("row_count", [19, 39, 500])
@pytest.mark.parametrize("level", [0.5, 0.9])
def test_calibrate_takes_conformal_ranks(row_count, level):
    X, y = np.zeros((row_count, 1)), np.random.default_rng(0).normal(size=row_count)
    tree = gt.TreeRegressor(prune="none").fit(X[:2], [-1, 1]).tree_  # mean 0, deviation 1
    (quantiles,) = calibrate_intervals(
        [(tree, np.arange(row_count))], conform_table(X, y, tree.schema)
    )
    rank = math.ceil((row_count + 1) * (1 + Fraction(str(level))) / 2)
    assert quantiles.get_ends(level) == (np.sort(y)[-rank], np.sort(y)[rank - 1])


def test_predict_interval_holds_level_on_few_rows():
    rng, coverage = np.random.default_rng(0), []
    for _ in range(100):
        model = gt.TreeRegressor().fit(rng.normal(size=(30, 1)), rng.normal(size=30))
        low, high = model.predict_interval(rng.normal(size=(50, 1)), 0.9).T
        coverage.append(np.mean(stats.norm.cdf(high) - stats.norm.cdf(low)))
    assert np.mean(coverage) >= 0.89


def test_predict_interval_is_unbounded_beyond_calibration_rows():
    X, y = generate_prices(30, 0)
    model = gt.TreeRegressor().fit(X, y - 5)
    with pytest.warns(gt.GaintreeWarning, match="needs 199 held-out rows.* on 30"):
        assert model.predict_interval(X[:1], 0.99).tolist() == [[-np.inf, np.inf]]


def generate_claims(row_count, seed):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame({"x": rng.random(row_count), "years": 10 ** rng.uniform(-1, 2, row_count)})
    rates = np.where(frame["x"] > 0.5, 3, 1) * rng.gamma(20, 1 / 20, row_count)
    return frame.with_columns(claims=rng.poisson(rates * frame["years"].to_numpy()))


def test_predict_interval_holds_level_at_each_exposure(tmp_path):
    old, new = generate_claims(6000, 0), generate_claims(20_000, 1)
    model = gt.TreeRegressor(criterion="poisson")
    model.fit(old.select("x"), old["claims"], exposure=old["years"]).save(tmp_path / "m.json")
    years, rates = new["years"].to_numpy(), (new["claims"] / new["years"]).to_numpy()
    ends = model.predict_interval(new, 0.9)
    is_inside = (ends[:, 0] <= rates) & (rates <= ends[:, 1])
    for decade in (-1, 0, 1):
        assert 0.87 < is_inside[np.floor(np.log10(years)) == decade].mean() < 0.95
    np.testing.assert_array_equal(model.predict_interval(new.select("x"), exposure=years), ends)

    new[:50].write_csv(tmp_path / "d.csv")
    result = run("predict", tmp_path / "m.json", tmp_path / "d.csv", "--interval", 0.9, "--json")
    np.testing.assert_allclose([[row["low"], row["high"]] for row in result.json], ends[:50])

    low, high = model.predict_interval(new.select("x"), 0.9).T  # the exposure is unknown
    assert np.mean((low <= rates) & (rates <= high)) == pytest.approx(0.9, abs=0.03)
    with pytest.raises(gt.GaintreeError, match="exposure is 0 in row 1"):
        model.predict_interval(new[:2], exposure=[1, 0])


@pytest.mark.parametrize("name", ["medians", "poisson", "auto-regressor"])
def test_format_2_quantiles_give_slightly_wider_intervals(name):
    path = Path(__file__).parents[1] / "model" / "format-2" / f"{name}.json"
    stored = json.loads(path.read_text(encoding="utf-8"))["error_quantiles"]
    (quantiles,) = read_model(path).error_quantiles
    low, high = quantiles.get_ends(0.8)
    assert stored[16] <= low <= stored[20] <= stored[180] <= high <= stored[184]

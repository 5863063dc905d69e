"""Costs, constraints, round cuts and intervals hold in an edited tree as in a fitted one."""

from contextlib import suppress

import numpy as np
import polars as pl
import pytest

import gaintree as gt
from gaintree.errors import SettingError


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    debt, income, is_late = rng.random(800), rng.integers(500, 5000, 800), rng.random(800) < 0.3
    risk = 0.5 * debt + 0.3 * is_late + 0.2 * (income < 1800)
    X = pl.DataFrame({"debt": debt, "income": income, "late": is_late})
    return X, np.where(rng.random(800) < risk**2, "bad", "good"), risk + rng.normal(0, 0.1, 800)


def test_manual_leaf_minimizes_cost(loans):
    X, y, _ = loans
    editor = gt.TreeClassifier(costs={"bad": 5}, smoothing=0).edit(X, y, holdout=0)
    predicted = editor.split(0, "debt", at=0.6).to_model().predict(X)
    high = (X["debt"] >= 0.6).to_numpy()
    assert np.mean(y[~high] == "bad") < 1 / 6 < np.mean(y[high] == "bad") < 1 / 2
    assert np.array_equal(predicted == "bad", high)
    cost = 5 * np.sum(y[~high] == "bad") + np.sum(y[high] == "good")
    assert editor.scores().row(0)[:2] == ("cost", pytest.approx(cost))


def test_split_raises_on_constraint_violation(loans):
    X, y, _ = loans
    model = gt.TreeClassifier(monotonic_cst={"income": 1, "late": 1}, pos_label="bad")
    with pytest.raises(SettingError, match=r"rate of bad would go from .* as 'income' rises"):
        model.edit(X, y).split(0, "income", at=1800)
    with pytest.raises(SettingError, match="in its order"):
        model.edit(X, y).split(0, "late", categories=[[True], [False]])
    tree = model.edit(X, y).split(0, "late", categories=[True]).tree_
    assert tree.value[1, 0] < tree.value[2, 0]


def test_edits_preserve_monotonic_constraint(loans):
    X, _, y = loans
    editor = gt.TreeRegressor(monotonic_cst={"debt": 1}, prune="none", max_depth=5).edit(X, y)
    rng = np.random.default_rng(0)
    grid = X[:30].drop("debt").join(pl.DataFrame({"debt": np.linspace(0, 1, 50)}), how="cross")
    for step in range(30):
        node = rng.integers(editor.tree_.n_nodes)
        with suppress(SettingError):
            editor.split(node, "debt", at=rng.random()) if step % 3 else editor.grow(node, 2)
        assert np.diff(editor.to_model().predict(grid).reshape(30, 50)).min() >= 0
    assert editor.tree_.n_leaves > 4


def test_split_thresholds_follow_round_to(loans):
    X, y, _ = loans
    editor = gt.TreeClassifier(round_to={"income": 500}).edit(X, y, holdout=0)
    with pytest.raises(SettingError, match="Try 1500 or 2000"):
        editor.split(0, "income", at=1800)
    assert editor.split(0, "income", at=1500).tree_.n_rows[1] == (X["income"] < 1500).sum()
    assert editor.split(0, "income").tree_[0].split.threshold % 500 == 0

    model = gt.TreeClassifier(round_to="auto")
    editor = model.edit(X, y, holdout=0)
    assert editor.split(0, "debt", at=0.4321).grow(0).tree_[0].split.threshold == 0.4321
    assert editor.split(0, "income").tree_[0].split.threshold % 50 == 0
    assert editor.collapse(0).grow(0).to_model().to_text() == model.fit(X, y).to_text()


def test_to_model_calibrates_intervals_on_holdout(loans):
    X, _, y = loans
    model = gt.TreeRegressor().edit(X[:500], y[:500]).split(0, "late").to_model()
    low, high = model.predict_interval(X[500:], level=0.8).T
    assert np.mean((low <= y[500:]) & (y[500:] <= high)) == pytest.approx(0.8, abs=0.08)


def test_edit_and_refit_use_exposure(loans):
    X, y, _ = loans
    events = ((y == "bad") & (X["debt"] > 0.1).to_numpy()).astype(int)
    years = pl.Series("years", 1 + np.arange(len(y)) % 3)
    editor = gt.TreeRegressor(criterion="poisson", smoothing=0).edit(X, events, 0, exposure=years)
    with pytest.raises(SettingError, match="no event"):
        editor.split(0, "debt", at=0.05)
    model, high = editor.split(0, "debt", at=0.5).to_model(), X["debt"] >= 0.5
    rate = events[high.to_numpy()].sum() / years.filter(high).sum()
    assert model.tree_.value[2, 0] == pytest.approx(rate)
    assert model.refit(X, events, exposure=2 * years).tree_.value[2, 0] == pytest.approx(rate / 2)


def test_manual_leaf_predicts_median_under_absolute_error(loans):
    X, _, y = loans
    editor = gt.TreeRegressor(criterion="absolute_error", smoothing=0).edit(X, y, holdout=0)
    tree = editor.split(0, "debt", at=0.5).grow(1).tree_
    assert tree.value[2, 0] == pytest.approx(np.median(y[(X["debt"] >= 0.5).to_numpy()]))

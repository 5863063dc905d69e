"""`assess_stability` on simulated tables whose true splits are known."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone

import gaintree as gt
from gaintree.learners.cart.learner import CartRegressor
from gaintree.stability.assessment import N_TIME_BLOCKS, draw_half_sample

LEARNERS = {
    "default": gt.TreeClassifier(),
    "unpruned": gt.TreeClassifier(prune="none", max_depth=2),
    "ID3": gt.ID3Classifier(max_depth=1),
    "C4.5": gt.C45Classifier(),
    "optimal": gt.OptimalTreeClassifier(max_depth=1),
    "regression": gt.TreeRegressor(),
}


def make_step_table(seed, n_rows=300):
    rng = np.random.default_rng(seed)
    X = pl.DataFrame({"signal": rng.random(n_rows), "noise": rng.random(n_rows)})
    y = rng.random(n_rows) < np.where(X["signal"] >= 0.4, 0.9, 0.1)
    return X, y.astype(int)


@pytest.mark.parametrize("name", LEARNERS)
def test_assess_stability_shares_frequency_between_duplicate_columns(name):
    X, y = make_step_table(0)
    X = X.with_columns(pl.col("signal").round(1)).with_columns(copy=pl.col("signal"))
    result = clone(LEARNERS[name]).fit(X, y).assess_stability(X, y, n_resamples=20)
    root = result.splits.row(0, named=True)
    assert {root["feature"], root["alternative"]} == {"signal", "copy"}
    assert root["frequency"] == root["alternative_frequency"] == 0.5


def test_assess_stability_interval_holds_true_threshold():
    covered = []
    for seed in range(40):
        X, y = make_step_table(seed)
        model = gt.TreeClassifier(prune="none", max_depth=1).fit(X, y)
        root = model.assess_stability(X, y, n_resamples=40).splits.row(0, named=True)
        assert root["threshold_high"] - root["threshold_low"] < 0.2
        covered.append(root["threshold_low"] <= 0.4 <= root["threshold_high"])
    assert np.mean(covered) >= 0.8


def test_assess_stability_separates_real_split_from_noise():
    X, y = make_step_table(1)
    noisy = gt.TreeClassifier(prune="none").fit(X, y).assess_stability(X, y, n_resamples=20)
    pruned = gt.TreeClassifier().fit(X, y).assess_stability(X, y, n_resamples=20)
    assert noisy.splits["frequency"][0] == 1 > 0.6 > noisy.splits["frequency"][1:].mean()
    assert noisy.agreement < 0.93 < 0.97 < pruned.agreement
    assert pruned.features.row(0)[:2] == ("signal", 1)


def test_assess_stability_is_equal_for_sparse_and_dense():
    X, y = make_step_table(2)
    dense = X.to_numpy()
    results = [
        gt.TreeClassifier().fit(rows, y).assess_stability(rows, y, n_resamples=4)
        for rows in (dense, sparse.csr_matrix(dense))
    ]
    assert results[0].splits.equals(results[1].splits)


@pytest.mark.parametrize("roles", [("groups",), ("time",), ("groups", "time")])
def test_draw_half_sample_keeps_groups_and_periods_whole(roles):
    X, y = make_step_table(0, 2000)
    keys = {"groups": np.arange(2000) % 50, "time": np.arange(2000) * N_TIME_BLOCKS // 2000}
    table = CartRegressor().build_table(X, y, **{role: keys[role] for role in roles})
    rows = draw_half_sample(table, np.random.default_rng(0))
    expected = np.all([np.isin(keys[role], keys[role][rows]) for role in roles], axis=0)
    assert rows.tolist() == np.flatnonzero(expected).tolist()
    assert 900 <= len(rows) <= 1100


def test_assess_stability_requires_recorded_groups():
    X, y = make_step_table(0)
    groups = np.arange(len(y)) % 30
    model = gt.TreeClassifier().fit(X, y, groups=groups)
    assert model.assess_stability(X, y, n_resamples=2, groups=groups).resampled == "groups"
    with pytest.raises(gt.GaintreeError, match="groups="):
        model.assess_stability(X, y)
    with pytest.raises(gt.GaintreeError, match="n_resamples"):
        model.assess_stability(X, y, n_resamples=1, groups=groups)


def test_assess_stability_accepts_single_leaf():
    X, y = make_step_table(0)
    result = gt.TreeRegressor(max_depth=0).fit(X, y).assess_stability(X, y, n_resamples=2)
    assert result.splits.is_empty()
    assert result.agreement == 1

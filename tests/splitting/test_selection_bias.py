"""Adjusted gain: noise of any width costs next to nothing, and real signal is still used."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import gaintree as gt
from tests.cli.running import run

pytestmark = pytest.mark.filterwarnings("ignore::gaintree.GaintreeWarning")


def make_churn_table(seed, n_rows, n_codes, effect=0.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"tenure": rng.normal(size=n_rows), "calls": rng.integers(0, 6, n_rows)})
    code = rng.integers(0, n_codes, n_rows)
    risk = X["calls"] * 0.6 - X["tenure"] - 2 + effect * (code % 2 - 0.5)
    X["postcode"] = [f"P{each}" for each in code]
    return X, (rng.random(n_rows) < 1 / (1 + np.exp(-risk))).to_numpy()


def compute_auc(model, X, y):
    return roc_auc_score(y, model.predict_proba(X)[:, 1])


@pytest.mark.parametrize("n_codes", [30, 300, 3000])
@pytest.mark.parametrize("settings", [{}, {"criterion": "gini"}, {"lookahead": 2, "max_depth": 4}])
def test_a_column_of_noise_costs_next_to_nothing(n_codes, settings):
    (X, y), new = make_churn_table(0, 2000, n_codes), make_churn_table(1, 5000, n_codes)
    without = gt.TreeClassifier(**settings).fit(X.drop(columns="postcode"), y)
    assert (
        compute_auc(gt.TreeClassifier(**settings).fit(X, y), *new)
        > compute_auc(without, *new) - 0.015
    )


def test_a_wide_column_with_signal_is_used():
    (X, y), new = make_churn_table(0, 4000, 300, effect=3), make_churn_table(1, 5000, 300, effect=3)
    without = gt.TreeClassifier().fit(X.drop(columns="postcode"), y)
    assert compute_auc(gt.TreeClassifier().fit(X, y), *new) > compute_auc(without, *new) + 0.08


def test_the_working_shows_the_gain_the_allowance_and_what_remains(tmp_path):
    X, y = make_churn_table(0, 600, 200)
    working = gt.TreeClassifier().fit(X, y).working(X, y)
    frame = working.to_frame()
    assert frame["score"].to_numpy() == pytest.approx(frame["gain"] - frame["allowance"])
    assert frame["gain"].arg_max() == 2 != frame["score"].arg_max()
    assert "less the allowance for chance" in working.verdict
    X.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    printed = run("fit", tmp_path / "t.csv", "-t", "y", "--cv", 0, "--show-work").out
    assert "chance  adjusted" in printed


@pytest.mark.parametrize("seed", range(4))
def test_the_winner_is_the_column_with_the_best_adjusted_gain_alone(seed):
    """Upper bounds let the search of all columns skip some. The working searches each in full."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({j: rng.integers(0, 2 + 7**j, 300) for j in range(4)}).add_prefix("x")
    estimator = gt.TreeClassifier if seed % 2 else gt.TreeRegressor
    y = rng.integers(0, 2 + seed // 2, 300)
    model = estimator(prune="none", split_selection="adjusted", max_depth=4).fit(X, y)
    for node in model.tree_.walk():
        if not node.is_leaf:
            assert model.working(X, y, node.id).winner == X.columns[node.split.feature]


def test_the_allowance_of_one_split_is_what_noise_gains_on_average():
    rng, means = np.random.default_rng(0), []
    for _ in range(4):
        X, y = rng.integers(0, 2, (400, 200)), rng.integers(0, 3, 400)
        model = gt.TreeClassifier(prune="none", split_selection="adjusted", max_depth=1).fit(X, y)
        frame = model.working(X, y).to_frame()
        # Every column but the strongest also pays for its weaker evidence.
        means.append((frame["gain"].mean(), frame["allowance"].min()))
    gain, allowance = np.mean(means, axis=0)
    assert gain == pytest.approx(allowance, rel=0.1)


def make_pooled_table():
    shops = [f"shop{i % 30}" for i in range(900)] + [f"stall{i}" for i in range(60)]
    return pd.DataFrame({"place": shops}), [i % 30 < 22 for i in range(900)] + [False] * 60


def test_rare_values_are_pooled_and_new_ones_go_with_them():
    X, y = make_pooled_table()
    model = gt.TreeClassifier().fit(X, y)
    assert model.predict(pd.DataFrame({"place": ["stall7", "new"]})).tolist() == [False, False]
    assert "stall" not in model.to_text(max_categories=None)
    assert ", rare values}" in model.to_text()


def test_long_lists_are_cut_short_and_can_be_had_whole(tmp_path):
    X = pd.DataFrame({"place": [f"shop{i % 400}" for i in range(4000)], "y": np.arange(4000) % 2})
    model, path = gt.TreeClassifier().fit(X[["place"]], X["y"]), tmp_path / "model.json"
    model.save(path)
    short = [model.to_text(), *model.rules()["rule"], *model.explain(X[:2])["reason"]]
    short += [run("show", path).out, run("rules", path).out]
    assert max(len(line) for text in short for line in text.split("\n")) < 200
    assert "(it is shop1)" in short[4]
    whole = [model.to_text(max_categories=None), str(model.rules(max_categories=None).rows())]
    for text in (*whole, run("show", path, "--all").out, run("rules", path, "--all").out):
        assert text.count("shop") == 400


@pytest.mark.parametrize("estimator", [gt.TreeClassifier, gt.TreeRegressor])
def test_dask_adjusts_pools_and_smooths_as_memory_does(estimator):
    X, y = make_churn_table(0, 3000, 900, effect=2)
    frame = X.assign(y=y.astype(int))
    lazy = dd.from_pandas(frame, npartitions=3)
    model = estimator(prune="none", split_selection="adjusted", smoothing=4, max_depth=4)
    with dask.config.set({"gaintree.hand-off-rows": 800, "scheduler": "synchronous"}):
        on_dask = model.fit(lazy[list(X)], lazy["y"]).to_text()
        default = gt.TreeClassifier(max_depth=4).fit(lazy[list(X)], lazy["y"])
    assert default.tree_.smoothing > 0
    assert on_dask == model.fit(X, frame["y"]).to_text()

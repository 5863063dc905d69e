"""The default tree does not depend on the column order, and hardly on the seed."""

import numpy as np
import polars as pl
import pytest

import gaintree as gt


def make_logistic_table(seed, n_rows):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    return X, X[:, :3] @ [1, 0.6, 0.4] + rng.normal(size=n_rows) > 0


def get_root_name(X, y):
    return X.columns[gt.TreeClassifier().fit(X, y).tree_.feature[0]]


@pytest.mark.filterwarnings("ignore:.*gives the target away")
@pytest.mark.parametrize("step", [1, -1])
def test_tie_goes_to_widest_relative_gap_then_name(step):
    y = np.repeat([0, 1], 20)
    base = np.linspace(0, 1, 40)
    columns = {"a": 100 * (base + y), "b": base + 5 * y, "c": base + 5 * y}
    assert get_root_name(pl.DataFrame(dict(list(columns.items())[::step])), y) == "b"


@pytest.mark.parametrize("seed", range(3))
def test_default_tree_is_independent_of_column_order(seed):
    X, y = make_logistic_table(seed, 150)
    X = pl.DataFrame(X.round()).with_columns(pl.col("column_1").cast(pl.String) + "x")
    texts = [gt.TreeClassifier().fit(rows, y).to_text() for rows in (X, X.select(X.columns[::-1]))]
    assert texts[0] == texts[1]


def test_size_hardly_depends_on_seed():
    spreads = []
    for seed in range(3):
        X, y = make_logistic_table(seed, 1000)
        sizes = [gt.TreeClassifier(random_state=k).fit(X, y).get_n_leaves() for k in range(4)]
        spreads.append(max(sizes) / min(sizes))
    assert np.median(spreads) <= 1.5


def test_no_leaf_predicts_class_that_its_rows_lack():
    for seed in range(8):
        tree = gt.TreeClassifier().fit(*make_logistic_table(seed, 300)).tree_
        leaves = np.flatnonzero(tree.is_leaf & (tree.n_rows >= 3))
        assert (tree.rows[leaves, tree.label[leaves]] > 0).all()


def test_large_pure_leaf_keeps_high_probability():
    X, y = make_logistic_table(0, 2000)
    is_exception = X[:, 5] > 2
    model = gt.TreeClassifier().fit(X, np.where(is_exception, "c", np.where(y, "a", "b")))
    assert model.predict_proba(X[is_exception])[:, 2].min() > 0.85


def test_rare_exception_to_exact_rule_is_kept():
    x = np.arange(500.0)
    y = (x >= 250) & (x < 497)
    assert (gt.TreeClassifier().fit(x[:, None], y).predict(x[:, None]) == y).all()


def test_small_table_gives_rule_but_not_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(24, 3))
    assert gt.TreeClassifier().fit(X, X[:, 1] > 0).get_n_leaves() == 2
    sizes = [gt.TreeClassifier().fit(X, rng.integers(2, size=24)).get_n_leaves() for _ in range(8)]
    assert np.median(sizes) <= 2

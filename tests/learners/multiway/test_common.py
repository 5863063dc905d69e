"""Promises that ID3 and C4.5 both keep."""

import numpy as np
import polars as pl
import pytest
from sklearn.utils.estimator_checks import check_estimator

import gaintree as gt
from gaintree.learners.multiway import grower as growth
from gaintree.learners.multiway import splitter
from gaintree.model.read import read_model
from gaintree.tree.text import to_text
from tests.tables import make_random_table

pytestmark = pytest.mark.parametrize("estimator", [gt.ID3Classifier, gt.C45Classifier])

# A numeric cut needs so many rows, whatever they weigh, and so does the many-values rule.
ROWS_ARE_COUNTED = {"check_sample_weight_equivalence_on_dense_data": "C4.5 counts rows"}


def assert_same_tree(first, second):
    for name, array in vars(first.tree_).items():
        if isinstance(array, np.ndarray):
            assert np.array_equal(array, getattr(second.tree_, name)), name


@pytest.mark.filterwarnings("ignore")
def test_estimator_checks(estimator):
    excused = ROWS_ARE_COUNTED if estimator is gt.C45Classifier else None
    check_estimator(estimator(), expected_failed_checks=excused)


@pytest.mark.parametrize(
    "values",
    [
        np.array([2**60, 2**60 + 1, 2**60 + 2]),
        np.array([-(2**63), 2**63 - 2, 2**63 - 1]),
        np.array([0, 2**64 - 2, 2**64 - 1], np.uint64),
        np.array([3.0, np.nextafter(3, 4), 4]),
        np.array([-1.7e308, 1.2e308, 1.6e308]),
        np.array([-3e38, 2.5e38, 3e38], np.float32),
        np.array([0, 5e-324, 1e-323]),
        np.array([-np.inf, 0, np.inf]),
        np.array([2**60, 2**60 + 1, 2**60 + 2], "M8[ns]"),
        np.array(["", "NA", 'say "hi"']),
    ],
    ids=str,
)
@pytest.mark.parametrize("weight", [1, 1e-9, 1e306])
def test_split_separates_distinct_values(estimator, values, weight):
    X, y = pl.DataFrame({"x": values.repeat(50), "none": np.nan}), np.arange(3).repeat(50)
    assert (estimator().fit(X, y, np.full(150, weight)).predict(X) == y).all()


def test_unsplittable_table_gives_one_leaf(estimator):
    zeros = np.array([[-0.0]] * 5 + [[0.0]] * 3)
    for X, y in [(zeros, "aaaaabbb"), (np.eye(8), "aaaaaaaa"), (zeros[:1], "a")]:
        model = estimator().fit(X, list(y))
        assert (model.get_n_leaves(), model.predict(X)[0]) == (1, "a")


def test_zero_weight_row_is_ignored(estimator):
    X, y = make_random_table(0, n_rows=300)
    kept = np.arange(300) % 3 > 0
    assert_same_tree(estimator().fit(X, y, kept), estimator().fit(X.filter(kept), y.filter(kept)))


def test_tree_is_invariant_to_threads_and_level_parts(estimator, monkeypatch):
    X, y = make_random_table(0, n_rows=3000, n_classes=3, missing_rate=0.25)
    alone = estimator(n_jobs=1).fit(X, y)
    monkeypatch.setattr(splitter, "CELLS_PER_THREAD", 1)
    monkeypatch.setattr(growth, "MIN_MEMBERS_TO_DIVIDE", 50)
    assert_same_tree(alone, estimator(n_jobs=3).fit(X, y))


@pytest.mark.filterwarnings("ignore::gaintree.GaintreeWarning")
def test_many_empty_branches_are_merged(estimator):
    names = pl.Enum([f"c{code}" for code in range(100_000)])
    X = pl.DataFrame({"x": pl.Series(["c7"] * 3 + ["c99999"] * 5, dtype=names)})
    model = estimator().fit(X, list("aaabbbbb"))
    assert model.get_n_leaves() == 3
    new = pl.DataFrame({"x": ["c7", "c8", "new"]})
    assert model.predict_proba(new)[:, 0].tolist() == [1, 3 / 8, 3 / 8]


@pytest.mark.parametrize("prune", ["auto", "error_based", "reduced_error"])
def test_pruned_model_round_trips(estimator, prune, tmp_path):
    X, y = make_random_table(2, n_rows=800)
    model = estimator(prune=prune).fit(X, y)
    assert 1 < model.get_n_leaves() < estimator(prune="none").fit(X, y).get_n_leaves()
    model.save(tmp_path / "model.json")
    assert to_text(read_model(tmp_path / "model.json").tree) == model.to_text()


def test_pruning_path_ends_in_one_leaf(estimator):
    X, y = make_random_table(2)
    last = estimator().cost_complexity_pruning_path(X, y).ccp_alphas[-1]
    leaves = [
        estimator(prune="none", ccp_alpha=last * f).fit(X, y).get_n_leaves() for f in (0.99, 1)
    ]
    assert leaves[0] > leaves[1] == 1

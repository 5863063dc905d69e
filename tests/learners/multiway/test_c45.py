"""What C4.5 adds to J48's rules, and error-based pruning on other trees."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

import gaintree as gt
from gaintree.errors import SettingError
from gaintree.learners.multiway.c45 import C45Learner
from gaintree.learners.multiway.id3 import ID3Learner
from gaintree.prune.error_based.pruner import prune_error_based
from gaintree.tree.statistics import recount_tree
from tests.tables import load_bundled, make_random_table


@pytest.mark.parametrize("scale", [1e-300, 1e-9, 0.1, 0.7, 1e300])
def test_tree_is_invariant_to_column_scale(scale):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 30, (300, 3)).astype(float)
    y = X[:, 0] + X[:, 1] + rng.normal(0, 6, 300) > 30
    plain, scaled = (gt.C45Classifier(prune="none").fit(X * s, y).tree_ for s in (1, scale))
    assert plain.n_leaves > 5
    assert np.array_equal(plain.threshold * scale, scaled.threshold)
    assert np.array_equal(plain.rows, scaled.rows)


def test_min_gap_excludes_close_thresholds():
    y = list("aaaabbbb")
    for values, min_gap in [(np.arange(8) * 1e-6, 1e-5), (np.arange(8) + 2**60, 1)]:
        X = pl.DataFrame({"x": values})
        assert gt.C45Classifier(min_gap=min_gap).fit(X, y).get_n_leaves() == 1
        assert gt.C45Classifier(min_gap=min_gap / 20).fit(X, y).predict(X).tolist() == y


def test_missing_branch_follows_heaviest_child():
    X, y = pl.DataFrame({"x": [1, 1, 1, 2, 2, 2, 2, 2, 2, None]}), list("aaabbbbbbb")
    blend, branch = (gt.C45Classifier(missing=how).fit(X, y) for how in ("blend", "branch"))
    assert np.array_equal(blend.tree_.weights, branch.tree_.weights)
    assert blend.predict_proba(X[-1:])[0] == pytest.approx([0.3, 0.7])
    assert branch.predict_proba(X[-1:])[0].tolist() == [0, 1]


@pytest.mark.parametrize("weight", [1e-300, 1e-9, 0.5])
def test_small_weights_count_as_rows(weight):
    X, y = make_random_table(0, n_rows=300)
    plain, light = gt.C45Classifier().fit(X, y), gt.C45Classifier().fit(X, y, np.full(300, weight))
    assert light.predict_proba(X) == pytest.approx(plain.predict_proba(X))
    assert light.tree_.weights / weight == pytest.approx(plain.tree_.weights)


@pytest.mark.parametrize("seed", range(4))
def test_raised_subtree_counts_match_routing(seed):
    learner = C45Learner(min_branch_weight=1)
    table = learner.build_table(*make_random_table(seed, n_rows=1500, n_classes=3))
    tree = learner.fit_preprocessed(table).tree
    assert (
        tree.n_nodes != replace(learner, subtree_raising=False).fit_preprocessed(table).tree.n_nodes
    )
    assert recount_tree(tree, table).rows == pytest.approx(tree.rows, abs=1e-4)
    for node in tree.walk():
        if node.split:
            assert node.split.missing_branch == np.argmax(tree.weight[tree.parent == node.id])


def estimate_errors(weights, confidence):
    n, errors, z = weights.sum(), weights.sum() - weights.max(), norm.isf(confidence)
    if not errors:
        return n and n * (1 - confidence ** (1 / n))
    rate = (errors + 0.5) / n  # the upper root of (limit - rate)² = z² · limit · (1 - limit) / n
    return n * np.roots([1 + z * z / n, -2 * rate - z * z / n, rate**2]).max()


@pytest.mark.parametrize("confidence", [0.05, 0.25])
def test_error_based_pruning_of_other_learner(confidence):
    def prune(node):
        as_leaf = estimate_errors(node.tree.weights[node.id], confidence)
        as_is, n_leaves = np.sum([prune(child) for child in node.children] or [(np.inf, 1)], axis=0)
        return (as_leaf, 1) if as_leaf <= as_is + 0.1 else (as_is, n_leaves)

    X, y = make_random_table(3, n_rows=400)
    grown = gt.ID3Classifier().fit(X, y)
    for weight in (1, 1e-9):
        pruned = gt.ID3Classifier(prune="error_based", confidence=confidence)
        pruned.fit(X, y, np.full(400, weight))
        assert pruned.get_n_leaves() == prune(grown.tree_[0])[1] < grown.get_n_leaves()


def test_subtree_raising_without_blending():
    table = ID3Learner().build_table(*make_random_table(1, n_rows=600))
    grown = ID3Learner().fit_preprocessed(table).tree
    plain, raised = (prune_error_based(grown, 0.25, rows) for rows in (None, table))
    assert raised.n_leaves < plain.n_leaves
    assert np.array_equal(recount_tree(raised, table).rows, raised.rows)


def test_high_confidence_warns():
    with pytest.warns(gt.GaintreeWarning, match="confidence"):
        gt.C45Classifier(confidence=0.6).fit(*load_bundled("weather"))


@pytest.mark.parametrize(
    "setting",
    [
        {"min_branch_weight": 0},
        {"min_branch_weight": "2"},
        {"missing": "drop"},
        {"min_gap": -1},
        {"min_gap": float("nan")},
        {"subtree_raising": "no"},
        {"max_depth": 1.5},
    ],
    ids=str,
)
def test_fit_raises_on_invalid_params(setting):
    with pytest.raises(SettingError, match=next(iter(setting))):
        gt.C45Classifier(**setting).fit(*load_bundled("weather"))

"""Edits and recounting, against routing the rows by hand."""

import numpy as np
import pytest

import gaintree as gt
from gaintree.table import conform_table
from gaintree.tree import Split, Test
from gaintree.tree.edit import collapse_nodes, extract_subtree, graft_subtrees, replace_split
from gaintree.tree.predict import NodeRowIndex
from gaintree.tree.statistics import recount_tree
from gaintree.tree.text import to_text
from tests.tables import make_random_table


def grow_random_tree(seed, n_classes, scale=1):
    X, y = make_random_table(seed, 150, n_classes)
    y = y if n_classes else y * scale
    weights = np.random.default_rng(seed).uniform(0.5, 2, 150)
    estimator = gt.TreeClassifier if n_classes else gt.TreeRegressor
    tree = estimator(prune="none", max_depth=5).fit(X, y, weights).tree_
    return tree, conform_table(X, y, tree.schema, weights)


@pytest.mark.parametrize(("n_classes", "scale"), [(3, 1), (0, 1), (0, 1e300)])
def test_recount_tree_on_training_rows_changes_nothing(n_classes, scale):
    tree, table = grow_random_tree(0, n_classes, scale)
    again = recount_tree(tree, table)
    for name in ("rows", "weights", "mean", "target_std", "value"):
        np.testing.assert_allclose(getattr(again, name), getattr(tree, name), 1e-9, 1e-12 * scale)


@pytest.mark.parametrize("seed", range(4))
def test_graft_subtrees_restores_collapsed_nodes(seed):
    tree, _ = grow_random_tree(seed, 2)
    nodes = np.flatnonzero((tree.depth == 2) & ~tree.is_leaf).tolist()
    top = collapse_nodes(tree, tree.depth == 2)
    assert top.max_depth == 2
    assert to_text(
        graft_subtrees(top, {node: extract_subtree(tree, node) for node in nodes[::-1]})
    ) == to_text(tree)


@pytest.mark.parametrize("keep_subtrees", [False, True])
def test_recount_tree_follows_replaced_split(keep_subtrees):
    tree, table = grow_random_tree(1, 0)
    split = Split(feature=0, test=Test.AT_LEAST, threshold=0.25, missing_branch=1)
    edited = recount_tree(replace_split(tree, 1, split, keep_subtrees=keep_subtrees), table)
    assert edited[1].split == split
    assert extract_subtree(edited, 1).n_nodes == (
        extract_subtree(tree, 1).n_nodes if keep_subtrees else 3
    )
    arrivals = NodeRowIndex(edited, table)
    for node in edited.walk():
        rows, _ = arrivals.find_rows(node.id)
        assert edited.n_rows[node.id] == len(rows)
        if len(rows):
            mean = np.average(table.y[rows], weights=table.weights[rows])
            assert edited.value[node.id, 0] == pytest.approx(mean)
        else:
            assert edited.value[node.id] == edited.value[node.parent.id]

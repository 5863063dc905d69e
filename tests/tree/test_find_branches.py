"""Routing through one split against routing through a tree."""

from dataclasses import replace

import numpy as np
import pytest

import gaintree as gt
from gaintree.table.conform import conform_rows
from gaintree.tree.build import make_stump
from gaintree.tree.predict import apply, find_branches
from tests.tables import make_random_table


@pytest.mark.parametrize("estimator_class", [gt.TreeClassifier, gt.C45Classifier])
def test_find_branches_matches_apply(estimator_class):
    X, y = make_random_table(0, 600)
    tree = (
        estimator_class(prune="none")
        .fit(X.filter(X["text"] != "c1"), y.filter(X["text"] != "c1"))
        .tree_
    )
    rows = conform_rows(X, tree.schema)
    splits = [node.split for node in tree.walk() if node.split]
    assert {split.feature for split in splits} == set(range(X.width))
    for split in splits:
        expected = apply(replace(make_stump(split, tree), blends=False), rows) - 1
        assert np.array_equal(find_branches(split, *rows.get_typed(split.feature)), expected)

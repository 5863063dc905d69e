"""The grower, with a splitter that has no rows: it halves ranges, and gains their length."""

from typing import NamedTuple

import pytest

from gaintree.learners.cart.grower import Batch, Splitter, grow_tree
from gaintree.learners.cart.training_data import make_limits
from gaintree.learners.params import StoppingParams
from gaintree.tree import Stop


class Interval(NamedTuple):
    start: int
    n_rows: int


class Halving(NamedTuple):
    gain: float


class HalvingSplitter(Splitter):
    def __init__(self, n_rows, min_gain=0, max_leaf_nodes=None):
        self.root = Interval(0, n_rows)
        self.limits = make_limits(StoppingParams(), n_rows, n_rows, 1)._replace(min_gain=min_gain)
        self.max_leaf_nodes = max_leaf_nodes
        self.leaves = {}
        self.batch_sizes = []

    def make_batches(self, nodes):
        return [Batch(nodes, as_subtrees=nodes[0].n_rows <= 2)] if nodes else []

    def find_best_splits(self, nodes):
        self.batch_sizes.append(len(nodes))
        return {node: Halving(node.n_rows) for node in nodes}

    def apply_splits(self, splits):
        return [Interval(start + i * n // 2, n // 2) for start, n in splits for i in (0, 1)]

    def close_nodes(self, nodes, reason):
        self.leaves |= dict.fromkeys(nodes, reason)

    def grow_subtrees(self, nodes):
        self.close_nodes(nodes, Stop.PURE)
        return []

    def build_tree(self):
        return self.leaves


@pytest.mark.parametrize(
    ("min_gain", "leaf_size", "reason"), [(0, 2, Stop.PURE), (5, 4, Stop.MIN_IMPURITY_DECREASE)]
)
def test_grow_tree_passes_whole_batches_to_splitter(min_gain, leaf_size, reason):
    splitter = HalvingSplitter(16, min_gain)
    leaves = grow_tree(splitter)
    assert leaves == {Interval(start, leaf_size): reason for start in range(0, 16, leaf_size)}
    assert splitter.batch_sizes == [1, 2, 4]


def test_grow_tree_splits_leftmost_best_node_up_to_leaf_limit():
    leaves = grow_tree(HalvingSplitter(16, max_leaf_nodes=5))
    expected = [(0, 2), (2, 2), (4, 4), (8, 4), (12, 4)]
    assert leaves == dict.fromkeys(expected, Stop.MAX_LEAF_NODES)

"""Pruning a tree to what best-first growth would have made."""

import heapq

import numpy as np

from gaintree._util.typing import Bools
from gaintree.splitting.criteria import TIE
from gaintree.tree import Stop, Tree
from gaintree.tree.edit import collapse_nodes


def limit_leaves(tree: Tree, max_leaves: int | None) -> Tree:
    if max_leaves is None or tree.n_leaves <= max_leaves:
        return tree
    return collapse_nodes(tree, find_best_first_leaves(tree, max_leaves), Stop.MAX_LEAF_NODES)


def find_best_first_leaves(tree: Tree, max_leaves: int, is_kept: Bools | None = None) -> Bools:
    """Return the mask of the nodes that are not split.

    Keep the split of highest gain, the leftmost among equals, up to `max_leaves`. A split with too
    many branches for that limit is skipped. Those in `is_kept` come first, and are kept regardless.
    """
    gains = np.where(tree.cost_decrease > TIE * tree.cost, tree.cost_decrease, 0)
    if is_kept is not None:
        gains[is_kept] = np.inf
        max_leaves = max(max_leaves, 1 + int((tree.n_children[is_kept] - 1).sum()))
    preorder_index, is_leaf = np.argsort(tree.preorder), np.ones(tree.n_nodes, bool)
    heap, n_spare_leaves = [(0.0, 0, 0)], max_leaves - 1
    while heap and n_spare_leaves:
        node = heapq.heappop(heap)[2]
        first, count = int(tree.first_child[node]), int(tree.n_children[node])
        if 0 < count <= n_spare_leaves + 1:
            is_leaf[node], n_spare_leaves = False, n_spare_leaves + 1 - count
            for child in range(first, first + count):
                gain = float(f"{gains[child]:.9e}")  # rounded, so that equal gains tie
                heapq.heappush(heap, (-gain, preorder_index[child], child))
    return is_leaf

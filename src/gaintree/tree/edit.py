"""Changing a tree's shape. Each edit gives a new tree, whose nodes are renumbered.

Nodes keep their counts, and predict from them. Where an edit sends rows another way, follow
it with `recount_tree`.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gaintree._util.typing import Bools
from gaintree.tree.build import NodeArrays, build_tree, make_stump
from gaintree.tree.node import Split, Test
from gaintree.tree.stop import Stop
from gaintree.tree.tree import Tree


def collapse_nodes(tree: Tree, nodes: Bools, reason: Stop = Stop.PRUNED) -> Tree:
    """Return the tree in which the flagged `nodes` are leaves."""
    arrays = NodeArrays.view_tree(tree)
    arrays.stop = tree.stop.copy()
    arrays.stop[nodes & ~tree.is_leaf] = reason
    return rebuild_tree(tree, arrays.take(np.flatnonzero(~tree.find_descendants(nodes))))


def graft_subtrees(tree: Tree, subtrees: Mapping[int, Tree]) -> Tree:
    """Return the tree with each of `subtrees` substituted for that node's subtree."""
    arrays = NodeArrays.from_trees([tree, *subtrees.values()])
    replaced = np.array(list(subtrees), np.int64)
    roots = np.cumsum([member.n_nodes for member in (tree, *subtrees.values())])[:-1]
    arrays.parent[roots] = tree.parent[replaced]
    # Each subtree's root stands where the node that it replaces stood, among the same siblings.
    order = np.arange(len(arrays.parent))
    order[replaced] = roots
    is_kept = np.ones(len(order), bool)
    is_kept[: tree.n_nodes] = ~tree.find_descendants(np.isin(np.arange(tree.n_nodes), replaced))
    is_kept[roots] = False
    return rebuild_tree(tree, arrays.take(order[is_kept]))


def extract_subtree(tree: Tree, node: int) -> Tree:
    """Return the node and all below it, as a tree of their own."""
    is_root = np.arange(tree.n_nodes) == node
    return rebuild_tree(
        tree,
        NodeArrays.from_trees([tree]).take(
            np.flatnonzero(is_root | tree.find_descendants(is_root))
        ),
    )


def replace_split(tree: Tree, node: int, split: Split, *, keep_subtrees: bool = False) -> Tree:
    """Return the tree with `split` at `node`, over new leaves or the old subtrees in order."""
    replacement = make_stump(split, tree)
    if keep_subtrees:
        children = enumerate(tree[node].children, start=1)
        replacement = graft_subtrees(
            replacement, {index: extract_subtree(tree, child.id) for index, child in children}
        )
    return graft_subtrees(tree, {node: replacement})


def bypass_splits(tree: Tree, survivors: Mapping[int, int]) -> tuple[Tree, list[int]]:
    """Replace each key of `survivors` by that child. Also return each node's former number."""
    old_nodes, parents = [0], [-1]
    for index, node in enumerate(old_nodes):  # the lists grow as they are read
        while node in survivors:
            old_nodes[index] = node = survivors[node]
        old_nodes += [child.id for child in tree[node].children]
        parents += [index] * tree.n_children[node]
    arrays = NodeArrays.view_tree(tree).take(np.array(old_nodes))
    arrays.parent = np.array(parents)
    return rebuild_tree(tree, arrays), old_nodes


def rebuild_tree(tree: Tree, nodes: NodeArrays) -> Tree:
    """Return a tree of these nodes, with the schema, criterion and blending of `tree`."""
    return build_tree(nodes, tree.schema, tree.criterion, blends=tree.blends)


def drop_untested_categories(tree: Tree) -> Tree:
    """Return the tree without the string categories of columns that it does not test."""
    tested = set(tree.feature[tree.test == Test.CATEGORY].tolist())
    schema = tree.schema.drop_unused_categories(tested)
    return tree if schema == tree.schema else replace(tree, schema=schema)

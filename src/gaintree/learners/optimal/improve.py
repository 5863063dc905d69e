"""Optimizing a greedy tree from the bottom up, so that a valid tree exists at any timeout."""

from dataclasses import replace
from functools import partial

import numpy as np

from gaintree._util.progress import Progress
from gaintree._util.threads import map_in_threads, split_range
from gaintree._util.typing import Array, Ints
from gaintree.learners.optimal._kernels.state import SearchContext
from gaintree.learners.optimal.search import (
    SearchTree,
    SubtreeSearch,
    build_subtree,
    select_masked_entries,
)
from gaintree.learners.optimal.timeout import run_with_deadline
from gaintree.table import Table
from gaintree.tree import MutableNode, Stop, Tree, assemble_tree
from gaintree.tree.predict import apply
from gaintree.tree.statistics import recount_tree

CELLS_PER_JOB = 2**12  # fewer are searched to depth two before a thread could start


class TreeOptimizer:
    """Replaces each subtree of a tree by the optimal one for its rows, from the bottom up.

    The root comes last and takes nearly all the time. The rest gives it a tight limit to start
    from, and gives a search that runs out of time something better than the greedy tree to show.
    """

    def __init__(
        self, table: Table, context: SearchContext, entries: Array, max_depth: int, n_threads: int
    ) -> None:
        self.table, self.context, self.entries = table, context, entries
        self.max_depth, self.n_threads = max_depth, n_threads
        self._root: SubtreeSearch | None = None
        self._columns_done: list[int] = []

    def optimize_tree(self, tree: Tree, deadline: float, verbose: bool | int) -> tuple[Tree, bool]:
        """Return the best tree found by the deadline, and whether it is proved optimal."""
        with Progress("Improving the greedy tree", len(self.entries), verbose=verbose) as progress:
            work, on_poll = (
                partial(self._optimize_bottom_up, tree),
                partial(self._report_progress, progress),
            )
            root, is_proved = run_with_deadline(deadline, self.context, work, on_poll)
            on_poll()
        tree = recount_tree(assemble_tree(root, tree.schema, tree.criterion), self.table)
        return _with_stops(tree, self.max_depth), is_proved

    def _optimize_bottom_up(self, tree: Tree) -> tuple[MutableNode, bool]:
        leaves = apply(tree, self.table)
        costs = compute_leaf_costs(tree, self.context, leaves).tolist()
        subtrees: dict[int, SearchTree] = {}
        for node in reversed(range(tree.n_nodes)):
            low = tree.first_child[node]
            if tree.is_leaf[node] or costs[node] <= costs[low] + costs[low + 1]:
                subtrees[node] = SearchTree()
            else:
                costs[node] = costs[low] + costs[low + 1]
            levels = self.max_depth - int(tree.depth[node])
            if levels and costs[node] > self.context.leaf_cost and not self.context.halt[0]:
                search = self._search_subtree(
                    self._select_node_entries(tree, leaves, node), levels, costs[node] + 1
                )
                if search.tree:
                    costs[node], subtrees[node] = search.cost, search.tree
        is_proved = not self.context.halt[0]
        return self._graft_subtrees(tree, leaves, subtrees), is_proved

    def _graft_subtrees(
        self, tree: Tree, leaves: Ints, subtrees: dict[int, SearchTree]
    ) -> MutableNode:
        """Copy the tree down to the first nodes in `subtrees`, and attach those there."""
        root = MutableNode()
        pending = [(root, tree[0])]
        for node, original in pending:  # breadth first: `pending` is the queue
            if original.id not in subtrees:
                node.split, node.children = original.split, [MutableNode(), MutableNode()]
                pending += zip(node.children, original.children, strict=True)
            elif subtrees[original.id] != SearchTree():
                entries = self._select_node_entries(tree, leaves, original.id)
                subtree = build_subtree(subtrees[original.id], self.table, self.context, entries)
                node.split, node.children = subtree.split, subtree.children
        return root

    def _select_node_entries(self, tree: Tree, leaves: Ints, node: int) -> Array:
        is_node = np.arange(tree.n_nodes) == node
        return select_masked_entries(
            self.entries, (is_node | tree.find_descendants(is_node))[leaves]
        )

    def _search_subtree(self, entries: Array, levels: int, limit: int) -> SubtreeSearch:
        search = SubtreeSearch(self.context, entries, limit)
        self._root = search if levels == self.max_depth else None
        for depth, columns in search.iterate_depths(levels):
            n_jobs = len(columns)
            if depth == 2:  # the kernel does best with many columns at a time
                n_jobs = max(min(self.n_threads, entries.size // CELLS_PER_JOB), n_jobs // 16)
            jobs = [columns[span] for span in split_range(len(columns), n_jobs)]
            map_in_threads(partial(self._try_columns, search, depth), jobs, self.n_threads)
        return search

    def _try_columns(self, search: SubtreeSearch, depth: int, columns: Ints) -> None:
        search.try_columns(depth, columns)
        if depth == self.max_depth and not self.context.halt[0]:
            self._columns_done += columns.tolist()

    def _report_progress(self, progress: Progress) -> None:
        label = None
        if self._root:
            fraction = self._root.cost / self.context.weights.sum()
            label = f"Searching: the best tree so far costs {fraction:.2%} of the weight"
        progress.advance(len(self._columns_done) - progress.completed, label)


def compute_leaf_costs(tree: Tree, context: SearchContext, leaves: Ints) -> Ints:
    """Return what each node would cost as a leaf, given the leaf that each row reaches."""
    weights = np.zeros(tree.weights.shape, np.int64)
    np.add.at(weights, (leaves, context.classes), context.weights)
    for node in range(tree.n_nodes - 1, 0, -1):
        weights[tree.parent[node]] += weights[node]
    return np.asarray(weights.sum(axis=1) - weights.max(axis=1) + context.leaf_cost)


def _with_stops(tree: Tree, max_depth: int) -> Tree:
    stop = np.where(tree.depth == max_depth, Stop.MAX_DEPTH, Stop.NO_GAIN)
    stop[np.count_nonzero(tree.rows, axis=1) == 1] = Stop.PURE
    stop[~tree.is_leaf] = Stop.NONE
    return replace(tree, stop=stop.astype(np.int8))

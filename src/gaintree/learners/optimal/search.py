"""Branch and bound for one node. It calls itself once per level, and the levels are few."""

import copy
import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gaintree._util.typing import Array, Bools, Ints
from gaintree.learners.cart.candidates import convert_row_split
from gaintree.learners.optimal._kernels.lower_bounds import fill_lower_bounds
from gaintree.learners.optimal._kernels.orderings import (
    EvaluatedCut,
    Ordering,
    compute_side_bounds,
    fill_ordering,
    find_promising_cuts,
    list_orderings,
)
from gaintree.learners.optimal._kernels.state import (
    DETAIL_BITS,
    INFINITE_COST,
    LEAF,
    SearchContext,
    allocate_batch,
)
from gaintree.learners.optimal._kernels.stumps import find_best_stump
from gaintree.learners.optimal._kernels.two_levels import Orderings, search_two_levels
from gaintree.splitting.entries import filter_entries, get_rows
from gaintree.table import Table
from gaintree.tree import MutableNode


class SearchTree(NamedTuple):
    """A test, and the subtrees of its low and high sides. A stump's two leaves are left out."""

    test: int = LEAF
    sides: tuple[SearchTree, ...] = ()


def allocate_ordering(context: SearchContext, entries: Array) -> Ordering:
    """Allocate arrays that can hold any ordering of a node."""
    low_weights, tests = np.zeros((2, entries.shape[1] + 1), np.int64)
    return Ordering(np.zeros(len(context.weights), np.int32), low_weights, tests)


def select_masked_entries(entries: Array, row_mask: Bools) -> Array:
    """Return a node's entries for the rows in `row_mask`, which covers the whole table."""
    selected = np.empty((len(entries), np.count_nonzero(row_mask[get_rows(entries[0])])), np.uint64)
    filter_entries(entries, row_mask, selected)
    return selected


def build_subtree(
    search_tree: SearchTree, table: Table, context: SearchContext, entries: Array
) -> MutableNode:
    """Convert a `SearchTree` to nodes with thresholds and routes, but no counts."""
    root = MutableNode()
    pending = [(root, search_tree, entries)]
    for node, (test, sides), entries in pending:  # breadth first: `pending` is the queue
        if test == LEAF:
            continue
        column, is_high = _decode_test(test, context, entries)
        if is_high[get_rows(entries[column, :1])[0]]:  # the first category takes the first branch
            is_high, sides = ~is_high, sides[::-1]
        node.split = convert_row_split(
            table, column, entries[column], is_high[get_rows(entries[column])]
        )
        node.children = [MutableNode(), MutableNode()]
        for child, side, row_mask in zip(node.children, sides, (~is_high, is_high), strict=False):
            pending.append((child, side, select_masked_entries(entries, row_mask)))
    return root


def _decode_test(test: int, context: SearchContext, entries: Array) -> tuple[int, Bools]:
    """Return a test's column, and which rows it sends to the high side."""
    column, detail = divmod(test, 1 << DETAIL_BITS)
    ordering = allocate_ordering(context, entries)
    number = detail if context.n_categories[column] else detail % 2
    last = fill_ordering(context, column, entries[column], number, ordering)
    return column, ordering.group >= 1 + np.searchsorted(ordering.tests[1:last], test)


def search_one_level(context: SearchContext, entries: Array) -> tuple[int, int, Ints]:
    """Return the cost and test of a node's best stump or leaf, and each column's lower bound."""
    batch = allocate_batch(context, entries)
    batch.cuts[0] = INFINITE_COST  # so that every row is on its low side
    fill_lower_bounds(context, entries, batch, 1)
    return *find_best_stump(context, entries, batch, 0), batch.lower_bounds[0]


class SubtreeSearch:
    """Looks for the best tree for some rows, among those that cost less than `limit`.

    It starts with the best leaf or stump, and `try_columns` goes deeper. Costs are exact and ties
    go to the smaller test, so neither the order of the columns nor threads can change the answer.

    Attributes
    ----------
    tree : SearchTree or None
        The best tree so far, if any has gone below the limit.
    cost : int
        Its cost, or else the limit.
    lower_bound : int
        Once the search is over, a lower bound for these rows even if leaves had no minimum weight.
        Only such a bound says anything about the neighbouring cuts.
    """

    def __init__(self, context: SearchContext, entries: Array, limit: int) -> None:
        self.context, self.entries = context, entries
        self.tree: SearchTree | None = None
        self.cost = self.lower_bound = limit
        self._lock = threading.Lock()
        cost, test, self._stump_bounds = search_one_level(context, entries)
        self._stump_bound = int(self._stump_bounds.min())
        self._update_incumbent(cost, SearchTree(test), self._stump_bound)

    @property
    def test(self) -> int:
        """The first test of the best tree. With no tree yet, one that nothing ties with."""
        return self.tree.test if self.tree else LEAF - 1

    def with_incumbent(self, cost: int, tree: SearchTree) -> SubtreeSearch:
        """Return a search of the same rows whose best tree so far is `tree`."""
        copied = copy.copy(self)
        copied.cost, copied.tree = cost, tree
        return copied

    def iterate_depths(self, max_depth: int) -> Iterator[tuple[int, Ints]]:
        """Yield each depth to search, with the most promising columns first.

        A shallow search is cheap, and its tree sets the limit for the next.
        """
        columns = self._stump_bounds.argsort()
        for depth in range(2, min(max_depth, self.entries.shape[1] - 1) + 1):
            if (depth + 1) * self.context.leaf_cost > self.cost:  # its leaves alone cost more
                return
            yield depth, columns

    def try_columns(self, depth: int, columns: Ints) -> None:
        """Try the trees of this depth whose first test is on one of the columns."""
        ordering_ids = list_orderings(self.context, self.entries, columns)
        if depth == 2:
            self._try_two_levels(ordering_ids)
            return
        ordering = allocate_ordering(self.context, self.entries)
        for column, number in ordering_ids.tolist():
            if self.context.halt[0]:
                return
            last_cut = fill_ordering(self.context, column, self.entries[column], number, ordering)
            self._try_ordering(depth, ordering, last_cut)

    def _try_two_levels(self, ordering_ids: Ints) -> None:
        with self._lock:
            start = [self.cost, self.test, LEAF, LEAF, self.lower_bound]
        best = np.array(start)
        context, entries, batch = (
            self.context,
            self.entries,
            allocate_batch(self.context, self.entries),
        )
        orderings = Orderings(*np.empty((2, len(batch.cuts), len(batch.rows) + 1), np.int64))
        search_two_levels(context, entries, batch, orderings, ordering_ids, self._stump_bound, best)
        cost, test, low, high, lower_bound = best.tolist()
        is_new = [cost, test, low, high] != start[:-1]
        tree = SearchTree(test, (SearchTree(low), SearchTree(high))) if is_new else None
        self._update_incumbent(cost, tree, lower_bound)

    def _try_ordering(self, depth: int, ordering: Ordering, last_cut: int) -> None:
        """Bisect the cuts that could still win, until their neighbours rule out all the rest."""
        leaf_cost = self.context.leaf_cost
        pending = [
            (EvaluatedCut(0, leaf_cost, leaf_cost), EvaluatedCut(last_cut, leaf_cost, leaf_cost))
        ]
        while pending and not self.context.halt[0]:
            before, after = pending.pop()
            limit = self._get_cost_limit(int(ordering.tests[before.cut + 1]))
            first, last = find_promising_cuts(ordering.low_weight, before, after, limit)
            if first > last:
                continue
            cut = (first + last) // 2
            # Each unit by which this cut misses the limit rules out that much weight around it.
            slack = max(
                ordering.low_weight[last] - ordering.low_weight[cut],
                ordering.low_weight[cut] - ordering.low_weight[first],
            )
            lower_bounds = compute_side_bounds(ordering.low_weight, before, cut, after)
            evaluated = self._try_cut(
                depth, ordering, EvaluatedCut(cut, *lower_bounds), last_cut, limit + int(slack)
            )
            pending += [(evaluated, after), (before, evaluated)]

    def _try_cut(
        self, depth: int, ordering: Ordering, bounds: EvaluatedCut, last_cut: int, limit: int
    ) -> EvaluatedCut:
        """Search both sides of a cut, as far as it takes to show that they cost `limit`."""
        cut, low_bound, high_bound = bounds
        weight = int(ordering.low_weight[cut])
        if min(weight, ordering.low_weight[last_cut] - weight) < self.context.min_weight:
            self._update_incumbent(limit, None, low_bound + high_bound)
            return bounds
        is_high = ordering.group >= cut
        low = self._solve_side(~is_high, depth - 1, limit - high_bound)
        low_bound = max(low_bound, low.lower_bound)
        if low_bound + high_bound >= limit:
            return EvaluatedCut(cut, low_bound, high_bound)
        high = self._solve_side(is_high, depth - 1, limit - low_bound)
        high_bound = max(high_bound, high.lower_bound)
        tree = (
            low.tree and high.tree and SearchTree(int(ordering.tests[cut]), (low.tree, high.tree))
        )
        self._update_incumbent(low.cost + high.cost, tree, low_bound + high_bound)
        return EvaluatedCut(cut, low_bound, high_bound)

    def _solve_side(self, row_mask: Bools, max_depth: int, limit: int) -> SubtreeSearch:
        side = SubtreeSearch(self.context, select_masked_entries(self.entries, row_mask), limit)
        for depth, columns in side.iterate_depths(max_depth):
            side.try_columns(depth, columns)
        return side

    def _get_cost_limit(self, test: int) -> int:
        """Return the cost that a tree starting with this test, or a larger one, must be below."""
        with self._lock:
            return self.cost + (test <= self.test)

    def _update_incumbent(self, cost: int, tree: SearchTree | None, lower_bound: int) -> None:
        with self._lock:
            self.lower_bound = min(self.lower_bound, lower_bound)
            if tree and (cost, tree.test) <= (self.cost, self.test):
                self.cost, self.tree = cost, tree

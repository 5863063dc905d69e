"""The exhaustive split search in NumPy, for an objective that has no kernel."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from gaintree._util.typing import Array, Bools, Floats, Ints
from gaintree.learners.cart._kernels.records import OpenNode
from gaintree.learners.cart._kernels.state import SplitInfo
from gaintree.learners.cart.sorted_splitter import SortedSplitter, find_best_split_info
from gaintree.learners.cart.splitter import NodeSummary, RowSplit, find_best_feature
from gaintree.objectives.regression import RegressionObjective
from gaintree.splitting.criteria import NO_SCORE, TIE, make_class_stats
from gaintree.splitting.entries import MISSING_KEY, get_keys, get_rows
from gaintree.tree import Stop

MAX_EXHAUSTIVE_CATEGORIES = 12  # more are ordered by their centers, and cut in that order

# A column's rows in some order, as positions, and the sizes of the prefixes that may go left.
type Scan = tuple[Ints, Ints]


class GenericSplitter(SortedSplitter):
    """Scores every cut with `Objective.compute_prefix_impurities`."""

    def can_grow_subtree(self, node: OpenNode) -> bool:
        return False

    def summarize_node(self, node: OpenNode) -> NodeSummary:
        summary = super().summarize_node(node)
        weight, reason = summary.stats.weight, summary.stop_reason
        impurity = self.data.objective.compute_impurity(
            *self._get_targets(self.get_column(node, 0))
        )
        if reason in (Stop.NONE, Stop.MIN_IMPURITY):  # the kernel compared its own impurity
            is_low = impurity <= self.limits.min_impurity * (1 + TIE)
            reason = Stop.MIN_IMPURITY if is_low else Stop.NONE
        stats = make_class_stats(weight, weight * impurity, TIE * weight * impurity, 0.0)
        return summary._replace(stop_reason=reason, stats=stats)

    def search_features(self, summary: NodeSummary, features: slice) -> SplitInfo:
        splits = map(partial(self._search_feature, summary), range(features.start, features.stop))
        infos = [SplitInfo(split.gain, split.feature, 0, False, split.gain) for split in splits]
        return find_best_split_info(infos, summary.stats.tolerance)

    def make_row_split(self, summary: NodeSummary, info: SplitInfo) -> RowSplit:
        return self._search_feature(summary, info.feature)

    def _get_targets(self, column: Array) -> tuple[Array, Floats]:
        rows, weights = get_rows(column), self.targets.weights
        return self.data.table.y[rows], np.ones(len(rows)) if weights is None else weights[rows]

    def _search_feature(self, summary: NodeSummary, feature: int) -> RowSplit:
        """Return the column's best split. Its gain is `NO_SCORE` if the limits allow none."""
        column, tolerance = self.get_column(summary.node, feature), summary.stats.tolerance
        best = RowSplit(feature, NO_SCORE, np.zeros(len(column), np.uint8))
        keys = get_keys(column)
        if keys[0] == keys[-1]:
            return best
        y, weights = self._get_targets(column)
        is_category = self.data.is_category[feature]
        scans = self._list_subset_scans(keys, y, weights) if is_category else _list_cut_scans(keys)
        for order, sizes in scans:
            gains = summary.stats.cost - self._compute_split_costs(y[order], weights[order], sizes)
            index = find_best_feature(gains, tolerance)
            if index >= 0 and gains[index] > best.gain + tolerance:
                goes_right: Bools = np.argsort(order) >= sizes[index]
                # The lowest value goes left, as the split records require.
                sides = (goes_right ^ goes_right[0]).astype(np.uint8)
                best = RowSplit(feature, float(gains[index]), sides)
        return best

    def _compute_split_costs(self, y: Array, weights: Floats, sizes: Ints) -> Floats:
        """Return the cost of both sides of each cut; infinite where a side is too small."""
        costs = np.zeros(len(sizes))
        for step, side_sizes in ((1, sizes), (-1, len(y) - sizes)):
            side_weights = np.cumsum(weights[::step])[side_sizes - 1]
            costs += side_weights * self.data.objective.compute_prefix_impurities(
                y[::step], weights[::step], side_sizes
            )
            costs[side_sizes < self.limits.min_rows_in_leaf] = np.inf
            costs[side_weights < self.limits.min_weight_in_leaf * (1 - TIE)] = np.inf
        return costs

    def _list_subset_scans(self, keys: Ints, y: Array, weights: Floats) -> Iterator[Scan]:
        """Yield the category subsets. Missing values are one more category."""
        _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
        if len(counts) <= MAX_EXHAUSTIVE_CATEGORIES:
            for subset in range(2, 2 ** len(counts), 2):
                sides = subset >> groups & 1
                yield np.argsort(sides, kind="stable"), np.array([len(sides) - sides.sum()])
            return
        objective = self.data.objective
        if isinstance(objective, RegressionObjective):
            centers = objective.compute_group_centers(groups, y, weights)
        else:  # the fraction of the commonest class
            is_commonest = y == np.bincount(y, weights).argmax()
            centers = np.bincount(groups, weights * is_commonest) / np.bincount(groups, weights)
        ranking = np.argsort(centers, kind="stable")
        yield np.argsort(np.argsort(ranking)[groups]), np.cumsum(counts[ranking])[:-1]


def _list_cut_scans(keys: Ints) -> Iterator[Scan]:
    """Yield an ordered column's cuts with the missing values on the right, and then on the left."""
    order = np.arange(len(keys))
    sizes = np.flatnonzero(keys[1:] != keys[:-1]) + 1
    yield order, sizes
    if n_missing := np.count_nonzero(keys == int(MISSING_KEY)):
        yield np.roll(order, n_missing), sizes[:-1] + n_missing

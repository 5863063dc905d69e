"""Moving each threshold of a pruned tree to the roundest value that loses almost no gain."""

import math
from dataclasses import replace

import numpy as np

from gaintree._util.typing import Bools, Floats, Ints
from gaintree.learners.params import CommonParams
from gaintree.table import Table
from gaintree.tree import Stop, Test, Tree
from gaintree.tree.edit import collapse_nodes
from gaintree.tree.predict import apply
from gaintree.tree.statistics import recount_tree

# A rounded threshold may lose this fraction of the split's gain. Up to the larger fraction it may
# lose what two splits of noise would gain, since the rows cannot distinguish such thresholds.
MAX_GAIN_LOSS, MAX_NOISE_GAIN_LOSS = 0.02, 0.1
MAX_DIGITS = 12  # of a threshold; one that needs more stays as it is


def round_thresholds(tree: Tree, table: Table, params: CommonParams) -> Tree:
    """Return the tree with rounded thresholds, from the root down, and new counts."""
    min_samples_leaf = getattr(params, "min_samples_leaf", 1)
    min_rows = (
        math.ceil(min_samples_leaf * table.n_rows)
        if isinstance(min_samples_leaf, float)
        else min_samples_leaf
    )
    min_weight = params.min_weight_fraction_leaf * tree.weight[0]
    is_number = np.array([column.is_number and not column.step for column in tree.schema.columns])
    can_round = (
        (tree.test == Test.AT_LEAST) & is_number[tree.feature] & (abs(tree.threshold) < 1e15)
    )
    for depth in np.unique(tree.depth[can_round]).tolist():
        nodes = np.flatnonzero(can_round & (tree.depth == depth))
        thresholds = tree.threshold.copy()
        thresholds[nodes] = _LevelRounder(
            tree, table, nodes, min_rows, min_weight
        ).find_roundest_thresholds()
        tree = replace(tree, threshold=thresholds)
    tree = recount_tree(tree, table)
    is_small = (tree.n_rows < min_rows) | (tree.weight < min_weight * (1 - 1e-12))
    return collapse_nodes(tree, tree.sum_by_parent(is_small[1:].astype(float)) > 0, Stop.NO_SPLIT)


class _LevelRounder:
    """The rows at some nodes of one depth. Each row's `slot` is its node's position among them."""

    def __init__(self, tree: Tree, table: Table, nodes: Ints, min_rows: int, min_weight: float):
        slot_of = np.full(tree.n_nodes, -1)
        slot_of[nodes] = np.arange(len(nodes))
        for depth in range(tree.depth[nodes[0]] + 1, tree.max_depth + 1):
            level = slice(*tree.depth.searchsorted([depth, depth + 1]))
            slot_of[level] = slot_of[tree.parent[level]]
        slots = slot_of[apply(tree, table)]
        rows = np.flatnonzero(slots >= 0)
        self.slot, self.n_slots, self.exact_thresholds = (
            slots[rows],
            len(nodes),
            tree.threshold[nodes],
        )
        self.x, features = np.empty(len(rows)), tree.feature[nodes][self.slot]
        for feature in np.unique(tree.feature[nodes]).tolist():
            values = table.column(feature).take(rows[features == feature])
            self.x[features == feature] = np.where(values.is_missing(), np.nan, values.data)
        self.missing_right = np.isnan(self.x) & (tree.missing_branch[nodes] == 1)[self.slot]
        self.weights = table.row_weights[rows] / tree.weight[0]
        self.min_rows, self.min_weight = min_rows, min_weight / tree.weight[0]
        # Gain is measured by squared error, which for classes is Gini impurity.
        self.width = tree.schema.target.width
        self.cell, self.weighted_targets = self.slot, self.weights
        if tree.schema.target.is_regression:
            self.y = table.y[rows] / tree.cost_unit - (tree.mean[nodes] / tree.cost_unit)[self.slot]
            self.weighted_targets = self.weights * self.y
        else:
            self.cell = self.slot * self.width + table.y[rows]

    def find_roundest_thresholds(self) -> Floats:
        """Return each node's first acceptable threshold, on steps of 100, 50, 10, 5, 1..."""
        gain, _ = self._compute_gains(self.exact_thresholds)
        tolerance = np.clip(
            2 * self._compute_noise_gain(), MAX_GAIN_LOSS * gain, MAX_NOISE_GAIN_LOSS * gain
        )
        rounded, is_open = self.exact_thresholds.copy(), np.ones(self.n_slots, bool)
        leading_power = (
            np.floor(np.log10(np.where(self.exact_thresholds == 0, 1, abs(self.exact_thresholds))))
            + 1
        )
        for step_index in range(2 * MAX_DIGITS):
            power, unit = leading_power - (step_index + 1) // 2, 5.0 if step_index % 2 else 1.0
            up, down = 10 ** np.maximum(power, 0), 10 ** np.clip(-power, 0, 22)
            best = np.full(self.n_slots, -np.inf)
            for side in (np.floor, np.ceil):
                thresholds = side(self.exact_thresholds * down / up / unit) * unit * up / down + 0.0
                gains, is_allowed = self._compute_gains(thresholds)
                is_better = is_open & is_allowed & (gains >= gain - tolerance) & (gains > best)
                rounded[is_better], best[is_better] = thresholds[is_better], gains[is_better]
            is_open &= np.isinf(best)
            if not is_open.any():
                break
        return rounded

    def _compute_gains(self, thresholds: Floats) -> tuple[Floats, Bools]:
        """Return each node's gain at its threshold, and whether both sides are large enough."""
        right = (self.x >= thresholds[self.slot]) | self.missing_right
        gains, is_allowed = np.zeros(self.n_slots), np.ones(self.n_slots, bool)
        for side in (right, ~right):
            weight = self._sum_by_slot(self.weights * side)
            gains += self._sum_squared_means(self.weighted_targets * side, weight)
            is_allowed &= (self._sum_by_slot(side * 1.0) >= self.min_rows) & (
                weight >= self.min_weight
            )
        return gains - self._sum_squared_means(
            self.weighted_targets, self._sum_by_slot(self.weights)
        ), is_allowed

    def _compute_noise_gain(self) -> Floats:
        total = self._sum_by_slot(
            self.weights if self.width > 1 else self.weighted_targets * self.y
        )
        squared_error = total - self._sum_squared_means(
            self.weighted_targets, self._sum_by_slot(self.weights)
        )
        return np.asarray(
            squared_error / np.maximum(np.bincount(self.slot, minlength=self.n_slots), 1)
        )

    def _sum_squared_means(self, values: Floats, weight: Floats) -> Floats:
        sums = np.bincount(self.cell, values, self.n_slots * self.width).reshape(-1, self.width)
        return np.asarray((sums**2).sum(axis=1) / np.where(weight > 0, weight, 1))

    def _sum_by_slot(self, values: Floats) -> Floats:
        return np.bincount(self.slot, values, self.n_slots).astype(np.float64)

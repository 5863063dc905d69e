"""Squared error: nodes predict the mean, and the impurity is the variance."""

from typing import TYPE_CHECKING

import numpy as np

from gaintree._util.typing import Array, Floats, Ints
from gaintree.objectives.base import Score, Scorer, divide_or_zero, floor_power_of_two
from gaintree.objectives.regression import RegressionObjective, compute_prefix_means, sum_by_node
from gaintree.table import Table

if TYPE_CHECKING:
    from gaintree.tree import Tree


class MeanObjective(RegressionObjective):
    """A loss that the weighted mean minimizes."""

    predicts_mean = True

    def find_center(self, y: Floats, weights: Floats) -> float:
        return compute_weighted_mean(y, weights)

    def compute_group_centers(self, groups: Ints, y: Floats, weights: Floats) -> Floats:
        fractions = divide_or_zero(weights, np.bincount(groups, weights)[groups])
        return np.bincount(groups, y * fractions).astype(np.float64)


class SquaredError(MeanObjective):
    impurity_name = impurity_label = "variance"
    criterion_label = "squared error"
    metric = "rmse"
    dispersion_name = "sd"
    loss_formula = "{squared_residual}"
    stores_loss = False

    def compute_row_losses(self, y: Floats, predicted: Floats) -> Floats:
        return (y - predicted) ** 2

    def rescale_targets(self, y: Array) -> tuple[Array, float]:
        unit = floor_power_of_two(np.abs(y).max())
        return y / unit - np.median(y / unit), unit

    def compute_prefix_impurities(self, y: Array, weights: Floats, sizes: Ints) -> Floats:
        means = compute_prefix_means(y, weights, sizes)
        return np.maximum(compute_prefix_means(y**2, weights, sizes) - means**2, 0)

    def compute_node_impurities(self, tree: Tree, unit: float = 1.0) -> Floats:
        with np.errstate(over="ignore"):
            return (tree.target_std / unit) ** 2

    def get_cost_unit(self, tree: Tree) -> float:
        return float(tree.target_std[0]) or 1.0

    def get_dispersions(self, tree: Tree) -> Floats:
        return tree.target_std

    def make_scorer(self, table: Table, *, scores_probabilities: bool = False) -> Scorer:
        return R2Scorer(table)


def compute_weighted_mean(values: Floats, weights: Floats) -> float:
    """Return the weighted mean; exactly the value itself where all are equal."""
    return float(values[0] + np.sum((values - values[0]) * (weights / weights.sum())))


class R2Scorer(Scorer):
    """The fraction of the whole table's variance that is explained. It sums w, w·y and w·y²."""

    metric = "R²"

    def __init__(self, table: Table) -> None:
        super().__init__(table)
        self._exponent = -np.frexp(np.abs(table.y).max())[1]  # so that no square overflows
        y = np.ldexp(table.y, self._exponent)
        self._mean = np.average(y, weights=self.weights)
        self._std = np.average((y - self._mean) ** 2, weights=self.weights) ** 0.5 or 1.0

    def accumulate_rows(self, tree: Tree, leaves: Ints, rows: Ints, weights: Floats) -> Floats:
        y = self._standardize(self.table.y[rows])
        return sum_by_node(tree, leaves, weights, weights * y, weights * y * y)

    def get_training_sums(self, tree: Tree) -> Floats:
        weights = tree.weight / tree.weight[0]
        means = self._standardize(tree.mean)
        return np.column_stack((weights, weights * means, weights * (1 + means[0] ** 2)))

    def score(self, tree: Tree, value: Floats, sums: Floats) -> Score:
        """Moving a prediction from a to b takes (b - a)(2y - a - b) off a row's squared error."""
        means = self._standardize(value[:, 0])
        weights, totals, squares = sums.T
        before, after = means[tree.parent[1:]], means[1:]
        gains = (after - before) * (2 * totals[1:] - (before + after) * weights[1:])
        root = weights[0] - squares[0] + means[0] * (2 * totals[0] - means[0] * weights[0])
        return Score(float(root), tree.sum_by_parent(gains))

    def _standardize(self, y: Floats) -> Floats:
        return np.asarray((np.ldexp(y, self._exponent) - self._mean) / self._std)

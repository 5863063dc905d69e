"""Poisson deviance, for counts: nodes predict a rate, and the impurity is half the deviance."""

from typing import TYPE_CHECKING

import numpy as np

from gaintree._util.typing import Array, Floats, Ints
from gaintree.errors import DataError
from gaintree.objectives.base import Score, Scorer, divide_or_zero, floor_power_of_two
from gaintree.objectives.regression import compute_prefix_means, sum_by_node
from gaintree.objectives.squared_error import MeanObjective
from gaintree.table import Table

if TYPE_CHECKING:
    from gaintree.tree import Tree

MIN_RATE = 1e-300  # in a logarithm


class Poisson(MeanObjective):
    impurity_name = "half deviance"
    impurity_label = "deviance"
    criterion_label = "Poisson deviance"
    metric = "poisson_deviance"
    loss_formula = "y {ln}(y / {center})"
    models_counts = True
    min_smoothing = 1.0  # keeps the rate of a leaf without events above zero

    def validate_target(self, table: Table) -> None:
        if table.y.min() < 0:
            first = int((table.y < 0).argmax())
            row = first if table.present is None else np.flatnonzero(table.present)[first]
            raise DataError(
                f'criterion="poisson" is for counts, but the target is negative in row {row} '
                '(counted from 0). Correct that row, or use criterion="squared_error".'
            )

    def compute_row_losses(self, y: Floats, predicted: Floats) -> Floats:
        """Return the whole deviance, as the metric reports it."""
        return 2 * (xlogx(y) - y * np.log(np.maximum(predicted, MIN_RATE)) - y + predicted)

    def rescale_targets(self, y: Array) -> tuple[Array, float]:
        unit = floor_power_of_two(np.sqrt(np.abs(y).max()))
        return y / unit / unit, unit

    def compute_group_impurities(self, groups: Ints, y: Array, weights: Floats) -> Floats:
        means, terms = (self.compute_group_centers(groups, v, weights) for v in (y, xlogx(y)))
        return np.maximum(terms - xlogx(means), 0)

    def compute_prefix_impurities(self, y: Array, weights: Floats, sizes: Ints) -> Floats:
        means, terms = (compute_prefix_means(v, weights, sizes) for v in (y, xlogx(y)))
        return np.maximum(terms - xlogx(means), 0)

    def summarize_nodes(self, tree: Tree, leaves: Ints, table: Table) -> tuple[Floats, Floats]:
        terms = sum_by_node(tree, leaves, table.row_weights * xlogx(table.y))[:, 0]
        losses = divide_or_zero(terms, tree.weight) - xlogx(tree.mean)
        return tree.center, np.where(tree.target_std > 0, np.maximum(losses, 0), 0)

    def get_dispersions(self, tree: Tree) -> Floats:
        """Return the mean, which is also the variance of a Poisson count."""
        return tree.mean

    def make_scorer(self, table: Table, *, scores_probabilities: bool = False) -> Scorer:
        return DevianceScorer(table)


class DevianceScorer(Scorer):
    """D², the counterpart of R² for Poisson deviance. It sums w, w·y and w·y·log y."""

    metric = "D²"

    def __init__(self, table: Table) -> None:
        super().__init__(table)
        self._unit = table.y.max() or 1.0  # so that y·log y does not overflow
        self._y = y = table.y / self._unit
        self._null_loss = float(self.weights @ xlogx(y) - xlogx(self.weights @ y)) or 1.0

    def accumulate_rows(self, tree: Tree, leaves: Ints, rows: Ints, weights: Floats) -> Floats:
        y = self._y[rows]
        return sum_by_node(tree, leaves, weights, weights * y, weights * xlogx(y))

    def get_training_sums(self, tree: Tree) -> Floats:
        means = tree.mean / self._unit
        per_weight = np.ones(tree.n_nodes), means, tree.loss / self._unit + xlogx(means)
        return np.asarray(np.column_stack(per_weight) * (tree.weight / tree.weight[0])[:, None])

    def score(self, tree: Tree, value: Floats, sums: Floats) -> Score:
        rates = np.maximum(value[:, 0] / self._unit, MIN_RATE)
        weights, events, terms = sums.T
        losses = terms - events * np.log(rates) - events + weights * rates
        return Score.from_losses(tree, weights[0], losses / self._null_loss)


def xlogx(x: Floats) -> Floats:
    return np.asarray(x * np.log(np.where(x > 0, x, 1)))

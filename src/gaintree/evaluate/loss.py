"""The loss that a tree is judged by, and the fixed answer that it has to beat."""

import math

import numpy as np

from gaintree._util.typing import Array, Floats
from gaintree.evaluate import metrics
from gaintree.model.evaluation import Standing
from gaintree.objectives.base import Objective
from gaintree.objectives.regression import RegressionObjective
from gaintree.schema import Target


class Loss:
    """That of the tree's criterion for numbers. For classes, errors at their costs and weights."""

    def __init__(self, target: Target, objective: Objective) -> None:
        self.target = target
        self.objective = objective

    @property
    def metric(self) -> str:
        """The name of the score that goes with it."""
        if self.target.costs:
            return "cost"
        return "weighted_errors" if self.target.class_weights else self.objective.metric

    def compute_row_losses(self, actual: Array, predicted: Array) -> Floats:
        if isinstance(self.objective, RegressionObjective):
            return self.objective.compute_row_losses(actual, predicted)
        losses = np.asarray(actual != predicted, np.float64)
        if self.target.costs:  # a class that training never saw costs 1, whatever is predicted
            losses = np.array([*self.target.costs, [1.0] * self.target.width])[actual, predicted]
        weights = self.target.class_weights
        return losses * np.append(weights, 1)[actual] if weights else losses

    def find_best_constant(self, actual: Array, weights: Floats) -> float:
        """The one answer that suits these very rows best, so that it is never a straw man."""
        if isinstance(self.objective, RegressionObjective):
            return self.objective.find_center(actual, weights)
        totals = np.bincount(actual, weights, self.target.width)
        if self.metric == "accuracy":
            return max(self.target.tie_order, key=totals.__getitem__)
        classes = np.arange(len(totals))
        return min(
            self.target.tie_order,
            key=lambda k: float(
                totals @ self.compute_row_losses(classes, np.full_like(classes, k))
            ),
        )

    def compare_with_constant(
        self, actual: Array, predicted: Array, constant: float, sample: metrics.Sample
    ) -> Standing:
        """Compare the tree's loss with the constant's, row by row."""
        columns = np.stack((actual, np.full_like(predicted, constant), predicted))
        actual, *answers = self.objective.rescale_targets(columns)[0]
        theirs, mine = (self.compute_row_losses(actual, each) for each in answers)
        baseline_loss, loss = (np.average(each, weights=sample.weights) for each in (theirs, mine))
        if loss >= baseline_loss or math.isclose(loss, baseline_loss):
            return "no_better"
        n_errors = 2.0
        if sample.clusters is not None:
            n_errors = max(n_errors, metrics.compute_t_quantile(sample.count_observations() - 1))
        margin = n_errors * sample.compute_standard_error(theirs - mine)
        return "better" if baseline_loss - loss > margin else "unclear"

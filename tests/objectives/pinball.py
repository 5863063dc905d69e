"""Pinball loss: a whole objective, which `test_registry.py` adds to a copy of the package."""

import numpy as np

from gaintree.objectives.regression import RegressionObjective

QUANTILE = 0.8


class Pinball(RegressionObjective):
    impurity_name = impurity_label = criterion_label = "pinball loss"
    center_name = "quantile"
    metric = "pinball_loss"

    def compute_row_losses(self, y, predicted):
        return (y - predicted) * (QUANTILE - (y < predicted))

    def find_center(self, y, weights):
        order = y.argsort()
        cumulative = np.cumsum(weights[order])
        return float(y[order[cumulative.searchsorted(QUANTILE * cumulative[-1])]])

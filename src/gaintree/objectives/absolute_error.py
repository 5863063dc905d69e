"""Absolute error: nodes predict the weighted median."""

from heapq import heappop, heappush

import numpy as np

from gaintree._util.typing import Array, Floats, Ints
from gaintree.objectives.base import divide_or_zero, floor_power_of_two
from gaintree.objectives.regression import RegressionObjective


class AbsoluteError(RegressionObjective):
    impurity_name = impurity_label = criterion_label = "absolute error"
    center_name = "median"
    metric = "mae"
    dispersion_name = "MAE"
    loss_formula = "|y {minus} {center_name}|"
    min_leaf_rows = 5  # two outliers cannot move the median of five rows

    def compute_row_losses(self, y: Floats, predicted: Floats) -> Floats:
        return np.abs(y - predicted)

    def find_center(self, y: Floats, weights: Floats) -> float:
        return float(self.compute_group_centers(np.zeros(len(y), int), y, weights)[0])

    def compute_group_centers(self, groups: Ints, y: Floats, weights: Floats) -> Floats:
        totals = np.bincount(groups, weights)
        order = np.argsort(y, kind="stable")
        keys = groups.astype(np.min_scalar_type(len(totals)))
        order = order[np.argsort(keys[order], kind="stable")]
        fractions = np.cumsum((weights / totals[groups])[order])  # each non-empty group adds 1
        non_empty = np.flatnonzero(totals)
        ends = np.cumsum(np.bincount(groups)[non_empty])
        middles = np.append(0, fractions[ends[:-1] - 1]) + 0.5
        # Where the weight divides exactly in two, the median lies midway between two values.
        lower, upper = (y[order[fractions.searchsorted(middles + tie)]] for tie in (-1e-9, 1e-9))
        medians = np.zeros(len(totals))
        medians[non_empty] = lower / 2 + upper / 2
        return medians

    def rescale_targets(self, y: Array) -> tuple[Array, float]:
        unit = floor_power_of_two(np.sqrt(np.abs(y).max()))
        scaled = y / unit / unit
        return scaled - np.median(scaled), unit

    def compute_prefix_impurities(self, y: Array, weights: Floats, sizes: Ints) -> Floats:
        return divide_or_zero(_sum_prefix_distances(y, weights), np.cumsum(weights))[sizes - 1]


def _sum_prefix_distances(y: Array, weights: Floats) -> Floats:
    """Return the summed distance from the median of each prefix. One heap holds each half."""
    lower: list[tuple[float, float]] = []  # negated, so that the median is on top
    upper: list[tuple[float, float]] = []
    excess = difference = 0.0  # of the upper half over the lower: in weight, and in weight × y
    distances = []
    for value, weight in zip(y.tolist(), weights.tolist(), strict=True):
        if lower and value > -lower[0][0]:
            heappush(upper, (value, weight))
            excess, difference = excess + weight, difference + weight * value
        else:
            heappush(lower, (-value, weight))
            excess, difference = excess - weight, difference - weight * value
        while upper and excess > 0:
            value, weight = heappop(upper)
            heappush(lower, (-value, weight))
            excess, difference = excess - 2 * weight, difference - 2 * weight * value
        while len(lower) > 1 and excess + 2 * lower[0][1] <= 0:
            negated, weight = heappop(lower)
            heappush(upper, (-negated, weight))
            excess, difference = excess + 2 * weight, difference - 2 * weight * negated
        distances.append(difference + excess * lower[0][0])
    return np.maximum(distances, 0)

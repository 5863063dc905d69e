"""Adjusted gain, which corrects the selection bias toward columns that offer many splits.

Any split of a noisy target has some gain, and the best of many splits has more. So an ordered
column pays a penalty: the expected gain of one split under the null hypothesis, and a little more
for each doubling of its thresholds.

For a categorical column that is not enough, since its null gain grows, and varies, with the number
of categories. There each category's mean is first shrunk toward the node's, as far as the column
fails to show real differences (empirical Bayes). A noise column of any cardinality then gains
almost nothing, while an informative column keeps its gain.
"""

from typing import NamedTuple

import numpy as np

from gaintree._jit.decorators import inlined
from gaintree._util.typing import Array, Floats
from gaintree.splitting.criteria import (
    GINI,
    POISSON,
    NodeStats,
    Scoring,
    get_total_weight,
    is_regression,
)

MAX_VALUES = 256  # further cuts lie so close to others that they add no chances
THRESHOLD_SLOPE = 0.7  # per unit of the logarithm of the number of cuts
CATEGORIES_SLOPE = 0.3  # less, because their means are already shrunk
NULL_GAIN_BITS = 1 / (2 * np.log(2))  # what a split of noise gains, for each degree of freedom
_LOG_N_THRESHOLDS = np.log(np.maximum(np.arange(MAX_VALUES + 1) - 1, 1))


class NullGain(NamedTuple):
    """The gain of a node's splits of noise, in the units of its cost. All 0 for plain gain."""

    mean: float  # of the gain of one split
    spread: float  # a measure of how that varies
    variance: float  # of one row's target or, for classes, of its indicators together


@inlined
def compute_null_gain(scoring: Scoring, node: NodeStats, totals: Array) -> NullGain:
    if scoring.row_weight == 0:
        return NullGain(0.0, 0.0, 0.0)
    squares, degrees_of_freedom = node.noise, 1.0
    if not is_regression(scoring):
        squares, n_present = node.weight, 0.0
        for k in range(len(totals)):
            squares -= totals[k] / node.weight * totals[k]
            n_present += totals[k] > 0
        degrees_of_freedom = max(n_present - 1, 1.0)
    variance = max(squares, 1e-200) / max(node.weight - scoring.row_weight, node.weight / 2)
    mean = NULL_GAIN_BITS * degrees_of_freedom * scoring.row_weight
    if is_regression(scoring) or scoring.criterion == GINI:
        mean = variance * scoring.row_weight
    if scoring.criterion == POISSON:
        variance *= 2  # half the deviance is about half the squares
    return NullGain(mean, mean / np.sqrt(degrees_of_freedom), variance)


@inlined
def compute_prior_penalty(scoring: Scoring, null_gain: NullGain, feature: int) -> float:
    """The penalty for weak evidence in the whole table. It decides ties and near ties."""
    if scoring.row_weight == 0:
        return 0.0
    return float(null_gain.spread * scoring.priors[feature])


@inlined
def compute_threshold_penalty(
    scoring: Scoring, null_gain: NullGain, node: NodeStats, feature: int
) -> float:
    """For an ordered column. It has no more values at a node than the node has rows."""
    if scoring.row_weight == 0:
        return 0.0
    n_values = min(scoring.n_values[feature], node.weight / scoring.row_weight + 0.5)
    spreads = THRESHOLD_SLOPE * _LOG_N_THRESHOLDS[np.uint64(n_values)] + scoring.priors[feature]
    return float(null_gain.mean + null_gain.spread * spreads)


@inlined
def compute_subset_penalty(null_gain: NullGain, n_groups: int) -> float:
    return float(
        null_gain.mean + null_gain.spread * CATEGORIES_SLOPE * np.log(max(n_groups - 1, 1))
    )


@inlined
def compute_unshrunk_subset_penalty(null_gain: NullGain, n_groups: int) -> float:
    """For categories whose medians are taken as they are: chance grows with their number."""
    return float(null_gain.mean * (1 + 0.64 * (n_groups - 2) + 0.5 * np.sqrt(n_groups - 2)))


@inlined
def shrink_means(
    scoring: Scoring,
    null_gain: NullGain,
    node: NodeStats,
    totals: Array,
    sums: Floats,
    mean: Floats,
) -> None:
    """Pull the mean of each row of `sums`, a category, toward a common `mean`. Totals are kept."""
    between_fraction = _estimate_between_variance_fraction(scoring, null_gain, node, totals, sums)
    prior_weight = scoring.row_weight * (1 - between_fraction) / between_fraction
    total_reliability = 0.0
    for k in range(len(mean)):
        mean[k] = 0.0
    for group in range(len(sums)):
        weight = get_total_weight(scoring, sums[group])
        total_reliability += weight / (weight + prior_weight)
        for k in range(len(mean)):
            mean[k] += sums[group, k] / (weight + prior_weight)
    for group in range(len(sums)):
        weight = get_total_weight(scoring, sums[group])
        reliability = weight / (weight + prior_weight)
        for k in range(len(mean)):
            sums[group, k] = (
                reliability * sums[group, k]
                + (1 - reliability) * weight * mean[k] / total_reliability
            )


@inlined
def _estimate_between_variance_fraction(
    scoring: Scoring, null_gain: NullGain, node: NodeStats, totals: Array, sums: Floats
) -> float:
    """The share of the target's variance that lies between the categories, beyond chance.

    It is the estimate of a one-way analysis of variance. It stays above 0, so that the categories
    keep an order.
    """
    between, effective_weight = 0.0, node.weight
    for group in range(len(sums)):
        weight = get_total_weight(scoring, sums[group])
        effective_weight -= weight / node.weight * weight
        for k in range(len(totals)):
            between += (sums[group, k] - weight / node.weight * totals[k]) ** 2 / weight
    # Chance gives one unit for each category but the first. One standard deviation is added.
    null_between = len(sums) - 1 + np.sqrt(2 * (len(sums) - 2)) * null_gain.spread / null_gain.mean
    excess = between / null_gain.variance - null_between * scoring.row_weight
    min_fraction = 1e-3 * scoring.row_weight / node.weight
    return min(max(excess / max(effective_weight, 1e-300), min_fraction), 1.0)

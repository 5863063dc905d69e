"""95% confidence intervals, and their correction for the selection bias of a tree's splits.

The search keeps the splits that look best, so the difference between a child and its parent is
partly selection bias, and a textbook interval around the child's estimate misses too often. Each
split's test statistic is therefore compared with the largest that a search of noise would find.
A split below that may be all bias, and one far above it has almost none. Removing the possible bias
along the path from the root gives a second estimate, and the interval covers both.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gaintree._util.typing import Floats, Ints
from gaintree.objectives.poisson import xlogx
from gaintree.tree import Test, Tree
from gaintree.tree.intervals import clip_to_bounds

Z = 1.959963984540054  # 95% of a normal distribution lies within this many standard deviations


def compute_wilson_interval(rate: Floats, n_rows: Floats) -> tuple[Floats, Floats]:
    """Return Wilson's 95% interval of a proportion, which has width even at 0 and 1."""
    centre = rate * n_rows + Z**2 / 2
    half_width = Z * np.sqrt(n_rows * rate * (1 - rate) + Z**2 / 4)
    low, high = (centre - half_width) / (n_rows + Z**2), (centre + half_width) / (n_rows + Z**2)
    return np.clip(low, 0, rate), np.clip(high, rate, 1)


def compute_mean_interval(mean: Floats, std: Floats, n_rows: Floats) -> tuple[Floats, Floats]:
    """Return Student's 95% interval of a mean, or NaN for a single row."""
    from scipy.special import stdtrit

    degrees_of_freedom = np.where(n_rows > 1, n_rows - 1, np.nan)
    half_width = stdtrit(degrees_of_freedom, 0.975) * (std / np.sqrt(degrees_of_freedom))
    return mean - half_width, mean + half_width


def compute_rate_interval(rate: Floats, exposure: Floats) -> tuple[Floats, Floats]:
    """Return Garwood's exact 95% interval of a Poisson rate."""
    from scipy.special import gammaincinv

    events, exposure = rate * exposure, np.where(exposure > 0, exposure, np.nan)
    low = np.where(events > 0, gammaincinv(events, 0.025), 0)
    return low / exposure, gammaincinv(events + 1, 0.975) / exposure


MAX_THRESHOLDS = 20  # of a column, for the search's size: further ones are too alike to add chances


class Estimates(NamedTuple):
    """A rate or mean for each node, and its 95% interval. NaN where the rows are too few."""

    value: Floats
    low: Floats
    high: Floats


def estimate_class_rates(tree: Tree, classes: Ints) -> Estimates:
    """Each node's rate of its entry of `classes`, with sample weights but no class weights."""
    sizes = _get_sample_sizes(tree)
    rates = _compute_class_rates(tree)
    entropy = -xlogx(rates).sum(axis=1)
    freedom = np.count_nonzero(rates, axis=1) - 1
    statistic = 2 * sizes * _compute_decrease(tree, entropy)  # the G-test's
    shrunk = _remove_bias(tree, rates, _compute_signal_fraction(tree, statistic, freedom))
    nodes = np.arange(tree.n_nodes)
    sizes = np.where(sizes > 0, sizes, np.nan)
    value = np.where(sizes > 0, rates[nodes, classes], np.nan)
    other = np.clip(shrunk[nodes, classes], 0, 1)
    return _combine_intervals(
        value, compute_wilson_interval(value, sizes), compute_wilson_interval(other, sizes)
    )


def estimate_means(tree: Tree) -> Estimates:
    """Each node's mean, with Student's interval; under the Poisson criterion, with Garwood's."""
    estimates = _estimate_rates(tree) if tree.objective.models_counts else _estimate_means(tree)
    return Estimates(estimates.value, *(clip_to_bounds(tree, end) for end in estimates[1:]))


def _estimate_means(tree: Tree) -> Estimates:
    sizes, unit = _get_sample_sizes(tree), tree.target_std[0] or 1.0
    variance = (tree.target_std / unit) ** 2
    explained = _compute_decrease(tree, variance) / np.where(variance > 0, variance, 1)
    statistic = -sizes * np.log(np.maximum(1 - explained, 1e-300))  # the likelihood ratio's
    signal_fraction = _compute_signal_fraction(
        tree, np.minimum(statistic, _compute_max_statistic(tree)), 1
    )
    mean, variance = _remove_bias(tree, np.column_stack([tree.mean, variance]), signal_fraction).T
    spread = np.sqrt(np.maximum(variance, 0)) * unit
    plain_interval = compute_mean_interval(tree.mean, tree.target_std, sizes)
    return _combine_intervals(tree.mean, plain_interval, compute_mean_interval(mean, spread, sizes))


def _estimate_rates(tree: Tree) -> Estimates:
    """The exposure is divided by the dispersion of the counts, so that they vary as Poisson's."""
    exposure = tree.weight if tree.effective_size is None else tree.effective_size
    row_counts = tree.n_rows if tree.frequency is None else tree.frequency
    if not tree.schema.target.exposure:
        row_counts = exposure
    mean_exposure = exposure / np.where(row_counts > 0, row_counts, 1)
    relative_spread = tree.target_std / np.where(tree.mean > 0, tree.mean, 1)
    dispersion = np.maximum(mean_exposure * tree.target_std * relative_spread, 1)  # Pearson's
    statistic = 2 * exposure / dispersion * _compute_decrease(tree, -xlogx(tree.mean))
    signal_fraction = _compute_signal_fraction(tree, statistic, 1)
    rate, other = _remove_bias(tree, np.column_stack([tree.mean, dispersion]), signal_fraction).T
    plain_interval = compute_rate_interval(tree.mean, exposure / dispersion)
    return _combine_intervals(
        tree.mean, plain_interval, compute_rate_interval(rate.clip(0), exposure / other.clip(1))
    )


def _combine_intervals(
    value: Floats, first: tuple[Floats, Floats], second: tuple[Floats, Floats]
) -> Estimates:
    return Estimates(value, np.minimum(first[0], second[0]), np.maximum(first[1], second[1]))


def _get_sample_sizes(tree: Tree) -> Floats:
    return tree.n_rows if tree.effective_size is None else tree.effective_size


def _get_sample_weights(tree: Tree) -> Floats:
    """By node and class, without class weights. A tree without effective sizes gives its rows."""
    target = tree.schema.target
    if target.is_regression:
        return tree.weights
    if tree.effective_size is None:
        return tree.rows
    factors = np.array(target.class_weights or [1.0])
    return np.asarray(tree.weights / np.where(factors > 0, factors, 1))


def _compute_class_rates(tree: Tree) -> Floats:
    weights = _get_sample_weights(tree)
    totals = weights.sum(axis=1, keepdims=True)
    return np.asarray(weights / np.where(totals > 0, totals, 1))


def _compute_decrease(tree: Tree, impurity: Floats) -> Floats:
    """Each split's impurity less the weighted mean of its children's."""
    weights = _get_sample_weights(tree).sum(axis=1)
    fractions = weights[1:] / np.where(weights > 0, weights, 1)[tree.parent[1:]]
    return np.maximum(impurity - tree.sum_by_parent(fractions * impurity[1:]), 0)


def _compute_max_statistic(tree: Tree) -> Floats:
    """2 log of the ways to divide each split's rows. Isolating an outlier proves no more."""
    sizes = _get_sample_sizes(tree)
    totals = tree.sum_by_parent(sizes[1:])
    return np.asarray(2 * (xlogx(totals) - tree.sum_by_parent(xlogx(sizes[1:]))))


def _compute_signal_fraction(tree: Tree, statistic: Floats, class_freedom: Ints | int) -> Floats:
    """Return the fraction of each split's effect that selection bias cannot explain."""
    is_category = tree.test == Test.CATEGORY
    is_unordered = np.array([column.is_unordered for column in tree.schema.columns])[tree.feature]
    group_counts = np.where(is_category & is_unordered, np.diff(tree.route_start), 0)
    freedom = (np.maximum(group_counts, tree.n_children) - 1).clip(1) * np.maximum(class_freedom, 1)
    log_searched = np.log(len(tree.schema.columns) * tree.n_rows.clip(2, MAX_THRESHOLDS))
    # Laurent and Massart's bound on chi-square, exceeded with a probability of 1 / searched.
    null_bound = freedom + 2 * np.sqrt(freedom * log_searched) + 2 * log_searched
    return np.asarray(1 - (null_bound / np.maximum(statistic, null_bound)) ** 1.5)


def _remove_bias(tree: Tree, values: Floats, signal_fraction: Floats) -> Floats:
    """Return `values` with each parent-to-child difference scaled by `signal_fraction`."""
    totals = values.copy()
    totals[1:] = (values[1:] - values[tree.parent[1:]]) * signal_fraction[tree.parent[1:], None]
    starts = tree.depth.searchsorted(np.arange(1, tree.max_depth + 2)).tolist()
    for start, stop in pairwise(starts):
        totals[start:stop] += totals[tree.parent[start:stop]]
    return totals

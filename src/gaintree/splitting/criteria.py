"""The split criteria, computed from sums. The binary and histogram searches score with these.

The *sums* of some rows are the weight of each class or, for regression, the weight and the weighted
sum of the targets. Their *cost* is their impurity times their weight, so a split's *gain* is its
node's cost less its branches' costs. Both class impurities are a sum of one term per class:

    entropy:  cost = W·log W − Σ w·log w          Gini:  cost = W − Σ w² / W
"""

from typing import NamedTuple

import numpy as np

from gaintree._jit.decorators import inlined
from gaintree._util.typing import Array, Floats, Ints

ENTROPY, GINI, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR = range(5)

# Scores that differ by less than this share of the node's scale are equal but for rounding.
TIE = 1e-12
EVENT_TOLERANCE = 1e-9  # a smaller share of a node's events is rounding error

EPSILON = 1e-6  # C4.5 takes weights and gains that differ by less as equal
NO_SCORE = -1e300  # below any real score, even after an allowance for chance

_COUNTS = np.arange(2.0**16)
INTEGER_XLOGX = _COUNTS * np.log2(np.maximum(_COUNTS, 1))
NO_XLOGX = INTEGER_XLOGX[:0]


class Scoring(NamedTuple):
    """A criterion, and what `selection_bias` needs to adjust its gains."""

    criterion: int
    xlogx: Floats  # `WHOLE_XLOGX` spares the logarithms if weights are whole numbers
    row_weight: float = 0.0  # the weight that counts as one row; 0 leaves gains as they are
    n_values: Ints = np.zeros(0, np.int64)  # by column
    priors: Floats = np.zeros(0)  # by column: see `compute_prior_penalty`
    by_ratio: bool = False  # columns compete by the rule in `gain_ratio`
    min_eventless_weight: float = np.inf  # Poisson: of a side that has no events
    uses_sign_gain: bool = False  # absolute error: see `medians`


@inlined
def xlogx(scoring: Scoring, x: float) -> float:
    if len(scoring.xlogx) and x < len(scoring.xlogx):
        return float(scoring.xlogx[np.uint64(x)])
    return float(x * np.log2(x)) if x > 0 else 0.0


@inlined
def compute_class_term(scoring: Scoring, weight: float) -> float:
    return float(weight) * weight if scoring.criterion == GINI else xlogx(scoring, weight)


@inlined
def compute_class_cost(scoring: Scoring, weight: float, terms: float) -> float:
    """The cost of rows with this total weight and this sum of class terms."""
    if scoring.criterion == GINI:
        # Held in range, because next to nothing may be left of a weight found by subtraction.
        return min(max(weight - terms / weight, 0.0), weight) if weight > 0 else 0.0
    return xlogx(scoring, weight) - terms


@inlined
def compute_squared_error_gain(left_sum: float, left_weight: float, weight: float) -> float:
    """The gain of a split of targets that are centred on zero."""
    right_weight = max(weight - left_weight, weight * 2.0**-52)
    return left_sum * left_sum * weight / (left_weight * right_weight)


@inlined
def compute_poisson_gain(left_sum: float, left_weight: float, weight: float) -> float:
    """The fall in half the deviance, for targets that are y / mean - 1."""
    right_weight = max(weight - left_weight, weight * 2.0**-52)
    return compute_half_deviance(left_sum, left_weight) + compute_half_deviance(
        -left_sum, right_weight
    )


@inlined
def compute_half_deviance(excess: float, expected: float) -> float:
    if excess / expected <= -1:
        return expected
    return float((expected + excess) * np.log1p(excess / expected) - excess)


@inlined
def compute_regression_gain(
    scoring: Scoring, left_sum: float, left_weight: float, weight: float
) -> float:
    if scoring.criterion == POISSON:
        return compute_poisson_gain(left_sum, left_weight, weight)
    return compute_squared_error_gain(left_sum, left_weight, weight)


@inlined
def has_events(scoring: Scoring, left_sum: float, left_weight: float, weight: float) -> bool:
    """Return whether each side of a Poisson split has events, or enough weight to need none."""
    if scoring.criterion != POISSON:
        return True
    left_event_fraction = (left_weight + left_sum) / weight
    if left_event_fraction <= EVENT_TOLERANCE:
        return left_weight >= scoring.min_eventless_weight
    if left_event_fraction >= 1 - EVENT_TOLERANCE:
        return weight - left_weight >= scoring.min_eventless_weight
    return True


@inlined
def is_regression(scoring: Scoring) -> bool:
    return scoring.criterion >= SQUARED_ERROR


@inlined
def get_total_weight(scoring: Scoring, sums: Array) -> float:
    weight = float(sums[0])
    if not is_regression(scoring):
        for k in range(1, len(sums)):
            weight += sums[k]
    return weight


@inlined
def compute_split_gain(scoring: Scoring, left: Array, totals: Array, cost: float) -> float:
    """The score of a split whose left side has the sums `left`, at a node with these totals."""
    if is_regression(scoring):
        return compute_regression_gain(scoring, left[1], left[0], totals[0])
    left_weight = weight = left_terms = right_terms = 0.0
    for k in range(len(totals)):
        left_weight += left[k]
        weight += totals[k]
        left_terms += compute_class_term(scoring, left[k])
        right_terms += compute_class_term(scoring, totals[k] - left[k])
    gain = cost - compute_class_cost(scoring, left_weight, left_terms)
    return gain - compute_class_cost(scoring, weight - left_weight, right_terms)


class NodeStats(NamedTuple):
    """The statistics of a node's rows. Their sums are kept beside it, as `totals`."""

    weight: float
    cost: float
    tolerance: float  # scores that differ by no more are tied
    purity: float  # the largest class's share
    # Regression works on residuals, (y - centre - drift) * residual_scale, which are near one.
    centre: float  # the mean or, for absolute error, the median
    drift: float  # what rounding lost from the mean in `centre`
    scale: float  # costs and gains are the real ones times its square
    residual_scale: float
    max_residual: float  # in size
    noise: float  # what a split of noise gains, times the number of rows


@inlined
def make_class_stats(weight: float, cost: float, tolerance: float, purity: float) -> NodeStats:
    return NodeStats(weight, cost, tolerance, purity, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0)


@inlined
def make_regression_stats(
    weight: float, cost: float, centre: float, drift: float, scale: float
) -> NodeStats:
    """Return the statistics for squared error. `cost` is already multiplied by `scale` squared."""
    return NodeStats(weight, cost, TIE * cost, 0.0, centre, drift, scale, scale, 2.0, cost)


@inlined
def unscale_gain(gain: float, node: NodeStats) -> float:
    """Return a gain in the units of `Limits.min_gain`, or 0 if it is rounding error."""
    return gain / node.scale / node.scale if gain > node.tolerance else 0.0


@inlined
def clear_sums(sums: Array) -> None:
    for k in range(len(sums)):
        sums[k] = 0

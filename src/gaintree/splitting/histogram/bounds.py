"""The most that any cut between two edges could score, from the sums at those edges alone.

Whatever the order of the rows in between, the sums left of such a cut stay inside a box. Gain is a
convex function of those sums, so it is greatest at one of the box's corners.
"""

import numpy as np

from gaintree._jit.decorators import as_int, inlined, lean_kernel
from gaintree._util.typing import Array
from gaintree.splitting.criteria import (
    GINI,
    POISSON,
    NodeStats,
    Scoring,
    compute_regression_gain,
    compute_split_gain,
    compute_squared_error_gain,
    is_regression,
    xlogx,
)
from gaintree.splitting.histogram.sums import (
    ABOVE,
    BELOW,
    WEIGHT,
    Cumulative,
    compute_left_excess,
    sum_before,
)

type Span = tuple[Cumulative, int, int, int]  # a column, two of its edges, and `missing_left`


@lean_kernel
def bound_gain(
    scoring: Scoring,
    node: NodeStats,
    totals: Array,
    column: Cumulative,
    first: int,
    end: int,
    missing_left: int,
    left: Array,
    direction: int,
) -> float:
    """With a `direction`, the bound may leave out the cuts that go against it."""
    span = (column, first, end, missing_left)
    if is_regression(scoring):
        return _bound_regression_gain(scoring, node, span, direction)
    if len(totals) == 2:
        return _bound_binary_gain(scoring, node, totals, span, left, direction)
    low = high = 0.0  # the weight before each edge
    for k in range(len(totals)):
        class_low, class_high = _get_sum_range(span, k)
        low, high = low + class_low, high + class_high
    if scoring.criterion == GINI:
        return _bound_gini_gain(node, totals, span, low, high)
    return _bound_entropy_gain(scoring, node, totals, span, (low + high) / 2)


@inlined
def _get_sum_range(span: Span, k: int) -> tuple[float, float]:
    column, first, end, missing_left = span
    return float(sum_before(column, first, missing_left, k)), float(
        sum_before(column, end, missing_left, k)
    )


@inlined
def _bound_binary_gain(
    scoring: Scoring, node: NodeStats, totals: Array, span: Span, left: Array, direction: int
) -> float:
    """The two corners at which all of one class comes before all of the other."""
    zeros, ones, highest = _get_sum_range(span, as_int(0)), _get_sum_range(span, as_int(1)), 0.0
    for corner in range(2):
        left[0], left[1] = zeros[corner], ones[1 - corner]
        if direction * compute_left_excess(scoring, left, totals) <= 0:
            highest = max(highest, compute_split_gain(scoring, left, totals, node.cost))
    return highest


@inlined
def _bound_entropy_gain(
    scoring: Scoring, node: NodeStats, totals: Array, span: Span, middle: float
) -> float:
    """A box of many classes has too many corners to try, so each class chooses its own end.

    Only the terms for the two sides' weights tie the classes together. They are concave, so their
    tangent at the middle lies above them, and a tangent is a sum over the classes.
    """
    if not 0 < middle < node.weight:
        return np.inf
    log_left, log_right, gain = np.log2(middle), np.log2(node.weight - middle), node.cost
    for k in range(len(totals)):
        highest = -np.inf
        for class_weight in _get_sum_range(span, k):
            rest = totals[k] - class_weight
            term = (
                xlogx(scoring, class_weight)
                + xlogx(scoring, rest)
                - class_weight * log_left
                - rest * log_right
            )
            highest = max(highest, term)
        gain += highest
    return gain


@inlined
def _bound_gini_gain(node: NodeStats, totals: Array, span: Span, low: float, high: float) -> float:
    """Gini's gain is a sum of squared-error gains, each of one class against all the others."""
    gain = 0.0
    for k in range(len(totals)):
        ends, class_fraction, highest = _get_sum_range(span, k), totals[k] / node.weight, 0.0
        for class_weight in ends:
            for others in (low - ends[0], high - ends[1]):
                highest = max(
                    highest,
                    _compute_corner_gain(
                        node,
                        class_weight - class_fraction * (class_weight + others),
                        class_weight + others,
                    ),
                )
        gain += highest
    return gain


@inlined
def _bound_regression_gain(scoring: Scoring, node: NodeStats, span: Span, direction: int) -> float:
    """The box is of weight and sum. Its corners are cut off, since a sum takes weight to build."""
    low, high = _get_sum_range(span, as_int(WEIGHT))
    above, below = _get_sum_range(span, as_int(ABOVE)), _get_sum_range(span, as_int(BELOW))
    steepest = 1.0 if scoring.criterion == POISSON else node.max_residual  # no count is negative
    rise, fall = (above[1] - above[0]) / node.max_residual, (below[0] - below[1]) / steepest
    top, bottom, highest = above[1] + below[0], above[0] + below[1], 0.0
    for total, weight in (
        (above[0] + below[0], low),
        (top, low + rise),
        (top, high - fall),
        (above[1] + below[1], high),
        (bottom, high - rise),
        (bottom, low + fall),
    ):
        if weight > 0 and direction * total <= 0:
            highest = max(highest, compute_regression_gain(scoring, total, weight, node.weight))
    return highest


@inlined
def _compute_corner_gain(node: NodeStats, left_sum: float, left_weight: float) -> float:
    return (
        compute_squared_error_gain(left_sum, left_weight, node.weight) if left_weight > 0 else 0.0
    )

"""The best cut of a column for squared error and Poisson deviance."""

import numpy as np

from gaintree._jit.decorators import inlined
from gaintree._util.typing import Array
from gaintree.learners.cart._kernels.state import (
    RegressionTargets,
    ScanBuffers,
    compute_residual,
    get_weight,
    violates_monotonic_constraint,
)
from gaintree.splitting.criteria import (
    NO_SCORE,
    NodeStats,
    compute_regression_gain,
    has_events,
)
from gaintree.splitting.entries import is_cut
from gaintree.splitting.stopping import Limits, meets_min_leaf_weight


@inlined
def scan_regression(
    targets: RegressionTargets,
    limits: Limits,
    node: NodeStats,
    totals: Array,
    buffers: ScanBuffers,
    column: Array,
    first: int,
    last: int,
    score_to_beat: float,
    direction: int,
) -> tuple[float, int]:
    """Return the score and position of the best cut in [first, last] above `score_to_beat`."""
    left_weight, left_sum = buffers.left[0], buffers.left[1]
    best, best_cut = NO_SCORE, 0
    per_weight = score_to_beat / node.weight
    for cut in range(1, last + 1):
        entry = column[np.uint64(cut - 1)]
        weight = get_weight(targets.weights, entry)
        left_weight += weight
        left_sum += weight * compute_residual(targets, node, entry)
        # `gain > to_beat` multiplied out, so that the many losing cuts cost no division.
        # It is the squared error's gain, which Poisson's never exceeds.
        may_win = left_sum * left_sum > per_weight * left_weight * (node.weight - left_weight)
        if may_win and is_cut(column, cut):
            gain = compute_regression_gain(targets.scoring, left_sum, left_weight, node.weight)
            if (
                gain > score_to_beat
                and cut >= first
                and meets_min_leaf_weight(limits, left_weight, node.weight)
                and has_events(targets.scoring, left_sum, left_weight, node.weight)
                and not violates_monotonic_constraint(direction, left_sum, gain, node, column, cut)
            ):
                best, best_cut, score_to_beat = gain, cut, gain + node.tolerance
                per_weight = score_to_beat / node.weight
    return best, best_cut

"""Scanning one column's histogram: the cuts at the edges of its bins, and bounds for those inside.

An edge is a real cut, whose score the histogram gives exactly. Only the bins whose upper bound
reaches the best score so far can hold a better cut, and only their rows need a second look.
"""

import numpy as np

from gaintree._jit.decorators import as_int, inlined, lean_kernel
from gaintree._util.typing import Array, Floats
from gaintree.splitting.criteria import (
    NO_SCORE,
    NodeStats,
    Scoring,
    compute_split_gain,
    get_total_weight,
    has_events,
)
from gaintree.splitting.histogram.bounds import bound_gain
from gaintree.splitting.histogram.sums import (
    Cumulative,
    compute_left_excess,
    count_missing,
    count_rows_before,
    set_left_sums,
)
from gaintree.splitting.stopping import Limits, meets_min_leaf_weight

PROBE_STEP = 32  # bins

type Cut = tuple[float, int, bool]  # its score, the known values on its left, and `missing_go_left`


@inlined
def probe_edges(
    scoring: Scoring,
    limits: Limits,
    node: NodeStats,
    totals: Array,
    column: Cumulative,
    left: Array,
    direction: int,
) -> float:
    """The best score at a few edges. Known early, it lets `scan_edges` skip most bins."""
    best = NO_SCORE
    for edge in range(PROBE_STEP, len(column.sizes) - 1, PROBE_STEP):
        best = max(
            best,
            _score_edge(scoring, limits, node, totals, column, edge, as_int(0), left, direction),
        )
    return best


@lean_kernel
def scan_edges(
    scoring: Scoring,
    limits: Limits,
    node: NodeStats,
    totals: Array,
    column: Cumulative,
    left: Array,
    min_score: float,
    bounds: Floats,
    direction: int,
) -> Cut:
    """The best cut at an edge, among those that score at least `min_score`.

    Fills `bounds` with each bin's upper bound, or with minus infinity if that falls short.
    """
    n_bins, best = len(column.sizes) - 2, (NO_SCORE, as_int(0), False)
    for i in range(n_bins):
        bounds[i] = -np.inf
    for missing_left in range(
        1 + (count_missing(column) > 0)
    ):  # missing values go right, and then left
        first, stride = as_int(0), PROBE_STEP  # it doubles after a skip, and halves otherwise
        while first < n_bins:
            end, bound = min(first + stride, n_bins), -np.inf
            before = count_rows_before(column, first, missing_left)
            through = count_rows_before(column, end, missing_left)
            if (
                before < through
                and min(through, column.sizes[-1] - before) >= limits.min_rows_in_leaf
            ):
                bound = bound_gain(
                    scoring,
                    node,
                    totals,
                    column,
                    first,
                    end,
                    missing_left,
                    left,
                    _get_edge_direction(column, end, direction),
                )
            if bound + node.tolerance < min_score or bound == -np.inf:
                first, stride = end, 2 * stride
            elif end - first > 1:
                stride = (end - first) >> 1
            else:
                bounds[first] = max(bounds[first], bound + node.tolerance)
                score = _score_edge(
                    scoring, limits, node, totals, column, end, missing_left, left, direction
                )
                cut = (score, as_int(column.sizes[end]), missing_left == 1)
                if score >= min_score and is_better(cut, best, node.tolerance):
                    best, min_score = cut, max(min_score, score - 2 * node.tolerance)
                first, stride = end, 1
    return best


@inlined
def is_better(cut: Cut, best: Cut, tolerance: float) -> bool:
    """Ties go to the lower threshold, and then to missing values on the right."""
    is_earlier = 2 * cut[1] + cut[2] < 2 * best[1] + best[2]
    return cut[0] > best[0] + (-tolerance if is_earlier else tolerance)


@inlined
def _score_edge(
    scoring: Scoring,
    limits: Limits,
    node: NodeStats,
    totals: Array,
    column: Cumulative,
    edge: int,
    missing_left: int,
    left: Array,
    direction: int,
) -> float:
    n_left = count_rows_before(column, edge, missing_left)
    if min(n_left, column.sizes[-1] - n_left) < limits.min_rows_in_leaf:
        return NO_SCORE
    set_left_sums(scoring, column, edge, missing_left, left)
    if not meets_min_leaf_weight(limits, get_total_weight(scoring, left), node.weight):
        return NO_SCORE
    score = compute_split_gain(scoring, left, totals, node.cost)
    is_backward = (
        _get_edge_direction(column, edge, direction) * compute_left_excess(scoring, left, totals)
        > 0
    )
    if is_backward and score > node.tolerance:
        return NO_SCORE
    return score if has_events(scoring, left[1], left[0], node.weight) else NO_SCORE


@inlined
def _get_edge_direction(column: Cumulative, edge: int, direction: int) -> int:
    """The edge after the last known value is the test "is missing", which no constraint bars."""
    return as_int(direction if column.sizes[edge] < column.sizes[-2] else 0)

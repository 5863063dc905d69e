"""The best split of a column for absolute error."""

import numpy as np

from gaintree._jit.decorators import as_int, inlined
from gaintree._util.typing import Array
from gaintree.learners.cart._kernels.medians import (
    ORDER,
    compute_side_costs,
    compute_sign_gain,
    get_cut_excess,
    get_cut_gain,
    get_weighted_sign,
)
from gaintree.learners.cart._kernels.state import (
    MedianTargets,
    ScanBuffers,
    get_weight,
    violates_monotonic_constraint,
)
from gaintree.splitting.categorical import CategoryGroups, argsort_into
from gaintree.splitting.criteria import NO_SCORE, TIE, NodeStats
from gaintree.splitting.entries import count_non_missing, get_key, get_row, is_cut
from gaintree.splitting.selection_bias import compute_null_gain, compute_unshrunk_subset_penalty
from gaintree.splitting.stopping import Limits, meets_min_leaf_weight


@inlined
def scan_medians(
    targets: MedianTargets,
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
    n_rows, left_weight, order = len(column), buffers.left[0], buffers.ranks[ORDER]
    n_missing_left = (
        n_rows - count_non_missing(column) if left_weight > 0 else 0
    )  # missing values, going left
    for i in range(n_rows):
        order[i] = targets.position[get_row(column[i - n_missing_left])]
    compute_side_costs(targets, buffers, n_rows)
    left_sign_sum = 0.0
    for i in range(n_rows - n_missing_left, n_rows):
        left_sign_sum += get_weighted_sign(targets, column[i])
    best, best_cut = NO_SCORE, 0
    for cut in range(1, last + 1):
        left_weight += get_weight(targets.weights, column[np.uint64(cut - 1)])
        left_sign_sum += get_weighted_sign(targets, column[np.uint64(cut - 1)])
        sign_gain = compute_sign_gain(targets, limits, node, left_sign_sum, left_weight)
        gain = max(get_cut_gain(node, buffers, n_missing_left + cut, n_rows), sign_gain)
        wins = gain > score_to_beat and is_cut(column, cut) and cut >= first
        if wins and meets_min_leaf_weight(limits, left_weight, node.weight):
            excess = (
                left_sign_sum
                if gain == sign_gain
                else get_cut_excess(buffers, n_missing_left + cut, n_rows)
            )
            if not violates_monotonic_constraint(direction, excess, gain, node, column, cut):
                best, best_cut, score_to_beat = gain, cut, gain + node.tolerance
    return best, best_cut


@inlined
def find_subset_by_medians(
    targets: MedianTargets,
    limits: Limits,
    node: NodeStats,
    totals: Array,
    buffers: ScanBuffers,
    groups: CategoryGroups,
    column: Array,
    n_groups: int,
    has_missing: bool,
) -> tuple[float, float]:
    """As `best_subset`: the best prefix of the categories in order of their medians."""
    _order_by_medians(targets, buffers, groups, column, n_groups)
    n_rows, order, n_listed = len(column), buffers.ranks[ORDER], 0
    for index in range(n_groups):
        group = groups.order[index]
        first = as_int(groups.scored[group, 1])
        for i in range(first, first + groups.sizes[group]):
            order[n_listed] = targets.position[get_row(column[i])]
            n_listed += 1
    compute_side_costs(targets, buffers, n_rows)
    best, best_length, n_left, left_weight = NO_SCORE, 0, as_int(0), 0.0
    left_sign_sum = 0.0
    for length in range(1, n_groups):
        group = groups.order[length - 1]
        first = as_int(groups.scored[group, 1])
        for i in range(first, first + groups.sizes[group]):
            left_sign_sum += get_weighted_sign(targets, column[i])
        n_left += groups.sizes[group]
        left_weight += groups.sums[group, 0]
        sign_gain = compute_sign_gain(targets, limits, node, left_sign_sum, left_weight)
        gain = max(get_cut_gain(node, buffers, n_left, n_rows), sign_gain)
        enough_rows = min(n_left, n_rows - n_left) >= limits.min_rows_in_leaf
        if (
            gain > best + node.tolerance
            and enough_rows
            and meets_min_leaf_weight(limits, left_weight, node.weight)
        ):
            best, best_length = gain, length
    for index in range(n_groups):
        groups.goes_right[groups.order[index]] = index >= best_length
    is_swapped = groups.goes_right[0]  # the first category always goes left
    for group in range(n_groups):
        groups.goes_right[group] ^= is_swapped
    return best - compute_unshrunk_subset_penalty(
        compute_null_gain(targets.scoring, node, totals), n_groups
    ), best


@inlined
def _order_by_medians(
    targets: MedianTargets,
    buffers: ScanBuffers,
    groups: CategoryGroups,
    column: Array,
    n_groups: int,
) -> None:
    """Equal medians are ordered by the mean. `groups.scored` is left with each group's start."""
    group_by_position, start, first = buffers.ranks[ORDER], len(targets.ranked), 0
    for group in range(n_groups):
        groups.scored[group, 0], groups.scored[group, 1] = 0.0, first
        for i in range(first, first + groups.sizes[group]):
            position = targets.position[get_row(column[i])]
            group_by_position[position], start = group, min(start, position)
        first += groups.sizes[group]
    for position in range(start, start + len(column)):
        group, entry = group_by_position[position], targets.ranked[position]
        if groups.scored[group, 0] < groups.sums[group, 0] * (0.5 - TIE):
            mean = groups.sums[group, 1] / groups.sums[group, 0]  # of residuals, from -1 to 1
            groups.means[group] = get_key(entry) + np.rint(mean * 2**18) / 2**20
        groups.scored[group, 0] += get_weight(targets.weights, entry)
    argsort_into(groups.means, groups.order[:n_groups])

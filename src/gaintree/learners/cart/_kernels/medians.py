"""Absolute error: the median of every prefix of a column's rows, and the cost about it.

Costs do not follow from sums here. So a node's rows are ranked by their targets once, and each
column is a sequence of those ranks. One pass along it gives the cost of the left side of every
cut, and one pass back that of the right side.

Where many targets equal the median, no single split may move it, and every gain is zero. With
`uses_sign_gain`, a split then scores at least its *sign gain*: the fall in the squared error of the
residuals' signs (the loss's gradient), scaled to stay below the node's cost and in proportion to
the weight at the median.
"""

import numpy as np

from gaintree._jit.decorators import as_int, inlined
from gaintree._util.typing import Array, Floats, Ints
from gaintree.learners.cart._kernels.state import MedianTargets, ScanBuffers, get_weight
from gaintree.splitting.criteria import NO_SCORE, TIE, NodeStats, compute_squared_error_gain
from gaintree.splitting.entries import get_row, with_key
from gaintree.splitting.radix import radix_sort
from gaintree.splitting.stopping import Limits

LEFT, RIGHT = range(2)
ORDER, BEFORE, AFTER, MEDIANS = range(4)  # rows of `buffers.ranks`; the medians take two
WEIGHTS, SUMS, COSTS = range(3)  # rows of `buffers.costs`; the costs take two


@inlined
def summarize_medians(targets: MedianTargets, rows: Array, start: int, totals: Array) -> NodeStats:
    """Also ranks the node's rows, in the shared arrays at its own positions."""
    ranked, weight = targets.ranked[start : start + len(rows)], 0.0
    for i in range(len(rows)):
        ranked[i] = with_key(rows[i], np.uint64(targets.y_keys[get_row(rows[i])]))
        weight += get_weight(targets.weights, rows[i])
    radix_sort(ranked, as_int(32), targets.scratch[start:], targets.offsets[4 * start :])
    lower = median = upper = cumulative_weight = 0.0  # the quartiles
    for rank in range(len(ranked)):
        y, weight_fraction = targets.y[get_row(ranked[rank])], cumulative_weight / weight + TIE
        lower = y if weight_fraction < 0.25 else lower
        median = y if weight_fraction < 0.5 else median
        upper = y if weight_fraction < 0.75 else upper
        cumulative_weight += get_weight(targets.weights, ranked[rank])
    lowest, highest = targets.y[get_row(ranked[0])], targets.y[get_row(ranked[-1])]
    scale, cost = 1 / max(median - lowest, highest - median, 1e-300), 0.0
    for rank in range(len(ranked)):
        row = get_row(ranked[rank])
        targets.position[row] = start + rank
        targets.residuals[start + rank] = distance = (targets.y[row] - median) * scale
        cost += get_weight(targets.weights, ranked[rank]) * abs(distance)
    totals[0], totals[1] = weight, 0.0
    # A split of noise gains 1 / (4 × the density at the median), which the quartiles estimate.
    robust_cost = _store_signs(targets, ranked, targets.residuals[start:], weight)
    noise = max((upper - lower) * scale * weight / 2, robust_cost / 10)
    return NodeStats(weight, cost, TIE * cost, 0.0, median, 0.0, np.sqrt(scale), scale, 1.0, noise)


@inlined
def _store_signs(targets: MedianTargets, ranked: Array, residuals: Floats, weight: float) -> float:
    """Fill `targets.signs`, and return the cost if each residual were the median of its sign."""
    negative_weight = positive_weight = 0.0
    for rank in range(len(ranked)):
        negative_weight += get_weight(targets.weights, ranked[rank]) * (residuals[rank] < 0)
        positive_weight += get_weight(targets.weights, ranked[rank]) * (residuals[rank] > 0)
    negative_median = positive_median = cumulative_weight = 0.0
    for rank in range(len(ranked)):
        if cumulative_weight <= negative_weight / 2 + TIE * weight:
            negative_median = residuals[rank]
        if cumulative_weight < weight - positive_weight / 2 - TIE * weight:
            positive_median = residuals[rank]
        cumulative_weight += get_weight(targets.weights, ranked[rank])
    robust_cost = positive_weight * positive_median - negative_weight * negative_median
    nonzero_weight = max(negative_weight + positive_weight, 1e-300)
    tied_fraction = max(1 - nonzero_weight / weight, 0.0)
    scale = np.sqrt(max(robust_cost, 0.0) / nonzero_weight * tied_fraction / 2)
    mean_sign = (positive_weight - negative_weight) / weight
    for rank in range(len(ranked)):
        sign = as_int(residuals[rank] > 0) - as_int(residuals[rank] < 0)
        targets.signs[get_row(ranked[rank])] = (sign - mean_sign) * scale
    return robust_cost


@inlined
def get_weighted_sign(targets: MedianTargets, entry: np.uint64) -> float:
    return float(get_weight(targets.weights, entry) * targets.signs[get_row(entry)])


@inlined
def compute_sign_gain(
    targets: MedianTargets,
    limits: Limits,
    node: NodeStats,
    left_sign_sum: float,
    left_weight: float,
) -> float:
    """Return the sign gain, or `NO_SCORE` if it is not used. `min_gain` refers to real gains."""
    if not targets.scoring.uses_sign_gain or limits.min_gain > 0:
        return NO_SCORE
    return compute_squared_error_gain(left_sign_sum, left_weight, node.weight)


@inlined
def compute_side_costs(targets: MedianTargets, buffers: ScanBuffers, n_rows: int) -> None:
    """Fill in the costs and medians of both sides, for the positions in the row `ORDER`."""
    order, start = buffers.ranks[ORDER, :n_rows], len(targets.ranked)
    for i in range(n_rows):
        start = min(start, order[i])
    for i in range(n_rows):
        order[i] -= start
    for side in range(2):
        _compute_prefix_costs(targets.weights, targets, start, order, buffers, side)
        for i in range(n_rows // 2):
            order[i], order[n_rows - 1 - i] = order[n_rows - 1 - i], order[i]


@inlined
def get_cut_gain(node: NodeStats, buffers: ScanBuffers, n_left: int, n_rows: int) -> float:
    left, right = buffers.costs[COSTS + LEFT, n_left], buffers.costs[COSTS + RIGHT, n_rows - n_left]
    return float(node.cost - left - right)


@inlined
def get_cut_excess(buffers: ScanBuffers, n_left: int, n_rows: int) -> float:
    """Above zero if the left side has the higher median."""
    left, right = buffers.ranks[MEDIANS + LEFT], buffers.ranks[MEDIANS + RIGHT]
    return float(left[n_left] - right[n_rows - n_left])


@inlined
def _compute_prefix_costs(
    weights: Floats | None,
    targets: MedianTargets,
    start: int,
    order: Ints,
    buffers: ScanBuffers,
    side: int,
) -> None:
    residuals = targets.residuals[start : start + len(order)]
    costs, medians = buffers.costs[COSTS + side], buffers.ranks[MEDIANS + side]
    if weights is None:
        _scan_linked_list(residuals, order, buffers, costs, medians)
    else:
        _scan_fenwick_tree(
            weights, targets.ranked[start:], residuals, order, buffers, costs, medians
        )


@inlined
def _scan_linked_list(
    residuals: Floats, order: Ints, buffers: ScanBuffers, costs: Floats, medians: Ints
) -> None:
    """Start with every row, and take the last away. The median moves by one row at most."""
    n_rows, before, after = len(order), buffers.ranks[BEFORE], buffers.ranks[AFTER]
    median, total, lower_half = (n_rows - 1) // 2, 0.0, 0.0
    for rank in range(n_rows):
        before[rank], after[rank] = rank - 1, rank + 1
        total += residuals[rank]
        lower_half += residuals[rank] if rank <= median else 0.0
    before[0] = n_rows  # both ends link to a spare slot
    for size in range(n_rows, 0, -1):
        index, removed_rank = np.uint64(median), as_int(order[np.uint64(size - 1)])
        costs[size] = total - 2 * lower_half + size % 2 * residuals[index]
        medians[size] = median
        total -= residuals[np.uint64(removed_rank)]
        if size % 2:  # the lower half, which includes the median, must lose a row
            lower_half -= residuals[np.uint64(min(removed_rank, median))]
            median = before[index] if removed_rank >= median else median
        else:  # it must keep its size
            moved = residuals[np.uint64(after[index])] - residuals[np.uint64(removed_rank)]
            lower_half += moved * (removed_rank <= median)
            median = after[index] if removed_rank <= median else median
        previous, following = before[np.uint64(removed_rank)], after[np.uint64(removed_rank)]
        after[np.uint64(previous)], before[np.uint64(following)] = following, previous


@inlined
def _scan_fenwick_tree(
    weights: Floats,
    ranked: Array,
    residuals: Floats,
    order: Ints,
    buffers: ScanBuffers,
    costs: Floats,
    medians: Ints,
) -> None:
    """A heavy row can move the median far, so it is found in a tree of partial sums by rank."""
    n_rows, tree_weights, tree_sums = len(order), buffers.costs[WEIGHTS], buffers.costs[SUMS]
    widest, weight, total = 1, 0.0, 0.0
    for slot in range(n_rows + 1):
        tree_weights[slot] = tree_sums[slot] = 0.0
        widest = slot if slot == 2 * widest else widest
    for i in range(n_rows):
        slot, row_weight = order[i] + 1, weights[get_row(ranked[order[i]])]
        weighted_residual = row_weight * residuals[order[i]]
        weight, total = weight + row_weight, total + weighted_residual
        while slot <= n_rows:
            tree_weights[np.uint64(slot)] += row_weight
            tree_sums[np.uint64(slot)] += weighted_residual
            slot += slot & -slot
        median, step, weight_below, sum_below = 0, widest, 0.0, 0.0
        while step:
            index = np.uint64(min(median + step, n_rows))
            is_below = (median + step < n_rows) & (
                2 * (weight_below + tree_weights[index]) < weight
            )
            weight_below += is_below * tree_weights[index]
            sum_below += is_below * tree_sums[index]
            median, step = median + is_below * step, step >> 1
        costs[i + 1] = total - 2 * sum_below + residuals[median] * (2 * weight_below - weight)
        medians[i + 1] = median

"""The best cut of a column for two classes, without scoring most cuts.

Draw a cut as the point (weight of class 0 on its left, weight of class 1 on its left). The cuts
in a range of rows form a staircase inside a box, and gain only grows away from the diagonal of
no gain, so none of them can beat both outer corners:

    class 1 |   A · · · ·┌─●  end of the range
            |   ·    ┌───┘ ·
            |   ·  ┌─┘     ·
            |   ●──┘ · · · B          if neither A nor B exceeds `score_to_beat`, skip the range
            +------------------ class 0
"""

import numpy as np

from gaintree._jit.decorators import as_int, inlined, lean_kernel
from gaintree._jit.intrinsics import N_BITS, count_ones, pack_lowest_bits
from gaintree._util.typing import Array, Floats
from gaintree.learners.cart._kernels.state import (
    BinaryTargets,
    ScanBuffers,
    get_weight,
    violates_monotonic_constraint,
)
from gaintree.splitting.criteria import GINI, NO_SCORE, NodeStats, Scoring, xlogx
from gaintree.splitting.entries import get_label_bit, have_different_keys, is_cut, prefetch_entries
from gaintree.splitting.stopping import Limits, meets_min_leaf_weight

BLOCK = N_BITS  # the shortest range: inside one that might win, every cut is scored
N_PROBES = 16  # cuts of a long column that are scored before the scan


@inlined
def scan_binary(
    targets: BinaryTargets,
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
    scoring, running = targets.scoring, buffers.running
    n_blocks = (last + BLOCK - 1) // BLOCK
    _sum_blocks(targets, column[:last], buffers)
    if n_blocks >= 2 * N_PROBES:
        # A cut near the peak, known early, lets the slope before it be skipped too.
        for block in range(first // BLOCK + 1, n_blocks, n_blocks // N_PROBES):
            zeros, ones = running[block, 0], running[block, 1]
            if is_cut(column, block * BLOCK) and meets_min_leaf_weight(
                limits, zeros + ones, node.weight
            ):
                gain = compute_binary_gain(scoring, node, totals, zeros, ones)
                excess = _compute_left_excess(totals, zeros, ones)
                if not violates_monotonic_constraint(
                    direction, excess, gain, node, column, block * BLOCK
                ):
                    score_to_beat = max(score_to_beat, gain - 2 * node.tolerance)

    best, best_cut = NO_SCORE, 0
    block, stride = as_int(0), 1  # the stride doubles after a skip, and halves after a failure
    while block < n_blocks:
        end = min(block + stride, n_blocks)
        zeros, ones = running[block, 0], running[block, 1]
        corner_a = compute_binary_gain(scoring, node, totals, zeros, running[end, 1])
        corner_b = compute_binary_gain(scoring, node, totals, running[end, 0], ones)
        start, stop = block * BLOCK, min(end * BLOCK, last)
        if max(corner_a, corner_b) <= score_to_beat or not have_different_keys(column, start, stop):
            block, stride = end, 2 * stride
        elif stride > 1:
            stride >>= 1
        else:
            for cut in range(start + 1, stop + 1):
                entry = column[np.uint64(cut - 1)]
                weight, bit = get_weight(targets.weights, entry), as_int(get_label_bit(entry))
                zeros, ones = zeros + weight * (1 - bit), ones + weight * bit
                gain = compute_binary_gain(scoring, node, totals, zeros, ones)
                wins = gain > score_to_beat and is_cut(column, cut) and cut >= first
                if wins and meets_min_leaf_weight(limits, zeros + ones, node.weight):
                    excess = _compute_left_excess(totals, zeros, ones)
                    if not violates_monotonic_constraint(
                        direction, excess, gain, node, column, cut
                    ):
                        best, best_cut, score_to_beat = gain, cut, gain + node.tolerance
            block = end
    return best, best_cut


@inlined
def _compute_left_excess(totals: Array, zeros: float, ones: float) -> float:
    return float(ones * totals[0] - zeros * totals[1])


@inlined
def _sum_blocks(targets: BinaryTargets, column: Array, buffers: ScanBuffers) -> None:
    """Fill `buffers.running`."""
    zeros, ones = buffers.left[0], buffers.left[1]
    n_full_blocks = np.uint64(len(column) // BLOCK)
    for block in range(n_full_blocks):
        buffers.running[block, 0], buffers.running[block, 1] = zeros, ones
        start = block * np.uint64(BLOCK)
        prefetch_entries(column, start, as_int(BLOCK))
        more_zeros, more_ones = _sum_block(targets.weights, column, start)
        zeros, ones = zeros + more_zeros, ones + more_ones
    buffers.running[n_full_blocks, 0], buffers.running[n_full_blocks, 1] = zeros, ones
    more_zeros, more_ones = _sum_classes(
        targets.weights, column, n_full_blocks * np.uint64(BLOCK), len(column) % BLOCK
    )
    after = n_full_blocks + np.uint64(1)
    buffers.running[after, 0], buffers.running[after, 1] = zeros + more_zeros, ones + more_ones


@inlined
def _sum_block(weights: Floats | None, column: Array, start: np.uint64) -> tuple[float, float]:
    if weights is None:
        ones = as_int(count_ones(pack_lowest_bits(column, start)))
        return BLOCK - ones, ones
    return _sum_classes(weights, column, start, as_int(BLOCK))


@inlined
def _sum_classes(
    weights: Floats | None, column: Array, start: np.uint64, count: int
) -> tuple[float, float]:
    weight: float = as_int(0)
    ones: float = as_int(0)
    for i in range(np.uint64(count)):
        entry = column[start + i]
        weight += get_weight(weights, entry)
        ones += get_weight(weights, entry) * as_int(get_label_bit(entry))
    return weight - ones, ones


@inlined
def compute_binary_gain(
    scoring: Scoring,
    node: NodeStats,
    totals: Array | tuple[float, float],
    zeros: float,
    ones: float,
) -> float:
    """The gain of a cut that has these weights of the two classes on its left."""
    right_zeros, right_ones, table = totals[0] - zeros, totals[1] - ones, scoring.xlogx
    if scoring.criterion == GINI:
        return (
            node.cost
            - _compute_gini_cost(zeros, ones)
            - _compute_gini_cost(right_zeros, right_ones)
        )
    if node.weight < len(table):  # most nodes, so one test spares six
        return (
            node.cost
            - _look_up_entropy_cost(table, zeros, ones)
            - _look_up_entropy_cost(table, right_zeros, right_ones)
        )
    return (
        node.cost
        - _compute_entropy_cost(scoring, zeros, ones)
        - _compute_entropy_cost(scoring, right_zeros, right_ones)
    )


@inlined
def _compute_gini_cost(zeros: float, ones: float) -> float:
    return 2.0 * zeros * ones / (zeros + ones) if min(zeros, ones) > 0 else 0.0


@inlined
def _look_up_entropy_cost(table: Floats, zeros: float, ones: float) -> float:
    return float(table[np.uint64(zeros + ones)] - table[np.uint64(zeros)] - table[np.uint64(ones)])


@lean_kernel
def _compute_entropy_cost(scoring: Scoring, zeros: float, ones: float) -> float:
    return xlogx(scoring, zeros + ones) - xlogx(scoring, zeros) - xlogx(scoring, ones)

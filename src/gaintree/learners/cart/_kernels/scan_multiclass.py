"""The best cut of a column for any number of classes.

Moving a row to the left changes one class's term on each side, so a cut is scored in constant
time. Whole blocks are skipped where that is safe: adding rows never lowers a cost, so no cut in a
block gains more than if the block's own rows cost nothing.
"""

import numpy as np

from gaintree._jit.decorators import inlined
from gaintree._util.typing import Array
from gaintree.learners.cart._kernels.node_stats import add_rows
from gaintree.learners.cart._kernels.state import (
    MulticlassTargets,
    ScanBuffers,
    get_weight,
    violates_monotonic_constraint,
)
from gaintree.splitting.criteria import (
    NO_SCORE,
    NodeStats,
    compute_class_cost,
    compute_class_term,
)
from gaintree.splitting.entries import get_row, have_different_keys, is_cut
from gaintree.splitting.stopping import Limits, meets_min_leaf_weight

SHORTEST_BLOCK = 64


@inlined
def scan_multiclass(
    targets: MulticlassTargets,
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
    scoring, left = targets.scoring, buffers.left
    weight = totals[0] * 0  # a zero of the sums' own type, so that counts stay integers
    for k in range(len(totals)):
        weight += totals[k]
    block = max(SHORTEST_BLOCK, 4 * len(totals), int(np.sqrt(last)))
    may_skip = last > 2 * block
    best, best_cut = NO_SCORE, 0
    for start in range(0, last, block):
        stop = min(start + block, last)
        # Summed afresh for each block, so that rounding errors cannot pile up.
        left_weight, left_terms, right_terms = weight * 0, 0.0, 0.0
        for k in range(len(totals)):
            left_weight += left[k]
            left_terms += compute_class_term(scoring, left[k])
            right_terms += compute_class_term(scoring, totals[k] - left[k])
        if may_skip:
            bound = node.cost - compute_class_cost(scoring, left_weight, left_terms)
            bound -= _compute_cost_after_block(targets, node, totals, buffers, column[start:stop])
            if bound <= score_to_beat or not have_different_keys(column, start, stop):
                for k in range(len(totals)):
                    left[k] = buffers.ahead[k]
                continue
        for cut in range(start + 1, stop + 1):
            entry = column[np.uint64(cut - 1)]
            label, moved = np.uint32(targets.y[get_row(entry)]), get_weight(targets.weights, entry)
            before, beyond = left[label], totals[label] - left[label]
            left[label] = before + moved
            left_weight += moved
            left_terms += compute_class_term(scoring, before + moved) - compute_class_term(
                scoring, before
            )
            right_terms += compute_class_term(scoring, beyond - moved) - compute_class_term(
                scoring, beyond
            )
            if is_cut(column, cut):
                gain = node.cost - compute_class_cost(scoring, left_weight, left_terms)
                gain -= compute_class_cost(scoring, weight - left_weight, right_terms)
                if (
                    gain > score_to_beat
                    and cut >= first
                    and meets_min_leaf_weight(limits, left_weight, weight)
                ):
                    excess = float(left[1] * weight - totals[1] * left_weight)
                    if not violates_monotonic_constraint(
                        direction, excess, gain, node, column, cut
                    ):
                        best, best_cut, score_to_beat = gain, cut, gain + node.tolerance
    return best, best_cut


@inlined
def _compute_cost_after_block(
    targets: MulticlassTargets, node: NodeStats, totals: Array, buffers: ScanBuffers, rows: Array
) -> float:
    """The cost of the rows after a block. Leaves the sums up to there in `buffers.ahead`."""
    for k in range(len(totals)):
        buffers.ahead[k] = buffers.left[k]
    add_rows(targets, node, rows, buffers.ahead)
    weight = terms = 0.0
    for k in range(len(totals)):
        weight += totals[k] - buffers.ahead[k]
        terms += compute_class_term(targets.scoring, totals[k] - buffers.ahead[k])
    return compute_class_cost(targets.scoring, weight, terms)

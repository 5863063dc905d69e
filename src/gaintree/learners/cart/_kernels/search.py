"""Choosing a node's split: the best of each column is found, and the highest score wins."""

import numpy as np

from gaintree._jit.decorators import as_int, dispatch_by_type, inlined, lean_kernel
from gaintree._util.typing import Array
from gaintree.learners.cart._kernels.node_stats import add_rows
from gaintree.learners.cart._kernels.scan_binary import scan_binary
from gaintree.learners.cart._kernels.scan_medians import find_subset_by_medians, scan_medians
from gaintree.learners.cart._kernels.scan_multiclass import scan_multiclass
from gaintree.learners.cart._kernels.scan_regression import scan_regression
from gaintree.learners.cart._kernels.state import (
    BinaryTargets,
    MedianTargets,
    MulticlassTargets,
    RegressionTargets,
    ScanBuffers,
    Targets,
)
from gaintree.learners.cart._kernels.upper_bounds import set_upper_bounds
from gaintree.splitting.categorical import CategoryGroups, find_best_subset
from gaintree.splitting.criteria import NO_SCORE, NodeStats, clear_sums
from gaintree.splitting.entries import MISSING_KEY, count_non_missing, get_key, is_cut
from gaintree.splitting.selection_bias import (
    compute_null_gain,
    compute_prior_penalty,
    compute_threshold_penalty,
)
from gaintree.splitting.stopping import Limits

BEST_CUT = -1.0  # as a `draw`: try every cut

# A scan starts from `buffers.left`: the sums of the rows that are left of every cut.
scan_column = dispatch_by_type(
    {
        BinaryTargets: scan_binary,
        MulticlassTargets: scan_multiclass,
        RegressionTargets: scan_regression,
        MedianTargets: scan_medians,
    }
)


@inlined
def _find_subset_by_sums(
    targets: Targets,
    limits: Limits,
    node: NodeStats,
    totals: Array,
    buffers: ScanBuffers,
    groups: CategoryGroups,
    column: Array,
    n_groups: int,
    has_missing: bool,
) -> tuple[float, float]:
    return find_best_subset(targets.scoring, limits, node, totals, groups, n_groups, has_missing)


_search_subsets = dispatch_by_type(
    dict.fromkeys((BinaryTargets, MulticlassTargets, RegressionTargets), _find_subset_by_sums)
    | {MedianTargets: find_subset_by_medians}
)


@lean_kernel
def search_columns(
    entries: Array,
    targets: Targets,
    limits: Limits,
    buffers: ScanBuffers,
    groups: CategoryGroups,
    node: NodeStats,
    totals: Array,
    start: int,
    stop: int,
    features: tuple[int, int],
    draw: float,
) -> tuple[float, int, int, bool, float]:
    """The `SplitInfo` among a range of features.

    A `draw` from 0 to 1 allows only the cut that lies that far along an ordered column's cuts.
    """
    best = (NO_SCORE, as_int(-1), as_int(0), False, NO_SCORE)
    scoring = targets.scoring
    null_gain = compute_null_gain(scoring, node, totals)
    likely_score = set_upper_bounds(
        entries, targets, buffers, groups, node, null_gain, totals, start, stop, features
    )
    # Pass 1 scans only the columns whose upper bound is about the highest. If tied values or
    # constraints rule their best cuts out, pass 2 scans the rest.
    for min_score in (likely_score, NO_SCORE):
        for feature in range(*features):
            score_to_beat = max(best[0] + node.tolerance, min_score)
            is_category = groups.is_category[feature]
            # A category column's penalty is at least that of one split.
            penalty = (
                null_gain.mean
                if is_category
                else compute_threshold_penalty(scoring, null_gain, node, feature)
            )
            if min(buffers.upper_bounds[feature], node.cost - penalty) <= score_to_beat:
                continue
            column, cut, missing_go_left = entries[feature, start:stop], 0, False
            if is_category:
                n_groups, has_missing = sum_groups(targets, groups, node, column)
                score, gain = _search_subsets(
                    targets, limits, node, totals, buffers, groups, column, n_groups, has_missing
                )
                score -= compute_prior_penalty(scoring, null_gain, feature)
            else:
                gain_to_beat = max(score_to_beat + penalty, -1.0)
                direction = buffers.directions[feature]
                gain, cut, missing_go_left = _search_cuts(
                    targets, limits, buffers, node, totals, column, gain_to_beat, direction, draw
                )
                score = gain - penalty
            if score > score_to_beat:
                best = (score, feature, cut, missing_go_left, gain)
                if score + node.tolerance >= node.cost:
                    break
        if best[1] >= 0:
            break
    return best


@inlined
def _search_cuts(
    targets: Targets,
    limits: Limits,
    buffers: ScanBuffers,
    node: NodeStats,
    totals: Array,
    column: Array,
    score_to_beat: float,
    direction: int,
    draw: float,
) -> tuple[float, int, bool]:
    """Scan with the missing values on the right, then, if there are any, on the left."""
    n_non_missing = count_non_missing(column)
    best, best_cut, missing_go_left = NO_SCORE, 0, False
    for attempt in range(2 if n_non_missing < len(column) else 1):
        n_missing_left = len(column) - n_non_missing if attempt else 0
        first = max(limits.min_rows_in_leaf - n_missing_left, 1)
        last = min(n_non_missing - attempt, len(column) - n_missing_left - limits.min_rows_in_leaf)
        if draw >= 0:
            first, last = _draw_cut(column, first, last, draw)
        if first <= last:
            clear_sums(buffers.left)
            add_rows(targets, node, column[len(column) - n_missing_left :], buffers.left)
            score, cut = scan_column(
                targets,
                limits,
                node,
                totals,
                buffers,
                column,
                first,
                last,
                score_to_beat,
                direction,
            )
            if cut and (score > best + node.tolerance or cut < best_cut):
                best, best_cut, missing_go_left = score, cut, attempt == 1
                # Less the tolerance, because a tie with a lower threshold would win.
                score_to_beat = max(score_to_beat, score - node.tolerance)
    return best, best_cut, missing_go_left


@inlined
def _draw_cut(column: Array, first: int, last: int, draw: float) -> tuple[int, int]:
    """The range from `first` to `last`, narrowed to one of its cuts. It is empty if it has none."""
    n_cuts = 0
    for cut in range(first, last + 1):
        n_cuts += is_cut(column, cut)
    n_to_skip = as_int(draw * n_cuts)
    for cut in range(first, last + 1):
        n_to_skip -= is_cut(column, cut)
        if n_to_skip < 0:
            return cut, cut
    return first, first - 1


@inlined
def sum_groups(
    targets: Targets, groups: CategoryGroups, node: NodeStats, column: Array
) -> tuple[int, bool]:
    """Sum each category's rows. Gives the number of groups, and whether the last is missing."""
    n_groups, start = as_int(0), as_int(0)
    while start < len(column):
        stop = _find_run_end(column, start)
        clear_sums(groups.sums[n_groups])
        add_rows(targets, node, column[start:stop], groups.sums[n_groups])
        groups.sizes[n_groups] = stop - start
        n_groups, start = n_groups + 1, stop
    return n_groups, get_key(column[len(column) - 1]) == MISSING_KEY


@inlined
def _find_run_end(column: Array, start: int) -> int:
    key, stop = get_key(column[start]), start + 1
    while stop + 32 < len(column) and get_key(column[np.uint64(stop + 32)]) == key:
        stop += 32
    while stop < len(column) and get_key(column[np.uint64(stop)]) == key:
        stop += 1
    return stop

"""Searching and dividing a node of a sparse table, at a cost that follows its non-zeros.

A column's non-zeros are enough for an upper bound on its gain. Only a column whose bound might win
is *expanded*: written out with its zeros, for the search that every dense column gets.
"""

from typing import NamedTuple

import numpy as np

from gaintree._jit.decorators import as_int, inlined, lean_kernel
from gaintree._util.typing import Array, Floats, Ints
from gaintree.learners.cart._kernels.node_stats import add_rows
from gaintree.learners.cart._kernels.partition import get_side, measure_split_cost, set_side
from gaintree.learners.cart._kernels.sampling import (
    FeatureSampler,
    choose_offer,
    draw_feature,
    hash_node_rows,
    record_offer,
    restore_feature_order,
    should_draw_feature,
)
from gaintree.learners.cart._kernels.search import BEST_CUT, search_columns
from gaintree.learners.cart._kernels.state import ScanBuffers, SplitInfo, Targets
from gaintree.splitting.categorical import CategoryGroups
from gaintree.splitting.criteria import (
    ABSOLUTE_ERROR,
    NO_SCORE,
    NodeStats,
    Scoring,
    clear_sums,
    compute_split_gain,
    get_total_weight,
    has_events,
    is_regression,
)
from gaintree.splitting.entries import MISSING_KEY, get_key, have_different_keys, with_key
from gaintree.splitting.gain_ratio import compute_split_cost
from gaintree.splitting.selection_bias import compute_null_gain, compute_threshold_penalty
from gaintree.splitting.stopping import Limits, meets_min_leaf_weight

EXPANDED = 1  # the row of the entries that holds each node's expanded column
ZERO_KEY = np.uint64(2**31)  # negative values have lower keys, and positive ones higher


class Nonzeros(NamedTuple):
    """A node's non-zeros lie together, by column and then by value."""

    entries: Array
    features: Ints
    offsets: Ints  # by position among the rows: where the node that starts there has its first


class SparseBuffers(NamedTuple):
    """Working space. A *run* is one column's non-zeros at a node."""

    scoring: Scoring  # with any adjustment. The targets' own has none, as it goes by column
    directions: Ints  # by column
    starts: Ints  # by run
    upper_bounds: Floats  # by run
    marks: Array  # a byte for each row
    groups: CategoryGroups  # unused by the search, since neither row of `entries` is a category


type SplitFields = tuple[float, int, int, bool, float]  # a `SplitInfo`
# The entries, and all else that stays the same while one node's columns are searched.
type SearchArguments = tuple[
    Array, Targets, Limits, ScanBuffers, NodeStats, Array, int, int, SparseBuffers
]


@lean_kernel
def search_sparse(
    entries: Array,
    targets: Targets,
    limits: Limits,
    buffers: ScanBuffers,
    node: NodeStats,
    totals: Array,
    start: int,
    stop: int,
    nonzeros: Nonzeros,
    sparse_buffers: SparseBuffers,
    sampler: FeatureSampler | None,
) -> SplitFields:
    """The `SplitInfo` among all columns, or among those drawn. The winner is left expanded."""
    arguments = (entries, targets, limits, buffers, node, totals, start, stop, sparse_buffers)
    best = (
        _search_all(arguments, nonzeros)
        if sampler is None
        else _search_drawn(arguments, nonzeros, sampler)
    )
    if best[1] >= 0:
        first, last = _find_run(nonzeros, start, stop, best[1])
        _expand_column(entries, start, stop, nonzeros.entries[first:last], sparse_buffers.marks)
    return best


@inlined
def _search_all(arguments: SearchArguments, nonzeros: Nonzeros) -> SplitFields:
    """In two passes, as `search_columns` searches."""
    _, targets, _, _, node, _, start, stop, sparse_buffers = arguments
    n_offers = as_int(0)
    n_runs, highest, end = as_int(0), NO_SCORE, nonzeros.offsets[stop]
    sparse_buffers.starts[0] = nonzeros.offsets[start]
    while sparse_buffers.starts[n_runs] < end:
        first = sparse_buffers.starts[n_runs]
        feature, last = as_int(nonzeros.features[first]), first + 1
        while last < end and nonzeros.features[np.uint64(last)] == feature:
            last += 1
        run = nonzeros.entries[first:last]
        if targets.scoring.by_ratio:
            n_offers += _record_column_offer(arguments, run, feature, BEST_CUT, n_offers)
        bound = NO_SCORE if targets.scoring.by_ratio else _bound_score(arguments, run, feature)[0]
        sparse_buffers.upper_bounds[n_runs], sparse_buffers.starts[n_runs + 1] = bound, last
        n_runs, highest = n_runs + 1, max(highest, bound)
    if targets.scoring.by_ratio:
        return _search_best_offer(arguments, nonzeros, n_offers)
    best = (NO_SCORE, as_int(-1), as_int(0), False, NO_SCORE)
    for min_score in (highest - 2 * node.tolerance, NO_SCORE):
        for i in range(n_runs):
            score_to_beat = max(best[0] + node.tolerance, min_score)
            if sparse_buffers.upper_bounds[i] > score_to_beat:
                run = nonzeros.entries[sparse_buffers.starts[i] : sparse_buffers.starts[i + 1]]
                split = _search_run(
                    arguments, run, as_int(nonzeros.features[sparse_buffers.starts[i]]), BEST_CUT
                )
                if split[0] > score_to_beat:
                    best = split
        if best[1] >= 0:
            break
    return best


@inlined
def _search_drawn(
    arguments: SearchArguments, nonzeros: Nonzeros, sampler: FeatureSampler
) -> SplitFields:
    entries, targets, _, _, node, _, start, stop, sparse_buffers = arguments
    n_offers = as_int(0)
    best = (NO_SCORE, as_int(-1), as_int(0), False, NO_SCORE)
    key, n_drawn = hash_node_rows(sampler, entries[0, start:stop]), as_int(0)
    while should_draw_feature(
        sampler, len(sparse_buffers.directions), n_drawn, max(best[1], n_offers - 1)
    ):
        feature, draw = draw_feature(sampler, key, n_drawn)
        first, last = _find_run(nonzeros, start, stop, feature)
        n_drawn, run = n_drawn + 1, nonzeros.entries[first:last]
        if len(run) and targets.scoring.by_ratio:
            n_offers += _record_column_offer(arguments, run, feature, draw, n_offers)
        elif len(run) and _bound_score(arguments, run, feature)[0] > best[0] + node.tolerance:
            split = _search_run(arguments, run, feature, draw)
            if split[0] > best[0] + node.tolerance:
                best = split
    restore_feature_order(sampler, n_drawn)
    return _search_best_offer(arguments, nonzeros, n_offers) if n_offers else best


@lean_kernel
def _record_column_offer(
    arguments: SearchArguments, run: Array, feature: int, draw: float, index: int
) -> bool:
    """Record the column's split of highest gain as offer `index`. Return whether it has one."""
    entries, targets, _, buffers, node, _, start, stop, sparse_buffers = arguments
    score, side_weight = _bound_score(arguments, run, feature)
    split_cost = compute_split_cost(targets.scoring, side_weight, node.weight)
    # The bound is the exact score, unless the column has missing values or its cuts are restricted.
    if score == np.inf or draw != BEST_CUT or sparse_buffers.directions[feature]:
        score, _, cut, missing_go_left, gain = _search_run(arguments, run, feature, draw)
        split = SplitInfo(score, as_int(EXPANDED), cut, missing_go_left, gain)  # as `groups` counts
        column = entries[EXPANDED, start:stop]
        groups, marks = sparse_buffers.groups, sparse_buffers.marks
        split_cost = measure_split_cost(column, targets, groups, node, split, marks)
    record_offer(buffers.offers, index, score, split_cost, feature, draw)
    return bool(score > NO_SCORE)


@inlined
def _search_best_offer(
    arguments: SearchArguments, nonzeros: Nonzeros, n_offers: int
) -> SplitFields:
    _, _, _, buffers, node, _, start, stop, _ = arguments
    if not n_offers:
        return NO_SCORE, as_int(-1), as_int(0), False, NO_SCORE
    feature, draw = choose_offer(buffers.offers, n_offers, node)
    first, last = _find_run(nonzeros, start, stop, feature)
    return _search_run(arguments, nonzeros.entries[first:last], feature, draw)


@inlined
def _bound_score(
    arguments: SearchArguments,
    run: Array,
    feature: int,
) -> tuple[float, float]:
    """Return the best score of any cut, and the weight of one side of the lowest such cut.

    The column is scanned from both ends in toward its zeros.
    """
    _, targets, limits, buffers, node, totals, start, stop, sparse_buffers = arguments
    scoring, sums, n_rows = targets.scoring, buffers.left, stop - start
    if scoring.criterion == ABSOLUTE_ERROR or get_key(run[len(run) - 1]) == MISSING_KEY:
        return np.inf, 0.0
    highest, n_left = NO_SCORE, len(run)
    score_to_beat, side_weight = NO_SCORE, 0.0
    for step in (1, -1):  # up through the negative values, then down through the others
        clear_sums(sums)
        i, n_passed = 0 if step > 0 else len(run) - 1, 0
        while n_passed < n_left and (step < 0 or get_key(run[i]) < ZERO_KEY):
            add_rows(targets, node, run[i : i + 1], sums)
            i, n_passed = i + step, n_passed + 1
            is_cut = n_passed == n_left or have_different_keys(run, i - step, i)
            if is_cut and min(n_passed, n_rows - n_passed) >= limits.min_rows_in_leaf:
                score = compute_split_gain(scoring, sums, totals, node.cost)
                if score > min(highest, score_to_beat) and _are_valid_leaves(
                    scoring, limits, node, sums
                ):
                    highest = max(highest, score)
                    if (
                        score > score_to_beat
                    ):  # going down, a tie is a lower cut and replaces this one
                        score_to_beat = score + step * node.tolerance
                        side_weight = get_total_weight(scoring, sums)
        n_left -= n_passed
    null_gain = compute_null_gain(sparse_buffers.scoring, node, totals)
    return highest - compute_threshold_penalty(
        sparse_buffers.scoring, null_gain, node, feature
    ), side_weight


@inlined
def _are_valid_leaves(scoring: Scoring, limits: Limits, node: NodeStats, sums: Array) -> bool:
    if is_regression(scoring) and not has_events(scoring, sums[1], sums[0], node.weight):
        return False
    return meets_min_leaf_weight(limits, get_total_weight(scoring, sums), node.weight)


@inlined
def _search_run(arguments: SearchArguments, run: Array, feature: int, draw: float) -> SplitFields:
    entries, targets, limits, buffers, node, totals, start, stop, sparse_buffers = arguments
    _expand_column(entries, start, stop, run, sparse_buffers.marks)
    buffers.directions[EXPANDED] = sparse_buffers.directions[feature]
    expanded_range = (as_int(EXPANDED), as_int(EXPANDED + 1))
    groups = sparse_buffers.groups
    _, _, cut, missing_go_left, gain = search_columns(
        entries, targets, limits, buffers, groups, node, totals, start, stop, expanded_range, draw
    )
    null_gain = compute_null_gain(sparse_buffers.scoring, node, totals)
    score = gain - compute_threshold_penalty(sparse_buffers.scoring, null_gain, node, feature)
    return score, feature, cut, missing_go_left, gain


@lean_kernel
def _expand_column(entries: Array, start: int, stop: int, run: Array, marks: Array) -> None:
    rows, column = entries[0, start:stop], entries[EXPANDED, start:stop]
    for i in range(len(rows)):
        set_side(marks, rows[i], 0)
    n_zeros, write_index = len(rows) - len(run), 0
    for i in range(len(run)):
        set_side(marks, run[i], 1)
        is_negative = get_key(run[i]) < ZERO_KEY
        column[i if is_negative else i + n_zeros] = run[i]
        write_index += 1 if is_negative else 0
    for i in range(len(rows)):
        if not get_side(marks, rows[i]):
            column[np.uint64(write_index)] = with_key(rows[i], ZERO_KEY)
            write_index += 1


@inlined
def _find_run(nonzeros: Nonzeros, start: int, stop: int, feature: int) -> tuple[int, int]:
    """Where a column's run starts and ends, by bisection."""
    first, end = nonzeros.offsets[start], nonzeros.offsets[stop]
    last = end
    while first < last:
        middle = (first + last) >> 1
        first, last = (middle + 1, last) if nonzeros.features[middle] < feature else (first, middle)
    while last < end and nonzeros.features[last] == feature:
        last += 1
    return first, last


@lean_kernel
def partition_nonzeros(
    nonzeros: Nonzeros,
    sides: Array,
    scratch: Array,
    features: Ints,
    start: int,
    middle: int,
    stop: int,
) -> None:
    """Put the non-zeros of the rows that go left before the others, both still in order."""
    write_index, n_right = np.uint64(nonzeros.offsets[start]), np.uint64(0)
    for i in range(write_index, np.uint64(nonzeros.offsets[stop])):
        entry, feature = nonzeros.entries[i], nonzeros.features[i]
        if get_side(sides, entry):
            scratch[n_right], features[n_right] = entry, feature
            n_right += np.uint64(1)
        else:
            nonzeros.entries[write_index], nonzeros.features[write_index] = entry, feature
            write_index += np.uint64(1)
    nonzeros.offsets[middle] = write_index
    for i in range(n_right):
        nonzeros.entries[write_index + i], nonzeros.features[write_index + i] = (
            scratch[i],
            features[i],
        )

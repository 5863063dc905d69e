"""Choosing a node's split from its histograms, and from the rows of the bins that might win."""

from typing import NamedTuple

import numpy as np

from gaintree._jit.decorators import as_int, inlined, lean_kernel
from gaintree._jit.vector_partition import (
    HAS_VECTOR_PARTITION,
    N_VECTOR_ENTRIES,
    partition_word_vector,
)
from gaintree._util.typing import Array, Bools, Floats, Ints
from gaintree.learners.cart._kernels.histograms import Histograms
from gaintree.learners.cart._kernels.search import scan_column
from gaintree.learners.cart._kernels.state import ScanBuffers, Targets
from gaintree.splitting.categorical import CategoryGroups, find_best_subset
from gaintree.splitting.criteria import NO_SCORE, NodeStats, Scoring
from gaintree.splitting.entries import prefetch_entries
from gaintree.splitting.histogram.bins import MISSING_BIN, N_BINS
from gaintree.splitting.histogram.edges import Cut, is_better, probe_edges, scan_edges
from gaintree.splitting.histogram.sums import (
    Cumulative,
    count_missing,
    count_rows_before,
    set_left_sums,
)
from gaintree.splitting.selection_bias import (
    compute_null_gain,
    compute_prior_penalty,
    compute_threshold_penalty,
)
from gaintree.splitting.stopping import Limits

_WIDE = np.uint64(N_VECTOR_ENTRIES)


class HistogramSearchResult(NamedTuple):
    """The best split so far of each column of a node, and the bounds of its bins."""

    scores: Floats  # of its best split so far, if that might win: `gains` less `penalties`
    gains: Floats
    penalties: Floats  # for selection bias, of an ordered column
    cuts: Ints  # that split's `cut` and `missing_go_left`
    goes_right: Bools  # by bin, for a category column
    bounds: Floats  # by bin: the most that a cut inside it could gain
    n_open: Ints  # the rows in the bins that might hold a better split


@lean_kernel
def search_histograms(
    scoring: Scoring,
    limits: Limits,
    groups: CategoryGroups,
    node: NodeStats,
    totals: Array,
    left: Array,
    histograms: Histograms,
    is_mixed: Bools,
    directions: Ints,
    result: HistogramSearchResult,
) -> float:
    """Fill `result`, and give the score that a split must reach to win or tie."""
    n_columns = len(is_mixed)
    highest = NO_SCORE
    null_gain = compute_null_gain(scoring, node, totals)
    for feature in range(n_columns):
        column = Cumulative(histograms.sizes[feature], histograms.sums[feature])
        if groups.is_category[feature]:
            sides = result.goes_right[feature]
            score, result.gains[feature] = _search_categories(
                scoring, limits, groups, node, totals, left, column, sides
            )
            score -= compute_prior_penalty(scoring, null_gain, feature)
        else:
            result.penalties[feature] = penalty = compute_threshold_penalty(
                scoring, null_gain, node, feature
            )
            score = (
                probe_edges(scoring, limits, node, totals, column, left, directions[feature])
                - penalty
            )
        result.scores[feature], highest = score, max(highest, score)
    for feature in range(n_columns):
        if not groups.is_category[feature]:
            column = Cumulative(histograms.sizes[feature], histograms.sums[feature])
            penalty, bounds = result.penalties[feature], result.bounds[feature]
            min_score = highest + penalty - 2 * node.tolerance
            best = scan_edges(
                scoring, limits, node, totals, column, left, min_score, bounds, directions[feature]
            )
            result.gains[feature], result.cuts[feature, 0], result.cuts[feature, 1] = best
            result.scores[feature] = best[0] - penalty
            highest = max(highest, best[0] - penalty)
    min_score = highest - 2 * node.tolerance
    for feature in range(n_columns):
        sizes, bounds, n_open = histograms.sizes[feature], result.bounds[feature], 0
        for code in range(N_BINS):
            is_open = is_mixed[feature, code] & (
                bounds[code] >= min_score + result.penalties[feature]
            )
            bounds[code] = bounds[code] if is_open else -np.inf
            n_open += is_open * (sizes[code + 1] - sizes[code])
        result.n_open[feature] = n_open
    return min_score


@inlined
def _search_categories(
    scoring: Scoring,
    limits: Limits,
    groups: CategoryGroups,
    node: NodeStats,
    totals: Array,
    left: Array,
    column: Cumulative,
    goes_right: Bools,
) -> tuple[float, float]:
    """The score and gain of the best subset. Each bin with rows is a group."""
    sizes, n_groups, missing_right = column.sizes, as_int(0), as_int(0)
    for code in range(N_BINS):
        if sizes[code + 1] > sizes[code]:
            groups.sizes[n_groups] = sizes[code + 1] - sizes[code]
            set_left_sums(scoring, column, code, missing_right, left)
            set_left_sums(scoring, column, code + 1, missing_right, groups.sums[n_groups])
            for k in range(len(left)):
                groups.sums[n_groups, k] -= left[k]
            n_groups += 1
    if n_groups < 2:
        return NO_SCORE, NO_SCORE
    has_missing = count_missing(column) > 0
    result = find_best_subset(scoring, limits, node, totals, groups, n_groups, has_missing)
    group = 0
    for code in range(N_BINS):
        goes_right[code] = sizes[code + 1] > sizes[code] and groups.goes_right[group]
        group += sizes[code + 1] > sizes[code]
    return result


@lean_kernel
def scan_open_bins(
    targets: Targets,
    limits: Limits,
    buffers: ScanBuffers,
    node: NodeStats,
    totals: Array,
    column: Cumulative,
    is_open: Bools,
    entries: Array,
    best: Cut,
    min_score: float,
    direction: int,
) -> Cut:
    """Improve on a column's `best` edge by scanning the sorted `entries` of its open bins."""
    for missing_left in range(1 + (count_missing(column) > 0)):
        start = as_int(0)
        for code in range(MISSING_BIN):
            if not is_open[code]:
                continue
            rows = entries[start : start + column.sizes[code + 1] - column.sizes[code]]
            start = start + len(rows)
            scan_arguments = (targets, limits, node, totals, buffers, rows)
            score, cut = _scan_bin(scan_arguments, column, code, missing_left, min_score, direction)
            inside = (score, column.sizes[code] + cut, missing_left == 1)
            if cut and is_better(inside, best, node.tolerance):
                best, min_score = inside, max(min_score, score - 2 * node.tolerance)
    return best


@inlined
def _scan_bin(
    scan_arguments: tuple[Targets, Limits, NodeStats, Array, ScanBuffers, Array],
    column: Cumulative,
    code: int,
    missing_left: int,
    min_score: float,
    direction: int,
) -> tuple[float, int]:
    """Return the score and position of the best cut in one bin, the last of `scan_arguments`."""
    targets, limits, _, _, buffers, rows = scan_arguments
    n_before = count_rows_before(column, code, missing_left)
    first = max(limits.min_rows_in_leaf - n_before, 1)
    last = min(len(rows) - 1, column.sizes[-1] - n_before - limits.min_rows_in_leaf)
    if first > last:
        return NO_SCORE, as_int(0)
    set_left_sums(targets.scoring, column, code, missing_left, buffers.left)
    return scan_column(*scan_arguments, first, last, min_score, direction)  # type: ignore[no-any-return]


@lean_kernel
def mark_sides_by_bin(codes: Array, bin_goes_right: Bools, goes_right: Array) -> None:
    for i in range(len(codes)):
        goes_right[i] = bin_goes_right[codes[i]]


@lean_kernel
def mark_bin_range(
    words: Array, byte: int, first_bin: int, last_bin: int, goes_right: Array
) -> None:
    """Send the rows right whose bin, in this byte of their word, is in the inclusive range."""
    shift = np.uint64(8 * byte)
    for i in range(len(words)):
        code = as_int(words[i] >> shift & np.uint64(255))
        goes_right[i] = (code >= first_bin) & (code <= last_bin)


@lean_kernel
def partition_words(
    entries: Array, start: int, goes_right: Array, scratch: Array, word_range: tuple[int, int]
) -> None:
    """As `partition`, with the left side first, for arrays that are all in the same order."""
    size = np.uint64(len(goes_right))
    for word in range(*word_range):
        words = entries[word, start:]
        first = n_left = n_right = np.uint64(0)
        if HAS_VECTOR_PARTITION:
            while first + _WIDE <= size:
                prefetch_entries(words, first, _WIDE)
                n_left, n_right = partition_word_vector(
                    words, goes_right, scratch, np.uint64(0), first, n_left, n_right
                )
                first += _WIDE
        for i in range(first, size):
            side = np.uint64(goes_right[i])
            words[n_left] = scratch[n_right] = words[i]
            n_left, n_right = n_left + (side ^ np.uint64(1)), n_right + side
        right_words = words[as_int(n_left) :]
        for j in range(n_right):
            right_words[j] = scratch[j]

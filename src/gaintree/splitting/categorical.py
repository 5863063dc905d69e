"""The best way to send a column's categories left and right. Missing is one more category.

For two classes, and for regression, the best subset is a prefix of the categories ordered by
their mean target (Breiman and others, 1984). Where that does not hold (more classes, or a leaf
minimum that rules the best prefix out), up to `MAX_EXHAUSTIVE` categories are searched
exhaustively. Beyond that, they are ordered by the share of each class in turn, and the best prefix
is improved by moving one category at a time.
"""

from typing import NamedTuple

import numpy as np

from gaintree._jit.decorators import as_int, inlined, lean_kernel
from gaintree._util.typing import Array, Bools, Floats, Ints
from gaintree.splitting.criteria import (
    NO_SCORE,
    NodeStats,
    Scoring,
    clear_sums,
    compute_split_gain,
    get_total_weight,
    has_events,
    is_regression,
)
from gaintree.splitting.selection_bias import (
    compute_null_gain,
    compute_subset_penalty,
    shrink_means,
)
from gaintree.splitting.stopping import Limits, meets_min_leaf_weight

MAX_EXHAUSTIVE = 12
MAX_ORDERINGS = 32  # only classes with at least 1/32 of the largest one's weight give an ordering
MAX_SWEEPS = 4


class CategoryGroups(NamedTuple):
    """One thread's buffers for searching a category column: a slot per category at the node."""

    is_category: Bools  # by column
    sums: Array
    scored: Floats  # the sums that are searched: the same, or shrunk by `selection_bias`
    left: Floats  # the sums of one side
    unshrunk: Floats  # the second of those sums, before any shrinking
    sizes: Ints
    means: Floats
    order: Ints
    goes_right: Bools


def make_category_groups(is_category: Bools, sums: Array, sizes: Ints) -> CategoryGroups:
    scored, left, n_slots = np.empty(sums.shape), np.empty(sums.shape[1] + 16), len(sizes)
    ordering = np.empty(n_slots), np.empty(n_slots, np.int64), np.zeros(n_slots, bool)
    # The room after `left` keeps it out of the cache lines of another thread's buffers.
    return CategoryGroups(is_category, sums, scored, left[:-16], left[-16:-15], sizes, *ordering)


@lean_kernel
def find_best_subset(
    scoring: Scoring,
    limits: Limits,
    stats: NodeStats,
    totals: Array,
    groups: CategoryGroups,
    n_groups: int,
    has_missing: bool,
) -> tuple[float, float]:
    """Mark the best split of the first `n_groups` groups in `groups.goes_right`.

    Gives the score by which it competes with other columns, and its gain before any adjustment.
    """
    for group in range(n_groups):
        for k in range(len(totals)):
            groups.scored[group, k] = groups.sums[group, k]
    null_gain = compute_null_gain(scoring, stats, totals)
    is_shrunk = scoring.row_weight > 0 and n_groups > 2
    if is_shrunk:
        shrink_means(scoring, null_gain, stats, totals, groups.scored[:n_groups], groups.left)
        # The shrunken sums are fractions, for which `xlogx` has no entries.
        scoring = Scoring(scoring.criterion, scoring.xlogx[:0], 0.0, *scoring[3:])
    score = gain = _search_subsets(scoring, limits, stats, totals, groups, n_groups, has_missing)
    if is_shrunk and score > NO_SCORE:
        clear_sums(groups.left)
        for group in range(n_groups):
            if not groups.goes_right[group]:
                for k in range(len(totals)):
                    groups.left[k] += groups.sums[group, k]
        gain = compute_split_gain(scoring, groups.left, totals, stats.cost)
    if null_gain.mean:
        score -= compute_subset_penalty(null_gain, n_groups)
    return score, gain


@inlined
def _search_subsets(
    scoring: Scoring,
    limits: Limits,
    stats: NodeStats,
    totals: Array,
    groups: CategoryGroups,
    n_groups: int,
    has_missing: bool,
) -> float:
    left = groups.left
    n_rows, n_present, largest = as_int(0), 0, 0.0
    for group in range(n_groups):
        n_rows += groups.sizes[group]
    for k in range(len(totals)):
        n_present += totals[k] > 0
        largest = max(largest, float(totals[k]))
    node = (scoring, limits, totals, stats.cost, stats.tolerance, n_rows)
    regression = is_regression(scoring)
    one_ordering = regression or n_present <= 2
    is_small = n_groups - has_missing <= MAX_EXHAUSTIVE

    best, is_exact = NO_SCORE, False
    for k in range(len(totals) - 1, -1, -1):
        if (one_ordering or not is_small) and (regression or totals[k] * MAX_ORDERINGS >= largest):
            best, unconstrained = _find_best_prefix(node, groups, n_groups, k, left, best)
            if one_ordering:
                is_exact = unconstrained <= best + stats.tolerance
                break
    if not is_exact and is_small:
        best = _search_exhaustively(node, groups, n_groups, left)
    elif not is_exact and best > NO_SCORE:
        best = _improve_by_single_moves(node, groups, n_groups, left, best)
    # The first category always goes left, so a split on missing values alone has them on the right.
    if groups.goes_right[0]:
        for group in range(n_groups):
            groups.goes_right[group] = not groups.goes_right[group]
    return best


type NodeContext = tuple[
    Scoring, Limits, Array, float, float, int
]  # totals, cost, tolerance and rows


@inlined
def _find_best_prefix(
    node: NodeContext, groups: CategoryGroups, n_groups: int, k: int, left: Array, best: float
) -> tuple[float, float]:
    """Improve on `best` with the groups ordered by sum k. Also gives the best without minimums."""
    scoring, _, totals, cost, tolerance, _ = node
    for group in range(n_groups):
        mean = groups.scored[group, k] / get_total_weight(scoring, groups.scored[group])
        groups.means[group] = np.rint(mean * 2.0**42)  # rounding noise must not decide the order
    argsort_into(groups.means, groups.order[:n_groups])
    clear_sums(left)
    clear_sums(groups.unshrunk)
    left_rows, best_length, unconstrained = as_int(0), 0, NO_SCORE
    for length in range(1, n_groups):
        left_rows += _move_group(groups, groups.order[length - 1], as_int(1), left)
        score = compute_split_gain(scoring, left, totals, cost)
        unconstrained = max(unconstrained, score)
        if score > best + tolerance and _is_valid_split(node, groups, left_rows):
            best, best_length = score, length
    if best_length:
        for index in range(n_groups):
            groups.goes_right[groups.order[index]] = index >= best_length
    return best, unconstrained


@inlined
def _search_exhaustively(
    node: NodeContext, groups: CategoryGroups, n_groups: int, left: Array
) -> float:
    """Visit the subsets in Gray-code order, where each differs from the last by one group."""
    scoring, _, totals, cost, tolerance, _ = node
    clear_sums(left)
    clear_sums(groups.unshrunk)
    left_rows, subset, best, best_subset = as_int(0), 0, NO_SCORE, 0
    for step in range(1, 1 << (n_groups - 1)):
        group = as_int(0)
        while not step >> group & 1:
            group += 1
        subset ^= 1 << group
        left_rows += _move_group(groups, group, 2 * (subset >> group & 1) - 1, left)
        score = compute_split_gain(scoring, left, totals, cost)
        if score > best + tolerance and _is_valid_split(node, groups, left_rows):
            best, best_subset = score, subset
    for group in range(n_groups):
        groups.goes_right[group] = not best_subset >> group & 1
    return best


@inlined
def _improve_by_single_moves(
    node: NodeContext, groups: CategoryGroups, n_groups: int, left: Array, best: float
) -> float:
    scoring, _, totals, cost, tolerance, _ = node
    clear_sums(left)
    clear_sums(groups.unshrunk)
    left_rows = as_int(0)
    for group in range(n_groups):
        left_rows += _move_group(groups, group, 1 - groups.goes_right[group], left)
    for _sweep in range(MAX_SWEEPS):
        before = best
        for group in range(n_groups):
            direction = 2 * groups.goes_right[group] - 1
            left_rows += _move_group(groups, group, direction, left)
            score = compute_split_gain(scoring, left, totals, cost)
            if score > best + tolerance and _is_valid_split(node, groups, left_rows):
                best, groups.goes_right[group] = score, direction < 0
            else:
                left_rows += _move_group(groups, group, -direction, left)
        if best == before:
            break
    return best


@inlined
def _move_group(groups: CategoryGroups, group: int, times: int, left: Array) -> int:
    """Add a group to the left sums, or take it away, and give the change in rows."""
    for k in range(len(left)):
        left[k] += times * groups.scored[group, k]
    groups.unshrunk[0] += times * groups.sums[group, 1]
    return times * groups.sizes[group]  # type: ignore[no-any-return]


@inlined
def _is_valid_split(node: NodeContext, groups: CategoryGroups, left_rows: int) -> bool:
    (scoring, limits, totals, _, _, n_rows), left = node, groups.left
    if not has_events(scoring, groups.unshrunk[0], left[0], float(totals[0])):
        return False
    enough_rows = min(left_rows, n_rows - left_rows) >= limits.min_rows_in_leaf
    return enough_rows and meets_min_leaf_weight(
        limits, get_total_weight(scoring, left), get_total_weight(scoring, totals)
    )


@inlined
def argsort_into(keys: Floats, order: Ints) -> None:
    """Fill `order` with the positions of the sorted keys. Shell sort needs no memory of its own."""
    gap = 1
    for i in range(len(order)):
        order[i] = i
        gap = 3 * gap + 1 if 9 * gap < i else gap
    while gap:
        for i in range(gap, len(order)):
            item, index = order[i], i
            while index >= gap and _is_after(keys, order[index - gap], item):
                order[index] = order[index - gap]
                index -= gap
            order[index] = item
        gap //= 3


@inlined
def _is_after(keys: Floats, one: int, other: int) -> bool:
    return bool(keys[one] > keys[other] or (keys[one] == keys[other] and one > other))

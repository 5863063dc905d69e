"""The best tree of one test, with that test named and the minimum weight of a leaf respected."""

import numpy as np

from gaintree._jit.decorators import inlined, lean_kernel
from gaintree._util.typing import Array, Ints
from gaintree.learners.optimal._kernels.orderings import count_divisions, is_on_high_side
from gaintree.learners.optimal._kernels.state import (
    BY_LABELS,
    INFINITE_COST,
    LEAF,
    CutBatch,
    SearchContext,
    make_test,
)
from gaintree.splitting.criteria import clear_sums
from gaintree.splitting.entries import count_non_missing, get_key, get_row


@lean_kernel
def find_best_stump(
    context: SearchContext, entries: Array, batch: CutBatch, lane: int
) -> tuple[int, int]:
    """The cost and test of the best stump or leaf for one lane, after `fill_lower_bounds`."""
    group, cut, is_high = (
        batch.groups[batch.orderings[lane // 2]],
        batch.cuts[lane // 2],
        lane % 2 == 1,
    )
    side, table, lower_bounds = batch.side, batch.table, batch.lower_bounds[lane]
    size = _filter_side(entries[0], group, cut, is_high, side)
    weight, correct_as_leaf = _sum_weights(context, side[:size], table[0])
    best = (weight - correct_as_leaf + context.leaf_cost, LEAF)
    # Without a minimum weight the bounds are exact, so only the lowest is evaluated.
    limit = INFINITE_COST if context.min_weight else find_minimum(lower_bounds) + 1
    for column in range(len(entries)):
        if lower_bounds[column] < min(best[0], limit) and not context.halt[0]:
            _filter_side(entries[column], group, cut, is_high, side)
            if context.n_categories[column]:
                correct, detail = _find_best_division(context, column, side[:size], weight, table)
            else:
                correct, detail = _find_best_threshold(
                    context, side[:size], weight, table[0], batch.sums
                )
            cost = weight - correct + 2 * context.leaf_cost
            if cost < best[0]:
                best = (cost, make_test(column, detail))
    return best


@inlined
def find_minimum(lower_bounds: Ints) -> int:
    minimum = INFINITE_COST
    for lower_bound in lower_bounds:
        minimum = min(minimum, lower_bound)
    return minimum


@inlined
def _filter_side(entries: Array, group: Ints, cut: int, high: bool, side: Array) -> int:
    size = 0
    for entry in entries:
        side[size] = entry
        size += (group[get_row(entry)] >= cut) == high
    return size


@inlined
def _sum_weights(context: SearchContext, entries: Array, class_weights: Ints) -> tuple[int, int]:
    """The weight of these rows, and of their heaviest class."""
    clear_sums(class_weights)
    weight, max_class_weight = 0, 0
    for entry in entries:
        weight += context.weights[get_row(entry)]
        max_class_weight = max(max_class_weight, _add_entry_weight(context, entry, class_weights))
    return weight, max_class_weight


@inlined
def _find_best_threshold(
    context: SearchContext, entries: Array, weight: int, class_weights: Ints, sums: Ints
) -> tuple[int, int]:
    """The most weight that a threshold gets right, and the detail of its test."""
    size, n_known = len(entries), count_non_missing(entries)
    correct_after = sums[:size]  # what a leaf gets right of the entries from each one on
    best_correct, best_detail = 0, 0
    for missing_first in range(2 if 0 < n_known < size else 1):
        start = n_known - size if missing_first else 0  # a negative position counts from the end
        clear_sums(class_weights)
        max_class_weight = 0
        for i in range(start + size - 1, start - 1, -1):
            correct_after[i] = max_class_weight = max(
                max_class_weight, _add_entry_weight(context, entries[i], class_weights)
            )
        clear_sums(class_weights)
        max_class_weight, low = 0, 0
        for i in range(start, start + size):
            is_cut = i > 0 and get_key(entries[i]) != get_key(entries[i - 1])
            if is_cut and min(low, weight - low) >= context.min_weight:
                correct, detail = max_class_weight + correct_after[i], 2 * i + missing_first
                if correct > best_correct or (correct == best_correct and detail < best_detail):
                    best_correct, best_detail = correct, detail
            max_class_weight = max(
                max_class_weight, _add_entry_weight(context, entries[i], class_weights)
            )
            low += context.weights[get_row(entries[i])]
    return best_correct, best_detail


@inlined
def _find_best_division(
    context: SearchContext, column: int, entries: Array, weight: int, table: Ints
) -> tuple[int, int]:
    """The most weight that a division of the categories gets right, and the detail of its test."""
    n_classes, n_categories = context.n_classes, context.n_categories[column]
    n_present = _count_categories(context, entries, table)
    correct, low_class, high_class = _find_best_labels(context, table, n_present)
    high = 0
    for position in range(n_present):
        if table[position, high_class] > table[position, low_class]:
            for label in range(n_classes):
                high += table[position, label]
    if min(high, weight - high) >= context.min_weight:
        return correct, BY_LABELS + low_class * n_classes + high_class
    best = (0, 0)  # that leaves too light a leaf, so try the divisions that other nodes try
    for division in range(count_divisions(n_categories, n_present)):
        correct, high = _evaluate_division(context, n_categories, division, table, n_present)
        if correct > best[0] and min(high, weight - high) >= context.min_weight:
            best = (correct, division)
        if context.halt[0]:
            break
    return best


@inlined
def _count_categories(context: SearchContext, entries: Array, table: Ints) -> int:
    """Fill a row of `table` for each category present, then one of totals. Returns how many."""
    n_present, start = 0, 0
    for stop in range(1, len(entries) + 1):
        if stop == len(entries) or get_key(entries[stop]) != get_key(entries[start]):
            _sum_weights(context, entries[start:stop], table[n_present])
            n_present, start = n_present + 1, stop
    _sum_weights(context, entries, table[n_present])
    return n_present


@inlined
def _find_best_labels(context: SearchContext, table: Ints, n_present: int) -> tuple[int, int, int]:
    """The most that two leaves get right if each category joins the better, and their classes."""
    best = (0, 0, 0)
    for low in range(context.n_classes):
        for high in range(low + 1, 0 if context.halt[0] else context.n_classes):
            correct = 0
            for position in range(n_present):
                correct += max(table[position, low], table[position, high])
            if correct > best[0]:
                best = (correct, low, high)
    return best


@inlined
def _evaluate_division(
    context: SearchContext, n_categories: int, division: int, table: Ints, n_present: int
) -> tuple[int, int]:
    """The weight that a division gets right, and the weight that it sends high."""
    top_low, top_high, weight_high = 0, 0, 0
    for label in range(context.n_classes):
        high = 0
        for position in range(n_present):
            high += table[position, label] * is_on_high_side(n_categories, division, position)
        top_low, top_high = max(top_low, table[n_present, label] - high), max(top_high, high)
        weight_high += high
    return top_low + top_high, weight_high


@inlined
def _add_entry_weight(context: SearchContext, entry: np.uint64, class_weights: Ints) -> int:
    """Add an entry's weight to its class, and return the class's total."""
    label = context.classes[get_row(entry)]
    class_weights[label] += context.weights[get_row(entry)]
    return int(class_weights[label])

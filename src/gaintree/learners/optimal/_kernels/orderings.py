"""A node's tests as cuts along orderings, and the bounds that neighbouring cuts give each other.

An ordering puts the node's rows into a sequence of groups. A numeric column has a group for each
value, and one ordering, or two if it has missing values: those last, and those first. Each division
of a column's categories is an ordering of two groups. Cut t sends the groups before t low.

    groups      0     1     2     3
    cuts     0     1     2     3     4        the first and last cuts leave one side empty
"""

from typing import NamedTuple

import numpy as np

from gaintree._jit.decorators import inlined, kernel, lean_kernel
from gaintree._util.typing import Array, Ints
from gaintree.learners.optimal._kernels.state import (
    BY_LABELS,
    MAX_EXHAUSTIVE_CATEGORIES,
    SearchContext,
    make_test,
)
from gaintree.splitting.entries import count_non_missing, get_key, get_row


class Ordering(NamedTuple):
    """What `fill_ordering` fills in."""

    group: Ints  # by row
    low_weight: Ints  # by cut: the weight on its low side
    tests: Ints  # by cut


@kernel
def list_orderings(context: SearchContext, entries: Array, columns: Ints) -> Ints:
    """The orderings of these columns at a node: a row for each, with its column and its number."""
    counts, total = np.empty(len(columns), np.int64), 0
    for i in range(len(columns)):
        counts[i] = _count_orderings(context.n_categories[columns[i]], entries[columns[i]])
        total += counts[i]
    orderings, write_index = np.empty((total, 2), np.int64), 0
    for i in range(len(columns)):
        for number in range(counts[i]):
            orderings[write_index, 0], orderings[write_index, 1] = columns[i], number
            write_index += 1
    return orderings


@inlined
def _count_orderings(n_categories: int, entries: Array) -> int:
    if get_key(entries[0]) == get_key(entries[-1]):
        return 0
    if not n_categories:
        return 2 if count_non_missing(entries) < len(entries) else 1
    n_present = 1
    for i in range(1, len(entries)):
        n_present += get_key(entries[i]) != get_key(entries[i - 1])
    return count_divisions(n_categories, n_present)


@inlined
def count_divisions(n_categories: int, n_present: int) -> int:
    """How many divisions are tried: all of them, or only each category against the rest.

    Which of the two depends on the whole column, not on the node: the bounds need a test that is
    open to some rows to be open to any others.
    """
    return (1 << n_present - 1) - 1 if n_categories <= MAX_EXHAUSTIVE_CATEGORIES else n_present


@inlined
def is_on_high_side(n_categories: int, division: int, position: int) -> bool:
    """Whether a division sends the category at this position among those present high."""
    if n_categories <= MAX_EXHAUSTIVE_CATEGORIES:
        return (2 * division + 2) >> position & 1 == 1
    return position != division


@lean_kernel
def fill_ordering(
    context: SearchContext, column: int, entries: Array, number: int, ordering: Ordering
) -> int:
    """Fill in one of a column's orderings. Returns its last cut."""
    ordering.low_weight[0] = 0
    if context.n_categories[column]:
        _fill_categories(context, column, entries, number, ordering)
        return 2
    n_known = count_non_missing(entries)
    cut, weight = 0, 0
    for i in range(n_known - len(entries) if number else 0, n_known if number else len(entries)):
        # Missing values that go first have i < 0.
        if i > 0 and get_key(entries[i]) != get_key(entries[i - 1]):
            cut += 1
            ordering.low_weight[cut], ordering.tests[cut] = (
                weight,
                make_test(column, 2 * i + number),
            )
        ordering.group[get_row(entries[i])] = cut
        weight += context.weights[get_row(entries[i])]
    ordering.low_weight[cut + 1] = weight
    return cut + 1


@inlined
def _fill_categories(
    context: SearchContext, column: int, entries: Array, number: int, ordering: Ordering
) -> None:
    low_class, high_class = divmod(number - BY_LABELS, context.n_classes)
    ordering.low_weight[1], ordering.low_weight[2], ordering.tests[1] = (
        0,
        0,
        make_test(column, number),
    )
    start, position = 0, 0
    while start < len(entries):
        stop, weight, margin = start, 0, 0
        while stop < len(entries) and get_key(entries[stop]) == get_key(entries[start]):
            row = get_row(entries[stop])
            label = context.classes[row]
            weight += context.weights[row]
            margin += context.weights[row] * (np.int64(label == high_class) - (label == low_class))
            stop += 1
        is_high = margin > 0
        if number < BY_LABELS:
            is_high = is_on_high_side(context.n_categories[column], number, position)
        for i in range(start, stop):
            ordering.group[get_row(entries[i])] = is_high
        ordering.low_weight[1] += 0 if is_high else weight
        ordering.low_weight[2] += weight
        start, position = stop, position + 1


class EvaluatedCut(NamedTuple):
    """A cut, with a lower bound on the cost of each side."""

    cut: int
    low: int
    high: int


@lean_kernel
def compute_side_bounds(
    low_weight: Ints, before: EvaluatedCut, cut: int, after: EvaluatedCut
) -> tuple[int, int]:
    """Return a lower bound for each side of a cut, from an evaluated cut before and after it.

    More rows never cost less, and they cost more by at most their own weight.
    """
    return (
        max(before.low, after.low - (low_weight[after.cut] - low_weight[cut])),
        max(after.high, before.high - (low_weight[cut] - low_weight[before.cut])),
    )


@lean_kernel
def find_promising_cuts(
    low_weight: Ints, before: EvaluatedCut, after: EvaluatedCut, limit: int
) -> tuple[int, int]:
    """Return the first and last cut between two evaluated ones that could cost less than
    `limit`.
    """
    first, last = before.cut + 1, after.cut - 1
    while first <= last and sum(compute_side_bounds(low_weight, before, first, after)) >= limit:
        first += 1
    while first < last and sum(compute_side_bounds(low_weight, before, last, after)) >= limit:
        last -= 1
    return first, last

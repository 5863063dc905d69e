"""Oblivious trees, in which all the nodes of a level have the same test.

A tree is a column and a table of sides for each level: `sides[level, bin]` is 0 or 1. A row's leaf
is its sides read as a binary number. Such trees are quick to fit and to apply.
"""

import numpy as np

from gaintree._jit.decorators import kernel
from gaintree._util.typing import Array, Floats, Ints

N_GROUPS = 16  # into which a column's bins are merged, afresh for each tree
TIE_TOLERANCE = (
    1e-9  # so that the last bits of `exp`, which differ between processors, break no ties
)


@kernel
def choose_levels(
    bins: Array,
    rows: Ints,
    sums: Floats,
    columns: Ints,
    groups: Array,
    ridge: float,
    features: Ints,
    sides: Array,
) -> None:
    """Fill in a tree, a level at a time. `sums` has each row's weight, then its weighted errors."""
    n_rows, width = sums.shape
    grouped = np.empty((len(columns), n_rows), np.uint8)
    for c in range(len(columns)):
        for i in range(n_rows):
            grouped[c, i] = groups[c, bins[columns[c], rows[i]]]
    leaves = np.zeros(n_rows, np.uint32)
    for level in range(len(features)):
        histogram = np.empty((1 << level, N_GROUPS, width))
        best_score, winner, last_left = -1.0, 0, 0
        for c in range(len(columns)):
            _fill_histogram(histogram, leaves, grouped[c], sums)
            scores = _score_thresholds(histogram, ridge)
            for threshold in range(N_GROUPS):
                if scores[threshold] > best_score * (1 + TIE_TOLERANCE):
                    best_score, winner, last_left = scores[threshold], c, threshold
        features[level] = columns[winner]
        for b in range(sides.shape[1]):
            sides[level, b] = groups[winner, b] > last_left
        for i in range(n_rows):
            leaves[i] = 2 * leaves[i] + (grouped[winner, i] > last_left)


@kernel
def _fill_histogram(histogram: Floats, leaves: Array, groups: Array, sums: Floats) -> None:
    histogram.fill(0.0)
    if sums.shape[1] == 2:  # the usual width, which is much quicker without a loop
        for i in range(len(leaves)):
            histogram[leaves[i], groups[i], 0] += sums[i, 0]
            histogram[leaves[i], groups[i], 1] += sums[i, 1]
        return
    for i in range(len(leaves)):
        for k in range(sums.shape[1]):
            histogram[leaves[i], groups[i], k] += sums[i, k]


@kernel
def _score_thresholds(histogram: Floats, ridge: float) -> Floats:
    """Return the squared error that is explained if every leaf is split after each group."""
    scores = np.zeros(N_GROUPS)
    for left in histogram:
        for group in range(1, N_GROUPS):
            for k in range(left.shape[1]):
                left[group, k] += left[group - 1, k]
        total = left[N_GROUPS - 1]
        for group in range(N_GROUPS if total[0] > 0 else 0):
            on_left = on_right = 0.0
            for k in range(1, len(total)):
                on_left += left[group, k] ** 2
                on_right += (total[k] - left[group, k]) ** 2
            weight = left[group, 0]
            scores[group] += on_left / (weight + ridge) + on_right / (total[0] - weight + ridge)
    return scores


@kernel
def find_leaves(bins: Array, features: Ints, sides: Array, leaves: Array) -> None:
    for i in range(len(leaves)):
        leaves[i] = 0
    for level in range(len(features)):
        column, side = bins[features[level]], sides[level]
        for i in range(len(leaves)):
            leaves[i] = 2 * leaves[i] + side[column[i]]


@kernel
def add_by_leaf(leaves: Array, rows: Ints, values: Floats, totals: Floats) -> None:
    for i in range(len(rows)):
        for k in range(values.shape[1]):
            totals[leaves[rows[i]], k] += values[i, k]


@kernel
def add_values(leaves: Array, values: Floats, scores: Floats) -> None:
    if values.shape[1] == 1:
        for i in range(len(leaves)):
            scores[i, 0] += values[leaves[i], 0]
        return
    for i in range(len(leaves)):
        for k in range(values.shape[1]):
            scores[i, k] += values[leaves[i], k]

"""Passes over a tree's nodes. A parent always comes before its children, so none recurses."""

import numpy as np

from gaintree._jit.decorators import tree_kernel
from gaintree._util.typing import Bools, Floats, Ints

MIN_CLASS_LEAD = 0.02  # in probability: 51% against 49%


def compute_depths(parent: Ints) -> Ints:
    depth = np.minimum(np.arange(len(parent)), 1)
    sum_downward(parent, depth)
    return depth


@tree_kernel
def sum_downward(parent: Ints, totals: Ints) -> None:
    """Add each node's number in `totals` to those of all nodes below it."""
    for node in range(1, len(parent)):
        totals[node] += totals[parent[node]]


@tree_kernel
def sum_upward(parent: Ints, totals: Floats) -> None:
    """Add each node's row of `totals` to those of its ancestors."""
    for node in range(len(parent) - 1, 0, -1):
        for k in range(totals.shape[1]):
            totals[parent[node], k] += totals[node, k]


def flag_descendants(parent: Ints, flagged: Bools) -> Bools:
    n_flagged = flagged.astype(np.int64)  # among the node and its ancestors
    sum_downward(parent, n_flagged)
    return np.asarray(n_flagged > flagged)


@tree_kernel
def compute_preorder(parent: Ints) -> Ints:
    """Return the nodes in an order that puts each one just before its subtrees."""
    n_descendants = np.zeros(len(parent), np.int64)
    for node in range(len(parent) - 1, 0, -1):
        n_descendants[parent[node]] += n_descendants[node] + 1
    order = np.zeros(len(parent), np.int64)
    last_used = np.zeros(len(parent), np.int64)  # the last position assigned in each node's subtree
    for node in range(1, len(parent)):
        position = last_used[parent[node]] + 1
        order[position] = node
        last_used[node] = position
        last_used[parent[node]] = position + n_descendants[node]
    return order


@tree_kernel
def shrink_to_parent(parent: Ints, n_rows: Floats, smoothing: float, values: Floats) -> None:
    """Average each node's `values` with its parent's, which weigh `smoothing` rows, top down."""
    for node in range(1, len(parent)):
        own_fraction = n_rows[node] / (n_rows[node] + smoothing)
        for k in range(values.shape[1]):
            values[node, k] = (
                own_fraction * values[node, k] + (1 - own_fraction) * values[parent[node], k]
            )


@tree_kernel
def shrink_within_bounds(
    parent: Ints,
    own_fractions: Floats,
    max_shifts: Floats,
    keeps_class: Bools,
    values: Floats,
    is_overruled: Bools,
) -> None:
    """As `shrink_to_parent`, but no value moves by more than the node's `max_shifts`.

    `is_overruled` flags the nodes whose most probable class would then be one that they lack.
    Those in `keeps_class` move only so far that their own class leads.
    """
    for node in range(1, len(parent)):
        above, top, distance, absent_probability = parent[node], 0, 0.0, 0.0
        for k in range(values.shape[1]):
            distance = max(distance, abs(values[node, k] / 2 - values[above, k] / 2))
            if values[node, k] > values[node, top]:
                top = k
            if values[node, k] == 0:
                absent_probability = max(absent_probability, values[above, k])
        own_fraction = own_fractions[node]
        if (1 - own_fraction) * distance > max_shifts[node] / 2:
            own_fraction = 1 - max_shifts[node] / 2 / distance
        deficit = absent_probability - values[above, top]
        if values.shape[1] > 1 and deficit > 0:
            span = deficit + values[node, top]
            is_overruled[node] = own_fraction * span <= deficit
            if keeps_class[node]:
                own_fraction = min(max(own_fraction, (deficit + MIN_CLASS_LEAD) / span), 1.0)
        for k in range(values.shape[1]):
            values[node, k] = own_fraction * values[node, k] + (1 - own_fraction) * values[above, k]


@tree_kernel
def clip_monotonic(parent: Ints, direction: Ints, values: Floats) -> None:
    """Make a binary tree monotonic. `direction` is 1 or -1 at each split on a constrained column.

    All values below one side of such a split stay on that side of the middle of its two children.
    A node's value then depends only on the nodes above and beside it, so pruning changes none.
    """
    low, high = np.full(len(parent), -np.inf), np.full(len(parent), np.inf)
    for left in range(1, len(parent), 2):
        node, right = parent[left], left + 1
        for child in (left, right):
            low[child], high[child] = low[node], high[node]
            values[child] = min(max(values[child], low[node]), high[node])
        if direction[node]:
            lower, upper = (left, right) if direction[node] > 0 else (right, left)
            if values[lower] > values[upper]:
                values[lower] = values[upper] = values[node]
            high[lower] = low[upper] = values[lower] / 2 + values[upper] / 2

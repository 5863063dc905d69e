"""Sending rows down a tree.

Rows arrive as one float matrix: NaN for a missing value, and categories as their codes. Every
ordered test has been rewritten as `x >= t`, so that the next node is `first_child + (x >= t)`.
"""

from typing import Any, NamedTuple

import numpy as np

from gaintree._jit.decorators import inlined, routing_kernel
from gaintree._util.typing import Array, Floats, Ints

# What one routing step needs, in a quarter of a cache line. A leaf has no first child: 0.
STEP = np.dtype([("threshold", np.float64), ("column", np.uint32), ("first_child", np.uint32)])
BY_CATEGORY = np.nan  # the threshold of a test that has none

BATCH_ROWS = 128  # rows that descend together, so that their cache misses overlap
ACTIVE_ROW = np.dtype([("row", np.uint32), ("node", np.uint32)])


class CategoryRouting(NamedTuple):
    """The routes of missing values and categories, as a `Tree` stores them."""

    missing_branch: Ints
    unseen_branch: Ints
    route_start: Ints
    route_code: Ints
    route_branch: Ints


@routing_kernel
def find_leaves(
    matrix: Array, steps: Array, routing: CategoryRouting, active: Array, leaves: Ints
) -> None:
    """Fill `leaves` with each row's leaf. `active` is the buffer for a batch of rows."""
    for first in range(0, len(leaves), BATCH_ROWS):
        n_active = np.uint64(0)
        for row in range(first, min(first + BATCH_ROWS, len(leaves))):
            active[n_active]["row"], active[n_active]["node"] = row, 0
            n_active += np.uint64(1)
        while n_active:
            n_stepped, n_active = n_active, np.uint64(0)
            for i in range(n_stepped):
                row_index, node = active[i]["row"], active[i]["node"]
                step = steps[node]
                first_child = step["first_child"]
                branch = find_branch(
                    step, routing, np.uint64(node), matrix[row_index, step["column"]]
                )
                leaves[row_index] = node
                active[n_active]["row"], active[n_active]["node"] = row_index, first_child + branch
                n_active += np.uint64(first_child != 0)  # counted, as a test would mispredict


@routing_kernel
def find_blended_leaves(
    matrix: Array,
    steps: Array,
    routing: CategoryRouting,
    n_children: Ints,
    branch_fraction: Floats,
    pending: Ints,
    pending_fractions: Floats,
    ends: Ints,
    leaves: Ints,
    fractions: Floats,
) -> int:
    """Send each missing value down every branch, and list the leaves reached, with fractions.

    Row i's part of `leaves` and `fractions` stops at `ends[i]`. Returns how many rows were done,
    which is fewer than all when those arrays might not hold another row. `pending` and
    `pending_fractions` are a stack with one slot per node.
    """
    n_filled = 0
    for row in range(len(matrix)):
        if n_filled + len(steps) > len(leaves):
            return row
        pending[0], pending_fractions[0], n_pending = 0, 1.0, 1
        while n_pending:
            n_pending -= 1
            node, fraction = pending[n_pending], pending_fractions[n_pending]
            step = steps[node]
            first, x = np.int64(step["first_child"]), matrix[row, step["column"]]
            if first == 0:
                leaves[n_filled], fractions[n_filled] = node, fraction
                n_filled += 1
            elif np.isnan(x):
                for child in range(first + n_children[node] - 1, first - 1, -1):
                    pending[n_pending], pending_fractions[n_pending] = (
                        child,
                        fraction * branch_fraction[child],
                    )
                    n_pending += branch_fraction[child] > 0
            else:
                pending[n_pending] = first + find_branch(step, routing, np.uint64(node), x)
                n_pending += 1
        ends[row] = n_filled
    return len(matrix)


@inlined
def find_branch(step: Any, routing: CategoryRouting, node: np.uint64, x: float) -> np.int64:
    if np.isnan(x) or np.isnan(step["threshold"]):
        return find_category_branch(routing, node, x)
    return np.int64(x >= step["threshold"])


@inlined
def find_category_branch(routing: CategoryRouting, node: np.uint64, x: float) -> np.int64:
    """Return the branch for a missing value, or for a category, which is found by bisection."""
    if np.isnan(x):
        return np.int64(routing.missing_branch[node])
    low, end = routing.route_start[node], routing.route_start[node + np.uint64(1)]
    high = end
    while low < high:
        middle = (low + high) >> 1
        if routing.route_code[middle] < x:
            low = middle + 1
        else:
            high = middle
    if low < end and routing.route_code[low] == x:
        return np.int64(routing.route_branch[low])
    return np.int64(routing.unseen_branch[node])

"""Weakest-link pruning for every alpha at once, in O(n log n) whatever the tree's shape.

With a penalty of alpha per leaf, a split is kept while alpha is below its gain per added leaf. A
weak split survives if better ones lie beneath it, and they are then pruned as one group, at their
joint gain per leaf. So, bottom up, each split absorbs the strongest groups below it while they are
at least as strong as it is. Each subtree keeps its groups in a skew max-heap, which is cheap to
merge.
"""

from gaintree._jit.decorators import inlined, lean_kernel
from gaintree._util.typing import Floats, Ints

NONE = -1


@lean_kernel
def find_groups(
    parent: Ints, gain: Floats, added_leaves: Floats, alpha: Floats, heaps: Ints
) -> None:
    """Fill `alpha` with the penalty per leaf from which each split is pruned.

    `gain` and `added_leaves` are given per split. They are overwritten with a group's totals at
    its top node, and zero at its other nodes. Leaves add none, and their `alpha` is left alone.
    `heaps` is three rows of `NONE`, with a slot for each node.
    """
    left, right = heaps[0], heaps[1]
    descendant_heaps = heaps[2]  # the heap of all groups beneath each node
    for node in range(len(parent) - 1, -1, -1):
        heap = descendant_heaps[node]
        if added_leaves[node] > 0:
            while heap != NONE and alpha[heap] >= gain[node] / added_leaves[node]:
                gain[node] += gain[heap]
                added_leaves[node] += added_leaves[heap]
                gain[heap], added_leaves[heap] = 0.0, 0.0
                heap = _merge_heaps(left[heap], right[heap], left, right, alpha)
            alpha[node] = gain[node] / added_leaves[node]
            left[node], heap = heap, node
        if node:
            descendant_heaps[parent[node]] = _merge_heaps(
                descendant_heaps[parent[node]], heap, left, right, alpha
            )
    for node in range(1, len(parent)):  # no split outlasts its parent
        alpha[node] = min(alpha[node], alpha[parent[node]])


@inlined
def _merge_heaps(one: int, other: int, left: Ints, right: Ints, alpha: Floats) -> int:
    """Return the root of the union of two skew heaps."""
    if one == NONE or other == NONE:
        return max(one, other)
    if alpha[one] < alpha[other]:
        one, other = other, one
    top = one
    while other != NONE:
        remaining = right[one]
        if remaining == NONE or alpha[remaining] < alpha[other]:
            remaining, other = other, remaining
        right[one], left[one] = left[one], remaining
        one = remaining
    return top

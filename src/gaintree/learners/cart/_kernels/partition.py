"""Splitting a node's entries between its children, so that nothing is ever sorted again.

    a column at the node    1a 2b 3c 5d 8e 9f        rows b, d and e go right
    after the partition     1a 3c 9f | 2b 5d 8e      both sides are still in order

One side closes up in place, while the other is set aside and then copied in behind it. Either may
come first, and it is quicker if the larger does.

`sides` has a byte for each row: 1 if it goes right, and 0 if left.
"""

import numpy as np

from gaintree._jit.decorators import as_int, inlined, lean_kernel
from gaintree._jit.vector_partition import HAS_VECTOR_PARTITION, N_VECTOR_ENTRIES, partition_vector
from gaintree._util.typing import Array
from gaintree.learners.cart._kernels.state import SplitInfo, Targets, get_weight
from gaintree.splitting.categorical import CategoryGroups
from gaintree.splitting.criteria import NodeStats, unscale_gain
from gaintree.splitting.entries import (
    count_non_missing,
    get_key,
    get_row,
    have_different_keys,
    prefetch_entries,
)
from gaintree.splitting.gain_ratio import compute_split_cost

_ONE, _WIDE = np.uint64(1), np.uint64(N_VECTOR_ENTRIES)


@lean_kernel
def partition_columns(
    entries: Array,
    sides: Array,
    scratch: Array,
    start: int,
    stop: int,
    first_side: int,
    features: tuple[int, int],
    n_always: int,
) -> int:
    """Partition a range of columns by `sides`, and give the start of the side that comes second.

    After the first `n_always`, a column with one value left stays as it is: no search reads it.
    """
    middle, size, side = start, np.uint64(stop - start), np.uint64(first_side)
    for feature in range(*features):
        column = entries[feature, start:stop]
        if feature >= n_always and not have_different_keys(column, 0, len(column) - 1):
            continue
        i = n_first = n_second = np.uint64(0)
        if HAS_VECTOR_PARTITION:
            while i + _WIDE <= size:
                prefetch_entries(column, i, _WIDE)
                n_first, n_second = partition_vector(
                    column, sides, scratch, side, i, n_first, n_second
                )
                i += _WIDE
        for rest in range(i, size):
            n_first, n_second = _move_entry(column, sides, scratch, side, rest, n_first, n_second)
        middle = stop - as_int(n_second)
        second = entries[feature, middle:stop]
        for j in range(n_second):
            second[j] = scratch[j]
    return middle


@inlined
def find_larger_side(sides: Array, column: Array) -> int:
    """The side of the middle row of the split's own column: for categories, only a good guess."""
    return as_int(get_side(sides, column[len(column) >> 1]))


@inlined
def _move_entry(
    column: Array,
    sides: Array,
    scratch: Array,
    first_side: np.uint64,
    i: int | np.uint64,
    n_first: np.uint64,
    n_second: np.uint64,
) -> tuple[np.uint64, np.uint64]:
    """Write an entry to both sides, and advance only the side that it belongs to.

    A branch that goes either way at random would cost more than the wasted write.
    """
    entry = column[i]
    column[n_first] = scratch[n_second] = entry
    is_second = get_side(sides, entry) ^ first_side
    return n_first + (is_second ^ _ONE), n_second + is_second


@inlined
def get_side(sides: Array, entry: np.uint64) -> np.uint64:
    return np.uint64(sides[get_row(entry)])


@inlined
def set_side(sides: Array, entry: np.uint64, side: int) -> None:
    sides[get_row(entry)] = side


@lean_kernel
def mark_sides(
    column: Array, groups: CategoryGroups, node: NodeStats, split: SplitInfo, sides: Array
) -> float:
    """Set each row's branch in `sides`, and give the split's gain.

    For a category column, `groups` must hold the search of that column alone.
    """
    if groups.is_category[split.feature]:
        group = 0
        for i in range(len(column)):
            group += i > 0 and get_key(column[i]) != get_key(column[i - 1])
            set_side(sides, column[i], groups.goes_right[group])
    else:
        right_stop = count_non_missing(column) if split.missing_go_left else len(column)
        for i in range(len(column)):
            set_side(sides, column[i], (i >= split.cut) & (i < right_stop))
    return unscale_gain(split.gain, node)


@lean_kernel
def measure_split_cost(
    column: Array,
    targets: Targets,
    groups: CategoryGroups,
    node: NodeStats,
    split: SplitInfo,
    sides: Array,
) -> float:
    """Call `mark_sides`, and return the split information times the node's weight."""
    mark_sides(column, groups, node, split, sides)
    right_weight = 0.0
    for i in range(len(column)):
        right_weight += get_weight(targets.weights, column[i]) * get_side(sides, column[i])
    return compute_split_cost(targets.scoring, right_weight, node.weight)

"""Growing whole subtrees on one thread, depth first, so that a node's entries stay in cache."""

from gaintree._jit.decorators import as_int, inlined, lean_kernel
from gaintree._util.typing import Array, Ints
from gaintree.learners.cart._kernels.node_stats import is_pure, summarize_rows
from gaintree.learners.cart._kernels.partition import (
    find_larger_side,
    mark_sides,
    partition_columns,
)
from gaintree.learners.cart._kernels.records import OpenNode, link_to_parent, record_split
from gaintree.learners.cart._kernels.sampling import FeatureSampler, search_in_turn
from gaintree.learners.cart._kernels.search import BEST_CUT, search_columns
from gaintree.learners.cart._kernels.state import ScanBuffers, SplitInfo, Targets
from gaintree.splitting.categorical import CategoryGroups
from gaintree.splitting.criteria import NodeStats, make_class_stats
from gaintree.splitting.stopping import Limits, get_stop_reason
from gaintree.tree.stop import Stop

MAX_PENDING = 64  # the smaller child is grown first, so at most log2(rows) nodes ever wait


@lean_kernel
def grow_subtree(
    entries: Array,
    targets: Targets,
    limits: Limits,
    buffers: ScanBuffers,
    groups: CategoryGroups,
    sampler: FeatureSampler | None,
    totals: Array,
    sides: Array,
    scratch: Array,
    records: Ints,
    pending: Ints,
    budget: int,
) -> tuple[int, int]:
    """Grow from the node in `pending[0]` until about `budget` entries have been visited.

    Returns how many nodes are left in `pending`, and how many splits were made.
    """
    all_features = (as_int(0), len(entries))
    n_row_columns = as_int(1)  # the first column names a node's rows, so it is always partitioned
    n_pending, n_splits = as_int(1), 0
    while n_pending and budget > 0:
        n_pending -= 1
        start, stop = pending[n_pending, 0], pending[n_pending, 1]
        node = OpenNode(start, stop, pending[n_pending, 2], pending[n_pending, 3])
        stop_reason, fields = summarize_and_check_node(entries, targets, limits, node, totals)
        if stop_reason != Stop.NONE.value:
            link_to_parent(records, node, -stop_reason)
            continue
        budget -= (stop - start) * len(entries)
        stats = NodeStats(*fields)
        arguments = (entries, targets, limits, buffers, groups, stats, totals, start, stop)
        if sampler is None and not targets.scoring.by_ratio:
            split = SplitInfo(*search_columns(*arguments, all_features, BEST_CUT))
        else:
            split = SplitInfo(*search_in_turn(*arguments, sampler, sides))
        if split.feature < 0:
            link_to_parent(records, node, -as_int(Stop.NO_SPLIT.value))
            continue
        split_feature = (split.feature, split.feature + 1)
        if groups.is_category[split.feature]:
            # Again on this column alone, which leaves its best subset in `groups`.
            search_columns(*arguments, split_feature, BEST_CUT)
        column = entries[split.feature, start:stop]
        if mark_sides(column, groups, stats, split, sides) < limits.min_gain:
            link_to_parent(records, node, -as_int(Stop.MIN_IMPURITY_DECREASE.value))
            continue
        side = find_larger_side(sides, column)
        middle = partition_columns(
            entries, sides, scratch, start, stop, side, split_feature, n_row_columns
        )
        record_split(records, entries, node, split.feature, middle, side)
        n_columns = _count_columns_to_partition(
            entries, targets, limits, node, split.feature, middle
        )
        for others in (as_int(0), min(split.feature, n_columns)), (split.feature + 1, n_columns):
            partition_columns(entries, sides, scratch, start, stop, side, others, n_row_columns)
        _push_children(pending, n_pending, node, middle)
        n_pending, n_splits = n_pending + 2, n_splits + 1
    return n_pending, n_splits


@lean_kernel
def summarize_and_check_node(
    entries: Array, targets: Targets, limits: Limits, node: OpenNode, totals: Array
) -> tuple[int, tuple[float, ...]]:
    """Why the node stops before any search, if it does; and its `NodeStats`, as a plain tuple."""
    rows = entries[0, node.start : node.stop]
    if is_pure(targets, rows):
        return as_int(Stop.PURE.value), make_class_stats(0.0, 0.0, 0.0, 0.0)[:]
    stats = summarize_rows(targets, rows, node.start, totals)
    impurity = stats.cost / stats.weight / stats.scale / stats.scale
    return get_stop_reason(limits, node.depth, len(rows), impurity, stats.purity), stats[:]


@inlined
def _count_columns_to_partition(
    entries: Array, targets: Targets, limits: Limits, node: OpenNode, feature: int, middle: int
) -> int:
    """How many columns to partition. Two leaves need only the first, to be counted from."""
    if node.depth + 1 >= limits.max_depth:
        return 1
    first, second = entries[feature, node.start : middle], entries[feature, middle : node.stop]
    return 1 if is_pure(targets, first) and is_pure(targets, second) else len(entries)


@inlined
def _push_children(pending: Ints, n_pending: int, node: OpenNode, middle: int) -> None:
    """The smaller child goes on top, to be grown first."""
    first_is_larger = middle - node.start > node.stop - middle
    first, second = (n_pending, n_pending + 1) if first_is_larger else (n_pending + 1, n_pending)
    pending[first, 0], pending[first, 1] = node.start, middle
    pending[second, 0], pending[second, 1] = middle, node.stop
    for child in range(n_pending, n_pending + 2):
        pending[child, 2], pending[child, 3] = node.depth + 1, middle

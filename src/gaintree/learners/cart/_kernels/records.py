"""The record of the splits made so far, and reading the finished tree out of it.

A split divides its node's entries into two ranges. No two splits do so at the same position, so
each is stored at its *middle*, the position where the second range starts. Threads therefore need
no shared counter, and the order in which nodes are grown leaves no trace. A split links to a child
by the child's middle or, for a leaf, by its `Stop` negated. The root's link is at position 0.
"""

import mmap
from typing import NamedTuple

import numpy as np

from gaintree._jit.decorators import as_int, inlined, lean_kernel
from gaintree._jit.intrinsics import prefetch
from gaintree._util.typing import Array, Floats, Ints
from gaintree.learners.cart._kernels.node_stats import summarize_regression
from gaintree.learners.cart._kernels.state import RegressionTargets, get_weight
from gaintree.splitting.entries import (
    MISSING_KEY,
    count_non_missing,
    get_key,
    get_label_bit,
    get_row,
)

# The fields of a record. LOW_ROW and HIGH_ROW are the rows on either side of the cut.
FEATURE, LOW_ROW, HIGH_ROW, MISSING_BRANCH, FIRST_SIDE, FIRST_LINK, SECOND_LINK = range(7)
SPLIT_WIDTH, WIDTH = 5, 7  # without the links, and with them
# As MISSING_BRANCH: the node had no missing values. As HIGH_ROW: only missing values went right.
NO_ENTRY = -1
MIN_MAPPED_ROWS = 2**21
_AHEAD = 16  # nodes. Those of one level lie far apart, so their data is asked for early


class OpenNode(NamedTuple):
    """A node that is yet to be split or closed."""

    start: int
    stop: int
    depth: int
    parent: int  # its middle

    @property
    def n_rows(self) -> int:
        return self.stop - self.start


def allocate_records(n_rows: int) -> Ints:
    """A shallow tree touches few pages of these. NumPy's huge pages would make them all count."""
    if n_rows < MIN_MAPPED_ROWS:
        return np.empty((n_rows, WIDTH), np.int32)
    pages = mmap.mmap(-1, n_rows * WIDTH * 4, access=mmap.ACCESS_COPY)
    return np.frombuffer(pages, np.int32).reshape(n_rows, WIDTH)


@inlined
def link_to_parent(records: Ints, node: OpenNode, target: int) -> None:
    records[node.parent, SECOND_LINK if node.start == node.parent else FIRST_LINK] = target


@lean_kernel
def record_split(
    records: Ints, entries: Array, node: OpenNode, feature: int, middle: int, first_side: int
) -> None:
    """Record a split by reading it off its own column, which is already partitioned."""
    left, right = entries[feature, node.start : middle], entries[feature, middle : node.stop]
    if first_side:
        left, right = right, left
    n_non_missing = count_non_missing(left)
    missing_go_right = get_key(right[len(right) - 1]) == MISSING_KEY
    link_to_parent(records, node, middle)
    records[middle, FEATURE], records[middle, FIRST_SIDE] = feature, first_side
    records[middle, LOW_ROW] = get_row(left[n_non_missing - 1])
    records[middle, HIGH_ROW] = (
        NO_ENTRY if get_key(right[0]) == MISSING_KEY else np.int64(get_row(right[0]))
    )
    if missing_go_right:
        records[middle, MISSING_BRANCH] = 1
    else:
        records[middle, MISSING_BRANCH] = 0 if n_non_missing < len(left) else NO_ENTRY


@lean_kernel
def graft_records(
    records: Ints,
    node: OpenNode,
    rows: Array,
    old_rows: Array,
    subtree_records: Ints,
    subtree_rows: Array,
    queue: Ints,
) -> None:
    """Copy in the splits of a subtree that numbered the node's `old_rows` and positions from 0.

    The node's `rows` are put in the subtree's order. `queue` has room for each of its nodes.
    """
    for i in range(len(rows)):
        rows[i] = old_rows[get_row(subtree_rows[i])]
    queue[0], n_queued = subtree_records[0, SECOND_LINK], 1
    link_to_parent(records, node, queue[0] + node.start * (queue[0] > 0))
    for i in range(len(queue)):
        if queue[i] > 0:
            old, new = subtree_records[queue[i]], records[node.start + queue[i]]
            for field in (FEATURE, MISSING_BRANCH, FIRST_SIDE):
                new[field] = old[field]
            for field in (LOW_ROW, HIGH_ROW):
                is_row = old[field] != NO_ENTRY
                new[field] = np.int64(get_row(old_rows[old[field]])) if is_row else NO_ENTRY
            for field in (FIRST_LINK, SECOND_LINK):
                new[field] = old[field] + node.start * (old[field] > 0)
                queue[n_queued] = old[field]
                n_queued += 1


@lean_kernel
def list_nodes(records: Ints, starts: Ints, stops: Ints, links: Ints, splits: Ints) -> None:
    """List the nodes level by level from the root, whose range is given, with their splits."""
    links[0] = records[0, SECOND_LINK]
    n_nodes = 1
    for node in range(len(links)):
        prefetch(records[max(links[min(node + _AHEAD, n_nodes - 1)], 0)], 0)
        middle = links[node]
        if middle > 0:
            for field in range(SPLIT_WIDTH):
                splits[field, n_nodes >> 1] = records[middle, field]
            first_side = records[middle, FIRST_SIDE]
            first, second = n_nodes + first_side, n_nodes + 1 - first_side
            starts[first], stops[first] = starts[node], middle
            starts[second], stops[second] = middle, stops[node]
            links[first], links[second] = records[middle, FIRST_LINK], records[middle, SECOND_LINK]
            n_nodes += 2


@lean_kernel
def count_classes(
    column: Array,
    y: Ints,
    weights: Floats | None,
    starts: Ints,
    stops: Ints,
    links: Ints,
    totals: Floats,
) -> None:
    """Sum each node's weight by class: a leaf from its rows, any other from its two children."""
    child = len(links)
    for node in range(len(links) - 1, -1, -1):
        if links[node] > 0:
            child -= 2
            for k in range(totals.shape[1]):
                totals[node, k] = totals[child, k] + totals[child + 1, k]
        else:
            for i in range(starts[node], stops[node]):
                entry = column[i]  # it holds one of two labels, which spares a look-up in `y`
                label = as_int(get_label_bit(entry)) if totals.shape[1] == 2 else y[get_row(entry)]
                totals[node, label] += get_weight(weights, entry)


@lean_kernel
def average_targets(
    column: Array,
    targets: RegressionTargets,
    starts: Ints,
    stops: Ints,
    links: Ints,
    totals: Floats,
    weight: Floats,
    mean: Floats,
    spread: Floats,
) -> None:
    """As `count_classes`, for the weight, the mean and the standard deviation of the targets."""
    child = len(links)
    for node in range(len(links) - 1, -1, -1):
        prefetch(column, starts[max(node - 2 * _AHEAD, 0)])
        prefetch(targets.y, get_row(column[starts[max(node - _AHEAD, 0)]]))
        if links[node] > 0:
            child -= 2
            weight[node] = weight[child] + weight[child + 1]
            p, q = weight[child] / weight[node], weight[child + 1] / weight[node]
            mean_difference = mean[child + 1] - mean[child]
            mean[node] = mean[child] + q * mean_difference
            unit = max(
                abs(mean_difference), spread[child], spread[child + 1], 1e-300
            )  # against underflow
            within = p * (spread[child] / unit) ** 2 + q * (spread[child + 1] / unit) ** 2
            spread[node] = unit * np.sqrt(within + p * q * (mean_difference / unit) ** 2)
        elif stops[node] - starts[node] == 1:  # most leaves of a fully grown tree
            entry = column[starts[node]]
            weight[node], mean[node] = get_weight(targets.weights, entry), targets.y[get_row(entry)]
            spread[node] = 0.0
        else:
            leaf = summarize_regression(targets, column[starts[node] : stops[node]], totals)
            weight[node], mean[node] = leaf.weight, leaf.centre
            spread[node] = np.sqrt(max(leaf.cost, 0.0) / leaf.weight) / leaf.scale


@lean_kernel
def list_routes(
    rows: Array,
    codes: Ints,
    nodes: Ints,
    first_sides: Ints,
    starts: Ints,
    middles: Ints,
    stops: Ints,
    last_node_by_code: Ints,
    routes: Ints,
) -> int:
    """List one column's categories at `nodes` as sortable integers, | node | code | branch |.

    Returns how many there are. `last_node_by_code` has a slot per code, and starts below zero.
    """
    n_routes = 0
    for i in range(len(nodes)):
        for position in range(starts[i], stops[i]):
            code = codes[get_row(rows[np.uint64(position)])]
            if code >= 0 and last_node_by_code[np.uint64(code)] != i:
                last_node_by_code[code] = i
                branch = first_sides[i] ^ (position >= middles[i])
                routes[n_routes] = nodes[i] << 32 | np.int64(code) << 1 | branch
                n_routes += 1
    return n_routes

"""Building a `Tree` from the branches that multiway growth recorded."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gaintree._util.typing import Array, Floats, Ints
from gaintree.learners.multiway._kernels.state import BRANCH, ORDERED, Level
from gaintree.learners.multiway.splitter import LevelSplitter
from gaintree.splitting.entries import MISSING_KEY, get_rows
from gaintree.tree import Stop, Test, Tree
from gaintree.tree.build import NodeArrays, build_tree, compute_float_remainder
from gaintree.tree.thresholds import compute_thresholds


def find_observed_thresholds(
    data: Array, entries: Array, low: Array, high: Array, min_gap: float
) -> tuple[Floats, Ints]:
    """Return C4.5's `threshold` and `threshold_remainder` for pairs of values: low <= t < high.

    The threshold of `x <= t` is the largest training value up to the midpoint, so `entries` are
    those of the whole training set, not of a node.
    """
    rows = get_rows(entries[: entries.searchsorted(MISSING_KEY << np.uint64(32))])
    ascending = data[rows]
    if data.dtype.kind != "f":
        thresholds = _find_largest_up_to(ascending, low // 2 + high // 2 + (low & high & 1))
        approximate, remainders = thresholds.astype(np.float64), np.zeros(len(thresholds), np.int16)
        for i in np.flatnonzero(np.abs(approximate) >= 2**53):
            remainders[i] = compute_float_remainder(int(thresholds[i]))
        return approximate, remainders

    ascending, low, high = (values.astype(np.float64) for values in (ascending, low, high))
    tolerance = min_gap / 10  # J48 has 1e-5 between neighbours and 1e-6 in comparisons
    with np.errstate(invalid="ignore", over="ignore"):
        middle = low / 2 + high / 2
        # (0.1 + 0.7) / 2 rounds to just below 0.4, and must find it at every scale.
        rounding_error = 2 * np.finfo(data.dtype).eps * np.maximum(np.abs(low), np.abs(high))
        thresholds = _find_largest_up_to(ascending, middle + (tolerance or rounding_error))
        if tolerance:
            nearby = ascending[ascending.searchsorted(thresholds - 2 * tolerance)]
            has_near_ties = nearby != _find_largest_up_to(ascending, middle + 3 * tolerance)
            for i in np.flatnonzero(has_near_ties | (thresholds - middle > tolerance / 2)):
                thresholds[i] = _resolve_near_ties(data[np.sort(rows)], middle[i], tolerance)
    return np.where((low <= thresholds) & (thresholds < high), thresholds, low) + 0.0, np.zeros(
        len(low), np.int16
    )


def _find_largest_up_to(ascending: Array, limits: Array) -> Array:
    return ascending[ascending.searchsorted(limits, side="right") - 1]


def _resolve_near_ties(values: Array, middle: float, tolerance: float) -> float:
    """Return the largest value that passes J48's test, where several lie within its tolerance.

    J48 scans the rows in order, and only a clearly larger value replaces the current one. Its
    test then accepts any value within the tolerance of that one, whereas ours is exact.
    """
    values, current = values.astype(np.float64), -np.inf
    for value in np.unique(np.maximum.accumulate(values[values - middle < tolerance])):
        if value - current > tolerance:
            current = value
    return float(values[values - current < tolerance].max(initial=-np.inf))


class NodeBatch(NamedTuple):
    """Nodes that were made together, with siblings side by side."""

    parent: Ints
    branches: Array  # the branch that leads to each node
    rows: Floats
    weights: Floats
    stop: Ints


def make_root_batch(splitter: LevelSplitter, level: Level) -> NodeBatch:
    """Return the batch that holds the single node of a root level."""
    members, weights = get_rows(level.entries[0]), level.class_weights
    counts = np.bincount(level.label[members], level.share[members], weights.shape[1])
    rows = np.array([counts], np.float64)
    return NodeBatch(
        np.array([-1]),
        np.zeros(1, BRANCH),
        rows,
        weights,
        splitter.find_stop_reasons(rows, weights, 0),
    )


def build_multiway_tree(
    splitter: LevelSplitter,
    batches: Sequence[NodeBatch],
    unsplit_nodes: Sequence[tuple[Ints, Stop]] = (),
) -> Tree:
    """Build the tree of these batches. `unsplit_nodes` are those where no column won."""
    parent, branches, rows, weights, stop = map(np.concatenate, zip(*batches, strict=True))
    for leaves, reason in unsplit_nodes:
        stop[leaves] = reason
    nodes = replace(NodeArrays.allocate(parent, 0), rows=rows, weights=weights, stop=stop)
    first_siblings = np.flatnonzero(np.diff(parent)) + 1
    first_child = np.zeros(len(parent), np.int64)
    first_child[parent[first_siblings]] = first_siblings
    branch_index = np.arange(len(parent)) - first_child[parent]  # among its siblings
    nodes.feature[parent[first_siblings]] = branches["column"][first_siblings]
    nodes.test, nodes.threshold, nodes.threshold_remainder = _convert_tests(
        splitter, nodes.feature, first_child, branches
    )

    has_code = (branches["code"] >= 0) & (parent >= 0)
    nodes.routes = np.column_stack((parent, branches["code"], branch_index))[has_code]
    is_missing_branch = (branches["missing_share"] > 0) & (not splitter.rules.is_c45)
    nodes.missing_branch[parent[is_missing_branch]] = branch_index[is_missing_branch]
    is_unseen_branch = ~has_code & ~is_missing_branch & (parent >= 0)
    nodes.unseen_branch[parent[is_unseen_branch]] = branch_index[is_unseen_branch]
    return build_tree(nodes, splitter.table.schema, "entropy", blends=splitter.rules.is_c45)


def _convert_tests(
    splitter: LevelSplitter, feature: Ints, first_child: Ints, branches: Array
) -> tuple[Ints, Floats, Ints]:
    """Return the tree's `test`, `threshold` and `threshold_remainder` arrays."""
    test = np.where(feature >= 0, Test.CATEGORY, Test.LEAF).astype(np.int8)
    threshold, remainders = np.zeros(len(test)), np.zeros(len(test), np.int16)
    ordered = np.flatnonzero((feature >= 0) & (splitter.columns.n_categories[feature] == ORDERED))
    high_sides = branches.take(first_child[ordered] + 1)
    test[ordered] = Test.IS_MISSING
    threshold_nodes = ordered[high_sides["first"] < high_sides["stop"]]
    test[threshold_nodes] = Test.AT_MOST if splitter.rules.is_c45 else Test.AT_LEAST
    for column in np.unique(feature[threshold_nodes]).tolist():
        nodes, data = (
            threshold_nodes[feature[threshold_nodes] == column],
            splitter.table.column(column).data,
        )
        low, high = (data[branches["edge_row"][first_child[nodes] + side]] for side in (0, 1))
        threshold[nodes], remainders[nodes] = (
            find_observed_thresholds(
                data, splitter.entries[column], low, high, splitter.rules.min_gap
            )
            if splitter.rules.is_c45
            else compute_thresholds(splitter.table.schema.columns[column], low, high)
        )
    return test, threshold, remainders

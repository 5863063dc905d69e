"""Routing rows to leaves, and predicting for them."""

import math
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gaintree._util.threads import get_thread_count, map_in_threads, split_range
from gaintree._util.typing import Array, Floats, Ints
from gaintree.schema import MISSING, Column, Kind
from gaintree.table import Rows, Values
from gaintree.tree import Split, Test, Tree
from gaintree.tree._routing import (
    ACTIVE_ROW,
    BATCH_ROWS,
    BY_CATEGORY,
    STEP,
    CategoryRouting,
    find_blended_leaves,
    find_leaves,
)

EXACT_IN_FLOAT = 2**53
CELLS_PER_BATCH = 2**20


class Router:
    """Made once per tree, by `get_router`.

    A float cannot hold every large integer or timestamp. Where a column has such thresholds, both
    they and the values are replaced by their ranks among the thresholds, which compare alike.
    """

    def __init__(self, tree: Tree) -> None:
        self.features = tree.features_used
        self.routing = CategoryRouting(
            tree.missing_branch,
            _make_read_only(tree.unseen_branch * (tree.test == Test.CATEGORY)),
            tree.route_start,
            tree.route_code,
            tree.route_branch,
        )
        thresholds = np.where(
            tree.test == Test.AT_MOST, np.nextafter(tree.threshold, np.inf), tree.threshold
        )
        # To the kernels, "is missing" is a category test in which every value is unseen.
        thresholds[(tree.test == Test.CATEGORY) | (tree.test == Test.IS_MISSING)] = BY_CATEGORY
        self.large_thresholds = self._rank_large_thresholds(tree, thresholds)

        self.steps_all_columns = np.empty(tree.n_nodes, STEP)  # for a matrix that has every column
        self.steps_all_columns["threshold"] = thresholds
        self.steps_all_columns["column"] = np.maximum(tree.feature, 0)
        self.steps_all_columns["first_child"] = np.where(tree.is_leaf, 0, tree.first_child)
        self.steps_tested_columns = (
            self.steps_all_columns
        )  # for a matrix of the tested columns alone
        if len(self.features) < len(tree.schema.columns):
            self.steps_tested_columns = self.steps_all_columns.copy()
            self.steps_tested_columns["column"] = np.searchsorted(self.features, tree.feature)

    def prepare_rows(self, rows: Rows, span: slice) -> tuple[Array, Array]:
        """Return the matrix for a span of the rows, and the steps that go with it."""
        if rows.matrix is not None and not self.large_thresholds:
            return _make_read_only(np.ascontiguousarray(rows.matrix[span])), self.steps_all_columns
        matrix = np.zeros((len(range(rows.n_rows)[span]), len(self.features) or 1))
        for position, feature in enumerate(self.features):
            values = rows.column(feature).take(span)
            thresholds = self.large_thresholds.get(feature)
            matrix[:, position] = rank_values(values, thresholds) if thresholds else values.data
            matrix[values.is_missing(), position] = np.nan
        return _make_read_only(matrix), self.steps_tested_columns

    def generate_sparse_batches(self, rows: Rows) -> Iterator[tuple[slice, Array]]:
        """Yield dense batches of the tested columns, for `steps_tested_columns`."""
        tested = rows.sparse[:, list(self.features or [0])].tocsr()
        step = max(CELLS_PER_BATCH // tested.shape[1], 1)
        for span in (slice(first, first + step) for first in range(0, rows.n_rows, step)):
            yield span, _make_read_only(tested[span].toarray())

    @staticmethod
    def _rank_large_thresholds(tree: Tree, thresholds: Floats) -> dict[int, list[int]]:
        ordered = (tree.test == Test.AT_LEAST) | (tree.test == Test.AT_MOST)
        large = np.unique(tree.feature[ordered & (np.abs(tree.threshold) >= EXACT_IN_FLOAT)])
        ranked = {}
        for feature in large.tolist():
            if tree.schema.columns[feature].kind is not Kind.FLOAT:
                nodes = np.flatnonzero(ordered & (tree.feature == feature))
                lowest = [_find_lowest_passing(tree, node) for node in nodes.tolist()]
                ranked[feature] = sorted(set(lowest))
                rank = {
                    threshold: index for index, threshold in enumerate(ranked[feature], start=1)
                }
                thresholds[nodes] = [rank[threshold] for threshold in lowest]
        return ranked


_routers: WeakKeyDictionary[Tree, Router] = WeakKeyDictionary()


def get_router(tree: Tree) -> Router:
    router = _routers.get(tree)
    if router is None:
        router = _routers[tree] = Router(tree)
    return router


def _find_lowest_passing(tree: Tree, node: int) -> int:
    """Return the smallest whole number that takes a node's second branch."""
    threshold, remainder = float(tree.threshold[node]), int(tree.threshold_remainder[node])
    at_least = tree.test[node] == Test.AT_LEAST
    return remainder + (math.ceil(threshold) if at_least else math.floor(threshold) + 1)


def rank_values(values: Values, thresholds: list[int]) -> Array:
    """Return how many of the sorted `thresholds` each value reaches, compared exactly."""
    data = values.data
    if data.dtype.kind == "f":
        rounded_up = [
            float(c) if float(c) >= c else math.nextafter(c, math.inf) for c in thresholds
        ]
        return np.searchsorted(np.array(rounded_up), data, side="right")
    limits = np.iinfo(data.dtype)
    reachable = [max(threshold, limits.min) for threshold in thresholds if threshold <= limits.max]
    return np.searchsorted(np.array(reachable, data.dtype), data, side="right")


def _make_read_only(array: Array) -> Array:
    """Clear the writeable flag, so that Numba compiles one specialization, not two."""
    array.flags.writeable = False
    return array


ROWS_PER_CALL = 2**15  # rows per kernel call


class LeafFractions(NamedTuple):
    """Every (row, leaf) pair, by row and then in preorder. A row's fractions sum to 1."""

    row: Ints
    leaf: Ints
    fraction: Floats


def apply(tree: Tree, rows: Rows, n_jobs: int | None = -1) -> Ints:
    """Return each row's leaf: for a blended row, the first with the largest fraction."""
    leaves = np.empty(rows.n_rows, np.int64)
    if tree.blends:
        for batch in _generate_blended_leaves(tree, rows):
            order = np.lexsort((-batch.fraction, batch.row))
            largest = order[np.flatnonzero(np.diff(batch.row, prepend=-1))]
            leaves[batch.row[largest]] = batch.leaf[largest]
        return leaves
    router = get_router(tree)

    if rows.sparse is not None and not router.large_thresholds:
        for span, matrix in router.generate_sparse_batches(rows):
            steps, moving = router.steps_tested_columns, np.empty(BATCH_ROWS, ACTIVE_ROW)
            find_leaves(matrix, steps, router.routing, moving, leaves[span])
        return leaves

    def route_span(span: slice) -> None:
        moving = np.empty(BATCH_ROWS, ACTIVE_ROW)
        find_leaves(*router.prepare_rows(rows, span), router.routing, moving, leaves[span])

    if rows.n_rows <= ROWS_PER_CALL:
        route_span(slice(None))
    else:
        map_in_threads(
            route_span,
            split_range(rows.n_rows, rows.n_rows // ROWS_PER_CALL + 1),
            get_thread_count(n_jobs),
        )
    return leaves


def predict_values(tree: Tree, rows: Rows, n_jobs: int | None = -1) -> Floats:
    """Return a row of class probabilities, or of one mean, for each row."""
    if not tree.blends:
        return tree.value.take(apply(tree, rows, n_jobs), axis=0)
    values = np.empty((rows.n_rows, tree.value.shape[1]))
    for batch in _generate_blended_leaves(tree, rows):
        starts = np.flatnonzero(np.diff(batch.row, prepend=-1))
        values[batch.row[starts]] = np.add.reduceat(
            tree.value[batch.leaf] * batch.fraction[:, None], starts
        )
    return values


def predict(tree: Tree, rows: Rows, n_jobs: int | None = -1) -> Array:
    """Return each row's class, in the type that the labels came in, or its mean."""
    target = tree.schema.target
    if target.is_regression:
        return predict_values(tree, rows, n_jobs)[:, 0]
    if tree.blends:
        return target.labels.take(predict_class_indices(tree, rows))
    leaves = apply(tree, rows, n_jobs)
    if len(leaves) > tree.n_nodes:  # one pass over the rows instead of two
        return target.labels.take(tree.label).take(leaves)
    return target.labels.take(tree.label.take(leaves))


def predict_class_indices(tree: Tree, rows: Rows, n_jobs: int | None = -1) -> Ints:
    """Return the index of each row's class."""
    if tree.blends:
        return tree.choose_classes(predict_values(tree, rows))
    return tree.label.take(apply(tree, rows, n_jobs))


def find_branches(split: Split, column: Column, values: Values) -> Ints:
    """Return the branch of `split` that `apply` takes for each value, without building a tree."""
    if split.test is Test.CATEGORY:
        # Codes below zero index from the end.
        branch_of_code = np.full(len(column.categories) + 2, split.unseen_branch)
        branch_of_code[list(split.routes)] = list(split.routes.values())
        branch_of_code[MISSING] = split.missing_branch
        return branch_of_code[values.data]
    branches = np.zeros(len(values.data), np.int64)
    if split.test is not Test.IS_MISSING:
        threshold, at_least = split.threshold, split.test is Test.AT_LEAST
        if abs(threshold) >= EXACT_IN_FLOAT and column.kind is not Kind.FLOAT:
            branches[:] = rank_values(values, [int(threshold) + (not at_least)])
        else:
            compare = np.greater_equal if at_least else np.greater
            branches[:] = compare(values.data, np.float64(threshold))
    branches[values.is_missing()] = split.missing_branch
    return branches


def predict_survival(tree: Tree, leaves: Ints, times: Floats) -> Floats:
    """Return the curve of each of `leaves` at `times`."""
    by_node = np.zeros((tree.n_nodes, len(times)))
    for leaf, curve in (tree.curves or {}).items():
        by_node[leaf] = curve.evaluate(times)
    return by_node.take(leaves, axis=0)


def compute_leaf_fractions(tree: Tree, rows: Rows) -> LeafFractions:
    """Return the leaves that each row reaches: one, unless a missing value is blended."""
    if tree.blends and rows.n_rows:
        return LeafFractions(
            *map(np.concatenate, zip(*_generate_blended_leaves(tree, rows), strict=True))
        )
    return LeafFractions(np.arange(rows.n_rows), apply(tree, rows, n_jobs=1), np.ones(rows.n_rows))


class NodeRowIndex:
    """An index of the rows that pass through each node."""

    def __init__(self, tree: Tree, rows: Rows) -> None:
        self._blends = tree.blends
        self._position = np.argsort(tree.preorder)  # a subtree is contiguous in this order
        self._size = tree.sum_subtrees(np.ones(tree.n_nodes)).astype(np.int64)
        pairs = compute_leaf_fractions(tree, rows)
        order = np.argsort(self._position[pairs.leaf], kind="stable")
        self._positions = self._position[pairs.leaf[order]]
        self._rows, self._fractions = pairs.row[order], pairs.fraction[order]

    def find_rows(self, node: int) -> tuple[Ints, Floats]:
        """Return the rows that reach `node`, ascending, and the fraction of each that does."""
        first = self._position[node]
        span = slice(*np.searchsorted(self._positions, [first, first + self._size[node]]))
        if not self._blends:  # each row reaches one leaf, wholly
            rows = np.sort(self._rows[span])
            return rows, np.ones(len(rows))
        rows, position = np.unique(self._rows[span], return_inverse=True)
        return rows, np.bincount(position, self._fractions[span], len(rows)).astype(np.float64)


def _generate_blended_leaves(tree: Tree, rows: Rows) -> Iterator[LeafFractions]:
    """Yield leaf fractions in bounded batches: one row can reach every leaf."""
    router = get_router(tree)
    capacity = 2 * (min(rows.n_rows, ROWS_PER_CALL) + tree.n_nodes)
    for first in range(0, rows.n_rows, ROWS_PER_CALL):
        matrix, steps = router.prepare_rows(rows, slice(first, first + ROWS_PER_CALL))
        while len(matrix):
            ends, leaves, fractions = (
                np.empty(len(matrix), np.int64),
                np.empty(capacity, np.int64),
                np.empty(capacity),
            )
            n_done = find_blended_leaves(
                matrix,
                steps,
                router.routing,
                tree.n_children,
                tree.branch_fraction,
                np.empty(tree.n_nodes, np.int64),
                np.empty(tree.n_nodes),
                ends,
                leaves,
                fractions,
            )
            row = np.repeat(np.arange(first, first + n_done), np.diff(ends[:n_done], prepend=0))
            yield LeafFractions(row, leaves[: len(row)], fractions[: len(row)])
            matrix, first = matrix[n_done:], first + n_done

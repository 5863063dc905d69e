"""From a splitter's split records to a `Tree`."""

from dataclasses import replace
from functools import partial
from operator import call
from typing import Any, NamedTuple

import numpy as np

from gaintree._jit.decorators import as_read_only
from gaintree._util.threads import map_in_threads, split_range
from gaintree._util.typing import Array, Floats, Ints
from gaintree.learners.cart._kernels import records
from gaintree.learners.cart._kernels.records import average_targets, count_classes, list_routes
from gaintree.learners.cart._kernels.state import MedianTargets, RegressionTargets
from gaintree.learners.cart.training_data import TrainingData
from gaintree.schema import Schema
from gaintree.splitting.entries import get_rows
from gaintree.tree import Test, Tree
from gaintree.tree.build import WEIGHT_TIE, NodeArrays, build_tree
from gaintree.tree.statistics import with_stored_losses
from gaintree.tree.thresholds import compute_float_thresholds, compute_midpoints, compute_thresholds

NODES_FOR_THREADS = 10_000
SPLITS_IN_CACHE = 2**14


class SplitRecords(NamedTuple):
    """The splits of a grown tree, with its rows in the order of its leaves."""

    data: TrainingData
    rows: Array  # as entries
    records: Ints
    n_splits: int


def build_recorded_tree(split_records: SplitRecords, n_threads: int) -> Tree:
    data, n_nodes = split_records.data, 2 * split_records.n_splits + 1
    starts, stops, links = np.empty((3, n_nodes), np.int32)
    starts[0], stops[0] = 0, len(split_records.rows)
    splits = np.empty((records.SPLIT_WIDTH, split_records.n_splits), np.int32)
    records.list_nodes(split_records.records, starts, stops, links, splits)
    split_nodes = np.flatnonzero(links > 0)
    nodes = NodeArrays.allocate(
        np.append(-1, split_nodes.repeat(2)), data.table.schema.target.width
    )
    nodes.stop = -links.astype(np.int8)
    steps = [
        partial(_fill_tests, nodes, split_records.data, split_nodes, splits, n_threads),
        partial(_fill_counts, nodes, split_records, starts, stops, links),
        partial(_fill_routes, nodes, split_records, split_nodes, splits, (starts, links, stops)),
    ]
    map_in_threads(call, steps, n_threads if n_nodes > NODES_FOR_THREADS else 1)
    # `build_tree` would choose the same, but more slowly: it serves any number of branches.
    weight, missing = np.einsum("nk->n", nodes.weights), splits[records.MISSING_BRANCH]
    default_branch = weight[2::2] > weight[1::2] * (1 + WEIGHT_TIE)
    if data.settings._follows_scikit_learn:
        default_branch = (stops - starts)[2::2] >= (stops - starts)[1::2]
    nodes.missing_branch[split_nodes] = np.where(
        missing == records.NO_ENTRY, default_branch, missing
    )
    _route_by_order(nodes, data.table.schema)
    tree = build_tree(nodes, data.table.schema, data.objective.name)
    return _with_losses(tree, split_records, starts, stops) if data.objective.stores_loss else tree


def _with_losses(tree: Tree, split_records: SplitRecords, starts: Ints, stops: Ints) -> Tree:
    """Each row's leaf is known from its position, so no column need be read."""
    leaves = np.flatnonzero(tree.is_leaf)
    leaves = leaves[np.argsort(starts[leaves])]
    table = replace(split_records.data.table, columns={}, matrix=None, sparse=None).take(
        get_rows(split_records.rows)
    )
    return with_stored_losses(tree, table, leaves.repeat((stops - starts)[leaves]))


def _fill_tests(
    nodes: NodeArrays, data: TrainingData, split_nodes: Ints, splits: Ints, n_threads: int
) -> None:
    features = splits[records.FEATURE]
    tests = np.where(data.is_category[features], np.int8(Test.CATEGORY), np.int8(Test.AT_LEAST))
    tests[splits[records.HIGH_ROW] == records.NO_ENTRY] = Test.IS_MISSING
    nodes.test[split_nodes], nodes.feature[split_nodes] = tests, features
    thresholds, rests = _compute_thresholds(data, splits, tests, n_threads)
    nodes.threshold[split_nodes], nodes.threshold_remainder[split_nodes] = thresholds, rests


def _compute_thresholds(
    data: TrainingData, splits: Ints, tests: Ints, n_threads: int
) -> tuple[Floats, Ints]:
    table = data.table
    uses_midpoints = data.settings._follows_scikit_learn
    thresholds, rests = np.zeros(len(tests)), np.zeros(len(tests), np.int16)
    ordered = np.flatnonzero(tests == Test.AT_LEAST)
    features, lows, highs = splits[records.FEATURE : records.HIGH_ROW + 1].take(ordered, axis=1)
    matrix = table.matrix if table.sparse is None else table.sparse
    if matrix is not None and len(ordered):
        choose = compute_midpoints if uses_midpoints else compute_float_thresholds

        def fill_thresholds(span: slice) -> None:
            low, high = (_read_cells(matrix, rows[span], features[span]) for rows in (lows, highs))
            thresholds[ordered[span]] = choose(low, high)

        map_in_threads(
            fill_thresholds, split_range(len(ordered), len(ordered) // SPLITS_IN_CACHE), n_threads
        )
        return thresholds, rests
    by_feature = np.argsort(features.astype(np.min_scalar_type(len(table.columns))), kind="stable")
    for selection in np.split(by_feature, np.flatnonzero(np.diff(features[by_feature])) + 1):
        if len(selection):
            feature = features[selection[0]]
            column, values = table.schema.columns[feature], table.column(feature).data
            if column.ordered:
                thresholds[ordered[selection]] = (
                    values[lows[selection]] + values[highs[selection]]
                ) / 2
                continue
            if uses_midpoints:
                thresholds[ordered[selection]] = compute_midpoints(
                    values[lows[selection]], values[highs[selection]]
                )
                continue
            thresholds[ordered[selection]], rests[ordered[selection]] = compute_thresholds(
                column, values[lows[selection]], values[highs[selection]]
            )
    return thresholds, rests


def _read_cells(matrix: Any, rows: Ints, features: Ints) -> Floats:
    if isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous:  # twice as quick
        return np.asarray(matrix.take(rows.astype(np.int64) * matrix.shape[1] + features))
    return np.ravel(matrix[rows, features])


def _fill_counts(
    nodes: NodeArrays, split_records: SplitRecords, starts: Ints, stops: Ints, links: Ints
) -> None:
    data, targets, column = split_records.data, split_records.data.targets, split_records.rows
    if isinstance(targets, RegressionTargets | MedianTargets):
        targets = RegressionTargets(targets.y, targets.weights, targets.scoring)
        figures = nodes.weights.reshape(-1), nodes.mean, nodes.target_std
        average_targets(column, targets, starts, stops, links, data.allocate_sums(), *figures)
        nodes.rows[:, 0] = stops - starts
        nodes.weights *= data.weight_unit
        nodes.mean *= data.y_unit
        nodes.target_std *= data.y_unit
        return
    count_classes(column, targets.y, None, starts, stops, links, nodes.rows)
    if targets.weights is None:
        nodes.weights = nodes.rows
    else:
        count_classes(column, targets.y, data.table.weights, starts, stops, links, nodes.weights)


def _fill_routes(
    nodes: NodeArrays,
    split_records: SplitRecords,
    split_nodes: Ints,
    splits: Ints,
    ranges: tuple[Ints, ...],
) -> None:
    if not split_records.data.max_categories:
        return
    features, columns = splits[records.FEATURE], split_records.data.table.schema.columns
    by_category = split_records.data.is_category[features] & (
        splits[records.HIGH_ROW] != records.NO_ENTRY
    )
    tested = split_nodes[by_category]
    nodes.routes = _list_category_routes(
        split_records, tested, splits[:, by_category], *(array[tested] for array in ranges)
    )
    if any(column.rare for column in columns):
        owners, codes, branches = nodes.routes.T
        pool_codes = np.array([column.pool_code for column in columns])
        is_pool = codes == pool_codes[features[split_nodes.searchsorted(owners)]]
        nodes.unseen_branch[owners[is_pool]] = branches[is_pool]


def _list_category_routes(
    split_records: SplitRecords, nodes: Ints, splits: Ints, starts: Ints, middles: Ints, stops: Ints
) -> Ints:
    """Each category test's routes, which its children's rows still show."""
    table, features = split_records.data.table, splits[records.FEATURE]

    def list_feature_routes(feature: int) -> Ints:
        selection, n_codes = features == feature, len(table.schema.columns[feature].categories)
        positions = (
            splits[records.FIRST_SIDE, selection],
            starts[selection],
            middles[selection],
            stops[selection],
        )
        routes = np.empty(np.minimum(stops[selection] - starts[selection], n_codes).sum(), np.int64)
        codes, last_node_by_code = as_read_only(table.column(feature).data), np.full(n_codes, -1)
        count = list_routes(
            split_records.rows, codes, nodes[selection], *positions, last_node_by_code, routes
        )
        return routes[:count]

    by_column = map(list_feature_routes, np.unique(features).tolist())
    packed = np.sort(np.concatenate([np.empty(0, np.int64), *by_column]))
    return np.column_stack((packed >> 32, packed >> 1 & 2**31 - 1, packed & 1))


def _route_by_order(nodes: NodeArrays, schema: Schema) -> None:
    """An ordered category was cut between two codes. Its test lists the codes of each side."""
    for feature in (j for j, column in enumerate(schema.columns) if column.ordered):
        tested = np.flatnonzero((nodes.feature == feature) & (nodes.test == Test.AT_LEAST))
        n_codes = len(schema.columns[feature].categories)
        owners, codes = tested.repeat(n_codes), np.tile(np.arange(n_codes), len(tested))
        routes = np.column_stack((owners, codes, codes >= nodes.threshold[owners]))
        nodes.routes = np.concatenate((nodes.routes, routes))
        nodes.test[tested], nodes.threshold[tested] = Test.CATEGORY, 0

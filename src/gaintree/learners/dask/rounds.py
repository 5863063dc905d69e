"""The workers' half of a round: summing a shard into the bins that the client asks for."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gaintree._jit.decorators import as_read_only
from gaintree._util.typing import Array, Floats, Ints
from gaintree.learners.dask._bins import (
    N_SLOTS,
    BinnedRows,
    Bins,
    BinUpdates,
    RowsByNode,
    find_bins,
    sum_rows,
)
from gaintree.schema import Schema
from gaintree.splitting.histogram.keys import HIGHEST, LOWEST
from gaintree.table import Table
from gaintree.tree import Tree
from gaintree.tree.predict import apply


class HistogramRequest(NamedTuple):
    """What the client asks of every shard."""

    tree: Tree  # as grown so far
    slots: Ints  # by node of the tree: its index among the open nodes, or -1
    centres: Floats  # regression: near each open node's mean, in `y_unit`s
    y_unit: float
    weight_unit: float
    bins: dict[int, Bins]  # by column
    lists_rows: bool  # the rows in the requested bins, instead of their sums


class BinSums(NamedTuple):
    """The totals of each of a column's bins."""

    extents: Ints  # rows, lowest key, highest key
    sums_by_bin: Floats  # weight by class; or weight, and the sums above and below the centre

    @classmethod
    def from_rows(cls, binned: BinnedRows, updates: BinUpdates, n_bins: int, width: int) -> BinSums:
        bin_sums = cls(np.tile([0, HIGHEST, LOWEST], (n_bins, 1)), np.zeros((n_bins, width)))
        sum_rows(binned, updates, *bin_sums)
        return bin_sums


class ListedRows(NamedTuple):
    """Single rows, with their keys in one column and their `BinUpdates`."""

    bin: Ints
    key: Ints
    sum_index: Ints
    increment: Floats
    weight: Floats


class HistogramReply(NamedTuple):
    bin_sums: dict[int, BinSums]
    listed: dict[int, ListedRows]
    sums: Floats  # by node: rows and weights by class; or rows, weight, sum, sum of squares
    y_range: Floats  # by node: the lowest target, and the highest negated
    n_bytes: int  # of all the shards' replies before merging


def get_sums_width(schema: Schema) -> int:
    return len(schema.target.classes) or 3


def group_by_node(table: Table, tree: Tree, slots: Ints) -> RowsByNode:
    """The rows that reach open nodes, by slot."""
    # NumPy sorts small integers by counting.
    nodes = (slots + 1).astype(np.min_scalar_type(slots.max() + 1))[apply(tree, table, n_jobs=1)]
    ends = np.cumsum(np.bincount(nodes, minlength=slots.max() + 2))
    return RowsByNode(np.argsort(nodes, kind="stable")[ends[0] :], ends - ends[0])


def compute_partition_histograms(table: Table, request: HistogramRequest) -> HistogramReply:
    by_node = group_by_node(table, request.tree, request.slots)
    y = table.y[by_node.rows]
    updates = _make_bin_updates(table, by_node, y, request)
    bin_sums, listed = {}, {}
    for feature, bins, binned in _bin_columns(table, by_node, request):
        if request.lists_rows:
            listed[feature] = _list_rows(binned, bins, updates)
        else:
            bin_sums[feature] = BinSums.from_rows(
                binned, updates, len(bins.edges), get_sums_width(table.schema)
            )
    nodes = _sum_nodes(table, by_node, y, updates)
    n_bytes = sum(a.nbytes for part in [*bin_sums.values(), *listed.values(), nodes] for a in part)
    return HistogramReply(bin_sums, listed, *nodes, n_bytes)


def select_requested_rows(table: Table, request: HistogramRequest) -> Table:
    """The rows in any requested bin; or, if no column is requested, all those of the open nodes."""
    by_node = group_by_node(table, request.tree, request.slots)
    is_requested = np.full(len(by_node.rows), not request.bins)
    for _, bins, binned in _bin_columns(table, by_node, request):
        is_requested[binned.position[bins.is_requested[binned.bin]]] = True
    return table.take(by_node.rows[is_requested])


def merge_replies(replies: list[HistogramReply]) -> HistogramReply:
    return HistogramReply(
        bin_sums={
            j: _add_bin_sums([reply.bin_sums[j] for reply in replies]) for j in replies[0].bin_sums
        },
        listed={
            j: ListedRows(*map(np.concatenate, zip(*(r.listed[j] for r in replies), strict=True)))
            for j in replies[0].listed
        },
        sums=np.sum([reply.sums for reply in replies], axis=0),
        y_range=np.stack([reply.y_range for reply in replies]).min(axis=0),
        n_bytes=sum(reply.n_bytes for reply in replies),
    )


def _make_bin_updates(
    table: Table, by_node: RowsByNode, y: Array, request: HistogramRequest
) -> BinUpdates:
    weights = np.ones(len(y)) if table.weights is None else table.weights[by_node.rows]
    weights /= request.weight_unit
    if not table.schema.target.is_regression:
        return BinUpdates(y.view(np.uint32), weights, weights[:0])
    residuals = y / request.y_unit - np.repeat(request.centres, np.diff(by_node.starts))
    return BinUpdates(np.where(residuals > 0, 1, 2).astype(np.uint32), weights * residuals, weights)


def _bin_columns(
    table: Table, by_node: RowsByNode, request: HistogramRequest
) -> Iterator[tuple[int, Bins, BinnedRows]]:
    """Each column's rows by bin, in one buffer: fresh memory costs as much as the search."""
    buffer = BinnedRows(*np.empty((3, len(by_node.rows)), np.int64))
    guesses = np.empty(N_SLOTS, np.int64)
    for feature, bins in request.bins.items():
        values = table.column(feature)
        has_missing = table.schema.columns[feature].has_missing
        missing = values.is_missing() if has_missing else np.zeros(0, bool)
        n_binned = find_bins(
            as_read_only(values.data), as_read_only(missing), by_node, bins, buffer, guesses
        )
        yield feature, bins, BinnedRows(*(array[:n_binned] for array in buffer))


def _list_rows(binned: BinnedRows, bins: Bins, updates: BinUpdates) -> ListedRows:
    selected = np.flatnonzero(bins.is_requested[binned.bin])
    indices, (sum_index, increment, weight) = binned.position[selected], updates
    weight = weight[indices] if len(weight) else np.zeros(0)
    return ListedRows(
        binned.bin[selected], binned.key[selected], sum_index[indices], increment[indices], weight
    )


def _add_bin_sums(parts: list[BinSums]) -> BinSums:
    extents, sums_by_bin = parts[0].extents.copy(), parts[0].sums_by_bin.copy()
    for part in parts[1:]:
        sums_by_bin += part.sums_by_bin
        for i, ufunc in enumerate((np.add, np.minimum, np.maximum)):
            ufunc(extents[:, i], part.extents[:, i], out=extents[:, i])
    return BinSums(extents, sums_by_bin)


def _sum_nodes(
    table: Table, by_node: RowsByNode, y: Array, rows: BinUpdates
) -> tuple[Floats, Floats]:
    sizes, width = np.diff(by_node.starts), table.schema.target.width
    firsts, y_range = by_node.starts[:-1][sizes > 0], np.full((len(sizes), 2), np.inf)
    y_range[sizes > 0, 0] = np.minimum.reduceat(y, firsts)
    y_range[sizes > 0, 1] = -np.maximum.reduceat(y, firsts)
    indices = np.repeat(np.arange(len(sizes)) * width, sizes)
    increments: list[Floats | None] = [None, rows.increment]
    if table.schema.target.is_regression:
        increments = [None, rows.weight, rows.increment, rows.increment**2 / rows.weight]
    else:
        indices += y
    sums = [
        np.bincount(indices, increment, len(sizes) * width).reshape(-1, width)
        for increment in increments
    ]
    return np.stack(sums, axis=1).astype(np.float64), y_range

"""Finishing small nodes with the in-memory grower, each on one worker."""

from collections.abc import Callable, Iterable
from itertools import chain, pairwise
from operator import getitem
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from gaintree._util.typing import Ints
from gaintree.learners.cart.grower import grow_tree
from gaintree.learners.cart.histogram_splitter import HistogramSplitter, should_use_histograms
from gaintree.learners.cart.sorted_splitter import SortedSplitter
from gaintree.learners.cart.training_data import TrainingData
from gaintree.learners.dask.rounds import group_by_node
from gaintree.learners.dask.shards import Shards, concatenate_tables
from gaintree.learners.dask.workers import can_persist
from gaintree.learners.params import CartParams
from gaintree.schema import Schema
from gaintree.splitting.adjustment import Adjustment
from gaintree.splitting.histogram.binning import BinnedColumns
from gaintree.splitting.presort import presort
from gaintree.table import Table, Values
from gaintree.tree import Tree

MAX_PIECES = 4096  # of shards by nodes, past which a task for each costs more than a shuffle

type Unpack = Callable[[Any, RowRouting], Iterable[Table]]


class RowRouting(NamedTuple):
    """Which rows go where."""

    tree: Tree
    slots: Ints  # by node of the tree: its index among those that are gathered, or -1
    n_rows: int
    weighted: bool


def gather_rows(shards: Shards, routes: RowRouting, ends: list[int]) -> tuple[list[Any], Unpack]:
    """The delayed rows of the slots between each two `ends`, and how to get a table per slot."""
    if len(shards.tables) * ends[-1] <= MAX_PIECES and can_persist(shards.n_rows, shards.dtypes):
        divided = shards.map(_split_shard, routes)
        return [
            [dask.delayed(getitem)(pieces, slice(*batch)) for pieces in divided]
            for batch in pairwise(ends)
        ], _join_pieces
    # Dask's shuffle of frames goes by way of the disk, in bounded memory and few tasks.
    layout = _as_frame(shards.sample, 0, routes).iloc[:0].copy()
    frame = dd.from_delayed(shards.map(_as_frame, routes), meta=layout, verify_meta=False)
    divisions = [slot * shards.n_rows for slot in ends]
    return frame.set_index("sort_key", divisions=divisions).to_delayed(), _split_frame


def _split_shard(table: Table, _first: int, routes: RowRouting) -> list[Table]:
    rows, starts = group_by_node(table, routes.tree, routes.slots)
    return [table.take(rows[first:stop]) for first, stop in pairwise(starts)]


def _join_pieces(by_shard: list[list[Table]], _routes: RowRouting) -> Iterable[Table]:
    return (concatenate_tables(list(pieces)) for pieces in zip(*by_shard, strict=True))


def _as_frame(table: Table, first: int, routes: RowRouting) -> Any:
    """The rows to shuffle, with a `sort_key` that orders them by slot, and then by row."""
    rows, starts = group_by_node(table, routes.tree, routes.slots)
    slots = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    arrays = {"y": table.y}
    if routes.weighted:
        arrays["weight"] = table.row_weights
    for j, values in table.columns.items():
        arrays[f"data {j}"] = values.data
        if table.schema.columns[j].has_missing and values.data.dtype == np.int64:
            arrays[f"missing {j}"] = values.is_missing()
    taken = {name: array[rows] for name, array in arrays.items()}
    return pd.DataFrame({"sort_key": slots * routes.n_rows + first + rows, **taken}, copy=False)


def _split_frame(frame: Any, routes: RowRouting) -> Iterable[Table]:
    slots = frame.index.to_numpy() // routes.n_rows
    ends = [0, *np.flatnonzero(np.diff(slots)) + 1, len(slots)]
    return (_as_table(frame.iloc[first:stop], routes.tree.schema) for first, stop in pairwise(ends))


def _as_table(frame: Any, schema: Schema) -> Table:
    arrays = {name: frame[name].to_numpy() for name in frame.columns}
    columns = {
        j: Values(arrays[f"data {j}"], arrays.get(f"missing {j}"))
        for j in range(len(schema.columns))
    }
    # pandas lends read-only views, for which the grower would be compiled a second time.
    y = arrays["y"].copy()
    weights = arrays["weight"].copy() if "weight" in arrays else None
    return Table(schema=schema, n_rows=len(frame), columns=columns, y=y, weights=weights)


class SubtreeSettings(NamedTuple):
    """What a worker must know to grow a subtree as part of the whole."""

    routes: RowRouting
    settings: CartParams
    adjustment: Adjustment | None
    weight: float


def grow_subtrees_on_workers(
    shards: Shards, subtree_settings: SubtreeSettings, sizes: list[int], depths: list[int]
) -> list[Tree]:
    """Gather the rows of each slot on one worker, and return the subtrees that are grown there."""
    ends = _make_batches(sizes, shards.get_max_subtree_rows())
    packed_batches, unpack = gather_rows(shards, subtree_settings.routes, ends)
    delayed_settings = dask.delayed(subtree_settings, traverse=False)
    tasks = [
        dask.delayed(_grow_batch)(packed_rows, unpack, depths[start:stop], delayed_settings)
        for packed_rows, (start, stop) in zip(packed_batches, pairwise(ends), strict=True)
    ]
    return list(chain(*dask.compute(*tasks)))


def _make_batches(sizes: list[int], max_rows: int) -> list[int]:
    """The first slot of each batch, and the end. Small nodes are sent together, to save tasks."""
    firsts, n_batch_rows = [0], 0
    for slot, size in enumerate(sizes):
        if n_batch_rows and n_batch_rows + size > max_rows:
            firsts.append(slot)
            n_batch_rows = 0
        n_batch_rows += size
    return [*firsts, len(sizes)]


def _grow_batch(
    packed_rows: Any, unpack: Unpack, depths: list[int], subtree_settings: SubtreeSettings
) -> list[Tree]:
    tables = unpack(packed_rows, subtree_settings.routes)
    return [
        _grow_subtree(table, depth, subtree_settings)
        for table, depth in zip(tables, depths, strict=True)
    ]


def _grow_subtree(table: Table, depth: int, subtree_settings: SubtreeSettings) -> Tree:
    data = TrainingData(
        table,
        subtree_settings.settings.criterion,
        subtree_settings.settings,
        subtree_settings.adjustment,
    )
    limits = data.make_limits(
        subtree_settings.routes.n_rows, subtree_settings.weight / data.weight_unit
    )
    limits = limits._replace(max_depth=limits.max_depth - depth)
    if should_use_histograms(data, limits):
        return grow_tree(HistogramSplitter(data, BinnedColumns(table, 1), None, 1, limits))
    return grow_tree(SortedSplitter(data, presort(table, 1), 1, limits))

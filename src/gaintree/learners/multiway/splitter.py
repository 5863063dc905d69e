"""Scoring and splitting all the open nodes of a level, for ID3 and C4.5."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from gaintree._util.threads import map_in_threads, split_range
from gaintree._util.typing import Array, Bools, Floats, Ints
from gaintree.learners.multiway._kernels.partition import make_branches
from gaintree.learners.multiway._kernels.scores import CLASS_COUNTS
from gaintree.learners.multiway._kernels.search import find_splits, find_stops, select_winners
from gaintree.learners.multiway._kernels.state import (
    BRANCH,
    ORDERED,
    SPLIT_INFO,
    ColumnInfo,
    GrowthRules,
    Level,
)
from gaintree.splitting.entries import get_rows
from gaintree.table import Table

CELLS_PER_THREAD = 2**15  # fewer do not repay the cost of scheduling a thread
CELLS_PER_CALL = 2**21  # more would delay KeyboardInterrupt


@dataclass(frozen=True, eq=False, kw_only=True)
class LevelSplitter:
    """One tree's rows and rules, with a method for each kernel that works on a level."""

    table: Table
    entries: Array  # sorted, of the rows to learn from
    weights: Floats  # by row of the table, in the units of the rules
    rules: GrowthRules
    is_averaged: Bools  # the columns that count towards the average gain
    n_threads: int

    @cached_property
    def columns(self) -> ColumnInfo:
        schema_columns = self.table.schema.columns
        n_categories = [len(c.categories) if c.is_category else ORDERED for c in schema_columns]
        values = np.empty((len(schema_columns), self.table.n_rows if self.rules.min_gap else 0))
        if self.rules.min_gap:
            for feature in range(len(schema_columns)):
                values[feature] = _as_floats(self.table.column(feature).data)
        return ColumnInfo(np.array(n_categories), self.is_averaged, values)

    def make_root_level(self, entries: Array, share: Floats) -> Level:
        """Return a level of one node. `share` gives each table row's fraction at that node."""
        rows, weight = get_rows(entries[0]), self.weights * share
        label = np.array(self.table.y, np.int32)
        totals = np.bincount(label[rows], weight[rows], self.table.schema.target.width)
        class_weights = np.array([totals], np.float64)
        row_indices = np.arange(self.table.n_rows, dtype=np.int32)
        return Level(
            entries, np.array([0, len(rows)]), class_weights, row_indices, label, share, weight
        )

    def find_splits(self, level: Level) -> Array:
        """Find the best split of every column at every node."""
        column_splits = np.zeros((len(level.entries), len(level.class_weights)), SPLIT_INFO)
        columns, n_classes = self.columns, level.class_weights.shape[1]

        def process_columns(first: int, stop: int) -> None:
            buffers = (
                make_thread_buffer(n_classes, CLASS_COUNTS),
                make_thread_buffer(n_classes, np.int64),
            )
            find_splits(level, columns, self.rules, first, stop, *buffers, column_splits)

        self.map_column_ranges(level.entries.size, process_columns)
        return column_splits

    def select_winners(self, level: Level, column_splits: Array) -> tuple[Ints, Floats]:
        """Return each node's winning column (negative if it has none), and its average gain."""
        weights = np.einsum("nk->n", level.class_weights)
        winners, averages = np.empty(len(weights), np.int64), np.empty(len(weights))
        select_winners(column_splits, self.is_averaged, self.rules, weights, winners, averages)
        return winners, averages

    def make_branches(
        self, level: Level, column_splits: Array, winners: Ints
    ) -> tuple[Array, Floats, Floats]:
        """Return the winners' branches, with their rows and weights by class."""
        nodes = np.flatnonzero(winners >= 0)
        branches = np.zeros(column_splits["n_branches"][winners[nodes], nodes].sum(), BRANCH)
        rows, weights = np.empty((2, len(branches) + 1, level.class_weights.shape[1]))
        make_branches(
            level, self.columns, self.rules, column_splits, winners, branches, rows, weights
        )
        return branches, rows[:-1], weights[:-1]

    def find_stop_reasons(self, rows: Floats, weights: Floats, depth: int) -> Ints:
        """Return the `Stop` of each node with these class counts; `Stop.NONE` if it is open."""
        stops = np.empty(len(rows), np.int8)
        find_stops(rows, weights, depth, self.rules, stops)
        return stops

    def map_column_ranges(self, n_cells: int, process_columns: Callable[[int, int], None]) -> None:
        """Call `process_columns(first, stop)` on ranges of columns, in parallel."""
        n_spans = max(
            min(n_cells // CELLS_PER_THREAD, 2 * self.n_threads), n_cells // CELLS_PER_CALL
        )
        jobs = split_range(len(self.entries), n_spans)
        map_in_threads(lambda span: process_columns(span.start, span.stop), jobs, self.n_threads)


def make_thread_buffer(length: int, dtype: DTypeLike) -> Array:
    """Return an array for one thread to write to, padded against false sharing."""
    return np.empty(length + 32, dtype)[16:-16]


def _as_floats(data: Array) -> Array:
    """Return floats with the same differences. Large integers are first shifted toward zero."""
    if data.dtype.kind == "f":
        return data
    unsigned = data.astype(np.uint64)
    return np.asarray(unsigned - unsigned[data.argmin()])

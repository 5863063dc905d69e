"""The splitter of a sparse table. It grows the tree that the dense table would give."""

from itertools import pairwise

import numpy as np

from gaintree._util.typing import Array, Ints
from gaintree.learners.cart._kernels import records
from gaintree.learners.cart._kernels.partition import partition_columns
from gaintree.learners.cart._kernels.records import OpenNode
from gaintree.learners.cart._kernels.sparse import (
    EXPANDED,
    ZERO_KEY,
    Nonzeros,
    SparseBuffers,
    partition_nonzeros,
    search_sparse,
)
from gaintree.learners.cart._kernels.state import SplitInfo
from gaintree.learners.cart.sorted_splitter import SortedSplitter
from gaintree.learners.cart.splitter import NodeSummary
from gaintree.learners.cart.training_data import TrainingData
from gaintree.splitting.entries import MISSING_KEY, get_rows
from gaintree.splitting.presort import KEY_BIT, make_row_tags
from gaintree.table import Table

NONZEROS_PER_BATCH = 2**15  # non-zeros that are sorted together


def sort_nonzeros(table: Table, rows: Ints | None) -> Nonzeros:
    """Those of these distinct rows, which keep their numbers, as the root of a tree."""
    matrix, tags = table.sparse, make_row_tags(table)
    starts, n_columns = matrix.indptr, matrix.shape[1]
    entries = np.empty(matrix.nnz, np.uint64)
    features = np.arange(n_columns, dtype=np.int32).repeat(np.diff(starts))
    edges = np.unique(
        starts[starts.searchsorted([*range(0, matrix.nnz, NONZEROS_PER_BATCH), matrix.nnz])]
    )
    for first, stop in pairwise(edges):
        order = first + np.lexsort((matrix.data[first:stop], features[first:stop]))
        values = matrix.data[order]
        keys = np.cumsum(np.append(True, values[1:] != values[:-1]), dtype=np.uint64)
        keys[values > 0] += ZERO_KEY
        keys[np.isnan(values)] = MISSING_KEY
        entries[first:stop] = keys << np.uint64(KEY_BIT) | tags[matrix.indices[order]]
    if rows is not None:
        row_mask = np.zeros(table.n_rows, bool)
        row_mask[rows] = True
        is_selected = row_mask[get_rows(entries)]
        entries, features = entries[is_selected], features[is_selected]
    offsets = np.zeros((table.n_rows if rows is None else len(rows)) + 1, np.int64)
    offsets[-1] = len(entries)
    return Nonzeros(entries, features, offsets)


class SparseSplitter(SortedSplitter):
    """Its entries have two rows: one names a node's rows, and one is its latest expanded column."""

    def __init__(self, data: TrainingData, rows: Ints | None) -> None:
        tags = make_row_tags(data.table)
        entries = np.tile((tags if rows is None else tags[rows]).astype(np.uint64), (2, 1))
        super().__init__(data, entries, n_threads=1)
        self.nonzeros = sort_nonzeros(data.table, rows)
        self.targets = data.targets._replace(scoring=data.targets.scoring._replace(row_weight=0.0))
        workspace, n_runs = self.workspace, len(data.directions) + 1
        self._buffers = workspace.buffers._replace(
            upper_bounds=np.empty(2), directions=np.zeros(2, np.int64)
        )
        by_run = np.empty(n_runs, np.int64), np.empty(n_runs)
        groups = workspace.groups._replace(is_category=np.zeros(2, bool))
        self._sparse_buffers = SparseBuffers(
            data.targets.scoring, data.directions, *by_run, workspace.sides, groups
        )

    def count_cells(self, node: OpenNode) -> int:
        return int(self.nonzeros.offsets[node.stop] - self.nonzeros.offsets[node.start])

    def get_column(self, node: OpenNode, feature: int) -> Array:
        return self.entries[EXPANDED, node.start : node.stop]

    def can_grow_subtree(self, node: OpenNode) -> bool:
        return False

    def search_node(self, summary: NodeSummary) -> SplitInfo:
        node = summary.stats, summary.totals, summary.node.start, summary.node.stop
        sparse = self.nonzeros, self._sparse_buffers, self.workspace.sampler
        return SplitInfo(
            *search_sparse(self.entries, self.targets, self.limits, self._buffers, *node, *sparse)
        )

    def _partition_node(self, node: OpenNode, feature: int, sides: Array) -> int:
        start, stop, _, _ = node
        middle = partition_columns(
            self.entries, sides, self.workspace.scratch, start, stop, 0, (0, 2), 2
        )
        records.record_split(self.records, self.entries, node, EXPANDED, middle, 0)
        self.records[middle, records.FEATURE] = feature
        n_nonzeros = self.count_cells(node)
        scratch = np.empty(n_nonzeros, np.uint64), np.empty(n_nonzeros, np.int32)
        partition_nonzeros(self.nonzeros, sides, *scratch, start, middle, stop)
        return middle

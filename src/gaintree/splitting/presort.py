"""Sorting every column, once. Growth keeps the order, and folds are filtered from it."""

import threading

import numpy as np

from gaintree._jit.decorators import as_read_only
from gaintree._util.threads import map_in_threads, split_range
from gaintree._util.typing import Array, Ints
from gaintree.errors import DataError
from gaintree.splitting._packing import pack_entries, rank_float64_entries, sort_by_counting
from gaintree.splitting.entries import MISSING_KEY, filter_entries
from gaintree.splitting.radix import sort_columns
from gaintree.table import Table, Values

CELLS_PER_JOB = 2**16  # enough to be worth handing to a thread
MIN_KERNEL_ROWS = 2000  # for fewer rows, a kernel saves less than loading it costs
MAX_SPARSE_CELLS = 10**8
KEY_BIT = 32  # where an entry's key starts


class SortedColumns:
    """One sort of a table, for several trees. Growth rearranges the entries that it is given."""

    def __init__(self, table: Table, n_threads: int) -> None:
        self._table, self._n_threads = table, n_threads
        self._entries: Array | None = None
        self._lock = threading.Lock()

    def take(self, rows: Ints | None) -> Array:
        """A copy for these rows. For all rows it is the sort itself, so ask for those last."""
        with self._lock:
            entries = (
                presort(self._table, self._n_threads) if self._entries is None else self._entries
            )
            self._entries = None if rows is None else entries
            return entries if rows is None else select_entries(entries, rows, self._n_threads)


def presort(table: Table, n_threads: int) -> Array:
    """A row of sorted entries (see `splitting.entries`) for each column of the table."""
    if table.sparse is not None and table.n_rows * len(table.schema.columns) > MAX_SPARSE_CELLS:
        raise DataError(
            f"This step writes out the zeros of a sparse table, which is limited to "
            f"{MAX_SPARSE_CELLS:,} cells. Pass fewer rows."
        )
    entries = np.empty((len(table.schema.columns), table.n_rows), np.uint64)
    tags = make_row_tags(table)
    n_jobs = min(entries.size // CELLS_PER_JOB, 64 * n_threads)
    matrix = None if table.matrix is None else as_read_only(table.matrix)
    if matrix is not None:
        rows = split_range(table.n_rows, min(n_jobs, 4 * n_threads + entries.size // 2**24))
        map_in_threads(
            lambda s: pack_entries(matrix, tags, entries, s.start, s.stop), rows, n_threads
        )

    def sort(columns: slice) -> None:
        if matrix is not None and matrix.dtype == np.float32:
            _sort_entries(entries[columns], KEY_BIT)
            return
        for feature in range(columns.start, columns.stop):
            _sort_column(table.column(feature), tags, entries[feature], packed=matrix is not None)

    map_in_threads(sort, split_range(len(entries), n_jobs), n_threads)
    return entries


def make_row_tags(table: Table) -> Array:
    """The lower half of each row's entries."""
    tags = np.arange(0, 2 * table.n_rows, 2, dtype=np.uint32)
    if not table.schema.target.is_regression:
        tags |= table.y.view(np.uint32) & 1
    return tags


def select_entries(entries: Array, rows: Ints, n_threads: int) -> Array:
    """A copy of the sorted entries of these distinct rows, which keep their numbers."""
    row_mask = np.zeros(entries.shape[1], bool)
    row_mask[rows] = True
    output_entries = np.empty((len(entries), np.count_nonzero(row_mask)), np.uint64)
    columns = split_range(len(entries), entries.size // CELLS_PER_JOB)
    map_in_threads(
        lambda span: filter_entries(entries[span], row_mask, output_entries[span]),
        columns,
        n_threads,
    )
    return output_entries


def _sort_column(values: Values, tags: Array, entries: Array, *, packed: bool) -> None:
    data = as_read_only(values.data)
    if data.dtype.kind != "f":
        lowest = 0 if data.dtype == np.int32 else int(data.min())  # a code is its own key
        fits_in_key = int(data.max()) - lowest < int(MISSING_KEY)
        _sort_by_keys(data - lowest if fits_in_key else _compute_ranks(data), values, tags, entries)
        return
    if not packed and len(data) < MIN_KERNEL_ROWS:
        _sort_by_keys(_compute_ranks(data), values, tags, entries)
        return
    if not packed:
        pack_entries(data[:, None], tags, entries[None, :], 0, len(data))
    _sort_entries(
        entries[None, :], KEY_BIT if data.dtype == np.float32 else int(tags[-1]).bit_length()
    )
    if data.dtype == np.float64 and not rank_float64_entries(entries, data, tags):
        _sort_by_keys(_compute_ranks(data), values, tags, entries)


def _sort_by_keys(keys: Array, values: Values, tags: Array, entries: Array) -> None:
    keys, n_keys = keys.astype(np.uint32), int(keys.max()) + 1
    if len(keys) >= max(n_keys, MIN_KERNEL_ROWS):
        keys[values.is_missing()] = n_keys
        sort_by_counting(keys, n_keys, tags, np.zeros(n_keys + 2, np.uint32), entries)
        return
    keys[values.is_missing()] = MISSING_KEY
    np.left_shift(keys, 32, out=entries, dtype=np.uint64)
    entries |= tags
    _sort_entries(entries[None, :], KEY_BIT)


def _sort_entries(entries: Array, lowest_bit: int) -> None:
    """The bits below `lowest_bit` are the tags, which are in order already."""
    if entries.shape[1] < MIN_KERNEL_ROWS:
        entries.sort()
    else:
        sort_columns(entries, lowest_bit)


def _compute_ranks(data: Array) -> Ints:
    return np.unique(data, return_inverse=True)[1]

"""Putting each cell of a table into one of 256 bins, once for all the trees grown on it.

A column's bins are ranges that hold about equally many rows. A value that is common, or one of
few, has a bin to itself, and so has each category. The last bin is for missing values. Edges come
from a sample: poor ones would slow the search down, but never change its result.
"""

import threading

import numpy as np

from gaintree._jit.decorators import as_read_only
from gaintree._util.threads import map_in_threads, split_range
from gaintree._util.typing import Array, Bools, Ints
from gaintree.schema import Column
from gaintree.splitting.histogram.bins import (
    MISSING_BIN,
    N_BINS,
    N_STEPS,
    PER_WORD,
    Edges,
    find_bins,
)
from gaintree.table import Rows, Values

N_QUANTILES = 255  # bins for known values
SAMPLE_ROWS = 2**13
CELLS_PER_JOB = 2**20


class BinnedColumns:
    """The bins of a table's cells. They do not depend on its target or weights."""

    is_mixed: Bools  # by column and bin: whether it may hold different values, and so a cut

    def __init__(self, table: Rows, n_threads: int) -> None:
        self._table, self._n_threads = table, n_threads
        self._entries: Array | None = None
        self._lock = threading.Lock()

    def take(self, rows: Ints | None) -> Array:
        """A copy for these rows. For all rows it is the array itself, so ask for those last.

        Its first row is left for the entries that name the table's rows. The words follow it.
        """
        with self._lock:
            entries = self._bin_table() if self._entries is None else self._entries
            self._entries = None if rows is None else entries
            return entries if rows is None else self._take_words(entries, rows)

    def _take_words(self, entries: Array, rows: Ints) -> Array:
        taken = np.empty((len(entries), len(rows)), np.uint64)

        def take_span(span: slice) -> None:
            for source, target in zip(entries[1:], taken[1:], strict=True):
                source.take(rows[span], out=target[span], mode="clip")  # "raise" would buffer

        map_in_threads(take_span, split_range(len(rows), self._n_threads), self._n_threads)
        return taken

    def _bin_table(self) -> Array:
        table, n_threads, columns = self._table, self._n_threads, self._table.schema.columns
        sample_rows = np.random.default_rng(0).integers(table.n_rows, size=SAMPLE_ROWS)
        sample = table.take(np.sort(sample_rows)) if table.n_rows > SAMPLE_ROWS else table
        lowest = [_choose_bin_starts(column, sample.column(j)) for j, column in enumerate(columns)]
        self.is_mixed = np.array(list(map(_find_mixed_bins, columns, lowest, strict=True)))
        edges = list(map(_make_edges, lowest))
        if table.matrix is not None:
            edges = [Edges(*map(np.concatenate, zip(*edges, strict=True)))]
        entries = np.empty((1 + -(-len(columns) // PER_WORD), table.n_rows), np.uint64)
        codes = entries[1:].view(np.uint8).reshape(-1, table.n_rows, PER_WORD)

        def fill(rows: slice) -> None:
            if table.matrix is not None:
                find_bins(as_read_only(table.matrix[rows]), edges[0], 0, rows.start, codes)
                return
            for j, column_edges in enumerate(edges):
                values = table.column(j).take(rows)
                find_bins(as_read_only(values.data[:, None]), column_edges, j, rows.start, codes)
                if values.missing is not None or values.data.dtype == np.int32:
                    get_bin_codes(entries, j)[rows][values.is_missing()] = MISSING_BIN

        jobs = split_range(
            table.n_rows, max(table.n_rows * len(columns) // CELLS_PER_JOB, n_threads)
        )
        map_in_threads(fill, jobs, n_threads)
        return entries


def get_bin_codes(entries: Array, feature: int) -> Array:
    """One column's bin for each row."""
    words: Array = entries[1 + feature // PER_WORD]
    return words.view(np.uint8)[feature % PER_WORD :: PER_WORD]


def _choose_bin_starts(column: Column, sample: Values) -> Array:
    """Where each bin starts. A value has a bin to itself if the next starts just above it."""
    values, dtype = np.sort(sample.data[~sample.is_missing()]), sample.data.dtype
    if column.is_unordered:
        return np.arange(len(column.categories), dtype=dtype)
    distinct = np.append(values[:1], values[1:][values[1:] != values[:-1]])
    if len(distinct) < N_QUANTILES:
        starts = np.union1d(distinct, _get_next_values(distinct))
        if len(starts) < N_QUANTILES:
            return np.union1d(_get_dtype_range(dtype)[:1], starts)
    quantiles = values[np.arange(1, N_QUANTILES) * len(values) // N_QUANTILES]
    common = quantiles[1:][quantiles[1:] == quantiles[:-1]]
    return np.union1d(np.append(_get_dtype_range(dtype)[:1], quantiles), _get_next_values(common))


def _find_mixed_bins(column: Column, lowest: Array) -> Bools:
    is_mixed = np.zeros(N_BINS, bool)
    if not column.is_unordered:
        is_mixed[: len(lowest)] = np.append(lowest[1:] > _get_next_values(lowest[:-1]), True)
    return is_mixed


def _get_next_values(values: Array) -> Array:
    """The next value of the same type, where there is one."""
    highest = _get_dtype_range(values.dtype)[1]
    with np.errstate(over="ignore"):
        above = np.nextafter(values, highest) if values.dtype.kind == "f" else values + 1
    return np.where(values < highest, above, values)


def _get_dtype_range(dtype: np.dtype) -> Array:
    if dtype.kind == "f":
        return np.array([-np.inf, np.inf], dtype)
    return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)


def _make_edges(starts: Array) -> Edges:
    lowest = np.full(N_BINS + 1, _get_dtype_range(starts.dtype)[1])
    lowest[: len(starts)] = starts
    inner = starts[1:].astype(np.float64)
    start, end = np.clip(inner[[0, -1]], -1e300, 1e300) if len(inner) else (0.0, 0.0)
    per_unit = (N_STEPS - 2) / max(end - start, 1e-300)
    with np.errstate(over="ignore"):
        steps = np.clip((inner - start) * per_unit, 0, N_STEPS - 1)
    guesses = np.bincount(steps.astype(int) + 1, minlength=N_STEPS + 1).cumsum()
    return Edges(lowest[None], np.array([[start, per_unit]]), guesses[None].astype(np.uint8))

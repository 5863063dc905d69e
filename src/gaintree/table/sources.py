"""Finding the columns of whatever the caller passed: a frame, an array, lists or dicts."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gaintree._util.limits import MAX_COLUMNS, MAX_ROWS
from gaintree._util.typing import Array
from gaintree.errors import DataError, SettingError, suggest
from gaintree.table import sparse
from gaintree.table.arrays import convert_array, convert_cells
from gaintree.table.table import TypedColumn


@dataclass(frozen=True)
class Source:
    """The caller's table. Columns are fetched, and typed, only when they are needed."""

    n_rows: int
    n_columns: int
    names: list[str] | None
    fetch: Callable[[int], Any]
    matrix: Array | None = None  # the table itself, if it is a plain float array
    sparse: Any = None  # or if it is mostly zeros, as a matrix from `table.sparse`

    def __post_init__(self) -> None:
        if self.n_columns > MAX_COLUMNS or self.n_rows > MAX_ROWS:
            raise DataError(
                f"The table has {self.n_rows:,} rows and {self.n_columns:,} columns; the limits "
                f"are {MAX_ROWS:,} and {MAX_COLUMNS:,}."
            )
        if self.names and len(set(self.names)) < len(self.names):
            name, count = Counter(self.names).most_common(1)[0]
            raise DataError(f"{count} columns are called {name!r}. Give each its own name.")

    def fetch_named(self, name: str, parameter: str) -> Any:
        """Return the cells of the column that the argument `parameter` names."""
        names = self.names or []
        if name not in names:
            raise SettingError(f"{parameter}: X has no column {name!r}.{suggest(name, names)}")
        return self.fetch(names.index(name))


def open_source(X: Any) -> Source:
    if isinstance(X, Source):
        return X
    if isinstance(X, np.ndarray):
        return _open_array(X)
    if hasattr(X, "tocsr"):
        return _open_sparse(sparse.as_floats(X))
    if isinstance(X, Mapping):
        return _open_columns(X)
    if isinstance(X, list | tuple):
        return _open_rows(X)
    from gaintree.table.frames import as_frame, make_column_getter

    frame = as_frame(X)
    if frame is None:
        return _open_array(np.asarray(X))
    labels = list(frame.columns)
    only_numbered = labels and all(isinstance(label, int | np.integer) for label in labels)
    names = None if only_numbered else list(map(str, labels))
    fetch = make_column_getter(frame, labels)
    return Source(len(frame), len(labels), names, fetch)


def convert_column(name: str, cells: Any, *, as_category: bool = False) -> TypedColumn:
    """Convert one column: a series of any library, an array or a list."""
    if not isinstance(cells, np.ndarray | list | tuple | range):
        from gaintree.table.frames import as_series, convert_pandas, convert_series

        if typed := convert_pandas(name, cells):
            return typed
        series = as_series(cells)
        typed = None if series is None else convert_series(name, series)
        if typed:
            return typed
        cells = np.asarray(cells) if series is None else series.to_list()
    if not isinstance(cells, np.ndarray):
        return convert_cells(name, cells, as_category=as_category)
    if cells.ndim != 1:
        raise DataError(f"{name!r} should be a 1d array, one value per row, not {cells.shape}.")
    if cells.dtype == object and not np.ma.isMaskedArray(cells):
        return convert_cells(name, cells.tolist(), as_category=as_category)
    return convert_array(name, cells)


def _open_array(array: Array) -> Source:
    if array.dtype.names and array.ndim == 1:
        return _open_columns({name: array[name] for name in array.dtype.names})
    if array.ndim != 2:
        raise DataError(
            f"X must be a table of rows and columns, but it has {array.ndim} dimension(s). Reshape "
            "your data: X.reshape(-1, 1) for a single column, X.reshape(1, -1) for a single row."
        )
    masked = isinstance(array, np.ma.MaskedArray)
    array = array if masked else np.asarray(array)
    plain = not masked and array.dtype in (np.float32, np.float64)
    n_rows, n_columns = array.shape
    return Source(n_rows, n_columns, None, lambda j: array[:, j], array if plain else None)


def _open_sparse(matrix: Any) -> Source:
    if matrix.ndim != 2 or sparse.is_nearly_dense(matrix):
        return _open_array(matrix.toarray(order="C"))
    columns, (n_rows, n_columns) = sparse.to_canonical_csc(matrix), matrix.shape
    return Source(
        n_rows, n_columns, None, lambda j: sparse.get_dense_column(columns, j), None, columns
    )


def _open_columns(columns: Mapping[Any, Any]) -> Source:
    for name, cells in columns.items():
        if isinstance(cells, str) or not hasattr(cells, "__len__"):
            raise DataError(f"Column {name!r} is a single value. Pass one row as [{{...}}].")
    lengths = {name: len(cells) for name, cells in columns.items()}
    if len(set(lengths.values())) > 1:
        shortest, *_, longest = sorted(lengths, key=lengths.__getitem__)
        raise DataError(
            f"Columns differ in length: {shortest!r} has {lengths[shortest]} values and "
            f"{longest!r} has {lengths[longest]}."
        )
    n_rows = max(lengths.values(), default=0)
    return Source(n_rows, len(columns), list(map(str, columns)), list(columns.values()).__getitem__)


def _open_rows(rows: list[Any] | tuple[Any, ...]) -> Source:
    if not rows:
        raise DataError("X has no rows.")
    if all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return _open_columns({name: [row.get(name) for row in rows] for name in names})
    widths = [-1 if isinstance(r, str) or not hasattr(r, "__len__") else len(r) for r in rows]
    if min(widths) >= 0 and len(set(widths)) > 1:
        odd = next(row for row, width in enumerate(widths) if width != widths[0])
        raise DataError(f"Row {odd} has {widths[odd]} values, but row 0 has {widths[0]}.")
    return _open_array(np.array(rows, dtype=object))

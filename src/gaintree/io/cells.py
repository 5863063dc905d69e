"""The output of every reader: a file's cells in named columns, before type inference."""

import datetime as dt
import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import polars as pl

from gaintree._util.limits import FREE_CELLS, MAX_CELL_CHARACTERS, MAX_CELLS_PER_BYTE
from gaintree.errors import DataError
from gaintree.io.header import (
    count_extra_header_rows,
    find_first_data_row,
    find_header,
    is_header,
    make_column_names,
)
from gaintree.io.names import quote_text
from gaintree.io.options import ReadOptions, format_option

_NATIVE_TYPES: dict[frozenset[type], type[pl.DataType]] = {
    frozenset({bool}): pl.Boolean,
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
    frozenset({int, float}): pl.Float64,
    frozenset({dt.date}): pl.Date,
}
_FIRST_DAY, _LAST_DAY = ((day - dt.date(1970, 1, 1)).days for day in (dt.date.min, dt.date.max))


class LabelledColumn(NamedTuple):
    """Both forms of a column that has value labels."""

    codes: pl.Series
    labels: pl.Series


@dataclass(frozen=True)
class Cells:
    """A batch of rows. A column is text, unless the format stores one type for all its cells."""

    frame: pl.DataFrame
    row_numbers: pl.Series  # as a text editor or spreadsheet shows them
    separator: str | None = None
    numeric_columns: Collection[str] = ()  # text columns in which the format stored some numbers
    is_text_declared: bool = False  # the format declares its text columns as text
    has_nulls: bool = False  # the format has its own missing value, so NA is ordinary text
    has_quoted_codes: bool = False  # codes such as "US" are quoted, so a bare NA is missing
    # By column, the rows with a quoted word, such as "NA", that would otherwise mean missing.
    quoted_rows: Mapping[str, Sequence[int]] = field(default_factory=dict)
    labelled_columns: Mapping[str, LabelledColumn] = field(default_factory=dict)
    ordered_columns: Collection[str] = ()  # enums whose order the format declares meaningful
    sheet_name: str | None = None

    def filter_rows(self, row_mask: pl.Series) -> Cells:
        return replace(
            self, frame=self.frame.filter(row_mask), row_numbers=self.row_numbers.filter(row_mask)
        )


def concat_cells(batches: Sequence[Cells]) -> Cells:
    """Join batches that have the same column names. A column of conflicting types becomes text."""
    frames = [batch.frame for batch in batches]
    schemas = [frame.schema for frame in frames]
    numeric_columns = {name for batch in batches for name in batch.numeric_columns}
    for name in frames[0].columns:
        dtypes = {schema[name] for schema in schemas}
        if len(dtypes) == 1 and pl.Null not in dtypes:
            continue
        columns = [frame[name] for frame in frames]
        dtype = find_common_type({each.dtype for each in columns if not each.is_null().all()})
        if dtype == pl.String and batches[0].separator is None and pl.Float64 in dtypes:
            numeric_columns.add(name)
        frames = [frame.with_columns(cast_column(frame[name], dtype)) for frame in frames]
    quoted_rows = defaultdict[str, list[int]](list)
    for batch in batches:
        for name, numbers in batch.quoted_rows.items():
            quoted_rows[name] += numbers
    return replace(
        batches[0],
        frame=pl.concat(frames),
        row_numbers=pl.concat(batch.row_numbers for batch in batches),
        numeric_columns=numeric_columns,
        quoted_rows=quoted_rows,
        labelled_columns=batches[0].labelled_columns if len(batches) == 1 else {},
    )


def find_common_type(dtypes: Collection[pl.DataType]) -> pl.DataType:
    """Return the type that holds the values of all `dtypes`, which is text if they conflict."""
    are_numbers = all(dtype.is_numeric() for dtype in dtypes)
    are_local_times = all(
        dtype in (pl.Date, pl.Datetime) and not getattr(dtype, "time_zone", None)
        for dtype in dtypes
    )
    if not dtypes or not (len(dtypes) == 1 or are_numbers or are_local_times):
        return pl.String()
    empty_frames = [pl.DataFrame(schema={"column": dtype}) for dtype in dtypes]
    return pl.concat(empty_frames, how="vertical_relaxed").dtypes[0]


def cast_column(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    if column.is_null().all():
        return pl.Series(column.name, dtype=dtype).extend_constant(None, len(column))
    return cast_to_string(column) if dtype == pl.String else column.cast(dtype)


def make_row_numbers(start: int, count: int) -> pl.Series:
    return pl.int_range(start, start + count, eager=True)


def extract_header(
    rows: Sequence[Sequence[str]],
    row_numbers: Sequence[int],
    required_columns: Collection[str],
    options: ReadOptions,
) -> tuple[list[str], int]:
    """Return the column names and the index of the first data row."""
    nonblank_indices = [index for index, row in enumerate(rows) if "".join(row).strip()]
    if not nonblank_indices:
        raise DataError("The file is empty.")
    if options.header_row == 0:
        return make_column_names([""] * len(rows[nonblank_indices[0]])), nonblank_indices[0]
    if options.header_row is None:
        index = nonblank_indices[0] + find_header(rows[nonblank_indices[0] :], required_columns)
        if not is_header(rows[index:], row_numbers[index], required_columns):
            return make_column_names([""] * len(rows[index])), find_first_data_row(rows, index)
        n_extra_rows = count_extra_header_rows(
            rows[index:], row_numbers[index:], options.missing_values
        )
        return make_column_names(rows[index]), index + 1 + n_extra_rows
    if options.header_row in (row_numbers[index] for index in nonblank_indices):
        index = row_numbers.index(options.header_row)
    else:
        raise DataError(
            f"{format_option('header_row')}: row {options.header_row} of the file is empty."
        )
    return make_column_names(rows[index]), index + 1


def make_cells(columns: Mapping[str, Sequence[Any]], row_numbers: pl.Series) -> Cells:
    """Build cells from Python values, with None for missing. Mixed-type columns become text."""
    series, numeric_columns = [], set()
    for name, values in columns.items():
        value_types = frozenset(map(type, values)) - {type(None)}
        dtype = _NATIVE_TYPES.get(value_types)
        if int in value_types and _has_integer_overflow(values, dtype):
            dtype = None
        if dtype is None and value_types != {str}:
            values = [None if value is None else format_cell(value) for value in values]
            numeric_columns |= {name} if float in value_types else set()
        series.append(pl.Series(name, values, dtype or pl.String))
    return Cells(pl.DataFrame(series), row_numbers, numeric_columns=numeric_columns)


def _has_integer_overflow(values: Sequence[Any], dtype: type[pl.DataType] | None) -> bool:
    if dtype is pl.Int64:  # a fast path, without a loop in Python
        integers = list(filter(None, values))
    else:
        integers = [value for value in values if type(value) is int]
    return bool(integers) and not -(2**63) <= min(integers) <= max(integers) < 2**63


def format_cell(value: object) -> str:
    """Format a stored value as it would appear in a text file."""
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False)
    return str(value)


def cast_to_string(column: pl.Series) -> pl.Series:
    """Convert a column of any type to text."""
    if column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Binary):
        return pl.Series(
            column.name, [None if v is None else str(v) for v in column.to_list()], pl.String
        )
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


def check_years(frame: pl.DataFrame) -> None:
    """Raise on dates that Polars cannot format, such as a database's "infinity"."""
    for column in frame:
        if column.dtype in (pl.Date, pl.Datetime):
            days = column.cast(pl.Date).to_physical()
            if not days.is_between(_FIRST_DAY, _LAST_DAY).all():
                raise DataError(
                    f"Column {quote_text(column.name)} has a date outside the years 1 to 9999, "
                    f"which this format cannot hold. Write to .parquet, or make such dates missing."
                )


def check_cell_sizes(cells: Cells) -> None:
    for column in cells.frame.select(pl.col(pl.String)):
        if cast(int, column.str.len_bytes().max() or 0) > MAX_CELL_CHARACTERS:
            long_indices = (column.str.len_chars() > MAX_CELL_CHARACTERS).arg_true()
            if len(long_indices):
                raise make_long_cell_error(
                    f"Row {cells.row_numbers[long_indices[0]]}, column {quote_text(column.name)},"
                )


def make_long_cell_error(location: str) -> DataError:
    return DataError(
        f"{location} has a cell that is too long: the limit is {MAX_CELL_CHARACTERS:,} characters. "
        "Shorten it, or look there for a quote that is never closed."
    )


def check_cell_count(
    n_rows: int, n_columns: int, n_bytes: int, max_cells_per_byte: int = MAX_CELLS_PER_BYTE
) -> None:
    """Raise if a small file describes a very large table, before that table is allocated."""
    if n_rows * n_columns > max(FREE_CELLS, max_cells_per_byte * n_bytes):
        raise DataError(
            f"A file of {n_bytes:,} bytes describes {n_rows:,} rows of {n_columns:,} columns; the "
            f"limit is {max_cells_per_byte:,} cells per byte. Delete any stray cells far from the "
            "table, or save it as CSV."
        )

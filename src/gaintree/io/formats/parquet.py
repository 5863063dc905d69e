"""Read Parquet in batches of rows."""

import io
import json
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from gaintree._util.limits import MAX_PARQUET_CELLS_PER_BYTE, MAX_STREAMED_CELLS_PER_BYTE
from gaintree.errors import DataError
from gaintree.io.cells import Cells, check_cell_count, make_row_numbers
from gaintree.io.header import make_column_names
from gaintree.io.options import ReadOptions
from gaintree.io.source import Source, check_expansion

BATCH_CELLS = 4_000_000
_INT96 = 3  # the physical type of Spark's timestamps
_MONTHS_PER_PERIOD = {"M": 1, "Q-DEC": 3, "Y-DEC": 12, "A-DEC": 12}


def read_cells(
    source: Source, options: ReadOptions, required_columns: Collection[str]
) -> Iterator[Cells]:
    path_or_bytes = source.path.resolve() if source.path else source.text.buffer.read()
    n_bytes = (
        len(path_or_bytes) if isinstance(path_or_bytes, bytes) else path_or_bytes.stat().st_size
    )
    try:
        scan = pl.scan_parquet(path_or_bytes, glob=False, hive_partitioning=False)
        schema = scan.collect_schema()
        footer = _read_footer(path_or_bytes)
        # The fields FileMetaData.schema, SchemaElement.type and SchemaElement.name.
        int96_names = {field[4].decode() for field in footer[2] if field.get(1) == _INT96}
        if int96_names := {name for name in int96_names if schema.get(name) == pl.Datetime("ns")}:
            # In nanoseconds, Polars clips the years before 1677 and after 2262.
            schema = pl.Schema(dict(schema) | dict.fromkeys(int96_names, pl.Datetime("us")))
            scan = pl.scan_parquet(
                path_or_bytes, glob=False, hive_partitioning=False, schema=schema
            )
        names = make_column_names(schema.names())
        n_rows = footer[3]  # FileMetaData.num_rows
        is_streamed = source.purpose == "predict"
        max_cells_per_byte = (
            MAX_STREAMED_CELLS_PER_BYTE if is_streamed else MAX_PARQUET_CELLS_PER_BYTE
        )
        check_cell_count(n_rows, len(names), n_bytes, max_cells_per_byte)
        n_values, n_uncompressed = _measure_pages(footer)
        check_cell_count(n_values, 1, n_bytes, max_cells_per_byte)  # a list's items count as well
        check_expansion(n_bytes, n_uncompressed)
        n_repeated = 0
        batch_rows = BATCH_CELLS // max(len(names), 1)
        for start in range(0, max(n_rows, 1), batch_rows):
            frame = scan.slice(start, batch_rows).collect()
            frame.columns = names
            if extensions := [each for each in frame if isinstance(each.dtype, pl.Extension)]:
                frame = frame.with_columns(map(_convert_extension, extensions))
            n_repeated += _count_long_text_bytes(frame)
            check_expansion(n_bytes, n_repeated)
            yield Cells(
                frame,
                make_row_numbers(start + 1, len(frame)),
                is_text_declared=True,
                has_nulls=True,
            )
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        OSError,
        LookupError,
        UnicodeError,
    ) as error:
        reason = str(error).partition("\n")[0]
        raise DataError(f"This is not a Parquet file, or it is damaged ({reason}).") from None


def _convert_extension(column: pl.Series) -> pl.Series:
    """Convert pandas' calendar periods to their first days, and other types to their storage."""
    dtype = column.dtype
    assert isinstance(dtype, pl.Extension)
    storage = column.ext.storage()
    is_period = dtype.ext_name() == "pandas.period"
    frequency = json.loads(dtype.ext_metadata() or "{}").get("freq") if is_period else None
    if frequency == "D":
        return storage.cast(pl.Date)
    if frequency not in _MONTHS_PER_PERIOD:
        return storage
    months = pl.lit(storage) * _MONTHS_PER_PERIOD[frequency]  # since January 1970
    return (
        pl.select(pl.date(1970 + months // 12, months % 12 + 1, 1)).to_series().alias(column.name)
    )


def _count_long_text_bytes(frame: pl.DataFrame) -> int:
    """Count the bytes of long strings. Polars shares repeats, but transformations copy them."""
    sizes = (
        each.cast(pl.Binary).bin.size() for each in frame if each.dtype in (pl.String, pl.Binary)
    )
    return sum(int((each.filter(each > 100).cast(pl.Int64) - 100).sum()) for each in sizes)


def _read_footer(source: Path | bytes) -> dict[int, Any]:
    """Parse the footer, for the physical types and the sizes, which Polars does not expose."""
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        length = int.from_bytes(file.read(4), "little")
        file.seek(-8 - length, os.SEEK_END)
        return _ThriftReader(file.read(length)).read_struct()


def _measure_pages(footer: dict[int, Any]) -> tuple[int, int]:
    """Return the value count and the uncompressed size."""
    # The fields FileMetaData.row_groups, RowGroup.columns and ColumnChunk.meta_data.
    chunks = [chunk[3] for group in footer[4] for chunk in group[1]]
    return sum(chunk[5] for chunk in chunks), sum(chunk[6] for chunk in chunks)


class _ThriftReader:
    """A reader of Thrift's compact protocol. Structs become dicts, and strings bytes."""

    def __init__(self, data: bytes) -> None:
        self._data, self._offset = data, 0

    def read_struct(self) -> dict[int, Any]:
        fields, field_id = {}, 0
        while header := self._read_byte():
            id_delta, type_code = divmod(header, 16)
            field_id = field_id + id_delta if id_delta else self._read_varint() // 2
            fields[field_id] = (
                type_code == 1 if type_code in (1, 2) else self._read_value(type_code)
            )
        return fields

    def _read_value(self, type_code: int) -> Any:
        if type_code in (4, 5, 6):  # integers, in zigzag encoding
            return self._read_varint() // 2
        if type_code == 12:
            return self.read_struct()
        if type_code in (9, 10):  # a list or a set
            length, type_code = divmod(self._read_byte(), 16)
            return [
                self._read_value(type_code)
                for _ in range(self._read_varint() if length == 15 else length)
            ]
        if type_code in (1, 2, 3):
            return self._read_byte()
        length = 8 if type_code == 7 else self._read_varint()  # a double, or text
        self._offset += length
        return self._data[self._offset - length : self._offset]

    def _read_varint(self) -> int:
        value = shift = 0
        while (byte := self._read_byte()) >= 128 and shift < 64:
            value, shift = value | (byte - 128) << shift, shift + 7
        return value | byte << shift

    def _read_byte(self) -> int:
        self._offset += 1
        return self._data[self._offset - 1]

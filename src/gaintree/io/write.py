"""Write a table in batches, atomically."""

import datetime as dt
import errno
import gzip
import io
import math
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from gaintree._util.atomic import write_atomically
from gaintree.errors import DataError, SettingError
from gaintree.io.cells import cast_to_string, check_years
from gaintree.io.formulas import escape_formulas
from gaintree.io.names import quote_text
from gaintree.io.source import FilePath

type WriteFunction = Callable[[pl.DataFrame], object]

MAX_SHEET_ROWS, MAX_SHEET_COLUMNS, MAX_SHEET_CHARACTERS = 2**20, 2**14, 2**15 - 1
_SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}


@dataclass(frozen=True)
class Writer:
    write: WriteFunction  # appends a frame; every frame has the same column names
    keeps_types: bool  # whether the format distinguishes the number 5 from the text "5"


@contextmanager
def open_writer(path: FilePath | None) -> Iterator[Writer]:
    """Write to the format that the extension names, or as CSV to stdout for None or "-"."""
    if path is None or str(path) == "-":
        yield Writer(_make_delimited_writer(_write_stdout, ","), keeps_types=False)
        return
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in _SEPARATORS:
        opener = partial(gzip.open, compresslevel=6) if name.endswith(".gz") else open
        with write_atomically(path) as temporary_path, opener(temporary_path, "wb") as file:
            yield Writer(_make_delimited_writer(file.write, _SEPARATORS[suffix]), keeps_types=False)
        return
    suffix = Path(name).suffix
    if suffix not in _TYPED_FORMATS:
        raise SettingError(
            f"Cannot write a {suffix!r} file. End its name with .csv, .tsv, .csv.gz, .xlsx, "
            ".parquet or .jsonl."
        )
    with write_atomically(path) as temporary_path, _TYPED_FORMATS[suffix](temporary_path) as write:
        yield Writer(write, keeps_types=True)


def format_json_lines(frame: pl.DataFrame) -> str:
    check_years(frame)
    columns = [cast_to_string(column) if column.dtype == pl.Binary else column for column in frame]
    return pl.DataFrame(columns).write_ndjson()


def _write_stdout(data: bytes) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def _make_delimited_writer(write_bytes: Callable[[bytes], object], separator: str) -> WriteFunction:
    has_header = False

    def write_frame(frame: pl.DataFrame) -> None:
        nonlocal has_header
        check_years(frame)
        parts = [] if has_header else [pl.DataFrame([frame.columns], orient="row")]
        has_header = True
        for part in [*parts, frame]:
            escaped = pl.DataFrame([escape_formulas(column) for column in part])
            write_bytes(escaped.write_csv(separator=separator, include_header=False).encode())

    return write_frame


@contextmanager
def _open_json_lines(path: Path) -> Iterator[WriteFunction]:
    with path.open("wb") as file:
        yield lambda frame: file.write(format_json_lines(frame).encode())


@contextmanager
def _open_parquet(path: Path) -> Iterator[WriteFunction]:
    """Spool the batches to disk, because a later batch may promote an integer column to float."""
    with TemporaryDirectory() as directory:
        batch_paths: list[Path] = []
        empty_frames: list[pl.DataFrame] = []

        def write_frame(frame: pl.DataFrame) -> None:
            batch_paths.append(Path(directory, f"{len(batch_paths)}.arrow"))
            batch_paths[-1].write_bytes(frame.write_ipc(None, compression="lz4").getbuffer())
            empty_frames.append(frame.clear())

        yield write_frame
        schema = pl.concat(empty_frames, how="vertical_relaxed").schema
        promoted_types = {
            c.name: schema[c.name] for s in empty_frames for c in s if c.dtype != schema[c.name]
        }
        scans = [
            pl.scan_ipc(batch_path, glob=False).cast(pl.Schema(promoted_types))
            for batch_path in batch_paths
        ]
        try:
            with path.open("wb") as file:
                pl.concat(scans).sink_parquet(file)
        except pl.exceptions.ComputeError as error:  # which is how Polars reports a full disk
            raise OSError(errno.EIO, str(error).rpartition("IO error: ")[2]) from None


@contextmanager
def _open_excel(path: Path) -> Iterator[WriteFunction]:
    """Use XlsxWriter, since `write_excel` leaves the sheet empty if names differ only in case."""
    import xlsxwriter

    archive_buffer = io.BytesIO()  # a zip file that fails on disk raises again when collected
    with TemporaryDirectory() as directory:
        book = xlsxwriter.Workbook(archive_buffer, {"constant_memory": True, "tmpdir": directory})
        book.use_zip64()
        styles = {
            "header": book.add_format({"bold": True}),
            dt.date: book.add_format({"num_format": "yyyy-mm-dd"}),
            dt.datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }
        try:
            yield partial(_append_to_sheet, book.add_worksheet(), styles)
        finally:
            try:
                book.close()
            except xlsxwriter.exceptions.FileCreateError as error:
                traceback.clear_frames(error.args[0].__traceback__)  # closes its archive now
                raise error.args[0] from None  # the OSError that it wraps
    path.write_bytes(archive_buffer.getbuffer())


def _append_to_sheet(sheet: Any, styles: dict[object, Any], frame: pl.DataFrame) -> None:
    first_row = (sheet.dim_rowmax or 0) + 1
    if first_row + len(frame) > MAX_SHEET_ROWS or frame.width > MAX_SHEET_COLUMNS:
        raise DataError(
            f"An Excel sheet holds at most {MAX_SHEET_ROWS:,} rows and {MAX_SHEET_COLUMNS:,} "
            "columns. Write to .csv or .parquet."
        )
    check_years(frame)
    if sheet.dim_rowmax is None:
        sheet.freeze_panes(1, 0)
        for j, (name, dtype) in enumerate(frame.schema.items()):
            # A date in too narrow a column shows as #####.
            sheet.set_column(j, j, max(min(len(name), 40) + 2, 19 if dtype == pl.Datetime else 11))
            write_text_cell(sheet, 0, j, name, styles["header"])
    for i, row in enumerate(
        pl.DataFrame(list(map(_convert_for_sheet, frame))).iter_rows(), first_row
    ):
        for j, value in enumerate(row):
            if _is_excel_value(value):
                sheet.write(i, j, value, styles.get(type(value)))
            elif value is not None:
                write_text_cell(sheet, i, j, str(value))


def _convert_for_sheet(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if dtype.is_float():
        return column.fill_nan(None)
    is_naive = isinstance(dtype, pl.Datetime) and dtype.time_zone is None  # Excel has no time zones
    is_native = is_naive or dtype.is_numeric() or dtype in (pl.Boolean, pl.Date)
    return column if is_native else cast_to_string(column)


def _is_excel_value(value: object) -> bool:
    """Return whether Excel can store `value`. It has 15 digits, no infinity and no early dates."""
    if isinstance(value, dt.date):
        return value.year > 1900
    if isinstance(value, Decimal):
        return Decimal(f"{float(value):.15g}") == value
    if isinstance(value, int):
        return abs(value) < 10**15
    return isinstance(value, float) and math.isfinite(value)


def write_text_cell(sheet: Any, row: int, column: int, text: str, style: Any = None) -> None:
    """Write `text` to an XlsxWriter sheet as text, whatever it looks like."""
    if len(text) > MAX_SHEET_CHARACTERS:
        raise DataError(
            f"The cell {quote_text(text)} has more than the {MAX_SHEET_CHARACTERS:,} characters "
            "that Excel allows. Write to .csv or .parquet."
        )
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter treats such text as its own markup, and would not escape it.
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(row, column, text, style)


_TYPED_FORMATS = {
    ".xlsx": _open_excel,
    ".parquet": _open_parquet,
    ".pq": _open_parquet,
    ".jsonl": _open_json_lines,
    ".ndjson": _open_json_lines,
}

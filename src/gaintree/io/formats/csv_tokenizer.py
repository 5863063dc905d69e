"""Split delimited text into cells, and detect its separator.

Polars is fast but lenient: it pads short rows, for example. So it parses only regular text, and its
result is validated. The standard library's `csv` parses the rest.
"""

import csv
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import polars as pl

from gaintree._util.limits import MAX_CELL_CHARACTERS, MAX_COLUMNS, MAX_HEADER_ROW
from gaintree.errors import DataError
from gaintree.io.cells import make_long_cell_error
from gaintree.io.header import check_width, count_required_names, find_header

SEPARATORS = "\t;|,"  # ties go to the first, which is the least likely within a cell
_SAMPLE_CHARACTERS = 2**20
_CELL_START = r"(?<![^,;|\t\n]) ?"
_SINGLE_QUOTED = re.compile(rf"{_CELL_START}'((?:[^'\\\n]|\\.|'')*+)'(?=[,;|\t\n])")


class CsvRecord(NamedTuple):
    cells: list[str]
    line: int  # where it begins; a quoted cell can span lines
    end: int  # the offset in the text at which the next record begins


class _LineIterator:
    """An iterator over the lines of a text that exposes its offset."""

    def __init__(self, text: str) -> None:
        self._text, self.end, self.is_exhausted = text, 0, False

    def __iter__(self) -> Iterator[str]:
        while end := self._text.find("\n", self.end) + 1:
            start, self.end = self.end, end
            yield self._text[start:end]
        self.is_exhausted = True  # a record returned after this has an unclosed quote


def split_records(text: str, separator: str, line: int = 1) -> Iterator[CsvRecord]:
    """Yield the records of `text`, stopping before one whose quote is not closed."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    lines = _LineIterator(text)
    source = map(_normalize_spaces, lines) if separator == " " else lines
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
    start, n_read = 0, 0
    try:
        for cells in reader:
            if lines.is_exhausted:
                return
            if reader.line_num > n_read + 1:
                _check_quotes(text[start : lines.end], separator, line + n_read)
            yield CsvRecord(cells, line + n_read, lines.end)
            start, n_read = lines.end, reader.line_num
    except csv.Error:
        raise make_long_cell_error(f"Row {line + n_read}") from None


def read_first_records(text: str, separator: str) -> list[CsvRecord]:
    """Return enough records to contain the header and show the width of the rows below it."""
    records, n_cells = [], 0
    for record in islice(split_records(text, separator), 2 * MAX_HEADER_ROW):
        check_width(len(record.cells))
        records.append(record)
        n_cells += len(record.cells)
        if n_cells > 3 * MAX_COLUMNS:
            break
    return records


def detect_separator(text: str, required_columns: Collection[str]) -> str:
    """Return the separator that yields the required columns and the most consistent row width."""
    sample = _take_sample(text)
    if not text.strip(SEPARATORS + " \n"):
        raise DataError("The file is empty.")
    if "," in sample.partition("\n")[0] and not any(
        separator in sample for separator in SEPARATORS[:-1]
    ):
        return ","
    scores = {
        separator: _score_separator(sample, separator, required_columns) for separator in SEPARATORS
    }
    best_separator = max(scores, key=scores.__getitem__)
    n_named, splits_header, _ = scores[best_separator]
    is_aligned = best_separator == "\t" and _matches_majority(r"[^\t\n]*[0-9]  +[-+.0-9]", sample)
    return (
        " "
        if (is_aligned or not splits_header)
        and _is_space_separated(sample, required_columns, n_named)
        else best_separator
    )


def _is_space_separated(
    sample: str, required_columns: Collection[str], n_named_baseline: int
) -> bool:
    """Return whether spaces separate the cells, rather than occurring in cells such as Jo Smith."""
    n_named, splits_header, agreement = _score_separator(sample, " ", required_columns)
    if n_named != n_named_baseline:
        return n_named > n_named_baseline and agreement > 0.5
    has_space_runs = _matches_majority(r".*\S  +\S", sample)
    return splits_header and (
        has_space_runs or (agreement == 1 and _matches_majority(r"(.* )?[-+.0-9]+\s", sample))
    )


def _matches_majority(pattern: str, sample: str) -> bool:
    lines = sample.split("\n", 100)[:-1]
    return sum(bool(re.match(pattern, line + "\n")) for line in lines) > len(lines) / 2


def _take_sample(text: str) -> str:
    return text[: text.find("\n", _SAMPLE_CHARACTERS) + 1 or None]


def make_unclosed_quote_error(line: int) -> DataError:
    return DataError(
        f'Row {line} opens a quote (") that its cell never closes. Close it, and write a quote '
        'within a quoted cell twice ("").'
    )


def _score_separator(
    sample: str, separator: str, required_columns: Collection[str]
) -> tuple[int, bool, float]:
    """Return the required names found, whether the header is split, and the row width agreement."""
    try:
        rows = [record.cells for record in read_first_records(sample, separator) if record.cells]
    except DataError:
        # If this is the right separator, reading will raise the same error.
        return 0, separator in sample.partition("\n")[0], 0
    if not rows:
        return -1, False, 0
    header_index = find_header(rows, required_columns)
    header = rows[header_index]
    agreement = sum(len(row) == len(header) for row in rows[header_index:]) / len(rows)
    return count_required_names(header, required_columns), len(header) > 1, agreement


def _check_quotes(record: str, separator: str, line: int) -> None:
    """Raise if two stray quotes have joined the rows between them into one cell."""
    lines = (text.rstrip(" ") + "\n" for text in record.split("\n"))
    try:
        next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        raise make_unclosed_quote_error(line) from None


def split_regular_lines(
    data: bytes, separator: str, types: Mapping[str, type[pl.DataType]], skip_lines: int = 0
) -> pl.DataFrame | None:
    """Parse UTF-8 `data` with one row per line, or return None if it may be irregular."""
    start = 0
    for _ in range(skip_lines):
        start = data.find(b"\n", start) + 1 or len(data)
    has_quotes = data.find(b'"', start) >= 0
    if separator == " " or not _has_regular_lines(data, start):
        return None
    if data.endswith(separator.encode()):  # Polars would overlook one cell too many there
        return None
    try:
        if has_quotes and not _has_regular_quotes(data[start:], separator):
            return None
        frame = pl.read_csv(
            data, skip_lines=skip_lines, has_header=False, separator=separator, schema=dict(types)
        )
    except pl.exceptions.PolarsError, OSError:
        return None
    if frame.to_series(frame.width - 1).has_nulls():  # as a short row would leave it
        n_separators = data.count(separator.encode(), start)
        for column in frame.select(pl.col(pl.String)) if has_quotes else ():
            n_separators -= int(column.str.count_matches(separator, literal=True).sum())
        if n_separators != (frame.width - 1) * len(frame):
            return None
    return frame.with_columns(pl.col(pl.Float64).fill_nan(None))


def _has_regular_lines(data: bytes, start: int) -> bool:
    if start == len(data) or (not start and data.startswith(b"\xef\xbb\xbf")):
        return False
    if b"\r" in data and re.search(rb"\r(?!\n)", data):
        return False
    # A line long enough for a cell past the limit covers one of these windows.
    window = MAX_CELL_CHARACTERS // 2
    starts = range(start, len(data) - window, window)
    return all(data.find(b"\n", offset, offset + window) >= 0 for offset in starts)


def _has_regular_quotes(data: bytes, separator: str) -> bool:
    """Return whether every quote encloses a complete cell on one line."""
    escaped_separator = rf"\x{ord(separator):02x}"
    cell = rf'(?:"(?:[^"\n]|"")*"|[^"{escaped_separator}\n]*)'
    text = pl.Series([data]).cast(pl.String)
    return bool(text.str.contains(rf"\A(?:{cell}(?:{escaped_separator}|\r?\n))*{cell}\z")[0])


def uses_single_quotes(text: str) -> bool:
    """Return whether cells have Weka's quotes: each that starts with ' also ends with it."""
    sample = _take_sample(text)
    if "'" not in sample:
        return False
    rest, n_quoted = _SINGLE_QUOTED.subn("x", sample)
    return n_quoted > 0 and not re.search(f"""{_CELL_START}['"]""", rest)


def convert_single_quotes(text: str) -> str:
    def requote_cell(cell: re.Match[str]) -> str:
        content = re.sub(r"""\\(['"%\\])|'(')""", r"\1\2", cell[1])
        return '"' + content.replace('"', '""') + '"'

    return _SINGLE_QUOTED.sub(requote_cell, text)


def _normalize_spaces(line: str) -> str:
    """Replace unquoted tabs with spaces and strip the line, for space-separated text."""
    if "\t" in line:
        line = re.sub(r'("[^"]*")|\t', lambda match: match[1] or " ", line)
    return line.strip(" \n") + "\n"

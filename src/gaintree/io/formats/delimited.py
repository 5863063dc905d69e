"""Read CSV and TSV. Polars parses the regular blocks, and `csv` the others."""

import codecs
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import polars as pl

from gaintree._util.limits import MAX_ROW_CHARACTERS
from gaintree._util.text import format_count
from gaintree.errors import DataError, warn_user
from gaintree.io.cells import Cells, extract_header, make_row_numbers
from gaintree.io.formats.csv_tokenizer import (
    CsvRecord,
    convert_single_quotes,
    detect_separator,
    make_unclosed_quote_error,
    read_first_records,
    split_records,
    split_regular_lines,
    uses_single_quotes,
)
from gaintree.io.formulas import unescape_formulas
from gaintree.io.header import make_column_names, make_default_name
from gaintree.io.inference.numbers import is_plain_decimal_column
from gaintree.io.options import ReadOptions, format_option
from gaintree.io.row_filters import find_footnote_start
from gaintree.io.source import Source, iter_text_blocks, make_long_row_error


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    widths: Collection[int]  # the lengths that a row may have, given its empty trailing cells
    decimal_columns: list[str]  # the columns that begin with plain numbers such as 2.75
    has_quoted_codes: bool

    def make_cells(self, frame: pl.DataFrame, row_numbers: pl.Series) -> Cells:
        frame = frame.with_columns(map(unescape_formulas, frame.select(pl.col(pl.String))))
        return Cells(frame, row_numbers, self.separator, has_quoted_codes=self.has_quoted_codes)


def read_cells(
    source: Source, options: ReadOptions, required_columns: Collection[str]
) -> Iterator[Cells]:
    blocks = iter_text_blocks(source.text)
    text = next(blocks, "")
    separator = options.separator or ("\t" if source.format == "tsv" else None)
    # Excel writes this hint on the first line.
    if hint := re.match(r'"?sep=([^"\n\x80-\U0010ffff])"?[,;\t]*\n', text):
        separator = separator or hint[1]
        text = text[hint.end() - 1 :]
    is_requoted = uses_single_quotes(text)
    if is_requoted:
        text = convert_single_quotes(text)
        blocks = map(convert_single_quotes, blocks)
    separator = separator or detect_separator(text, required_columns)
    layout, start = _find_layout(text, separator, options, required_columns)

    line, remainder = 1 + text.count("\n", 0, start), ""
    is_utf8 = codecs.lookup(source.text.encoding).name in ("utf-8", "utf-8-sig")
    path = source.path if source.purpose == "fit" and is_utf8 and not is_requoted else None
    if path and (file_cells := _split_file(path, layout, options, line)):
        yield file_cells
        return
    for block in chain([text[start:]], blocks):
        text = remainder + block
        cells, n_lines, remainder = _split_block(text, layout, line)
        if '"' in text and '"NA"' in text:
            cells = replace(cells, quoted_rows=_find_quoted_na(text, layout, line))
        line += n_lines
        if len(remainder) > MAX_ROW_CHARACTERS:
            raise make_long_row_error()
        yield cells
    if remainder:
        raise make_unclosed_quote_error(line)


def _find_layout(
    text: str, separator: str, options: ReadOptions, required_columns: Collection[str]
) -> tuple[Layout, int]:
    """Return the column layout, and the offset in `text` of the first data row."""
    records = read_first_records(text, separator)
    if not records and text:
        raise make_unclosed_quote_error(1)
    rows = [record.cells for record in records]
    if records and re.search(
        r"'\s*[=+\-@]", text[: records[-1].end]
    ):  # the header may have escaped names
        rows = [unescape_formulas(pl.Series(row, dtype=pl.String)).to_list() for row in rows]
    line_numbers = [record.line for record in records]
    names, data_start = extract_header(rows, line_numbers, required_columns, options)
    data_rows = rows[data_start:]
    if data_start and _has_row_names(data_rows, len(names)):
        names = make_column_names(["", *rows[data_start - 1]])
        warn_user(
            f"Every row has one cell more than the header, so the first cells were read as row "
            f"names, in {names[0]!r}. If a cell holds {separator!r} instead, quote it."
        )
    width_counts = Counter(len(row) for row in data_rows if "".join(row).strip())
    named_positions = (j + 1 for j, name in enumerate(names) if name != make_default_name(j))
    n_named = max(named_positions, default=len(names))
    widths = set(range(n_named, len(names) + 1))
    widths.update(width for width, _ in width_counts.most_common(1) if width > n_named)
    columns = zip(*(row for row in data_rows if len(row) == len(names)), strict=True)
    decimal_columns = [
        name for name, cells in zip(names, columns, strict=False) if is_plain_decimal_column(cells)
    ]
    start = records[data_start - 1].end if data_start else 0
    has_quoted_codes = bool(re.search('"[A-Z]{2,5}"', text[start : records[-1].end]))
    return Layout(separator, names, widths, decimal_columns, has_quoted_codes), start


def _has_row_names(rows: list[list[str]], n_names: int) -> bool:
    """Return whether each row starts with a unique name that has no header, as R writes it."""
    rows = [row for row in rows if "".join(row).strip()]
    if len(rows) < 2 or any(len(row) != n_names + 1 for row in rows):
        return False
    is_last_column_filled = 2 * sum(bool(row[-1].strip()) for row in rows) > len(rows)
    return is_last_column_filled and len({row[0] for row in rows}) == len(rows)


def _split_file(path: Path, layout: Layout, options: ReadOptions, line: int) -> Cells | None:
    """Parse a regular file and its decimals in one Polars call, which is twice as fast."""
    data = path.read_bytes()
    if data.endswith((b"\n\n", b"\n\r\n")):
        data = data.rstrip(b"\r\n")
    types: dict[str, type[pl.DataType]] = dict.fromkeys(layout.names, pl.String)
    if options.decimal != "," and not options.categorical:
        types |= dict.fromkeys(layout.decimal_columns, pl.Float64)
    if b'"' in data and b'"NA"' in data:
        return None  # only block parsing distinguishes it from a bare NA
    frame = split_regular_lines(data, layout.separator, types, skip_lines=line - 1)
    return None if frame is None else layout.make_cells(frame, make_row_numbers(line, len(frame)))


def _split_block(text: str, layout: Layout, line: int) -> tuple[Cells, int, str]:
    """Return the cells, the number of lines consumed, and any text after an unclosed quote."""
    frame = split_regular_lines(
        text.encode(), layout.separator, dict.fromkeys(layout.names, pl.String)
    )
    if frame is None:
        return _split_irregular_block(text, layout, line)
    return layout.make_cells(frame, make_row_numbers(line, len(frame))), len(frame), ""


def _split_irregular_block(text: str, layout: Layout, line: int) -> tuple[Cells, int, str]:
    records = list(split_records(text, layout.separator, line))
    width = len(layout.names)
    footnote_start = find_footnote_start([record.cells for record in records], width)
    rows, lines, ragged_records = [], [], []
    for index, record in enumerate(records):
        row = record.cells
        if len(row) != width:
            if not "".join(row).strip():
                continue
            is_valid_width = len(row) in layout.widths and not "".join(row[width:]).strip()
            if not is_valid_width and index < footnote_start:
                ragged_records.append(record)
            row = row[:width] + [""] * (width - len(row))
        rows.append(row)
        lines.append(record.line)
    if ragged_records:
        raise _make_ragged_row_error(ragged_records, layout)
    end = records[-1].end if records else 0
    frame = pl.DataFrame(rows, dict.fromkeys(layout.names, pl.String), orient="row")
    cells = layout.make_cells(
        frame.select(pl.all().replace("", None)), pl.Series(lines, dtype=pl.Int64)
    )
    return cells, text.count("\n", 0, end), text[end:]


def _find_quoted_na(text: str, layout: Layout, line: int) -> dict[str, list[int]]:
    """Find the rows with a quoted NA, by parsing again with a sentinel in its place."""
    cells = _split_block(text.replace('"NA"', '"\x01"'), layout, line)[0]
    return {
        column.name: cells.row_numbers.filter(column == "\x01").to_list() for column in cells.frame
    }


def _make_ragged_row_error(records: list[CsvRecord], layout: Layout) -> DataError:
    record, *others = records
    lines = ", ".join(str(other.line) for other in others[:10]) + (", ..." if others[10:] else "")
    other_rows_text = f" Other rows that do not fit: {lines}." if others else ""
    n_cells = len(record.cells)
    width = len(layout.names)
    hint = f"Quote any cell that holds {layout.separator!r}" if n_cells > width else "Complete it"
    return DataError(
        f"Row {record.line} has {format_count(n_cells, 'cell')}, but the header has "
        f"{width:,} columns. {hint}, or delete the row. If the file is laid out otherwise, pass "
        f"{format_option('separator')} or {format_option('header_row')}.{other_rows_text}"
    )

"""Remove the non-data rows of a spreadsheet: blanks, repeated headers, footnotes and totals."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from gaintree.errors import warn_user
from gaintree.io.cells import Cells, cast_to_string
from gaintree.io.header import make_default_name
from gaintree.io.names import quote_text

_MAX_FOOTNOTE_ROWS = 50  # rows, blank ones included
_MIN_COLUMNS = 3  # in a narrower table, a row with one cell may be data
_PROSE = re.compile(r"[^\W\d]{2}:|[^\W\d]{2} | [^\W\d]{2}")
_TOTAL = re.compile(r"(?i)(grand )?totals?:?")
_TOTAL_OR_CATEGORY = re.compile(r"(?i)(sum|average|mean):?")


def drop_non_data_rows(cells: Cells) -> Cells:
    return _drop_footnotes(_drop_repeated_headers(_drop_blank_rows(cells)))


def drop_totals_row(cells: Cells) -> Cells:
    """Drop a final row of totals, which would otherwise be learned as an extreme sample."""
    if len(cells.row_numbers) < 3:
        return cells
    last_row = _get_last_rows(cells, 1)[0]
    index, label = next(((j, cell) for j, cell in enumerate(last_row) if cell), (0, ""))
    if not (_TOTAL.fullmatch(label) or (_TOTAL_OR_CATEGORY.fullmatch(label) and "" in last_row)):
        return cells
    if (cast_to_string(cells.frame.to_series(index)).str.strip_chars() == label).sum() > 1:
        return cells
    warn_user(
        f"Row {cells.row_numbers[-1]}, the last, begins with {quote_text(label)}, so it was left "
        f"out."
    )
    return cells.filter_rows(cells.row_numbers < cells.row_numbers[-1])


def drop_empty_columns(cells: Cells) -> Cells:
    """Drop the columns that have neither a name nor a value."""
    columns = [
        column
        for index, column in enumerate(cells.frame)
        if column.name != make_default_name(index) or not _is_blank(column).all()
    ]
    return replace(cells, frame=pl.DataFrame(columns))


def find_footnote_start(rows: Sequence[Sequence[str]], width: int) -> int:
    """Return the index where footnotes begin: single text cells that follow a blank row."""
    start = len(rows)
    for index in reversed(range(len(rows))[-_MAX_FOOTNOTE_ROWS:] if width >= _MIN_COLUMNS else ()):
        nonblank_cells = [cell for cell in rows[index] if cell.strip()]
        if not nonblank_cells:
            start = index
        elif len(nonblank_cells) > 1 or not _PROSE.search(nonblank_cells[0]):
            return start
    return len(rows)


def _drop_footnotes(cells: Cells) -> Cells:
    if len(cells.row_numbers) < 2 or sum(map(bool, _get_last_rows(cells, 1)[0])) > 1:
        return cells
    row_numbers, rows = cells.row_numbers.tail(_MAX_FOOTNOTE_ROWS).to_list(), []
    for row_number, row in zip(row_numbers, _get_last_rows(cells, _MAX_FOOTNOTE_ROWS), strict=True):
        follows_blank_row = row_number > row_numbers[0] and row_number - 1 not in row_numbers
        rows += [[], row] if follows_blank_row else [row]
    notes = [row for row in rows[find_footnote_start(rows, cells.frame.width) :] if row]
    if not notes:
        return cells
    first_row_number = row_numbers[-len(notes)]
    warn_user(
        f"Left out the notes below the table, from row {first_row_number}: "
        f"{quote_text(''.join(notes[0]))}."
    )
    return cells.filter_rows(cells.row_numbers < first_row_number)


def _get_last_rows(cells: Cells, count: int) -> list[list[str]]:
    return [
        ["" if c is None else str(c).strip() for c in row] for row in cells.frame.tail(count).rows()
    ]


def _is_blank(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column.is_null()
    return (column.str.strip_chars() == "").fill_null(True)


def _drop_blank_rows(cells: Cells) -> Cells:
    is_blank = pl.repeat(True, len(cells.row_numbers), eager=True)
    for column in cells.frame:
        is_blank &= _is_blank(column)
        if not is_blank.any():
            return cells
    return cells.filter_rows(~is_blank)


def _drop_repeated_headers(cells: Cells) -> Cells:
    """Drop the copies of the header that concatenated files contain."""
    if cells.frame.width < 2:
        return cells
    is_header = pl.repeat(True, len(cells.row_numbers), eager=True)
    for index, column in enumerate(cells.frame):
        if column.dtype != pl.String:
            return cells
        name = (
            column.str.strip_chars().str.strip_prefix("\ufeff").fill_null(make_default_name(index))
        )
        is_header &= name == column.name
        if not is_header.any():
            return cells
    warn_user(
        f"Row {cells.row_numbers.filter(is_header)[0]} repeats the header. Such rows were left out."
    )
    return cells.filter_rows(~is_header)

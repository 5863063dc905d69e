"""Measure a workbook before calamine opens it, and find the merged cells of an ODS sheet.

calamine allocates the bounding rectangle of a sheet's cells, copies a shared string for each cell
that uses it, and aborts the process if memory runs out. A 2 KB file can cause that.
"""

import io
import math
import re
import struct
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import olefile

from gaintree.errors import DataError
from gaintree.io.cells import check_cell_count
from gaintree.io.source import check_expansion

_STRINGS = "xl/sharedstrings.xml"
_XLSX_TAG = re.compile(
    rb"""<(?:\w+:)?(?:(?P<is_row>row)|c)(?=[\s/>])
    (?=(?:[^<>]*?\sr\s*=\s*["'](?P<letters>[A-Za-z]{0,9})(?P<row>[0-9]{1,12}))?)
    (?P<attributes>[^<>]*+)>(?:\s*+<(?:\w+:)?v>(?P<value>[0-9]{1,9})<)?""",
    re.VERBOSE,
)
_ODS_TAG = re.compile(
    rb"<(table:table|table:table-row|table:(?:covered-)?table-cell|text:s)(?=[\s/>])([^<>]*+)>"
)
_ODS_REPEATS = re.compile(rb"""(?:-repeated|text:c)\s*=\s*["']\+?0*([0-9]{1,12})""")
_ODS_SPAN = re.compile(rb"""rows-spanned\s*=\s*["']([0-9]{1,9})""")

# The records of an .xls file that begin with a cell's row and column.
_XLS_CELLS = {0x06, 0xBD, 0xD6, 0xFD, 0x203, 0x204, 0x205, 0x27E}
_XLS_SHEET = 0x809
_XLS_STRINGS = 0xFC
_XLS_CONTINUED = 0x3C
_XLS_STRING_CELL = 0xFD
_XLS_NUMBERS = 0xBD

type CellRange = tuple[tuple[int, int], tuple[int, int]]  # the first and last row and column


class SheetSize(NamedTuple):
    n_rows: int
    n_columns: int
    text_bytes: int


def check_archive(data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_expansion(len(data), sum(part.file_size for part in archive.infolist()))
        for size in _measure_sheets(archive):
            check_cell_count(size.n_rows, size.n_columns, len(data))
            check_expansion(len(data), size.text_bytes)


def _measure_sheets(archive: zipfile.ZipFile) -> Iterator[SheetSize]:
    parts = {part.filename.lower().replace("\\", "/"): part for part in archive.infolist()}
    if "xl/workbook.bin" in parts:
        raise DataError("An .xlsb workbook cannot be read. Save it as .xlsx or CSV.")
    if "content.xml" in parts:
        yield from _measure_ods_sheets(archive.read(parts["content.xml"]))
    shared_strings = archive.read(parts.pop(_STRINGS)) if _STRINGS in parts else b""
    lengths = [len(text) for text in re.split(rb"</(?:\w+:)?si>", shared_strings)]
    for name, part in parts.items():
        if name.endswith(".xml") and name != "content.xml":
            yield _measure_xlsx_sheet(archive.read(part), lengths)


def _measure_xlsx_sheet(xml: bytes, shared_lengths: list[int]) -> SheetSize:
    """Measure a sheet's XML. A row or cell without an address follows the previous one."""
    row = column = n_rows = n_columns = text_bytes = 0
    for tag in _XLSX_TAG.finditer(xml):
        is_row, letters, number, attributes, value = tag.groups()
        row = int(number) if number else row + bool(is_row)
        column = 0 if is_row else _parse_column_letters(letters) if letters else column + 1
        if not is_row and not attributes.endswith(b"/"):
            n_rows = max(n_rows, row)
            n_columns = max(n_columns, column)
            if value and (b'"s"' in attributes or b"'s'" in attributes):
                text_bytes += shared_lengths[min(int(value), len(shared_lengths) - 1)]
    return SheetSize(n_rows, n_columns, text_bytes)


@lru_cache(2**14)
def _parse_column_letters(letters: bytes) -> int:
    digits = enumerate(reversed(letters.upper()))
    return sum((code - ord("A") + 1) * 26**exponent for exponent, code in digits)


def _measure_ods_sheets(xml: bytes) -> Iterator[SheetSize]:
    """Measure each sheet, expanding repeated rows, cells and spaces, except trailing blanks."""
    n_rows = n_columns = text_bytes = row_copies = cell_copies = start = 0
    for tag, repeats, row, column in _iter_ods_tags(xml):
        name, attributes = tag.groups()
        text_bytes += cell_copies * (tag.start() - start + (repeats if name == b"text:s" else 0))
        start = tag.start()
        if name == b"table:table":
            yield SheetSize(n_rows, n_columns, text_bytes)
            n_rows = n_columns = cell_copies = 0
        elif name == b"table:table-row":
            row_copies, cell_copies = repeats, 0
        elif name != b"text:s":
            cell_copies = 0
            if b"value" in attributes or b"formula" in attributes:
                n_rows, n_columns, cell_copies = row, max(n_columns, column), row_copies * repeats
    yield SheetSize(n_rows, n_columns, text_bytes + cell_copies * (len(xml) - start))


def _iter_ods_tags(xml: bytes) -> Iterator[tuple[re.Match[bytes], int, int, int]]:
    """Yield each tag, its repeat count, and the 1-based row and column where it ends."""
    row = column = 0
    for tag in _ODS_TAG.finditer(xml):
        name, attributes = tag.groups()
        repeats = int(match[1]) if (match := _ODS_REPEATS.search(attributes)) else 1
        if name == b"table:table":
            row = 0
        elif name == b"table:table-row":
            row, column = row + repeats, 0
        elif name != b"text:s":
            column += repeats
        yield tag, repeats, row, column


def is_ods_archive(data: bytes) -> bool:
    """Return whether a workbook is in OpenDocument format."""
    if not data.startswith(b"PK"):
        return False
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return "content.xml" in archive.namelist()


def find_ods_merged_ranges(data: bytes, sheet_index: int) -> list[CellRange]:
    """Return the vertically merged ranges of one sheet of an ODS workbook."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        xml = archive.read("content.xml")
    merged_ranges, current_index = [], -1
    for tag, _, row, column in _iter_ods_tags(xml) if b"rows-spanned" in xml else ():
        if tag[1] == b"table:table":
            current_index += 1
        elif current_index == sheet_index and (span := _ODS_SPAN.search(tag[2])):
            merged_ranges.append(((row - 1, column - 1), (row - 2 + int(span[1]), column - 1)))
    return merged_ranges


def check_xls(data: bytes) -> None:
    """Check the total size of all the sheets of an .xls workbook, which calamine loads at once."""
    lengths, shapes, text_bytes = [], [(0, 0)], 0
    for record_type, (record, *continued) in _iter_xls_records(data):
        if record_type == _XLS_SHEET:
            shapes.append((0, 0))
        elif record_type == _XLS_STRINGS:
            lengths = list(_iter_xls_string_lengths([record, *continued]))
        elif record_type in _XLS_CELLS:
            row, column = struct.unpack_from("<HH", record)
            if (
                record_type == _XLS_NUMBERS
            ):  # of several cells, which ends with the column of the last
                column = int.from_bytes(record[-2:], "little")
            elif record_type == _XLS_STRING_CELL:
                text_bytes += lengths[int.from_bytes(record[6:10], "little")]
            shapes[-1] = max(shapes[-1][0], row + 1), max(shapes[-1][1], column + 1)
    width = max(n_columns for _, n_columns in shapes)
    check_cell_count(sum(map(math.prod, shapes)) // max(width, 1), width, len(data))
    check_expansion(len(data), text_bytes)


def _iter_xls_records(data: bytes) -> Iterator[tuple[int, list[bytes]]]:
    """Yield each record's type and parts. A long record continues in further records."""
    with olefile.OleFileIO(io.BytesIO(data)) as file:
        stream = file.openstream("Workbook" if file.exists("Workbook") else "Book").read()
    offset, record_type, parts = 0, 0, [b""]
    while offset + 4 <= len(stream):
        next_type, length = struct.unpack_from("<HH", stream, offset)
        if next_type != _XLS_CONTINUED:
            yield record_type, parts
            record_type, parts = next_type, []
        parts.append(stream[offset + 4 : offset + 4 + length])
        offset += 4 + length
    yield record_type, parts


def _iter_xls_string_lengths(parts: list[bytes]) -> Iterator[int]:
    """Yield the shared strings' lengths. Each part restates the bytes per character."""
    offset, n_remaining, n_extra = 8, 0, 0
    for part in parts:
        while offset < len(part):
            if not n_remaining:
                n_remaining, flags = struct.unpack_from("<HB", part, offset)
                yield n_remaining
                offset += 3
                n_extra = 0
                for flag, size, unit in ((8, 2, 4), (4, 4, 1)):  # formatting, and pronunciation
                    if flags & flag:
                        n_extra += unit * int.from_bytes(part[offset : offset + size], "little")
                        offset += size
            else:
                flags, offset = part[offset], offset + 1
            width = 2 if flags & 1 else 1
            n_in_part = min(n_remaining, (len(part) - offset) // width)
            n_remaining -= n_in_part
            offset = len(part) if n_remaining else offset + n_in_part * width + n_extra
        offset -= len(part)

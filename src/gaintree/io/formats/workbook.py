"""Read Excel and OpenDocument workbooks with calamine."""

import io
import re
import struct
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import olefile
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from gaintree._util.limits import MAX_HEADER_ROW
from gaintree.errors import DataError, suggest, warn_user
from gaintree.io.cells import (
    Cells,
    check_cell_count,
    extract_header,
    format_cell,
    make_cells,
    make_row_numbers,
)
from gaintree.io.formats.workbook_sizes import (
    CellRange,
    check_archive,
    check_xls,
    find_ods_merged_ranges,
    is_ods_archive,
)
from gaintree.io.header import count_required_names, find_header
from gaintree.io.names import format_names, normalize_name, quote_text
from gaintree.io.options import ReadOptions, format_option
from gaintree.io.source import Source

_CORRUPTION_ERRORS = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    struct.error,
    IndexError,
)
_FORMULA_CELL = re.compile(
    rb'<c r="(?P<column>[A-Z]++)(?P<row>[0-9]++)"(?P<attributes>[^<>]*+)>'
    rb"<f[^<>]*+>(?:[^<>]*+</f>)?(?:<v ?/>|<v>(?P<result>[^<>]*+)</v>)?</c>"
)


def read_cells(
    source: Source, options: ReadOptions, required_columns: Collection[str]
) -> Iterator[Cells]:
    data = source.text.buffer.read()
    n_bytes = len(data)
    try:
        if data.startswith(b"PK"):
            check_archive(data)
            data = _clear_uncalculated_formulas(data)
        elif data.startswith(olefile.MAGIC):
            check_xls(data)
        is_ods = is_ods_archive(data)  # calamine cannot list the merged cells of this format
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if options.sheet is None:
            sheet = _choose_sheet(workbook, required_columns, is_ods)
        else:
            name = _match_sheet_name(workbook, str(options.sheet))
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=not is_ods)
        last_row, last_column = sheet.end or (0, 0)
        check_cell_count(last_row + 1, last_column + 1, n_bytes)
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
        merged_ranges = (
            find_ods_merged_ranges(data, workbook.sheet_names.index(sheet.name))
            if is_ods
            else sheet.merged_cell_ranges
        )
    except DataError:
        raise
    except _CORRUPTION_ERRORS as error:
        raise DataError(
            f"This binary file is not a workbook, or is damaged or has a password ({error}). "
            "Unpack it if it is an archive, or save the table again as .xlsx or CSV."
        ) from None
    head = _format_rows(rows[: 2 * MAX_HEADER_ROW])
    names, first_data_index = extract_header(
        head, range(1, len(head) + 1), required_columns, options
    )
    _fill_merged_cells(rows, merged_ranges, first_data_index)
    columns = zip_longest(names, zip(*rows[first_data_index:], strict=True), fillvalue=())
    values = {str(name): [_convert_cell(cell) for cell in column] for name, column in columns}
    row_numbers = make_row_numbers(first_data_index + 1, len(rows) - first_data_index)
    yield replace(make_cells(values, row_numbers), sheet_name=sheet.name)


def _clear_uncalculated_formulas(data: bytes) -> bytes:
    """Return the workbook with its uncalculated formula cells removed.

    A program that writes a formula stores no result, or 0, and requests calculation on load.
    """
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    stores_zeros = bool(re.search(rb'fullCalcOnLoad="(1|true)"', parts.get("xl/workbook.xml", b"")))
    example_cell = None
    for name, xml in parts.items():
        if (
            "worksheets/" in name
            and b"<f" in xml
            and (cells := _find_uncalculated_cells(xml, stores_zeros))
        ):
            example_cell = example_cell or (cells[0]["column"] + cells[0]["row"]).decode()
            offsets = [0, *(offset for cell in cells for offset in cell.span()), len(xml)]
            parts[name] = b"".join(
                xml[a:b] for a, b in zip(offsets[::2], offsets[1::2], strict=True)
            )
    if example_cell is None:
        return data
    warn_user(
        f"The workbook has formulas that were never calculated, such as in cell {example_cell}. "
        f"They are read as missing. To fill them in, open it in a spreadsheet and save it."
    )
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, xml in parts.items():
            archive.writestr(name, xml)
    return buffer.getvalue()


def _find_uncalculated_cells(xml: bytes, stores_zeros: bool) -> list[re.Match[bytes]]:
    """Find formulas without a result. A 0 counts as one if its column has another result."""
    cells = list(_FORMULA_CELL.finditer(xml))
    calculated_columns = {
        cell["column"] for cell in cells if cell["result"] not in (None, b"", b"0")
    }
    return [
        cell
        for cell in cells
        if (not cell["result"] and b't="str"' not in cell["attributes"])
        or (stores_zeros and cell["column"] not in calculated_columns and cell["result"] == b"0")
    ]


def _convert_cell(cell: Any) -> Any:
    """Convert empty text to None, and integral floats to int, since Excel has only floats."""
    if type(cell) is float and cell.is_integer() and abs(cell) <= 2**53:
        return int(cell)
    return None if cell == "" else cell


def _format_rows(rows: list[list[Any]]) -> list[list[str]]:
    return [
        ["" if cell == "" else format_cell(_convert_cell(cell)) for cell in row] for row in rows
    ]


def _match_sheet_name(workbook: CalamineWorkbook, name_or_number: str) -> str:
    names = workbook.sheet_names
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    sheet_name = (by_number | {normalize_name(name): name for name in names}).get(
        normalize_name(name_or_number)
    )
    if sheet_name is None:
        raise DataError(
            f"{format_option('sheet')}: there is no sheet "
            f"{name_or_number!r}.{suggest(name_or_number, names)} The sheets are "
            f"{format_names(names)}."
        )
    return sheet_name


def _choose_sheet(
    workbook: CalamineWorkbook, required_columns: Collection[str], is_ods: bool
) -> CalamineSheet:
    """Return the first visible sheet whose header best matches `required_columns`."""
    scores, best_sheet = {}, None
    for metadata in workbook.sheets_metadata:
        if metadata.visible == SheetVisibleEnum.Visible and metadata.typ == SheetTypeEnum.WorkSheet:
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=not is_ods)
            rows = _format_rows(sheet.to_python(nrows=MAX_HEADER_ROW))
            if rows:
                scores[metadata.name] = _score_sheet(rows, required_columns)
                best_sheet = (
                    sheet
                    if best_sheet is None or scores[metadata.name] > scores[best_sheet.name]
                    else best_sheet
                )
    if best_sheet is None:
        raise DataError(
            f"Every visible sheet is empty. A hidden one needs {format_option('sheet')}."
        )
    tied_names = [
        name
        for name in scores
        if name != best_sheet.name and scores[name][:3] == scores[best_sheet.name][:3]
    ]
    if tied_names:
        warn_user(
            f"Read the sheet {quote_text(best_sheet.name)}; the workbook also has "
            f"{format_names(tied_names)}. Choose one with {format_option('sheet')}."
        )
    return best_sheet


def _score_sheet(
    rows: list[list[str]], required_columns: Collection[str]
) -> tuple[int, bool, bool, int]:
    header_index = find_header(rows, required_columns)
    n_names = sum(map(bool, rows[header_index]))
    # A sheet that describes the columns names them too, but not in its own header.
    is_natural_header = header_index == find_header(rows, ())
    return (
        count_required_names(rows[header_index], required_columns),
        is_natural_header,
        n_names > 1,
        n_names,
    )


def _fill_merged_cells(
    rows: list[list[Any]], merged_ranges: Iterable[CellRange], first_data_index: int
) -> None:
    """Copy the value of each vertically merged range from its top cell to its other rows."""
    remaining_cells = len(rows) * len(rows[0])  # real ranges never overlap
    for (top, left), (bottom, _) in merged_ranges:
        if first_data_index <= top < len(rows) and left < len(rows[top]) and remaining_cells > 0:
            remaining_cells -= min(bottom, len(rows)) - top
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]

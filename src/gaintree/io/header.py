"""Find the header row, and derive the column names from it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import compress, pairwise

from gaintree._util.limits import MAX_COLUMNS, MAX_HEADER_ROW
from gaintree.errors import DataError, warn_user
from gaintree.io.names import format_names, normalize_name, quote_text
from gaintree.io.options import format_option

_NUMBER = re.compile(r"[+-]?[0-9.,]*[0-9]\.?(?:[eE][+-]?[0-9]+)?")
_DATE_OR_CURRENCY = re.compile(r"[\W\d]*\d[\W\dTZ]*")
_MISSING = ("", "?", "NA", "NaN", "nan")
_MIN_DATA_ROW_PROBABILITY = 0.03
_MAX_EXTRA_HEADER_ROWS = 2  # Qualtrics writes the questions and then their identifiers
_MAX_EXTRA_HEADER_PROBABILITY = 0.001  # that a data row would look as unusual
_MIN_ROWS_BELOW_EXTRA_HEADER = 10
_MISSING_MARKER = re.compile(r"(?i)\W*|n\W?a\W?|na[nt]|null|none|<na>|\\n|#.*")


def count_required_names(row: Sequence[str], required_columns: Collection[str]) -> int:
    """Count the normalised names in `required_columns` that occur in `row`."""
    return (
        len({normalize_name(cell) for cell in row}.intersection(required_columns))
        if required_columns
        else 0
    )


def find_header(rows: Sequence[Sequence[str]], required_columns: Collection[str]) -> int:
    """Return the index of the header among a file's first rows, which are not all blank.

    The header is the first row with the most required names. A title may contain one too, so ties
    go to the first row that spans the table, unless it is short and followed by a blank row.
    """
    rows = rows[:MAX_HEADER_ROW]
    nonblank_columns = [[j for j, cell in enumerate(row) if cell.strip()] for row in rows]
    column_counts = Counter(j for cells in nonblank_columns for j in cells)
    # Exclude notes in the margin, and the overflow of a ragged row.
    columns = {
        j
        for j, count in column_counts.items()
        if 10 * count > max(column_counts.values()) and count > 1
    }
    columns = columns or set(column_counts)

    spans_table = [
        2 * len(cells) > len(columns) or max(columns, default=0) in cells
        for cells in map(columns.intersection, nonblank_columns)
    ]
    names = set(required_columns) - _find_repeated_values(
        required_columns, compress(rows, spans_table)
    )

    def score_row(j: int) -> tuple[bool, int, bool, bool]:
        n_named = count_required_names(rows[j], names)
        is_isolated = (
            j + 1 < len(rows)
            and not nonblank_columns[j + 1]
            and len(nonblank_columns[j]) < len(columns)
        )
        return bool(nonblank_columns[j]), n_named, spans_table[j], not (n_named and is_isolated)

    return max(range(len(rows)), key=score_row)


def _find_repeated_values(
    required_columns: Collection[str], rows: Iterable[Sequence[str]]
) -> set[str]:
    """Return the required names that recur in one column, and so are values: `--target yes`."""
    distinct = {tuple(map(normalize_name, row)) for row in rows} if required_columns else ()
    cell_counts = Counter(
        (j, cell) for row in distinct for j, cell in enumerate(row) if cell in required_columns
    )
    return {cell for (_, cell), count in cell_counts.items() if count > 2}


def make_column_names(header: Sequence[str]) -> list[str]:
    """Convert header cells to unique names. A blank cell gets a name from its position."""
    check_width(len(header))
    names = [cell.strip() or make_default_name(position) for position, cell in enumerate(header)]
    first_positions: dict[str, int] = {}
    for position, name in enumerate(names, 1):
        if name.startswith("^") and name.endswith("$"):
            raise DataError(
                f"Column {position} is called {quote_text(name)}, which Polars would take for a "
                "pattern of names. Rename it."
            )
        if first_positions.setdefault(name, position) != position:
            raise DataError(
                f"Duplicate column name: columns {first_positions[name]} and {position} are both "
                f"called {quote_text(name)}. Rename one, or, if that row is not the header, give "
                f"the header's row with {format_option('header_row')}; 0 means that there is none."
            )
    return names


def make_default_name(index: int) -> str:
    return f"column_{index + 1}"


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise DataError(
            f"The table has too many columns: the limit is {MAX_COLUMNS:,}. Keep fewer of them."
        )


def is_default_name(name: str) -> bool:
    return bool(re.fullmatch("column_[0-9]+", name))


def is_header(
    rows: Sequence[Sequence[str]], row_number: int, required_columns: Collection[str]
) -> bool:
    """Return whether the first of `rows`, at `row_number` in the file, holds names, not data."""
    first_row, *later_rows = [list(map(str.strip, row)) for row in rows if "".join(row).strip()]
    if count_required_names(
        first_row, set(required_columns) - _find_repeated_values(required_columns, rows)
    ):
        return True
    complete_rows = (row for row in later_rows if len(row) == len(first_row) and row != first_row)
    columns = list(zip(*complete_rows, strict=True))
    cell_kinds = []
    for cell, column in zip(first_row, columns, strict=False):
        cell_kinds.append(_classify_first_cell(cell, column))
        if cell_kinds[-1] == "name":
            return True
    if len(required_columns) > 1 and all(map(is_default_name, required_columns)):
        return False  # a model that was fitted on a file without a header
    numbers = [
        cell
        for cell, cell_kind in zip(first_row, cell_kinds, strict=False)
        if cell_kind == "number"
    ]
    n_seen = cell_kinds.count("known category")
    n_unseen = cell_kinds.count("new category")
    # Concatenated files repeat their header too, but not twice in a row.
    is_repeated = later_rows.count(first_row) > 2 and any(
        a == b == first_row for a, b in pairwise(later_rows)
    )
    is_data = (n_seen > n_unseen and n_seen + len(numbers) > 1) or is_repeated
    if not is_data and (not numbers or _is_name_sequence(numbers)):
        if (
            not numbers
            and columns
            and (
                n_seen
                or _estimate_novelty_probability(first_row, columns) > _MIN_DATA_ROW_PROBABILITY
            )
        ):
            warn_user(
                f"Row {row_number} was taken for the header, but could be data: "
                f"{format_names(first_row, 3)}. If the file has no header, pass "
                f"{format_option('header_row', 0)}."
            )
        return True
    if not is_data and n_unseen > n_seen and not any(map(is_default_name, required_columns)):
        raise DataError(
            f"Row {row_number} could be the header or data: it has {quote_text(numbers[0])} above "
            f"other numbers. Pass {format_option('header_row', row_number)} if it holds the names, "
            f"or {format_option('header_row', 0)} if the file has none."
        )
    warn_user(
        f"Row {row_number} is like the rows below it, so the file was read as with --header-row 0, "
        f"and its columns are column_1 to {make_default_name(len(first_row) - 1)}. If that row "
        f"holds names, pass {format_option('header_row', row_number)}."
    )
    return False


def count_extra_header_rows(
    rows: Sequence[Sequence[str]], row_numbers: Sequence[int], missing_values: Collection[str]
) -> int:
    """Count the rows after the header `rows[0]` that describe the columns, such as units.

    Such a row has no cell like those below it, and several that are unlike them.
    """
    if len(rows) < 2 or any(map(_NUMBER.fullmatch, rows[1])):  # the usual case, decided quickly
        return 0
    header, *later_rows = [[cell.strip() for cell in row] for row in rows]
    data_rows = [
        row
        for row in later_rows[_MAX_EXTRA_HEADER_ROWS:]
        if len(row) == len(header) and row != header
    ]
    if len(data_rows) < _MIN_ROWS_BELOW_EXTRA_HEADER:
        return 0
    columns = list(zip(*data_rows, strict=True))
    markers = {marker.lower() for marker in missing_values}
    for count, row in enumerate(later_rows[:_MAX_EXTRA_HEADER_ROWS]):
        cells = [
            "" if _MISSING_MARKER.fullmatch(cell) or cell.lower() in markers else cell
            for cell in row
        ]
        if row == header or len(row) != len(header) or not _is_extra_header(cells, columns):
            return count
        warn_user(
            f"Row {row_numbers[count + 1]} is unlike the rows below it, so it was skipped as a "
            f"part of the header: {format_names(list(filter(None, row)), 3)}. If it is data, pass "
            f"{format_option('header_row', row_numbers[0])}."
        )
    return _MAX_EXTRA_HEADER_ROWS


def _is_extra_header(row: Sequence[str], columns: Sequence[Sequence[str]]) -> bool:
    n_unusual = 0
    for cell, column in zip(row, columns, strict=True):
        cell_kind = _classify_first_cell(cell, column)
        if cell_kind in ("number", "known category"):
            return False
        n_unusual += cell_kind is not None
    return (
        n_unusual > 1
        and _estimate_novelty_probability(row, columns) < _MAX_EXTRA_HEADER_PROBABILITY
    )


def _estimate_novelty_probability(row: Sequence[str], columns: Sequence[Sequence[str]]) -> float:
    """Estimate the probability that a data row holds only unseen values, from singleton counts."""
    probability = 1.0
    for cell, column in zip(row, columns, strict=True):
        if cell in _MISSING:
            continue
        has_digit = [bool(re.search("[0-9]", value)) for value in (cell, *column)]
        if not has_digit[0] and 2 * sum(has_digit) > len(column):
            return 0.0  # a word above numbers, dates or codes
        n_unique = list(Counter(column).values()).count(1)
        probability *= (n_unique + 1) / (len(column) + 1)
    return probability


def find_first_data_row(rows: Sequence[Sequence[str]], index: int) -> int:
    """In a file without a header, move `index` up over the rows that contain numbers."""
    while index and len(previous_row := rows[index - 1]) == len(rows[index]):
        if not any(_NUMBER.fullmatch(cell.strip()) for cell in previous_row):
            break
        index -= 1
    return index


def _classify_first_cell(cell: str, column: Sequence[str]) -> str | None:
    """Classify a cell of the first row against the cells below it. Return None if undecidable."""
    values = [value for value in column if value not in _MISSING]
    if cell in _MISSING or not values:
        return None
    for pattern in (_NUMBER, _DATE_OR_CURRENCY):
        if sum(bool(pattern.fullmatch(value)) for value in values) > 0.9 * len(values):
            return "number" if pattern.fullmatch(cell) else "name"
    if cell in values:
        return "known category"
    return "new category" if len(set(values)) <= len(values) / 2 else None


def _is_name_sequence(cells: Sequence[str]) -> bool:
    """Return whether numbers are plausible column names: 0, 1, 2, years or wavelengths."""
    try:
        numbers = list(map(float, cells))
    except ValueError:
        return False
    steps = {high - low for low, high in pairwise(numbers)}
    are_years = all(re.fullmatch("(19|20)[0-9]{2}", cell) for cell in cells)
    are_positions = steps == {1} and numbers[0] in (0, 1)
    return are_years or are_positions or (len(numbers) > 5 and min(steps) > 0)

"""Read Weka's ARFF, dense or sparse. Nominal attributes become enums, in their declared order."""

import datetime as dt
import re
from collections.abc import Collection, Iterator
from itertools import groupby
from typing import NamedTuple

import polars as pl

from gaintree.errors import DataError
from gaintree.io.cells import Cells, check_cell_count
from gaintree.io.header import check_width, make_column_names
from gaintree.io.inference.column import (
    TextColumn,
    capture_error,
    mask_missing_values,
    raise_captured_errors,
)
from gaintree.io.inference.dates import MONTHS
from gaintree.io.inference.numbers import parse_plain_numbers
from gaintree.io.names import format_names, quote_text
from gaintree.io.options import ReadOptions, format_option
from gaintree.io.source import Source, iter_numbered_lines

_JAVA_FIELD = re.compile(r"'(?P<text>(?:[^']|'')*)'|(?P<letter>[A-Za-z])(?P=letter)*|.")
_NUMERIC_LETTERS = "yMdDHkKhmsS"
_ZONE = r"Z|(?:GMT|UTC)?(?:[+-][0-9]{2}(?::?[0-9]{2})?)?"
_TEXT_FIELD_PATTERNS = {
    "a": "[AP]M",
    "E": "[a-z]+",
    "M": "|".join(MONTHS),
    "Z": _ZONE,
    "X": _ZONE,
    "z": _ZONE,
}
_HOUR_RANGES = {"H": range(24), "k": range(1, 25), "K": range(12), "h": range(1, 13)}


def parse_java_dates(column: TextColumn, pattern: str) -> pl.Series:
    """Parse cells by a Java SimpleDateFormat pattern, with null for those that do not match."""
    fields = list(_JAVA_FIELD.finditer(pattern))
    widths = {field["letter"]: len(field[0]) for field in fields if field["letter"]}
    try:
        regex = re.compile(
            "".join(map(_translate_java_field, fields, [*fields[1:], None], strict=True)),
            re.IGNORECASE,
        )
    except KeyError, re.error:
        raise column.make_error(
            f"has the date format {quote_text(pattern)}, which gaintree cannot read. Declare it as "
            f"a string."
        ) from None
    datetimes = {
        cell: _parse_java_date(cell, regex, widths) for cell in column.cells.unique().drop_nulls()
    }
    typed = pl.Series(column.name, list(map(datetimes.get, column.cells)), pl.Datetime("us"))
    if widths.keys() & set("ZXz"):
        return typed.dt.replace_time_zone("UTC")
    return typed if widths.keys() & set("HkKhmsSa") else typed.dt.date()


def _is_numeric_field(field: re.Match[str] | None) -> bool:
    return bool(field and field[0][0] in _NUMERIC_LETTERS and not field[0].startswith("MMM"))


def _translate_java_field(field: re.Match[str], next_field: re.Match[str] | None) -> str:
    if field["text"] is not None:
        return re.escape(field["text"].replace("''", "'") or "'")
    if not (letter := field["letter"]):
        return re.escape(field[0])
    if not _is_numeric_field(field):
        return f"(?P<{letter}>{_TEXT_FIELD_PATTERNS[letter]})"
    # A field's width matters only if another numeric field follows directly, as in yyyyMMdd.
    return f"(?P<{letter}>[0-9]{{{len(field[0]) if _is_numeric_field(next_field) else '1,9'}}})"


def _parse_java_date(
    cell: str, regex: re.Pattern[str], widths: dict[str, int]
) -> dt.datetime | None:
    """Parse one cell, in UTC if it has a zone. Omitted fields default to 1970-01-01."""
    if not (match := regex.fullmatch(cell.lower())):
        return None
    texts = match.groupdict()
    numbers = {k: int(MONTHS.get(text, text)) for k, text in texts.items() if k in _NUMERIC_LETTERS}
    hour_letter = next((letter for letter in _HOUR_RANGES if letter in numbers), "H")
    if (hour := numbers.get(hour_letter, 0)) not in _HOUR_RANGES[hour_letter]:
        return None
    hour = hour % 24 if hour_letter in "Hk" else hour % 12 + (12 if texts.get("a") == "pm" else 0)
    # In Java, S counts milliseconds, so that 5 is 0.005 s. More than three digits are a fraction.
    microseconds = int(texts.get("S", "").zfill(3).ljust(6, "0")[:6])
    year = numbers.get("y", 1970)
    is_short = widths.get("y", 4) < 3 and len(texts["y"]) == 2
    if is_short:  # from 80 years ago
        century_start = dt.date.today().year - 80
        year = century_start + (year - century_start) % 100
    try:
        day = dt.date(year, numbers.get("M", 1), numbers.get("d", 1))
        day += dt.timedelta(numbers.get("D", 1) - 1)
        time = dt.time(hour, numbers.get("m", 0), numbers.get("s", 0), microseconds)
        zone = re.sub("[a-z]", "", "".join(texts.get(letter, "") for letter in "ZXz"))
        offset = dt.time.fromisoformat(f"00:00{zone}").utcoffset() or dt.timedelta()
        return dt.datetime.combine(day, time) - offset
    except ValueError, OverflowError:
        return None


_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN = re.compile(rf"""{_QUOTED}|%.*|[{{}},\t]|[^\s,{{}}%'"][^\s,{{}}%]*|['"]""")
_NEEDS_TOKENS = re.compile(r"""['"{}%\s]""")
_SEPARATORS = (",", "\t")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC_TYPES = ("numeric", "real", "integer")


class Attribute(NamedTuple):
    name: str
    type: str  # "numeric", "nominal", "string" or "date"
    detail: list[str]  # the categories, or the date format


def read_cells(
    source: Source, options: ReadOptions, required_columns: Collection[str]
) -> Iterator[Cells]:
    lines = iter_numbered_lines(source.text)
    attributes = _read_header(lines)
    names = make_column_names([attribute.name for attribute in attributes])
    defaults = [_get_sparse_default(attribute) for attribute in attributes]
    rows, line_numbers, n_bytes = [], [], 0
    for line_number, line in lines:
        n_bytes += len(line)
        if tokens := _tokenize_row(line, line_number, len(names)):
            rows.append(_parse_row(tokens, defaults, line_number))
            line_numbers.append(line_number)
            check_cell_count(len(rows), len(names), n_bytes)
    text = pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row")
    row_numbers = pl.Series(line_numbers, dtype=pl.Int64)

    def convert_column(j: int) -> pl.Series:
        cells = mask_missing_values(text.to_series(j), options.missing_values)
        return _convert_column(TextColumn(cells, row_numbers), attributes[j])

    frame = pl.DataFrame(
        raise_captured_errors([capture_error(convert_column, j) for j in range(len(names))])
    )
    # A bare ? is null by now, so any that is left was in quotes.
    quoted_rows = {
        c.name: row_numbers.filter(c == "?").to_list() for c in frame if c.dtype == pl.String
    }
    yield Cells(frame, row_numbers, is_text_declared=True, has_nulls=True, quoted_rows=quoted_rows)


def _read_header(lines: Iterator[tuple[int, str]]) -> list[Attribute]:
    attributes: list[Attribute] = []
    for line_number, line in lines:
        keyword = line.split(maxsplit=1)[0].lower()
        if keyword.startswith("@data") and attributes:
            return attributes
        if keyword == "@attribute":
            attributes.append(
                _parse_attribute(_tokenize_declaration(line, line_number, lines), line_number)
            )
            check_width(len(attributes))
        elif keyword != "@relation" and not keyword.startswith("%"):
            raise DataError(
                f"Row {line_number} begins with {quote_text(keyword)}, where ARFF needs "
                f"@attribute. If the file is not ARFF, pass {format_option('format')}."
            )
    raise DataError("The file ends before @data, so it is not a complete ARFF file.")


def _tokenize_declaration(
    line: str, line_number: int, lines: Iterator[tuple[int, str]]
) -> list[str]:
    """Return the tokens after @attribute. A list of categories may span several lines."""
    tokens = _tokenize_line(line, line_number)[1:]
    is_open = "{" in tokens and "}" not in tokens
    while is_open:
        next_line_number, line = next(lines, (line_number, "@"))
        if line.startswith("@"):
            raise DataError(
                f"Row {line_number} opens a list of categories, and never closes it with }}."
            )
        next_tokens = _tokenize_line(line, next_line_number)
        tokens += [",", *next_tokens] if "," in tokens + next_tokens else next_tokens
        is_open = "}" not in next_tokens
    return tokens


def _parse_attribute(tokens: list[str], line_number: int) -> Attribute:
    brace_index = tokens.index("{") if "{" in tokens else len(tokens)
    tokens = _drop_separators(tokens[:brace_index]) + _group_values(tokens[brace_index:])
    if len(tokens) < 2:
        raise DataError(f"Row {line_number} needs a name and a type after @attribute.")
    name = _unquote_token(tokens[0])
    kind = tokens[1].lower()
    rest = tokens[2:]
    if kind == "{":
        categories = [_unquote_token(token) for token in rest[: rest.index("}")] if token != "?"]
        return Attribute(name, "nominal", list(dict.fromkeys(categories)))
    if kind in _NUMERIC_TYPES:  # Weka allows decimals in all three
        return Attribute(name, "numeric", [])
    if kind in ("string", "date"):
        return Attribute(name, kind, [_unquote_token(token) for token in rest[:1]])
    raise DataError(
        f"Row {line_number} gives {quote_text(name)} the type {quote_text(kind)}. Only numeric, "
        f"nominal, string and date attributes fit in a table of one value per cell."
    )


def _tokenize_line(line: str, line_number: int) -> list[str]:
    """Split a line into tokens, including commas and tabs."""
    tokens = [token for token in _TOKEN.findall(line) if not token.startswith("%")]
    if "'" in tokens or '"' in tokens:
        raise DataError(f"Row {line_number} opens a quote and never closes it.")
    return tokens


def _drop_separators(tokens: list[str]) -> list[str]:
    return [token for token in tokens if token not in _SEPARATORS]


def _group_values(tokens: list[str]) -> list[str]:
    """Join the tokens between commas or tabs, if there are any, so that New York is one value."""
    if not any(token in _SEPARATORS for token in tokens):
        return tokens
    values: list[str] = []
    for is_bare, run in groupby(tokens, lambda token: token[0] not in ",\t'\"{}"):
        run_tokens = _drop_separators(list(run))
        values += [" ".join(run_tokens)] if is_bare else run_tokens
    return values


def _unquote_token(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _parse_value(token: str) -> str | None:
    return None if token == "?" else _unquote_token(token)


def _get_sparse_default(attribute: Attribute) -> str | None:
    """Return the value of an attribute that a sparse row omits."""
    if attribute.type == "nominal" and attribute.detail:
        return attribute.detail[0]
    return "0" if attribute.type == "numeric" else None


def _tokenize_row(line: str, line_number: int, n_attributes: int) -> list[str]:
    if not _NEEDS_TOKENS.search(line):
        return line.replace(",", " ").split()
    tokens = _tokenize_line(line, line_number)
    if tokens[:1] == ["{"]:
        return _drop_separators(tokens)
    return _group_values([*tokens, ","] if n_attributes == 1 else tokens)


def _parse_row(tokens: list[str], defaults: list[str | None], line_number: int) -> list[str | None]:
    if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
        if tokens[-2] not in ("1", "1.0"):
            raise DataError(
                f"Row {line_number} ends with a weight in braces. Make the weights an attribute, "
                f"and pass it as --weight (sample_weight= in Python)."
            )
        tokens = tokens[:-3]
    if tokens[0] == "{":
        return _parse_sparse_row(tokens, defaults, line_number)
    if len(tokens) != len(defaults):
        raise DataError(
            f"Row {line_number} has {len(tokens):,} values, but the header has {len(defaults):,} "
            "attributes. Put commas between values, write ? for a missing one, and quote any that "
            "holds a comma."
        )
    return [_parse_value(token) for token in tokens]


def _parse_sparse_row(
    tokens: list[str], defaults: list[str | None], line_number: int
) -> list[str | None]:
    positions, values = tokens[1:-1:2], tokens[2:-1:2]
    in_range = all(re.fullmatch("[0-9]{1,9}", j) and int(j) < len(defaults) for j in positions)
    if tokens[-1] != "}" or len(positions) != len(values) or not in_range:
        raise DataError(
            f"Row {line_number} is not a sparse row such as {{0 2.5, 3 yes}}, with positions from "
            f"0 to {len(defaults) - 1}."
        )
    row = defaults.copy()
    for position, value in zip(positions, values, strict=True):
        row[int(position)] = _parse_value(value)
    return row


def _convert_column(column: TextColumn, attribute: Attribute) -> pl.Series:
    cells = column.cells
    if attribute.type == "nominal":
        typed = cells.cast(pl.Enum(attribute.detail), strict=False)
        declared_type = f"one of {format_names(attribute.detail)}"
    elif attribute.type == "numeric":
        numbers = parse_plain_numbers(cells)
        if numbers is not None:
            return numbers
        typed, declared_type = cells.cast(pl.Float64, strict=False), "numeric"
    elif attribute.type == "date" and attribute.detail:
        typed = parse_java_dates(column, attribute.detail[0])
        declared_type = f"a {attribute.detail[0]} date"
    else:
        return cells  # ARFF's default for dates is ISO 8601, which is inferred like any text
    is_invalid = typed.is_null() & cells.is_not_null()
    if is_invalid.any():
        raise column.make_error(
            f"is declared {declared_type}, but has {column.format_examples(is_invalid)}. "
            f"{column.format_missing_hint(is_invalid)}."
        )
    return typed

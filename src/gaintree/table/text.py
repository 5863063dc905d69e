"""Parsing text columns that hold numbers or dates, by the rules of the file readers."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gaintree._util.forks import check_polars_usable
from gaintree.errors import DataError, warn_user
from gaintree.schema import MISSING, Column
from gaintree.table.sources import convert_column
from gaintree.table.table import TypedColumn

SAMPLE_SIZE = 64  # categories that are inspected before Polars is imported
MIN_CODE_WIDTH = 5  # digits of equal width from here up are codes, such as postcodes

_STARTS_LIKE_VALUE = re.compile(r"\W{0,4}\d|[A-Z]{1,3}\W{1,2}\d|\w{3,9}\.?,? \d{1,2}\b.*\d")
_CODE_NAME = re.compile(r"zip|postal|code", re.IGNORECASE)


def is_text(column: Column) -> bool:
    """Return whether the column's categories are strings."""
    return bool(column.categories) and isinstance(column.categories[0], str)


def parse_plain_text(typed: TypedColumn) -> TypedColumn:
    """Return a training column as numbers or dates if it plainly holds them, else unchanged."""
    column = typed.column
    if column.declared or not _may_hold_values(column) or _are_digit_codes(column):
        return typed
    try:
        parsed = parse_text(typed)
    except DataError as error:
        cause = re.split(r"(?<=\.) (?=[A-Z])", str(error))[0]
        warn_user(
            f"{cause} It is used as categories. Convert it to numbers or dates, or list it in "
            "categorical_features."
        )
        return typed
    return typed if parsed.column.is_category else parsed


def parse_ordinal(typed: TypedColumn) -> TypedColumn | None:
    """Return the column as numbers or dates, or None if its values have no natural order."""
    column, values = typed
    if not column.is_category:
        return typed
    if column.ordered:
        ranks = np.where(values.data == MISSING, np.nan, values.data)
        return convert_column(column.name, ranks)
    if not is_text(column):
        return (
            None
            if column.is_boolean or not column.categories
            else _decode_categories(typed, column.categories)
        )
    if not _may_hold_values(column):
        return None
    periods = [re.fullmatch(r"(\d{4})[-/ ]?[MQW]?(\d\d?)", str(text)) for text in column.categories]
    if all(periods):  # such as 2019-01 or 2019Q3
        numbers = [100 * int(match[1]) + int(match[2]) for match in periods if match]
        return _decode_categories(typed, numbers)
    with suppress(DataError):
        parsed = parse_text(typed)
        return None if parsed.column.is_category else parsed
    return None


def parse_text(typed: TypedColumn, expected: Column | None = None) -> TypedColumn:
    """Parse a text column as the `expected` training column, or else by its contents."""
    check_polars_usable()
    import polars as pl

    from gaintree.io.cells import Cells
    from gaintree.io.inference.inferrer import TypeInferrer
    from gaintree.io.options import ReadOptions

    name, codes = typed.column.name, typed.values.data
    categories = pl.Series(name, [*typed.column.categories, None], dtype=pl.String)
    cells = Cells(categories.gather(codes).to_frame(), pl.int_range(len(codes), eager=True))
    inferrer = TypeInferrer(ReadOptions())
    series = inferrer.convert_columns(cells, {name: expected})[0]
    column, values = convert_column(name, series)
    return TypedColumn(replace(column, **inferrer.get_formats([series])[name]), values)


def _decode_categories(typed: TypedColumn, numbers: Sequence[object]) -> TypedColumn:
    column, values = typed
    decoded = np.ma.array(np.array(numbers).take(values.data, mode="clip"), mask=values.data < 0)
    return convert_column(column.name, decoded)


def _may_hold_values(column: Column) -> bool:
    if not is_text(column):
        return False
    sample = column.categories[:: len(column.categories) // SAMPLE_SIZE + 1]
    return sum(bool(_STARTS_LIKE_VALUE.match(str(text))) for text in sample) >= len(sample) / 2


def _are_digit_codes(column: Column) -> bool:
    """Return whether the digits name things. Without a stray word, the caller made them text."""
    texts = [str(text) for text in column.categories]
    numerals = [text for text in texts if any(map(str.isdigit, text))]
    if not all(map(str.isdigit, numerals)):
        return False
    widths = set(map(len, numerals))
    is_fixed_width = len(widths) == 1 and min(widths) >= MIN_CODE_WIDTH
    return len(numerals) == len(texts) or is_fixed_width or bool(_CODE_NAME.search(column.name))

"""Escape the text in a CSV file that a spreadsheet would evaluate, and reverse that on reading."""

import polars as pl

from gaintree.io.cells import cast_to_string
from gaintree.io.inference.numbers import matches_number_shape

# Text that already has the apostrophe gets another, so that the escape is reversible.
_FORMULA = r"'*(?:\s*[=+\-@]|[\t\r])"


def escape_formulas(column: pl.Series) -> pl.Series:
    """Prefix an apostrophe to text that a spreadsheet would evaluate, but not to numbers."""
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Time):
        return column
    text = cast_to_string(column)
    is_formula = text.str.contains(f"^{_FORMULA}").fill_null(False)
    if is_formula.any():
        is_number = matches_number_shape(text.str.strip_chars(" ")) | (text == "-")
        is_formula &= ~is_number.fill_null(False)
    return ("'" + text).zip_with(is_formula, text).alias(column.name) if is_formula.any() else text


def unescape_formulas(text: pl.Series) -> pl.Series:
    if not text.str.starts_with("'").any():
        return text
    return text.str.replace(f"^'({_FORMULA})", "${1}")

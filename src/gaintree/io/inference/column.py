"""Columns of text before type inference: normalisation, missing markers and error messages."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import polars as pl

from gaintree._util.text import format_count
from gaintree.errors import DataError
from gaintree.io.cells import Cells
from gaintree.io.names import quote_text
from gaintree.io.options import format_option

# What spreadsheets and databases write for a missing value. These are never categories.
_MISSING_MARKERS = (
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
    *("<NA>", "NaN", "NULL", "\\N"),
)
# For numbers, dates and booleans, in lower case. A single dash is absent, because accountants write
# it for zero.
NON_TEXT_MISSING_MARKERS = (
    *map(str.lower, _MISSING_MARKERS),
    *("na", "n/a", "n.a.", "nat", ".", "..", "...", "--", "---", "----", "-----"),
)
# In a column with these values, NA is Namibia or North America.
_REGION_CODE = r"^(?:[A-Z]{2}|(?i:emea|apac|apj|latam|eur|europe|asia|africa|oceania))$"
_NON_REGION_CODES = ("NA", "NO", "OK", "JA", "SI")


def mask_missing_values(text: pl.Series, markers: Sequence[str]) -> pl.Series:
    """Replace the cells that equal one of `markers`, in any letter case, with null."""
    if not markers:
        return text
    return text.set(
        text.str.to_lowercase().is_in([marker.strip().lower() for marker in markers]), None
    )


def mask_missing_markers(
    text: pl.Series, cells: Cells, categories: Collection[object] = ()
) -> pl.Series:
    """Replace markers such as #N/A in a categorical column with null, and NA unless it is a code.

    A model's training `categories` are never replaced.
    """
    is_marker = text.is_in(
        [marker for marker in ("NA", *_MISSING_MARKERS) if marker not in categories]
    )
    if cells.has_nulls or not is_marker.any():
        return text
    values = pl.Series([*text.unique(), *map(str, categories)], dtype=pl.String)
    if (
        not cells.has_quoted_codes
        and (values.str.contains(_REGION_CODE) & ~values.is_in(_NON_REGION_CODES)).any()
    ):
        is_marker &= text != "NA"
    return text.set(is_marker.fill_null(False) & ~is_quoted(text.name, cells), None)


def is_quoted(name: str, cells: Cells) -> pl.Series:
    return cells.row_numbers.is_in(cells.quoted_rows.get(name, []))


MAX_REPORTED_ERRORS = 10  # bad cells of one column, or bad columns of one file


@dataclass(frozen=True)
class TextColumn:
    """Stripped cells, with null for missing values, and their row numbers."""

    cells: pl.Series
    row_numbers: pl.Series

    @property
    def name(self) -> str:
        return self.cells.name

    def with_cells(self, cells: pl.Series) -> TextColumn:
        return replace(self, cells=cells.alias(self.name))

    def find_first(self, row_mask: pl.Series) -> tuple[str, int]:
        """Return the first cell that `row_mask` selects, and its row number."""
        index = row_mask.arg_true()[0]
        return self.cells[index], self.row_numbers[index]

    def format_example(self, row_mask: pl.Series) -> str:
        cell, row = self.find_first(row_mask)
        return f"{quote_text(cell)} in row {row}"

    def make_error(self, problem: str) -> DataError:
        return DataError(f"Column {quote_text(self.name)} {problem}")

    def format_examples(self, row_mask: pl.Series) -> str:
        """List the distinct cells that `row_mask` selects, each with its first row number."""
        first_indices = (row_mask & self.cells.is_first_distinct()).arg_true()
        examples = [
            f"{quote_text(self.cells[i])} in row {self.row_numbers[i]}"
            for i in first_indices[:MAX_REPORTED_ERRORS]
        ]
        n_omitted = len(first_indices) - len(examples)
        return ", ".join(examples) + (
            f" and {format_count(n_omitted, 'other value')}" if n_omitted else ""
        )

    def make_type_error(
        self, row_mask: pl.Series, expected_type: str, *, is_from_training: bool
    ) -> DataError:
        """Return the error for the cells in `row_mask`, which are not of `expected_type`."""
        examples = self.format_examples(row_mask)
        hint = self.format_missing_hint(row_mask)
        if is_from_training:
            return self.make_error(f"held {expected_type} in training, but has {examples}. {hint}.")
        return self.make_error(
            f"holds {expected_type}, but has {examples}. {hint}, or, if the column holds "
            f"categories, pass {format_option('categorical', self.name)}."
        )

    def format_missing_hint(self, row_mask: pl.Series) -> str:
        option_text = format_option("missing_values", self.find_first(row_mask)[0][:60])
        return f"For a word that means missing, pass {option_text}. Correct any other"


def normalize_text(text: pl.Series) -> pl.Series:
    """Remove invisible differences: surrounding whitespace and the Unicode form of accents."""
    if text.str.contains(r"[^\x00-\x7f]").any():
        text = text.str.normalize("NFC").str.replace_all("[\u00a0\u202f]", " ")
        text = text.str.replace_all("[\u200b\ufeff]", "")
    return text.str.strip_chars().str.strip_chars_end("\0")


def is_normalized(text: pl.Series) -> bool:
    """Return whether `normalize_text` would change nothing, and no cell is blank or "?"."""
    return bool(text.str.contains(r"^[!->@-~](?:[ -~]*[!-~])?$").all())


def capture_error[Item, Result](
    function: Callable[[Item], Result], item: Item
) -> Result | DataError:
    """Return `function(item)` or its `DataError`, for `raise_captured_errors`."""
    try:
        return function(item)
    except DataError as error:
        return error


def raise_captured_errors[Result](results: Sequence[Result | DataError]) -> list[Result]:
    errors = [str(result) for result in results if isinstance(result, DataError)]
    if len(errors) > MAX_REPORTED_ERRORS:
        errors[MAX_REPORTED_ERRORS:] = [
            f"And {format_count(len(errors) - MAX_REPORTED_ERRORS, 'more column')}."
        ]
    if errors:
        raise DataError("\n".join(errors))
    return [result for result in results if not isinstance(result, DataError)]

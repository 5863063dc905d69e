"""Convert cells to typed columns, for every file format.

A column is first classified as numbers, dates, booleans or text. Numbers and dates may then need a
notation: the decimal mark or the date order. It comes from the user's option, the column itself,
the rest of the file or the training file, in that order. If none determines it, reading raises.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
import polars as pl

from gaintree._util.threads import get_thread_count, map_in_threads
from gaintree.errors import DataError, warn_user
from gaintree.io.cells import Cells, cast_to_string
from gaintree.io.inference.column import (
    NON_TEXT_MISSING_MARKERS,
    TextColumn,
    capture_error,
    is_normalized,
    is_quoted,
    mask_missing_markers,
    mask_missing_values,
    normalize_text,
    raise_captured_errors,
)
from gaintree.io.inference.dates import DateParser, matches_date_shape, parse_iso_dates
from gaintree.io.inference.numbers import (
    NumberParser,
    extract_units,
    has_unambiguous_point,
    is_number,
    matches_number_shape,
    parse_plain_numbers,
    strip_unit,
)
from gaintree.io.names import quote_text
from gaintree.io.options import ReadOptions, format_option
from gaintree.schema import Column, Kind

_MIN_PARALLEL_ROWS = 50_000
_SAMPLE_SIZE = 256
_MAX_CATEGORY_MEASUREMENTS = 10  # so few distinct values, such as 36 months, are categories
_DOTTED_TIME = r"^(?:[01]?[0-9]|2[0-3])\.[0-5][0-9]\.[0-5][0-9]$"


def infer_column_type(
    text: pl.Series, *, is_text_declared: bool
) -> Literal["number", "date", "boolean"] | None:
    """Return the type of the cells, allowing for a few typing errors, or None for text."""
    sampled_cells = [cell.lower() for cell in _sample_cells(text.drop_nulls())]
    sampled_values = [cell for cell in sampled_cells if cell not in NON_TEXT_MISSING_MARKERS]
    may_be_typed = re.search("[0-9]|true|false", "".join(sampled_values))
    if len(sampled_values) > len(sampled_cells) / 8 > 0 and not may_be_typed:
        return None  # no digits in a sample, so text
    values = mask_missing_values(text, NON_TEXT_MISSING_MARKERS).drop_nulls()
    sample = _sample_cells(values)
    if values.is_empty() or parse_booleans(sample) is not None:
        return "boolean" if len(values) else None
    if sample.str.contains(_DOTTED_TIME).all() and _is_dotted_time_column(values):
        return None
    if matches_date_shape(sample).sum() > len(sample) / 4:
        return "date" if _has_only_rare_mismatches(values, matches_date_shape(values)) else None
    is_numeric = matches_number_shape(sample).sum() > len(sample) / 4
    if is_numeric and not is_code_column(values, is_text_declared):
        return "number" if _has_only_rare_mismatches(values, is_number(values)) else None
    return None


def _sample_cells(cells: pl.Series) -> pl.Series:
    # Sample at random, since a fixed step could coincide with a cycle in the rows.
    return cells.sample(_SAMPLE_SIZE, seed=0) if len(cells) > _SAMPLE_SIZE else cells


def infer_unit(text: pl.Series, *, is_numeric: bool = False) -> str | None:
    """Return the unit that a column's numbers share. `is_numeric` is set if the user said so."""
    values = text.drop_nulls()
    if not values.head(_SAMPLE_SIZE).str.contains(r"^[^0-9]?[0-9].*[^0-9.]").any():
        return None
    values = mask_missing_values(values, NON_TEXT_MISSING_MARKERS).drop_nulls().unique()
    if len(values) <= _MAX_CATEGORY_MEASUREMENTS and not is_numeric:
        return None
    units = extract_units(values)
    if units.drop_nulls().n_unique() != 1 or 2 * units.null_count() > len(units):
        return None
    unit: str = units.drop_nulls()[0]
    return unit if is_numeric or is_number(strip_unit(values, unit)).all() else None


def parse_booleans(text: pl.Series) -> pl.Series | None:
    lower = text.str.to_lowercase()
    return lower == "true" if lower.is_in(["true", "false"]).all() else None


def is_code_column(text: pl.Series, is_text_declared: bool) -> bool:
    """Return whether the digits are codes: 02134, or integers too long to store exactly."""
    if is_text_declared and text.str.contains(r"^[0-9]+$").all():
        return True
    lengths = text.str.len_bytes()
    candidates = text.filter((text.str.starts_with("0") & (lengths > 1)) | (lengths > 18))
    if candidates.is_empty():
        return False
    digits = candidates.filter(candidates.str.contains(r"^[+-]?[0-9]+$"))
    if digits.cast(pl.Int64, strict=False).has_nulls() and not text.str.contains("[.,]").any():
        return True
    padded = digits.filter(digits.str.starts_with("0"))
    return not padded.is_empty() and not _is_padded_count_column(text, padded)


def _is_padded_count_column(text: pl.Series, padded: pl.Series) -> bool:
    """Return whether zero-padded values vary in width (0, 01, 10), which codes do not."""
    digits = text.filter(text.str.contains("^[0-9]+$")).unique()
    widths, (width, *other_widths) = set(digits.str.len_bytes()), set(padded.str.len_bytes())
    if other_widths or digits.cast(pl.Int64, strict=False).n_unique() < len(digits):
        return False  # 030 beside 0221, or 07 beside 7
    return len(widths) > 1 and (width == 2 or (width == 3 and min(widths) == 1))


def _is_dotted_time_column(cells: pl.Series) -> bool:
    """Return whether cells such as 18.00.00 are times, because some are not valid dates."""
    is_invalid_date = cells.str.contains(r"^0?0\.|\.(?:00|1[3-9]|[2-5][0-9])\.")
    return bool(cells.str.contains(_DOTTED_TIME).all() and is_invalid_date.any())


def _has_only_rare_mismatches(cells: pl.Series, is_match: pl.Series) -> bool:
    """Return whether the mismatched cells are typing errors, not categories such as 5more."""
    values = cells.filter(is_match)
    mismatches = cells.filter(~is_match)
    is_rare = len(mismatches) < len(values) and len(mismatches) <= max(2, len(values) / 20)
    return is_rare or values.n_unique() > max(10, 5 * mismatches.n_unique())


# A typed column, or one that still needs its decimal mark or date order.
type ClassifiedColumn = pl.Series | NumberParser | DateParser
# How each column was written, as fields of `Column`.
type ColumnFormats = dict[str, dict[str, Any]]


@dataclass
class TypeInferrer:
    """Convert the batches of one file, and record their notations so that all batches agree."""

    options: ReadOptions
    decimal_marks: dict[str, str] = field(default_factory=dict)  # by the column that required it
    date_orders: dict[str, str] = field(default_factory=dict)
    resolved_notations: dict[str, str] = field(default_factory=dict)  # of the ambiguous columns
    symbols: dict[str, str] = field(default_factory=dict)  # currency signs, % and units
    assumed_decimals: dict[str, str] = field(default_factory=dict)  # an example, such as 12.500
    categories: dict[str, pl.Series] = field(default_factory=dict)  # where already computed
    warned_columns: set[str] = field(default_factory=set)  # with a unit mismatch

    def convert_columns(
        self, cells: Cells, training_columns: Mapping[str, Column | None]
    ) -> list[pl.Series]:
        """Convert each named column to its training column's type, or infer it if None."""

        def classify_column(name: str) -> ClassifiedColumn:
            return self._classify_column(cells, name, training_columns[name])

        n_threads = get_thread_count(-1) if len(cells.row_numbers) > _MIN_PARALLEL_ROWS else 1
        results = map_in_threads(
            partial(capture_error, classify_column), training_columns, n_threads
        )
        classified = dict(zip(training_columns, results, strict=True))
        mark = _get_common_value(self.decimal_marks)
        order = _get_common_value(self.date_orders)

        def parse_column(name: str) -> pl.Series:
            column, training_column = classified[name], training_columns[name]
            if isinstance(column, DataError):
                raise column
            if isinstance(column, NumberParser):
                column = self._parse_numbers(
                    column, self._resolve_mark(column, mark, training_column, cells)
                )
            elif isinstance(column, DateParser):
                column = column.parse(self._resolve_order(column, order, training_column))
            column = self._mask_missing_numbers(column)
            if training_column and training_column.is_number:
                self._compare_units(column, training_column)
            return column

        return raise_captured_errors(
            [capture_error(parse_column, name) for name in training_columns]
        )

    def get_formats(self, columns: Sequence[pl.Series]) -> ColumnFormats:
        mark = self.options.decimal or _get_common_value(self.decimal_marks)
        default_notations = {column.name: mark for column in columns if column.dtype.is_numeric()}
        notations = (
            default_notations | self.decimal_marks | self.date_orders | self.resolved_notations
        )
        return {
            column.name: {
                "notation": notations.get(column.name),
                "symbol": self.symbols.get(column.name),
                "span": _compute_span(column),
            }
            for column in columns
        }

    def _classify_column(
        self, cells: Cells, name: str, training_column: Column | None
    ) -> ClassifiedColumn:
        raw = self._select_raw_column(cells, name, training_column)
        if raw.dtype != pl.String:
            if cells.separator:  # parsed as it was split
                self.decimal_marks[name] = "."
            expected = Column(name, Kind.FLOAT) if name in self.options.numeric else training_column
            if expected and not expected.is_category and not _matches_training_type(raw, expected):
                raw = cast_to_string(raw)
            else:
                return self._convert_stored_column(
                    raw, as_text=not training_column and name in self.options.categorical
                )
        if training_column and training_column.is_category:
            return self._convert_categories(raw, training_column, cells)
        if not training_column and name in self.options.categorical:
            return self._clean_text(raw)
        if not training_column and self._is_plain_category_column(raw):
            return raw
        if not training_column or training_column.is_number:
            numbers = self._parse_plain_numbers(raw, cells, training_column)
            if numbers is not None:
                return numbers
        return self._classify_text(self._clean_text(raw, cells), cells, training_column)

    def _select_raw_column(
        self, cells: Cells, name: str, training_column: Column | None
    ) -> pl.Series:
        """Return a column's cells. With value labels, the model or an option may pick the form."""
        if labelled := cells.labelled_columns.get(name):
            if training_column:
                has_labels = any(isinstance(each, str) for each in training_column.categories)
                return labelled.labels if has_labels else labelled.codes
            if name in self.options.numeric:
                return labelled.codes
            if name in self.options.categorical:
                return labelled.labels
        return cells.frame[name]

    def _is_plain_category_column(self, raw: pl.Series) -> bool:
        """Return whether a long column has a few words that need no cleaning, as a fast path."""
        if len(raw) < _MIN_PARALLEL_ROWS or raw.name in self.options.numeric:
            return False
        head = raw.head(16 * _SAMPLE_SIZE).drop_nulls().unique()
        if not 0 < len(head) <= _SAMPLE_SIZE or head.str.contains("[0-9]").any():
            return False
        distinct = raw.unique().drop_nulls()
        if distinct.str.contains("(?i)[0-9]|true|false|inf").any():
            return False
        has_markers = mask_missing_values(distinct, NON_TEXT_MISSING_MARKERS).has_nulls()
        if has_markers or not self._clean_text(distinct).equals(distinct):
            return False
        self.categories[raw.name] = distinct
        return True

    def _classify_text(
        self, text: pl.Series, cells: Cells, training_column: Column | None
    ) -> ClassifiedColumn:
        text = self._strip_unit(text, training_column)
        if training_column:
            column_type: str | None = "number" if training_column.is_number else "date"
        elif text.name in self.options.numeric or text.name in self.symbols:
            column_type = "number"
        else:
            column_type = infer_column_type(text, is_text_declared=cells.is_text_declared)
        if column_type is None:
            return mask_missing_markers(text, cells)
        values = TextColumn(mask_missing_values(text, NON_TEXT_MISSING_MARKERS), cells.row_numbers)
        if column_type == "number":
            return self._classify_numbers(values, cells, training_column)
        if column_type == "date":
            return self._classify_dates(values, training_column)
        booleans = parse_booleans(values.cells)
        return mask_missing_markers(text, cells) if booleans is None else booleans

    def _strip_unit(self, text: pl.Series, training_column: Column | None) -> pl.Series:
        """Remove the column's unit. Any other unit remains, and fails to parse as a number."""
        if training_column:
            unit = training_column.symbol
            is_unit = unit is not None and (extract_units(text) == unit).any()
            unit = unit if is_unit else None
        else:
            unit = infer_unit(text, is_numeric=text.name in self.options.numeric)
        if unit is None:
            return text
        self.symbols[text.name] = unit
        return strip_unit(text, unit)

    def _parse_plain_numbers(
        self, text: pl.Series, cells: Cells, training_column: Column | None
    ) -> pl.Series | None:
        """Parse numbers without grouping or symbols, as a fast path. Return None otherwise."""
        numbers = parse_plain_numbers(text)
        if numbers is None or (not training_column and numbers.null_count() == len(numbers)):
            return None
        if numbers.dtype == pl.Int64:
            is_declared = training_column or text.name in (*self.options.numeric, *self.symbols)
            return (
                numbers if is_declared or not is_code_column(text, cells.is_text_declared) else None
            )
        mark = self._get_mark(text.name)
        if mark == "," or not has_unambiguous_point(text.head(256)):
            return None
        if text.name not in cells.numeric_columns:
            self.decimal_marks[text.name] = "."
        return numbers

    def _classify_numbers(
        self, values: TextColumn, cells: Cells, training_column: Column | None
    ) -> ClassifiedColumn:
        if (plain := self._parse_plain_numbers(values.cells, cells, training_column)) is not None:
            return plain
        parser = NumberParser(values)
        if not parser.is_number.all():
            raise values.make_type_error(
                ~parser.is_number, "numbers", is_from_training=bool(training_column)
            )
        if values.name in cells.numeric_columns:
            return self._parse_numbers(parser, ".")
        if not self.options.decimal and (mark := parser.infer_mark()):
            self.decimal_marks.setdefault(values.name, mark)
        return parser

    def _parse_numbers(self, parser: NumberParser, mark: str) -> pl.Series:
        if parser.symbol:
            self.symbols[parser.column.name] = parser.symbol
        return parser.parse(mark)

    def _compare_units(self, numbers: pl.Series, training_column: Column) -> None:
        """Warn if the currency or percent sign differs from training. 0.05 may replace 5%."""
        symbol, training_symbol = self.symbols.get(numbers.name), training_column.symbol
        if symbol is None:
            differs = training_symbol == "%" and bool((numbers.cast(pl.Float64).abs() > 1).any())
        else:
            differs = symbol != training_symbol and (symbol == "%" or training_symbol is not None)
        if differs and numbers.name not in self.warned_columns:
            self.warned_columns.add(numbers.name)
            _warn_unit_mismatch(numbers.name, symbol, training_symbol)

    def _classify_dates(
        self, values: TextColumn, training_column: Column | None
    ) -> ClassifiedColumn:
        if training_column:  # 20240305 is a date only where one is expected
            compact = r"^([0-9]{4})([0-9]{2})([0-9]{2})$"
            values = values.with_cells(values.cells.str.replace(compact, "${1}-${2}-${3}"))
        if (datetimes := parse_iso_dates(values.cells)) is not None:
            return datetimes
        is_date = matches_date_shape(values.cells)
        if not is_date.all():
            raise values.make_type_error(~is_date, "dates", is_from_training=bool(training_column))
        parser = DateParser(values, training_column.span if training_column else None)
        if order := parser.infer_order():
            self.date_orders.setdefault(values.name, order)
        return parser

    def _convert_categories(
        self, raw: pl.Series, training_column: Column, cells: Cells
    ) -> pl.Series:
        """Convert a categorical column, preserving every category that occurred in training."""
        text, categories = self._clean_text(raw, cells), training_column.categories
        if not categories or isinstance(categories[0], str):
            text = mask_missing_markers(text, cells, categories)
            # A model that was fitted on a frame may have categories such as " a" or "?".
            names = pl.Series(categories, dtype=pl.String)
            unusual_categories = names.filter(self._clean_text(names).ne_missing(names))
            if unusual_categories.is_empty():
                return text
            by_normalized_text = dict(
                zip(normalize_text(unusual_categories), unusual_categories, strict=True)
            )
            restored = normalize_text(raw).replace_strict(
                by_normalized_text, default=None, return_dtype=pl.String
            )
            return raw.zip_with(
                raw.is_in(list(categories)).fill_null(False), restored.fill_null(text)
            )
        values = mask_missing_values(text, NON_TEXT_MISSING_MARKERS)
        typed = parse_booleans(values) if training_column.is_boolean else None
        typed = parse_plain_numbers(values) if typed is None else typed
        return values if typed is None else typed

    def _get_mark(self, name: str) -> str | None:
        """Return a column's decimal mark, if an option or an earlier cell has determined it."""
        mark = self.options.decimal or self.decimal_marks.get(name)
        return mark or self.resolved_notations.get(name)

    def _resolve_mark(
        self,
        parser: NumberParser,
        file_notation: str | None,
        training_column: Column | None,
        cells: Cells,
    ) -> str:
        name = parser.column.name
        mark = self._get_mark(name)
        if mark is None and not parser.is_ambiguous.any():
            return "."
        if mark is None:
            conventional_mark = parser.get_conventional_mark(has_semicolons=cells.separator == ";")
            if len(set(self.decimal_marks.values())) > 1:  # other columns have both marks
                conventional_mark = None
            first_cell = parser.stripped_cells.filter(parser.is_ambiguous)[0]
            if conventional_mark == "." and "." in first_cell and not file_notation:
                self.assumed_decimals[name] = first_cell
            mark = (
                _infer_mark_from_training(parser, training_column, file_notation, conventional_mark)
                if training_column
                else file_notation or conventional_mark
            )
        if mark is None:
            raise parser.make_ambiguity_error()
        self.resolved_notations[name] = mark
        return mark

    def _resolve_order(
        self, parser: DateParser, file_notation: str | None, training_column: Column | None
    ) -> str:
        name = parser.column.name
        order = self.options.date_order or self.date_orders.get(name)
        order = order or self.resolved_notations.get(name)
        if order is None and not parser.is_ambiguous.any():
            return parser.valid_orders[0]
        training_order = training_column.notation if training_column else None
        if order is None and file_notation in parser.valid_orders:
            order = file_notation
        if order is None and training_order is not None and training_order in parser.valid_orders:
            _warn_training_notation(
                parser.column, parser.is_ambiguous, "date_order", training_order
            )
            order = training_order
        if order is None:
            raise parser.make_ambiguity_error()
        self.resolved_notations[name] = order
        return order

    def _convert_stored_column(self, raw: pl.Series, *, as_text: bool) -> pl.Series:
        """Apply the missing-value and categorical options to a column that its format has typed."""
        if self.options.missing_values and raw.dtype in (pl.Enum, pl.Categorical):
            is_missing = mask_missing_values(
                cast_to_string(raw), self.options.missing_values
            ).is_null()
            raw = pl.select(pl.when(~is_missing).then(raw)).to_series()
        if as_text and raw.dtype != pl.Enum:
            return mask_missing_values(cast_to_string(raw), self.options.missing_values)
        return raw

    def _clean_text(self, raw: pl.Series, cells: Cells | None = None) -> pl.Series:
        if not is_normalized(raw):
            raw = normalize_text(raw)
            is_blank = raw.is_in(["", "?"])
            raw = raw.set(is_blank & ~is_quoted(raw.name, cells) if cells else is_blank, None)
        return mask_missing_values(raw, self.options.missing_values)

    def _mask_missing_numbers(self, column: pl.Series) -> pl.Series:
        """Mask numeric missing-value markers by value, so that -999 also matches -999.0."""
        if not self.options.missing_values or not column.dtype.is_numeric():
            return column
        codes = pl.Series(self.options.missing_values).cast(pl.Float64, strict=False).drop_nulls()
        is_missing = column.cast(pl.Float64).is_in(codes.to_list())
        return pl.select(pl.when(~is_missing).then(column)).to_series()


def _infer_mark_from_training(
    parser: NumberParser,
    training_column: Column,
    file_notation: str | None,
    conventional_mark: str | None,
) -> str | None:
    """Return the decimal mark of cells such as 85.000, from the training range and notation."""
    range_mark = (
        parser.infer_mark_from_range(*training_column.span) if training_column.span else None
    )
    if file_notation:
        return file_notation if range_mark in (None, file_notation) else None
    mark = range_mark or training_column.notation or conventional_mark
    if mark is None:
        return None
    has_decimals = mark in parser.stripped_cells.filter(parser.is_ambiguous)[0]
    is_new = has_decimals and training_column.kind is Kind.INTEGER
    if is_new and not range_mark:
        return None
    if is_new or mark != conventional_mark:
        _warn_training_notation(parser.column, parser.is_ambiguous, "decimal", mark)
    return mark


def _matches_training_type(stored: pl.Series, training_column: Column) -> bool:
    if training_column.kind in (Kind.DATE, Kind.TIMESTAMP):
        return stored.dtype.is_temporal()
    return stored.dtype.is_numeric() or stored.dtype == pl.Boolean


def _get_common_value(notations: Mapping[str, str]) -> str | None:
    distinct = set(notations.values())
    return distinct.pop() if len(distinct) == 1 else None


def _warn_training_notation(
    column: TextColumn, is_ambiguous: pl.Series, name: str, value: str
) -> None:
    warn_user(
        f"Column {quote_text(column.name)} has {column.format_example(is_ambiguous)}, which could "
        f"be read in two ways. It was read as the training file was, with "
        f"{format_option(name, value)}."
    )


def _warn_unit_mismatch(name: str, symbol: str | None, training_symbol: str | None) -> None:
    actual, expected = (
        f"numbers with {sign}" if sign else "bare numbers" for sign in (symbol, training_symbol)
    )
    explanation = (
        "5% is read as 0.05, and 5 as 5"
        if "%" in (symbol, training_symbol)
        else "Nothing is converted"
    )
    warn_user(
        f"Column {quote_text(name)} has {actual}, but had {expected} in training. {explanation}. "
        f"If the units differ, write them as in training."
    )


def _compute_span(column: pl.Series) -> tuple[float, float] | None:
    """Compute `Column.span`, rounded so that a saved model reveals no row's value."""
    if column.dtype in (pl.Date, pl.Datetime):
        years = column.dt.year().drop_nulls().clip(1, 9999).to_numpy()
        return (float(years.min()), float(years.max())) if len(years) else None
    if not column.dtype.is_numeric():
        return None
    magnitudes = np.abs(column.gather_every(len(column) // 1000 + 1).cast(pl.Float64).to_numpy())
    powers = np.log10(magnitudes[(magnitudes > 1e-300) & (magnitudes < 1e300)])
    return (10.0 ** round(powers.min()), 10.0 ** round(powers.max())) if len(powers) else None

"""Parse formatted numbers: 1,234.5 and 1.234,5, $12, 7%, (300)."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from gaintree.errors import DataError
from gaintree.io.inference.column import TextColumn
from gaintree.io.options import format_option

_CURRENCY_CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|BRL|MXN|SEK|NOK|DKK|PLN|CZK|ZAR"
_CURRENCY = rf"(?:US|CA|AU|NZ|HK|[RCAS])?\p{{Sc}}|{_CURRENCY_CODES}|kr\.?|zł|Kč|Rs\.?"
_UNIT = rf"\s*(?:{_CURRENCY}|%)\s*"
_SPACE = r"[ \u2009'’]"
_BODY = r"[0-9.,](?:[0-9.,' \u2009’]*[0-9.])?(?:[eE][+\-−]?[0-9]+)?"
_SIGNED = rf"(?:[+\-−]?(?:{_UNIT})?{_BODY}|{_UNIT}[+\-−]{_BODY}|[+\-−]?{_BODY}{_UNIT}|{_BODY}-)"
_ZERO = rf"(?:{_CURRENCY})\s*-|-\s*(?:{_CURRENCY})"  # in Excel's accounting format
_FORMATTED = rf"^(?:{_SIGNED}|{_ZERO}|(?:{_UNIT})?\((?:{_UNIT})?{_BODY}(?:{_UNIT})?\))$"
_DECIMAL_COMMA_CURRENCY = r"€|EUR|R\$|BRL|kr|[SND][EOK]K|zł|PLN|Kč|CZK"
_INFINITY = r"[+-]?(?i:inf|infinity)"

# A number and a unit of measurement. Without a space, only these symbols count: 12B is a code.
_UNIT_SYMBOLS = (
    "[mk]?g|lbs?|oz|[mck]?m|ft|in|mi|m[lL]|m?s|min|h|km/h|mph|k?Wh?|[kMG]?Hz|[kKMGT]B|m[2²³]|°[CF]?"
)
_MEASUREMENT = (
    rf"^[+\-−]?[0-9][0-9.,]*(?:({_UNIT_SYMBOLS})| ([\p{{L}}°][\p{{L}}°²³/]{{0,11}}[23]?))$"
)

# In 1,234 or 1.234, the mark may be a decimal mark or a thousands separator.
_AMBIGUOUS = re.compile(r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$")
_PLAIN = re.compile(r"(?:-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?)?")


def _make_number_pattern(decimal: str, thousands: str) -> str:
    groups = (
        rf"[1-9][0-9]{{0,2}}(?:(?:[{thousands}][0-9]{{3}})+|(?:{_SPACE}[0-9]{{3}})+)"
        rf"|[1-9][0-9]?(?:,[0-9]{{2}})+[{thousands}][0-9]{{3}}"  # lakhs and crores
    )
    digits = rf"(?:[0-9]+|{groups})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return rf"^(?:[+-]?(?:{digits})(?:[eE][+-]?[0-9]+)?|{_INFINITY})$"


_NUMBER_PATTERNS = {".": _make_number_pattern(".", ","), ",": _make_number_pattern(",", ".")}


def parse_plain_numbers(cells: pl.Series) -> pl.Series | None:
    """Parse cells with no grouping or symbols. Return None if any cell is not such a number."""
    for dtype in (pl.Int64, pl.Float64):
        if cells.head(64).cast(dtype, strict=False).null_count() == cells.head(64).null_count():
            numbers = cells.cast(dtype, strict=False)
            if numbers.null_count() == cells.null_count():
                return numbers.fill_nan(None) if dtype is pl.Float64 else numbers
    return None


def matches_number_shape(cells: pl.Series) -> pl.Series:
    """Return which cells consist of digits and the signs and symbols that a number may have."""
    return cells.str.contains(f"{_FORMATTED}|^{_INFINITY}$")


def is_number(cells: pl.Series) -> pl.Series:
    """Return which cells are valid numbers under either decimal mark."""
    is_plain = cells.cast(pl.Float64, strict=False).is_not_null()
    return (
        is_plain
        if is_plain.all()
        else _strip_symbols(cells).str.contains("|".join(_NUMBER_PATTERNS.values()))
    )


def extract_units(cells: pl.Series) -> pl.Series:
    """Return the unit of each cell such as "72.5 kg", in the singular. A currency is none."""
    groups = cells.str.extract_groups(_MEASUREMENT).struct.unnest()
    units = groups.to_series(0).fill_null(groups.to_series(1))
    units = units.set(matches_number_shape(cells).fill_null(False), None)
    return units.str.replace(r"^(\p{Ll}{3,}|lb|hr|yr)s$", "${1}")


def strip_unit(cells: pl.Series, unit: str) -> pl.Series:
    numbers = cells.str.extract(r"^([^0-9]?[0-9.,]+)")
    return numbers.zip_with((extract_units(cells) == unit).fill_null(False), cells)


def has_unambiguous_point(cells: Iterable[str | None]) -> bool:
    """Return whether any plain number has a point that cannot be a thousands separator."""
    return any("." in cell and not _AMBIGUOUS.match(cell) for cell in cells if cell)


def is_plain_decimal_column(cells: Sequence[str]) -> bool:
    return all(map(_PLAIN.fullmatch, cells)) and has_unambiguous_point(cells)


def _strip_symbols(cells: pl.Series) -> pl.Series:
    """Remove currency and percent signs, and move any minus sign to the front."""
    return (
        cells.set(~matches_number_shape(cells).fill_null(True), "x")
        .str.replace_all(_UNIT, "")
        .str.replace_all("−", "-", literal=True)
        .str.replace(r"^\((.*)\)$|^(.*)-$", "-${1}${2}")
        .replace("-", "0")
    )


@dataclass(frozen=True)
class NumberParser:
    """The parser of a numeric column whose decimal mark is not yet determined."""

    column: TextColumn

    @cached_property
    def plain_numbers(self) -> pl.Series | None:
        return parse_plain_numbers(self.column.cells)

    @cached_property
    def stripped_cells(self) -> pl.Series:
        return (
            _strip_symbols(self.column.cells) if self.plain_numbers is None else self.column.cells
        )

    @cached_property
    def is_valid_by_mark(self) -> dict[str, pl.Series]:
        """For each decimal mark, which cells are valid numbers."""
        if self.plain_numbers is not None:
            has_point = self.stripped_cells.str.contains(".", literal=True)
            return {".": self.stripped_cells != "", ",": ~has_point | self.is_ambiguous}
        return {
            mark: self.stripped_cells.str.contains(pattern)
            for mark, pattern in _NUMBER_PATTERNS.items()
        }

    @cached_property
    def is_ambiguous(self) -> pl.Series:
        return self.stripped_cells.str.contains(_AMBIGUOUS.pattern)

    @cached_property
    def symbols(self) -> pl.Series:
        """Each cell's currency or percent sign."""
        return self.column.cells.str.extract(f"({_CURRENCY}|%)")

    @property
    def symbol(self) -> str | None:
        return (
            None if self.plain_numbers is not None else next(iter(self.symbols.drop_nulls()), None)
        )

    @property
    def is_number(self) -> pl.Series:
        return self.is_valid_by_mark["."] | self.is_valid_by_mark[","]

    def infer_mark(self) -> str | None:
        """Return the decimal mark that some cell of this column requires, if any."""
        needs_point = self.is_valid_by_mark["."] & ~self.is_valid_by_mark[","]
        needs_comma = self.is_valid_by_mark[","] & ~self.is_valid_by_mark["."]
        if needs_point.any() and needs_comma.any():
            raise self.column.make_error(
                f"mixes decimal points and commas: {self.column.format_example(needs_point)} and "
                f"{self.column.format_example(needs_comma)}. Write them one way, or pass "
                f"{format_option('categorical', self.column.name)}."
            )
        return "." if needs_point.any() else "," if needs_comma.any() else None

    def get_conventional_mark(self, has_semicolons: bool) -> str | None:
        """Return the likely decimal mark of a column whose cells allow both, or None."""
        is_ambiguous = self.is_ambiguous
        cells, ambiguous_cells = self.column.cells, self.stripped_cells.filter(is_ambiguous)
        has_comma, has_point = (
            ambiguous_cells.str.contains(mark, literal=True).any() for mark in ",."
        )
        if has_comma and has_point:
            return None
        if has_comma and cells.str.contains(r"^[^R]*[$£¥₹]").any():
            return "."
        # No program writes the decimals 950 and 3,750: it would be 950,000 or else 3,75.
        integers = self.stripped_cells.filter(~is_ambiguous).cast(pl.Int64, strict=False).abs()
        is_grouped = (
            ambiguous_cells.str.ends_with("0").any()
            and (integers >= 100).any()
            and (integers < 1000).all()
        )
        if has_comma:
            return "." if is_grouped else None
        if has_semicolons or cells.str.contains(_DECIMAL_COMMA_CURRENCY).any():
            return "," if is_grouped else None
        return None if is_grouped else "."

    def infer_mark_from_range(self, low: float, high: float) -> str | None:
        """Return the only mark that puts most ambiguous cells near the range `low` to `high`."""
        ambiguous_cells = self.stripped_cells.filter(self.is_ambiguous)
        digits = ambiguous_cells.str.replace_all("[^0-9]", "").cast(pl.Float64)
        digits = digits / 100 if self.symbol == "%" else digits
        magnitudes = {
            mark: (digits / 1000).zip_with(ambiguous_cells.str.contains(mark, literal=True), digits)
            for mark in ".,"
        }
        plausible_marks = [
            m
            for m in magnitudes
            if 2 * magnitudes[m].is_between(low / 10, high * 10).sum() > len(digits)
        ]
        return plausible_marks[0] if len(plausible_marks) == 1 else None

    def make_ambiguity_error(self) -> DataError:
        is_ambiguous = self.is_ambiguous
        cell = self.stripped_cells.filter(is_ambiguous)[0]
        mark, other_mark, mark_name = (",", ".", "comma") if "," in cell else (".", ",", "point")
        return self.column.make_error(
            f"has an ambiguous {mark_name}: {self.column.format_example(is_ambiguous)} could be "
            f"{cell.replace(mark, '')} or {cell.replace(mark, '.')}. Pass "
            f"{format_option('decimal', other_mark)} for the first, or "
            f"{format_option('decimal', mark)} for the second."
        )

    def parse(self, mark: str) -> pl.Series:
        if mark == "." and self.plain_numbers is not None:
            return self.plain_numbers
        if not self.is_valid_by_mark[mark].all():
            raise self.column.make_error(
                f"has {self.column.format_examples(~self.is_valid_by_mark[mark])}, which is not a "
                f"number when the decimal mark is {mark!r}. Correct it, or set "
                f"{format_option('decimal')}."
            )
        self._check_single_unit()
        thousands = "," if mark == "." else r"\."
        plain_text = self.stripped_cells.str.replace_all(f"{thousands}|{_SPACE}", "").str.replace(
            ",", "."
        )
        numbers = parse_plain_numbers(plain_text)
        assert numbers is not None, "the grammar admits only what Polars reads"
        if not self.column.cells.str.contains("%", literal=True).any():
            return numbers
        # Moving the exponent gives the float nearest to 0.071; 7.1 / 100 is its neighbour.
        return (plain_text + "e-2").cast(pl.Float64, strict=False).fill_null(numbers / 100)

    def _check_single_unit(self) -> None:
        cells, units = self.column.cells, self.symbols
        if (units == "%").any():
            # Beside percentages a bare 5 could be 5% or 500%; only zero is safe.
            units = units.fill_null("").set(~cells.str.contains("[1-9]").fill_null(False), "%")
            units = units.set(cells.is_null(), None)
        present_units = units.drop_nulls()
        if present_units.n_unique() > 1:
            raise self.column.make_error(
                f"mixes units: {self.column.format_example(units == present_units[0])} and "
                f"{self.column.format_example(units != present_units[0])}. Convert them to one, or "
                f"pass {format_option('categorical', self.column.name)}."
            )

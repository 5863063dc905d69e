"""The condition that a row must satisfy to take a branch, as data and as text.

Text, rules, plots and every export render these conditions, which only `Split.make_conditions`
creates. `missing` says whether a missing value satisfies one.
"""

from dataclasses import dataclass, replace
from decimal import Decimal
from typing import cast

import numpy as np

from gaintree._util.text import make_printable
from gaintree.schema import Category, Column, Kind

MAX_LISTED_CATEGORIES = 10  # after these, a list ends with "and n more"


@dataclass(frozen=True, slots=True)
class Bound:
    """One end of a range, in the column's stored form: a number, days or ticks."""

    value: int | float
    inclusive: bool


class _Printable:
    __slots__ = ()

    def __str__(self) -> str:
        return format_condition(cast("Condition", self))


@dataclass(frozen=True, slots=True)
class RangeCondition(_Printable):
    """The value lies between the bounds. With neither bound, any known value does."""

    column: Column
    low: Bound | None = None
    high: Bound | None = None
    missing: bool = False


@dataclass(frozen=True, slots=True)
class CategoryCondition(_Printable):
    """The category is one of `codes` or, if `negated`, anything else, new categories included."""

    column: Column
    codes: frozenset[int]
    negated: bool = False
    missing: bool = False

    @property
    def values(self) -> list[Category]:
        """The categories that `codes` stand for."""
        return [self.column.categories[code] for code in sorted(self.codes)]

    @property
    def members(self) -> list[Category]:
        """The categories known from training that satisfy the condition."""
        if not self.negated:
            return self.values
        return [name for code, name in enumerate(self.column.categories) if code not in self.codes]


@dataclass(frozen=True, slots=True)
class MissingCondition(_Printable):
    """The value is a missing value."""

    column: Column
    missing: bool = True


type Condition = RangeCondition | CategoryCondition | MissingCondition


def intersect_conditions(first: Condition, second: Condition) -> Condition:
    """Return the conjunction of two conditions on the same column."""
    missing = first.missing and second.missing
    if isinstance(first, CategoryCondition) and isinstance(second, CategoryCondition):
        return replace(_intersect_categories(first, second), missing=missing)
    if isinstance(first, RangeCondition) and isinstance(second, RangeCondition):
        lows = [bound for bound in (first.low, second.low) if bound]
        highs = [bound for bound in (first.high, second.high) if bound]
        low = max(lows, key=lambda bound: (bound.value, not bound.inclusive), default=None)
        high = min(highs, key=lambda bound: (bound.value, bound.inclusive), default=None)
        return RangeCondition(first.column, low, high, missing)
    if isinstance(first, MissingCondition) or isinstance(second, MissingCondition):
        return MissingCondition(first.column, missing)
    return replace(first if isinstance(first, CategoryCondition) else second, missing=missing)


def _intersect_categories(first: CategoryCondition, second: CategoryCondition) -> CategoryCondition:
    if first.negated and second.negated:
        return CategoryCondition(first.column, first.codes | second.codes, negated=True)
    listed, other = (second, first) if first.negated else (first, second)
    shared = listed.codes - other.codes if other.negated else listed.codes & other.codes
    return CategoryCondition(first.column, shared)


def format_condition(
    condition: Condition, *, named: bool = True, max_categories: int | None = None
) -> str:
    """Format a condition, such as `27.5 <= age < 59.5 or missing`.

    `named=False` omits the column's name, for the edge of a plot. `max_categories` truncates a long
    list. Missing values are mentioned only for columns that had them in training; otherwise they
    follow the heavier branch, as unseen categories do.
    """
    column = condition.column
    name = make_printable(column.name) if named else ""
    match condition:
        case MissingCondition():
            return f"{name} is missing" if named else "missing"
        case RangeCondition(low=None, high=None):
            return f"{name} is not missing" if named else "not missing"
        case RangeCondition():
            text = _format_range(condition, name)
        case CategoryCondition():
            text = _format_categories(condition, name, max_categories)
    return f"{text} or missing" if condition.missing and column.has_missing else text


def _format_range(condition: RangeCondition, name: str) -> str:
    column, low, high = condition.column, condition.low, condition.high
    below = high and f"{'<=' if high.inclusive else '<'} {format_value(column, high.value)}"
    if low is None:
        return f"{name} {below}".lstrip()
    lowest = format_value(column, low.value)
    if high is None:
        return f"{name} {'>=' if low.inclusive else '>'} {lowest}".lstrip()
    return f"{lowest} {'<=' if low.inclusive else '<'} {name or 'x'} {below}"


def _format_categories(condition: CategoryCondition, name: str, max_categories: int | None) -> str:
    column, listed = condition.column, condition.codes
    members = set(range(len(column.categories))) - listed if condition.negated else listed
    if column.anonymous:
        count = f"{len(members):,} of its {len(column.categories):,} values"
        return f"{name}: {count}" if name else count
    is_contiguous = members and len(members) == max(members) - min(members) + 1
    if column.ordered and is_contiguous and 1 < len(members) < len(column.categories):
        return _format_category_range(column, min(members), max(members), name)
    n_others = len(members - column.rare)
    is_negated = condition.negated and (not members or n_others > max(len(listed), 3))
    codes = sorted(listed if is_negated else members - column.rare)
    printed_codes = (
        codes
        if max_categories is None or len(codes) <= max_categories + 1
        else codes[:max_categories]
    )
    listing = ", ".join(format_category(column.categories[code]) for code in printed_codes)
    if len(printed_codes) < len(codes):
        listing += f" and {len(codes) - len(printed_codes):,} more"
    has_rare = not is_negated and column.pool_code in members
    if has_rare:
        listing += ", rare values" if codes else "rare values"
    is_single = len(codes) == 1 and not has_rare
    if not name:
        return f"{'not' if is_single else 'none of'} {listing}" if is_negated else listing
    if is_single:
        return f"{name} {'!=' if is_negated else '='} {listing}"
    return f"{name} {'not in' if is_negated else 'in'} {{{listing}}}"


def _format_category_range(column: Column, first: int, last: int, name: str) -> str:
    """Return the ordered categories from `first` to `last`, such as `B2 < grade <= C3`."""
    below, top = (format_category(column.categories[code]) for code in (first - 1, last))
    if first == 0:
        return f"{name} <= {top}".lstrip()
    if last == len(column.categories) - 1:
        return f"{name} > {below}".lstrip()
    return f"{below} < {name or 'x'} <= {top}"


def format_value(column: Column, value: int | float) -> str:
    """Format a stored number, day or tick, so that it parses back to exactly `value`."""
    if column.kind is Kind.DATE:
        return str(np.datetime64(int(value), "D"))
    if column.kind is Kind.TIMESTAMP:
        timestamp = np.datetime64(int(value), column.unit)
        at_midnight = int(value) % column.ticks_per_day == 0
        text = str(np.datetime_as_string(timestamp, unit="D" if at_midnight else "auto"))
        return text.replace("T", " ") + (" UTC" if column.time_zone else "")
    if column.symbol == "%" and abs(value) < 1e15:
        return f"{Decimal(str(value)).scaleb(2).normalize():f}%"  # 0.071 * 100 is not 7.1
    return str(value).removesuffix(".0")


def parse_number(text: str) -> float:
    """Parse the output of `format_value`, such as `0.453` or `45.3%`."""
    return float(f"{text[:-1].strip()}e-2" if text.endswith("%") else text)


def format_category(value: Category) -> str:
    """Format a category or class, in quotes if it could be read as part of a condition."""
    if not isinstance(value, str):
        return str(value).lower() if isinstance(value, bool) else str(value).removesuffix(".0")
    is_ambiguous = (
        value in ("", "missing", "rare values")
        or value != value.strip()
        or not set(value).isdisjoint(",{}")
    )
    return f'"{make_printable(value)}"' if is_ambiguous else make_printable(value)

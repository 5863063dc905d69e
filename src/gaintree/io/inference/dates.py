"""Parse formatted dates and times: 2024-03-05, 5/3/24 2:30 PM, Mar 5th, 2024."""

import calendar
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import polars as pl

from gaintree.errors import DataError
from gaintree.io.inference.column import TextColumn
from gaintree.io.options import DATE_ORDERS, format_option

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {
    month_name: str(number)
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for month_name in (name, name[:3], name[:4])
}
_MONTH = "|".join(MONTHS)
_DAY, _YEAR = r"[0-9]{1,2}(?:st|nd|rd|th)?", "(?:[0-9]{4}|[0-9]{2})"
_DATE = "|".join(
    [
        *(rf"[0-9]{{4}}{mark}[0-9]{{1,2}}{mark}[0-9]{{1,2}}" for mark in ("-", "/", r"\. ?")),
        *(rf"[0-9]{{1,2}}{mark}[0-9]{{1,2}}{mark}{_YEAR}" for mark in "-/"),
        r"[0-9]{1,2}\. ?[0-9]{1,2}\. ?[0-9]{4}",
        r"[0-9]{2}\.[0-9]{2}\.[0-9]{2}",  # only when padded, or version 1.2.10 would be a date
        rf"{_DAY}\.?[-/ ]?(?:{_MONTH})\.?,?[-/ ]?{_YEAR}",
        rf"(?:{_MONTH})\.?[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",
        rf"[0-9]{{4}}[-/ ](?:{_MONTH})[-/ ][0-9]{{1,2}}",
    ]
)
_TIME = (
    r"(?P<hour>[0-9]{1,2})[:.](?P<minute>[0-9]{2})"
    r"(?:[:.](?P<second>[0-9]{2})(?:[.,](?P<part>[0-9]+))?)?"
    r"\s?(?:(?P<half>[ap])\.?m\.?)?\s?(?P<zone>z|utc|gmt|[+-][0-9]{2}(?::?[0-9]{2})?)?"
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_DATETIME = rf"(?i)^(?:{_WEEKDAY})?(?P<date>{_DATE})(?:(?:t|(?:,| [-–@]| at)?\s+){_TIME})?$"
_FIELDS = r"^(?P<a>[0-9]+|[a-z]+)[^0-9a-z]*(?P<b>[0-9]+|[a-z]+)[^0-9a-z]*(?P<c>[0-9]+)$"
_ORDER_LABELS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


def matches_date_shape(cells: pl.Series) -> pl.Series:
    minutes_and_seconds = r"[ tT][0-9]+:[0-9]+\."  # as in 10:30.55, which is not a time of day
    return cells.str.contains(_DATETIME) & ~cells.str.contains(minutes_and_seconds)


def parse_iso_dates(cells: pl.Series) -> pl.Series | None:
    """Parse ISO 8601 dates or timestamps, as a fast path. Return None if any cell is not one."""
    day = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"
    if cells.str.contains(day + "$").all():
        datetimes = cells.str.to_date("%Y-%m-%d", strict=False)
    elif cells.str.contains(day + r"[T ][0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]{1,6})?$").all():
        spaced = cells.str.replace("T", " ", literal=True)
        datetimes = spaced.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    else:
        return None
    return (
        _as_dates_if_midnight(datetimes) if datetimes.null_count() == cells.null_count() else None
    )


@dataclass(frozen=True)
class DateParser:
    """The parser of a date column whose field order is not yet determined."""

    column: TextColumn
    training_years: tuple[float, float] | None = None

    @cached_property
    def parts(self) -> pl.DataFrame:
        return self.column.cells.str.to_lowercase().str.extract_groups(_DATETIME).struct.unnest()

    @cached_property
    def dates_by_order(self) -> dict[str, pl.Series]:
        """The dates under each order, with null where the date does not exist."""
        days = self.parts["date"].str.replace(r"([0-9])(?:st|nd|rd|th)", "${1}")
        fields = days.str.extract_groups(_FIELDS).struct.unnest()
        return {
            order: self._parse_fields(fields.select(_arrange_fields(order)).unnest("date"))
            for order in DATE_ORDERS
        }

    def _parse_fields(self, fields: pl.DataFrame) -> pl.Series:
        year, is_short = fields["year"], fields["year"].str.contains("^[0-9]{2}$").fill_null(False)
        if is_short.any():
            century_start = self._find_century_start(
                sorted(map(int, year.filter(is_short).unique()))
            )
            full_year = (year.cast(pl.Int64, strict=False) - century_start) % 100 + century_start
            year = full_year.cast(pl.String).zip_with(is_short, year)
        text = year + "-" + fields["month"].replace(MONTHS) + "-" + fields["day"]
        is_year = (year.str.contains("^[0-9]{4}$") & (year != "0000")).fill_null(False)
        return text.set(~is_year, None).str.to_date("%Y-%m-%d", strict=False)

    def _find_century_start(self, short_years: list[int]) -> int:
        """Return the first year of the 100-year window for two-digit years.

        The window is centred on the training years, or else keeps the column's years contiguous: 50
        to 95 are 1950 to 1995, and 98 to 24 are 1998 to 2024.
        """
        if self.training_years:
            return max(int(sum(self.training_years) / 2) - 49, 1000)
        year_increments = {
            b % 100: b - a for a, b in pairwise([*short_years, short_years[0] + 100])
        }
        start = max(year_increments, key=year_increments.__getitem__)
        if len(short_years) < 3 or year_increments[start] < 10:
            return 1969  # as in strptime
        middle = start + (100 - year_increments[start]) // 2
        return 1950 + (middle - 50) % 100 - 49

    @cached_property
    def valid_orders(self) -> list[str]:
        """The orders under which every cell is a date, preferring the conventional ones."""
        days, n_missing = self.parts["date"], self.column.cells.null_count()
        valid_orders = [
            order for order in DATE_ORDERS if self.dates_by_order[order].null_count() == n_missing
        ]
        unusual = {"mdy"} if days.str.contains(".", literal=True).any() else set()
        unusual |= set() if days.str.contains(r"^[0-9]{2}-[0-9]{2}-[0-9]{2}$").any() else {"ymd"}
        if (
            len(valid_orders) > 1
            and "ymd" in valid_orders
            and self._is_year_first_likely(valid_orders[0])
        ):
            unusual -= {"ymd"}
        return [order for order in valid_orders if order not in unusual] or valid_orders

    def _is_year_first_likely(self, other_order: str) -> bool:
        """Return whether 24/10/16 has more plausible years under "ymd" than under `other_order`."""
        years, other_years = (
            self.dates_by_order[order].drop_nulls().dt.year() for order in ("ymd", other_order)
        )
        if not self.training_years:
            return 8 * years.n_unique() <= other_years.n_unique()
        first_year, last_year = self.training_years
        is_near, is_other_near = (
            each.is_between(first_year - 1, last_year + 2).all() for each in (years, other_years)
        )
        return bool(is_near and not is_other_near)

    def infer_order(self) -> str | None:
        """Return the order that this column requires, or None if it is irrelevant or ambiguous."""
        is_order_needed = not all(
            self.dates_by_order[o].equals(self.dates_by_order["dmy"]) for o in DATE_ORDERS
        )
        return self.valid_orders[0] if len(self.valid_orders) == 1 and is_order_needed else None

    @cached_property
    def is_ambiguous(self) -> pl.Series:
        """Which cells have different dates under different valid orders."""
        if not self.valid_orders:
            raise self._make_order_error()
        first, *_ = candidates = [self.dates_by_order[order] for order in self.valid_orders]
        return pl.select(pl.any_horizontal(first != other for other in candidates)).to_series()

    def parse(self, order: str) -> pl.Series:
        days = self.dates_by_order[order]
        is_invalid = days.is_null() & self.column.cells.is_not_null()
        if is_invalid.any():
            raise self.column.make_error(
                f"has {self.column.format_examples(is_invalid)}, which is not a date when read "
                f"{_ORDER_LABELS[order]}. Correct it, or change {format_option('date_order')}."
            )
        if self.parts["hour"].is_null().all():
            return days.alias(self.column.name)
        return _as_dates_if_midnight(self._add_times(days).alias(self.column.name))

    def _add_times(self, days: pl.Series) -> pl.Series:
        has_zone = self.parts["zone"].is_not_null()
        lacks_zone = ~has_zone & days.is_not_null()
        if has_zone.any() and lacks_zone.any():
            raise self.column.make_error(
                f"has times with and without a time zone: {self.column.format_example(has_zone)} "
                f"and {self.column.format_example(lacks_zone)}. Write them one way."
            )
        nanoseconds = self.parts.select(_compute_nanoseconds()).to_series()
        if nanoseconds.has_nulls():
            raise self.column.make_type_error(
                nanoseconds.is_null(), "times", is_from_training=False
            )
        in_range = days.dt.year().is_between(1678, 2261).all()
        if (nanoseconds % 1000 != 0).any() and in_range:
            datetimes = days.cast(pl.Datetime("ns")) + nanoseconds.cast(pl.Duration("ns"))
        else:
            datetimes = days.cast(pl.Datetime("us")) + (nanoseconds // 1000).cast(pl.Duration("us"))
        return datetimes.dt.replace_time_zone("UTC") if has_zone.any() else datetimes

    def make_ambiguity_error(self) -> DataError:
        first, *others = self.valid_orders
        other = next(
            o for o in others if not self.dates_by_order[o].equals(self.dates_by_order[first])
        )
        differs = self.dates_by_order[first] != self.dates_by_order[other]

        def format_date(order: str) -> str:
            day = self.dates_by_order[order].filter(differs)[0]
            return f"{day.day} {calendar.month_name[day.month]} {day.year} ({_ORDER_LABELS[order]})"

        return self.column.make_error(
            f"has ambiguous dates: {self.column.format_example(differs)} could be "
            f"{format_date(first)} or {format_date(other)}. Pass "
            f"{format_option('date_order', first)} or {format_option('date_order', other)}."
        )

    def _make_order_error(self) -> DataError:
        is_present = self.column.cells.is_not_null()
        is_invalid_by_order = {
            order: days.is_null() & is_present for order, days in self.dates_by_order.items()
        }
        is_always_invalid = (
            is_invalid_by_order["dmy"] & is_invalid_by_order["mdy"] & is_invalid_by_order["ymd"]
        )
        if is_always_invalid.any():
            return self.column.make_type_error(is_always_invalid, "dates", is_from_training=False)
        return self.column.make_error(
            f"mixes date orders: {self.column.format_example(is_invalid_by_order['dmy'])} is not "
            f"day first, and {self.column.format_example(is_invalid_by_order['mdy'])} is not month "
            f"first. No {format_option('date_order')} fits both: write them one way."
        )


def _arrange_fields(order: str) -> pl.Expr:
    """Map the fields a, b and c to a date. A full year or a month name overrides `order`."""

    def select_fields(order: str) -> pl.Expr:
        year, month, day = (pl.col("abc"[order.index(part)]) for part in "ymd")
        return pl.struct(year=year, month=month, day=day)

    return (
        pl.when(pl.col("a").str.contains("^[0-9]{4}$"))
        .then(select_fields("ymd"))
        .when(pl.col("a").is_in(list(MONTHS)))
        .then(select_fields("mdy"))
        .when(pl.col("b").is_in(list(MONTHS)))
        .then(select_fields("dmy"))
        .otherwise(select_fields(order))
        .alias("date")
    )


def _compute_nanoseconds() -> pl.Expr:
    """Return the time since midnight, in UTC if there is a zone, or null for an invalid time."""

    def to_integer(text: pl.Expr) -> pl.Expr:
        return text.cast(pl.Int64, strict=False).fill_null(0)

    hour, minute, second = (to_integer(pl.col(name)) for name in ("hour", "minute", "second"))
    half = pl.col("half")
    zone = pl.col("zone").str.replace(":", "")
    is_valid = (
        (hour <= pl.when(half.is_null()).then(23).otherwise(12)) & (minute < 60) & (second < 60)
    )
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    offset = 60 * to_integer(zone.str.slice(1, 2)) + to_integer(zone.str.slice(3, 2))
    offset = pl.when(zone.str.starts_with("-")).then(-offset).otherwise(offset)
    part = to_integer(pl.col("part").str.pad_end(9, "0").str.head(9))
    return pl.when(is_valid).then(((60 * hour + minute - offset) * 60 + second) * 10**9 + part)


def _as_dates_if_midnight(datetimes: pl.Series) -> pl.Series:
    """Spreadsheets and databases often write a date with 00:00:00 after it."""
    is_naive = isinstance(datetimes.dtype, pl.Datetime) and datetimes.dtype.time_zone is None
    return (
        datetimes.dt.date()
        if is_naive and (datetimes.dt.truncate("1d") == datetimes).all()
        else datetimes
    )
